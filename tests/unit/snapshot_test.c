// SPDX-License-Identifier: MIT
#include "support/unit.h"

#include <elf.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/json.h"
#include "storage/snapshot/internal.h"
#include "support/elf-builder.h"
#include "support/etm-builder.h"
#include "support/sample.h"
#include "support/scheduler.h"
#include "support/scratch.h"

#define SIZE (8 * KIB)

static size_t count_matches(const char *pattern)
{
	glob_t found = { 0 };
	size_t count;

	glob(scratch_path(pattern), 0, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

static char *slurp(const char *path, size_t *len)
{
	CLEANUP(close) int fd = open(path, O_RDONLY);
	char *bytes = NULL;

	assert_succeeds(file_read_whole(fd, path, GIB, &bytes, len));
	return bytes;
}

static void snapshot_reads_back_as_written(void **state)
{
	uint64_t written, read;
	bool exact;

	assert_succeeds(sample_write(scratch_path("whole"), 1, SIZE, &written));
	assert_succeeds(sample_read(scratch_path("whole"), &read, &exact));
	assert_true(exact && written > 10000);
	assert_int_equal(read, written);
	assert_fails(sample_write(scratch_path("whole"), 1, SIZE, &written), "never overwrites");
	assert_int_equal(count_matches(".whole*"), 0);
}

static void assert_same_batch(const struct sched_batch *a, const struct sched_batch *b)
{
	assert_true(a->cpu == b->cpu && a->running == b->running && a->count == b->count);
	assert_true(a->start_ns == b->start_ns && a->end_ns == b->end_ns);
	for (size_t i = 0; i < a->count; i++) {
		const struct sched_event *x = &a->events[i], *y = &b->events[i];

		assert_true(x->time_ns == y->time_ns && x->site == y->site && x->tid == y->tid);
		assert_true(x->other == y->other && x->number == y->number && x->kind == y->kind);
		assert_true(x->state == y->state && x->priority == y->priority);
		assert_int_equal(x->other_priority, y->other_priority);
	}
}

static void scheduling_records_read_back_before_their_chunks(void **state)
{
	uint64_t instructions, events = 0, end_ns[SCHEDULER_CPUS];
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(1, SIZE, &instructions);
	CLEANUP(input_close) struct input *input = NULL;
	struct record_list batches = { 0 };
	struct record record;
	struct stat st;

	sample_add_cycles(slice, 3000);
	for (size_t i = 0; i < slice->records.count; i++) {
		struct record *r = &slice->records.records[i];

		if (r->kind == RECORD_TRACE && r->chunk->len)
			r->chunk->end_ns = 100;
		if (r->kind != RECORD_SCHED)
			continue;
		r->sched->running = (int32_t)i - 20;
		for (size_t e = 0; e < r->sched->count; e++, events++)
			r->sched->events[e].other_priority = (uint8_t)e;
		record_list_add(&batches, r);
	}
	assert_true(batches.count > 800);
	assert_succeeds(sample_save(scratch_path("cycles"), slice));
	assert_succeeds(input_open(scratch_path("cycles"), NULL, &input));
	for (int pass = 0; pass < 2; pass++) {
		size_t next = 0;

		memset(end_ns, 0, sizeof(end_ns));
		for (; input_read(input, &record) > 0; record_put(&record)) {
			if (record.kind == RECORD_SCHED && next++ < batches.count) {
				assert_same_batch(record.sched, batches.records[next - 1].sched);
				end_ns[record.sched->cpu] = record.sched->end_ns;
			}
			for (int cpu = 0; record.kind == RECORD_TRACE && cpu < SCHEDULER_CPUS;
			     cpu++)
				assert_true(record.chunk->len ||
					    end_ns[cpu] >= record.chunk->end_ns);
		}
		assert_int_equal(next, batches.count);
		assert_succeeds(input_rewind(input));
	}
	assert_int_equal(stat(scratch_path("cycles/sched.bin"), &st), 0);
	assert_in_range(st.st_size, 64 * KIB, events * sizeof(struct sched_event) / 2);
	record_list_clear(&batches);
}

static size_t damage(uint8_t *bytes, size_t len, uint64_t *seed)
{
	switch (pick(seed, 4)) {
	case 0:
		return pick(seed, len);
	case 1:
		bytes[len] = 'x';
		return len + 1;
	default:
		bytes[pick(seed, len)] ^= 1 << pick(seed, 8);
		return len;
	}
}

/* An editor may change the spacing and case of a text file; what it says may not change. */
static void damaged_snapshot_is_never_exact(void **state)
{
	uint64_t written, read, seed = 3;
	CLEANUP(history_slice_free) struct history_slice *slice = sample_slice(2, SIZE, &written);
	glob_t files;
	bool exact;

	sample_add_cycles(slice, 20);
	sample_each_image(slice, sample_vary_image);
	assert_succeeds(sample_save(scratch_path("damaged"), slice));
	assert_succeeds(sample_read(scratch_path("damaged"), &read, &exact));
	assert_true(exact);
	assert_int_equal(glob(scratch_path("damaged/*"), 0, NULL, &files), 0);
	for (int i = 0; i < 1000; i++) {
		const char *path = files.gl_pathv[i % files.gl_pathc];
		CLEANUP(free) char *name = xasprintf("damaged/%s", strrchr(path, '/') + 1);
		bool text = strstr(name, ".ini") || strstr(name, ".json");
		size_t len;
		CLEANUP(free) char *good = slurp(path, &len);
		CLEANUP(free) char *bad = slurp(path, &len);

		scratch_write(name, bad, damage((uint8_t *)bad, len, &seed));
		if (i < (int)files.gl_pathc)
			unlink(path);
		sample_read(scratch_path("damaged"), &read, &exact);
		assert_true(!exact || (text && i >= (int)files.gl_pathc && read == written));
		scratch_write(name, good, len);
	}
	globfree(&files);
}

static void a_newer_format_names_both_versions(void **state)
{
	const char *text = "{\"format\": 3}";
	uint64_t read;
	bool exact;

	mkdir(scratch_path("newer"), 0700);
	scratch_write("newer/csmon.json", text, strlen(text));
	assert_fails(sample_read(scratch_path("newer"), &read, &exact), "format 3");
	assert_contains(failure(), "up to format 2");
}

static void snapshot_refuses_outside_links_and_fifos(void **state)
{
	uint64_t written, read;
	bool exact;

	assert_succeeds(sample_write(scratch_path("linked"), 1, SIZE, &written));
	assert_int_equal(rename(scratch_path("linked/trace-0.bin"), scratch_path("outside")), 0);
	assert_int_equal(symlink("../outside", scratch_path("linked/trace-0.bin")), 0);
	assert_fails(sample_read(scratch_path("linked"), &read, &exact), "leads outside");

	unlink(scratch_path("linked/trace-0.bin"));
	assert_int_equal(mkfifo(scratch_path("linked/trace-0.bin"), 0600), 0);
	assert_fails(sample_read(scratch_path("linked"), &read, &exact), "not a regular file");
}

/* Gives every text file of the snapshot a BOM, this line end, and an empty line at its end. */
static void save_again(const char *pattern, const char *line_end)
{
	glob_t files;

	assert_int_equal(glob(scratch_path(pattern), GLOB_BRACE, NULL, &files), 0);
	assert_true(files.gl_pathc >= 8);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		size_t len;
		CLEANUP(free) char *text = slurp(files.gl_pathv[i], &len);
		CLEANUP(fclose) FILE *out = fopen(files.gl_pathv[i], "w");

		fputs("\xef\xbb\xbf", out);
		for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
			fprintf(out, "%s%s", line, line_end);
	}
	globfree(&files);
}

static size_t count_records(const char *path)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct record record;
	size_t count = 0;

	assert_succeeds(input_open(path, NULL, &input));
	for (; input_read(input, &record) > 0; count++)
		record_put(&record);
	return count;
}

