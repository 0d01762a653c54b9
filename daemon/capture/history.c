// SPDX-License-Identifier: MIT
#include "capture/history.h"

#include <utlist.h>

#include "process/process.h"

/* Every process that lived during the history is remembered, so its age is bounded too. */
#define MAX_AGE_NS (300 * NSEC_PER_SEC)
/* Sync points come by bytes, not by time: each stream has one in about every 4 KiB of its own. */
#define SYNC_LEAD_BYTES (128 * KIB)
#define SIDEBAND_SHARE 16
#define SCHED_SHARE 4
/* A flood makes the trace short.  Scheduling records still span a slow cycle, if they fit. */
#define SCHED_MIN_AGE_NS (10 * NSEC_PER_SEC)

struct history_entry {
	struct record record;
	uint64_t number, arrived_ns;
	struct layout *layout; /* of a chunk */
	uint64_t cpus; /* those that may have trace in it */
	struct history_entry *prev, *next;
};

static size_t footprint(const struct history_entry *entry)
{
	return sizeof(*entry) + record_footprint(&entry->record);
}

static void drop(struct history_queue *queue, struct history_entry *entry)
{
	queue->size -= footprint(entry);
	DL_DELETE(queue->entries, entry);
	record_put(&entry->record);
	layout_put(entry->layout);
	free(entry);
}

static void drop_chunk(struct history *history, struct history_entry *entry)
{
	struct chunk *chunk = entry->record.chunk;

	if (history->keeper)
		keeper_take(history->keeper, entry->layout, chunk, entry->number, entry->cpus);
	if (chunk->len)
		history->lost_until_ns = MAX(history->lost_until_ns, chunk->end_ns);
	history->dropped = MAX(history->dropped, entry->number);
	drop(&history->trace, entry);
}

static void trim_trace(struct history *history, uint64_t now)
{
	struct history_entry *oldest;

	while ((oldest = history->trace.entries) && oldest->next &&
	       (history->trace.size > history->limit || now - oldest->arrived_ns > MAX_AGE_NS))
		drop_chunk(history, oldest);
}

/* Whether @entry came before trace that is gone, or is too old to keep. */
static bool is_stale(const struct history *history, const struct history_entry *entry, uint64_t now)
{
	return entry->number < history->dropped || now - entry->arrived_ns > MAX_AGE_NS;
}

/* It has a limit of its own, so that a fork storm in other processes evicts no trace. */
static void trim_sideband(struct history *history, uint64_t now)
{
	struct history_entry *oldest;

	while ((oldest = history->sideband.entries)) {
		if (!is_stale(history, oldest, now)) {
			if (history->sideband.size <= history->limit / SIDEBAND_SHARE)
				return;
			history->sideband_lost_until_ns = MAX(history->sideband_lost_until_ns,
							      oldest->record.time_ns);
		}
		drop(&history->sideband, oldest);
	}
}

static void trim_sched(struct history *history, uint64_t now)
{
	struct history_entry *oldest;

	while ((oldest = history->sched.entries) &&
	       (history->sched.size > history->limit / SCHED_SHARE ||
		(is_stale(history, oldest, now) && now - oldest->arrived_ns > SCHED_MIN_AGE_NS))) {
		sched_losses_add(&history->sched_lost, oldest->record.sched);
		drop(&history->sched, oldest);
	}
}

void history_trim(struct history *history)
{
	uint64_t now = now_ns();

	trim_trace(history, now);
	trim_sideband(history, now);
	trim_sched(history, now);
}

void history_begin_capture(struct history *history, const struct trace_config *config)
{
	layout_put(history->layout);
	history->layout = layout_new(config);
}

