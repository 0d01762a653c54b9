/* SPDX-License-Identifier: MIT */
/* Makes chunks of a choice of pieces, each with the header of the chunk that they came in. */
#ifndef CSMON_CAPTURE_EXCERPT_JOINER_H
#define CSMON_CAPTURE_EXCERPT_JOINER_H

#include "capture/excerpt/piece.h"

/* Starts as zeros. */
struct origin_list {
	struct origin **origins;
	size_t count;
};

/* Takes a reference of its own. */
void origin_list_add(struct origin_list *list, struct origin *origin);
void origin_list_clear(struct origin_list *list);

/* Gets each chunk in order, lent, with the number of its origin. */
typedef void (*joined_handler)(void *context, struct chunk *chunk, uint64_t number);

/*
 * Makes a chunk for each of @origins, which are in order, and for each older origin of @pieces.  Only
 * the former have their gaps.  The pieces that others need are added.  The sinks and streams of
 * captures that differ from @config are appended to it.  Both lists end up empty.
 */
void join_pieces(struct origin_list *origins, struct piece_list *pieces,
		 struct trace_config *config, joined_handler handler, void *context);

#endif
