/* SPDX-License-Identifier: MIT */
/*
 * Makes one stream of some of its pieces.  Consecutive pieces keep their bytes.  After one that is
 * left out, the stream reads as if the trace unit had filtered that code: a sync point and a Trace
 * On, and the addresses and the timestamp that referred back to it in full.
 */
#ifndef CSMON_CAPTURE_EXCERPT_STREAM_JOINER_H
#define CSMON_CAPTURE_EXCERPT_STREAM_JOINER_H

#include "decode/queue.h"
#include "capture/excerpt/piece.h"

/* Starts as zeros, and again at a restart. */
struct stream_joiner {
	bool synced;
	uint64_t position; /* just after the latest piece */
	/* While the decoder's state differs from the trace unit's: */
	unsigned int stale_addresses;
	bool stale_time;
	struct packet_state state;
};

/* Appends @piece to @out.  With @continued, the piece that follows it will be the next. */
void stream_joiner_add(struct stream_joiner *joiner, const struct piece *piece, bool continued,
		       struct queue *out);

#endif
