/* SPDX-License-Identifier: MIT */
/* Cuts one ETMv4, ETE or STM stream into pieces.  It parses packets, and needs no image. */
#ifndef CSMON_CAPTURE_EXCERPT_STREAM_SPLITTER_H
#define CSMON_CAPTURE_EXCERPT_STREAM_SPLITTER_H

#include "decode/queue.h"
#include "capture/excerpt/piece.h"

struct stream_splitter {
	struct queue queue; /* for its owner to add to */
	struct etm_config etm;
	uint64_t ns; /* the time has reached this; for its owner to set with each chunk */
	/* For its owner to clear: trace with no sync point before it was passed over until then. */
	uint64_t unsynced_ns;

	/* private */
	const struct trace_stream *config;
	uint16_t number;
	uint64_t position; /* of the queue's first byte */
	uint64_t sync_position;
	size_t seen; /* of the queue's bytes, by the last run */
	bool synced;
	bool foreign; /* AArch32 has run since the sync point, so the addresses are not known */
	bool was_unsynced; /* no timestamp has come since ->unsynced_ns was set */
	bool time_due; /* a PIECE_TIME is */
	struct packet_state state;
	struct piece *last;
};

/* @layout must outlive it.  Its bytes are numbered from @position. */
void stream_splitter_init(struct stream_splitter *splitter, const struct layout *layout,
			  unsigned int stream, uint64_t position);
void stream_splitter_copy(struct stream_splitter *to, const struct stream_splitter *from);
void stream_splitter_clear(struct stream_splitter *splitter);

/* Adds to @out the pieces of the whole sync intervals in the queue, or with @all of every packet. */
void stream_splitter_run(struct stream_splitter *splitter, struct origin *origin, bool all,
			 struct piece_list *out);
/* The same for an STM, once the queue has all of its bytes in @origin. */
void stream_splitter_run_messages(struct stream_splitter *splitter, struct origin *origin,
				  struct piece_list *out);
/* The next bytes do not continue these.  With @timed, the loss ends at the next timestamp. */
void stream_splitter_break(struct stream_splitter *splitter, bool timed);

#endif
