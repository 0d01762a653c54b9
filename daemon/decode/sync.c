// SPDX-License-Identifier: MIT
#include "decode/sync.h"

/* A complete sync point gives its address and context within this many packets. */
#define PROLOGUE_PACKETS 32
/* One packet's worth of branches, and room for them, each with an address. */
#define NEAR_STEPS PACKET_ATOMS_MAX
#define NEAR_BYTES 256

static const uint8_t zeros_then_one[SYNC_SIZE] = { [SYNC_SIZE - 1] = 0x80 };
/* The whole bytes among STM's 21 nibbles of ones. */
static const uint8_t stm_ones[] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
#define OLD_SYNC_SIZE 6

size_t sync_find(const struct stream *stream, size_t from, size_t to)
{
	const uint8_t *data = stream->queue.data, *pattern, *found;
	bool stm = stream->config.protocol == PROTOCOL_STM;
	size_t size = stream->etm4 ? SYNC_SIZE : stm ? sizeof(stm_ones) : OLD_SYNC_SIZE;

	if (from >= to)
		return to;
	pattern = stm ? stm_ones : zeros_then_one + SYNC_SIZE - size;
	found = memmem(data + from, MIN(to + size - 1, stream->queue.len) - from, pattern, size);
	if (!found)
		return to;
	return found - data - (stm && found > data + from && found[-1] >= 0xf0);
}

bool sync_seek(struct walk *walk)
{
	size_t at = sync_find(walk->stream, walk->at, walk->to);
	bool found = at < walk->to;

	if (!found && walk->end == WALK_OPEN)
		at -= MIN(SYNC_TAIL, at - walk->at);
	walk_pass_over(walk, at - walk->at);
	walk->at = at;
	return found;
}

/* Parses the packet at *@at and moves past it.  False if there is none, or it is not valid. */
static bool next_packet(const struct stream *stream, size_t *at, size_t end, struct packet *packet)
{
	packet->kind = PACKET_PARTIAL;
	if (*at < end)
		packet_parse(&stream->etm_config, stream->queue.data + *at, end - *at, packet);
	if (packet->kind == PACKET_PARTIAL || packet->kind == PACKET_BAD)
		return false;
	*at += packet->size;
	return true;
}

enum sync_quality sync_quality(const struct stream *stream, size_t at)
{
	bool has_address = false, has_context = false;
	bool has_thread = stream->config.tid_field == TID_NONE;
	struct packet packet;
	int32_t tid;

	at += SYNC_SIZE;
	for (unsigned int i = 0; i < PROLOGUE_PACKETS; i++) {
		if (!next_packet(stream, &at, stream->queue.len, &packet))
			return packet.kind == PACKET_PARTIAL ? SYNC_UNDECIDED : SYNC_PLAIN;
		if (packet.foreign || (packet.kind == PACKET_INFO) != (i == 0))
			break;
		if (packet.has_context) {
			has_context = true;
			has_thread |= context_thread(&packet.context, &stream->config, &tid);
		}
		switch (packet.kind) {
		case PACKET_TRACE_ON:
		case PACKET_ADDRESS:
			has_address = packet.kind == PACKET_ADDRESS;
			break;
		case PACKET_INFO:
		case PACKET_CONTEXT:
		case PACKET_TIMESTAMP:
		case PACKET_TIME_MARKER:
		case PACKET_IGNORED:
			break;
		case PACKET_ATOMS:
		case PACKET_SOURCE:
			return has_address && has_context && has_thread ? SYNC_COMPLETE :
									  SYNC_PLAIN;
		default:
			return SYNC_PLAIN;
		}
	}
	return SYNC_PLAIN;
}

/* Arm ARM D4.3.7.3. */
enum marker_time sync_marker_time(const struct walk *walk, size_t at, uint64_t *ticks)
{
	const struct stream *stream = walk->stream;
	size_t end = MIN(at + STALL_MAX, stream->queue.len);
	struct packet packet;

	*ticks = walk->cursor.ticks;
	for (at++; next_packet(stream, &at, end, &packet);) {
		switch (packet.kind) {
		case PACKET_TIMESTAMP:
			*ticks = packet_update(&packet, *ticks);
			return MARKER_TIMED;
		case PACKET_INFO:
			*ticks = 0;
			break;
		case PACKET_TIME_MARKER:
		case PACKET_OVERFLOW:
		case PACKET_DISCARD:
			return MARKER_VOID;
		default:
			break;
		}
	}
	return packet.kind == PACKET_PARTIAL && end == stream->queue.len ? MARKER_UNDECIDED :
									   MARKER_VOID;
}

