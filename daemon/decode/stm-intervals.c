// SPDX-License-Identifier: MIT
#include "decode/stm-intervals.h"

#include <csmon.h>
#include <string.h>

#include "trace/record.h"

/* An opcode of STPv2 is one nibble, or an f and one, or f0 and one. */
enum {
	OP_M8 = 0x1,
	OP_MERR = 0x2,
	OP_C8 = 0x3,
	OP_D32 = 0x6,
	OP_GERR = 0xf2,
	OP_C16 = 0xf3,
	OP_D32_TS = 0xf6,
	OP_VERSION = 0xf00,
};

#define VERSION_GRAY 4

/* For each length of opcode, by its last nibble: the nibbles of payload, or -1 if it is none. */
static const int16_t payload_sizes[3][16] = {
	{ 0, 2, 2, 2, 2, 4, 8, 16, 2, 4, 8, 16, 1, 1, 0, -1 },
	{ -1, -1, 2, 4, 2, 4, 8, 16, 2, 4, 8, 16, 1, 1, 0, -1 },
	{ 1, -1, -1, -1, -1, -1, 2, 2, 8, -1, -1, -1, -1, -1, -1, -1 },
};
/* Likewise, a bit for each that a timestamp follows. */
static const uint16_t timestamped[3] = { 0x6f00, 0x10f0, 0x0080 };

/* An ASYNC packet that begins a byte, as it does when the STM is enabled. */
static const uint8_t async[] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0f };

struct scan {
	const uint8_t *bytes;
	size_t at, end; /* in nibbles */
	uint32_t channel;
	bool is_gray;
	uint64_t timestamp; /* as it is encoded */
};

/* Appends nibbles to *@value, most significant first.  False if there are too few. */
static bool take(struct scan *scan, size_t count, uint64_t *value)
{
	if (count > scan->end - scan->at)
		return false;
	for (; count; count--, scan->at++)
		*value = *value << 4 | (scan->bytes[scan->at / 2] >> scan->at % 2 * 4 & 0xf);
	return true;
}

/* It replaces the low nibbles of the one before.  The sizes 13 and 14 stand for 14 and 16. */
static bool take_timestamp(struct scan *scan, struct stm_interval *interval)
{
	uint64_t size = 0, ticks;

	if (!take(scan, 1, &size) || size == 0xf)
		return false;
	size = size > 12 ? 2 * size - 12 : size;
	ticks = size < 16 ? scan->timestamp >> 4 * size : 0;
	if (!take(scan, size, &ticks))
		return false;
	scan->timestamp = ticks;
	for (unsigned int shift = 1; scan->is_gray && shift < 64; shift *= 2)
		ticks ^= ticks >> shift;
	interval->first_ticks = interval->first_ticks ?: ticks;
	interval->last_ticks = ticks;
	return true;
}

static bool take_packet(struct scan *scan, struct stm_interval *interval)
{
	uint64_t opcode = 0, value = 0;
	unsigned int extra = 0;
	int size;

	while (take(scan, 1, &opcode) && (opcode == 0xf || opcode == 0xf0) && extra < 2)
		extra++;
	size = payload_sizes[extra][opcode & 0xf];
	if (size < 0 || !take(scan, size, &value))
		return false;

	if (opcode == OP_M8 || opcode == OP_MERR || opcode == OP_GERR)
		scan->channel = 0;
	else if (opcode == OP_C8 || opcode == OP_C16)
		scan->channel = (opcode == OP_C8 ? scan->channel & 0xff00 : 0) | value;
	else if (opcode == OP_VERSION)
		scan->is_gray = value == VERSION_GRAY;
	else if ((opcode == OP_D32 || opcode == OP_D32_TS) &&
		 scan->channel == CSMON_STM_THREAD_CHANNEL)
		interval->tid = (int32_t)value > 0 ? (int32_t)value : TID_UNKNOWN;
	return !(timestamped[extra] >> (opcode & 0xf) & 1) || take_timestamp(scan, interval);
}

static size_t find_sync(const uint8_t *bytes, size_t from, size_t len)
{
	const uint8_t *found = from < len ? memmem(bytes + from, len - from, async, sizeof(async)) :
					    NULL;

	return found ? (size_t)(found - bytes) : len;
}

bool stm_next_interval(const uint8_t *bytes, size_t len, struct stm_interval *interval)
{
	size_t from = find_sync(bytes, interval->to, len), body = from + sizeof(async);
	struct scan scan = { bytes, 2 * body };

	if (from == len)
		return false;
	*interval = (struct stm_interval){ from, find_sync(bytes, body, len),
					   interval->to ? interval->tid : TID_UNKNOWN };
	scan.end = 2 * interval->to;
	while (scan.at < scan.end && take_packet(&scan, interval))
		continue;
	return true;
}
