/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Scheduling events, in a ring for each CPU that the reader maps.  The probes take no lock, start
 * no timer and wake nobody: the capture's tick looks at the rings from outside.
 */
#ifndef CSMON_SCHED_H
#define CSMON_SCHED_H

#include "error.h"

struct csmon_sched {
	void *map;			/* NULL if no events were asked for */
	struct csmon_sched_cpu *cpus;
	bool wants_reader;		/* set by the tick, and cleared by the reader */
	/* By ID: tasks that were preempted in a read() in which they had not slept. */
	pid_t preempted_readers[256];
};

/* The memory that csmon_sched_open() takes, which is also the size of the mapping. */
u64 csmon_sched_size(void);

/* Attaches the probes.  Close it even if this fails. */
int csmon_sched_open(struct csmon_sched *sched, struct csmon_problem *error);
void csmon_sched_close(struct csmon_sched *sched);
void csmon_sched_describe(struct csmon_sched_layout *layout, u64 map_offset);
int csmon_sched_map(const struct csmon_sched *sched, struct vm_area_struct *vma);

/* Events are recorded from now until the close.  These two need csmon_lock. */
void csmon_sched_start(struct csmon_sched *sched);
/* Whether, since the last call, a ring has filled too fast to be read only at each chunk. */
bool csmon_sched_is_busy(struct csmon_sched *sched, unsigned int elapsed_ms);

#endif
