/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Funnels, whose ports follow the CPUs through idle and hotplug.
 *
 * A funnel near the CPUs may be in their power domain, and no device tree says whether it is.  So
 * it is touched only while one of its CPUs is known to be awake, it is checked when the first of
 * them wakes, and no flush is sent through a port behind which nothing is awake.
 */
#ifndef CSMON_FUNNEL_H
#define CSMON_FUNNEL_H

#include <linux/smp.h>

#include "topology.h"

/* ---- In process context ---- */

/*
 * Runs @function with interrupts off, on a CPU that keeps @funnel powered.  Returns false, without
 * running it, if all such CPUs are offline.
 */
bool csmon_funnel_call(const struct csmon_topology *topology, const struct csmon_part *funnel,
		       smp_call_func_t function, void *info);

/* Marks the ports that follow @unit.  Its path must have been added. */
void csmon_funnels_add_unit(struct csmon_part *unit);
/* Keeps the ports on the STM's path open.  It comes after all units. */
void csmon_funnels_add_stm(struct csmon_part *stm);
/*
 * A unit gets all of its cluster's ports, because device trees get their order wrong.  With @own it
 * gets only the one that the tree names.  Returns whether that is a change.  The unit must not be
 * in use.
 */
bool csmon_funnels_use_own_port(struct csmon_part *unit, bool own);

int csmon_funnel_open(const struct csmon_topology *topology, struct csmon_part *funnel,
		      struct csmon_problem *error);
void csmon_funnel_close(const struct csmon_topology *topology, struct csmon_part *funnel);

/* ---- With interrupts off ---- */

/* On the unit's CPU, in turn: before it is enabled, and once it is idle and may lose power. */
void csmon_funnels_enter(const struct csmon_part *unit);
/* Returns whether one has lost trace, by a reset while it was in use. */
bool csmon_funnels_leave(const struct csmon_part *unit);

/* ---- In any context ---- */

/* Closes the ports behind which no unit is entered. */
void csmon_funnels_prune(void);
/* Around a flush: those ports are kept closed. */
void csmon_funnels_begin_flush(void);
void csmon_funnels_end_flush(void);

#endif
