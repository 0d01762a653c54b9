// SPDX-License-Identifier: MIT
/* Looks up the mapping at an address, and the thread with an ID. */
#include "process/process.h"

#include <stdio.h>

#include "process/jit/attach.h"
#include "process/lineage.h"

struct search {
	const struct exec_context *exec;
	uint64_t address;
	uint64_t start, end; /* the addresses around it that have the same answer */
	struct region *found;
	int32_t pid;
	bool python;
	bool ambiguous;
	struct jit_code *jit; /* of the process in which it was found */
	bool several; /* it may have run in more than one process or program */

	/* Of the process that is being searched. */
	struct process *process;
	struct map_hit oldest; /* of the regions at the address that count; of rank 0 if none */
	bool is_floor; /* that one was there from the start, so it hides all before it */
};

static bool during(const struct lifetime *life, const struct exec_context *exec)
{
	return life->from_ns <= exec->until_ns && life->until_ns >= exec->from_ns;
}

/* Narrows the answer's extent by @region, and says whether that holds the address. */
static bool narrow(struct search *search, const struct region *region)
{
	const struct mapping *m = &region->mapping;

	if (m->end <= search->address) {
		search->start = MAX(search->start, m->end);
		return false;
	}
	if (m->start > search->address) {
		search->end = MIN(search->end, m->start);
		return false;
	}
	search->start = MAX(search->start, m->start);
	search->end = MIN(search->end, m->end);
	return true;
}

static bool has_python(const struct jit_code *jit)
{
	return __atomic_load_n(&jit->python, __ATOMIC_RELAXED);
}

/* At any time, so that the interpreter's start-up is folded too. */
static bool runs_python(const struct process *process)
{
	for (size_t i = 0; i < process->nr_jit; i++) {
		if (has_python(process->jit[i]))
			return true;
	}
	return false;
}

static void mark(bool *used)
{
	__atomic_store_n(used, true, __ATOMIC_RELAXED);
}

static void visit_regions(struct search *search, uint64_t start, uint64_t end, map_visitor visit)
{
	const struct map_query query = { start,
					 end,
					 { search->exec->from_ns, search->exec->until_ns } };

	map_table_find(search->process->maps, &query, visit, search);
}

static void note_oldest(void *context, const struct map_hit *hit)
{
	struct search *search = context;
	bool is_floor = hit->life.from_ns <= search->exec->from_ns &&
			!(hit->entry->region.overlay &&
			  hit->life.until_ns < search->exec->until_ns);
	bool is_later = hit->rank > search->oldest.rank;

	if (is_floor ? !search->is_floor || is_later :
		       !search->is_floor && (!search->oldest.rank || !is_later)) {
		search->oldest = *hit;
		search->is_floor = is_floor;
	}
}

static void find_oldest(struct search *search, struct process *process)
{
	search->process = process;
	search->oldest.rank = 0;
	search->is_floor = false;
	visit_regions(search, search->address, search->address + 1, note_oldest);
}

/* The first pass finds one answer, which bounds the addresses that the second must look at. */
static void find_in(struct search *search, struct process *process)
{
	find_oldest(search, process);
	if (!search->oldest.rank)
		return;
	if (search->found &&
	    !same_code(&search->found->mapping, &search->oldest.entry->region.mapping))
		search->ambiguous = true;
	search->several |= search->found && search->pid != process->pid;
	if (unlikely(process->nr_jit)) {
		search->jit = process_jit(process, search->exec, &search->several);
		search->python = runs_python(process);
	}
	search->found = &search->oldest.entry->region;
	search->pid = process->pid;
	narrow(search, search->found);
	mark(&process->used);
}

static void compare_region(void *context, const struct map_hit *hit)
{
	const struct region *region = &hit->entry->region;
	struct search *search = context;

	if (search->is_floor && hit->rank < search->oldest.rank)
		return;
	if (narrow(search, region) && !same_code(&search->found->mapping, &region->mapping))
		search->ambiguous = true;
}

static void compare_in(struct search *search, struct process *process)
{
	if (search->process != process)
		find_oldest(search, process);
	visit_regions(search, search->start, search->end, compare_region);
}

static void search_fixed(struct search *search, struct map_table *fixed, bool own)
{
	const struct exec_context *exec = search->exec;

	for (size_t i = 0; !search->found && i < fixed->count; i++) {
		struct region *region = &fixed->entries[i].region;

		if ((region->memory == exec->memory || region->memory == MEMORY_OF_ALL) == own &&
		    (region->security_states & (exec->security_state ?: SECURITY_ANY)) &&
		    narrow(search, region))
			search->found = region;
	}
}

