// SPDX-License-Identifier: MIT
/* Run time, estimates and ranks in the profile's JSON and screens, from made-up records and counts. */
#include "support/unit.h"

#include "output/screen.h"
#include "output/summary-json.h"
#include "support/script.h"

#define MS NSEC_PER_MSEC
#define AT(ms) (SCRIPT_EPOCH + (ms)*MS)
#define SWITCH(ms, from, to) \
	{ \
		AT(ms), .kind = SCHED_SWITCH, .tid = (from), .other = (to) \
	}
#define DIES(ms, from, to) \
	{ \
		AT(ms), .kind = SCHED_SWITCH, .state = SWITCH_DEAD, .tid = (from), .other = (to) \
	}
#define LOST(from_ms, to_ms) \
	{ \
		AT(from_ms), .kind = SCHED_LOST, .until_ns = AT(to_ms) \
	}
#define BATCH(cpu, from_ms, to_ms, running, ...) \
	do { \
		const struct sched_event events[] = { { 0 }, __VA_ARGS__ }; \
		add_batch(cpu, from_ms, to_ms, running, events + 1, ARRAY_SIZE(events) - 1); \
	} while (0)

enum { IDLE, ROBOT = 7, ROBOT_THREAD, OTHER };

static struct script script;
static struct profile *profile;
static struct analysis *analysis;
static struct quality quality;
static struct totals gained;
static struct stream_counts streams[SCRIPT_CPUS];
static json_t *json;

static int set_up(void **state)
{
	static const struct analysis_ops no_ops;
	static struct analysis unused = { &no_ops };

	script_init(&script, &unused, (struct timeline_options){ 0 });
	profile = profile_new(true);
	analysis = &profile->analysis;
	analysis->config = &script.config;
	analysis->spaces = script.spaces;
	analysis->ops->start(analysis);
	return 0;
}

static int tear_down(void **state)
{
	json_decref(TAKE(json));
	profile_free(profile);
	script_clear(&script);
	return 0;
}

static void add_batch(int cpu, uint64_t from_ms, uint64_t to_ms, int32_t running,
		      const struct sched_event *events, size_t count)
{
	struct sched_batch *batch = sched_batch_new(cpu, count);
	CLEANUP(record_put) struct record record = { 0 };

	batch->start_ns = AT(from_ms);
	batch->end_ns = AT(to_ms);
	batch->running = running;
	memcpy(batch->events, events, count * sizeof(*events));
	record = record_of_sched(batch);
	analysis->ops->record(analysis, &record);
}

static void count_at(int32_t tid, uint64_t time_ns, struct thread_count count)
{
	struct thread_info who;

	addr_spaces_thread(script.spaces, tid, time_ns, &who);
	analysis->ops->thread(analysis, &who, &count);
	gained.instructions += count.instructions;
	gained.strobed += count.strobed ? count.instructions : 0;
}

static void decoded(int32_t tid, uint64_t instructions, double unseen)
{
	count_at(tid, TIME_NEVER, (struct thread_count){ instructions, unseen });
}

/* One instruction at the start of the function with this @letter. */
static void ran(char letter, uint64_t count, double unseen)
{
	size_t nr_symbols;
	const struct symbol *symbols = image_symbols(script.image, &nr_symbols);

	analysis->ops->block(analysis, &(struct block_count){ .image = script.image,
							      .offset = symbols[letter - 'a'].start,
							      .size = 4,
							      .instructions = 1,
							      .count = count,
							      .unseen = unseen });
}

static void end_second(void)
{
	analysis->ops->collected(analysis, &gained, streams);
	gained = (struct totals){ 0 };
	memset(streams, 0, sizeof(streams));
	profile_tick(profile, NSEC_PER_SEC);
}

/* Returns the 1s window, and leaves the totals in @json. */
static const json_t *tick(void)
{
	CLEANUP(summary_clear) struct summary summary;

	end_second();
	summary_init(&summary, profile, &quality, 100, 0);
	json_decref(json);
	json = summary_json(&summary);
	return json_object_get(json_object_get(json, "windows"), "1s");
}

static const json_t *row_in(const json_t *counts, const char *list, size_t index)
{
	return json_array_get(json_object_get(counts, list), index);
}

