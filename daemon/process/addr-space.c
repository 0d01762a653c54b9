// SPDX-License-Identifier: MIT
/* Builds, copies and prunes address spaces. */
#include "process/process.h"

#include <stdio.h>
#include <utlist.h>

#include "util/limits.h"
#include "util/log.h"

struct addr_spaces *addr_spaces_new(void)
{
	struct addr_spaces *spaces = xcalloc(1, sizeof(*spaces));

	spaces->refs = 1;
	spaces->kernel.pid = PID_KERNEL;
	pthread_rwlock_init(&spaces->lock, NULL);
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
	struct process *process = xcalloc(1, sizeof(*process));

	process->pid = pid;
	process->born_ns = born_ns;
	DL_APPEND(spaces->processes, process);
	return process;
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

int addr_spaces_add_region(struct addr_spaces *spaces, struct process *process,
			   const struct region *region)
{
	struct region *added;

	if (spaces->nr_regions == LIMIT_MAPPINGS)
		return fail(E2BIG, "more than %d mappings", LIMIT_MAPPINGS);
	if (process->nr_regions == LIMIT_PROCESS_MAPPINGS)
		return fail(E2BIG, "more than %d mappings in one process", LIMIT_PROCESS_MAPPINGS);
	spaces->nr_regions++;
	added = APPEND(process->regions, process->nr_regions);
	/* Not ->used, which lookups set under the shared lock. */
	memcpy(added, region, offsetof(struct region, used));
	image_map(region->mapping.image);
	return 0;
}

struct region *process_regions(const struct process *process, size_t *count)
{
	struct region *regions = NULL;

	*count = 0;
	for (size_t i = 0; i < process->nr_regions; i++)
		*APPEND(regions, *count) = process->regions[i];
	return regions;
}

static void copy_process(struct addr_spaces *to, struct process *copy,
			 const struct process *process)
{
	for (const struct thread *t = process->threads; t; t = t->next)
		addr_spaces_add_thread(to, copy, t->tid, &t->life, t->comm);
	for (size_t i = 0; i < process->nr_regions; i++)
		addr_spaces_add_region(to, copy, &process->regions[i]);
	memcpy(copy->comm, process->comm, sizeof(copy->comm));
}

struct addr_spaces *addr_spaces_copy(struct addr_spaces *spaces)
{
	struct addr_spaces *copy = addr_spaces_new();

	pthread_rwlock_rdlock(&spaces->lock);
	copy_process(copy, &copy->kernel, &spaces->kernel);
	copy_process(copy, &copy->fixed, &spaces->fixed);
	for (const struct process *p = spaces->processes; p; p = p->next)
		copy_process(copy, addr_spaces_add_process(copy, p->pid, p->born_ns), p);
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++)
		*APPEND(copy->lost_ranges, copy->nr_lost_ranges) = spaces->lost_ranges[i];
	pthread_rwlock_unlock(&spaces->lock);
	return copy;
}

static void forget_regions(struct addr_spaces *spaces, struct process *process, uint64_t time_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < process->nr_regions; i++) {
		struct region *region = &process->regions[i];

		if (region->life.until_ns > time_ns) {
			process->regions[kept++] = *region;
			continue;
		}
		image_unmap(region->mapping.image);
		spaces->nr_regions--;
	}
	process->nr_regions = kept;
	if (!kept)
		free(TAKE(process->regions));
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

/* Drops what ended at or before @time_ns, so TIME_NEVER drops everything. */
static void forget(struct addr_spaces *spaces, uint64_t time_ns)
{
	struct process *process, *next_process;
	struct thread *thread, *next_thread;
	size_t kept = 0;

	DL_FOREACH_SAFE(spaces->processes, process, next_process) {
		DL_FOREACH_SAFE(process->threads, thread, next_thread) {
			if (thread->life.until_ns <= time_ns)
				forget_thread(spaces, thread);
		}
		forget_regions(spaces, process, process->threads ? time_ns : TIME_NEVER);
		if (!process->threads) {
			DL_DELETE(spaces->processes, process);
			free(process);
		}
	}
	forget_regions(spaces, &spaces->kernel, time_ns);
	forget_regions(spaces, &spaces->fixed, time_ns);
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++) {
		if (spaces->lost_ranges[i].until_ns > time_ns)
			spaces->lost_ranges[kept++] = spaces->lost_ranges[i];
	}
	spaces->nr_lost_ranges = kept;
}

void addr_spaces_forget(struct addr_spaces *spaces, uint64_t time_ns)
{
	if (!time_ns)
		return;
	pthread_rwlock_wrlock(&spaces->lock);
	forget(spaces, time_ns - 1);
	pthread_rwlock_unlock(&spaces->lock);
}

void addr_spaces_put(struct addr_spaces *spaces)
{
	if (!spaces || __atomic_sub_fetch(&spaces->refs, 1, __ATOMIC_ACQ_REL))
		return;
	HASH_CLEAR(hh, spaces->alive);
	HASH_CLEAR(hh, spaces->threads);
	forget(spaces, TIME_NEVER);
	pthread_rwlock_destroy(&spaces->lock);
	free(spaces->lost_ranges);
	free(spaces);
}
