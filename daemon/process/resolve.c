// SPDX-License-Identifier: MIT
#include "process/resolve.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/log.h"
#include "util/parse.h"
#include "symbols/find.h"
#include "symbols/names/nearest.h"

#define MAX_CANDIDATES 8
#define MAX_PIECES 65536

struct piece {
	struct symbol_match match;
	struct code_range range;
};

struct search {
	const struct scope *scope;
	const char *name;
	const struct mapping *mapping; /* being searched */
	struct code_range found;
	size_t nr_found;
	struct name_query *query;
	struct piece *pieces; /* that match it */
	size_t nr_pieces;
	struct nearest nearest;
	struct candidate {
		char text[200];
		size_t score;
	} candidates[MAX_CANDIDATES];
};

/* Keeps the best few, in order. */
static void PRINTF(3, 4) suggest(struct search *search, size_t score, const char *format, ...)
{
	struct candidate new = { .score = score }, *all = search->candidates;
	va_list args;

	if (score <= all[MAX_CANDIDATES - 1].score)
		return;
	va_start(args, format);
	vsnprintf(new.text, sizeof(new.text), format, args);
	va_end(args);
	for (size_t i = 0; i < MAX_CANDIDATES && strcmp(all[i].text, new.text) != 0; i++) {
		if (score > all[i].score) {
			memmove(&all[i + 1], &all[i], (MAX_CANDIDATES - 1 - i) * sizeof(*all));
			all[i] = new;
			break;
		}
	}
}

/* Adds the candidates to failure(). */
static int list_candidates(const struct search *search, int err)
{
	for (size_t i = 0; i < MAX_CANDIDATES && search->candidates[i].score; i++)
		failure_set("%s%s%s", failure(),
			    i ? ", " : "; candidates: ", search->candidates[i].text);
	return err;
}

bool image_is_object(const struct image *image, const char *object)
{
	const char *name = image_name(image), *base = basename(name);
	CLEANUP(free) char *real = strchr(object, '/') ? realpath(object, NULL) : NULL;
	size_t len = strlen(object);

	if (strchr(object, '/'))
		return !strcmp(name, real ?: object);
	return !strncmp(base, object, len) && (!base[len] || !strncmp(base + len, ".so", 3) ||
					       (base[len] == '.' && strstr(object, ".so")));
}

static void each_mapping(struct search *search, const char *object, void (*visit)(struct search *))
{
	const struct process *owners[] = { search->scope->process, search->scope->kernel };

	for (size_t p = 0; p < ARRAY_SIZE(owners); p++) {
		size_t count = 0;
		CLEANUP(free)
		struct region *regions = owners[p] ? process_regions(owners[p], &count) : NULL;

		for (size_t i = 0; i < count; i++) {
			const struct region *region = &regions[i];

			search->mapping = &region->mapping;
			if (region->life.until_ns == TIME_NEVER &&
			    (!*object || image_is_object(region->mapping.image, object)))
				visit(search);
		}
	}
}

static struct code_range range_in(const struct mapping *m, uint64_t offset, uint64_t size)
{
	uint64_t start = m->start + (offset - m->offset);

	return (struct code_range){ start, start + size,
				    *image_name(m->image) == '/' ? image_name(m->image) : NULL,
				    offset };
}

static bool holds_offset(const struct mapping *m, uint64_t offset)
{
	return offset - m->offset < m->end - m->start;
}

int code_ranges_add(struct code_range *ranges, size_t *count, const struct code_range *range)
{
	for (size_t i = 0; i < *count; i++) {
		if (ranges[i].start == range->start && ranges[i].end == range->end)
			return 0;
	}
	if (*count == MAX_CODE_RANGES)
		return fail(E2BIG,
			    "the filter needs more than %d address ranges, and no trace unit has "
			    "so many comparators; name fewer functions or processes",
			    MAX_CODE_RANGES);
	ranges[(*count)++] = *range;
	return 0;
}

static void suggest_object(struct search *search)
{
	const char *name = image_name(search->mapping->image);

	if (!image_why_absent(search->mapping->image))
		suggest(search, 1 + !!strcasestr(name, search->name), "%s", name);
}

/* From its first byte of code to its last: nothing else is mapped between a file's segments. */
static void widen(struct search *search)
{
	const struct mapping *m = search->mapping;
	struct code_range piece = range_in(m, m->offset, m->end - m->start), *all = &search->found;

	suggest_object(search);
	if (!search->nr_found || (piece.path && all->path && strcmp(piece.path, all->path) != 0)) {
		*all = piece;
		search->nr_found++;
	}
	piece.end = MAX(piece.end, all->end);
	if (piece.start < all->start)
		*all = piece;
	all->end = piece.end;
}

