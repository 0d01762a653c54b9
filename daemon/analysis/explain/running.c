// SPDX-License-Identifier: MIT
/* Splits running time by call path, and finds where the slow call differs from the usual ones. */
#include "analysis/explain/internal.h"

/* Code is slow from so many times its usual time on, and a loop is long likewise. */
#define FAR_MORE 2
/* Fewer further rounds are no long loop. */
#define MIN_ROUNDS 4
/* With nothing to compare, a call that takes less than one part in so many is part of its caller. */
#define SMALL_PART 20
/* Usual code that takes less than one part in so many is not told apart. */
#define NEGLIGIBLE_PART 1000

static double per_usual(const struct explainer *explainer, uint64_t sum)
{
	return (double)sum / (double)MAX(explainer->nr_compared, 1);
}

static bool is_as_usual(const struct explainer *explainer, uint64_t ns, uint64_t usual_sum_ns)
{
	return explainer->nr_compared &&
	       ((double)ns <= FAR_MORE * per_usual(explainer, usual_sum_ns) ||
		ns < span_length(explainer->time) / NEGLIGIBLE_PART);
}

static bool is_far_more_often(double count, double usual_count)
{
	return count >= FAR_MORE * usual_count && count >= usual_count + MIN_ROUNDS;
}

static bool is_repeated(const struct explainer *explainer, uint32_t node)
{
	const struct node_facts *facts = &explainer->facts[node];

	return is_far_more_often((double)facts->slow.count,
				 per_usual(explainer, facts->usual.count));
}

static void group_node(struct explainer *explainer, uint32_t index)
{
	const struct node *node = &explainer->tracker.tree.nodes[index];
	struct node_facts *facts = &explainer->facts[index];
	const struct node_facts *parent = &explainer->facts[node->parent];
	bool small = !explainer->nr_compared &&
		     facts->slow.ns < span_length(explainer->time) / SMALL_PART;

	facts->closed = true;
	if (parent->closed) {
		facts->group = parent->group;
	} else if (node->parent != ROOT && (small || is_repeated(explainer, index))) {
		facts->group = node->parent;
	} else if (node_is_unusual(explainer, index) || node->kind == NODE_FILTERED) {
		facts->group = index;
	} else if (is_as_usual(explainer, facts->slow.ns, facts->usual.ns)) {
		facts->group = GROUP_AS_USUAL;
	} else {
		facts->closed = false;
		facts->group = is_as_usual(explainer, facts->slow.own_ns, facts->usual.own_ns) ?
				       GROUP_AS_USUAL :
				       index;
	}
}

void running_group(struct explainer *explainer)
{
	for (size_t i = 1; i < explainer->tracker.tree.count; i++)
		group_node(explainer, i);
}

/* Jumps are counted in only a part of a long call.  This scales them to all of it. */
static double scale_of(const struct usage *call)
{
	return call->by_block ? (double)call->instructions / (double)call->by_block : 0;
}

static bool goes_back(const struct explainer *explainer, const struct node *jump)
{
	const struct node *call = &explainer->tracker.tree.nodes[jump->parent];
	const struct function *function = call->function;

	return jump->target <= jump->address && function && function->image &&
	       image_symbol_at(function->image, jump->target - call->base) ==
		       image_symbol_at(function->image, jump->address - call->base);
}

/* Whether the jumps of about one whole usual run of @call were counted. */
static bool knows_usual_jumps(const struct explainer *explainer, uint32_t call)
{
	const struct node_facts *facts = &explainer->facts[call];

	return facts->usual.by_block &&
	       facts->usual.by_block * facts->visits >= facts->usual.instructions;
}

/* Loops within a long one grow as much as it does, so of those that do, the rarest is to blame. */
static bool is_more_to_blame(const struct loop *a, const struct loop *b)
{
	double ratio = (double)a->count / MAX(a->usual_count, 1);
	double other_ratio = (double)b->count / MAX(b->usual_count, 1);

	if (ratio > 1.5 * other_ratio || other_ratio > 1.5 * ratio)
		return ratio > other_ratio;
	return a->count < b->count;
}

/* The jump that repeats the call of @callee: the rarest one back that is taken about as often. */
static uint64_t loop_address(const struct explainer *explainer, uint32_t callee)
{
	const struct tree *tree = &explainer->tracker.tree;
	uint32_t call = tree->nodes[callee].parent, found = ROOT;
	double scale = scale_of(&explainer->facts[call].slow);

	for (size_t i = call + 1; i < tree->count; i++) {
		uint64_t count = explainer->facts[i].slow.count;

		if (tree->nodes[i].parent == call && tree->nodes[i].kind == NODE_JUMP &&
		    2 * scale * (double)count >= (double)explainer->facts[callee].slow.count &&
		    (!found || count < explainer->facts[found].slow.count) &&
		    goes_back(explainer, &tree->nodes[i]))
			found = i;
	}
	return found ? tree->nodes[found].address : tree->nodes[callee].address - 4;
}

