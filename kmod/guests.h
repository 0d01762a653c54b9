/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that are traced for a second user of the capture.  See CSMON_CMD_GUESTS. */
#ifndef CSMON_GUESTS_H
#define CSMON_GUESTS_H

#include <linux/sched.h>

#include <csmon.h>

#include "cpu.h"

struct csmon_capture;

struct csmon_guest_request {
	s32 pids[CSMON_MAX_PIDS];
	unsigned int nr_pids;
	s32 reader;
	u32 max_stall_ns;	/* 0 unless they are kept apart */
};

/* Written under csmon_lock, and by forks.  The gate reads it without a lock. */
struct csmon_guests {
	unsigned long *processes;	/* a bit for each PID; NULL until the first request */
	pid_t reader;
	bool apart;
	bool is_in_use;
};

/* Needs csmon_lock. */
int csmon_guests_set(struct csmon_capture *capture, const struct csmon_guest_request *request);
/* Once the gate's probes are detached. */
void csmon_guests_free(struct csmon_guests *guests);

/* What becomes of the filter's @verdict on @task. */
enum csmon_verdict csmon_guests_verdict(const struct csmon_guests *guests,
					const struct task_struct *task, enum csmon_verdict verdict);
void csmon_guests_fork(struct csmon_guests *guests, const struct task_struct *parent,
		       const struct task_struct *child);

#endif
