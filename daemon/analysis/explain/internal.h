/* SPDX-License-Identifier: MIT */
/* What the parts of an explanation share. */
#ifndef CSMON_ANALYSIS_EXPLAIN_INTERNAL_H
#define CSMON_ANALYSIS_EXPLAIN_INTERNAL_H

#include "analysis/sched-merge.h"
#include "analysis/explain/explain.h"
#include "analysis/explain/pieces.h"
#include "analysis/explain/tracker.h"

/* The group of all running time that was about as long as usual. */
#define GROUP_AS_USUAL UINT32_MAX

struct usage {
	uint64_t own_ns, ns; /* running; the second includes its children's */
	uint64_t count, instructions, by_block; /* as in struct tally */
};

/* Of each node of the settled tree. */
struct node_facts {
	struct usage slow, usual; /* in the interval; in all the usual ones together */
	uint32_t visits, last_visit; /* how many of those came here, and the latest from 1 */
	uint32_t first; /* the order of its first use in the interval, from 1 */
	uint32_t user; /* the innermost user frame at or above it */
	uint32_t entry; /* the exception by which it is in the kernel; or ROOT */
	uint32_t busiest_jump; /* among its children, in the interval; or ROOT */
	uint32_t group; /* the node under whose name its running time goes, or GROUP_AS_USUAL */
	bool closed; /* and so does that of all below it */
	uint8_t kind; /* the enum cause_kind of time on a CPU here */
	uint64_t weight; /* 0 between uses */
};

struct explainer {
	struct explain_request request;
	struct addr_spaces *spaces;
	struct time_span time, capture_time;
	struct sched_log log;
	struct pieces pieces;
	struct tracker tracker;

	struct sched_merge merge;
	struct thread_event *events; /* the subject's, for finding its cycles */
	size_t nr_events;
	struct window *cycles;
	size_t nr_cycles;

	struct node_facts *facts;
	size_t nr_compared; /* usual calls or cycles whose trace was seen */
};

/* usual.c */
void usual_scan(struct explainer *explainer, const struct record *record);
/* Fills in ->cycles, the latest @max before the interval. */
void usual_find_cycles(struct explainer *explainer, size_t max);
/* Fills in ->facts, and the usual time of @explanation. */
void usual_compare(struct explainer *explainer, struct explanation *explanation);
bool node_is_unusual(const struct explainer *explainer, uint32_t node);

/* running.c */
/* Sets each node's ->group. */
void running_group(struct explainer *explainer);
/* Says how a @cause in @node differs from the usual.  @group is that of a running one, else ROOT. */
void running_compare(const struct explainer *explainer, struct cause *cause, uint32_t node,
		     uint32_t group);

/* causes.c */
void causes_list(struct explainer *explainer, struct explanation *explanation);

/* places.c */
/* Sets the two paths of @cause. */
void places_describe(const struct explainer *explainer, struct cause *cause, uint32_t node);
/* The place of the instruction at @address in the call @node, outside any library's inlined code. */
struct place place_of(const struct explainer *explainer, uint32_t node, uint64_t address);
/* The number of the system call that @node makes, if its code shows that; else SYSCALL_NONE. */
int place_syscall(const struct tree *tree, uint32_t node);
bool place_is_in_library(const struct tree *tree, uint32_t node);

#endif
