// SPDX-License-Identifier: MIT
/* Trace that is picked out of a shared sink decodes as it did there. */
#include "support/unit.h"

#include "capture/excerpt/excerpt.h"
#include "support/etm-generator.h"

#define PID 200
#define CPUS 3
#define SEEDS 40
#define STREAM_SIZE (100 * KIB)
#define KINDS (KINDS_FLOW | 1u << EVENT_TIME)

static struct history_slice *finish(struct excerpt *excerpt)
{
	struct history_slice *slice;

	assert_succeeds(excerpt_finish(excerpt, &(struct trigger){ .kind = "crash" }, &slice));
	excerpt_free(excerpt);
	return slice;
}

static void add_chunk(struct history *history, const uint8_t *bytes, size_t len, uint64_t number,
		      bool has_clock)
{
	CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(len));

	memcpy(record.chunk->data, bytes, len);
	record.chunk->seq = number;
	record.chunk->start_ns = 10 * number;
	record.chunk->end_ns = 10 * number + 10;
	record.chunk->end_ticks = has_clock;
	history_add(history, &record);
}

/* The sink's bytes come in chunks of any size. */
static struct history_slice *select_from(const struct generated *made, uint64_t seed,
					 const struct excerpt_scope *scope)
{
	struct source source = { .config = made->config };
	const struct session session = { .source = &source, .spaces = made->spaces };
	const struct history_extent extent = { 0, TIME_NEVER, .earlier_chunks = true };
	struct excerpt *excerpt = excerpt_new(scope);
	struct history history = { .limit = GIB };
	bool has_clock = pick(&seed, 2);

	history_begin_capture(&history, &made->config);
	for (size_t at = 0, len, number = 1; at < made->sink.len; at += len) {
		len = 1 + pick(&seed, pick(&seed, 8) ? 300 : 200000);
		len = MIN(len, made->sink.len - at);
		add_chunk(&history, made->sink.bytes + at, len, number++, has_clock);
	}
	excerpt_add(excerpt, history_cut(&history, &session, &extent), UINT64_MAX);
	history_clear(&history);
	return finish(excerpt);
}

static struct decode_totals decode(const struct history_slice *slice, enum decoder_choice choice,
				   struct event_log *logs)
{
	const struct decoder_options options = { choice, .on_events = event_log_record,
						 .context = logs };
	CLEANUP(decoder_free) struct decoder *decoder = NULL;

	assert_succeeds(decoder_new(&slice->config, slice->spaces, &options, &decoder));
	for (size_t i = 0; i < slice->records.count; i++)
		decoder_sample(decoder, slice->records.records[i].chunk,
			       &(struct allowance){ DECODE_ALL });
	decoder_finish(decoder);
	return *decoder_totals(decoder);
}

/* Returns how many steps of code were another process's. */
static size_t keep_own(struct event_log *log, bool with_times)
{
	size_t kept = 0, others = 0;

	for (size_t i = 0; i < log->count; i++) {
		const struct logged_event *step = &log->steps[i];
		bool own = step->tid / 100 * 100 == PID;

		others += !own && step->kind != EVENT_TIME;
		if (own && (with_times || step->kind != EVENT_TIME))
			log->steps[kept++] = *step;
	}
	log->count = kept;
	return others;
}

static uint64_t count_overflows(const struct event_log *log)
{
	uint64_t count = 0;

	for (size_t i = 0; i < log->count; i++)
		count += log->steps[i].kind == EVENT_GAP;
	return count;
}

static void check_seed(uint64_t seed)
{
	const struct excerpt_scope scope = { PID, .others_from_ns = 1 };
	uint64_t random = seed, overflows = 0;
	unsigned int features = pick(&random, FEATURES) & ~FEATURE_NEW_BRANCHES;
	unsigned int cpus = pick(&random, 4) ? CPUS : 1;
	CLEANUP(history_slice_free) struct history_slice *slice = NULL;
	struct event_log logs[CPUS] = { 0 };
	struct decode_totals totals;
	struct generated made;

	/* With these two there are Q elements, and such trace is not split. */
	if (features & FEATURE_ETE)
		features &= ~FEATURE_FOREIGN;
	generate(&made, seed, features, cpus, CPUS / cpus * STREAM_SIZE, KINDS | 1u << EVENT_GAP);
	slice = select_from(&made, seed, &scope);
	for (size_t i = 0; i < cpus; i++)
		logs[i].kinds = KINDS | 1u << EVENT_GAP;
	totals = decode(slice, DECODER_AUTO, logs);
	assert_int_equal(totals.gaps[GAP_BAD_TRACE], 0);
	for (size_t i = 0; i < cpus; i++) {
		bool with_times = !(features & FEATURE_OVERFLOW);
		size_t others, left;

		overflows += count_overflows(&made.logs[i]);
		for (size_t j = 0; j < logs[i].count; j++)
			logs[i].steps[j].tid *= logs[i].steps[j].kind != EVENT_GAP;
		for (size_t j = 0; j < made.logs[i].count; j++)
			made.logs[i].steps[j].tid *= made.logs[i].steps[j].kind != EVENT_GAP;
		others = keep_own(&made.logs[i], with_times);
		left = keep_own(&logs[i], with_times);
		assert_true(made.logs[i].count > 1000);
		assert_true(features & FEATURE_FOREIGN || left < others / 20);
		if (event_log_match(&logs[i], &made.logs[i], true))
			assert_succeeds(fail(EINVAL, "seed %d, features %#x: %s", (int)seed,
					     features, failure()));
		event_log_clear(&logs[i]);
	}
	assert_int_equal(totals.gaps[GAP_OVERFLOW], overflows);
	assert_false(quality_exact(&slice->quality));
	generated_clear(&made);
}

