/* SPDX-License-Identifier: MIT */
/* Which trace units write into which sinks, and how each was set up: all that a decoder needs. */
#ifndef CSMON_TRACE_CONFIG_H
#define CSMON_TRACE_CONFIG_H

#include "util/util.h"

#define SINK_NAME_SIZE 64
#define FRAME_SIZE 16
#define MAX_INTERRUPT_NAMES 4096

enum framing {
	FRAMING_FRAMES, /* 16-byte formatter frames, as an ETR or ETB stores them */
	FRAMING_NONE, /* one unit's bytes, as a TRBE stores them */
	FRAMING_DSTREAM, /* trace port frames; the last 8 of every 512 bytes are not trace */
	FRAMING_PORT, /* trace port frames: sync words come between them, and half words within */
	FRAMINGS
};

static inline bool framing_is_port(enum framing framing)
{
	return framing == FRAMING_DSTREAM || framing == FRAMING_PORT;
}

enum protocol {
	PROTOCOL_ETMV4,
	PROTOCOL_ETE,
	PROTOCOL_ETMV3,
	PROTOCOL_PTM,
	PROTOCOL_STM,
	PROTOCOL_ITM,
	PROTOCOLS
};

/* The kind of core, which decides how its instructions are read. */
enum core {
	CORE_V8A, /* and later A-profile cores */
	CORE_V7A,
	CORE_V7R,
	CORE_V8R,
	CORE_V7M,
	CORE_V8M,
	CORES
};

/* Where a stream carries the thread ID. */
enum tid_field {
	TID_NONE,
	TID_CONTEXTID,
	TID_VMID, /* CONTEXTIDR_EL2, when the kernel runs at EL2 */
	TID_CHANNEL, /* an STM's CSMON_STM_THREAD_CHANNEL, after each sync point */
	TID_FIELDS
};

/* Each protocol uses those with its own prefix. */
enum unit_register {
	TRCCONFIGR,
	TRCIDR0,
	TRCIDR1,
	TRCIDR2,
	TRCIDR8,
	TRCIDR9,
	TRCIDR10,
	TRCIDR11,
	TRCIDR12,
	TRCIDR13,
	TRCDEVARCH,
	TRCAUTHSTATUS,
	ETMCR,
	ETMIDR,
	ETMCCER,
	STMTCSR,
	ITMTCR,
	UNIT_REGISTERS
};

/* As spelled in snapshots and JSON. */
extern const char *const framing_names[FRAMINGS];
extern const char *const protocol_names[PROTOCOLS];
extern const char *const core_names[CORES];
extern const char *const tid_field_names[TID_FIELDS];
extern const char *const unit_register_names[UNIT_REGISTERS];

struct trace_sink {
	char name[SINK_NAME_SIZE];
	enum framing framing;
	/* A bit for each trace ID that counts as overhead here, since another sink has the same. */
	uint64_t ignored_ids[2];
	bool may_discard; /* trace can be missing at a restart, though no gap says so */
};

/* One trace unit's output into one sink. */
struct trace_stream {
	unsigned int sink;
	uint8_t trace_id;
	int cpu; /* -1 if it traces no CPU */
	enum protocol protocol;
	enum core core;
	enum tid_field tid_field;
	bool isolated; /* its CPU took no interrupt for the capture, so no thread was strobed there */
	/* The fixed memory that its core sees, for addr_spaces_find(); 0 under an operating system. */
	unsigned int memory;
	uint32_t regs[UNIT_REGISTERS];
};

/* If not, it has only software messages. */
static inline bool stream_has_code(const struct trace_stream *stream)
{
	return stream->protocol != PROTOCOL_STM && stream->protocol != PROTOCOL_ITM;
}

/* For the numbers in scheduling records. */
struct interrupt_name {
	int32_t number;
	char name[64]; /* printable */
};

struct untraced_cpu {
	int cpu;
	char reason[120];
	bool left_out; /* by the settings */
};

struct trace_config {
	struct trace_sink *sinks;
	size_t nr_sinks;
	struct trace_stream *streams;
	size_t nr_streams;
	/* The most by which chunk_time() can be off; 0 if there is no clock. */
	uint64_t clock_error_ns;
	struct interrupt_name *interrupts;
	size_t nr_interrupts;
	/* These may change during a capture, so trace_config_equal() ignores them. */
	struct untraced_cpu *untraced;
	size_t nr_untraced;
};

/* Each returns the new element's index, or fails with -E2BIG past its limit. */
int trace_config_add_sink(struct trace_config *config, const char *name, enum framing framing);
/* Also fails if the stream's sink is unknown, or could not separate it from another stream. */
int trace_config_add_stream(struct trace_config *config, const struct trace_stream *stream);
/* Past MAX_INTERRUPT_NAMES, the rest stay numbers. */
void trace_config_add_interrupt(struct trace_config *config, int32_t number, const char *name);
/* NULL if it has no name. */
const char *trace_config_interrupt(const struct trace_config *config, int32_t number);
/* Ignores a CPU that is listed already, or is past LIMIT_CPUS. */
void trace_config_add_untraced(struct trace_config *config, int cpu, const char *reason,
			       bool left_out);
/* NULL unless @cpu is listed. */
const struct untraced_cpu *trace_config_untraced(const struct trace_config *config, int cpu);

void trace_config_copy(struct trace_config *to, const struct trace_config *from);
bool trace_config_equal(const struct trace_config *a, const struct trace_config *b);
void trace_config_clear(struct trace_config *config);

#endif
