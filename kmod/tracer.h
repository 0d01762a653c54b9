/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One CPU's trace unit: an ETMv4 or an ETE, accessed by MMIO or through system registers.
 *
 * Every function that touches the hardware runs on that CPU with interrupts off, and waits for a
 * bounded time.
 */
#ifndef CSMON_TRACER_H
#define CSMON_TRACER_H

#include "config.h"
#include "topology.h"

/* The trace IDs of an ETR's units count up from the first.  The sync probe's ID is reserved. */
#define CSMON_FIRST_TRACE_ID		0x10
#define CSMON_SYNC_PROBE_TRACE_ID	0x6f

/* A strobe's counters while they are not in the unit, so that short timeslices add up. */
struct csmon_phase {
	u32 divisor;
	u16 cycles_left, windows_left;
};

struct csmon_tracer {
	struct csmon_part *part;
	const struct csmon_config *config;
	struct csmon_unit info;
	bool has_trfcr;
	bool may_request_power;
	bool loses_context;	/* with its CPU, so asking for power in idle would only waste it */
	u32 os_lock_status;	/* TRCOSLSR, for the kind of lock */

	bool claimed;		/* it holds our setup, unless idle has reset it */
	bool programmed;	/* claimed, and not suspended */
	bool path_was_reset;	/* while it was programmed; for the owner to clear */
	bool enabled;
	bool on;	/* enabled, and not prohibited by TRFCR */
	bool started;	/* the start/stop filter's state; current while the unit is not enabled */
	struct csmon_phase *phase;	/* likewise; NULL unless it is to strobe */
	u32 divisor;	/* that the counters are programmed for, or 0 */
	u32 victlr;	/* as TRCVICTLR is; 0 if unknown */
};

/* If false, the unit emits nothing while its CPU is in the kernel, so it may stay on there. */
static inline bool csmon_tracer_emits_in_kernel(const struct csmon_tracer *tracer)
{
	return (tracer->config->levels & CSMON_LEVEL_KERNEL) ||
	       tracer->config->timestamps == CSMON_TIMESTAMPS_DENSE || tracer->phase;
}

/* Fills in the registers and flags of ->info, and checks that the unit may be used. */
int csmon_tracer_identify(struct csmon_tracer *tracer, struct csmon_problem *error);
/* Checks that the unit supports the settings.  Touches no hardware. */
int csmon_tracer_check_request(const struct csmon_tracer *tracer, struct csmon_problem *error);

/*
 * Claims and programs the unit, opens its funnels, and leaves it disabled.  A suspended unit that
 * has kept its state is not programmed again, and gives 0.  Otherwise returns 1, or a negative
 * errno.
 */
int csmon_tracer_program(struct csmon_tracer *tracer, struct csmon_problem *error);
/* Disables it before its CPU idles, and leaves it claimed. */
int csmon_tracer_suspend(struct csmon_tracer *tracer, struct csmon_problem *error);
/* Disables it, gives it up and lets it power down.  Does nothing if it is not claimed. */
int csmon_tracer_release(struct csmon_tracer *tracer, struct csmon_problem *error);

int csmon_tracer_resume(struct csmon_tracer *tracer, struct csmon_problem *error);
/* Stops trace in the cheapest way.  The packets so far are on their way to the sink. */
int csmon_tracer_pause(struct csmon_tracer *tracer, struct csmon_problem *error);
/* Like a pause, but its trace will resume with a sync point. */
int csmon_tracer_disable(struct csmon_tracer *tracer, struct csmon_problem *error);
/*
 * Once resumed, it traces one window in every @divisor, from where @phase left off; or everything,
 * if @phase is NULL.  A change disables it.
 */
int csmon_tracer_strobe(struct csmon_tracer *tracer, struct csmon_phase *phase, u32 divisor,
			struct csmon_problem *error);

/*
 * Traces a few kernel instructions with a timestamp, under the sync probe's trace ID.  They run
 * between the counter values @before and @after.  The unit must be programmed and disabled.
 */
int csmon_tracer_emit_sync_probe(struct csmon_tracer *tracer, u64 *before, u64 *after,
				 struct csmon_problem *error);

/* Flushes the unit's packets to a TRBE.  The second barrier is for errata 2054223 and 2067961. */
static inline void csmon_trace_barrier(void)
{
	asm volatile("hint #18\n\thint #18" : : : "memory");	/* TSB CSYNC */
}

#endif
