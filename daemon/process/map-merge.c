// SPDX-License-Identifier: MIT
/*
 * Trace in a region without code is only counted as missing, so such regions need not be told
 * apart.  What matters is that none of it is taken for a file's code, or the reverse.
 */
#include "process/map-table.h"

#include <string.h>

/* The widest gaps stay, since that is where a library may be loaded later. */
#define KEPT_GAPS 256
#define GAP_HAS_CODE UINT64_MAX

struct merge {
	/* Where code has been at any time, by address. */
	struct address_range {
		uint64_t start, end;
	} * code;
	size_t nr_code;
	size_t next_code; /* those before it end before the latest region starts */

	/* The regions that overlap none of that, by address. */
	struct piece {
		struct map_entry *entry;
		uint64_t gap; /* from the pieces before it */
	} * pieces;
	size_t nr_pieces;
	uint64_t end;
	size_t code_before; /* the latest piece */
};

static void add_code(void *context, const struct map_hit *hit)
{
	const struct mapping *m = &hit->entry->region.mapping;
	struct merge *merge = context;

	if (region_has_code(&hit->entry->region))
		*APPEND(merge->code, merge->nr_code) = (struct address_range){ m->start, m->end };
}

static void add_piece(void *context, const struct map_hit *hit)
{
	const struct mapping *m = &hit->entry->region.mapping;
	struct merge *merge = context;
	struct piece piece = { hit->entry, m->start - MIN(merge->end, m->start) };

	if (hit->level || region_has_code(&hit->entry->region))
		return;
	while (merge->next_code < merge->nr_code && merge->code[merge->next_code].end <= m->start)
		merge->next_code++;
	if (merge->next_code < merge->nr_code && merge->code[merge->next_code].start < m->end)
		return;
	if (!merge->nr_pieces || merge->next_code != merge->code_before)
		piece.gap = GAP_HAS_CODE;
	*APPEND(merge->pieces, merge->nr_pieces) = piece;
	merge->code_before = merge->next_code;
	merge->end = MAX(merge->end, m->end);
}

/* By the number that each starts with. */
static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t widest_closed_gap(const struct merge *merge)
{
	CLEANUP(free) uint64_t *gaps = NULL;
	size_t count = 0;

	for (size_t i = 0; i < merge->nr_pieces; i++) {
		if (merge->pieces[i].gap != GAP_HAS_CODE)
			*APPEND(gaps, count) = merge->pieces[i].gap;
	}
	if (count <= KEPT_GAPS)
		return 0;
	qsort(gaps, count, sizeof(*gaps), ascending);
	return gaps[count - KEPT_GAPS - 1];
}

/* The older of the two takes the other in, and is returned. */
static struct map_entry *join(struct map_entry *a, struct map_entry *b, struct image *mixed)
{
	struct map_entry *kept = MIN(a, b), *other = MAX(a, b);
	struct region *to = &kept->region, *from = &other->region;

	if (strcmp(image_name(to->mapping.image), image_name(from->mapping.image)) != 0) {
		image_map(mixed);
		image_unmap(to->mapping.image);
		to->mapping.image = mixed;
	}
	to->mapping.offset = to->mapping.start = MIN(to->mapping.start, from->mapping.start);
	to->mapping.end = MAX(to->mapping.end, from->mapping.end);
	to->life.from_ns = MIN(to->life.from_ns, from->life.from_ns);
	to->life.until_ns = MAX(to->life.until_ns, from->life.until_ns);
	to->used |= from->used;
	kept->forks.first = MIN(kept->forks.first, other->forks.first);
	kept->forks.last = MAX(kept->forks.last, other->forks.last);
	map_entry_drop(other);
	return kept;
}

void map_table_merge(struct map_table *table, struct image *mixed)
{
	const struct map_query all = { 0, UINT64_MAX, { 0, TIME_NEVER } };
	struct map_entry *joined = NULL;
	struct merge merge = { 0 };
	uint64_t widest;

	map_table_find(table, &all, add_code, &merge);
	if (merge.code)
		qsort(merge.code, merge.nr_code, sizeof(*merge.code), ascending);
	map_table_find(table, &all, add_piece, &merge);
	widest = widest_closed_gap(&merge);
	for (size_t i = 0; i < merge.nr_pieces; i++) {
		const struct piece *piece = &merge.pieces[i];

		joined = joined && piece->gap <= widest ? join(joined, piece->entry, mixed) :
							  piece->entry;
	}
	map_table_pack(table);
	table->nr_unmerged = 0;
	free(merge.code);
	free(merge.pieces);
}
