// SPDX-License-Identifier: MIT
/* What a monitor saves of crashes and of sleeping threads, beside a flood in the same sink. */
#include "support/unit.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process/lineage.h"
#include "service/monitor.h"
#include "support/etm-builder.h"
#include "support/sample.h"
#include "support/scratch.h"

#define CPUS 2
#define FLOOD_CPU 0
#define QUIET_CPU 1
#define FLOOD 10
#define HISTORY MIB
#define CHUNK_NS (100 * NSEC_PER_MSEC)
#define RUN_NS (20 * NSEC_PER_USEC)
#define FLOOD_BYTES (128 * KIB)
#define HISTORY_CHUNKS (HISTORY / FLOOD_BYTES)
#define SYNC_PERIOD 4096
#define CODE 0x400000
#define MAX_TID 64
#define MAX_SAVED 32

/* A thread's runs each end in an exception, whose address counts them. */
struct machine {
	struct source source;
	struct session session;
	struct config config;
	struct monitor *monitor;
	uint64_t now, chunk_ns, seq, seed;
	struct etm streams[CPUS];
	size_t since_sync[CPUS];
	struct sched_event events[CPUS][16];
	size_t nr_events[CPUS];
	unsigned int runs[MAX_TID];
	unsigned int chunks_read; /* atomic */

	pthread_mutex_t lock;
	char *saved[MAX_SAVED];
	size_t nr_saved;
};

struct lent_bytes {
	struct loan loan;
	struct machine *machine;
	uint8_t *bytes;
};

static void prepare(struct loan *loan, size_t from, size_t len)
{
	__atomic_add_fetch(&container_of(loan, struct lent_bytes, loan)->machine->chunks_read,
			   !from, __ATOMIC_RELAXED);
}

static void give_back(struct loan *loan)
{
	struct lent_bytes *lent = container_of(loan, struct lent_bytes, loan);

	free(lent->bytes);
	free(lent);
}

static int read_nothing(struct source *source, struct record *record)
{
	return 0;
}

static int stop_source(struct source *source)
{
	return 0;
}

static void health(struct source *source, struct source_health *found)
{
	*found = (struct source_health){ 0 };
}

static void on_saved(void *context, const struct save_job *job, const char *path)
{
	struct machine *m = context;

	pthread_mutex_lock(&m->lock);
	m->saved[m->nr_saved++] = xstrdup(path);
	pthread_mutex_unlock(&m->lock);
}

static void configure(struct machine *m, uint32_t features)
{
	trace_config_clear(&m->source.config);
	trace_config_add_sink(&m->source.config, "etr", FRAMING_FRAMES);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		struct trace_stream unit = etm_unit(PROTOCOL_ETMV4, 0x10 + cpu,
						    ETM_CONFIG_TIMESTAMPS | features);

		unit.cpu = cpu;
		trace_config_add_stream(&m->source.config, &unit);
		m->since_sync[cpu] = SYNC_PERIOD;
	}
}

static int boot(void **state)
{
	static const struct source_ops ops = { .read = read_nothing,
					       .stop = stop_source,
					       .health = health };
	struct machine *m = *state = xcalloc(1, sizeof(*m));
	struct monitor_options options = { PACE_BUDGET, .on_saved = on_saved, .context = m };
	struct image *image = image_absent("program", "this test has no code");
	static char dir[4096];

	snprintf(dir, sizeof(dir), "%s", scratch_path("state"));
	options.state_dir = dir;
	m->source = (struct source){ &ops, "test" };
	m->session = (struct session){ &m->source, addr_spaces_new() };
	for (int32_t tid = 1; tid < MAX_TID; tid++) {
		addr_spaces_comm(m->session.spaces, 0, tid, tid, "program", false);
		addr_spaces_map(m->session.spaces, 0, tid,
				&(struct mapping){ CODE, 2 * (uint64_t)CODE, 0, image });
	}
	image_put(image);
	m->now = m->chunk_ns = NSEC_PER_SEC;
	pthread_mutex_init(&m->lock, NULL);
	configure(m, 0);
	config_init(&m->config);
	m->config.history_size = HISTORY;
	snprintf(config_add_rule(&m->config, true)->name, RULE_NAME_SIZE, "all");
	assert_succeeds(monitor_start(&options, &m->config, &m->monitor));
	monitor_attach(m->monitor, &m->session);
	return 0;
}

