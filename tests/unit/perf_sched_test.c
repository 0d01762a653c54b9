// SPDX-License-Identifier: MIT
/* The perf source's scheduling records, from rings that are plain memory. */
#include "support/unit.h"

#include "capture/perf/sched.h"

#define PAGE 4096
#define HARDIRQ 0x08
#define TID 7
#define TIMER 0xffff800080001000
#define TIMERFD_FUNCTION 0xffff800080003000
#define SLEEP_FUNCTION 0xffff800080002000

static struct perf_sched sched;
static struct sched_batch *batches[2];

/* Each has 8-byte fields in the order in which the parser names them. */
static int set_up(void **state)
{
	sched = (struct perf_sched){ xcalloc(2, sizeof(*sched.cpus)), 2,
				     .parser = xcalloc(1, sizeof(*sched.parser)) };
	for (int probe = 0; probe < SCHED_PROBES; probe++) {
		sched.parser->probes[probe].id = probe + 1;
		for (int i = 0; i < TRACEPOINT_MAX_FIELDS; i++) {
			sched.parser->probes[probe].fields[i].offset = 8 + 8 * i;
			sched.parser->probes[probe].fields[i].size = 8;
		}
	}
	for (int cpu = 0; cpu < 2; cpu++) {
		sched.cpus[cpu].ring.page = xcalloc(2, PAGE);
		sched.cpus[cpu].ring.page->data_offset = sched.cpus[cpu].ring.size = PAGE;
	}
	return 0;
}

static int tear_down(void **state)
{
	for (int cpu = 0; cpu < 2; cpu++) {
		sched_batch_put(TAKE(batches[cpu]));
		free(sched.cpus[cpu].ring.page);
	}
	free(sched.cpus);
	free(sched.parser);
	return 0;
}

static void emit(int cpu, uint32_t type, uint16_t misc, const void *body, size_t size)
{
	struct perf_event_mmap_page *page = sched.cpus[cpu].ring.page;
	struct perf_event_header header = { type, misc, sizeof(header) + size };

	memcpy(mempcpy((char *)page + PAGE + page->data_head, &header, sizeof(header)), body, size);
	page->data_head += header.size;
}

struct call {
	uint64_t x1, x2, x8, caller;
};

static void sample(int cpu, uint64_t time_ns, int probe, uint8_t flags, const uint64_t fields[5],
		   struct call call)
{
	struct __attribute__((packed)) {
		uint64_t ids, time_ns, nr, chain[1];
		uint32_t size;
		uint16_t type;
		uint8_t flags, preempt_count;
		int32_t tid;
		uint64_t fields[5];
		uint32_t padding;
		uint64_t abi, regs[7];
	} body = { 0,
		   time_ns,
		   1,
		   { call.caller },
		   52,
		   probe + 1,
		   flags,
		   0,
		   TID,
		   .abi = PERF_SAMPLE_REGS_ABI_64,
		   { call.x1, call.x2, call.x8, 0x7010, 0x400100, 0x7000, 0x400200 } };

	memcpy((char *)&body + offsetof(__typeof__(body), fields), fields, sizeof(body.fields));
	emit(cpu, PERF_RECORD_SAMPLE, 0, &body, sizeof(body));
}

#define SAMPLE(cpu, time_ns, probe, flags, call, ...) \
	sample(cpu, time_ns, probe, flags, (const uint64_t[5]){ __VA_ARGS__ }, call)

static const struct call sleep_call = { 0, 0, 115, 0xaaaa00001000 },
			 other_sleep = { 0, 0, 115, 0xaaaa00002000 },
			 lock_call = { 128, 2, 98, 0xaaaa00001000 };

static void gather(uint64_t until_ns)
{
	struct record record;

	perf_sched_gather(&sched, until_ns);
	for (int cpu = 0; cpu < 2; cpu++) {
		assert_true(perf_sched_pop(&sched, &record));
		sched_batch_put(batches[cpu]);
		batches[cpu] = record.sched;
		assert_true(record.sched->cpu == cpu && record.sched->end_ns == until_ns);
	}
	assert_false(perf_sched_pop(&sched, &record));
}

static void sleep_on_0_and_wake_on_1(uint64_t at_ns)
{
	SAMPLE(0, at_ns, PROBE_TIMER_START, 0, sleep_call, TIMER, SLEEP_FUNCTION, at_ns + 50);
	SAMPLE(0, at_ns + 1, PROBE_TIMER_START, 0, sleep_call, TIMER + 64, 1, at_ns + 900);
	SAMPLE(0, at_ns + 2, PROBE_SWITCH, 0, sleep_call, TID, 120, 1, 9, 49);
	SAMPLE(1, at_ns + 60, PROBE_EXPIRE_ENTRY, HARDIRQ, sleep_call, TIMER, SLEEP_FUNCTION,
	       at_ns + 58);
	SAMPLE(1, at_ns + 61, PROBE_WAKING, HARDIRQ, sleep_call, TID, 120);
	SAMPLE(1, at_ns + 62, PROBE_EXPIRE_EXIT, HARDIRQ, sleep_call, TIMER);
}

