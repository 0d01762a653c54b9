// SPDX-License-Identifier: MIT
#include "decode/python/calls.h"

#include "symbols/python/python.h"
#include "decode/walk.h"

static bool is_interpreter(struct python_worker *worker, struct image *image)
{
	uint64_t key = 2 * (image_id(image) + 1);
	uint64_t *cached = &worker->interpreters[image_id(image) % CACHED_INTERPRETERS];

	if (*cached / 2 != key / 2)
		*cached = key + image_is_interpreter(image);
	return *cached % 2;
}

void python_group(struct python_worker *worker, struct mapping *mapping)
{
	if (image_is_jit(mapping->image) || image_switches_stacks(mapping->image))
		mapping->group |= GROUP_TRAMPOLINES;
	else if (is_interpreter(worker, mapping->image))
		mapping->group |= GROUP_INTERPRETER;
}

static NOINLINE void open_timeslice(struct walk *walk, const struct region *region)
{
	struct python_walk *python = &walk->python;

	python->open = APPEND(python->timeslices, python->count);
	*python->open = (struct python_timeslice){
		.tid = walk->cursor.tid,
		.group = region->key.group % GROUP_TRAMPOLINES,
		.ticks = walk->cursor.ticks,
		.breaks = python->breaks,
		.resumes = walk->strobed,
		.cut = walk->strobed,
	};
}

static inline struct python_timeslice *timeslice_of(struct walk *walk, const struct region *region)
{
	if (unlikely(!walk->python.open))
		open_timeslice(walk, region);
	return walk->python.open;
}

void python_close_open(struct walk *walk)
{
	struct python_timeslice *timeslice = TAKE(walk->python.open);

	if (timeslice->nr_frames)
		timeslice->frames = xcalloc(timeslice->nr_frames, sizeof(*timeslice->frames));
	for (uint32_t i = 0; i < timeslice->nr_frames; i++) {
		const struct python_frame *frame = &walk->worker->python.frames[i];

		timeslice->frames[i] = (struct python_frame){ image_get(frame->image),
							      frame->symbol };
	}
}

void python_timeslice_clear(struct python_timeslice *timeslice)
{
	for (uint32_t i = 0; i < timeslice->nr_frames; i++)
		image_put(timeslice->frames[i].image);
	free(timeslice->frames);
	if (timeslice->interpreter)
		image_put(timeslice->interpreter);
}

/* Where the cost of the interpreter's @region goes now. */
static inline struct python_cost *cost_of(struct walk *walk, const struct region *region)
{
	struct python_timeslice *timeslice = timeslice_of(walk, region);

	if (timeslice->nr_frames > timeslice->nr_returns)
		return &walk->worker->python.frames[timeslice->nr_frames - 1].entry->cost;
	if (!timeslice->interpreter)
		timeslice->interpreter = image_get(region->image);
	return &timeslice->outer;
}

static inline void add_frame(struct python_worker *worker, struct python_timeslice *timeslice,
			     struct python_entry *entry)
{
	if (unlikely(timeslice->nr_frames == worker->room)) {
		worker->room = MAX(2 * worker->room, 64);
		worker->frames = xrealloc(worker->frames, worker->room, sizeof(*worker->frames));
	}
	worker->frames[timeslice->nr_frames++] = (struct python_frame){ entry->key.image,
									entry->key.symbol, entry };
}

/* What follows has nothing to do with the frames so far. */
static struct python_timeslice *start_afresh(struct walk *walk, const struct region *region)
{
	timeslice_of(walk, region)->cut = true;
	python_close_open(walk);
	return timeslice_of(walk, region);
}

static void take_return(struct walk *walk, const struct region *region, struct python_entry *entry)
{
	struct python_timeslice *timeslice = walk->python.open;
	struct python_worker *worker = &walk->worker->python;

	if (timeslice->nr_frames > timeslice->nr_returns) {
		if (likely(worker->frames[timeslice->nr_frames - 1].entry == entry)) {
			timeslice->nr_frames--;
			return;
		}
		/* Code with no image has hidden a call. */
		timeslice = start_afresh(walk, region);
	}
	python_cost_add(&entry->cost, &timeslice->outer);
	timeslice->outer = (struct python_cost){ 0 };
	add_frame(worker, timeslice, entry);
	timeslice->nr_returns++;
}

static NOINLINE void find_place(struct python_worker *worker, struct region *region, uint32_t end,
				struct trampoline_place *place)
{
	struct symbol *symbol = image_symbol_at(region->image, region->key.offset + end - 4);
	struct waypoint waypoint;
	uint32_t opcode;

	*place = (struct trampoline_place){ region, end };
	if (!symbol_is_python(symbol) || !region_word(region, end - 4, &opcode) ||
	    !a64_waypoint(opcode, false, &waypoint))
		return;
	place->branch = waypoint.branch;
	place->entry = python_counts_entry(&worker->counts, region->image, symbol,
					   region->key.group % GROUP_TRAMPOLINES);
}

/* A trampoline is a straight line to its call, and another from there to its return. */
static void run_trampoline(struct walk *walk, struct region *region, uint32_t end)
{
	struct python_worker *worker = &walk->worker->python;
	struct trampoline_place *place =
		&worker->places[(end / 4 + (uintptr_t)region / 64) % CACHED_TRAMPOLINES];

	if (unlikely(place->region != region || place->end != end))
		find_place(worker, region, end, place);
	if (!place->entry)
		return;
	if (unlikely(timeslice_of(walk, region)->nr_frames == PYTHON_MAX_DEPTH))
		start_afresh(walk, region);
	if (branch_is_call(place->branch))
		add_frame(worker, walk->python.open, place->entry);
	else if (place->branch == BRANCH_RETURN)
		take_return(walk, region, place->entry);
}

void python_ran(struct walk *walk, struct region *region, uint32_t start, uint64_t instructions)
{
	if (!instructions)
		return;
	if (region->key.group >= GROUP_INTERPRETER) {
		struct python_cost *cost;

		/* The thread may have come here by an exec, from another Python. */
		if (unlikely(start == region->entry || start == region->init))
			start_afresh(walk, region);
		cost = cost_of(walk, region);
		walk->python.instructions += instructions;
		cost->instructions += instructions;
		cost->unseen += (double)instructions * walk->unseen;
	} else if (unlikely(!image_is_jit(region->image))) {
		/* It is greenlet, which may resume any function with no call or return. */
		start_afresh(walk, region);
	} else if (start + 4 * instructions <= region->key.size) {
		run_trampoline(walk, region, start + 4 * (uint32_t)instructions);
	}
}

void python_cycles(struct walk *walk, const struct region *region, uint64_t cycles)
{
	if (region->key.group >= GROUP_INTERPRETER)
		cost_of(walk, region)->cycles += cycles;
}

void python_worker_collect(struct python_worker *worker, const struct count_sink *sink)
{
	python_counts_collect(&worker->counts, sink);
	memset(worker->places, 0, sizeof(worker->places));
	free(TAKE(worker->frames));
	worker->room = 0;
}
