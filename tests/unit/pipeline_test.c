// SPDX-License-Identifier: MIT
/* Analyses side by side, the records that they get, and what counts as exact. */
#include "support/unit.h"

#include "analysis/calltree.h"
#include "service/monitor.h"
#include "support/branch-mix.h"
#include "support/sample.h"
#include "support/scratch.h"

#define SEED 5
#define SIZE (32 * KIB)

struct outcome {
	uint64_t instructions; /* by the profile's functions */
	bool exact;
	char *snapshot;
};

static void take_summary(struct outcome *outcome, const struct summary *summary)
{
	const struct summary_period *all = &summary->periods[PERIOD_ALL];

	outcome->exact = all->exact;
	outcome->instructions = 0;
	for (size_t i = 0; i < all->functions.count; i++)
		outcome->instructions += all->functions.rows[i].count;
}

static void on_stats(void *outcome, const struct stats *stats)
{
	take_summary(outcome, &stats->summary);
}

static void on_saved(void *outcome, const struct save_job *job, const char *path)
{
	((struct outcome *)outcome)->snapshot = xstrdup(path);
}

/* As csmond does it, with a snapshot at the end. */
static struct outcome replay_live(const char *path, struct analysis *analysis)
{
	CLEANUP(free) struct config *config = xcalloc(1, sizeof(*config));
	CLEANUP(free) char *state_dir = xstrdup(scratch_path("state"));
	CLEANUP(session_close) struct session *session = NULL;
	struct outcome outcome = { 0 };
	const struct monitor_options options = {
		.pace = PACE_UNLIMITED,
		.state_dir = state_dir,
		.analysis = analysis,
		.on_stats = on_stats,
		.on_saved = on_saved,
		.context = &outcome,
	};
	struct monitor *monitor;

	config_init(config);
	assert_succeeds(session_replay(path, NULL, false, 0, &session));
	assert_succeeds(monitor_start(&options, config, &monitor));
	monitor_attach(monitor, session);
	assert_succeeds(session_start(session));
	while (session_read(session, monitor_push, monitor) > 0)
		continue;
	assert_succeeds(monitor_snapshot(monitor, &(struct snapshot_request){ 0 },
					 &(struct save_job){ .client = -1 }));
	decode_thread_set_status(monitor->decoding, monitor_status(monitor, STATE_TRACING, NULL),
				 true);
	monitor_stop(monitor);
	return outcome;
}

static struct outcome read_stored(const char *path, struct analysis *analysis)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(summary_clear) struct summary summary = { 0 };
	struct outcome outcome = { 0 };

	pipeline_add(pipeline, &profile->analysis);
	if (analysis)
		pipeline_add(pipeline, analysis);
	assert_succeeds(input_open(path, NULL, &input));
	assert_succeeds(input_analyse(input, pipeline, &(struct pipeline_options){ 0 }));
	summary_init(&summary, profile, pipeline_quality(pipeline), SIZE_MAX, 0);
	take_summary(&outcome, &summary);
	return outcome;
}

/* From the generator's own log of what it ran. */
static struct branch_mix true_mix(uint64_t *instructions)
{
	struct branch_mix mix = { .execs = 1 };
	struct generated made;

	sample_generate(&made, SEED, SIZE, 1u << EVENT_RANGE);
	*instructions = made.digest.instructions;
	for (const struct event_log *log = made.logs; log < made.logs + made.config.nr_streams;
	     log++) {
		for (size_t i = 0; i < log->count; i++)
			mix.taken[log->steps[i].branch] += log->steps[i].taken &&
							   log->steps[i].branch;
	}
	generated_clear(&made);
	return mix;
}

