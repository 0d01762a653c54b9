/* SPDX-License-Identifier: MIT */
/*
 * Follows which CPUs hold a shared sink, to find where Linux may have lost trace with no record.
 *
 * A CPU that stops empties the sink only if no other holds it, and lets go some time after that
 * check.  So two that stop together leave the sink to each other, and the next start resets it.  And
 * one that starts in that time finds the sink stopped.
 */
#ifndef CSMON_CAPTURE_PERF_HOLDERS_H
#define CSMON_CAPTURE_PERF_HOLDERS_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

enum hold_step {
	HOLD_NONE,
	HOLD_START, /* it is about to take the sink */
	HOLD_SWITCH_IN, /* it has the sink; with no HOLD_START, one thread has passed it to another */
	HOLD_SWITCH_OUT, /* it may be about to let go */
	HOLD_PAUSE, /* if it is running, it will let go and take the sink again... */
	HOLD_RESUME, /* ...before this */
};

/* Starts as zeros. */
struct sink_holders {
	cpu_set_t running, paused;
	struct holder {
		int32_t tid; /* 0 if unknown */
		uint64_t since_ns; /* when it last started or stopped */
	} cpus[CPU_SETSIZE];
	uint64_t last_run_ns; /* the latest start of a run that has ended */

	/* From the last one that emptied the sink on. */
	cpu_set_t users;
	int32_t first_tid;
	bool several_threads;
	uint64_t unheld_ns; /* when none was first running, after two might have stopped together */
	cpu_set_t leaving; /* those that had stopped by then, and have not started since */
};

/* What may have gone wrong with the trace that a CPU has taken from the sink. */
struct sink_doubts {
	uint64_t reset_ns; /* when trace before it may have been discarded, or 0 */
	bool stale; /* the sink may have been stopped, and still held what it did before */
	bool overtaken; /* a whole run may have been lost while it was being taken */
};

/* These two take what happened in order of time.  @tid is for HOLD_START. */
void holders_step(struct sink_holders *holders, enum hold_step step, int cpu, int32_t tid,
		  uint64_t time_ns);
struct sink_doubts holders_emptied(struct sink_holders *holders, int cpu, uint64_t time_ns,
				   size_t len);

#endif
