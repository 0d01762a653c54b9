// SPDX-License-Identifier: MIT
#include "symbols/find.h"

#include <string.h>

#include "symbols/a64.h"
#include "symbols/internal.h"

#define A64_NOP 0xd503201f
/* How far code may be padded to align the next function. */
#define MAX_PADDING 64

/* The aliases of @symbol, up to *@end. */
static const struct symbol *aliases_of(const struct symbol_table *table,
				       const struct symbol *symbol, const struct symbol **end)
{
	size_t low = 0, high = table->nr_aliases;

	if (!table->aliases)
		return *end = NULL;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (table->aliases[middle].start < symbol->start)
			low = middle + 1;
		else
			high = middle;
	}
	while (high < table->nr_aliases && table->aliases[high].start == symbol->start)
		high++;
	*end = table->aliases + high;
	return table->aliases + low;
}

static enum name_match match_ifunc(const struct name_query *query, const char *resolver)
{
	CLEANUP(free) char *ifunc = xstrdup(resolver);

	ifunc[strlen(ifunc) - strlen(RESOLVER_SUFFIX)] = '\0';
	return name_query_match(query, ifunc);
}

static void try_name(const struct name_query *query, const struct symbol *name,
		     struct symbol_match *best)
{
	enum name_match how = name_query_match(query, name->linkage_name);
	bool unresolved = !how && name->kind == SYMBOL_RESOLVER && !best->symbol->indirect;

	if (unresolved)
		how = match_ifunc(query, name->linkage_name);
	if (how && name->obsolete)
		how = MATCH_OBSOLETE;
	/* An implementation that had no name shares the IFUNC's, and only the alias says so. */
	if (how > best->how || (how && how == best->how && name->indirect)) {
		best->how = how;
		best->name = name;
		best->unresolved = unresolved;
	}
}

static struct symbol_match match_symbol(struct image *image, const struct name_query *query,
					struct symbol *symbol, const struct symbol **alias)
{
	const struct symbol_table *table = &image->table;
	struct symbol_match best = { image, symbol, MATCH_NONE, symbol };

	if (symbol->linkage_name)
		try_name(query, symbol, &best);
	else if (!strncmp(name_query_text(query), "sub_", strlen("sub_")))
		best.how = name_query_match(query, symbol_name(image, symbol));
	for (; *alias && *alias < table->aliases + table->nr_aliases &&
	       (*alias)->start <= symbol->start;
	     ++*alias) {
		if ((*alias)->start == symbol->start)
			try_name(query, *alias, &best);
	}
	return best;
}

static bool names_a_piece(const struct name_query *query)
{
	const char *typed = name_query_text(query);
	enum name_suffix suffix;

	name_stem(typed, &suffix);
	return suffix >= SUFFIX_CLONE || strstr(typed, " [clone ");
}

void image_match_functions(struct image *image, const struct name_query *query, match_handler found,
			   void *context)
{
	size_t count;
	struct symbol *symbols = image_symbols(image, &count);
	const struct symbol *alias = image->table.aliases;
	bool one_piece = names_a_piece(query);

	for (size_t i = 0; i < count; i++) {
		struct symbol_match match;

		if (!one_piece && symbols[i].to_function)
			continue;
		match = match_symbol(image, query, &symbols[i], &alias);
		while (match.how && match.symbol) {
			found(context, &match);
			match.symbol = one_piece ? NULL : symbol_next_piece(match.symbol);
		}
	}
}

struct symbol_match function_match(struct image *image, const struct name_query *query,
				   struct symbol *function)
{
	struct symbol_match match = { image, function };

	for (struct symbol *piece = function; piece && !match.how;
	     piece = symbol_next_piece(piece)) {
		const struct symbol *end, *alias = aliases_of(&image->table, piece, &end);

		match = match_symbol(image, query, piece, &alias);
	}
	return match;
}

struct matches {
	struct symbol_match *all;
	size_t count;
	bool exact;
};

