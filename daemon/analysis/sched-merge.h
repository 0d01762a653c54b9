/* SPDX-License-Identifier: MIT */
/* Picks a few threads' events out of every CPU's scheduling records, and puts them in order of time. */
#ifndef CSMON_ANALYSIS_SCHED_MERGE_H
#define CSMON_ANALYSIS_SCHED_MERGE_H

#include "util/limits.h"
#include "trace/record.h"
#include "analysis/watch/loop-wait.h"

#define MERGE_FILTER_SIZE 4096

/* Starts as zeros. */
struct sched_merge {
	uint64_t now_ns; /* all events up to here have been delivered */

	/* private */
	uint16_t filter[MERGE_FILTER_SIZE]; /* how many followed IDs leave each remainder */
	size_t nr_followed;
	struct record_list batches;
	size_t nr_waiting; /* their events */
	struct merged_event *events;
	size_t nr_events, room;
	uint64_t cpu_end_ns[LIMIT_CPUS];
	uint64_t end_ns; /* the latest of those */
};

/* @tid is 0 for a loss, which concerns every thread.  It may be one that is not followed. */
typedef void (*thread_event_handler)(void *context, int32_t tid, const struct thread_event *event);

/* This also applies to the batches that wait.  A @change of 1 adds @tid, and -1 removes it. */
void sched_merge_follow(struct sched_merge *merge, int32_t tid, int change);
/* batch_goes_back(), for the batches that it has had. */
bool sched_merge_goes_back(const struct sched_merge *merge, const struct sched_batch *batch);
/* Returns 0; or, if too much now waits, the time up to which it should be delivered. */
uint64_t sched_merge_add(struct sched_merge *merge, const struct record *record);
/* Delivers the events up to @now, or as far as the batches reach. */
void sched_merge_until(struct sched_merge *merge, uint64_t now, thread_event_handler handler,
		       void *context);
/* Drops what waits and starts time again, with the same threads. */
void sched_merge_clear(struct sched_merge *merge);

#endif