static void new_analysis_runs_beside_the_profile_live_and_on_a_snapshot(void **state)
{
	struct branch_mix mixes[] = { branch_mix_new(), branch_mix_new() };
	uint64_t instructions, written;
	const struct branch_mix truth = true_mix(&instructions);
	CLEANUP(free) char *path = xstrdup(scratch_path("sample"));
	struct outcome outcomes[2];

	assert_true(truth.taken[BRANCH_CALL] > 100 && truth.taken[BRANCH_RETURN] > 100);
	assert_succeeds(sample_write(path, SEED, SIZE, &written));
	outcomes[0] = replay_live(path, &mixes[0].analysis);
	assert_non_null(outcomes[0].snapshot);
	outcomes[1] = read_stored(outcomes[0].snapshot, &mixes[1].analysis);
	free(outcomes[0].snapshot);
	for (size_t i = 0; i < ARRAY_SIZE(mixes); i++) {
		assert_memory_equal(mixes[i].taken, truth.taken, sizeof(truth.taken));
		assert_int_equal(mixes[i].execs, truth.execs);
		assert_int_equal(outcomes[i].instructions, instructions);
		assert_true(outcomes[i].exact);
	}
}

static void overwrite_marks(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	frame->marks[analysis->slot] = stack->marks[analysis->slot] = UINT32_MAX;
}

static void analyses_of_call_stacks_keep_their_marks_apart(void **state)
{
	static const struct analysis_ops ops = { .enter = overwrite_marks };
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(calltree_clear) struct calltree tree;
	struct analysis other = { .ops = &ops };
	uint64_t instructions, in_tree = 0;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(SEED, SIZE, &instructions);

	calltree_init(&tree, CALLTREE_FUNCTIONS);
	pipeline_add(pipeline, &tree.analysis);
	pipeline_add(pipeline, &other);
	assert_succeeds(pipeline_start(pipeline, &slice->config, slice->spaces,
				       &(struct pipeline_options){ 0 }));
	for (size_t i = 0; i < slice->records.count; i++)
		pipeline_push(pipeline, &slice->records.records[i]);
	pipeline_finish(pipeline);
	for (size_t i = 1; i < tree.nr_nodes; i++)
		in_tree += tree.nodes[i].instructions;
	assert_int_equal(in_tree, instructions);
}

static void assert_same_record(const struct record *a, const struct record *b)
{
	assert_int_equal(a->kind, b->kind);
	assert_int_equal(a->time_ns, b->time_ns);
	assert_true(a->pid == b->pid && a->tid == b->tid);
	if (a->kind == RECORD_TRACE) {
		assert_int_equal(a->chunk->len, b->chunk->len);
	} else if (a->kind == RECORD_MMAP) {
		assert_true(a->start == b->start && a->end == b->end && a->offset == b->offset);
		assert_string_equal(a->file->path, b->file->path);
	} else if (a->kind == RECORD_COMM || a->kind == RECORD_EXEC) {
		assert_string_equal(a->comm, b->comm);
	} else if (a->kind == RECORD_LOST) {
		assert_int_equal(a->until_ns, b->until_ns);
	} else {
		assert_true(a->parent_pid == b->parent_pid && a->parent_tid == b->parent_tid);
	}
}

static void snapshot_yields_the_records_of_its_processes_in_order(void **state)
{
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(SEED, SIZE, &instructions);
	CLEANUP(input_close) struct input *input = NULL;
	struct record late = slice->records.records[0], record;
	struct record_list expected = { 0 };
	size_t count = slice->records.count, last = count - 1;

	/* One more fork falls within the last chunk, and another is of a process with no trace. */
	for (size_t i = 0; i < count; i++) {
		struct chunk *chunk = record_chunk(&slice->records.records[i]);

		if (chunk)
			chunk->end_ns = i * NSEC_PER_SEC;
		late.time_ns = last * NSEC_PER_SEC - 1;
		if (i == last)
			record_list_add(&expected, &late);
		record_list_add(&expected, &slice->records.records[i]);
	}
	record_list_add(&slice->records, &late);
	late.pid = late.tid = 999999;
	record_list_add(&slice->records, &late);

	assert_succeeds(sample_save(scratch_path("records"), slice));
	assert_succeeds(input_open(scratch_path("records"), NULL, &input));
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < expected.count; i++) {
			assert_int_equal(input_read(input, &record), 1);
			assert_same_record(&record, &expected.records[i]);
			record_put(&record);
		}
		assert_int_equal(input_read(input, &record), 0);
		assert_succeeds(input_rewind(input));
	}
	record_list_clear(&expected);
}

