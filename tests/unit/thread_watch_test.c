// SPDX-License-Identifier: MIT
#include "support/unit.h"

#include "analysis/watch/thread-watch.h"
#include "support/etm-builder.h"
#include "support/scheduler.h"

#define US NSEC_PER_USEC
#define MS NSEC_PER_MSEC
#define PID 100
#define TID 101
#define STALL (600 * MS)

/* The numbers are arm64's system calls. */
static const struct wait_place own_sleep = { 0x10, 115 }, own_poll = { 0x20, 73 },
			       own_cond = { 0x30, 98 }, own_read = { 0x40, 63 },
			       inner_sleep = { 0x50, 115 }, inner_read = { 0x60, 63 },
			       inner_cond = { 0x70, 98 }, mutex = { 0x80 | SITE_LOCK, 98 },
			       exit_call = { 0, 93 };

enum loop_kind { ABSOLUTE, RELATIVE, POLL, CONDITION, TIMERFD, LOOP_KINDS };
enum inner_kind { NO_INNER, INNER_SLEEP, INNER_READS, INNER_MUTEX, INNER_KINDS };
enum fault { COMPUTE, SLEEP, LOCK, REQUEST, RETRY, PREEMPT, WOKEN_LATE, TIMER_LATE, FAULTS, NONE };

static struct world {
	struct addr_spaces *spaces;
	struct watcher *watcher;
	struct thread_watcher *threads;
	struct analysis *analysis;
	struct watch *watch;
	struct scheduler s;
	enum loop_kind loop;
	enum inner_kind inner;
	uint64_t period_ns, due_ns, cycles;
	struct watched_call ended[8], unfinished[8];
	size_t nr_ended, nr_unfinished, nr_withdrawn;
} w;

static void on_slow(void *context, const struct watch *watch, const struct watched_call *call)
{
	if (call->withdrawn)
		w.nr_withdrawn++;
	else if (call->unfinished)
		w.unfinished[w.nr_unfinished++ % 8] = *call;
	else
		w.ended[w.nr_ended++ % 8] = *call;
}

static void push(void *context, const struct record *record)
{
	addr_spaces_apply(w.spaces, record, NULL);
	w.analysis->ops->record(w.analysis, record);
}

static void name_thread(int32_t pid, int32_t tid, const char *name)
{
	struct record record = { RECORD_COMM, pid, tid, w.s.now };

	comm_set(record.comm, name);
	push(NULL, &record);
}

static int clear(void **state)
{
	scheduler_flush(&w.s);
	thread_watcher_free(w.threads);
	watcher_free(w.watcher);
	addr_spaces_put(w.spaces);
	w = (struct world){ 0 };
	return 0;
}

static void start_watch(const char *thread, const char *comm, enum loop_kind loop)
{
	struct watch_options options = { .thread = thread,
					 .over_ns = 100 * MS,
					 .on_slow = on_slow };

	if (w.spaces)
		clear(NULL);
	w = (struct world){ addr_spaces_new(), watcher_new(), thread_watcher_new(), .loop = loop,
			    .period_ns = MS };
	w.s = (struct scheduler){ push, NULL, TID, NSEC_PER_SEC, 1, .migrates = true };
	comm_set(options.tasks.comm, comm);
	addr_spaces_comm(w.spaces, 0, PID, PID, "robot", false);
	addr_spaces_comm(w.spaces, 0, PID, TID, "motor", false);
	w.watch = watcher_add(w.watcher, &options);
	thread_watcher_add(w.threads, w.watch, thread);
	w.analysis = thread_watcher_analysis(w.threads);
	w.analysis->spaces = w.spaces;
	w.analysis->ops->start(w.analysis);
	scheduler_run(&w.s);
}

static void start(enum loop_kind loop)
{
	start_watch("motor", "", loop);
}

static void finish(void)
{
	scheduler_flush(&w.s);
	w.analysis->ops->finish(w.analysis);
}

static void wait_late(struct wait_place place, uint64_t due_ns, enum fault fault)
{
	if (fault != WOKEN_LATE) {
		scheduler_sleep(&w.s, place, due_ns, fault == TIMER_LATE ? STALL : 3 * US);
		return;
	}
	scheduler_leave(&w.s, SWITCH_SLEEPING, place);
	scheduler_pass(&w.s, due_ns - w.s.now);
	scheduler_wake(&w.s, w.loop == CONDITION ? 0 : due_ns, STALL);
}

