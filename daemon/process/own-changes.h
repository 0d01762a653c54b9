/* SPDX-License-Identifier: MIT */
/*
 * A thread changes its own code within a system call.  So such a change lies before or after all that
 * the thread ran between two system calls, however near in time, and whatever the clock's error.
 */
#ifndef CSMON_PROCESS_OWN_CHANGES_H
#define CSMON_PROCESS_OWN_CHANGES_H

#include "process/addr-space.h"

/*
 * As addr_spaces_enter(), where that is ambiguous.  The run that holds @exec began no later than
 * @begun_ns, and ended no earlier than @ended_ns.  That settles it if no other thread has changed the
 * page at @address within @exec.  The answer reaches no further than that page.
 */
enum lookup addr_spaces_enter_run(struct addr_spaces *spaces, struct exec_context exec,
				  uint64_t begun_ns, uint64_t ended_ns, uint64_t address,
				  struct mapping *mapping);

#endif
