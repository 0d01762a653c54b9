/* SPDX-License-Identifier: GPL-2.0-only */
/* The task gate: decides, at every context switch and exec, whether the task is to be traced. */
#ifndef CSMON_GATE_H
#define CSMON_GATE_H

#include "config.h"
#include "cpu.h"
#include "guests.h"

#define CSMON_CGROUP_DEPTH 32

struct csmon_gate {
	const struct csmon_config *config;
	struct csmon_cpu *cpus;
	struct pid *opener;
	struct file *programs[CSMON_MAX_PROGRAMS];
	unsigned int nr_programs;
	struct csmon_guests guests;
	struct csmon_recheck *rechecks;	/* one for each CPU, if there are names */

	/* Bitmaps over all possible PIDs, so that the probes need no lock and cannot run out. */
	unsigned long *selected;	/* processes selected by PID, or through their parent */
	unsigned long *renamed;		/* threads that were last renamed to a wanted name */
	unsigned long *toggled;		/* threads not in their initial start/stop state */

	char cgroup_text[CSMON_MAX_CGROUP];
	const char *cgroup[CSMON_CGROUP_DEPTH];
	unsigned int cgroup_depth;
};

/* Attaches the probes.  Close the gate even if this fails.  Neither call touches the hardware. */
int csmon_gate_open(struct csmon_gate *gate, const struct csmon_config *config,
		    struct csmon_cpu *cpus, struct pid *opener, struct csmon_problem *error);
void csmon_gate_close(struct csmon_gate *gate);
/* Selects those of the processes that still exist.  -EINVAL if the gate selects by none. */
int csmon_gate_select(struct csmon_gate *gate, const s32 *ids, unsigned int count);

enum csmon_verdict csmon_gate_verdict(const struct csmon_gate *gate, struct task_struct *task);

/* The saved start/stop filter state of a thread that is not running. */
bool csmon_gate_is_started(const struct csmon_gate *gate, pid_t tid);
void csmon_gate_set_started(struct csmon_gate *gate, pid_t tid, bool started);

#endif
