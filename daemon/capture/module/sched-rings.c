// SPDX-License-Identifier: MIT
#include "capture/module/sched-rings.h"

#include <assert.h>
#include <string.h>

/* A ring is read, with or without a chunk, once one part in so many of it is unread. */
#define FILLING_UP 16

#define SAME_FIELD(ours, theirs) \
	(offsetof(struct sched_event, ours) == offsetof(struct csmon_sched_event, theirs))
#define SAME(name) ((int)(name) == (int)CSMON_##name)

static_assert(sizeof(struct sched_event) == sizeof(struct csmon_sched_event) &&
		      SAME_FIELD(site, value) && SAME_FIELD(tid, tid) && SAME_FIELD(other, other) &&
		      SAME_FIELD(number, number) && SAME_FIELD(kind, kind) &&
		      SAME_FIELD(state, state) && SAME_FIELD(priority, priority) &&
		      SAME(SCHED_TIMER) && SAME(SCHED_SIGNAL) && SAME(SWITCH_SLEEPING) &&
		      SAME(SWITCH_DEAD) && SAME(WAKE_TIMER) && SAME(WAKE_SOFTIRQ) &&
		      SAME(TIMER_EXPIRED) && (SITE_LOCK & CSMON_SITE_LOCK) != 0,
	      "the module's events are copied as they are");

struct cpu_ring {
	const struct csmon_sched_ring *ring;
	uint64_t tail; /* counts the events that were read or lost */
	uint64_t end_ns; /* of its last batch */
	int32_t running; /* then */
};

struct sched_rings {
	uint32_t nr_cpus, nr_events;
	uint64_t read_ns; /* every CPU's batches reach this */
	struct cpu_ring cpus[];
};

struct sched_rings *sched_rings_new(const struct csmon_sched_layout *layout, const void *map)
{
	size_t stride = sizeof(struct csmon_sched_ring) +
			layout->nr_events * sizeof(struct csmon_sched_event);
	struct sched_rings *rings =
		xcalloc(1, sizeof(*rings) + layout->nr_cpus * sizeof(*rings->cpus));

	rings->nr_cpus = layout->nr_cpus;
	rings->nr_events = layout->nr_events;
	for (size_t cpu = 0; cpu < rings->nr_cpus; cpu++) {
		rings->cpus[cpu].ring = (const void *)((const uint8_t *)map + cpu * stride);
		rings->cpus[cpu].end_ns = now_ns();
	}
	return rings;
}

void sched_rings_free(struct sched_rings *rings)
{
	free(rings);
}

static uint64_t load_head(const struct cpu_ring *cpu)
{
	return __atomic_load_n(&cpu->ring->head, __ATOMIC_ACQUIRE);
}

/* The first unread event that is whole while the ring's head is @head. */
static uint64_t oldest_event(const struct sched_rings *rings, const struct cpu_ring *cpu,
			     uint64_t head)
{
	return head - cpu->tail < rings->nr_events ? cpu->tail : head - rings->nr_events + 1;
}

static void copy_events(const struct sched_rings *rings, const struct cpu_ring *cpu,
			struct sched_event *to, uint64_t first, size_t count)
{
	const struct csmon_sched_event *events = (const void *)(cpu->ring + 1);
	size_t index = first % rings->nr_events, before_wrap = MIN(count, rings->nr_events - index);

	memcpy(to, events + index, before_wrap * sizeof(*to));
	memcpy(to + before_wrap, events, (count - before_wrap) * sizeof(*to));
}

/* Puts a loss in place of the batch's first @count events. */
static void replace_with_loss(struct sched_batch *batch, size_t count)
{
	batch->count -= count - 1;
	memmove(batch->events + 1, batch->events + count,
		(batch->count - 1) * sizeof(*batch->events));
	batch->events[0] = (struct sched_event){
		.kind = SCHED_LOST,
		.time_ns = batch->start_ns,
		.until_ns = batch->count > 1 ? MAX(batch->events[1].time_ns, batch->start_ns) :
					       batch->end_ns,
		.other = TID_UNKNOWN,
		.number = -1,
	};
}

/*
 * An event that was being written while the last batch was read has a time before that batch's end.
 * Its probe was still running then, so that end is as true a time for it.
 */
static void keep_in_order(struct sched_batch *batch)
{
	uint64_t time_ns = batch->start_ns;

	for (size_t i = 0; i < batch->count; i++) {
		time_ns = MAX(time_ns, batch->events[i].time_ns);
		batch->events[i].time_ns = time_ns;
	}
	batch->end_ns = MAX(batch->end_ns, time_ns);
}

/* A CPU's first event says who was running when recording began, unless the CPU was offline. */
static void begin(struct sched_batch *batch)
{
	const struct sched_event *first = batch->events;

	if (first->kind == SCHED_LOST) {
		batch->running = TID_UNKNOWN;
	} else if (first->kind == SCHED_SWITCH && first->state == SWITCH_UNKNOWN) {
		batch->running = first->other;
		batch->start_ns = MAX(batch->start_ns, first->time_ns);
	}
}

static struct sched_batch *read_ring(struct sched_rings *rings, int number)
{
	struct cpu_ring *cpu = &rings->cpus[number];
	uint64_t head = load_head(cpu), first = oldest_event(rings, cpu, head), whole;
	bool overrun = first > cpu->tail;
	struct sched_batch *batch = sched_batch_new(number, overrun + head - first);

	batch->running = cpu->running;
	batch->start_ns = cpu->end_ns;
	batch->end_ns = rings->read_ns;
	copy_events(rings, cpu, batch->events + overrun, first, head - first);
	/* Pairs with the write barrier in the module's record(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	whole = MIN(oldest_event(rings, cpu, load_head(cpu)), head);
	if (whole > cpu->tail)
		replace_with_loss(batch, overrun + whole - first);
	if (!cpu->tail && head)
		begin(batch);
	keep_in_order(batch);
	/* After an event of any kind, ->other has the CPU. */
	if (batch->count)
		cpu->running = batch->events[batch->count - 1].other;
	cpu->tail = head;
	cpu->end_ns = batch->end_ns;
	return batch;
}

static bool is_filling_up(const struct sched_rings *rings)
{
	for (size_t i = 0; i < rings->nr_cpus; i++) {
		if (load_head(&rings->cpus[i]) - rings->cpus[i].tail >=
		    rings->nr_events / FILLING_UP)
			return true;
	}
	return false;
}

void sched_rings_read(struct sched_rings *rings, uint64_t needed_ns, record_handler handler,
		      void *context)
{
	if (needed_ns <= rings->read_ns && !is_filling_up(rings))
		return;
	rings->read_ns = now_ns();
	for (int cpu = 0; cpu < (int)rings->nr_cpus; cpu++) {
		struct record record = record_of_sched(read_ring(rings, cpu));

		handler(context, &record);
		record_put(&record);
	}
}