/* Each process that the thread may belong to. */
static void each_candidate(struct search *search, struct addr_spaces *spaces,
			   void (*pass)(struct search *search, struct process *process))
{
	const struct exec_context *exec = search->exec;
	struct thread *thread;

	if (exec->tid == TID_UNKNOWN) {
		for (struct process *p = spaces->processes; p && !search->ambiguous; p = p->next)
			pass(search, p);
		return;
	}
	HASH_FIND_INT(spaces->threads, &exec->tid, thread);
	for (; thread; thread = thread->older) {
		if (during(&thread->life, exec))
			pass(search, thread->process);
	}
}

static void search_processes(struct search *search, struct addr_spaces *spaces)
{
	find_in(search, &spaces->kernel);
	if (!search->found) {
		const struct lifetime span = { search->exec->from_ns, search->exec->until_ns };

		search->ambiguous |= sideband_lost_in(spaces, &span);
		each_candidate(search, spaces, find_in);
		if (!search->found)
			return;
		each_candidate(search, spaces, compare_in);
	}
	compare_in(search, &spaces->kernel);
}

/* Where JIT code may lie over the mapping, *@jit gets a reference to it. */
static ALWAYS_INLINE enum lookup find_mapping(struct addr_spaces *spaces,
					      const struct exec_context *exec, uint64_t address,
					      struct mapping *mapping, struct jit_code **jit)
{
	struct search search = { .exec = exec, .address = address, .end = UINT64_MAX };

	pthread_rwlock_rdlock(&spaces->lock);
	if (exec->memory) {
		search_fixed(&search, spaces->fixed.maps, true);
		search_fixed(&search, spaces->fixed.maps, false);
	} else {
		search_processes(&search, spaces);
	}
	if (unlikely(search.jit) && !search.ambiguous &&
	    image_may_hold_jit(search.found->mapping.image)) {
		search.ambiguous = search.several;
		*jit = search.several ? NULL : jit_code_get(search.jit);
	}
	if (search.found && !search.ambiguous) {
		const struct mapping *whole = &search.found->mapping;

		mark(&search.found->used);
		*mapping = (struct mapping){
			.start = search.start,
			.end = search.end,
			.offset = whole->offset + (search.start - whole->start),
			.image = image_get(whole->image),
			.group = search.pid == spaces->focus_pid ? search.pid : 0,
			.python = search.python,
		};
	}
	pthread_rwlock_unlock(&spaces->lock);
	return search.ambiguous ? LOOKUP_AMBIGUOUS : search.found ? LOOKUP_FOUND : LOOKUP_UNMAPPED;
}

static enum lookup find_code(struct addr_spaces *spaces, const struct exec_context *exec,
			     uint64_t address, bool entered, struct mapping *mapping)
{
	CLEANUP(jit_code_put) struct jit_code *jit = NULL;
	enum lookup lookup = find_mapping(spaces, exec, address, mapping, &jit);

	if (likely(!jit))
		return lookup;
	lookup = jit_code_find(jit, exec, address, entered, mapping);
	mapping->python = has_python(jit);
	return lookup;
}

enum lookup addr_spaces_enter(struct addr_spaces *spaces, const struct exec_context *exec,
			      uint64_t address, struct mapping *mapping)
{
	return find_code(spaces, exec, address, true, mapping);
}

enum lookup addr_spaces_find(struct addr_spaces *spaces, const struct exec_context *exec,
			     uint64_t address, struct mapping *mapping)
{
	enum lookup lookup = find_code(spaces, exec, address, false, mapping);

	if (lookup == LOOKUP_FOUND) {
		CLEANUP(image_put) struct image *found = mapping->image;

		mapping->image = image_get(image_original(found));
	}
	return lookup;
}

void addr_spaces_distrust(struct addr_spaces *spaces, const struct exec_context *exec,
			  uint64_t address)
{
	CLEANUP(jit_code_put) struct jit_code *jit = NULL;
	struct mapping mapping = { 0 };

	find_mapping(spaces, exec, address, &mapping, &jit);
	image_put(mapping.image);
	if (jit)
		jit_code_distrust(jit, exec, address);
}

