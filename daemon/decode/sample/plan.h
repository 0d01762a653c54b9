/* SPDX-License-Identifier: MIT */
/* Which of the bytes that were read are decoded, in what walks, and what each walk stands for. */
#ifndef CSMON_DECODE_SAMPLE_PLAN_H
#define CSMON_DECODE_SAMPLE_PLAN_H

#include "decode/walk.h"

/* About how much is decoded in one place when the rest is skipped. */
#define SAMPLE_SIZE (8 * KIB)

/* See turns.c.  It counts in bytes, and starts as zeros. */
struct turns {
	double credit, due; /* a turn begins when the first reaches the second, and uses it up */
	double skipped; /* and not yet stood for */
	double ratio; /* for each byte of this turn, so many were skipped */
	bool running;
};

/* Of one stream. */
struct arrears {
	double skipped; /* bytes that no walk stands for yet; below 0, they stand for too many */
	double sampled; /* bytes of the latest samples */
	double end_share; /* the chance that its last sync interval had; 0 unless that was sampled */
	struct turns turns;
};

/* The walks of each stream lie together, in order. */
struct plan {
	struct walk *walks;
	size_t nr_walks, capacity;
	struct arrears *arrears; /* one for each stream, for the owner to make */
	uint64_t random;
};

/* What may be done with the bytes of one slice of a chunk. */
struct slice {
	const struct chunk *chunk;
	struct allowance allowance; /* ->bytes is this slice's part */
	double unread_ratio; /* for each of its bytes, so many were not read */
	bool in_span; /* it is a sample itself */
	unsigned int threads; /* several get several walks for each stream */
	double turn; /* turn_size(), for one of its busy streams */
};

/* Adds a walk over [@from, @to) of the stream's queue, with a copy of its cursor if @continues. */
struct walk *plan_walk(struct plan *plan, struct stream *stream, size_t from, size_t to,
		       bool continues);

/* Adds walks over all that is left of the stream's queue. */
void plan_all(struct plan *plan, struct stream *stream, unsigned int threads);

/*
 * Returns the walk that is to go on from the sync point at @at: the last one, or a new one of its
 * stream.  Until the plan is complete, a ->skipped_ratio of 1 says that a walk is @in_sample.
 */
struct walk *plan_go_on(struct plan *plan, size_t at, bool in_sample);

/*
 * Plans for the new bytes of @count streams.  Watched threads and quiet streams are decoded in full,
 * and within the allowance the same share is taken of each other stream.
 */
void plan_streams(struct plan *plan, struct stream **streams, size_t count,
		  const struct slice *slice);

/* watched.c: plans for the sync intervals of the watched threads, and for a @share of the others. */
void plan_watched(struct plan *plan, struct stream *stream, const struct slice *slice,
		  double share);

/* Whether it is sampled in turns. */
static inline bool stream_takes_turns(const struct stream *stream)
{
	return stream->python_part > 0.25F;
}

/* turns.c: plans for all of the stream's new bytes or for none, and so for a @share in the end. */
void plan_turn(struct plan *plan, struct stream *stream, const struct slice *slice, double share);
/* How many bytes of a sink a turn has. */
double turn_size(const struct allowance *allowance);

#endif
