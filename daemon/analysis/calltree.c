// SPDX-License-Identifier: MIT
#include "analysis/calltree.h"

#include <string.h>

#include "symbols/lines.h"
#include "pipeline/plain-calls.h"
#include "analysis/source/step-clock.h"

/* In the mark of a function or a frame: its code has source lines. */
#define HAS_LINES ((uint32_t)1 << 31)

struct call_slot {
	uint32_t parent, label, node;
};

static struct calltree *tree_of(struct analysis *analysis)
{
	return container_of(analysis, struct calltree, analysis);
}

static struct call_label *add_label(struct calltree *tree, const struct function *function,
				    char *name)
{
	struct call_label *label = xcalloc(1, sizeof(*label));

	*label = (struct call_label){ function, name, tree->nr_labels };
	*APPEND(tree->labels, tree->nr_labels) = label;
	return label;
}

static bool wants_runs(struct analysis *analysis, struct image *image)
{
	return tree_of(analysis)->detail != CALLTREE_FUNCTIONS && image && image_has_lines(image);
}

static NOINLINE uint32_t make_mark(struct calltree *tree, const struct function *function)
{
	uint32_t mark = add_label(tree, function, function_label(function))->index + 1;

	if (function->interpreter || !wants_runs(&tree->analysis, function->image))
		return mark;
	return mark | HAS_LINES;
}

/* A function's mark is its label's index, plus one. */
static inline uint32_t mark_of_function(struct calltree *tree, const struct function *function)
{
	uint32_t *mark = function_mark(function, tree->analysis.slot);

	if (unlikely(!*mark))
		*mark = make_mark(tree, function);
	return *mark;
}

uint32_t calltree_label(struct calltree *tree, char *key, const struct call_label *model)
{
	CLEANUP(free) char *owned = key;
	struct call_label *label;

	HASH_FIND_STR(tree->by_key, key, label);
	if (!label) {
		label = add_label(tree, model->function, xstrdup(model->name));
		label->is_place = model->is_place;
		label->offset = model->offset;
		label->key = TAKE(owned);
		HASH_ADD_STR(tree->by_key, key, label);
	}
	return label->index;
}

static uint32_t label_of_text(struct calltree *tree, const char *name)
{
	return calltree_label(tree, xstrdup(name), &(struct call_label){ .name = (char *)name });
}

static inline struct call_slot *find_slot(const struct calltree *tree, uint32_t parent,
					  uint32_t label)
{
	size_t at = (((uint64_t)parent << 32 | label) * 0x9e3779b97f4a7c15) >> 40;

	for (;; at++) {
		struct call_slot *slot = &tree->slots[at & (tree->nr_slots - 1)];

		if (likely(slot->parent == parent && slot->label == label) || !slot->node)
			return slot;
	}
}

static void grow_slots(struct calltree *tree)
{
	free(tree->slots);
	tree->nr_slots = MAX(2 * tree->nr_slots, 1024);
	tree->slots = xcalloc(tree->nr_slots, sizeof(*tree->slots));
	for (size_t i = 1; i < tree->nr_nodes; i++) {
		const struct call_node *node = &tree->nodes[i];

		*find_slot(tree, node->parent, node->label) = (struct call_slot){ node->parent,
										  node->label, i };
	}
}

static NOINLINE uint32_t add_child(struct calltree *tree, uint32_t parent, uint32_t label)
{
	if (tree->nr_nodes == CALLTREE_MAX_NODES) {
		tree->full = true;
		return 0;
	}
	if (2 * tree->nr_nodes >= tree->nr_slots)
		grow_slots(tree);
	*find_slot(tree, parent, label) = (struct call_slot){ parent, label, tree->nr_nodes };
	*APPEND(tree->nodes, tree->nr_nodes) = (struct call_node){ parent, label };
	return tree->nr_nodes - 1;
}

static NOINLINE uint32_t find_child(struct calltree *tree, uint32_t parent, uint32_t label)
{
	uint32_t node = find_slot(tree, parent, label)->node ?: add_child(tree, parent, label);

	tree->nodes[tree->nodes[parent].latest].next = node;
	return node;
}

/* Calls mostly come in the same order as last time, so the nodes of the next ones are fetched early. */
static inline uint32_t child(struct calltree *tree, uint32_t parent, uint32_t label)
{
	uint32_t node = tree->nodes[parent].expected;
	struct call_node *nodes;

	if (unlikely(tree->nodes[node].label != label || tree->nodes[node].parent != parent ||
		     !node))
		node = find_child(tree, parent, label);
	nodes = tree->nodes;
	__builtin_prefetch(&nodes[nodes[node].expected]);
	__builtin_prefetch(&nodes[nodes[node].next]);
	nodes[parent].expected = nodes[node].next;
	nodes[parent].latest = node;
	return node;
}

uint32_t calltree_child(struct calltree *tree, uint32_t parent, uint32_t label)
{
	return child(tree, parent, label);
}

