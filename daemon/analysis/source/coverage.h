/* SPDX-License-Identifier: MIT */
/* Which lines, functions and conditional branches of some files ran, and which never did. */
#ifndef CSMON_ANALYSIS_SOURCE_COVERAGE_H
#define CSMON_ANALYSIS_SOURCE_COVERAGE_H

#include <uthash.h>

#include "analysis/source/code-counts.h"

struct covered_function {
	char *name; /* the linkage name, where there is one */
	uint32_t line;
	uint64_t calls;
};

struct covered_branch {
	uint32_t line;
	uint64_t order; /* by file and offset, so the same in each run */
	uint64_t taken, not_taken;
	bool reached;
};

struct covered_file {
	const char *path; /* lent by an image */
	struct pair_map lines; /* from a line's number: how often it ran */
	struct covered_function *functions;
	size_t nr_functions;
	struct covered_branch *branches;
	size_t nr_branches;

	/* private */
	uint32_t number;
	UT_hash_handle hh;
};

/* Starts as zeros. */
struct coverage {
	struct covered_file **files;
	size_t nr_files;

	/* private */
	struct covered_file *by_path;
	uint64_t nr_objects;
};

/*
 * Adds all code of @object, whose counts have COUNT_BRANCHES.  False if that is not A64, and so
 * its branches were left out.
 */
bool coverage_add(struct coverage *coverage, const struct code_object *object);
/* Sorts the files by path, their lines and branches by line, and their functions by name. */
void coverage_finish(struct coverage *coverage);
void cleanup_coverage_clear(struct coverage *coverage);

#endif
