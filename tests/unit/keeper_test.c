// SPDX-License-Identifier: MIT
/* Files that are touched, overwritten, deleted and closed under the images of running code. */
#include "support/unit.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/backing/backing.h"
#include "symbols/symbols.h"
#include "capture/sideband/image-cache.h"
#include "capture/sideband/keeper.h"
#include "support/scratch.h"

#define PAGES 300 /* more than is copied in one step */
#define SIZE ((size_t)PAGES * IMAGE_PAGE)
#define LAST_PAGE (SIZE - IMAGE_PAGE)

/* Waits, for much longer than it takes. */
#define assert_soon(condition) \
	do { \
		for (int i_ = 0; i_ < 6000 && !(condition); i_++) \
			usleep(10000); \
		assert_true(condition); \
	} while (0)

static const struct timespec fixed_times[2] = { { 1 }, { 1 } };

/* Writes in place, and sets the time as `cp -p` of a reproducible build does. */
static const char *write_file(const char *name, char byte, size_t size)
{
	CLEANUP(free) char *bytes = memset(xcalloc(size, 1), byte, size);
	CLEANUP(close) int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_NONBLOCK, 0600);

	assert_int_equal(file_write(fd, bytes, size), 0);
	assert_int_equal(futimens(fd, fixed_times), 0);
	return scratch_path(name);
}

static struct image *open_aged(const char *path)
{
	struct image *image;

	usleep(30000); /* past the tick in which it was written */
	assert_succeeds(image_open(path, path, &image));
	return image;
}

static struct image *backed(const char *path)
{
	struct image *image = open_aged(path);
	struct stat st;

	backing_attach(image, &st);
	return image;
}

static struct image *kept(const char *path)
{
	struct image *image = open_aged(path);
	struct stat st;

	keeper_add(image, true, &st);
	return image;
}

/* -1 if there is none. */
static int byte_at(struct image *image, uint64_t offset)
{
	size_t avail;
	const uint8_t *bytes = image_bytes(image, offset, &avail);

	return bytes ? *bytes : -1;
}

/* A copy of this program, with a hole after it up to @size. */
static const char *copy_program(const char *name, uint64_t size)
{
	CLEANUP(close) int fd = open("/proc/self/exe", O_RDONLY);
	CLEANUP(free) char *bytes = NULL;
	const char *path;
	size_t len;

	assert_succeeds(file_read_whole(fd, "this program", GIB, &bytes, &len));
	path = scratch_write(name, bytes, len);
	assert_int_equal(truncate(path, (off_t)MAX(size, len)), 0);
	return path;
}

static bool is_open(const char *name)
{
	for (int fd = 0; fd < 256; fd++) {
		CLEANUP(free) char *link = xasprintf("/proc/self/fd/%d", fd);
		char path[PATH_MAX] = "";

		if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, scratch_path(name)))
			return true;
	}
	return false;
}

static void assert_has_main(struct image *image)
{
	size_t count;
	struct symbol *symbols = image_symbols(image, &count);

	while (count && strcmp(symbol_name(image, symbols), "main") != 0)
		symbols++, count--;
	assert_int_not_equal(count, 0);
	assert_int_not_equal(byte_at(image, symbols->start), -1);
}

static void other_bytes_with_the_same_size_and_time_are_never_read(void **state)
{
	CLEANUP(image_put) struct image *image = backed(write_file("twin", 'a', SIZE));
	char found[2 * IMAGE_PAGE];

	assert_true(backing_copy(image, 0, 1));
	write_file("twin", 'b', SIZE);
	assert_int_equal(byte_at(image, LAST_PAGE), -1);
	assert_int_equal(byte_at(image, 0), 'a');
	assert_int_equal(image_read(image, 0, found, sizeof(found)), sizeof(found));
	assert_int_equal(found[IMAGE_PAGE - 1], 'a');
	assert_int_equal(found[IMAGE_PAGE], 0);
}

static void a_touched_file_with_a_build_id_is_still_read(void **state)
{
	CLEANUP(image_put) struct image *image = backed(copy_program("touched", 0));

	assert_int_equal(utimensat(AT_FDCWD, scratch_path("touched"), fixed_times, 0), 0);
	assert_has_main(image);
	assert_int_equal(image_backing(image)->state, FILE_OPEN);
}

static void a_file_that_an_upgrade_has_replaced_is_still_read(void **state)
{
	CLEANUP(image_put) struct image *image = backed(write_file("old", 'a', SIZE));

	assert_int_equal(rename(write_file("new", 'b', SIZE), scratch_path("old")), 0);
	assert_int_equal(byte_at(image, LAST_PAGE), 'a');
}

