/* SPDX-License-Identifier: MIT */
/*
 * Watches count and time a function's calls, a thread's cycles or the intervals between probes, and
 * report each slow one.
 */
#ifndef CSMON_ANALYSIS_WATCH_WATCH_H
#define CSMON_ANALYSIS_WATCH_WATCH_H

#include "process/match.h"
#include "pipeline/analysis.h"
#include "analysis/watch/histogram.h"
#include "analysis/watch/probe-names.h"
#include "analysis/watch/watch-names.h"

#define WATCHER_MAX_WATCHES 32
#define WATCH_CUT_CALLS 64

struct watch;

/* One call, cycle or interval.  Times are CLOCK_MONOTONIC. */
struct watched_call {
	int32_t pid, tid;
	uint64_t start_ns, end_ns;
	uint64_t running_ns; /* the rest was spent preempted, blocked or in the kernel */
	uint64_t error_ns; /* its ends lie between timestamps, so its length may be off by this */
	uint64_t instructions;
	bool cut; /* a gap hides one of its ends, so its length is a lower bound */
	bool joined; /* and it is taken to be the call that began before short gaps */
	bool withdrawn; /* it was reported as unfinished, but its thread had left its loop */
	bool continued; /* its part before that gap has been counted */
	bool unfinished; /* it has passed its limit, and was still going on at ->end_ns */
	bool announced; /* it was reported as unfinished before, with the same ->tid and ->start_ns */
};

struct watch_options {
	const char *name; /* a label; may be NULL */
	const char *function; /* see watch_names_new(); every match in any image counts */
	const char
		*thread; /* in place of @function: a thread's name or ID, whose cycles are timed */
	/* Or else probes, as for probe_is_named().  With no @to, from each hit to the next. */
	const char *from, *to;
	uint64_t over_ns; /* a longer call is slow; 0 for no limit */
	struct task_selector tasks;
	/* May be NULL.  It runs once no other CPU can still have an earlier part of the call.  An unfinished call comes again when it ends, if that is seen. */
	void (*on_slow)(void *context, const struct watch *watch, const struct watched_call *call);
	void *context;
};

/* Three measures of what a watch has missed.  Each can overlook a loss, so the worst one counts. */
struct watch_sight {
	double seen, unseen; /* of its threads' trace or scheduling records, in any one unit */
	uint64_t ran_ns, lost_ns; /* as for an analysis's scheduled() */
	uint64_t bytes, missed_bytes; /* of all threads: captured; lost, and nobody knows whose */
};

/* For anyone to read.  Counts go on from one trace to the next. */
struct watch {
	struct watch_options options; /* the strings are printable copies */
	unsigned int index; /* among its watcher's */
	bool found; /* an image has such a function */
	char *why_unknown; /* why watcher_look_up() did not find it, with candidates; or NULL */
	char *left_out; /* a process that it selects and the capture does not; or NULL */
	struct watch_names *names; /* NULL but for a function */
	struct probe_names *probes; /* NULL but for probes */
	uint64_t calls; /* recursive ones too */
	uint64_t clockless; /* seen whole, but with no usable timestamp */
	uint64_t cut; /* seen only in part */
	uint64_t unpaired; /* hits of one probe that had none of the other in their thread */
	uint64_t guessed; /* timed, though several coroutines had yielded in such a call */
	uint64_t slow;
	uint64_t withdrawn; /* cycles that were taken out of ->slow again */
	struct watch_sight sight;
	bool strobed; /* one of its threads has been */
	struct histogram latency; /* of the timed calls: those seen whole, with a clock */
	uint64_t running_ns; /* the part of latency.sum_ns that they ran */
	struct watched_call slowest;
	/* Of a thread's cycles: from the start of one to that of the next; from due to running. */
	struct histogram period, wake_latency;

	/* private */
	struct cut_call {
		struct watched_call call; /* its part before the gap; a ->tid of 0 for none */
		bool was_slow;
		uint64_t unseen_ns, user_ns, instructions; /* of its thread, at that gap */
	} cut_calls[WATCH_CUT_CALLS]; /* by thread ID; those that collide take turns */
	uint64_t batch_instructions;
};

/* The analysis that serves any number of watches. */
struct watcher {
	struct analysis analysis;
	struct watch *watches[WATCHER_MAX_WATCHES]; /* in the order in which they were added */
	size_t count;
	uint64_t max_debug_size; /* for its user to set: no larger file's DWARF is read */

	/* private */
	struct follow_cache *follows;
	struct probe_timer *probe_timer; /* NULL if no watch has probes */
	bool has_sched;
};

struct watcher *watcher_new(void);
void watcher_free(struct watcher *watcher);
DEFINE_CLEANUP(struct watcher *, watcher_free)

/* Before its pipeline starts.  More than WATCHER_MAX_WATCHES is a bug, and aborts. */
struct watch *watcher_add(struct watcher *watcher, const struct watch_options *options);

/*
 * Looks for each function that has not been found, in the running processes that both its watch
 * and the capture select, and with @kernel there too.  That reads all of their symbols, so unless
 * the capture is @filtered, a watch that selects every process needs @all_processes.  It also sets
 * each ->left_out.
 */
void watcher_look_up(struct watcher *watcher, bool filtered, bool kernel, bool all_processes);

/* Looks for inlined copies of the functions that have been found.  The end of a trace does too. */
void watcher_check_inlining(struct watcher *watcher);

/* Counts a call's end, or that it is unfinished.  Whoever saw it begin has added it to ->calls. */
void watch_add_call(struct watch *watch, const struct watched_call *call);
/* From 0 to 1: in all, or since its sight was as in @before. */
double watch_share_seen(const struct watch *watch);
double watch_share_seen_since(const struct watch *watch, const struct watch_sight *before);
/* Whether it is timed from trace, and is about this thread. */
bool watch_selects(const struct watch *watch, const struct thread_info *thread);
/* What it times, for the caller to free: "update", "motor", "app:begin to app:end". */
char *watch_subject(const struct watch_options *options);
/* "call", "cycle" or "interval". */
const char *watch_unit(const struct watch_options *options);
/* Whether a watch of a function or of probes needs all of this thread's trace. */
bool watcher_follows(const struct watcher *watcher, const struct thread_info *thread);

/* Why @watch has no latency to show, with the fix; NULL if it has. */
const char *watch_why_untimed(const struct watch *watch);

#endif
