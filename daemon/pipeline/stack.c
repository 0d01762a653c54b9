// SPDX-License-Identifier: MIT
#include "pipeline/stack.h"

#include "pipeline/arrive.h"

void stack_doubt(struct stack *stack, uint64_t from_ns, uint64_t until_ns)
{
	ANALYSES_CALL(stack->analyses, losing, stack);
	if (!stack_is_at_rest(stack))
		from_ns = 0;
	for (size_t i = 0; i < stack->depth; i++)
		stack->frames[i].known_until_ns = MAX(stack->frames[i].known_until_ns, from_ns);
	frames_abandon_parked(stack, MAX(from_ns, stack->now.ns));
	frames_doubt(stack, 0, until_ns);
	stack->doubted = true;
}

static void drop_frames(struct stack *stack)
{
	frames_abandon_parked(stack, stack->now.ns);
	frames_pop_to(stack, 0, false);
	stack->pending = (struct pending){ .branch = BRANCH_UNSEEN };
	stack->suspended = stack->newborn = false;
}

void stack_cut(struct stack *stack)
{
	ANALYSES_CALL(stack->analyses, losing, stack);
	drop_frames(stack);
}

bool stack_is_at_rest(const struct stack *stack)
{
	/* Kernel code that is traced stops where the next task's begins. */
	return stack->depth && (stack->suspended || top(stack)->kernel);
}

void stack_rewind(struct stack *stack)
{
	stack_cut(stack);
	stack->now.ns = 0;
	stack->now.clocked = false;
}

/* Moves the clock to the end of @step, and returns the time that has passed. */
static uint64_t advance(struct stack *stack, const struct step *step)
{
	struct position *now = &stack->now;
	uint64_t passed = now->ns && step->ns > now->ns ? step->ns - now->ns : 0;

	now->ns = MAX(now->ns, step->ns);
	now->slack_ns = step->slack_ns;
	now->clocked = step->ns;
	return passed;
}

static void run_until(struct stack *stack, const struct step *step)
{
	*(step->kernel ? &stack->now.kernel_ns : &stack->now.user_ns) += advance(stack, step);
}

static void take_exception(struct stack *stack, const struct step *step)
{
	run_until(stack, step);
	/*
	 * With nothing run since the last exception, the code that it interrupted is still the one
	 * to resume.
	 */
	if (!stack->suspended) {
		stack->resume_address = step->address;
		stack->doubted = false;
		if (stack->depth && stack->pending.branch == BRANCH_RETURN &&
		    top(stack)->return_address == step->address && return_to(stack, step->address))
			stack->pending.branch = BRANCH_NONE;
	}
	stack->suspended = stack->vectored = true;
}

static void leave_exception(struct stack *stack)
{
	size_t i = stack->depth;

	while (i && !stack->frames[i - 1].interrupt)
		i--;
	if (!i) {
		stack_cut(stack);
		return;
	}
	return_from_interrupt(stack, i - 1);
	stack->suspended = true;
	stack->vectored = stack->doubted = false;
}

static void run_code(struct stack *stack, const struct step *step)
{
	if (!arrive_plainly(stack, step)) {
		/* Nothing comes before the start of a program. */
		if (step->program_start && !stack->now.instructions)
			stack->newborn = true;
		arrive(stack, step);
		stack->at_window_edge = false;
	}
	run_until(stack, step);
	if (step->kind == STEP_MISSING) {
		stack->pending = (struct pending){ .branch = BRANCH_UNSEEN };
		/* After a tail call into such code, the return will not be seen. */
		for (size_t i = called_frame(stack); top(stack)->tail && i < stack->depth; i++)
			stack->frames[i].deadline_ns = 0;
		return;
	}
	stack->now.instructions += step->instructions;
	stack->step = step;
	top(stack)->site = step->offset + step->next;
	ANALYSES_CALL(stack->analyses, ran, stack, step->instructions);
	stack->pending = (struct pending){ step->address + step->next, step->branch };
	if (step->branch == BRANCH_EXCEPTION_RETURN)
		leave_exception(stack);
}

