// SPDX-License-Identifier: MIT
/* Chooses the functions, and stores their symbols as csmon has worked them out from the whole file. */
#include "symbols/excerpt/excerpt.h"

#include "util/limits.h"
#include "symbols/a64.h"
#include "symbols/internal.h"
#include "symbols/probes.h"
#include "symbols/trim.h"

/* Of a longer one, such as a symbol with no size, only what ran is kept. */
#define MAX_FUNCTION MIB
/* A decoder reads on to the next branch past a block that was cut short. */
#define READ_AHEAD IMAGE_PAGE

enum { WANT_NAME = 1, WANT_CODE = 2 };
enum { FLAG_LOCAL = 1, FLAG_WEAK = 2, FLAG_OBSOLETE = 4, FLAG_INDIRECT = 8, FLAG_ALIAS = 16 };
/* The entry is no symbol, but a probe's site; with the second, that has a semaphore. */
enum { FLAG_PROBE = 32, FLAG_GUARDED = 64 };

/* Little-endian, and followed by a name and a NUL. */
struct stored_symbol {
	uint64_t start, end;
	uint32_t origin;
	uint8_t kind, flags;
} __attribute__((packed));

struct choice {
	struct image *image;
	struct symbol *symbols;
	size_t count;
	uint8_t *wanted; /* for each of them */
};

static void want(struct choice *choice, struct symbol *symbol, uint8_t what)
{
	if (!symbol || (choice->wanted[symbol - choice->symbols] & what))
		return;
	for (symbol = symbol_function(symbol); symbol; symbol = symbol_next_piece(symbol))
		choice->wanted[symbol - choice->symbols] |= what | WANT_NAME;
}

static void want_callees(struct choice *choice, const struct byte_range *code)
{
	uint32_t words[1024];
	size_t len;

	for (uint64_t at = code->start & ~(uint64_t)3; at < code->end; at += len) {
		len = image_read(choice->image, at, words, MIN(sizeof(words), code->end - at));
		if (!len)
			break;
		for (size_t i = 0; i < len / 4; i++) {
			if (a64_is_direct_branch(words[i]))
				want(choice,
				     image_symbol_at(choice->image,
						     at + 4 * i + a64_branch_distance(words[i])),
				     WANT_NAME);
		}
	}
}

static void add_range(struct choice *choice, const struct byte_range *ran, struct ranges *code)
{
	struct symbol *s = image_symbol_from(choice->image, ran->start), *last = NULL;
	bool bounded;

	for (; s && s < choice->symbols + choice->count && s->start < ran->end; last = s++)
		want(choice, s, WANT_CODE);
	bounded = last && last->end >= ran->end && last->end - last->start <= MAX_FUNCTION;
	ranges_add(code, ran->start,
		   MIN(ran->end + (bounded ? 0 : READ_AHEAD), image_size(choice->image)));
}

static void store_symbol(struct buffer *names, const struct symbol *s, uint8_t flags)
{
	const char *name = s->linkage_name ?: "";
	struct stored_symbol stored = { htole64(s->start), htole64(s->end), htole32(s->origin),
					s->kind, flags };

	stored.flags |= (s->local ? FLAG_LOCAL : 0) | (s->weak ? FLAG_WEAK : 0) |
			(s->obsolete ? FLAG_OBSOLETE : 0) | (s->indirect ? FLAG_INDIRECT : 0);
	buffer_add(names, &stored, sizeof(stored));
	buffer_add(names, name, strlen(name) + 1);
}

static void store_names(const struct choice *choice, struct buffer *names)
{
	const struct symbol_table *table = &choice->image->table;
	size_t alias = 0;

	for (size_t i = 0; i < choice->count; i++) {
		const struct symbol *s = &choice->symbols[i];

		if (choice->wanted[i])
			store_symbol(names, s, 0);
		for (; alias < table->nr_aliases && table->aliases[alias].start <= s->start;
		     alias++) {
			if (choice->wanted[i] && table->aliases[alias].start == s->start)
				store_symbol(names, &table->aliases[alias], FLAG_ALIAS);
		}
	}
}

