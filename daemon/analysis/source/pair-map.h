/* SPDX-License-Identifier: MIT */
/* A hash table from two numbers to two counters, for what is counted at every branch. */
#ifndef CSMON_ANALYSIS_SOURCE_PAIR_MAP_H
#define CSMON_ANALYSIS_SOURCE_PAIR_MAP_H

#include "util/util.h"

struct pair {
	uint64_t a, b; /* @a is 0 only in a free slot */
	uint64_t first;
	union {
		uint64_t second;
		double fraction;
	};
};

/* Starts as zeros.  To list it, look through the slots. */
struct pair_map {
	struct pair *slots;
	size_t nr_slots, count;
};

static inline struct pair *pair_map_slot(const struct pair_map *map, uint64_t a, uint64_t b)
{
	size_t at = ((a * 0x9e3779b97f4a7c15 + b) * 0x9e3779b97f4a7c15) >> 36;

	for (;; at++) {
		struct pair *slot = &map->slots[at & (map->nr_slots - 1)];

		if (likely(slot->a == a && slot->b == b) || !slot->a)
			return slot;
	}
}

struct pair *pair_map_add(struct pair_map *map, uint64_t a, uint64_t b);

/* Finds it, or adds it with counters of 0.  Valid until the next call. */
static inline struct pair *pair_map_get(struct pair_map *map, uint64_t a, uint64_t b)
{
	struct pair *slot = likely(map->count) ? pair_map_slot(map, a, b) : NULL;

	return likely(slot && slot->a) ? slot : pair_map_add(map, a, b);
}

/* Moves the pairs to the first ->count slots, in order of their keys.  It is no table after that. */
void pair_map_sort(struct pair_map *map);

static inline void cleanup_pair_map_clear(struct pair_map *map)
{
	free(map->slots);
	*map = (struct pair_map){ 0 };
}

#endif
