// SPDX-License-Identifier: MIT
/* The perf source on rings that are plain memory, for the losses that the board seldom shows. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "capture/perf/pmu.h"
#include "capture/perf/queue.h"
#include "support/perf-builder.h"

#include <cmocka.h>

#define AUX_SIZE 64
#define PAGE 4096
#define NOW NSEC_PER_SEC

static struct perf_event_kind kind = { .attr.sample_type = PERF_SAMPLE_TIME };
static struct perf_unit units[2];
static struct perf_cpu pcpus[2];
static struct perf_queue queue;
static uint8_t trace[AUX_SIZE];

static int set_up(void **state)
{
	for (int i = 0; i < AUX_SIZE; i++)
		trace[i] = i;
	for (int cpu = 0; cpu < 2; cpu++) {
		units[cpu] = (struct perf_unit){ .stream = { .cpu = cpu, .trace_id = 0x10 + cpu } };
		pcpus[cpu] = (struct perf_cpu){ &kind, &units[cpu], AUX_SIZE, .aux = trace };
		pcpus[cpu].ring.page = xcalloc(2, PAGE);
		pcpus[cpu].ring.page->data_offset = pcpus[cpu].ring.size = PAGE;
	}
	kind.to_tasks = true;
	kind.attr.context_switch = 1;
	queue = (struct perf_queue){ xcalloc(1, sizeof(struct perf_sink)), 1 };
	perf_queue_start(&queue, 100);
	return 0;
}

static int tear_down(void **state)
{
	free(pcpus[0].ring.page);
	free(pcpus[1].ring.page);
	perf_queue_clear(&queue);
	return 0;
}

/* The last word is the time. */
static void emit_with(int cpu, uint32_t type, uint16_t misc, const uint64_t *words, size_t size)
{
	struct perf_event_mmap_page *page = pcpus[cpu].ring.page;
	struct perf_event_header header = { type, misc, sizeof(header) + size };

	memcpy(mempcpy((char *)page + PAGE + page->data_head, &header, sizeof(header)), words,
	       size);
	page->data_head += header.size;
}

static void emit(int cpu, uint32_t type, const uint64_t *words, size_t size)
{
	emit_with(cpu, type, 0, words, size);
}

static void deliver(uint64_t whole_ns)
{
	assert_int_equal(perf_queue_gather(&queue, &pcpus[0], NOW), 0);
	assert_int_equal(perf_queue_gather(&queue, &pcpus[1], NOW), 0);
	perf_queue_deliver(&queue, whole_ns);
}

/* The next chunk has these, and no gap but @gap.  It is lent until the next call. */
static const struct chunk *expect(size_t len, uint64_t end_ns, enum gap_cause gap)
{
	static struct chunk *chunk;

	chunk_put(chunk);
	chunk = perf_queue_pop(&queue);
	assert_non_null(chunk);
	assert_int_equal(chunk->len, len);
	assert_int_equal(chunk->end_ns, end_ns);
	for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++)
		assert_int_equal(chunk->gaps[cause], cause == gap);
	assert_true(gap == NO_GAP || chunk->restart);
	return chunk;
}

static void a_shared_sink_is_put_in_order_of_time(void **state)
{
	emit(0, PERF_RECORD_AUX, WORDS(48, 32, 0, 300));
	emit(1, PERF_RECORD_AUX, WORDS(0, 16, 0, 200));
	deliver(400);
	assert_int_equal(expect(16, 200, NO_GAP)->start_ns, 100);
	assert_int_equal(expect(32, 300, NO_GAP)->data[17], 1);
	assert_int_equal(expect(0, 400, NO_GAP)->seq, 2);
	assert_int_equal(perf_cpu_taken(&pcpus[0]), 80);
}

static void repeated_sink_contents_are_a_gap(void **state)
{
	emit(0, PERF_RECORD_AUX, WORDS(0, 32, 0, 200));
	emit(1, PERF_RECORD_AUX, WORDS(0, 32, 0, 300));
	deliver(0);
	expect(32, 200, NO_GAP);
	assert_int_equal(expect(0, 300, GAP_SINK_STOP)->lost_ns, 100);
}

