// SPDX-License-Identifier: MIT
#include "analysis/source/code-counts.h"

#include <string.h>

#include "symbols/lines.h"

/* A run's key is its offset, and what its two counters hold; then its size and its instructions. */
enum run_kind {
	RUN_COUNTED = 1, /* how often it ran, and an estimate of how often besides */
	RUN_TIMED, /* nanoseconds */
	RUN_BRANCH, /* taken and not taken; the key ends with the instruction set */
	RUN_KINDS
};

static struct code_counts *counts_of(struct analysis *analysis)
{
	return container_of(analysis, struct code_counts, analysis);
}

static size_t add_object(struct code_counts *counts, struct image *image)
{
	const char *build_id = image_build_id(image);
	struct code_object *object;

	for (size_t i = 0; *build_id && i < counts->nr_objects; i++) {
		if (!strcmp(image_build_id(counts->objects[i]->image), build_id))
			return i;
	}
	object = xcalloc(1, sizeof(*object));
	object->image = image_get(image);
	object->timed = counts->ops.ran && (counts->ops.flow || image_has_lines(image));
	*APPEND(counts->objects, counts->nr_objects) = object;
	return counts->nr_objects - 1;
}

static struct code_object *object_of(struct code_counts *counts, struct image *image)
{
	uint64_t id = image_id(image);

	if (id != counts->latest_id) {
		struct pair *known = pair_map_get(&counts->by_image, id, 0);

		if (!known->first)
			known->first = add_object(counts, image) + 1;
		counts->latest = counts->objects[known->first - 1];
		counts->latest_id = id;
	}
	return counts->latest;
}

static struct pair *run_at(struct code_counts *counts, struct image *image, enum run_kind kind,
			   uint64_t offset, uint32_t size, uint32_t instructions)
{
	return pair_map_get(&object_of(counts, image)->runs, offset * RUN_KINDS + kind,
			    (uint64_t)size << 32 | instructions);
}

static void count_block(struct analysis *analysis, const struct block_count *block)
{
	struct pair *run = run_at(counts_of(analysis), block->image, RUN_COUNTED, block->offset,
				  block->size, block->instructions);

	run->first += block->count;
	run->fraction += block->unseen;
}

static void count_branch(struct analysis *analysis, const struct flow *flow)
{
	const struct event *range = flow->event;
	struct pair *run;

	if (flow->kind != FLOW_CODE || !range->instructions)
		return;
	run = run_at(counts_of(analysis), range->image, RUN_BRANCH,
		     range->offset + range->size - range->last_size, 0, range->isa);
	if (range->branch != BRANCH_NONE)
		*(range->taken ? &run->first : &run->second) += 1;
}

static bool wants_runs(struct analysis *analysis, struct image *image)
{
	return image_has_lines(image);
}

static void time_run(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	struct code_counts *counts = counts_of(analysis);
	const struct step *step = stack->step;
	uint64_t ns = step_clock_lap(&counts->clock, analysis, stack);
	struct image *image = step->function->image;

	counts->has_time |= !!ns;
	if (ns && object_of(counts, image)->timed)
		run_at(counts, image, RUN_TIMED, function_offset(step->function, step->offset),
		       step_run_size(step), instructions)
			->first += ns;
}

bool a64_branch_at(struct image *image, uint64_t offset, struct waypoint *waypoint)
{
	size_t avail;
	const uint8_t *bytes = image_bytes(image, offset, &avail);
	uint32_t opcode;

	if (!bytes || avail < sizeof(opcode))
		return false;
	memcpy(&opcode, bytes, sizeof(opcode));
	opcode = le32toh(opcode);
	return a64_may_be_waypoint(opcode) && a64_waypoint(opcode, false, waypoint) &&
	       waypoint->branch != BRANCH_NONE;
}

uint32_t thumb_size(struct image *image, uint64_t offset)
{
	size_t avail;
	const uint8_t *high = image_bytes(image, offset + 1, &avail);

	return high && *high >= 0xe8 ? 4 : 2;
}