static int halt(void **state)
{
	struct machine *m = *state;

	monitor_stop(m->monitor);
	while (m->nr_saved)
		free(m->saved[--m->nr_saved]);
	for (int cpu = 0; cpu < CPUS; cpu++)
		free(m->streams[cpu].bytes);
	trace_config_clear(&m->source.config);
	addr_spaces_put(m->session.spaces);
	free(m);
	assert_int_equal(piece_memory(), 0);
	return 0;
}

static void switch_threads(struct machine *m, int cpu, int32_t from, int32_t to,
			   enum switch_state state)
{
	m->events[cpu][m->nr_events[cpu]++] = (struct sched_event){ m->now, .tid = from,
								    .other = to, .state = state };
}

/* As a trace unit does, it sends a sync point only after so many bytes. */
static void execute(struct machine *m, int cpu, int32_t tid, size_t len, uint64_t ns)
{
	struct etm *etm = &m->streams[cpu];
	uint64_t start_ns = m->now, address = CODE + 4 * (uint64_t)++m->runs[tid];
	size_t first = etm->len, mark = first;

	if (m->since_sync[cpu] >= SYNC_PERIOD) {
		etm_sync(etm);
		m->since_sync[cpu] = 0;
	}
	etm_trace_on(etm);
	etm_context(etm, tid, true, CODE, true);
	etm_timestamp(etm, m->now);
	while (etm->len - first < len) {
		ETM_RAW(etm, 0xf7, 0xf7, 0xf7, 0xf7, 0xf7, 0xf7, 0xf7, 0xf7);
		if (m->since_sync[cpu] + etm->len - mark < SYNC_PERIOD)
			continue;
		etm_sync(etm);
		etm_context(etm, tid, true, CODE, true);
		etm_timestamp(etm, start_ns + ns * (etm->len - first) / (len + 64));
		m->since_sync[cpu] = 0;
		mark = etm->len;
	}
	m->now = start_ns + ns;
	etm_exception(etm, 2, address, false);
	etm_timestamp(etm, m->now);
	m->since_sync[cpu] += etm->len - mark;
}

/* @tid runs briefly, and goes to sleep. */
static void run(struct machine *m, int cpu, int32_t tid)
{
	int32_t other = cpu == FLOOD_CPU ? FLOOD : 0;

	m->now += RUN_NS;
	switch_threads(m, cpu, other, tid, SWITCH_PREEMPTED);
	execute(m, cpu, tid, 100, RUN_NS);
	switch_threads(m, cpu, tid, other, SWITCH_SLEEPING);
}

static void push_batches(struct machine *m)
{
	for (int cpu = 0; cpu < CPUS; cpu++) {
		CLEANUP(record_put) struct record record = { 0 };
		struct sched_batch *batch = sched_batch_new(cpu, m->nr_events[cpu]);

		memcpy(batch->events, m->events[cpu], batch->count * sizeof(*batch->events));
		batch->running = cpu == FLOOD_CPU ? FLOOD : 0;
		batch->start_ns = m->chunk_ns;
		batch->end_ns = m->now;
		record = record_of_sched(batch);
		monitor_push(m->monitor, &record);
		m->nr_events[cpu] = 0;
	}
}

static void end_chunk(struct machine *m)
{
	CLEANUP(record_put) struct record record = { 0 };
	struct lent_bytes *lent = xcalloc(1, sizeof(*lent));
	struct etm frames = { 0 };
	struct chunk *chunk;

	push_batches(m);
	etm_frame(&frames, m->streams, CPUS, 0x10, 64, &m->seed);
	*lent = (struct lent_bytes){ { prepare, give_back },
				     m,
				     xrealloc(frames.bytes, frames.len + CHUNK_PADDING, 1) };
	chunk = chunk_new_lent(lent->bytes, frames.len, frames.len, &lent->loan);
	chunk->seq = m->seq++;
	chunk->start_ns = chunk->start_ticks = m->chunk_ns;
	chunk->end_ns = chunk->end_ticks = m->chunk_ns = m->now;
	record = record_of_chunk(chunk);
	monitor_push(m->monitor, &record);
	for (int cpu = 0; cpu < CPUS; cpu++)
		m->streams[cpu].len = 0;
	saver_await_copies(m->monitor->saver);
}

static void flood(struct machine *m, unsigned int chunks)
{
	while (chunks--) {
		execute(m, FLOOD_CPU, FLOOD, FLOOD_BYTES, CHUNK_NS);
		end_chunk(m);
	}
}

