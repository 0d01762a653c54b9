// SPDX-License-Identifier: MIT
/* Rebuilds a call tree with a label for each line or inlined function, from its sites and runs. */
#include <inttypes.h>
#include <stdio.h>

#include "symbols/lines.h"
#include "analysis/calltree.h"
#include "analysis/source/code-counts.h"

struct rebuild {
	struct calltree *tree;
	struct call_node *old;
	uint32_t *above; /* for each old node, the new one that its function stands under */
	struct pair_map
		places; /* a function's label plus one, and an offset: a place, and its end */
};

/* It begins with a control character, as no thread's name does. */
static char *place_key(const struct calltree *tree, uint32_t label,
		       const struct source_frame *frames, size_t count)
{
	char *key = NULL;
	size_t len;
	FILE *out = open_memstream(&key, &len);

	if (!out)
		out_of_memory();
	fprintf(out, "\n%" PRIu32, label);
	for (size_t i = 0; i < count; i++) {
		fprintf(out, "\n%s", frames[i].inlined ? frames[i].name : "");
		if (tree->detail == CALLTREE_LINES)
			fprintf(out, "\n%s:%" PRIu32, frames[i].at.file ?: "", frames[i].at.line);
	}
	fclose(out);
	return key;
}

static uint32_t make_place(struct calltree *tree, uint32_t label, uint64_t offset, uint64_t *until)
{
	struct call_label place = *tree->labels[label];
	struct image *image = place.function->image;
	struct source_frame frames[SOURCE_MAX_FRAMES];
	uint64_t line_until = UINT64_MAX;
	bool inlined = image_inlined_at(image, offset, until);
	bool has_line = tree->detail == CALLTREE_LINES &&
			image_line_at(image, offset, &line_until).file;

	*until = MIN(*until, line_until);
	if (!inlined && !has_line)
		return label;
	place.is_place = true;
	place.offset = offset;
	return calltree_label(
		tree,
		place_key(tree, label, frames,
			  image_source_frames(image, offset, frames, ARRAY_SIZE(frames))),
		&place);
}

/* The new node for the code at @offset in the function of an old one.  It holds up to *@until. */
static uint32_t node_at(struct rebuild *r, uint32_t old, uint64_t offset, uint64_t *until)
{
	uint32_t label = r->old[old].label;
	struct pair *place = pair_map_get(&r->places, label + 1, offset);

	if (!place->second)
		place->first = make_place(r->tree, label, offset, &place->second);
	*until = place->second;
	return calltree_child(r->tree, r->above[old], place->first);
}

static uint64_t whole_offset(const struct rebuild *r, uint32_t old, uint32_t low)
{
	return function_offset(r->tree->labels[r->old[old].label]->function, low);
}

/* The new node under which the children of an old one go. */
static uint32_t parent_for(struct rebuild *r, uint32_t old)
{
	const struct call_node *node = &r->old[old];
	uint32_t site = 2 * (node->label & ~CALLTREE_SITE);
	uint64_t until;

	if (!old)
		return 0;
	if (!(node->label & CALLTREE_SITE))
		return calltree_child(r->tree, r->above[old], node->label);
	if (!site)
		return calltree_child(r->tree, r->above[node->parent], r->old[node->parent].label);
	return node_at(r, node->parent, whole_offset(r, node->parent, site) - 1, &until);
}

static void move_node(struct rebuild *r, uint32_t old)
{
	const struct call_node *from = &r->old[old];
	uint32_t node;

	if (from->label & CALLTREE_SITE)
		return;
	r->above[old] = parent_for(r, from->parent);
	if (!from->calls && !from->instructions)
		return;
	node = calltree_child(r->tree, r->above[old], from->label);
	r->tree->nodes[node].calls += from->calls;
	r->tree->nodes[node].instructions += from->instructions;
}

static void move_run(struct rebuild *r, const struct pair *run)
{
	uint32_t old = run->a, size = (uint32_t)run->b, node = 0;
	struct image *image = r->tree->labels[r->old[old].label]->function->image;
	uint64_t offset = whole_offset(r, old, run->b >> 32), until = 0;
	uint64_t passes = run->first / run->second;

	for (uint64_t i = 0; i < run->second; i++) {
		if (offset >= until)
			node = node_at(r, old, offset, &until);
		r->tree->nodes[node].instructions += passes;
		offset += size == 4 * run->second ? 4 : thumb_size(image, offset);
	}
	r->tree->nodes[node].instructions += run->first % run->second;
}

void calltree_find_places(struct calltree *tree)
{
	size_t count;
	CLEANUP(free) struct call_node *old = calltree_take_nodes(tree, &count);
	CLEANUP(free) uint32_t *above = xcalloc(count, sizeof(*above));
	struct rebuild r = { tree, old, above };

	/* A parent comes before its children. */
	for (size_t i = 1; i < count; i++)
		move_node(&r, i);
	pair_map_sort(&tree->runs);
	for (size_t i = 0; i < tree->runs.count; i++) {
		if (tree->runs.slots[i].second)
			move_run(&r, &tree->runs.slots[i]);
	}
	free(r.places.slots);
}
