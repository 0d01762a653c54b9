/* SPDX-License-Identifier: MIT */
/*
 * Each program has an allowance of crash snapshots to itself, and of lines in the log about those
 * that were not saved.  A program is known by its process's name.
 */
#ifndef CSMON_SERVICE_CRASH_LIMITS_H
#define CSMON_SERVICE_CRASH_LIMITS_H

#include "trace/record.h"

/* So many in a burst, and then one in each RATELIMIT_PERIOD_NS. */
#define CRASH_BURST 8
#define CRASH_PROGRAMS 256

struct crashing_program {
	char name[COMM_SIZE];
	uint64_t crashed_ns; /* 0 if this place is free */
	uint64_t saves_free_ns, lines_free_ns;
	uint64_t unlogged; /* crashes that were not saved, and are in no line yet */
	char *why; /* of the latest of those */
};

/* Starts as zeros. */
struct crash_limits {
	struct crashing_program programs[CRASH_PROGRAMS];
};

/* It takes the place of the one that crashed longest ago, if need be.  Valid until the next call. */
struct crashing_program *crash_limits_find(struct crash_limits *limits, const char *name,
					   uint64_t now);
/* Logs the crashes that are in no line yet, as the allowances permit; with TIME_NEVER, all. */
void crash_limits_flush(struct crash_limits *limits, uint64_t now);

bool program_may_save(const struct crashing_program *program, uint64_t now);
/* Whether it has saved one lately. */
bool program_repeats(const struct crashing_program *program, uint64_t now);
void program_saved(struct crashing_program *program, uint64_t now);
/* Logs that, now or in a later sum. */
void program_not_saved(struct crashing_program *program, const char *detail, const char *why,
		       uint64_t now);

#endif
