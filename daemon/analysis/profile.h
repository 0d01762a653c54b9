/* SPDX-License-Identifier: MIT */
/* Counts by stream, thread, process and function: since the start, and over rolling windows. */
#ifndef CSMON_ANALYSIS_PROFILE_H
#define CSMON_ANALYSIS_PROFILE_H

#include "pipeline/analysis.h"
#include "pipeline/selection.h"
#include "analysis/counter-table.h"
#include "analysis/fold.h"
#include "analysis/run-time.h"

enum {
	TASK_RUN_NS, /* 0 if unknown */
	TASK_ESTIMATED,
	TASK_INSTRUCTIONS,
	TASK_STROBED, /* counts the batches in which it was */
	TASK_MISSING, /* visits to code with no image */
	TASK_COLUMNS
};

/* Of all the listed threads together.  Every member is a uint64_t. */
struct task_totals {
	uint64_t run_ns;
	uint64_t unseen; /* instructions that are estimated, and were not decoded */
	struct sched_coverage coverage;
};

struct profile {
	struct analysis analysis;

	struct counter_table
		functions; /* name, object; note: a shorter name; has FUNCTION_COLUMNS */
	struct counter_table focus; /* the same, in the process given to profile_focus() */
	struct counter_table threads; /* pid, tid, name; has TASK_COLUMNS */
	struct counter_table processes; /* pid, name; has TASK_COLUMNS */
	struct counter_table unattributed; /* pid, name, object, note; counts visits */
	int32_t focus_pid;
	bool only_opencsd; /* for the caller to set: the user turned the fast path off */
	const struct selection *selection; /* likewise: the same as the pipeline's */
	struct run_time run_time;

	/* private */
	struct counter_table totals, tasks, streams, elapsed;
	struct task_totals batch;
	struct fold fold;
};

/* With @windows it also keeps rolling sums, and bounds its tables. */
struct profile *profile_new(bool windows);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

/* Closes a second of the windows, which really lasted @elapsed_ns. */
void profile_tick(struct profile *profile, uint64_t elapsed_ns);
/* Starts to count one process's functions apart; 0 for none. */
void profile_focus(struct profile *profile, int32_t pid);

struct totals profile_totals(struct profile *profile, enum period period);
struct task_totals profile_task_totals(struct profile *profile, enum period period);
uint64_t profile_elapsed_ns(struct profile *profile, enum period period);
/* Of the stream with this @index in the latest trace's config. */
struct stream_counts profile_stream(struct profile *profile, size_t index, enum period period);

#endif
