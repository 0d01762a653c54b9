// SPDX-License-Identifier: MIT
#include "decode/cache.h"

#include "decode/etm4/cuts.h"

static void drop_memo(struct cache *cache, struct region *region)
{
	cache->memo_memory -= memo_memory(&region->memo);
	memo_fold(region);
	memo_free(&region->memo);
	if (region->cuts)
		cuts_reset(region);
}

static void drop_region(struct cache *cache, struct region *region)
{
	cache->memo_memory -= memo_memory(&region->memo);
	memo_free(&region->memo);
	HASH_DEL(cache->regions, region); /* NOLINT(clang-analyzer-core.NullDereference) */
	region_free(region);
}

void cache_drop_memos(struct cache *cache)
{
	for (struct region *region = cache->regions; region; region = region->hh.next)
		drop_memo(cache, region);
}

void cache_clear(struct cache *cache)
{
	while (cache->regions)
		drop_region(cache, cache->regions);
}

struct region *cache_region(struct cache *cache, struct image *image, int32_t group,
			    uint64_t offset, uint32_t size, bool waits)
{
	struct region_key key = { image_id(image), offset, size, group, waits };
	struct region *region;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
	HASH_FIND(hh, cache->regions, &key, sizeof(key), region);
	if (!region) {
		region = region_new(image, &key, cache->options);
		memo_init(&region->memo);
		HASH_ADD(hh, cache->regions, key, sizeof(key), region);
	}
	region->epoch = cache->epoch;
	return region;
}

static int by_epoch(const struct region *a, const struct region *b)
{
	return COMPARE(a->epoch, b->epoch);
}

/* Memos and blocks may each have half of the limit. */
static size_t half(const struct cache *cache)
{
	return cache->limit / 2;
}

/* Drops memos, least recently used first, until a quarter of their share is free. */
static void drop_old_memos(struct cache *cache, const struct region *keep, size_t needed)
{
	struct region *region, *next;

	HASH_SORT(cache->regions, by_epoch);
	HASH_ITER(hh, cache->regions, region, next) {
		if (cache->memo_memory + needed <= half(cache) / 4 * 3)
			break;
		if (region != keep)
			drop_memo(cache, region);
	}
}

static void make_room(struct cache *cache, struct region *region)
{
	struct memo *memo = &region->memo;
	size_t more = memo_grown_memory(memo) - memo_memory(memo);

	if (cache->memo_memory + more > half(cache)) {
		if (!memo_full(memo)) {
			memo->detours = 0;
			return;
		}
		if (memo_grown_memory(memo) > half(cache)) {
			drop_memo(cache, region);
			more = memo_grown_memory(memo);
		}
		drop_old_memos(cache, region, more);
	}
	memo_grow(memo);
	if (cache->estimates)
		memo_keep_estimates(memo);
	cache->memo_memory += more;
}

struct memo_entry *cache_memo(struct cache *cache, struct region *region, uint32_t state,
			      uint32_t header)
{
	if (state == STATE_INDIRECT || region->absent)
		return NULL;
	if (unlikely(memo_should_grow(&region->memo)))
		make_room(cache, region);
	return memo_find(region, state, header);
}

void cache_keep_estimates(struct cache *cache)
{
	for (struct region *region = cache->regions; region && !cache->estimates;
	     region = region->hh.next)
		memo_keep_estimates(&region->memo);
	cache->estimates = true;
}

void cache_expect(struct cache *cache, size_t len)
{
	struct region *region, *next;

	cache->unfolded += len;
	if (cache->unfolded < UINT32_MAX)
		return;
	HASH_ITER(hh, cache->regions, region, next)
		memo_fold(region);
	cache->unfolded = len;
}

void cache_collect(struct cache *cache, const struct count_sink *sink)
{
	struct region *region, *next;
	size_t memory = 0;

	HASH_ITER(hh, cache->regions, region, next) {
		if (region->epoch >= cache->collected) {
			memo_fold(region);
			region_collect(region, sink);
		}
		if (image_retired(region->bytes))
			drop_region(cache, region);
		else
			memory += region_memory(region);
	}
	if (memory > half(cache))
		HASH_SORT(cache->regions, by_epoch);
	while (memory > half(cache)) {
		memory -= region_memory(cache->regions);
		drop_region(cache, cache->regions);
	}
	cache->collected = ++cache->epoch;
	cache->unfolded = 0;
}
