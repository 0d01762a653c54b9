/* SPDX-License-Identifier: MIT */
/* Dates a user run: what a thread ran on one CPU between two system calls.  See own-changes.h. */
#ifndef CSMON_DECODE_ETM4_USER_RUN_H
#define CSMON_DECODE_ETM4_USER_RUN_H

#include "decode/walk.h"

#define EXCEPTION_CALL 2

/* As addr_spaces_enter_run(), for the run at the walk's position. */
enum lookup user_run_enter(struct walk *walk, const struct exec_context *exec, uint64_t address,
			   struct mapping *mapping);

#endif
