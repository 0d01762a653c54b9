// SPDX-License-Identifier: MIT
#include "pipeline/frames.h"

#include <string.h>

/* For each thread.  Past either, the earliest is abandoned. */
#define MAX_PARKED 4096
#define MAX_PARKED_FRAMES 65536

struct coroutine {
	struct frame *frames;
	size_t depth;
	uint64_t address; /* where it will go on */
	bool at_landing;
	struct position parked;
};

static bool is_within_python(const struct stack *stack, const struct frame *frame)
{
	while (frame > stack->frames) {
		frame = frame_shown(frame - 1);
		if (frame->function->python)
			return true;
	}
	return false;
}

bool frames_fold(struct stack *stack, struct frame *frame)
{
	frame->folded = 0;
	if (frame == stack->frames || frame->interrupt ||
	    (!frame[-1].function->interpreter && !is_within_python(stack, frame)))
		return false;
	frame->folded = frame[-1].folded + 1;
	memcpy(frame->marks, frame[-1].marks, sizeof(frame->marks));
	stack->nr_folded++;
	return true;
}

/* Enters frames that have just left once more, until there are @depth. */
static void restore_uncertain(struct stack *stack, size_t depth, uint64_t since_ns)
{
	while (stack->depth < depth) {
		struct frame *frame = &stack->frames[stack->depth++];

		frame->uncertain = true;
		frame->called = false;
		frame->start = stack->now;
		frame->start.ns = MAX(stack->now.ns, since_ns);
		frame->deadline_ns = frame->overdue_ns = frame->known_until_ns = 0;
		memset(frame->marks, 0, sizeof(frame->marks));
		frames_announce(stack, frame);
	}
}

void frames_doubt(struct stack *stack, size_t first, uint64_t since_ns)
{
	size_t depth = stack->depth;

	for (; first < depth && stack->frames[first].uncertain && !stack->frames[first].called;
	     first++)
		stack->frames[first].start.ns = MAX(stack->now.ns, since_ns);
	frames_pop_to(stack, first, false);
	restore_uncertain(stack, depth, since_ns);
}

void frames_grow(struct stack *stack)
{
	size_t half = STACK_MAX_DEPTH / 2;

	if (stack->room < STACK_MAX_DEPTH) {
		stack->room = MAX(2 * stack->room, 16);
		stack->frames = xrealloc(stack->frames, stack->room, sizeof(*stack->frames));
		return;
	}
	frames_pop_to(stack, 0, false);
	memmove(stack->frames, stack->frames + half, half * sizeof(*stack->frames));
	restore_uncertain(stack, half, 0);
}

void frames_note_piece(struct stack *stack, const struct step *step)
{
	const struct function *function = step->function;
	struct frame *frame = top(stack);
	const struct symbol *piece = image_symbol_at(function->image,
						     function_offset(function, step->offset));
	int64_t distance = (int64_t)(step->address - (frame->return_address - 4));

	if (!piece || !frame->return_address)
		return;
	if (stack->depth > 1 && frame[-1].function == function)
		frame->continues = !symbol_is_entry(piece) ||
				   symbol_hands_over_by(function->image, function->symbol,
							distance);
	frame->called &= !frame->continues;
	frame->head_inlined = frame->called && piece->suffix == SUFFIX_PART;
}

/* The caller frees its frames. */
static struct coroutine take(struct stack *stack, size_t index)
{
	struct coroutine taken = stack->parked[index];

	memmove(stack->parked + index, stack->parked + index + 1,
		(--stack->nr_parked - index) * sizeof(taken));
	stack->parked_frames -= taken.depth;
	return taken;
}

/* Until a thread has shown that it resumes them, frames that were parked may just have ended. */
static void abandon(struct stack *stack, size_t index, uint64_t until_ns)
{
	struct coroutine coroutine = take(stack, index);

	for (size_t i = coroutine.depth; i--;) {
		struct frame *frame = &coroutine.frames[i];

		frame->parked = false;
		if (stack->switches && i + 1 < coroutine.depth)
			frame->known_until_ns = MAX(frame->known_until_ns, until_ns);
		if (!frame->folded)
			ANALYSES_CALL(stack->analyses, abandon, stack, frame);
	}
	free(coroutine.frames);
}

void frames_abandon_parked(struct stack *stack, uint64_t until_ns)
{
	while (stack->nr_parked)
		abandon(stack, stack->nr_parked - 1, until_ns);
}

/* Takes the frames from @first on, which are one coroutine's, off the stack. */
static struct coroutine lift(struct stack *stack, size_t first)
{
	struct coroutine coroutine = { .depth = stack->depth - first, .parked = stack->now };

	for (size_t i = first; i < stack->depth; i++)
		stack->frames[i].parked = true;
	frames_pop_to(stack, first, false);
	coroutine.frames = xrealloc(NULL, coroutine.depth, sizeof(struct frame));
	memcpy(coroutine.frames, stack->frames + first, coroutine.depth * sizeof(struct frame));
	return coroutine;
}

static size_t outermost_frame(const struct stack *stack, size_t first)
{
	size_t i = stack->depth - 1;

	while (i > first && !stack->frames[i].outermost)
		i--;
	return i;
}

