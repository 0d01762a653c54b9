/* SPDX-License-Identifier: MIT */
/* A runner takes packets through the memo, and stops at whatever needs more than a count. */
#ifndef CSMON_DECODE_ETM4_RUNNER_H
#define CSMON_DECODE_ETM4_RUNNER_H

#include "decode/etm4/reader.h"

enum runner_stop {
	RUNNER_PACKET, /* it cannot take the next one */
	RUNNER_MEMO, /* that one's entry is not in its home slot */
	RUNNER_WINDOW, /* the newest address is not in the window that was guessed */
	RUNNER_OWN, /* this and higher values are each loop's own */
};

enum runner_time {
	TIME_NOT_TAKEN,
	TIME_ELSEWHERE, /* the packet does not date this place */
	TIME_HERE,
};

struct runner {
	struct reader reader;
	struct walk *walk;
	const struct window *window; /* NULL if the newest address is in none that is known */
	uint32_t state;
	const struct view *view; /* for the inner loop to guess in */
	uint64_t instructions, counted; /* since it started; of those, the ones that the walk has */
	uint64_t timestamps; /* not yet in the walk's counts */
	/* In a thread that runs Python: where it came into its window, and @instructions then. */
	struct region *visited;
	uint32_t visit_start;
	uint64_t visit_position;
};

/* An inner loop.  It calls nothing, so that it has all registers to itself. */
typedef enum runner_stop (*runner_loop)(struct runner *runner);

/* Counts the atom packet with @header, and moves *@state past it.  NULL if its entry is not at home. */
static ALWAYS_INLINE const struct memo_entry *take_atoms(const struct memo *memo, size_t *state,
							 size_t header, bool estimates,
							 double unseen)
{
	uintptr_t column = memo_column(memo, header);
	uint32_t tag = memo_tag(*state, header);
	size_t row = memo_row(memo, *state);
	struct memo_entry *entry;

	OPAQUE(column);
	entry = (struct memo_entry *)(column + row);
	if (unlikely(entry->tag != tag)) {
		/* So that the state needs no register of its own meanwhile. */
		OPAQUE(tag);
		*state = memo_tag_state(tag);
		return NULL;
	}
	/* The next state is loaded by its own address, which saves a step. */
	OPAQUE(column);
	*state = ((struct memo_entry *)(column + row))->next;
	entry->count++;
	if (estimates)
		memo->unseen[entry - memo->entries] += unseen;
	if (!entry)
		__builtin_unreachable();
	return entry;
}

/* Moves a loop's copies of the window and its memo to @address.  False if the guess is wrong. */
static ALWAYS_INLINE bool take_address(struct runner *runner, uint64_t address,
				       struct window *window, struct memo *memo, size_t *state)
{
	uint64_t offset = address - window->start;

	if (unlikely(offset >= window->size)) {
		const struct window *guess = view_guess(runner->view, address);

		OPAQUE(guess);
		runner->window = guess;
		*window = *guess;
		offset = address - window->start;
		if (unlikely(offset >= window->size))
			return false;
		*memo = window->region->memo;
	}
	OPAQUE(offset);
	*state = memo_state(offset);
	return true;
}

/* A stretch is filled in in two steps.  Between them, its ->instructions holds where it began. */
static ALWAYS_INLINE void stretch_open(struct event *event, const struct window *window,
				       uint64_t address, uint64_t position)
{
	event->kind = EVENT_STRETCH;
	event->address = address;
	event->image = window->region->image;
	event->offset = window->region->key.offset + (address - window->start);
	event->instructions = position;
}

static ALWAYS_INLINE void stretch_close(struct event *event, uint64_t position, uint64_t end,
					enum branch_kind branch)
{
	event->branch = branch;
	event->instructions = position - event->instructions;
	event->next = (int32_t)(end - event->address);
}

/* The cursor is in @window. */
struct runner runner_start(struct walk *walk, const struct window *window);
/* Runs until a stop that it cannot deal with: neither RUNNER_MEMO nor RUNNER_WINDOW. */
enum runner_stop runner_run(struct runner *runner, runner_loop loop);
/* Goes on at the newest address.  False if that is in no known window. */
bool runner_jump(struct runner *runner);
/* Takes the next packet if it is a timestamp or its marker.  @ticks is NULL if no time is needed. */
enum runner_time runner_timestamp(struct runner *runner, uint64_t *ticks);
/* Takes the packets of a sync point, as far as they change nothing.  False if there are none. */
bool runner_pass_sync(struct runner *runner);
/* Brings the walk up to date. */
void runner_finish(struct runner *runner);

#endif
