// SPDX-License-Identifier: MIT
/* The perf.data reader and writer: units, where the trace lies, loss, time, and damage. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "util/log.h"
#include "storage/perf/write.h"
#include "support/perf-input.h"

#undef fail
#include <cmocka.h>

#define TRUNCATED PERF_AUX_FLAG_TRUNCATED
#define OVERWRITE PERF_AUX_FLAG_OVERWRITE
#define TIMESTAMPS (1 << 11)

/* Each byte is one more than its offset, so a chunk's first byte says where it came from. */
static uint8_t ring[240];

static struct input *opened(struct perf_builder *b)
{
	struct input *input = NULL;

	if (open_built(b, NULL, &input))
		fail_msg("%s", failure());
	return input;
}

static void assert_description(struct input *input, const char *expected)
{
	char description[512];

	for (int pass = 0; pass < 2; pass++) {
		assert_int_equal(describe_chunks(input, description, sizeof(description)), 0);
		assert_string_equal(description, expected);
		assert_int_equal(input->ops->rewind(input), 0);
	}
}

static void assert_chunks(struct perf_builder *b, const char *expected)
{
	CLEANUP(input_close) struct input *input = opened(b);

	assert_description(input, expected);
}

static void assert_failure(int err, const char *words)
{
	assert_true(err < 0);
	if (!strstr(failure(), words))
		fail_msg("\"%s\" lacks \"%s\"", failure(), words);
}

static void assert_refused(struct perf_builder *b, const char *words)
{
	struct input *input;

	assert_failure(open_built(b, NULL, &input), words);
}

static void add_block(struct perf_builder *b, int cpu, size_t offset, size_t len)
{
	build_auxtrace(b, cpu, offset, ring + offset, len);
}

static struct input *with_metadata(const uint64_t *words, size_t size)
{
	struct perf_builder b = { 0 };

	build_record(&b, 70, 0, words, size, NULL);
	add_block(&b, 2, 0, 16);
	return opened(&b);
}

static void cs_etm_metadata_of_each_version_is_read(void **state)
{
	CLEANUP(input_close)
	struct input *v0 = with_metadata(WORDS(
		3, 0, PAIR(3, 8), 0, MAGIC_V7, 0, 1 << 14, 0x10, 0x34, 0x411cf312, MAGIC_V7, 1, 0,
		0x12, 0x35, 0x410cf250, MAGIC_ETMV4, 2, 1 << 6, 0x14, 100, 101, 102, 108, 0xcc));
	/* Words beyond those that are known, and a flag beside the trace ID. */
	CLEANUP(input_close)
	struct input *v1 = with_metadata(WORDS(
		3, 1, PAIR(2, 8), 0, MAGIC_ETMV4, 1, 10, 0, 0x80000012, 0, 0, 0, 0, 0, 0, 7, 7,
		MAGIC_ETE, 2, 8, 1 << 7 | 1 << 15, 0x14, 100, 101, 102, 108, 0xcc, 0x47705a13));
	const struct trace_stream *stream = v0->config.streams;

	assert_int_equal(v0->config.nr_streams, 3);
	assert_int_equal(stream[0].protocol, PROTOCOL_PTM);
	assert_int_equal(stream[0].core, CORE_V7A);
	assert_int_equal(stream[0].regs[ETMCCER], 0x34);
	assert_int_equal(stream[1].protocol, PROTOCOL_ETMV3);
	assert_int_equal(stream[1].tid_field, TID_NONE);
	assert_int_equal(stream[2].trace_id, 0x14);
	assert_int_equal(stream[2].tid_field, TID_CONTEXTID);
	assert_int_equal(stream[2].regs[TRCIDR8], 108);
	assert_int_equal(stream[2].regs[TRCAUTHSTATUS], 0xcc);

	stream = v1->config.streams;
	assert_int_equal(stream[0].trace_id, 0x12);
	assert_int_equal(stream[1].protocol, PROTOCOL_ETE);
	assert_int_equal(stream[1].tid_field, TID_VMID);
	assert_int_equal(stream[1].regs[TRCDEVARCH], 0x47705a13);
}

