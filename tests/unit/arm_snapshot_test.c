// SPDX-License-Identifier: MIT
/* The forms that an Arm trace snapshot may take, and the AArch32 trace that OpenCSD misreads. */
#include "support/unit.h"

#include "trace/core.h"
#include "decode/opencsd/tree.h"
#include "support/loop.h"
#include "support/scratch.h"

#define ROUNDS 120
#define ALL (ROUNDS * LOOP_INSTRUCTIONS)

#define CORE(name, type) "[device]\nname=" name "\nclass=core\ntype=" type "\n"
#define DUMP "[dump0]\nfile=code.bin\naddress=0x400200\n"
#define SOURCE(name, type) "[device]\nname=" name "\nclass=trace_source\ntype=" type "\n"
#define A57_REGS "[regs]\nTRCCONFIGR=0x41\nTRCIDR0=0x28000ea1\nTRCIDR2=0x488\n"
#define M_REGS "[regs]\nTRCCONFIGR=1\nTRCIDR0=0x80006e1\nTRCIDR1=0x4100f401\nTRCIDR2=4\n"
#define BUFFER(id, name, file, format) "[" id "]\nname=" name "\nfile=" file "\nformat=" format "\n"
#define ONE_BUFFER(format) \
	"[trace_buffers]\nbuffers=buffer0\n" BUFFER("buffer0", "ETB", "trace.bin", format)
#define TWO_BUFFERS(second) \
	"[trace_buffers]\nbuffers=buffer0, buffer1\n" BUFFER("buffer0", "ETB", "trace.bin", \
							     "coresight") \
		BUFFER("buffer1", "ETR", second, "coresight")
#define ONE_CORE "[core_trace_sources]\ncpu_0=ETM_0\n"
#define TWO_CORES ONE_CORE "cpu_0=ETM_1\n"
#define ONE_SOURCE "[source_buffers]\nETM_0=ETB\n"

static void put(const char *name, const char *text)
{
	scratch_write(name, text, strlen(text));
}

/* Frees the bytes. */
static void put_trace(const char *name, struct etm trace)
{
	etm_flush(&trace);
	scratch_write(name, trace.bytes, trace.len);
	free(trace.bytes);
}

/* A clean snapshot of the loop.  A test replaces some of its files. */
static int set_up(void **state)
{
	put("snapshot.ini",
	    "[snapshot]\nversion=1.0\n[device_list]\na=cpu.ini\nb=etm.ini\n"
	    "c=other.ini\n[clusters]\nCluster 0=cpu_0\n[trace]\nmetadata=trace.ini\n");
	put("cpu.ini", CORE("cpu_0", "Cortex-A57") DUMP);
	put("etm.ini", SOURCE("ETM_0", "ETM4") A57_REGS "TRCTRACEIDR=0x10\n");
	put("other.ini", "[device]\nname=funnel\nclass=link\n");
	put("trace.ini", ONE_BUFFER("coresight") ONE_CORE ONE_SOURCE);
	scratch_write("code.bin", loop_program.code, loop_program.size);
	put_trace("trace.bin", loop_frames(ROUNDS, 1));
	return 0;
}

/* @words are among what is said; with NULL, nothing is. */
static struct outcome expect(uint64_t instructions, bool exact, const char *words)
{
	struct outcome outcome = outcome_of_path(scratch_path(""), NULL);

	if (words)
		assert_contains(outcome.text, words);
	else
		assert_string_equal(outcome.text, "");
	assert_int_equal(outcome.totals.instructions, instructions);
	assert_int_equal(outcome.exact, exact);
	return outcome;
}

static void source_buffers_may_be_left_out(void **state)
{
	expect(ALL, true, NULL);
	put("trace.ini", ONE_BUFFER("coresight") ONE_CORE);
	expect(ALL, true, NULL);
}

