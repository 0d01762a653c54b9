/* SPDX-License-Identifier: GPL-2.0-only */
/* The system calls that can write to read-only memory: ptrace(), and a write to /proc/PID/mem. */
#ifndef CSMON_POKES_H
#define CSMON_POKES_H

#include <linux/ptrace.h>

struct csmon_poke {
	pid_t pid;
	u64 address;
	u64 length;	/* from 0, all ones means anywhere */
};

/* Whether the current task is entering such a call.  It may still fail.  Never sleeps. */
bool csmon_poke_parse(const struct pt_regs *regs, long number, struct csmon_poke *poke);

#endif