/* A jump back in @call shows its long loop; failing that, a call that it repeats does. */
static void find_loop(const struct explainer *explainer, struct cause *cause, uint32_t call)
{
	const struct tree *tree = &explainer->tracker.tree;
	const struct node_facts *facts = &explainer->facts[call];
	uint32_t jump = ROOT, callee = ROOT;

	for (size_t i = call + 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		const struct node_facts *own = &explainer->facts[i];
		struct loop loop = { .estimated = scale_of(&facts->slow) > 1 };

		if (node->parent != call)
			continue;
		if (node->kind == NODE_CALL && node->address && is_repeated(explainer, i) &&
		    (!callee || own->slow.ns > explainer->facts[callee].slow.ns))
			callee = i;
		/* A jump that was counted only once or twice would grow by the scaling alone. */
		if (node->kind != NODE_JUMP || !own->usual.count || own->slow.count < MIN_ROUNDS ||
		    !goes_back(explainer, node))
			continue;
		loop.count = (uint64_t)((double)own->slow.count * scale_of(&facts->slow));
		loop.usual_count = per_usual(explainer, own->usual.count) * scale_of(&facts->usual);
		if (is_far_more_often((double)loop.count, loop.usual_count) &&
		    (!jump || is_more_to_blame(&loop, &cause->loop))) {
			cause->loop = loop;
			jump = i;
		}
	}
	if (callee && !node_is_unusual(explainer, callee)) {
		const struct node_facts *own = &explainer->facts[callee];
		struct loop loop = { .count = own->slow.count,
				     .usual_count = per_usual(explainer, own->usual.count) };

		if (!jump || is_more_to_blame(&loop, &cause->loop)) {
			cause->loop = loop;
			cause->loop.at = place_of(explainer, call, loop_address(explainer, callee));
			return;
		}
	}
	if (jump)
		cause->loop.at = place_of(explainer, call, tree->nodes[jump].address);
}

static bool has_usual_outcome(const struct explainer *explainer, const struct node *jump)
{
	const struct tree *tree = &explainer->tracker.tree;

	for (size_t i = jump->parent + 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];

		if (node->parent == jump->parent && node->kind == NODE_JUMP &&
		    node->address == jump->address && !node_is_unusual(explainer, i))
			return true;
	}
	return false;
}

/*
 * The last jump before @node, the first unusual one on its path, that the usual calls make too but
 * with another outcome.  Failing that, the place of @node itself.
 */
static void find_fork(const struct explainer *explainer, struct cause *cause, uint32_t node)
{
	const struct tree *tree = &explainer->tracker.tree;
	uint32_t call = tree->nodes[node].parent, first = 0;
	uint64_t address = tree->nodes[node].address;

	if (call == ROOT || tree->nodes[call].kind != NODE_CALL || place_is_in_library(tree, call))
		return;
	if (address && tree->nodes[node].kind == NODE_CALL)
		address -= 4;
	for (size_t i = call + 1; knows_usual_jumps(explainer, call) && i < tree->count; i++) {
		const struct node_facts *facts = &explainer->facts[i];

		/* A jump to another function is counted just after that has been entered. */
		if (tree->nodes[i].parent == call && tree->nodes[i].kind == NODE_JUMP &&
		    facts->first > first && facts->first <= explainer->facts[node].first + 1 &&
		    node_is_unusual(explainer, i) &&
		    has_usual_outcome(explainer, &tree->nodes[i])) {
			first = facts->first;
			address = tree->nodes[i].address;
		}
	}
	if (address)
		cause->left_usual = place_of(explainer, call, address);
}

static uint32_t first_unusual(const struct explainer *explainer, uint32_t node)
{
	uint32_t found = ROOT;

	for (; node != ROOT; node = explainer->tracker.tree.nodes[node].parent) {
		if (explainer->tracker.tree.nodes[node].kind == NODE_CALL &&
		    node_is_unusual(explainer, node))
			found = node;
	}
	return found;
}

static uint64_t usual_time_of(const struct explainer *explainer, uint32_t group)
{
	uint64_t sum = 0;

	for (size_t i = 1; i < explainer->tracker.tree.count; i++)
		sum += explainer->facts[i].group == group ? explainer->facts[i].usual.own_ns : 0;
	return (uint64_t)per_usual(explainer, sum);
}

void running_compare(const struct explainer *explainer, struct cause *cause, uint32_t node,
		     uint32_t group)
{
	uint32_t fork = first_unusual(explainer, explainer->facts[node].user);
	uint32_t entry = explainer->facts[node].entry;

	if (!explainer->nr_compared || group == GROUP_AS_USUAL)
		return;
	if (group != ROOT && !node_is_unusual(explainer, group)) {
		uint32_t jump = explainer->facts[group].busiest_jump;

		cause->usual_ns = usual_time_of(explainer, group);
		find_loop(explainer, cause, group);
		/* A slow path that was inlined has no frame, only jumps. */
		if (cause->loop.at.function)
			fork = ROOT;
		else if (!fork && knows_usual_jumps(explainer, group) &&
			 node_is_unusual(explainer, jump))
			fork = jump;
	}
	cause->unusual = fork != ROOT;
	if (fork)
		find_fork(explainer, cause, fork);
	else if (cause->kind != CAUSE_INTERRUPT && cause->kind != CAUSE_RUNNABLE)
		cause->unusual = node_is_unusual(explainer, entry);
}
