// SPDX-License-Identifier: MIT
/* The live side-band of a process that changes its code: this one, with a copy of its own file. */
#include "support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/backing/backing.h"
#include "symbols/symbols.h"
#include "capture/sideband/inspect.h"
#include "capture/sideband/sideband.h"
#include "support/scratch.h"

#define RX (PROT_READ | PROT_EXEC)
#define RW (PROT_READ | PROT_WRITE)
#define INTACT PATCH_KINDS

static struct addr_spaces *spaces;
static struct sideband *sideband;
static size_t page;
static int file;
static uint64_t offset; /* of three pages of code in it */
static char *code;

static void ignore(void *context, const struct record *record)
{
}

static int setup(void **state)
{
	CLEANUP(close) int fd = open("/proc/self/exe", O_RDONLY);
	CLEANUP(image_put) struct image *image = NULL;
	CLEANUP(free) char *bytes = NULL;
	size_t len;

	page = getpagesize();
	assert_succeeds(file_read_whole(fd, "this program", GIB, &bytes, &len));
	unlink(scratch_path("lib"));
	assert_succeeds(image_open(scratch_write("lib", bytes, len), "lib", &image));
	assert_true(image_file_offset(image, image_code_base(image), &offset));
	offset = roundup(offset, page);
	file = open(scratch_path("lib"), O_RDONLY);
	spaces = addr_spaces_new();
	sideband = NULL;
	sideband_open(spaces, getpid(), ignore, NULL, &sideband);
	code = NULL;
	return 0;
}

static int teardown(void **state)
{
	if (code)
		munmap(code, 3 * page);
	close(file);
	sideband_close(sideband);
	addr_spaces_put(spaces);
	return 0;
}

static void map_code(int protection)
{
	if (!sideband)
		skip(); /* perf events are not allowed here */
	code = mmap(NULL, 3 * page, protection, MAP_PRIVATE, file, (off_t)offset);
	assert_ptr_not_equal(code, MAP_FAILED);
}

static void protect(size_t first, size_t count, int protection)
{
	assert_int_equal(mprotect(code + first * page, count * page, protection), 0);
}

static struct image *image_then(const char *address, uint64_t time_ns)
{
	const struct exec_context exec = { .tid = getpid(),
					   .from_ns = time_ns,
					   .until_ns = time_ns };
	struct mapping mapping;

	sideband_drain(sideband, false);
	assert_int_equal(addr_spaces_find(spaces, &exec, (uintptr_t)address, &mapping),
			 LOOKUP_FOUND);
	image_put(mapping.image);
	return mapping.image;
}

static enum patch_kind kind_then(const char *address, uint64_t time_ns)
{
	struct image *image = image_then(address, time_ns);

	assert_true(image_is_file(image) || image_patch_kind(image) != INTACT);
	return image_patch_kind(image);
}

static enum patch_kind kind_at(const char *address)
{
	return kind_then(address, now_ns());
}

static void await_kind(const char *address, enum patch_kind kind)
{
	for (int i = 0; i < 6000 && kind_at(address) != kind; i++)
		usleep(10000);
	assert_int_equal(kind_at(address), kind);
}

static void only_the_page_that_was_writable_is_distrusted_and_only_from_then(void **state)
{
	uint64_t before_ns;

	map_code(RX);
	before_ns = now_ns();
	protect(1, 1, RW);
	protect(0, 3, RX);
	assert_int_equal(kind_at(code), INTACT);
	assert_int_equal(kind_at(code + page), PATCH_WRITABLE);
	assert_int_equal(kind_at(code + 2 * page), INTACT);
	assert_int_equal(kind_then(code + page, before_ns), INTACT);
}

static void code_that_is_reported_again_as_a_whole_keeps_its_distrusted_page(void **state)
{
	map_code(RX);
	protect(1, 1, RW | PROT_EXEC);
	assert_int_equal(kind_at(code + page), PATCH_WRITABLE);
	assert_int_equal(utimensat(AT_FDCWD, scratch_path("lib"), NULL, 0), 0);
	protect(0, 3, PROT_READ);
	protect(0, 3, RX);
	assert_int_equal(kind_at(code), INTACT);
	assert_int_equal(kind_at(code + page), PATCH_WRITABLE);
}

