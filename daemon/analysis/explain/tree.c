// SPDX-License-Identifier: MIT
#include "analysis/explain/tree.h"

#define HASH_FACTOR 0x9e3779b97f4a7c15

static bool is_same(const struct node *a, const struct node *b)
{
	return a->parent == b->parent && a->address == b->address && a->function == b->function &&
	       a->target == b->target && a->kind == b->kind;
}

static inline uint32_t *find_slot(const struct tree *tree, const struct node *key)
{
	uint64_t hash = (key->address + (uintptr_t)key->function) * HASH_FACTOR;

	hash = (hash + key->target + ((uint64_t)key->parent << 8) + key->kind) * HASH_FACTOR;
	for (size_t at = hash >> 40;; at++) {
		uint32_t *slot = &tree->slots[at & (tree->nr_slots - 1)];

		if (!*slot || is_same(&tree->nodes[*slot], key))
			return slot;
	}
}

static void grow_slots(struct tree *tree)
{
	CLEANUP(free) uint32_t *old = tree->slots;
	size_t count = tree->nr_slots;

	tree->nr_slots = MAX(2 * count, 1024);
	tree->slots = xcalloc(tree->nr_slots, sizeof(*tree->slots));
	for (size_t i = 0; i < count; i++) {
		if (old[i])
			*find_slot(tree, &tree->nodes[old[i]]) = old[i];
	}
}

static void add_root(struct tree *tree)
{
	APPEND(tree->nodes, tree->count)->kind = NODE_UNSEEN;
	grow_slots(tree);
}

uint32_t tree_add_orphan(struct tree *tree, const struct node *key)
{
	struct node node = *key;

	if (!tree->count)
		add_root(tree);
	node.depth = tree->nodes[key->parent].depth + 1;
	if (node.depth > TREE_MAX_DEPTH && key->kind == NODE_CALL)
		return key->parent;
	if (tree->count >= TREE_MAX_NODES) {
		tree->full = true;
		return key->parent;
	}
	*APPEND(tree->nodes, tree->count) = node;
	if (2 * tree->count > tree->nr_slots)
		grow_slots(tree);
	return tree->count - 1;
}

uint32_t tree_child(struct tree *tree, const struct node *key)
{
	uint32_t index = tree->count ? *find_slot(tree, key) : 0;

	if (likely(index))
		return index;
	index = tree_add_orphan(tree, key);
	if (index != key->parent)
		*find_slot(tree, key) = index;
	return index;
}

uint32_t tree_python_caller(const struct tree *tree, uint32_t node)
{
	uint32_t interpreter = ROOT;

	for (int depth = 0; node != ROOT && depth < 2 * TREE_MAX_DEPTH; depth++) {
		const struct function *function = tree->nodes[node].function;

		if (function && function->python)
			return node;
		if (function && function->interpreter)
			interpreter = node;
		node = tree->nodes[node].parent;
	}
	return interpreter;
}

static bool serves_parent(const struct tree *tree, const struct node *node)
{
	uint32_t caller;

	if (!node->function || !node->function->interpreter)
		return false;
	caller = tree_python_caller(tree, node->parent);
	return caller != ROOT && (caller == node->parent || tree->nodes[caller].function->python);
}

uint32_t *tree_settle(struct tree *tree)
{
	const uint32_t pending = UINT32_MAX, visited = UINT32_MAX - 1;
	CLEANUP(free) uint32_t *chain = xcalloc(tree->count + 1, sizeof(*chain));
	uint32_t *map = xcalloc(tree->count + 1, sizeof(*map));
	struct tree old = *tree;

	*tree = (struct tree){ .full = old.full };
	add_root(tree);
	for (size_t i = 1; i < old.count; i++)
		map[i] = pending;
	for (size_t i = 1; i < old.count; i++) {
		size_t length = 0;

		for (uint32_t n = i; map[n] == pending; n = old.nodes[n].parent) {
			map[n] = visited;
			chain[length++] = n;
		}
		while (length--) {
			struct node key = old.nodes[chain[length]], *node;

			key.parent = map[key.parent] == visited ? ROOT : map[key.parent];
			map[chain[length]] = serves_parent(tree, &key) ? key.parent :
									 tree_child(tree, &key);
			node = &tree->nodes[map[chain[length]]];
			if (!is_same(node, &key))
				continue;
			node->base = node->base ?: key.base;
			if (key.sample_weight > node->sample_weight) {
				node->sample_weight = key.sample_weight;
				node->sample_address = key.sample_address;
			}
		}
	}
	tree_clear(&old);
	return map;
}

void tree_clear(struct tree *tree)
{
	free(tree->nodes);
	free(tree->slots);
}
