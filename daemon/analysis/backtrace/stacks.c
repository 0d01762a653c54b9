// SPDX-License-Identifier: MIT
/* Copies what is known of a stack, and joins it to the one from before a gap. */
#include "analysis/backtrace/internal.h"

/* A function's mark is 0, or stands for the one place that has called it, or is this. */
#define MANY_CALLERS 1
/*
 * A gap could hide a function's return and its next call, from elsewhere.  So its frame keeps its
 * caller only if it ran so many times as long as the gap, or if it has no other and the gap is short.
 */
#define SEEN_TO_UNSEEN 8
#define SHORT_GAP_NS (20 * NSEC_PER_MSEC)

void stacks_note_call(const struct analysis *analysis, const struct stack *stack,
		      const struct frame *frame)
{
	uint32_t *mark = function_mark(frame->function, analysis->slot), site;
	const struct frame *caller;

	if (!frame->called || frame->parked || stack->depth < 2)
		return;
	caller = frame_shown(frame - 1);
	site = (caller->site * 2654435761U ^ (uint32_t)(uintptr_t)caller->function) | 2;
	*mark = !*mark || *mark == site ? site : MANY_CALLERS;
}

void saved_stack_clear(struct saved_stack *stack)
{
	free(stack->frames);
	*stack = (struct saved_stack){ 0 };
}

static struct saved_frame *push(struct saved_stack *stack)
{
	return APPEND(stack->frames, stack->depth);
}

static struct saved_frame save_frame(const struct frame *frame, size_t index)
{
	const struct function *function = frame->function;
	bool tail = frame->tail && !(index && frame[-1].function->interpreter);

	return (struct saved_frame){
		.image = function->image,
		.symbol = function->symbol,
		.offset = frame->site ? function_offset(function, frame->site) - 4 : NO_OFFSET,
		.link = frame->stray	 ? ENTERED_BY_STRAY_RETURN :
			frame->interrupt ? ENTERED_BY_SIGNAL :
			tail		 ? ENTERED_BY_TAIL_CALL :
					   ENTERED_BY_CALL,
		.interpreter = function->interpreter,
		.function = function,
		.has_caller = frame->return_address && !frame->interrupt,
		.start_user_ns = frame->start.user_ns,
	};
}

static enum lookup locate(const struct analysis *analysis, const struct stack *stack,
			  uint64_t address, struct saved_frame *frame)
{
	const struct exec_context exec = {
		.memory = analysis->config->streams[stack->stream].memory,
		.security_state = SECURITY_ANY,
		.tid = stack->thread.tid,
		.from_ns = stack->now.ns,
		.until_ns = stack->now.ns ?: TIME_NEVER,
	};
	struct mapping mapping;
	enum lookup result = addr_spaces_find(analysis->spaces, &exec, address, &mapping);

	if (result != LOOKUP_FOUND)
		return result;
	frame->image = mapping.image;
	frame->offset = mapping.offset + (address - mapping.start);
	frame->symbol = symbol_function(image_symbol_at(frame->image, frame->offset));
	image_put(mapping.image);
	return result;
}

/* Whether @address is in the same function as @frame, whose last instruction ended at @next. */
static bool move_within(struct saved_frame *frame, uint64_t next, uint64_t address)
{
	uint64_t offset = frame->offset + 4 + (address - next);

	if (!frame->symbol || frame->offset == NO_OFFSET ||
	    symbol_function(image_symbol_at(frame->image, offset)) != frame->symbol)
		return false;
	frame->offset = offset;
	return true;
}

/*
 * An exception stopped the top frame before the instruction at @address.  If a branch has just led
 * there, that may be in another function, or if it @may_be_bad, no code at all.
 */
static void stop_at(const struct analysis *analysis, const struct stack *stack,
		    const struct frame *frame, struct saved_stack *saved, uint64_t address,
		    const struct pending *pending, bool may_be_bad)
{
	struct saved_frame *top = &saved->frames[saved->depth - 1], there = { 0 };
	uint8_t branch = pending->branch;
	enum lookup result;

	/* With no branch pending, a return may have led to just after the frame's call. */
	if (branch == BRANCH_NONE && !frame->folded)
		move_within(top, address, address);
	if (branch == BRANCH_NONE || branch > BRANCH_RETURN ||
	    (branch < BRANCH_CALL && !frame->folded && move_within(top, pending->next, address)))
		return;
	result = locate(analysis, stack, address, &there);
	if (result == LOOKUP_FOUND && stack->python && image_is_interpreter(there.image))
		return;
	/* The interpreter has returned to the frame that it served. */
	if (result == LOOKUP_FOUND && frame->folded && branch == BRANCH_RETURN &&
	    there.symbol == top->symbol)
		return;
	if (result == LOOKUP_UNMAPPED && may_be_bad) {
		top->bad_branch = branch;
		top->bad_target = address;
	} else if (result == LOOKUP_FOUND && branch == BRANCH_RETURN && !top->has_caller) {
		/* No call of it was seen, so this is where it should return. */
		*top = there;
	} else if (result == LOOKUP_FOUND) {
		there.link = branch == BRANCH_RETURN ? ENTERED_BY_STRAY_RETURN :
			     branch_is_call(branch)  ? ENTERED_BY_CALL :
						       ENTERED_BY_TAIL_CALL;
		*push(saved) = there;
	}
}

static bool is_interrupt(unsigned int exception)
{
	return exception == EXCEPTION_IRQ || exception == EXCEPTION_FIQ;
}

