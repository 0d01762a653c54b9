// SPDX-License-Identifier: MIT
#include "analysis/source/call-sums.h"

#include <string.h>

/* Of all functions with one name in files of one name, as a summary lists them. */
struct function_sums {
	uint64_t own_ns, inclusive, inclusive_ns;
	bool is_callee;
	uint32_t number; /* from 1: the mark of its functions */
	char *key;
	UT_hash_handle hh;
};

static struct call_sums *sums_of(struct analysis *analysis)
{
	return container_of(analysis, struct call_sums, analysis);
}

static struct function_sums *find_by_name(struct call_sums *sums, const char *object,
					  const char *name)
{
	CLEANUP(free) char *key = xasprintf("%s\n%s", object, name);
	struct function_sums *found;

	HASH_FIND_STR(sums->by_name, key, found);
	if (!found) {
		found = *APPEND(sums->functions, sums->nr_functions) = xcalloc(1, sizeof(*found));
		found->number = sums->nr_functions;
		found->key = TAKE(key);
		HASH_ADD_STR(sums->by_name, key, found);
	}
	return found;
}

static const char *object_of(const struct function *function)
{
	return function->image ? symbol_object(function->image, function->symbol) : "";
}

static inline struct function_sums *sums_for(struct call_sums *sums,
					     const struct function *function)
{
	uint32_t *mark = function_mark(function, sums->analysis.slot);

	if (unlikely(!*mark))
		*mark = find_by_name(sums, object_of(function), function_name(function))->number;
	return sums->functions[*mark - 1];
}

static void mark_callee(void *context, struct image *image, struct symbol *symbol)
{
	struct call_sums *sums = context;

	find_by_name(sums, symbol_object(image, symbol), symbol_name(image, symbol))->is_callee =
		true;
	sums->found_callee = true;
}

static void find_callee(struct analysis *analysis, struct functions *functions, struct image *image)
{
	struct call_sums *sums = sums_of(analysis);

	if (sums->callee)
		image_find_function(image, sums->callee, mark_callee, sums);
}

/* Returns the site's number, from 1. */
static uint32_t count_call(struct call_sums *sums, const struct stack *stack,
			   const struct frame *frame)
{
	const struct frame *caller = stack->depth > 1 && !frame->interrupt ?
					     frame_shown(frame - 1) :
					     NULL;
	struct call_site site = { .callee = frame->function, .interrupted = frame->interrupt };
	struct pair *known;

	/* Without a return address, code that the trace does not show lay between the two. */
	if (caller && (frame->return_address || frame->tail)) {
		site.caller = caller->function;
		site.offset = caller->site ? function_offset(site.caller, caller->site) - 1 : 0;
	}
	known = pair_map_get(&sums->site_numbers, (uintptr_t)site.callee + site.interrupted,
			     site.caller ? (uint64_t)sums_for(sums, site.caller)->number << 32 |
						   caller->site :
					   0);
	if (!known->first) {
		*APPEND(sums->sites, sums->nr_sites) = site;
		known->first = sums->nr_sites;
	}
	sums->sites[known->first - 1].calls++;
	return known->first;
}

/*
 * An inclusive count grows by what the thread runs while the function has any frame.  So the
 * thread's own counts are taken off when its first frame enters, and added when that leaves.
 */
static void add_inclusive(struct call_sums *sums, struct function_sums *function,
			  const struct stack *stack, const struct frame *frame, uint64_t sign)
{
	uint64_t instructions = sign * stack->now.instructions;
	uint64_t ns = sign * sums->clock.ran_ns[stack->marks[sums->analysis.slot] - 1];
	uint32_t site = frame->marks[sums->analysis.slot];

	function->inclusive += instructions;
	function->inclusive_ns += ns;
	if (site) {
		sums->sites[site - 1].instructions += instructions;
		sums->sites[site - 1].ns += ns;
	}
}

static uint64_t *depth_of(struct call_sums *sums, struct stack *stack,
			  const struct function_sums *function)
{
	uint32_t thread = step_clock_thread(&sums->clock, &sums->analysis, stack);

	return &pair_map_get(&sums->depths, thread, function->number)->first;
}

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct call_sums *sums = sums_of(analysis);
	struct function_sums *function = sums_for(sums, frame->function);

	if (function->is_callee && frame->called && !frame->parked)
		frame->marks[analysis->slot] = count_call(sums, stack, frame);
	if (!(*depth_of(sums, stack, function))++)
		add_inclusive(sums, function, stack, frame, -(uint64_t)1);
}

static void leave(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct call_sums *sums = sums_of(analysis);
	struct function_sums *function = sums_for(sums, frame->function);

	if (!--*depth_of(sums, stack, function))
		add_inclusive(sums, function, stack, frame, 1);
}

static void ran(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	struct call_sums *sums = sums_of(analysis);
	uint64_t ns = step_clock_lap(&sums->clock, analysis, stack);

	sums_for(sums, frame_shown(&stack->frames[stack->depth - 1])->function)->own_ns += ns;
	sums->has_time |= !!ns;
}

void call_sums_init(struct call_sums *sums, const char *callee)
{
	static const struct analysis_ops ops = {
		.image = find_callee, .enter = enter, .leave = leave, .ran = ran
	};

	*sums = (struct call_sums){ .analysis.ops = &ops, .callee = callee };
}

void cleanup_call_sums_clear(struct call_sums *sums)
{
	HASH_CLEAR(hh, sums->by_name);
	for (size_t i = 0; i < sums->nr_functions; i++) {
		free(sums->functions[i]->key);
		free(sums->functions[i]);
	}
	free(sums->functions);
	free(sums->sites);
	free(sums->depths.slots);
	free(sums->site_numbers.slots);
	free(sums->clock.ran_ns);
}

void call_sums_apply(struct call_sums *sums, struct summary *summary)
{
	struct summary_list *list = &summary->periods[PERIOD_ALL].functions;

	summary->has_time = sums->has_time;
	for (struct summary_row *row = list->rows; row < list->rows + list->count; row++) {
		const struct function_sums *function = find_by_name(sums, row->object, row->name);

		row->ns = function->own_ns;
		row->inclusive = function->inclusive;
		row->inclusive_ns = function->inclusive_ns;
	}
}
