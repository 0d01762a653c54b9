/* SPDX-License-Identifier: MIT */
/* The counts of instructions, summed by source line and by inlined function. */
#ifndef CSMON_ANALYSIS_SOURCE_SOURCE_SUMS_H
#define CSMON_ANALYSIS_SOURCE_SOURCE_SUMS_H

#include "trace/quality.h"
#include "symbols/lines.h"
#include "analysis/source/code-counts.h"

struct code_sum {
	uint64_t instructions;
	double unseen, ns;
};

struct source_row {
	struct source_line at; /* the line; or where the inlined function is declared */
	const struct source_function *function; /* NULL for a line */
	const struct code_object *object;
	uint64_t offset; /* of one of its instructions */
	struct code_sum own, inclusive; /* the latter only of a function, with what it inlines */
};

/* Largest first.  The rows point into the images. */
struct source_rows {
	struct source_row *rows;
	size_t count;
};

struct source_rows sum_lines(const struct code_counts *counts);
/* A row for each inlined function in each function that holds it. */
struct source_rows sum_inlined(const struct code_counts *counts, bool by_inclusive);

static inline void cleanup_source_rows_clear(struct source_rows *rows)
{
	free(rows->rows);
}

/* Of the instructions from @first that lie before @until.  Returns the one after them. */
const struct instruction *sum_code(const struct code_object *object,
				   const struct instruction *first, uint64_t until,
				   struct code_sum *sum);

/* One line for all the files that have no source lines, and one for each that has a problem. */
void warn_of_missing_lines(const struct code_counts *counts, struct quality *quality);
void warn_of_line_problem(struct image *image, struct quality *quality);
/* How to supply them. */
#define LINES_ADVICE "build with -g, or give --symfs a directory with the debug files"

#endif
