/* SPDX-License-Identifier: MIT */
/* Each thread's stack where its trace ends, and what the thread was doing then. */
#ifndef CSMON_ANALYSIS_BACKTRACE_BACKTRACE_H
#define CSMON_ANALYSIS_BACKTRACE_BACKTRACE_H

#include "pipeline/analysis.h"
#include "pipeline/selection.h"

#define NO_OFFSET UINT64_MAX

/* How control came to a frame from the one outside it. */
enum frame_link {
	ENTERED_BY_CALL,
	ENTERED_BY_TAIL_CALL,
	ENTERED_BY_SIGNAL, /* it is a handler */
	ENTERED_BY_STRAY_RETURN, /* the other returned here, and not to its caller */
};

struct saved_frame {
	struct image *image; /* lent by the address spaces; NULL for code in no known mapping */
	struct symbol *symbol; /* a symbol_function(), or NULL */
	uint64_t offset; /* of the instruction that it is at, or NO_OFFSET */
	enum frame_link link;
	bool interpreter; /* it stands for all of a Python interpreter */
	bool joined; /* the frames outside it are from before a gap */
	/* It branched to @bad_target, where there is no code, by this enum branch_kind; or 0. */
	uint8_t bad_branch;
	uint64_t bad_target;

	/* private */
	const struct function *function; /* NULL if none of its instructions ran */
	uint64_t start_user_ns;
	bool has_caller; /* it is known where it should return */
};

/* Starts as zeros. */
struct saved_stack {
	struct saved_frame *frames; /* outermost first */
	size_t depth;
	bool complete; /* the first is where the thread began */
};

enum thread_state {
	THREAD_CRASHED,
	THREAD_RUNNING,
	THREAD_RUNNABLE,
	THREAD_BLOCKED,
	THREAD_STOPPED,
	THREAD_EXITED,
	THREAD_UNKNOWN,
	THREAD_STATES
};

struct thread_backtrace {
	struct thread_info who;
	enum thread_state state;
	const char *signal; /* that ended it; NULL if none did, or it is not known which */
	const char *fault; /* what its last instruction caused, such as "data fault"; or NULL */
	uint64_t waited_ns; /* in that state; 0 if unknown */
	int syscall; /* in which it waits, or SYSCALL_NONE */
	uint64_t time_ns; /* of @stack; 0 if unknown */
	bool outdated; /* it ran, or may have, after that */
	struct saved_stack stack;
	bool throwing; /* an exception is still in flight */
	struct saved_stack thrown; /* where it came from; empty if the trace does not show that */
};

struct backtrace_options {
	/* Empty for the process of @tid, or for all without one. */
	const struct selection *selection;
	int32_t tid; /* comes first; 0 for none */
	/* If that thread crashed: when, and by which signal if that is known. */
	uint64_t crash_ns;
	const char *signal;
};

struct backtrace {
	struct analysis analysis;
	/* Once its pipeline has finished: the crashed first, and the others by process and ID. */
	struct thread_backtrace *threads;
	size_t nr_threads;
	uint64_t end_ns; /* the moment that the states are of; 0 if unknown */

	/* private */
	struct backtrace_options options;
	int32_t pid;
	struct traced_thread *by_tid, *latest;
	struct time_span *gaps;
	size_t nr_gaps;
};

/* @options->selection is lent. */
struct backtrace *backtrace_new(const struct backtrace_options *options);
void backtrace_free(struct backtrace *backtrace);
DEFINE_CLEANUP(struct backtrace *, backtrace_free)

#endif
