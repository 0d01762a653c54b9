/* SPDX-License-Identifier: MIT */
/* Records that wait for the decoder.  Starts as zeros; its user does the locking. */
#ifndef CSMON_SERVICE_BACKLOG_H
#define CSMON_SERVICE_BACKLOG_H

#include "trace/sched-loss.h"

struct backlog {
	uint64_t bytes; /* of trace, dropped payloads included */
	uint64_t pushed; /* records, ever */

	/* private */
	struct backlog_entry *entries, *first_whole, *first_sched;
	struct backlog_entry *dropped; /* the latest of each sink, and of side-band */
	uint64_t memory, sched_memory;
	struct sched_losses sched_lost;
};

/*
 * Takes references of its own.  Past @limit bytes of memory the oldest records are dropped, but
 * still counted: a sink's chunks become one with no data, and side-band becomes one RECORD_LOST.
 * Scheduling records may take a quarter as much besides, and past that become a SCHED_LOST.
 */
void backlog_push(struct backlog *backlog, const struct record *record, uint64_t limit);
/* Drops the data of @chunk, if that waits here. */
void backlog_give_back(struct backlog *backlog, const struct chunk *chunk);
/* Moves the oldest to @record, for the caller to put.  False if there is none. */
bool backlog_pop(struct backlog *backlog, struct record *record, uint64_t *arrived_ns);
/* How many of the records that were pushed have left it. */
uint64_t backlog_done(const struct backlog *backlog);

#endif
