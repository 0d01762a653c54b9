/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One capture, from open() to close(): its states, and the handling of its faults.
 *
 * Locks, from the outside in:
 *	the reader's mutex	one reader at a time (device.c)
 *	a device's lock		to bind or remove a part; never inside open()
 *	csmon_lock		the state, and all control of the hardware from process context
 *	a clock's mutex
 *	cpus_read_lock()
 *	a sink's spinlock	never taken by the task gate, which runs under a run queue's lock
 *	the STM's spinlock	see messages.c
 */
#ifndef CSMON_CAPTURE_H
#define CSMON_CAPTURE_H

#include <linux/wait.h>
#include <linux/workqueue.h>

#include "gate.h"
#include "sched.h"
#include "sink.h"
#include "stm.h"

struct csmon_capture {
	/* Fixed from open(). */
	u64 token;
	struct pid *opener;
	struct csmon_topology topology;
	struct csmon_cpu *cpus;		/* one for each possible CPU */
	wait_queue_head_t readable;
	struct csmon_wakeup wakeup;
	struct delayed_work tick;

	/* Under the reader's mutex. */
	bool is_bound;
	int bind_err;

	/* Fixed from the time that the state is CONFIGURED until close(). */
	struct csmon_config config;
	struct csmon_gate gate;
	struct csmon_sched sched;
	struct csmon_stm stm;
	struct csmon_sink **sinks;
	unsigned int nr_sinks;
	struct csmon_layout *layout;
	size_t layout_size;

	/* Under csmon_lock.  Without it, read the state with csmon_capture_state(). */
	enum csmon_state state;
	bool suspended;
	unsigned int tick_ms;
	u32 strobe_generation;
	u64 faults;
	struct csmon_problem error;
};

#define csmon_for_each_sink(capture, sink, i) \
	for ((i) = 0; (i) < (capture)->nr_sinks && ((sink) = (capture)->sinks[i]); (i)++)

extern struct mutex csmon_lock;
/* The open capture once it is bound, or NULL.  Needs csmon_lock. */
extern struct csmon_capture *csmon_current;

int csmon_capture_module_init(void);
void csmon_capture_module_exit(void);

/* These three are called without csmon_lock.  Opening fails with -EBUSY if a capture is open. */
struct csmon_capture *csmon_capture_open(void);
/*
 * Binds the hardware on the first call.  Needs the reader's mutex.  open() cannot do this: it runs
 * under the misc core's mutex, which the in-tree TMC driver takes with a device lock held.
 */
int csmon_capture_bind(struct csmon_capture *capture);
void csmon_capture_close(struct csmon_capture *capture);

static inline enum csmon_state csmon_capture_state(const struct csmon_capture *capture)
{
	/* Orders later reads of the sinks and chunks.  Pairs with the release in set_state(). */
	return smp_load_acquire(&capture->state);
}

/* These need csmon_lock, and fail with EBADFD in the wrong state. */
int csmon_capture_configure(struct csmon_capture *capture, const struct csmon_config *config);
int csmon_capture_start(struct csmon_capture *capture);
int csmon_capture_flush(struct csmon_capture *capture);
int csmon_capture_strobe(struct csmon_capture *capture, struct csmon_strobes *strobes);
int csmon_capture_stop(struct csmon_capture *capture);

/* These also need csmon_lock, and work in every state. */
void csmon_capture_status(const struct csmon_capture *capture, struct csmon_status *status);
/* True if the CPU was requested but is not being traced.  Then @error has the reason. */
bool csmon_capture_cpu_error(struct csmon_capture *capture, unsigned int number,
			     struct csmon_problem *error);

#endif
