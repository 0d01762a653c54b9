/* SPDX-License-Identifier: MIT */
/*
 * Turns the records of all per-CPU events into chunks, in order of time, with every loss as a gap.
 */
#ifndef CSMON_CAPTURE_PERF_QUEUE_H
#define CSMON_CAPTURE_PERF_QUEUE_H

#include <sched.h>

#include "capture/perf/cpu.h"
#include "capture/perf/holders.h"

/* What the queue knows of one sink of the trace config. */
struct perf_sink {
	struct chunk next; /* the gaps and number that its next chunk will have */
	uint64_t end_ns; /* of its last chunk */
	uint64_t started_ns; /* when one of its events last started */
	uint64_t emptied_ns; /* when the kernel last handed over its trace */
	cpu_set_t users; /* kept by the owner: the CPUs whose events may have run since then */
	uint64_t bytes; /* handed over; for the queue's owner to reset */
	uint64_t off_ns, on_ns; /* when the owner last disabled all its events, and enabled them */
	struct chunk *last; /* of a shared sink, with bytes */
	int last_cpu;
	struct sink_holders holders; /* as of the last delivery, if the events report switches */
};

#define PERF_THREAD_SLOTS 1024

/* Starts as zeros after @sinks, @has_clock and @has_points. */
struct perf_queue {
	struct perf_sink *sinks;
	size_t nr_sinks;
	bool has_clock; /* timestamps are the CPU's virtual counter */
	bool has_points; /* the events have a start filter, and perhaps a stop */
	struct clock_reading {
		uint64_t ns, ticks;
	} older, newer;

	struct queue_entry *entries; /* gathered, and yet to be put in order */
	size_t nr_entries;
	struct chunk **chunks;
	size_t nr_chunks, nr_popped;
	uint64_t nr_refusals; /* times that the drivers would not start an event */
	int refused_cpu;
	int32_t first_tid; /* to start an event */
	bool several_threads; /* may have been traced */
	/* With ->has_points: where each thread last ran, by its ID modulo the size. */
	struct last_run {
		int32_t tid;
		int cpu;
	} last_runs[PERF_THREAD_SLOTS];
	bool warned_of_points;
};

/* The most by which the clock of its chunks can be off. */
#define PERF_CLOCK_ERROR_NS (5 * NSEC_PER_USEC)

void perf_queue_start(struct perf_queue *queue, uint64_t time_ns);
/*
 * Takes all that @pcpu has up to @until_ns, which must be the same for all CPUs if they are to be put
 * in order.  Sets its ->stalled_ns if the kernel may have disabled its events.
 */
int perf_queue_gather(struct perf_queue *queue, struct perf_cpu *pcpu, uint64_t until_ns);
/* A step of @pcpu for which the kernel writes no record. */
void perf_queue_step(struct perf_queue *queue, const struct perf_cpu *pcpu, enum hold_step step,
		     uint64_t time_ns);
/* Trace of @sink_index was lost at @time_ns.  With NO_GAP, a gap that is known has grown longer. */
void perf_queue_gap(struct perf_queue *queue, unsigned int sink_index, enum gap_cause cause,
		    uint64_t time_ns, uint64_t lost_ns);
/* Whether two CPUs may have used the sink at once since the kernel last emptied it. */
bool perf_queue_contended(const struct perf_queue *queue, unsigned int sink_index);
/* No event of a shared sink ran at some moment after @idle_ns, and all has been gathered since. */
void perf_queue_idle(struct perf_queue *queue, unsigned int sink_index, uint64_t idle_ns);
/*
 * Makes chunks of what was gathered.  If all trace before @whole_ns is among it, they reach that
 * time.
 */
void perf_queue_deliver(struct perf_queue *queue, uint64_t whole_ns);

/* NULL if there is none. */
struct chunk *perf_queue_pop(struct perf_queue *queue);
void perf_queue_clear(struct perf_queue *queue);

#endif
