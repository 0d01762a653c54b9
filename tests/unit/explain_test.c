// SPDX-License-Identifier: MIT
/*
 * Explanations of made-up intervals.  Times are microseconds.  The trace is in the words of script.h,
 * and in these:
 *
 *	Sa+8 Fa+8 Ia+8	a system call, a page fault or an interrupt that will return there
 *	Na+8		a jump that is not taken
 *	B7		thread 7, whose jumps end steps
 */
#include "support/unit.h"

#include "output/explain/explain.h"
#include "support/etm-builder.h"
#include "support/scheduler.h"
#include "support/script.h"

#define LOAD_ADDRESS 0x400000
#define NR_READ 63
#define NR_FUTEX 98
#define NR_CLOCK_NANOSLEEP 115
#define ETH0 40
#define END 2000
#define NORMAL 121

static struct script script;
static struct explanation result;
static struct sched_batch *batches[SCRIPT_CPUS];
static uint8_t priorities[10];

static uint64_t at(uint64_t us)
{
	return SCRIPT_EPOCH + us * NSEC_PER_USEC;
}

static int set_up(void **state)
{
	static const struct analysis_ops no_ops;
	static struct analysis none = { &no_ops };

	script_init(&script, &none, (struct timeline_options){ .queue_limit = MIB });
	trace_config_add_interrupt(&script.config, ETH0, "eth0");
	memset(priorities, NORMAL, sizeof(priorities));
	return 0;
}

static int tear_down(void **state)
{
	explanation_clear(&result);
	result = (struct explanation){ 0 };
	script_clear(&script);
	for (int cpu = 0; cpu < SCRIPT_CPUS; cpu++)
		sched_batch_put(TAKE(batches[cpu]));
	return 0;
}

/* Scheduling records begin, with these threads on the two CPUs. */
static void running(int32_t first, int32_t second)
{
	for (int cpu = 0; cpu < SCRIPT_CPUS; cpu++) {
		batches[cpu] = sched_batch_new(cpu, 64);
		batches[cpu]->count = 0;
		batches[cpu]->running = cpu ? second : first;
		batches[cpu]->start_ns = at(0);
		batches[cpu]->end_ns = at(END);
	}
}

static void add(int cpu, uint64_t us, enum sched_kind kind, struct sched_event event)
{
	event.time_ns = at(us);
	event.kind = kind;
	event.priority = priorities[event.tid];
	event.other_priority = priorities[event.other];
	batches[cpu]->events[batches[cpu]->count++] = event;
}

static void block(int cpu, uint64_t us, int32_t tid, int32_t next, int32_t syscall)
{
	add(cpu, us, SCHED_SWITCH,
	    (struct sched_event){
		    .tid = tid, .other = next, .number = syscall, .state = SWITCH_SLEEPING });
}

static void preempt(int cpu, uint64_t us, int32_t tid, int32_t next)
{
	add(cpu, us, SCHED_SWITCH,
	    (struct sched_event){
		    .tid = tid, .other = next, .number = -1, .state = SWITCH_PREEMPTED });
}

static void wake(int cpu, uint64_t us, int32_t tid, int32_t waker)
{
	add(cpu, us, SCHED_WAKE,
	    (struct sched_event){ .tid = tid, .other = waker, .state = WAKE_TASK });
}

static void handler(int cpu, uint64_t us, enum sched_kind edge)
{
	add(cpu, us, edge, (struct sched_event){ .number = ETH0 });
}

static void run_word(const char *word)
{
	static const char exceptions[] = "--S---------F-I"; /* by their numbers */
	uint64_t offset = word[2] == '+' ? (word[1] - 'a') * 256 + strtoull(word + 3, NULL, 10) : 0;
	struct event event = { EVENT_EXCEPTION, .address = LOAD_ADDRESS + offset };

	if (*word == 'B') {
		event = (struct event){ EVENT_CONTEXT, .tid = word[1] - '0', .ranges = true };
	} else if (*word == 'N') {
		event = (struct event){ EVENT_RANGE,
					BRANCH_JUMP,
					.instructions = 1,
					.address = event.address,
					.image = script.image,
					.offset = offset,
					.size = 4,
					.last_size = 4 };
	} else if (strchr("SFI", *word)) {
		event.exception = strchr(exceptions, *word) - exceptions;
	} else {
		script_run(&script, word);
		return;
	}
	timeline_events(script.timeline, script.stream, &event, 1);
}

