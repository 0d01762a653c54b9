/* SPDX-License-Identifier: MIT */
/* Shared by the two halves of the perf source: setup.c opens it, and source.c runs it. */
#ifndef CSMON_CAPTURE_PERF_SOURCE_H
#define CSMON_CAPTURE_PERF_SOURCE_H

#include "capture/perf/pmu.h"
#include "capture/perf/queue.h"
#include "capture/perf/sched.h"
#include "capture/perf/tasks.h"

struct perf_source {
	struct source source; /* its descriptor is an epoll set of all those below */
	struct perf_event_kind kind;
	char *filter;
	struct perf_units units;
	struct perf_cpu *pcpus; /* one for each unit */
	size_t nr_pcpus;
	struct perf_tasks tasks;
	struct perf_queue queue;
	struct perf_sched sched;

	struct untraced_cpu *untraced;
	size_t nr_untraced;
	size_t nr_never_traced; /* the rest of that list are offline for now */
	cpu_set_t affinity; /* to give back to this process; empty if it was not confined */
	int powered; /* keeps idle cores powered, unless it is negative */

	int timer;
	int ready; /* readable while there are chunks or batches to read */
	bool running, ended, reenabled;
	uint64_t period_ns, drained_ns, checked_ns;
};

extern const struct source_ops perf_source_ops;

/* Adds @fd to the source's epoll set. */
int perf_source_watch(struct perf_source *perf, int fd, uint32_t events);
/* Opens a CPU's events, and adds their ring to that set. */
int perf_source_open_cpu(struct perf_source *perf, struct perf_cpu *pcpu);
void perf_source_untraced(struct perf_source *perf, int cpu, const char *reason);
/* Confines every thread of this process. */
int perf_source_confine(const cpu_set_t *cpus);

#endif
