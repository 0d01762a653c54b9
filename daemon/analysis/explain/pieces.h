/* SPDX-License-Identifier: MIT */
/*
 * Cuts a thread's interval into pieces by its scheduling records.  A wait has further pieces below
 * it: the same time in the life of the thread that woke it, or that had the CPU.
 */
#ifndef CSMON_ANALYSIS_EXPLAIN_PIECES_H
#define CSMON_ANALYSIS_EXPLAIN_PIECES_H

#include "analysis/explain/tree.h"

/* How many threads a chain follows after the first. */
#define MAX_CHAIN 8

enum piece_kind {
	PIECE_ON_CPU,
	PIECE_HANDLER, /* on its CPU, which ran the handler of ->window.handler */
	PIECE_BLOCKED,
	PIECE_RUNNABLE,
	PIECE_TIMER_LATE, /* asleep, though its timer was due */
	PIECE_LOST, /* the records are missing */
	PIECE_UNRECORDED, /* the capture has none at all */
};

struct piece {
	struct window window;
	int32_t tid;
	uint8_t kind; /* enum piece_kind */
	uint8_t depth;
	const struct thread_span *span; /* NULL for the last two kinds */

	/* The thread that woke it or had the CPU; else TID_IDLE or TID_UNKNOWN. */
	int32_t other;
	int32_t interrupt; /* the handler that had the CPU for most of it, in place of that; or -1 */
	uint32_t first_child, nr_children;
};

/* Starts as zeros. */
struct pieces {
	struct piece *all;
	size_t count;
	size_t nr_own; /* so many come first, in order, and add up to the interval */
};

void pieces_cut(struct pieces *pieces, const struct sched_log *log, int32_t tid,
		struct time_span time);
void pieces_clear(struct pieces *pieces);

static inline bool piece_is_waiting(const struct piece *piece)
{
	return piece->kind >= PIECE_BLOCKED && piece->kind <= PIECE_TIMER_LATE;
}

#endif
