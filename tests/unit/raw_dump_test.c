// SPDX-License-Identifier: MIT
/* Bare dumps of a sink: their framing, trace IDs and registers are found from their bytes. */
#include "support/unit.h"

#include <elf.h>
#include <unistd.h>

#include "storage/raw/buffer.h"
#include "support/etm-generator.h"
#include "support/loop.h"
#include "support/scratch.h"
#include "support/stm-builder.h"

#define ROUNDS 400
#define BARRIER "\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f"

static struct outcome read_with(const void *bytes, size_t len, struct given_image image)
{
	const struct input_options options = { .images = { image }, .nr_images = !!image.path };

	return outcome_of_path(scratch_write("dump.bin", bytes, len), &options);
}

/* With the loop's program. */
static struct outcome read_dump(const void *bytes, size_t len)
{
	return read_with(bytes, len, (struct given_image){ scratch_elf("loop", &loop_program) });
}

static void assert_whole(struct outcome outcome, unsigned int rounds)
{
	assert_string_equal(outcome.exact ? "" : outcome.text, "");
	assert_int_equal(outcome.totals.instructions, rounds * LOOP_INSTRUCTIONS);
}

static void dump_with_no_image_lists_its_ids_and_registers(void **state)
{
	struct etm frames = loop_frames(ROUNDS, 3);
	struct input *input;
	struct outcome outcome;

	assert_succeeds(
		input_open(scratch_write("dump.bin", frames.bytes, frames.len), NULL, &input));
	assert_true(input->lists_only);
	assert_int_equal(input->config.nr_streams, 3);
	assert_int_equal(input->config.streams[2].trace_id, 0x12);
	outcome = outcome_of(0, input);
	assert_contains(outcome.text, "with ID 0x10 (");
	assert_contains(outcome.text,
			"assumed to be ETMv4 of an ARMv8-A core, with TRCCONFIGR=0x41 ");
	assert_contains(outcome.text, "--image");
	assert_false(outcome.exact);
	free(frames.bytes);
}

static void image_is_an_elf_file_or_memory_at_an_address(void **state)
{
	struct etm frames = loop_frames(ROUNDS, 2);
	struct elf_plan movable = loop_program;
	struct given_image code = { scratch_write("code", loop_program.code, loop_program.size) };

	assert_contains(read_with(frames.bytes, frames.len, code).text, "give its address");
	code = (struct given_image){ scratch_path("code"), LOOP_CODE, true };
	assert_whole(read_with(frames.bytes, frames.len, code), 2 * ROUNDS);
	assert_whole(read_dump(frames.bytes, frames.len), 2 * ROUNDS);

	movable.type = ET_DYN;
	movable.base = 0;
	code = (struct given_image){ scratch_elf("movable", &movable) };
	assert_contains(read_with(frames.bytes, frames.len, code).text, "position-independent");
	code = (struct given_image){ scratch_path("movable"), LOOP_BASE, true };
	assert_whole(read_with(frames.bytes, frames.len, code), 2 * ROUNDS);
	free(frames.bytes);
}

/* At most the first sync interval of each stream is lost. */
static void wrapped_dump_decodes_from_any_byte(void **state)
{
	struct etm frames = loop_frames(ROUNDS, 2);

	for (size_t cut = 1; cut <= 2 * FRAME_SIZE; cut++) {
		struct outcome outcome = read_dump(frames.bytes + cut, frames.len - cut);

		assert_in_range(outcome.totals.instructions, 2 * (ROUNDS - 40) * LOOP_INSTRUCTIONS,
				2 * ROUNDS * LOOP_INSTRUCTIONS);
		assert_int_equal(outcome.totals.gaps[GAP_BAD_TRACE], 0);
	}
	memcpy(frames.bytes, BARRIER, FRAME_SIZE);
	assert_false(read_dump(frames.bytes, frames.len).exact);
	free(frames.bytes);
}

