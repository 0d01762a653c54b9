// SPDX-License-Identifier: MIT
#include "analysis/source/source-sums.h"

#include <string.h>
#include <uthash.h>

#include "util/text.h"

#define LISTED_FILES 3

struct known_text {
	UT_hash_handle hh;
};

struct row_table {
	struct source_rows rows;
	struct pair_map numbers; /* from a text and a number: a row's, from 1 */
	/* Equal texts may lie at several addresses.  These lead to the first. */
	struct pair_map by_address;
	struct known_text *by_text;
};

static uintptr_t first_address(struct row_table *table, const char *text)
{
	struct pair *address = pair_map_get(&table->by_address, (uintptr_t)text, 0);
	struct known_text *known;

	if (address->first)
		return address->first;
	HASH_FIND(hh, table->by_text, text, strlen(text), known);
	if (!known) {
		known = xcalloc(1, sizeof(*known));
		HASH_ADD_KEYPTR(hh, table->by_text, text, strlen(text), known);
	}
	return address->first = (uintptr_t)known->hh.key;
}

/* Finds the row for a text and a number, or adds @fresh as that.  Valid until the next call. */
static struct source_row *row_for(struct row_table *table, const char *text, uint64_t number,
				  const struct source_row *fresh)
{
	struct pair *known = pair_map_get(&table->numbers, first_address(table, text), number);

	if (!known->first) {
		*APPEND(table->rows.rows, table->rows.count) = *fresh;
		known->first = table->rows.count;
	}
	return &table->rows.rows[known->first - 1];
}

static double estimate(const struct code_sum *sum)
{
	return (double)sum->instructions + sum->unseen;
}

static int compare_own(const void *left, const void *right)
{
	const struct source_row *a = left, *b = right;
	int order = COMPARE(estimate(&b->own), estimate(&a->own));

	order = order ?: COMPARE(estimate(&b->inclusive), estimate(&a->inclusive));
	order = order ?: COMPARE(b->object->total, a->object->total);
	return order ?: COMPARE(a->offset, b->offset);
}

static int compare_inclusive(const void *left, const void *right)
{
	const struct source_row *a = left, *b = right;

	return COMPARE(estimate(&b->inclusive), estimate(&a->inclusive)) ?: compare_own(a, b);
}

/* Frees the rest of @table. */
static struct source_rows sorted_rows(struct row_table *table,
				      int (*compare)(const void *left, const void *right))
{
	struct known_text *known = table->by_text, *next;

	HASH_CLEAR(hh, table->by_text);
	for (; known; known = next) {
		next = known->hh.next;
		free(known);
	}
	free(table->by_address.slots);
	free(table->numbers.slots);
	if (table->rows.count)
		qsort(table->rows.rows, table->rows.count, sizeof(*table->rows.rows), compare);
	return table->rows;
}

const struct instruction *sum_code(const struct code_object *object,
				   const struct instruction *first, uint64_t until,
				   struct code_sum *sum)
{
	for (; first < code_object_end(object) && first->offset < until; first++) {
		sum->instructions += first->count;
		sum->unseen += first->unseen;
		sum->ns += first->ns;
	}
	return first;
}

static void add_sum(struct code_sum *to, const struct code_sum *from)
{
	to->instructions += from->instructions;
	to->unseen += from->unseen;
	to->ns += from->ns;
}

static void add_lines(struct row_table *table, const struct code_object *object)
{
	for (const struct instruction *i = object->instructions; i < code_object_end(object);) {
		uint64_t offset = i->offset, until;
		struct source_line at = image_line_at(object->image, offset, &until);
		struct code_sum sum = { 0 };

		i = sum_code(object, i, until, &sum);
		if (at.file && sum.instructions)
			add_sum(&row_for(table, at.file, at.line,
					 &(struct source_row){ at, NULL, object, offset })
					 ->own,
				&sum);
	}
}

struct source_rows sum_lines(const struct code_counts *counts)
{
	struct row_table table = { 0 };

	for (size_t i = 0; i < counts->nr_objects; i++)
		add_lines(&table, counts->objects[i]);
	return sorted_rows(&table, compare_own);
}

/* Whether a copy of the same function lies between @innermost and @copy. */
static bool is_recursive(const struct inlined *innermost, const struct inlined *copy)
{
	for (; innermost != copy; innermost = innermost->caller) {
		if (!strcmp(innermost->function->name, copy->function->name))
			return true;
	}
	return false;
}

static void add_copies(struct row_table *table, const struct code_object *object, uint64_t offset,
		       const struct inlined *innermost, const struct code_sum *sum)
{
	const void *in = symbol_function(image_symbol_at(object->image, offset));

	for (const struct inlined *copy = innermost; copy; copy = copy->caller) {
		const struct source_function *function = copy->function;
		const struct source_row fresh = { function->declared, function, object, offset };
		struct source_row *row = row_for(table, function->name, (uintptr_t)(in ?: object),
						 &fresh);

		if (copy == innermost)
			add_sum(&row->own, sum);
		if (!is_recursive(innermost, copy))
			add_sum(&row->inclusive, sum);
	}
}

static void add_inlined(struct row_table *table, const struct code_object *object)
{
	for (const struct instruction *i = object->instructions; i < code_object_end(object);) {
		uint64_t offset = i->offset, until;
		const struct inlined *inlined = image_inlined_at(object->image, offset, &until);
		struct code_sum sum = { 0 };

		i = sum_code(object, i, until, &sum);
		if (inlined && sum.instructions)
			add_copies(table, object, offset, inlined, &sum);
	}
}

struct source_rows sum_inlined(const struct code_counts *counts, bool by_inclusive)
{
	struct row_table table = { 0 };

	for (size_t i = 0; i < counts->nr_objects; i++)
		add_inlined(&table, counts->objects[i]);
	return sorted_rows(&table, by_inclusive ? compare_inclusive : compare_own);
}

void warn_of_missing_lines(const struct code_counts *counts, struct quality *quality)
{
	CLEANUP(free) char *list = xstrdup("");
	uint64_t without = 0, total = 0;
	size_t count = 0;

	for (size_t i = 0; i < counts->nr_objects; i++) {
		struct image *image = counts->objects[i]->image;

		total += counts->objects[i]->total;
		warn_of_line_problem(image, quality);
		if (image_has_lines(image))
			continue;
		without += counts->objects[i]->total;
		if (count++ < LISTED_FILES) {
			CLEANUP(free) char *before = list;

			list = xasprintf("%s%s%s", before, *before ? ", " : "",
					 basename(image_name(image)));
		}
	}
	if (count)
		quality_warn(quality,
			     "no source lines for %s%s (%s of the instructions); " LINES_ADVICE,
			     list, count > LISTED_FILES ? " and others" : "",
			     text_percent(without, total).s);
}

void warn_of_line_problem(struct image *image, struct quality *quality)
{
	const char *problem = image_lines_problem(image);

	if (problem)
		quality_warn(quality,
			     "the debug information of %s is incomplete: %s; --symfs can supply "
			     "another copy",
			     image_name(image), problem);
}