static void a_process_has_the_same_flow_and_timestamps_without_the_others(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		check_seed(seed);
	assert_int_equal(piece_memory(), 0);
}

static void opencsd_decodes_an_excerpt_as_the_fast_path_does(void **state)
{
	const struct excerpt_scope scope = { PID, .others_from_ns = 1 };
	struct event_log fast[CPUS] = { 0 }, reference[CPUS] = { 0 };
	CLEANUP(history_slice_free) struct history_slice *slice = NULL;
	struct generated made;

	generate(&made, 7, FEATURE_TIMESTAMPS, CPUS, STREAM_SIZE, 0);
	slice = select_from(&made, 7, &scope);
	for (size_t i = 0; i < CPUS; i++)
		fast[i].kinds = reference[i].kinds = KINDS;
	decode(slice, DECODER_FAST, fast);
	assert_int_equal(decode(slice, DECODER_OPENCSD, reference).gaps[GAP_BAD_TRACE], 0);
	for (size_t i = 0; i < CPUS; i++) {
		assert_true(fast[i].count > 1000);
		assert_succeeds(event_log_match(&reference[i], &fast[i], true));
		event_log_clear(&fast[i]);
		event_log_clear(&reference[i]);
	}
	generated_clear(&made);
}

static void damaged_trace_is_split_without_harm_and_its_gaps_stay(void **state)
{
	const struct excerpt_scope scope = { PID, .others_from_ns = 1 };

	for (uint64_t seed = 1; seed <= 10; seed++) {
		CLEANUP(history_slice_free) struct history_slice *slice = NULL;
		struct event_log logs[CPUS] = { 0 };
		struct generated made;
		uint64_t random = seed;

		generate(&made, seed, pick(&random, FEATURES) & ~FEATURE_FOREIGN, CPUS, STREAM_SIZE,
			 0);
		for (int i = 0; i < 3000; i++)
			made.sink.bytes[pick(&random, made.sink.len)] = pick(&random, 256);
		slice = select_from(&made, seed, &scope);
		assert_true(decode(slice, DECODER_AUTO, logs).gaps[GAP_BAD_TRACE] > 10);
		generated_clear(&made);
	}
	assert_int_equal(piece_memory(), 0);
}

#define LEN 1000

/*
 * A call begins in chunk 2.  History has chunks 1 to 5 as it passes its limit, and @first to 9 as it
 * ends.  In @expected, a digit is a chunk and "-" is a gap.
 */
static void assert_long_call(uint64_t room, uint64_t first, const char *expected)
{
	const struct excerpt_scope scope = { .start_ns = 25, .whole_chunks = true };
	const struct history_extent extent = { 0, TIME_NEVER };
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = addr_spaces_new();
	CLEANUP(history_slice_free) struct history_slice *slice = NULL;
	struct excerpt *excerpt = excerpt_new(&scope);
	struct history history = { .limit = MIB };
	struct source source = { 0 };
	const struct session session = { .source = &source, .spaces = spaces };
	static const uint8_t bytes[LEN];
	char found[16] = "";

	trace_config_add_sink(&source.config, "etr", FRAMING_FRAMES);
	history_begin_capture(&history, &source.config);
	for (uint64_t number = 1; number <= 9; number++) {
		add_chunk(&history, bytes, LEN, number, false);
		if (number == 5)
			excerpt_add(excerpt, history_cut(&history, &session, &extent), room);
	}
	history.limit = history.trace.size / 9 * (10 - first);
	history_trim(&history);
	excerpt_add(excerpt, history_cut(&history, &session, &extent), UINT64_MAX);
	slice = finish(excerpt);
	for (size_t i = 0; i < slice->records.count; i++) {
		const struct chunk *chunk = slice->records.records[i].chunk;

		found[i] = (char)(chunk->len ? '0' + chunk->seq : '-');
		assert_int_equal(chunk->gaps[GAP_WRAP], !chunk->len);
	}
	assert_string_equal(found, expected);
	assert_int_equal(slice->quality.nr_warnings, !!strchr(expected, '-'));
	history_clear(&history);
	trace_config_clear(&source.config);
}

static void a_long_call_gets_each_chunk_once(void **state)
{
	assert_long_call(MIB, 1, "123456789");
	assert_long_call(MIB, 4, "123456789");
	assert_long_call(MIB, 6, "123456789");
	assert_long_call(1, 3, "123456789");
}

static void a_call_that_outlasts_history_keeps_its_start_and_has_a_gap(void **state)
{
	assert_long_call(MIB, 8, "12345-89");
	assert_long_call(3 * (uint64_t)LEN, 8, "123-89");
	assert_long_call(1, 8, "12-89");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_process_has_the_same_flow_and_timestamps_without_the_others),
		cmocka_unit_test(opencsd_decodes_an_excerpt_as_the_fast_path_does),
		cmocka_unit_test(damaged_trace_is_split_without_harm_and_its_gaps_stay),
		cmocka_unit_test(a_long_call_gets_each_chunk_once),
		cmocka_unit_test(a_call_that_outlasts_history_keeps_its_start_and_has_a_gap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
