// SPDX-License-Identifier: GPL-2.0-only
#include <linux/log2.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "sink.h"
#include "sync_probe.h"

/* Wraps cost far more than swaps, so slots are large. */
#define MAX_SLOT_SIZE	SZ_4M
#define MIN_SLOT_SIZE	SZ_64K
#define MIN_SLOTS	4

/* Written at each offset where a sink can start.  If it survives, the sink's writes were lost. */
static const char canary[16] = "not written yet";

void csmon_slot_to_sink(struct csmon_sink *sink, struct csmon_slot *slot, u32 len)
{
	memcpy(slot->data, canary, sizeof(canary));
	memcpy(slot->data + CSMON_SLOT_HEADROOM, canary, sizeof(canary));
	if (sink->ops->sync_for_sink)
		sink->ops->sync_for_sink(sink, slot,
					 max_t(u32, len, CSMON_SLOT_HEADROOM + sizeof(canary)));
}

static void sync_for_cpu(struct csmon_sink *sink, struct csmon_slot *slot, u32 from, u32 len)
{
	if (len && sink->ops->sync_for_cpu)
		sink->ops->sync_for_cpu(sink, slot, from, len);
}

/* With !@sync, only the canary's bytes become readable. */
static int check_canary(struct csmon_sink *sink, struct csmon_slot *slot, u32 first, u32 len,
			bool sync, struct csmon_problem *error)
{
	u32 start = first + len > slot->size ? 0 : first;

	sync_for_cpu(sink, slot, start, sync ? len : min_t(u32, len, sizeof(canary)));
	if (len < sizeof(canary) || memcmp(slot->data + start, canary, sizeof(canary)))
		return 0;
	return csmon_error_set(error, CSMON_CAUSE_DMA, sink->part,
			       "reports %u bytes written, but none reached memory", len);
}

int csmon_slot_to_cpu(struct csmon_sink *sink, struct csmon_slot *slot, u32 first, u32 len,
		      struct csmon_problem *error)
{
	return check_canary(sink, slot, first, len, true, error);
}

void csmon_slots_free(struct csmon_sink *sink)
{
	struct csmon_slots *slots = &sink->slots;

	while (slots->count)
		sink->ops->free(sink, &slots->all[--slots->count]);
	vfree(slots->all);
	kfree(slots->in_ring);
	memset(slots, 0, sizeof(*slots));
	kfree(sink->ring.queue);
	sink->ring.queue = NULL;
}

static struct csmon_slot *add_slot(struct csmon_sink *sink)
{
	struct csmon_slot *slot = &sink->slots.all[sink->slots.count];

	slot->size = sink->ring.slot_size;
	slot->is_optional = sink->slots.count >= sink->ring.nr_slots;
	if (sink->ops->alloc(sink, slot))
		return NULL;
	sink->slots.count++;
	csmon_slot_to_sink(sink, slot, slot->size);
	cond_resched();
	return slot;
}