static bool is_exact_with_gap(enum gap_cause cause, bool restart, bool with_kernel)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(image_put) struct image *kernel = image_absent("[kernel]", "it never runs");
	uint64_t instructions;
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(SEED, SIZE, &instructions);
	struct chunk *last = slice->records.records[slice->records.count - 1].chunk;

	last->gaps[cause] = 3;
	last->restart = restart;
	if (with_kernel)
		addr_spaces_map(slice->spaces, 0, PID_KERNEL,
				&(struct mapping){ UINT64_MAX - 16, UINT64_MAX - 8, 0, kernel });
	assert_succeeds(pipeline_start(pipeline, &slice->config, slice->spaces,
				       &(struct pipeline_options){ 0 }));
	for (size_t i = 0; i < slice->records.count; i++)
		pipeline_push(pipeline, &slice->records.records[i]);
	pipeline_finish(pipeline);
	assert_int_equal(pipeline_quality(pipeline)->totals.gaps[cause], 3);
	return quality_exact(pipeline_quality(pipeline));
}

static void only_a_power_down_that_lost_nothing_leaves_a_result_exact(void **state)
{
	for (enum gap_cause cause = 0; cause < GAP_CAUSES; cause++) {
		assert_int_equal(is_exact_with_gap(cause, false, false), cause == GAP_POWER);
		assert_false(is_exact_with_gap(cause, true, false));
	}
	assert_false(is_exact_with_gap(GAP_POWER, false, true));
}

static void selector_matches_any_or_all_of_what_is_set(void **state)
{
	struct thread_info task = { .pid = 7, .tid = 8, .comm = "worker" };
	struct task_selector selector = { 0 };

	comm_set(task.process_comm, "a-very-long-pro");
	assert_true(task_matches(&selector, &task));
	comm_set(selector.comm, "a-very-long-program-name");
	assert_true(task_matches(&selector, &task));
	comm_set(selector.comm, "work");
	assert_false(task_matches(&selector, &task));
	comm_set(selector.comm, "worker");
	selector.pids[selector.nr_pids++] = 9;
	assert_true(task_matches(&selector, &task));
	selector.match_all = true;
	assert_false(task_matches(&selector, &task));
	selector.pids[selector.nr_pids++] = 7;
	assert_true(task_matches(&selector, &task));
}

static void flood_of_sideband_evicts_no_trace_from_history(void **state)
{
	struct source source = { 0 };
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_new();
	const struct session session = { .source = &source, .spaces = spaces };
	CLEANUP(history_cut_free) struct history_cut *cut = NULL;
	struct history history = { .limit = 64 * KIB };
	const struct cut_record *records;

	trace_config_add_sink(&source.config, "etr", FRAMING_FRAMES);
	history_begin_capture(&history, &source.config);
	for (uint64_t i = 1; i <= 3; i++) {
		CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(20 * KIB));

		record.chunk->start_ns = record.chunk->end_ns = i;
		history_add(&history, &record);
	}
	for (uint64_t time_ns = 10; time_ns < 10000; time_ns++)
		history_add(&history, &(struct record){ .kind = RECORD_EXIT, .time_ns = time_ns });
	cut = history_cut(&history, &session, &(struct history_extent){ 0, TIME_NEVER });
	history_clear(&history);
	trace_config_clear(&source.config);

	/* The cut says which side-band it lacks. */
	records = cut->records;
	assert_in_range(cut->count, 10, 100);
	assert_int_equal(records[0].record.kind, RECORD_LOST);
	assert_int_equal(records[0].record.until_ns + 1, records[4].record.time_ns);
	for (uint64_t i = 1; i <= 3; i++)
		assert_int_equal(records[i].record.chunk->end_ns, i);
}

