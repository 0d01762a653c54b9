// SPDX-License-Identifier: MIT
#include "trace/chunk.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "trace/config.h"

/* A trace unit may hold a packet back until later trace pushes it out, perhaps a chunk later. */
#define TIMESTAMP_EARLY_NS (2 * NSEC_PER_SEC)
#define TIMESTAMP_LATE_NS NSEC_PER_MSEC

const char *const gap_names[GAP_CAUSES] = {
	[GAP_WRAP] = "wrap",	       [GAP_SWAP] = "swap",	      [GAP_OVERFLOW] = "overflow",
	[GAP_RING_FULL] = "ring_full", [GAP_SINK_STOP] = "sink_stop", [GAP_POWER] = "power",
	[GAP_SIDEBAND] = "sideband",   [GAP_BAD_TRACE] = "bad_trace",
};

static size_t memory;

struct text gaps_text(const uint64_t gaps[GAP_CAUSES])
{
	struct text text = { "none" };
	int used = 0;

	for (size_t i = 0; i < GAP_CAUSES; i++) {
		if (gaps[i])
			used += snprintf(text.s + used, sizeof(text.s) - used, "%s%s %" PRIu64,
					 used ? ", " : "", gap_names[i], gaps[i]);
	}
	return text;
}

struct chunk *chunk_new(size_t len)
{
	size_t footprint = sizeof(struct chunk) + len + CHUNK_PADDING;
	struct chunk *chunk = xrealloc(NULL, 1, footprint);

	*chunk = (struct chunk){
		.len = len,
		.data = (uint8_t *)(chunk + 1),
		.refs = 1,
		.footprint = footprint,
	};
	memset(chunk->data + len, 0, CHUNK_PADDING);
	__atomic_add_fetch(&memory, footprint, __ATOMIC_RELAXED);
	return chunk;
}

struct chunk *chunk_new_lent(uint8_t *data, size_t len, size_t footprint, struct loan *loan)
{
	struct chunk *chunk = chunk_new(0);

	chunk->data = data;
	chunk->len = len;
	chunk->loan = loan;
	chunk->footprint += footprint;
	__atomic_add_fetch(&memory, footprint, __ATOMIC_RELAXED);
	return chunk;
}

/* Its footprint is what a copy would take, so that history holds no more than can be saved. */
struct chunk *chunk_new_unread(size_t len, struct loan *loan)
{
	struct chunk *chunk = chunk_new_lent(NULL, len, 0, loan);

	chunk->footprint += len;
	return chunk;
}

struct chunk *chunk_get(struct chunk *chunk)
{
	__atomic_add_fetch(&chunk->refs, 1, __ATOMIC_RELAXED);
	return chunk;
}

void chunk_put(struct chunk *chunk)
{
	if (!chunk || __atomic_sub_fetch(&chunk->refs, 1, __ATOMIC_ACQ_REL))
		return;
	__atomic_sub_fetch(&memory, chunk->footprint - chunk_unread(chunk), __ATOMIC_RELAXED);
	if (chunk->loan)
		chunk->loan->give_back(chunk->loan);
	free(chunk);
}

const uint8_t *chunk_bytes(const struct chunk *chunk, size_t from, size_t len)
{
	if (chunk->loan && chunk->loan->prepare && len)
		chunk->loan->prepare(chunk->loan, from, len);
	return chunk->data + from;
}

const uint8_t *chunk_read(const struct chunk *chunk, size_t from, size_t len, uint8_t *buffer)
{
	if (chunk->data)
		return chunk_bytes(chunk, from, len);
	return chunk->loan->read(chunk->loan, from, len, buffer) ? NULL : buffer;
}

struct chunk *chunk_own(struct chunk *chunk)
{
	const uint8_t *bytes;
	struct chunk *copy;

	if (!chunk->loan)
		return chunk_get(chunk);
	copy = chunk_new(chunk->len);
	chunk_copy_header(copy, chunk);
	bytes = chunk_read(chunk, 0, chunk->len, copy->data);
	if (!bytes)
		chunk_drop_damaged(copy);
	else if (bytes != copy->data)
		memcpy(copy->data, bytes, chunk->len);
	return copy;
}

void chunk_drop_damaged(struct chunk *chunk)
{
	chunk->dropped += chunk->len;
	chunk->len = 0;
	chunk->gaps[GAP_BAD_TRACE]++;
	chunk->restart = true;
}

uint32_t chunk_strobe_divisor(const struct chunk *chunk, int32_t tid)
{
	for (unsigned int i = 0; i < chunk->nr_strobes; i++) {
		if (chunk->strobes[i].tid == tid || chunk->strobes[i].tid == STROBE_EVERY_THREAD)
			return chunk->strobes[i].divisor;
	}
	return 1;
}

void chunk_copy_header(struct chunk *to, const struct chunk *from)
{
	memcpy(to, from, offsetof(struct chunk, len));
}

struct chunk chunk_view(const struct chunk *chunk)
{
	struct chunk view = { 0 };

	memcpy(&view, chunk, offsetof(struct chunk, refs));
	return view;
}

void chunk_set_restart(struct chunk *chunk)
{
	if (!chunk_gap_loses_trace(chunk, GAP_POWER))
		chunk->gaps[GAP_POWER] = 0;
	chunk->restart = true;
}

bool chunk_absorb(struct chunk *chunk, const struct chunk *earlier)
{
	if (chunk->restart && earlier->len % FRAME_SIZE)
		return false;
	if (earlier->end_ns &&
	    (earlier->end_ns < chunk->end_ns || earlier->start_ns < chunk->start_ns)) {
		chunk->start_ns = earlier->start_ns;
		chunk->start_ticks = earlier->start_ticks;
	} else { /* it has no clock, or a looped replay has begun again */
		chunk->start_ns = chunk->end_ns = chunk->start_ticks = chunk->end_ticks = 0;
	}
	if (earlier->restart)
		chunk_set_restart(chunk);
	for (unsigned int i = 0; i < GAP_CAUSES; i++) {
		if (chunk_gap_loses_trace(earlier, i) == chunk_gap_loses_trace(chunk, i))
			chunk->gaps[i] += earlier->gaps[i];
	}
	chunk->dropped += earlier->dropped;
	chunk->lost_ns += earlier->lost_ns;
	chunk->len += earlier->len;
	return true;
}

size_t chunk_memory(void)
{
	return __atomic_load_n(&memory, __ATOMIC_RELAXED);
}

bool chunk_time(const struct chunk *chunk, uint64_t ticks, uint64_t *ns)
{
	double span, after;

	if (chunk->end_ticks <= chunk->start_ticks || chunk->end_ns <= chunk->start_ns)
		return false;
	span = (double)(chunk->end_ns - chunk->start_ns);
	after = (double)(int64_t)(ticks - chunk->start_ticks) * span /
		(double)(chunk->end_ticks - chunk->start_ticks);
	if (after < -(double)MIN(TIMESTAMP_EARLY_NS, chunk->start_ns) ||
	    after > span + TIMESTAMP_LATE_NS)
		return false;
	*ns = chunk->start_ns + (int64_t)after;
	return true;
}