static void core_names_its_source_by_name_or_location(void **state)
{
	put("etm.ini", SOURCE("ETM_0", "ETM4.0") "location=dap:2, address:0x0010000\n" A57_REGS
						 "TRCTRACEIDR=0x10\n");
	put("trace.ini", ONE_BUFFER("coresight") ONE_SOURCE
	    "[core_trace_sources]\ncpu_0=@dap:2,address:65536\n");
	expect(ALL, true, NULL);
	put("trace.ini", ONE_BUFFER("coresight") ONE_SOURCE
	    "[core_trace_sources]\ncpu_0=@dap:3,address:65536\n");
	expect(ALL, true, "gives ETM_0 no core");
	put("cpu.ini", CORE("big:0", "Cortex-A57") DUMP);
	put("trace.ini",
	    ONE_BUFFER("coresight") ONE_SOURCE "[core_trace_sources]\nbig:0 = etm_0\n");
	expect(ALL, true, NULL);
}

static void source_in_two_buffers_counts_once(void **state)
{
	put("trace.ini", TWO_BUFFERS("trace.bin") ONE_CORE "[source_buffers]\nETM_0=ETB,ETR\n");
	expect(ALL, true, "read only from ETB");
	put("trace.ini", TWO_BUFFERS("trace.bin") ONE_CORE ONE_SOURCE "ETM_0=ETR\n");
	expect(ALL, true, "read only from ETB");

	put_trace("more.bin", loop_frames(2 * ROUNDS, 1));
	put("trace.ini", TWO_BUFFERS("more.bin") ONE_CORE "[source_buffers]\nETM_0=ETB,ETR\n");
	expect(2 * ALL, true, "read only from ETR");
	/* Two lines name two captures. */
	put("trace.ini", TWO_BUFFERS("more.bin") ONE_CORE ONE_SOURCE "ETM_0=ETR\n");
	expect(3 * ALL, true, NULL);
}

static void copy_of_one_source_leaves_the_others_in_its_buffer(void **state)
{
	put("other.ini", SOURCE("ETM_1", "ETM4") A57_REGS "TRCTRACEIDR=0x11\n");
	put_trace("both.bin", loop_frames(ROUNDS, 2));
	put("trace.ini",
	    TWO_BUFFERS("both.bin") TWO_CORES "[source_buffers]\nETM_0=ETB,ETR\nETM_1=ETR\n");
	expect(2 * ALL, true, "read only from ETB");
}

static void source_that_never_syncs_is_a_warning(void **state)
{
	struct etm streams[2] = { loop_trace(ROUNDS, 0) }, frames = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < ROUNDS; i++)
		loop_round(&streams[1], LOOP_CODE, 0);
	etm_flush(&streams[1]);
	etm_frame(&frames, streams, 2, 0x10, 40, &seed);
	free(streams[0].bytes);
	free(streams[1].bytes);
	put_trace("trace.bin", frames);
	put("other.ini", SOURCE("ETM_1", "ETM4") A57_REGS "TRCTRACEIDR=0x11\n");
	put("trace.ini", ONE_BUFFER("coresight") TWO_CORES ONE_SOURCE "ETM_1=ETB\n");
	expect(ALL, false, "ID 0x11 has no sync point");
}

static void streams_of_a_source_may_be_in_different_buffers(void **state)
{
	put_trace("data.bin", loop_frames(2 * ROUNDS, 1));
	put("trace.ini", TWO_BUFFERS("data.bin") ONE_CORE
	    "[source_buffers]\nETM_0(stream:1)=ETR\nETM_0(stream:0)=ETB\n");
	expect(ALL, true, "data trace in ETR is not decoded");
	put("trace.ini",
	    TWO_BUFFERS("data.bin") ONE_CORE "[source_buffers]\nETM_0=ETR\nETM_0 (stream:0)=ETB\n");
	expect(ALL, true, "data trace in ETR is not decoded");
}

static void buffer_is_its_files_in_a_row_without_unwritten_memory(void **state)
{
	static const uint8_t zeros[5000];
	struct etm frames = loop_frames(ROUNDS, 1);

	scratch_write("first.bin", frames.bytes, 21);
	scratch_write("second.bin", frames.bytes + 21, frames.len - 21);
	scratch_write("zeros.bin", zeros, sizeof(zeros));
	put("trace.ini",
	    "[trace_buffers]\nbuffers=b\n" BUFFER("b", "ETB", "first.bin, second.bin,zeros.bin",
						  "CoreSight") ONE_CORE);
	expect(ALL, true, NULL);
	free(frames.bytes);
}

