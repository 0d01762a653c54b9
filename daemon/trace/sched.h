/* SPDX-License-Identifier: MIT */
/* Scheduling records: what the scheduler did on one CPU, for every task, traced or not. */
#ifndef CSMON_TRACE_SCHED_H
#define CSMON_TRACE_SCHED_H

#include "util/util.h"

#define SYSCALL_NONE (-1)
/* In a site: the wait is for a mutex, and so never a loop's own. */
#define SITE_LOCK (1ULL << 63)

enum sched_kind {
	/* ->tid left the CPU in ->state, and ->other took it.  0 is the idle task. */
	SCHED_SWITCH,
	/* ->tid was woken, from the context in ->state, while ->other had the CPU. */
	SCHED_WAKE,
	/* ->tid began a wait for a timer.  It does not leave the CPU if that is already due. */
	SCHED_TIMER,
	/* The handler of interrupt ->number began or ended. */
	SCHED_IRQ_ENTER,
	SCHED_IRQ_EXIT,
	/* Signal ->number was delivered to ->tid. */
	SCHED_SIGNAL,
	/* This CPU's events are missing from ->time_ns to ->until_ns. */
	SCHED_LOST,
	SCHED_KINDS
};

enum switch_state {
	SWITCH_UNKNOWN,
	SWITCH_PREEMPTED, /* or it yielded: it is still runnable */
	SWITCH_SLEEPING,
	SWITCH_UNINTERRUPTIBLE,
	SWITCH_STOPPED,
	SWITCH_DEAD,
	SWITCH_STATES
};

enum wake_context {
	WAKE_UNKNOWN,
	WAKE_TASK, /* by ->other itself */
	WAKE_TIMER,
	WAKE_INTERRUPT, /* ->number, if it is known */
	WAKE_SOFTIRQ,
	WAKE_CONTEXTS
};

/* A timer event's ->state, or else 0: the wait is over already, and no wake follows. */
#define TIMER_EXPIRED 1

struct sched_event {
	uint64_t time_ns;
	union {
		/*
		 * Of a switch that blocks, and of a timer: where the thread waits, as a hash that is
		 * the same for each wait from one place in its code.  0 if unknown.
		 */
		uint64_t site;
		uint64_t due_ns; /* of a wake by a timer: when that was due; else 0 */
		uint64_t until_ns;
	};
	int32_t tid, other;
	/* Of a switch and a timer: the arm64 system call, or SYSCALL_NONE.  Else as its kind says. */
	int32_t number;
	uint8_t kind; /* enum sched_kind */
	uint8_t state; /* enum switch_state or enum wake_context */
	/* As the kernel counts, plus one: 0 is a deadline task, 121 is nice 0.  255 if unknown. */
	uint8_t priority, other_priority;
};

/*
 * All of one CPU's events from @start_ns to @end_ns, in order.  While a source runs, each CPU that
 * it observes has a batch up to the end of every chunk, before that chunk, if only an empty one.
 * Its creator fills it in.  From then on it is shared and read-only.
 */
struct sched_batch {
	int cpu;
	int32_t running; /* the thread that had the CPU at @start_ns: 0 for idle, -1 if unknown */
	uint64_t start_ns, end_ns;
	size_t count;
	unsigned int refs; /* private */
	struct sched_event events[];
};

/* One reference, @count events of zeros, and no known thread running. */
struct sched_batch *sched_batch_new(int cpu, size_t count);
struct sched_batch *sched_batch_get(struct sched_batch *batch);
void sched_batch_put(struct sched_batch *batch);

#endif
