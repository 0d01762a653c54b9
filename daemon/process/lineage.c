// SPDX-License-Identifier: MIT
#include "process/lineage.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process/cgroup.h"
#include "process/own.h"
#include "process/procfs.h"

/* Each PID and name has a slot, and a bit in struct reasons.  There is room for two filters. */
#define SLOTS 64
#define BIT(slot) ((uint64_t)1 << (slot))
#define MAX_GENERATIONS 1024

_Static_assert(2 * SELECTOR_MAX_PIDS <= SLOTS, "the PIDs of two filters fit");
_Static_assert(2 * COMM_LIST_MAX <= SLOTS, "the names of two filters fit");

struct lineage {
	struct task_selector filter;
	int32_t pids[SLOTS];
	char names[SLOTS][COMM_SIZE];
	struct reasons current; /* the slots of ->filter */
	struct reasons in_use; /* with those of the filter before it */
	uint64_t found_pids;

	/* The processes from before the latest loss of side-band, by PID. */
	struct survivor {
		int32_t pid;
		struct reasons reasons;
	} * survivors;
	size_t nr_survivors;
	uint64_t lost_until_ns;
};

static uint64_t pid_slot(const struct lineage *lineage, int32_t pid)
{
	for (uint64_t left = lineage->in_use.pids; left; left &= left - 1) {
		if (lineage->pids[__builtin_ctzll(left)] == pid)
			return left & -left;
	}
	return 0;
}

static uint64_t name_slot(const struct lineage *lineage, const char *comm)
{
	for (uint64_t left = lineage->in_use.names; left; left &= left - 1) {
		if (!strcmp(lineage->names[__builtin_ctzll(left)], comm))
			return left & -left;
	}
	return 0;
}

static uint64_t add_pid(struct lineage *lineage, int32_t pid)
{
	uint64_t known = pid_slot(lineage, pid);
	int slot;

	if (known)
		return known;
	slot = __builtin_ctzll(~lineage->in_use.pids);
	lineage->pids[slot] = pid;
	lineage->in_use.pids |= BIT(slot);
	return BIT(slot);
}

static uint64_t add_name(struct lineage *lineage, const char *comm)
{
	uint64_t known = name_slot(lineage, comm);
	int slot;

	if (known)
		return known;
	slot = __builtin_ctzll(~lineage->in_use.names);
	snprintf(lineage->names[slot], COMM_SIZE, "%s", comm);
	lineage->in_use.names |= BIT(slot);
	return BIT(slot);
}

/* Only the first user of a number is meant, which may be any thread of the process. */
static void find_pid(struct lineage *lineage, struct thread *thread)
{
	uint64_t slot = pid_slot(lineage, thread->tid) & ~lineage->found_pids;

	lineage->found_pids |= slot;
	thread->process->reasons.pids |= slot;
}

/* Those of the present filter, and those of the one before that @filter brings back. */
static struct reasons slots_to_keep(const struct lineage *lineage,
				    const struct task_selector *filter)
{
	struct reasons kept = lineage->current;

	for (size_t i = 0; i < filter->nr_pids; i++)
		kept.pids |= pid_slot(lineage, filter->pids[i]);
	for (int slot = 0; slot < SLOTS; slot++) {
		if (selector_has_comm(filter, lineage->names[slot]))
			kept.names |= BIT(slot) & lineage->in_use.names;
	}
	return kept;
}

static void change_slots(struct addr_spaces *spaces, const struct task_selector *filter)
{
	struct lineage *lineage = spaces->lineage;
	CLEANUP(free) char *names = xstrdup(filter->comm);
	const struct reasons kept = slots_to_keep(lineage, filter);
	char *state;

	lineage->in_use = kept;
	lineage->found_pids &= kept.pids;
	lineage->current = (struct reasons){ 0 };
	lineage->nr_survivors = 0;
	for (size_t i = 0; i < filter->nr_pids; i++)
		lineage->current.pids |= add_pid(lineage, filter->pids[i]);
	for (char *name = strtok_r(names, "\n", &state); name; name = strtok_r(NULL, "\n", &state))
		lineage->current.names |= add_name(lineage, name);
	for (struct process *p = spaces->processes; p; p = p->next) {
		p->reasons.pids &= kept.pids;
		p->reasons.names &= kept.names;
		for (struct thread *t = p->threads; t; t = t->next) {
			if (t->life.until_ns == TIME_NEVER)
				find_pid(lineage, t);
		}
	}
}

bool addr_spaces_follow(struct addr_spaces *spaces, const struct task_selector *filter)
{
	const struct task_selector *old;
	bool had_one = spaces->lineage;

	pthread_rwlock_wrlock(&spaces->lock);
	if (!had_one)
		spaces->lineage = xcalloc(1, sizeof(*spaces->lineage));
	old = &spaces->lineage->filter;
	if (old->nr_pids != filter->nr_pids || strcmp(old->comm, filter->comm) != 0 ||
	    memcmp(old->pids, filter->pids, filter->nr_pids * sizeof(*old->pids)) != 0)
		change_slots(spaces, filter);
	for (struct process *p = spaces->processes; p; p = p->next)
		p->reasons.outsider &= !strcmp(old->cgroup, filter->cgroup);
	spaces->lineage->filter = *filter;
	pthread_rwlock_unlock(&spaces->lock);
	return had_one;
}