/* "ID:MILLISECONDS ..." in order of rank, with a dash for an unknown run time. */
static void assert_times(const json_t *counts, const char *list, const char *expected)
{
	const json_t *row;
	char text[256] = "";
	size_t i;

	json_array_foreach(json_object_get(counts, list), i, row) {
		char *end = text + strlen(text);

		end += sprintf(end, "%s%.0f:", i ? " " : "",
			       json_get_number(row, "tid") ?: json_get_number(row, "pid"));
		if (json_is_null(json_object_get(row, "cpu_ns")))
			strcpy(end, "-");
		else
			sprintf(end, "%g", json_get_number(row, "cpu_ns") / MS);
	}
	assert_string_equal(text, expected);
}

#define assert_number(object, key, expected) \
	do { \
		assert_true(json_is_number(json_object_get(object, key))); \
		assert_float_equal(json_get_number(object, key), expected, 1e-6); \
	} while (0)

static char *draw(bool stats)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (stats)
		screen_stats(out, json);
	else
		screen_report(out, json, 20);
	fclose(out);
	return text;
}

static void tasks_rank_by_run_time_summed_over_cpus(void **state)
{
	const json_t *second;

	BATCH(0, 0, 1000, IDLE, SWITCH(100, IDLE, ROBOT), SWITCH(400, ROBOT, OTHER),
	      SWITCH(900, OTHER, IDLE));
	BATCH(1, 0, 1000, TID_UNKNOWN, SWITCH(50, ROBOT, ROBOT_THREAD),
	      SWITCH(450, ROBOT_THREAD, IDLE));
	decoded(ROBOT, 10, 0);
	decoded(OTHER, 9000, 0);
	second = tick();
	assert_times(second, "threads", "9:500 8:400 7:350");
	assert_times(second, "processes", "7:750 9:500");
	assert_number(second, "cpu_ns", 1250 * MS);
	assert_number(second, "sched_ns", 1000 * MS);
	assert_number(second, "sched_covered", 1);
}

static void thread_that_never_switches_has_each_whole_window(void **state)
{
	decoded(OTHER, 1, 0);
	BATCH(0, 0, 1000, OTHER);
	assert_times(tick(), "threads", "9:1000");
	/* Nor need the batch or the trace name it again. */
	for (uint64_t ms = 1000; ms < 100000; ms += 1000) {
		BATCH(0, ms, ms + 500, TID_UNKNOWN);
		BATCH(0, ms + 500, ms + 1000, TID_UNKNOWN);
		assert_times(tick(), "threads", "9:1000");
	}
	assert_times(json, "threads", "9:100000");
	assert_times(json_object_get(json_object_get(json, "windows"), "10s"), "processes",
		     "9:10000");
}

static void process_with_no_image_is_listed_first(void **state)
{
	CLEANUP(free) char *screen = NULL;
	struct thread_info jit;
	const json_t *second;

	BATCH(0, 0, 1000, OTHER);
	BATCH(1, 0, 1000, ROBOT, SWITCH(20, ROBOT, IDLE));
	addr_spaces_thread(script.spaces, OTHER, 0, &jit);
	analysis->ops->missing(analysis, &jit, NULL, 5000);
	decoded(ROBOT, 1000000, 0);
	second = tick();
	assert_times(second, "processes", "9:1000 7:20");
	assert_number(row_in(second, "processes", 0), "instructions", 0);
	assert_number(row_in(second, "processes", 0), "share_decoded", 0);
	screen = draw(true);
	assert_contains(screen, "  other (9), no image                             100%");
}

static void untraced_tasks_are_not_listed(void **state)
{
	/* One that the filter leaves out, such as a kernel thread, and one that is not known at all. */
	BATCH(0, 0, 1000, OTHER, SWITCH(700, OTHER, 4242), SWITCH(800, 4242, ROBOT));
	decoded(ROBOT, 2, 0);
	decoded(TID_UNKNOWN, 1, 0);
	assert_times(tick(), "threads", "7:200 -1:-");
	assert_number(json, "cpu_ns", 200 * MS);
}

static void run_time_before_the_first_trace_is_in_the_totals_only(void **state)
{
	BATCH(0, 0, 1000, ROBOT_THREAD);
	assert_times(tick(), "threads", "");
	BATCH(0, 1000, 2000, ROBOT);
	decoded(ROBOT, 1, 0);
	assert_times(tick(), "processes", "7:1000");
	assert_times(json, "threads", "7:1000 8:1000");
	assert_number(json, "cpu_ns", 2000 * MS);
}

static void new_capture_forgets_what_the_last_one_traced(void **state)
{
	BATCH(0, 0, 1000, OTHER);
	decoded(OTHER, 1, 0);
	tick();
	analysis->ops->start(analysis);
	BATCH(0, 5000, 6000, OTHER);
	assert_times(tick(), "threads", "");
	assert_number(json, "sched_covered", 1);
}

