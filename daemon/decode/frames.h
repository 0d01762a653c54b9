/* SPDX-License-Identifier: MIT */
/* The deformatter: a sink's bytes, cut anywhere, into a queue for each trace ID. */
#ifndef CSMON_DECODE_FRAMES_H
#define CSMON_DECODE_FRAMES_H

#include "decode/queue.h"
#include "decode/unpack.h"

/* What became of the bytes that went into no queue.  The caller may clear these. */
struct frame_counts {
	uint64_t overhead; /* framing and padding */
	uint64_t unsynced; /* before the first ID, or in a frame that was cut */
	uint64_t skipped;
	uint64_t strays; /* of an ID that has no queue */
};

enum frames_end {
	FRAMES_MORE,
	FRAMES_BARRIER, /* the sink lost trace here */
	FRAMES_BROKEN, /* a frame was cut short here */
};

struct frames {
	struct frame_counts counts;
	uint64_t stray_ids[TRACE_IDS / 64]; /* a bit for each that was seen */
	unsigned int nr_held; /* bytes of an incomplete frame */

	/* private */
	enum framing framing;
	unpack_function unpack;
	struct queue **queues;
	size_t nr_queues;
	uint8_t slot_of[TRACE_IDS + 1];
	unsigned int id;
	uint8_t held[FRAME_SIZE];
	unsigned int to_skip; /* the rest of a frame whose start was skipped */
	bool after_skip; /* that is why the ID is unknown */
	unsigned int in_block; /* DSTREAM: the offset in its 512 bytes */
	uint32_t latest; /* a port: the last four bytes */
	bool aligned; /* a port: it is known where frames begin */
};

void frames_init(struct frames *frames, enum framing framing);
void frames_clear(struct frames *frames);
/* Sends the bytes of @trace_id to @queue; without frames, all bytes. */
void frames_route(struct frames *frames, unsigned int trace_id, struct queue *queue);
/* Counts the bytes of the sink's ->ignored_ids as overhead. */
void frames_ignore(struct frames *frames, const struct trace_sink *sink);
/* As "0x10, 0x12", and only the first few, for the caller to free. */
char *trace_ids_text(const uint64_t ids[TRACE_IDS / 64]);

/* Why the bytes of ->stray_ids are skipped, for the caller to free. */
char *frames_strays_text(const struct frames *frames, const char *sink_name);

/* Takes bytes up to and including the first break in the trace, and returns how many. */
size_t frames_split(struct frames *frames, const uint8_t *bytes, size_t len, enum frames_end *end);
/* Skips @len bytes without reading them. */
void frames_skip(struct frames *frames, size_t len);
/* The next byte starts a frame, and does not continue earlier trace. */
void frames_restart(struct frames *frames);

#endif