void history_add(struct history *history, const struct record *record)
{
	struct history_entry *entry = xcalloc(1, sizeof(*entry));
	struct history_queue *queue = &history->sideband;

	if (record->kind == RECORD_TRACE)
		queue = &history->trace;
	else if (record->kind == RECORD_SCHED)
		queue = &history->sched;
	entry->record = record_get(record);
	entry->layout = record->kind == RECORD_TRACE ? layout_get(history->layout) : NULL;
	entry->cpus = history->keeper ? keeper_note(history->keeper, record) : EVERY_CPU;
	entry->number = ++history->added;
	entry->arrived_ns = now_ns();
	DL_APPEND(queue->entries, entry);
	queue->size += footprint(entry);
	history_trim(history);
}

void history_expire(struct history *history)
{
	struct history_entry *oldest;

	while ((oldest = history->trace.entries) && now_ns() - oldest->arrived_ns > MAX_AGE_NS)
		drop_chunk(history, oldest);
	history_trim(history);
}

void history_copy_loans(struct history *history)
{
	struct history_entry *entry;

	DL_FOREACH(history->trace.entries, entry) {
		CLEANUP(chunk_put) struct chunk *old = entry->record.chunk;

		history->trace.size -= footprint(entry);
		entry->record.chunk = chunk_own(old);
		history->trace.size += footprint(entry);
	}
}

static bool is_wanted_back(const struct chunk *chunk, struct source *source)
{
	return chunk->loan && source->ops->wants_loan_back(source, chunk->sink);
}

struct chunk *history_take_loan(struct history *history, struct source *source)
{
	struct history_entry *lent = history->trace.entries, *entry, *next;
	struct chunk *chunk;

	while (lent && !is_wanted_back(lent->record.chunk, source))
		lent = lent->next;
	if (!lent)
		return NULL;
	for (entry = history->trace.entries; entry != lent; entry = next) {
		next = entry->next;
		/* Those of earlier captures may have other sinks, and no hole is to follow them. */
		if (entry->layout != lent->layout ||
		    entry->record.chunk->sink == lent->record.chunk->sink)
			drop_chunk(history, entry);
	}
	chunk = chunk_get(lent->record.chunk);
	drop_chunk(history, lent);
	return chunk;
}

void history_clear(struct history *history)
{
	while (history->trace.entries)
		drop(&history->trace, history->trace.entries);
	while (history->sideband.entries)
		drop(&history->sideband, history->sideband.entries);
	while (history->sched.entries)
		drop(&history->sched, history->sched.entries);
	sched_losses_clear(&history->sched_lost);
	layout_put(TAKE(history->layout));
}

uint64_t history_start_ns(const struct history *history)
{
	const struct history_entry *oldest = history->trace.entries;

	return oldest ? oldest->record.chunk->start_ns : 0;
}

uint64_t history_needs_ns(const struct history *history)
{
	uint64_t ns = history->trace.entries ? history_start_ns(history) : TIME_NEVER;

	return history->sched.entries ? MIN(ns, history->sched.entries->record.sched->start_ns) :
					ns;
}

uint64_t history_span_ns(const struct history *history)
{
	const struct history_entry *oldest = history->trace.entries, *newest;
	uint64_t start_ns = history_start_ns(history);

	if (!oldest)
		return 0;
	newest = oldest->prev;
	/* A replayed file may have no times, and a looped one repeats them. */
	if (start_ns && newest->record.chunk->end_ns > start_ns)
		return newest->record.chunk->end_ns - start_ns;
	return newest->arrived_ns - oldest->arrived_ns;
}

/* The one before @entry, or with NULL the newest; NULL before the oldest. */
static const struct history_entry *previous(const struct history_queue *queue,
					    const struct history_entry *entry)
{
	if (!queue->entries || entry == queue->entries)
		return NULL;
	return (entry ?: queue->entries)->prev;
}

uint64_t history_sched_from_ns(const struct history *history, size_t count)
{
	const struct history_entry *entry = NULL;

	while ((entry = previous(&history->sched, entry))) {
		if (entry->record.sched->count > count)
			return entry->record.sched->end_ns;
		count -= entry->record.sched->count;
	}
	return 0;
}

