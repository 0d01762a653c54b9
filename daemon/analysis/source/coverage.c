// SPDX-License-Identifier: MIT
/*
 * A line may have code in many copies of its function, inlined or not.  In each it ran as often as
 * its busiest instruction, and the copies add up.
 */
#include "analysis/source/coverage.h"

#include <string.h>

#include "util/text.h"
#include "symbols/lines.h"

struct survey {
	struct coverage *coverage;
	const struct code_object *object;
	struct image *image;
	bool is_a64;
	struct pair_map files; /* from the address of a path: the file's number, from 1 */
	struct pair_map lines; /* from a copy, a file's number and a line: the greatest count */
	/* From a struct inlined: the first count in it that is not 0, and the copy that holds it. */
	struct pair_map copies;
	struct pair_map names; /* from a struct source_function: a symbol that is a copy of it */
};

static struct covered_file *file_for(struct survey *survey, const char *path)
{
	struct pair *known = pair_map_get(&survey->files, (uintptr_t)path, 0);
	struct coverage *coverage = survey->coverage;
	struct covered_file *file;

	if (known->first)
		return coverage->files[known->first - 1];
	HASH_FIND_STR(coverage->by_path, path, file);
	if (!file) {
		file = *APPEND(coverage->files, coverage->nr_files) = xcalloc(1, sizeof(*file));
		file->path = path;
		file->number = coverage->nr_files;
		HASH_ADD_KEYPTR(hh, coverage->by_path, path, strlen(path), file);
	}
	known->first = file->number;
	return file;
}

static void note_line(struct survey *survey, const void *copy, struct source_line at,
		      uint64_t count)
{
	struct pair *line;

	if (!at.file || !at.line)
		return;
	line = pair_map_get(&survey->lines, (uintptr_t)copy,
			    (uint64_t)file_for(survey, at.file)->number << 32 | at.line);
	line->first = MAX(line->first, count);
}

static uint64_t greatest_count(const struct code_object *object, uint64_t offset, uint64_t until)
{
	uint64_t count = 0;

	for (const struct instruction *i = code_object_from(object, offset);
	     i < code_object_end(object) && i->offset < until; i++)
		count = MAX(count, i->count);
	return count;
}

static void note_branches(struct survey *survey, struct source_line at, uint64_t offset,
			  uint64_t until)
{
	for (offset = roundup(offset, 4); offset + 4 <= until; offset += 4) {
		const struct instruction *counts;
		struct covered_file *file;
		struct waypoint waypoint;

		if (!a64_branch_at(survey->image, offset, &waypoint) || !waypoint.conditional)
			continue;
		counts = code_object_at(survey->object, offset);
		file = file_for(survey, at.file);
		*APPEND(file->branches, file->nr_branches) = (struct covered_branch){
			.line = at.line,
			.order = survey->coverage->nr_objects << 40 | offset,
			.taken = counts->taken,
			.not_taken = counts->not_taken,
			.reached = counts->count,
		};
	}
}

/* What stands for the copy that @symbol is, or is the cold part of. */
static const void *copy_of_symbol(const struct survey *survey, struct symbol *symbol)
{
	if (!symbol)
		return survey->image;
	return symbol_is_entry(symbol) ? symbol : symbol_function(symbol);
}

/* Returns where the code ends that has the same line, scope and symbol as that at @offset. */
static uint64_t survey_span(struct survey *survey, uint64_t offset)
{
	uint64_t until, scope_until, count;
	struct source_line at = image_line_at(survey->image, offset, &until);
	const struct inlined *inlined;
	struct symbol *symbol;
	const void *holder;

	if (!at.file)
		return until;
	inlined = image_inlined_at(survey->image, offset, &scope_until);
	symbol = image_symbol_from(survey->image, offset);
	until = MIN(MIN(until, scope_until), image_size(survey->image));
	if (symbol)
		until = MIN(until, symbol->start > offset ? symbol->start : symbol->end);
	holder = copy_of_symbol(survey, symbol && symbol->start <= offset ? symbol : NULL);

	count = greatest_count(survey->object, offset, until);
	note_line(survey, inlined ?: holder, at, count);
	for (; inlined; inlined = inlined->caller) {
		struct pair *copy = pair_map_get(&survey->copies, (uintptr_t)inlined, 0);

		copy->first = copy->first ?: count;
		copy->second = (uintptr_t)(inlined->caller ?: holder);
	}
	if (survey->is_a64 && at.line)
		note_branches(survey, at, offset, until);
	return until;
}

/* Takes @name. */
static void note_function(struct survey *survey, const void *copy, struct source_line at,
			  char *name, uint64_t calls)
{
	struct covered_file *file = at.file && at.line ? file_for(survey, at.file) : NULL;

	note_line(survey, copy, at, calls);
	if (file)
		*APPEND(file->functions,
			file->nr_functions) = (struct covered_function){ name, at.line, calls };
	else
		free(name);
}

static char *stem_of(const struct symbol *symbol)
{
	CLEANUP(free)
	char *stem = xasprintf("%.*s", (int)name_stem(symbol->linkage_name, NULL),
			       symbol->linkage_name);

	return text_printable(stem);
}