static void assert_adds_up(void)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < result.nr_causes; i++) {
		assert_true(result.causes[i].ns);
		assert_true(!i || result.causes[i].ns <= result.causes[i - 1].ns);
		sum += result.causes[i].ns;
	}
	assert_int_equal(sum, result.end_ns - result.start_ns);
}

static void follow(struct explainer *explainer, const char *words)
{
	CLEANUP(free) char *copy = xstrdup(words);
	struct analysis *analysis;
	char *rest;

	assert_succeeds(explainer_plan(explainer, &analysis));
	analysis->config = &script.config;
	script.analyses.analyses[0] = analysis;
	for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
		run_word(word);
	timeline_flush(script.timeline);
	assert_succeeds(explainer_conclude(explainer, &result));
	assert_adds_up();
}

/* Of thread 7; with a @function, as a call of that. */
static void explain(uint64_t from_us, uint64_t until_us, const char *function, const char *words)
{
	const struct explain_request request = { 7, at(from_us), at(until_us),
						 function ? SUBJECT_CALL : SUBJECT_INTERVAL,
						 function };
	CLEANUP(explainer_free)
	struct explainer *explainer = explainer_new(&request, script.spaces);
	struct chunk chunk = { .start_ns = at(0), .end_ns = at(END) };

	for (int cpu = 0; cpu < SCRIPT_CPUS && batches[cpu]; cpu++) {
		const struct record record = record_of_sched(batches[cpu]);

		explainer_scan(explainer, &record);
		timeline_sched(script.timeline, batches[cpu]);
	}
	explainer_scan(explainer, &(struct record){ RECORD_TRACE, .chunk = &chunk });
	follow(explainer, words);
}

/* "blocked 400 a>b by 8 running 400 c": each link's kind, time and path. */
static void assert_cause(size_t index, const char *expected)
{
	char text[256];
	FILE *out = fmemopen(text, sizeof(text), "w");

	assert_true(index < result.nr_causes);
	for (const struct cause *cause = &result.causes[index]; cause; cause = cause->by.doing) {
		fprintf(out, "%s %d", cause_kind_names[cause->kind],
			(int)(cause->ns / NSEC_PER_USEC));
		for (size_t i = 0; i < cause->path.count; i++)
			fprintf(out, "%c%s", i ? '>' : ' ', cause->path.frames[i].function);
		if (cause->by.name)
			fprintf(out, " by %s", cause->by.name);
		else if (cause->by.thread.tid)
			fprintf(out, " by %d%s", cause->by.thread.tid, cause->by.doing ? " " : "");
	}
	fclose(out);
	assert_string_equal(text, expected);
}

static void assert_line(const char *expected)
{
	CLEANUP(free) char *line = explanation_line(&result);

	assert_string_equal(line, expected);
}

#define BLOCKS_AT_110 "t7 on a+0:n @100 a+4:c b+0:n Sb+4 @110 "
#define RESUMES_AT_900 " on b+4:n @900 b+8:r a+8:n @910 "

static void wait_follows_a_chain_of_wakers(void **state)
{
	running(7, 8);
	block(0, 110, 7, 0, NR_FUTEX);
	preempt(0, 900, 0, 7);
	block(1, 50, 8, 9, NR_FUTEX);
	wake(1, 800, 8, 9);
	block(1, 800, 9, 8, NR_READ);
	wake(1, 900, 7, 8);
	explain(100, 910, NULL,
		BLOCKS_AT_110 RESUMES_AT_900
		"cpu1 t8 on c+0:n @40 c+4:c d+0:n Sd+4 @50 on d+4:n @800 d+8:r c+8:n @900");
	assert_cause(0, "blocked 790 a>b by 8 blocked 690 c>d by 9 running 690");
	assert_string_equal(result.causes->call, "futex");
	assert_false(result.causes->inversion);
	assert_false(result.quality.incomplete);
	assert_line(
		"98% blocked in a > b [futex]; woken by work;er (8), which was blocked in c > d "
		"[futex]; woken by other (9), which was running");
}

/* Its trace begins only as it resumes, and shows its callers only as it returns to them. */
static void waker_that_slept_before_the_trace_has_its_path(void **state)
{
	running(7, 0);
	block(0, 110, 7, 0, NR_READ);
	preempt(0, 900, 0, 7);
	add(1, 880, SCHED_WAKE,
	    (struct sched_event){ .tid = 8, .state = WAKE_TIMER, .due_ns = at(880) });
	preempt(1, 880, 0, 8);
	wake(1, 900, 7, 8);
	explain(100, 910, NULL,
		BLOCKS_AT_110 RESUMES_AT_900 "cpu1 t8 on e+4:n @880 e+8:r d+8:r c+8:n @900");
	assert_cause(0, "blocked 790 a>b by 8 blocked 770 c>d>e by timer");
}