static void crash(struct machine *m, int32_t tid, const char *name)
{
	struct crash made = { { "crash", "it crashed", tid, m->now, m->now }, tid, name, "" };

	for (; made.nr_rules < m->config.nr_rules; made.nr_rules++)
		made.rules[made.nr_rules] = &m->config.rules[made.nr_rules];
	monitor_crash(m->monitor, &made);
}

/* What a snapshot holds of each thread. */
struct contents {
	unsigned int first_run[MAX_TID], last_run[MAX_TID], sleeps[MAX_TID];
	int32_t tid[4 * CPUS];
	uint64_t size, gaps[GAP_CAUSES];
	struct trigger trigger;
	bool complete;
};

static void on_events(void *context, unsigned int stream, const struct event *events, size_t count)
{
	struct contents *found = context;

	for (const struct event *event = events; event < events + count; event++) {
		unsigned int run = (event->address - CODE) / 4;
		int32_t tid = found->tid[stream];

		if (event->kind == EVENT_CONTEXT)
			found->tid[stream] = event->tid;
		if (event->kind != EVENT_EXCEPTION)
			continue;
		assert_in_range(tid, 1, MAX_TID - 1);
		/* None is missing, and none comes twice. */
		if (found->last_run[tid])
			assert_int_equal(run, found->last_run[tid] + 1);
		found->first_run[tid] = found->first_run[tid] ?: run;
		found->last_run[tid] = run;
	}
}

static struct contents read_snapshot(const char *path)
{
	struct contents found = { 0 };
	const struct decoder_options options = { .on_events = on_events, .context = &found };
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(decoder_free) struct decoder *decoder = NULL;
	struct record record;

	assert_succeeds(input_open(path, NULL, &input));
	assert_succeeds(decoder_new(&input->config, input->spaces, &options, &decoder));
	while (input_read(input, &record) > 0) {
		if (record.kind == RECORD_TRACE)
			decoder_sample(decoder, record.chunk, &(struct allowance){ DECODE_ALL });
		for (size_t i = 0; record.kind == RECORD_SCHED && i < record.sched->count; i++)
			found.sleeps[record.sched->events[i].tid] +=
				record.sched->events[i].state == SWITCH_SLEEPING;
		record_put(&record);
	}
	decoder_finish(decoder);
	memcpy(found.gaps, decoder_totals(decoder)->gaps, sizeof(found.gaps));
	assert_int_equal(found.gaps[GAP_BAD_TRACE], 0);
	found.size = input->size;
	found.trigger.tid = input->trigger.tid;
	found.complete = quality_exact_in(&input->quality, &(struct totals){ .instructions = 1 });
	return found;
}

static struct contents latest(struct machine *m)
{
	saver_flush(m->monitor->saver);
	assert_true(m->nr_saved);
	return read_snapshot(m->saved[m->nr_saved - 1]);
}

static struct contents snapshot(struct machine *m)
{
	assert_succeeds(monitor_snapshot(m->monitor, &(struct snapshot_request){ 0 },
					 &(struct save_job){ .client = -1 }));
	return latest(m);
}

static struct snapshot_counts counts(struct machine *m, size_t *nr_warnings)
{
	struct status *status = monitor_status(m->monitor, STATE_TRACING, NULL);
	struct snapshot_counts found = status->snapshots;

	*nr_warnings = status->quality.nr_warnings;
	status_free(status);
	return found;
}

static void a_crash_holds_its_process_and_little_of_a_flood_on_the_same_cpu(void **state)
{
	struct machine *m = *state;
	struct contents found;

	for (size_t i = 0; i < HISTORY_CHUNKS - 2; i++) {
		run(m, QUIET_CPU, 2);
		flood(m, 1);
		run(m, FLOOD_CPU, 1);
	}
	end_chunk(m);
	crash(m, 1, "program");
	found = latest(m);
	assert_int_equal(found.first_run[1], 1);
	assert_int_equal(found.last_run[1], m->runs[1]);
	assert_int_equal(found.last_run[2], 0);
	assert_int_equal(found.last_run[FLOOD], m->runs[FLOOD]);
	assert_in_range(found.size, 1, 2 * TAIL_SIZE);
	assert_false(found.complete);
}

