// SPDX-License-Identifier: MIT
/* The decoder on hand-written trace: loss, wrong code, and mappings over time. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "support/decoding.h"
#include "support/etm-builder.h"

#define PID 70
#define BASE 0x400000
#define ADD 0x91000400
#define RET 0xd65f03c0
#define B(words) (0x14000000 | ((words)&0x3ffffff))
#define B_NE(words) (0x54000001 | ((words)&0x7ffff) << 5)

/* Three instructions per iteration; it leaves by the RET. */
static const uint32_t loop[] = { ADD, ADD, B_NE(-2), RET };
/* Five instructions per iteration. */
static const uint32_t other_loop[] = { ADD, ADD, ADD, ADD, B_NE(-4), RET };

struct rig {
	enum decoder_choice choice;
	struct trace_config config;
	struct addr_spaces *spaces;
	struct etm etm;
	struct decoding decoding;
	struct chunk header; /* of the next chunk */
	unsigned int kinds; /* of the events to log, besides gaps */
};

static int set_up(void **state)
{
	struct rig *rig = xcalloc(1, sizeof(*rig));
	struct trace_stream stream = etm_unit(PROTOCOL_ETE, 0x10, ETM_CONFIG_TIMESTAMPS);

	rig->choice = *(const enum decoder_choice *)*state;
	rig->spaces = addr_spaces_new();
	trace_config_add_sink(&rig->config, "sink", FRAMING_NONE);
	trace_config_add_stream(&rig->config, &stream);
	addr_spaces_comm(rig->spaces, 0, PID, PID, "test", false);
	*state = rig;
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	decoding_clear(&rig->decoding);
	trace_config_clear(&rig->config);
	addr_spaces_put(rig->spaces);
	free(rig->etm.bytes);
	free(rig);
	return 0;
}

static struct image *map(struct rig *rig, uint64_t time_ns, const uint32_t *code, size_t size)
{
	CLEANUP(image_put) struct image *image = image_from_memory(code, size, "code");

	addr_spaces_map(rig->spaces, time_ns, PID,
			&(struct mapping){ BASE, BASE + size, 0, image });
	return image;
}

static void begin(struct etm *etm, uint64_t address)
{
	etm_sync(etm);
	etm_context(etm, PID, true, address, true);
}

/* Feeds what has been written since the last call. */
static void feed_within(struct rig *rig, size_t allowance)
{
	if (!rig->decoding.decoder)
		decoding_start(&rig->decoding, &rig->config, rig->spaces,
			       (struct decoder_options){ rig->choice },
			       rig->kinds | 1u << EVENT_GAP);
	etm_flush(&rig->etm);
	decoding_feed(&rig->decoding, &rig->header, rig->etm.bytes, rig->etm.len, allowance);
	rig->etm.len = 0;
}

static const struct stream_counts *feed(struct rig *rig)
{
	feed_within(rig, DECODE_ALL);
	return rig->decoding.totals->streams;
}

static void assert_one_gap(const struct rig *rig, unsigned int cause)
{
	assert_int_equal(rig->decoding.logs->count, 1);
	assert_int_equal(rig->decoding.logs->steps->value, cause);
	for (unsigned int i = 0; i < GAP_CAUSES; i++)
		assert_int_equal(rig->decoding.totals->gaps[i], i == cause);
}

static void each_whole_packet_counts_at_once(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	ETM_RAW(&rig->etm, 0xff, 0xff, 0x95);
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "EENE");
	ETM_RAW(&rig->etm, 0x9d, 0, 0);
	assert_int_equal(feed(rig)->instructions, 10);
	assert_int_equal(rig->decoding.totals->bytes.unsynced, 3);
	assert_int_equal(rig->decoding.totals->bytes.pending, 3);

	ETM_RAW(&rig->etm, BASE >> 16, 0, 0, 0, 0, 0);
	etm_exception(&rig->etm, 0xc, BASE + 4, false);
	assert_int_equal(feed(rig)->instructions, 11);
	assert_int_equal(rig->decoding.totals->streams->exceptions, 1);
}

static void restart_discards_trace_until_the_next_sync_point(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	feed(rig);
	rig->header = (struct chunk){ .restart = true, .gaps[GAP_SWAP] = 1, .dropped = 100 };
	etm_atoms(&rig->etm, "EEE");
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	assert_int_equal(feed(rig)->instructions, 6);
	assert_int_equal(rig->decoding.totals->bytes.dropped, 100);
	assert_one_gap(rig, GAP_SWAP);
}