static void add_batch(struct history *history, uint64_t start_ns)
{
	CLEANUP(record_put) struct record record = record_of_sched(sched_batch_new(0, 100));

	record.sched->start_ns = start_ns;
	record.sched->end_ns = start_ns + 10;
	history_add(history, &record);
}

static void scheduling_records_outlast_a_flood_and_say_what_they_lack(void **state)
{
	struct source source = { 0 };
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_new();
	const struct session session = { .source = &source, .spaces = spaces };
	CLEANUP(history_cut_free) struct history_cut *cut = NULL;
	struct history history = { .limit = 64 * KIB };
	const struct cut_record *records;

	/* There is room for one chunk and four batches. */
	trace_config_add_sink(&source.config, "etr", FRAMING_FRAMES);
	history_begin_capture(&history, &source.config);
	for (uint64_t time_ns = 10; time_ns < 110; time_ns += 10) {
		CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(40 * KIB));

		record.chunk->start_ns = time_ns;
		record.chunk->end_ns = time_ns + 10;
		add_batch(&history, time_ns);
		history_add(&history, &record);
	}
	cut = history_cut(&history, &session, &(struct history_extent){ 25, 95 });
	history_clear(&history);
	trace_config_clear(&source.config);

	records = cut->records;
	assert_int_equal(cut->count, 4);
	assert_int_equal(records[0].record.sched->events[0].kind, SCHED_LOST);
	assert_int_equal(records[0].record.sched->start_ns, 25);
	for (size_t i = 1; i < cut->count; i++)
		assert_int_equal(records[i].record.sched->start_ns,
				 records[i - 1].record.sched->end_ns);
	assert_int_equal(records[3].record.sched->end_ns, 100);
}

static pthread_mutex_t decoder_held = PTHREAD_MUTEX_INITIALIZER;

static void wait_until_released(struct analysis *analysis)
{
	pthread_mutex_lock(&decoder_held);
	pthread_mutex_unlock(&decoder_held);
}

/* `csmonctl watch` reads no more until the memory of chunks has fallen. */
static void history_follows_a_late_decoder_and_shrinks_as_it_catches_up(void **state)
{
	static const struct analysis_ops ops = { .start = wait_until_released };
	struct analysis brake = { .ops = &ops };
	const struct monitor_options options = { .pace = PACE_UNLIMITED, .analysis = &brake };
	CLEANUP(free) struct config *config = xcalloc(1, sizeof(*config));
	CLEANUP(session_close) struct session *session = NULL;
	struct monitor *monitor;
	uint64_t instructions, held;

	config_init(config);
	config->history_size = 64 * KIB;
	assert_succeeds(sample_write(scratch_path("late"), SEED, 4 * SIZE, &instructions));
	assert_succeeds(session_replay(scratch_path("late"), NULL, true, 0, &session));
	assert_succeeds(monitor_start(&options, config, &monitor));
	pthread_mutex_lock(&decoder_held);
	monitor_attach(monitor, session);
	assert_succeeds(session_start(session));
	while (chunk_memory() < MIB)
		assert_int_equal(session_read(session, monitor_push, monitor), 1);
	monitor_dispatch(monitor);
	held = monitor->history.trace.size;
	pthread_mutex_unlock(&decoder_held);
	monitor_drain(monitor);
	assert_true(held >= MIB);
	assert_in_range(chunk_memory(), 1, 128 * KIB);
	monitor_stop(monitor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_analysis_runs_beside_the_profile_live_and_on_a_snapshot),
		cmocka_unit_test(analyses_of_call_stacks_keep_their_marks_apart),
		cmocka_unit_test(snapshot_yields_the_records_of_its_processes_in_order),
		cmocka_unit_test(only_a_power_down_that_lost_nothing_leaves_a_result_exact),
		cmocka_unit_test(selector_matches_any_or_all_of_what_is_set),
		cmocka_unit_test(flood_of_sideband_evicts_no_trace_from_history),
		cmocka_unit_test(scheduling_records_outlast_a_flood_and_say_what_they_lack),
		cmocka_unit_test(history_follows_a_late_decoder_and_shrinks_as_it_catches_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
