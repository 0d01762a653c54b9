// SPDX-License-Identifier: MIT
/* The pieces into which a compiler splits or copies a function. */
#include "symbols/internal.h"

#include <string.h>
#include <uthash.h>

#include "symbols/a64.h"

/* A piece looks only at so many functions of its name, and a function has only so many pieces. */
#define MAX_NAMESAKES 64
#define MAX_PIECES 256

/* The functions that have one name, but for suffixes. */
struct namesakes {
	struct namesake {
		struct symbol *function;
		const struct symbol *name; /* itself, or its alias */
	} * all;
	size_t count;
	UT_hash_handle hh;
};

static struct namesakes *find(struct namesakes *table, const char *name)
{
	struct namesakes *found;
	size_t len = name_stem(name, NULL);

	/* NOLINTNEXTLINE(clang-analyzer-*) */
	HASH_FIND(hh, table, name, len, found);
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

static struct namesakes *names_of_pieces(struct symbol_table *table)
{
	struct namesakes *names = NULL;

	for (struct symbol *s = table->symbols; s < table->symbols + table->count; s++) {
		enum name_suffix suffix;
		struct namesakes *new;
		size_t len;

		if (!s->linkage_name || s->kind != SYMBOL_FUNCTION)
			continue;
		len = name_stem(s->linkage_name, &suffix);
		s->suffix = suffix;
		if (suffix < SUFFIX_CLONE || find(names, s->linkage_name))
			continue;
		new = xcalloc(1, sizeof(*new));
		HASH_ADD_KEYPTR(hh, names, s->linkage_name, len, new);
	}
	return names;
}

void pieces_link(struct symbol_table *table)
{
	struct symbol *all = table->symbols, *end = all + table->count;
	struct namesakes *names = names_of_pieces(table), *first = names;

	if (!names)
		return;
	for (struct symbol *s = all; s < end; s++) {
		if (s->linkage_name && s->kind == SYMBOL_FUNCTION && s->suffix < SUFFIX_CLONE)
			add(find(names, s->linkage_name), s, s);
	}
	for (struct symbol *a = table->aliases; a < table->aliases + table->nr_aliases; a++) {
		struct symbol *s = symbol_table_find(table, a->start);

		if (s && !a->indirect && s->kind == SYMBOL_FUNCTION && s->suffix < SUFFIX_CLONE)
			add(find(names, a->linkage_name), s, a);
	}
	/* With no whole function left, the first of the most nearly whole pieces stands for it. */
	for (unsigned int suffix = SUFFIX_CLONE; suffix <= SUFFIX_COLD; suffix++) {
		for (struct symbol *s = all; s < end; s++) {
			if (s->suffix == suffix)
				attach(find(names, s->linkage_name), s);
		}
	}
	HASH_CLEAR(hh, names);
	for (struct namesakes *next; first; first = next) {
		next = first->hh.next;
		free(first->all);
		free(first);
	}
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
