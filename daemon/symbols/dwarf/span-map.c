// SPDX-License-Identifier: MIT
#include "symbols/dwarf/span-map.h"

void span_map_add(struct span_map *map, uint64_t start, uint64_t end, void *value)
{
	if (start < end)
		*APPEND(map->spans, map->count) = (struct span){ start, end, value };
}

static int compare_starts(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->start, b->start);
}

/* How many of the sorted @spans start at or before @address. */
static size_t count_up_to(const struct span *spans, size_t count, uint64_t address)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (spans[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The pieces between all the starts and ends, with no values.  The last is empty. */
static struct span *cut_pieces(const struct span_map *map, size_t *count)
{
	struct span *pieces = xcalloc(2 * map->count, sizeof(*pieces));

	for (size_t i = 0; i < map->count; i++) {
		pieces[2 * i].start = map->spans[i].start;
		pieces[2 * i + 1].start = map->spans[i].end;
	}
	qsort(pieces, 2 * map->count, sizeof(*pieces), compare_starts);
	*count = 1;
	for (size_t i = 1; i < 2 * map->count; i++) {
		if (pieces[i].start == pieces[*count - 1].start)
			continue;
		pieces[*count - 1].end = pieces[i].start;
		pieces[(*count)++].start = pieces[i].start;
	}
	return pieces;
}

/* The first piece from @at on that has no value.  Each entry of @skip leads towards it. */
static size_t next_free(size_t *skip, size_t at)
{
	while (skip[at]) {
		skip[at] += skip[at + skip[at]];
		at += skip[at];
	}
	return at;
}

void span_map_finish(struct span_map *map, enum span_overlap overlap)
{
	CLEANUP(free) size_t *skip = NULL;
	size_t count, kept = 0;
	struct span *pieces;

	if (map->count < 2)
		return;
	pieces = cut_pieces(map, &count);
	skip = xcalloc(count, sizeof(*skip));
	for (size_t i = 0; i < map->count; i++) {
		const struct span *span =
			&map->spans[overlap == FIRST_SPAN_WINS ? i : map->count - 1 - i];
		size_t at = count_up_to(pieces, count, span->start) - 1;

		while (pieces[at = next_free(skip, at)].start < span->end) {
			pieces[at].value = span->value;
			skip[at] = 1;
		}
	}
	for (size_t i = 0; i < count; i++) {
		if (pieces[i].value)
			pieces[kept++] = pieces[i];
	}
	free(map->spans);
	*map = (struct span_map){ xrealloc(pieces, kept, sizeof(*pieces)), kept };
}

void *span_map_find(const struct span_map *map, uint64_t address, uint64_t *until)
{
	size_t before = count_up_to(map->spans, map->count, address);

	if (before && address < map->spans[before - 1].end) {
		*until = MIN(*until, map->spans[before - 1].end);
		return map->spans[before - 1].value;
	}
	if (before < map->count)
		*until = MIN(*until, map->spans[before].start);
	return NULL;
}
