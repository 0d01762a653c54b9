// SPDX-License-Identifier: MIT
/* The live side-band of a process that changes its code: this one, with a copy of its own file. */
#include "support/unit.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/backing/backing.h"
#include "symbols/symbols.h"
#include "decode/etm4/a64.h"
#include "capture/sideband/patch-tracker.h"
#include "capture/sideband/patched.h"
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

static void await_copy(const struct image *image)
{
	for (int i = 0; i < 6000 && !LOAD(image_backing(image)->complete); i++)
		usleep(10000);
	usleep(30000);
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

static uint32_t *word_at(size_t at)
{
	return (uint32_t *)(code + at);
}

/* As the decoder would read it; 0 under a stand-in. */
static uint32_t word_then(const void *address, uint64_t time_ns)
{
	const struct exec_context exec = { .tid = getpid(),
					   .from_ns = time_ns,
					   .until_ns = time_ns };
	struct mapping found;
	uint32_t word = 0;

	assert_int_equal(addr_spaces_enter(spaces, &exec, (uintptr_t)address, &found),
			 LOOKUP_FOUND);
	image_read(found.image, found.offset + ((uintptr_t)address - found.start), &word, 4);
	image_put(found.image);
	return word;
}

/* Inspects this process, which a capture never does by itself. */
static void inspect(void)
{
	struct patch_tracker *tracker = sideband_patch_tracker(sideband);
	CLEANUP(inspection_free) struct inspection *inspection = NULL;

	sideband_drain(sideband, false);
	inspection = inspection_new(spaces, getpid());
	patch_tracker_plan(tracker, inspection);
	inspection_run(inspection);
	assert_true(inspection->finished);
	sideband_drain(sideband, false);
	patch_tracker_apply(tracker, inspection, false);
}

static void a_write_is_found_even_if_it_is_undone_and_other_pages_stay(void **state)
{
	uint64_t patched_ns;
	uint32_t old;

	map_code(RX);
	old = *word_at(8);
	write_word(code + 8, ~old);
	patched_ns = now_ns();
	write_word(code + 8, old);
	write_word(code + page + 16, ~*word_at(page + 16));
	inspect();
	assert_int_equal(kind_then(code + 8, patched_ns), PATCH_FOUND);
	assert_int_equal(kind_then(code + page + 16, now_ns()), PATCH_FOUND);
	assert_int_equal(kind_at(code + 2 * page), INTACT);
}

/* What a child's page counts as just before a write, if the child ends during its inspection. */
static enum patch_kind kind_before_a_childs_write(enum patch_kind reported)
{
	CLEANUP(inspection_free) struct inspection *inspection = NULL;
	struct exec_context exec = { 0 };
	struct mapping found;

	map_code(RX);
	exec.tid = fork();
	if (!exec.tid) {
		raise(SIGSTOP);
		write_word(code, ~*word_at(0));
		_exit(raise(SIGSTOP));
	}
	waitpid(exec.tid, NULL, WUNTRACED);
	sideband_drain(sideband, false);
	inspection = inspection_new(spaces, exec.tid);
	patch_tracker_plan(sideband_patch_tracker(sideband), inspection);
	exec.from_ns = exec.until_ns = now_ns();
	assert_int_equal(addr_spaces_find(spaces, &exec, (uintptr_t)code, &found), LOOKUP_FOUND);
	image_put(found.image);
	kill(exec.tid, SIGCONT);
	waitpid(exec.tid, NULL, WUNTRACED);
	if (reported != INTACT) {
		found = stand_in_for(&found, (uintptr_t)code, (uintptr_t)code + page, reported);
		assert_succeeds(addr_spaces_map(spaces, now_ns(), exec.tid, &found));
	}
	inspection_run(inspection);
	assert_int_not_equal(inspection->nr_findings, 0);
	kill(exec.tid, SIGKILL);
	waitpid(exec.tid, NULL, 0);
	sideband_drain(sideband, false);
	patch_tracker_apply(sideband_patch_tracker(sideband), inspection, false);
	assert_int_equal(addr_spaces_find(spaces, &exec, (uintptr_t)code, &found), LOOKUP_FOUND);
	image_put(found.image);
	return image_patch_kind(found.image);
}

static void a_reported_write_keeps_its_time_when_a_late_inspection_finds_it_too(void **state)
{
	assert_int_equal(kind_before_a_childs_write(PATCH_FOUND), INTACT);
}

static void a_hook_keeps_its_time_when_a_late_inspection_finds_it_too(void **state)
{
	assert_int_equal(kind_before_a_childs_write(PATCH_WRITABLE), INTACT);
}

static void a_write_that_only_a_late_inspection_finds_may_have_been_earlier(void **state)
{
	assert_int_equal(kind_before_a_childs_write(INTACT), PATCH_FOUND);
}

static void a_hook_is_read_and_counts_from_when_its_page_was_protected_again(void **state)
{
	uint64_t before_ns, during_ns, after_ns;
	uint32_t old;

	map_code(RX);
	old = *word_at(page + 40);
	before_ns = now_ns();
	protect(0, 3, RW);
	*word_at(page + 40) = 0x14000010;
	during_ns = now_ns();
	protect(0, 3, RX);
	after_ns = now_ns();
	inspect();
	inspect();
	assert_int_equal(word_then(word_at(page + 40), before_ns), old);
	assert_int_equal(kind_then(code + page + 40, during_ns), PATCH_WRITABLE);
	assert_int_equal(word_then(word_at(page + 40), after_ns), 0x14000010);
	assert_int_equal(word_then(word_at(page + 44), after_ns), *word_at(page + 44));
	assert_int_equal(kind_then(code + 2 * page, after_ns), INTACT);
}

static void a_hook_that_was_replaced_before_it_was_read_is_never_guessed(void **state)
{
	uint64_t first_ns;

	map_code(RX);
	for (uint32_t i = 0; i < 2; i++) {
		first_ns = now_ns();
		protect(0, 1, RW);
		*word_at(0) = 0x14000010 + i;
		protect(0, 1, RX);
	}
	inspect();
	assert_int_equal(kind_then(code, first_ns), PATCH_WRITABLE);
	assert_int_equal(word_then(code, now_ns()), 0x14000011);
}

static void a_page_that_stays_writable_is_not_read(void **state)
{
	map_code(RX);
	protect(0, 1, RW | PROT_EXEC);
	*word_at(0) = 0x14000010;
	inspect();
	assert_int_equal(kind_at(code), PATCH_WRITABLE);
}

static void a_hook_is_not_forgotten_when_its_mapping_is_reported_again(void **state)
{
	map_code(RX);
	protect(1, 1, RW);
	*word_at(page) = 0x14000010;
	protect(1, 1, RX);
	inspect();
	protect(0, 3, PROT_READ);
	protect(0, 3, RX);
	assert_int_equal(kind_at(code + page), PATCH_WRITABLE);
	inspect();
	assert_int_equal(word_then(code + page, now_ns()), 0x14000010);
}

static void set_word(struct patched *patched, size_t at, uint32_t word)
{
	struct code_span span;

	assert_true(patched_span(patched, getpid(), (uintptr_t)code + at, (uintptr_t)code + at + 4,
				 &span));
	assert_true(patched_set(patched, &span, (struct code_change){ now_ns() },
				(const uint8_t *)&word));
}

static void a_write_counts_from_its_time_and_a_debuggers_breakpoint_is_left_out(void **state)
{
	struct patched patched = { spaces };
	struct waypoint waypoint;
	uint64_t patched_ns;
	size_t at = 0;

	map_code(RX);
	while (a64_waypoint(*word_at(at), true, &waypoint))
		at += 4;
	sideband_drain(sideband, false);
	set_word(&patched, at, 0x14000010);
	set_word(&patched, at, 0xd4200000);
	patched_ns = now_ns();
	set_word(&patched, at, *word_at(at));
	assert_int_equal(word_then(code + at, patched_ns), 0x14000010);
	assert_int_equal(word_then(code + at, now_ns()), *word_at(at));
	set_word(&patched, at, A64_UPROBE);
	assert_int_equal(word_then(code + at, now_ns()), A64_UPROBE);
	patched_clear(&patched);
}

/* The child has it mapped, and has ended before anything looks at the file. */
static void overwrite_under_a_child(bool through_mapping)
{
	CLEANUP(close) int fd = open(scratch_path("lib"), O_RDWR);
	struct exec_context exec = { 0 };
	char *writable = mmap(NULL, page, RW, MAP_SHARED, fd, (off_t)offset);
	struct mapping found;
	int ends[2];
	char byte;

	map_code(RX);
	await_copy(image_then(code, now_ns()));
	assert_int_equal(pipe(ends), 0);
	exec.tid = fork();
	if (!exec.tid)
		_exit(read(ends[0], &byte, 1) != 1);
	byte = (char)~*code;
	if (through_mapping)
		*writable = byte;
	else
		assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
	exec.from_ns = exec.until_ns = now_ns();
	assert_int_equal(write(ends[1], "", 1), 1);
	assert_int_equal(waitpid(exec.tid, NULL, 0), exec.tid);
	sideband_drain(sideband, false);
	if (through_mapping)
		sideband_check_files(sideband);
	assert_int_equal(addr_spaces_find(spaces, &exec, (uintptr_t)code, &found), LOOKUP_FOUND);
	assert_int_equal(image_patch_kind(found.image), PATCH_OVERWRITTEN);
	image_put(found.image);
	munmap(writable, page);
	close(ends[0]);
	close(ends[1]);
}

static void a_file_that_is_overwritten_under_a_process_that_then_ends_is_left_out(void **state)
{
	overwrite_under_a_child(false);
}

static void a_write_through_a_mapping_is_found_before_a_snapshot(void **state)
{
	overwrite_under_a_child(true);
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
	await_copy(image);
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
		TEST(a_write_is_found_even_if_it_is_undone_and_other_pages_stay),
		TEST(a_reported_write_keeps_its_time_when_a_late_inspection_finds_it_too),
		TEST(a_hook_keeps_its_time_when_a_late_inspection_finds_it_too),
		TEST(a_write_that_only_a_late_inspection_finds_may_have_been_earlier),
		TEST(a_hook_is_read_and_counts_from_when_its_page_was_protected_again),
		TEST(a_hook_that_was_replaced_before_it_was_read_is_never_guessed),
		TEST(a_page_that_stays_writable_is_not_read),
		TEST(a_hook_is_not_forgotten_when_its_mapping_is_reported_again),
		TEST(a_write_counts_from_its_time_and_a_debuggers_breakpoint_is_left_out),
		TEST(a_file_that_is_overwritten_under_a_process_that_then_ends_is_left_out),
		TEST(a_write_through_a_mapping_is_found_before_a_snapshot),
		TEST(an_inspection_finds_a_file_that_was_unmapped),
		TEST(a_mapped_file_that_is_overwritten_is_left_out_and_then_read_anew),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
