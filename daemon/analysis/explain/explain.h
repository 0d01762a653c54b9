/* SPDX-License-Identifier: MIT */
/*
 * Explains where a thread's time went, as causes that add up to the interval.
 *
 * It takes two passes over a capture.  The scheduling records say when the thread ran, and whom it
 * waited for.  The trace of those threads then says where each of them was.
 */
#ifndef CSMON_ANALYSIS_EXPLAIN_EXPLAIN_H
#define CSMON_ANALYSIS_EXPLAIN_EXPLAIN_H

#include "pipeline/analysis.h"

enum subject {
	SUBJECT_INTERVAL, /* it is compared with nothing */
	SUBJECT_CYCLE, /* of the thread's loop */
	SUBJECT_CALL, /* of ->function */
	SUBJECT_PROBES, /* from a hit of ->from_probe to one of ->to_probe */
};

struct explain_request {
	int32_t tid;
	uint64_t from_ns, until_ns; /* either may be 0, for as far as the capture goes */
	enum subject subject;
	const char *function; /* lent; see image_find_function() */
	const char *from_probe, *to_probe; /* lent; see probe_is_named().  They may be the same. */
	bool unfinished; /* it was still going on at @until_ns */
	bool cut; /* a gap hides its start or its end */
	bool brief; /* counts no jumps, and compares with fewer calls */
	bool interpreter; /* as in struct pipeline_options */
};

enum cause_kind {
	CAUSE_RUNNING,
	CAUSE_PAGE_FAULT,
	CAUSE_SYSTEM_CALL,
	CAUSE_INTERRUPT,
	CAUSE_BLOCKED,
	CAUSE_RUNNABLE,
	CAUSE_UNKNOWN,
	CAUSE_KINDS
};

/* As spelled in JSON. */
extern const char *const cause_kind_names[CAUSE_KINDS];

/* What more there is to say of a cause's kind. */
enum cause_detail {
	DETAIL_NONE,
	DETAIL_AS_USUAL, /* running, in all that took about as long as usual */
	DETAIL_FILTERED, /* running, in code that was not traced */
	DETAIL_STOPPED, /* blocked, by a signal or a debugger */
	DETAIL_STILL_BLOCKED, /* no wake-up ends it */
	DETAIL_PREEMPTED,
	DETAIL_WOKEN,
	DETAIL_TIMER_LATE, /* runnable: its timer was due, and had not fired */
	DETAIL_NO_TRACE, /* unknown, though it had a CPU */
	DETAIL_NO_RECORDS, /* unknown, as scheduling records are missing */
};

/* A place in the code.  The strings are printable, and NULL where unknown. */
struct place {
	char *function; /* its short name */
	char *file;
	uint32_t line;
};

/* From outermost to innermost.  Of each library call it has only the outermost frame. */
struct path {
	struct place *frames;
	size_t count;
};

/* The innermost frame that has a source line; else NULL. */
const struct place *path_last_line(const struct path *path);

struct loop {
	struct place at; /* its ->function is NULL if there is no such loop */
	uint64_t count;
	double usual_count;
	bool estimated;
};

/* Who woke a thread or had its CPU, or which interrupt it took. */
struct other {
	char *name; /* of anything but a thread: "timer", "idle", an interrupt; else NULL */
	bool is_interrupt;
	struct thread_info thread; /* its ->tid is 0 if it is none */
	int priority; /* the thread's, as in struct sched_event */
	uint64_t ns; /* its part of the cause */
	struct cause *doing; /* what the thread did for most of that time; may be NULL */
};

struct cause {
	enum cause_kind kind;
	enum cause_detail detail;
	uint64_t ns;
	uint64_t ticks_ns; /* the part of that in the timer interrupts that hit it */
	uint64_t count; /* faults, system calls, interrupts or waits */
	const char *call; /* a constant: the system call, "page fault" or "trap"; or NULL */
	int cpu; /* the one that it waited for; else -1 */
	int priority; /* while it waited, as in struct sched_event */
	struct path path, kernel_path;
	struct other by;

	bool unusual; /* the usual call does not go there */
	bool inversion; /* the chain ends at a thread that one of lower priority kept from running */
	uint64_t usual_ns; /* running: what that code takes in the usual call */
	struct place left_usual; /* the branch or call at which it left the usual path */
	struct loop loop; /* one that ran far more often than usual */
};

struct explanation {
	struct thread_info thread;
	enum subject subject;
	bool unfinished, cut;
	uint64_t start_ns, end_ns;
	uint64_t usual_ns; /* the median */
	size_t nr_usual; /* the calls or cycles before it that were compared */
	bool has_records; /* of scheduling */
	struct cause *causes; /* the longest first */
	size_t nr_causes;
	struct quality quality; /* only warnings, and whether it is incomplete */
};

void explanation_clear(struct explanation *explanation);

static inline void cleanup_explanation_clear(struct explanation *explanation)
{
	explanation_clear(explanation);
}

struct explainer;

/* @spaces is lent. */
struct explainer *explainer_new(const struct explain_request *request, struct addr_spaces *spaces);
void explainer_free(struct explainer *explainer);
DEFINE_CLEANUP(struct explainer *, explainer_free)

/* A record_handler, for the first pass. */
void explainer_scan(void *explainer, const struct record *record);
/* Then: the analysis for the second pass.  Fails if the interval is empty. */
int explainer_plan(struct explainer *explainer, struct analysis **analysis);
/* Whether that pass needs @chunk, and in it a thread; the second is for struct allowance. */
bool explainer_needs_chunk(const struct explainer *explainer, const struct chunk *chunk);
bool explainer_needs_thread(void *explainer, int32_t tid, uint64_t time_ns);
/* Once, after that pass has finished and before its pipeline is freed. */
int explainer_conclude(struct explainer *explainer, struct explanation *explanation);

#endif
