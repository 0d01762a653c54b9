// SPDX-License-Identifier: MIT
#include "process/own-changes.h"

#include "process/process.h"

struct changes {
	const struct exec_context *exec;
	uint64_t begun_ns, ended_ns;
	struct lifetime span;
	bool has_others;
};

static bool is_within(const struct exec_context *exec, uint64_t time_ns)
{
	return time_ns >= exec->from_ns && time_ns <= exec->until_ns;
}

static void take_change(void *context, const struct map_hit *hit)
{
	const struct region *region = &hit->entry->region;
	struct changes *changes = context;
	uint64_t time_ns = hit->life.from_ns;

	changes->has_others |= region->overlay && is_within(changes->exec, hit->life.until_ns);
	if (!is_within(changes->exec, time_ns))
		return;
	if (!region->mapping.tid || region->mapping.tid != changes->exec->tid)
		changes->has_others = true;
	else if (time_ns < changes->ended_ns)
		changes->span.from_ns = MAX(changes->span.from_ns, time_ns + 1);
	else if (time_ns > changes->begun_ns)
		changes->span.until_ns = MIN(changes->span.until_ns, time_ns - 1);
}

/* Moves the ends of @exec past the changes that were surely before or after the run, if it can. */
static bool pass_changes(struct addr_spaces *spaces, struct exec_context *exec, uint64_t begun_ns,
			 uint64_t ended_ns, uint64_t page)
{
	const struct map_query query = { page,
					 page + IMAGE_PAGE,
					 { exec->from_ns, exec->until_ns } };
	struct changes changes = { exec, begun_ns, ended_ns, query.life };
	const struct thread *thread;

	pthread_rwlock_rdlock(&spaces->lock);
	HASH_FIND_INT(spaces->threads, &exec->tid, thread);
	while (thread && thread->life.from_ns >= exec->from_ns)
		thread = thread->older;
	if (thread)
		map_table_find(thread->process->maps, &query, take_change, &changes);
	changes.has_others |= sideband_lost_in(spaces, &query.life);
	pthread_rwlock_unlock(&spaces->lock);
	if (changes.has_others || changes.span.from_ns > changes.span.until_ns ||
	    (changes.span.from_ns == exec->from_ns && changes.span.until_ns == exec->until_ns))
		return false;
	exec->from_ns = changes.span.from_ns;
	exec->until_ns = changes.span.until_ns;
	return true;
}

enum lookup addr_spaces_enter_run(struct addr_spaces *spaces, struct exec_context exec,
				  uint64_t begun_ns, uint64_t ended_ns, uint64_t address,
				  struct mapping *mapping)
{
	uint64_t page = address - address % IMAGE_PAGE, start;

	if (!pass_changes(spaces, &exec, begun_ns, ended_ns, page) ||
	    addr_spaces_enter(spaces, &exec, address, mapping) != LOOKUP_FOUND)
		return LOOKUP_AMBIGUOUS;
	start = MAX(mapping->start, page);
	mapping->offset += start - mapping->start;
	mapping->start = start;
	mapping->end = MIN(mapping->end, page + IMAGE_PAGE);
	return LOOKUP_FOUND;
}
