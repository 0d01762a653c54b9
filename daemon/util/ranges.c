// SPDX-License-Identifier: MIT
#include "util/ranges.h"

void ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
	if (end <= start)
		return;
	if (set->count == set->room) {
		ranges_merge(set, 0);
		set->room = MAX(set->room, 2 * set->count + 16);
		set->items = xrealloc(set->items, set->room, sizeof(*set->items));
	}
	set->items[set->count++] = (struct byte_range){ start, end };
}

void ranges_add_all(struct ranges *set, const struct ranges *from)
{
	ranges_for_each(range, from)
		ranges_add(set, range->start, range->end);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct byte_range *)a)->start,
		       ((const struct byte_range *)b)->start);
}

void ranges_merge(struct ranges *set, uint64_t gap)
{
	struct byte_range *last = set->items;

	if (!set->count)
		return;
	qsort(set->items, set->count, sizeof(*set->items), by_start);
	for (const struct byte_range *next = last + 1; next < set->items + set->count; next++) {
		if (next->start <= last->end || next->start - last->end <= gap)
			last->end = MAX(last->end, next->end);
		else
			*++last = *next;
	}
	set->count = last + 1 - set->items;
}

const struct byte_range *ranges_from(const struct ranges *set, uint64_t at)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (set->items[middle].end <= at)
			low = middle + 1;
		else
			high = middle;
	}
	return low < set->count ? &set->items[low] : NULL;
}

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end)
{
	const struct byte_range *range = ranges_from(set, start);

	return range && range->start < end && start < end;
}

uint64_t ranges_size(const struct ranges *set)
{
	uint64_t size = 0;

	ranges_for_each(range, set)
		size += range->end - range->start;
	return size;
}

void ranges_clear(struct ranges *set)
{
	free(set->items);
	*set = (struct ranges){ 0 };
}
