// SPDX-License-Identifier: MIT
/* A capture that the service shares: what its client gets, and which settings serve both. */
#include <sys/socket.h>
#include <unistd.h>

#include "support/unit.h"

#include "decode/frames.h"
#include "capture/share/sender.h"
#include "capture/share/source.h"
#include "capture/share/wire.h"
#include "service/share-request.h"
#include "support/etm-builder.h"

#define GUEST 500
#define CHILD 501
#define OTHER 600
#define STREAMS 2
#define FIRST_ID 0x10

struct bench {
	struct trace_config config;
	int fds[2];
	struct sender *sender;
	struct wire_state got;
};

static void open_bench(struct bench *b, enum framing framing, uint64_t max_backlog)
{
	*b = (struct bench){ 0 };
	assert_succeeds(trace_config_add_sink(&b->config, "sink", framing));
	for (int i = 0; i < (framing == FRAMING_FRAMES ? STREAMS : 1); i++) {
		struct trace_stream stream = etm_unit(PROTOCOL_ETMV4, FIRST_ID + i, 0);

		stream.cpu = i;
		assert_succeeds(trace_config_add_stream(&b->config, &stream));
	}
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, b->fds), 0);
	assert_succeeds(sender_start(
		&(struct sender_options){ b->fds[0], &b->config, true, max_backlog }, &b->sender));
	sender_add_guest(b->sender, GUEST);
}

static void close_bench(struct bench *b)
{
	sender_stop(b->sender);
	close(b->fds[0]);
	close(b->fds[1]);
	wire_state_clear(&b->got);
	trace_config_clear(&b->config);
}

static void push(struct bench *b, const struct chunk *header, const uint8_t *bytes, size_t len)
{
	CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(len));

	chunk_copy_header(record.chunk, header);
	if (len)
		memcpy(record.chunk->data, bytes, len);
	sender_push(b->sender, &record);
}

static void receive(struct bench *b)
{
	int kind;

	sender_push_done(b->sender);
	while ((kind = wire_receive(b->fds[1], &b->got)) != WIRE_DONE)
		assert_succeeds(kind);
}

static void add_timeslice(struct etm *etm, int32_t tid, uint64_t seed)
{
	for (unsigned int intervals = 1 + pick(&seed, 3); intervals--;) {
		etm_sync(etm);
		etm_context(etm, tid, true, 0x400000, pick(&seed, 2));
		for (unsigned int n = pick(&seed, 40); n--;) {
			etm_atoms(etm, pick(&seed, 2) ? "ENE" : "N");
			etm_address(etm, 0x400000 + 4 * pick(&seed, 1 << 20));
		}
	}
	etm_flush(etm);
}

static void assert_streams_equal(const struct bench *b, const struct etm *wanted)
{
	struct queue queues[STREAMS] = { 0 };
	enum frames_end end;
	struct frames frames;

	frames_init(&frames, b->config.sinks[0].framing);
	for (size_t i = 0; i < b->config.nr_streams; i++)
		frames_route(&frames, FIRST_ID + i, &queues[i]);
	for (size_t i = 0; i < b->got.records.count; i++) {
		const struct chunk *chunk = b->got.records.records[i].chunk;

		for (size_t at = 0; at < chunk->len;)
			at += frames_split(&frames, chunk->data + at, chunk->len - at, &end);
	}
	for (size_t i = 0; i < b->config.nr_streams; i++) {
		assert_int_equal(queues[i].len, wanted[i].len);
		assert_memory_equal(queues[i].data, wanted[i].bytes, wanted[i].len);
		free(queues[i].data);
	}
	frames_clear(&frames);
}

static void test_only_the_guests_timeslices_arrive(void **state)
{
	static const int32_t tids[] = { GUEST, CHILD, OTHER, OTHER };

	for (uint64_t round = 1; round <= 20; round++) {
		struct etm all[STREAMS] = { 0 }, wanted[STREAMS] = { 0 }, frames = { 0 };
		uint64_t seed = round;
		struct bench b;

		open_bench(&b, FRAMING_FRAMES, MIB);
		sender_push(b.sender, &(struct record){ RECORD_FORK, CHILD, CHILD,
							.parent_pid = GUEST, .parent_tid = GUEST });
		for (int n = 0; n < 60; n++) {
			int32_t tid = tids[pick(&seed, ARRAY_SIZE(tids))];
			unsigned int i = pick(&seed, STREAMS);

			add_timeslice(&all[i], tid, seed);
			if (tid != OTHER)
				add_timeslice(&wanted[i], tid, seed);
		}
		etm_frame(&frames, all, STREAMS, FIRST_ID, 40, &seed);
		push(&b, &(struct chunk){ .has_guests = true }, frames.bytes, frames.len);
		receive(&b);
		assert_streams_equal(&b, wanted);
		for (int i = 0; i < STREAMS; i++) {
			free(all[i].bytes);
			free(wanted[i].bytes);
		}
		free(frames.bytes);
		close_bench(&b);
	}
}

