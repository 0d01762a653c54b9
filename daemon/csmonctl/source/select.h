/* SPDX-License-Identifier: MIT */
/* --pid, --tid and --comm, for the commands that read a stored capture. */
#ifndef CSMON_CSMONCTL_SOURCE_SELECT_H
#define CSMON_CSMONCTL_SOURCE_SELECT_H

#include "analysis/summary.h"

enum { OPTION_PID = 0x100, OPTION_TID, OPTION_COMM };

/* clang-format off */
#define SELECT_OPTIONS \
	{ "pid", required_argument, NULL, OPTION_PID }, \
	{ "tid", required_argument, NULL, OPTION_TID }, \
	{ "comm", required_argument, NULL, OPTION_COMM }
/* clang-format on */

/* Takes optarg if @option is one of those.  A wrong value is a usage error. */
bool select_option(int option, struct selection *selection);

/* What a pipeline takes: NULL where all threads are selected. */
static inline const struct selection *selected(const struct selection *selection)
{
	return selection_is_empty(selection) ? NULL : selection;
}

/* As summary_why_empty(), for a summary of only the threads in @selection, which may be NULL. */
char *why_empty(const struct summary *summary, const struct selection *selection);

#endif
