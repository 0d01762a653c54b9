/* SPDX-License-Identifier: MIT */
/* Adds up RECORD_UNTRACED records, to say which processes a result lacks, and why. */
#ifndef CSMON_TRACE_UNTRACED_H
#define CSMON_TRACE_UNTRACED_H

#include "trace/config.h"
#include "trace/quality.h"
#include "trace/record.h"

/* Starts as zeros.  It keeps a bounded number, by forgetting those that ran longest ago. */
struct untraced_runs {
	struct untraced_run *runs;
	size_t count;
};

/* @comm is the printable name of the record's process. */
void untraced_runs_add(struct untraced_runs *runs, const struct record *record, const char *comm);
/* Adds a warning for each cause, which names those that ran longest. */
void untraced_runs_warn(struct untraced_runs *runs, const struct trace_config *config,
			struct quality *quality);
void untraced_runs_clear(struct untraced_runs *runs);

/* Adds a warning for each CPU that was asked for and cannot be traced. */
void untraced_cpus_warn(const struct trace_config *config, struct quality *quality);

#endif
