/* SPDX-License-Identifier: MIT */
/* Sets of offsets or addresses. */
#ifndef CSMON_UTIL_RANGES_H
#define CSMON_UTIL_RANGES_H

#include "util/util.h"

struct byte_range {
	uint64_t start, end;
};

/* Starts as zeros.  Only ranges_add() may be used between that and ranges_merge(). */
struct ranges {
	struct byte_range *items;
	size_t count;
	size_t room; /* private */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares @range */
#define ranges_for_each(range, set) \
	for (const struct byte_range *range = (set)->items; \
	     range && range < (set)->items + (set)->count; range++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* An empty range is ignored.  Memory follows the size of the set, however often ranges repeat. */
void ranges_add(struct ranges *set, uint64_t start, uint64_t end);
void ranges_add_all(struct ranges *set, const struct ranges *from);
/* Sorts them, and joins those that are at most @gap apart. */
void ranges_merge(struct ranges *set, uint64_t gap);
/* The first that ends after @at; NULL if there is none. */
const struct byte_range *ranges_from(const struct ranges *set, uint64_t at);
bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end);
uint64_t ranges_size(const struct ranges *set);
void ranges_clear(struct ranges *set);

static inline void cleanup_ranges_clear(struct ranges *set)
{
	ranges_clear(set);
}

#endif