static void wake_from_an_interrupt_names_it_and_not_the_thread_that_it_hit(void **state)
{
	running(7, 8);
	block(0, 110, 7, 0, NR_READ);
	preempt(0, 900, 0, 7);
	handler(1, 890, SCHED_IRQ_ENTER);
	add(1, 900, SCHED_WAKE,
	    (struct sched_event){ .tid = 7, .other = 8, .number = ETH0, .state = WAKE_INTERRUPT });
	handler(1, 905, SCHED_IRQ_EXIT);
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_line("98% blocked in a > b [read]; woken by interrupt eth0");
}

static void wake_from_a_softirq_names_the_interrupt_that_raised_it(void **state)
{
	running(7, 8);
	block(0, 110, 7, 0, NR_READ);
	preempt(0, 900, 0, 7);
	handler(1, 880, SCHED_IRQ_ENTER);
	handler(1, 890, SCHED_IRQ_EXIT);
	add(1, 900, SCHED_WAKE,
	    (struct sched_event){ .tid = 7, .other = 8, .state = WAKE_SOFTIRQ });
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_cause(0, "blocked 790 a>b by eth0");
}

static void preemption_names_the_function_that_had_the_cpu(void **state)
{
	running(7, 0);
	preempt(0, 110, 7, 8);
	block(0, 900, 8, 7, NR_READ);
	explain(100, 910, NULL,
		"t7 on a+0:n @100 a+4:c b+0:n Ib+4 @110 "
		"t8 on c+0:n @110 c+4:c d+0:n*50 @890 d+200:r c+8:n Sc+12 @900 t7" RESUMES_AT_900);
	assert_cause(0, "runnable 790 a>b by 8 running 790 c>d");
	assert_int_equal(result.causes->detail, DETAIL_PREEMPTED);
}

static void holder_is_preempted(void)
{
	running(7, 8);
	block(0, 110, 7, 0, NR_FUTEX);
	preempt(0, 900, 0, 7);
	preempt(1, 120, 8, 9);
	block(1, 880, 9, 8, NR_READ);
	wake(1, 900, 7, 8);
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_cause(0, "blocked 790 a>b by 8 runnable 760 by 9 running 760");
}

static void holder_preempted_by_a_lower_priority_is_an_inversion(void **state)
{
	priorities[7] = 50;
	priorities[9] = 90;
	holder_is_preempted();
	assert_true(result.causes->inversion);
	assert_line(
		"98% blocked in a > b [futex]; woken by work;er (8), which was waiting for a CPU; "
		"CPU 1 ran other (9), which was running; a priority inversion: real-time "
		"priority 50 waited for real-time priority 10");
}

static void holder_preempted_by_a_higher_priority_is_none(void **state)
{
	priorities[7] = 50;
	priorities[9] = 40;
	holder_is_preempted();
	assert_false(result.causes->inversion);
}

static void late_timer_and_the_wait_for_a_cpu_are_one_cause(void **state)
{
	running(7, 0);
	block(0, 110, 7, 9, NR_CLOCK_NANOSLEEP);
	add(0, 700, SCHED_WAKE,
	    (struct sched_event){ .tid = 7, .other = 9, .state = WAKE_TIMER, .due_ns = at(300) });
	block(0, 900, 9, 7, NR_READ);
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_cause(0, "runnable 600 a>b by 9 running 600");
	assert_int_equal(result.causes->detail, DETAIL_TIMER_LATE);
	assert_cause(1, "blocked 190 a>b by timer");
}

static void thread_that_is_never_woken_stays_blocked_where_its_trace_ends(void **state)
{
	running(7, 0);
	block(0, 110, 7, 0, NR_FUTEX);
	explain(100, END, NULL, BLOCKS_AT_110);
	assert_line("99% blocked in a > b [futex]; not woken by the end of the records");
}

static void thread_with_no_record_at_all_was_asleep(void **state)
{
	running(8, 0);
	explain(100, 900, NULL, "");
	assert_cause(0, "blocked 800");
}

