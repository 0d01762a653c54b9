// SPDX-License-Identifier: MIT
/* Applies forks, execs, exits and new mappings to address spaces. */
#include "process/process.h"

#include <stdio.h>

#include "util/limits.h"
#include "util/log.h"
#include "process/lineage.h"

/* So many regions without code are told apart. */
#define MERGE_AFTER 2048
/* From here on a table takes only what must hide its code, and the rest of the limit is for that. */
#define FULL_TABLE (LIMIT_PROCESS_MAPPINGS / 2)

static struct thread *living_thread(struct addr_spaces *spaces, int32_t tid)
{
	struct thread *thread;

	HASH_FIND_INT(spaces->threads, &tid, thread);
	return thread && thread->life.until_ns == TIME_NEVER ? thread : NULL;
}

static void end_thread(struct addr_spaces *spaces, struct thread *thread, uint64_t time_ns)
{
	if (!thread || thread->life.until_ns != TIME_NEVER)
		return;
	thread->life.until_ns = MIN(time_ns, TIME_NEVER - 1);
	if (!--thread->process->nr_alive) {
		map_table_end_all(thread->process->maps, time_ns);
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
		HASH_DEL(spaces->alive, thread->process);
	}
}

/* Ends every thread of @process but @survivor. */
static void end_threads(struct addr_spaces *spaces, struct process *process,
			struct thread *survivor, uint64_t time_ns)
{
	for (struct thread *t = process ? process->threads : NULL; t; t = t->next) {
		if (t != survivor)
			end_thread(spaces, t, time_ns);
	}
}

/* Where a new thread comes from.  Each is NULL if it is unknown. */
struct origin {
	struct process *process;
	struct thread *thread;
};

/* Finds or makes the living thread @tid of the living process @pid. */
static int ensure_thread(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid, int32_t tid,
			 struct origin origin, struct thread **thread)
{
	const struct lifetime life = { time_ns, TIME_NEVER };
	struct process *process;
	int err;

	*thread = living_thread(spaces, tid);
	if (*thread && (*thread)->process->pid == pid)
		return 0;
	end_thread(spaces, *thread, time_ns);
	process = pid == PID_KERNEL ? NULL : addr_spaces_process(spaces, pid);
	process = process ?: addr_spaces_add_process(spaces, pid, time_ns);
	err = addr_spaces_add_thread(spaces, process, tid, &life, "");
	*thread = living_thread(spaces, tid);
	if (!err)
		lineage_add(spaces->lineage, *thread, origin.process, origin.thread);
	return err;
}

static void set_comm(struct thread *thread, const char *printable)
{
	snprintf(thread->comm, sizeof(thread->comm), "%s", printable);
	if (thread->tid == thread->process->pid || !*thread->process->comm)
		memcpy(thread->process->comm, thread->comm, sizeof(thread->comm));
}

/* Gives @process entries of its own for all that it has now. */
static int flatten(struct addr_spaces *spaces, struct process *process, uint64_t time_ns)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);
	int err = 0;

	map_table_end_all(process->maps, time_ns);
	for (size_t i = 0; !err && i < count; i++) {
		const struct region region = { regions[i].mapping, { time_ns, TIME_NEVER } };

		if (regions[i].life.until_ns == TIME_NEVER)
			err = addr_spaces_add_region(spaces, process, &region);
	}
	return err;
}

static int inherit(struct addr_spaces *spaces, struct process *child, struct process *parent,
		   uint64_t time_ns)
{
	const struct map_table *table = parent->maps;
	int err = 0;

	/* Only a damaged file has a fork that makes no new process. */
	if (child->maps->id <= table->id || child->has_code)
		return 0;
	if (table->depth == MAP_TABLE_DEPTH && table->nr_living &&
	    table->base.last_fork == FORK_NEVER)
		err = flatten(spaces, parent, time_ns);
	map_table_fork(child->maps, parent->maps, time_ns);
	child->has_code = parent->has_code;
	return err;
}

int addr_spaces_fork(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid, int32_t tid,
		     int32_t parent_pid, int32_t parent_tid)
{
	struct thread *thread;
	struct origin from;
	int err;

	pthread_rwlock_wrlock(&spaces->lock);
	if (pid != parent_pid)
		end_threads(spaces, addr_spaces_process(spaces, pid), NULL, time_ns);
	from = (struct origin){ addr_spaces_process(spaces, parent_pid),
				living_thread(spaces, parent_tid) };
	err = ensure_thread(spaces, time_ns, pid, tid, from, &thread);
	if (!err && from.thread && from.thread != thread)
		set_comm(thread, from.thread->comm);
	if (!err && from.process && from.process != thread->process)
		err = inherit(spaces, thread->process, from.process, time_ns);
	pthread_rwlock_unlock(&spaces->lock);
	return err;
}

