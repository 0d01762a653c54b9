// SPDX-License-Identifier: MIT
/* Snapshots on a disk that fills, and in a directory that others use too. */
#include "support/unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "util/file.h"
#include "support/sample.h"
#include "support/scratch.h"

#define TRACE_SIZE (192 * KIB)
#define PIECE (16 * KIB)
#define DISK_SIZES 12
#define SAVED_AT 1700000000

/* A directory on a disk of @capacity bytes. */
struct small_disk {
	struct dir_writer out;
	struct atomic_dir *dir;
	uint64_t capacity, used;
};

/*
 * The clock stands still.  A manifest's checksum covers the time and is written in decimal, so the
 * same snapshot can be a byte shorter a second later.
 */
time_t time(time_t *now)
{
	if (now)
		*now = SAVED_AT;
	return SAVED_AT;
}

static uint64_t size_of(const struct atomic_dir *dir, const char *name)
{
	struct stat st;

	return fstatat(dir->dir, name, &st, 0) ? 0 : st.st_size;
}

static int small_append(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	struct small_disk *disk = container_of(out, struct small_disk, out);

	if (disk->used + len > disk->capacity)
		return fail(ENOSPC, "the disk is full");
	disk->used += len;
	return disk->dir->out.append(&disk->dir->out, name, bytes, len);
}

static int small_truncate(struct dir_writer *out, const char *name, uint64_t size)
{
	struct small_disk *disk = container_of(out, struct small_disk, out);

	assert_true(size <= size_of(disk->dir, name));
	disk->used -= size_of(disk->dir, name) - size;
	return disk->dir->out.truncate(&disk->dir->out, name, size);
}

/* In small chunks, with a scheduling record before each for as long as there are any. */
static int add_records(struct snapshot_writer *writer, const struct record_list *trace,
		       const struct record_list *sched)
{
	size_t next = 0;
	int err = 0;

	for (size_t i = 0; !err && i < trace->count; i++) {
		const struct chunk *whole = record_chunk(&trace->records[i]);

		for (size_t at = 0; !err && whole && at < whole->len; at += PIECE) {
			CLEANUP(record_put)
			struct record piece =
				record_of_chunk(chunk_new(MIN(PIECE, whole->len - at)));

			memcpy(piece.chunk->data, whole->data + at, piece.chunk->len);
			if (next < sched->count)
				err = snapshot_add(writer, &sched->records[next++]);
			err = err ?: snapshot_add(writer, &piece);
		}
		if (!whole)
			err = snapshot_add(writer, &trace->records[i]);
	}
	return err;
}

static int record_on(struct small_disk *disk, const char *path, const struct history_slice *slice,
		     const struct record_list *sched)
{
	CLEANUP(snapshot_writer_free) struct snapshot_writer *writer = NULL;
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;

	assert_succeeds(atomic_dir_create(path, &dir));
	disk->out = (struct dir_writer){ .append = small_append, .truncate = small_truncate };
	disk->dir = dir;
	assert_succeeds(snapshot_begin(&disk->out, &slice->config, slice->spaces, false, &writer));
	snapshot_keep_what_fits(writer);
	add_records(writer, &slice->records, sched);
	return snapshot_finish(writer, &slice->trigger, &slice->quality) ?: atomic_dir_commit(dir);
}

static struct record_list sample_sched(void)
{
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(1, KIB, &instructions);
	struct record_list sched = { 0 };

	sample_add_cycles(slice, 100);
	for (size_t i = 0; i < slice->records.count; i++) {
		if (slice->records.records[i].kind == RECORD_SCHED)
			record_list_add(&sched, &slice->records.records[i]);
	}
	return sched;
}