void frames_park(struct stack *stack, size_t first, bool at_landing)
{
	for (; stack->depth > first; at_landing = false) {
		size_t outermost = outermost_frame(stack, first), called = called_frame(stack);
		uint64_t address = at_landing ? top(stack)->landing :
						stack->frames[called].return_address;
		struct coroutine coroutine;

		/* Its function was jumped to, and has made no call that it could go on after. */
		if (!address || (!at_landing && called < outermost)) {
			frames_pop_to(stack, outermost, address);
			continue;
		}
		coroutine = lift(stack, outermost);
		coroutine.address = address;
		coroutine.at_landing = at_landing;
		*APPEND(stack->parked, stack->nr_parked) = coroutine;
		stack->parked_frames += coroutine.depth;
	}
	while (stack->nr_parked > MAX_PARKED || stack->parked_frames > MAX_PARKED_FRAMES)
		abandon(stack, 0, 0);
}

/* Puts the first @depth frames of @coroutine back, above those that are there. */
static void put_back(struct stack *stack, const struct coroutine *coroutine, size_t depth)
{
	const struct position *now = &stack->now, *then = &coroutine->parked;

	for (size_t i = 0; i < depth; i++) {
		struct frame *frame;

		if (stack->depth == stack->room)
			frames_grow(stack);
		frame = &stack->frames[stack->depth++];
		*frame = coroutine->frames[i];
		frame->start.user_ns += now->user_ns - then->user_ns;
		frame->start.kernel_ns += now->kernel_ns - then->kernel_ns;
		frame->start.instructions += now->instructions - then->instructions;
		if (!i) {
			frame->outermost = true;
			frame->tail = false;
			frame->return_address = 0;
		}
		frames_announce(stack, frame);
		frame->parked = false;
	}
}

/* The frames that @a and @b have in common at their tops cannot be told apart. */
static void mark_guessed(struct coroutine *a, struct coroutine *b)
{
	for (size_t i = a->depth, j = b->depth; i-- && j--;) {
		if (a->frames[i].function != b->frames[j].function)
			break;
		if (a->frames[i].return_address != b->frames[j].return_address && i && j)
			break;
		a->frames[i].guessed = b->frames[j].guessed = true;
	}
}

bool frames_resume(struct stack *stack, uint64_t address)
{
	struct coroutine coroutine;
	size_t found = 0, next;

	while (found < stack->nr_parked && stack->parked[found].address != address)
		found++;
	if (found == stack->nr_parked)
		return false;
	coroutine = take(stack, found);
	for (next = found; next < stack->nr_parked && stack->parked[next].address != address;)
		next++;
	if (next < stack->nr_parked)
		mark_guessed(&coroutine, &stack->parked[next]);
	put_back(stack, &coroutine, coroutine.depth);
	if (coroutine.at_landing)
		top(stack)->landed = true;
	else
		frames_pop_to(stack, called_frame(stack), true);
	free(coroutine.frames);
	stack->switches = true;
	return true;
}

/* The two change places.  The frames above @index have been used up, so they stay with the other. */
static void exchange(struct stack *stack, struct coroutine *other, size_t index)
{
	struct coroutine right = *other;
	size_t above = right.depth - index - 1;

	frames_pop_to(stack, called_frame(stack) + 1, true);
	*other = lift(stack, outermost_frame(stack, 0));
	other->frames = xrealloc(other->frames, other->depth + above, sizeof(struct frame));
	memcpy(other->frames + other->depth, right.frames + index + 1,
	       above * sizeof(struct frame));
	other->depth += above;
	other->address = right.address;
	other->at_landing = right.at_landing;
	stack->parked_frames += other->depth - right.depth;

	put_back(stack, &right, index + 1);
	frames_pop_to(stack, stack->depth - 1, true);
	free(right.frames);
}

bool frames_correct_guess(struct stack *stack, uint64_t address)
{
	const struct function *function = stack->frames[called_frame(stack)].function;

	for (size_t n = 0; n < stack->nr_parked; n++) {
		struct coroutine *c = &stack->parked[n];

		for (size_t i = c->depth; i--;) {
			const struct frame *frame = &c->frames[i];

			if (frame->return_address == address && frame->function == function &&
			    !frame->tail) {
				exchange(stack, c, i);
				return true;
			}
		}
	}
	return false;
}

void stack_set_deadline(struct stack *stack, struct frame *frame, uint64_t ns)
{
	frame->deadline_ns = MIN(frame->deadline_ns ?: ns, ns);
	stack->deadline_ns = MIN(stack->deadline_ns ?: ns, ns);
}

static void check_deadlines(struct stack *stack, struct frame *frames, size_t count, uint64_t ns)
{
	for (struct frame *frame = frames; frame < frames + count; frame++) {
		if (frame->deadline_ns && frame->deadline_ns <= ns) {
			frame->deadline_ns = 0;
			frame->known_until_ns = ns;
			ANALYSES_CALL(stack->analyses, overdue, stack, frame);
			frame->overdue_ns = ns;
		}
		if (frame->deadline_ns)
			stack_set_deadline(stack, frame, frame->deadline_ns);
	}
}

void stack_check_deadlines(struct stack *stack, uint64_t ns)
{
	stack->deadline_ns = 0;
	check_deadlines(stack, stack->frames, stack->depth, ns);
	for (size_t n = 0; n < stack->nr_parked; n++)
		check_deadlines(stack, stack->parked[n].frames, stack->parked[n].depth - 1,
				stack->switches ? ns : 0);
	ANALYSES_CALL(stack->analyses, alarm, stack, ns);
}

void stack_keep(const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++)
		function_keep(stack->frames[i].function);
	for (size_t n = 0; n < stack->nr_parked; n++) {
		for (size_t i = 0; i < stack->parked[n].depth; i++)
			function_keep(stack->parked[n].frames[i].function);
	}
}

void stack_clear(struct stack *stack)
{
	while (stack->nr_parked)
		free(stack->parked[--stack->nr_parked].frames);
	free(stack->parked);
	free(stack->frames);
}