int addr_spaces_comm(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid, int32_t tid,
		     const char *comm, bool exec)
{
	struct thread *thread;
	int err;

	pthread_rwlock_wrlock(&spaces->lock);
	err = ensure_thread(spaces, time_ns, pid, tid, (struct origin){ 0 }, &thread);
	if (!err)
		set_comm(thread, comm);
	if (!err && exec) {
		/* A thread that execs takes the main thread's number, and its own gets no exit. */
		end_threads(spaces, thread->process, thread, time_ns);
		map_table_end_all(thread->process->maps, time_ns);
	}
	pthread_rwlock_unlock(&spaces->lock);
	return err;
}

void addr_spaces_exit(struct addr_spaces *spaces, uint64_t time_ns, int32_t tid)
{
	pthread_rwlock_wrlock(&spaces->lock);
	end_thread(spaces, living_thread(spaces, tid), time_ns);
	pthread_rwlock_unlock(&spaces->lock);
}

/* The regions that a new mapping lands on. */
struct overlap {
	const struct region *latest; /* or NULL */
	uint64_t rank;
	uint64_t code_start, code_end; /* around those with code; empty if there are none */
};

static void add_overlap(void *context, const struct map_hit *hit)
{
	const struct region *region = &hit->entry->region;
	struct overlap *overlap = context;

	if (hit->rank > overlap->rank) {
		overlap->rank = hit->rank;
		overlap->latest = region;
	}
	if (region_has_code(region)) {
		overlap->code_start = MIN(overlap->code_start, region->mapping.start);
		overlap->code_end = MAX(overlap->code_end, region->mapping.end);
	}
}

static struct overlap find_overlap(const struct map_table *table, const struct mapping *new)
{
	const struct map_query now = { new->start, new->end, .fork = table->next_fork };
	struct overlap overlap = { .code_start = UINT64_MAX };

	map_table_find(table, &now, add_overlap, &overlap);
	return overlap;
}

/* A JIT compiler makes the same pages executable again and again. */
static bool is_already_mapped(const struct overlap *overlap, const struct mapping *new)
{
	const struct mapping *old = overlap->latest ? &overlap->latest->mapping : NULL;

	return old && same_code(old, new) && old->start <= new->start && old->end >= new->end;
}

static struct image *mixed_image(struct addr_spaces *spaces)
{
	if (!spaces->mixed)
		spaces->mixed = image_absent(
			MIXED_IMAGE_NAME, "the process has too many mappings to tell them apart");
	return spaces->mixed;
}

/*
 * A full table keeps the code that it has, and the process goes on being decoded there.  Returns
 * whether @new is needed all the same, to hide the code that it replaces; it then has none itself.
 */
static bool shed(struct addr_spaces *spaces, struct process *process, const struct overlap *overlap,
		 struct mapping *new)
{
	if (!process->overgrown)
		log_warning("process %d has had more than %d mappings of code, so trace in its "
			    "further ones is not attributed",
			    process->pid, FULL_TABLE);
	process->overgrown = true;
	new->offset = new->start = MIN(new->start, overlap->code_start);
	new->end = MAX(new->end, overlap->code_end);
	new->image = mixed_image(spaces);
	return overlap->code_end && !is_already_mapped(overlap, new);
}

static int map(struct addr_spaces *spaces, struct process *process, struct region *region)
{
	struct map_table *table = process->maps;
	struct mapping *new = &region->mapping;
	const struct overlap overlap = find_overlap(table, new);
	int err;

	if (is_already_mapped(&overlap, new) ||
	    (table->count >= FULL_TABLE && !shed(spaces, process, &overlap, new)))
		return 0;
	map_table_end_within(table, new->start, new->end, region->life.from_ns);
	err = addr_spaces_add_region(spaces, process, region);
	table->nr_unmerged += !region_has_code(region);
	if (table->nr_unmerged >= MAX(MERGE_AFTER, table->count / 2) &&
	    table->count >= MERGE_AFTER) {
		spaces->nr_regions -= table->count;
		map_table_merge(table, mixed_image(spaces));
		spaces->nr_regions += table->count;
	}
	return err;
}

