/* SPDX-License-Identifier: MIT */
/*
 * When each thread last ran, by the scheduling records.  That says which chunks hold a sleeping
 * thread's last trace, without reading any.  For the thread that keeps the history.
 */
#ifndef CSMON_CAPTURE_EXCERPT_LAST_RUNS_H
#define CSMON_CAPTURE_EXCERPT_LAST_RUNS_H

#include "process/addr-space.h"
#include "capture/excerpt/splitter.h"

/*
 * How much a chunk is needed.  A thread's last run counts for one more than what leads up to it.  It
 * counts for least if the thread has woken from such a long sleep before.  It counts for most if the
 * wait looks like a hang: for a lock, or for the first time and with no timer.
 */
enum need { NEED_NONE, NEED_LITTLE, NEED_SOME, NEED_MUCH, NEED_MOST };

struct runner {
	int32_t tid; /* TID_UNKNOWN where the records do not say who ran */
	bool is_last; /* it has not run since */
	struct run_span ran; /* around its runs in the span */
};

/* Starts as zeros.  Its owner frees ->runners. */
struct runners {
	struct runner *runners;
	size_t count;
};

static inline bool spans_overlap(const struct run_span *a, const struct run_span *b)
{
	return a->cpus & b->cpus && a->from_ns <= b->until_ns && b->from_ns <= a->until_ns;
}

/* A switch at which a thread began to wait. */
struct sleep {
	int cpu;
	struct sched_event event;
};

struct last_runs;

/* @is_traced is asked once about each thread whose trace would be kept. */
struct last_runs *last_runs_new(bool (*is_traced)(void *context, int32_t tid, uint64_t time_ns),
				void *context);
void last_runs_free(struct last_runs *runs);

void last_runs_add(struct last_runs *runs, const struct sched_batch *batch);
/* The CPUs that may have run a thread since @from_ns. */
uint64_t last_runs_busy_cpus(const struct last_runs *runs, uint64_t from_ns);
/* Adds to @runners the threads that may have run in @span, and says how much its trace is needed. */
enum need last_runs_find(struct last_runs *runs, const struct run_span *span,
			 struct runners *runners);
/* The same for all runs since @from_ns, with no judgement. */
void last_runs_since(const struct last_runs *runs, uint64_t from_ns, struct runners *runners);
/* History has dropped the trace before @time_ns. */
void last_runs_pass(struct last_runs *runs, uint64_t time_ns);
/* Each thread's latest sleep before @time_ns, where that is known.  The caller frees them. */
struct sleep *last_runs_sleeps(const struct last_runs *runs, uint64_t time_ns, size_t *count);
/* Forgets the threads that have ended, and has the others asked about again. */
void last_runs_sweep(struct last_runs *runs, struct addr_spaces *spaces);

#endif
