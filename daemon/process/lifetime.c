// SPDX-License-Identifier: MIT
#include "process/lifetime.h"

#include "process/jit/attach.h"

static const struct thread *find_thread(const struct addr_spaces *spaces,
					const struct thread_info *info)
{
	const struct thread *thread;

	HASH_FIND_INT(spaces->threads, &info->tid, thread);
	while (thread && thread->life.from_ns != info->born_ns)
		thread = thread->older;
	return thread;
}

uint64_t addr_spaces_thread_end(struct addr_spaces *spaces, const struct thread_info *info)
{
	const struct thread *thread;
	uint64_t ns;

	if (info->pid == TID_UNKNOWN)
		return TIME_NEVER;
	pthread_rwlock_rdlock(&spaces->lock);
	thread = find_thread(spaces, info);
	ns = thread ? thread->life.until_ns : 0;
	pthread_rwlock_unlock(&spaces->lock);
	return ns;
}

bool addr_spaces_thread_has_code(struct addr_spaces *spaces, const struct thread_info *info)
{
	const struct thread *thread;
	bool has_code;

	pthread_rwlock_rdlock(&spaces->lock);
	thread = find_thread(spaces, info);
	has_code = (thread && process_has_code(thread->process)) || spaces->kernel.maps->count ||
		   spaces->fixed.maps->count;
	pthread_rwlock_unlock(&spaces->lock);
	return has_code;
}

static void add_images(const struct process *process, struct image ***images, size_t *count)
{
	size_t nr_regions;
	CLEANUP(free) struct region *regions = process_regions(process, &nr_regions);

	for (size_t i = 0; i < nr_regions; i++)
		*APPEND(*images, *count) = image_get(regions[i].mapping.image);
}

struct image **addr_spaces_thread_images(struct addr_spaces *spaces, const struct thread_info *info,
					 size_t *count)
{
	struct process held = { 0 };
	struct image **images = NULL;
	const struct thread *thread;

	*count = 0;
	pthread_rwlock_rdlock(&spaces->lock);
	thread = find_thread(spaces, info);
	if (thread) {
		add_images(thread->process, &images, count);
		process_copy_jit(&held, thread->process);
	}
	add_images(&spaces->fixed, &images, count);
	add_images(&spaces->kernel, &images, count);
	pthread_rwlock_unlock(&spaces->lock);
	for (size_t i = 0; i < held.nr_jit; i++)
		jit_code_images(held.jit[i], &images, count);
	process_free_jit(&held);
	return images;
}

struct live_walk {
	void (*visit)(void *context, int32_t pid, const struct mapping *mapping);
	void *context;
};

static void walk_process(const struct live_walk *walk, const struct process *process)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);

	for (size_t i = 0; i < count; i++) {
		if (regions[i].life.until_ns == TIME_NEVER)
			walk->visit(walk->context, process->pid, &regions[i].mapping);
	}
}

static void walk_tables(const struct live_walk *walk, const struct process *alive)
{
	CLEANUP(map_heirs_free) struct map_heirs *all = NULL;

	for (const struct process *p = alive; p; p = p->hh.next) {
		for (size_t i = 0; i < p->maps->count; i++) {
			const struct region *region = &p->maps->entries[i].region;

			if (region->life.until_ns == TIME_NEVER)
				walk->visit(walk->context, p->pid, &region->mapping);
		}
		if (p->maps->base.last_fork == FORK_NEVER)
			map_heirs_add(&all, p->maps, p->pid);
	}
	for (struct map_heirs *heirs = all; heirs; heirs = heirs->hh.next) {
		for (size_t i = 0; i < heirs->table->count; i++) {
			const struct map_entry *entry = &heirs->table->entries[i];
			const struct map_heir *heir = map_heirs_within(heirs, &entry->forks);

			if (heir)
				walk->visit(walk->context, heir->pid, &entry->region.mapping);
		}
	}
}

void addr_spaces_each_live(struct addr_spaces *spaces, bool each_process,
			   void (*visit)(void *context, int32_t pid, const struct mapping *mapping),
			   void *context)
{
	const struct live_walk walk = { visit, context };

	pthread_rwlock_rdlock(&spaces->lock);
	for (const struct process *p = spaces->alive; p && each_process; p = p->hh.next)
		walk_process(&walk, p);
	if (!each_process)
		walk_tables(&walk, spaces->alive);
	pthread_rwlock_unlock(&spaces->lock);
}
