// SPDX-License-Identifier: MIT
#include "decode/frames.h"

#include <stdio.h>

/* Queues are given room for this many frames at a time. */
#define BATCH 1024
#define IDS_SHOWN 16

#define DSTREAM_BLOCK 512
#define DSTREAM_TRACE 504
#define FULL_SYNC 0x7fffffff
#define HALF_SYNC 0x7fff

enum { SLOT_STRAYS, SLOT_PADDING, SLOT_UNSYNCED, FIRST_QUEUE };

void frames_init(struct frames *frames, enum framing framing)
{
	*frames =
		(struct frames){ .framing = framing, .unpack = unpack_fastest(), .id = ID_UNKNOWN };
	frames->aligned = framing == FRAMING_PORT;
	frames->slot_of[0] = SLOT_PADDING;
	memset(frames->slot_of + FIRST_RESERVED_ID, SLOT_PADDING, TRACE_IDS - FIRST_RESERVED_ID);
	frames->slot_of[ID_UNKNOWN] = SLOT_UNSYNCED;
}

void frames_clear(struct frames *frames)
{
	free(frames->queues);
}

void frames_route(struct frames *frames, unsigned int trace_id, struct queue *queue)
{
	if (frames->framing != FRAMING_NONE) {
		if (!trace_id || trace_id >= TRACE_IDS || frames->slot_of[trace_id] >= FIRST_QUEUE)
			return;
		frames->slot_of[trace_id] = FIRST_QUEUE + frames->nr_queues;
	}
	*APPEND(frames->queues, frames->nr_queues) = queue;
}

void frames_ignore(struct frames *frames, const struct trace_sink *sink)
{
	for (unsigned int id = 0; id < TRACE_IDS; id++) {
		if (id_set_has(sink->ignored_ids, id) && frames->slot_of[id] == SLOT_STRAYS)
			frames->slot_of[id] = SLOT_PADDING;
	}
}

char *trace_ids_text(const uint64_t ids[TRACE_IDS / 64])
{
	char text[(IDS_SHOWN + 2) * sizeof("0x10, ")] = "";
	unsigned int count = 0;
	int len = 0;

	for (unsigned int id = 0; id < TRACE_IDS; id++) {
		if (id_set_has(ids, id) && count++ < IDS_SHOWN)
			len += sprintf(text + len, "%s0x%02x", len ? ", " : "", id);
	}
	return count > IDS_SHOWN ? xasprintf("%s and %u more", text, count - IDS_SHOWN) :
				   xstrdup(text);
}

char *frames_strays_text(const struct frames *frames, const char *sink_name)
{
	CLEANUP(free) char *strays = trace_ids_text(frames->stray_ids), *routed = NULL;
	uint64_t ids[TRACE_IDS / 64] = { 0 };

	if (frames->framing == FRAMING_NONE)
		return xasprintf("the trace in %s was skipped because it has no known source",
				 sink_name);
	for (unsigned int id = 0; id < TRACE_IDS; id++) {
		if (frames->slot_of[id] >= FIRST_QUEUE)
			id_set_add(ids, id);
	}
	routed = trace_ids_text(ids);
	return xasprintf("trace with ID %s in %s was skipped because no known source has that "
			 "trace ID%s%s",
			 strays, sink_name, *routed ? "; its sources have " : "", routed);
}

/* @first is the ID that was in force before these frames. */
static void note_strays(struct frames *frames, unsigned int first, const uint8_t *bytes,
			size_t count)
{
	if (frames->slot_of[first] == SLOT_STRAYS)
		id_set_add(frames->stray_ids, first);
	for (size_t at = 0; at < count * FRAME_SIZE; at += 2) {
		if (bytes[at] & 1 && frames->slot_of[bytes[at] >> 1] == SLOT_STRAYS)
			id_set_add(frames->stray_ids, bytes[at] >> 1);
	}
}

/* Unpacks at most BATCH frames, and returns how many came before a barrier. */
static size_t unpack_batch(struct frames *frames, const uint8_t *bytes, size_t count)
{
	uint8_t bin[(BATCH + 1) * FRAME_SIZE];
	uint8_t *slots[FIRST_QUEUE + TRACE_IDS];
	struct unpacker unpacker = { frames->id, frames->slot_of, slots };
	size_t overhead;

	slots[SLOT_STRAYS] = slots[SLOT_PADDING] = slots[SLOT_UNSYNCED] = bin;
	for (size_t i = 0; i < frames->nr_queues; i++)
		slots[FIRST_QUEUE + i] = queue_reserve(frames->queues[i], count * FRAME_SIZE);
	count = frames->unpack(&unpacker, bytes, count);
	if (slots[SLOT_STRAYS] != bin)
		note_strays(frames, frames->id, bytes, count);
	frames->id = unpacker.id;

	overhead = count * FRAME_SIZE - (slots[SLOT_STRAYS] - bin) - (slots[SLOT_UNSYNCED] - bin);
	for (size_t i = 0; i < frames->nr_queues; i++) {
		struct queue *queue = frames->queues[i];
		size_t len = slots[FIRST_QUEUE + i] - queue->data;

		overhead -= len - queue->len;
		queue->len = len;
	}
	frames->counts.overhead += overhead;
	frames->counts.strays += slots[SLOT_STRAYS] - bin;
	*(frames->after_skip ? &frames->counts.skipped :
			       &frames->counts.unsynced) += slots[SLOT_UNSYNCED] - bin;
	frames->after_skip &= frames->id == ID_UNKNOWN;
	return count;
}

