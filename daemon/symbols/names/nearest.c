// SPDX-License-Identifier: MIT
#include "symbols/names/nearest.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "symbols/internal.h"

/* Only so many bytes of a name are compared, and so many names of a file demangled. */
#define MAX_COMPARED 64
#define MAX_TRIED 20000
/* What a wrong letter costs in the function's own name; one in its scopes costs 1. */
#define LETTER_COST 4

struct wanted {
	const char *whole, *own;
	/* For each pair of letters, its place in @own plus one; or 0. */
	uint8_t pairs[128][128];
	unsigned int nr_pairs;
};

/* What follows the last "::", or the last dot of a Python name. */
static const char *own_name(const char *name)
{
	for (const char *next; (next = strstr(name, "::"));)
		name = next + 2;
	return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

static unsigned int letter(char c)
{
	return c >= 'A' && c <= 'Z' ? c + 'a' - 'A' : c & 0x7f;
}

/* Insertions, deletions, replacements and swaps of neighbours, in any case. */
static unsigned int edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1];

	a_len = MIN(a_len, MAX_COMPARED);
	b_len = MIN(b_len, MAX_COMPARED);
	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			int best = (int)(i + j);

			if (i && j)
				best = MIN(cost[i - 1][j - 1] +
						   (letter(a[i - 1]) != letter(b[j - 1])),
					   1 + MIN(cost[i - 1][j], cost[i][j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[a_len][b_len];
}

/* UINT_MAX if the two are not alike. */
static unsigned int distance(const struct wanted *wanted, const char *name)
{
	const char *own = own_name(name);
	size_t len = strcspn(own, "<"), wanted_len = strlen(wanted->own);
	size_t scopes = wanted->own - wanted->whole, outer = MIN(scopes, (size_t)(own - name));
	unsigned int edits = edit_distance(wanted->own, wanted_len, own, len);
	unsigned int cost = LETTER_COST * edits;

	if (wanted_len > 2 && strcasestr(own, wanted->own))
		cost = MIN(cost, LETTER_COST + edits / 2);
	else if (edits > (wanted_len + 2) / 3)
		return UINT_MAX;
	return cost + edit_distance(wanted->whole, scopes, own - outer, outer);
}

/* A quick test of a mangled name: one slip spoils three pairs of letters at most. */
static bool may_be_near(const struct wanted *wanted, const char *name)
{
	uint64_t found = 0;
	unsigned int count;

	for (; name[0] && name[1]; name++)
		found |= (uint64_t)1 << wanted->pairs[letter(name[0])][letter(name[1])];
	count = __builtin_popcountll(found >> 1);
	return count && count + MAX(3, wanted->nr_pairs / 2) >= wanted->nr_pairs;
}

static void consider(struct nearest *nearest, const struct wanted *wanted, const char *linkage_name)
{
	CLEANUP(free) char *name = name_short(linkage_name);
	struct near_name new = { .distance = distance(wanted, name) }, *all = nearest->names;
	size_t place = 0;

	if (new.distance == UINT_MAX || strlen(name) >= sizeof(new.text))
		return;
	snprintf(new.text, sizeof(new.text), "%s", name);
	for (; place < nearest->count && all[place].distance <= new.distance; place++) {
		if (!strcmp(all[place].text, name))
			return;
	}
	if (place == NEAREST_NAMES)
		return;
	nearest->count = MIN(nearest->count + 1, NEAREST_NAMES);
	memmove(all + place + 1, all + place, (nearest->count - 1 - place) * sizeof(*all));
	all[place] = new;
}

static void consider_all(struct nearest *nearest, const struct wanted *wanted,
			 const struct symbol *symbols, size_t count)
{
	for (size_t i = 0, tried = 0; i < count && tried < MAX_TRIED; i++) {
		const struct symbol *s = &symbols[i];

		if (s->linkage_name && s->kind == SYMBOL_FUNCTION && !s->obsolete &&
		    may_be_near(wanted, s->linkage_name)) {
			consider(nearest, wanted, s->linkage_name);
			tried++;
		}
	}
}

void nearest_add_image(struct nearest *nearest, const char *typed, struct image *image)
{
	CLEANUP(free) struct wanted *wanted = xcalloc(1, sizeof(*wanted));
	CLEANUP(free) char *mangled = name_short(typed);
	CLEANUP(free) char *whole = name_shorten(mangled);
	size_t count;
	const struct symbol *symbols = image_symbols(image, &count);
	const char *own = own_name(whole);

	whole[own - whole + strcspn(own, "<")] = '\0';
	wanted->whole = whole;
	wanted->own = own;
	for (; own[0] && own[1] && wanted->nr_pairs < 63; own++) {
		uint8_t *pair = &wanted->pairs[letter(own[0])][letter(own[1])];

		*pair = *pair ?: ++wanted->nr_pairs;
	}
	consider_all(nearest, wanted, symbols, count);
	consider_all(nearest, wanted, image->table.aliases, image->table.nr_aliases);
}

char *nearest_text(const struct nearest *nearest)
{
	char *text = xrealloc(NULL, NEAREST_NAMES + 1, sizeof(nearest->names->text) + 2),
	     *to = text;

	*to = '\0';
	for (size_t i = 0; i < nearest->count; i++)
		to = stpcpy(stpcpy(to, i ? ", " : "; candidates: "), nearest->names[i].text);
	return text;
}
