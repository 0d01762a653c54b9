/* SPDX-License-Identifier: MIT */
/* Finds which of the places where a thread waits is its loop's own. */
#ifndef CSMON_ANALYSIS_WATCH_LOOP_WAIT_H
#define CSMON_ANALYSIS_WATCH_LOOP_WAIT_H

#include "trace/sched.h"

enum thread_event_kind {
	THREAD_WAKE,
	THREAD_RUN,
	THREAD_TIMER, /* as SCHED_TIMER */
	THREAD_SIGNAL,
	THREAD_LOST, /* ->cpu's records are missing until ->until_ns */
	/* With these it leaves its CPU. */
	THREAD_PREEMPT,
	THREAD_BLOCK, /* on a lock, a page fault or the disk, which is never a loop's own wait */
	THREAD_WAIT,
	THREAD_STOP,
	THREAD_EXIT,
};

/* A scheduling event, as it concerns one thread. */
struct thread_event {
	uint64_t time_ns;
	union {
		uint64_t site; /* of a wait or a timer; never 0 */
		uint64_t due_ns; /* of a wake: when its timer was due, or else ->time_ns */
		uint64_t until_ns;
	};
	int32_t syscall;
	int16_t cpu;
	uint8_t kind;
};

/* The site of each wait whose source does not tell one from another. */
#define SITE_UNKNOWN 1
#define MAX_WAIT_SITES 8

struct wait_site {
	uint64_t site; /* 0 if this entry is free */
	int32_t syscall;
	bool was_own; /* until the thread got stuck elsewhere */
	/* These decay together. */
	double waits, cycles; /* the second counts at most one wait in each cycle */
	double lengths, log_length; /* how many waits were seen to end, and the sum of their logs */
	double compared, paced;

	double least_interval_ns;
	uint64_t
		overslept_ns; /* the most by which it has asked for a far longer sleep than usual */
	/* Since the thread was last in its own wait. */
	unsigned int streak;
	uint64_t streak_ns; /* when the second of those began */
	/* Of the latest wait. */
	uint64_t entered_ns, due_ns;
	double interval_ns, length_ns;
};

/* Starts as zeros, and must not be moved. */
struct loop_wait {
	struct wait_site *own; /* NULL until it is known */

	/* private */
	struct wait_site sites[MAX_WAIT_SITES];
	struct wait_site *current; /* the wait that the thread is in, or NULL */
	bool armed; /* it has only started that wait's timer */
};

enum loop_change {
	LOOP_SAME,
	LOOP_FOUND, /* the first one, or another since the thread has left its loop for a new one */
	LOOP_STUCK, /* it polls for something, in a cycle that may never end; that is now its loop */
};

/* Returns true if the thread enters its own wait, or what was taken for that until now. */
bool loop_wait_add(struct loop_wait *loop, const struct thread_event *event);
/*
 * Sets ->own if the waits since the last of its own make another one clear.  With @hurry, no more
 * evidence will come.
 */
enum loop_change loop_wait_decide(struct loop_wait *loop, uint64_t now, bool hurry);
/* The time from one cycle to the next; 0 unless a clock paces the loop. */
uint64_t loop_wait_period_ns(const struct loop_wait *loop);

#endif
