/* SPDX-License-Identifier: MIT */
/* Which tasks a filter, a watch or a crash trigger is about. */
#ifndef CSMON_PROCESS_MATCH_H
#define CSMON_PROCESS_MATCH_H

#include "process/comm-list.h"
#include "process/process.h"

#define SELECTOR_MAX_PIDS 32
#define SELECTOR_CGROUP_SIZE 1024

/* Plain data.  All zeros selects every task. */
struct task_selector {
	int32_t pids[SELECTOR_MAX_PIDS];
	size_t nr_pids;
	char comm[COMM_LIST_MAX * COMM_SIZE]; /* printable names, with a newline between two */
	char cgroup[SELECTOR_CGROUP_SIZE];
	bool match_all; /* a task must meet each of those that is set, and not just one */
	bool only_chosen; /* thread_info.chosen decides, in place of the PIDs and names */
};

static inline bool selector_is_empty(const struct task_selector *selector)
{
	return !selector->nr_pids && !*selector->comm && !*selector->cgroup &&
	       !selector->only_chosen;
}

/* These replace one part of @selector by a list from the user.  -EINVAL leaves it unchanged. */
int selector_set_comm(struct task_selector *selector, const char *list); /* see comm-list.h */
int selector_set_pids(struct task_selector *selector, const char *list);
/* Whether this printable name is in its list. */
bool selector_has_comm(const struct task_selector *selector, const char *comm);
/* Its names for a message, as in "planner, controller". */
char *selector_comm_text(const struct task_selector *selector);

/* A name matches that of the thread or of its process.  A cgroup is looked up in /proc now. */
bool task_matches(const struct task_selector *selector, const struct thread_info *task);
/* Whether any thread of @process matches.  For ->only_chosen, use process_is_chosen(). */
bool process_matches(const struct task_selector *selector, const struct process *process);

#endif
