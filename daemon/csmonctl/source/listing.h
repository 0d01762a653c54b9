/* SPDX-License-Identifier: MIT */
/* What `csmonctl annotate` prints for one function. */
#ifndef CSMON_CSMONCTL_SOURCE_LISTING_H
#define CSMON_CSMONCTL_SOURCE_LISTING_H

#include "analysis/source/code-counts.h"
#include "csmonctl/dump/disassemble.h"
#include "csmonctl/source/source-files.h"

struct code_range {
	uint64_t start, end; /* offsets */
};

/* A function's pieces, or the copies of an inlined one in it. */
struct excerpt {
	const struct code_object *object;
	struct symbol *function;
	const struct source_function *inlined; /* NULL for all of @function */
	struct code_range *ranges;
	size_t nr_ranges;
	uint64_t calls; /* unless it is inlined */
};

struct lister {
	struct source_files files;
	struct disassembler *disassembler;
	bool has_time;
};

/* A heading, then its source lines in their own order, and then its instructions in theirs. */
void print_excerpt(struct lister *lister, const struct excerpt *excerpt);

#endif