const struct instruction *code_object_from(const struct code_object *object, uint64_t offset)
{
	size_t low = 0, high = object->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (object->instructions[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return object->instructions + low;
}

const struct instruction *code_object_at(const struct code_object *object, uint64_t offset)
{
	static const struct instruction none;
	const struct instruction *found = code_object_from(object, offset);

	return found < code_object_end(object) && found->offset == offset ? found : &none;
}

enum isa code_object_isa(const struct code_object *object, uint64_t offset, uint64_t until)
{
	const struct instruction *i = code_object_from(object, offset);

	if (i == code_object_end(object) || i->offset >= until)
		i = object->instructions;
	while (i < code_object_end(object) && !i->has_isa)
		i++;
	return i < code_object_end(object) ? i->isa : ISA_A64;
}

/* Finds or adds the one at @offset, which is not before number *@at, and moves that to it. */
static struct instruction *place(struct code_object *object, size_t *at, uint64_t offset)
{
	struct instruction *found;

	while (*at < object->count && object->instructions[*at].offset < offset)
		++*at;
	if (*at < object->count && object->instructions[*at].offset == offset)
		return &object->instructions[*at];
	(void)APPEND(object->instructions, object->count);
	found = &object->instructions[*at];
	memmove(found + 1, found, (object->count - 1 - *at) * sizeof(*found));
	*found = (struct instruction){ .offset = offset };
	return found;
}

/* *@start is the place of an instruction that is not after the run's first. */
static void spread_run(struct code_object *object, const struct pair *run, size_t *start)
{
	uint32_t size = run->b >> 32, count = (uint32_t)run->b;
	enum run_kind kind = run->a % RUN_KINDS;
	uint64_t offset = run->a / RUN_KINDS;
	struct instruction *instruction;
	size_t at;

	if (kind != RUN_BRANCH && !count)
		return;
	instruction = place(object, start, offset);
	if (kind == RUN_BRANCH) {
		instruction->taken += run->first;
		instruction->not_taken += run->second;
		instruction->has_isa = true;
		instruction->isa = count;
		return;
	}
	at = *start;
	for (uint32_t i = 0; i < count; i++) {
		instruction = place(object, &at, offset);
		if (kind == RUN_TIMED) {
			instruction->ns += (double)run->first / count;
		} else {
			instruction->count += run->first;
			instruction->unseen += run->fraction;
			object->total += run->first;
		}
		offset += size == 4 * (uint64_t)count ? 4 : thumb_size(object->image, offset);
	}
}

static int compare_objects(const void *left, const void *right)
{
	const struct code_object *const *a = left, *const *b = right;

	return COMPARE((*b)->total, (*a)->total) ?:
		       strcmp(image_name((*a)->image), image_name((*b)->image));
}

static void finish(struct analysis *analysis)
{
	struct code_counts *counts = counts_of(analysis);

	for (size_t i = 0; i < counts->nr_objects; i++) {
		struct code_object *object = counts->objects[i];
		size_t start = 0;

		pair_map_sort(&object->runs);
		for (size_t r = 0; r < object->runs.count; r++)
			spread_run(object, &object->runs.slots[r], &start);
		cleanup_pair_map_clear(&object->runs);
	}
	if (counts->nr_objects)
		qsort(counts->objects, counts->nr_objects, sizeof(*counts->objects),
		      compare_objects);
}

void code_counts_init(struct code_counts *counts, unsigned int what)
{
	*counts = (struct code_counts){
		.analysis.ops = &counts->ops,
		.ops = { .block = count_block, .finish = finish },
	};
	if (what & COUNT_BRANCHES)
		counts->ops.flow = count_branch;
	if (what & COUNT_TIME) {
		counts->ops.wants_runs = wants_runs;
		counts->ops.ran = time_run;
	}
}

void cleanup_code_counts_clear(struct code_counts *counts)
{
	for (size_t i = 0; i < counts->nr_objects; i++) {
		image_put(counts->objects[i]->image);
		free(counts->objects[i]->instructions);
		free(counts->objects[i]->runs.slots);
		free(counts->objects[i]);
	}
	free(counts->objects);
	free(counts->by_image.slots);
	free(counts->clock.ran_ns);
}
