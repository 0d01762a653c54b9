// SPDX-License-Identifier: MIT
#include "analysis/source/source-sums.h"

#include <string.h>

#include "util/text.h"

#define LISTED_FILES 3

struct row_table {
	struct source_row *by_key;
	struct source_rows rows;
};

/* Finds or adds the row for two texts and a number. */
static struct source_row *row_for(struct row_table *table, const char *first, const char *second,
				  uint64_t number)
{
	size_t first_size = strlen(first) + 1, second_size = strlen(second) + 1;
	size_t size = first_size + second_size + sizeof(number);
	CLEANUP(free) struct source_row *fresh = xcalloc(1, sizeof(*fresh) + size);
	struct source_row *row;

	memcpy(mempcpy(mempcpy(fresh->key, first, first_size), second, second_size), &number,
	       sizeof(number));
	HASH_FIND(hh, table->by_key, fresh->key, size, row);
	if (!row) {
		row = *APPEND(table->rows.rows, table->rows.count) = TAKE(fresh);
		HASH_ADD(hh, table->by_key, key, size, row);
	}
	return row;
}

static double estimate(const struct code_sum *sum)
{
	return (double)sum->instructions + sum->unseen;
}

static int compare_own(const void *left, const void *right)
{
	const struct source_row *a = *(struct source_row *const *)left;
	const struct source_row *b = *(struct source_row *const *)right;
	int order = COMPARE(estimate(&b->own), estimate(&a->own));

	order = order ?: COMPARE(estimate(&b->inclusive), estimate(&a->inclusive));
	order = order ?: strcmp(a->key, b->key);
	return order ?: COMPARE(a->at.line, b->at.line) ?: COMPARE(a->offset, b->offset);
}

static int compare_inclusive(const void *left, const void *right)
{
	const struct source_row *const *a = left, *const *b = right;

	return COMPARE(estimate(&(*b)->inclusive), estimate(&(*a)->inclusive)) ?:
		       compare_own(left, right);
}

static struct source_rows sorted_rows(struct row_table *table,
				      int (*compare)(const void *left, const void *right))
{
	HASH_CLEAR(hh, table->by_key);
	if (table->rows.count)
		qsort(table->rows.rows, table->rows.count, sizeof(*table->rows.rows), compare);
	return table->rows;
}

void cleanup_source_rows_clear(struct source_rows *rows)
{
	for (size_t i = 0; i < rows->count; i++)
		free(rows->rows[i]);
	free(rows->rows);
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
		struct source_row *row;

		i = sum_code(object, i, until, &sum);
		if (!at.file || !sum.instructions)
			continue;
		row = row_for(table, at.file, "", at.line);
		if (!row->image) {
			row->at = at;
			row->object = object;
			row->image = object->image;
			row->offset = offset;
		}
		add_sum(&row->own, &sum);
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
	struct image *image = object->image;
	struct symbol *in = symbol_function(image_symbol_at(image, offset));

	for (const struct inlined *copy = innermost; copy; copy = copy->caller) {
		const struct source_function *function = copy->function;
		struct source_row *row = row_for(table, function->name, symbol_name(image, in),
						 image_id(image));

		if (!row->image) {
			row->at = function->declared;
			row->function = function;
			row->object = object;
			row->image = image;
			row->offset = offset;
		}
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
