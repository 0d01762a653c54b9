/* SPDX-License-Identifier: MIT */
/* The analysis that follows a few threads through the trace, and fills in the tallies of their windows. */
#ifndef CSMON_ANALYSIS_EXPLAIN_TRACKER_H
#define CSMON_ANALYSIS_EXPLAIN_TRACKER_H

#include "pipeline/analysis.h"
#include "analysis/explain/tree.h"

#define TRACKER_MAX_THREADS 24
/* Time that would need a further one gets none. */
#define TRACKER_MAX_TALLIES (2 * MIB)
#define LATEST_CALLS 4096

struct tracked_thread {
	int32_t tid;
	struct window **windows; /* lent; in order of time */
	size_t nr_windows;

	/* private */
	size_t next; /* the first window that ends after @ns */
	uint64_t ns; /* all before this has been tallied, or is in @unplaced_ns */
	uint64_t unplaced_ns; /* from then on it was wherever its next code is; or 0 */
	struct time_span unseen;
	uint32_t top; /* its innermost frame, as of its latest code */
	uint32_t exception; /* the one that it has taken since; or 0 */
	uint32_t fault, retried; /* a page fault that has just returned; the instructions since */
	uint32_t left; /* the frame that it left last */
	uint32_t outermost, fallback; /* its first frame; its innermost before that was lost */
	uint32_t returned; /* an orphan that has just returned to an address yet to be seen */
	uint32_t jump_node;
	uint64_t jump_address; /* of a jump whose target is yet to be seen; or 0 */
	bool returning, resumed, strobed;
};

/* Starts as zeros.  Its first thread is the subject. */
struct tracker {
	struct analysis analysis;
	struct tree tree;
	struct tracked_thread threads[TRACKER_MAX_THREADS];
	size_t nr_threads;
	bool full;

	/* For its owner to set. */
	const struct sched_log *log;
	uint64_t jumps_from_ns; /* about when the subject's interval begins; 0 for no jumps */
	/* The subject's latest @max_calls calls of @function before @calls_until_ns get windows too. */
	const char *function;
	uint64_t calls_until_ns;
	size_t max_calls;

	struct window *calls; /* in order of time */
	size_t nr_calls;

	/* private */
	struct window call; /* the one in progress, if @call_depth is not 0 */
	size_t call_depth;
	const char *from_probe, *to_probe;
	uint64_t call_unseen_ns; /* the stack's, at the first of those */
	struct analysis_ops probe_ops;
	size_t nr_tallies;
	uint32_t latest_calls
		[LATEST_CALLS]; /* nodes, by a hash of their caller and return address */
	uint64_t jumps_spent[2], jumps_seen; /* before the interval, and in it */
	bool in_interval;
};

void tracker_init(struct tracker *tracker);
/* Takes the intervals between these probes, which are lent, for its calls. */
void tracker_follow_probes(struct tracker *tracker, const char *from, const char *to);
/* NULL if it does not follow @tid. */
struct tracked_thread *tracker_thread(struct tracker *tracker, int32_t tid);
/* Settles the tree, and renumbers every tally. */
void tracker_settle(struct tracker *tracker);
/* After the trace; it does that too. */
void tracker_finish(struct tracker *tracker);
void tracker_clear(struct tracker *tracker);

#endif
