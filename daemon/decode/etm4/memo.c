// SPDX-License-Identifier: MIT
#include "decode/etm4/memo.h"

#include "decode/etm4/cuts.h"
#include "decode/etm4/runs.h"

#define ROW ARRAY_SIZE(packet_atoms)
#define MIN_ROWS 256
#define FOLD_AHEAD 16
/* Beyond this, misses in the processor's cache cost more than collisions, so it stays dense. */
#define ROOMY_ROWS 65536

_Static_assert(MEMO_FACTOR *MEMO_INVERSE == 1, "states must lead back to offsets");
_Static_assert(sizeof(struct memo_entry) == 16, "states are scaled to the size of an entry");

struct memo_source {
	uint32_t tag;
	uint32_t block; /* the packet's first */
};

/* Never written, because no tag matches. */
static struct memo_entry no_entries[ROW];

static size_t nr_rows(const struct memo *memo)
{
	return memo->mask ? memo->mask / sizeof(struct memo_entry) + 1 : 0;
}

static size_t nr_entries(const struct memo *memo)
{
	return memo->mask ? nr_rows(memo) + ROW : 0;
}

static size_t next_rows(const struct memo *memo)
{
	return MAX((nr_rows(memo) < ROOMY_ROWS ? 4 : 2) * nr_rows(memo), MIN_ROWS);
}

static size_t capacity(size_t rows)
{
	return rows < ROOMY_ROWS ? rows / 2 : rows / 4 * 3;
}

static void set_entries(struct memo *memo, struct memo_entry *entries)
{
	memo->entries = entries;
	memo->origin = (uintptr_t)entries - HEADER_ATOMS * sizeof(*entries);
}

void memo_init(struct memo *memo)
{
	*memo = (struct memo){ 0 };
	set_entries(memo, no_entries);
}

static size_t memory_for(size_t rows)
{
	return (rows + ROW) * sizeof(struct memo_entry) +
	       capacity(rows) * sizeof(struct memo_source);
}

size_t memo_memory(const struct memo *memo)
{
	return memo->mask ? memory_for(nr_rows(memo)) : 0;
}

bool memo_full(const struct memo *memo)
{
	return memo->used >= capacity(nr_rows(memo));
}

bool memo_should_grow(const struct memo *memo)
{
	bool crowded = memo->detours > 4 * nr_rows(memo) && nr_rows(memo) < ROOMY_ROWS;

	return memo_full(memo) || crowded;
}

size_t memo_grown_memory(const struct memo *memo)
{
	return memory_for(next_rows(memo));
}

static size_t home_of(const struct memo *memo, uint32_t tag)
{
	return (memo_tag_state(tag) & memo->mask) / sizeof(struct memo_entry) + tag % ROW;
}

/* The entry with @tag, or the unused one where it belongs.  Most steps stay in one cache line. */
static struct memo_entry *probe(const struct memo *memo, uint32_t tag)
{
	size_t count = nr_entries(memo), at = home_of(memo, tag);

	while (memo->entries[at].tag && memo->entries[at].tag != tag)
		at = at + 1 < count ? at + 1 : 0;
	return &memo->entries[at];
}

void memo_keep_estimates(struct memo *memo)
{
	if (memo->mask && !memo->unseen)
		memo->unseen = xcalloc(nr_entries(memo), sizeof(*memo->unseen));
}

void memo_grow(struct memo *memo)
{
	struct memo old = *memo;

	set_entries(memo, xcalloc(next_rows(&old) + ROW, sizeof(struct memo_entry)));
	memo->mask = (next_rows(&old) - 1) * sizeof(struct memo_entry);
	memo->sources = xrealloc(TAKE(old.sources), capacity(nr_rows(memo)),
				 sizeof(*memo->sources));
	memo->detours = 0;
	if (TAKE(memo->unseen))
		memo_keep_estimates(memo);
	for (size_t i = 0; i < nr_entries(&old); i++) {
		struct memo_entry *entry;

		if (!old.entries[i].tag)
			continue;
		entry = probe(memo, old.entries[i].tag);
		*entry = old.entries[i];
		if (old.unseen && memo->unseen)
			memo->unseen[entry - memo->entries] = old.unseen[i];
	}
	memo_free(&old);
}

