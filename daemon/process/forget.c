// SPDX-License-Identifier: MIT
/* Drops the threads and mappings that no trace needs any more. */
#include "process/process.h"

#include <utlist.h>

#include "process/jit/attach.h"

/* A longer table is indexed anew only once that frees an eighth of it. */
#define SHORT_TABLE 4096

struct pin {
	int32_t tid;
	struct lifetime span;
	UT_hash_handle hh;
};

/* What is kept: all that had not ended by @time_ns, and all that lived in one of the spans. */
struct keep {
	uint64_t time_ns;
	struct lifetime *spans;
	size_t count;
};

void addr_spaces_pin(struct addr_spaces *spaces, int32_t tid, uint64_t from_ns, uint64_t until_ns)
{
	struct pin *pin;

	pthread_rwlock_wrlock(&spaces->lock);
	HASH_FIND_INT(spaces->pins, &tid, pin);
	if (!pin) {
		pin = xcalloc(1, sizeof(*pin));
		pin->tid = tid;
		HASH_ADD_INT(spaces->pins, tid, pin);
	}
	pin->span = (struct lifetime){ from_ns, until_ns };
	if (!until_ns) {
		HASH_DEL(spaces->pins, pin);
		free(pin);
	}
	pthread_rwlock_unlock(&spaces->lock);
}

void pins_free(struct pin *pins)
{
	struct pin *pin = pins;

	HASH_CLEAR(hh, pins);
	for (struct pin *next; pin; pin = next) {
		next = pin->hh.next;
		free(pin);
	}
}

static bool keeps(const struct keep *keep, const struct lifetime *life)
{
	if (life->until_ns > keep->time_ns)
		return true;
	for (size_t i = 0; i < keep->count; i++) {
		if (lives_overlap(life, &keep->spans[i]))
			return true;
	}
	return false;
}

static uint64_t oldest_kept(const struct keep *keep)
{
	uint64_t time_ns = keep->time_ns;

	for (size_t i = 0; i < keep->count; i++)
		time_ns = MIN(time_ns, keep->spans[i].from_ns);
	return time_ns;
}

static void forget_thread(struct addr_spaces *spaces, struct thread *thread)
{
	struct thread *latest;

	HASH_FIND_INT(spaces->threads, &thread->tid, latest);
	if (latest == thread) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
		HASH_DEL(spaces->threads, thread);
		if (thread->older)
			HASH_ADD_INT(spaces->threads, tid, thread->older);
	}
	for (; latest; latest = latest->older) {
		if (latest->older == thread)
			latest->older = thread->older;
	}
	DL_DELETE(thread->process->threads, thread);
	spaces->nr_threads--;
	free(thread);
}

/* The pins of the threads of @process.  The caller frees the spans. */
static struct keep keep_for(struct addr_spaces *spaces, const struct process *process,
			    uint64_t time_ns)
{
	struct keep keep = { time_ns };
	const struct pin *pin;

	for (const struct thread *t = process->threads; t && spaces->pins; t = t->next) {
		HASH_FIND_INT(spaces->pins, &t->tid, pin);
		if (pin && lives_overlap(&t->life, &pin->span))
			*APPEND(keep.spans, keep.count) = pin->span;
	}
	return keep;
}

static void forget_threads(struct addr_spaces *spaces, struct process *process, uint64_t time_ns)
{
	struct thread *thread, *next;
	const struct pin *pin;

	DL_FOREACH_SAFE(process->threads, thread, next) {
		if (thread->life.until_ns > time_ns)
			continue;
		HASH_FIND_INT(spaces->pins, &thread->tid, pin);
		if (!pin || !lives_overlap(&thread->life, &pin->span))
			forget_thread(spaces, thread);
	}
}

/* @keep is NULL if the table's own process is forgotten. */
static bool is_needed(const struct map_entry *entry, const struct keep *keep,
		      struct map_heirs *heirs)
{
	return (keep && keeps(keep, &entry->region.life)) || map_heirs_within(heirs, &entry->forks);
}

static void prune_table(struct addr_spaces *spaces, struct map_table *table,
			const struct keep *keep, struct map_heirs *all_heirs)
{
	struct map_heirs *heirs = map_heirs_of(all_heirs, table);
	size_t unneeded = 0;

	if (!(keep && keeps(keep, &table->base.life)) &&
	    !map_heirs_within(heirs, &(struct fork_range){ 0, table->base.last_fork }))
		table->base.table = NULL;
	if (keep && table->nr_living == table->count)
		return;
	for (size_t i = 0; i < table->count; i++)
		unneeded += !is_needed(&table->entries[i], keep, heirs);
	if (!unneeded || (table->count > SHORT_TABLE && unneeded < table->count / 8))
		return;
	for (size_t i = 0; i < table->count; i++) {
		if (!is_needed(&table->entries[i], keep, heirs))
			map_entry_drop(&table->entries[i]);
	}
	map_table_pack(table);
	spaces->nr_regions -= unneeded;
}

/* Drops those with no thread left, and returns what the others inherit. */
static struct map_heirs *forget_processes(struct addr_spaces *spaces, uint64_t time_ns)
{
	struct process *process, *next;
	struct map_heirs *heirs = NULL;

	DL_FOREACH_SAFE(spaces->processes, process, next) {
		struct keep keep;

		forget_threads(spaces, process, time_ns);
		keep = keep_for(spaces, process, time_ns);
		process_forget_jit(process, oldest_kept(&keep));
		if (!process->threads) {
			process_free_jit(process);
			process->maps->owned = false;
			DL_DELETE(spaces->processes, process);
			free(process);
		} else if (keeps(&keep, &process->maps->base.life)) {
			map_heirs_add(&heirs, process->maps, process->pid);
		}
		free(keep.spans);
	}
	return heirs;
}

static void forget_mappings(struct addr_spaces *spaces, uint64_t time_ns, struct map_heirs *heirs)
{
	struct map_table *table, *next;

	for (struct process *p = spaces->processes; p; p = p->next) {
		struct keep keep = keep_for(spaces, p, time_ns);

		prune_table(spaces, p->maps, &keep, heirs);
		free(keep.spans);
	}
	DL_FOREACH_SAFE(spaces->tables, table, next) {
		if (table->owned)
			continue;
		prune_table(spaces, table, NULL, heirs);
		if (!map_heirs_of(heirs, table)) {
			DL_DELETE(spaces->tables, table);
			free(table);
		}
	}
}

/* What every process shares. */
static void forget_common(struct addr_spaces *spaces, uint64_t time_ns, struct map_heirs *heirs)
{
	struct keep keep = { time_ns };
	size_t kept = 0;

	for (const struct pin *pin = spaces->pins; pin; pin = pin->hh.next)
		*APPEND(keep.spans, keep.count) = pin->span;
	prune_table(spaces, spaces->kernel.maps, &keep, heirs);
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++) {
		if (keeps(&keep, &spaces->lost_ranges[i]))
			spaces->lost_ranges[kept++] = spaces->lost_ranges[i];
	}
	spaces->nr_lost_ranges = kept;
	free(keep.spans);
}

void addr_spaces_forget(struct addr_spaces *spaces, uint64_t time_ns)
{
	CLEANUP(map_heirs_free) struct map_heirs *heirs = NULL;

	if (!time_ns)
		return;
	pthread_rwlock_wrlock(&spaces->lock);
	heirs = forget_processes(spaces, time_ns - 1);
	forget_mappings(spaces, time_ns - 1, heirs);
	forget_common(spaces, time_ns - 1, heirs);
	pthread_rwlock_unlock(&spaces->lock);
}
