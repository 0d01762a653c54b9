/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Draining a sink into its ring.  An ETR is shared by several CPUs, and any of them may swap it.
 * A TRBE belongs to one CPU, and only that CPU touches its registers.
 */
#ifndef CSMON_SINK_H
#define CSMON_SINK_H

#include <linux/spinlock.h>

#include "clock.h"
#include "cpu.h"
#include "hold.h"
#include "pace.h"
#include "proxy.h"
#include "ring.h"
#include "slots.h"
#include "strobe.h"
#include "wakeup.h"

struct csmon_result {
	struct csmon_fill fill;
	bool wrapped;	/* trace before these bytes was overwritten */
	bool overran;	/* trace after them was discarded */
};

struct csmon_sink_ops {
	/* In process context.  ->size is set.  Only a slot that was allocated is freed. */
	int (*alloc)(struct csmon_sink *sink, struct csmon_slot *slot);
	void (*free)(struct csmon_sink *sink, struct csmon_slot *slot);
	/* Optional: cache maintenance for @len bytes, at @from or at the start. */
	void (*sync_for_cpu)(struct csmon_sink *sink, struct csmon_slot *slot, u32 from, u32 len);
	void (*sync_for_sink)(struct csmon_sink *sink, struct csmon_slot *slot, u32 len);

	/* With interrupts off.  Starts and stops alternate, even if they fail. */
	int (*start)(struct csmon_sink *sink, struct csmon_slot *slot,
		     struct csmon_problem *error);
	int (*stop)(struct csmon_sink *sink, struct csmon_result *result,
		    struct csmon_problem *error);
	/*
	 * While running: the approximate fill level in bytes, or the slot's size to force a swap.
	 */
	u32 (*level)(struct csmon_sink *sink);
	/* Optional: before the first start of a run, and after the last stop. */
	void (*attach)(struct csmon_sink *sink);
	void (*detach)(struct csmon_sink *sink);
};

struct csmon_etr {
	bool keeps_pointers;		/* across a restart, as an SoC-600 ETR does */
	bool may_write;			/* not seen to stop, so it may still write to ->slot */
	u64 cma_size;			/* of its slots that may have come from CMA */
	struct csmon_fault fault;
};

struct csmon_trbe {
	bool loaded;			/* if false, the registers are saved in these two: */
	u64 pointer, status;
	unsigned int spurious_irqs;
	unsigned long spurious_since;	/* in jiffies */
};

struct csmon_sink {
	/* Constant after configuration. */
	const struct csmon_sink_ops *ops;
	const struct csmon_config *config;
	struct csmon_part *part;
	struct csmon_cpu *cpu;		/* the owner of a TRBE; NULL for an ETR */
	const struct csmon_stm *stm;	/* or NULL */
	struct csmon_cpu **members;
	unsigned int nr_members;
	struct csmon_fault *fault;
	struct csmon_wakeup *wakeup;

	struct csmon_slots slots;
	struct csmon_ring ring;
	struct csmon_clock clock;
	struct csmon_proxy proxy;
	atomic_t pending_gaps[CSMON_GAPS];

	/* Guards the hardware, the producer's side of the ring, and the rest. */
	raw_spinlock_t lock;
	struct csmon_slot *slot;	/* the one last programmed into the hardware */
	bool running;
	bool in_gap;			/* stopped while there may be trace to lose */
	unsigned int epoch;		/* incremented at each break in the stream */
	struct csmon_strobes strobes;	/* its CPUs read this without the lock */
	struct csmon_strobes next_strobes;
	struct csmon_hold hold;
	u64 next_hold_ns;		/* no hold begins before this */
	struct csmon_activity drained;	/* at the last swap */
	u32 guest_stall_ns;		/* 0 unless guests are kept apart */
	struct csmon_activity guests_drained;
	bool crowded;			/* only guests are traced, until the next swap */
	u64 crowded_ns;			/* since when */
	bool owes_guest_call;		/* a swap is left to a guest's CPU */
	bool caller_spins;		/* this is a cross-call, and another CPU waits for it */
	u64 woken_ns;			/* when the reader was last woken */
	bool owes_wakeup;
	struct csmon_pace pace;
	u64 polls, swaps, postponed;

	union {
		struct csmon_etr etr;
		struct csmon_trbe trbe;
	};
};

#define csmon_for_each_member(sink, cpu, i) \
	for ((i) = 0; (i) < (sink)->nr_members && ((cpu) = (sink)->members[i]); (i)++)

static inline bool csmon_sink_is_quiesced(const struct csmon_sink *sink)
{
	return sink->config->swap == CSMON_SWAP_QUIESCED && !sink->cpu;
}

struct csmon_stamp csmon_stamp_now(void);
/* The current CPU, if it feeds the sink.  Needs interrupts off. */
struct csmon_cpu *csmon_sink_this_member(const struct csmon_sink *sink);

/* Sets the start time of the first chunk. */
void csmon_sink_begin(struct csmon_sink *sink);
/* Queues the last chunk. */
void csmon_sink_end(struct csmon_sink *sink);

/* For a TRBE, these two run on its CPU.  A failure raises the sink's fault. */
void csmon_sink_start(struct csmon_sink *sink);
void csmon_sink_halt(struct csmon_sink *sink, bool last);

/* Opens a gap on a halted sink.  The time until it is started again counts as lost. */
void csmon_sink_begin_gap(struct csmon_sink *sink, enum csmon_gap cause);
/* Counts a gap that does not break the byte stream.  Takes no lock. */
void csmon_sink_count_gap(struct csmon_sink *sink, enum csmon_gap cause);

/* From an interrupt on @self: swaps if the slot is full or old enough. */
void csmon_sink_poll(struct csmon_sink *sink, struct csmon_cpu *self);
/* The same from the proxy's timer. */
void csmon_sink_poll_for_isolated(struct csmon_sink *sink);

/*
 * In process context: queues an empty chunk so that the reader's time advances, or drains trace
 * left by CPUs that no longer poll.
 */
void csmon_sink_tick(struct csmon_sink *sink);
/* In process context: these strobes apply from the next chunk on. */
void csmon_sink_set_strobes(struct csmon_sink *sink, const struct csmon_strobes *strobes);
/* In process context.  It also forces a sync point on each unit. */
void csmon_sink_set_guests(struct csmon_sink *sink, u32 max_stall_ns);
/* In process context: queues all trace so far, or fails with ENOSPC. */
int csmon_sink_flush(struct csmon_sink *sink);

/* ---- etr.c ---- */

extern const struct csmon_sink_ops csmon_etr_ops;

int csmon_etr_init(struct csmon_sink *sink, struct csmon_problem *error);
/* Claims, sets up and tests the ETR and its links.  Call csmon_etr_down() even if this fails. */
int csmon_etr_up(struct csmon_sink *sink, struct csmon_topology *topology,
		 struct csmon_problem *error);
void csmon_etr_down(struct csmon_sink *sink, struct csmon_topology *topology);

/* ---- trbe.c ---- */

extern const struct csmon_sink_ops csmon_trbe_ops;

/* Request and free the per-CPU interrupt that all TRBEs share.  Both are idempotent. */
int csmon_trbe_claim(struct csmon_part *part, struct csmon_problem *error);
void csmon_trbe_release(void);

/* These run on the TRBE's CPU, with interrupts off. */
int csmon_trbe_check(const struct csmon_part *part, struct csmon_problem *error);
void csmon_trbe_save(struct csmon_sink *sink);
void csmon_trbe_restore(struct csmon_sink *sink);

#endif