static void memory_that_was_never_written_is_no_gap(void **state)
{
	static const uint32_t fills[] = { 0, 0xdeadbeef, UINT32_MAX };
	struct etm frames = loop_frames(ROUNDS, 1), trace = loop_trace(ROUNDS, 0);

	for (size_t i = 0; i < ARRAY_SIZE(fills); i++) {
		struct etm dump = { 0 };

		for (size_t at = 0; at < 40 * KIB; at += sizeof(*fills)) {
			if (at == 20 * KIB)
				etm_raw(&dump, frames.bytes, frames.len);
			etm_raw(&dump, &fills[i], sizeof(*fills));
		}
		assert_whole(read_dump(dump.bytes, dump.len), ROUNDS);

		dump.len = 0;
		etm_raw(&dump, trace.bytes, trace.len);
		while (dump.len < 40 * KIB)
			etm_raw(&dump, (const uint8_t *)&fills[i] + dump.len % sizeof(*fills), 1);
		assert_whole(read_dump(dump.bytes, dump.len), ROUNDS);
		free(dump.bytes);
	}
	/* Without frames, the last packet's own zeros must stay. */
	etm_sync(&trace);
	ETM_RAW(&trace, 0x9d, 0x00, 0x01, 0x40, 0, 0, 0, 0, 0);
	ETM_RAW(&trace, 0x06, 0x1d, 0x9d, 0x01, 0x01, 0x40, 0, 0, 0, 0, 0);
	for (size_t at = 0; at < 100; at++)
		ETM_RAW(&trace, 0);
	assert_int_equal(read_dump(trace.bytes, trace.len).totals.exceptions, 1);
	assert_true(read_dump(trace.bytes, trace.len).exact);
	free(frames.bytes);
	free(trace.bytes);
}

static void trace_port_sync_words_are_skipped(void **state)
{
	struct etm frames = loop_frames(ROUNDS, 2);

	/* Whether there is noise, or whole frames, before the first sync word. */
	for (int noise = 0; noise < 2; noise++) {
		struct etm port = { 0 };
		uint64_t seed = 3;

		for (int i = 0; noise && i < 37; i++)
			ETM_RAW(&port, pick(&seed, 200));
		for (size_t at = 0; at < frames.len; at += 2) {
			if (at % 160 == (noise ? 0 : 96))
				ETM_RAW(&port, 0xff, 0xff, 0xff, 0x7f);
			if (at > 96 && !pick(&seed, 20))
				ETM_RAW(&port, 0xff, 0x7f);
			etm_raw(&port, frames.bytes + at, 2);
		}
		assert_whole(read_dump(port.bytes, port.len), 2 * ROUNDS);
		free(port.bytes);
	}
	free(frames.bytes);
}

static void return_stack_and_waits_are_found_from_the_code(void **state)
{
	for (unsigned int traits = 0; traits <= LOOP_WAITS; traits++) {
		struct etm trace = loop_trace(ROUNDS, traits);

		assert_whole(read_dump(trace.bytes, trace.len), ROUNDS);
		free(trace.bytes);
	}
}

/* The guessed registers, with the generator's own processes. */
static uint64_t decode_as_guessed(struct generated *generated, struct input *input)
{
	for (size_t i = 0; i < input->config.nr_streams; i++) {
		input->config.streams[i].memory = 0;
		/* Only the code can show this one. */
		input->config.streams[i].regs[TRCIDR2] |=
			generated->config.streams[i].regs[TRCIDR2] & 1u << 31;
	}
	addr_spaces_put(input->spaces);
	input->spaces = addr_spaces_get(generated->spaces);
	return outcome_of(0, input).totals.instructions;
}

static void guessed_registers_decode_generated_trace(void **state)
{
	const unsigned int kinds = FEATURE_ETE | FEATURE_TIMESTAMPS | FEATURE_CYCLES |
				   FEATURE_BROADCAST | FEATURE_LATE_SYNC | FEATURE_OVERFLOW |
				   FEATURE_MARKERS;
	uint64_t choices = 7;

	for (uint64_t seed = 1; seed <= 40; seed++) {
		unsigned int cpus = 1 + pick(&choices, GENERATOR_CPUS_MAX);
		struct generated generated;
		struct input *input;

		generate(&generated, seed, pick(&choices, FEATURES) & kinds, cpus, 8 * KIB, 0);
		assert_succeeds(input_open(
			scratch_write("dump.bin", generated.sink.bytes, generated.sink.len), NULL,
			&input));
		assert_int_equal(input->config.sinks->framing, generated.config.sinks->framing);
		assert_int_equal(input->config.nr_streams, cpus);
		assert_int_equal(decode_as_guessed(&generated, input),
				 generated.digest.instructions);
		generated_clear(&generated);
	}
}