/* LINK_INDIRECT for a place after an indirect branch. */
static uint32_t block_at(struct region *region, uint32_t state)
{
	struct place place;

	if (!region->runs)
		return region_block(region, memo_offset(state));
	place = runs_place(region, state);
	return place.branch ? LINK_INDIRECT : region_block(region, place.pc);
}

static bool learn(struct region *region, uint32_t state, uint32_t header, struct memo_entry *entry)
{
	const uint32_t first = block_at(region, state),
		       all_atoms = packet_atoms[header - HEADER_ATOMS];
	struct memo_entry made = { .tag = memo_tag(state, header) };
	uint32_t block = first;

	for (uint32_t atoms = all_atoms; atoms > 1; atoms >>= 1) {
		uint32_t next = region->blocks[block].next[atoms & 1];

		if (block == LINK_INDIRECT)
			return false;
		made.instructions += region->blocks[block].size / 4;
		block = next ? next : region_link(region, block, atoms & 1);
		if (block == LINK_NONE)
			return false;
	}
	made.next = block == LINK_INDIRECT ? STATE_INDIRECT :
					     memo_state(region->blocks[block].start);
	if (region->runs && !runs_learn(region, state, all_atoms, &made.next))
		return false;
	if (region->cuts && !cuts_learn(region, first, all_atoms, &made))
		return false;
	*entry = made;
	region->memo.sources[region->memo.used++] = (struct memo_source){ made.tag, first };
	return true;
}

struct memo_entry *memo_find(struct region *region, uint32_t state, uint32_t header)
{
	struct memo *memo = &region->memo;
	struct memo_entry *home = &memo->entries[home_of(memo, memo_tag(state, header))];
	struct memo_entry *entry, found;

	entry = probe(memo, memo_tag(state, header));
	if (entry->tag)
		memo->detours++;
	else if (!learn(region, state, header, entry))
		return NULL;
	if (entry == home)
		return home;
	found = *entry;
	*entry = *home;
	*home = found;
	if (memo->unseen) {
		double unseen = memo->unseen[entry - memo->entries];

		memo->unseen[entry - memo->entries] = memo->unseen[home - memo->entries];
		memo->unseen[home - memo->entries] = unseen;
	}
	return home;
}

static inline void fold_entry(struct region *region, struct memo_entry *entry, uint32_t block)
{
	double *unseen = region->memo.unseen ? &region->memo.unseen[entry - region->memo.entries] :
					       NULL;
	uint32_t atoms = packet_atoms[entry->tag % ROW], count = entry->count;

	if (region->runs)
		runs_fold(region, memo_tag_state(entry->tag), atoms, count);
	for (; atoms > 1; atoms >>= 1) {
		region->blocks[block].count += count;
		if (unseen && *unseen)
			region_extra(region, block)->unseen += *unseen;
		block = region->blocks[block].next[atoms & 1];
	}
	if (unseen)
		*unseen = 0;
	entry->count = 0;
}

/* Blocks lie in the order in which entries first needed them, so this reads them nearly in order. */
void memo_fold(struct region *region)
{
	const struct memo *memo = &region->memo;

	for (size_t i = 0; i < memo->used; i++) {
		const struct memo_source *source = &memo->sources[i];
		struct memo_entry *entry = probe(memo, source->tag);

		if (i + FOLD_AHEAD < memo->used) {
			__builtin_prefetch(&memo->entries[home_of(memo, source[FOLD_AHEAD].tag)],
					   1);
			__builtin_prefetch(&region->blocks[source[FOLD_AHEAD].block], 1);
		}
		if (entry->count)
			fold_entry(region, entry, source->block);
	}
	if (region->runs)
		runs_fold_jumps(region);
}

void memo_free(struct memo *memo)
{
	if (memo->mask)
		free(memo->entries);
	free(memo->unseen);
	free(memo->sources);
	memo_init(memo);
}
