/* SPDX-License-Identifier: MIT */
/* The JIT code of processes: one for each program that a process has run, oldest first. */
#ifndef CSMON_PROCESS_JIT_ATTACH_H
#define CSMON_PROCESS_JIT_ATTACH_H

#include "process/jit/code.h"
#include "process/process.h"

/* Takes a reference of its own.  Only for the thread that applies the records. */
void addr_spaces_add_jit(struct addr_spaces *spaces, struct process *process,
			 struct jit_code *code);

/* ---- For the folder above, which holds the lock ---- */

/* Lent: the only one within the span, or NULL.  Sets *@several if there are more. */
struct jit_code *process_jit(const struct process *process, const struct exec_context *exec,
			     bool *several);
void process_copy_jit(struct process *copy, const struct process *process);
/* Drops those that ended by @time_ns. */
void process_forget_jit(struct process *process, uint64_t time_ns);
void process_free_jit(struct process *process);

#endif