static void thread_in_a_wide_vmid_is_found(void **state)
{
	struct etm trace = { 0 };
	struct input *input;

	for (int i = 0; i < 4; i++) {
		etm_sync(&trace);
		ETM_RAW(&trace, 0x81, 0x70, 0x34, 0x12, 0, 0);
		etm_address(&trace, LOOP_CODE);
		loop_round(&trace, LOOP_CODE, 0);
	}
	assert_succeeds(
		input_open(scratch_write("dump.bin", trace.bytes, trace.len), NULL, &input));
	assert_int_equal(input->config.streams->regs[TRCIDR2], 0x1088);
	assert_int_equal(input->config.streams->tid_field, TID_VMID);
	input_close(input);
	free(trace.bytes);
}

static void stm_is_told_from_an_etm_in_the_same_sink(void **state)
{
	struct etm streams[2] = { loop_trace(ROUNDS, 0) }, frames = { 0 };
	struct outcome outcome;
	uint64_t seed = 1;

	stm_sync(&streams[1]);
	for (uint32_t i = 0; i < 50; i++)
		stm_message(&streams[1], 0x41, i, i, 1000 + i);
	etm_frame(&frames, streams, 2, 0x10, 30, &seed);
	outcome = read_dump(frames.bytes, frames.len);
	assert_whole(outcome, ROUNDS);
	assert_int_equal(outcome.totals.messages, 50);
	free(streams[0].bytes);
	free(streams[1].bytes);
	free(frames.bytes);
}

static void source_with_no_sync_point_rules_out_exact(void **state)
{
	struct etm streams[2] = { loop_trace(ROUNDS, 0) }, frames = { 0 };
	struct outcome outcome;
	uint64_t seed = 1;

	for (int i = 0; i < 1400; i++)
		ETM_RAW(&streams[1], 0xf7);
	etm_frame(&frames, streams, 2, 0x10, 30, &seed);
	outcome = read_dump(frames.bytes, frames.len);
	assert_int_equal(outcome.totals.instructions, ROUNDS * LOOP_INSTRUCTIONS);
	assert_contains(outcome.text, "ID 0x11 has no sync point");
	assert_false(outcome.exact);
	free(streams[0].bytes);
	free(streams[1].bytes);
	free(frames.bytes);
}

static void file_with_no_trace_says_what_it_has(void **state)
{
	uint8_t padding[64] = { 0 }, noise[4096];
	struct etm frames = loop_frames(20, 1);
	uint64_t seed = 5;

	assert_contains(read_dump(padding, sizeof(padding)).text, "only 64 B of padding");
	padding[0] = padding[32] = 1;
	assert_contains(read_dump(padding, sizeof(padding)).text, "only 64 B of padding");
	assert_contains(read_dump(padding, sizeof(padding)).text, "doctor");
	assert_contains(read_dump(padding, 0).text, "doctor");
	frames.bytes[9] = 0x42;
	assert_contains(read_dump(frames.bytes, frames.len).text,
			"with ID 0x10, but no sync point");
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = pick(&seed, 256);
	assert_contains(read_dump(noise, sizeof(noise)).text, "is not a snapshot");
	assert_contains(outcome_of_path(scratch_path("loop"), NULL).text, "give it with --image");
	free(frames.bytes);
}

static void dump_past_the_limit_is_refused(void **state)
{
	const char *path = scratch_write("huge.bin", "trace", 5);

	assert_int_equal(truncate(path, LIMIT_BUFFER_SIZE + 1), 0);
	assert_contains(outcome_of_path(path, NULL).text, "limit of 64 GiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dump_with_no_image_lists_its_ids_and_registers),
		cmocka_unit_test(image_is_an_elf_file_or_memory_at_an_address),
		cmocka_unit_test(wrapped_dump_decodes_from_any_byte),
		cmocka_unit_test(memory_that_was_never_written_is_no_gap),
		cmocka_unit_test(trace_port_sync_words_are_skipped),
		cmocka_unit_test(return_stack_and_waits_are_found_from_the_code),
		cmocka_unit_test(guessed_registers_decode_generated_trace),
		cmocka_unit_test(thread_in_a_wide_vmid_is_found),
		cmocka_unit_test(stm_is_told_from_an_etm_in_the_same_sink),
		cmocka_unit_test(source_with_no_sync_point_rules_out_exact),
		cmocka_unit_test(file_with_no_trace_says_what_it_has),
		cmocka_unit_test(dump_past_the_limit_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