static void snapshot_saved_by_an_editor_reads_the_same(void **state)
{
	static const char *const line_ends[] = { "\r\n", "\r", " \n", "\r\r\n" };

	for (size_t i = 0; i < ARRAY_SIZE(line_ends); i++) {
		uint64_t written, read;
		size_t records;
		bool exact;

		assert_succeeds(sample_write(scratch_path("edited"), 1, SIZE, &written));
		records = count_records(scratch_path("edited"));
		save_again("edited/*.{ini,json,jsonl}", line_ends[i]);
		assert_succeeds(sample_read(scratch_path("edited"), &read, &exact));
		assert_true(exact && read == written);
		assert_int_equal(count_records(scratch_path("edited")), records);
		file_remove_tree(scratch_path("edited"));
	}
}

static void excerpts_decode_as_their_files_do(void **state)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		uint64_t written, read;
		CLEANUP(history_slice_free)
		struct history_slice *slice = sample_slice(seed, 16 * seed * seed, &written);
		bool exact;

		sample_each_image(slice, image_set_partial);
		assert_succeeds(sample_save(scratch_path("excerpt"), slice));
		assert_true(count_matches("excerpt/image-*.parts") > 0);
		assert_succeeds(sample_read(scratch_path("excerpt"), &read, &exact));
		assert_true(exact && read == written);
		file_remove_tree(scratch_path("excerpt"));
	}
}

