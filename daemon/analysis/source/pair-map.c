// SPDX-License-Identifier: MIT
#include "analysis/source/pair-map.h"

static void grow(struct pair_map *map)
{
	CLEANUP(free) struct pair *old = map->slots;
	size_t nr_old = map->nr_slots;

	map->nr_slots = MAX(2 * nr_old, 256);
	map->slots = xcalloc(map->nr_slots, sizeof(*old));
	for (size_t i = 0; i < nr_old; i++) {
		if (old[i].a)
			*pair_map_slot(map, old[i].a, old[i].b) = old[i];
	}
}

struct pair *pair_map_add(struct pair_map *map, uint64_t a, uint64_t b)
{
	struct pair *slot;

	if (2 * ++map->count >= map->nr_slots)
		grow(map);
	slot = pair_map_slot(map, a, b);
	*slot = (struct pair){ a, b };
	return slot;
}

static int compare_pairs(const void *left, const void *right)
{
	const struct pair *x = left, *y = right;

	return COMPARE(x->a, y->a) ?: COMPARE(x->b, y->b);
}

void pair_map_sort(struct pair_map *map)
{
	for (size_t i = 0, count = 0; i < map->nr_slots; i++) {
		if (map->slots[i].a)
			map->slots[count++] = map->slots[i];
	}
	if (map->count)
		qsort(map->slots, map->count, sizeof(*map->slots), compare_pairs);
}
