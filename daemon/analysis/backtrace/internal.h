/* SPDX-License-Identifier: MIT */
/* Shared by the files of this folder. */
#ifndef CSMON_ANALYSIS_BACKTRACE_INTERNAL_H
#define CSMON_ANALYSIS_BACKTRACE_INTERNAL_H

#include <uthash.h>

#include "analysis/backtrace/backtrace.h"

#define MAX_THROWS 4
#define KEPT_EVENTS 16

/* Exceptions of an A-profile core, as ETMv4 and ETE number them. */
enum {
	EXCEPTION_CALL = 2,
	EXCEPTION_TRAP = 3,
	EXCEPTION_BREAKPOINT = 6,
	EXCEPTION_ALIGNMENT = 10,
	EXCEPTION_INSTRUCTION_FAULT = 11,
	EXCEPTION_DATA_FAULT = 12,
	EXCEPTION_IRQ = 14,
	EXCEPTION_FIQ = 15,
	EXCEPTION_NONE = UINT8_MAX + 1,
};

struct time_span {
	uint64_t from_ns, until_ns;
};

/* The C++ exceptions that a thread has thrown and not finished with, the latest last. */
struct throws {
	struct throw
	{
		struct saved_stack stack; /* empty if the throw was not seen */
		unsigned int handlers; /* that have caught it, and not ended */
		bool rethrown;
		bool before_gap;
		bool in_flight; /* this or another was thrown or caught since the last gap */
	}
	all[MAX_THROWS];
	size_t count;
};

/* The latest that concern a thread, in order. */
struct thread_events {
	struct sched_event events[KEPT_EVENTS];
	size_t count;
};

struct traced_thread {
	int32_t tid;
	struct thread_info who; /* set with @traced */
	bool traced, ran_user_code;

	/* Its stack when its frames were last lost, and its clocks then. */
	struct saved_stack stack;
	struct position lost;
	uint64_t lost_unseen_ns;
	bool moved; /* it has run code since */
	const struct function
		*returned; /* the latest Python function that was under all the rest */
	uint64_t gap_ns; /* how long it may have run unseen before that; TIME_NEVER if unknown */

	/* Its latest step, in user code if it has any. */
	uint64_t last_ns;
	unsigned int exception;
	bool cut; /* a gap came next */

	uint64_t untraced_ns; /* when it last ran where it could not be traced */
	struct throws throws;
	struct thread_events sched;
	UT_hash_handle hh;
};

/* stacks.c */
/* For each frame that enters. */
void stacks_note_call(const struct analysis *analysis, const struct stack *stack,
		      const struct frame *frame);
/* The first @depth frames of @stack, with those from before its last gap where they match. */
struct saved_stack stacks_save(const struct analysis *analysis, const struct traced_thread *thread,
			       const struct stack *stack, size_t depth);
void saved_stack_clear(struct saved_stack *stack);

/* throws.c */
void throws_note_call(const struct analysis *analysis, struct traced_thread *thread,
		      const struct stack *stack, const struct frame *frame);
void throws_note_gap(struct throws *throws);
/* Whether an exception is in flight where @end is.  Moves out its @origin, if that is known. */
bool throws_take(struct throws *throws, const struct saved_stack *end, struct saved_stack *origin);
void throws_clear(struct throws *throws);

/* state.c */
void thread_events_add(struct thread_events *kept, const struct sched_event *event);
/* When @thread crashed, and by which signal; 0 if it did not. */
uint64_t state_crash(const struct backtrace *backtrace, const struct traced_thread *thread,
		     uint64_t exit_ns, const char **signal);
/* Fills in what @thread was doing at @ns. */
void state_at(const struct backtrace *backtrace, const struct traced_thread *thread, uint64_t ns,
	      struct thread_backtrace *result);
const char *fault_name(unsigned int exception);

#endif