int addr_spaces_map(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid,
		    const struct mapping *mapping)
{
	struct region region = { *mapping, { time_ns, TIME_NEVER } };
	struct thread *thread;
	int err = 0;

	if (mapping->end <= mapping->start)
		return 0;
	/*
	 * A loader first maps a file over the whole range that it will need, and nothing reports
	 * the holes that it then makes.  What is later put there, often the vDSO, must not seem to
	 * replace code.
	 */
	region.mapping.end = mapping->start + image_code_size(mapping->image, mapping->offset,
							      mapping->end - mapping->start);
	pthread_rwlock_wrlock(&spaces->lock);
	if (!addr_spaces_process(spaces, pid))
		err = ensure_thread(spaces, time_ns, pid, pid, (struct origin){ 0 }, &thread);
	if (!err)
		err = map(spaces, addr_spaces_process(spaces, pid), &region);
	pthread_rwlock_unlock(&spaces->lock);
	return err;
}

static struct process *process_at(struct addr_spaces *spaces, int32_t pid,
				  const struct lifetime *life)
{
	struct process *alive = addr_spaces_process(spaces, pid);
	const struct thread *thread;

	if (alive && alive->born_ns <= life->until_ns)
		return alive;
	HASH_FIND_INT(spaces->threads, &pid, thread);
	while (thread && (thread->process->pid != pid || thread->life.from_ns > life->until_ns))
		thread = thread->older;
	return thread ? thread->process : NULL;
}

int addr_spaces_map_during(struct addr_spaces *spaces, uint64_t from_ns, uint64_t until_ns,
			   int32_t pid, const struct mapping *mapping)
{
	const struct region region = { *mapping,
				       { from_ns, MIN(until_ns, TIME_NEVER - 1) },
				       .overlay = true };
	struct process *process;
	int err;

	if (mapping->end <= mapping->start || until_ns < from_ns)
		return 0;
	pthread_rwlock_wrlock(&spaces->lock);
	process = process_at(spaces, pid, &region.life);
	err = process ? addr_spaces_add_region(spaces, process, &region) :
			fail(ESRCH, "there was no process %d", pid);
	pthread_rwlock_unlock(&spaces->lock);
	return err;
}

int addr_spaces_map_fixed(struct addr_spaces *spaces, unsigned int memory,
			  unsigned int security_states, const struct mapping *mapping)
{
	const struct region region = { *mapping, { 0, TIME_NEVER }, memory, security_states };
	int err;

	pthread_rwlock_wrlock(&spaces->lock);
	err = addr_spaces_add_region(spaces, &spaces->fixed, &region);
	pthread_rwlock_unlock(&spaces->lock);
	return err;
}

void addr_spaces_invalidate(struct addr_spaces *spaces, uint64_t from_ns, uint64_t until_ns)
{
	pthread_rwlock_wrlock(&spaces->lock);
	lineage_interrupt(spaces->lineage, spaces->alive, until_ns);
	while (spaces->alive)
		end_threads(spaces, spaces->alive, NULL, from_ns);
	*APPEND(spaces->lost_ranges, spaces->nr_lost_ranges) = (struct lifetime){ from_ns,
										  until_ns };
	pthread_rwlock_unlock(&spaces->lock);
}

int addr_spaces_apply(struct addr_spaces *spaces, const struct record *record,
		      const struct mapping *mapping)
{
	switch (record->kind) {
	case RECORD_FORK:
		return addr_spaces_fork(spaces, record->time_ns, record->pid, record->tid,
					record->parent_pid, record->parent_tid);
	case RECORD_COMM:
	case RECORD_EXEC:
		return addr_spaces_comm(spaces, record->time_ns, record->pid, record->tid,
					record->comm, record->kind == RECORD_EXEC);
	case RECORD_EXIT:
		addr_spaces_exit(spaces, record->time_ns, record->tid);
		return 0;
	case RECORD_MMAP:
		return addr_spaces_map(spaces, record->time_ns, record->pid, mapping);
	case RECORD_LOST:
		addr_spaces_invalidate(spaces, record->time_ns, record->until_ns);
		return 0;
	default:
		return 0;
	}
}

void addr_spaces_set_focus(struct addr_spaces *spaces, int32_t pid)
{
	pthread_rwlock_wrlock(&spaces->lock);
	spaces->focus_pid = pid;
	pthread_rwlock_unlock(&spaces->lock);
}
