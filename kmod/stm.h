/* SPDX-License-Identifier: GPL-2.0-only */
/* The System Trace Macrocell, which turns stores to its stimulus ports into timestamped trace. */
#ifndef CSMON_STM_H
#define CSMON_STM_H

#include <linux/ioport.h>

#include "config.h"
#include "topology.h"

#define CSMON_STM_TRACE_ID 0x0f

struct csmon_sink;

struct csmon_stm {
	struct csmon_part *part;
	struct resource *region;
	void __iomem *ports;
	u32 control;			/* STMTCSR, without its enable bit */
	unsigned int word_size;		/* of the widest store, in bytes */
};

/* ---- In process context ---- */

/* Maps the stimulus ports.  Close it even if this fails. */
int csmon_stm_open(struct csmon_stm *stm, struct csmon_part *part,
		   const struct csmon_config *config, struct csmon_problem *error);
void csmon_stm_close(struct csmon_stm *stm);

/* For a claimed STM, which is left disabled. */
int csmon_stm_program(struct csmon_part *part, struct csmon_problem *error);
/* Checks that a message reaches @sink, which must be up and not running. */
int csmon_stm_test(const struct csmon_stm *stm, struct csmon_sink *sink,
		   struct csmon_problem *error);
void csmon_stm_describe(const struct csmon_stm *stm, struct csmon_unit *unit);

/* ---- In any context, for one caller at a time ---- */

/* Disables the STM and waits for its trace to leave.  Returns false if that timed out. */
bool csmon_stm_drain(const struct csmon_stm *stm);
/* Enables a drained STM.  Its trace resumes with a sync point, and then @tid. */
void csmon_stm_begin(const struct csmon_stm *stm, pid_t tid);
/* It never stalls: if its FIFO is full, the STM traces an error in place of the data. */
void csmon_stm_send(const struct csmon_stm *stm, unsigned int channel, const u8 *data, size_t len);

#endif
