/* SPDX-License-Identifier: MIT */
/* The parts of `csmonctl dump`. */
#ifndef CSMON_CSMONCTL_DUMP_DUMP_H
#define CSMON_CSMONCTL_DUMP_DUMP_H

#include "util/text.h"
#include "storage/input.h"

enum dump_mode { DUMP_NOTHING, DUMP_PACKETS, DUMP_BRANCHES, DUMP_DISASM, DUMP_MESSAGES };

struct dump {
	struct input *input;
	enum dump_mode mode;
	size_t last; /* 0 for all */
	struct selection selection;
	bool all_threads, user_only;
};

int dump_packets(const struct dump *dump);
int dump_flow(const struct dump *dump);

/* "cpu0", or "id0x10" for a source that is no CPU. */
struct text dump_stream_name(const struct trace_config *config, unsigned int stream);

enum entry_kind {
	ENTRY_CODE, /* from ->from, for --disasm */
	ENTRY_BRANCH,
	ENTRY_EXCEPTION, /* at ->to; ->from is the last instruction before it */
	ENTRY_START, /* at ->to */
	ENTRY_END, /* after ->from */
	ENTRY_MISSING, /* at ->to */
	ENTRY_HANDLER, /* an exception led to ->to, whose code is not traced */
	ENTRY_MESSAGE,
};

/* One line, or for code one line for each instruction.  A stored capture keeps its images alive. */
struct entry {
	enum entry_kind kind;
	unsigned int stream;
	int32_t tid;
	uint64_t ticks, ns; /* of the timestamp that fits best; 0 if there is none */
	uint64_t serial;
	union {
		struct {
			struct location from, to;
		};
		struct event message;
	};
	bool has_from, has_to;
	uint8_t branch, isa;
	uint32_t size, instructions;
	uint32_t
		number; /* of an exception; for the rest, the cause of a gap there, or FLOW_NO_GAP */
};

struct printer;

struct printer *printer_new(const struct trace_config *config);
void printer_free(struct printer *printer);
DEFINE_CLEANUP(struct printer *, printer_free)

static inline uint32_t entry_lines(const struct entry *entry)
{
	return entry->kind == ENTRY_CODE ? entry->instructions : 1;
}

/* Prints all but the first @skip lines. */
void printer_print(struct printer *printer, const struct entry *entry, uint32_t skip);

#endif
