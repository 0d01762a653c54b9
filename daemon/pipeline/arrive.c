// SPDX-License-Identifier: MIT
#include "pipeline/arrive.h"

/* How far below the top longjmp() or an unwinder can be when it leaves. */
#define UNWINDER_DEPTH 4
#define NO_FRAME SIZE_MAX

/* Puts @step's function in the place of frame @index, to return as that would have. */
static void replace(struct stack *stack, size_t index, const struct step *step, bool seen)
{
	struct frame *frame = &stack->frames[index];
	bool tail = frame->tail, interrupt = frame->interrupt, outermost = frame->outermost;
	bool binding = frame->function->binder;
	uint64_t return_address = frame->return_address;

	frames_pop_to(stack, index, seen);
	stack->newborn = !frame->uncertain;
	/* It is the same slot, so ->interrupted stays. */
	frames_add(stack, step);
	frame->tail = tail;
	frame->interrupt = interrupt;
	frame->outermost = outermost;
	frame->binding = binding;
	frame->return_address = return_address;
	frames_enter(stack, frame);
}

/* The frame by which the thread entered the kernel; the depth if it is in user code. */
static size_t kernel_entry(const struct stack *stack)
{
	size_t i = stack->depth;

	while (i && stack->frames[i - 1].kernel)
		i--;
	return i;
}

/* Across a context switch the kernel's trace resumes in other functions, but the outer ones stay. */
static void start_afresh(struct stack *stack, const struct step *step)
{
	if (step->kernel && stack->depth && top(stack)->kernel) {
		replace(stack, stack->depth - 1, step, false);
		return;
	}
	frames_pop_to(stack, 0, false);
	frames_push(stack, step, 0, false);
}

static void tail_call(struct stack *stack, const struct step *step)
{
	size_t called = called_frame(stack);

	/* Functions that jump to each other in a cycle, and a cold part that jumps back. */
	for (size_t i = called; i < stack->depth; i++) {
		if (stack->frames[i].function != step->function)
			continue;
		if (step->entry)
			replace(stack, i, step, true);
		else
			frames_pop_to(stack, i + 1, true);
		return;
	}
	if (top(stack)->function->stub || top(stack)->binding ||
	    stack->depth - called > MAX_TAIL_CALLS)
		replace(stack, stack->depth - 1, step, true);
	else
		frames_push(stack, step, top(stack)->return_address, true);
}

/* The innermost call that was to return to @address. */
static size_t find_call(const struct stack *stack, uint64_t address)
{
	for (size_t i = stack->depth; address && i--;) {
		const struct frame *frame = &stack->frames[i];

		if (frame->return_address == address && !frame->tail && !frame->interrupt)
			return i;
	}
	return NO_FRAME;
}

bool return_to(struct stack *stack, uint64_t address)
{
	size_t found = find_call(stack, address);

	if (found != NO_FRAME)
		frames_pop_to(stack, found, true);
	return found != NO_FRAME;
}

/* Where the call that frame @index is making would return to. */
static uint64_t call_site(const struct stack *stack, size_t index)
{
	return index + 1 < stack->depth ? stack->frames[index + 1].return_address : 0;
}

static bool is_passing_exception_on(const struct stack *stack, size_t index)
{
	return index + 1 < stack->depth && stack->frames[index + 1].function->role == ROLE_RESUME;
}

/* The outermost frame of longjmp() or the like, if that is running; else NO_FRAME. */
static size_t find_unwinder(const struct stack *stack)
{
	size_t found = NO_FRAME;

	for (size_t i = stack->depth; i-- && stack->depth - i <= UNWINDER_DEPTH;) {
		enum function_role role = stack->frames[i].function->role;

		if (role == ROLE_UNWIND || role == ROLE_RESUME)
			found = i;
		if (stack->frames[i].outermost)
			break;
	}
	return found;
}

/* A function that calls setjmp(), and then longjmp() to another place, switches coroutines. */
static bool yields_by_longjmp(struct stack *stack)
{
	size_t i = find_unwinder(stack);
	const struct frame *caller;

	while (i && i != NO_FRAME && stack->frames[i].tail)
		i--;
	if (!i || i == NO_FRAME)
		return false;
	caller = &stack->frames[i - 1];
	if (!caller->landing || caller->catches || caller->landed)
		return false;
	frames_pop_to(stack, i, true);
	return true;
}

static bool longjmp_to(struct stack *stack, uint64_t address)
{
	for (size_t i = stack->depth; i--;) {
		if (stack->frames[i].landing == address && !stack->frames[i].catches) {
			stack->frames[i].landed = true;
			if (yields_by_longjmp(stack))
				frames_park(stack, i + 1, true);
			frames_pop_to(stack, i + 1, true);
			return true;
		}
	}
	return false;
}