static void wait_for_cycle(enum fault fault)
{
	static const struct wait_place *const places[] = { &own_sleep, &own_sleep, &own_poll,
							   &own_cond, &own_read };

	w.due_ns = (w.due_ns ?: w.s.now) + w.period_ns;
	if (w.loop == RELATIVE || w.loop == POLL)
		w.due_ns = w.s.now + w.period_ns;
	while (w.loop != ABSOLUTE && w.due_ns < w.s.now + 50 * US)
		w.due_ns += w.period_ns;
	if (w.loop == CONDITION && fault != WOKEN_LATE)
		scheduler_block(&w.s, own_cond, w.due_ns + pick(&w.s.seed, 40 * US));
	else
		wait_late(*places[w.loop], w.due_ns, fault);
}

static void stall(enum fault fault)
{
	uint64_t until_ns = w.s.now + STALL;

	if (fault == COMPUTE)
		scheduler_pass(&w.s, STALL);
	else if (fault == SLEEP)
		scheduler_sleep(&w.s, inner_sleep, until_ns, 0);
	else if (fault == LOCK || fault == REQUEST)
		scheduler_block(&w.s, fault == LOCK ? mutex : inner_cond, until_ns);
	else if (fault == PREEMPT)
		scheduler_preempt(&w.s, STALL);
	while (fault == RETRY && w.s.now < until_ns)
		scheduler_sleep(&w.s, inner_sleep, w.s.now + MS, pick(&w.s.seed, 20 * US));
}

static void cycle(enum fault fault)
{
	wait_for_cycle(fault);
	scheduler_work(&w.s, 50 * US);
	/* In the last two, the thread is idle for longer than in its own wait. */
	for (int i = 0; w.inner == INNER_READS && i < 3; i++)
		scheduler_block(&w.s, inner_read, w.s.now + 60 * US + pick(&w.s.seed, 20 * US));
	if (w.inner == INNER_SLEEP)
		scheduler_sleep(&w.s, inner_sleep, w.s.now + 550 * US, pick(&w.s.seed, 5 * US));
	if (w.inner == INNER_MUTEX)
		scheduler_block(&w.s, mutex, w.s.now + 600 * US + pick(&w.s.seed, 20 * US));
	stall(fault);
	scheduler_work(&w.s, 50 * US);
	w.cycles++;
}

static void cycles(int count)
{
	while (count--)
		cycle(NONE);
}

static void assert_lasts(const struct watched_call *call, uint64_t ns)
{
	assert_in_range(call->end_ns - call->start_ns, ns, ns + 3 * MS);
}

static void check_fault(enum loop_kind loop, enum inner_kind inner, enum fault fault, int before)
{
	start(loop);
	w.inner = inner;
	scheduler_sleep(&w.s, inner_sleep, w.s.now + 2 * NSEC_PER_SEC, 0);
	cycles(before);
	cycle(fault);
	cycles(1500);
	wait_for_cycle(NONE);
	finish();
	if (w.watch->slow != 1 || w.watch->calls != w.cycles)
		print_error("loop %d, inner wait %d, fault %d after %d\n", loop, inner, fault,
			    before);
	assert_int_equal(w.watch->slow, 1);
	assert_int_equal(w.watch->calls, w.cycles);
	assert_int_equal(w.watch->latency.count, w.cycles);
	assert_int_equal(w.nr_ended, 1);
	assert_lasts(&w.ended[0], STALL);
	assert_true((w.ended[0].running_ns >= STALL) == (fault == COMPUTE));
	assert_true((w.watch->wake_latency.max_ns >= STALL) == (fault >= WOKEN_LATE));
	assert_true(watch_share_seen(w.watch) == 1);
}

static void every_kind_of_loop_gives_one_slow_cycle_for_each_fault(void **state)
{
	for (int loop = 0; loop < LOOP_KINDS; loop++) {
		for (int i = 0; i < INNER_KINDS * FAULTS; i++) {
			enum fault fault = i % FAULTS;

			if (loop == CONDITION && fault == TIMER_LATE)
				continue;
			check_fault(loop, i / FAULTS, fault, 1200);
			/* Before its loop is known, many sleeps in one place are a loop too. */
			if (fault != RETRY)
				check_fault(loop, i / FAULTS, fault, 1);
		}
	}
}

static void period_and_wake_latency_are_measured(void **state)
{
	start(ABSOLUTE);
	cycles(100);
	wait_for_cycle(NONE);
	finish();
	assert_int_equal(w.watch->period.count, 100);
	assert_int_equal(w.watch->period.max_ns, MS);
	assert_in_range(histogram_quantile(&w.watch->wake_latency, 0.5), 14 * US, 18 * US);
	assert_in_range(histogram_quantile(&w.watch->latency, 0.5), 115 * US, 130 * US);
}

