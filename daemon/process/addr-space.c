// SPDX-License-Identifier: MIT
/* Builds, copies and frees address spaces. */
#include "process/process.h"

#include <stdio.h>
#include <utlist.h>

#include "util/limits.h"
#include "util/log.h"
#include "process/jit/attach.h"
#include "process/lineage.h"

struct map_table *addr_spaces_add_table(struct addr_spaces *spaces)
{
	struct map_table *table = xcalloc(1, sizeof(*table));

	table->id = spaces->next_table_id++;
	table->next_fork = 1;
	DL_APPEND(spaces->tables, table);
	return table;
}

static void give_table(struct process *process, struct map_table *table)
{
	process->maps = table;
	table->owned = true;
}

static struct process *add_process(struct addr_spaces *spaces, int32_t pid, uint64_t born_ns,
				   struct map_table *table)
{
	struct process *process = xcalloc(1, sizeof(*process));

	process->pid = pid;
	process->born_ns = born_ns;
	give_table(process, table);
	DL_APPEND(spaces->processes, process);
	return process;
}

/* It has no table yet. */
static struct addr_spaces *allocate(void)
{
	struct addr_spaces *spaces = xcalloc(1, sizeof(*spaces));

	spaces->refs = 1;
	spaces->kernel.pid = PID_KERNEL;
	pthread_rwlock_init(&spaces->lock, NULL);
	return spaces;
}

struct addr_spaces *addr_spaces_new(void)
{
	struct addr_spaces *spaces = allocate();

	give_table(&spaces->kernel, addr_spaces_add_table(spaces));
	give_table(&spaces->fixed, addr_spaces_add_table(spaces));
	return spaces;
}

struct addr_spaces *addr_spaces_get(struct addr_spaces *spaces)
{
	__atomic_add_fetch(&spaces->refs, 1, __ATOMIC_RELAXED);
	return spaces;
}

struct process *addr_spaces_process(struct addr_spaces *spaces, int32_t pid)
{
	struct process *process;

	if (pid == PID_KERNEL)
		return &spaces->kernel;
	HASH_FIND_INT(spaces->alive, &pid, process);
	return process;
}

struct process *addr_spaces_add_process(struct addr_spaces *spaces, int32_t pid, uint64_t born_ns)
{
	return add_process(spaces, pid, born_ns, addr_spaces_add_table(spaces));
}

int addr_spaces_add_thread(struct addr_spaces *spaces, struct process *process, int32_t tid,
			   const struct lifetime *life, const char *comm)
{
	struct thread *thread;

	if (spaces->nr_threads == LIMIT_THREADS)
		return fail(E2BIG, "more than %d threads", LIMIT_THREADS);
	spaces->nr_threads++;
	thread = xcalloc(1, sizeof(*thread));
	thread->tid = tid;
	thread->life = *life;
	thread->process = process;
	snprintf(thread->comm, sizeof(thread->comm), "%s", comm);
	if (tid == process->pid || !process->threads)
		memcpy(process->comm, thread->comm, sizeof(process->comm));
	DL_APPEND(process->threads, thread);
	HASH_REPLACE_INT(spaces->threads, tid, thread, thread->older);
	if (life->until_ns == TIME_NEVER && !process->nr_alive++)
		HASH_ADD_INT(spaces->alive, pid, process);
	return 0;
}

int addr_spaces_add_entry(struct addr_spaces *spaces, struct map_table *table,
			  const struct region *region, const struct fork_range *forks)
{
	if (spaces->nr_regions >= LIMIT_MAPPINGS)
		return fail(E2BIG, "more than %d mappings", LIMIT_MAPPINGS);
	if (table->count >= LIMIT_PROCESS_MAPPINGS)
		return fail(E2BIG, "more than %d mappings in one process", LIMIT_PROCESS_MAPPINGS);
	spaces->nr_regions++;
	map_table_add(table, region, forks);
	return 0;
}

int addr_spaces_add_region(struct addr_spaces *spaces, struct process *process,
			   const struct region *region)
{
	const struct fork_range forks = { process->maps->next_fork,
					  region->life.until_ns == TIME_NEVER ? FORK_NEVER : 0 };

	process->has_code = true;
	return addr_spaces_add_entry(spaces, process->maps, region, &forks);
}