static void sleeping_threads_keep_their_last_trace_for_a_crash_and_for_a_user(void **state)
{
	struct machine *m = *state;
	struct contents found;

	for (int i = 0; i < 3; i++) {
		run(m, FLOOD_CPU, 1);
		run(m, QUIET_CPU, 2);
		flood(m, 2);
	}
	flood(m, 5 * HISTORY_CHUNKS);
	found = snapshot(m);
	for (int32_t tid = 1; tid <= 2; tid++) {
		assert_int_equal(found.first_run[tid], 1);
		assert_int_equal(found.last_run[tid], 3);
		assert_true(found.sleeps[tid] >= 1);
	}
	assert_int_equal(found.last_run[FLOOD], m->runs[FLOOD]);
	assert_true(found.last_run[FLOOD] - found.first_run[FLOOD] >= HISTORY_CHUNKS - 2);
	assert_false(found.complete);

	crash(m, 2, "program");
	found = latest(m);
	assert_int_equal(found.last_run[2], 3);
	assert_int_equal(found.last_run[1], 0);
}

static void a_slow_call_holds_the_others_from_its_start_and_their_trace_before_that(void **state)
{
	struct machine *m = *state;
	struct excerpt_scope scope = { 1, 1, .others_until_ns = TIME_NEVER };
	struct history_extent extent = { .until_ns = TIME_NEVER, .earlier_chunks = true };
	CLEANUP(history_slice_free) struct history_slice *slice = NULL;
	CLEANUP(excerpt_free) struct excerpt *excerpt = NULL;
	struct history *history = &m->monitor->history;
	struct contents found;

	/* Thread 2 takes a lock and sleeps, long before thread 1 has five cycles and waits for it. */
	run(m, QUIET_CPU, 2);
	flood(m, 2 * HISTORY_CHUNKS);
	for (int cycle = 0; cycle < 5; cycle++) {
		run(m, QUIET_CPU, 1);
		run(m, QUIET_CPU, 3);
		flood(m, 1);
	}
	scope.start_ns = scope.others_from_ns = m->now;
	run(m, QUIET_CPU, 1);
	run(m, QUIET_CPU, 2);
	flood(m, 1);
	scope.from_ns = extent.from_ns = history_earlier_sleep_ns(history, 1, scope.start_ns, 3);
	assert_in_range(scope.start_ns - scope.from_ns, 3 * CHUNK_NS, 3 * CHUNK_NS + 12 * RUN_NS);

	excerpt = excerpt_new(&scope);
	excerpt_add(excerpt, history_cut(history, &m->session, &extent), UINT64_MAX);
	assert_succeeds(excerpt_finish(excerpt, &(struct trigger){ .kind = "watch" }, &slice));
	assert_int_equal(slice->quality.whole_pid, 1);
	assert_succeeds(sample_save(scratch_path("slow"), slice));
	found = read_snapshot(scratch_path("slow"));
	assert_in_range(found.first_run[1], 1, 3);
	assert_int_equal(found.last_run[1], 6);
	assert_int_equal(found.first_run[2], 1);
	assert_int_equal(found.last_run[2], 2);
	assert_int_equal(found.last_run[3], 0);
	assert_int_equal(found.last_run[FLOOD], m->runs[FLOOD]);
	assert_in_range(found.size, FLOOD_BYTES, 2 * (FLOOD_BYTES + TAIL_SIZE));
}

static void the_mappings_of_a_last_trace_outlast_a_loss_of_sideband(void **state)
{
	struct machine *m = *state;
	struct addr_spaces *spaces = m->session.spaces;
	struct exec_context exec = { .tid = 1, .from_ns = m->now };
	struct mapping mapping;

	run(m, QUIET_CPU, 1);
	exec.until_ns = m->now;
	flood(m, 2 * HISTORY_CHUNKS);
	keeper_tick(m->monitor->history.keeper, m->now);
	saver_await_copies(m->monitor->saver);
	addr_spaces_invalidate(spaces, m->now, m->now + 1);
	addr_spaces_comm(spaces, m->now + 1, 1, 1, "program", false);
	addr_spaces_forget(spaces, m->now + NSEC_PER_SEC);
	assert_int_equal(addr_spaces_find(spaces, &exec, CODE, &mapping), LOOKUP_FOUND);
	image_put(mapping.image);
	exec.tid = 2;
	assert_int_equal(addr_spaces_find(spaces, &exec, CODE, &mapping), LOOKUP_UNMAPPED);
}

