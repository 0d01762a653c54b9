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
	stack->vectored = false;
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
	default:
		run_code(stack, step);
		break;
	}
}

static bool all_take_brief_calls(const struct analysis_list *list)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (!list->analyses[i]->ops->brief_call)
			return false;
	}
	return true;
}

/* Whether @step is called, and the one after it is where it returns to, or a stub's target. */
static inline bool is_brief_call(const struct stack *stack, const struct step *step)
{
	const struct function *function = step->function;

	if (!branch_is_call(stack->pending.branch) || step->kind != STEP_CODE)
		return false;
	if (step->branch == BRANCH_RETURN) {
		if (step[1].address != stack->pending.next || !stack->depth ||
		    step[1].function != top(stack)->function)
			return false;
	} else if (step->branch != BRANCH_INDIRECT_JUMP || !function->stub || !step[1].entry ||
		   step[1].function == function || !stack->depth) {
		return false;
	}
	return step[1].kind == STEP_CODE && step->entry && function->role == ROLE_PLAIN &&
	       !function->split && !function->binder && !stack->suspended &&
	       !stack->at_window_edge && step->kernel == top(stack)->kernel &&
	       step[1].kernel == step->kernel;
}

/* After a stub, the call that led to it is still pending. */
static inline void take_brief_call(struct stack *stack, const struct step *step)
{
	run_until(stack, step);
	stack->now.instructions += step->instructions;
	ANALYSES_CALL(stack->analyses, brief_call, stack, step);
	if (step->branch == BRANCH_RETURN)
		stack->pending.branch = BRANCH_NONE;
}

void stack_run(struct stack *stack, const struct step *steps, size_t count)
{
	const struct step *end = steps + count;
	const struct step *brief_end = count && all_take_brief_calls(stack->analyses) ? end - 1 :
											steps;

	for (const struct step *step = steps; step < end; step++) {
		if (step < brief_end && is_brief_call(stack, step))
			take_brief_call(stack, step);
		else
			take_step(stack, step);
	}
}