static int find_object(const struct scope *scope, const char *object, struct code_range *range)
{
	struct search search = { scope, object };

	each_mapping(&search, object, widen);
	*range = search.found;
	if (search.nr_found > 1)
		return list_candidates(&search,
				       fail(ENOTUNIQ, "several files are named %s", object));
	if (search.nr_found)
		return 0;
	each_mapping(&search, "", suggest_object);
	return list_candidates(&search, fail(ENOENT, "the process has not loaded %s", object));
}

int resolve_object(const struct scope *scope, struct code_range *ranges, size_t *count)
{
	struct code_range range;

	return find_object(scope, scope->object, &range) ?: code_ranges_add(ranges, count, &range);
}

static void add_match(void *context, const struct symbol_match *match)
{
	const struct symbol *symbol = match->symbol;
	struct search *search = context;
	struct code_range range = range_in(search->mapping, symbol->start,
					   symbol->end - symbol->start);

	if (holds_offset(search->mapping, symbol->start) && search->nr_pieces < MAX_PIECES)
		*APPEND(search->pieces, search->nr_pieces) = (struct piece){ *match, range };
}

static void match_function(struct search *search)
{
	image_match_functions(search->mapping->image, search->query, add_match, search);
}

static void suggest_function(struct search *search)
{
	nearest_add_image(&search->nearest, search->name, search->mapping->image);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	return COMPARE(b->match.how, a->match.how) ?: COMPARE(a->range.start, b->range.start);
}

/* Leaves those that match best, each once, in order of address. */
static void keep_best(struct search *search)
{
	struct piece *all = search->pieces;
	size_t kept = 1;

	qsort(all, search->nr_pieces, sizeof(*all), compare_pieces);
	for (size_t i = 1; i < search->nr_pieces && all[i].match.how == all->match.how; i++) {
		if (all[i].range.start != all[kept - 1].range.start)
			all[kept++] = all[i];
	}
	search->nr_pieces = kept;
}

static void suggest_piece(struct search *search, const struct piece *piece)
{
	struct image *image = piece->match.image;
	const struct symbol *symbol = piece->match.symbol;
	const char *name = symbol_name(image, piece->match.symbol);
	uint64_t address = piece->range.start;

	image_link_address(image, symbol->start, &address);
	suggest(search, 1, "%.100s (0x%" PRIx64 "-0x%" PRIx64 "@%s)",
		strlen(name) > 100 ? symbol_short_name(image, piece->match.symbol) : name, address,
		address + (symbol->end - symbol->start), basename(image_name(image)));
}

/* Overloads, the instances of a template and the choices of an IFUNC are one function. */
static bool is_same_function(const struct symbol_match *a, const struct symbol_match *b)
{
	if (a->image != b->image)
		return false;
	return a->how == MATCH_EXACT ||
	       !strcmp(symbol_short_name(a->image, symbol_function(a->symbol)),
		       symbol_short_name(b->image, symbol_function(b->symbol)));
}

/* Whether a call that nothing has inlined can begin there. */
static bool is_start(const struct piece *piece)
{
	return !piece->match.symbol->to_function || piece->match.symbol->suffix < SUFFIX_PART;
}

static int fail_as_ambiguous(struct search *search, const char *what)
{
	size_t count = 0;

	for (size_t i = 0; i < search->nr_pieces; i++) {
		if (is_start(&search->pieces[i])) {
			suggest_piece(search, &search->pieces[i]);
			count++;
		}
	}
	return list_candidates(search, fail(ENOTUNIQ,
					    "%zu %s named %s, so give more of the name, or the "
					    "range or the file of one",
					    count, what, search->name));
}

static int find_function(struct search *search, const char *object)
{
	CLEANUP(free) char *nearest = NULL;

	search->query = name_query_new(search->name);
	each_mapping(search, object, match_function);
	if (!search->nr_pieces) {
		each_mapping(search, object, suggest_function);
		nearest = nearest_text(&search->nearest);
		return fail(ENOENT, "no function is named %s%s", search->name, nearest);
	}
	keep_best(search);
	for (size_t i = 0; i < search->nr_pieces; i++) {
		if (search->pieces[i].match.unresolved)
			return fail(ENOTUNIQ,
				    "%s is an IFUNC, and not all that it can choose is known; name "
				    "the function that `csmonctl report` shows",
				    search->name);
		if (!is_same_function(&search->pieces->match, &search->pieces[i].match))
			return fail_as_ambiguous(search, "functions are");
	}
	return 0;
}