bool addr_spaces_lost_during(struct addr_spaces *spaces, const struct exec_context *exec)
{
	const struct lifetime span = { exec->from_ns, exec->until_ns };
	bool lost;

	pthread_rwlock_rdlock(&spaces->lock);
	lost = sideband_lost_in(spaces, &span);
	pthread_rwlock_unlock(&spaces->lock);
	return lost;
}

bool addr_spaces_have_jit(const struct addr_spaces *spaces)
{
	return __atomic_load_n(&spaces->has_jit, __ATOMIC_RELAXED);
}

bool addr_spaces_have_kernel(struct addr_spaces *spaces)
{
	bool any;

	pthread_rwlock_rdlock(&spaces->lock);
	any = spaces->kernel.maps->count;
	pthread_rwlock_unlock(&spaces->lock);
	return any;
}

static uint64_t distance(const struct lifetime *life, uint64_t time_ns)
{
	if (time_ns < life->from_ns)
		return life->from_ns - time_ns;
	return time_ns > life->until_ns ? time_ns - life->until_ns : 0;
}

static void describe(const struct addr_spaces *spaces, const struct thread *thread,
		     struct thread_info *info)
{
	info->chosen = lineage_chooses(spaces->lineage, thread);
	info->outsider = thread->process->reasons.outsider && !info->chosen;
	info->pid = thread->process->pid;
	info->tid = thread->tid;
	info->born_ns = thread->life.from_ns;
	info->process_born_ns = thread->process->born_ns;
	memcpy(info->comm, thread->comm, COMM_SIZE);
	memcpy(info->process_comm, thread->process->comm, COMM_SIZE);
}

void addr_spaces_each_thread(struct addr_spaces *spaces, int32_t pid,
			     void (*visit)(void *context, const struct thread_info *thread,
					   uint64_t exit_ns),
			     void *context)
{
	const struct process *process;
	const struct thread *thread;
	struct thread_info info;

	pthread_rwlock_rdlock(&spaces->lock);
	HASH_FIND_INT(spaces->alive, &pid, process);
	thread = !pid ? spaces->threads : process ? process->threads : NULL;
	for (; thread; thread = pid ? thread->next : thread->hh.next) {
		describe(spaces, thread, &info);
		if (!pid || thread->life.until_ns == TIME_NEVER)
			visit(context, &info, thread->life.until_ns);
	}
	pthread_rwlock_unlock(&spaces->lock);
}

static struct thread *nearest_thread(const struct addr_spaces *spaces, int32_t tid,
				     uint64_t time_ns)
{
	struct thread *best;

	HASH_FIND_INT(spaces->threads, &tid, best);
	for (struct thread *t = best; t; t = t->older) {
		if (distance(&t->life, time_ns) < distance(&best->life, time_ns))
			best = t;
	}
	return best;
}

bool addr_spaces_runs_python(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns)
{
	const struct thread *thread;
	bool python;

	if (!addr_spaces_have_jit(spaces))
		return false;
	pthread_rwlock_rdlock(&spaces->lock);
	thread = nearest_thread(spaces, tid, time_ns);
	python = thread && runs_python(thread->process);
	pthread_rwlock_unlock(&spaces->lock);
	return python;
}

static void find_thread(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns, bool is_use,
			struct thread_info *info)
{
	struct thread *best;
	bool has_kernel;

	pthread_rwlock_rdlock(&spaces->lock);
	*info = (struct thread_info){ .pid = TID_UNKNOWN,
				      .tid = tid,
				      .chosen = lineage_chooses(spaces->lineage, NULL) };
	best = nearest_thread(spaces, tid, time_ns);
	if (best)
		describe(spaces, best, info);
	if (best && is_use)
		mark(&best->process->used);
	has_kernel = spaces->kernel.maps->count;
	pthread_rwlock_unlock(&spaces->lock);
	/* Linux's idle tasks all have the number 0, and are in no list of processes. */
	if (!*info->comm)
		snprintf(info->comm, COMM_SIZE, "%s", tid || !has_kernel ? "[unknown]" : "[idle]");
	if (!*info->process_comm)
		memcpy(info->process_comm, info->comm, COMM_SIZE);
}

void addr_spaces_thread(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns,
			struct thread_info *info)
{
	find_thread(spaces, tid, time_ns, true, info);
}

void addr_spaces_peek_thread(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns,
			     struct thread_info *info)
{
	find_thread(spaces, tid, time_ns, false, info);
}