static void trace_port_sync_words_are_skipped(void **state)
{
	struct etm frames = loop_frames(ROUNDS, 1), port = { 0 };

	for (size_t at = 0; at < frames.len; at += FRAME_SIZE) {
		/* An idle port sends any number of them. */
		for (size_t i = 0; i < at / FRAME_SIZE % 6; i++)
			ETM_RAW(&port, 0xff, 0xff, 0xff, 0x7f);
		etm_raw(&port, frames.bytes + at, FRAME_SIZE);
	}
	ETM_RAW(&port, 0xff, 0xff, 0xff, 0x7f);
	put_trace("trace.bin", port);
	expect(ALL, true, NULL);
	free(frames.bytes);
}

static void register_is_known_by_any_of_its_names_or_its_id(void **state)
{
	static const char *const itms[] = {
		SOURCE("ITM", "ITM") "[regs]\nITM_CTRL(0x3A0)=0x00200006\n",
		SOURCE("ITM", "ITM") "[regs]\nCONTROL_REGISTER=0x00200006\n",
		SOURCE("ITM", "ITM") "[regs]\nTCR(size:32,id:928)=0x00200006\n",
	};
	struct input *input;

	put("trace.ini", ONE_BUFFER("coresight") ONE_CORE);
	put("etm.ini", SOURCE("ETM_0", "ETMv4") A57_REGS "ATID(size:32,0x010) = 16\n");
	for (size_t i = 0; i < ARRAY_SIZE(itms); i++) {
		put("other.ini", itms[i]);
		expect(ALL, true, NULL);
		assert_succeeds(input_open(scratch_path(""), NULL, &input));
		assert_int_equal(input->config.streams[1].trace_id, 0x20);
		input_close(input);
	}
}

/* The result is exact only if that source traced nothing. */
static void source_that_cannot_be_read_is_a_warning(void **state)
{
	static const char *const flaws[][2] = {
		{ SOURCE("ETM_1", "ETM4") "[regs]\nTRCTRACEIDR=0x11\n", "lacks TRCCONFIGR" },
		{ SOURCE("ETM_1", "ETM4") A57_REGS, "lacks TRCTRACEIDR" },
		{ SOURCE("ETM_1", "ETM4") A57_REGS "TRCTRACEIDR=eleven\n", "other.ini:9" },
		{ SOURCE("ETM_1", "ELA"), "no decoder" },
		{ "name=UNKNOWN17\nclass=trace_source\nformat=UNKNOWN\n", "has no name" },
		{ "not an ini file", "other.ini:1" },
	};

	put("trace.ini", ONE_BUFFER("coresight") TWO_CORES ONE_SOURCE "ETM_1=ETB\n");
	for (size_t i = 0; i < ARRAY_SIZE(flaws); i++) {
		put("other.ini", flaws[i][0]);
		put_trace("trace.bin", loop_frames(ROUNDS, 1));
		expect(ALL, true, flaws[i][1]);
		put_trace("trace.bin", loop_frames(ROUNDS, 2));
		expect(ALL, false, "trace with ID 0x11 in ETB was skipped");
	}
}

static void buffer_that_cannot_be_read_is_a_warning(void **state)
{
	put("trace.ini", TWO_BUFFERS("absent.bin") ONE_CORE ONE_SOURCE);
	expect(ALL, false, "buffer ETR is left out");
	put("trace.ini",
	    "[trace_buffers]\nbuffers=b\n" BUFFER("b", "ETB", "absent.bin", "coresight"));
	assert_int_equal(expect(0, false, "absent.bin").err, -ENOENT);
}