/* Adds the frames from @first up to @depth. */
static void copy_frames(const struct analysis *analysis, const struct traced_thread *thread,
			const struct stack *stack, size_t first, size_t depth,
			struct saved_stack *saved)
{
	for (size_t i = first; i < depth; i++) {
		const struct frame *frame = &stack->frames[i], *next = frame + 1;
		struct saved_frame copy = save_frame(frame, i);

		if (frame->continues && saved->depth)
			saved->frames[saved->depth - 1].offset = copy.offset;
		else if (!frame->folded || i == first)
			*push(saved) = copy;
		/* A system call has run, and so is itself the place. */
		if (i + 1 == depth && thread->exception == EXCEPTION_CALL)
			break;
		if (i + 1 < stack->depth && next->interrupt)
			stop_at(analysis, stack, frame, saved, next->return_address,
				&next->interrupted,
				!next->kernel || !is_interrupt(thread->exception));
		else if (i + 1 == stack->depth && stack->suspended)
			stop_at(analysis, stack, frame, saved, stack->resume_address,
				&stack->pending, !is_interrupt(thread->exception));
	}
}

/* The only frame of @function in @stack; SIZE_MAX if there is none, or several. */
static size_t find_frame(const struct saved_stack *stack, const struct function *function)
{
	size_t found = SIZE_MAX;

	for (size_t i = 0; function->symbol && i < stack->depth; i++) {
		if (stack->frames[i].function == function && found != SIZE_MAX)
			return SIZE_MAX;
		if (stack->frames[i].function == function)
			found = i;
	}
	return found;
}

/* The outermost of the frames from before the gap that are still there, if that at @match is. */
static size_t outermost_left(const struct analysis *analysis, const struct traced_thread *thread,
			     const struct stack *stack, size_t match)
{
	for (size_t i = match; i; i--) {
		const struct saved_frame *frame = &thread->stack.frames[i];
		uint64_t seen_ns = stack->now.user_ns - frame->start_user_ns;

		if (seen_ns / SEEN_TO_UNSEEN >= thread->gap_ns)
			return 0;
		if (thread->gap_ns > SHORT_GAP_NS || !frame->function ||
		    *function_mark(frame->function, analysis->slot) == MANY_CALLERS)
			return i;
	}
	return 0;
}

/* Starts @saved with the earlier frames from @first up to @end. */
static void take_earlier(const struct saved_stack *earlier, size_t first, size_t end,
			 struct saved_stack *saved)
{
	for (size_t i = first; i < end; i++)
		*push(saved) = earlier->frames[i];
	saved->complete = earlier->complete && !first;
}

/* The frames outside this one are not known to be there, or are those of the dynamic linker. */
static size_t first_known(const struct stack *stack, size_t depth)
{
	size_t i = depth - 1;

	for (; i && !stack->frames[i].uncertain; i--) {
		if (stack->frames[i].function->entry == stack->frames[i].function->program_start &&
		    stack->frames[i].function->symbol && stack->frames[i].tail)
			break;
	}
	return i - stack->frames[i].folded;
}

/*
 * How many of the frames from before the gap lie outside the interpreter's, which has no known
 * caller; or SIZE_MAX.  Unless a return has shown that, it serves the same Python function as before
 * only if that ran for much longer than the gap.
 */
static size_t find_interpreter(const struct traced_thread *thread)
{
	const struct saved_stack *earlier = &thread->stack;

	if (thread->returned)
		return find_frame(earlier, thread->returned);
	for (size_t i = earlier->depth; i--;) {
		const struct saved_frame *frame = &earlier->frames[i];
		uint64_t seen_ns = thread->lost.user_ns - frame->start_user_ns;

		if (symbol_is_python(frame->symbol))
			return seen_ns / SEEN_TO_UNSEEN >= thread->gap_ns ? i + 1 : SIZE_MAX;
	}
	return SIZE_MAX;
}

static void join_interpreter(const struct analysis *analysis, const struct traced_thread *thread,
			     const struct stack *stack, struct saved_stack *saved)
{
	size_t end = find_interpreter(thread);

	if (end != SIZE_MAX)
		take_earlier(&thread->stack,
			     thread->returned ? outermost_left(analysis, thread, stack, end) : 0,
			     end, saved);
}

struct saved_stack stacks_save(const struct analysis *analysis, const struct traced_thread *thread,
			       const struct stack *stack, size_t depth)
{
	size_t first = first_known(stack, depth), match = SIZE_MAX, outer;
	const struct frame *bottom = &stack->frames[first];
	const struct saved_stack *earlier = &thread->stack;
	struct saved_stack saved = { .complete = !bottom->uncertain };

	if (bottom->uncertain && bottom->stray && !stack->switches)
		take_earlier(earlier, 0, earlier->depth, &saved);
	else if (bottom->uncertain && !bottom->called && bottom->function->interpreter)
		join_interpreter(analysis, thread, stack, &saved);
	else if (bottom->uncertain && !bottom->called)
		match = find_frame(earlier, bottom->function);
	if (match != SIZE_MAX)
		take_earlier(earlier, outermost_left(analysis, thread, stack, match), match,
			     &saved);
	outer = saved.depth;
	copy_frames(analysis, thread, stack, first, depth, &saved);
	if (match != SIZE_MAX) {
		saved.frames[outer].link = earlier->frames[match].link;
		saved.frames[outer].start_user_ns = earlier->frames[match].start_user_ns;
		saved.frames[outer].joined = outer;
	}
	if (outer && bottom->function->interpreter && !bottom->stray)
		saved.frames[outer].joined = true;
	if (!outer && saved.frames)
		saved.frames->link = ENTERED_BY_CALL;
	return saved;
}
