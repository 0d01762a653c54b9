/* SPDX-License-Identifier: MIT */
/* How a watcher times the intervals between the hits of probes, each within one thread. */
#ifndef CSMON_ANALYSIS_WATCH_WATCH_PROBES_H
#define CSMON_ANALYSIS_WATCH_WATCH_PROBES_H

#include "analysis/watch/watch.h"

struct probe_timer;

/* Adds the callbacks for probes to the watcher's analysis, which pays nothing for them otherwise. */
struct probe_timer *probe_timer_new(struct watcher *watcher);
void probe_timer_free(struct probe_timer *timer);
/* A new trace begins. */
void probe_timer_reset(struct probe_timer *timer);
void probe_timer_add_sched(struct probe_timer *timer, const struct sched_batch *batch);

#endif