static void a_sleep_has_its_timer_site_and_due_time(void **state)
{
	const struct sched_event *events;

	sleep_on_0_and_wake_on_1(100);
	gather(200);
	sleep_on_0_and_wake_on_1(300);
	SAMPLE(1, 370, PROBE_WAKING, HARDIRQ, sleep_call, TID, 120);
	SAMPLE(0, 380, PROBE_SWITCH, 0, other_sleep, TID, 120, 1, 9, 49);
	SAMPLE(0, 381, PROBE_SWITCH, 0, lock_call, TID, 120, 1, 9, 49);
	SAMPLE(0, 382, PROBE_SWITCH, 0, lock_call, TID, 120, 0x100, 9, 49);
	SAMPLE(0, 401, PROBE_SWITCH, 0, lock_call, TID, 120, 0x10, 9, 49);
	gather(400);

	events = batches[0]->events;
	assert_true(batches[0]->count == 5 && batches[0]->running == 9);
	assert_true(events[0].kind == SCHED_TIMER && events[0].number == 115);
	assert_true(events[1].state == SWITCH_SLEEPING && events[1].site == events[0].site);
	assert_true(events[1].priority == 121 && events[1].other_priority == 50);
	assert_true(events[2].site != events[1].site && !(events[2].site & SITE_LOCK));
	assert_true(events[3].site & SITE_LOCK);
	assert_true(events[4].state == SWITCH_PREEMPTED && !events[4].site);
	events = batches[1]->events;
	assert_true(events[0].state == WAKE_TIMER && events[0].due_ns == 350);
	assert_true(events[1].state == WAKE_INTERRUPT && !events[1].due_ns);
	gather(500);
	assert_true(batches[0]->count == 1 && batches[0]->events[0].state == SWITCH_DEAD);
}

static void each_read_of_a_timerfd_shows_once(void **state)
{
	static const struct call read_call = { 0, 8, 63, 0xaaaa00001000 };
	const struct sched_event *events;

	for (uint64_t ns = 100; ns <= 200; ns += 100) {
		SAMPLE(0, ns, PROBE_SWITCH, 0, read_call, TID, 120, 1, 9, 49);
		SAMPLE(1, ns + 1, PROBE_EXPIRE_ENTRY, HARDIRQ, read_call, TIMER, TIMERFD_FUNCTION);
		SAMPLE(1, ns + 2, PROBE_WAKING, HARDIRQ, read_call, TID, 120);
		SAMPLE(1, ns + 3, PROBE_EXPIRE_EXIT, HARDIRQ, read_call, TIMER);
		SAMPLE(0, ns + 4, PROBE_TIMER_START, 0, read_call, TIMER, TIMERFD_FUNCTION);
		/* The scheduler's own timer, and then a read that finds its timer expired. */
		SAMPLE(0, ns + 5, PROBE_TIMER_START, 0, read_call, TIMER + 64, 1);
		SAMPLE(0, ns + 6, PROBE_TIMER_START, 0, read_call, TIMER, TIMERFD_FUNCTION);
	}
	gather(300);
	events = batches[0]->events;
	assert_int_equal(batches[0]->count, 4);
	for (size_t i = 0; i < 4; i++) {
		assert_int_equal(events[i].kind, i % 2 ? SCHED_TIMER : SCHED_SWITCH);
		assert_int_equal(events[i].time_ns, 100 + i / 2 * 100 + i % 2 * 6);
		assert_int_equal(events[i].site, events[0].site);
		assert_int_equal(events[i].state, i % 2 ? TIMER_EXPIRED : SWITCH_SLEEPING);
	}
}

static void without_tracepoints_a_switch_has_the_site_that_was_sampled(void **state)
{
	const uint64_t record[] = { 9ULL << 32 | 9, (uint64_t)TID << 32 | TID, 101 };

	SAMPLE(0, 100, -1, 0, sleep_call, 0);
	emit(0, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, record, sizeof(record));
	emit(0, PERF_RECORD_SWITCH_CPU_WIDE, 0, record, sizeof(record));
	gather(200);
	assert_int_equal(batches[0]->count, 1);
	assert_true(batches[0]->events[0].tid == TID && batches[0]->events[0].other == 9);
	assert_true(batches[0]->events[0].site && batches[0]->events[0].number == 115);
}

static void a_full_ring_is_a_loss_before_the_kernel_says_so(void **state)
{
	const struct sched_event *last;
	uint64_t time_ns = 100;

	while (sched.cpus[0].ring.page->data_head + 256 < PAGE)
		SAMPLE(0, ++time_ns, PROBE_WAKING, 0, sleep_call, TID, 120);
	gather(500);
	last = &batches[0]->events[batches[0]->count - 1];
	assert_true(last->kind == SCHED_LOST && last->time_ns == time_ns && last->until_ns == 500);
	assert_int_equal(batches[1]->count, 0);

	emit(1, PERF_RECORD_LOST, 0, (const uint64_t[]){ 1, 3, 0, 600 }, 4 * sizeof(uint64_t));
	gather(700);
	last = batches[1]->events;
	assert_true(last->kind == SCHED_LOST && last->time_ns == 500 && last->until_ns == 600);
}

static void a_format_must_have_every_field(void **state)
{
	const char *format = "name: x\nID: 291\nformat:\n"
			     "\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
			     "\tfield:pid_t prev_pid;\toffset:24;\tsize:4;\tsigned:1;\n"
			     "\tfield:void * pid;\toffset:32;\tsize:8;\tsigned:0;\n";
	struct tracepoint point;

	assert_true(tracepoint_parse(format, (const char *[]){ "pid", "prev_pid", NULL }, &point));
	assert_true(point.id == 291 && point.fields[0].offset == 32 && point.fields[1].size == 4);
	assert_false(tracepoint_parse(format, (const char *[]){ "prev_comm[16]", NULL }, &point));
	assert_false(tracepoint_parse(format, (const char *[]){ "next_pid", NULL }, &point));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_sleep_has_its_timer_site_and_due_time),
		TEST(each_read_of_a_timerfd_shows_once),
		TEST(without_tracepoints_a_switch_has_the_site_that_was_sampled),
		TEST(a_full_ring_is_a_loss_before_the_kernel_says_so),
		cmocka_unit_test(a_format_must_have_every_field),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
