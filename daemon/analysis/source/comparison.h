/* SPDX-License-Identifier: MIT */
/* Two captures' functions, matched by name across rebuilds. */
#ifndef CSMON_ANALYSIS_SOURCE_COMPARISON_H
#define CSMON_ANALYSIS_SOURCE_COMPARISON_H

#include <uthash.h>

#include "analysis/source/code-counts.h"
#include "analysis/summary.h"

enum side { SIDE_OLD, SIDE_NEW, SIDES };

/* Stands for all functions that have no name, in a file that was rebuilt. */
#define UNNAMED_FUNCTIONS "[stripped functions]"

struct compared_counts {
	uint64_t instructions, calls; /* decoded */
	double estimated_instructions, estimated_calls;
};

struct compared_function {
	const char *name, *short_name;
	const char *object; /* as the new side has it, if it does */
	struct compared_counts sides[SIDES];
	double change; /* in estimated instructions, each side's divided by its unit */

	/* private */
	char *key;
	UT_hash_handle hh;
};

struct comparison {
	/* For the caller to set.  The comparison points into them. */
	struct compared_side {
		const struct summary *summary;
		const struct code_counts *counts;
		double unit; /* what its counts are divided by: 1, or as comparison_per() says */
	} sides[SIDES];

	struct compared_function **functions; /* once sorted: largest change first */
	size_t count;
	const char *stripped; /* a file in which UNNAMED_FUNCTIONS matter, or NULL */
};

void comparison_match(struct comparison *comparison);
/* Makes each side's unit its calls of the function @name.  Fails if either has none. */
int comparison_per(struct comparison *comparison, const char *name);
void comparison_sort(struct comparison *comparison);
void cleanup_comparison_clear(struct comparison *comparison);

#endif