static void unknown_core_is_inferred_from_its_unit(void **state)
{
	static const struct {
		struct trace_stream unit;
		enum core core;
	} units[] = {
		{ { .protocol = PROTOCOL_ETE }, CORE_V8A },
		{ { .protocol = PROTOCOL_PTM }, CORE_V7A },
		{ { .protocol = PROTOCOL_ETMV3, .regs[ETMIDR] = 0x410cf250 }, CORE_V7A },
		{ { .protocol = PROTOCOL_ETMV3, .regs[ETMIDR] = 0x4114f250 }, CORE_V7M },
		{ { .regs = { [TRCIDR1] = 0x4100f401, [TRCIDR2] = 4 } }, CORE_V7M },
		{ { .regs = { [TRCIDR1] = 0x4100f421, [TRCIDR2] = 4 } }, CORE_V8M },
	};

	put("cpu.ini", CORE("cpu_0", "unknown") DUMP);
	expect(ALL, true, "taken to be ARMv8-A");
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		assert_int_equal(core_infer(&units[i].unit), units[i].core);
}

static void core_is_named_by_model_or_architecture(void **state)
{
	static const struct {
		const char *name;
		enum core core;
	} names[] = {
		{ "cortex-a9", CORE_V7A },  { "Cortex-A78AE", CORE_V8A },
		{ "Cortex-X1", CORE_V8A },  { "Neoverse V2", CORE_V8A },
		{ "Cortex-M0+", CORE_V7M }, { "Cortex_M55", CORE_V8M },
		{ "Cortex-R52", CORE_V8R }, { "ARM1136JF-S", CORE_V7A },
		{ "ARMv7E-M", CORE_V7M },   { "ARMv8.1-M.main", CORE_V8M },
		{ "armv7-r", CORE_V7R },    { "ARMv9-A", CORE_V8A },
		{ "ARM-AA64", CORE_V8A },
	};
	struct core_model model;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_succeeds(core_parse(names[i].name, &model));
		assert_int_equal(model.core, names[i].core);
	}
	assert_fails(core_parse("Cortex", &model), "such as Cortex-A57");
}

static void memory_may_be_physical_or_of_another_device(void **state)
{
	static const uint8_t junk[64] = { 1, 2, 3, 4 };

	scratch_write("junk.bin", junk, sizeof(junk));
	put("cpu.ini",
	    CORE("cpu_0", "ARMv8-A") "[dump]\nfile=junk.bin\naddress=0x400200\nspace=P\n"
				     "[dump.flawed]\nfile=code.bin\n" DUMP "space=EL1N\n");
	expect(ALL, true, "cpu.ini:9: a dump needs a file and an address");
	put("cpu.ini", CORE("cpu_0", "ARMv8-A") DUMP "space=S\n");
	expect(0, false, NULL);
	put("other.ini", "[device]\nname=AXI\nclass=memory_space\n" DUMP "space=NP\n");
	expect(ALL, true, NULL);
}

static void missing_dump_is_found_at_the_top_of_symfs_or_given(void **state)
{
	struct input_options options = { 0 };

	put("cpu.ini",
	    CORE("cpu_0", "Cortex-A57") "[dump]\nfile=C:\\out\\code.bin\naddress=0x400200\n");
	expect(0, false, "at the top of --symfs");
	options.symfs = scratch_path("");
	assert_true(outcome_of_path(scratch_path(""), &options).exact);
	options = (struct input_options){ .images = { { scratch_elf("loop", &loop_program) } },
					  .nr_images = 1 };
	assert_true(outcome_of_path(scratch_path(""), &options).exact);
	put("cpu.ini",
	    CORE("cpu_0", "Cortex-A57") "[dump]\nfile=absent.bin\naddress=0x400200\nlength=4096\n");
	assert_true(outcome_of_path(scratch_path(""), &options).exact);
}

static void dump_that_is_shorter_than_its_length_hides_no_other(void **state)
{
	put("short.bin", "data");
	put("cpu.ini",
	    CORE("cpu_0",
		 "Cortex-A57") "[dump]\nfile=short.bin\naddress=0x400000\nlength=4096\n" DUMP);
	expect(ALL, true, "short.bin ends before its length");
}