static void test_a_chunk_may_end_before_the_thread_is_named(void **state)
{
	struct etm other = { 0 }, guest = { 0 };

	add_timeslice(&other, OTHER, 1);
	add_timeslice(&guest, GUEST, 2);
	etm_raw(&other, guest.bytes, guest.len);
	for (size_t cut = SYNC_SIZE; cut < 30; cut++) {
		size_t at = other.len - guest.len + cut;
		struct bench b;

		open_bench(&b, FRAMING_NONE, MIB);
		push(&b, &(struct chunk){ .has_guests = true }, other.bytes, at);
		push(&b, &(struct chunk){ .has_guests = true }, other.bytes + at, other.len - at);
		receive(&b);
		assert_streams_equal(&b, &guest);
		close_bench(&b);
	}
	free(other.bytes);
	free(guest.bytes);
}

static void test_the_rest_of_a_skipped_interval_is_no_guests(void **state)
{
	struct etm other = { 0 }, guest = { 0 };
	struct bench b;

	add_timeslice(&guest, GUEST, 2);
	add_timeslice(&other, OTHER, 1);
	open_bench(&b, FRAMING_NONE, MIB);
	push(&b, &(struct chunk){ .has_guests = true }, guest.bytes, guest.len);
	push(&b, &(struct chunk){ 0 }, other.bytes, 30);
	push(&b, &(struct chunk){ .has_guests = true }, other.bytes + 30, other.len - 30);
	receive(&b);
	assert_streams_equal(&b, &guest);
	close_bench(&b);
	free(other.bytes);
	free(guest.bytes);
}

static void test_of_anothers_interval_only_an_overflow_arrives(void **state)
{
	struct etm other = { 0 }, overflow = { 0 };
	struct bench b;

	etm_sync(&overflow);
	etm_overflow(&overflow);
	etm_raw(&other, overflow.bytes, overflow.len);
	etm_context(&other, OTHER, true, 0x400000, true);
	etm_atoms(&other, "ENE");
	etm_flush(&other);
	open_bench(&b, FRAMING_NONE, MIB);
	push(&b, &(struct chunk){ .has_guests = true }, other.bytes, other.len);
	receive(&b);
	assert_streams_equal(&b, &overflow);
	close_bench(&b);
	free(other.bytes);
	free(overflow.bytes);
}

static void test_a_child_from_before_the_admission_is_no_guest(void **state)
{
	struct record fork = { RECORD_FORK,	   CHILD, CHILD, 1, .parent_pid = GUEST,
			       .parent_tid = GUEST };
	struct bench b;

	open_bench(&b, FRAMING_NONE, MIB);
	sender_admitted(b.sender);
	sender_push(b.sender, &fork);
	assert_false(sender_has_guest(b.sender, CHILD));
	fork.time_ns = now_ns();
	sender_push(b.sender, &fork);
	assert_true(sender_has_guest(b.sender, CHILD));
	close_bench(&b);
}

static void test_only_the_guests_gaps_arrive(void **state)
{
	static const struct {
		bool has_guests, guests_are_whole;
		enum gap_cause cause;
		uint64_t lost_ns;
		bool arrives;
	} cases[] = {
		{ false, false, GAP_WRAP, 5, false },	  { false, false, GAP_SINK_STOP, 0, false },
		{ true, true, GAP_SWAP, 5, false },	  { true, false, GAP_SWAP, 5, true },
		{ false, false, GAP_SINK_STOP, 0, true }, { false, false, GAP_RING_FULL, 5, false },
	};
	struct bench b;

	open_bench(&b, FRAMING_NONE, MIB);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct chunk header = { .restart = true,
					.has_guests = cases[i].has_guests,
					.guests_are_whole = cases[i].guests_are_whole,
					.lost_ns = cases[i].lost_ns };
		const struct chunk *got;

		header.gaps[cases[i].cause] = 1;
		push(&b, &header, NULL, 0);
		receive(&b);
		got = b.got.records.records[i].chunk;
		assert_int_equal(got->gaps[cases[i].cause], cases[i].arrives);
		assert_int_equal(got->restart, cases[i].arrives);
	}
	close_bench(&b);
}