static void a_closed_file_is_opened_again_only_if_it_is_the_same(void **state)
{
	CLEANUP(image_put) struct image *image = backed(write_file("closed", 'a', SIZE));

	assert_true(backing_close(image));
	assert_false(is_open("closed"));
	assert_int_equal(byte_at(image, 0), 'a');
	assert_true(backing_close(image));
	assert_int_equal(unlink(scratch_path("closed")), 0);
	write_file("closed", 'b', SIZE);
	assert_int_equal(byte_at(image, LAST_PAGE), -1);
}

static void a_huge_program_keeps_its_code_and_names_in_a_small_copy(void **state)
{
	CLEANUP(image_put) struct image *image = kept(copy_program("huge", 1100 * MIB));

	assert_soon(LOAD(image_backing(image)->complete));
	assert_in_range(image_backing(image)->copied, 1, 64 * MIB);
	write_file("huge", 'b', SIZE);
	assert_int_equal(truncate(scratch_path("huge"), 0), 0);
	assert_has_main(image);
}

static void a_file_stays_open_only_while_it_is_mapped(void **state)
{
	CLEANUP(image_put) struct image *gone = kept(write_file("gone", 'a', SIZE));
	CLEANUP(image_put) struct image *running = kept(write_file("running", 'b', SIZE));
	uint64_t now = now_ns();

	assert_int_equal(unlink(scratch_path("gone")), 0);
	keeper_mark(running, now);
	keeper_marked_all(now);
	assert_soon(!is_open("gone"));
	assert_true(is_open("running"));
	assert_int_equal(byte_at(gone, LAST_PAGE), 'a');
}

static void the_copy_of_an_older_file_makes_way_within_the_limit(void **state)
{
	CLEANUP(image_put) struct image *older = kept(write_file("older", 'a', SIZE));
	CLEANUP(image_put) struct image *newer = NULL;

	assert_soon(LOAD(image_backing(older)->complete));
	keeper_set_limit(3 * SIZE);
	sleep(1);
	newer = kept(write_file("newer", 'b', SIZE));
	assert_soon(LOAD(image_backing(newer)->complete));
	assert_int_equal(LOAD(image_backing(older)->copied), 0);
	assert_int_equal(byte_at(older, LAST_PAGE), 'a');
	keeper_set_limit(128 * MIB);
}

static void a_file_that_changed_between_mapping_and_opening_is_refused(void **state)
{
	CLEANUP(record_put) struct record mmap = { RECORD_MMAP, INT32_MAX, .time_ns = now_ns() };
	struct image_cache cache = { 0 };
	uint64_t before_ns = mmap.time_ns;
	struct mapping late, prompt;
	struct stat st;

	usleep(30000);
	mmap.file = mapped_file_new(copy_program("late", 0));
	assert_int_equal(utimensat(AT_FDCWD, mmap.file->path, fixed_times, 0), 0);
	assert_int_equal(stat(mmap.file->path, &st), 0);
	mmap.file->device = st.st_dev;
	mmap.file->inode = st.st_ino;
	late = image_cache_mapping(&cache, &mmap);
	assert_string_equal(image_why_absent(late.image),
			    "its file was changed before it could be read");
	usleep(30000);
	mmap.time_ns = now_ns();
	prompt = image_cache_mapping(&cache, &mmap);
	assert_has_main(prompt.image);
	/* An image that is cached by now does not vouch for an earlier mapping. */
	mmap.time_ns = before_ns;
	image_put(late.image);
	late = image_cache_mapping(&cache, &mmap);
	assert_non_null(image_why_absent(late.image));
	image_put(late.image);
	image_put(prompt.image);
	image_cache_clear(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_bytes_with_the_same_size_and_time_are_never_read),
		cmocka_unit_test(a_touched_file_with_a_build_id_is_still_read),
		cmocka_unit_test(a_file_that_an_upgrade_has_replaced_is_still_read),
		cmocka_unit_test(a_closed_file_is_opened_again_only_if_it_is_the_same),
		cmocka_unit_test(a_huge_program_keeps_its_code_and_names_in_a_small_copy),
		cmocka_unit_test(a_file_stays_open_only_while_it_is_mapped),
		cmocka_unit_test(the_copy_of_an_older_file_makes_way_within_the_limit),
		cmocka_unit_test(a_file_that_changed_between_mapping_and_opening_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
