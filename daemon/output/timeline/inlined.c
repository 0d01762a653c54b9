// SPDX-License-Identifier: MIT
#include "output/timeline/inlined.h"

#include "symbols/lines.h"
#include "analysis/source/step-clock.h"

struct open_slice {
	const struct inlined *copy;
	size_t depth; /* of the stack, with the frame that holds it on top */
};

struct inlined_track {
	struct open_slice *open; /* outermost first; there is room for ->max_depth */
	size_t count;
	uint64_t ran_ns;
};

static struct inlined_track *track_for(struct inlined_slices *slices, uint32_t track)
{
	while (slices->nr_tracks <= track)
		(void)APPEND(slices->tracks, slices->nr_tracks);
	if (!slices->tracks[track].open)
		slices->tracks[track].open = xcalloc(slices->max_depth, sizeof(struct open_slice));
	return &slices->tracks[track];
}

size_t inlined_slices_open(const struct inlined_slices *slices, uint32_t track)
{
	return track < slices->nr_tracks ? slices->tracks[track].count : 0;
}

static void begin(struct inlined_slices *slices, uint32_t track, const struct inlined *copy,
		  uint64_t time)
{
	struct pair *name = pair_map_get(&slices->names, (uintptr_t)copy->function, 0);
	CLEANUP(free) char *text = NULL;

	if (!name->first) {
		name->first = ++*slices->nr_names;
		text = xasprintf("%s [inlined]", copy->function->short_name);
	}
	perfetto_event(slices->perfetto, track,
		       &(struct slice_event){ SLICE_BEGIN, time, text, name->first });
}

/* Makes @innermost and its callers the open slices of the frame at @depth. */
static void move_to(struct inlined_slices *slices, uint32_t track, size_t depth,
		    const struct inlined *innermost, uint64_t time)
{
	struct inlined_track *state = track_for(slices, track);
	const struct inlined *chain[SOURCE_MAX_INLINED];
	size_t wanted = 0, kept = state->count;

	for (; innermost; innermost = innermost->caller)
		chain[wanted++] = innermost;
	while (kept && state->open[kept - 1].depth >= depth)
		kept--;
	for (; wanted && kept < state->count && state->open[kept].copy == chain[wanted - 1];
	     wanted--)
		kept++;
	for (; state->count > kept; state->count--)
		perfetto_event(slices->perfetto, track, &(struct slice_event){ SLICE_END, time });
	while (wanted && depth + state->count < slices->max_depth) {
		state->open[state->count++] = (struct open_slice){ chain[--wanted], depth };
		begin(slices, track, chain[wanted], time);
	}
}

void inlined_slices_run(struct inlined_slices *slices, uint32_t track, const struct stack *stack,
			uint64_t end, bool timed)
{
	struct inlined_track *state = track_for(slices, track);
	const struct step *step = stack->step;
	uint64_t length = timed ? stack_ran_ns(stack) - state->ran_ns : step->instructions;
	uint64_t first = function_offset(step->function, step->offset), size = step_run_size(step);

	state->ran_ns = stack_ran_ns(stack);
	if (step->function->interpreter || !image_has_lines(step->function->image))
		return;
	for (uint64_t offset = first, until; offset < first + size; offset = until) {
		const struct inlined *copy = image_inlined_at(step->function->image, offset,
							      &until);
		uint64_t left =
			(uint64_t)((double)length * (double)(first + size - offset) / (double)size);

		move_to(slices, track, stack->depth - stack->nr_folded, copy, end - MIN(left, end));
	}
}

void inlined_slices_leave(struct inlined_slices *slices, uint32_t track, const struct stack *stack,
			  uint64_t time)
{
	if (inlined_slices_open(slices, track))
		move_to(slices, track, stack->depth - stack->nr_folded, NULL, time);
}

void inlined_slices_clear(struct inlined_slices *slices)
{
	for (size_t i = 0; i < slices->nr_tracks; i++)
		free(slices->tracks[i].open);
	free(slices->tracks);
	free(slices->names.slots);
}
