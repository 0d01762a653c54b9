/* SPDX-License-Identifier: MIT */
/* How a watcher finds the calls of its functions. */
#ifndef CSMON_ANALYSIS_WATCH_WATCH_CALLS_H
#define CSMON_ANALYSIS_WATCH_WATCH_CALLS_H

#include "analysis/watch/watch.h"

/* Makes it an analysis. */
void watcher_init_calls(struct watcher *watcher);
void watcher_clear_calls(struct watcher *watcher);

/*
 * A gap leaves a call's start without an end, or its end without a start.  Each part gives a lower
 * bound, but the two count as one call.  *@begun is the thread's, and says which watches have had
 * the first.
 */
void watch_add_part(struct watch *watch, struct watched_call call, bool is_first,
		    const struct stack *stack, uint32_t *begun);

#endif