static void a_wrap_stalls_the_event_unless_it_was_being_cycled(void **state)
{
	emit(0, PERF_RECORD_AUX, WORDS(0, 48, PERF_AUX_FLAG_TRUNCATED, 200));
	deliver(250);
	assert_int_equal(expect(48, 200, GAP_WRAP)->lost_ns, 100);
	expect(0, 250, GAP_SINK_STOP);
	assert_int_equal(pcpus[0].stalled_ns, 200);

	queue.sinks->off_ns = 290;
	queue.sinks->on_ns = 310;
	emit(1, PERF_RECORD_AUX, WORDS(0, 32, PERF_AUX_FLAG_TRUNCATED, 300));
	deliver(350);
	expect(32, 300, GAP_WRAP);
	expect(0, 350, NO_GAP);
	assert_int_equal(pcpus[1].stalled_ns, 0);
}

static void trace_whose_record_was_lost_is_dropped_and_counted(void **state)
{
	units[0].unframed = true;
	emit(0, PERF_RECORD_AUX, WORDS(0, 8, FLAG_RAW, 200));
	emit(0, PERF_RECORD_AUX, WORDS(8, 8, FLAG_RAW, 300));
	emit(0, PERF_RECORD_LOST, WORDS(1, 1, 400));
	emit(0, PERF_RECORD_AUX, WORDS(40, 8, FLAG_RAW, 400));
	deliver(0);
	expect(8, 200, NO_GAP);
	assert_false(expect(8, 300, NO_GAP)->restart);
	assert_int_equal(expect(8, 400, GAP_RING_FULL)->dropped, 24);
}

/* A thread of process 7 starts on each of two CPUs, and neither run leaves a record. */
static void run_unrecorded(int cpu, uint64_t tid, int other_cpu, uint64_t other_tid)
{
	emit(cpu, PERF_RECORD_ITRACE_START, WORDS(tid << 32 | 7, 200));
	emit(other_cpu, PERF_RECORD_ITRACE_START, WORDS(other_tid << 32 | 7, 210));
	CPU_SET(cpu, &queue.sinks->users);
	CPU_SET(other_cpu, &queue.sinks->users);
	deliver(0);
	perf_queue_idle(&queue, 0, 300);
	deliver(400);
}

static void unrecorded_run_of_two_threads_on_two_cpus_is_a_gap(void **state)
{
	run_unrecorded(0, 7, 1, 8);
	assert_int_equal(expect(0, 400, GAP_SINK_STOP)->lost_ns, 200);
}

static void unrecorded_run_after_a_fork_is_a_gap(void **state)
{
	emit(0, PERF_RECORD_FORK, WORDS(7, 8, 150, 150));
	run_unrecorded(0, 7, 1, 7);
	expect(0, 400, GAP_SINK_STOP);
}

static void unrecorded_run_of_two_cpu_wide_events_is_a_gap(void **state)
{
	kind.to_tasks = false;
	run_unrecorded(0, 7, 1, 7);
	expect(0, 400, GAP_SINK_STOP);
}

static void unrecorded_run_of_one_thread_is_no_gap(void **state)
{
	run_unrecorded(0, 7, 1, 7);
	expect(0, 400, NO_GAP);
}

static void unrecorded_run_of_threads_on_one_cpu_is_no_gap(void **state)
{
	run_unrecorded(1, 7, 1, 8);
	expect(0, 400, NO_GAP);
}

static void switch_in(int cpu, uint64_t tid, uint64_t time_ns)
{
	emit(cpu, PERF_RECORD_ITRACE_START, WORDS(tid << 32 | 7, time_ns));
	emit(cpu, PERF_RECORD_SWITCH, WORDS(time_ns + 1));
}

static void switch_out(int cpu, uint64_t time_ns)
{
	emit_with(cpu, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, WORDS(time_ns));
}

static void start_both(void)
{
	switch_in(0, 7, 200);
	switch_in(1, 8, 210);
}

/* The run on CPU 0 ends and empties the sink, which shows @gap before it. */
static const struct chunk *end_run(enum gap_cause gap)
{
	switch_out(0, 500);
	emit(0, PERF_RECORD_AUX, WORDS(0, 16, 0, 510));
	deliver(0);
	return expect(16, 510, gap);
}

static void two_that_stop_together_and_leave_the_sink_full_are_a_gap(void **state)
{
	start_both();
	switch_out(0, 300);
	switch_out(1, 301);
	deliver(0);
	switch_in(0, 7, 400);
	assert_int_equal(end_run(GAP_SINK_STOP)->lost_ns, 201);
}

static void an_exit_is_a_stop_too(void **state)
{
	start_both();
	switch_out(0, 300);
	emit(1, PERF_RECORD_EXIT, WORDS(7, 8, 301, 301));
	switch_in(0, 7, 400);
	end_run(GAP_SINK_STOP);
}