/* An excerpt keeps the notes of the file itself, but not those of its debug file. */
static void store_probes(struct image *image, struct buffer *names)
{
	const struct probe_table *table = image_probes(image);

	for (size_t i = 0; table->from_debug && i < table->count; i++) {
		const struct probe_site *site = &table->sites[i];

		store_symbol(names, &(struct symbol){ site->offset, site->offset, site->name },
			     FLAG_PROBE | (site->guarded ? FLAG_GUARDED : 0));
	}
}

void excerpt_functions(struct image *image, const struct ranges *ran, struct ranges *code,
		       struct buffer *names)
{
	struct choice choice = { image };

	choice.symbols = image_symbols(image, &choice.count);
	choice.wanted = xcalloc(choice.count + 1, 1);
	ranges_for_each(range, ran)
		add_range(&choice, range, code);
	for (size_t i = 0; i < choice.count; i++) {
		const struct symbol *s = &choice.symbols[i];

		if ((choice.wanted[i] & WANT_CODE) && s->end - s->start <= MAX_FUNCTION)
			ranges_add(code, s->start, MIN(s->end, image_size(image)));
		/* A watch on an IFUNC asks its resolver whether every choice is known. */
		if (s->kind == SYMBOL_RESOLVER)
			choice.wanted[i] |= WANT_NAME;
	}
	ranges_merge(code, 0);
	ranges_for_each(range, code)
		want_callees(&choice, range);
	store_probes(image, names);
	store_names(&choice, names);
	free(choice.wanted);
}

static struct symbol loaded_symbol(const struct stored_symbol *stored, const char *name)
{
	return (struct symbol){
		le64toh(stored->start),
		le64toh(stored->end),
		*name ? name : NULL,
		.kind = stored->kind,
		.local = stored->flags & FLAG_LOCAL,
		.weak = stored->flags & FLAG_WEAK,
		.obsolete = stored->flags & FLAG_OBSOLETE,
		.indirect = stored->flags & FLAG_INDIRECT,
		.origin = le32toh(stored->origin),
	};
}

/* They come in order and apart, each before its aliases. */
static bool may_follow(const struct symbol *s, bool is_alias, const struct symbol *last)
{
	if (s->kind > SYMBOL_RESOLVER || s->end < s->start)
		return false;
	if (is_alias)
		return s->linkage_name && last->end && s->start == last->start;
	return s->start >= last->end && s->end > s->start &&
	       (s->linkage_name || s->kind != SYMBOL_RESOLVER);
}

/* Takes the probes that the entries start with, and returns the entry after them. */
static char *load_probes(struct image *image, char *at, const char *end)
{
	CLEANUP(free) struct probe_site *sites = NULL;
	struct stored_symbol stored;
	size_t count = 0;

	while (end - at > (ptrdiff_t)sizeof(stored) && count < LIMIT_PROBE_SITES) {
		memcpy(&stored, at, sizeof(stored));
		if (!(stored.flags & FLAG_PROBE))
			break;
		at += sizeof(stored);
		*APPEND(sites, count) = (struct probe_site){ le64toh(stored.start), at,
							     stored.flags & FLAG_GUARDED };
		at += strlen(at) + 1;
	}
	if (count)
		image_set_probes(image, sites, count);
	return at;
}

bool excerpt_load_names(struct image *image, const uint8_t *names, size_t len)
{
	struct symbol_table *table = &image->table;
	char *at = symbol_table_keep(table, memcpy(xcalloc(len + 1, 1), names, len));
	bool all = !image_has_section(image_debug(image), ".symtab");
	const char *end = at + len;
	struct symbol last = { 0 };

	at = load_probes(image, at, end);
	while (at < end) {
		struct stored_symbol stored;
		struct symbol s;

		if ((size_t)(end - at) <= sizeof(stored) ||
		    table->count + table->nr_aliases >= LIMIT_SYMBOLS)
			return false;
		memcpy(&stored, at, sizeof(stored));
		at += sizeof(stored);
		s = loaded_symbol(&stored, at);
		at += strlen(at) + 1;
		if (!may_follow(&s, stored.flags & FLAG_ALIAS, &last))
			return false;
		if (!(stored.flags & FLAG_ALIAS)) {
			last = s;
			if (all || !s.linkage_name || s.kind == SYMBOL_STUB)
				*APPEND(table->symbols, table->count) = s;
		} else if (all) {
			*APPEND(table->aliases, table->nr_aliases) = s;
		}
	}
	return true;
}