static void only_source_that_cannot_be_read_gives_its_flaw(void **state)
{
	put("etm.ini", "not an ini file");
	assert_contains(outcome_of_path(scratch_path(""), NULL).text, "etm.ini:1");
}

static void wrong_trace_id_or_format_is_named(void **state)
{
	put("trace.ini", ONE_BUFFER("source_data") ONE_CORE);
	assert_contains(outcome_of_path(scratch_path(""), NULL).text, "fit format=coresight");
	put("trace.ini", ONE_BUFFER("coresight") ONE_CORE);
	put("etm.ini", SOURCE("ETM_0", "ETM4") A57_REGS "TRCTRACEIDR=0x22\n");
	expect(0, false, "has ID 0x10, but its sources have 0x22");

	put_trace("trace.bin", loop_trace(ROUNDS, 0));
	expect(0, false, "fit format=source_data");
	put("trace.ini", ONE_BUFFER("source_data") ONE_CORE);
	put("etm.ini", SOURCE("ETM_0", "ETM4") A57_REGS);
	expect(ALL, true, NULL);
}

static void later_version_of_the_format_is_refused(void **state)
{
	put("snapshot.ini", "[snapshot]\nversion=2.0\n[trace]\nmetadata=trace.ini\n");
	expect(0, false, "version 2.0");
}

/* Thumb code from 0x2000.  The handler is at 0x2010. */
static const uint16_t thumb[] = {
	0xbf00, 0xbf00, /* nop; nop */
	0xe890, 0x00fe, /* ldm.w r0, {r1-r7} */
	0xbf00, 0xe7fe, /* nop; b . */
	0xbf00, 0xbf00, 0xbf00, 0x4770, /* nop; bx lr */
};

#define THUMB_DUMP "[dump]\nfile=code.bin\naddress=0x2000\n"
#define THUMB_ADDRESS(offset) 0x9b, (offset) / 2, 0x20, 0, 0
#define SYSTICK 0x06, 0x1f
#define EXCEPTION_RETURN 0x07
#define COMMIT(count) 0x2d, count
#define TAKEN 0xf7

static struct etm begin_thumb(const char *core, const char *unit)
{
	struct etm trace = { 0 };

	put("cpu.ini", core);
	put("etm.ini", unit);
	put("trace.ini", ONE_BUFFER("source_data") ONE_CORE);
	scratch_write("code.bin", thumb, sizeof(thumb));
	etm_sync(&trace);
	etm_trace_on(&trace);
	ETM_RAW(&trace, 0x83, 0, 0x20, 0, 0, 0x20);
	return trace;
}

static void thumb_bit_in_the_address_of_a_dump_is_cleared(void **state)
{
	struct etm trace =
		begin_thumb(CORE("cpu_0", "Cortex-M7") "[dump]\nfile=code.bin\naddress=0x2001\n",
			    SOURCE("ETM_0", "ETM4") M_REGS);

	ETM_RAW(&trace, TAKEN);
	put_trace("trace.bin", trace);
	expect(5, true, "Thumb bit");
}

static void exception_may_come_within_an_instruction(void **state)
{
	struct etm trace = begin_thumb(CORE("cpu_0", "Cortex-M7") THUMB_DUMP,
				       SOURCE("ETM_0", "ETM4") M_REGS);

	ETM_RAW(&trace, SYSTICK, THUMB_ADDRESS(6), THUMB_ADDRESS(0x10), TAKEN, EXCEPTION_RETURN);
	ETM_RAW(&trace, THUMB_ADDRESS(4), TAKEN);
	put_trace("trace.bin", trace);
	expect(2 + 2 + 3, true, NULL);
}

static void no_code_runs_between_two_chained_exceptions(void **state)
{
	struct etm trace = begin_thumb(CORE("cpu_0", "Cortex-M7") THUMB_DUMP,
				       SOURCE("ETM_0", "ETM4") M_REGS);

	ETM_RAW(&trace, SYSTICK, THUMB_ADDRESS(4), THUMB_ADDRESS(0x10), TAKEN, EXCEPTION_RETURN);
	ETM_RAW(&trace, SYSTICK, 0x9b, 0x7f, 0xff, 0xff, 0xff, THUMB_ADDRESS(0x10), TAKEN);
	put_trace("trace.bin", trace);
	expect(2 + 2 + 2, true, NULL);
}

