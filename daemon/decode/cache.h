/* SPDX-License-Identifier: MIT */
/*
 * One thread's regions, under a memory limit.
 *
 * Memos are evicted whenever memory is needed: their counts fold into the blocks.  Blocks hold
 * counts that are not yet collected, so whole regions are evicted only in cache_collect().
 */
#ifndef CSMON_DECODE_CACHE_H
#define CSMON_DECODE_CACHE_H

#include "decode/etm4/memo.h"

struct cache {
	size_t limit;
	uint64_t epoch; /* rises with each chunk; no pointer to a region may outlast it */
	const struct decoder_options *options;

	/* private */
	bool estimates;
	struct region *regions;
	size_t memo_memory;
	uint64_t collected; /* the epoch after the last cache_collect() */
	uint64_t unfolded; /* bytes of trace since every memo was last folded */
};

void cache_clear(struct cache *cache);
/* Their counts are kept. */
void cache_drop_memos(struct cache *cache);

/* The region for @size bytes of @image from @offset, at most REGION_SIZE_MAX. */
struct region *cache_region(struct cache *cache, struct image *image, int32_t group,
			    uint64_t offset, uint32_t size, bool waits);
/* memo_find(), after making room.  Every memo may move. */
struct memo_entry *cache_memo(struct cache *cache, struct region *region, uint32_t state,
			      uint32_t header);
/* From now on, every memo can count unseen runs.  That takes half as much memory again. */
void cache_keep_estimates(struct cache *cache);
/* To be called before decoding @len more bytes, which must be well under 2 GiB. */
void cache_expect(struct cache *cache, size_t len);

/* Hands over all counts, drops retired images, and ends the epoch. */
void cache_collect(struct cache *cache, const struct count_sink *sink);

#endif
