/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The bookkeeping of one sink's ring: which slot the sink fills, which chunks await the reader,
 * and what was lost between them.  It touches neither the hardware nor the slots' memory.
 *
 *	      slot_tail           slot_head
 *	          v                   v
 *	|  free   |  chunk  |  chunk  | filling |  free   |
 *
 * An empty chunk takes a queue entry, but no slot.  There is one producer and one reader at
 * a time; each side has its own lock, and neither ever waits for the other.
 */
#ifndef CSMON_RING_H
#define CSMON_RING_H

#include <linux/types.h>

#include <csmon.h>

struct csmon_stamp {
	u64 ns, ticks;
};

/* The trace in a slot: @len bytes from offset @first, wrapping to 0 at the slot's end. */
struct csmon_fill {
	u32 first, len;
};

struct csmon_ring {
	u32 nr_slots, slot_size;
	struct csmon_chunk *queue;

	/* Written by the producer. */
	u64 head, slot_head;
	struct csmon_chunk next;	/* what is known so far of the chunk being filled */

	/* Written by the reader. */
	u64 tail, slot_tail;
};

/* At worst: an empty chunk, one for each slot, and the empty one that ends the capture. */
#define CSMON_RING_QUEUE_SIZE(nr_slots) ((nr_slots) + 2)

void csmon_ring_init(struct csmon_ring *ring, struct csmon_chunk *queue, u32 buffer, u32 nr_slots,
		     u32 slot_size);

/* ---- The producer ---- */

void csmon_ring_begin(struct csmon_ring *ring, struct csmon_stamp now);

static inline u32 csmon_ring_filling(const struct csmon_ring *ring)
{
	return ring->slot_head % ring->nr_slots;
}

/* Whether the sink would have another slot to move to. */
bool csmon_ring_has_room(const struct csmon_ring *ring);
bool csmon_ring_is_drained(const struct csmon_ring *ring);

/* Counts gaps that do not break the byte stream, so the chunk gets no restart flag. */
void csmon_ring_count(struct csmon_ring *ring, enum csmon_gap cause, u32 gaps);
/* Counts a gap that breaks the stream before the chunk being filled, and sets its restart flag. */
void csmon_ring_break(struct csmon_ring *ring, enum csmon_gap cause, u64 lost_ns);
/* The same for a gap that takes nothing from the guests. */
void csmon_ring_break_others(struct csmon_ring *ring, enum csmon_gap cause, u64 lost_ns);
/* Counts the time since the chunk began as lost, and moves its start to @now. */
void csmon_ring_skip(struct csmon_ring *ring, struct csmon_stamp now);

/*
 * Ends the chunk that is being filled.  With no room it is dropped, its slot is filled again, and
 * the result is false.  An empty chunk is queued only for a reader that has nothing else to read;
 * otherwise it becomes part of the next one.
 */
bool csmon_ring_finish(struct csmon_ring *ring, struct csmon_fill fill, struct csmon_stamp now);
/* The same for a sink that has stopped for good, and so needs no room. */
void csmon_ring_finish_last(struct csmon_ring *ring, struct csmon_fill fill,
			    struct csmon_stamp now);
/* Queues the empty chunk that ends a capture, and reports whatever followed the last bytes. */
void csmon_ring_end(struct csmon_ring *ring, struct csmon_stamp now);

/* ---- The reader ---- */

/* The oldest chunk, or NULL.  Its offsets are from the start of its slot. */
const struct csmon_chunk *csmon_ring_peek(const struct csmon_ring *ring);
void csmon_ring_release(struct csmon_ring *ring);

/* The slot of the oldest chunk that is not empty. */
static inline u32 csmon_ring_reading(const struct csmon_ring *ring)
{
	return ring->slot_tail % ring->nr_slots;
}

/* ---- Either side ---- */

u32 csmon_ring_percent(const struct csmon_ring *ring);

#endif
