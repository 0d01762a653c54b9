// SPDX-License-Identifier: MIT
/* Lists of names, and the children that a filter has chosen. */
#include "support/unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/lineage.h"

static struct addr_spaces *spaces;
static uint64_t clock_ns;

static void assert_names(const char *list, const char *expected)
{
	struct task_selector selector = { 0 };
	CLEANUP(free) char *text = NULL;

	assert_succeeds(selector_set_comm(&selector, list));
	text = selector_comm_text(&selector);
	assert_string_equal(text, expected);
}

static void comm_is_a_list_of_names_and_paths(void **state)
{
	assert_names(" planner ,controller,, planner,", "planner, controller");
	assert_names("/usr/bin/a-very-long-program-name, ./b", "a-very-long-pro, b");
	assert_names("irq/45-can0", "45-can0, irq/45-can0");
	assert_names("Web Content, a\\,b, tab\there", "Web Content, a,b, tab\\x09here");
	assert_names(" ", "");
}

static void a_bad_list_of_names_is_refused_and_changes_nothing(void **state)
{
	struct task_selector selector = { .comm = "old" };
	char many[5 * (COMM_LIST_MAX + 1)], *end = many;

	for (int i = 0; i < COMM_LIST_MAX; i++)
		end += sprintf(end, "n%d,", i);
	assert_succeeds(selector_set_comm(&(struct task_selector){ 0 }, many));
	strcpy(end, "x");
	assert_fails(selector_set_comm(&selector, many), "more than 32 names");
	assert_fails(selector_set_comm(&selector, " , "), "has no name");
	assert_fails(selector_set_comm(&selector, "a, /usr/bin/"), "is a directory");
	assert_string_equal(selector.comm, "old");
}

static void any_name_of_a_list_matches_a_thread_or_its_process(void **state)
{
	struct task_selector selector = { 0 };

	assert_succeeds(selector_set_comm(&selector, "robot, motor"));
	assert_true(task_matches(&selector, &(struct thread_info){ .comm = "motor" }));
	assert_true(task_matches(&selector, &(struct thread_info){ .process_comm = "robot" }));
	assert_false(task_matches(&selector, &(struct thread_info){ .comm = "moto" }));
	assert_false(task_matches(&selector, &(struct thread_info){ .comm = "robots" }));
}

static int fresh(void **state)
{
	spaces = addr_spaces_new();
	return 0;
}

static int clear(void **state)
{
	addr_spaces_put(spaces);
	return 0;
}

static void follow(const char *pids, const char *names)
{
	struct task_selector filter = { 0 };

	assert_succeeds(selector_set_pids(&filter, pids));
	assert_succeeds(selector_set_comm(&filter, names));
	addr_spaces_follow(spaces, &filter);
}

static void spawn(int32_t parent_pid, int32_t parent_tid, int32_t pid, const char *comm)
{
	assert_succeeds(addr_spaces_fork(spaces, ++clock_ns, pid, pid, parent_pid, parent_tid));
	assert_succeeds(addr_spaces_comm(spaces, ++clock_ns, pid, pid, comm, true));
}

static bool chosen(int32_t tid)
{
	struct thread_info thread;

	addr_spaces_peek_thread(spaces, tid, clock_ns, &thread);
	return thread.chosen;
}

static void later_descendants_stay_chosen_when_their_parents_have_gone(void **state)
{
	spawn(1, 1, 10, "launcher");
	spawn(10, 10, 11, "before");
	follow("", "launcher");
	spawn(10, 10, 12, "shell");
	spawn(12, 12, 13, "daemon");
	addr_spaces_exit(spaces, ++clock_ns, 10);
	addr_spaces_exit(spaces, ++clock_ns, 12);
	addr_spaces_forget(spaces, ++clock_ns);
	spawn(1, 1, 12, "stranger");
	assert_true(chosen(13));
	assert_false(chosen(11) || chosen(12));
}

static void a_threads_name_chooses_it_and_its_children_but_not_its_process(void **state)
{
	follow("", "motor");
	spawn(1, 1, 10, "robot");
	addr_spaces_comm(spaces, ++clock_ns, 10, 11, "motor", false);
	spawn(10, 11, 12, "helper");
	spawn(10, 10, 13, "logger");
	assert_true(chosen(11) && chosen(12));
	assert_false(chosen(10) || chosen(13));
}

static void a_new_filter_keeps_the_children_of_the_names_that_it_keeps(void **state)
{
	follow("", "a, b");
	spawn(1, 1, 10, "a");
	spawn(1, 1, 20, "b");
	spawn(10, 10, 11, "child");
	spawn(20, 20, 21, "child");
	follow("", "c, b");
	assert_true(!chosen(11) && chosen(21));
	/* As when a reload fails, and the old settings come back. */
	follow("", "a, b");
	assert_true(chosen(11) && chosen(21));
	for (int i = 0; i < 200; i++) {
		CLEANUP(free) char *names = xasprintf("b, name%d", i);

		follow("", names);
		assert_true(!chosen(11) && chosen(21));
	}
}

static void a_pid_means_its_first_user_only(void **state)
{
	follow("10", "");
	assert_false(addr_spaces_followed(spaces, 10));
	spawn(1, 1, 10, "first");
	spawn(10, 10, 11, "child");
	addr_spaces_exit(spaces, ++clock_ns, 10);
	spawn(1, 1, 10, "second");
	follow("10, 30", "");
	assert_true(addr_spaces_followed(spaces, 10) && chosen(11));
	assert_false(chosen(10));
}

static void children_stay_chosen_across_lost_sideband_with_those_born_in_it(void **state)
{
	int32_t self = getpid(), child = fork();

	if (!child)
		_exit(pause());
	follow("", "launcher");
	spawn(1, 1, 10, "launcher");
	spawn(10, 10, self, "test");
	spawn(1, 1, getppid(), "stranger");
	addr_spaces_invalidate(spaces, clock_ns + 1, clock_ns + 2);
	clock_ns += 2;
	addr_spaces_comm(spaces, clock_ns, child, child, "child", false);
	addr_spaces_comm(spaces, clock_ns, self, self, "test", false);
	addr_spaces_comm(spaces, clock_ns, getppid(), getppid(), "stranger", false);
	/* It runs this very program, as csmon's own processes do. */
	assert_false(addr_spaces_chooses(spaces, child, clock_ns));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	assert_true(chosen(self) && chosen(child));
	assert_false(chosen(getppid()));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, fresh, clear)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(comm_is_a_list_of_names_and_paths),
		cmocka_unit_test(a_bad_list_of_names_is_refused_and_changes_nothing),
		cmocka_unit_test(any_name_of_a_list_matches_a_thread_or_its_process),
		TEST(later_descendants_stay_chosen_when_their_parents_have_gone),
		TEST(a_threads_name_chooses_it_and_its_children_but_not_its_process),
		TEST(a_new_filter_keeps_the_children_of_the_names_that_it_keeps),
		TEST(a_pid_means_its_first_user_only),
		TEST(children_stay_chosen_across_lost_sideband_with_those_born_in_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