static void invalid_cs_etm_metadata_is_reported(void **state)
{
	struct perf_builder b = { 0 };

	build_record(&b, 70, 0, WORDS(3, 3, PAIR(1, 8), 0), NULL);
	assert_refused(&b, "version is 3");
	build_record(&b, 70, 0, WORDS(3, 1, PAIR(1, 8), 0, 0x6060, 0, 0), NULL);
	assert_refused(&b, "magic number 0x6060");
	build_record(&b, 70, 0, WORDS(3, 1, PAIR(1, 8), 0, MAGIC_ETE, 0, 1ULL << 40), NULL);
	assert_refused(&b, "number of parameters");
	build_record(&b, 70, 0, WORDS(1, 0), NULL);
	assert_refused(&b, "no CoreSight trace, but trace of another kind");
	build_units(&b, MAGIC_ETE, 1, 0);
	assert_refused(&b, "no AUX data");
}

static void file_pipe_and_compressed_modes_read_alike(void **state)
{
	static const size_t sizes[] = { 64, 112, 136, 400 };
	static const int wrappers[] = { 0, 81, 83 };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes) * ARRAY_SIZE(wrappers); i++) {
		struct perf_builder b = { sizes[i % 4], i / 12, .compress = wrappers[i % 3] };

		build_units(&b, MAGIC_ETMV4, 1, 0);
		build_aux(&b, 0, 10, 0, 16, 0);
		add_block(&b, 0, 0, 48);
		build_aux(&b, 0, 20, 16, 32, 0);
		assert_chunks(&b, "0:!01/16 0:!11/32 ");
	}
}

static void sinks_and_trace_ids_come_from_the_kernel(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct perf_builder b = { 0 };

	build_units(&b, MAGIC_ETMV4, 4, 0);
	build_hw_id(&b, 0, 0xa, 1);
	build_hw_id(&b, 1, 0xa, 2);
	build_hw_id(&b, 3, 0xb, 1);
	build_aux(&b, 0, 30, 0, 16, 0);
	build_aux(&b, 1, 10, 0, 32, 0);
	build_aux(&b, 3, 20, 0, 48, 0);
	add_block(&b, 0, 0, 16);
	add_block(&b, 1, 0, 32);
	add_block(&b, 3, 0, 48);
	input = opened(&b);
	assert_int_equal(input->config.nr_streams, 3);
	assert_int_equal(input->config.streams[1].trace_id, 2);
	assert_int_equal(input->config.streams[2].cpu, 3);
	assert_description(input, "0:!01/32 1:!01/48 0:!01/16 ");
}

static void aux_padding_is_not_trace(void **state)
{
	struct perf_builder b = { 0 };
	uint8_t block[64];

	memset(block, 0x70, sizeof(block));
	memcpy(block + 59, ring + 64, 5);
	build_units(&b, MAGIC_ETE, 1, 0);
	build_aux(&b, 0, 10, 0, 5, FLAG_RAW);
	add_block(&b, 0, 0, 5);
	build_aux(&b, 0, 20, 64, 7, FLAG_RAW);
	build_auxtrace(&b, 0, 5, block, sizeof(block));
	add_block(&b, 0, 69, 2);
	assert_chunks(&b, "0:!01/5 0:41/5 0:46/2 ");
}