static void collect(void *context, const struct symbol_match *match)
{
	struct matches *matches = context;
	struct symbol *function = symbol_function(match->symbol);

	if (match->unresolved ||
	    (matches->count && matches->all[matches->count - 1].symbol == function))
		return;
	*APPEND(matches->all, matches->count) = (struct symbol_match){ match->image, function,
								       match->how };
	matches->exact |= match->how == MATCH_EXACT;
}

void image_find_function(struct image *image, const char *name,
			 void (*found)(void *context, struct image *image, struct symbol *symbol),
			 void *context)
{
	CLEANUP(name_query_free) struct name_query *query = name_query_new(name);
	struct matches matches = { 0 };

	image_match_functions(image, query, collect, &matches);
	for (size_t i = 0; i < matches.count; i++) {
		if (!matches.exact || matches.all[i].how != MATCH_PARTIAL)
			found(context, image, matches.all[i].symbol);
	}
	free(matches.all);
}

/* Whether two names of one address are of functions that only happen to have the same code. */
static bool is_another_function(const struct symbol *name, const struct symbol *other)
{
	CLEANUP(free) char *a = name_short(name->linkage_name);
	CLEANUP(free) char *b = name_short(other->linkage_name);

	if (name->indirect)
		return other->indirect && name->origin != other->origin && strcmp(a, b) != 0;
	if (other->indirect || other->obsolete || name->obsolete)
		return false;
	if (!strncmp(name->linkage_name, "_Z", 2) && !strncmp(other->linkage_name, "_Z", 2))
		return strcmp(a, b) != 0;
	/* Libraries give a function further names that are weak, or begin with an underscore. */
	return !name->weak && !other->weak && *a != '_' && *b != '_' && !strstr(a, b) &&
	       !strstr(b, a);
}

/* In some releases of glibc, memmove() is a few tests in front of memcpy(). */
static bool runs_on_into(struct image *image, const struct symbol *before,
			 const struct symbol *symbol)
{
	uint32_t words[256], last = 0;
	size_t len = symbol->start - before->start;

	if (len > sizeof(words) || symbol->start - before->end > MAX_PADDING ||
	    image_read(image, before->start, words, len) != len)
		return false;
	for (size_t i = 0; i < len / 4; i++) {
		bool conditional = (words[i] & 0xff000010) == 0x54000000;
		int64_t distance = conditional ? 4 * a64_signed_field(words[i], 5, 19) :
						 a64_branch_distance(words[i]);

		if ((conditional || a64_is_direct_branch(words[i])) && 4 * i + distance == len)
			return true;
		if (words[i] != A64_NOP)
			last = words[i];
	}
	/* Not B, BL, BR, RET or padding of zeros. */
	return last && !a64_is_direct_branch(last) && (last & 0xfe000000) != 0xd6000000;
}

static const struct symbol *sharer(const struct symbol_match *match, const struct symbol *symbol)
{
	const struct symbol *end, *alias = aliases_of(&match->image->table, symbol, &end);

	if (symbol == match->symbol && symbol != match->name && !match->name->indirect &&
	    is_another_function(match->name, symbol))
		return symbol;
	for (; alias != end; alias++) {
		if (alias != match->name && is_another_function(match->name, alias))
			return alias;
	}
	return NULL;
}

char *match_why_shared(const struct symbol_match *match)
{
	const struct symbol *symbol = match->symbol, *other;
	CLEANUP(free) char *name = NULL;

	if (symbol->to_function || symbol->kind != SYMBOL_FUNCTION || !symbol->linkage_name)
		return NULL;
	other = sharer(match, symbol);
	if (!other && match->name->indirect && symbol > match->image->table.symbols &&
	    symbol[-1].indirect && runs_on_into(match->image, symbol - 1, symbol))
		other = sharer(match, symbol - 1);
	if (!other)
		return NULL;
	name = name_short(other->linkage_name);
	return xasprintf("it shares its code with %s, whose calls are counted too", name);
}
