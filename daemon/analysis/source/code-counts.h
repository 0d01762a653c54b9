/* SPDX-License-Identifier: MIT */
/* How often each instruction of each file ran. */
#ifndef CSMON_ANALYSIS_SOURCE_CODE_COUNTS_H
#define CSMON_ANALYSIS_SOURCE_CODE_COUNTS_H

#include "decode/etm4/a64.h"
#include "analysis/source/pair-map.h"
#include "analysis/source/step-clock.h"

struct instruction {
	uint64_t offset, count;
	double unseen; /* as in struct block_count */
	double ns; /* with COUNT_TIME */
	/* With COUNT_BRANCHES, for one that ends a range. */
	uint64_t taken, not_taken;
	bool has_isa;
	uint8_t isa; /* enum isa */
};

/* One file of code, which several images may show. */
struct code_object {
	struct image *image;
	struct instruction *instructions; /* those that ran, in order */
	size_t count;
	uint64_t total; /* the sum of their counts */

	/* private */
	struct pair_map runs;
	bool timed;
};

/* Each takes a slower path through the decoder. */
enum {
	COUNT_TIME = 1 << 0, /* in files that have source lines; with COUNT_BRANCHES, in all */
	COUNT_BRANCHES = 1 << 1,
};

struct code_counts {
	struct analysis analysis;
	/* Once the trace has ended: largest total first. */
	struct code_object **objects;
	size_t nr_objects;
	bool has_time;

	/* private */
	struct analysis_ops ops;
	struct pair_map by_image;
	struct code_object *latest;
	uint64_t latest_id;
	struct step_clock clock;
};

/* @counts must not move afterwards. */
void code_counts_init(struct code_counts *counts, unsigned int what);
void cleanup_code_counts_clear(struct code_counts *counts);

/* The first that ran at or after @offset; the end of the array if none did. */
const struct instruction *code_object_from(const struct code_object *object, uint64_t offset);
/* Never NULL: one that did not run has counts of 0. */
const struct instruction *code_object_at(const struct code_object *object, uint64_t offset);

static inline const struct instruction *code_object_end(const struct code_object *object)
{
	return object->instructions + object->count;
}

/* With COUNT_BRANCHES: that of the code that ran between these offsets; else of any that ran. */
enum isa code_object_isa(const struct code_object *object, uint64_t offset, uint64_t until);

/* Whether the A64 instruction at @offset is a branch. */
bool a64_branch_at(struct image *image, uint64_t offset, struct waypoint *waypoint);
/* The size of the Thumb instruction at @offset. */
uint32_t thumb_size(struct image *image, uint64_t offset);

#endif
