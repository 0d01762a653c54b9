/* SPDX-License-Identifier: MIT */
/*
 * Places JIT code on one side of a jitdump's time, more closely than the clock's error allows.
 *
 * A thread that replaces its own code reads the clock between the last run of the old code and the
 * first of the new.  That takes an ISB or a system call, which the trace shows as a timestamp: a
 * barrier.  So code ran before such a time if no earlier barrier can be that reading, and after it if
 * no later one can.
 */
#ifndef CSMON_DECODE_ETM4_BARRIERS_H
#define CSMON_DECODE_ETM4_BARRIERS_H

#include "process/addr-space.h"

struct walk;

/* A second pass over a stream's packets.  Zeros mean that it has not begun. */
struct barrier_scan {
	uint64_t at; /* the stream's byte number */
	uint64_t ticks, time_ns; /* of the latest timestamp */
	uint64_t barrier_ns; /* there has been none since */
	int32_t tid;
	bool begun;
	bool explained; /* the next timestamp is due to something other than an ISB */
	bool in_call, resumed; /* since the latest timestamp */
	bool pending; /* the next timestamp is that of a barrier */
};

enum barrier_step { SCAN_PLAIN, SCAN_TIME, SCAN_BARRIER, SCAN_BROKEN, SCAN_END };

/* A scan ahead of a walk.  It is kept, since a new one at each branch would take quadratic time. */
struct barrier_search {
	uint64_t from; /* the stream's byte number */
	struct barrier_scan scan;
	enum barrier_step last;
	uint64_t time_ns; /* of the latest timestamp that has a time */
};

/* Sets the own span of @exec for the walk's position.  False if further bytes may narrow it. */
bool barriers_narrow(struct walk *walk, struct exec_context *exec);
/* Takes the scan to the walk's position, before the bytes behind that are dropped. */
void barriers_catch_up(struct walk *walk);

#endif
