/* SPDX-License-Identifier: MIT */
/* Looking ahead and back in a stream's bytes, for sync points and timestamps. */
#ifndef CSMON_DECODE_SYNC_H
#define CSMON_DECODE_SYNC_H

#include "decode/walk.h"

/* With this many bytes kept, a sync point that has only partly arrived is not missed. */
#define SYNC_TAIL (SYNC_SIZE - 1)

enum sync_quality {
	SYNC_PLAIN,
	/* The fast path can start there with no earlier state, and lose nothing. */
	SYNC_COMPLETE,
	SYNC_UNDECIDED, /* more bytes are needed */
};

enum marker_time {
	MARKER_TIMED,
	MARKER_VOID, /* another marker or a loss of trace comes before any timestamp */
	MARKER_UNDECIDED, /* more bytes are needed */
};

/* The first sync point that has arrived and starts in [@from, @to) of the queue; else @to. */
size_t sync_find(const struct stream *stream, size_t from, size_t to);
/* Moves an unsynced walk to its next sync point, if it has one, and counts the bytes on the way. */
bool sync_seek(struct walk *walk);

/* The rest is for ETMv4 and ETE. */

/* Of the sync point at @at. */
enum sync_quality sync_quality(const struct stream *stream, size_t at);
/* The timestamp that belongs to the marker at @at.  The cursor has taken all timestamps before it. */
enum marker_time sync_marker_time(const struct walk *walk, size_t at, uint64_t *ticks);
/*
 * The first timestamp that cannot be older than the code at the walk's position, if near.  One that
 * comes before it, for a marker that the walk is already past, goes to @passed.
 */
bool sync_next_timestamp(const struct walk *walk, uint64_t *ticks, uint64_t *passed);
/* The positions whose code that timestamp dates: from each the thread ran straight on, and briefly. */
struct byte_range sync_dated_places(const struct walk *walk);
/* For a walk that began at a sync point: the time of the last timestamp before it, or 0. */
uint64_t sync_time_before(const struct walk *walk);

#endif