struct region *process_regions(const struct process *process, size_t *count)
{
	return map_table_regions(process->maps, count);
}

/* The copies of the tables so far, in order. */
struct copied_tables {
	struct map_table **tables;
	size_t count;
};

static int by_id(const void *a, const void *b)
{
	return COMPARE((*(struct map_table *const *)a)->id, (*(struct map_table *const *)b)->id);
}

static struct map_table *copy_of(const struct copied_tables *copied, struct map_table *table)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a base is copied before its heirs */
	return *(struct map_table **)bsearch(&table, copied->tables, copied->count,
					     sizeof(struct map_table *), by_id);
}

static void copy_table(struct addr_spaces *to, struct copied_tables *copied,
		       const struct map_table *table)
{
	struct map_table *copy = xcalloc(1, sizeof(*copy));

	*copy = *table;
	copy->entries = NULL;
	copy->count = 0;
	for (const struct map_entry *e = table->entries; copy->count < table->count; e++) {
		struct map_entry *entry = APPEND(copy->entries, copy->count);

		/* Not ->used, which lookups set under the shared lock. */
		memcpy(&entry->region, &e->region, offsetof(struct region, used));
		memcpy(&entry->forks, &e->forks, sizeof(*e) - offsetof(struct map_entry, forks));
		image_map(entry->region.mapping.image);
	}
	if (table->base.table)
		copy->base.table = copy_of(copied, table->base.table);
	DL_APPEND(to->tables, copy);
	*APPEND(copied->tables, copied->count) = copy;
}

static void copy_process(struct addr_spaces *to, const struct process *process,
			 struct map_table *table)
{
	struct process *copy = add_process(to, process->pid, process->born_ns, table);

	for (const struct thread *t = process->threads; t; t = t->next)
		addr_spaces_add_thread(to, copy, t->tid, &t->life, t->comm);
	memcpy(copy->comm, process->comm, sizeof(copy->comm));
	copy->has_code = process->has_code;
	copy->reasons = process->reasons;
	process_copy_jit(copy, process);
}

struct addr_spaces *addr_spaces_copy(struct addr_spaces *spaces)
{
	struct addr_spaces *copy = allocate();
	struct copied_tables copied = { 0 };

	pthread_rwlock_rdlock(&spaces->lock);
	for (const struct map_table *table = spaces->tables; table; table = table->next)
		copy_table(copy, &copied, table);
	copy->next_table_id = spaces->next_table_id;
	copy->nr_regions = spaces->nr_regions;
	copy->has_jit = spaces->has_jit;
	copy->kernel.maps = copy_of(&copied, spaces->kernel.maps);
	copy->fixed.maps = copy_of(&copied, spaces->fixed.maps);
	for (const struct process *p = spaces->processes; p; p = p->next)
		copy_process(copy, p, copy_of(&copied, p->maps));
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++)
		*APPEND(copy->lost_ranges, copy->nr_lost_ranges) = spaces->lost_ranges[i];
	copy->lineage = lineage_copy(spaces->lineage);
	pthread_rwlock_unlock(&spaces->lock);
	free(copied.tables);
	return copy;
}

static void free_process(struct process *process)
{
	struct thread *thread, *next;

	DL_FOREACH_SAFE(process->threads, thread, next)
		free(thread);
	process_free_jit(process);
	free(process);
}

static void free_table(struct map_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		map_entry_drop(&table->entries[i]);
	free(table->entries);
	free(table);
}

void addr_spaces_put(struct addr_spaces *spaces)
{
	struct process *process, *next_process;
	struct map_table *table, *next_table;

	if (!spaces || __atomic_sub_fetch(&spaces->refs, 1, __ATOMIC_ACQ_REL))
		return;
	HASH_CLEAR(hh, spaces->alive);
	HASH_CLEAR(hh, spaces->threads);
	DL_FOREACH_SAFE(spaces->processes, process, next_process)
		free_process(process);
	DL_FOREACH_SAFE(spaces->tables, table, next_table)
		free_table(table);
	pins_free(spaces->pins);
	lineage_free(spaces->lineage);
	image_put(spaces->mixed);
	pthread_rwlock_destroy(&spaces->lock);
	free(spaces->lost_ranges);
	free(spaces);
}
