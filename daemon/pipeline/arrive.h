/* SPDX-License-Identifier: MIT */
/* How control came to a step, and what that does to the thread's frames. */
#ifndef CSMON_PIPELINE_ARRIVE_H
#define CSMON_PIPELINE_ARRIVE_H

#include "pipeline/frames.h"

/* In pending.branch: code that the trace does not show has run since. */
#define BRANCH_UNSEEN (BRANCH_EXCEPTION_RETURN + 1)
/* Likewise, and the top function left by a jump: it may be over. */
#define BRANCH_UNSEEN_JUMP (BRANCH_EXCEPTION_RETURN + 2)

#define MAX_TAIL_CALLS 16

/* Makes @step's function the top frame. */
void arrive(struct stack *stack, const struct step *step);

/* The same for the commonest cases: a call, a return from the top frame, or a jump in it.  Else false. */
static inline bool arrive_plainly(struct stack *stack, const struct step *step)
{
	const struct frame *frame;

	if (unlikely(!stack->depth || stack->suspended))
		return false;
	frame = top(stack);
	if (unlikely(frame->kernel != step->kernel))
		return false;
	if (branch_is_call(stack->pending.branch)) {
		frames_push(stack, step, stack->pending.next, false);
		return true;
	}
	if (stack->pending.branch <= BRANCH_JUMP)
		return frame->function == step->function && !stack->at_window_edge;
	if (stack->pending.branch != BRANCH_RETURN || frame->return_address != step->address ||
	    frame->tail || frame->interrupt || stack->depth < 2 ||
	    frame[-1].function != step->function)
		return false;
	frames_pop_to(stack, stack->depth - 1, true);
	return true;
}

/* Returns from the innermost call that was to return to @address, if there is one. */
bool return_to(struct stack *stack, uint64_t address);
/* Leaves the interrupt's frame at @index, and all above it. */
void return_from_interrupt(struct stack *stack, size_t index);

#endif
