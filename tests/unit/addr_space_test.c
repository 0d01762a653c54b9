// SPDX-License-Identifier: MIT
#include "support/unit.h"

#include <unistd.h>

#include "util/file.h"
#include "symbols/symbols.h"
#include "process/process.h"
#include "capture/sideband/image-cache.h"
#include "support/scratch.h"

static struct addr_spaces *spaces;

static int fresh(void **state)
{
	addr_spaces_put(spaces);
	spaces = addr_spaces_new();
	return 0;
}

static void map(uint64_t time_ns, int32_t pid, uint64_t start, uint64_t end, const char *name)
{
	CLEANUP(image_put) struct image *image = image_absent(name, "a test");

	assert_succeeds(
		addr_spaces_map(spaces, time_ns, pid, &(struct mapping){ start, end, 0, image }));
}

static struct mapping found;

static const char *at(int32_t tid, uint64_t from_ns, uint64_t until_ns, uint64_t address)
{
	const struct exec_context exec = { .tid = tid, .from_ns = from_ns, .until_ns = until_ns };
	enum lookup result = addr_spaces_find(spaces, &exec, address, &found);

	if (result != LOOKUP_FOUND)
		return result == LOOKUP_AMBIGUOUS ? "ambiguous" : "unmapped";
	image_put(found.image);
	return image_name(found.image);
}

static void reused_address_is_ambiguous_unless_the_span_is_narrow(void **state)
{
	map(10, 1, 0x1000, 0x4000, "old");
	map(20, 1, 0x2000, 0x3000, "new");
	assert_string_equal(at(1, 11, 19, 0x2000), "old");
	assert_string_equal(at(1, 21, 29, 0x2000), "new");
	assert_string_equal(at(1, 11, 29, 0x2000), "ambiguous");
	assert_string_equal(at(1, 1, 9, 0x2000), "unmapped");

	/* What is left of the old one is certain, but only as far as it reaches. */
	assert_string_equal(at(1, 11, 29, 0x3800), "old");
	assert_int_equal(found.start, 0x3000);
	assert_int_equal(found.offset, 0x2000);
}

static void mappings_are_copied_by_fork_shared_by_threads_and_cleared_by_exec(void **state)
{
	struct thread_info who;

	addr_spaces_comm(spaces, 0, 1, 1, "shell", false);
	map(0, 1, 0x1000, 0x2000, "shell");
	addr_spaces_fork(spaces, 10, 2, 2, 1, 1);
	addr_spaces_fork(spaces, 11, 1, 3, 1, 1);
	map(12, 1, 0x5000, 0x6000, "plugin");
	addr_spaces_comm(spaces, 20, 2, 2, "robot", true);
	map(21, 2, 0x1000, 0x2000, "robot");

	assert_string_equal(at(3, 13, 30, 0x5000), "plugin");
	assert_string_equal(at(2, 13, 30, 0x5000), "unmapped");
	assert_string_equal(at(2, 11, 19, 0x1000), "shell");
	assert_string_equal(at(2, 22, 30, 0x1000), "robot");
	assert_string_equal(at(TID_UNKNOWN, 22, 30, 0x1000), "ambiguous");
	addr_spaces_thread(spaces, 3, 15, &who);
	assert_int_equal(who.pid, 1);
	assert_string_equal(who.comm, "shell");
}

static void reused_thread_id_is_resolved_by_time(void **state)
{
	struct thread_info who;

	addr_spaces_comm(spaces, 10, 7, 7, "first", false);
	map(10, 7, 0x1000, 0x2000, "first");
	addr_spaces_exit(spaces, 20, 7);
	addr_spaces_comm(spaces, 30, 7, 7, "second", false);
	map(30, 7, 0x1000, 0x2000, "second");

	assert_string_equal(at(7, 11, 19, 0x1000), "first");
	assert_string_equal(at(7, 11, 39, 0x1000), "ambiguous");
	addr_spaces_thread(spaces, 7, 21, &who);
	assert_string_equal(who.comm, "first");
	addr_spaces_forget(spaces, 25);
	assert_string_equal(at(7, 11, 39, 0x1000), "second");
	assert_int_equal(spaces->nr_threads + spaces->nr_regions, 2);
}