static void time_in_the_kernel_is_split_by_what_entered_it(void **state)
{
	running(7, 0);
	handler(0, 720, SCHED_IRQ_ENTER);
	handler(0, 760, SCHED_IRQ_EXIT);
	explain(100, 810, NULL,
		"t7 on a+0:n @100 a+4:c b+0:n Fb+4 @110 on b+4:n @300 Fb+8 @300 on b+8:n @500 "
		"b+12:r a+8:c c+0:n Sc+4 @510 on c+4:n @700 Ic+8 @710 on c+8:n @810");
	/* With the few instructions of b that follow the second. */
	assert_cause(0, "page_fault 393 a>b");
	assert_int_equal(result.causes->count, 2);
	assert_cause(1, "system_call 190 a>c");
	assert_cause(2, "interrupt 100 a>c by eth0");
}

static void explain_tick(uint64_t until_us, const char *words)
{
	strcpy(script.config.interrupts->name, "arch_timer");
	running(7, 0);
	handler(0, 210, SCHED_IRQ_ENTER);
	handler(0, until_us, SCHED_IRQ_EXIT);
	explain(100, 900, NULL, words);
}

static void timer_tick_counts_with_the_code_that_it_hit(void **state)
{
	explain_tick(290, "t7 on a+0:n @100 a+4:n Ia+8 @200 on a+8:n @300 a+12:n @900");
	assert_cause(0, "running 800 a");
	assert_int_equal(result.causes->ticks_ns, 100 * NSEC_PER_USEC);
}

static void long_timer_interrupt_is_a_cause_of_its_own(void **state)
{
	explain_tick(790, "t7 on a+0:n @100 a+4:n Ia+8 @200 on a+8:n @800 a+12:n @900");
	assert_cause(0, "interrupt 600 a by arch_timer");
}

static void without_scheduling_records_a_sleep_is_part_of_its_system_call(void **state)
{
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_cause(0, "system_call 790 a>b");
	assert_contains(result.quality.warnings[0], "no scheduling records");
}

static void time_in_a_gap_is_unknown(void **state)
{
	running(7, 0);
	explain(100, 910, NULL,
		"t7 on a+0:n @100 a+4:c b+0:n @200 gap t7 on b+40:n @700 b+44:n @900 b+48:r a+8:n @910");
	assert_cause(0, "unknown 500");
	assert_cause(1, "running 255 a>b");
	assert_true(result.quality.incomplete);
}

static void gap_on_another_cpu_leaves_a_wait_known(void **state)
{
	running(7, 8);
	block(0, 110, 7, 0, NR_FUTEX);
	preempt(0, 900, 0, 7);
	wake(1, 900, 7, 8);
	explain(100, 910, NULL,
		BLOCKS_AT_110
		"cpu1 t8 on c+0:n @90 c+4:n @200 gap t8 on c+40:n @700 c+44:n @900 cpu0" RESUMES_AT_900);
	assert_cause(0, "blocked 790 a>b by 8 running 790 c");
}

static void wait_is_unknown_while_any_cpus_records_are_lost(void **state)
{
	running(7, 0);
	block(0, 110, 7, 0, NR_FUTEX);
	wake(0, 900, 7, 0);
	preempt(0, 900, 0, 7);
	add(1, 200, SCHED_LOST, (struct sched_event){ .until_ns = at(800) });
	preempt(1, 800, 0, 0);
	explain(100, 910, NULL, BLOCKS_AT_110 RESUMES_AT_900);
	assert_cause(0, "unknown 600");
	assert_int_equal(result.causes->detail, DETAIL_NO_RECORDS);
}

/* Twelve calls of b from a, of 10 us each, and then one of 800 that begins at 1000. */
static void explain_call(const char *usual, const char *slow)
{
	CLEANUP(free) char *words = NULL;
	size_t len;
	FILE *out = open_memstream(&words, &len);

	fputs("B7 on ", out);
	for (int us = 100; us < 700; us += 50)
		fprintf(out, "a+0:n a+4:c @%d %s @%d a+8:j ", us, usual, us + 10);
	fprintf(out, "a+0:n a+4:c @1000 %s @1800 a+8:j", slow);
	fclose(out);
	running(7, 0);
	explain(1000, 1800, "b", words);
	assert_int_equal(result.nr_usual, 12);
	assert_int_equal(result.usual_ns, 10 * NSEC_PER_USEC);
}

static void slow_path_is_one_unusual_cause_with_all_that_it_calls(void **state)
{
	explain_call(
		"b+0:j b+40:c c+0:r b+44:r",
		"Nb+0 b+4:c @1001 d+0:c e+0:r*30 d+4:c f+0:r*30 d+8:r*30 @1790 b+8:j b+40:c c+0:r b+44:r");
	assert_cause(0, "running 789 a>b>d");
	assert_true(result.causes->unusual);
	assert_string_equal(result.causes->left_usual.function, "b");
	assert_int_equal(result.causes[1].detail, DETAIL_AS_USUAL);
}

