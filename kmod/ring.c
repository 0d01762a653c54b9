// SPDX-License-Identifier: GPL-2.0-only
#include <linux/kernel.h>

#include "ring.h"

static u32 queue_size(const struct csmon_ring *ring)
{
	return CSMON_RING_QUEUE_SIZE(ring->nr_slots);
}

void csmon_ring_init(struct csmon_ring *ring, struct csmon_chunk *queue, u32 buffer, u32 nr_slots,
		     u32 slot_size)
{
	*ring = (struct csmon_ring){
		.nr_slots = nr_slots,
		.slot_size = slot_size,
		.queue = queue,
		.next = { .magic = CSMON_CHUNK_MAGIC, .buffer = buffer },
	};
}

void csmon_ring_begin(struct csmon_ring *ring, struct csmon_stamp now)
{
	ring->next.start_ns = now.ns;
	ring->next.start_ticks = now.ticks;
}

bool csmon_ring_has_room(const struct csmon_ring *ring)
{
	/* The reader is done with a slot before we reuse it.  Pairs with csmon_ring_release(). */
	return ring->slot_head + 1 - smp_load_acquire(&ring->slot_tail) < ring->nr_slots;
}

bool csmon_ring_is_drained(const struct csmon_ring *ring)
{
	/* The reader is done with an entry before we reuse it.  Pairs with csmon_ring_release(). */
	return ring->head == smp_load_acquire(&ring->tail);
}

void csmon_ring_count(struct csmon_ring *ring, enum csmon_gap cause, u32 gaps)
{
	ring->next.gaps[cause] += gaps;
}

void csmon_ring_break(struct csmon_ring *ring, enum csmon_gap cause, u64 lost_ns)
{
	ring->next.gaps[cause]++;
	ring->next.flags |= CSMON_CHUNK_RESTART;
	ring->next.flags &= ~CSMON_CHUNK_GUESTS_WHOLE;
	ring->next.lost_ns += lost_ns;
}

void csmon_ring_break_others(struct csmon_ring *ring, enum csmon_gap cause, u64 lost_ns)
{
	bool were_whole = !(ring->next.flags & CSMON_CHUNK_RESTART) ||
			  (ring->next.flags & CSMON_CHUNK_GUESTS_WHOLE);

	csmon_ring_break(ring, cause, lost_ns);
	if (were_whole)
		ring->next.flags |= CSMON_CHUNK_GUESTS_WHOLE;
}

void csmon_ring_skip(struct csmon_ring *ring, struct csmon_stamp now)
{
	ring->next.lost_ns += now.ns - ring->next.start_ns;
	csmon_ring_begin(ring, now);
}

static void publish(struct csmon_ring *ring, struct csmon_fill fill, struct csmon_stamp now)
{
	struct csmon_chunk *chunk = &ring->queue[ring->head % queue_size(ring)];

	*chunk = ring->next;
	chunk->seq = ring->head;
	chunk->end_ns = now.ns;
	chunk->end_ticks = now.ticks;
	chunk->offset[0] = fill.first;
	chunk->size[0] = min(fill.len, ring->slot_size - fill.first);
	chunk->size[1] = fill.len - chunk->size[0];

	ring->next = (struct csmon_chunk){ .magic = chunk->magic, .buffer = chunk->buffer };
	csmon_ring_begin(ring, now);
	if (fill.len)
		WRITE_ONCE(ring->slot_head, ring->slot_head + 1);
	/* Publishes the chunk.  Pairs with the acquire in csmon_ring_peek(). */
	smp_store_release(&ring->head, ring->head + 1);
}

static void drop(struct csmon_ring *ring, u32 len, struct csmon_stamp now)
{
	/* Chunks that are dropped one after another make a single gap. */
	if (!ring->next.dropped)
		csmon_ring_break(ring, CSMON_GAP_RING_FULL, 0);
	ring->next.dropped += len;
	csmon_ring_skip(ring, now);
}

bool csmon_ring_finish(struct csmon_ring *ring, struct csmon_fill fill, struct csmon_stamp now)
{
	if (fill.len && !csmon_ring_has_room(ring)) {
		drop(ring, fill.len, now);
		return false;
	}
	if (fill.len || csmon_ring_is_drained(ring))
		publish(ring, fill, now);
	return true;
}

void csmon_ring_finish_last(struct csmon_ring *ring, struct csmon_fill fill,
			    struct csmon_stamp now)
{
	if (fill.len)
		publish(ring, fill, now);
}

void csmon_ring_end(struct csmon_ring *ring, struct csmon_stamp now)
{
	publish(ring, (struct csmon_fill){ 0 }, now);
}

const struct csmon_chunk *csmon_ring_peek(const struct csmon_ring *ring)
{
	u64 tail = READ_ONCE(ring->tail);

	/* Pairs with the release in publish(). */
	if (smp_load_acquire(&ring->head) == tail)
		return NULL;
	return &ring->queue[tail % queue_size(ring)];
}

void csmon_ring_release(struct csmon_ring *ring)
{
	bool has_slot = ring->queue[ring->tail % queue_size(ring)].size[0];

	/* Frees the queue entry.  Pairs with the acquire in csmon_ring_is_drained(). */
	smp_store_release(&ring->tail, ring->tail + 1);
	/* Frees the slot and its queue entry.  Pairs with the acquire in csmon_ring_has_room(). */
	smp_store_release(&ring->slot_tail, ring->slot_tail + has_slot);
}

u32 csmon_ring_percent(const struct csmon_ring *ring)
{
	u64 tail = READ_ONCE(ring->slot_tail);
	s64 used = READ_ONCE(ring->slot_head) - tail;

	return clamp_t(s64, used * 100 / (ring->nr_slots - 1), 0, 100);
}
