/* SPDX-License-Identifier: MIT */
/* The threads of a stored capture that a user asks about.  They go by their latest names. */
#ifndef CSMON_PIPELINE_SELECTION_H
#define CSMON_PIPELINE_SELECTION_H

#include "process/match.h"

/* A thread must meet each part that is set.  All zeros selects every thread. */
struct selection {
	struct task_selector processes, threads, names; /* by ->pids, ->pids and ->comm */
};

static inline bool selection_is_empty(const struct selection *selection)
{
	return selector_is_empty(&selection->processes) && selector_is_empty(&selection->threads) &&
	       selector_is_empty(&selection->names);
}

/* @selection may be NULL, for all. */
bool selection_has(const struct selection *selection, const struct thread_info *thread);
bool selection_has_tid(const struct selection *selection, struct addr_spaces *spaces, int32_t tid,
		       uint64_t time_ns);
/* As the options that chose it, for the caller to free. */
char *selection_text(const struct selection *selection);

#endif
