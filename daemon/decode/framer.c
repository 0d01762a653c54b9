// SPDX-License-Identifier: MIT
#include "decode/framer.h"

#define AUX (FRAME_SIZE - 1)
#define ID_PADDING 0
/* The ID is repeated after so many bytes, for a reader that starts in the middle. */
#define ID_PERIOD (32 * AUX - 1)

static void advance(struct framer *framer)
{
	if (++framer->used < AUX)
		return;
	memcpy(queue_reserve(&framer->out, FRAME_SIZE), framer->frame, FRAME_SIZE);
	framer->out.len += FRAME_SIZE;
	framer->frame[AUX] = 0;
	framer->used = 0;
}

static void put_data(struct framer *framer, uint8_t byte)
{
	unsigned int at = framer->used;

	framer->frame[at] = at % 2 ? byte : byte & ~1;
	if (at % 2 == 0)
		framer->frame[AUX] |= (byte & 1) << at / 2;
	advance(framer);
}

/* An ID needs an even place, which the old ID's last byte gives up for the odd one after it. */
static void put_id(struct framer *framer, uint8_t id)
{
	unsigned int at = framer->used & ~1u;
	uint8_t *frame = framer->frame;

	if (framer->used % 2) {
		frame[at + 1] = frame[at] | (frame[AUX] >> at / 2 & 1);
		frame[AUX] |= 1 << at / 2;
	}
	frame[at] = id << 1 | 1;
	framer->id = id;
	framer->since_id = 0;
	advance(framer);
}

static void put_whole_frames(struct framer *framer, const uint8_t *bytes, size_t count)
{
	uint8_t *frame = queue_reserve(&framer->out, count * FRAME_SIZE);

	framer->out.len += count * FRAME_SIZE;
	for (; count--; frame += FRAME_SIZE, bytes += AUX) {
		unsigned int aux = 0;

		memcpy(frame, bytes, AUX);
		for (unsigned int at = 0; at < AUX; at += 2) {
			aux |= (bytes[at] & 1) << at / 2;
			frame[at] = bytes[at] & ~1;
		}
		frame[AUX] = aux;
	}
}

static void put_bytes(struct framer *framer, const uint8_t *bytes, size_t len)
{
	for (; len && framer->used; len--)
		put_data(framer, *bytes++);
	put_whole_frames(framer, bytes, len / AUX);
	for (size_t at = len - len % AUX; at < len; at++)
		put_data(framer, bytes[at]);
}

void framer_add(struct framer *framer, uint8_t trace_id, const uint8_t *bytes, size_t len)
{
	while (len) {
		size_t count;

		if (trace_id != framer->id || framer->since_id == ID_PERIOD)
			put_id(framer, trace_id);
		count = MIN(len, ID_PERIOD - framer->since_id);
		put_bytes(framer, bytes, count);
		framer->since_id += count;
		bytes += count;
		len -= count;
	}
}

void framer_flush(struct framer *framer)
{
	if (framer->used)
		put_id(framer, ID_PADDING);
	while (framer->used)
		put_data(framer, 0);
	framer->id = ID_PADDING;
}
