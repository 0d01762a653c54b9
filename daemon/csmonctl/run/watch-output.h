/* SPDX-License-Identifier: MIT */
/* What `csmonctl watch` prints: each slow call, a status line, and the result. */
#ifndef CSMON_CSMONCTL_RUN_WATCH_OUTPUT_H
#define CSMON_CSMONCTL_RUN_WATCH_OUTPUT_H

#include "service/saver.h"

/* Starts as zeros, apart from the first four. */
struct watch_output {
	bool json, status_line;
	bool skips_others; /* other tasks are traced too, and their trace is not decoded */
	uint64_t clock_error_ns;

	/* After a report in STATE_WAITING: why the function is not there, with candidates; or NULL. */
	char *why_unknown;
	/* After one in STATE_ENDED: why the command fails, or NULL. */
	char *failure;

	/* private */
	bool ended;
	char **snapshots, **causes; /* a cause may be NULL */
	size_t nr_snapshots;
};

/* A stats_handler and a saved_handler.  Every snapshot must be saved before STATE_ENDED. */
void watch_output_stats(void *output, const struct stats *stats);
void watch_output_snapshot(void *output, const struct save_job *job, const char *path);
void watch_output_clear(struct watch_output *output);

#endif
