// SPDX-License-Identifier: MIT
#include "output/source/tables-json.h"

#include <string.h>

#include "output/json-print.h"

static void set_place(json_t *to, struct source_line at)
{
	json_set_text(to, "file", at.file);
	json_object_set_new(to, "line", at.file ? json_integer(at.line) : json_null());
}

static void set_sum(json_t *to, const struct code_sum *sum, bool has_time)
{
	json_set_count(to, "instructions", sum->instructions);
	json_set_count(to, "estimated_instructions", estimate_of(sum->instructions, sum->unseen));
	if (has_time)
		json_set_count(to, "ns", (uint64_t)(sum->ns + 0.5));
}

json_t *lines_json(const struct source_rows *rows, bool has_time, size_t limit)
{
	json_t *array = json_array();

	for (size_t i = 0; i < MIN(rows->count, limit); i++) {
		const struct source_row *row = &rows->rows[i];
		struct source_frame frames[SOURCE_MAX_FRAMES];
		json_t *json = json_object();

		set_place(json, row->at);
		set_sum(json, &row->own, has_time);
		image_source_frames(row->object->image, row->offset, frames, ARRAY_SIZE(frames));
		json_set_text(json, "function", frames[0].short_name);
		json_array_append_new(array, json);
	}
	for (size_t i = limit; i < rows->count; i++)
		json_array_append_new(array, json_null());
	return array;
}

void lines_json_print(FILE *out, const struct source_rows *rows, bool has_time)
{
	struct json_printer to = { out };

	json_print_raw(&to, "[");
	for (const struct source_row *row = rows->rows; row < rows->rows + rows->count; row++) {
		json_print_raw(&to, row == rows->rows ? "" : ", ");
		json_print_text(&to, "{\"file\": ", row->at.file);
		json_print_count(&to, ", \"line\": ", row->at.line);
		json_print_count(&to, ", \"instructions\": ", row->own.instructions);
		json_print_count(&to, ", \"estimated_instructions\": ",
				 estimate_of(row->own.instructions, row->own.unseen));
		if (has_time)
			json_print_count(&to, ", \"ns\": ", (uint64_t)(row->own.ns + 0.5));
		json_print_raw(&to, "}");
	}
	json_print_raw(&to, "]");
	json_print_flush(&to);
}

json_t *inlined_json(const struct code_counts *counts, bool by_inclusive)
{
	CLEANUP(source_rows_clear) struct source_rows rows = sum_inlined(counts, by_inclusive);
	json_t *array = json_array();

	for (size_t i = 0; i < rows.count; i++) {
		const struct source_row *row = &rows.rows[i];
		struct image *image = row->object->image;
		struct symbol *in = symbol_function(image_symbol_at(image, row->offset));
		json_t *json = json_object();

		json_set_text(json, "name", row->function->name);
		json_set_text(json, "short_name", row->function->short_name);
		json_set_text(json, "in", symbol_name(image, in));
		json_set_text(json, "in_short_name", symbol_short_name(image, in));
		json_set_text(json, "object", image_name(image));
		set_place(json, row->at);
		set_sum(json, &row->own, counts->has_time);
		json_set_count(json, "inclusive_instructions", row->inclusive.instructions);
		if (counts->has_time)
			json_set_count(json, "inclusive_ns", (uint64_t)(row->inclusive.ns + 0.5));
		json_array_append_new(array, json);
	}
	return array;
}

static json_t *frame_json(const char *name, const char *short_name, struct source_line at)
{
	json_t *json = json_object();

	json_set_text(json, "name", name);
	json_set_text(json, "short_name", short_name);
	set_place(json, at);
	return json;
}

/* All but its counts. */
static json_t *site_json(const struct call_site *site)
{
	const struct function *caller = site->caller, *callee = site->callee;
	const char *unknown = site->interrupted ? "[signal or exception]" : SYMBOL_UNKNOWN;
	struct source_frame frames[SOURCE_MAX_FRAMES] = { { 0 } };
	json_t *json, *inlined = json_array();
	size_t count = 1;

	if (caller && caller->image && site->offset)
		count = image_source_frames(caller->image, site->offset, frames,
					    ARRAY_SIZE(frames));
	json = frame_json(caller ? function_name(caller) : unknown,
			  caller ? function_short_name(caller) : unknown, frames[count - 1].at);
	json_set_text(json, "object",
		      caller && caller->image ? symbol_object(caller->image, caller->symbol) :
						NULL);
	for (size_t i = 0; i + 1 < count; i++)
		json_array_append_new(
			inlined, frame_json(frames[i].name, frames[i].short_name, frames[i].at));
	json_object_set_new(json, "inlined", inlined);
	json_set_text(json, "callee", function_name(callee));
	return json;
}

static void add_count(json_t *to, const char *key, uint64_t count)
{
	json_set_count(to, key, json_integer_value(json_object_get(to, key)) + count);
}

static int compare_calls(const void *left, const void *right)
{
	const json_t *const *a = left, *const *b = right;
	int order = COMPARE(json_get_number(*b, "calls"), json_get_number(*a, "calls"));

	order = order ?: strcmp(json_get_text(*a, "name"), json_get_text(*b, "name"));
	return order ?: COMPARE(json_get_number(*a, "line"), json_get_number(*b, "line"));
}

json_t *callers_json(const struct call_sums *sums)
{
	CLEANUP(json_decref) json_t *by_key = json_object();
	CLEANUP(free) json_t **rows = NULL;
	json_t *array = json_array();
	size_t count = 0;

	for (const struct call_site *s = sums->sites; s < sums->sites + sums->nr_sites; s++) {
		CLEANUP(json_decref) json_t *fresh = site_json(s);
		CLEANUP(free) char *key = json_dumps(fresh, JSON_SORT_KEYS);
		json_t *row = json_object_get(by_key, key);

		if (!row)
			json_object_set(by_key, key, row = *APPEND(rows, count) = fresh);
		add_count(row, "calls", s->calls);
		add_count(row, "instructions", s->instructions);
		if (sums->has_time)
			add_count(row, "ns", s->ns);
	}
	if (count)
		qsort(rows, count, sizeof(*rows), compare_calls);
	for (size_t i = 0; i < count; i++)
		json_array_append(array, rows[i]);
	return array;
}
