/* SPDX-License-Identifier: MIT */
/* Slices for inlined functions, between those of a thread's frames. */
#ifndef CSMON_OUTPUT_TIMELINE_INLINED_H
#define CSMON_OUTPUT_TIMELINE_INLINED_H

#include "analysis/source/pair-map.h"
#include "pipeline/analysis.h"
#include "output/perfetto.h"

/* Starts as zeros after the first three. */
struct inlined_slices {
	struct perfetto *perfetto;
	uint64_t *nr_names; /* how many names of the trace have numbers */
	size_t max_depth; /* of all slices on a track */

	/* private */
	struct pair_map names;
	struct inlined_track *tracks;
	size_t nr_tracks;
};

/* How many are open on @track. */
size_t inlined_slices_open(const struct inlined_slices *slices, uint32_t track);
/* Draws the stack's step, which ended at @end: a time, or unless @timed a count of instructions. */
void inlined_slices_run(struct inlined_slices *slices, uint32_t track, const struct stack *stack,
			uint64_t end, bool timed);
/* Ends those of the top frame. */
void inlined_slices_leave(struct inlined_slices *slices, uint32_t track, const struct stack *stack,
			  uint64_t time);
void inlined_slices_clear(struct inlined_slices *slices);

#endif