/* The node under which @caller's calls go. */
static inline uint32_t calling_node(struct calltree *tree, const struct frame *caller)
{
	uint32_t mark = caller->marks[tree->analysis.slot];

	if (likely(!(mark & HAS_LINES)))
		return mark;
	return child(tree, mark & ~HAS_LINES, CALLTREE_SITE | frame_shown(caller)->site / 2);
}

static NOINLINE uint32_t unusual_parent(struct calltree *tree, const struct stack *stack,
					const struct frame *frame)
{
	const struct frame *caller = stack->depth > 1 ? frame - 1 : NULL;
	const char *thread = stack->thread.pid == TID_UNKNOWN ? "" : stack->thread.comm;
	uint32_t parent = caller ? calling_node(tree, caller) :
				   child(tree, 0, label_of_text(tree, thread));

	if (frame->uncertain && !(caller && caller->uncertain))
		parent = child(tree, parent, label_of_text(tree, CALLTREE_UNCERTAIN));
	return parent;
}

static ALWAYS_INLINE void enter_below(struct calltree *tree, uint32_t parent, struct frame *frame)
{
	uint32_t mark = mark_of_function(tree, frame->function);
	uint32_t node = child(tree, parent, (mark & ~HAS_LINES) - 1);

	frame->marks[tree->analysis.slot] = node | (mark & HAS_LINES);
	tree->nodes[node].calls += frame->called && !frame->parked;
}

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct calltree *tree = tree_of(analysis);
	uint32_t parent;

	if (likely(stack->depth > 1 && !frame->uncertain && !frame->continues)) {
		parent = calling_node(tree, frame - 1);
	} else if (frame->continues && stack->depth > 1 && frame[-1].function == frame->function) {
		frame->marks[analysis->slot] = frame[-1].marks[analysis->slot];
		return;
	} else {
		parent = unusual_parent(tree, stack, frame);
	}
	enter_below(tree, parent, frame);
}

static NOINLINE void count_run(struct calltree *tree, uint32_t node, const struct step *step)
{
	struct pair *run;

	tree->full |= tree->runs.count == CALLTREE_MAX_NODES;
	if (tree->full)
		return;
	run = pair_map_get(&tree->runs, node, (uint64_t)step->offset << 32 | step_run_size(step));
	run->first += step->instructions;
	run->second = step->instructions;
}

static inline void ran_plainly(struct analysis *analysis, const struct frame *frame,
			       const struct step *step)
{
	uint32_t mark = frame->marks[analysis->slot];
	struct calltree *tree = tree_of(analysis);

	if (mark & HAS_LINES)
		count_run(tree, mark & ~HAS_LINES, step);
	else
		tree->nodes[mark].instructions += step->instructions;
}

static void ran(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	const struct frame *frame = top(stack);

	if (unlikely(frame->folded))
		tree_of(analysis)->nodes[frame->marks[analysis->slot] & ~HAS_LINES].instructions +=
			instructions;
	else
		ran_plainly(analysis, frame, stack->step);
}

static inline void enter_plainly(struct analysis *analysis, struct frame *frame)
{
	struct calltree *tree = tree_of(analysis);

	enter_below(tree, calling_node(tree, frame - 1), frame);
}

static const struct step *run_plain(struct analysis *analysis, struct stack *stack,
				    const struct step *steps, const struct step *end)
{
	return run_plain_calls(analysis, stack, steps, end,
			       (struct plain_ops){ enter_plainly, ran_plainly });
}

static void finish(struct analysis *analysis)
{
	struct calltree *tree = tree_of(analysis);

	if (tree->runs.count && !tree->full)
		calltree_find_places(tree);
	cleanup_pair_map_clear(&tree->runs);
}

struct call_node *calltree_take_nodes(struct calltree *tree, size_t *count)
{
	struct call_node *nodes = TAKE(tree->nodes);

	*count = tree->nr_nodes;
	tree->nr_nodes = tree->nr_slots = 0;
	*APPEND(tree->nodes, tree->nr_nodes) = (struct call_node){ 0 };
	grow_slots(tree);
	return nodes;
}

void calltree_init(struct calltree *tree, enum calltree_detail detail)
{
	static const struct analysis_ops ops = { .wants_runs = wants_runs,
						 .enter = enter,
						 .ran = ran,
						 .run_plain = run_plain,
						 .finish = finish };

	*tree = (struct calltree){ .analysis.ops = &ops, .detail = detail };
	*APPEND(tree->nodes, tree->nr_nodes) = (struct call_node){ 0 };
	grow_slots(tree);
}

void calltree_clear(struct calltree *tree)
{
	HASH_CLEAR(hh, tree->by_key);
	for (size_t i = 0; i < tree->nr_labels; i++) {
		free(tree->labels[i]->name);
		free(tree->labels[i]->key);
		free(tree->labels[i]);
	}
	free(tree->runs.slots);
	free(tree->labels);
	free(tree->nodes);
	free(tree->slots);
}

size_t calltree_path(const struct calltree *tree, size_t node, uint64_t *labels)
{
	size_t count = 0;

	for (; node; node = tree->nodes[node].parent)
		labels[count++] = tree->nodes[node].label;
	return count;
}