/* As Linux's drivers deliver it: each run of the unit is a restart, and begins with a sync point. */
static const struct stream_counts *feed_run(struct rig *rig, uint64_t end_ns)
{
	rig->header = (struct chunk){ .restart = true, .start_ns = end_ns - 5, .end_ns = end_ns };
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	return feed(rig);
}

static void a_restart_that_lost_nothing_is_no_gap(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	feed_run(rig, 10);
	assert_int_equal(feed_run(rig, 20)->instructions, 6);
	assert_int_equal(rig->decoding.logs->count, 0);
}

static void a_gap_after_such_a_restart_has_its_cause(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	feed_run(rig, 10);
	for (uint64_t ns = 20; ns <= 50; ns += 10) {
		rig->header = (struct chunk){ .restart = true, .start_ns = ns - 10, .end_ns = ns };
		rig->header.gaps[GAP_SINK_STOP] = ns == 40;
		feed(rig);
	}
	feed_run(rig, 60);
	assert_one_gap(rig, GAP_SINK_STOP);
}

static void a_restart_is_a_gap_if_time_goes_back(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	feed_run(rig, 20);
	feed_run(rig, 10);
	assert_one_gap(rig, GAP_UNEXPLAINED);
}

static void a_restart_is_a_gap_if_the_sink_may_discard(void **state)
{
	struct rig *rig = *state;

	rig->config.sinks->may_discard = true;
	map(rig, 0, loop, sizeof(loop));
	feed_run(rig, 10);
	feed_run(rig, 20);
	assert_one_gap(rig, GAP_UNEXPLAINED);
}

static void a_packet_cut_short_does_not_hide_the_next_sync_point(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	ETM_RAW(&rig->etm, 0x9d);
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	assert_int_equal(feed(rig)->instructions, 3);
	assert_one_gap(rig, GAP_BAD_TRACE);
}

static void assert_code_mismatch(struct rig *rig, const uint32_t *code, size_t size,
				 const char *atoms, uint64_t instructions)
{
	map(rig, 0, code, size);
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, atoms);
	etm_address(&rig->etm, BASE);
	etm_atoms(&rig->etm, "EEEE");
	assert_int_equal(feed(rig)->instructions, instructions);
	assert_one_gap(rig, GAP_BAD_TRACE);
	assert_non_null(strstr(rig->decoding.quality.warnings[0], "does not fit"));
}

static void an_unconditional_branch_must_be_taken(void **state)
{
	static const uint32_t code[] = { ADD, B(-1), ADD, RET };

	assert_code_mismatch(*state, code, sizeof(code), "ENE", 2);
}

static void an_indirect_branch_must_have_an_address(void **state)
{
	assert_code_mismatch(*state, loop, sizeof(loop), "NEE", 4);
}

static void zero_opcode_is_a_code_mismatch(void **state)
{
	static const uint32_t code[] = { ADD, 0, B(-2) };

	assert_code_mismatch(*state, code, sizeof(code), "E", 0);
}

static void an_exception_cannot_lie_beyond_a_branch(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_exception(&rig->etm, 0xe, BASE + 16, false);
	assert_int_equal(feed(rig)->instructions, 0);
	assert_one_gap(rig, GAP_BAD_TRACE);
}

static void zeroed_memory_counts_as_missing_code(void **state)
{
	static uint32_t zeros[16384];
	struct rig *rig = *state;

	zeros[ARRAY_SIZE(zeros) - 1] = RET;
	map(rig, 0, zeros, sizeof(zeros));
	begin(&rig->etm, BASE + 8);
	etm_atoms(&rig->etm, "EE");
	assert_int_equal(feed(rig)->instructions, 0);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 1);
}

static void an_empty_return_stack_is_a_gap(void **state)
{
	struct rig *rig = *state;

	rig->config.streams->regs[TRCCONFIGR] |= ETM_CONFIG_RETURN_STACK;
	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "NE");
	etm_exception(&rig->etm, 0xe, BASE + 4, false);
	assert_int_equal(feed(rig)->instructions, 4);
	assert_one_gap(rig, GAP_BAD_TRACE);
}

/* A chunk in the middle of which, at 5000, other code is mapped in the loop's place. */
static void begin_ambiguous(struct rig *rig, uint64_t clock_error_ns)
{
	rig->config.clock_error_ns = clock_error_ns;
	rig->header = (struct chunk){ .start_ns = 1000, 9000, .start_ticks = 100, 900 };
	map(rig, 0, loop, sizeof(loop));
	map(rig, 5000, other_loop, sizeof(other_loop));
	begin(&rig->etm, BASE);
}

