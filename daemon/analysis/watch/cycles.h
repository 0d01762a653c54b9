/* SPDX-License-Identifier: MIT */
/* Times the cycles of one thread for a watch, from that thread's scheduling events. */
#ifndef CSMON_ANALYSIS_WATCH_CYCLES_H
#define CSMON_ANALYSIS_WATCH_CYCLES_H

#include "analysis/watch/loop-wait.h"
#include "analysis/watch/watch.h"

/* An unfinished cycle is reported this long after its limit: most that end by then are exits. */
#define CYCLE_GRACE_NS (20 * NSEC_PER_MSEC)
/* For so long after its limit, it is withdrawn if the thread turns out to have left its loop. */
#define CYCLE_WITHDRAW_NS (2500 * NSEC_PER_MSEC)

enum cycle_state {
	CYCLE_OUTSIDE, /* of its loop, until it next enters the loop's own wait */
	CYCLE_ARMED, /* it has started that wait's timer, and has not left its CPU to wait */
	CYCLE_WAITING,
	CYCLE_WORKING,
	CYCLE_UNKNOWN, /* after lost records */
};

/* Starts as zeros, apart from the first three. */
struct cycle_timer {
	struct watch *watch;
	int32_t pid, tid;
	uint64_t site; /* the loop's own wait; set by cycle_timer_restart() */
	bool has_wakes, has_cycles; /* since then */

	/* private */
	enum cycle_state state;
	struct watched_call cycle;
	uint64_t entered_ns; /* its own wait */
	uint64_t previous_ns; /* the start of the cycle before, if that was seen whole; else 0 */
	uint64_t signal_ns; /* of the latest in this cycle, or 0 */
	bool wake_timed; /* the wake-up latency runs from the cycle's start */

	bool on_cpu, woken_on_cpu;
	uint64_t switched_ns; /* when it took or left its CPU */
	int cpu;
	unsigned int runs_on_cpu; /* in a row */
	uint64_t blind_until_ns; /* its events may be missing until then */
	uint64_t doubt_until_ns; /* likewise, but only if it has moved to another CPU */
	uint64_t counted_ns; /* the watch's ->seen and ->unseen reach this far */
};

/* Events come in order of time. */
void cycle_timer_add(struct cycle_timer *timer, const struct thread_event *event);
/* All events up to @now have come.  @period_ns is as from loop_wait_period_ns(). */
void cycle_timer_advance(struct cycle_timer *timer, uint64_t now, uint64_t period_ns);
/*
 * Gives up the cycle in progress at @now, and goes on with @site from an event that may be earlier.
 * If the thread @left_loop, that was no cycle; otherwise it counts as slow if it had passed the limit.
 */
void cycle_timer_restart(struct cycle_timer *timer, uint64_t now, bool left_loop, uint64_t site);

#endif