bool sync_next_timestamp(const struct walk *walk, uint64_t *ticks, uint64_t *passed)
{
	const struct stream *stream = walk->stream;
	bool marked = !stream->etm_config.time_markers;
	size_t at = walk->at, end = MIN(at + STALL_MAX, stream->queue.len);
	struct packet packet;

	*ticks = walk->cursor.ticks;
	while (next_packet(stream, &at, end, &packet)) {
		if (packet.kind == PACKET_INFO)
			*ticks = 0;
		marked |= packet.kind == PACKET_TIME_MARKER;
		if (packet.kind != PACKET_TIMESTAMP)
			continue;
		*ticks = packet_update(&packet, *ticks);
		if (marked)
			return true;
		*passed = *ticks;
	}
	return false;
}

static size_t steps_of(const struct packet *packet)
{
	if (packet->kind == PACKET_ATOMS)
		return packet_atom_count(packet);
	return packet->kind == PACKET_SOURCE || packet->kind == PACKET_EXCEPTION;
}

static bool runs_straight_on(const struct packet *packet)
{
	if (packet->has_context || packet->foreign)
		return false;
	return steps_of(packet) || packet->kind == PACKET_ADDRESS ||
	       packet->kind == PACKET_CYCLES || packet->kind == PACKET_TIMESTAMP;
}

/*
 * A timestamp dates the last branch or exception before it (Arm ARM D4.3.7.2).  A thread cannot be
 * in the kernel and back without a Trace On or a context, and no other thread replaces a mapping
 * in the time of a few branches.
 */
struct byte_range sync_dated_places(const struct walk *walk)
{
	const struct stream *stream = walk->stream;
	bool markers = stream->etm_config.time_markers;
	size_t from = walk->at, end = MIN(from + STALL_MAX, stream->queue.len), steps = 0;
	size_t step_ends[NEAR_STEPS + 1] = {
		0
	}; /* of the latest packets with a branch, for each */
	struct packet packet;
	uint64_t ticks;

	/* Here, and at a foreign packet, OpenCSD may be asking about bytes that are further back. */
	if (stream->etm_config.speculates)
		return (struct byte_range){ 0 };
	for (size_t at = from; next_packet(stream, &at, end, &packet);) {
		if (packet.kind == (markers ? PACKET_TIME_MARKER : PACKET_TIMESTAMP)) {
			if (packet.foreign ||
			    (markers && sync_marker_time(walk, at - 1, &ticks) != MARKER_TIMED))
				break;
			from = MAX(from, step_ends[steps % ARRAY_SIZE(step_ends)]);
			return (struct byte_range){ MAX(from, at - MIN(at, NEAR_BYTES)), at };
		}
		if (!runs_straight_on(&packet))
			from = at;
		for (size_t n = steps_of(&packet); n; n--)
			step_ends[steps++ % ARRAY_SIZE(step_ends)] = at;
	}
	return (struct byte_range){ 0 };
}

/* The time of the last timestamp between the sync point at @at and @end, or 0. */
static uint64_t last_time(const struct walk *walk, size_t at, size_t end)
{
	uint64_t ticks = 0, ns = 0;
	struct packet packet;

	while (next_packet(walk->stream, &at, end, &packet)) {
		if (packet.kind == PACKET_INFO)
			ticks = 0;
		if (packet.kind != PACKET_TIMESTAMP)
			continue;
		ticks = packet_update(&packet, ticks);
		chunk_time(walk->chunk, ticks, &ns);
	}
	return ns;
}

uint64_t sync_time_before(const struct walk *walk)
{
	const struct stream *stream = walk->stream;
	size_t end = walk->from;

	/* After a gap in this walk, the timestamps before it no longer apply. */
	if (walk->bad_gaps || walk->overflows || end == stream->resume)
		return 0;
	for (size_t at = end; at--;) {
		uint64_t ns;

		if (memcmp(stream->queue.data + at, zeros_then_one, SYNC_SIZE) != 0)
			continue;
		ns = last_time(walk, at, end);
		if (ns)
			return ns;
		end = at;
	}
	return stream->cursor.time_ns;
}
