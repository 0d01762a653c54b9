/* SPDX-License-Identifier: MIT */
/* The profile's result at one moment: what `report` and the service's statistics show. */
#ifndef CSMON_ANALYSIS_SUMMARY_H
#define CSMON_ANALYSIS_SUMMARY_H

#include "analysis/profile.h"

struct summary_row {
	const char *name; /* of the function, thread or process */
	const char *short_name, *object, *reason;
	int32_t pid, tid;
	uint64_t count; /* instructions; for unattributed code, visits */
	uint64_t estimate; /* of the instructions that ran, decoded or not */
	uint64_t calls, cycles; /* of a function */
	uint64_t ns, inclusive, inclusive_ns; /* likewise, from call_sums_apply() */
	/* Of a thread or process. */
	uint64_t run_ns; /* 0 if unknown */
	uint64_t missing_image;
	bool strobed;
};

/* Largest first: threads and processes by run time, and else by estimate. */
struct summary_list {
	struct summary_row *rows;
	size_t count;
};

struct summary_stream {
	const struct trace_stream *stream;
	const char *sink_name;
	const char *decoder; /* "fast", "opencsd" or "fast+opencsd" */
	struct stream_counts counts;
	bool has_cycles;
};

struct summary_period {
	struct totals
		totals; /* a window has no pending bytes: they enter it once they are settled */
	struct task_totals tasks;
	bool exact;
	uint64_t elapsed_ns;
	struct summary_stream *streams;
	struct summary_list processes, threads, functions, unattributed, focus;
};

struct summary {
	const struct quality *quality;
	size_t nr_streams;
	size_t nr_periods; /* 1 without windows */
	bool has_cycles;
	bool has_time, has_inclusive; /* in its functions' rows */
	int32_t focus_pid;
	struct summary_period periods[PERIODS];
};

/*
 * Lists at most @limit rows of each kind.  @waiting bytes were captured, and have yet to reach the
 * pipeline.  The summary points into @profile and @quality, which must not change while it is used.
 */
void summary_init(struct summary *summary, struct profile *profile, const struct quality *quality,
		  size_t limit, uint64_t waiting);
void summary_clear(struct summary *summary);

/* Why it holds no instruction and no message, with the fix, for the caller to free; else NULL. */
char *summary_why_empty(const struct summary *summary);

static inline void cleanup_summary_clear(struct summary *summary)
{
	summary_clear(summary);
}

#endif
