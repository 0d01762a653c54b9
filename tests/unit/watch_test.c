// SPDX-License-Identifier: MIT
/* Counting and timing the calls of function b. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "analysis/watch/watch.h"
#include "support/script.h"

#define US NSEC_PER_USEC

struct fixture {
	struct script script;
	struct watcher *watcher;
	const struct watch *all, *robot, *other, *absent;
	struct watched_call slow;
	unsigned int reports;
};

static void on_slow(void *context, const struct watch *watch, const struct watched_call *call)
{
	((struct fixture *)context)->slow = *call;
	((struct fixture *)context)->reports++;
}

static int setup(void **state)
{
	struct fixture *f = *state = xcalloc(1, sizeof(*f));

	f->watcher = watcher_new();
	f->all = watcher_add(f->watcher, &(struct watch_options){ .function = "b",
								  .over_ns = 100 * US,
								  .on_slow = on_slow,
								  .context = f });
	f->robot = watcher_add(f->watcher,
			       &(struct watch_options){ .function = "b", .tasks.comm = "robot" });
	f->other = watcher_add(f->watcher,
			       &(struct watch_options){ .function = "b", .tasks = { { 9 }, 1 } });
	f->absent = watcher_add(f->watcher, &(struct watch_options){ .function = "nowhere" });
	script_init(
		&f->script, &f->watcher->analysis,
		(struct timeline_options){ .queue_limit = MIB, .timeout_ns = 250 * NSEC_PER_MSEC });
	return 0;
}

static int teardown(void **state)
{
	struct fixture *f = *state;

	watcher_free(f->watcher);
	script_clear(&f->script);
	free(f);
	return 0;
}

static struct fixture *run_script(void **state, const char *words)
{
	struct fixture *f = *state;

	script_run(&f->script, words);
	timeline_flush(f->script.timeline);
	return f;
}

static void watch_counts_recursive_calls_but_not_loops(void **state)
{
	struct fixture *f = run_script(state,
				       "t8 a+0:c @10 b+0:j b+0:j b+8:c @20 b+0:r @25 b+12:j @30 "
				       "c+0:r @50 a+4:n @51");

	assert_int_equal(f->all->calls, 2);
	assert_int_equal(f->all->latency.count, 2);
	assert_int_equal(f->all->latency.sum_ns, 45 * US);
	assert_int_equal(f->all->slowest.instructions, 6);
	assert_int_equal(f->all->slow, 0);
	assert_int_equal(f->robot->calls, 2);
	assert_int_equal(f->other->calls, 0);
	assert_null(watch_why_untimed(f->all));
	assert_non_null(strstr(watch_why_untimed(f->other), "not called"));
	assert_non_null(strstr(watch_why_untimed(f->absent), "of this name"));
}

static void call_is_timed_across_sleep_and_migration(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script, "cpu1 on t8 b+4:n @500 b+8:r @510 a+4:n !a+8 @511 ..600");
	assert_int_equal(f->all->calls, 0);
	script_run(&f->script, "cpu0 on t8 a+0:c @10 b+0:n !b+4 @30 ..600");
	assert_int_equal(f->all->slow, 1);
	assert_int_equal(f->slow.pid, 7);
	assert_int_equal(f->slow.tid, 8);
	assert_int_equal(f->slow.start_ns, SCRIPT_EPOCH + 10 * US);
	assert_int_equal(f->slow.end_ns, SCRIPT_EPOCH + 510 * US);
	assert_int_equal(f->slow.running_ns, 30 * US);
	assert_int_equal(f->slow.error_ns, 0);
}

static void kernel_time_is_not_running_time(void **state)
{
	struct fixture *f = run_script(
		state, "t7 a+0:c @10 b+0:n !b+4 @20 k7 v+8:e @90 t7 b+4:r @95 a+4:n @96");

	assert_int_equal(f->all->latency.sum_ns, 85 * US);
	assert_int_equal(f->all->running_ns, 15 * US);
}

static void sparse_timestamps_state_their_error(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:n @0 a+4:c*10 b+0:r*30 a+44:n*10 @100");

	assert_int_equal(f->all->latency.max_ns, 60 * US);
	assert_int_equal(f->all->slowest.error_ns, 200 * US);
}

static void a_call_cut_by_a_gap_is_not_timed(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:c @10 b+0:n @11 gap b+8:r @900 a+4:n @901");

	assert_int_equal(f->all->calls, 1);
	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->all->latency.count, 0);
	assert_int_equal(f->all->slow, 0);
	assert_non_null(strstr(watch_why_untimed(f->all), "gap"));
}

static void a_cut_call_fires_once_on_its_lower_bound(void **state)
{
	struct fixture *f = run_script(
		state, "t7 a+0:c @10 b+0:n @200 gap c+8:n @500 c+12:r @800 b+8:r @801 a+4:n @802");

	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->all->slow, 1);
	assert_true(f->slow.cut);
	assert_int_equal(f->slow.end_ns - f->slow.start_ns, 190 * US);
}

static void a_call_whose_start_is_lost_fires_on_the_rest(void **state)
{
	struct fixture *f =
		run_script(state, "t7 a+0:n @10 gap c+8:n @500 c+12:r @800 b+8:r @801 a+4:n @802");

	assert_int_equal(f->all->calls, 0);
	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->slow.start_ns, SCRIPT_EPOCH + 500 * US);
	assert_int_equal(f->slow.end_ns, SCRIPT_EPOCH + 801 * US);
}

static void a_call_through_short_gaps_is_slow_though_no_part_is(void **state)
{
	struct fixture *f = run_script(state,
				       "t7 a+0:c @10 b+0:c c+0:n @70 gap c+4:n @75 c+8:n @140 "
				       "gap c+4:n @145 c+8:r @200 b+4:r @201 a+4:n @202");

	assert_int_equal(f->all->calls, 1);
	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->all->slow, 1);
	assert_true(f->slow.joined);
	assert_int_equal(f->slow.start_ns, SCRIPT_EPOCH + 10 * US);
	assert_int_equal(f->slow.end_ns, SCRIPT_EPOCH + 201 * US);
}

static void two_usual_calls_around_a_gap_are_not_joined(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:c @10 b+0:r @90 a+4:c @91 b+0:n @165 "
					      "gap b+4:n @175 b+8:r @250 a+8:n @251");

	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->all->slow, 0);
}

static void parts_with_a_whole_call_between_them_are_not_joined(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:c @10 b+0:n @11 gap a+4:c @15 b+0:r @16 "
					      "a+8:n @300 gap b+8:r @305 a+4:n @306");

	assert_int_equal(f->all->cut, 2);
	assert_int_equal(f->all->slow, 0);
}

#define SLEEPS_IN_B "cpu0 t7 a+0:c @10 b+0:n !b+4 @11 on b+4:r @900 a+4:n @901 ..999 "

static void a_wait_up_to_a_gap_is_a_lower_bound(void **state)
{
	struct fixture *f = run_script(state, SLEEPS_IN_B "cpu1 ..300 850..999");

	assert_int_equal(f->all->slow, 1);
	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->slow.end_ns - f->slow.start_ns, 290 * US);
}

static void a_gap_in_which_others_ran_cuts_nothing(void **state)
{
	struct fixture *f = run_script(state, "cpu0 =7,12,0,890,7,999 cpu1 =9,999 " SLEEPS_IN_B
					      "cpu1 ..50 880..999");

	assert_int_equal(f->all->cut, 0);
	assert_int_equal(f->all->latency.max_ns, 890 * US);
	assert_true(watch_share_seen(f->all) == 1);
}

static void a_swap_cuts_only_the_thread_that_ran_then(void **state)
{
	struct fixture *f = run_script(
		state, "cpu0 =7,12,9,890,7,999 cpu1 =0,999 ..999 cpu0 t7 a+0:c @10 b+0:n !b+4 @11 "
		       "..300 300..600~5 on b+4:r @900 a+4:n @901 600..999~5");

	assert_int_equal(f->all->cut, 0);
	assert_int_equal(f->all->latency.max_ns, 890 * US);
}

static void running_in_a_gap_shows_in_the_share_seen(void **state)
{
	struct fixture *f = run_script(
		state, "cpu0 =7,20,0,890,7,970,0,999 cpu1 =9,400,7,500,9,999 " SLEEPS_IN_B
		       "cpu1 ..50 880..999");

	assert_int_equal(f->all->cut, 1);
	assert_int_equal(f->all->slow, 1);
	assert_float_equal(watch_share_seen(f->all), 0.5, 0.001);
}

static void a_call_fires_at_its_limit_and_comes_again_at_its_end(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script,
		   "cpu0 t7 a+0:c @10 b+0:n !b+4 @11 ..20000 cpu1 ..20000 ..40000 cpu0 ..40000");
	assert_int_equal(f->reports, 1);
	assert_true(f->slow.unfinished);
	script_run(&f->script,
		   "..60000 cpu1 ..60000 ..80000 cpu0 on b+4:r @70000 a+4:n !a+8 @70001 ..80000");
	assert_int_equal(f->reports, 2);
	assert_true(f->slow.announced && !f->slow.unfinished);
	assert_int_equal(f->all->slow, 1);
	assert_int_equal(f->all->latency.max_ns, 69990 * US);
}

static void a_call_in_which_its_thread_exits_is_not_slow(void **state)
{
	struct fixture *f = *state;

	addr_spaces_exit(f->script.spaces, SCRIPT_EPOCH + 50 * US, 8);
	run_script(state,
		   "cpu0 t8 a+0:c @10 b+0:n !b+4 @11 ..20000 cpu1 ..20000 ..40000 cpu0 ..40000");
	assert_int_equal(f->all->calls, 1);
	assert_int_equal(f->all->slow, 0);
}

static void a_call_lasts_while_other_coroutines_run(void **state)
{
	struct fixture *f = run_script(
		state,
		"t7 a+0:c @1 p+0:i c+0:c @10 b+0:c p+0:i @12 a+4:n @400 a+8:c p+0:i @500 b+4:r @503 c+4:n @504");

	assert_int_equal(f->all->calls, 1);
	assert_int_equal(f->all->guessed, 0);
	assert_int_equal(f->slow.end_ns - f->slow.start_ns, 493 * US);
	assert_int_equal(f->slow.running_ns, 5 * US);
}

static void a_call_that_blocks_in_traced_kernel_code_is_timed(void **state)
{
	struct fixture *f = run_script(
		state,
		"t7 a+0:c @10 b+0:n !b+4 @11 k7 v+8:c w+0:n @12 on d+8:r @800 e+8:r f+8:e @801 t7 b+4:r @802 a+4:n @803");

	assert_int_equal(f->all->latency.max_ns, 792 * US);
	assert_int_equal(f->slow.running_ns, 2 * US);
}

static void the_edge_of_a_window_is_no_call_and_no_return(void **state)
{
	struct fixture *f = run_script(
		state,
		"on T7 a+0:c @10 b+0:n @11 on b+0:n @500 b+4:n on b+8:r @900 a+4:c b+0:r @901 a+8:n @902");

	assert_int_equal(f->all->calls, 2);
	assert_int_equal(f->all->latency.count, 1);
	assert_int_equal(f->all->slow, 0);
}

static void a_watch_follows_the_processes_that_have_its_function(void **state)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	struct fixture *f = *state;
	struct thread_info robot, other;

	watcher_add(watcher, &(struct watch_options){ .function = "b" });
	watcher->analysis.spaces = f->script.spaces;
	addr_spaces_thread(f->script.spaces, 8, 0, &robot);
	addr_spaces_thread(f->script.spaces, 9, 0, &other);
	assert_true(watcher_follows(watcher, &robot));
	assert_false(watcher_follows(watcher, &other));
	assert_true(watcher_follows(f->watcher, &other));
}

/* It might have returned, and been called again, on the CPU whose trace was lost. */
static void call_that_slept_through_a_gap_is_not_timed(void **state)
{
	struct fixture *f = run_script(state,
				       "cpu0 t7 a+0:c @10 b+0:n !b+4 @11 on b+4:r @900 a+4:c @901 "
				       "b+0:n !b+4 @902 on b+4:r @950 a+8:n @951 ..999 "
				       "cpu1 ..100 200..999");

	assert_int_equal(f->all->calls, 2);
	assert_int_equal(f->all->latency.count, 1);
	assert_int_equal(f->all->latency.max_ns, 49 * US);
}