static void many_sleeping_threads_share_a_bounded_memory(void **state)
{
	struct machine *m = *state;
	struct contents found;

	for (int32_t tid = FLOOD + 1; tid < MAX_TID; tid++) {
		switch_threads(m, QUIET_CPU, 0, tid, SWITCH_PREEMPTED);
		execute(m, QUIET_CPU, tid, TAIL_SIZE, CHUNK_NS);
		switch_threads(m, QUIET_CPU, tid, 0, SWITCH_SLEEPING);
		end_chunk(m);
	}
	flood(m, 2 * HISTORY_CHUNKS);
	assert_in_range(piece_memory(), MIB / 4, 2 * MIB + TAIL_SIZE);
	found = snapshot(m);
	for (int32_t tid = FLOOD + 1; tid < MAX_TID; tid++)
		assert_int_equal(found.last_run[tid], 1);
}

/* Its stream's only sync point has long left the history. */
static void a_thread_that_wakes_and_crashes_at_once_is_decoded(void **state)
{
	struct machine *m = *state;
	struct contents found;

	run(m, QUIET_CPU, 1);
	flood(m, 3 * HISTORY_CHUNKS);
	run(m, QUIET_CPU, 1);
	end_chunk(m);
	crash(m, 1, "program");
	found = latest(m);
	assert_int_equal(found.first_run[1], 1);
	assert_int_equal(found.last_run[1], 2);
}

static void chunks_with_no_last_trace_in_them_are_dropped_unread(void **state)
{
	struct machine *m = *state;

	/* The decoder is to read none either. */
	monitor_detach(m->monitor);
	run(m, QUIET_CPU, 1);
	flood(m, 5 * HISTORY_CHUNKS);
	assert_int_equal(m->chunks_read, 1);
}

static void a_last_trace_that_the_budget_cannot_keep_is_not_replaced_by_an_older_one(void **state)
{
	struct machine *m = *state;
	struct contents found;

	run(m, QUIET_CPU, 1);
	flood(m, 2 * HISTORY_CHUNKS);
	keeper_configure(m->monitor->history.keeper, 1e-12, HISTORY);
	run(m, QUIET_CPU, 1);
	flood(m, 2 * HISTORY_CHUNKS);
	found = snapshot(m);
	assert_int_equal(found.last_run[1], 0);
	assert_false(found.complete);
}

static void five_crashes_are_saved_while_a_user_does_not_read_a_snapshot(void **state)
{
	struct machine *m = *state;
	struct save_job job = { .stream = true };
	int ends[2];

	flood(m, HISTORY_CHUNKS);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	job.client = ends[0];
	assert_succeeds(monitor_snapshot(m->monitor, &(struct snapshot_request){ 0 }, &job));
	for (int32_t tid = 1; tid <= 5; tid++) {
		run(m, tid % CPUS, tid);
		flood(m, 1);
		crash(m, tid, "program");
	}
	while (saver_load(m->monitor->saver).automatic_jobs)
		usleep(1000);
	assert_int_equal(m->nr_saved, 5);
	for (int32_t tid = 1; tid <= 5; tid++) {
		struct contents found = read_snapshot(m->saved[tid - 1]);

		assert_int_equal(found.trigger.tid, tid);
		assert_int_equal(found.last_run[tid], 1);
	}
	close(ends[1]);
}

static void a_crash_of_a_process_that_the_filter_leaves_out_uses_no_allowance(void **state)
{
	struct machine *m = *state;
	size_t nr_warnings;

	addr_spaces_follow(m->session.spaces, &(struct task_selector){ { 1 }, 1 });
	run(m, QUIET_CPU, 1);
	end_chunk(m);
	for (int32_t tid = 21; tid <= 40; tid++)
		crash(m, tid, "program");
	crash(m, 1, "program");
	assert_int_equal(latest(m).trigger.tid, 1);
	assert_int_equal(counts(m, &nr_warnings).suppressed, 20);
}

static void a_crash_loop_uses_up_only_its_own_allowance_and_the_rest_is_counted(void **state)
{
	struct machine *m = *state;
	uint64_t began_ns = now_ns(), extra;
	struct snapshot_counts found;
	size_t nr_warnings;

	for (int32_t tid = 21; tid <= 40; tid++) {
		run(m, QUIET_CPU, tid);
		end_chunk(m);
		crash(m, tid, "looping");
	}
	extra = (now_ns() - began_ns) / (10 * NSEC_PER_SEC);
	run(m, QUIET_CPU, 1);
	end_chunk(m);
	crash(m, 1, "planner");
	assert_int_equal(latest(m).trigger.tid, 1);
	found = counts(m, &nr_warnings);
	assert_in_range(found.saved, CRASH_BURST + 1, CRASH_BURST + 1 + extra);
	assert_int_equal(found.saved + found.suppressed, 21);
	assert_int_equal(nr_warnings, 1);
}

