// SPDX-License-Identifier: MIT
#include "capture/perf/tasks.h"

#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "process/cgroup.h"
#include "process/procfs.h"

#define MAX_PASSES 16

static int attach_thread(void *context, int32_t tid)
{
	struct perf_tasks *tasks = context;

	for (size_t i = 0; i < tasks->nr_pcpus; i++) {
		int attached = perf_cpu_attach(&tasks->pcpus[i], tid, tasks->running);

		if (attached < 0)
			return attached;
		tasks->nr_attached += attached;
	}
	return 0;
}

/* A thread that has no event yet may start another, so look until none is new. */
static int attach_process(struct perf_tasks *tasks, int32_t pid)
{
	size_t before = SIZE_MAX;
	int err = 0;

	if (pid == getpid())
		return 0;
	for (int pass = 0; !err && before != tasks->nr_attached && pass < MAX_PASSES; pass++) {
		before = tasks->nr_attached;
		err = proc_each_thread(pid, attach_thread, tasks);
	}
	return err;
}

/* Joins the whole process if @tid is its main thread, and else that thread alone. */
static int attach_task(struct perf_tasks *tasks, int32_t pid, int32_t tid)
{
	return pid == tid || pid == getpid() ? attach_process(tasks, pid) :
					       attach_thread(tasks, tid);
}

struct named_scan {
	struct perf_tasks *tasks;
	int32_t pid;
};

static int attach_thread_if_named(void *context, int32_t tid)
{
	const struct named_scan *scan = context;
	CLEANUP(free) char *name = file_first_line("/proc/%d/task/%d/comm", scan->pid, tid);
	char comm[COMM_SIZE];

	comm_set(comm, name ?: "");
	if (!selector_has_comm(&scan->tasks->named, comm))
		return 0;
	return attach_task(scan->tasks, scan->pid, tid);
}

static bool is_in_cgroup(const struct perf_tasks *tasks, int32_t pid)
{
	return *tasks->named.cgroup && cgroup_has_process(tasks->named.cgroup, pid);
}

static int attach_if_named(void *context, int32_t pid)
{
	struct named_scan scan = { context, pid };

	if (is_in_cgroup(scan.tasks, pid))
		return attach_process(scan.tasks, pid);
	return *scan.tasks->named.comm ? proc_each_thread(pid, attach_thread_if_named, &scan) : 0;
}

/* 1 if it had to be opened. */
static int listen_to_cpu(struct perf_tasks *tasks, int cpu)
{
	struct perf_ring *ring = &tasks->names[cpu];
	int err;

	if (perf_ring_alive(ring, false))
		return 0;
	perf_ring_close(ring);
	err = perf_sideband_open(ring, cpu, 0);
	if (err)
		return err == -ENODEV ? 0 : err;
	if (epoll_ctl(tasks->epoll, EPOLL_CTL_ADD, ring->fd,
		      &(struct epoll_event){ .events = EPOLLIN | EPOLLET }))
		return fail_errno("cannot wait for new processes: %m");
	return 1;
}

int perf_tasks_select(struct perf_tasks *tasks, const int32_t *pids, size_t count)
{
	int err = 0;

	for (size_t i = 0; !err && i < count; i++)
		err = attach_process(tasks, pids[i]);
	return err;
}

int perf_tasks_open(struct perf_tasks *tasks, const struct source_request *request)
{
	int err = perf_tasks_select(tasks, request->pids, request->nr_pids);

	if (err || (!request->comm && !request->cgroup))
		return err;
	err = selector_set_comm(&tasks->named, request->comm ?: "");
	if (err)
		return err;
	snprintf(tasks->named.cgroup, sizeof(tasks->named.cgroup), "%s", request->cgroup ?: "");
	while (tasks->nr_names < (size_t)sysconf(_SC_NPROCESSORS_CONF))
		APPEND(tasks->names, tasks->nr_names)->fd = -1;
	return MIN(perf_tasks_follow(tasks, true), 0);
}

/* A process that has ended has no program, even before its parent has waited for it. */
static bool has_ended(int32_t pid)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/exe", pid);
	char first;

	return readlink(path, &first, sizeof(first)) < 0;
}

/* 1 if the oldest record is of a process that has the name, and was not traced when it took it. */
static int take_record(struct perf_tasks *tasks, struct perf_ring *ring)
{
	CLEANUP(record_put) struct record record = { 0 };
	size_t before = tasks->nr_attached;
	uint8_t bytes[PERF_SIDEBAND_SIZE];
	struct perf_record raw;
	int err;

	if (!perf_ring_read(ring, bytes, sizeof(bytes), &raw) ||
	    !perf_sideband_parse(&raw, &record))
		return 0;
	if (record.kind != RECORD_COMM && record.kind != RECORD_EXEC)
		return 0;
	if (!selector_has_comm(&tasks->named, record.comm) &&
	    (record.pid != record.tid || !is_in_cgroup(tasks, record.pid)))
		return 0;
	err = attach_task(tasks, record.pid, record.tid);
	if (err)
		return err;
	/* A process that has ended already may have run untraced. */
	return tasks->nr_attached != before || has_ended(record.tid);
}

int perf_tasks_follow(struct perf_tasks *tasks, bool thorough)
{
	uint64_t until_ns = now_ns();
	bool missed_records = false;
	int late = 0, result;
	size_t before;

	for (size_t cpu = 0; cpu < tasks->nr_names; cpu++) {
		missed_records |= perf_ring_nearly_full(&tasks->names[cpu], PERF_SIDEBAND_SIZE);
		while (perf_ring_peek(&tasks->names[cpu]) <= until_ns) {
			result = take_record(tasks, &tasks->names[cpu]);
			if (result < 0)
				return result;
			late += result;
		}
		result = thorough ? listen_to_cpu(tasks, (int)cpu) : 0;
		if (result < 0)
			return result;
		missed_records |= result;
	}
	if (missed_records)
		return proc_each_process(attach_if_named, tasks) ?: late + 1;
	if (!thorough || !*tasks->named.cgroup)
		return late;
	/* No record says that a process has moved into a cgroup. */
	before = tasks->nr_attached;
	return proc_each_process(attach_if_named, tasks) ?: late + (tasks->nr_attached != before);
}

void perf_tasks_close(struct perf_tasks *tasks)
{
	while (tasks->nr_names)
		perf_ring_close(&tasks->names[--tasks->nr_names]);
	free(TAKE(tasks->names));
}

int perf_tasks_rejoin(struct perf_tasks *tasks, int32_t pid)
{
	size_t before = tasks->nr_attached;
	int err = attach_process(tasks, pid);

	return err ?: tasks->nr_attached != before || has_ended(pid);
}