static void gap_on_the_previous_cpu_does_not_cut_a_call(void **state)
{
	struct fixture *f = run_script(state, "cpu0 on t7 a+0:n !a+4 @1 ..20 "
					      "cpu1 on t7 a+4:c @10 b+0:c c+0:r @15 ..20 "
					      "cpu0 gap t9 d+8:n @30 ..99 "
					      "cpu1 b+4:r @50 a+8:n !a+12 @51 ..99");

	assert_int_equal(f->all->latency.max_ns, 40 * US);
}

/* A filter lets only b through, and the thread moves between its two calls. */
static void calls_are_timed_under_a_filter(void **state)
{
	struct fixture *f = run_script(state, "cpu0 on t7 b+0:c @10 on b+4:n @30 b+8:r ..99 "
					      "cpu1 on t7 b+0:c @50 on b+4:n @55 b+8:r ..99");

	assert_int_equal(f->all->calls, 2);
	assert_int_equal(f->all->latency.count, 2);
	assert_int_equal(f->all->latency.sum_ns, 25 * US);
}

static void a_silent_sink_is_not_awaited_for_ever(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script, "t7 a+0:c @10 b+0:r @20 a+4:n !a+8 @21 ..100");
	assert_int_equal(f->all->calls, 0);
	script_run(&f->script, "..300000");
	assert_int_equal(f->all->latency.count, 1);
}

