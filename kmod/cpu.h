/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Per-CPU tracing: applies the gate's verdicts, and polls the sink while traced code runs.
 *
 * Once a capture has started, only the CPU itself changes its struct csmon_cpu, with interrupts
 * off, unless a field says otherwise.  The functions that take one must be called on that CPU with
 * interrupts off, unless noted.
 */
#ifndef CSMON_CPU_H
#define CSMON_CPU_H

#include <linux/hrtimer.h>
#include <linux/smp.h>

#include "error.h"
#include "tracer.h"

enum csmon_verdict {
	CSMON_VERDICT_TRACE,
	CSMON_VERDICT_GUEST,		/* traced, and kept apart from other tasks */
	CSMON_VERDICT_EXCLUDE,
	CSMON_VERDICT_DONT_CARE,	/* never at a traced level: the unit may stay as it is */
};

struct csmon_cpu {
	unsigned int number;
	struct csmon_gate *gate;
	struct csmon_sink *sink;	/* NULL if the CPU is not in the capture */
	struct csmon_tracer tracer;
	struct csmon_fault fault;	/* shared with its TRBE */
	bool identified;		/* else it was offline: the layout has another CPU's IDs */
	bool isolated;			/* see CSMON_UNIT_ISOLATED */
	bool probes_only;		/* not chosen: it sends sync probes, and traces no task */
	bool silent;			/* its sync probe did not reach the sink */

	bool live;			/* started, and not stopped since */
	bool suspended_for_idle;	/* and its unit not programmed since */
	bool task_traced;		/* the running task is to be traced */
	bool guest;			/* and is a guest that is kept apart */
	bool verdict_is_stale;		/* under csmon_lock: see guests.c */
	pid_t tid;			/* of that task; valid if ->task_traced */
	u64 born_ns;			/* likewise */
	struct csmon_phase phases[CSMON_MAX_STROBES];	/* one for each entry of the table */
	unsigned int epoch;		/* the sink's epoch at the unit's last forced sync point */
	struct hrtimer timer;
	u64 worst_stall_ns;

	/* See hold.c. */
	unsigned long activity_seq;
	unsigned long guest_seq;
	unsigned long held_seq;
	unsigned long ipi_pending;	/* set by any CPU */
	call_single_data_t csd;
} ____cacheline_aligned;

/* Touches no hardware. */
void csmon_cpu_init(struct csmon_cpu *cpu, unsigned int number, struct csmon_gate *gate,
		    const struct csmon_config *config);

/* These run in process context, and make the cross-calls themselves. */
void csmon_cpus_start(struct csmon_cpu *cpus);
/* With @last, no TRBE will run again, so its last chunk needs no free slot. */
void csmon_cpus_stop(struct csmon_cpu *cpus, bool last);
/* These stop and restart one CPU that has a fault, while the others keep running. */
void csmon_cpu_suspend(struct csmon_cpu *cpu);
void csmon_cpu_retry(struct csmon_cpu *cpu);

/* Each takes a struct csmon_cpu, so that it can be a cross-call.  Both are idempotent. */
void csmon_cpu_start(void *cpu);
void csmon_cpu_stop(void *cpu);
/* The unit may lose power from here on.  It is restored when a traced task needs it. */
void csmon_cpu_prepare_idle(struct csmon_cpu *cpu);
/* Starts to trace the running task, for which ->task_traced is set. */
void csmon_cpu_enter_task(struct csmon_cpu *cpu);

/* Checks the unit, and the TRBE if the path ends in one. */
int csmon_cpu_identify(struct csmon_cpu *cpu, struct csmon_problem *error);

/* Raises the CPU's fault.  The unit is not used again until the fault has been handled. */
void csmon_cpu_fail(struct csmon_cpu *cpu, const struct csmon_problem *error);

/* @task is about to run, or the verdict on it has changed.  The CPU must be live. */
void csmon_cpu_switch(struct csmon_cpu *cpu, const struct task_struct *task,
		      enum csmon_verdict verdict);

/* Whether its task must make no trace, so that what room is left in the slot goes to guests. */
bool csmon_cpu_is_crowded_out(const struct csmon_cpu *cpu);
/* Around a swap: makes sure that the unit emits nothing more. */
void csmon_cpu_mute(struct csmon_cpu *cpu);
/* Undoes csmon_cpu_mute().  If the sink has had a gap since the last sync point, forces one. */
void csmon_cpu_resume(struct csmon_cpu *cpu);
/* Leaves the unit programmed and disabled, ready for a sync probe. */
int csmon_cpu_prepare_sync_probe(struct csmon_cpu *cpu, struct csmon_problem *error);

static inline void csmon_cpu_note_stall(struct csmon_cpu *cpu, u64 since_ns)
{
	WRITE_ONCE(cpu->worst_stall_ns, max(cpu->worst_stall_ns, ktime_get_ns() - since_ns));
}

#endif