static void aux_flags_put_each_gap_before_or_after_the_bytes(void **state)
{
	struct perf_builder b = { 0 };

	build_units(&b, MAGIC_ETMV4, 1, 0);
	build_aux(&b, 0, 10, 0, 16, TRUNCATED);
	build_aux(&b, 0, 20, 16, 16, PERF_AUX_FLAG_PARTIAL);
	build_record(&b, PERF_RECORD_LOST, 0, WORDS(77, 3), NULL);
	build_aux(&b, 0, 30, 48, 16, 0);
	add_block(&b, 0, 0, 64);
	assert_chunks(&b, "0:!wrap+sideband+01/16 0:!sink_stop+ 0:!sink_stop+11/16 0:!21/16 "
			  "0:!31/16 ");

	build_units(&b, MAGIC_ETE, 1, 0);
	build_aux(&b, 0, 10, 0, 16, FLAG_RAW | PERF_AUX_FLAG_COLLISION);
	build_aux(&b, 0, 20, 16, 16, FLAG_RAW);
	build_aux(&b, 0, 30, 32, 0, FLAG_RAW | TRUNCATED);
	add_block(&b, 0, 0, 32);
	assert_chunks(&b, "0:!01/16 0:!sink_stop+ 0:11/16 0:!ring_full+ ");
}

static void snapshot_mode_yields_every_byte_once(void **state)
{
	static const uint32_t wrapped[8] = { 0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff };
	struct perf_builder b = { 0 };

	build_units(&b, MAGIC_ETMV4, 1, 0);
	build_aux(&b, 0, 10, 32, 32, OVERWRITE);
	build_aux(&b, 0, 20, 96, 64, OVERWRITE);
	add_block(&b, 0, 56, 40);
	build_aux(&b, 0, 30, 128, 32, OVERWRITE);
	add_block(&b, 0, 80, 48);
	build_aux(&b, 0, 40, 160, 32, OVERWRITE);
	build_auxtrace(&b, 0, 128, wrapped, sizeof(wrapped));
	assert_chunks(&b, "0:!wrap+ 0:!41/16 0:51/16 0:!61/32 0:!wrap+ff/32 ");
}

static void repeated_sink_contents_are_a_gap(void **state)
{
	struct perf_builder b = { 0 };

	build_units(&b, MAGIC_ETMV4, 2, 0);
	build_aux(&b, 0, 10, 0, 32, 0);
	build_aux(&b, 1, 20, 0, 32, 0);
	add_block(&b, 0, 0, 32);
	add_block(&b, 1, 0, 32);
	assert_chunks(&b, "0:!01/32 0:!sink_stop+ ");

	/* With no timestamps, one CPU may well do the same thing twice. */
	build_units(&b, MAGIC_ETMV4, 2, 0);
	build_aux(&b, 0, 10, 0, 32, 0);
	build_aux(&b, 0, 20, 32, 32, 0);
	build_auxtrace(&b, 0, 0, ring, 32);
	build_auxtrace(&b, 0, 32, ring, 32);
	assert_chunks(&b, "0:!01/32 0:!01/32 ");
}

/* Thread 7 starts on CPU 0, another on @cpu, and 7 @again, before the sink is emptied. */
static bool is_in_doubt(int32_t tid, int cpu, bool again, uint64_t flags)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct perf_builder b = { 0 };

	build_units(&b, flags ? MAGIC_ETE : MAGIC_ETMV4, 2, 0);
	for (int i = 0; i < 2 + again; i++) {
		b.cpu = i == 1 ? cpu : 0;
		b.time_ns++;
		build_record(&b, PERF_RECORD_ITRACE_START, 0, WORDS(PAIR(7, i == 1 ? tid : 7)),
			     NULL);
	}
	build_aux(&b, 0, 10, 0, 32, flags);
	add_block(&b, 0, 0, 32);
	input = opened(&b);
	assert_int_equal(input->quality.nr_warnings, input->quality.incomplete);
	return input->quality.incomplete;
}

static void threads_that_may_have_left_a_sink_to_each_other_rule_out_exact(void **state)
{
	assert_true(is_in_doubt(8, 1, true, 0));
	assert_false(is_in_doubt(7, 1, true, 0));
	assert_false(is_in_doubt(8, 0, true, 0));
	assert_false(is_in_doubt(8, 1, false, 0));
	assert_false(is_in_doubt(8, 1, true, FLAG_RAW));
}

