/* SPDX-License-Identifier: MIT */
/* The last pieces of each thread, with nothing of its own missing between them. */
#ifndef CSMON_CAPTURE_EXCERPT_TAILS_H
#define CSMON_CAPTURE_EXCERPT_TAILS_H

#include <uthash.h>

#include "capture/excerpt/last-runs.h"

/* The memory of one tail: some hundred thousand branches. */
#define TAIL_SIZE (128 * KIB)

struct tail {
	int32_t tid;
	struct piece_list list; /* in order of time */
	size_t size;
	uint64_t doubt_ns; /* unless 0, the thread may have run untraced until then */
	bool lost; /* its last trace was not kept */
	bool changed; /* for the owner to clear */
	UT_hash_handle hh;
};

/* Starts as zeros, apart from the limit. */
struct tails {
	/* Of their memory together.  Tails get shorter to fit it, and then no more are begun. */
	size_t limit;
	struct tail *all;
	size_t size;
};

/* NULL if the thread has none. */
struct tail *tails_find(const struct tails *tails, int32_t tid);
/* The memory of its pieces that end at @from_ns or later. */
size_t tail_size_since(const struct tail *tail, uint64_t from_ns);
void tails_add(struct tails *tails, struct piece *piece);
/* Empties the thread's tail, since it ran later.  With @lost, that was its last run. */
void tails_drop(struct tails *tails, int32_t tid, bool lost);
/* @tid, or with TID_UNKNOWN any thread, may have run untraced until @until_ns. */
void tails_doubt(struct tails *tails, int32_t tid, uint64_t until_ns);
/* The same for those of @runners that may have run where @split is out of sync. */
void tails_doubt_unsynced(struct tails *tails, const struct split_chunk *split,
			  const struct runners *runners);
/* Drops the oldest pieces that @size has no room for, but not the last. */
void tails_trim(struct tails *tails, struct tail *tail, size_t size);
void tails_remove(struct tails *tails, struct tail *tail);
/* Adds those of @from, which shares their pieces, to an empty @to. */
void tails_copy(struct tails *to, const struct tails *from);
void tails_clear(struct tails *tails);

#endif