/* Two iterations of the first loop; run_replaced_code() adds one of the second. */
static void replace_code(struct rig *rig, uint64_t clock_error_ns)
{
	begin_ambiguous(rig, clock_error_ns);
	etm_timestamp(&rig->etm, 200);
	etm_atoms(&rig->etm, "EE");
	etm_exception(&rig->etm, 0x2, BASE, false);
}

static void run_replaced_code(struct rig *rig)
{
	etm_timestamp(&rig->etm, 400);
	etm_trace_on(&rig->etm);
	etm_context(&rig->etm, PID, true, BASE, true);
	etm_timestamp(&rig->etm, 600);
	etm_atoms(&rig->etm, "E");
	feed(rig);
	decoding_finish(&rig->decoding);
}

static void timestamps_tell_mappings_apart(void **state)
{
	struct rig *rig = *state;

	replace_code(rig, 10);
	run_replaced_code(rig);
	assert_int_equal(rig->decoding.digest.instructions, 2 * 3 + 5);
	assert_int_equal(rig->decoding.digest.missing, 0);
}

static void timestamp_in_the_next_chunk_tells_mappings_apart(void **state)
{
	struct rig *rig = *state;

	replace_code(rig, 10);
	feed(rig);
	/* One of the same span, with nothing for this stream. */
	feed(rig);
	run_replaced_code(rig);
	assert_int_equal(rig->decoding.digest.instructions, 2 * 3 + 5);
}

static void branch_into_an_ambiguous_mapping_waits_for_a_timestamp(void **state)
{
	static const uint32_t longer[] = { ADD, B_NE(3), ADD, ADD, ADD, B_NE(-5) };
	struct rig *rig = *state;

	rig->config.clock_error_ns = 10;
	rig->header = (struct chunk){ .start_ns = 1000, 9000, .start_ticks = 100, 900 };
	map(rig, 0, longer, sizeof(longer));
	map(rig, 5000, loop, sizeof(loop));
	begin(&rig->etm, BASE + sizeof(loop));
	etm_atoms(&rig->etm, "EE");
	feed(rig);
	etm_timestamp(&rig->etm, 400);
	assert_int_equal(feed(rig)->missing_image, 0);
	assert_int_equal(rig->decoding.totals->streams->instructions, 2 + 2);
}

static void silent_stream_stops_waiting_for_a_timestamp(void **state)
{
	struct rig *rig = *state;

	replace_code(rig, 10);
	assert_int_equal(feed(rig)->missing_image, 0);
	rig->header = (struct chunk){ .start_ns = 9000, 17000, .start_ticks = 900, 1700 };
	assert_int_equal(feed(rig)->missing_image, 1);
	assert_int_equal(rig->decoding.totals->bytes.pending, 0);
}

static void mappings_stay_ambiguous_within_the_clock_error(void **state)
{
	struct rig *rig = *state;

	replace_code(rig, 1500);
	run_replaced_code(rig);
	assert_int_equal(rig->decoding.digest.instructions, 0);
	assert_int_equal(rig->decoding.digest.missing, 2);
}

/* As when a thread comes to a CPU that has had no timestamp since its exec. */
static void a_timestamp_dates_the_branches_just_before_it(void **state)
{
	struct rig *rig = *state;

	begin_ambiguous(rig, 10);
	etm_atoms(&rig->etm, "EE");
	etm_exception(&rig->etm, 0xe, BASE + 4, false);
	etm_timestamp(&rig->etm, 600);
	assert_int_equal(feed(rig)->instructions, 2 * 5 + 1);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 0);
}

static void timestamp_does_not_date_branches_before_a_kernel_entry(void **state)
{
	struct rig *rig = *state;

	begin_ambiguous(rig, 10);
	etm_atoms(&rig->etm, "E");
	etm_exception(&rig->etm, 0x2, BASE, false);
	etm_trace_on(&rig->etm);
	etm_address(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	etm_timestamp(&rig->etm, 600);
	assert_int_equal(feed(rig)->instructions, 5);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 1);
}

static void timestamp_does_not_date_a_long_atom_run(void **state)
{
	struct rig *rig = *state;

	begin_ambiguous(rig, 10);
	for (int i = 0; i < 25; i++)
		etm_atoms(&rig->etm, "E");
	etm_timestamp(&rig->etm, 600);
	assert_int_equal(feed(rig)->instructions, 0);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 1);
}

static void use_markers(struct rig *rig)
{
	struct trace_stream unit = etm_marking_unit(0x10, ETM_CONFIG_TIMESTAMPS);

	memcpy(rig->config.streams->regs, unit.regs, sizeof(unit.regs));
	rig->kinds = 1u << EVENT_RANGE | 1u << EVENT_TIME;
}

