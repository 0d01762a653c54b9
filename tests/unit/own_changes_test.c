// SPDX-License-Identifier: MIT
/* Which code a thread ran, within the clock's error of a change that it made itself. */
#include "support/unit.h"

#include "process/own-changes.h"

#define PID 10
#define OTHER_TID 11
#define START 0x10000
#define WORD (START + IMAGE_PAGE + 8)
#define CHANGE_NS 1000

static struct addr_spaces *spaces;
static struct image *old, *new;

static int setup(void **state)
{
	spaces = addr_spaces_new();
	old = image_absent("old", "");
	new = image_absent("new", "");
	addr_spaces_map(spaces, 0, PID, &(struct mapping){ START, START + 3 * IMAGE_PAGE, 0, old });
	addr_spaces_fork(spaces, 1, PID, OTHER_TID, PID, PID);
	addr_spaces_map(spaces, CHANGE_NS, PID,
			&(struct mapping){ WORD, WORD + 4, WORD - START, new, .tid = PID });
	return 0;
}

static int teardown(void **state)
{
	addr_spaces_put(spaces);
	image_put(old);
	image_put(new);
	return 0;
}

/* NULL if it stays ambiguous. */
static struct image *image_in_run(int32_t tid, uint64_t begun_ns, uint64_t ended_ns)
{
	const struct exec_context exec = { .tid = tid, .from_ns = 900, .until_ns = 1100 };
	struct mapping found;

	assert_int_equal(addr_spaces_enter(spaces, &exec, WORD, &found), LOOKUP_AMBIGUOUS);
	if (addr_spaces_enter_run(spaces, exec, begun_ns, ended_ns, WORD, &found) != LOOKUP_FOUND)
		return NULL;
	assert_in_range(found.start, START + IMAGE_PAGE, WORD);
	assert_in_range(found.end, WORD + 4, START + 2 * IMAGE_PAGE);
	assert_int_equal(found.offset, found.start - START);
	image_put(found.image);
	return found.image;
}

static void a_run_that_ends_after_the_change_or_begins_before_it_is_placed(void **state)
{
	assert_ptr_equal(image_in_run(PID, 1100, CHANGE_NS + 1), new);
	assert_ptr_equal(image_in_run(PID, CHANGE_NS - 1, 900), old);
}

static void a_run_that_lies_within_the_clocks_error_is_not(void **state)
{
	assert_null(image_in_run(PID, 1050, 950));
	assert_null(image_in_run(PID, TIME_NEVER, 0));
}

static void another_thread_may_have_run_across_the_change(void **state)
{
	assert_null(image_in_run(OTHER_TID, 1100, 2000));
}

static void a_second_change_by_another_thread_leaves_it_ambiguous(void **state)
{
	addr_spaces_map(spaces, 950, PID,
			&(struct mapping){ WORD + 4, WORD + 8, 0, new, .tid = OTHER_TID });
	assert_null(image_in_run(PID, 1100, 2000));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_run_that_ends_after_the_change_or_begins_before_it_is_placed),
		TEST(a_run_that_lies_within_the_clocks_error_is_not),
		TEST(another_thread_may_have_run_across_the_change),
		TEST(a_second_change_by_another_thread_leaves_it_ambiguous),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
