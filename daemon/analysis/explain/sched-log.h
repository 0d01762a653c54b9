/* SPDX-License-Identifier: MIT */
/* The scheduling records of a stored capture, as the states of each thread and the runs of each CPU. */
#ifndef CSMON_ANALYSIS_EXPLAIN_SCHED_LOG_H
#define CSMON_ANALYSIS_EXPLAIN_SCHED_LOG_H

#include <uthash.h>

#include "pipeline/occupancy.h"

#define PRIORITY_UNKNOWN 255

enum span_state { SPAN_RUNNING, SPAN_RUNNABLE, SPAN_BLOCKED };

/* The first member of each kind of span. */
struct time_span {
	uint64_t from_ns, until_ns;
};

/* What ended a sleep. */
struct wake {
	uint64_t ns; /* 0 if it was not seen */
	uint64_t due_ns; /* of a timer; else 0 */
	int32_t waker; /* who had the CPU, which is the waker only for WAKE_TASK */
	int32_t interrupt; /* its handler did it, or raised the softirq that did; else -1 */
	int16_t cpu;
	uint8_t context; /* enum wake_context */
	uint8_t priority; /* of the thread that was woken */
};

struct thread_span {
	struct time_span time;
	const struct wake *wake; /* blocked: the one that ends it; NULL if none was seen */
	int32_t syscall; /* blocked: or SYSCALL_NONE */
	int16_t cpu; /* running: its own; runnable: the one that it waits for; or -1 */
	uint8_t state; /* enum span_state */
	uint8_t left_as; /* the enum switch_state with which it left its CPU, if that began this */
	uint8_t priority; /* as in struct sched_event */
};

struct thread_log {
	int32_t tid;
	/* In order.  Nothing is known of the times that they leave out. */
	struct thread_span *spans;
	size_t nr_spans;

	/* private */
	struct thread_span *runs;
	struct sched_event *leaves;
	struct wake *wakes;
	size_t nr_runs, nr_leaves, nr_wakes;
	UT_hash_handle hh;
};

struct cpu_span {
	struct time_span time;
	int32_t id; /* a thread, TID_IDLE or TID_UNKNOWN; or an interrupt's number */
};

struct cpu_log {
	struct cpu_span *runs, *handlers; /* both in order; the handlers are the outermost ones */
	size_t nr_runs, nr_handlers;

	/* private */
	struct occupancy occupancy;
	unsigned int depth; /* of the handlers that are running */
	struct cpu_span handler;
};

/* Starts as zeros. */
struct sched_log {
	struct time_span time; /* zeros if there is no record */
	struct thread_log *threads;
	struct cpu_log *cpus;
	size_t nr_cpus;
	bool has_wakes;
	bool full; /* it ends early, since it has taken SCHED_LOG_MAX_EVENTS */

	/* private */
	struct time_span *losses; /* of any CPU */
	size_t nr_losses, nr_events;
};

#define SCHED_LOG_MAX_EVENTS (2 * MIB)

void sched_log_add(struct sched_log *log, const struct sched_batch *batch);
/* This thread lived throughout, so if it has no record, it was asleep. */
void sched_log_expect(struct sched_log *log, int32_t tid);
/* After the last batch: works out each thread's spans. */
void sched_log_finish(struct sched_log *log);
void sched_log_clear(struct sched_log *log);

/* NULL if it has no record. */
struct thread_log *sched_log_thread(const struct sched_log *log, int32_t tid);
/* The time around @ns in which the thread was on a CPU at most once, and then at @ns. */
struct time_span sched_log_between_runs(const struct sched_log *log, int32_t tid, uint64_t ns);

/* The index of the first of @count spans, of any one kind, that ends after @ns; else @count. */
#define SPAN_AFTER(spans, count, ns) span_after(spans, count, sizeof(*(spans)), ns)
size_t span_after(const void *spans, size_t count, size_t size, uint64_t ns);

static inline uint64_t span_length(struct time_span span)
{
	return span.until_ns > span.from_ns ? span.until_ns - span.from_ns : 0;
}

static inline struct time_span span_overlap(struct time_span a, struct time_span b)
{
	return (struct time_span){ MAX(a.from_ns, b.from_ns), MIN(a.until_ns, b.until_ns) };
}

#endif