static void per_thread_ring_follows_its_thread_across_cpus(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(chunk_put) struct chunk *chunk = NULL;
	struct perf_builder b = { .untimed = true, .tid = 42 };

	build_units(&b, MAGIC_ETE, 2, 0);
	build_aux(&b, 1, 0, 0, 10, FLAG_RAW);
	build_aux(&b, 0, 0, 10, 6, FLAG_RAW);
	add_block(&b, -1, 0, 16);
	input = opened(&b);
	assert_description(input, "1:!01/10 0:!0b/6 ");
	assert_int_equal(input_read_chunk(input, &chunk), 1);
	assert_int_equal(chunk->tid, 42);
	assert_int_equal(chunk->end_ns, 0);
}

static void missing_aux_data_fails_after_the_rest_is_read(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct perf_builder b = { 0 };
	char description[100];

	build_units(&b, MAGIC_ETMV4, 1, 0);
	build_aux(&b, 0, 10, 0, 64, 0);
	assert_refused(&b, "lacks AUX data");

	build_units(&b, MAGIC_ETMV4, 1, 0);
	build_aux(&b, 0, 10, 0, 64, 0);
	add_block(&b, 0, 0, 16);
	input = opened(&b);
	assert_failure(describe_chunks(input, description, sizeof(description)), "48 B are absent");
	assert_string_equal(description, "0:!01/16 0:!ring_full+ ");
}

static void time_conv_record_converts_timestamps(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(chunk_put) struct chunk *chunk = NULL;
	struct perf_builder b = { .time_ns = 5000 };
	uint64_t ns;

	build_record(&b, 79, 0, WORDS(21, 40 << 21, 1000), NULL);
	build_units(&b, MAGIC_ETE, 1, TIMESTAMPS);
	build_record(&b, PERF_RECORD_ITRACE_START, 0, WORDS(0), NULL);
	build_aux(&b, 0, 9000, 0, 16, FLAG_RAW);
	add_block(&b, 0, 0, 16);
	input = opened(&b);
	assert_int_equal(input_read_chunk(input, &chunk), 1);
	assert_int_equal(chunk->start_ns, 5000);
	assert_true(chunk_time(chunk, 150, &ns));
	assert_int_equal(ns, 1000 + 150 * 40);
}

static void exported_perf_data_reads_back(void **state)
{
	for (unsigned int variant = 0; variant < SAMPLE_VARIANTS; variant += 4) {
		CLEANUP(input_close) struct input *input = NULL;
		CLEANUP(input_close) struct input *again = NULL;
		struct bytes file = build_sample(variant);
		char *bytes = xcalloc(1, 8192);
		FILE *out = tmpfile();

		assert_int_equal(open_bytes(file.data, file.len, NULL, &input), 0);
		assert_int_equal(perf_data_export(input, out), 0);
		rewind(out);
		assert_int_equal(open_bytes(bytes, fread(bytes, 1, 8192, out), NULL, &again), 0);
		assert_int_equal(again->config.nr_streams, 2);
		if (variant & 4)
			assert_description(again, "0:!00/64 1:!b5/32 ");
		else
			assert_description(again, "0:!00/48 0:!95/48 0:!b5/48 ");
		fclose(out);
		free(bytes);
		free(file.data);
	}
}

static int read_all(const struct bytes *file, size_t len, uint64_t *size)
{
	CLEANUP(input_close) struct input *input = NULL;
	char description[16];
	int err = open_bytes(file->data, len, NULL, &input);

	*size = err ? 0 : input->size;
	return err ?: describe_chunks(input, description, sizeof(description));
}