static void process_that_left_the_filter_is_no_longer_listed(void **state)
{
	profile->run_time.filter_varies = true;
	decoded(OTHER, 1, 0);
	for (uint64_t ms = 0; ms < 7000; ms += 1000) {
		BATCH(0, ms, ms + 1000, OTHER);
		assert_times(tick(), "threads", ms < 6000 ? "9:1000" : "");
	}
}

static void exec_keeps_the_run_time_unless_it_is_of_csmonctl(void **state)
{
	BATCH(0, 0, 1000, OTHER);
	BATCH(1, 0, 1000, ROBOT_THREAD, SWITCH(600, ROBOT, IDLE));
	addr_spaces_comm(script.spaces, AT(10), OTHER, OTHER, "csmonctl", true);
	/* The thread that execs takes the main thread's ID. */
	addr_spaces_comm(script.spaces, AT(10), ROBOT, ROBOT, "next", true);
	decoded(OTHER, 1, 0);
	decoded(ROBOT, 1, 0);
	tick();
	BATCH(0, 1000, 2000, OTHER);
	BATCH(1, 1000, 2000, ROBOT);
	assert_times(tick(), "processes", "7:1000");
	assert_number(row_in(json, "processes", 0), "cpu_ns", 1600 * MS);
	assert_string_equal(json_get_text(row_in(json, "processes", 0), "comm"), "next");
}

static void reused_pid_is_another_process(void **state)
{
	BATCH(0, 0, 1000, OTHER, DIES(100, OTHER, IDLE), SWITCH(200, IDLE, OTHER),
	      DIES(400, OTHER, IDLE), SWITCH(500, IDLE, OTHER));
	for (uint64_t ms = 100; ms <= 400; ms += 300) {
		addr_spaces_exit(script.spaces, AT(ms - 1), OTHER);
		addr_spaces_fork(script.spaces, AT(ms + 50), OTHER, OTHER, ROBOT, ROBOT);
	}
	/* The third is not traced. */
	count_at(OTHER, AT(50), (struct thread_count){ 1 });
	count_at(OTHER, AT(300), (struct thread_count){ 1 });
	assert_times(tick(), "processes", "9:200 9:100");
}

static void lost_records_are_counted_and_charged_to_nobody(void **state)
{
	const json_t *second;

	decoded(ROBOT, 1, 0);
	decoded(OTHER, 1, 0);
	BATCH(0, 0, 300, ROBOT, LOST(100, 400));
	BATCH(0, 300, 600, ROBOT, SWITCH(450, OTHER, ROBOT));
	/* A whole batch is missing, and then nothing says who runs. */
	BATCH(0, 700, 800, TID_UNKNOWN);
	BATCH(0, 800, 1000, OTHER);
	second = tick();
	assert_times(second, "threads", "7:250 9:250");
	assert_number(second, "sched_covered", 0.5);
}

static void looped_replay_counts_each_pass(void **state)
{
	decoded(ROBOT, 1, 0);
	for (int pass = 0; pass < 3; pass++) {
		BATCH(0, 0, 50, TID_UNKNOWN, SWITCH(40, IDLE, ROBOT));
		BATCH(1, 0, 50, IDLE);
		BATCH(0, 50, 100, ROBOT);
		BATCH(1, 50, 100, IDLE);
	}
	assert_times(tick(), "threads", "7:180");
	assert_number(json, "sched_ns", 300 * MS);
	assert_number(json, "sched_covered", 1);
}

static void unknown_run_time_ranks_by_estimate(void **state)
{
	decoded(ROBOT, 100, 900);
	decoded(OTHER, 500, 0);
	assert_times(tick(), "processes", "7:- 9:-");
	assert_true(json_is_null(json_object_get(json, "sched_covered")));

	BATCH(0, 0, 1000, TID_UNKNOWN);
	BATCH(1, 0, 1000, OTHER, SWITCH(10, OTHER, IDLE));
	decoded(ROBOT, 100, 900);
	decoded(OTHER, 500, 0);
	assert_times(tick(), "processes", "7:- 9:10");
}

