/* SPDX-License-Identifier: MIT */
/*
 * One thread's call stack, rebuilt from its steps.
 *
 * Trace shows branches and no stack pointer, so frames are matched by return address and, after
 * longjmp() or a C++ exception, by function.  A function that is reached by a tail call is pushed
 * above its caller, which lasts until both return.  Stubs such as PLT entries are replaced by their
 * target.  A signal handler is pushed above the code that it interrupted, and so is kernel code.
 *
 * A coroutine is pushed above the one that switched to it.  When it yields, its frames leave and
 * are parked, until control comes back to the address where it left off.
 *
 * In a thread that runs Python, the whole interpreter is one function, and most of its frames are
 * folded: they have the marks of the frame that they serve, and neither enter nor leave.
 */
#ifndef CSMON_PIPELINE_STACK_H
#define CSMON_PIPELINE_STACK_H

#include "pipeline/cpu-timeline.h"

/* Past this, the outer half of the frames is dropped and the rest become uncertain. */
#define STACK_MAX_DEPTH 4096

/* A point in a thread's life.  Only stack_rewind() takes @ns back; no other count decreases. */
struct position {
	uint64_t ns; /* the latest time that is known */
	uint64_t user_ns, kernel_ns; /* spent running traced code */
	uint64_t instructions;
	uint32_t slack_ns; /* how far @ns may be off */
	bool clocked; /* false if @ns is left over from an earlier point */
};

/* The branch that a thread took last, whose target it has yet to run. */
struct pending {
	uint64_t next; /* the address after it */
	uint8_t branch;
};

struct frame {
	const struct function *function;
	/* It has lasted since then at least.  The counts leave out what ran while it was parked. */
	struct position start;
	uint64_t known_until_ns; /* on leaving: it lasted until then at least */
	uint64_t deadline_ns; /* see stack_set_deadline() */
	uint64_t overdue_ns; /* when overdue() last came for it; else 0 */
	bool called; /* it began with a call that was seen */
	bool continues; /* it is no call, but a further piece of the frame below */
	bool head_inlined; /* it began at a .part, so its caller has the function's start inlined */
	bool stray; /* a return led to it, from a function that it had not called */
	bool ended; /* on leaving: it was followed to its end */
	bool parked; /* it leaves, or enters again, only because its coroutine does */
	/* Several coroutines had yielded at the same place, and it was taken for the earliest. */
	bool guessed;
	/* It may not really be here, or has callers that are not known. */
	bool uncertain;
	bool kernel;
	uint16_t folded; /* how far below it the frame is that it serves; 0 if it is not folded */
	uint32_t marks[STACK_SLOTS]; /* one for each analysis; they start as 0 */
	/* Just after the branch that it took last, such as a call, for function_offset(); or 0. */
	uint32_t site;

	/* private */
	bool tail; /* it returns together with the frame below */
	bool interrupt; /* it returns by an exception return or sigreturn() */
	bool binding; /* it is the dynamic linker, which ends by jumping to what was called */
	bool outermost; /* of its coroutine */
	bool catches; /* @landing is from an exception, not from setjmp() */
	bool landed; /* control has come to @landing since that was set */
	uint64_t return_address; /* 0 if unknown */
	uint64_t landing; /* where control can come back to it from any depth */
	struct pending interrupted; /* only if @interrupt */
};

/* Trace that a sink lost.  The times are 0 without a clock. */
struct gap {
	unsigned int sink;
	int stream; /* -1 for all of the sink's */
	uint32_t cause; /* as in an EVENT_GAP */
	uint64_t from_ns, until_ns;
};

struct analysis_list;

/* Starts as zeros after @analyses and @thread. */
struct stack {
	const struct analysis_list *analyses;
	struct thread_info thread;
	unsigned int stream; /* that of its latest timeslice */
	uint32_t marks[STACK_SLOTS];
	struct position now;
	uint64_t
		unseen_ns; /* for its owner to add to: time in which the thread may have run unseen */
	struct frame *frames; /* outermost first */
	size_t depth;
	size_t nr_folded; /* of those */
	bool python; /* for its owner to set: the interpreter is to be folded */
	const struct step *step; /* valid only in ran() */
	/* For its owner to set: the thread's start is in the trace, so it has no unseen callers. */
	bool newborn;
	/* Likewise: its next step begins a strobed window, and so is no call, wherever it is. */
	bool at_window_edge;

	/* private */
	size_t room;
	uint64_t deadline_ns; /* no frame's is earlier; 0 if none has one */
	struct coroutine *parked; /* the earliest first */
	size_t nr_parked, parked_frames;
	bool switches; /* a parked coroutine has been resumed */
	struct pending pending;
	bool suspended; /* by an exception, which should return to @resume_address */
	bool vectored; /* and its handler is traced */
	bool doubted; /* it may have run unseen since that exception */
	uint64_t resume_address;
};

/* The one that analyses know, for any frame. */
static inline const struct frame *frame_shown(const struct frame *frame)
{
	return frame - frame->folded;
}

void stack_run(struct stack *stack, const struct step *steps, size_t count);
/*
 * The thread may have run unseen between these times, which are 0 if unknown: its frames leave, and
 * enter again as uncertain.
 */
void stack_doubt(struct stack *stack, uint64_t from_ns, uint64_t until_ns);
/* Some is lost: its frames leave. */
void stack_cut(struct stack *stack);
/* The same where nothing is lost before its last step, so that a return there still counts. */
void stack_end(struct stack *stack);
/* The next step is from an earlier time: its frames leave, and its clock starts again. */
void stack_rewind(struct stack *stack);

/* Asks for the analyses' overdue(), if @frame is known to last until @ns.  The earliest counts. */
void stack_set_deadline(struct stack *stack, struct frame *frame, uint64_t ns);
/* Asks for the analyses' alarm(), once the trace has reached @ns.  That may also come sooner. */
static inline void stack_set_alarm(struct stack *stack, uint64_t ns)
{
	stack->deadline_ns = MIN(stack->deadline_ns ?: ns, ns);
}

/* Whether the thread's frames stay as they are for as long as it has no further step. */
bool stack_is_at_rest(const struct stack *stack);
/* They are known to last until @ns. */
void stack_check_deadlines(struct stack *stack, uint64_t ns);

/* How many frames it has memory for. */
static inline size_t stack_size(const struct stack *stack)
{
	return stack->room + stack->parked_frames;
}

/* Calls function_keep() for all that it refers to. */
void stack_keep(const struct stack *stack);
/* Frees its memory, and calls no callback. */
void stack_clear(struct stack *stack);

#endif
