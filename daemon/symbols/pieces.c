// SPDX-License-Identifier: MIT
/* The pieces into which a compiler splits or copies a function. */
#include "symbols/internal.h"

#include <string.h>
#include <uthash.h>

#include "symbols/a64.h"

/* A piece looks only at so many functions of its name, and a function has only so many pieces. */
#define MAX_NAMESAKES 64
#define MAX_PIECES 256
/* Names lie in no order, so each is fetched this many symbols early. */
#define NAMES_AHEAD 16

/* The functions that have one name, but for suffixes. */
struct namesakes {
	struct namesake {
		struct symbol *function;
		const struct symbol *name; /* itself, or its alias */
	} * all;
	size_t count;
	UT_hash_handle hh;
};

struct stems {
	struct namesakes *table;
	/* Which values quick_hash() has for them.  Most functions have no pieces, and stop here. */
	bool present[4096];
};

static size_t quick_hash(const char *name, size_t len)
{
	const unsigned char *bytes = (const unsigned char *)name;

	return len ? (len * 331 + bytes[len / 2] * 67 + bytes[len - 1] * 13 + bytes[len / 4]) %
			       4096 :
		     0;
}

static struct namesakes *find(const struct stems *stems, const char *name, size_t len)
{
	struct namesakes *found = NULL;

	if (stems->present[quick_hash(name, len)])
		HASH_FIND(hh, stems->table, name, len, found); /* NOLINT(clang-analyzer-*) */
	return found;
}

static void add(struct namesakes *namesakes, struct symbol *function, const struct symbol *name)
{
	if (namesakes && namesakes->count < MAX_NAMESAKES)
		*APPEND(namesakes->all, namesakes->count) = (struct namesake){ function, name };
}

/* How well @piece fits the function called @name; 0 if it is another file's. */
static size_t fit(const struct symbol *piece, const struct symbol *name)
{
	size_t len = strlen(name->linkage_name);
	bool extends = !strncmp(piece->linkage_name, name->linkage_name, len) &&
		       piece->linkage_name[len] == '.';

	if (piece->origin == name->origin)
		return 2 + (extends ? len : 0);
	return !name->origin || !piece->origin;
}

static bool append_piece(struct symbol *function, struct symbol *piece)
{
	struct symbol *last = function;

	for (size_t count = 1; last->to_next; last += last->to_next) {
		if (++count == MAX_PIECES)
			return false;
	}
	last->to_next = (int32_t)(piece - last);
	piece->to_function = (int32_t)(function - piece);
	return true;
}

static void attach(struct namesakes *namesakes, struct symbol *piece)
{
	struct symbol *best = NULL;
	size_t best_fit = 0;

	for (size_t i = 0; i < namesakes->count; i++) {
		size_t how_well = fit(piece, namesakes->all[i].name);

		if (how_well > best_fit) {
			best = namesakes->all[i].function;
			best_fit = how_well;
		}
	}
	if (!best || !append_piece(best, piece))
		add(namesakes, piece, piece);
}

/* Sets each symbol's ->suffix, and in @lengths that of its stem. */
static void collect_stems(struct symbol_table *table, struct stems *stems, uint32_t *lengths)
{
	for (size_t i = 0; i < table->count; i++) {
		struct symbol *s = &table->symbols[i];
		enum name_suffix suffix;
		struct namesakes *new;

		if (i + NAMES_AHEAD < table->count)
			__builtin_prefetch(s[NAMES_AHEAD].linkage_name);
		if (!s->linkage_name || s->kind != SYMBOL_FUNCTION)
			continue;
		lengths[i] = name_stem(s->linkage_name, &suffix);
		s->suffix = suffix;
		if (suffix < SUFFIX_CLONE || find(stems, s->linkage_name, lengths[i]))
			continue;
		new = xcalloc(1, sizeof(*new));
		HASH_ADD_KEYPTR(hh, stems->table, s->linkage_name, lengths[i], new);
		stems->present[quick_hash(s->linkage_name, lengths[i])] = true;
	}
}

static void add_aliases(const struct symbol_table *table, const struct stems *stems)
{
	for (size_t i = 0; i < table->nr_aliases; i++) {
		const struct symbol *alias = &table->aliases[i];
		const char *name = alias->linkage_name;
		struct namesakes *namesakes = find(stems, name, name_stem(name, NULL));
		struct symbol *s = namesakes ? symbol_table_find(table, alias->start) : NULL;

		if (s && !alias->indirect && s->kind == SYMBOL_FUNCTION && s->suffix < SUFFIX_CLONE)
			add(namesakes, s, alias);
	}
}

static void stems_clear(struct stems *stems)
{
	struct namesakes *first = stems->table;

	HASH_CLEAR(hh, stems->table);
	for (struct namesakes *next; first; first = next) {
		next = first->hh.next;
		free(first->all);
		free(first);
	}
}

void pieces_link(struct symbol_table *table)
{
	CLEANUP(free) uint32_t *lengths = xcalloc(table->count, sizeof(*lengths));
	CLEANUP(free) size_t *pieces = NULL;
	struct symbol *all = table->symbols;
	struct stems stems = { 0 };
	size_t nr_pieces = 0;

	collect_stems(table, &stems, lengths);
	if (!stems.table)
		return;
	for (size_t i = 0; i < table->count; i++) {
		if (all[i].suffix >= SUFFIX_CLONE)
			*APPEND(pieces, nr_pieces) = i;
		else if (lengths[i])
			add(find(&stems, all[i].linkage_name, lengths[i]), &all[i], &all[i]);
	}
	add_aliases(table, &stems);
	/* With no whole function left, the first of the most nearly whole pieces stands for it. */
	for (unsigned int suffix = SUFFIX_CLONE; suffix <= SUFFIX_COLD; suffix++) {
		for (size_t n = 0; n < nr_pieces; n++) {
			struct symbol *piece = &all[pieces[n]];

			if (piece->suffix == suffix)
				attach(find(&stems, piece->linkage_name, lengths[pieces[n]]),
				       piece);
		}
	}
	stems_clear(&stems);
}

static uint32_t word_at(struct image *image, uint64_t offset)
{
	size_t avail;
	const uint8_t *bytes = image_bytes(image, offset, &avail);
	uint32_t word = 0;

	if (bytes && avail >= sizeof(word))
		memcpy(&word, bytes, sizeof(word));
	return word;
}

bool symbol_hands_over(struct image *image, struct symbol *from, uint64_t offset)
{
	uint32_t opcode = word_at(image, offset);
	uint64_t target = offset + a64_branch_distance(opcode);
	bool call = opcode >> 31;
	struct symbol *to;

	if (!a64_is_direct_branch(opcode) || (target >= from->start && target < from->end))
		return false;
	to = image_symbol_at(image, target);
	if (!to || to->start != target || !symbol_is_entry(to) ||
	    symbol_function(to) != symbol_function(from))
		return false;
	return !call || (to->suffix == SUFFIX_PART && from->suffix != SUFFIX_PART);
}

bool symbol_hands_over_by(struct image *image, struct symbol *function, int64_t distance)
{
	for (struct symbol *to = function; to; to = symbol_next_piece(to)) {
		uint64_t site = to->start - distance;
		struct symbol *from = to->suffix == SUFFIX_PART ? image_symbol_at(image, site) :
								  NULL;

		if (from && symbol_function(from) == function &&
		    a64_branch_distance(word_at(image, site)) == distance &&
		    symbol_hands_over(image, from, site))
			return true;
	}
	return false;
}
