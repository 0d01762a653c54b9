/* SPDX-License-Identifier: MIT */
/* csmon's own programs, which are never traced.  They are known by their files, not by name. */
#ifndef CSMON_PROCESS_OWN_H
#define CSMON_PROCESS_OWN_H

#include "util/util.h"

#define MAX_OWN_PROGRAMS 8

struct own_programs {
	int32_t fds[MAX_OWN_PROGRAMS];
	size_t count;
};

/* The running program, and the csmond and csmonctl that were built or installed with it. */
struct own_programs own_programs_open(void);
void cleanup_own_programs_close(struct own_programs *own);
/* Whether the process @pid is running one of them now. */
bool runs_own_program(int32_t pid);

#endif