static void inlined_slow_path_is_unusual_by_its_jumps(void **state)
{
	explain_call("b+0:j b+40:r", "Nb+0 b+4:j*4 b+4:j*4 b+4:j*4 b+4:j*4 b+4:j*4 b+4:n*9 b+40:r");
	assert_cause(0, "running 800 a>b");
	assert_true(result.causes->unusual);
	assert_string_equal(result.causes->left_usual.function, "b");
}

#define ROUND "b+4:c c+0:r*4 b+8:c d+0:r*4 "
#define AGAIN ROUND "b+12:j "

static void long_loop_is_one_usual_cause_with_its_count(void **state)
{
	explain_call("b+0:n " AGAIN ROUND "Nb+12 b+16:r",
		     "b+0:n " AGAIN AGAIN AGAIN AGAIN AGAIN AGAIN AGAIN AGAIN AGAIN ROUND
		     "Nb+12 b+16:r");
	assert_cause(0, "running 800 a>b");
	assert_false(result.causes->unusual);
	assert_string_equal(result.causes->loop.at.function, "b");
	assert_int_equal(result.causes->loop.count, 9);
	assert_true(result.causes->loop.usual_count == 1);
	assert_false(result.causes->loop.estimated);
}

static void usual_function_called_from_a_copy_of_its_call_is_still_usual(void **state)
{
	explain_call("b+0:j b+40:c c+0:j Nc+0 c+4:r b+44:r",
		     "Nb+0 b+4:c @1001 c+0:j c+0:j c+0:j c+0:j c+0:j c+0:j Nc+0 c+4:r @1799 b+8:r");
	assert_cause(0, "running 798 a>b>c");
	assert_false(result.causes->unusual);
	assert_int_equal(result.causes->loop.count, 6);
}

static void recursion_is_one_frame_of_a_path(void **state)
{
	explain_call("b+0:r", "b+0:c @1001 c+0:c c+0:c c+0:r*60 c+4:r c+4:r @1799 b+4:r");
	assert_cause(0, "running 798 a>b>c");
}

static void live_one_cycle(struct scheduler *s, uint64_t *due_ns, bool chaotic)
{
	const struct wait_place own = { 11, NR_CLOCK_NANOSLEEP },
				lock = { SITE_LOCK | 12, NR_FUTEX };

	scheduler_sleep(s, own, *due_ns += NSEC_PER_MSEC, 0);
	scheduler_work(s, 100 * NSEC_PER_USEC);
	for (int i = chaotic ? (int)pick(&s->seed, 6) : 0; i; i--) {
		uint64_t ns = pick(&s->seed, 500) * NSEC_PER_USEC;

		if (ns % 3 == 0)
			scheduler_preempt(s, ns);
		else if (ns % 3 == 1)
			scheduler_block(s, lock, s->now + ns);
		else
			scheduler_lose(s, (int)pick(&s->seed, SCHEDULER_CPUS), ns);
		scheduler_work(s, 20 * NSEC_PER_USEC);
	}
}

static void explain_records(const struct record_list *records, struct explain_request request)
{
	CLEANUP(explainer_free)
	struct explainer *explainer = explainer_new(&request, script.spaces);

	explanation_clear(&result);
	for (size_t i = 0; i < records->count; i++)
		explainer_scan(explainer, &records->records[i]);
	follow(explainer, "");
}

static void cycle_is_compared_with_those_before_it(void **state)
{
	struct record_list records = { 0 };
	struct scheduler s = { record_list_add, &records, 7, SCRIPT_EPOCH, 1 };
	uint64_t due_ns = s.now;

	scheduler_run(&s);
	for (int i = 0; i < 21; i++)
		live_one_cycle(&s, &due_ns, false);
	scheduler_preempt(&s, 30 * NSEC_PER_MSEC);
	scheduler_flush(&s);
	explain_records(&records, (struct explain_request){ 7, due_ns, s.now, SUBJECT_CYCLE });
	assert_int_equal(result.nr_usual, 20);
	assert_in_range(result.usual_ns, 100 * NSEC_PER_USEC, 200 * NSEC_PER_USEC);
	assert_int_equal(result.causes->kind, CAUSE_RUNNABLE);
	assert_in_range(result.causes->ns, 30 * NSEC_PER_MSEC, 34 * NSEC_PER_MSEC);
	record_list_clear(&records);
}