static void commit_counts_an_exception_return_on_any_m_profile_core(void **state)
{
	static const char *const cores[] = { CORE("cpu_0", "Cortex-M7") THUMB_DUMP,
					     CORE("cpu_0", "Cortex-M85") THUMB_DUMP };

	for (size_t i = 0; i < ARRAY_SIZE(cores); i++) {
		struct etm trace = begin_thumb(cores[i],
					       SOURCE("ETM_0", "ETM4") M_REGS "TRCIDR8=8\n");

		ETM_RAW(&trace, SYSTICK, THUMB_ADDRESS(4), THUMB_ADDRESS(0x10), TAKEN);
		ETM_RAW(&trace, EXCEPTION_RETURN, COMMIT(3), THUMB_ADDRESS(4), TAKEN, COMMIT(1));
		put_trace("trace.bin", trace);
		expect(2 + 2 + 3, true, NULL);
	}
}

static void context_keeps_the_instruction_set_after_blx(void **state)
{
	static const uint16_t code[] = {
		0xbf00, 0xbf00, /* nop; nop */
		0xf000, 0xe800, /* blx to the next */
		0xf000, 0xe320, /* nop, in Arm code */
		0x0000, 0xfa00, /* blx to 0x2014 */
		0xf000, 0xe320, 0xbf00, 0xe7fe, /* nop; b . */
	};
	struct etm trace = begin_thumb(CORE("cpu_0", "Cortex-A53") THUMB_DUMP,
				       SOURCE("ETM_0", "ETM4") A57_REGS);

	scratch_write("code.bin", code, sizeof(code));
	ETM_RAW(&trace, TAKEN, 0x81, 0xa0, 5, 0, 0, 0, TAKEN, 0x81, 0x20, TAKEN, COMMIT(3));
	scratch_write("trace.bin", trace.bytes, trace.len - 2);
	expect(3 + 2 + 2, true, NULL);

	/* In speculative trace the packet cannot be withheld. */
	put("etm.ini", SOURCE("ETM_0", "ETM4") A57_REGS "TRCIDR8=8\n");
	put_trace("trace.bin", trace);
	if (outcome_of_path(scratch_path(""), NULL).totals.instructions != 3 + 2 + 2)
		assert_contains(outcome_of_path(scratch_path(""), NULL).text,
				ocsd_get_version_str());
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(source_buffers_may_be_left_out),
		TEST(core_names_its_source_by_name_or_location),
		TEST(source_in_two_buffers_counts_once),
		TEST(copy_of_one_source_leaves_the_others_in_its_buffer),
		TEST(source_that_never_syncs_is_a_warning),
		TEST(streams_of_a_source_may_be_in_different_buffers),
		TEST(buffer_is_its_files_in_a_row_without_unwritten_memory),
		TEST(trace_port_sync_words_are_skipped),
		TEST(register_is_known_by_any_of_its_names_or_its_id),
		TEST(source_that_cannot_be_read_is_a_warning),
		TEST(buffer_that_cannot_be_read_is_a_warning),
		TEST(unknown_core_is_inferred_from_its_unit),
		TEST(core_is_named_by_model_or_architecture),
		TEST(memory_may_be_physical_or_of_another_device),
		TEST(missing_dump_is_found_at_the_top_of_symfs_or_given),
		TEST(dump_that_is_shorter_than_its_length_hides_no_other),
		TEST(only_source_that_cannot_be_read_gives_its_flaw),
		TEST(wrong_trace_id_or_format_is_named),
		TEST(later_version_of_the_format_is_refused),
		TEST(thumb_bit_in_the_address_of_a_dump_is_cleared),
		TEST(exception_may_come_within_an_instruction),
		TEST(no_code_runs_between_two_chained_exceptions),
		TEST(commit_counts_an_exception_return_on_any_m_profile_core),
		TEST(context_keeps_the_instruction_set_after_blx),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