static void functions_rank_by_estimate_and_counts_stay_as_decoded(void **state)
{
	CLEANUP(free) char *stats = NULL, *report = NULL;
	const json_t *second, *first;

	ran('a', 300, 0);
	ran('b', 60, 450.3);
	ran('b', 40, 149.6);
	decoded(ROBOT, 300, 0);
	count_at(OTHER, 0, (struct thread_count){ 100, 599.9, true });
	second = tick();
	first = row_in(second, "functions", 0);
	assert_string_equal(json_get_text(first, "name"), "b");
	assert_number(first, "instructions", 100);
	assert_number(first, "calls", 100);
	assert_number(first, "estimated_instructions", 700);
	assert_number(row_in(second, "functions", 1), "estimated_instructions", 300);
	assert_number(row_in(second, "threads", 0), "share_decoded", 0.142857);
	assert_number(row_in(second, "threads", 1), "share_decoded", 1);
	assert_number(second, "estimated_instructions", 1000);
	assert_true(json_is_false(json_object_get(second, "exact")));

	stats = draw(true);
	assert_contains(stats, "  other (9), strobed                            ~70.0%");
	assert_contains(stats, "strobed  other (9)\n~ marks an estimate");
	report = draw(false);
	assert_contains(report, "           100            ~700 ~70.0%         100  b (");
	assert_contains(report, "strobed       other (9)\n");

	decoded(OTHER, 5, 0);
	second = tick();
	assert_true(json_is_true(json_object_get(second, "exact")));
	assert_true(json_is_false(json_object_get(row_in(second, "threads", 0), "strobed")));
	assert_number(second, "estimated_instructions", 5);
}

static void eviction_keeps_the_largest_by_run_time_and_by_estimate(void **state)
{
	const int32_t crowd = 3000;
	struct thread_info jit;
	bool kept = false;

	addr_spaces_thread(script.spaces, OTHER, 0, &jit);
	analysis->ops->missing(analysis, &jit, NULL, 1);
	BATCH(0, 0, 1000, OTHER);
	BATCH(1, 0, 1, ROBOT);
	decoded(ROBOT, 1, 1e9);
	for (int32_t i = 0; i < crowd; i++) {
		BATCH(1, 2ULL * i + 1, 2ULL * i + 3, 1000 + i);
		decoded(1000 + i, 1000, 0);
	}
	for (int i = 0; i <= WINDOW_TICKS; i++)
		end_second();
	tick();
	assert_in_range(HASH_COUNT(profile->threads.rows), 2, crowd / 2);
	assert_number(row_in(json, "threads", 0), "tid", OTHER);
	for (const struct row *row = profile->threads.rows; row; row = row->hh.next)
		kept |= row->tid == ROBOT;
	assert_true(kept);
}

static void printed_json_is_what_jansson_would_print(void **state)
{
	CLEANUP(json_decref) json_t *extra = json_pack("{s{si}}", "trigger", "tid", 7);
	CLEANUP(summary_clear) struct summary summary;
	CLEANUP(free) char *printed = NULL, *expected = NULL;
	size_t len;
	FILE *out = open_memstream(&printed, &len);

	ran('a', UINT64_MAX, 0);
	ran('b', 1, 9);
	end_second();
	summary_init(&summary, profile, &quality, SIZE_MAX, 0);
	summary.periods[PERIOD_ALL].functions.rows[1].name = "\"operator/\"\"\\x0a \xc3\xa9\\";
	summary.has_cycles = true;
	summary.has_time = summary.has_inclusive = true;
	summary_json_open(out, &summary, extra);
	fputc('}', out);
	fclose(out);
	json = summary_json(&summary);
	json_object_update(json, extra);
	expected = json_dumps(json, JSON_STYLE);
	assert_string_equal(printed, expected);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(tasks_rank_by_run_time_summed_over_cpus),
		TEST(thread_that_never_switches_has_each_whole_window),
		TEST(process_with_no_image_is_listed_first),
		TEST(untraced_tasks_are_not_listed),
		TEST(run_time_before_the_first_trace_is_in_the_totals_only),
		TEST(new_capture_forgets_what_the_last_one_traced),
		TEST(process_that_left_the_filter_is_no_longer_listed),
		TEST(exec_keeps_the_run_time_unless_it_is_of_csmonctl),
		TEST(reused_pid_is_another_process),
		TEST(lost_records_are_counted_and_charged_to_nobody),
		TEST(looped_replay_counts_each_pass),
		TEST(unknown_run_time_ranks_by_estimate),
		TEST(functions_rank_by_estimate_and_counts_stay_as_decoded),
		TEST(eviction_keeps_the_largest_by_run_time_and_by_estimate),
		TEST(printed_json_is_what_jansson_would_print),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
