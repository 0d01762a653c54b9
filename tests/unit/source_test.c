// SPDX-License-Identifier: MIT
/* Maps of spans, counts by instruction, and comparisons, from made-up input. */
#include "support/unit.h"

#include "symbols/dwarf/span-map.h"
#include "output/source/diff.h"

#define ADDRESSES 200

static void a_span_map_agrees_with_painting_each_address(void **state)
{
	static char values[64];
	unsigned int seed = 1;

	for (int round = 0; round < 500; round++) {
		enum span_overlap overlap = round % 2 ? FIRST_SPAN_WINS : LAST_SPAN_WINS;
		void *painted[ADDRESSES] = { NULL };
		struct span_map map = { 0 };

		for (int i = rand_r(&seed) % (int)sizeof(values); i--;) {
			uint64_t start = rand_r(&seed) % 150, end = start + rand_r(&seed) % 40;

			span_map_add(&map, start, end, &values[i]);
			for (uint64_t at = start; at < end; at++)
				painted[at] = overlap == FIRST_SPAN_WINS && painted[at] ?
						      painted[at] :
						      &values[i];
		}
		span_map_finish(&map, overlap);
		for (uint64_t at = 0, until; at < ADDRESSES;) {
			void *found;

			until = ADDRESSES;
			found = span_map_find(&map, at, &until);
			assert_true(until > at);
			while (at < until)
				assert_ptr_equal(found, painted[at++]);
		}
		free(map.spans);
	}
}

static void overlapping_blocks_add_up_by_instruction_in_thumb_code_too(void **state)
{
	/* NOP, BL, NOP, NOP, and then two A32 instructions. */
	static const uint8_t code[] = {
		0x00, 0xbf, 0x00, 0xf0, 0x00, 0xf8, 0x00, 0xbf, 0x00, 0xbf,
		0,    0,    0,	  0,	0,    0xe0, 0,	  0,	0,    0xe0
	};
	static const uint64_t expected[][2] = { { 0, 1 },   { 2, 11 }, { 6, 111 },
						{ 8, 100 }, { 12, 7 }, { 16, 7 } };
	CLEANUP(image_put) struct image *image = image_from_memory(code, sizeof(code), "firmware");
	const struct block_count blocks[] = {
		{ image, .offset = 6, .size = 4, .instructions = 2, .count = 100 },
		{ image, .offset = 12, .size = 8, .instructions = 2, .count = 7 },
		{ image, .offset = 0, .size = 8, .instructions = 3, .count = 1 },
		{ image, .offset = 2, .size = 6, .instructions = 2, .count = 10 },
	};
	CLEANUP(code_counts_clear) struct code_counts counts;

	code_counts_init(&counts, 0);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		counts.analysis.ops->block(&counts.analysis, &blocks[i]);
	counts.analysis.ops->finish(&counts.analysis);
	assert_int_equal(counts.objects[0]->count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_int_equal(code_object_at(counts.objects[0], expected[i][0])->count,
				 expected[i][1]);
	assert_int_equal(counts.objects[0]->total, 237);
}

/* A function, its file, its instructions, their estimate, and its calls. */
#define ROW(function, file, decoded, all, called) \
	{ \
		.name = (function), .short_name = (function), .object = (file), \
		.count = (decoded), .estimate = (all), .calls = (called) \
	}

/* Each side's rows end with an empty one. */
static json_t *compare(struct summary_row *old, struct summary_row *new, const char *per)
{
	static const struct code_counts no_counts;
	CLEANUP(comparison_clear) struct comparison comparison = { 0 };
	struct summary_row *rows[SIDES] = { old, new };
	struct summary summaries[SIDES] = { { 0 } };
	struct quality qualities[SIDES] = { { { 0 } } };

	for (enum side s = 0; s < SIDES; s++) {
		struct summary_period *all = &summaries[s].periods[PERIOD_ALL];

		for (all->functions.rows = rows[s]; rows[s]->name; rows[s]++) {
			all->functions.count++;
			all->totals.instructions += rows[s]->count;
			all->tasks.unseen += rows[s]->estimate - rows[s]->count;
		}
		all->totals.bytes.skipped = all->tasks.unseen;
		qualities[s].totals = all->totals;
		summaries[s].quality = &qualities[s];
		comparison.sides[s] = (struct compared_side){ &summaries[s], &no_counts, 1 };
	}
	comparison_match(&comparison);
	assert_succeeds(per ? comparison_per(&comparison, per) : 0);
	comparison_sort(&comparison);
	return diff_json(&comparison, (char *[]){ "old", "new" }, per);
}

static void assert_changes(const json_t *diff, const char *expected)
{
	char text[1024] = "", *at = text;
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(diff, "functions"), i, row)
		at += sprintf(at, "%s %s %g; ", json_get_text(row, "name"),
			      json_get_text(row, "status"), json_get_number(row, "change"));
	assert_string_equal(text, expected);
}

static void functions_match_across_renamed_files_and_new_suffixes(void **state)
{
	struct summary_row old[] = {
		ROW("plan.constprop.0", "/a/robot-1", 100, 100, 1),
		ROW("main", "/a/robot-1", 9, 9, 1),
		ROW("gone", "/a/robot-1", 20, 20, 1),
		ROW("init", "/a/libx.so.1.2", 50, 50, 1),
		ROW("init", "/a/liby.so", 60, 60, 1),
		ROW("sub_1000", "/a/liby.so", 40, 40, 1),
		{ 0 },
	};
	struct summary_row new[] = {
		ROW("init", "/b/liby.so", 60, 60, 1),
		ROW("sub_1040", "/b/liby.so", 43, 43, 1),
		ROW("init", "/b/libx.so.1.3", 45, 45, 1),
		ROW("plan.isra.0", "/b/robot-2", 400, 400, 1),
		ROW("main", "/b/robot-2", 9, 9, 1),
		ROW("f(int) [clone .isra.0]", "/b/robot-2", 30, 30, 1),
		{ 0 },
	};
	CLEANUP(json_decref) json_t *diff = compare(old, new, NULL);

	assert_changes(diff,
		       "plan changed 300; f(int) appeared 30; gone vanished -20; init changed -5; "
		       "[stripped functions] changed 3; init same 0; main same 0; ");
	assert_contains(json_string_value(json_array_get(json_object_get(diff, "warnings"), 0)),
			"/b/liby.so that have no names");
}

static void a_sampled_side_is_named_and_compared_by_its_estimates(void **state)
{
	struct summary_row old[] = { ROW("step", "a", 1000, 1000, 10),
				     ROW("log", "a", 200, 200, 10),
				     { 0 } };
	struct summary_row new[] = { ROW("step", "a", 200, 2000, 2),
				     ROW("log", "a", 100, 1000, 2),
				     { 0 } };
	CLEANUP(json_decref) json_t *diff = compare(old, new, "step");
	const json_t *log = json_array_get(json_object_get(diff, "functions"), 0);

	assert_changes(diff, "log changed 30; step same 0; ");
	assert_int_equal(json_get_number(json_object_get(log, "new"), "instructions"), 100);
	assert_false(json_is_true(json_object_get(diff, "exact")));
	assert_contains(json_string_value(json_array_get(json_object_get(diff, "warnings"), 0)),
			"new: the capture is sampled");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_span_map_agrees_with_painting_each_address),
		cmocka_unit_test(overlapping_blocks_add_up_by_instruction_in_thumb_code_too),
		cmocka_unit_test(functions_match_across_renamed_files_and_new_suffixes),
		cmocka_unit_test(a_sampled_side_is_named_and_compared_by_its_estimates),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
