// SPDX-License-Identifier: MIT
#include "capture/sideband/regions.h"

#include "util/ranges.h"

struct part_search {
	const struct map_table *table;
	const struct part_query *query;
	struct region *parts;
	size_t count;

	const struct map_hit *hit;
	struct ranges hidden; /* of that one */
};

static void add_if_hiding(void *context, const struct map_hit *later)
{
	const struct mapping *mapping = &later->entry->region.mapping;
	struct part_search *search = context;

	if (later->rank > search->hit->rank && later->life.until_ns >= search->hit->life.until_ns)
		ranges_add(&search->hidden, mapping->start, mapping->end);
}

static void add_part(struct part_search *search, uint64_t start, uint64_t end)
{
	if (start < end)
		*APPEND(search->parts, search->count) = (struct region){
			mapping_part(&search->hit->entry->region.mapping, start, end),
			search->hit->life
		};
}

static void add_parts(void *context, const struct map_hit *hit)
{
	const struct mapping *mapping = &hit->entry->region.mapping;
	struct part_search *search = context;
	const struct part_query *query = search->query;
	struct map_query above = { MAX(query->start, mapping->start),
				   MIN(query->end, mapping->end),
				   { hit->life.from_ns, hit->life.until_ns - 1 } };

	if (query->wanted && !query->wanted(query->context, mapping->image))
		return;
	search->hit = hit;
	map_table_find(search->table, &above, add_if_hiding, search);
	ranges_merge(&search->hidden, 0);
	ranges_for_each(range, &search->hidden) {
		add_part(search, above.start, range->start);
		above.start = range->end;
	}
	add_part(search, above.start, above.end);
	ranges_clear(&search->hidden);
}

struct region *visible_parts(const struct process *process, const struct part_query *query,
			     size_t *count)
{
	const struct map_query all = { query->start, query->end, { query->since_ns, TIME_NEVER } };
	struct part_search search = { process ? process->maps : NULL, query };

	if (process)
		map_table_find(process->maps, &all, add_parts, &search);
	*count = search.count;
	return search.parts;
}

void map_for(struct addr_spaces *spaces, int32_t pid, struct lifetime life,
	     const struct mapping *mapping)
{
	if (life.until_ns == TIME_NEVER)
		addr_spaces_map(spaces, life.from_ns, pid, mapping);
	else
		addr_spaces_map_during(spaces, life.from_ns, life.until_ns, pid, mapping);
}

const struct process *find_process(struct addr_spaces *spaces, int32_t pid)
{
	const struct thread *thread;

	HASH_FIND_INT(spaces->threads, &pid, thread);
	return addr_spaces_process(spaces, pid) ?: thread ? thread->process : NULL;
}

void revise(struct revision *revision, int32_t pid, struct lifetime life,
	    const struct mapping *stand_in)
{
	const struct process *process = find_process(revision->spaces, pid);

	map_for(revision->spaces, pid, life, stand_in);
	if (!process || !__atomic_load_n(&process->used, __ATOMIC_RELAXED))
		return;
	quality_warn(&revision->quality,
		     "some trace of %s in %s may have been miscounted before this was noticed: %s",
		     process->comm, image_name(stand_in->image), image_why_absent(stand_in->image));
	revision->misled = true;
}
