/* SPDX-License-Identifier: MIT */
/*
 * A helper process that cleans up if this one is killed: it continues the processes that were
 * paused, and removes the unfinished snapshot.
 */
#ifndef CSMON_CSMONCTL_RUN_GUARD_H
#define CSMON_CSMONCTL_RUN_GUARD_H

#include "util/util.h"

struct guard;

/* For the main thread, before it starts others or opens what the helper must not keep open. */
int guard_start(struct guard **guard);
/* Continues what is paused, and ends the helper.  It takes NULL. */
void guard_stop(struct guard *guard);

void guard_pause(struct guard *guard, int32_t pid);
/* Continues all that were paused. */
void guard_resume(struct guard *guard);
/* @aside is that of a struct atomic_dir. */
void guard_set_remains(struct guard *guard, const char *aside);

#endif
