/* SPDX-License-Identifier: MIT */
/* What the interpreter has run for each Python function. */
#ifndef CSMON_DECODE_PYTHON_COUNTS_H
#define CSMON_DECODE_PYTHON_COUNTS_H

#include <uthash.h>

#include "decode/decode.h"

struct python_entry {
	struct python_key {
		struct image *image;
		struct symbol *symbol;
		int64_t group;
	} key;
	struct python_cost cost;
	UT_hash_handle hh;
};

/* Starts as zeros. */
struct python_counts {
	struct python_entry *entries;
};

static inline void python_cost_add(struct python_cost *sum, const struct python_cost *cost)
{
	sum->instructions += cost->instructions;
	sum->unseen += cost->unseen;
	sum->cycles += cost->cycles;
}

/* Finds or adds one, as for struct python_count.  It is valid until the next collection. */
struct python_entry *python_counts_entry(struct python_counts *counts, struct image *image,
					 struct symbol *symbol, int32_t group);
/* Hands them over, unless the sink has no use for them, and leaves none. */
void python_counts_collect(struct python_counts *counts, const struct count_sink *sink);

#endif