static void each_matching_section_saves_a_crash_for_one_charge(void **state)
{
	struct machine *m = *state;

	snprintf(config_add_rule(&m->config, true)->name, RULE_NAME_SIZE, "other");
	run(m, QUIET_CPU, 1);
	end_chunk(m);
	for (int i = 0; i < CRASH_BURST; i++)
		crash(m, 1, "program");
	assert_int_equal(latest(m).last_run[1], 1);
	assert_int_equal(m->nr_saved, 2 * CRASH_BURST);
	assert_non_null(strstr(m->saved[0], "crash-all"));
	assert_non_null(strstr(m->saved[1], "crash-other"));
}

static void a_crash_that_left_no_trace_is_counted_and_not_saved(void **state)
{
	struct machine *m = *state;
	size_t nr_warnings;

	flood(m, 1);
	crash(m, 1, "program");
	saver_flush(m->monitor->saver);
	assert_int_equal(m->nr_saved, 0);
	assert_int_equal(counts(m, &nr_warnings).suppressed, 1);
	assert_int_equal(nr_warnings, 1);
}

static void a_request_that_is_refused_is_counted(void **state)
{
	struct machine *m = *state;
	size_t nr_warnings;

	assert_int_equal(monitor_snapshot(m->monitor, &(struct snapshot_request){ 0 },
					  &(struct save_job){ .client = -1 }),
			 -ENODATA);
	assert_int_equal(counts(m, &nr_warnings).suppressed, 1);
}

static int fail_to_flush(struct source *source)
{
	return -ENOSPC;
}

static void a_snapshot_whose_flush_failed_is_not_exact(void **state)
{
	struct machine *m = *state;
	const struct source_ops *usual = m->source.ops;
	struct source_ops failing = *usual;

	flood(m, 1);
	assert_true(snapshot(m).complete);
	failing.flush = fail_to_flush;
	m->source.ops = &failing;
	assert_false(snapshot(m).complete);
	m->source.ops = usual;
}

static void resume(struct machine *m, uint32_t features)
{
	configure(m, features);
	m->chunk_ns = m->now += NSEC_PER_SEC;
	monitor_attach(m->monitor, &m->session);
}

static void history_outlasts_its_capture_even_if_the_next_is_set_up_otherwise(void **state)
{
	struct machine *m = *state;
	struct contents found;

	for (unsigned int pauses = 0; pauses < 3; pauses++) {
		run(m, QUIET_CPU, 1);
		flood(m, 1);
		monitor_detach(m->monitor);
		found = snapshot(m);
		assert_int_equal(found.first_run[1], 1);
		assert_int_equal(found.last_run[1], pauses + 1);
		assert_int_equal(found.gaps[GAP_SINK_STOP], pauses);
		resume(m, pauses ? ETM_CONFIG_CYCLES : 0);
	}
	flood(m, 3 * HISTORY_CHUNKS);
	crash(m, 1, "program");
	assert_int_equal(latest(m).last_run[1], 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, boot, halt)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_crash_holds_its_process_and_little_of_a_flood_on_the_same_cpu),
		TEST(sleeping_threads_keep_their_last_trace_for_a_crash_and_for_a_user),
		TEST(a_slow_call_holds_the_others_from_its_start_and_their_trace_before_that),
		TEST(the_mappings_of_a_last_trace_outlast_a_loss_of_sideband),
		TEST(many_sleeping_threads_share_a_bounded_memory),
		TEST(a_thread_that_wakes_and_crashes_at_once_is_decoded),
		TEST(chunks_with_no_last_trace_in_them_are_dropped_unread),
		TEST(a_last_trace_that_the_budget_cannot_keep_is_not_replaced_by_an_older_one),
		TEST(five_crashes_are_saved_while_a_user_does_not_read_a_snapshot),
		TEST(a_crash_of_a_process_that_the_filter_leaves_out_uses_no_allowance),
		TEST(a_crash_loop_uses_up_only_its_own_allowance_and_the_rest_is_counted),
		TEST(each_matching_section_saves_a_crash_for_one_charge),
		TEST(a_crash_that_left_no_trace_is_counted_and_not_saved),
		TEST(a_request_that_is_refused_is_counted),
		TEST(a_snapshot_whose_flush_failed_is_not_exact),
		TEST(history_outlasts_its_capture_even_if_the_next_is_set_up_otherwise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