static void lost_sideband_invalidates_user_mappings(void **state)
{
	map(0, PID_KERNEL, 0x9000, 0xa000, "kernel");
	map(10, 1, 0x1000, 0x2000, "before");
	addr_spaces_invalidate(spaces, 20, 30);
	assert_string_equal(at(1, 11, 19, 0x1000), "before");
	assert_string_equal(at(1, 11, 25, 0x1000), "ambiguous");
	assert_string_equal(at(1, 31, 39, 0x1000), "unmapped");
	assert_string_equal(at(1, 11, 39, 0x9000), "kernel");
}

static void exited_processes_are_forgotten(void **state)
{
	map(0, 1, 0x1000, 0x2000, "shell");
	for (int i = 1; i <= 50000; i++) {
		int32_t pid = 2 + i % 100;

		assert_succeeds(addr_spaces_fork(spaces, 10 * i, pid, pid, 1, 1));
		addr_spaces_exit(spaces, 10 * i + 5, pid);
		if (i % 1000 == 0)
			addr_spaces_forget(spaces, 10 * i + 6);
	}
	assert_int_equal(spaces->nr_threads + spaces->nr_regions, 2);
}

static int find_own_code(void *own, const struct record *mmap)
{
	if ((uintptr_t)find_own_code - mmap->start >= mmap->end - mmap->start)
		return 0;
	*(struct record *)own = record_get(mmap);
	return 1;
}

static void image_cache_opens_only_the_mapped_file(void **state)
{
	CLEANUP(record_put) struct record mmap = { 0 };
	struct image_cache cache = { 0 };
	struct mapped_file *replaced;
	struct mapping own, other;
	uint64_t offset;

	assert_int_equal(proc_each_mapping(getpid(), find_own_code, &mmap), 1);
	own = image_cache_mapping(&cache, &mmap);
	offset = (uintptr_t)find_own_code - own.start + own.offset;
	assert_string_equal(symbol_name(own.image, image_symbol_at(own.image, offset)),
			    "find_own_code");

	/* The path now leads to some other program, as after an upgrade or by a planted link. */
	replaced = mapped_file_new("/bin/sh");
	replaced->device = mmap.file->device;
	replaced->inode = mmap.file->inode + 1;
	mapped_file_put(mmap.file);
	mmap.file = replaced;
	other = image_cache_mapping(&cache, &mmap);
	assert_non_null(image_why_absent(other.image));
	image_put(own.image);
	image_put(other.image);
	image_cache_clear(&cache);
}

static void a_file_overwritten_in_place_yields_no_more_code(void **state)
{
	static const char bytes[3 * IMAGE_PAGE] = "code";
	CLEANUP(image_put) struct image *image = NULL;
	size_t avail;

	assert_succeeds(image_open(scratch_write("lib", bytes, sizeof(bytes)), "lib", &image));
	assert_non_null(image_bytes(image, 0, &avail));
	scratch_write("lib", bytes, sizeof(bytes) - 1);
	assert_memory_equal(image_bytes(image, 0, &avail), "code", 4);
	assert_null(image_bytes(image, IMAGE_PAGE, &avail));
	assert_fails(file_open_regular(AT_FDCWD, "/dev/null", 0), "not a regular file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(reused_address_is_ambiguous_unless_the_span_is_narrow,
				       fresh),
		cmocka_unit_test_setup(
			mappings_are_copied_by_fork_shared_by_threads_and_cleared_by_exec, fresh),
		cmocka_unit_test_setup(reused_thread_id_is_resolved_by_time, fresh),
		cmocka_unit_test_setup(lost_sideband_invalidates_user_mappings, fresh),
		cmocka_unit_test_setup(exited_processes_are_forgotten, fresh),
		cmocka_unit_test(image_cache_opens_only_the_mapped_file),
		cmocka_unit_test(a_file_overwritten_in_place_yields_no_more_code),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
