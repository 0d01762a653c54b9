/* SPDX-License-Identifier: MIT */
/* All that a monitor knows at one moment. */
#ifndef CSMON_SERVICE_STATS_H
#define CSMON_SERVICE_STATS_H

#include "analysis/summary.h"
#include "analysis/watch/watch.h"
#include "capture/source.h"

enum state {
	STATE_TRACING,
	STATE_WAITING, /* for the process whose code the filter names */
	STATE_PAUSED, /* a client has leased the hardware */
	STATE_ENDED,
	STATE_FAILED,
	STATES
};

extern const char *const state_names[STATES];

struct snapshot_counts {
	uint64_t saved, failed, suppressed;
	uint64_t removed; /* to make room for others */
};

/* The latest snapshot of a slow call.  All are NULL before the first. */
struct last_slow {
	char *path, *detail;
	char *cause; /* the leading one; NULL if it could not be explained */
};

void last_slow_clear(struct last_slow *last);

/* The capture thread's part. */
struct status {
	enum state state;
	char *reason; /* printable, or NULL */
	const char *source; /* its name; NULL before the first capture */
	uint64_t history_ns, worst_stall_ns, faults;
	struct untraced_cpu *untraced;
	size_t nr_untraced;
	struct snapshot_counts snapshots;
	struct last_slow last_slow;
	struct quality quality; /* warnings that hold for now */
};

void status_free(struct status *status);

struct stats {
	const struct status *status;
	struct quality quality; /* the pipeline's and the status's together */
	struct summary summary;
	const struct watcher *watcher; /* NULL if there is no watch */
	uint64_t lag_ns; /* the longest that a chunk took to be decoded, in the last second */
};

void stats_clear(struct stats *stats);

typedef void (*stats_handler)(void *context, const struct stats *stats);

#endif
