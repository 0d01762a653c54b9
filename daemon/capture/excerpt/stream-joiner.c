// SPDX-License-Identifier: MIT
#include "capture/excerpt/stream-joiner.h"

#define HEADER_TRACE_ON 0x04
#define HEADER_CONTEXT 0x81
#define HEADER_CONTEXT64 0x85
#define HEADER_SOURCE64 0xb8
#define CONTEXT_AARCH64 (1 << 4)
/* Longer than any packet. */
#define PACKET_SIZE_MAX 32

struct writer {
	struct stream_joiner *joiner;
	const struct trace_stream *stream;
	struct etm_config etm;
	struct queue *out;
};

static void put(struct writer *writer, const uint8_t *bytes, size_t len)
{
	memcpy(queue_reserve(writer->out, len), bytes, len);
	writer->out->len += len;
}

/* Little-endian. */
static void put_number(struct writer *writer, uint64_t value, size_t size)
{
	value = htole64(value);
	put(writer, (const uint8_t *)&value, size);
}

static void put_ticks(struct writer *writer, uint8_t header, uint64_t ticks)
{
	put_number(writer, header, 1);
	for (unsigned int shift = 0; shift < 56; shift += 7)
		put_number(writer, ticks >> shift | 0x80, 1);
	put_number(writer, ticks >> 56, 1);
}

static void put_address(struct writer *writer, uint8_t header, uint64_t address)
{
	put_number(writer, header, 1);
	put_number(writer,
		   (address & ~(uint64_t)0xffff) | (address >> 1 & 0x7f00) | (address >> 2 & 0x7f),
		   sizeof(address));
}

static void put_context(struct writer *writer, const struct context *context)
{
	put_number(writer, HEADER_CONTEXT, 1);
	put_number(writer,
		   context->el | context->realm_or_root << 3 | CONTEXT_AARCH64 |
			   context->non_secure << 5 | context->has_vmid << 6 | context->has_id << 7,
		   1);
	put_number(writer, context->vmid, context->has_vmid ? writer->etm.vmid_size : 0);
	put_number(writer, context->id, context->has_id ? writer->etm.context_id_size : 0);
}

static void put_restart(struct writer *writer, const struct packet_state *state)
{
	static const uint8_t sync[SYNC_SIZE] = { [SYNC_SIZE - 1] = 0x80 }, plain_info[] = { 1, 0 };

	put(writer, sync, sizeof(sync));
	if (state->info_size)
		put(writer, state->info, state->info_size);
	else
		put(writer, plain_info, sizeof(plain_info));
	put_number(writer, HEADER_TRACE_ON, 1);
	writer->joiner->synced = true;
}

static void put_time(struct writer *writer, const struct packet_state *state)
{
	put_restart(writer, state);
	if (state->ticks && writer->etm.time_markers)
		put_number(writer, HEADER_TIME_MARKER, 1);
	if (state->ticks)
		put_ticks(writer, HEADER_TIMESTAMP, state->ticks);
}

/* Writes the packet at @bytes so that it refers to none that was left out. */
static void put_packet(struct writer *writer, const struct packet *packet, const uint8_t *bytes)
{
	struct stream_joiner *joiner = writer->joiner;
	bool is_address = packet->kind == PACKET_ADDRESS || packet->kind == PACKET_SOURCE;
	size_t done = 0;

	packet_state_update(&joiner->state, writer->stream, packet, bytes);
	if (packet->kind == PACKET_INFO || packet->foreign)
		joiner->stale_addresses = 0;
	if (packet->kind == PACKET_TIMESTAMP && joiner->stale_time) {
		struct packet ticks = { .size = 1 };

		packet_take_ticks(bytes, &ticks);
		put_ticks(writer, bytes[0], joiner->state.ticks);
		done = ticks.size;
	} else if (is_address && joiner->stale_addresses) {
		uint8_t header = packet->kind == PACKET_SOURCE ? HEADER_SOURCE64 : HEADER_LONG64;

		put_address(writer, packet->has_context ? HEADER_CONTEXT64 : header,
			    joiner->state.history[0]);
		done = !packet->has_context ? packet->size : packet->mask == UINT64_MAX ? 9 : 5;
		joiner->stale_addresses--;
	}
	joiner->stale_time &= packet->kind != PACKET_INFO && packet->kind != PACKET_TIMESTAMP;
	put(writer, bytes + done, packet->size - done);
}

static void put_bytes(struct writer *writer, const struct piece *piece, size_t at)
{
	const struct stream_joiner *joiner = writer->joiner;
	struct packet packet;

	for (; at < piece->len && (joiner->stale_addresses || joiner->stale_time);
	     at += packet.size) {
		uint8_t padded[PACKET_SIZE_MAX + PACKET_PADDING] = { 0 };
		size_t len = MIN(piece->len - at, PACKET_SIZE_MAX);

		memcpy(padded, piece->bytes + at, len);
		packet_parse(&writer->etm, padded, len, &packet);
		if (packet.kind == PACKET_PARTIAL || packet.kind == PACKET_BAD)
			break;
		put_packet(writer, &packet, padded);
	}
	put(writer, piece->bytes + at, piece->len - at);
}

/* Returns how many of the piece's bytes that has stood for. */
static size_t resume(struct writer *writer, const struct piece *piece)
{
	struct stream_joiner *joiner = writer->joiner;
	bool at_sync = !piece->bytes[0];

	joiner->state = piece->entry;
	joiner->stale_addresses = at_sync ? 0 : HISTORY_SIZE;
	joiner->stale_time = !at_sync && writer->etm.timestamps;
	if (at_sync && !joiner->synced)
		return 0;
	put_restart(writer, &piece->entry);
	if (piece->tid == piece->entry.tid && piece->tid != TID_UNKNOWN)
		put_context(writer, &piece->entry.context);
	return piece->bytes[0] == HEADER_TRACE_ON;
}

void stream_joiner_add(struct stream_joiner *joiner, const struct piece *piece, bool continued,
		       struct queue *out)
{
	struct writer writer = { joiner, &piece->origin->layout->config.streams[piece->stream],
				 .out = out };
	bool follows = joiner->synced && joiner->position == piece->position;

	etm_config_init(&writer.etm, writer.stream);
	if (!stream_has_code(writer.stream)) {
		put(&writer, piece->bytes, piece->len);
	} else if (piece->kind == PIECE_CODE) {
		put_bytes(&writer, piece, follows ? 0 : resume(&writer, piece));
		if (piece->late_ticks && !continued)
			put_ticks(&writer, HEADER_TIMESTAMP, piece->late_ticks);
		joiner->synced = true;
		joiner->position = piece->position + piece->len;
	} else if (piece->kind == PIECE_BREAK) {
		if (!follows)
			put_time(&writer, &piece->entry);
		put(&writer, piece->bytes, piece->len);
		joiner->synced = false;
	} else if (!joiner->synced || joiner->position <= piece->position) {
		put_time(&writer, &piece->entry);
		joiner->position = 0;
	}
}