/* For these three, ->found holds the addresses as typed until ->nr_found is set. */
static void match_link_address(struct search *search)
{
	struct code_range *typed = &search->found;
	uint64_t offset;

	if (!search->nr_found && image_file_offset(search->mapping->image, typed->start, &offset) &&
	    holds_offset(search->mapping, offset)) {
		*typed = range_in(search->mapping, offset, typed->end - typed->start);
		search->nr_found++;
	}
}

struct image *process_program(const struct process *process)
{
	size_t count = 0;
	CLEANUP(free) struct region *regions = process ? process_regions(process, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		const struct region *region = &regions[i];

		if (region->life.until_ns == TIME_NEVER &&
		    *image_name(region->mapping.image) == '/')
			return region->mapping.image;
	}
	return NULL;
}

static void match_program_address(struct search *search)
{
	if (search->mapping->image == process_program(search->scope->process))
		match_link_address(search);
}

static void match_address(struct search *search)
{
	const struct mapping *m = search->mapping;
	struct code_range *typed = &search->found;

	if (!search->nr_found && typed->start >= m->start && typed->start < m->end) {
		*typed = range_in(m, typed->start - m->start + m->offset,
				  typed->end - typed->start);
		search->nr_found++;
	}
}

static int find_address(struct search *search, char *text, const char *object)
{
	struct code_range *range = &search->found;
	const char *first = strsep(&text, "-");

	if (parse_number(first, &range->start))
		return -EINVAL;
	range->end = range->start + 4;
	if (text && parse_number(text, &range->end))
		return -EINVAL;
	if (range->end <= range->start)
		return fail(EINVAL, "the range from %s ends before it starts", first);
	each_mapping(search, object, *object ? match_link_address : match_program_address);
	each_mapping(search, object, match_address);
	if (!search->nr_found)
		return fail(ENOENT,
			    "there is no code at %s in %s; take the address from objdump -d", first,
			    *object ? object : "the program or its process");
	return 0;
}

static void cleanup_search(struct search *search)
{
	name_query_free(search->query);
	free(search->pieces);
}

/* Leaves a function in the ->pieces of @search, or an address in its ->found.  It cuts up @text. */
static int find_code(struct search *search, char *text)
{
	const char *object = name_cut_object(text) ?: search->scope->object;
	struct code_range whole;
	int err = *object ? find_object(search->scope, object, &whole) : 0;

	if (err)
		return err;
	search->name = text;
	return strncasecmp(text, "0x", 2) ? find_function(search, object) :
					    find_address(search, text, object);
}

int resolve_code(const struct scope *scope, const char *name, struct code_range *range)
{
	CLEANUP(search) struct search search = { scope };
	CLEANUP(free) char *text = xstrdup(name);
	int err = find_code(&search, text);
	size_t starts = 0;

	if (err)
		return err;
	*range = search.nr_pieces ? search.pieces->range : search.found;
	for (size_t i = 0; i < search.nr_pieces; i++) {
		if (is_start(&search.pieces[i]) && !starts++)
			*range = search.pieces[i].range;
	}
	return starts > 1 ? fail_as_ambiguous(&search, "places are the start of a function") : 0;
}

/* Comparators are few.  The choices of an IFUNC lie among those of others, and share their code. */
static bool is_next_to(const struct piece *before, const struct piece *piece)
{
	const struct symbol *between = before->match.symbol + 1;

	while (between < piece->match.symbol && piece->match.name->indirect && between->indirect)
		between++;
	return between == piece->match.symbol && before->range.start - before->range.offset ==
							 piece->range.start - piece->range.offset;
}

int resolve_function(const struct scope *scope, const char *name, struct code_range *ranges,
		     size_t *count)
{
	CLEANUP(search) struct search search = { scope };
	CLEANUP(free) char *text = xstrdup(name);
	int err = find_code(&search, text);

	if (!err && !search.nr_pieces)
		return code_ranges_add(ranges, count, &search.found);
	for (size_t i = 0; !err && i < search.nr_pieces; i++) {
		struct code_range range = search.pieces[i].range;

		while (i + 1 < search.nr_pieces &&
		       is_next_to(&search.pieces[i], &search.pieces[i + 1]))
			range.end = search.pieces[++i].range.end;
		err = code_ranges_add(ranges, count, &range);
	}
	return err;
}
