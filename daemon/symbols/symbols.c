// SPDX-License-Identifier: MIT
/* Finding functions by offset, and their names. */
#include "symbols/internal.h"

#include <string.h>

#include "util/text.h"
#include "symbols/names/demangle.h"
#include "symbols/python/python.h"

struct symbol *image_symbols(struct image *image, size_t *count)
{
	if (unlikely(!__atomic_load_n(&image->has_symbols, __ATOMIC_ACQUIRE))) {
		image_link_base(image); /* loads the headers, which takes the lock too */
		image_once(image, &image->has_symbols, symbol_table_load);
	}
	*count = image->table.count;
	return image->table.symbols;
}

struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset)
{
	uint64_t span = offset >> table->shift;
	size_t low, high;

	if (span >= table->nr_spans)
		return NULL;
	for (low = table->index[span], high = table->index[span + 1]; low < high;) {
		size_t middle = (low + high) / 2;

		if (table->symbols[middle].end <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < table->count ? &table->symbols[low] : NULL;
}

struct symbol *image_symbol_from(struct image *image, uint64_t offset)
{
	size_t count;

	image_symbols(image, &count);
	return symbol_table_find(&image->table, offset);
}

struct symbol *image_symbol_at(struct image *image, uint64_t offset)
{
	struct symbol *symbol = image_symbol_from(image, offset);

	return symbol && symbol->start <= offset ? symbol : NULL;
}

/* Without printf(), since a stripped program needs thousands. */
static char *stripped_name(struct image *image, const struct symbol *symbol)
{
	char name[sizeof("sub_") + 2 * sizeof(uint64_t)] = "sub_";
	char *digits = name + strlen("sub_");
	uint64_t address = symbol->start;

	image_link_address(image, symbol->start, &address);
	for (int i = (63 - __builtin_clzll(address | 1)) / 4; i >= 0; i--, address >>= 4)
		digits[i] = "0123456789abcdef"[address & 15];
	return xstrdup(name);
}

static char *make_name(struct symbol *symbol)
{
	const struct symbol *next = symbol_next_piece(symbol);
	CLEANUP(free) char *stem = NULL;

	/* Cold pieces come last. */
	if (!symbol->to_function && next && symbol_is_entry(next)) {
		stem = xstrdup(symbol->linkage_name);
		stem[name_stem(stem, NULL)] = '\0';
	}
	return name_full(stem ?: symbol->linkage_name);
}

static char *make_short_name(const struct symbol *symbol, const char *full)
{
	const char *name = symbol->linkage_name;
	/* To demangle it again is slow, and needed only for a template, a suffix or an odd name. */
	bool plain = !strpbrk(full, "<[@\\") && !strstr(full, "operator") && strchr(full, '(');
	CLEANUP(free) char *stem = plain ? name_shorten(full) : name_short(name);
	CLEANUP(free) char *suffix = NULL;

	if (!symbol->to_function)
		return TAKE(stem);
	suffix = text_printable(name + name_stem(name, NULL));
	return xasprintf("%s%s", stem, suffix);
}

static char *make_names(struct image *image, struct symbol *symbol)
{
	const char *raw = symbol->linkage_name;
	char *name = raw ? make_name(symbol) : stripped_name(image, symbol);
	bool differs = raw && (is_mangled(raw) || symbol->suffix || name_is_python(raw));
	CLEANUP(free) char *brief = differs ? make_short_name(symbol, name) : NULL;
	size_t size = strlen(name) + 1, brief_size = brief ? strlen(brief) + 1 : size;

	name = xrealloc(name, size + brief_size, 1);
	memcpy(name + size, brief ?: name, brief_size);
	return name;
}

const char *symbol_name(struct image *image, struct symbol *symbol)
{
	char *shown, *made;

	if (!symbol)
		return SYMBOL_UNKNOWN;
	shown = __atomic_load_n(&symbol->shown, __ATOMIC_ACQUIRE);
	if (shown)
		return shown;
	made = make_names(image, symbol);
	if (__atomic_compare_exchange_n(&symbol->shown, &shown, made, false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return made;
	free(made);
	return shown;
}

const char *symbol_short_name(struct image *image, struct symbol *symbol)
{
	const char *name = symbol_name(image, symbol);

	return symbol ? name + strlen(name) + 1 : name;
}
