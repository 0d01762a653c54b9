/* SPDX-License-Identifier: MIT */
/*
 * A timeline turns the events of all CPUs into a call stack for each thread.
 *
 * Threads move between CPUs, whose trace arrives separately, so each timeslice of a thread on a CPU
 * is held back until no earlier one can come.  Without timestamps, timeslices are taken as they
 * arrive.  Where a timeslice does not continue the one before it, the thread's frames become
 * uncertain.  So they do after a gap on any CPU, unless scheduling records show that it ran
 * elsewhere or not at all.
 */
#ifndef CSMON_PIPELINE_TIMELINE_H
#define CSMON_PIPELINE_TIMELINE_H

#include "pipeline/analysis.h"

struct timeline_options {
	const struct analysis_list *analyses; /* lent; each has its ->slot */
	size_t queue_limit; /* bytes; past this the earliest timeslices are dispatched */
	uint64_t timeout_ns; /* stop waiting for a sink this far behind the others; 0 for never */
};

struct timeline;

struct timeline *timeline_new(const struct trace_config *config, struct addr_spaces *spaces,
			      const struct timeline_options *options);
/* Calls no callback. */
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

/* An event_handler. */
void timeline_events(void *timeline, unsigned int stream, const struct event *events, size_t count);
/* Before the chunks that it spans. */
void timeline_sched(struct timeline *timeline, const struct sched_batch *batch);
/* For struct event_needs. */
bool timeline_wants_thread(const struct timeline *timeline, int32_t tid, uint64_t time_ns);
bool timeline_wants_branches(const struct timeline *timeline, int32_t tid, uint64_t time_ns);
bool timeline_is_marked(struct timeline *timeline, struct image *image, struct symbol *symbol);
bool timeline_has_probe(const struct timeline *timeline, struct image *image, uint64_t offset,
			uint32_t size);
/* Gives the analyses' scheduled() what has added up since the last time. */
void timeline_collect(struct timeline *timeline);
/* After the decoder has been fed @chunk. */
void timeline_end_chunk(struct timeline *timeline, const struct chunk *chunk);
/* Before that: whether scheduling records cover its sink's CPUs since the chunk before it. */
bool timeline_knows_who_ran(const struct timeline *timeline, const struct chunk *chunk);
/* After the decoder has finished: holds nothing back, and leaves every frame. */
void timeline_flush(struct timeline *timeline);
/*
 * Drops the threads and images that the address spaces have forgotten.  Without this call, a
 * struct function is valid as long as its timeline.
 */
void timeline_forget(struct timeline *timeline);

#endif
