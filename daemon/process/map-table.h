/* SPDX-License-Identifier: MIT */
/*
 * The mappings of one process over time, indexed by address.
 *
 * A fork copies nothing.  Each table counts its forks, and each entry says which of those forks it
 * was there for.  The child's table starts empty, and names its parent's table and the fork.  A
 * table therefore outlives its process for as long as another inherits from it.
 */
#ifndef CSMON_PROCESS_MAP_TABLE_H
#define CSMON_PROCESS_MAP_TABLE_H

#include <uthash.h>

#include "process/addr-space.h"

/* The most tables that one may inherit from, directly or not. */
#define MAP_TABLE_DEPTH 8
#define FORK_NEVER UINT64_MAX
/* See map_table_merge(). */
#define MIXED_IMAGE_NAME "[many]"

/* Both ends count as inside; @until_ns is TIME_NEVER until the end is known. */
struct lifetime {
	uint64_t from_ns, until_ns;
};

/* Likewise, with FORK_NEVER.  It is empty if no fork came between its ends. */
struct fork_range {
	uint64_t first, last;
};

struct region {
	struct mapping mapping;
	struct lifetime life;
	unsigned int memory, security_states; /* in fixed memory only */
	int32_t maker; /* of JIT code: the thread whose reading of the clock dates it, or 0 */
	bool overlay; /* what it hides counts again once it has ended */
	bool used; /* addr_spaces_find() has returned it */
};

struct map_entry {
	struct region region;
	struct fork_range forks;

	/* An AVL tree by address, and then by age.  A link is an index plus one. */
	uint32_t child[2], height;
	/* What this entry and those below it span. */
	uint64_t max_end;
	struct lifetime all_lives;
	struct fork_range all_forks;
};

struct map_table {
	/*
	 * Oldest first.  Linux reports no unmapping, so a region ends only with its process, or when
	 * a later one hides all of it.  Where two overlap, the later one counts from its own start.
	 */
	struct map_entry *entries;
	size_t count, nr_living;
	uint32_t root;
	uint64_t next_fork; /* from 1 */
	size_t nr_unmerged; /* regions without code that were added since map_table_merge() */

	/* What @table had at @fork lies under these entries, until an exec or the exit. */
	struct map_base {
		struct map_table *table; /* or NULL */
		uint64_t fork;
		struct lifetime life;
		uint64_t last_fork; /* of this table, that it was there for */
	} base;
	unsigned int depth; /* no more tables than this lie under it */

	bool owned; /* its process is not yet forgotten */
	uint64_t id;
	struct map_table *prev, *next; /* in addr_spaces.tables, each after its base */
};

static inline bool same_code(const struct mapping *a, const struct mapping *b)
{
	return a->image == b->image && a->start - a->offset == b->start - b->offset;
}

static inline bool lives_overlap(const struct lifetime *a, const struct lifetime *b)
{
	return a->from_ns <= b->until_ns && a->until_ns >= b->from_ns;
}

static inline bool forks_include(const struct fork_range *forks, uint64_t fork)
{
	return forks->first <= fork && forks->last >= fork;
}

static inline bool region_has_code(const struct region *region)
{
	return !image_why_absent(region->mapping.image);
}

/* ---- map-index.c ---- */

/* The entries that overlap these addresses, and were there for @fork, or if that is 0 in @life. */
struct map_query {
	uint64_t start, end;
	struct lifetime life;
	uint64_t fork;
	const bool *stop; /* or NULL; a visitor sets it to end the search */
};

/* An entry as a process has it. */
struct map_hit {
	struct map_entry *entry;
	struct lifetime life; /* in that process */
	unsigned int level; /* 0 in its own table, 1 in that table's base, and so on */
	uint64_t rank; /* above 0, and higher for a later mapping */
};

typedef void (*map_visitor)(void *context, const struct map_hit *hit);

/* Visits what matches in @table and in those under it, each table's in order of address. */
void map_table_find(const struct map_table *table, const struct map_query *query, map_visitor visit,
		    void *context);
/* Appends an entry, with a reference of its own to the image. */
void map_table_add(struct map_table *table, const struct region *region,
		   const struct fork_range *forks);
/* Ends the table's own regions that lie wholly within these addresses. */
void map_table_end_within(struct map_table *table, uint64_t start, uint64_t end, uint64_t time_ns);
/* Gives up the image of @entry.  Nothing else may use the table until map_table_pack(). */
void map_entry_drop(struct map_entry *entry);
/* Closes the gaps that dropped entries have left, and indexes the rest anew. */
void map_table_pack(struct map_table *table);

/* ---- map-merge.c ---- */

/*
 * Joins neighbouring regions that have no code, such as a JIT compiler's, until few are left.  No
 * joined region reaches over one with code.  @mixed stands for those whose names differ.
 */
void map_table_merge(struct map_table *table, struct image *mixed);

/* ---- map-table.c ---- */

/* Makes the empty @child inherit what @parent has now. */
void map_table_fork(struct map_table *child, struct map_table *parent, uint64_t time_ns);
/* Ends every region, the inherited ones too. */
void map_table_end_all(struct map_table *table, uint64_t time_ns);
/* As process_regions(). */
struct region *map_table_regions(const struct map_table *table, size_t *count);

/* For each table that some chosen processes inherit from, the forks at which they do.  A hash. */
struct map_heirs {
	const struct map_table *table;
	struct map_heir {
		uint64_t fork;
		int32_t pid;
	} * heirs;
	size_t count;
	bool sorted;
	size_t number; /* for the caller's use */
	UT_hash_handle hh;
};

/* Adds @pid, whose table this is, to every table that it inherits from. */
void map_heirs_add(struct map_heirs **all, const struct map_table *table, int32_t pid);
/* NULL if none inherits from @table. */
struct map_heirs *map_heirs_of(struct map_heirs *all, const struct map_table *table);
/* One that came from one of these @forks, or NULL.  @heirs may be NULL. */
const struct map_heir *map_heirs_within(struct map_heirs *heirs, const struct fork_range *forks);
void map_heirs_free(struct map_heirs *all);
DEFINE_CLEANUP(struct map_heirs *, map_heirs_free)

#endif
