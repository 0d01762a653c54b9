// SPDX-License-Identifier: MIT
/* Timing from app:begin, at a+4 and b+4, to app:end, at a+20 and b+20; and from app:tick, at c+4. */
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
	const struct watch *pair, *tick, *other, *absent;
	struct watched_call slow;
	unsigned int reports;
};

static void on_slow(void *context, const struct watch *watch, const struct watched_call *call)
{
	((struct fixture *)context)->slow = *call;
	((struct fixture *)context)->reports++;
}

static const struct watch *add(struct fixture *f, struct watch_options options)
{
	options.over_ns = 100 * US;
	options.on_slow = on_slow;
	options.context = f;
	return watcher_add(f->watcher, &options);
}

static int setup(void **state)
{
	static const struct probe_site sites[] = {
		{ 4, "app:begin" }, { 20, "app:end" },	 { 260, "app:begin" },
		{ 276, "app:end" }, { 516, "app:tick" },
	};
	struct fixture *f = *state = xcalloc(1, sizeof(*f));

	f->watcher = watcher_new();
	f->pair = add(f, (struct watch_options){ .from = "app:begin", .to = "end" });
	f->tick = add(f, (struct watch_options){ .from = "tick" });
	f->other = add(f, (struct watch_options){ .from = "begin", .tasks.comm = "other" });
	f->absent = add(f, (struct watch_options){ .from = "app:tock" });
	script_init(
		&f->script, &f->watcher->analysis,
		(struct timeline_options){ .queue_limit = MIB, .timeout_ns = 250 * NSEC_PER_MSEC });
	image_set_probes(f->script.image, sites, ARRAY_SIZE(sites));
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

static void probes_within_one_range_are_placed_by_instruction(void **state)
{
	struct fixture *f = run_script(state, "t7 d+0:c @10 a+0:r*10 @20 d+4:n @21");
	CLEANUP(free) char *why = probe_names_why_unknown(f->absent->probes);

	assert_int_equal(f->pair->calls, 1);
	assert_int_equal(f->pair->slowest.start_ns, SCRIPT_EPOCH + 12 * US);
	assert_int_equal(f->pair->slowest.end_ns, SCRIPT_EPOCH + 16 * US);
	assert_int_equal(f->pair->slowest.instructions, 4);
	assert_int_equal(f->other->calls, 0);
	assert_false(f->absent->found);
	assert_non_null(strstr(why, "no probe is named app:tock; candidates: app:tick, "));
}

static void interval_is_timed_across_sleep_and_migration(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script, "cpu1 on t8 a+8:n @500 a+12:n*3 @510 !a+24 @511 ..600");
	script_run(&f->script, "cpu0 on t8 a+0:n @5 a+4:n @10 !a+8 @10 ..600");
	assert_int_equal(f->pair->slow, 1);
	assert_int_equal(f->slow.tid, 8);
	assert_int_equal(f->slow.end_ns - f->slow.start_ns, 500 * US);
	assert_int_equal(f->slow.running_ns, 10 * US);
}

static void each_hit_to_the_next_leaves_out_the_last(void **state)
{
	struct fixture *f = run_script(state,
				       "t7 c+0:n @1 c+4:j @10 c+4:j @30 c+4:j @60 c+8:n @70");

	assert_int_equal(f->tick->calls, 2);
	assert_int_equal(f->tick->latency.sum_ns, 50 * US);
	assert_int_equal(f->tick->cut + f->tick->unpaired, 0);
}

static void intervals_nest(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:n @1 a+4:n @10 a+8:c b+0:n*2 @20 b+8:n*4 @25 "
					      "b+24:r a+12:n*3 @50");

	assert_int_equal(f->pair->latency.count, 2);
	assert_int_equal(f->pair->latency.sum_ns, 45 * US);
	assert_int_equal(f->pair->unpaired, 0);
}

static void a_start_with_no_end_is_unpaired_and_not_slow(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:n @1 a+4:j @10 a+0:n @490 a+4:n @500 "
					      "a+8:j*4 @520 a+20:n @900");

	assert_int_equal(f->pair->latency.sum_ns, 20 * US);
	assert_int_equal(f->pair->unpaired, 2);
	assert_int_equal(f->pair->slow, 0);
}

