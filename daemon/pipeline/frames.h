/* SPDX-License-Identifier: MIT */
/* How frames enter, leave and are parked.  arrive.c and stack.c decide when. */
#ifndef CSMON_PIPELINE_FRAMES_H
#define CSMON_PIPELINE_FRAMES_H

#include <string.h>

#include "pipeline/analysis.h"

/* The stack is not empty, for these two. */
static inline struct frame *top(const struct stack *stack)
{
	return &stack->frames[stack->depth - 1];
}

/* The frame that was really called, below those that it tail-called. */
static inline size_t called_frame(const struct stack *stack)
{
	size_t i = stack->depth - 1;

	while (i && stack->frames[i].tail)
		i--;
	return i;
}

/* Makes room for one more. */
void frames_grow(struct stack *stack);

/* The top frame has just been added for @step, in a function that has several pieces. */
void frames_note_piece(struct stack *stack, const struct step *step);

/* Sets all but its ->start. */
static inline void frame_init(struct frame *frame, const struct step *step)
{
	frame->function = step->function;
	/* Clearing all of it would take a string instruction, which is slow to start. */
	memset(&frame->known_until_ns, 0,
	       offsetof(struct frame, return_address) - offsetof(struct frame, known_until_ns));
	frame->return_address = frame->landing = 0;
	frame->called = step->entry;
	frame->kernel = step->kernel;
}

/* Adds a frame for @step's function.  The caller says how that was reached, and then enters it. */
static inline struct frame *frames_add(struct stack *stack, const struct step *step)
{
	struct frame *frame;

	if (unlikely(stack->depth == stack->room))
		frames_grow(stack);
	frame = &stack->frames[stack->depth];
	frame_init(frame, step);
	frame->start = stack->now;
	frame->called &= !stack->at_window_edge;
	frame->uncertain = !stack->depth && !stack->newborn;
	stack->newborn = false;
	stack->depth++;
	return frame;
}

/* Folds the top frame, which is the interpreter's, unless it has none to serve. */
bool frames_fold(struct stack *stack, struct frame *frame);

static inline void frames_announce(struct stack *stack, struct frame *frame)
{
	if (likely(!frame->function->interpreter) || !frames_fold(stack, frame))
		ANALYSES_CALL(stack->analyses, enter, stack, frame);
}

static inline void frames_enter(struct stack *stack, struct frame *frame)
{
	if (unlikely(frame->function->role == ROLE_SETJMP) && called_frame(stack)) {
		struct frame *caller = &stack->frames[called_frame(stack) - 1];

		caller->landing = frame->return_address;
		caller->catches = caller->landed = false;
	}
	frames_announce(stack, frame);
}

static inline void frames_push(struct stack *stack, const struct step *step,
			       uint64_t return_address, bool tail)
{
	struct frame *frame = frames_add(stack, step);

	frame->return_address = return_address;
	frame->tail = tail;
	if (unlikely(frame->function->split))
		frames_note_piece(stack, step);
	frames_enter(stack, frame);
}

/* Leaves @depth frames.  With @seen, the others are known to end now. */
static inline void frames_pop_to(struct stack *stack, size_t depth, bool seen)
{
	for (; stack->depth > depth; stack->depth--) {
		struct frame *frame = top(stack);

		frame->ended = seen;
		frame->known_until_ns = MAX(frame->known_until_ns, stack->now.ns);
		if (unlikely(frame->folded))
			stack->nr_folded--;
		else
			ANALYSES_CALL(stack->analyses, leave, stack, frame);
	}
}

/* Those from @first on leave, and enter again as uncertain, known to be there from @since_ns. */
void frames_doubt(struct stack *stack, size_t first, uint64_t since_ns);

/*
 * Parks those from @first on, a coroutine at a time.  With @at_landing the topmost will go on at
 * the landing of its top frame, and else by a return from that.
 */
void frames_park(struct stack *stack, size_t first, bool at_landing);
/* Goes on in a coroutine that left off at @address, if there is one. */
bool frames_resume(struct stack *stack, uint64_t address);
/* The top frame has returned to @address, which shows that another coroutine was the one resumed. */
bool frames_correct_guess(struct stack *stack, uint64_t address);
/* No parked frame is resumed.  They are known to have lasted until @until_ns. */
void frames_abandon_parked(struct stack *stack, uint64_t until_ns);

#endif
