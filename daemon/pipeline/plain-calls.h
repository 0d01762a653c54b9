/* SPDX-License-Identifier: MIT */
/*
 * Nearly all steps follow a plain call, tail call, return or jump.  This loop takes those as arrive.c
 * would, for an analysis that is alone and needs no times, with its callbacks compiled in.
 */
#ifndef CSMON_PIPELINE_PLAIN_CALLS_H
#define CSMON_PIPELINE_PLAIN_CALLS_H

#include "pipeline/arrive.h"

/* In place of the analysis's enter() and ran().  The stack's ->depth and ->now are out of date. */
struct plain_ops {
	void (*enter)(struct analysis *analysis, struct frame *frame);
	void (*ran)(struct analysis *analysis, const struct frame *frame, const struct step *step);
};

static inline bool function_is_plain(const struct function *function)
{
	return function->role == ROLE_PLAIN && !function->split && !function->binder;
}

/* The frame that goes on if @top returns to @step; NULL if that is no plain return. */
static inline struct frame *plain_return(const struct stack *stack, struct frame *top,
					 const struct step *step)
{
	while (top->tail && top > stack->frames)
		top--;
	if (top == stack->frames || top->interrupt || top->return_address != step->address ||
	    top[-1].function != step->function)
		return NULL;
	return top - 1;
}

/* Whether a jump from @top to another function's @step is a tail call and nothing else. */
static inline bool is_plain_tail_call(const struct stack *stack, const struct frame *top,
				      const struct step *step)
{
	if (!step->entry || !function_is_plain(top->function) || top->binding || top->interrupt ||
	    top->outermost)
		return false;
	for (const struct frame *f = top; f > stack->frames && top - f < MAX_TAIL_CALLS; f--) {
		if (f->function == step->function)
			return false;
		if (!f->tail)
			return true;
	}
	return false;
}

static inline void plain_frame(struct frame *frame, const struct step *step,
			       uint64_t return_address, bool tail)
{
	frame_init(frame, step);
	frame->return_address = return_address;
	frame->tail = tail;
}

/* Returns the first step that it has not taken. */
static ALWAYS_INLINE const struct step *run_plain_calls(struct analysis *analysis,
							struct stack *stack,
							const struct step *step,
							const struct step *end,
							struct plain_ops ops)
{
	struct frame *frame = top(stack), *last = stack->frames + stack->room - 1;
	struct pending pending = stack->pending;
	const bool kernel = frame->kernel;
	uint64_t instructions = 0;

	for (; step < end && step->kind == STEP_CODE && step->kernel == kernel &&
	       step->branch != BRANCH_EXCEPTION_RETURN;
	     step++) {
		if (pending.branch == BRANCH_RETURN) {
			struct frame *caller = plain_return(stack, frame, step);

			if (unlikely(!caller))
				break;
			frame = caller;
		} else if (pending.branch >= BRANCH_CALL || frame->function != step->function) {
			if (unlikely(frame == last || !function_is_plain(step->function)))
				break;
			if (branch_is_call(pending.branch)) {
				plain_frame(++frame, step, pending.next, false);
			} else if (pending.branch > BRANCH_RETURN ||
				   !is_plain_tail_call(stack, frame, step)) {
				break;
			} else if (frame->function->stub) {
				plain_frame(frame, step, frame->return_address, frame->tail);
			} else {
				plain_frame(frame + 1, step, frame->return_address, true);
				frame++;
			}
			ops.enter(analysis, frame);
		}
		frame->site = step->offset + step->next;
		ops.ran(analysis, frame, step);
		instructions += step->instructions;
		pending = (struct pending){ step->address + step->next, step->branch };
	}
	stack->depth = frame + 1 - stack->frames;
	stack->pending = pending;
	stack->now.instructions += instructions;
	return step;
}

#endif
