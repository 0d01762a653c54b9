// SPDX-License-Identifier: MIT
#include "csmonctl/source/listing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/source/source-sums.h"

/* Between two lines that have code, at most so many others are shown. */
#define MAX_LINES_BETWEEN 4

struct line_sum {
	struct source_line at;
	size_t file_order;
	struct code_sum own;
	struct code_sum inlined; /* what the functions ran that it inlines */
};

struct line_sums {
	struct line_sum *lines;
	size_t count;
	struct pair_map
		places; /* from a file and a line, and from a file alone: its place plus one */
	struct code_sum total;
};

static struct line_sum *line_sum_for(struct line_sums *sums, struct source_line at)
{
	struct pair *known = pair_map_get(&sums->places, (uintptr_t)at.file, UINT64_MAX);
	size_t file_order = known->first = known->first ?: sums->count + 1;

	known = pair_map_get(&sums->places, (uintptr_t)at.file, at.line);
	if (!known->first) {
		*APPEND(sums->lines, sums->count) = (struct line_sum){ at, file_order };
		known->first = sums->count;
	}
	return &sums->lines[known->first - 1];
}

/* The copy that the excerpt shows, around @inlined or that itself; NULL for a whole function. */
static const struct inlined *shown_copy(const struct excerpt *excerpt,
					const struct inlined *inlined)
{
	const struct inlined *found = NULL;

	for (; excerpt->inlined && inlined; inlined = inlined->caller) {
		if (!strcmp(inlined->function->name, excerpt->inlined->name))
			found = inlined;
	}
	return found;
}

/* Returns where the code ends that has the line and the scope of that at @offset. */
static uint64_t sum_span(const struct excerpt *excerpt, struct line_sums *sums, uint64_t offset,
			 uint64_t end)
{
	const struct code_object *object = excerpt->object;
	const struct instruction *first = code_object_from(object, offset);
	uint64_t until, scope_until;
	struct source_line at = image_line_at(object->image, offset, &until);
	const struct inlined *inlined = image_inlined_at(object->image, offset, &scope_until);
	const struct inlined *shown = shown_copy(excerpt, inlined);

	until = MIN(MIN(until, scope_until), end);
	sum_code(object, first, until, &sums->total);
	if (at.file)
		sum_code(object, first, until, &line_sum_for(sums, at)->own);
	for (; inlined != shown; inlined = inlined->caller) {
		if (inlined->call.file)
			sum_code(object, first, until, &line_sum_for(sums, inlined->call)->inlined);
	}
	return until;
}

static int compare_lines(const void *left, const void *right)
{
	const struct line_sum *a = left, *b = right;

	return COMPARE(a->file_order, b->file_order) ?: COMPARE(a->at.line, b->at.line);
}

/* The file that declares the function comes first. */
static struct line_sums sum_excerpt(const struct excerpt *excerpt,
				    const struct source_function *function)
{
	struct line_sums sums = { 0 };

	if (function && function->declared.file)
		line_sum_for(&sums, function->declared);
	for (size_t i = 0; i < excerpt->nr_ranges; i++) {
		for (uint64_t offset = excerpt->ranges[i].start; offset < excerpt->ranges[i].end;)
			offset = sum_span(excerpt, &sums, offset, excerpt->ranges[i].end);
	}
	if (sums.count)
		qsort(sums.lines, sums.count, sizeof(*sums.lines), compare_lines);
	cleanup_pair_map_clear(&sums.places);
	return sums;
}

static void print_heading(const struct lister *lister, const struct excerpt *excerpt,
			  const struct code_sum *total)
{
	struct image *image = excerpt->object->image;

	if (excerpt->inlined)
		printf("%s, inlined in %s", excerpt->inlined->name,
		       symbol_short_name(image, excerpt->function));
	else
		fputs(symbol_name(image, excerpt->function), stdout);
	printf(" (%s): %" PRIu64 " instructions", basename(image_name(image)), total->instructions);
	if (!excerpt->inlined)
		printf(", %" PRIu64 " call%s", excerpt->calls, excerpt->calls == 1 ? "" : "s");
	if (lister->has_time)
		printf(", %s", text_duration(total->ns).s);
	putchar('\n');
}

