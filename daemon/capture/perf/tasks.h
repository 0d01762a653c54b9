/* SPDX-License-Identifier: MIT */
/* Gives every thread of the processes that a request picks an event on each CPU. */
#ifndef CSMON_CAPTURE_PERF_TASKS_H
#define CSMON_CAPTURE_PERF_TASKS_H

#include "perf/sideband.h"
#include "capture/perf/cpu.h"
#include "capture/source.h"

/* Starts as zeros after @epoll. */
struct perf_tasks {
	struct perf_cpu *pcpus;
	size_t nr_pcpus;
	int epoll; /* becomes readable when perf_tasks_follow() has work to do */

	bool running; /* new events start at once */
	struct task_selector named; /* the processes to join when they appear */
	struct perf_ring *names; /* one for each CPU, while there is a name or cgroup to look for */
	size_t nr_names;
	size_t nr_attached;
};

/* Joins these processes, unless they have ended. */
int perf_tasks_select(struct perf_tasks *tasks, const int32_t *pids, size_t count);
int perf_tasks_open(struct perf_tasks *tasks, const struct source_request *request);
/*
 * Joins the processes that have taken the name since the last call.  Returns how many there were:
 * each ran for a moment untraced.  With @thorough it also reopens the rings of CPUs that were
 * offline, and looks for processes that have moved into the cgroup.
 */
int perf_tasks_follow(struct perf_tasks *tasks, bool thorough);
void perf_tasks_close(struct perf_tasks *tasks);
/* As rejoin() of struct source_ops. */
int perf_tasks_rejoin(struct perf_tasks *tasks, int32_t pid);

#endif