/* @steps has an R for each range, a G for each gap, and a digit for a timestamp of so many ticks. */
static void assert_steps(struct rig *rig, const char *steps)
{
	const struct event_log *log = rig->decoding.logs;
	char found[16] = "";

	for (size_t i = 0; i < log->count && i < sizeof(found) - 1; i++)
		found[i] = (char)(log->steps[i].kind == EVENT_TIME ? '0' + log->steps[i].value :
				  log->steps[i].kind == EVENT_GAP  ? 'G' :
								     'R');
	assert_string_equal(found, steps);
}

static void a_timestamp_in_the_next_chunk_stands_at_its_marker(void **state)
{
	struct rig *rig = *state;

	use_markers(rig);
	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	etm_time_marker(&rig->etm);
	etm_atoms(&rig->etm, "EE");
	feed(rig);
	begin(&rig->etm, BASE);
	etm_timestamp(&rig->etm, 7);
	etm_atoms(&rig->etm, "E");
	assert_int_equal(!feed(rig)->opencsd_bytes, rig->choice == DECODER_FAST);
	assert_steps(rig, "R7RRR");
}

static void a_timestamp_belongs_to_the_latest_marker_since_any_gap(void **state)
{
	struct rig *rig = *state;

	use_markers(rig);
	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_timestamp(&rig->etm, 1);
	for (int i = 0; i < 2; i++) {
		etm_time_marker(&rig->etm);
		etm_atoms(&rig->etm, "E");
	}
	etm_timestamp(&rig->etm, 2);
	etm_atoms(&rig->etm, "E");
	etm_time_marker(&rig->etm);
	etm_overflow(&rig->etm);
	begin(&rig->etm, BASE);
	etm_timestamp(&rig->etm, 3);
	etm_atoms(&rig->etm, "E");
	feed(rig);
	assert_steps(rig, "R2RRGR");
}

static void a_late_timestamp_does_not_date_the_code_after_its_marker(void **state)
{
	struct rig *rig = *state;

	use_markers(rig);
	begin_ambiguous(rig, 10);
	etm_atoms(&rig->etm, "EE");
	etm_exception(&rig->etm, 0x2, BASE, false);
	etm_time_marker(&rig->etm);
	etm_trace_on(&rig->etm);
	etm_context(&rig->etm, PID, true, BASE, true);
	etm_atoms(&rig->etm, "E");
	etm_timestamp(&rig->etm, 400);
	etm_time_marker(&rig->etm);
	etm_timestamp(&rig->etm, 600);
	assert_int_equal(feed(rig)->instructions, 2 * 3 + 5);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 0);
}

static void code_after_a_marker_is_no_older_than_its_late_timestamp(void **state)
{
	struct rig *rig = *state;

	use_markers(rig);
	begin_ambiguous(rig, 10);
	etm_time_marker(&rig->etm);
	etm_atoms(&rig->etm, "EE");
	etm_timestamp(&rig->etm, 600);
	for (int i = 0; i < 30; i++)
		etm_atoms(&rig->etm, "E");
	etm_time_marker(&rig->etm);
	etm_timestamp(&rig->etm, 800);
	assert_int_equal(feed(rig)->instructions, 32 * 5);
	assert_int_equal(rig->decoding.totals->streams->missing_image, 0);
}

static void the_chunk_names_the_thread_if_the_trace_does_not(void **state)
{
	struct rig *rig = *state;
	struct digest expected = { 0 };

	rig->config.streams->tid_field = TID_NONE;
	addr_spaces_fork(rig->spaces, 0, PID, PID + 1, PID, PID);
	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	for (rig->header.tid = PID; rig->header.tid <= PID + 1; rig->header.tid++) {
		etm_atoms(&rig->etm, "EE");
		feed(rig);
		digest_thread(&expected, rig->header.tid, 6);
	}
	decoding_finish(&rig->decoding);
	assert_int_equal(rig->decoding.digest.threads, expected.threads);
}

static void cycles_go_to_the_block_before_them(void **state)
{
	struct rig *rig = *state;
	struct digest expected = { 0 };

	rig->config.streams->regs[TRCCONFIGR] |= ETM_CONFIG_CYCLES;
	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	feed(rig);
	etm_cycles(&rig->etm, 50);
	etm_atoms(&rig->etm, "NE");
	etm_cycles(&rig->etm, 7);
	assert_int_equal(feed(rig)->instructions, 7);
	decoding_finish(&rig->decoding);
	digest_cycles(&expected, 12, 50);
	digest_cycles(&expected, 16, 7);
	assert_int_equal(rig->decoding.digest.cycles, expected.cycles);
	assert_int_equal(rig->decoding.totals->streams->cycles, 57);
}