/* A pipe has no length, so only a cut inside a record or before announced trace can show. */
static void truncated_perf_data_is_reported(void **state)
{
	for (unsigned int variant = 0; variant < SAMPLE_VARIANTS; variant += 2) {
		struct bytes file = build_sample(variant);
		uint64_t size;

		assert_int_equal(read_all(&file, file.len, &size), 0);
		assert_int_equal(size, 96);
		for (size_t len = 8; len < file.len; len += 1 + len % 3)
			assert_failure(read_all(&file, len, &size), "cut short");
		free(file.data);
	}
}

static void corrupt_perf_data_is_read_or_rejected_safely(void **state)
{
	static const uint8_t values[] = { 0, 1, 0x7f, 0x80, 0xff };
	unsigned int seed = 1, refused = 0;

	for (unsigned int round = 0; round < 4000; round++) {
		struct bytes file = build_sample(round % SAMPLE_VARIANTS);
		uint64_t size;

		for (int n = 1 + rand_r(&seed) % 3; n--;)
			file.data[8 + rand_r(&seed) % (file.len - 8)] =
				round % 3 ? values[rand_r(&seed) % 5] : rand_r(&seed);
		failure_set("%s", "");
		if (read_all(&file, file.len, &size)) {
			assert_non_null(strstr(failure(), "/proc/self/fd/"));
			refused++;
		}
		assert_true(size <= file.len);
		free(file.data);
	}
	assert_in_range(refused, 400, 3600);
}

static void assert_strobed(struct perf_builder b, uint32_t divisor, const char *warning)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(chunk_put) struct chunk *chunk = NULL;

	build_units(&b, MAGIC_ETMV4, 1, 0);
	add_block(&b, 0, 0, 16);
	input = opened(&b);
	assert_int_equal(input_read_chunk(input, &chunk), 1);
	assert_int_equal(chunk_strobe_divisor(chunk, 77), divisor);
	assert_int_equal(input->quality.nr_warnings, !!warning);
	assert_int_equal(input->quality.incomplete, warning && divisor == 1);
	if (warning)
		assert_non_null(strstr(input->quality.warnings[0], warning));
}

static void recording_with_the_autofdo_configuration_is_strobed(void **state)
{
	const uint64_t sink = 0x1234, autofdo = PAIR(sink, 0xa7c3dddd);

	for (int pipe = 0; pipe < 2; pipe++) {
		assert_strobed((struct perf_builder){ .pipe = pipe, .config2 = sink }, 1, NULL);
		assert_strobed(
			(struct perf_builder){ .pipe = pipe, .config = 3, .config2 = autofdo }, 9,
			NULL);
	}
	assert_strobed((struct perf_builder){ .config2 = autofdo }, 10001, "preset=N");
	assert_strobed((struct perf_builder){ .config2 = PAIR(sink, 1) }, 1, "configuration");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recording_with_the_autofdo_configuration_is_strobed),
		cmocka_unit_test(cs_etm_metadata_of_each_version_is_read),
		cmocka_unit_test(invalid_cs_etm_metadata_is_reported),
		cmocka_unit_test(file_pipe_and_compressed_modes_read_alike),
		cmocka_unit_test(sinks_and_trace_ids_come_from_the_kernel),
		cmocka_unit_test(aux_padding_is_not_trace),
		cmocka_unit_test(aux_flags_put_each_gap_before_or_after_the_bytes),
		cmocka_unit_test(snapshot_mode_yields_every_byte_once),
		cmocka_unit_test(repeated_sink_contents_are_a_gap),
		cmocka_unit_test(threads_that_may_have_left_a_sink_to_each_other_rule_out_exact),
		cmocka_unit_test(per_thread_ring_follows_its_thread_across_cpus),
		cmocka_unit_test(missing_aux_data_fails_after_the_rest_is_read),
		cmocka_unit_test(time_conv_record_converts_timestamps),
		cmocka_unit_test(exported_perf_data_reads_back),
		cmocka_unit_test(truncated_perf_data_is_reported),
		cmocka_unit_test(corrupt_perf_data_is_read_or_rejected_safely),
	};

	for (size_t i = 0; i < sizeof(ring); i++)
		ring[i] = i + 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
