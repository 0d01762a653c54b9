/* SPDX-License-Identifier: MIT */
/* The latest records, kept for snapshots whether or not they were decoded.  For one thread. */
#ifndef CSMON_CAPTURE_HISTORY_H
#define CSMON_CAPTURE_HISTORY_H

#include "trace/sched-loss.h"
#include "storage/snapshot/snapshot.h"
#include "capture/excerpt/keeper.h"
#include "capture/session.h"

#define DEFAULT_HISTORY (64 * MIB)

struct history_queue {
	struct history_entry *entries;
	uint64_t size;
};

/* Starts as zeros, apart from the limit and the keeper. */
struct history {
	/*
	 * Bytes of chunks; the newest is kept even if it is larger.  Scheduling records may add a
	 * quarter, and other side-band a sixteenth.
	 */
	uint64_t limit;
	struct keeper *keeper; /* gets the chunks that are dropped; may be NULL */

	/* private */
	struct layout *layout; /* of the latest capture */
	struct history_queue trace, sideband, sched;
	uint64_t added,
		dropped; /* the numbers of the latest record, and of the latest chunk gone */
	uint64_t lost_until_ns; /* the end of the latest trace that it has dropped */
	/* The latest side-band that it dropped ahead of its trace. */
	uint64_t sideband_lost_until_ns;
	struct sched_losses sched_lost;
};

/* The chunks that follow are of a capture with this @config. */
void history_begin_capture(struct history *history, const struct trace_config *config);
/* Takes references of its own, and drops the oldest records that no longer fit. */
void history_add(struct history *history, const struct record *record);
/* Drops those that no longer fit, after the limit was lowered. */
void history_trim(struct history *history);
/*
 * Drops the oldest lent chunk that @source wants back, and its sink's chunks before it.  Returns it,
 * for the caller to put; NULL if there is none.
 */
struct chunk *history_take_loan(struct history *history, struct source *source);
/* Replaces its lent chunks by copies, so that it can outlast their source. */
void history_copy_loans(struct history *history);
/* While nothing is captured: drops all that is too old, the newest chunk too. */
void history_expire(struct history *history);
/* Drops everything, and gives the keeper none of it. */
void history_clear(struct history *history);

/* When the oldest trace that it holds was captured; 0 if it has none. */
uint64_t history_start_ns(const struct history *history);
/* From when on its records need the address spaces; TIME_NEVER if it has none. */
uint64_t history_needs_ns(const struct history *history);
/* How much time it spans. */
uint64_t history_span_ns(const struct history *history);
/* From when on it has no more than about @count scheduling events; 0 if that is all of them. */
uint64_t history_sched_from_ns(const struct history *history, size_t count);
/* When @tid went to sleep for the @count-th time before @until_ns, or the earliest; else @until_ns. */
uint64_t history_earlier_sleep_ns(const struct history *history, int32_t tid, uint64_t until_ns,
				  unsigned int count);

struct cut_record {
	struct record record;
	uint64_t number; /* in order of arrival, from 1; 0 for one that reports a loss */
	struct layout *layout; /* of a chunk */
};

/* References to a part of history, with all that decodes it.  Its chunks may be lent ones. */
struct history_cut {
	struct cut_record *records;
	size_t count;
	uint64_t trace_size;
	struct trace_config config; /* of the latest capture */
	struct addr_spaces *spaces;
	struct quality quality;
	uint64_t lost_until_ns; /* the end of the latest trace that history had dropped */
	/* If it has history's oldest chunks, these say what came before them. */
	const struct keeper *keeper;
	struct runners runners; /* since its start */
	struct sleep *sleeps;
	size_t nr_sleeps;
};

struct history_extent {
	uint64_t from_ns, until_ns;
	uint64_t sched_from_ns; /* scheduling records start here, if that is later */
	/* Every chunk from before @from_ns too, and not just enough of them to hold a sync point. */
	bool earlier_chunks;
	uint64_t from_number; /* no record that came before this one is taken */
};

/* The last @last_ns of a replay: up to its newest chunk, and within its latest pass over the file. */
struct history_extent history_replayed_extent(const struct history *history, uint64_t last_ns);

struct history_cut *history_cut(const struct history *history, const struct session *session,
				const struct history_extent *extent);
void history_cut_free(struct history_cut *cut);
DEFINE_CLEANUP(struct history_cut *, history_cut_free)

#endif