/* Its code is read from the snapshot's file, and the rest from a copy. */
static void large_part_reads_back_byte_for_byte(void **state)
{
	CLEANUP(free) uint32_t *code = xcalloc(MIB, 1);
	CLEANUP(free) char *dir = xstrdup(scratch_path(""));
	CLEANUP(buffer_clear) struct buffer packed = { 0 };
	CLEANUP(json_decref) json_t *described = NULL;
	CLEANUP(image_put) struct image *image = NULL;
	uint8_t got[5003];
	struct bytes elf;

	for (uint32_t i = 0; i < MIB / sizeof(*code); i++)
		code[i] = i * 2654435761u;
	elf = build_elf(&(struct elf_plan){ ET_EXEC, 0x400000, .code = code, .size = MIB });
	buffer_add(&packed, (uint64_t[]){ 0, htole64(elf.len) }, 2 * sizeof(uint64_t));
	buffer_add(&packed, elf.data, elf.len);
	scratch_write("large.parts", packed.bytes, packed.len);
	described = json_pack("{ss sI sI sI}", "name", "large.parts", "size",
			      (json_int_t)packed.len, "crc32",
			      (json_int_t)checksum(0, packed.bytes, packed.len), "whole_size",
			      (json_int_t)elf.len);
	assert_succeeds(stored_file_open(&(struct snapshot_reader){ .dir = dir }, described,
					 "large", &image));
	for (size_t at = 0; at < elf.len; at += sizeof(got)) {
		size_t len = MIN(sizeof(got), elf.len - at);

		assert_int_equal(image_read(image, at, got, sizeof(got)), len);
		assert_memory_equal(got, elf.data + at, len);
	}
	free(elf.data);
}

static void make_private(struct image *image)
{
	image_set_readers(image, READERS_ROOT);
}

static void private_files_are_for_their_owner_and_leave_no_checksum(void **state)
{
	uint64_t written, read;
	CLEANUP(history_slice_free) struct history_slice *slice = sample_slice(1, SIZE, &written);
	CLEANUP(json_decref) json_t *manifest = NULL;
	json_t *image;
	glob_t files;
	size_t i;
	bool exact;

	sample_each_image(slice, make_private);
	assert_succeeds(sample_save(scratch_path("private"), slice));
	assert_succeeds(sample_read(scratch_path("private"), &read, &exact));
	assert_true(exact && read == written);
	manifest = json_load_file(scratch_path("private/csmon.json"), 0, NULL);
	json_array_foreach(json_object_get(manifest, "images"), i, image)
		assert_null(json_object_get(json_object_get(image, "file"), "crc32"));

	/* A copy by someone who could not read them is not damaged, and not exact. */
	assert_int_equal(glob(scratch_path("private/image-*"), 0, NULL, &files), 0);
	for (i = 0; i < files.gl_pathc; i++) {
		struct stat st;

		assert_true(!stat(files.gl_pathv[i], &st) && (st.st_mode & 0777) == 0600);
		unlink(files.gl_pathv[i]);
	}
	globfree(&files);
	assert_succeeds(sample_read(scratch_path("private"), &read, &exact));
	assert_true(!exact && !read);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(snapshot_reads_back_as_written),
		cmocka_unit_test(scheduling_records_read_back_before_their_chunks),
		cmocka_unit_test(damaged_snapshot_is_never_exact),
		cmocka_unit_test(a_newer_format_names_both_versions),
		cmocka_unit_test(snapshot_refuses_outside_links_and_fifos),
		cmocka_unit_test(snapshot_saved_by_an_editor_reads_the_same),
		cmocka_unit_test(excerpts_decode_as_their_files_do),
		cmocka_unit_test(large_part_reads_back_byte_for_byte),
		cmocka_unit_test(private_files_are_for_their_owner_and_leave_no_checksum),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