uint64_t history_earlier_sleep_ns(const struct history *history, int32_t tid, uint64_t until_ns,
				  unsigned int count)
{
	uint64_t ns = until_ns, from_ns = until_ns - MIN(until_ns, SCHED_MIN_AGE_NS);
	const struct history_entry *entry = NULL;

	while (count && (entry = previous(&history->sched, entry)) &&
	       entry->record.sched->end_ns >= from_ns) {
		const struct sched_batch *batch = entry->record.sched;

		for (size_t i = batch->start_ns < until_ns ? batch->count : 0; count && i--;) {
			const struct sched_event *event = &batch->events[i];

			if (event->tid != tid || event->kind != SCHED_SWITCH ||
			    event->state != SWITCH_SLEEPING || event->time_ns >= until_ns)
				continue;
			ns = MIN(ns, MAX(event->time_ns, from_ns));
			count--;
		}
	}
	return ns;
}

struct history_extent history_replayed_extent(const struct history *history, uint64_t last_ns)
{
	const struct history_entry *newest = previous(&history->trace, NULL), *entry = newest;
	struct history_extent extent = { .until_ns = TIME_NEVER };
	const struct chunk *later;
	uint64_t end_ns;

	if (!newest)
		return extent;
	later = newest->record.chunk;
	end_ns = later->end_ns;
	while (!extent.from_number && (entry = previous(&history->trace, entry))) {
		const struct chunk *chunk = entry->record.chunk;
		bool same_sink = chunk->sink == later->sink;

		/* A file with no times has only those at which it was replayed. */
		if (end_ns ? same_sink && chunk->end_ns > later->end_ns :
			     newest->arrived_ns - entry->arrived_ns > last_ns)
			extent.from_number = entry->number + 1;
		later = same_sink ? chunk : later;
	}
	extent.from_ns = end_ns - MIN(end_ns, last_ns);
	return extent;
}

/* Where a cut is being made. */
struct cutter {
	struct history_extent extent;
	struct history_cut *cut;
	const struct layout *layout; /* the latest */
	uint64_t
		*lead; /* for each of its sinks, the bytes before the extent that are yet to pass */
};

static void add_record(struct history_cut *cut, const struct record *record, uint64_t number,
		       struct layout *layout)
{
	*APPEND(cut->records,
		cut->count) = (struct cut_record){ record_get(record), number,
						   layout ? layout_get(layout) : NULL };
	cut->trace_size += layout ? record->chunk->len : 0;
}

static void add_losses(const struct history *history, const struct cutter *cutter)
{
	const struct record lost = {
		.kind = RECORD_LOST,
		.time_ns = MAX(cutter->extent.from_ns, history_start_ns(history)),
		.until_ns = history->sideband_lost_until_ns,
	};

	if (lost.until_ns > lost.time_ns)
		add_record(cutter->cut, &lost, 0, NULL);
	for (size_t i = 0; i < history->sched_lost.count; i++) {
		struct sched_loss loss = history->sched_lost.cpus[i];

		loss.from_ns = MAX(loss.from_ns, cutter->extent.sched_from_ns);
		if (loss.until_ns > loss.from_ns) {
			CLEANUP(record_put) struct record record = sched_loss_record(&loss);

			add_record(cutter->cut, &record, 0, NULL);
		}
	}
}

static bool is_before(const struct cutter *cutter, const struct history_entry *entry)
{
	return entry->record.chunk->end_ns < cutter->extent.from_ns;
}