/* @line is NULL for one with no code. */
static void print_line(struct lister *lister, struct source_line at, const struct line_sum *line)
{
	CLEANUP(free) char *text = source_text(&lister->files, at);
	double ns = line ? line->own.ns + line->inlined.ns : 0;

	if (line)
		printf("%12" PRIu64, line->own.instructions);
	else
		printf("%12s", "");
	if (line && line->inlined.instructions)
		printf(" %12" PRIu64, line->inlined.instructions);
	else
		printf(" %12s", "");
	if (lister->has_time)
		printf(" %8s", ns > 0 ? text_duration(ns).s : "");
	printf(" %6" PRIu32 "%s%s\n", at.line, *text ? "  " : "", text);
}

static void print_source(struct lister *lister, const struct line_sums *sums)
{
	for (const struct line_sum *line = sums->lines; line < sums->lines + sums->count; line++) {
		struct source_line at = line->at;

		if (line == sums->lines || line[-1].at.file != at.file)
			printf("\ninstructions      inlined%s   line  %s\n",
			       lister->has_time ? "     time" : "", at.file);
		else if (line[-1].at.line && at.line - line[-1].at.line <= MAX_LINES_BETWEEN + 1)
			at.line = line[-1].at.line + 1;
		for (; at.line < line->at.line; at.line++)
			print_line(lister, at, NULL);
		print_line(lister, at, line);
	}
}

static void print_place(struct lister *lister, struct source_line at, const struct inlined *inlined)
{
	CLEANUP(free) char *text = source_text(&lister->files, at);

	printf("%14s%s:%" PRIu32, "", basename(at.file), at.line);
	if (inlined)
		printf(" in %s", inlined->function->short_name);
	printf("%s%s\n", *text ? "  " : "", text + strspn(text, " "));
}

/* Names the function that a branch leads to, if that is another. */
static void print_target(struct image *image, uint64_t offset, const struct waypoint *branch)
{
	struct symbol *from = image_symbol_at(image, offset);
	struct symbol *to = image_symbol_at(image, offset + branch->distance);

	if (!branch_is_indirect(branch->branch) && to &&
	    (to != from || branch->branch == BRANCH_CALL))
		printf(" <%s>", symbol_short_name(image, to));
}

static void print_instruction(struct lister *lister, const struct code_object *object, enum isa isa,
			      uint64_t offset, uint32_t size)
{
	const struct instruction *counts = code_object_at(object, offset);
	struct location at = { offset, object->image, offset };
	bool conditional = counts->not_taken;
	struct waypoint branch;
	struct text text;
	size_t len;

	image_link_address(object->image, offset, &at.address);
	text = disassemble(lister->disassembler, isa, &at, size);
	for (len = strlen(text.s); len && text.s[len - 1] == ' ';)
		len--;
	printf("%12" PRIu64 "  %8" PRIx64 "  %.*s", counts->count, at.address, (int)len, text.s);
	if (isa == ISA_A64 && a64_branch_at(object->image, offset, &branch)) {
		print_target(object->image, offset, &branch);
		conditional = branch.conditional;
	}
	if (conditional && counts->count)
		printf("  taken %" PRIu64 " (%s)", counts->taken,
		       text_percent(counts->taken, counts->taken + counts->not_taken).s);
	putchar('\n');
}

static void print_range(struct lister *lister, const struct code_object *object,
			const struct code_range *range)
{
	enum isa isa = code_object_isa(object, range->start, range->end);
	const struct inlined *shown_scope = NULL;
	struct source_line shown = { 0 };

	for (uint64_t offset = range->start, size; offset < range->end; offset += size) {
		const struct inlined *inlined = image_inlined_at(object->image, offset, NULL);
		struct source_line at = image_line_at(object->image, offset, NULL);

		if (at.file &&
		    (at.file != shown.file || at.line != shown.line || inlined != shown_scope))
			print_place(lister, at, inlined);
		shown = at;
		shown_scope = inlined;
		size = isa == ISA_T32 ? thumb_size(object->image, offset) : 4;
		print_instruction(lister, object, isa, offset, size);
	}
}

void print_excerpt(struct lister *lister, const struct excerpt *excerpt)
{
	const struct source_function *function =
		excerpt->inlined ?:
			image_source_function(excerpt->object->image, excerpt->function->start);
	struct line_sums sums = sum_excerpt(excerpt, function);

	if (function)
		source_check(&lister->files, function);
	print_heading(lister, excerpt, &sums.total);
	print_source(lister, &sums);
	free(sums.lines);
	puts("\n       count   address  instruction");
	for (size_t i = 0; i < excerpt->nr_ranges && !ferror(stdout); i++) {
		if (i)
			printf("%14s...\n", "");
		print_range(lister, excerpt->object, &excerpt->ranges[i]);
	}
}