static void a_slow_loop_with_many_inner_waits_is_learned(void **state)
{
	start(RELATIVE);
	w.period_ns = 3 * NSEC_PER_SEC;
	w.inner = INNER_READS;
	cycles(10);
	wait_for_cycle(NONE);
	finish();
	assert_int_equal(w.watch->calls, 10);
	assert_int_equal(w.nr_unfinished + w.nr_ended, 0);
}

static void a_cycle_fires_while_it_lasts_and_again_at_its_end(void **state)
{
	start(ABSOLUTE);
	cycles(100);
	scheduler_leave(&w.s, SWITCH_SLEEPING, mutex);
	scheduler_pass(&w.s, 140 * MS);
	assert_int_equal(w.nr_unfinished, 1);
	assert_int_equal(w.watch->slow, 1);
	scheduler_pass(&w.s, 10 * NSEC_PER_SEC);
	scheduler_wake(&w.s, 0, US);
	cycles(1);
	finish();
	assert_int_equal(w.watch->slow, 1);
	assert_int_equal(w.nr_unfinished, 1);
	assert_true(w.ended[0].announced && w.ended[0].start_ns == w.unfinished[0].start_ns);
	assert_lasts(&w.ended[0], 10140 * MS);
}

static void a_hang_fires_even_if_it_polls_or_comes_early(void **state)
{
	for (int loop = 0; loop < LOOP_KINDS; loop++) {
		start(loop);
		cycles(1500);
		for (int i = 0; i < 100; i++)
			scheduler_sleep(&w.s, inner_sleep, w.s.now + 100 * MS, pick(&w.s.seed, MS));
		finish();
		assert_int_equal(w.watch->slow, 1);

		start(loop);
		cycles(20);
		scheduler_pass(&w.s, 1100 * MS);
		assert_int_equal(w.watch->slow, 1);
	}
}

static void each_long_spell_of_polling_is_one_slow_cycle(void **state)
{
	start(POLL);
	w.period_ns = 10 * MS;
	for (int spell = 0; spell < 3; spell++) {
		cycles(300);
		for (int i = 0; i < 8; i++)
			stall(RETRY);
	}
	cycles(300);
	finish();
	assert_int_equal(w.watch->slow, 3);
}

static void signal_thread(void)
{
	scheduler_event(&w.s, w.s.cpu, (struct sched_event){ .tid = TID, .kind = SCHED_SIGNAL });
}

static void a_slow_exit_is_no_slow_cycle_but_a_killed_hang_is(void **state)
{
	for (int killed = 0; killed < 2; killed++) {
		start(POLL);
		cycles(1500);
		scheduler_pass(&w.s, STALL);
		if (killed)
			signal_thread();
		scheduler_leave(&w.s, SWITCH_DEAD, exit_call);
		scheduler_pass(&w.s, STALL);
		finish();
		assert_int_equal(w.watch->slow, killed);
		assert_int_equal(w.nr_withdrawn, !killed);
		assert_int_equal(w.watch->calls, 1499 + killed);
	}
}

static void a_stopped_thread_is_not_slow(void **state)
{
	start(ABSOLUTE);
	cycles(100);
	signal_thread();
	scheduler_leave(&w.s, SWITCH_STOPPED, (struct wait_place){ 0, SYSCALL_NONE });
	scheduler_pass(&w.s, STALL);
	scheduler_wake(&w.s, 0, US);
	cycles(1000);
	finish();
	assert_int_equal(w.nr_unfinished + w.nr_ended, 0);
	assert_int_equal(w.watch->calls, 1098);
}

static void a_cycle_after_an_expired_timerfd_is_timed(void **state)
{
	start(TIMERFD);
	cycles(100);
	scheduler_event(&w.s, w.s.cpu,
			(struct sched_event){ .site = own_read.site,
					      .tid = TID,
					      .number = own_read.syscall,
					      .kind = SCHED_TIMER,
					      .state = TIMER_EXPIRED });
	scheduler_pass(&w.s, 101 * MS);
	scheduler_block(&w.s, own_read, w.s.now + MS);
	cycles(100);
	finish();
	assert_int_equal(w.watch->calls, w.cycles + 1);
	assert_int_equal(w.watch->slow, 1);
	assert_lasts(&w.ended[0], 101 * MS);
}

