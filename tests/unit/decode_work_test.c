// SPDX-License-Identifier: MIT
/*
 * Where a mapping is ambiguous, the decoder searches the trace ahead for a time.  That work must
 * stay in proportion to the trace.  It is counted in parsed packets.
 */
#include "support/unit.h"

#include "process/jit/attach.h"
#include "decode/etm4/packet.h"
#include "support/decoding.h"
#include "support/etm-builder.h"

#define PID 70
#define BASE 0x400000
#define ROUNDS 4000
#define START_NS 1000000
#define END_NS 2000000
#define PARSES_PER_BYTE 16

static const uint32_t returns[] = { 0x91000400 /* ADD */, 0xd65f03c0 /* RET */ };

/* The code is replaced within the clock's error, and besides: */
enum setting { PLAIN, LOST_SIDEBAND, HAS_JIT, SETTINGS };

struct shape {
	enum setting setting;
	bool markers;
	unsigned int rounds_per_timestamp, rounds_per_interrupt; /* 0 for none */
};

static size_t parses;

/* The linker sends calls of packet_parse() to the second, and the first to packet_parse(). */
__typeof__(packet_parse) parse_uncounted __asm__("__real_packet_parse");
__typeof__(packet_parse) parse_counted __asm__("__wrap_packet_parse");

void parse_counted(const struct etm_config *config, const uint8_t *bytes, size_t len,
		   struct packet *packet)
{
	parses++;
	parse_uncounted(config, bytes, len, packet);
}

static struct addr_spaces *ambiguous_spaces(const struct shape *shape)
{
	struct addr_spaces *spaces = addr_spaces_new();

	addr_spaces_comm(spaces, 0, PID, PID, "test", false);
	for (uint64_t time_ns = 0; time_ns < END_NS; time_ns += (START_NS + END_NS) / 2) {
		CLEANUP(image_put)
		struct image *image = image_from_memory(returns, sizeof(returns), "code");

		addr_spaces_map(spaces, time_ns, PID,
				&(struct mapping){ BASE, BASE + sizeof(returns), 0, image });
	}
	if (shape->setting == LOST_SIDEBAND)
		addr_spaces_invalidate(spaces, START_NS, END_NS);
	if (shape->setting == HAS_JIT) {
		CLEANUP(jit_code_put) struct jit_code *code = xcalloc(1, sizeof(*code));

		jit_code_init(code, NULL, 0);
		addr_spaces_add_jit(spaces, addr_spaces_process(spaces, PID), code);
	}
	return spaces;
}

static void write_run(struct etm *etm, const struct shape *shape)
{
	etm_sync(etm);
	etm_context(etm, PID, true, BASE, true);
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		etm_atoms(etm, "E");
		etm_address(etm, BASE);
		if (shape->rounds_per_timestamp && round % shape->rounds_per_timestamp == 0) {
			if (shape->markers)
				etm_time_marker(etm);
			etm_timestamp(etm, START_NS + round);
		}
		if (shape->rounds_per_interrupt && round % shape->rounds_per_interrupt == 0) {
			etm_exception(etm, 0xe, BASE, false);
			etm_trace_on(etm);
			etm_context(etm, PID, true, BASE, true);
		}
	}
	etm_flush(etm);
}

static void check(const struct shape *shape)
{
	struct trace_stream stream = shape->markers ?
					     etm_marking_unit(0x10, ETM_CONFIG_TIMESTAMPS) :
					     etm_unit(PROTOCOL_ETE, 0x10, ETM_CONFIG_TIMESTAMPS);
	const struct chunk header = {
		.start_ns = START_NS, END_NS, .start_ticks = START_NS, END_NS
	};
	struct addr_spaces *spaces = ambiguous_spaces(shape);
	struct trace_config config = { .clock_error_ns = END_NS - START_NS };
	struct decoding decoding = { 0 };
	struct etm etm = { 0 };

	trace_config_add_sink(&config, "sink", FRAMING_NONE);
	trace_config_add_stream(&config, &stream);
	write_run(&etm, shape);
	decoding_start(&decoding, &config, spaces, (struct decoder_options){ DECODER_FAST }, 0);
	parses = 0;
	decoding_feed(&decoding, &header, etm.bytes, etm.len, DECODE_ALL);
	decoding_finish(&decoding);
	assert_int_equal(decoding.digest.missing, ROUNDS);
	assert_in_range(parses, ROUNDS, PARSES_PER_BYTE * etm.len);

	decoding_clear(&decoding);
	trace_config_clear(&config);
	addr_spaces_put(spaces);
	free(etm.bytes);
}

static void searches_for_a_time_take_linear_work(void **state)
{
	static const unsigned int periods[] = { 0, 1, 50, ROUNDS };
	const size_t count = ARRAY_SIZE(periods);

	for (enum setting setting = 0; setting < SETTINGS; setting++) {
		for (size_t i = 0; i < 2 * count * count; i++)
			check(&(struct shape){ setting, i % 2, periods[i / 2 % count],
					       periods[i / 2 / count] });
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(searches_for_a_time_take_linear_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
