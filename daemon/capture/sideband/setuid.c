// SPDX-License-Identifier: MIT
#include "capture/sideband/setuid.h"

#include <errno.h>
#include <signal.h>
#include <uthash.h>

#define MAX_EXECS 1024

/* One that is being loaded, or that has been dropped. */
struct setuid_process {
	int32_t pid;
	bool loading; /* it has mapped nothing since its exec */
	bool dropped;
	bool has_exited; /* while loading */
	size_t nr_threads;
	uint64_t time_ns; /* of its latest record */
	uint64_t gone_ns; /* when it was found to be gone, or 0 */
	UT_hash_handle hh;
};

static struct setuid_process *find(const struct setuid_filter *filter, int32_t pid)
{
	struct setuid_process *process;

	HASH_FIND_INT(filter->processes, &pid, process);
	return process;
}

static struct setuid_process *add(struct setuid_filter *filter, const struct record *record)
{
	struct setuid_process *process = xcalloc(1, sizeof(*process));

	process->pid = record->pid;
	process->nr_threads = 1;
	process->time_ns = record->time_ns;
	HASH_ADD_INT(filter->processes, pid, process);
	return process;
}

static void forget(struct setuid_filter *filter, struct setuid_process *process)
{
	if (!process)
		return;
	filter->nr_dropped -= process->dropped;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
	HASH_DEL(filter->processes, process);
	free(process);
}

static void mark_dropped(struct setuid_filter *filter, struct setuid_process *process)
{
	if (!filter->has_spare_rings || process->dropped)
		return;
	process->dropped = true;
	filter->nr_dropped++;
}

static bool admit_fork(struct setuid_filter *filter, const struct record *record, bool from_spare)
{
	struct setuid_process *parent;

	if (record->pid != record->parent_pid)
		forget(filter, find(filter, record->pid));
	parent = find(filter, record->parent_pid);
	if (!from_spare || !parent || !parent->dropped)
		return !from_spare;
	if (record->pid == record->parent_pid)
		parent->nr_threads++;
	else
		mark_dropped(filter, add(filter, record));
	return true;
}

static bool admit_exit(struct setuid_filter *filter, struct setuid_process *process,
		       const struct record *record)
{
	if (process->loading && record->tid == record->pid) {
		process->has_exited = true;
		mark_dropped(filter, process);
		return false;
	}
	if (!process->loading && !--process->nr_threads)
		forget(filter, process);
	return true;
}

static void end_loading(struct setuid_filter *filter, struct setuid_process *process)
{
	const struct record exec = { .kind = RECORD_EXEC,
				     .pid = process->pid,
				     .tid = process->pid,
				     .time_ns = process->time_ns };

	if (process->has_exited && filter->execs.count < MAX_EXECS)
		record_list_add(&filter->execs, &exec);
	process->loading = process->has_exited = false;
	if (!process->dropped)
		forget(filter, process);
}

bool setuid_admit(struct setuid_filter *filter, const struct record *record, bool from_spare)
{
	struct setuid_process *process = find(filter, record->pid);

	if (record->kind == RECORD_FORK)
		return admit_fork(filter, record, from_spare);
	if (from_spare && (!process || !process->dropped))
		return false;
	if (record->kind == RECORD_EXEC) {
		process = process ?: add(filter, record);
		process->loading = true;
		process->nr_threads = 1;
	}
	if (!process)
		return true;
	process->time_ns = record->time_ns;
	if (record->kind == RECORD_EXIT)
		return admit_exit(filter, process, record);
	if (record->kind == RECORD_MMAP && process->loading)
		end_loading(filter, process);
	return true;
}

/* This also forgets those whose last records were lost. */
bool setuid_take_exit(struct setuid_filter *filter, uint64_t time_ns, struct record *exit)
{
	struct setuid_process *process, *next;

	HASH_ITER(hh, filter->processes, process, next) {
		bool has_exited = process->has_exited;

		if (!process->gone_ns && kill(process->pid, 0) && errno == ESRCH)
			process->gone_ns = now_ns();
		if (!process->gone_ns || process->gone_ns > time_ns)
			continue;
		*exit = (struct record){ .kind = RECORD_EXIT,
					 .pid = process->pid,
					 .tid = process->pid,
					 .time_ns = time_ns };
		forget(filter, process);
		if (has_exited)
			return true;
	}
	return false;
}

void setuid_clear(struct setuid_filter *filter)
{
	while (filter->processes)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): uthash's list is consistent */
		forget(filter, filter->processes);
	record_list_clear(&filter->execs);
}