/*
 * Control has come into the middle of a function from elsewhere, as it does to catch an exception.
 * The call site decides where an exception lands, so of a recursive function's frames the
 * innermost is right if all are at one site.  Otherwise one that has landed here before shows the
 * site, and failing that the innermost is a guess.
 */
static bool land(struct stack *stack, const struct step *step)
{
	size_t found = NO_FRAME;
	uint64_t site = 0;
	bool sure = true;

	for (size_t i = 0; i < stack->depth; i++) {
		if (stack->frames[i].landing == step->address && !is_passing_exception_on(stack, i))
			site = call_site(stack, i);
	}
	for (size_t i = stack->depth; i--;) {
		if (stack->frames[i].function != step->function ||
		    stack->frames[i].kernel != step->kernel || is_passing_exception_on(stack, i))
			continue;
		if (found == NO_FRAME && (!site || call_site(stack, i) == site))
			found = i;
		else if (found != NO_FRAME && !site)
			sure &= call_site(stack, i) == call_site(stack, found);
	}
	if (found == NO_FRAME)
		return false;
	frames_pop_to(stack, found + 1, true);
	if (!top(stack)->landing || top(stack)->catches) {
		top(stack)->landing = step->address;
		top(stack)->catches = true;
	}
	if (!sure)
		frames_doubt(stack, found, 0);
	return true;
}

static void arrive_from_afar(struct stack *stack, const struct step *step)
{
	if (!longjmp_to(stack, step->address) && !return_to(stack, step->address) &&
	    !land(stack, step))
		start_afresh(stack, step);
}

/*
 * A return or a jump has led where no call would have.  Unless it unwinds, that is a switch to
 * another coroutine: one that is parked, one further down the stack, or one not seen before.
 */
static void arrive_by_leap(struct stack *stack, const struct step *step)
{
	bool unwinds = find_unwinder(stack) != NO_FRAME, at_landing;
	bool stray = !unwinds && stack->pending.branch == BRANCH_RETURN;
	size_t found = find_call(stack, step->address);

	if (step->kernel || step->kind == STEP_MISSING) {
		arrive_from_afar(stack, step);
		return;
	}
	if (longjmp_to(stack, step->address))
		return;
	at_landing = unwinds && yields_by_longjmp(stack);
	if (at_landing)
		frames_park(stack, 0, true);
	if (frames_resume(stack, step->address))
		return;
	if (found != NO_FRAME && !at_landing) {
		if (!unwinds)
			frames_park(stack, found + 1, false);
		frames_pop_to(stack, found, true);
		return;
	}
	if (!unwinds && stack->depth && frames_correct_guess(stack, step->address))
		return;
	if (land(stack, step))
		return;
	if (unwinds)
		frames_pop_to(stack, 0, true);
	if (stray)
		ANALYSES_CALL(stack->analyses, losing, stack);
	frames_park(stack, 0, false);
	start_afresh(stack, step);
	top(stack)->stray = stray;
}

/* A frame whose call was not seen has returned.  Its caller was there before it. */
static void return_to_unknown(struct stack *stack, size_t called, const struct step *step)
{
	const struct frame old = stack->frames[called];
	struct frame *frame;

	frames_pop_to(stack, called, true);
	if (stack->depth && !old.outermost && top(stack)->function == step->function)
		return;
	if (stack->depth && !old.outermost) {
		arrive_from_afar(stack, step);
	} else if (!frames_resume(stack, step->address)) {
		frame = frames_add(stack, step);
		frame->outermost = old.outermost;
		frame->uncertain |= old.uncertain;
		if (!step->entry)
			frame->start = old.start;
		frames_enter(stack, frame);
	}
}

static void return_to_entry(struct stack *stack, const struct step *step)
{
	tail_call(stack, step);
	top(stack)->stray = true;
}

static void arrive_by_return(struct stack *stack, const struct step *step)
{
	size_t called = called_frame(stack);
	const struct frame *frame = &stack->frames[called];

	if (frame->interrupt)
		replace(stack, called, step, true); /* the stub that calls sigreturn() */
	else if (frame->return_address == step->address)
		frames_pop_to(stack, called, true);
	else if (!frame->return_address)
		return_to_unknown(stack, called, step);
	else if (step->entry)
		return_to_entry(stack, step);
	else
		arrive_by_leap(stack, step);
}

/* glibc's swapcontext() goes by way of setcontext() to its own last instructions. */
static bool is_end_of_switch(const struct stack *stack, const struct function *function)
{
	for (size_t i = called_frame(stack); function->role == ROLE_SWITCH && i < stack->depth;
	     i++) {
		if (stack->frames[i].function == function)
			return true;
	}
	return false;
}

