/* SPDX-License-Identifier: MIT */
/* Every call path of a capture, with the instructions that ran at its end. */
#ifndef CSMON_ANALYSIS_CALLTREE_H
#define CSMON_ANALYSIS_CALLTREE_H

#include <uthash.h>

#include "pipeline/analysis.h"
#include "analysis/source/pair-map.h"

#define CALLTREE_MAX_NODES 4000000
/* Stands above frames that may not really have been there, or whose callers are not known. */
#define CALLTREE_UNCERTAIN "[uncertain]"

/* How far paths go below functions, in files that have source lines. */
enum calltree_detail { CALLTREE_FUNCTIONS, CALLTREE_INLINED, CALLTREE_LINES };

/* An element of a path: a function or a place in one, a thread's name or CALLTREE_UNCERTAIN. */
struct call_label {
	const struct function *function; /* NULL for a thread's name and CALLTREE_UNCERTAIN */
	char *name;
	uint32_t index;
	/* A place: all the code that has the same image_source_frames() as that at @offset. */
	bool is_place;
	uint64_t offset;

	/* private */
	char *key;
	UT_hash_handle hh;
};

struct call_node {
	/* Indexes.  Node 0 is no node; its children are the names of threads, "" if unknown. */
	uint32_t parent, label;
	uint64_t instructions, calls;

	/*
	 * private: the child that was entered last, the one that should come next, and the sibling that
	 * last followed this one.  They only serve a guess, so they need not hold every index.
	 */
	uint64_t latest : 21, expected : 21, next : 21;
};

struct calltree {
	struct analysis analysis;
	struct call_node *nodes;
	size_t nr_nodes;
	struct call_label **labels;
	size_t nr_labels;
	bool full; /* there were more paths than CALLTREE_MAX_NODES */

	/* private */
	enum calltree_detail detail;
	struct call_label *by_key;
	struct pair_map
		runs; /* a node, an offset and a size: all its instructions, and those of one pass */
	struct call_slot *slots; /* a hash table of nodes */
	size_t nr_slots;
};

/* Its labels point to functions, so it is for a pipeline that is not live, and lasts no longer. */
void calltree_init(struct calltree *tree, enum calltree_detail detail);
void calltree_clear(struct calltree *tree);
static inline void cleanup_calltree_clear(struct calltree *tree)
{
	calltree_clear(tree);
}

/*
 * For calltree-places.c.  Until the trace ends, a call from code with source lines has a node between
 * the two functions', whose label is this plus half of the call's site.
 */
#define CALLTREE_SITE ((uint32_t)1 << 31)
/* Takes @key, and returns the index of the label that has it. */
uint32_t calltree_label(struct calltree *tree, char *key, const struct call_label *model);
/* Finds or adds a node; 0 if the tree is full. */
uint32_t calltree_child(struct calltree *tree, uint32_t parent, uint32_t label);
/* Takes all nodes out, for the caller to free. */
struct call_node *calltree_take_nodes(struct calltree *tree, size_t *count);
/* Turns the sites and the runs into places. */
void calltree_find_places(struct calltree *tree);

/* The most labels in a path: a thread's name, and frames that are each marked uncertain. */
#define CALLTREE_MAX_PATH (2 * STACK_MAX_DEPTH + 1)
/* Lists the labels from @node up to its thread's name, and returns their number. */
size_t calltree_path(const struct calltree *tree, size_t node, uint64_t *labels);

#endif
