// SPDX-License-Identifier: MIT
/* Follows C++ exceptions through the runtime's entry points, since unwinding removes their frames. */
#include "analysis/backtrace/internal.h"

#include <string.h>

static void remove_throw(struct throws *throws, size_t index)
{
	saved_stack_clear(&throws->all[index].stack);
	memmove(throws->all + index, throws->all + index + 1,
		(--throws->count - index) * sizeof(*throws->all));
}

void throws_clear(struct throws *throws)
{
	while (throws->count)
		remove_throw(throws, throws->count - 1);
}

/* The latest that is in a handler, or else the latest that is looking for one; or NULL. */
static struct throw *latest(struct throws * throws, bool in_handler)
{
	for (size_t i = throws->count; i--;) {
		struct throw *throw = &throws->all[i];

		if (in_handler ? throw->handlers : !throw->handlers || throw->rethrown)
			return throw;
	}
	return NULL;
}

static struct throw *add_throw(struct throws * throws)
{
	if (throws->count == MAX_THROWS)
		remove_throw(throws, 0);
	throws->all[throws->count] = (struct throw){ .in_flight = true };
	return &throws->all[throws->count++];
}

/* With none to be found, its throw came before the trace or in a gap. */
static void begin_catch(struct throws *throws)
{
	struct throw *throw = latest(throws, false) ?: add_throw(throws);

	throw->handlers++;
	throw->rethrown = false;
	throw->in_flight = true;
}

static void rethrow(struct throws *throws)
{
	struct throw *throw = latest(throws, true) ?: add_throw(throws);

	throw->handlers = MAX(throw->handlers, 1U);
	throw->rethrown = throw->in_flight = true;
}

static void end_catch(struct throws *throws)
{
	struct throw *throw = latest(throws, true);

	if (throw &&!--throw->handlers && !throw->rethrown)
		remove_throw(throws, throw -throws->all);
}

static bool is_throw(const char *name)
{
	return !strcmp(name, "__cxa_throw") ||
	       !strncmp(name, "_ZSt17rethrow_exception", strlen("_ZSt17rethrow_exception"));
}

void throws_note_call(const struct analysis *analysis, struct traced_thread *thread,
		      const struct stack *stack, const struct frame *frame)
{
	const struct symbol *symbol = frame->function->symbol;
	const char *name = symbol ? symbol->linkage_name : NULL;
	struct throws *throws = &thread->throws;

	if (!name || *name != '_' || !frame->called || frame->parked)
		return;
	if (is_throw(name) && stack->depth > 1) {
		add_throw(throws)->stack = stacks_save(analysis, thread, stack, stack->depth - 1);
	} else if (!strcmp(name, "__cxa_begin_catch")) {
		begin_catch(throws);
	} else if (!strcmp(name, "__cxa_end_catch")) {
		end_catch(throws);
	} else if (!strcmp(name, "__cxa_rethrow")) {
		rethrow(throws);
	}
}

void throws_note_gap(struct throws *throws)
{
	for (size_t i = 0; i < throws->count; i++) {
		throws->all[i].before_gap = true;
		throws->all[i].in_flight = false;
	}
}

/* Whether @end still has the call that @thrown made. */
static bool still_throwing(const struct saved_stack *thrown, const struct saved_stack *end)
{
	for (size_t i = 0; thrown->depth && i < end->depth; i++) {
		const struct saved_frame *thrower = &thrown->frames[thrown->depth - 1];

		if (end->frames[i].image == thrower->image &&
		    end->frames[i].offset == thrower->offset)
			return true;
	}
	return false;
}

/* Whether @end is inside the runtime's search for a handler. */
static bool is_unwinding(const struct saved_stack *end)
{
	for (size_t i = 0; i < end->depth; i++) {
		const struct symbol *symbol = end->frames[i].symbol;
		const char *name = symbol ? symbol->linkage_name : NULL;

		if (name && (is_throw(name) || !strcmp(name, "__cxa_rethrow") ||
			     !strcmp(name, "__gxx_personality_v0")))
			return true;
	}
	return false;
}

bool throws_take(struct throws *throws, const struct saved_stack *end, struct saved_stack *origin)
{
	struct throw *throw;

	if (!throws->count)
		return is_unwinding(end);
	/* A gap could hide its end, and another's start. */
	throw = &throws->all[throws->count - 1];
	if (throw->before_gap && !still_throwing(&throw->stack, end))
		return throw->in_flight || is_unwinding(end);
	*origin = throw->stack;
	throw->stack = (struct saved_stack){ 0 };
	return true;
}