/* The thread has left the code that a filter lets through, by its pending branch. */
static void leave_filter(struct stack *stack)
{
	uint8_t branch = stack->pending.branch;

	if (branch == BRANCH_RETURN && stack->depth)
		frames_pop_to(stack, called_frame(stack), true);
	if (branch < BRANCH_UNSEEN)
		stack->pending.branch = branch < BRANCH_CALL ? BRANCH_UNSEEN_JUMP : BRANCH_UNSEEN;
}

void stack_end(struct stack *stack)
{
	ANALYSES_CALL(stack->analyses, losing, stack);
	leave_filter(stack);
	drop_frames(stack);
}

static void begin_timeslice(struct stack *stack, const struct step *step)
{
	uint64_t since_ns = stack->now.ns;
	/* Kernel trace that stops with its callers in view was stopped by a context switch, not a filter. */
	bool switched = stack->depth && top(stack)->kernel && top(stack)->return_address;

	if (step->trace_on && !stack->suspended) {
		leave_filter(stack);
		if (!switched) {
			run_until(stack, step);
			return;
		}
	}
	stack->vectored &= !step->trace_on;
	if (advance(stack, step) && stack->depth)
		ANALYSES_CALL(stack->analyses, waited, stack, since_ns);
}

static inline void take_step(struct stack *stack, const struct step *step)
{
	switch (step->kind) {
	case STEP_RUN:
		begin_timeslice(stack, step);
		break;
	case STEP_EXCEPTION:
		take_exception(stack, step);
		break;
	case STEP_GAP:
		stack_end(stack);
		ANALYSES_CALL(stack->analyses, cut, stack);
		break;
	case STEP_PROBE:
		ANALYSES_CALL(stack->analyses, probe, stack,
			      &image_probes(step->function->image)->sites[step->offset]);
		break;
	default:
		run_code(stack, step);
		break;
	}
}

/* Lets the only analysis take what steps it can, and returns the first of the rest. */
static const struct step *run_plainly(struct stack *stack, const struct step *first,
				      const struct step *end)
{
	struct analysis *analysis = stack->analyses->analyses[0];
	const struct step *step;

	if (!stack->depth || stack->suspended || stack->at_window_edge)
		return first;
	step = analysis->ops->run_plain(analysis, stack, first, end);
	if (step > first)
		run_until(stack, step - 1);
	return step;
}

/* Whether the top frame is the interpreter's, and has returned to a caller that was not seen. */
static bool returns_to_unknown(const struct stack *stack)
{
	return stack->pending.branch == BRANCH_RETURN && stack->depth &&
	       top(stack)->function->interpreter && !top(stack)->return_address &&
	       !top(stack)->interrupt && !top(stack)->tail;
}

static NOINLINE void run_python(struct stack *stack, const struct step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct step step = steps[i];

		if (step.kind == STEP_CODE) {
			step.function = function_folded(step.function);
			/* As for any stub, a jump to where it has no symbol is a tail call. */
			step.entry |= step.function->interpreter && steps[i].function->stub &&
				      stack->pending.branch == BRANCH_INDIRECT_JUMP;
			/* Its frame stands for that caller as well. */
			if (step.function->interpreter && returns_to_unknown(stack))
				stack->pending.branch = BRANCH_NONE;
		}
		take_step(stack, &step);
	}
	stack->step = NULL;
}

void stack_run(struct stack *stack, const struct step *steps, size_t count)
{
	const struct step *end = steps + count;
	bool plain = stack->analyses->count == 1 && stack->analyses->analyses[0]->ops->run_plain;

	if (unlikely(stack->python)) {
		run_python(stack, steps, count);
		return;
	}
	for (const struct step *step = steps; step < end; step++) {
		if (plain && (step = run_plainly(stack, step, end)) == end)
			break;
		take_step(stack, step);
	}
}