static void no_clock_gives_no_latency(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:c b+0:r a+4:c b+0:r a+8:n");

	assert_int_equal(f->all->calls, 2);
	assert_int_equal(f->all->latency.count, 0);
	assert_non_null(strstr(watch_why_untimed(f->all), "no usable clock"));
}

static void quantiles_are_within_one_percent(void **state)
{
	CLEANUP(free) struct histogram *h = xcalloc(1, sizeof(*h));

	assert_int_equal(histogram_quantile(h, 0.5), 0);
	for (uint64_t i = 1; i <= 10000; i++)
		histogram_add(h, i * US);
	for (int percent = 1; percent < 100; percent++)
		assert_in_range(histogram_quantile(h, percent / 100.0), percent * 99 * US,
				percent * 101 * US);
	assert_int_equal(histogram_quantile(h, 1), 10000 * US);
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		assert_int_equal(h->at_most[i], MIN(histogram_bounds_ns[i] / US, 10000));
	histogram_add(h, 0);
	histogram_add(h, UINT64_MAX);
	assert_int_equal(histogram_quantile(h, 0), 0);
	assert_int_equal(histogram_quantile(h, 1), UINT64_MAX);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(watch_counts_recursive_calls_but_not_loops),
		TEST(call_is_timed_across_sleep_and_migration),
		TEST(kernel_time_is_not_running_time),
		TEST(sparse_timestamps_state_their_error),
		TEST(a_call_cut_by_a_gap_is_not_timed),
		TEST(a_cut_call_fires_once_on_its_lower_bound),
		TEST(a_call_whose_start_is_lost_fires_on_the_rest),
		TEST(a_call_through_short_gaps_is_slow_though_no_part_is),
		TEST(two_usual_calls_around_a_gap_are_not_joined),
		TEST(parts_with_a_whole_call_between_them_are_not_joined),
		TEST(a_wait_up_to_a_gap_is_a_lower_bound),
		TEST(a_gap_in_which_others_ran_cuts_nothing),
		TEST(a_swap_cuts_only_the_thread_that_ran_then),
		TEST(running_in_a_gap_shows_in_the_share_seen),
		TEST(a_call_fires_at_its_limit_and_comes_again_at_its_end),
		TEST(a_call_in_which_its_thread_exits_is_not_slow),
		TEST(a_call_lasts_while_other_coroutines_run),
		TEST(a_call_that_blocks_in_traced_kernel_code_is_timed),
		TEST(the_edge_of_a_window_is_no_call_and_no_return),
		TEST(a_watch_follows_the_processes_that_have_its_function),
		TEST(call_that_slept_through_a_gap_is_not_timed),
		TEST(gap_on_the_previous_cpu_does_not_cut_a_call),
		TEST(calls_are_timed_under_a_filter),
		TEST(a_silent_sink_is_not_awaited_for_ever),
		TEST(no_clock_gives_no_latency),
		cmocka_unit_test(quantiles_are_within_one_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
