/* SPDX-License-Identifier: MIT */
/* What call stacks add to a report: each function's time, its callees' share, and who calls one. */
#ifndef CSMON_ANALYSIS_SOURCE_CALL_SUMS_H
#define CSMON_ANALYSIS_SOURCE_CALL_SUMS_H

#include <uthash.h>

#include "analysis/source/pair-map.h"
#include "analysis/source/step-clock.h"
#include "analysis/summary.h"

/* Calls from one instruction. */
struct call_site {
	const struct function *callee;
	const struct function *caller; /* NULL if it is not known */
	bool interrupted; /* @callee was the handler of a signal or an exception */
	uint64_t offset; /* within the call; 0 if unknown */
	uint64_t calls, instructions, ns; /* the last two with its callees, once in a recursion */
};

struct call_sums {
	struct analysis analysis;
	struct call_site *sites;
	size_t nr_sites;
	bool has_time;
	bool found_callee; /* a file that ran has a function of that name */

	/* private */
	const char *callee;
	struct function_sums **functions, *by_name;
	size_t nr_functions;
	struct pair_map depths, site_numbers;
	struct step_clock clock;
};

/* It lists the callers of @callee, which is lent and may be NULL.  It lasts as long as the pipeline. */
void call_sums_init(struct call_sums *sums, const char *callee);
void cleanup_call_sums_clear(struct call_sums *sums);

/* Fills in the time and the inclusive counts of @summary's functions. */
void call_sums_apply(struct call_sums *sums, struct summary *summary);

#endif
