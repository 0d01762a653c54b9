// SPDX-License-Identifier: MIT
#include "support/unit.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "storage/store.h"
#include "support/sample.h"
#include "support/scratch.h"

/* Of trace on each of two CPUs, so that a snapshot takes between 0.8 and 1 MiB. */
#define SIZE (400 * KIB)

static unsigned int removed;

static size_t count_matches(const char *pattern)
{
	CLEANUP(free) char *inside = xasprintf("state/snapshots/%s", pattern);
	glob_t found = { 0 };
	size_t count;

	glob(scratch_path(inside), 0, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

static void count_removed(void *context, const char *path)
{
	assert_int_not_equal(access(path, F_OK), 0);
	removed++;
}

static int start_empty(void **state)
{
	file_remove_tree(scratch_path("state"));
	removed = 0;
	return 0;
}

/* Snapshots of one @seed are alike.  @change may be NULL. */
static int save_changed(uint64_t seed, uint64_t quota, const char *label,
			void (*change)(struct image *image))
{
	CLEANUP(free) char *dir = xstrdup(scratch_path("state"));
	CLEANUP(free) char *path = NULL;
	uint64_t written, read;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(seed, SIZE, &written);
	bool exact;
	int err;

	if (change)
		sample_each_image(slice, change);
	err = store_save(&(struct store){ dir, quota, count_removed }, slice, label, &path);
	if (!err) {
		assert_succeeds(sample_read(path, &read, &exact));
		assert_true(exact && read == written);
	}
	return err;
}

static int save(uint64_t seed, uint64_t quota, const char *label)
{
	return save_changed(seed, quota, label, NULL);
}

/* The status of the first file that matches. */
static struct stat status_of(const char *pattern)
{
	CLEANUP(free) char *inside = xasprintf("state/snapshots/%s", pattern);
	struct stat st;
	glob_t found;

	assert_int_equal(glob(scratch_path(inside), 0, NULL, &found), 0);
	assert_int_equal(stat(found.gl_pathv[0], &st), 0);
	globfree(&found);
	return st;
}

static void quota_removes_only_the_oldest_automatic_snapshots(void **state)
{
	assert_succeeds(save(1, GIB, NULL));
	for (int i = 2; i <= 6; i++)
		assert_succeeds(save(i, 3 * MIB, "watch-../x"));
	assert_int_equal(count_matches("0001-*"), 1);
	assert_int_equal(count_matches("000[23]-*"), 0);
	assert_int_equal(count_matches("000[456]-*-auto-watch-___x"), 3);
	assert_int_equal(removed, 2);
}

static void users_snapshots_neither_evict_nor_block_automatic_ones(void **state)
{
	assert_succeeds(save(1, 2 * MIB, "crash"));
	for (int i = 2; i <= 4; i++)
		assert_succeeds(save(i, 2 * MIB, NULL));
	assert_succeeds(save(5, 2 * MIB, "crash"));
	assert_int_equal(count_matches("*-auto-crash"), 2);
	assert_int_equal(count_matches("*"), 5);
	assert_int_equal(removed, 0);
}

static void snapshot_beyond_the_quota_writes_and_removes_nothing(void **state)
{
	struct stat before, after;

	assert_succeeds(save(1, GIB, "crash"));
	before = status_of("");
	assert_fails(save(2, SIZE, "crash"), "larger than snapshot.quota");
	after = status_of("");
	assert_memory_equal(&before.st_mtim, &after.st_mtim, sizeof(before.st_mtim));
	assert_int_equal(count_matches("*"), 1);
}

static void shared_files_count_once_and_outlast_their_first_snapshot(void **state)
{
	uint64_t read;
	glob_t found;
	bool exact;

	for (int i = 0; i < 4; i++)
		assert_succeeds(save(1, 3 * MIB / 2, "crash"));
	assert_int_equal(removed, 0);
	assert_int_equal(status_of("0004-*/trace-0.bin").st_nlink, 4);
	assert_int_equal(status_of("0004-*/image-0-*").st_nlink, 4);
	assert_int_equal(status_of("0004-*/chunks.jsonl").st_nlink, 1);

	/* Each of them has to go before the shared bytes do. */
	assert_succeeds(save(2, 3 * MIB / 2, "crash"));
	assert_int_equal(removed, 4);

	assert_succeeds(save(2, GIB, NULL));
	assert_succeeds(save(3, 3 * MIB / 2, "crash"));
	assert_int_equal(removed, 5);
	assert_int_equal(glob(scratch_path("state/snapshots/0006-*"), 0, NULL, &found), 0);
	assert_succeeds(sample_read(found.gl_pathv[0], &read, &exact));
	assert_true(exact);
	globfree(&found);
}

static void make_private(struct image *image)
{
	image_set_readers(image, READERS_ROOT);
}

static void damaged_or_differently_protected_files_are_not_shared(void **state)
{
	CLEANUP(close) int fd = -1;
	glob_t found;

	assert_succeeds(save(1, GIB, NULL));
	assert_int_equal(glob(scratch_path("state/snapshots/*/trace-0.bin"), 0, NULL, &found), 0);
	fd = open(found.gl_pathv[0], O_WRONLY);
	globfree(&found);
	assert_int_equal(pwrite(fd, "damage", 6, SIZE), 6);
	assert_succeeds(save_changed(1, GIB, NULL, make_private));
	assert_int_equal(status_of("0002-*/trace-0.bin").st_nlink, 1);
	assert_int_equal(status_of("0002-*/image-0-*").st_nlink, 1);

	assert_succeeds(save_changed(1, GIB, NULL, make_private));
	assert_int_equal(status_of("0003-*/image-0-*").st_nlink, 2);
	assert_int_equal(status_of("0003-*/image-0-*").st_mode & 0777, 0600);
}

static void recording_shares_files_too(void **state)
{
	CLEANUP(free) char *state_dir = xstrdup(scratch_path("state"));
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	uint64_t written, read;
	CLEANUP(history_slice_free) struct history_slice *slice = sample_slice(1, SIZE, &written);
	bool exact;

	assert_succeeds(save(1, GIB, NULL));
	assert_succeeds(store_create(&(struct store){ state_dir, MIB }, NULL, false, &dir));
	assert_int_equal(dir->reserved, MIB);
	assert_succeeds(history_slice_write(slice, &dir->out));
	store_share_files(dir);
	assert_succeeds(atomic_dir_commit(dir));
	assert_int_equal(status_of("0002-*/image-0-*").st_nlink, 2);
	assert_succeeds(sample_read(dir->path, &read, &exact));
	assert_true(exact && read == written);
}

static uint64_t reserved_room(void)
{
	CLEANUP(free) char *state_dir = xstrdup(scratch_path("state"));
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;

	assert_succeeds(store_create(&(struct store){ state_dir, 3 * MIB }, NULL, false, &dir));
	return dir->reserved;
}

static void files_that_a_user_shares_are_not_room_for_automatic_snapshots(void **state)
{
	assert_succeeds(save(1, 3 * MIB, "crash"));
	assert_in_range(reserved_room(), 2 * MIB, 3 * MIB - 2 * SIZE);
	assert_succeeds(save(1, 3 * MIB, NULL));
	assert_in_range(reserved_room(), 3 * MIB - SIZE / 4, 3 * MIB);
}

#define STORE_TEST(test) cmocka_unit_test_setup(test, start_empty)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(quota_removes_only_the_oldest_automatic_snapshots),
		STORE_TEST(users_snapshots_neither_evict_nor_block_automatic_ones),
		STORE_TEST(snapshot_beyond_the_quota_writes_and_removes_nothing),
		STORE_TEST(shared_files_count_once_and_outlast_their_first_snapshot),
		STORE_TEST(damaged_or_differently_protected_files_are_not_shared),
		STORE_TEST(recording_shares_files_too),
		STORE_TEST(files_that_a_user_shares_are_not_room_for_automatic_snapshots),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
