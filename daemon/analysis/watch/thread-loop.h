/* SPDX-License-Identifier: MIT */
/*
 * One watched thread.  Its events are held back until its loop's own wait is clear, and again while
 * it stays away from that wait, so that no cycle of a new loop goes untimed.
 */
#ifndef CSMON_ANALYSIS_WATCH_THREAD_LOOP_H
#define CSMON_ANALYSIS_WATCH_THREAD_LOOP_H

#include "analysis/watch/cycles.h"

/* Starts as zeros, apart from the timer's first three, and must not be moved. */
struct thread_loop {
	struct cycle_timer timer;
	struct loop_wait wait;

	/* private */
	struct thread_event *held;
	size_t nr_held, room;
	uint64_t last_site;
};

/* Events come in order of time.  It holds back at most @max_held. */
void thread_loop_add(struct thread_loop *loop, const struct thread_event *event, size_t max_held);
/* All events up to @now have come. */
void thread_loop_advance(struct thread_loop *loop, uint64_t now);
/* No more follow, unless time starts again.  Frees all that it holds. */
void thread_loop_finish(struct thread_loop *loop, uint64_t now, bool left_loop);

#endif
