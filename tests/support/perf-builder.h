/* SPDX-License-Identifier: MIT */
/* Makes perf.data files record by record, with numbers of its own and none from the reader's. */
#ifndef CSMON_TESTS_PERF_BUILDER_H
#define CSMON_TESTS_PERF_BUILDER_H

#include <linux/perf_event.h>

#include "util/util.h"

#define MAGIC_V7 0x3030303030303030
#define MAGIC_ETMV4 0x4040404040404040
#define MAGIC_ETE 0x5050505050505050
#define FLAG_RAW 0x100

struct bytes {
	uint8_t *data;
	size_t len;
};

void bytes_add(struct bytes *bytes, const void *data, size_t len);

/* Starts as zeros, and any of these may then be set. */
struct perf_builder {
	size_t attr_size; /* 0 for 128 */
	uint64_t config, config2; /* of the event */
	bool pipe, untimed, exclude_kernel;
	int compress; /* 0, or the type of record that wraps those of the kernel */

	/* What the next kernel records end with. */
	int32_t tid, cpu;
	uint64_t time_ns;

	struct bytes records, build_ids;
	void *zstd;
};

#define WORDS(...) (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ })
#define PAIR(low, high) ((uint64_t)(uint32_t)(high) << 32 | (uint32_t)(low))

/* @text may be NULL. */
void build_record(struct perf_builder *b, uint32_t type, uint16_t misc, const uint64_t *words,
		  size_t size, const char *text);
/* Metadata in version 2 for CPUs 0 to @nr_cpus - 1.  Their timestamps are the virtual counter. */
void build_units(struct perf_builder *b, uint64_t magic, int nr_cpus, uint32_t configr);
void build_hw_id(struct perf_builder *b, int cpu, uint32_t sink, uint8_t trace_id);
void build_aux(struct perf_builder *b, int cpu, uint64_t time_ns, uint64_t offset, uint64_t size,
	       uint64_t flags);
/* @cpu is -1 for the ring of ->tid. */
void build_auxtrace(struct perf_builder *b, int cpu, uint64_t offset, const void *data, size_t len);
void build_mmap(struct perf_builder *b, uint64_t start, uint64_t size, const char *path);
/* Its 20 bytes all equal @id. */
void build_build_id(struct perf_builder *b, const char *path, uint8_t id);
/* Returns the file, for the caller to free, and clears @b. */
struct bytes build_finish(struct perf_builder *b);

/* A recording with every kind of record, in a form that @variant picks. */
struct bytes build_sample(unsigned int variant);
#define SAMPLE_VARIANTS 16

#endif
