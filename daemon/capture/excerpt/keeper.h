/* SPDX-License-Identifier: MIT */
/*
 * Keeps the last trace of each live thread after history has dropped it.
 *
 * The scheduling records say which chunks hold such trace.  Those are split on a work queue, within a
 * share of the budget; the others are never read.  Calls are for the thread that keeps the history,
 * unless they say otherwise.
 */
#ifndef CSMON_CAPTURE_EXCERPT_KEEPER_H
#define CSMON_CAPTURE_EXCERPT_KEEPER_H

#include "util/workqueue.h"
#include "capture/excerpt/last-runs.h"
#include "capture/excerpt/splitter.h"
#include "capture/excerpt/tails.h"

struct keeper_options {
	struct workqueue *queue;
	struct addr_spaces *spaces;
	uint64_t *cpu_ns; /* atomic: the processor time of its jobs is added to this */
};

struct keeper;

struct keeper *keeper_new(const struct keeper_options *options);
/* Its last job does that.  @keeper may be NULL. */
void keeper_free(struct keeper *keeper);
/* @cores is the service's whole budget. */
void keeper_configure(struct keeper *keeper, double cores, uint64_t history_size);

/* For each record that history takes.  For a chunk, returns the CPUs that may have trace in it. */
uint64_t keeper_note(struct keeper *keeper, const struct record *record);
/* For each chunk that it drops, with those @cpus. */
void keeper_take(struct keeper *keeper, struct layout *layout, struct chunk *chunk, uint64_t number,
		 uint64_t cpus);
/* About once a second.  History has no trace from before @start_ns. */
void keeper_tick(struct keeper *keeper, uint64_t start_ns);
/* Adds the threads that may have run since @from_ns. */
void keeper_runners(const struct keeper *keeper, uint64_t from_ns, struct runners *runners);
/* See last_runs_sleeps(). */
struct sleep *keeper_sleeps(const struct keeper *keeper, uint64_t time_ns, size_t *count);
/* Whether any thread's trace is kept, as of the latest job that has run. */
bool keeper_has_trace(const struct keeper *keeper);

/*
 * For a job on its queue.  Copies the tails, and returns a splitter that can go on with the chunks
 * that history held when that job was added.
 */
struct splitter *keeper_copy(const struct keeper *keeper, struct tails *tails);

#endif