static void test_a_slow_client_gets_a_counted_gap(void **state)
{
	struct etm guest = { 0 };
	uint64_t bytes = 0, gaps = 0;
	struct bench b;

	while (guest.len < 256 * KIB)
		add_timeslice(&guest, GUEST, guest.len + 1);
	open_bench(&b, FRAMING_NONE, MIB);
	for (int i = 0; i < 100; i++)
		push(&b, &(struct chunk){ .has_guests = true }, guest.bytes, guest.len);
	receive(&b);
	for (size_t i = 0; i < b.got.records.count; i++) {
		const struct chunk *chunk = b.got.records.records[i].chunk;

		bytes += chunk->len + chunk->dropped;
		gaps += chunk->gaps[GAP_RING_FULL];
	}
	assert_int_equal(bytes, 100 * guest.len);
	assert_true(gaps > 0);
	close_bench(&b);
	free(guest.bytes);
}

static void test_a_service_that_goes_away_leaves_a_gap(void **state)
{
	struct source_health health;
	struct source *source;
	struct record record;
	struct bench b;

	open_bench(&b, FRAMING_NONE, MIB);
	sender_push_done(b.sender);
	assert_succeeds(shared_source_open(dup(b.fds[1]), &source));
	assert_true(trace_config_equal(&source->config, &b.config));
	close_bench(&b);
	assert_int_equal(source->ops->read(source, &record), 1);
	assert_int_equal(record.chunk->gaps[GAP_SINK_STOP], 1);
	record_put(&record);
	assert_int_equal(source->ops->read(source, &record), -ENODATA);
	source->ops->health(source, &health);
	assert_contains(health.cut_off, "csmond ended");
	source->ops->close(source);
}

/* Each list is keys and values in turn.  The request goes through its JSON. */
static int merge(bool apart, const char *const *needs, const char *const *own,
		 struct capture_settings *settings)
{
	struct share_request request = { .apart = apart, .reader = 7 };
	CLEANUP(json_decref) json_t *json = NULL;

	settings_init(&request.needs);
	settings_init(settings);
	request.needs.swap = SWAP_QUIESCED;
	for (; *needs; needs += 2)
		assert_succeeds(settings_set(&request.needs, needs[0], needs[1]));
	for (; *own; own += 2)
		assert_succeeds(settings_set(settings, own[0], own[1]));
	json = share_request_json(&request);
	return share_request_parse(json, &request) ?: share_request_merge(&request, settings);
}

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define DEFAULTS KEYS(NULL)

static void test_settings_that_serve_both(void **state)
{
	struct capture_settings got, defaults;

	settings_init(&defaults);
	assert_succeeds(merge(true, KEYS("pid", "9", "max_stall", "200ms"), DEFAULTS, &got));
	assert_true(settings_equal(&got, &defaults));

	assert_succeeds(merge(false, KEYS("comm", "arm", "timestamps", "dense"),
			      KEYS("comm", "wheels"), &got));
	assert_string_equal(got.comm, "wheels,arm");
	assert_int_equal(got.timestamps, TIMESTAMPS_DENSE);
	assert_int_equal(got.swap, SWAP_QUIESCED);

	assert_fails(merge(false, KEYS("max_stall", "1ms"), DEFAULTS, &got), "capture.max_stall");
	assert_fails(merge(true, KEYS("levels", "both"), DEFAULTS, &got), "capture.levels");
	assert_fails(merge(true, KEYS("pid", "9"), KEYS("cpus", "1"), &got), "some CPUs");
	assert_fails(merge(false, DEFAULTS, KEYS("comm", "wheels"), &got), "filter leaves out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_the_guests_timeslices_arrive),
		cmocka_unit_test(test_a_chunk_may_end_before_the_thread_is_named),
		cmocka_unit_test(test_the_rest_of_a_skipped_interval_is_no_guests),
		cmocka_unit_test(test_of_anothers_interval_only_an_overflow_arrives),
		cmocka_unit_test(test_a_child_from_before_the_admission_is_no_guest),
		cmocka_unit_test(test_only_the_guests_gaps_arrive),
		cmocka_unit_test(test_a_slow_client_gets_a_counted_gap),
		cmocka_unit_test(test_a_service_that_goes_away_leaves_a_gap),
		cmocka_unit_test(test_settings_that_serve_both),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
