/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tracks which CPUs may be generating trace, and holds them in a spin while an ETR is stopped. All
 * of it runs with interrupts off.
 */
#ifndef CSMON_HOLD_H
#define CSMON_HOLD_H

#include <linux/types.h>

struct csmon_cpu;
struct csmon_sink;

/* One for each sink. */
struct csmon_hold {
	unsigned long seq;	/* odd while CPUs are being held */
	bool entry_blocked;	/* no CPU may become active */
	bool guests_only;	/* all this applies only to CPUs that run a guest */
	bool timed_out;		/* a held CPU gave up waiting */
	bool guest_timed_out;	/* and it was running a guest */
};

/* A snapshot of the activity of a sink's CPUs. */
struct csmon_activity {
	unsigned long seq_sum;
	bool active;
};

/* ---- On the CPU itself ---- */

/*
 * A CPU is active between these two calls, and its unit emits trace only then.  Both are
 * idempotent.
 */
void csmon_hold_enter(struct csmon_cpu *cpu);
void csmon_hold_leave(struct csmon_cpu *cpu);
/* Called from the CPU's IPI.  If a swap is holding CPUs, spins until it ends. */
void csmon_hold_handle_ipi(struct csmon_cpu *cpu);

/* ---- From any CPU.  The results are only hints. ---- */

/* Returns a CPU of the sink that is running a traced task and polling; or NULL. */
struct csmon_cpu *csmon_hold_busy_cpu(const struct csmon_sink *sink);
/* Returns one other than @except that is running a guest; or NULL. */
struct csmon_cpu *csmon_hold_guest_cpu(const struct csmon_sink *sink,
				       const struct csmon_cpu *except);
/* Makes one such CPU poll the sink. */
void csmon_hold_call_guest(const struct csmon_sink *sink);
bool csmon_hold_isolated_is_active(const struct csmon_sink *sink);
bool csmon_hold_is_busy(const struct csmon_cpu *cpu);
unsigned int csmon_hold_nr_busy(const struct csmon_sink *sink);

/* ---- With the sink's lock ---- */

/* @except may be NULL. */
struct csmon_activity csmon_hold_activity(const struct csmon_sink *sink,
					  const struct csmon_cpu *except);
/* Whether no CPU has been active since @then was taken. */
bool csmon_hold_was_quiet(const struct csmon_sink *sink, const struct csmon_cpu *except,
			  struct csmon_activity then);

/* The same for the time in which they run guests. */
struct csmon_activity csmon_hold_guest_activity(const struct csmon_sink *sink);

/* The CPUs that are held. */
enum csmon_held { CSMON_HELD_NONE, CSMON_HELD_SOME, CSMON_HELD_GUESTS, CSMON_HELD_ALL };

/* True if every other such CPU was held in time.  Either way, csmon_hold_end() must follow. */
bool csmon_hold_begin(struct csmon_sink *sink, const struct csmon_cpu *self, enum csmon_held which,
		      u64 timeout_ns);
/* Releases the held CPUs.  Returns those of which none has timed out. */
enum csmon_held csmon_hold_end(struct csmon_sink *sink);

/*
 * Forces a sync point on each unit: now if its CPU is running a traced task, otherwise before it
 * next does.  An isolated CPU that is running one is left to its unit's periodic sync points.
 */
void csmon_hold_resync(struct csmon_sink *sink, const struct csmon_cpu *self);
/* The sink has stopped or started: the same, and even isolated CPUs pause or resume at once. */
void csmon_hold_notify(struct csmon_sink *sink);
/* Only makes each other CPU that is running a traced task look at the sink's strobes again. */
void csmon_hold_kick(struct csmon_sink *sink, const struct csmon_cpu *self);

#endif
