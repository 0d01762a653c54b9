/* SPDX-License-Identifier: MIT */
/* Cuts chunks into pieces, by stream and by thread.  For one thread at a time. */
#ifndef CSMON_CAPTURE_EXCERPT_SPLITTER_H
#define CSMON_CAPTURE_EXCERPT_SPLITTER_H

#include "capture/excerpt/piece.h"

/* A set of CPUs, in which those that are 64 apart share a bit. */
#define CPU_BIT(cpu) ((uint64_t)1 << (unsigned int)(cpu) % 64)
#define EVERY_CPU UINT64_MAX

/* Runs on @cpus, as CPU_BIT() has them, from @from_ns to @until_ns. */
struct run_span {
	uint64_t from_ns, until_ns, cpus;
};

/* A chunk, or a part of one between barriers. */
struct split_chunk {
	struct origin *origin;
	struct piece_list pieces; /* in order of time */
	struct run_span *unsynced; /* their trace is in it, but in no piece */
	size_t nr_unsynced;
};

/* @split is lent. */
typedef void (*piece_handler)(void *context, const struct split_chunk *split);

struct splitter;

struct splitter *splitter_new(void);
/* One that can go on from the same place. */
struct splitter *splitter_copy(const struct splitter *splitter);
void splitter_free(struct splitter *splitter);

/* Takes a sink's next chunk.  @layout->can_split must hold. */
void splitter_add(struct splitter *splitter, struct layout *layout, const struct chunk *chunk,
		  uint64_t number, piece_handler handler, void *context);
/* Passes over one without reading it.  Only the streams of @cpus can have had bytes in it. */
void splitter_skip(struct splitter *splitter, struct layout *layout, const struct chunk *chunk,
		   uint64_t number, uint64_t cpus);

/* The order in which pieces are joined, for qsort() on a piece_list. */
int pieces_by_place(const void *a, const void *b);

#endif
