/* SPDX-License-Identifier: GPL-2.0-only */
/* The parts between trace units and an ETR: funnels, replicators, and ETFs as FIFOs. */
#ifndef CSMON_LINKS_H
#define CSMON_LINKS_H

#include "config.h"
#include "topology.h"

/* ---- Any memory-mapped part other than a trace unit ---- */

/* Reads the part's ID registers.  This may correct its ->kind or set its ->error. */
void csmon_part_identify(const struct csmon_topology *topology, struct csmon_part *part);
/* The part number from its peripheral ID. */
u32 csmon_part_number(const struct csmon_part *part);

/* Unlocks it and sets its claim tag, unless an external debugger has it. */
int csmon_part_claim(struct csmon_part *part, struct csmon_problem *error);
void csmon_part_disclaim(struct csmon_part *part);

/* These two leave a TMC stopped, so that its pointers are valid, or fail in bounded time. */
int csmon_tmc_wait_ready(struct csmon_part *part, struct csmon_problem *error);
int csmon_tmc_flush_and_stop(struct csmon_part *part, struct csmon_problem *error);
/* It must be disabled and ready. */
void csmon_tmc_set_mode(struct csmon_part *part, u32 mode);
/* Enables capture, and waits until the TMC is running. */
int csmon_tmc_start(struct csmon_part *part, struct csmon_problem *error);

/* ---- Links ---- */

/* Clears all paths. */
void csmon_links_reset(struct csmon_topology *topology);
/* Marks the parts and ports on the path from @unit, or from the STM, to its sink. */
void csmon_links_add_path(struct csmon_part *unit);
/* Call after adding all paths.  Adds whole clusters, and applies the settings' port overrides. */
int csmon_links_adjust(struct csmon_topology *topology, const struct csmon_config *config,
		       struct csmon_problem *error);

/* Opens the links that lead to @sink, nearest first.  Close them even if this fails. */
int csmon_links_open(struct csmon_topology *topology, const struct csmon_part *sink,
		     bool has_tested_stm, struct csmon_problem *error);
void csmon_links_close(struct csmon_topology *topology, const struct csmon_part *sink);

#endif
