/* SPDX-License-Identifier: MIT */
/*
 * A piece is a run of one stream's packets that belongs to one thread and came in one chunk.  The
 * splitter makes pieces, and the joiner makes chunks of any choice of them.  All three structures
 * here are shared by reference, between threads too, and do not change.
 */
#ifndef CSMON_CAPTURE_EXCERPT_PIECE_H
#define CSMON_CAPTURE_EXCERPT_PIECE_H

#include "trace/record.h"
#include "decode/etm4/packet.h"

#define INFO_SIZE_MAX 15

/* The sinks and streams of one capture. */
struct layout {
	struct trace_config config;
	bool can_split; /* its trace names threads, and can be cut without being decoded */
	unsigned int refs; /* private */
};

struct layout *layout_new(const struct trace_config *config);
struct layout *layout_get(struct layout *layout);
void layout_put(struct layout *layout);

/* Where pieces came from. */
struct origin {
	struct layout *layout;
	struct chunk *chunk; /* with no bytes, unless it is kept as it was captured */
	uint64_t number; /* its place among the records of history */
	unsigned int part; /* a barrier in a chunk begins another */
	unsigned int refs; /* private */
};

/* Takes over the reference to @chunk. */
struct origin *origin_new(struct layout *layout, struct chunk *chunk, uint64_t number);
struct origin *origin_get(struct origin *origin);
void origin_put(struct origin *origin);
DEFINE_CLEANUP(struct origin *, origin_put)
/* In order of capture, as qsort() wants. */
int origin_compare(const struct origin *a, const struct origin *b);

/* What earlier packets have said, and later ones leave out. */
struct packet_state {
	uint64_t history[HISTORY_SIZE], ticks;
	struct context context;
	int32_t tid;
	bool marked; /* a timestamp marker awaits its timestamp */
	uint8_t info_size, info[INFO_SIZE_MAX]; /* the latest trace info packet */
};

/* Applies the @packet that was parsed from @bytes. */
void packet_state_update(struct packet_state *state, const struct trace_stream *stream,
			 const struct packet *packet, const uint8_t *bytes);

enum piece_kind {
	PIECE_CODE, /* or a thread's software messages, without ->has_code */
	/* These two are no thread's, and must be kept for the gaps to show. */
	PIECE_BREAK, /* an overflow, a discard or a bad packet */
	PIECE_TIME, /* no bytes: ->entry.ticks is the first timestamp after a loss */
};

struct piece {
	struct origin *origin;
	/* The piece before it, if it begins at neither a sync point nor a Trace On; or NULL. */
	struct piece *needs;
	uint64_t position; /* of its first byte in the stream */
	uint64_t ns, end_ns; /* its first and last timestamp, or else the latest one before it */
	uint64_t late_ticks; /* the timestamp that follows it, for a marker within it; or 0 */
	struct packet_state entry;
	int32_t tid;
	uint16_t stream;
	uint8_t kind; /* enum piece_kind */
	bool has_code;
	unsigned int refs; /* private */
	uint32_t len;
	uint8_t bytes[];
};

/* Like @header, with a copy of @bytes, and with references of its own. */
struct piece *piece_new(const struct piece *header, const uint8_t *bytes);
struct piece *piece_get(struct piece *piece);
void piece_put(struct piece *piece);
/* The memory of all pieces that are alive. */
size_t piece_memory(void);

static inline size_t piece_footprint(const struct piece *piece)
{
	return sizeof(*piece) + piece->len;
}

/* Starts as zeros. */
struct piece_list {
	struct piece **pieces;
	size_t count;
};

/* Takes a reference of its own. */
void piece_list_add(struct piece_list *list, struct piece *piece);
void piece_list_clear(struct piece_list *list);

#endif