/* Unpacks whole frames, through the first barrier, and returns how many bytes that took. */
static size_t unpack(struct frames *frames, const uint8_t *bytes, size_t len, enum frames_end *end)
{
	size_t count = MIN(len / FRAME_SIZE, BATCH), done = unpack_batch(frames, bytes, count);

	if (done < count) {
		frames->counts.overhead += FRAME_SIZE;
		frames->id = ID_UNKNOWN;
		*end = FRAMES_BARRIER;
		done++;
	}
	return done * FRAME_SIZE;
}

static void unpack_held(struct frames *frames, enum frames_end *end)
{
	if (frames->nr_held < FRAME_SIZE)
		return;
	unpack(frames, frames->held, FRAME_SIZE, end);
	frames->nr_held = 0;
}

static size_t split_memory(struct frames *frames, const uint8_t *bytes, size_t len,
			   enum frames_end *end)
{
	size_t at = MIN(frames->to_skip, len);

	frames->to_skip -= at;
	frames->counts.skipped += at;
	while (at < len && *end == FRAMES_MORE) {
		if (!frames->nr_held && len - at >= FRAME_SIZE) {
			at += unpack(frames, bytes + at, len - at, end);
		} else {
			frames->held[frames->nr_held++] = bytes[at++];
			unpack_held(frames, end);
		}
	}
	return at;
}

/* A trace port sends synchronisation words between frames, and half words anywhere. */
static void take_port_byte(struct frames *frames, uint8_t byte, enum frames_end *end)
{
	frames->latest = frames->latest >> 8 | (uint32_t)byte << 24;
	frames->held[frames->nr_held++] = byte;
	if (frames->latest == FULL_SYNC) {
		if (frames->aligned && frames->nr_held != 4) {
			frames->id = ID_UNKNOWN;
			*end = FRAMES_BROKEN;
		}
		frames->counts.overhead += MIN(frames->nr_held, 4);
		frames->counts.unsynced += frames->nr_held - MIN(frames->nr_held, 4);
		frames->nr_held = 0;
		frames->aligned = true;
	} else if (!frames->aligned) {
		frames->counts.unsynced += frames->nr_held > 3;
		frames->nr_held = MIN(frames->nr_held, 3);
	} else if (frames->nr_held % 2 == 0 && frames->latest >> 16 == HALF_SYNC) {
		frames->counts.overhead += 2;
		frames->nr_held -= 2;
	} else {
		unpack_held(frames, end);
	}
}

static size_t split_port(struct frames *frames, const uint8_t *bytes, size_t len,
			 enum frames_end *end)
{
	size_t at;

	for (at = 0; at < len && *end == FRAMES_MORE; at++) {
		if (frames->in_block < DSTREAM_TRACE || frames->framing == FRAMING_PORT)
			take_port_byte(frames, bytes[at], end);
		else
			frames->counts.overhead++;
		frames->in_block = (frames->in_block + 1) % DSTREAM_BLOCK;
	}
	return at;
}

size_t frames_split(struct frames *frames, const uint8_t *bytes, size_t len, enum frames_end *end)
{
	*end = FRAMES_MORE;
	if (frames->framing == FRAMING_FRAMES)
		return split_memory(frames, bytes, len, end);
	if (framing_is_port(frames->framing))
		return split_port(frames, bytes, len, end);
	if (frames->nr_queues) {
		memcpy(queue_reserve(frames->queues[0], len), bytes, len);
		frames->queues[0]->len += len;
	} else {
		frames->counts.strays += len;
	}
	return len;
}

static void lose_track(struct frames *frames)
{
	frames->id = ID_UNKNOWN;
	frames->nr_held = 0;
	frames->latest = 0;
	frames->aligned = false;
}

void frames_skip(struct frames *frames, size_t len)
{
	frames->counts.skipped += frames->nr_held + len;
	frames->to_skip = (frames->to_skip - frames->nr_held - len) % FRAME_SIZE;
	frames->in_block = (frames->in_block + len) % DSTREAM_BLOCK;
	frames->after_skip = true;
	lose_track(frames);
}

void frames_restart(struct frames *frames)
{
	frames->counts.unsynced += frames->nr_held;
	frames->to_skip = 0;
	frames->in_block = 0;
	frames->after_skip = false;
	lose_track(frames);
	frames->aligned = frames->framing == FRAMING_PORT;
}
