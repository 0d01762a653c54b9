/* SPDX-License-Identifier: MIT */
/* Capabilities.  A change applies to the calling thread, and to those that it starts later. */
#ifndef CSMON_UTIL_PRIVILEGE_H
#define CSMON_UTIL_PRIVILEGE_H

#include <sys/capability.h>

#include "util/util.h"

bool privilege_has(cap_value_t cap);
/* Gives up every capability but these @count, for good: running a program regains none. */
int privilege_keep(const cap_value_t *wanted, size_t count);

/* Between these two the thread has no effective capability.  The second frees what the first returns. */
cap_t privilege_suspend(void);
void privilege_resume(cap_t held);
DEFINE_CLEANUP(cap_t, privilege_resume)

#endif