static void assert_percents_add_up(void)
{
	CLEANUP(free) char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);
	long sum = 0;

	explanation_print(out, &result);
	fclose(out);
	for (const char *sign = text; (sign = strchr(sign + 1, '%'));)
		sum += strtol(sign - 3, NULL, 10);
	assert_int_equal(sum, 100);
}

static void causes_add_up_for_any_interval_of_any_life(void **state)
{
	for (uint64_t seed = 1; seed <= 40; seed++) {
		struct record_list records = { 0 };
		struct scheduler s = { record_list_add,
				       &records,
				       7,
				       SCRIPT_EPOCH,
				       seed,
				       .migrates = seed % 2,
				       .switches_only = seed % 5 == 0 };
		uint64_t due_ns = s.now;

		scheduler_run(&s);
		for (int i = 0; i < 40; i++)
			live_one_cycle(&s, &due_ns, true);
		scheduler_flush(&s);
		for (int i = 0; i < 10; i++) {
			uint64_t from_ns = at(pick(&s.seed, 30000)) + 7;

			explain_records(&records,
					(struct explain_request){
						7, from_ns, from_ns + 1 + pick(&s.seed, 50000000),
						i % 2 ? SUBJECT_CYCLE : SUBJECT_INTERVAL });
			assert_percents_add_up();
		}
		record_list_clear(&records);
	}
}

/* As from a snapshot that was made up: threads on two CPUs at once, or woken by those they wake. */
static void causes_add_up_for_records_that_contradict_each_other(void **state)
{
	for (uint64_t first = 1; first <= 300; first++) {
		uint64_t seed = first;

		tear_down(state);
		set_up(state);
		running(7, 8);
		for (uint64_t i = 0, us = 0; i < 60; i++, us += pick(&seed, 40)) {
			struct sched_event event = { .until_ns = at(pick(&seed, END)) };
			enum sched_kind kind = pick(&seed, 2) ? pick(&seed, 2) :
								pick(&seed, SCHED_KINDS);

			event.tid = 7 + (int32_t)pick(&seed, 3);
			event.other = 7 + (int32_t)pick(&seed, 3);
			event.number = (int32_t)pick(&seed, 600) - 2;
			event.state = pick(&seed, WAKE_CONTEXTS);
			add((int)pick(&seed, SCRIPT_CPUS), us, kind, event);
		}
		explain(100, 1500, NULL,
			BLOCKS_AT_110 RESUMES_AT_900 "cpu1 t8 on c+0:n @40 Fc+4 @50");
		assert_percents_add_up();
		json_decref(explanation_json(&result));
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(wait_follows_a_chain_of_wakers),
		TEST(waker_that_slept_before_the_trace_has_its_path),
		TEST(wake_from_an_interrupt_names_it_and_not_the_thread_that_it_hit),
		TEST(wake_from_a_softirq_names_the_interrupt_that_raised_it),
		TEST(preemption_names_the_function_that_had_the_cpu),
		TEST(holder_preempted_by_a_lower_priority_is_an_inversion),
		TEST(holder_preempted_by_a_higher_priority_is_none),
		TEST(late_timer_and_the_wait_for_a_cpu_are_one_cause),
		TEST(thread_that_is_never_woken_stays_blocked_where_its_trace_ends),
		TEST(thread_with_no_record_at_all_was_asleep),
		TEST(time_in_the_kernel_is_split_by_what_entered_it),
		TEST(timer_tick_counts_with_the_code_that_it_hit),
		TEST(long_timer_interrupt_is_a_cause_of_its_own),
		TEST(without_scheduling_records_a_sleep_is_part_of_its_system_call),
		TEST(time_in_a_gap_is_unknown),
		TEST(gap_on_another_cpu_leaves_a_wait_known),
		TEST(wait_is_unknown_while_any_cpus_records_are_lost),
		TEST(slow_path_is_one_unusual_cause_with_all_that_it_calls),
		TEST(inlined_slow_path_is_unusual_by_its_jumps),
		TEST(long_loop_is_one_usual_cause_with_its_count),
		TEST(usual_function_called_from_a_copy_of_its_call_is_still_usual),
		TEST(recursion_is_one_frame_of_a_path),
		TEST(cycle_is_compared_with_those_before_it),
		TEST(causes_add_up_for_any_interval_of_any_life),
		TEST(causes_add_up_for_records_that_contradict_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
