// SPDX-License-Identifier: MIT
#include "process/resolve.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/log.h"
#include "util/parse.h"
#include "symbols/symbols.h"

#define MAX_CANDIDATES 8

struct search {
	const struct scope *scope;
	const char *name;
	const struct mapping *mapping; /* being searched */
	struct code_range found;
	size_t nr_found;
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

/* "libc.so" and "libc" both stand for libc.so.6. */
static bool is_object(const struct image *image, const char *object)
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
			    (!*object || is_object(region->mapping.image, object)))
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

static void add_match(void *context, struct image *image, struct symbol *symbol)
{
	struct search *search = context;
	struct code_range range = range_in(search->mapping, symbol->start,
					   symbol->end - symbol->start);
	uint64_t address = range.start;

	if (!holds_offset(search->mapping, symbol->start) ||
	    (search->nr_found && range.start == search->found.start))
		return;
	search->found = range;
	search->nr_found++;
	image_link_address(image, symbol->start, &address);
	suggest(search, 1, "%.100s (0x%" PRIx64 "-0x%" PRIx64 "@%s)", symbol_name(image, symbol),
		address, address + (range.end - range.start), basename(image_name(image)));
}

static void match_function(struct search *search)
{
	image_find_function(search->mapping->image, search->name, add_match, search);
}

/* Counts the pairs of letters in @name that @other has too; a shorter @other scores higher. */
static size_t likeness(const char *name, const char *other)
{
	size_t shared = 0;

	for (; name[0] && name[1]; name++)
		shared += !!strcasestr(other, (char[]){ name[0], name[1], '\0' });
	return 1000 * (1 + 2 * shared) / (strlen(other) + 8);
}

static void suggest_function(struct search *search)
{
	struct image *image = search->mapping->image;
	size_t count;
	struct symbol *symbols = image_symbols(image, &count);

	for (struct symbol *s = symbols; s < symbols + count; s++) {
		size_t score = s->linkage_name ? likeness(search->name, s->linkage_name) : 0;

		if (score > search->candidates[MAX_CANDIDATES - 1].score)
			suggest(search, score, "%s", symbol_name(image, s));
	}
}

static int find_function(struct search *search, const char *object)
{
	each_mapping(search, object, match_function);
	if (search->nr_found > 1)
		return list_candidates(search, fail(ENOTUNIQ,
						    "%zu functions are named %s, so give the "
						    "range or the file of one",
						    search->nr_found, search->name));
	if (search->nr_found)
		return 0;
	each_mapping(search, object, suggest_function);
	return list_candidates(search, fail(ENOENT, "no function is named %s", search->name));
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

/* A process's program is the first file that it maps. */
static const struct image *program_of(const struct process *process)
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
	if (search->mapping->image == program_of(search->scope->process))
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

int resolve_code(const struct scope *scope, const char *name, struct code_range *range)
{
	CLEANUP(free) char *text = xstrdup(name);
	struct search search = { scope, text };
	const char *object = scope->object;
	char *at = strrchr(text, '@');
	int err;

	if (at) {
		*at = '\0';
		object = at + 1;
	}
	err = *object ? find_object(scope, object, range) : 0;
	if (err)
		return err;
	err = strncasecmp(text, "0x", 2) ? find_function(&search, object) :
					   find_address(&search, text, object);
	*range = search.found;
	return err;
}
