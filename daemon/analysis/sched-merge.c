// SPDX-License-Identifier: MIT
#include "analysis/sched-merge.h"

#include <string.h>

#include "pipeline/occupancy.h"

#define MAX_WAITING (256 * KIB)

struct merged_event {
	struct thread_event event;
	int32_t tid;
	uint32_t order; /* among those of equal time */
};

void sched_merge_follow(struct sched_merge *merge, int32_t tid, int change)
{
	merge->filter[(uint32_t)tid % MERGE_FILTER_SIZE] += change;
	merge->nr_followed += change;
}

static void add_event(struct sched_merge *merge, int32_t tid, const struct thread_event *event)
{
	if (merge->nr_events == merge->room) {
		merge->room = MAX(2 * merge->room, 256);
		merge->events = xrealloc(merge->events, merge->room, sizeof(*merge->events));
	}
	merge->events[merge->nr_events] = (struct merged_event){ *event, tid, merge->nr_events };
	merge->nr_events++;
}

static enum thread_event_kind switch_kind(const struct sched_event *event)
{
	switch (event->state) {
	case SWITCH_PREEMPTED:
		return THREAD_PREEMPT;
	case SWITCH_UNINTERRUPTIBLE:
		return THREAD_BLOCK;
	case SWITCH_STOPPED:
		return THREAD_STOP;
	case SWITCH_DEAD:
		return THREAD_EXIT;
	default:
		return event->site & SITE_LOCK ? THREAD_BLOCK : THREAD_WAIT;
	}
}

static void add_own_event(struct sched_merge *merge, int cpu, const struct sched_event *from)
{
	struct thread_event event = { from->time_ns, .site = from->site ?: SITE_UNKNOWN,
				      .syscall = from->number, .cpu = (int16_t)cpu };

	if (from->kind == SCHED_SWITCH) {
		event.kind = switch_kind(from);
	} else if (from->kind == SCHED_WAKE) {
		event.kind = THREAD_WAKE;
		event.due_ns = MIN(from->due_ns ?: from->time_ns, from->time_ns);
	} else if (from->kind == SCHED_TIMER && !(from->site & SITE_LOCK)) {
		event.kind = THREAD_TIMER;
	} else if (from->kind == SCHED_SIGNAL) {
		event.kind = THREAD_SIGNAL;
	} else {
		return;
	}
	add_event(merge, from->tid, &event);
	if (event.kind == THREAD_TIMER && from->state == TIMER_EXPIRED) {
		event.kind = THREAD_WAKE;
		event.due_ns = 0; /* at some time before the wait */
		add_event(merge, from->tid, &event);
	}
}

static void add_loss(struct sched_merge *merge, int cpu, uint64_t from_ns, uint64_t until_ns)
{
	if (merge->nr_followed && until_ns > merge->now_ns)
		add_event(merge, 0,
			  &(struct thread_event){ from_ns, .until_ns = until_ns,
						  .cpu = (int16_t)cpu, .kind = THREAD_LOST });
}

static bool may_be_followed(const struct sched_merge *merge, int32_t tid)
{
	return unlikely(merge->filter[(uint32_t)tid % MERGE_FILTER_SIZE]) && tid;
}

static void sift(struct sched_merge *merge, const struct sched_batch *batch)
{
	for (const struct sched_event *e = batch->events; e < batch->events + batch->count; e++) {
		if (unlikely(e->kind == SCHED_LOST))
			add_loss(merge, batch->cpu, e->time_ns, e->until_ns);
		else if (may_be_followed(merge, e->tid))
			add_own_event(merge, batch->cpu, e);
		if (may_be_followed(merge, e->other) && e->kind == SCHED_SWITCH)
			add_event(merge, e->other,
				  &(struct thread_event){ e->time_ns, .cpu = (int16_t)batch->cpu,
							  .kind = THREAD_RUN });
	}
}

static int by_time(const void *left, const void *right)
{
	const struct merged_event *a = left, *b = right;

	return COMPARE(a->event.time_ns, b->event.time_ns) ?: COMPARE(a->order, b->order);
}

static void merge_batches(struct sched_merge *merge)
{
	size_t sorted = 1;

	for (size_t i = 0; merge->nr_followed && i < merge->batches.count; i++)
		sift(merge, merge->batches.records[i].sched);
	record_list_clear(&merge->batches);
	merge->nr_waiting = 0;
	while (sorted < merge->nr_events &&
	       by_time(&merge->events[sorted - 1], &merge->events[sorted]) < 0)
		sorted++;
	if (sorted < merge->nr_events)
		qsort(merge->events, merge->nr_events, sizeof(*merge->events), by_time);
}

bool sched_merge_goes_back(const struct sched_merge *merge, const struct sched_batch *batch)
{
	return batch_goes_back(batch, merge->cpu_end_ns[(unsigned int)batch->cpu % LIMIT_CPUS]);
}

uint64_t sched_merge_add(struct sched_merge *merge, const struct record *record)
{
	const struct sched_batch *batch = record->sched;
	uint64_t *end_ns = &merge->cpu_end_ns[(unsigned int)batch->cpu % LIMIT_CPUS];

	if (*end_ns && batch->start_ns > *end_ns)
		add_loss(merge, batch->cpu, MAX(*end_ns, merge->now_ns), batch->start_ns);
	/* Ahead of its records, a snapshot has each sleeper's last switch in a batch of 1 ns. */
	if (*end_ns || batch->end_ns - batch->start_ns != 1)
		*end_ns = batch->end_ns;
	merge->end_ns = MAX(merge->end_ns, batch->end_ns);
	if (batch->count)
		record_list_add(&merge->batches, record);
	merge->nr_waiting += batch->count;
	if (merge->nr_waiting + merge->nr_events <= MAX_WAITING)
		return 0;
	return merge->nr_events > MAX_WAITING / 2 ? TIME_NEVER : batch->start_ns ?: 1;
}

void sched_merge_until(struct sched_merge *merge, uint64_t now, thread_event_handler handler,
		       void *context)
{
	size_t done = 0;

	merge_batches(merge);
	merge->now_ns = MAX(merge->now_ns, MIN(now, merge->end_ns));
	for (; done < merge->nr_events && merge->events[done].event.time_ns <= merge->now_ns;
	     done++)
		handler(context, merge->events[done].tid, &merge->events[done].event);
	merge->nr_events -= done;
	for (size_t i = 0; i < merge->nr_events; i++) {
		merge->events[i] = merge->events[done + i];
		merge->events[i].order = i;
	}
}

void sched_merge_clear(struct sched_merge *merge)
{
	record_list_clear(&merge->batches);
	free(TAKE(merge->events));
	memset(merge->cpu_end_ns, 0, sizeof(merge->cpu_end_ns));
	merge->nr_waiting = merge->nr_events = merge->room = 0;
	merge->now_ns = merge->end_ns = 0;
}
