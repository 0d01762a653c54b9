/* SPDX-License-Identifier: MIT */
/*
 * A region is a mapped part of an image, with the blocks found in it and how often each ran.  It
 * knows no addresses, so all processes that map the same part share it.
 */
#ifndef CSMON_DECODE_REGION_H
#define CSMON_DECODE_REGION_H

#include <uthash.h>

#include "decode/decode.h"
#include "decode/etm4/a64.h"

/* Larger mappings are cut into several regions. */
#define REGION_BITS 27
#define REGION_SIZE_MAX ((uint32_t)1 << REGION_BITS)

#define BLANK_SIZE 512

/* The group of the regions in which threads run that are not selected.  Their counts are dropped. */
#define GROUP_UNSELECTED (-1)
/* Flags in the group, above every PID, for code of a process that runs Python. */
#define GROUP_TRAMPOLINES (1 << 29) /* and greenlet */
#define GROUP_INTERPRETER (1 << 30)

/* Blocks are named by index, and these two indexes are reserved. */
enum {
	LINK_NONE, /* not linked yet, or there is no plain successor in the region */
	LINK_INDIRECT, /* the trace must say where the branch went */
	FIRST_BLOCK
};

enum block_end {
	BLOCK_CONDITIONAL, /* a waypoint that may be taken or not */
	BLOCK_UNCONDITIONAL,
	BLOCK_OPEN, /* no waypoint: the region or its code ends, perhaps at once */
	BLOCK_CUT, /* its size was given */
};

/* Straight-line code. */
struct block {
	uint32_t next[2]; /* by atom */
	uint32_t start, size; /* bytes */
	union {
		int32_t target; /* of a direct branch; it may lie outside the region */
		uint32_t instructions; /* of a BLOCK_CUT; all others are A64 */
	};
	uint8_t branch; /* enum branch_kind */
	uint8_t end; /* enum block_end */
	uint8_t extension; /* enum a64_extension */
	bool has_zeros; /* a word that is no A64 instruction */
	uint64_t count;
};

/* What few traces count for a block. */
struct block_extra {
	uint64_t cycles;
	double unseen; /* as in struct block_count */
};

/* A function's offsets in a region, or those between two functions. */
struct extent {
	uint32_t start, end;
	bool marked;
};

/* See memo.h. */
struct memo {
	struct memo_entry *entries;
	uintptr_t origin; /* where they would start if every byte were an atom header */
	size_t mask;
	double *unseen; /* for each entry, once its cache keeps estimates */
	struct memo_source
		*sources; /* for each entry in use, in the order in which they were made */
	uint32_t used, detours;
};

struct region_key {
	uint64_t image_id;
	uint64_t offset;
	uint32_t size;
	int32_t group;
	uint64_t waits; /* as for a64_waypoint() */
};

struct region {
	struct memo memo;
	struct block *blocks;
	struct image *image;
	struct image *bytes; /* the same, or a patched image of it; this holds the reference */
	bool absent, from_memory;
	struct region_key key;
	const struct decoder_options *options;
	struct block_extra *extras; /* NULL, or @max_blocks of them */
	/* Of Python's interpreter: where it first runs, as a program and as a library. */
	uint64_t entry, init;

	/* See cuts.h. */
	struct cut *cuts; /* NULL unless events have stretches */
	uint32_t *sole_calls; /* for each, see cuts.h */
	size_t nr_cuts;
	struct extent extent;
	bool cuts_runs; /* as event_needs.wants_runs() said */
	struct runs *runs; /* NULL unless events are at DETAIL_EDGES */

	uint32_t nr_blocks, max_blocks;
	struct index_page **index; /* by offset; NULL where no block starts */
	size_t nr_index_pages;
	uint32_t *older; /* for each block, the next in its list in @index */
	const uint8_t *code; /* the latest from region_code(): from @code_start to @code_end */
	uint32_t code_start, code_end;

	uint64_t epoch; /* the cache's, when this was last used */
	UT_hash_handle hh;
};

/* Takes a reference to @image. */
struct region *region_new(struct image *image, const struct region_key *key,
			  const struct decoder_options *options);
void region_free(struct region *region);
/* The memory of all but the memo. */
size_t region_memory(const struct region *region);

/*
 * The code at @at, and in @avail how much: at least a byte.  NULL where the image has none, or has
 * a whole aligned BLANK_SIZE of zeros: unread memory looks like that, and code does not.
 */
const uint8_t *region_code(struct region *region, uint32_t at, size_t *avail);
/* False where there is no code. */
bool region_word(struct region *region, uint32_t at, uint32_t *word);
/* Whether there is a word of zeros among the first @size bytes of @block. */
bool region_has_zeros(struct region *region, const struct block *block, uint32_t size);

/* These three may move the region's blocks.  @start lies in the region. */

/* The A64 block from @start to the next waypoint. */
uint32_t region_block(struct region *region, uint32_t start);
/* A block of any instruction set whose extent is known. */
uint32_t region_cut(struct region *region, uint32_t start, uint32_t size, uint32_t instructions);
/* Fills in a block's ->next[@taken], where it can, and returns that. */
uint32_t region_link(struct region *region, uint32_t block, bool taken);

/* Valid until the blocks move. */
struct block_extra *region_extra(struct region *region, uint32_t block);

/* Whether the trace can be right in saying that @block's waypoint was not taken. */
bool block_may_fall_through(const struct block *block);

/* Hands over and clears the blocks' counts. */
void region_collect(struct region *region, const struct count_sink *sink);

#endif
