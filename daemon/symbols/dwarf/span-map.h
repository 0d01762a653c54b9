/* SPDX-License-Identifier: MIT */
/* A map from ranges of addresses to pointers, which is built once and then searched. */
#ifndef CSMON_SYMBOLS_DWARF_SPAN_MAP_H
#define CSMON_SYMBOLS_DWARF_SPAN_MAP_H

#include "util/util.h"

struct span {
	uint64_t start, end;
	void *value;
};

/* Starts as zeros. */
struct span_map {
	struct span *spans; /* once it is finished: in order, and disjoint */
	size_t count;
};

enum span_overlap { FIRST_SPAN_WINS, LAST_SPAN_WINS };

void span_map_add(struct span_map *map, uint64_t start, uint64_t end, void *value);
void span_map_finish(struct span_map *map, enum span_overlap overlap);
/* The value at @address, or NULL.  Lowers *@until to the next address where that may change. */
void *span_map_find(const struct span_map *map, uint64_t address, uint64_t *until);

#endif