static void code_that_was_writable_before_it_was_executable_is_distrusted(void **state)
{
	map_code(RW);
	protect(0, 3, RX);
	assert_int_equal(kind_at(code), PATCH_WRITABLE);
}

static void protecting_code_again_and_a_writable_view_elsewhere_change_nothing(void **state)
{
	map_code(RX);
	munmap(mmap(NULL, 3 * page, RW, MAP_PRIVATE, file, (off_t)offset), 3 * page);
	protect(0, 3, PROT_READ);
	protect(0, 3, RX);
	assert_int_equal(kind_at(code), INTACT);
}

static void write_word(const char *address, uint32_t word)
{
	CLEANUP(close) int fd = open("/proc/self/mem", O_WRONLY);

	assert_int_equal(pwrite(fd, &word, sizeof(word), (off_t)(uintptr_t)address), sizeof(word));
}

static void an_inspection_finds_the_patched_word_but_no_breakpoint_or_copy(void **state)
{
	CLEANUP(inspection_free) struct inspection *inspection = NULL;

	map_code(RX);
	write_word(code + 8, *(uint32_t *)(code + 8));
	write_word(code + page + 16, ~*(uint32_t *)(code + page + 16));
	write_word(code + 2 * page, 0xd4200000);
	sideband_drain(sideband, false);
	inspection = inspection_new(spaces, getpid());
	inspection_run(inspection);
	assert_true(inspection->finished);
	assert_int_equal(inspection->nr_patches, 1);
	assert_ptr_equal(inspection->patches[0].mapping.start, code + page + 16);
	assert_ptr_equal(inspection->patches[0].mapping.end, code + page + 20);
	assert_int_equal(inspection->nr_unmapped, 0);
}

static void an_inspection_finds_a_file_that_was_unmapped(void **state)
{
	CLEANUP(inspection_free) struct inspection *inspection = NULL;
	uint64_t id;

	map_code(RX);
	id = image_id(image_then(code, now_ns()));
	munmap(TAKE(code), 3 * page);
	inspection = inspection_new(spaces, getpid());
	inspection_run(inspection);
	assert_int_equal(inspection->nr_unmapped, 1);
	assert_int_equal(inspection->unmapped[0], id);
}

static void a_mapped_file_that_is_overwritten_is_left_out_and_then_read_anew(void **state)
{
	CLEANUP(close) int fd = -1;
	uint64_t before_ns;
	uint32_t old, new;
	struct image *image;

	map_code(RX);
	before_ns = now_ns();
	image = image_then(code, before_ns);
	for (int i = 0; i < 6000 && !LOAD(image_backing(image)->complete); i++)
		usleep(10000);
	usleep(30000);
	memcpy(&old, code + page, sizeof(old));
	new = ~old;
	fd = open(scratch_path("lib"), O_WRONLY | O_NONBLOCK);
	assert_int_equal(pwrite(fd, &new, sizeof(new), (off_t)(offset + page)), sizeof(new));
	await_kind(code, PATCH_OVERWRITTEN);
	await_kind(code, INTACT);
	assert_int_equal(image_read(image_then(code, now_ns()), offset + page, &new, 4), 4);
	assert_int_equal(new, ~old);
	assert_int_equal(image_read(image_then(code, before_ns), offset + page, &new, 4), 4);
	assert_int_equal(new, old);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_the_page_that_was_writable_is_distrusted_and_only_from_then),
		TEST(code_that_is_reported_again_as_a_whole_keeps_its_distrusted_page),
		TEST(code_that_was_writable_before_it_was_executable_is_distrusted),
		TEST(protecting_code_again_and_a_writable_view_elsewhere_change_nothing),
		TEST(an_inspection_finds_the_patched_word_but_no_breakpoint_or_copy),
		TEST(an_inspection_finds_a_file_that_was_unmapped),
		TEST(a_mapped_file_that_is_overwritten_is_left_out_and_then_read_anew),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