static void a_restart_is_a_stop_too(void **state)
{
	start_both();
	perf_queue_step(&queue, &pcpus[0], HOLD_PAUSE, 300);
	switch_out(1, 301);
	perf_queue_step(&queue, &pcpus[0], HOLD_RESUME, 302);
	end_run(GAP_SINK_STOP);
}

static void a_stop_beside_a_running_thread_is_no_gap(void **state)
{
	start_both();
	perf_queue_step(&queue, &pcpus[0], HOLD_PAUSE, 290);
	perf_queue_step(&queue, &pcpus[0], HOLD_RESUME, 295);
	switch_out(1, 300);
	end_run(NO_GAP);
}

static void the_slower_of_two_may_empty_the_sink_after_the_next_start(void **state)
{
	start_both();
	switch_out(1, 300);
	switch_out(0, 301);
	switch_in(0, 7, 400);
	emit(1, PERF_RECORD_AUX, WORDS(0, 32, 0, 410));
	deliver(0);
	expect(32, 410, NO_GAP);
	end_run(NO_GAP);
}

static void a_whole_run_while_the_sink_is_being_emptied_is_a_gap(void **state)
{
	switch_in(0, 7, 200);
	switch_out(0, 300);
	switch_in(1, 8, 310);
	switch_out(1, 320);
	emit(0, PERF_RECORD_AUX, WORDS(0, 32, 0, 330));
	deliver(400);
	expect(32, 330, NO_GAP);
	expect(0, 400, GAP_SINK_STOP);
}

/* The thread on CPU 0 exits so long after a whole run on CPU 1. */
static void exit_after_a_run(uint64_t after_ns, enum gap_cause gap)
{
	switch_in(0, 7, 200);
	switch_in(1, 8, 310);
	switch_out(1, 320);
	emit(0, PERF_RECORD_AUX, WORDS(0, 32, 0, 320 + after_ns));
	deliver(400 + after_ns);
	expect(32, 320 + after_ns, NO_GAP);
	expect(0, 400 + after_ns, gap);
}

static void a_whole_run_just_before_an_exit_empties_the_sink_is_a_gap(void **state)
{
	exit_after_a_run(100 * NSEC_PER_USEC, GAP_SINK_STOP);
}

static void a_whole_run_long_before_an_exit_is_no_gap(void **state)
{
	exit_after_a_run(5 * NSEC_PER_MSEC, NO_GAP);
}

static void a_run_that_ends_before_the_emptier_lets_go_is_a_gap(void **state)
{
	switch_in(0, 7, 200);
	switch_out(0, 300);
	emit(0, PERF_RECORD_AUX, WORDS(0, 32, 0, 310));
	switch_in(1, 8, 320);
	switch_out(1, 330);
	deliver(0);
	expect(32, 310, NO_GAP);
	switch_in(0, 7, 400);
	end_run(GAP_SINK_STOP);
}

static void one_cpu_repeats_the_contents_only_after_another_has_run(void **state)
{
	for (uint64_t time_ns = 200; time_ns <= 400; time_ns += 100) {
		switch_in(0, 7, time_ns);
		if (time_ns == 400) {
			switch_in(1, 8, 390);
			switch_out(1, 410);
		}
		switch_out(0, time_ns + 20);
		emit(0, PERF_RECORD_AUX, WORDS(0, 32, 0, time_ns + 30));
	}
	deliver(0);
	expect(32, 230, NO_GAP);
	expect(32, 330, NO_GAP);
	expect(0, 430, GAP_SINK_STOP);
}

static void a_thread_that_takes_over_an_event_keeps_the_sink(void **state)
{
	start_both();
	switch_out(0, 300);
	switch_out(1, 301);
	emit(0, PERF_RECORD_SWITCH, WORDS(302));
	end_run(NO_GAP);
}

static void one_thread_that_moves_in_the_kernel_is_no_gap(void **state)
{
	switch_in(0, 7, 200);
	switch_out(0, 250);
	switch_in(1, 7, 300);
	switch_out(1, 350);
	switch_in(0, 7, 400);
	end_run(NO_GAP);
}

static void records_wait_until_those_of_all_cpus_can_be_ordered(void **state)
{
	emit(1, PERF_RECORD_AUX, WORDS(0, 16, 0, NOW + 1));
	deliver(0);
	assert_null(perf_queue_pop(&queue));
	assert_int_equal(perf_queue_gather(&queue, &pcpus[1], NOW + 1), 0);
	perf_queue_deliver(&queue, 0);
	expect(16, NOW + 1, NO_GAP);
}

