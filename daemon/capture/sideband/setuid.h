/* SPDX-License-Identifier: MIT */
/*
 * An exec that gains privileges makes Linux drop every perf event that follows the process, and
 * report an exit between the exec and the program's first mapping.  This holds back such a false
 * exit.  Where the side-band follows one family, it also picks the records of the processes that
 * were dropped, and of their descendants, from spare rings that cover whole CPUs.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_SETUID_H
#define CSMON_CAPTURE_SIDEBAND_SETUID_H

#include "trace/record.h"

/* Starts as zeros. */
struct setuid_filter {
	bool has_spare_rings;
	size_t nr_dropped; /* processes that only the spare rings report */
	/* The latest execs of this kind, each with a pid and a time, for their reader to clear. */
	struct record_list execs;

	/* private */
	struct setuid_process *processes;
};

/* Takes the records of all rings, in order of time.  Returns whether to apply this one. */
bool setuid_admit(struct setuid_filter *filter, const struct record *record, bool from_spare);
/*
 * Yields an exit that was held back and proved true: the process died while it was being loaded.
 * All records up to @time_ns have been taken.
 */
bool setuid_take_exit(struct setuid_filter *filter, uint64_t time_ns, struct record *exit);
void setuid_clear(struct setuid_filter *filter);

#endif
