/* SPDX-License-Identifier: MIT */
/* The analysis that serves thread watches, from scheduling records alone.  It needs no decoding. */
#ifndef CSMON_ANALYSIS_WATCH_THREAD_WATCH_H
#define CSMON_ANALYSIS_WATCH_THREAD_WATCH_H

#include "analysis/watch/watch.h"

/* Over all watches together.  More are left out, with a warning. */
#define MAX_WATCHED_THREADS 1024

struct thread_watcher;

struct thread_watcher *thread_watcher_new(void);
void thread_watcher_free(struct thread_watcher *watcher);
DEFINE_CLEANUP(struct thread_watcher *, thread_watcher_free)

struct analysis *thread_watcher_analysis(struct thread_watcher *watcher);
/*
 * Before its pipeline starts.  @watch is from watcher_add(), and is lent.  @thread is a name or an
 * ID, as the user gave it.
 */
void thread_watcher_add(struct thread_watcher *watcher, struct watch *watch, const char *thread);

/* Sets ->why_unknown of each watch that has no thread, with names from the processes in @traced. */
void thread_watcher_look_up(struct thread_watcher *watcher, const struct task_selector *traced,
			    bool all_processes);
/* Adds a warning for each thing that limits what the watches can tell, other than lost records. */
void thread_watcher_warn(const struct thread_watcher *watcher, struct quality *quality);

/* The ID that @thread stands for; 0 if it is a name. */
int32_t thread_watch_tid(const char *thread);
/* As watch_why_untimed(), for a watch of a thread. */
const char *thread_watch_why_untimed(const struct watch *watch);

#endif