static void retired_image_is_counted_before_it_is_freed(void **state)
{
	struct rig *rig = *state;
	struct digest expected = { 0 };

	digest_code(&expected, map(rig, 0, loop, sizeof(loop)), 0, 12, 2);
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "EE");
	feed(rig);
	addr_spaces_exit(rig->spaces, 10, PID);
	addr_spaces_forget(rig->spaces, TIME_NEVER);
	decoding_finish(&rig->decoding);
	assert_int_equal(rig->decoding.digest.code, expected.code);
}

static void a_skipped_chunk_is_a_gap(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	feed(rig);
	etm_atoms(&rig->etm, "NE");
	feed_within(rig, 0);
	etm_atoms(&rig->etm, "E");
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	assert_int_equal(feed(rig)->instructions, 3);
	assert_int_equal(rig->decoding.totals->bytes.skipped, 2);
	assert_int_equal(rig->decoding.totals->streams->skipped_bytes, 2);
	assert_one_gap(rig, GAP_SKIPPED);
}

static void the_fast_path_alone_skips_aarch32(void **state)
{
	struct rig *rig = *state;

	map(rig, 0, loop, sizeof(loop));
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	etm_context(&rig->etm, PID, false, BASE, true);
	etm_atoms(&rig->etm, "E");
	begin(&rig->etm, BASE);
	etm_atoms(&rig->etm, "E");
	assert_int_equal(feed(rig)->instructions, 6);
	assert_int_equal(rig->decoding.totals->bytes.skipped, 15);
	assert_non_null(strstr(rig->decoding.quality.warnings[0], "--decoder auto"));
}

static enum decoder_choice fast = DECODER_FAST, opencsd = DECODER_OPENCSD;

#define WITH(test, choice) \
	((struct CMUnitTest){ #test " (" #choice ")", test, set_up, tear_down, &(choice) })
#define WITH_BOTH(test) WITH(test, fast), WITH(test, opencsd)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_BOTH(each_whole_packet_counts_at_once),
		WITH_BOTH(restart_discards_trace_until_the_next_sync_point),
		WITH_BOTH(a_restart_that_lost_nothing_is_no_gap),
		WITH_BOTH(a_gap_after_such_a_restart_has_its_cause),
		WITH_BOTH(a_restart_is_a_gap_if_time_goes_back),
		WITH_BOTH(a_restart_is_a_gap_if_the_sink_may_discard),
		WITH_BOTH(a_packet_cut_short_does_not_hide_the_next_sync_point),
		WITH_BOTH(an_unconditional_branch_must_be_taken),
		WITH_BOTH(an_indirect_branch_must_have_an_address),
		WITH_BOTH(zero_opcode_is_a_code_mismatch),
		WITH_BOTH(an_exception_cannot_lie_beyond_a_branch),
		WITH_BOTH(zeroed_memory_counts_as_missing_code),
		WITH_BOTH(an_empty_return_stack_is_a_gap),
		WITH_BOTH(timestamps_tell_mappings_apart),
		WITH(timestamp_in_the_next_chunk_tells_mappings_apart, fast),
		WITH(branch_into_an_ambiguous_mapping_waits_for_a_timestamp, fast),
		WITH(silent_stream_stops_waiting_for_a_timestamp, fast),
		WITH_BOTH(mappings_stay_ambiguous_within_the_clock_error),
		WITH_BOTH(a_timestamp_dates_the_branches_just_before_it),
		WITH_BOTH(timestamp_does_not_date_branches_before_a_kernel_entry),
		WITH_BOTH(timestamp_does_not_date_a_long_atom_run),
		WITH_BOTH(a_timestamp_in_the_next_chunk_stands_at_its_marker),
		WITH_BOTH(a_timestamp_belongs_to_the_latest_marker_since_any_gap),
		WITH_BOTH(a_late_timestamp_does_not_date_the_code_after_its_marker),
		WITH_BOTH(code_after_a_marker_is_no_older_than_its_late_timestamp),
		WITH_BOTH(the_chunk_names_the_thread_if_the_trace_does_not),
		WITH_BOTH(cycles_go_to_the_block_before_them),
		WITH_BOTH(retired_image_is_counted_before_it_is_freed),
		WITH_BOTH(a_skipped_chunk_is_a_gap),
		WITH(the_fast_path_alone_skips_aarch32, fast),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