/* GCC records no linkage name for a function that is local to its file, but its symbol has one. */
static char *name_of(struct survey *survey, const struct source_function *function)
{
	const struct symbol *symbol =
		(void *)(uintptr_t)pair_map_get(&survey->names, (uintptr_t)function, 0)->first;

	if (!function->linkage_name && symbol)
		return stem_of(symbol);
	return xstrdup(function->linkage_name ?: function->name);
}

static void survey_symbol(struct survey *survey, struct symbol *symbol)
{
	struct source_line at = image_line_at(survey->image, symbol->start, NULL);
	uint64_t calls = code_object_at(survey->object, symbol->start)->count;
	const struct source_function *function;

	/* The call of a .part was counted where the function's first tests are. */
	if (!at.file || !symbol_is_entry(symbol) || symbol->suffix == SUFFIX_PART)
		return;
	if (!calls)
		calls = !!greatest_count(survey->object, symbol->start, symbol->end);
	function = image_source_function(survey->image, symbol->start);
	if (function && symbol->linkage_name)
		pair_map_get(&survey->names, (uintptr_t)function, 0)->first = (uintptr_t)symbol;
	if (function)
		note_function(survey, symbol, function->declared.line ? function->declared : at,
			      name_of(survey, function), calls);
	else if (symbol->linkage_name)
		note_function(survey, symbol, at, stem_of(symbol), calls);
}

/* An inlined copy has no call to count, so its first instruction stands for one. */
static void survey_copy(struct survey *survey, const struct pair *copy)
{
	const struct inlined *inlined = (void *)(uintptr_t)copy->a;
	uint64_t calls = copy->first ? code_object_at(survey->object, inlined->entry)->count : 0;

	calls = calls ?: copy->first;
	note_line(survey, (void *)(uintptr_t)copy->second, inlined->call, calls);
	note_function(survey, inlined, inlined->function->declared,
		      name_of(survey, inlined->function), calls);
}

bool coverage_add(struct coverage *coverage, const struct code_object *object)
{
	struct survey survey = { coverage, object, object->image,
				 code_object_isa(object, 0, UINT64_MAX) == ISA_A64 };
	size_t nr_symbols;
	struct symbol *symbols = image_symbols(object->image, &nr_symbols);

	for (uint64_t offset = 0; offset < image_size(object->image);)
		offset = survey_span(&survey, offset);
	for (size_t i = 0; i < nr_symbols; i++)
		survey_symbol(&survey, &symbols[i]);
	for (size_t i = 0; i < survey.copies.nr_slots; i++) {
		if (survey.copies.slots[i].a)
			survey_copy(&survey, &survey.copies.slots[i]);
	}
	for (size_t i = 0; i < survey.lines.nr_slots; i++) {
		const struct pair *line = &survey.lines.slots[i];

		if (line->a)
			pair_map_get(&coverage->files[(line->b >> 32) - 1]->lines,
				     (uint32_t)line->b, 0)
				->first += line->first;
	}
	free(survey.files.slots);
	free(survey.lines.slots);
	free(survey.copies.slots);
	free(survey.names.slots);
	coverage->nr_objects++;
	return survey.is_a64;
}

static int compare_functions(const void *left, const void *right)
{
	const struct covered_function *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->line, b->line);
}

static int compare_branches(const void *left, const void *right)
{
	const struct covered_branch *a = left, *b = right;

	return COMPARE(a->line, b->line) ?: COMPARE(a->order, b->order);
}

static int compare_files(const void *left, const void *right)
{
	const struct covered_file *const *a = left, *const *b = right;

	return strcmp((*a)->path, (*b)->path);
}

static void merge_functions(struct covered_file *file)
{
	struct covered_function *all = file->functions;
	size_t kept = 0;

	qsort(all, file->nr_functions, sizeof(*all), compare_functions);
	for (size_t i = 0; i < file->nr_functions; i++) {
		if (!kept || compare_functions(&all[kept - 1], &all[i])) {
			all[kept++] = all[i];
			continue;
		}
		all[kept - 1].calls += all[i].calls;
		free(all[i].name);
	}
	file->nr_functions = kept;
}

void coverage_finish(struct coverage *coverage)
{
	for (size_t i = 0; i < coverage->nr_files; i++) {
		struct covered_file *file = coverage->files[i];

		pair_map_sort(&file->lines);
		if (file->nr_functions)
			merge_functions(file);
		if (file->nr_branches)
			qsort(file->branches, file->nr_branches, sizeof(*file->branches),
			      compare_branches);
	}
	if (coverage->nr_files)
		qsort(coverage->files, coverage->nr_files, sizeof(*coverage->files), compare_files);
}

void cleanup_coverage_clear(struct coverage *coverage)
{
	HASH_CLEAR(hh, coverage->by_path);
	for (size_t i = 0; i < coverage->nr_files; i++) {
		struct covered_file *file = coverage->files[i];

		for (size_t f = 0; f < file->nr_functions; f++)
			free(file->functions[f].name);
		free(file->functions);
		free(file->branches);
		free(file->lines.slots);
		free(file);
	}
	free(coverage->files);
}
