/* SPDX-License-Identifier: MIT */
/* How a watcher finds the calls of its functions. */
#ifndef CSMON_ANALYSIS_WATCH_WATCH_CALLS_H
#define CSMON_ANALYSIS_WATCH_WATCH_CALLS_H

#include "analysis/watch/watch.h"

/* Makes it an analysis. */
void watcher_init_calls(struct watcher *watcher);
void watcher_clear_calls(struct watcher *watcher);

#endif
