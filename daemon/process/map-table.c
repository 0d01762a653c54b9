// SPDX-License-Identifier: MIT
/* What tables inherit from each other. */
#include "process/map-table.h"

static bool has_base_at(const struct map_table *table, uint64_t fork)
{
	return table->base.table && table->base.last_fork >= fork;
}

void map_table_fork(struct map_table *child, struct map_table *parent, uint64_t time_ns)
{
	struct map_base base = { parent, parent->next_fork, { time_ns, TIME_NEVER }, FORK_NEVER };
	bool inherits = has_base_at(parent, parent->next_fork);

	/* A parent that has mapped nothing itself is skipped, which keeps the chain short. */
	if (parent->nr_living) {
		parent->next_fork++;
		child->depth = (inherits ? parent->depth : 0) + 1;
	} else if (inherits) {
		base.table = parent->base.table;
		base.fork = parent->base.fork;
		child->depth = parent->depth;
	} else {
		return;
	}
	child->base = base;
}

void map_table_end_all(struct map_table *table, uint64_t time_ns)
{
	map_table_end_within(table, 0, UINT64_MAX, time_ns);
	if (!has_base_at(table, FORK_NEVER))
		return;
	table->base.life.until_ns = MIN(time_ns, TIME_NEVER - 1);
	table->base.last_fork = table->next_fork - 1;
}

struct hits {
	struct map_hit *hits;
	size_t count;
};

static void add_hit(void *context, const struct map_hit *hit)
{
	struct hits *list = context;

	*APPEND(list->hits, list->count) = *hit;
}

static int by_rank(const void *a, const void *b)
{
	return COMPARE(((const struct map_hit *)a)->rank, ((const struct map_hit *)b)->rank);
}

/* A shared entry cannot record that one of its heirs has mapped something over it. */
static void end_if_hidden(void *context, const struct map_hit *later)
{
	struct map_hit *hit = context;

	if (later->level >= hit->level ||
	    later->entry->region.mapping.end < hit->entry->region.mapping.end)
		return;
	hit->life.until_ns = MIN(hit->life.until_ns, later->life.from_ns);
	if (later->level)
		hit->rank = 0; /* it was gone before the fork */
}

/* Lookups set ->used under the shared lock. */
static struct region region_of(const struct map_hit *hit)
{
	const struct region *region = &hit->entry->region;

	return (struct region){ region->mapping,
				hit->life,
				region->memory,
				region->security_states,
				region->maker,
				region->overlay,
				__atomic_load_n(&region->used, __ATOMIC_RELAXED) };
}

struct region *map_table_regions(const struct map_table *table, size_t *count)
{
	struct map_query query = { 0, UINT64_MAX, { 0, TIME_NEVER } };
	bool may_hide = table->count || table->depth > 1;
	struct hits list = { 0 };
	struct region *regions;

	*count = 0;
	map_table_find(table, &query, add_hit, &list);
	if (!list.hits)
		return NULL;
	qsort(list.hits, list.count, sizeof(*list.hits), by_rank);
	regions = xcalloc(list.count, sizeof(*regions));
	for (struct map_hit *hit = list.hits; hit < list.hits + list.count; hit++) {
		query.start = hit->entry->region.mapping.start;
		query.end = query.start + 1;
		if (hit->level && may_hide)
			map_table_find(table, &query, end_if_hidden, hit);
		if (hit->rank)
			regions[(*count)++] = region_of(hit);
	}
	free(list.hits);
	return regions;
}

struct map_heirs *map_heirs_of(struct map_heirs *all, const struct map_table *table)
{
	struct map_heirs *heirs;

	HASH_FIND_PTR(all, &table, heirs);
	return heirs;
}

void map_heirs_add(struct map_heirs **all, const struct map_table *table, int32_t pid)
{
	for (uint64_t fork = 0; has_base_at(table, fork); table = table->base.table) {
		struct map_heirs *heirs = map_heirs_of(*all, table->base.table);

		fork = table->base.fork;
		if (!heirs) {
			heirs = xcalloc(1, sizeof(*heirs));
			heirs->table = table->base.table;
			HASH_ADD_PTR(*all, table, heirs);
		}
		if (heirs->count && heirs->heirs[heirs->count - 1].fork == fork)
			return;
		*APPEND(heirs->heirs, heirs->count) = (struct map_heir){ fork, pid };
		heirs->sorted = false;
	}
}

static int by_fork(const void *a, const void *b)
{
	return COMPARE(((const struct map_heir *)a)->fork, ((const struct map_heir *)b)->fork);
}

const struct map_heir *map_heirs_within(struct map_heirs *heirs, const struct fork_range *forks)
{
	size_t low = 0, high;

	if (!heirs)
		return NULL;
	if (!heirs->sorted)
		qsort(heirs->heirs, heirs->count, sizeof(*heirs->heirs), by_fork);
	heirs->sorted = true;
	for (high = heirs->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (heirs->heirs[middle].fork < forks->first)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == heirs->count || heirs->heirs[low].fork > forks->last)
		return NULL;
	return &heirs->heirs[low];
}

void map_heirs_free(struct map_heirs *all)
{
	struct map_heirs *heirs = all;

	HASH_CLEAR(hh, all);
	for (struct map_heirs *next; heirs; heirs = next) {
		next = heirs->hh.next;
		free(heirs->heirs);
		free(heirs);
	}
}