bool addr_spaces_followed(struct addr_spaces *spaces, int32_t pid)
{
	return spaces->lineage && (pid_slot(spaces->lineage, pid) & spaces->lineage->found_pids);
}

static bool is_selected(const struct lineage *lineage, const struct process *process)
{
	return (process->reasons.pids & lineage->current.pids) ||
	       (process->reasons.names & lineage->current.names);
}

bool process_is_selected(const struct addr_spaces *spaces, const struct process *process)
{
	return spaces->lineage && is_selected(spaces->lineage, process);
}

bool lineage_chooses(const struct lineage *lineage, const struct thread *thread)
{
	if (!lineage || selector_is_empty(&lineage->filter))
		return true;
	return thread && (is_selected(lineage, thread->process) ||
			  selector_has_comm(&lineage->filter, thread->comm) ||
			  selector_has_comm(&lineage->filter, thread->process->comm));
}

/* A process that /proc no longer shows may have been in the cgroup. */
static bool proc_agrees(const char *cgroup, int32_t pid, bool chosen)
{
	if (!chosen && *cgroup)
		chosen = cgroup_has_process(cgroup, pid) || !proc_thread_pid(pid);
	return chosen && pid != getpid() && !runs_own_program(pid);
}

bool process_is_chosen(const struct addr_spaces *spaces, const struct process *process)
{
	bool chosen = false;

	if (!spaces->lineage)
		return true;
	for (const struct thread *t = process->threads; t && !chosen; t = t->next)
		chosen = lineage_chooses(spaces->lineage, t);
	return proc_agrees(spaces->lineage->filter.cgroup, process->pid, chosen);
}

bool addr_spaces_chooses(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns)
{
	CLEANUP(free) char *cgroup = NULL;
	struct thread_info thread;

	pthread_rwlock_rdlock(&spaces->lock);
	if (spaces->lineage)
		cgroup = xstrdup(spaces->lineage->filter.cgroup);
	pthread_rwlock_unlock(&spaces->lock);
	addr_spaces_peek_thread(spaces, tid, time_ns, &thread);
	return !cgroup ||
	       proc_agrees(cgroup, thread.pid == TID_UNKNOWN ? tid : thread.pid, thread.chosen);
}

void addr_spaces_add_guest(struct addr_spaces *spaces, int32_t pid)
{
	struct process *process = addr_spaces_process(spaces, pid);

	if (!process || addr_spaces_chooses(spaces, pid, now_ns()))
		return;
	pthread_rwlock_wrlock(&spaces->lock);
	process->reasons.outsider = true;
	pthread_rwlock_unlock(&spaces->lock);
}

static int by_pid(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

void lineage_interrupt(struct lineage *lineage, const struct process *alive, uint64_t until_ns)
{
	if (!lineage || !alive || (!lineage->in_use.pids && !lineage->in_use.names))
		return;
	lineage->nr_survivors = 0;
	for (const struct process *p = alive; p; p = p->hh.next)
		*APPEND(lineage->survivors,
			lineage->nr_survivors) = (struct survivor){ p->pid, p->reasons };
	qsort(lineage->survivors, lineage->nr_survivors, sizeof(*lineage->survivors), by_pid);
	lineage->lost_until_ns = until_ns;
}

static uint64_t name_slot_now(const struct lineage *lineage, int32_t pid)
{
	char comm[COMM_SIZE];

	proc_comm(pid, pid, comm);
	return name_slot(lineage, comm);
}

/* It was known before the loss, or else /proc says which of those it descends from. */
static struct reasons recover(const struct lineage *lineage, int32_t pid)
{
	uint64_t names = 0;

	for (int i = 0; pid > 0 && i < MAX_GENERATIONS; i++) {
		const struct survivor *known = bsearch(
			&pid, lineage->survivors, lineage->nr_survivors, sizeof(*known), by_pid);

		if (known)
			return (struct reasons){ known->reasons.pids,
						 known->reasons.names | names };
		pid = proc_parent(pid);
		names |= name_slot_now(lineage, pid);
	}
	return (struct reasons){ 0, names };
}

void lineage_add(struct lineage *lineage, struct thread *thread, const struct process *from,
		 const struct thread *parent)
{
	struct process *process = thread->process;

	if (!lineage)
		return;
	if (process->threads == thread && from) {
		process->reasons = from->reasons;
		process->reasons.names |= name_slot(lineage, from->comm) |
					  (parent ? name_slot(lineage, parent->comm) : 0);
	} else if (process->threads == thread && lineage->nr_survivors &&
		   process->born_ns <= lineage->lost_until_ns) {
		process->reasons = recover(lineage, process->pid);
	}
	find_pid(lineage, thread);
}

struct lineage *lineage_copy(const struct lineage *lineage)
{
	struct lineage *copy = lineage ? xcalloc(1, sizeof(*copy)) : NULL;

	if (copy)
		memcpy(copy, lineage, offsetof(struct lineage, survivors));
	return copy;
}

void lineage_free(struct lineage *lineage)
{
	if (lineage)
		free(lineage->survivors);
	free(lineage);
}

struct addr_spaces *addr_spaces_new_after(struct addr_spaces *old)
{
	struct addr_spaces *spaces = addr_spaces_new();

	spaces->lineage = lineage_copy(old->lineage);
	lineage_interrupt(spaces->lineage, old->alive, 0);
	return spaces;
}