static void a_new_phase_is_learned_and_loses_no_cycle(void **state)
{
	static const enum loop_kind phases[] = { RELATIVE, POLL, TIMERFD, CONDITION, ABSOLUTE };

	start(RELATIVE);
	for (int i = 0; i < 200; i++)
		scheduler_sleep(&w.s, inner_sleep, w.s.now + 10 * MS, pick(&w.s.seed, 20 * US));
	for (size_t i = 0; i < ARRAY_SIZE(phases); i++) {
		w.loop = phases[i];
		w.due_ns = 0;
		cycles(100);
		cycle(COMPUTE);
		cycles(2000);
	}
	finish();
	assert_int_equal(w.watch->slow, ARRAY_SIZE(phases));
	assert_int_equal(w.nr_ended, ARRAY_SIZE(phases));
	assert_int_equal(w.nr_withdrawn, w.watch->withdrawn);
	/* The last cycle of each loop does not end in its wait. */
	assert_int_equal(w.watch->calls, 199 + w.cycles - ARRAY_SIZE(phases));
}

static void a_cut_cycle_fires_on_its_lower_bound(void **state)
{
	for (int late = 0; late < 2; late++) {
		start(CONDITION);
		cycles(1500);
		if (late)
			scheduler_pass(&w.s, STALL);
		scheduler_lose(&w.s, w.s.cpu, 5 * MS);
		scheduler_pass(&w.s, late ? MS : STALL);
		cycles(100);
		finish();
		assert_int_equal(w.watch->slow, 1);
		assert_true(w.nr_ended == 1 && w.ended[0].cut && w.watch->cut);
		assert_lasts(&w.ended[0], late ? STALL : STALL - 5 * MS);
		assert_true(w.watch->latency.max_ns < MS);
		assert_in_range(w.watch->sight.unseen, 4.9 * MS, 5 * MS);
	}
}

static void lost_records_make_no_cycle_slow(void **state)
{
	for (int loop = 0; loop < 2 * LOOP_KINDS; loop++) {
		start(loop / 2);
		for (int i = 0; i < 20; i++) {
			w.s.migrates = loop % 2;
			cycles(400);
			scheduler_lose(&w.s, (int)pick(&w.s.seed, SCHEDULER_CPUS), 300 * MS);
			/* A thread that had settled on one CPU moves to where records are lost. */
			scheduler_leave(&w.s, SWITCH_PREEMPTED, (struct wait_place){ 0 });
			w.s.cpu = (w.s.cpu + i % 2) % SCHEDULER_CPUS;
			scheduler_run(&w.s);
		}
		cycles(400);
		finish();
		assert_int_equal(w.watch->slow, 0);
		assert_true(watch_share_seen(w.watch) < 0.9);
	}
}

static void a_loss_on_another_cpu_does_not_blind_a_pinned_thread(void **state)
{
	start(ABSOLUTE);
	w.s.migrates = false;
	cycles(100);
	scheduler_lose(&w.s, 2, 10 * NSEC_PER_SEC);
	cycle(PREEMPT);
	cycles(100);
	finish();
	assert_true(w.watch->slow == 1 && !w.watch->cut && watch_share_seen(w.watch) == 1);
}

static void switches_alone_time_a_simple_loop_with_a_warning(void **state)
{
	CLEANUP(quality_clear) struct quality quality = { 0 };

	start(RELATIVE);
	w.s.switches_only = true;
	cycles(1500);
	cycle(PREEMPT);
	cycles(100);
	push(NULL, &(struct record){ RECORD_EXIT, PID, TID, w.s.now });
	scheduler_leave(&w.s, SWITCH_DEAD, exit_call);
	finish();
	assert_true(w.watch->slow == 1 && w.watch->calls == 1600 && !w.watch->wake_latency.count);
	thread_watcher_warn(w.threads, &quality);
	assert_int_equal(quality.nr_warnings, 2);
	assert_contains(quality.warnings[0], "any wait ends a cycle");
	assert_contains(quality.warnings[1], "a late one is not seen");
}

static size_t warnings_after_a_sleep(enum loop_kind loop, struct wait_place place, uint64_t ns)
{
	CLEANUP(quality_clear) struct quality quality = { 0 };

	start(loop);
	cycles(1500);
	scheduler_sleep(&w.s, place, w.s.now + ns, 0);
	cycles(100);
	finish();
	thread_watcher_warn(w.threads, &quality);
	if (quality.nr_warnings)
		assert_contains(quality.warnings[0], "far longer sleep than usual");
	return quality.nr_warnings;
}

static void an_inner_sleep_from_the_site_of_the_own_wait_is_warned_of(void **state)
{
	assert_int_equal(warnings_after_a_sleep(ABSOLUTE, own_sleep, STALL), 1);
	assert_int_equal(warnings_after_a_sleep(RELATIVE, own_sleep, STALL), 1);
	assert_int_equal(warnings_after_a_sleep(RELATIVE, own_sleep, 50 * MS), 0);
	assert_int_equal(warnings_after_a_sleep(RELATIVE, inner_sleep, STALL), 0);
	assert_int_equal(warnings_after_a_sleep(POLL, own_poll, STALL), 0);
}

