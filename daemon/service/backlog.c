// SPDX-License-Identifier: MIT
#include "service/backlog.h"

#include <utlist.h>

#define SCHED_SHARE 4

struct backlog_entry {
	struct record record;
	uint64_t number, arrived_ns;
	struct backlog_entry *prev, *next, *next_dropped;
};

static size_t memory_of(const struct record *record)
{
	const struct chunk *chunk = record_chunk(record);

	return record_footprint(record) - (chunk ? chunk_unread(chunk) : 0);
}

static struct record without_payload(const struct chunk *chunk)
{
	struct chunk *header = chunk_new(0);

	chunk_copy_header(header, chunk);
	header->len = chunk->len;
	header->data = NULL;
	return record_of_chunk(header);
}

/* The next entry after @entry that is a scheduling record, or with !@sched that is none. */
static struct backlog_entry *next_of(struct backlog_entry *entry, bool sched)
{
	do
		entry = entry->next;
	while (entry && (entry->record.kind == RECORD_SCHED) != sched);
	return entry;
}

/* Takes @entry out of the memory that is counted, if it is the oldest in that. */
static void uncount(struct backlog *backlog, struct backlog_entry *entry)
{
	if (entry == backlog->first_whole) {
		backlog->first_whole = next_of(entry, false);
		backlog->memory -= memory_of(&entry->record);
	} else if (entry == backlog->first_sched) {
		backlog->first_sched = next_of(entry, true);
		backlog->sched_memory -= memory_of(&entry->record);
	}
}

static bool is_same_source(const struct record *a, const struct record *b)
{
	return a->kind == b->kind && (a->kind != RECORD_TRACE || a->chunk->sink == b->chunk->sink);
}

/* The link to the latest dropped entry of @record's sink, or of side-band; or else the last link. */
static struct backlog_entry **find_dropped(struct backlog *backlog, const struct record *record)
{
	struct backlog_entry **link = &backlog->dropped;

	while (*link && !is_same_source(&(*link)->record, record))
		link = &(*link)->next_dropped;
	return link;
}

/* The later one stays, so that it does not overtake the scheduling records of its time. */
static void drop_trace(struct backlog *backlog, struct backlog_entry *entry)
{
	CLEANUP(chunk_put) struct chunk *whole = entry->record.chunk;
	struct backlog_entry **link = find_dropped(backlog, &entry->record), *earlier = *link;

	entry->record = without_payload(whole);
	entry->next_dropped = earlier ? earlier->next_dropped : NULL;
	*link = entry;
	if (earlier && chunk_absorb(entry->record.chunk, earlier->record.chunk)) {
		DL_DELETE(backlog->entries, earlier);
		record_put(&earlier->record);
		free(earlier);
	}
}

static void drop_sideband(struct backlog *backlog, struct backlog_entry *entry)
{
	CLEANUP(record_put) struct record old = entry->record;
	uint64_t until_ns = old.kind == RECORD_LOST ? old.until_ns : old.time_ns;
	struct backlog_entry **link;

	entry->record = (struct record){ .kind = RECORD_LOST,
					 .time_ns = old.time_ns,
					 .until_ns = until_ns };
	link = find_dropped(backlog, &entry->record);
	if (!*link) {
		*link = entry;
		return;
	}
	(*link)->record.until_ns = MAX((*link)->record.until_ns, until_ns);
	DL_DELETE(backlog->entries, entry);
	free(entry);
}

static void drop_oldest_payload(struct backlog *backlog)
{
	struct backlog_entry *entry = backlog->first_whole;

	uncount(backlog, entry);
	if (entry->record.kind == RECORD_TRACE)
		drop_trace(backlog, entry);
	else
		drop_sideband(backlog, entry);
}

static void drop_oldest_sched(struct backlog *backlog)
{
	CLEANUP(free) struct backlog_entry *entry = backlog->first_sched;

	uncount(backlog, entry);
	sched_losses_add(&backlog->sched_lost, entry->record.sched);
	DL_DELETE(backlog->entries, entry);
	record_put(&entry->record);
}

void backlog_push(struct backlog *backlog, const struct record *record, uint64_t limit)
{
	struct backlog_entry *entry = xcalloc(1, sizeof(*entry));

	if (record->kind == RECORD_SCHED) {
		backlog->sched_memory += memory_of(record);
		while (backlog->first_sched && backlog->sched_memory > limit / SCHED_SHARE)
			drop_oldest_sched(backlog);
		backlog->first_sched = backlog->first_sched ?: entry;
	} else {
		backlog->memory += memory_of(record);
		while (backlog->first_whole && backlog->memory > limit)
			drop_oldest_payload(backlog);
		backlog->first_whole = backlog->first_whole ?: entry;
	}
	entry->record = record_get(record);
	entry->number = backlog->pushed++;
	entry->arrived_ns = now_ns();
	DL_APPEND(backlog->entries, entry);
	if (record->kind == RECORD_TRACE)
		backlog->bytes += record->chunk->len;
}

void backlog_give_back(struct backlog *backlog, const struct chunk *chunk)
{
	for (struct backlog_entry *entry = backlog->first_whole; entry; entry = entry->next) {
		struct chunk *held = record_chunk(&entry->record);

		if (held == chunk) {
			backlog->memory -= memory_of(&entry->record);
			entry->record = without_payload(held);
			backlog->memory += memory_of(&entry->record);
			chunk_put(held);
			return;
		}
		if (held && held->sink == chunk->sink && held->seq > chunk->seq)
			return;
	}
}

static bool pop_loss(struct sched_losses *lost, struct record *record)
{
	if (!lost->count)
		return false;
	*record = sched_loss_record(&lost->cpus[--lost->count]);
	if (!lost->count)
		sched_losses_clear(lost);
	return true;
}

bool backlog_pop(struct backlog *backlog, struct record *record, uint64_t *arrived_ns)
{
	struct backlog_entry *entry = backlog->entries, **link;

	if (!entry)
		return false;
	*arrived_ns = entry->arrived_ns;
	if (pop_loss(&backlog->sched_lost, record))
		return true;
	*record = entry->record;
	uncount(backlog, entry);
	if (record->kind == RECORD_TRACE)
		backlog->bytes -= record->chunk->len;
	link = find_dropped(backlog, record);
	if (*link == entry)
		*link = entry->next_dropped;
	DL_DELETE(backlog->entries, entry);
	free(entry);
	return true;
}

uint64_t backlog_done(const struct backlog *backlog)
{
	return backlog->entries ? backlog->entries->number : backlog->pushed;
}
