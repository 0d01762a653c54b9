// SPDX-License-Identifier: MIT
/* An STM's messages, in the same sink as a CPU's trace and on the same clock. */
#include "support/unit.h"

#include "perfetto.pb-c.h"

#include "output/export.h"
#include "support/loop.h"
#include "support/scratch.h"
#include "support/stm-builder.h"

#define ROUNDS 1000
#define PERIOD 100
#define START 1000000

/* A tick is a nanosecond.  The message of each round comes between its call of tick() and the next. */
static struct etm make_sink(void)
{
	struct etm streams[2] = { { 0 } }, frames = { 0 };
	uint64_t seed = 1;

	loop_begin(&streams[0], LOOP_CODE);
	stm_sync(&streams[1]);
	for (uint32_t i = 0; i < ROUNDS; i++) {
		etm_timestamp(&streams[0], START + i * PERIOD + 10);
		loop_round(&streams[0], LOOP_CODE, 0);
		etm_timestamp(&streams[0], START + i * PERIOD + 20);
		stm_message(&streams[1], 0x41, i % 3, i, START + i * PERIOD + 50);
	}
	etm_frame(&frames, streams, 2, 0x10, 200, &seed);
	free(streams[0].bytes);
	free(streams[1].bytes);
	return frames;
}

static const struct input_ops *plain_ops;

static int read_with_clock(struct input *input, struct chunk **chunk)
{
	int got = plain_ops->read(input, chunk);

	if (got > 0) {
		(*chunk)->start_ns = (*chunk)->start_ticks = START;
		(*chunk)->end_ns = (*chunk)->end_ticks = START + ROUNDS * PERIOD;
	}
	return got;
}

/* A bare dump, with the times that a live capture gives its chunks. */
static struct input *open_with_clock(void)
{
	const struct input_options options = { .images = { { scratch_elf("loop", &loop_program) } },
					       .nr_images = 1 };
	struct etm frames = make_sink();
	static struct input_ops ops;
	struct input *input;

	assert_succeeds(input_open_with(scratch_write("dump.bin", frames.bytes, frames.len),
					&options, &input));
	free(frames.bytes);
	plain_ops = input->ops;
	ops = *plain_ops;
	ops.read = read_with_clock;
	input->ops = &ops;
	input->config.clock_error_ns = 1;
	return input;
}

static Perfetto__Trace *export_timeline(struct input *input)
{
	static const struct analysis_ops no_ops;
	struct analysis progress = { &no_ops };
	struct export_job job = { input, .timed = true, .start_ns = START, .progress = &progress };
	CLEANUP(free) char *bytes = NULL;
	size_t len;

	job.out = open_memstream(&bytes, &len);
	assert_succeeds(export_perfetto(&job));
	fclose(job.out);
	pipeline_free(job.pipeline);
	assert_null(job.incomplete);
	return perfetto__trace__unpack(NULL, len, (uint8_t *)bytes);
}

static void messages_are_in_order_between_the_right_calls(void **state)
{
	CLEANUP(input_close) struct input *input = open_with_clock();
	Perfetto__Trace *trace = export_timeline(input);
	uint64_t tick = 0, calls = 0, messages = 0, tracks = 0;

	for (size_t i = 0; i < trace->n_packet; i++) {
		const Perfetto__TracePacket *packet = trace->packet[i];
		const Perfetto__TrackEvent *event = packet->track_event;
		CLEANUP(free) char *text = NULL;

		if (packet->track_descriptor && packet->track_descriptor->name)
			tracks += !strncmp(packet->track_descriptor->name,
					   "STM 0x11, master 0x41, ", 23);
		if (packet->interned_data &&
		    !strcmp(packet->interned_data->event_names[0]->name, "tick"))
			tick = packet->interned_data->event_names[0]->iid;
		if (event && tick && event->name_iid == tick) {
			assert_in_range(packet->timestamp - START, calls * PERIOD,
					calls * PERIOD + 49);
			calls++;
		}
		if (!event || event->type != PERFETTO__TRACK_EVENT__TYPE__TYPE_INSTANT)
			continue;
		text = xasprintf("master 0x41 channel 0x%02x 0x%08x marked", (int)messages % 3,
				 (int)messages);
		assert_string_equal(event->name, text);
		assert_int_equal(packet->timestamp, START + messages++ * PERIOD + 50);
	}
	assert_int_equal(calls, ROUNDS);
	assert_int_equal(messages, ROUNDS);
	assert_int_equal(tracks, 3);
	perfetto__trace__free_unpacked(trace, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_are_in_order_between_the_right_calls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