static int try_size(struct csmon_sink *sink, u32 buffer, u64 ring_size, u64 loan_size, u32 size)
{
	struct csmon_slots *slots = &sink->slots;
	u32 i, count = ring_size / size;
	struct csmon_chunk *queue;

	queue = kcalloc(CSMON_RING_QUEUE_SIZE(count), sizeof(*queue), GFP_KERNEL);
	csmon_ring_init(&sink->ring, queue, buffer, count, size);
	slots->all = __vmalloc((count + loan_size / size) * sizeof(*slots->all),
			       GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	slots->in_ring = kcalloc(count, sizeof(*slots->in_ring), GFP_KERNEL);
	if (!queue || !slots->all || !slots->in_ring)
		return -ENOMEM;
	for (i = 0; i < count; i++) {
		slots->in_ring[i] = add_slot(sink);
		if (!slots->in_ring[i])
			return -ENOMEM;
	}
	return 0;
}

int csmon_slots_alloc(struct csmon_sink *sink, u32 buffer, u64 ring_size, u64 loan_size,
		      struct csmon_problem *error)
{
	u32 best = min_t(u64, rounddown_pow_of_two(ring_size / MIN_SLOTS), MAX_SLOT_SIZE), size;

	for (size = best; size >= max_t(u32, best / 16, MIN_SLOT_SIZE); size /= 2) {
		if (!try_size(sink, buffer, ring_size, loan_size, size))
			return 0;
		csmon_slots_free(sink);
		pr_notice("%s: too little free memory in blocks of %u KiB\n", sink->part->name,
			  size / SZ_1K);
	}
	return csmon_error_set(error, CSMON_CAUSE_NO_MEMORY, sink->part,
			       "found no memory for a ring of %llu KiB", ring_size / SZ_1K);
}

static void push_spare(struct csmon_sink *sink, struct csmon_slot *slot)
{
	slot->next_spare = *sink->slots.spares;
	*sink->slots.spares = slot;
}

u64 csmon_slots_add_spares(struct csmon_sink *sink, struct csmon_sink *lender, u64 size)
{
	struct csmon_slot *slot;
	u64 added;

	sink->slots.spares = &lender->slots.own_spares;
	for (added = 0; added + sink->ring.slot_size <= size; added += slot->size) {
		slot = add_slot(sink);
		if (!slot)
			break;
		push_spare(sink, slot);
	}
	return added;
}

void csmon_slots_place(struct csmon_sink *sink, u64 map_offset)
{
	u32 i;

	sink->slots.map_offset = map_offset;
	for (i = 0; i < sink->slots.count; i++)
		sink->slots.all[i].map_offset = map_offset + (u64)i * sink->ring.slot_size;
}

u64 csmon_slots_size(const struct csmon_sink *sink)
{
	return (u64)sink->slots.count * sink->ring.slot_size;
}

/* The mapping keeps the file open, and the file owns the memory. */
int csmon_slots_map(const struct csmon_sink *sink, struct vm_area_struct *vma)
{
	const struct csmon_slots *slots = &sink->slots;
	bool scattered = is_vmalloc_addr(slots->all[0].data);
	u32 slot_size = sink->ring.slot_size;
	u64 offset, step = scattered ? PAGE_SIZE : slot_size;
	int err = 0;

	for (offset = 0; !err && offset < csmon_slots_size(sink); offset += step) {
		void *data = slots->all[offset / slot_size].data + offset % slot_size;
		struct page *page = scattered ? vmalloc_to_page(data) : virt_to_page(data);

		err = remap_pfn_range(vma, vma->vm_start + slots->map_offset + offset,
				      page_to_pfn(page), step, vma->vm_page_prot);
	}
	return err;
}

/* The slot of the oldest chunk, or NULL if that is empty. */
static struct csmon_slot *reading(struct csmon_sink *sink)
{
	if (!csmon_ring_peek(&sink->ring)->size[0])
		return NULL;
	return sink->slots.in_ring[csmon_ring_reading(&sink->ring)];
}

static void drop_lost_writes(struct csmon_chunk *chunk)
{
	chunk->dropped += chunk->size[0] + chunk->size[1];
	chunk->size[0] = 0;
	chunk->size[1] = 0;
	chunk->lost_ns += chunk->end_ns - chunk->start_ns;
	chunk->gaps[CSMON_GAP_SINK_STOP]++;
	chunk->flags |= CSMON_CHUNK_RESTART;
	chunk->flags &= ~CSMON_CHUNK_GUESTS_WHOLE;
}

void csmon_slots_acquire(struct csmon_sink *sink, struct csmon_chunk *chunk, const void *pieces[2],
			 bool sync)
{
	struct csmon_slot *slot = reading(sink);
	struct csmon_problem error;

	*chunk = *csmon_ring_peek(&sink->ring);
	if (slot) {
		if (check_canary(sink, slot, chunk->offset[0], chunk->size[0] + chunk->size[1],
				 sync, &error)) {
			csmon_fault_raise(sink->fault, &error);
			drop_lost_writes(chunk);
		}
		pieces[0] = slot->data + chunk->offset[0];
		pieces[1] = slot->data;
		chunk->offset[0] += slot->map_offset;
		chunk->offset[1] += slot->map_offset;
		WRITE_ONCE(slot->state, CSMON_SLOT_HELD);
	}
	csmon_sync_probe_collect(sink);
	csmon_clock_convert(&sink->clock, chunk);
}

void csmon_slots_put_back(struct csmon_sink *sink)
{
	struct csmon_slot *slot = reading(sink);

	if (slot)
		WRITE_ONCE(slot->state, CSMON_SLOT_IDLE);
}

/* The reader's mapping is read-only, so only the canaries can be dirty in the cache. */
static void recycle(struct csmon_sink *sink, struct csmon_slot *slot)
{
	WRITE_ONCE(slot->state, CSMON_SLOT_IDLE);
	csmon_slot_to_sink(sink, slot, 0);
}

void csmon_slots_release(struct csmon_sink *sink)
{
	struct csmon_slot *slot = reading(sink);

	if (slot)
		recycle(sink, slot);
	csmon_ring_release(&sink->ring);
}

int csmon_slots_lend(struct csmon_sink *sink)
{
	struct csmon_slot *slot = reading(sink), *spare = *sink->slots.spares;

	if (!slot)
		return -EINVAL;
	if (!spare)
		return -ENOSPC;
	WRITE_ONCE(slot->state, CSMON_SLOT_LENT);
	*sink->slots.spares = spare->next_spare;
	/* The release below shows this to the sink before it can come to that place. */
	sink->slots.in_ring[csmon_ring_reading(&sink->ring)] = spare;
	csmon_ring_release(&sink->ring);
	return 0;
}

static struct csmon_slot *find_slot(struct csmon_sink *sink, const struct csmon_span *span)
{
	u64 offset = span->offset - sink->slots.map_offset;
	u32 size = sink->ring.slot_size;

	if (offset >= csmon_slots_size(sink))
		return ERR_PTR(-ENOENT);
	if (span->size > size - offset % size)
		return ERR_PTR(-EINVAL);
	return &sink->slots.all[offset / size];
}

int csmon_slots_take_back(struct csmon_sink *sink, const struct csmon_span *span)
{
	struct csmon_slot *slot = find_slot(sink, span);

	if (IS_ERR(slot))
		return PTR_ERR(slot);
	if (slot->state != CSMON_SLOT_LENT)
		return -EINVAL;
	recycle(sink, slot);
	push_spare(sink, slot);
	return 0;
}

/* A reader that returns the slot meanwhile can at worst discard its canaries. */
int csmon_slots_sync(struct csmon_sink *sink, const struct csmon_span *span)
{
	struct csmon_slot *slot = find_slot(sink, span);

	if (IS_ERR(slot))
		return PTR_ERR(slot);
	if (READ_ONCE(slot->state) == CSMON_SLOT_IDLE)
		return -EINVAL;
	sync_for_cpu(sink, slot, span->offset - slot->map_offset, span->size);
	return 0;
}