static void changed_trace_id_ends_the_capture(void **state)
{
	emit(1, PERF_REC_HW_ID, WORDS(0x11, 200));
	assert_int_equal(perf_queue_gather(&queue, &pcpus[1], NOW), 0);
	emit(1, PERF_REC_HW_ID, WORDS(0x12, 300));
	assert_true(perf_queue_gather(&queue, &pcpus[1], NOW) < 0);
}

static void a_move_between_start_and_stop_is_a_gap(void **state)
{
	queue.has_points = true;
	emit(0, PERF_RECORD_ITRACE_START, WORDS(7ull << 32 | 7, 200));
	emit(1, PERF_RECORD_ITRACE_START, WORDS(8ull << 32 | 7, 210));
	emit(0, PERF_RECORD_ITRACE_START, WORDS(7ull << 32 | 7, 220));
	deliver(300);
	expect(0, 300, NO_GAP);
	emit(1, PERF_RECORD_ITRACE_START, WORDS(7ull << 32 | 7, 310));
	deliver(400);
	expect(0, 400, GAP_SINK_STOP);
}

static void a_fork_between_start_and_stop_is_a_gap(void **state)
{
	queue.has_points = true;
	emit(0, PERF_RECORD_FORK, WORDS(7ull << 32 | 7, 7ull << 32 | 8, 200, 200));
	deliver(300);
	expect(0, 300, GAP_SINK_STOP);
}

static void perf_filters_are_given_by_address(void **state)
{
	struct source_request request = {
		.ranges = { { 0x5100, 0x5120, "/bin/sh", 0x100 }, { 0x9000, 0x9004 } },
		.nr_ranges = 2,
	};
	CLEANUP(free) char *ranges = NULL;
	CLEANUP(free) char *points = NULL;

	assert_int_equal(perf_pmu_filter(&request, &ranges), 0);
	assert_string_equal(ranges, "filter 0x5100/0x20,filter 0x9000/0x4");
	request.start.start = 0x10;
	request.stop.start = 0x20;
	assert_true(perf_pmu_filter(&request, &points) < 0);
	request.nr_ranges = 0;
	assert_int_equal(perf_pmu_filter(&request, &points), 0);
	assert_string_equal(points, "start 0x10,stop 0x20");
	request.start.start = 0;
	assert_int_equal(perf_pmu_filter(&request, &points), -ENOTSUP);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_shared_sink_is_put_in_order_of_time),
		TEST(repeated_sink_contents_are_a_gap),
		TEST(a_wrap_stalls_the_event_unless_it_was_being_cycled),
		TEST(trace_whose_record_was_lost_is_dropped_and_counted),
		TEST(unrecorded_run_of_two_threads_on_two_cpus_is_a_gap),
		TEST(unrecorded_run_after_a_fork_is_a_gap),
		TEST(unrecorded_run_of_two_cpu_wide_events_is_a_gap),
		TEST(unrecorded_run_of_one_thread_is_no_gap),
		TEST(unrecorded_run_of_threads_on_one_cpu_is_no_gap),
		TEST(two_that_stop_together_and_leave_the_sink_full_are_a_gap),
		TEST(an_exit_is_a_stop_too),
		TEST(a_restart_is_a_stop_too),
		TEST(a_stop_beside_a_running_thread_is_no_gap),
		TEST(the_slower_of_two_may_empty_the_sink_after_the_next_start),
		TEST(a_whole_run_while_the_sink_is_being_emptied_is_a_gap),
		TEST(a_whole_run_just_before_an_exit_empties_the_sink_is_a_gap),
		TEST(a_whole_run_long_before_an_exit_is_no_gap),
		TEST(a_run_that_ends_before_the_emptier_lets_go_is_a_gap),
		TEST(one_cpu_repeats_the_contents_only_after_another_has_run),
		TEST(a_thread_that_takes_over_an_event_keeps_the_sink),
		TEST(one_thread_that_moves_in_the_kernel_is_no_gap),
		TEST(records_wait_until_those_of_all_cpus_can_be_ordered),
		TEST(changed_trace_id_ends_the_capture),
		TEST(a_move_between_start_and_stop_is_a_gap),
		TEST(a_fork_between_start_and_stop_is_a_gap),
		cmocka_unit_test(perf_filters_are_given_by_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
