// SPDX-License-Identifier: MIT
/* What ran with no trace: on an untraced CPU, or after an exec that gained privileges. */
#include "support/unit.h"

#include "trace/untraced.h"
#include "capture/sideband/setuid.h"
#include "capture/untraced.h"

/* Beyond Linux's limit, so no such processes are running. */
enum { OURS = 5000001, CHILD, OTHER };

#define MS NSEC_PER_MSEC

static struct untraced_cpu untraced_cpu = { 0, "it has no trace unit" };
static size_t nr_untraced;

static void health(struct source *source, struct source_health *to)
{
	*to = (struct source_health){ .untraced = &untraced_cpu, .nr_untraced = nr_untraced };
}

/* What is found when CPU 0 runs @tid from 10 to 30 ms, or loses its events then if that is -1. */
static struct record_list find(int32_t tid)
{
	static const struct source_ops ops = { .health = health };
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_new();
	CLEANUP(record_put) struct record batch = record_of_sched(sched_batch_new(0, 2));
	struct sched_event *events = batch.sched->events;
	struct source source = { &ops };
	struct capture_settings settings;
	struct record_list found = { 0 };
	struct untraced_finder *finder;

	settings_init(&settings);
	addr_spaces_comm(spaces, 0, OURS, OURS, "ours", false);
	addr_spaces_comm(spaces, 0, CHILD, CHILD, "ended", false);
	addr_spaces_exit(spaces, MS, CHILD);
	batch.sched->end_ns = 40 * MS;
	events[0] = (struct sched_event){ 10 * MS, .other = tid, .kind = SCHED_SWITCH };
	events[1] = (struct sched_event){ 30 * MS, .tid = tid, .kind = SCHED_SWITCH };
	if (tid == TID_UNKNOWN)
		events[0] = (struct sched_event){ 10 * MS, .until_ns = 30 * MS,
						  .kind = SCHED_LOST };
	finder = untraced_finder_new(&source, spaces, &settings, true);
	untraced_finder_add(finder, &batch);
	untraced_finder_report(finder, &(struct record_list){ 0 }, &found);
	untraced_finder_free(finder);
	trace_config_clear(&source.config);
	return found;
}

static void only_a_chosen_thread_on_an_untraced_cpu_is_found(void **state)
{
	struct record_list found;

	nr_untraced = 0;
	assert_int_equal(find(OURS).count, 0);
	nr_untraced = 1;
	assert_int_equal(find(OTHER).count, 0);
	assert_int_equal(find(CHILD).count, 0);
	found = find(OURS);
	assert_int_equal(found.count, 1);
	assert_true(found.records->pid == OURS && found.records->ran_ns == 20 * MS);
	record_list_clear(&found);
}

static void lost_scheduling_records_of_an_untraced_cpu_count_as_a_run(void **state)
{
	struct record_list found;

	nr_untraced = 1;
	found = find(TID_UNKNOWN);
	assert_int_equal(found.count, 1);
	assert_int_equal(found.records->pid, TID_UNKNOWN);
	record_list_clear(&found);
}

static void a_warning_names_the_longest_runs_of_each_cause(void **state)
{
	CLEANUP(quality_clear) struct quality quality = { 0 };
	struct untraced_runs runs = { 0 };
	struct trace_config config = { 0 };

	trace_config_add_untraced(&config, 1, "no unit", false);
	for (int32_t pid = 1; pid <= 1000; pid++)
		untraced_runs_add(
			&runs,
			&(struct record){ .pid = pid, .until_ns = pid, .ran_ns = MS, .cpu = 1 },
			"short");
	for (int i = 0; i < 2; i++)
		untraced_runs_add(
			&runs,
			&(struct record){
				.pid = OURS, .until_ns = MS, .ran_ns = 10 * MS, .cpu = 1 },
			"long");
	untraced_runs_add(&runs, &(struct record){ .pid = CHILD, .cpu = UNTRACED_SETUID }, "ping");
	untraced_runs_warn(&runs, &config, &quality);
	assert_int_equal(quality.nr_warnings, 2);
	assert_contains(quality.warnings[0],
			"untraced: long (process 5000001) for 20.0ms on CPU 1, ");
	assert_contains(quality.warnings[0], "and others; the cause: no unit");
	assert_contains(quality.warnings[1], "ping (process 5000002); the cause: Linux ends");
	untraced_runs_clear(&runs);
	trace_config_clear(&config);
}

static bool admit(struct setuid_filter *filter, enum record_kind kind, int32_t pid, bool spare)
{
	const struct record record = { kind, pid, pid, MS, .parent_pid = OURS };

	return setuid_admit(filter, &record, spare);
}

static void a_false_exit_is_held_back_and_the_spare_rings_take_over(void **state)
{
	struct setuid_filter filter = { .has_spare_rings = true };

	assert_true(admit(&filter, RECORD_EXEC, OURS, false));
	assert_false(admit(&filter, RECORD_EXEC, OURS, true));
	assert_false(admit(&filter, RECORD_EXIT, OURS, false));
	assert_false(admit(&filter, RECORD_EXIT, OURS, true));
	assert_true(admit(&filter, RECORD_MMAP, OURS, true));
	assert_false(admit(&filter, RECORD_MMAP, OTHER, true));
	assert_true(filter.execs.count == 1 && filter.execs.records->pid == OURS);

	assert_true(admit(&filter, RECORD_FORK, CHILD, true));
	assert_true(admit(&filter, RECORD_EXIT, OURS, true));
	assert_true(admit(&filter, RECORD_EXEC, CHILD, true));
	assert_true(admit(&filter, RECORD_MMAP, CHILD, true));
	assert_true(admit(&filter, RECORD_EXIT, CHILD, true));
	assert_true(filter.execs.count == 1 && !filter.nr_dropped && !filter.processes);
	setuid_clear(&filter);
}

static void the_exit_of_a_process_that_died_while_loading_comes_late(void **state)
{
	struct setuid_filter filter = { 0 };
	struct record exit;

	assert_true(admit(&filter, RECORD_EXEC, OURS, false));
	assert_false(admit(&filter, RECORD_EXIT, OURS, false));
	assert_false(setuid_take_exit(&filter, 2 * MS, &exit));
	assert_true(setuid_take_exit(&filter, now_ns(), &exit));
	assert_true(exit.kind == RECORD_EXIT && exit.tid == OURS);
	assert_true(!filter.execs.count && !filter.processes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_chosen_thread_on_an_untraced_cpu_is_found),
		cmocka_unit_test(lost_scheduling_records_of_an_untraced_cpu_count_as_a_run),
		cmocka_unit_test(a_warning_names_the_longest_runs_of_each_cause),
		cmocka_unit_test(a_false_exit_is_held_back_and_the_spare_rings_take_over),
		cmocka_unit_test(the_exit_of_a_process_that_died_while_loading_comes_late),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
