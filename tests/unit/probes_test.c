// SPDX-License-Identifier: MIT
/* Reading USDT probes from notes, and counting their hits from blocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "symbols/excerpt/excerpt.h"
#include "analysis/probe-counts.h"
#include "support/probe-file.h"

static struct image *file_of(struct buffer *notes, uint64_t address)
{
	struct image *image = probe_file(notes->bytes, notes->len, address);

	buffer_clear(notes);
	return image;
}

static struct buffer sample_notes(void)
{
	struct buffer notes = { 0 };

	probe_note_add(&notes, 0x300, 0, "app", "tick");
	probe_note_add(&notes, 0x100, 0, "app", "tick");
	probe_note_add(&notes, 0x100, 0, "app", "tick");
	probe_note_add(&notes, 0x200, 0x9000, "app", "a\033[2J\xff");
	return notes;
}

static void assert_sample(const struct probe_table *table)
{
	assert_null(table->problem);
	assert_int_equal(table->count, 3);
	for (size_t i = 0; i < table->count; i++) {
		assert_int_equal(table->sites[i].offset, 0x100 * (i + 1));
		assert_int_equal(table->sites[i].guarded, i == 1);
		assert_string_equal(table->sites[i].name,
				    i == 1 ? "app:a\\x1b[2J\\xff" : "app:tick");
	}
}

static void sites_are_sorted_unique_and_printable(void **state)
{
	struct buffer notes = sample_notes();
	CLEANUP(image_put) struct image *image = file_of(&notes, PROBE_FILE_ADDRESS);

	assert_sample(image_probes(image));
}

static void sites_move_with_a_prelinked_file(void **state)
{
	struct buffer notes = sample_notes();
	CLEANUP(image_put) struct image *image = file_of(&notes, 0x7100000000);

	assert_sample(image_probes(image));
}

static void notes_of_a_debug_file_count_and_survive_an_excerpt(void **state)
{
	CLEANUP(image_put) struct image *image = probe_file(NULL, 0, 0x7100000000);
	CLEANUP(image_put) struct image *excerpt = probe_file(NULL, 0, 0x7100000000);
	CLEANUP(buffer_clear) struct buffer notes = sample_notes(), names = { 0 };
	CLEANUP(ranges_clear) struct ranges code = { 0 };

	image_set_debug(image, file_of(&notes, PROBE_FILE_ADDRESS));
	assert_sample(image_probes(image));
	excerpt_functions(image, &(struct ranges){ 0 }, &code, &names);
	assert_true(excerpt_load_names(excerpt, names.bytes, names.len));
	assert_sample(image_probes(excerpt));
}

static void truncated_notes_keep_the_whole_ones_and_say_so(void **state)
{
	CLEANUP(buffer_clear) struct buffer notes = { 0 };
	size_t first;

	probe_note_add(&notes, 0x100, 0, "app", "tick");
	first = notes.len;
	probe_note_add(&notes, 0x200, 0, "app", "tock");
	for (size_t len = first + 1; len < notes.len; len++) {
		CLEANUP(image_put)
		struct image *image = probe_file(notes.bytes, len, PROBE_FILE_ADDRESS);

		assert_int_equal(image_probes(image)->count, 1);
		assert_non_null(strstr(image_probes(image)->problem, "malformed"));
	}
}

static void assert_problem(struct buffer *notes, size_t count, const char *words)
{
	CLEANUP(image_put) struct image *image = file_of(notes, PROBE_FILE_ADDRESS);

	assert_int_equal(image_probes(image)->count, count);
	assert_non_null(strstr(image_probes(image)->problem, words));
}

static void each_limit_is_named(void **state)
{
	struct buffer notes = { 0 };
	char name[LIMIT_PROBE_NAME] = "";

	probe_note_add(&notes, PROBE_FILE_CODE, 0, "app", "outside");
	assert_problem(&notes, 0, "malformed");
	probe_note_add(&notes, 0x100, 0, "app", memset(name, 'x', sizeof(name) - 1));
	assert_problem(&notes, 0, "255 bytes");
	for (size_t i = 0; i <= LIMIT_PROBE_SITES; i++)
		probe_note_add(&notes, 4 * i, 0, "app", "tick");
	assert_problem(&notes, LIMIT_PROBE_SITES, "65,536");
	memset(buffer_extend(&notes, LIMIT_PROBE_NOTES + 4), 0, LIMIT_PROBE_NOTES + 4);
	assert_problem(&notes, 0, "16 MiB");
}

static void a_name_may_omit_its_provider_and_use_dashes(void **state)
{
	const struct probe_site site = { .name = "app:frame__begin" };

	assert_true(probe_is_named(&site, "app:frame__begin"));
	assert_true(probe_is_named(&site, "frame-begin"));
	assert_false(probe_is_named(&site, "frame"));
	assert_false(probe_is_named(&site, "frame__begin_"));
	assert_false(probe_is_named(&site, "other:frame__begin"));
}

static struct image *file_with_far_site(void)
{
	struct buffer notes = sample_notes();

	probe_note_add(&notes, 0x10000, 0, "app", "far");
	return file_of(&notes, PROBE_FILE_ADDRESS);
}

static void a_block_counts_for_each_site_within_it(void **state)
{
	CLEANUP(image_put) struct image *image = file_with_far_site();
	const struct block_count blocks[] = {
		{ image, .offset = 0xf0, .size = 0x10, 4, .count = 1000 },
		{ image, .offset = 0xf0, .size = 0x14, 5, .count = 1 },
		{ image, .offset = 0x100, .size = 0x204, 0x81, .count = 10, .unseen = 5 },
		{ image, .offset = 0x10000 - 0x400, .size = 0x404, 0x101, .count = 3 },
		{ image, .offset = 0x104, .size = 8, 2, .count = 1000 },
		/* An interrupt came just before the site. */
		{ image, .offset = 0x300, .size = 1, 0, .count = 1000 },
	};
	CLEANUP(free) struct probe_count *rows = NULL;
	struct probe_counts counts;
	size_t count;

	probe_counts_init(&counts);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		counts.analysis.ops->block(&counts.analysis, &blocks[i]);
	rows = probe_counts_list(&counts, &count);
	assert_int_equal(count, 3);
	assert_int_equal(rows[2].hits, 3);
	assert_string_equal(rows[0].name, "app:tick");
	assert_int_equal(rows[0].hits, 21);
	assert_int_equal(rows[0].sites, 2);
	assert_true(rows[0].unseen == 10);
	assert_int_equal(rows[1].hits, 10);
	probe_counts_clear(&counts);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sites_are_sorted_unique_and_printable),
		cmocka_unit_test(sites_move_with_a_prelinked_file),
		cmocka_unit_test(notes_of_a_debug_file_count_and_survive_an_excerpt),
		cmocka_unit_test(truncated_notes_keep_the_whole_ones_and_say_so),
		cmocka_unit_test(each_limit_is_named),
		cmocka_unit_test(a_name_may_omit_its_provider_and_use_dashes),
		cmocka_unit_test(a_block_counts_for_each_site_within_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
