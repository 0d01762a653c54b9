/* SPDX-License-Identifier: MIT */
/* The places where threads have been, as a tree of calls, and how much of each a window of time holds. */
#ifndef CSMON_ANALYSIS_EXPLAIN_TREE_H
#define CSMON_ANALYSIS_EXPLAIN_TREE_H

#include "pipeline/functions.h"
#include "analysis/explain/sched-log.h"

/* Deeper calls count as part of their callers.  So do new places, once there are so many. */
#define TREE_MAX_DEPTH 256
#define TREE_MAX_NODES (1 * MIB)

/* The parent of each outermost frame. */
#define ROOT 0

/* The ->address of a call that the interpreter made of a Python function, wherever it made it. */
#define PYTHON_CALL_SITE 4

enum node_kind {
	NODE_CALL, /* ->address is where it returns to, or 0 */
	NODE_JUMP, /* the jump at ->address led to ->target, which may be the next instruction */
	/* Exceptions, which return to ->address.  The kernel's frames are their children. */
	NODE_SYSCALL,
	NODE_FAULT,
	NODE_INTERRUPT,
	NODE_TRAP,
	NODE_FILTERED, /* code that a filter left out */
	NODE_UNSEEN, /* the trace does not say what ran, but any wait was in the parent */
};

struct node {
	const struct function *function; /* of a call */
	uint64_t address, target;
	uint32_t parent;
	uint8_t kind; /* enum node_kind */
	bool kernel;
	uint16_t depth;

	uint64_t base; /* of a call: an address in its code, less the offset of that */
	/* Of a call: the start or end of one long step, which stands for its own code. */
	uint64_t sample_address;
	uint32_t sample_weight;
	uint32_t tally; /* its index in the window that last had one for it */
};

/* Starts as zeros, and has its root from the first use. */
struct tree {
	struct node *nodes;
	size_t count;
	bool full;

	/* private */
	uint32_t *slots;
	size_t nr_slots;
};

struct tally {
	uint32_t node;
	int32_t interrupt; /* for time within an interrupt: its handler's number; else -1 */
	uint64_t ns;
	uint64_t count; /* calls, jumps or exceptions */
	uint64_t instructions;
	uint64_t by_block; /* those of the instructions whose jumps were counted */
};

/* A part of one thread's time.  Its tallies are in order of their first use. */
struct window {
	struct time_span time;
	int32_t handler; /* it is the time in this interrupt's handler; else -1 */
	struct tally *tallies;
	size_t count;
};

/* Finds or adds the node that has @key's members up to ->kernel. */
uint32_t tree_child(struct tree *tree, const struct node *key);
/* Adds one that tree_child() never finds, so that its parent may be changed later. */
uint32_t tree_add_orphan(struct tree *tree, const struct node *key);
/* The innermost Python function at or above @node; else the outermost interpreter; else ROOT. */
uint32_t tree_python_caller(const struct tree *tree, uint32_t node);
/*
 * Makes one node of all that have the same path now, with each parent before its children.  The
 * interpreter becomes part of a caller that it serves.
 * Returns the new index for each old one, for the caller to free.
 */
uint32_t *tree_settle(struct tree *tree);
void tree_clear(struct tree *tree);

static inline bool node_is_exception(const struct node *node)
{
	return node->kind >= NODE_SYSCALL && node->kind <= NODE_TRAP;
}

#endif