static bool takes(struct cutter *cutter, const struct history_entry *entry)
{
	const struct history_extent *extent = &cutter->extent;
	const struct record *record = &entry->record;
	const struct chunk *chunk = record_chunk(record);

	if (entry->number < extent->from_number)
		return false;
	if (record->kind == RECORD_SCHED)
		return record->sched->end_ns >= extent->sched_from_ns &&
		       record->sched->start_ns <= extent->until_ns;
	if (record->kind == RECORD_UNTRACED)
		return record->until_ns >= extent->from_ns && record->time_ns <= extent->until_ns;
	if (!chunk)
		return record->time_ns >= extent->from_ns && record->time_ns <= extent->until_ns;
	if (extent->earlier_chunks || !is_before(cutter, entry))
		return chunk->start_ns <= extent->until_ns;
	if (entry->layout != cutter->layout)
		return false;
	cutter->lead[chunk->sink] -= chunk->len;
	return cutter->lead[chunk->sink] < SYNC_LEAD_BYTES;
}

/* Takes the entry that came first from the @count lists; NULL at the end of all. */
static const struct history_entry *take_first(const struct history_entry **lists, size_t count)
{
	const struct history_entry **first = lists, *entry;

	for (size_t i = 1; i < count; i++) {
		if (lists[i] && (!*first || lists[i]->number < (*first)->number))
			first = &lists[i];
	}
	entry = *first;
	if (entry)
		*first = entry->next;
	return entry;
}

static void add_records(const struct history *history, struct cutter *cutter)
{
	const struct history_entry *lists[] = {
		history->trace.entries,
		history->sideband.entries,
		history->sched.entries,
	};
	const struct history_entry *entry;

	add_losses(history, cutter);
	DL_FOREACH(history->trace.entries, entry) {
		if (entry->layout == cutter->layout && is_before(cutter, entry) &&
		    entry->number >= cutter->extent.from_number)
			cutter->lead[entry->record.chunk->sink] += entry->record.chunk->len;
	}
	while ((entry = take_first(lists, ARRAY_SIZE(lists)))) {
		if (takes(cutter, entry))
			add_record(cutter->cut, &entry->record, entry->number, entry->layout);
	}
}

/* Where the scheduling records of @cut begin. */
static uint64_t first_sched_ns(const struct history_cut *cut)
{
	uint64_t ns = TIME_NEVER;

	for (size_t i = 0; i < cut->count; i++) {
		if (cut->records[i].record.kind == RECORD_SCHED)
			ns = MIN(ns, cut->records[i].record.sched->start_ns);
	}
	return ns;
}

struct history_cut *history_cut(const struct history *history, const struct session *session,
				const struct history_extent *extent)
{
	const struct trace_config *config = &history->layout->config;
	CLEANUP(free) uint64_t *lead = xcalloc(config->nr_sinks, sizeof(*lead));
	struct history_cut *cut = xcalloc(1, sizeof(*cut));
	struct cutter cutter = { *extent, cut, history->layout, lead };

	cutter.extent.sched_from_ns = MAX(extent->sched_from_ns,
					  extent->from_ns ?: history_start_ns(history));
	add_records(history, &cutter);
	trace_config_copy(&cut->config, session->source ? &session->source->config : config);
	cut->spaces = addr_spaces_copy(session->spaces);
	quality_merge(&cut->quality, session_quality(session));
	cut->lost_until_ns = history->lost_until_ns;
	if (history->keeper && extent->earlier_chunks) {
		cut->keeper = history->keeper;
		keeper_runners(history->keeper, history_start_ns(history), &cut->runners);
		cut->sleeps = keeper_sleeps(history->keeper, first_sched_ns(cut), &cut->nr_sleeps);
	}
	return cut;
}

void history_cut_free(struct history_cut *cut)
{
	if (!cut)
		return;
	for (size_t i = 0; i < cut->count; i++) {
		record_put(&cut->records[i].record);
		layout_put(cut->records[i].layout);
	}
	trace_config_clear(&cut->config);
	addr_spaces_put(cut->spaces);
	quality_clear(&cut->quality);
	free(cut->records);
	free(cut->runners.runners);
	free(cut->sleeps);
	free(cut);
}
