// SPDX-License-Identifier: MIT
/* A table's entries as an interval tree, over addresses, times and forks. */
#include "process/map-table.h"

static struct map_entry *node(const struct map_table *table, uint32_t link)
{
	return &table->entries[link - 1];
}

static uint32_t height(const struct map_table *table, uint32_t link)
{
	return link ? node(table, link)->height : 0;
}

static void update(struct map_table *table, uint32_t link)
{
	struct map_entry *entry = node(table, link);

	entry->height = 1;
	entry->max_end = entry->region.mapping.end;
	entry->all_lives = entry->region.life;
	entry->all_forks = entry->forks;
	for (int side = 0; side < 2; side++) {
		const struct map_entry *child;

		if (!entry->child[side])
			continue;
		child = node(table, entry->child[side]);
		entry->height = MAX(entry->height, child->height + 1);
		entry->max_end = MAX(entry->max_end, child->max_end);
		entry->all_lives.from_ns = MIN(entry->all_lives.from_ns, child->all_lives.from_ns);
		entry->all_lives.until_ns = MAX(entry->all_lives.until_ns,
						child->all_lives.until_ns);
		entry->all_forks.first = MIN(entry->all_forks.first, child->all_forks.first);
		entry->all_forks.last = MAX(entry->all_forks.last, child->all_forks.last);
	}
}

/* Puts the child on @side in the place of @link, and returns it. */
static uint32_t rotate(struct map_table *table, uint32_t link, int side)
{
	uint32_t top = node(table, link)->child[side];

	node(table, link)->child[side] = node(table, top)->child[!side];
	node(table, top)->child[!side] = link;
	update(table, link);
	update(table, top);
	return top;
}

/* Returns the subtree's new root.  NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static uint32_t insert(struct map_table *table, uint32_t link, uint32_t added)
{
	struct map_entry *entry, *child;
	int side;

	if (!link)
		return added;
	entry = node(table, link);
	side = node(table, added)->region.mapping.start >= entry->region.mapping.start;
	entry->child[side] = insert(table, entry->child[side], added);
	update(table, link);
	child = node(table, entry->child[side]);
	if (child->height <= height(table, entry->child[!side]) + 1)
		return link;
	if (height(table, child->child[!side]) > height(table, child->child[side]))
		entry->child[side] = rotate(table, entry->child[side], !side);
	return rotate(table, link, side);
}

static void index_entry(struct map_table *table, uint32_t link)
{
	struct map_entry *entry = node(table, link);

	entry->child[0] = entry->child[1] = 0;
	update(table, link);
	table->root = insert(table, table->root, link);
	table->nr_living += entry->forks.last == FORK_NEVER;
}

void map_table_add(struct map_table *table, const struct region *region,
		   const struct fork_range *forks)
{
	struct map_entry *entry = APPEND(table->entries, table->count);

	entry->region = *region;
	entry->forks = *forks;
	image_map(region->mapping.image);
	index_entry(table, table->count);
}

void map_entry_drop(struct map_entry *entry)
{
	image_unmap(TAKE(entry->region.mapping.image));
}

void map_table_pack(struct map_table *table)
{
	size_t before = table->count;

	table->count = table->nr_living = table->root = 0;
	for (size_t i = 0; i < before; i++) {
		if (!table->entries[i].region.mapping.image)
			continue;
		table->entries[table->count++] = table->entries[i];
		index_entry(table, table->count);
	}
	if (!table->count)
		free(TAKE(table->entries));
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static void end_within(struct map_table *table, uint32_t link, const struct map_query *query)
{
	struct map_entry *entry = link ? node(table, link) : NULL;

	if (!entry || entry->all_forks.last != FORK_NEVER)
		return;
	if (entry->region.mapping.start >= query->start) {
		end_within(table, entry->child[0], query);
		if (entry->forks.last == FORK_NEVER && entry->region.mapping.end <= query->end) {
			entry->region.life.until_ns = query->life.until_ns;
			entry->forks.last = table->next_fork - 1;
			table->nr_living--;
		}
	}
	if (entry->region.mapping.start < query->end)
		end_within(table, entry->child[1], query);
	update(table, link);
}

void map_table_end_within(struct map_table *table, uint64_t start, uint64_t end, uint64_t time_ns)
{
	const struct map_query query = { start, end, { 0, MIN(time_ns, TIME_NEVER - 1) } };

	end_within(table, table->root, &query);
}

struct search {
	const struct map_table *table;
	struct map_query query;
	struct map_hit hit;
	map_visitor visit;
	void *context;
};

static bool was_there(const struct map_query *query, const struct lifetime *life,
		      const struct fork_range *forks)
{
	return query->fork ? forks_include(forks, query->fork) : lives_overlap(life, &query->life);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static void search_tree(struct search *search, uint32_t link)
{
	const struct map_query *query = &search->query;

	for (struct map_entry *entry; link; link = entry->child[1]) {
		entry = node(search->table, link);
		if (entry->max_end <= query->start ||
		    !was_there(query, &entry->all_lives, &entry->all_forks))
			return;
		search_tree(search, entry->child[0]);
		if (entry->region.mapping.start >= query->end || (query->stop && *query->stop))
			return;
		if (entry->region.mapping.end <= query->start ||
		    !was_there(query, &entry->region.life, &entry->forks))
			continue;
		search->hit.entry = entry;
		search->hit.rank = (uint64_t)(MAP_TABLE_DEPTH - search->hit.level) << 32 | link;
		if (!search->hit.level)
			search->hit.life = entry->region.life;
		search->visit(search->context, &search->hit);
	}
}

void map_table_find(const struct map_table *table, const struct map_query *query, map_visitor visit,
		    void *context)
{
	struct search search = { table, *query, .visit = visit, .context = context };

	for (;;) {
		const struct map_base *base = &search.table->base;

		search_tree(&search, search.table->root);
		if (!base->table || !was_there(&search.query, &base->life,
					       &(struct fork_range){ 0, base->last_fork }))
			return;
		search.hit.life = table->base.life;
		search.hit.level++;
		search.query.fork = base->fork;
		search.table = base->table;
	}
}