static uint64_t cycles_counted(const char *thread, const char *comm, const char *new_name)
{
	start_watch(thread, comm, ABSOLUTE);
	cycles(3);
	if (new_name)
		name_thread(PID, TID, new_name);
	cycles(50);
	finish();
	return w.watch->calls;
}

static void threads_are_selected_by_name_id_and_process(void **state)
{
	assert_int_equal(cycles_counted("101", "", NULL), 52);
	assert_int_equal(cycles_counted("motor", "robot", NULL), 52);
	assert_int_equal(cycles_counted("motor", "other", NULL), 0);
	assert_int_equal(cycles_counted("motor", "", "logger"), 0);
	assert_int_equal(cycles_counted("left-wheel-motor-loop", "", "left-wheel-moto"), 52);
	assert_int_equal(cycles_counted("motr", "robot", NULL), 0);
	thread_watcher_look_up(w.threads, &(struct task_selector){ 0 }, false);
	assert_contains(w.watch->why_unknown, "processes are robot, motor");
}

static void every_thread_of_the_name_counts(void **state)
{
	start(ABSOLUTE);
	for (int32_t tid = TID; tid < TID + 3; tid++) {
		if (tid != TID)
			push(NULL, &(struct record){ RECORD_FORK, PID, tid, w.s.now,
						     .parent_pid = PID, .parent_tid = TID });
		w.s.tid = tid;
		w.due_ns = 0;
		cycles(20);
		cycle(COMPUTE);
		cycles(1000);
		scheduler_leave(&w.s, SWITCH_SLEEPING, own_sleep);
	}
	finish();
	assert_int_equal(w.watch->calls, w.cycles);
	assert_true(w.nr_ended == 3 && w.ended[2].tid == TID + 2 && w.ended[2].pid == PID);
}

static void a_looped_replay_counts_each_pass(void **state)
{
	start(RELATIVE);
	scheduler_flush(&w.s);
	for (int pass = 0; pass < 3; pass++) {
		w.s = (struct scheduler){ push, NULL, TID, NSEC_PER_SEC, 1 };
		cycles(50);
		cycle(SLEEP);
		cycles(5);
		scheduler_flush(&w.s);
	}
	finish();
	assert_int_equal(w.watch->slow, 3);
	assert_int_equal(w.watch->calls, 3 * 55);
}

static void a_source_is_warned_of_until_it_has_records(void **state)
{
	CLEANUP(record_put) struct record chunk = record_of_chunk(chunk_new(0));
	CLEANUP(quality_clear) struct quality quality = { 0 };

	start(ABSOLUTE);
	push(NULL, &chunk);
	thread_watcher_warn(w.threads, &quality);
	assert_contains(quality.warnings[0], "no scheduling records");
	assert_true(watch_share_seen(w.watch) == 0);
	cycles(100);
	assert_true(watch_share_seen(w.watch) == 1);
}

#define TEST(name) cmocka_unit_test_teardown(name, clear)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_kind_of_loop_gives_one_slow_cycle_for_each_fault),
		TEST(period_and_wake_latency_are_measured),
		TEST(a_slow_loop_with_many_inner_waits_is_learned),
		TEST(a_cycle_fires_while_it_lasts_and_again_at_its_end),
		TEST(a_hang_fires_even_if_it_polls_or_comes_early),
		TEST(each_long_spell_of_polling_is_one_slow_cycle),
		TEST(a_slow_exit_is_no_slow_cycle_but_a_killed_hang_is),
		TEST(a_stopped_thread_is_not_slow),
		TEST(a_cycle_after_an_expired_timerfd_is_timed),
		TEST(a_new_phase_is_learned_and_loses_no_cycle),
		TEST(a_cut_cycle_fires_on_its_lower_bound),
		TEST(lost_records_make_no_cycle_slow),
		TEST(a_loss_on_another_cpu_does_not_blind_a_pinned_thread),
		TEST(switches_alone_time_a_simple_loop_with_a_warning),
		TEST(an_inner_sleep_from_the_site_of_the_own_wait_is_warned_of),
		TEST(threads_are_selected_by_name_id_and_process),
		TEST(every_thread_of_the_name_counts),
		TEST(a_looped_replay_counts_each_pass),
		TEST(a_source_is_warned_of_until_it_has_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