static void start_coroutine(struct stack *stack, const struct step *step)
{
	struct frame *frame = frames_add(stack, step);

	frame->outermost = true;
	frames_enter(stack, frame);
}

static void arrive_by_indirect_jump(struct stack *stack, const struct step *step)
{
	enum function_role role = top(stack)->function->role;

	if (step->function == top(stack)->function ||
	    (!step->entry && longjmp_to(stack, step->address)))
		return;
	if (step->entry && (role == ROLE_SWITCH || role == ROLE_UNWIND))
		start_coroutine(stack, step);
	else if (step->entry || step->function->stub || top(stack)->function->stub ||
		 is_end_of_switch(stack, step->function))
		tail_call(stack, step);
	else if (stack->frames[called_frame(stack)].return_address == step->address &&
		 !top(stack)->tail)
		frames_pop_to(stack, called_frame(stack), true);
	else
		arrive_by_leap(stack, step);
}

static void arrive_unseen(struct stack *stack, const struct step *step)
{
	if (step->entry) {
		if (stack->pending.branch == BRANCH_UNSEEN_JUMP)
			frames_pop_to(stack, called_frame(stack), false);
		frames_push(stack, step, 0, false);
	} else if (step->function == top(stack)->function) {
		return;
	} else if (step->kind == STEP_MISSING && top(stack)->function->stub) {
		tail_call(stack, step);
	} else {
		arrive_from_afar(stack, step);
	}
}

/* One instruction early to restart a system call; one late when the kernel has emulated it. */
static bool resumes(uint64_t expected, uint64_t address)
{
	return expected - address <= 4 || address - expected <= 4;
}

void return_from_interrupt(struct stack *stack, size_t index)
{
	stack->pending = stack->frames[index].interrupted;
	stack->resume_address = stack->frames[index].return_address;
	frames_pop_to(stack, index, true);
}

/* The first step after an exception.  True if the interrupted code goes on. */
static bool resume(struct stack *stack, const struct step *step)
{
	stack->suspended = false;
	if (resumes(stack->resume_address, step->address))
		return true;
	for (size_t i = stack->depth; !stack->vectored && i--;) {
		if (stack->frames[i].interrupt &&
		    resumes(stack->frames[i].return_address, step->address)) {
			return_from_interrupt(stack, i);
			return true;
		}
	}
	if (step->program_start) {
		stack->newborn = true;
		start_afresh(stack, step);
	} else if (stack->vectored || (step->entry && !stack->doubted)) {
		struct frame *frame = frames_add(stack, step);

		frame->interrupt = true;
		frame->return_address = stack->resume_address;
		frame->interrupted = stack->pending;
		frames_enter(stack, frame);
	} else {
		/* The kernel's own fault handlers do this.  Elsewhere, trace is missing. */
		if (!step->kernel && stack->resume_address)
			stack_doubt(stack, 0, 0);
		arrive_from_afar(stack, step);
	}
	return false;
}

/* The thread is in user code again, though its way out of the kernel was not followed. */
static void leave_kernel(struct stack *stack)
{
	size_t entry = kernel_entry(stack);

	if (!stack->frames[entry].interrupt) {
		frames_pop_to(stack, entry, false);
		stack->pending.branch = BRANCH_UNSEEN;
		stack->suspended = false;
		return;
	}
	frames_pop_to(stack, entry + 1, false);
	return_from_interrupt(stack, entry);
	stack->suspended = true;
	stack->vectored = stack->doubted = false;
}

void arrive(struct stack *stack, const struct step *step)
{
	if (unlikely(stack->depth && top(stack)->kernel && !step->kernel))
		leave_kernel(stack);
	if (stack->suspended && !resume(stack, step))
		return;
	switch (stack->depth ? stack->pending.branch : BRANCH_CALL) {
	case BRANCH_CALL:
	case BRANCH_INDIRECT_CALL:
		frames_push(stack, step, stack->depth ? stack->pending.next : 0, false);
		return;
	case BRANCH_RETURN:
		arrive_by_return(stack, step);
		break;
	case BRANCH_INDIRECT_JUMP:
		arrive_by_indirect_jump(stack, step);
		break;
	case BRANCH_UNSEEN:
	case BRANCH_UNSEEN_JUMP:
		arrive_unseen(stack, step);
		break;
	default:
		break;
	}
	/*
	 * A jump, a fall into the next function, or a call that was a function's last instruction.
	 */
	if (!stack->depth)
		start_afresh(stack, step);
	else if (top(stack)->function != step->function)
		tail_call(stack, step);
}