static void an_end_in_another_thread_ends_nothing(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:n @1 a+4:n @10 !a+8 on t8 a+16:n @20 a+20:j "
					      "@30 a+20:n @40");

	assert_int_equal(f->pair->latency.count, 0);
	assert_non_null(strstr(watch_why_untimed(f->pair), "one thread"));
}

static void a_gap_cuts_an_interval_once(void **state)
{
	struct fixture *f = run_script(state, "t7 a+0:n @1 a+4:n @10 a+8:n @20 gap t7 a+16:n @500 "
					      "a+20:j @510 a+4:n @520 a+8:n*4 @530");

	assert_int_equal(f->pair->calls, 2);
	assert_int_equal(f->pair->cut, 1);
	assert_int_equal(f->pair->latency.sum_ns, 10 * US);
	assert_int_equal(f->pair->slow + f->pair->unpaired, 0);
}

static void a_part_after_a_gap_can_be_slow(void **state)
{
	struct fixture *f = run_script(state, "t7 c+0:n @1 c+4:n @10 gap t7 c+8:n @50 c+12:j @400 "
					      "c+4:n @410");

	assert_int_equal(f->tick->cut, 1);
	assert_int_equal(f->tick->slow, 1);
	assert_true(f->slow.cut);
}

static void strobed_hits_are_not_timed(void **state)
{
	struct fixture *f = run_script(state, "T7 c+0:n @1 c+4:n @10 on c+0:n @500 c+4:n @510");

	assert_int_equal(f->tick->latency.count + f->tick->slow, 0);
	assert_int_equal(f->tick->cut, 1);
}

/* Both sinks deliver up to @us, in steps that let deadlines be checked. */
static void pass_time(struct fixture *f, unsigned int from_us, unsigned int us)
{
	for (unsigned int at = from_us; at <= us; at += 20000) {
		CLEANUP(free) char *words = xasprintf("cpu0 ..%u cpu1 ..%u", at, at);

		script_run(&f->script, words);
	}
}

static void a_hung_interval_is_reported_before_it_ends(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script, "on t7 a+0:n @1 a+4:n @10 !a+8 @11");
	pass_time(f, 20000, 100000);
	assert_int_equal(f->reports, 1);
	assert_true(f->slow.unfinished);
	run_script(state, "cpu0 on t7 a+8:n @100010 a+12:n*3 @100020");
	assert_true(f->slow.announced && !f->slow.unfinished);
	assert_int_equal(f->pair->slow, 1);
	assert_int_equal(f->pair->latency.count, 1);
}

static void a_thread_that_leaves_its_loop_and_exits_is_withdrawn(void **state)
{
	struct fixture *f = *state;

	script_run(&f->script, "on t8 c+0:n @1 c+4:n @10 !c+8 @11");
	pass_time(f, 20000, 100000);
	assert_int_equal(f->tick->slow, 1);
	addr_spaces_exit(f->script.spaces, SCRIPT_EPOCH + 110000 * US, 8);
	pass_time(f, 120000, 160000);
	assert_true(f->slow.withdrawn);
	assert_int_equal(f->tick->withdrawn, 1);
	assert_int_equal(f->tick->slow + f->tick->calls, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(probes_within_one_range_are_placed_by_instruction,
						setup, teardown),
		cmocka_unit_test_setup_teardown(interval_is_timed_across_sleep_and_migration, setup,
						teardown),
		cmocka_unit_test_setup_teardown(each_hit_to_the_next_leaves_out_the_last, setup,
						teardown),
		cmocka_unit_test_setup_teardown(intervals_nest, setup, teardown),
		cmocka_unit_test_setup_teardown(a_start_with_no_end_is_unpaired_and_not_slow, setup,
						teardown),
		cmocka_unit_test_setup_teardown(an_end_in_another_thread_ends_nothing, setup,
						teardown),
		cmocka_unit_test_setup_teardown(a_gap_cuts_an_interval_once, setup, teardown),
		cmocka_unit_test_setup_teardown(a_part_after_a_gap_can_be_slow, setup, teardown),
		cmocka_unit_test_setup_teardown(strobed_hits_are_not_timed, setup, teardown),
		cmocka_unit_test_setup_teardown(a_hung_interval_is_reported_before_it_ends, setup,
						teardown),
		cmocka_unit_test_setup_teardown(
			a_thread_that_leaves_its_loop_and_exits_is_withdrawn, setup, teardown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