static void a_full_disk_keeps_a_sound_start_of_the_trace(void **state)
{
	uint64_t all, read, before = 0, tail;
	CLEANUP(history_slice_free) struct history_slice *slice = sample_slice(1, TRACE_SIZE, &all);
	struct small_disk roomy = { .capacity = GIB };
	struct record_list sched = sample_sched();
	CLEANUP(input_close) struct input *whole = NULL;
	bool exact;

	assert_succeeds(record_on(&roomy, scratch_path("roomy"), slice, &sched));
	assert_succeeds(sample_read(scratch_path("roomy"), &read, &exact));
	assert_true(exact && read == all);
	assert_succeeds(input_open(scratch_path("roomy"), NULL, &whole));
	tail = roomy.used - whole->size;

	/* The last one fails only in the manifest's last byte. */
	for (uint64_t i = 1; i <= DISK_SIZES; i++) {
		struct small_disk disk = { .capacity = tail + whole->size * i / DISK_SIZES - 1 };
		CLEANUP(free) char *path = xasprintf("%s-%d", scratch_path("cut"), (int)i);
		CLEANUP(input_close) struct input *input = NULL;

		if (disk.capacity < tail + 96 * KIB)
			continue;
		assert_succeeds(record_on(&disk, path, slice, &sched));
		assert_succeeds(sample_read(path, &read, &exact));
		assert_true(!exact && read && read >= before && read < all);
		assert_true(disk.used + 96 * KIB > disk.capacity);
		assert_succeeds(input_open(path, NULL, &input));
		assert_contains(input->quality.warnings[0], "cut short: the disk is full");
		before = read;
	}
	assert_true(before > all / 2);
	assert_fails(record_on(&(struct small_disk){ .capacity = tail }, scratch_path("none"),
			       slice, &sched),
		     "the disk is full");
	assert_int_equal(access(scratch_path("none"), F_OK), -1);
	record_list_clear(&sched);
}

static void an_append_that_fails_adds_nothing(void **state)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	struct rlimit old;
	int err;

	assert_succeeds(atomic_dir_create(scratch_path("limited"), &dir));
	assert_succeeds(dir->out.append(&dir->out, "file", "123", 3));
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &old);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 5, old.rlim_max });
	err = dir->out.append(&dir->out, "file", "456", 3);
	setrlimit(RLIMIT_FSIZE, &old);
	assert_int_equal(err, -EFBIG);
	dir->keep_free = UINT64_MAX / 2;
	assert_fails(dir->out.append(&dir->out, "file", "4", 1), "No space left");
	assert_int_equal(size_of(dir, "file"), 3);
}

static void remains_go_but_not_a_live_writer_or_a_strangers_directory(void **state)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *live = NULL;
	CLEANUP(atomic_dir_free) struct atomic_dir *next = NULL;

	assert_succeeds(atomic_dir_create(scratch_path("live"), &live));
	assert_succeeds(live->out.append(&live->out, "trace-0.bin", "x", 1));
	assert_int_equal(mkdir(scratch_path(".dead.partial-abcdef"), 0700), 0);
	scratch_write(".dead.partial-abcdef/trace-0.bin", "x", 1);
	assert_int_equal(mkdir(scratch_path(".notes.partial-abcdef"), 0700), 0);
	scratch_write(".notes.partial-abcdef/thesis", "x", 1);
	assert_int_equal(mkdir(scratch_path("kept"), 0700), 0);
	scratch_write("kept/trace-0.bin", "x", 1);
	assert_int_equal(symlink("kept", scratch_path(".link.partial-abcdef")), 0);

	assert_succeeds(atomic_dir_create(scratch_path("next"), &next));
	assert_int_equal(access(scratch_path(".dead.partial-abcdef"), F_OK), -1);
	assert_int_equal(access(scratch_path(".notes.partial-abcdef/thesis"), F_OK), 0);
	assert_int_equal(access(scratch_path("kept/trace-0.bin"), F_OK), 0);
	assert_int_equal(size_of(live, "trace-0.bin"), 1);
}

static void a_link_in_place_of_the_unfinished_directory_is_not_followed(void **state)
{
	struct atomic_dir *dir = NULL;

	assert_int_equal(mkdir(scratch_path("other"), 0700), 0);
	scratch_write("other/file", "x", 1);
	assert_succeeds(atomic_dir_create(scratch_path("swapped"), &dir));
	assert_int_equal(rename(dir->aside, scratch_path("moved")), 0);
	assert_int_equal(symlink("other", dir->aside), 0);

	assert_succeeds(dir->out.append(&dir->out, "new", "x", 1));
	assert_fails(atomic_dir_commit(dir), "has replaced");
	atomic_dir_free(dir);
	assert_int_equal(access(scratch_path("other/file"), F_OK), 0);
	assert_int_equal(access(scratch_path("other/new"), F_OK), -1);
	assert_int_equal(access(scratch_path("swapped"), F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_disk_keeps_a_sound_start_of_the_trace),
		cmocka_unit_test(an_append_that_fails_adds_nothing),
		cmocka_unit_test(remains_go_but_not_a_live_writer_or_a_strangers_directory),
		cmocka_unit_test(a_link_in_place_of_the_unfinished_directory_is_not_followed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
