// SPDX-License-Identifier: MIT
/* perf.data whose code is hard to place: across an exec, in the kernel and its modules, in the vDSO. */
#include "support/unit.h"

#include <elf.h>
#include <lzma.h>
#include <sys/stat.h>

#include "symbols/symbols.h"
#include "capture/perf/pmu.h"
#include "support/loop.h"
#include "support/perf-input.h"
#include "support/scratch.h"

#define CONFIGR 0x41
#define SYSTEM_CALL 2
#define INTERRUPT 14
#define LOADER 0x7000000
#define KERNEL 0xffff800000100000
#define MODULE 0xffff800001000000

/* It has other code at the loop's addresses, and the same entry point. */
static const uint32_t launcher_code[] = {
	0xd503201f, 0xd503201f, 0xd503201f, /* nop */
	0xd4000001, /* svc */
	0xd503201f, 0xd503201f,
};

static const struct elf_plan launcher = { ET_EXEC, LOOP_BASE, 0, launcher_code,
					  sizeof(launcher_code) };

static struct outcome finish(struct perf_builder *b)
{
	struct input *input = NULL;
	int err = open_built(b, scratch_path(""), &input);

	return outcome_of(err, input);
}

static void add_exec(struct perf_builder *b, uint64_t time_ns, const char *path)
{
	b->time_ns = time_ns;
	build_record(b, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, WORDS(PAIR(b->tid, b->tid)),
		     basename(path));
	b->time_ns++;
	build_mmap(b, LOOP_BASE, 0x1000, path);
}

/* All of @count streams, as one piece that ends at 1000 ns.  It frees them. */
static void add_trace(struct perf_builder *b, struct etm *streams, size_t count)
{
	struct etm frames = { 0 };
	uint64_t seed = 1;

	for (size_t i = 0; i < count; i++) {
		struct etm only[3] = { { 0 } };

		etm_flush(&streams[i]);
		only[2 * i] = streams[i];
		etm_frame(&frames, only, ARRAY_SIZE(only), 0x10, 20, &seed);
		free(streams[i].bytes);
	}
	build_aux(b, 0, 1000, 0, frames.len, 0);
	build_auxtrace(b, b->untimed ? -1 : 0, 0, frames.bytes, frames.len);
	free(frames.bytes);
}

static struct perf_builder begin(bool untimed)
{
	struct perf_builder b = { .untimed = untimed, .tid = LOOP_TID, .time_ns = 10 };

	scratch_elf("loop", &loop_program);
	scratch_elf("launcher", &launcher);
	build_units(&b, MAGIC_ETMV4, 2, CONFIGR);
	build_record(&b, PERF_RECORD_ITRACE_START, 0, WORDS(PAIR(b.tid, b.tid)), NULL);
	return b;
}

static void resume(struct etm *etm, uint64_t address)
{
	etm_trace_on(etm);
	etm_context(etm, LOOP_TID, true, address, true);
}

/* Four instructions, after a fault at the very first. */
static void run_launcher(struct etm *etm)
{
	loop_begin(etm, LOOP_CODE);
	etm_exception(etm, INTERRUPT, LOOP_CODE, false);
	resume(etm, LOOP_CODE);
	etm_exception(etm, SYSTEM_CALL, LOOP_CODE + 16, false);
}

/* It is interrupted at its entry point, which is no new start. */
static void run_loop(struct etm *etm, unsigned int rounds)
{
	for (unsigned int i = 0; i < rounds; i++) {
		if (i % 7 == 3) {
			etm_exception(etm, INTERRUPT, LOOP_CODE, false);
			resume(etm, LOOP_CODE);
		}
		loop_round(etm, LOOP_CODE, 0);
	}
}

static void code_on_both_sides_of_an_exec_is_decoded(void **state)
{
	for (int variant = 0; variant < 4; variant++) {
		bool untimed = variant & 1, migrates = variant & 2;
		struct perf_builder b = begin(untimed);
		struct etm streams[2] = { { 0 } };
		struct outcome outcome;

		add_exec(&b, 100, "/bin/launcher");
		add_exec(&b, 200, "/bin/loop");
		run_launcher(&streams[0]);
		if (migrates)
			loop_begin(&streams[1], LOOP_CODE);
		else
			resume(&streams[0], LOOP_CODE);
		run_loop(&streams[migrates], 100);
		add_trace(&b, streams, 2);
		outcome = finish(&b);
		assert_int_equal(outcome.totals.instructions, 4 + 100 * LOOP_INSTRUCTIONS);
		assert_true(outcome.exact);
	}
}

static void program_with_a_loader_begins_in_that(void **state)
{
	static const uint32_t jump[] = { 0xd503201f, 0xd61f0200 /* br x16 */ };
	struct perf_builder b = begin(false);
	struct elf_plan dynamic = loop_program;
	struct etm trace = { 0 };

	dynamic.has_loader = true;
	scratch_elf("loop", &dynamic);
	scratch_elf("ld.so", &(struct elf_plan){ ET_DYN, 0, 0, jump, sizeof(jump) });
	add_exec(&b, 100, "/bin/launcher");
	add_exec(&b, 200, "/bin/loop");
	build_mmap(&b, LOADER, 0x1000, "/lib/ld.so");
	run_launcher(&trace);
	resume(&trace, LOADER + ELF_CODE_OFFSET);
	etm_atoms(&trace, "E");
	etm_address(&trace, LOOP_CODE);
	run_loop(&trace, 10);
	add_trace(&b, &trace, 1);
	assert_int_equal(finish(&b).totals.instructions, 4 + 2 + 10 * LOOP_INSTRUCTIONS);
}

static void exec_that_the_trace_does_not_show_is_named(void **state)
{
	struct perf_builder b = begin(true);
	struct etm trace = { 0 };
	struct outcome outcome;

	add_exec(&b, 100, "/bin/launcher");
	add_exec(&b, 200, "/bin/loop");
	loop_begin(&trace, LOOP_CODE);
	run_loop(&trace, 10);
	add_trace(&b, &trace, 1);
	outcome = finish(&b);
	assert_int_equal(outcome.totals.instructions, 0);
	assert_contains(outcome.text, "process 77 made an exec of loop");
}

static void exit_at_a_setuid_exec_is_false(void **state)
{
	for (int system_wide = 0; system_wide < 2; system_wide++) {
		struct perf_builder b = begin(false);
		struct etm trace = loop_trace(10, 0);
		struct thread_info before, after;
		struct outcome outcome;
		struct input *input;

		add_exec(&b, 100, "/bin/loop");
		b.time_ns = 200;
		build_record(&b, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC,
			     WORDS(PAIR(b.tid, b.tid)), "sudo");
		b.time_ns = 210;
		build_record(&b, PERF_RECORD_EXIT, 0, WORDS(PAIR(b.tid, 1), PAIR(b.tid, 1), 0),
			     NULL);
		b.time_ns = 220;
		if (system_wide)
			build_mmap(&b, LOADER, 0x1000, "/bin/launcher");
		add_trace(&b, &trace, 1);
		assert_succeeds(open_built(&b, scratch_path(""), &input));
		addr_spaces_thread(input->spaces, LOOP_TID, 150, &before);
		addr_spaces_thread(input->spaces, LOOP_TID, 300, &after);
		assert_int_equal(after.process_born_ns, before.process_born_ns);
		assert_string_equal(after.comm, "sudo");
		outcome = outcome_of(0, input);
		assert_int_equal(outcome.totals.instructions, 10 * LOOP_INSTRUCTIONS);
		assert_int_equal(outcome.exact, system_wide);
		assert_int_equal(!!strstr(outcome.text, "not traced after its exec of sudo"),
				 !system_wide);
	}
}

static void file_at_the_top_of_symfs_is_found_by_its_build_id(void **state)
{
	struct perf_builder b = begin(false);
	struct elf_plan copy = loop_program;
	struct etm trace = loop_trace(10, 0);

	copy.id = 0x5a;
	scratch_elf("copy-of-it", &copy);
	add_exec(&b, 100, "/opt/launcher");
	build_build_id(&b, "/opt/launcher", copy.id);
	add_trace(&b, &trace, 1);
	assert_true(finish(&b).exact);
}

/* Adds the loop, run in a mapping of the kernel whose code begins at @code. */
static void run_in_kernel(struct perf_builder *b, uint64_t code, const char *name)
{
	struct etm trace = { 0 };

	build_record(b, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL,
		     WORDS(PAIR(-1, 0), code, 0x4000, code), name);
	loop_begin(&trace, code);
	for (int i = 0; i < 10; i++)
		loop_round(&trace, code, 0);
	add_trace(b, &trace, 1);
}

static void vmlinux_is_placed_by_stext(void **state)
{
	struct perf_builder b = begin(false);
	struct elf_plan kernel = loop_program;
	struct outcome outcome;

	kernel.functions[2] = (struct elf_function){ "_stext", 0, 4 };
	scratch_elf("vmlinux", &kernel);
	run_in_kernel(&b, KERNEL, "[kernel.kallsyms]_stext");
	outcome = finish(&b);
	assert_int_equal(outcome.totals.instructions, 10 * LOOP_INSTRUCTIONS);
	assert_contains(outcome.text, "counts from vmlinux may be wrong");
}

/* Its call of tick() is not filled in, and goes to the function of this index. */
static struct bytes build_module(unsigned int callee)
{
	struct elf_plan plan = loop_program;
	uint32_t code[6];

	memcpy(code, loop_program.code, sizeof(code));
	code[1] = 0x94000000;
	plan.type = ET_REL;
	plan.code = code;
	plan.functions[2] = (struct elf_function){ "printk" };
	plan.calls[0] = (struct elf_call){ 4, callee };
	return build_elf(&plan);
}

static void module_is_linked_from_its_file_and_is_not_exact(void **state)
{
	static const char *const names[] = { "/lib/modules/6.12/my-driver.ko", "[my_driver]",
					     "/lib/modules/6.12/packed.ko.xz" };
	struct bytes file = build_module(1);
	uint8_t packed[4096];
	size_t len = 0;

	lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, file.data, file.len, packed, &len,
				sizeof(packed));
	scratch_write("packed.ko.xz", packed, len);
	scratch_write("my-driver.ko", file.data, file.len);
	free(file.data);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct perf_builder b = begin(false);
		struct outcome outcome;
		struct mapping found;
		struct input *input;

		run_in_kernel(&b, MODULE, names[i]);
		assert_succeeds(open_built(&b, scratch_path(""), &input));
		assert_int_equal(addr_spaces_find(input->spaces,
						  &(struct exec_context){ .until_ns = 1 }, MODULE,
						  &found),
				 LOOKUP_FOUND);
		assert_string_equal(symbol_name(found.image, image_symbol_at(found.image, 0x14)),
				    "tick");
		image_put(found.image);
		outcome = outcome_of(0, input);
		assert_int_equal(outcome.totals.instructions, 10 * LOOP_INSTRUCTIONS);
		assert_contains(outcome.text, "counts from a .ko file may be wrong");
		assert_false(outcome.exact);
	}
}

static void call_out_of_a_module_is_missing_code(void **state)
{
	struct perf_builder b = begin(false);
	struct bytes file = build_module(2);
	struct outcome outcome;

	scratch_write("caller.ko", file.data, file.len);
	free(file.data);
	run_in_kernel(&b, MODULE, "[caller]");
	outcome = finish(&b);
	assert_int_equal(outcome.totals.instructions, 10 * 3);
	assert_int_equal(outcome.totals.missing_image, 10);
	assert_int_equal(outcome.totals.gaps[GAP_BAD_TRACE], 0);
}

static void kernel_files_do_not_spoil_a_trace_of_user_code(void **state)
{
	struct perf_builder b = begin(false);
	struct etm trace = loop_trace(10, 0);

	b.exclude_kernel = true;
	scratch_elf("vmlinux", &loop_program);
	build_record(&b, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL,
		     WORDS(PAIR(-1, 0), KERNEL, 0x4000, KERNEL), "[kernel.kallsyms]_text");
	add_exec(&b, 100, "/bin/loop");
	add_trace(&b, &trace, 1);
	assert_true(finish(&b).exact);
}

static void vdso_with_no_build_id_is_found_at_the_top_of_symfs(void **state)
{
	struct perf_builder b = begin(false);
	struct etm trace = loop_trace(10, 0);
	struct outcome outcome;

	scratch_elf("vdso", &loop_program);
	build_mmap(&b, LOOP_BASE + (1ull << 32), 0x1000, "[vdso]");
	trace.len = 0;
	loop_begin(&trace, LOOP_CODE + (1ull << 32));
	loop_round(&trace, LOOP_CODE + (1ull << 32), 0);
	add_trace(&b, &trace, 1);
	outcome = finish(&b);
	assert_int_equal(outcome.totals.instructions, LOOP_INSTRUCTIONS);
	assert_contains(outcome.text, "no build ID for the vDSO");
}

static void partial_record_of_a_trbe_has_its_gap_after_the_bytes(void **state)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct perf_builder b = { 0 };
	char chunks[64];

	build_units(&b, MAGIC_ETE, 1, 0);
	build_aux(&b, 0, 10, 0, 16, FLAG_RAW | PERF_AUX_FLAG_PARTIAL);
	build_auxtrace(&b, 0, 0, "some trace bytes", 16);
	assert_succeeds(open_built(&b, NULL, &input));
	assert_int_equal(describe_chunks(input, chunks, sizeof(chunks)), 0);
	assert_string_equal(chunks, "0:!73/16 0:!sink_stop+ ");
}

static void timestamp_option_is_where_the_driver_says(void **state)
{
	const struct source_request request = { .timestamps = TIMESTAMPS_DENSE };
	struct perf_unit unit = { etm_unit(PROTOCOL_ETMV4, 0x10, 0) };
	struct perf_units units = { &unit, 1 };
	uint64_t config;

	assert_int_equal(mkdir(scratch_path("format"), 0700), 0);
	scratch_write("format/contextid", "config:14\n", 10);
	scratch_write("format/timestamp", "config:28\n", 10);
	assert_succeeds(perf_pmu_configure(scratch_path(""), &request, &units, &config));
	assert_int_equal(config, 1 << 14 | 1 << 28);
	scratch_write("format/timestamp", "config:4-7\n", 11);
	assert_succeeds(perf_pmu_configure(scratch_path(""), &request, &units, &config));
	assert_int_equal(config, 1 << 14 | 1 << 4);
	assert_true(perf_unit_has_timestamps(&unit.stream));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_on_both_sides_of_an_exec_is_decoded),
		cmocka_unit_test(program_with_a_loader_begins_in_that),
		cmocka_unit_test(exec_that_the_trace_does_not_show_is_named),
		cmocka_unit_test(exit_at_a_setuid_exec_is_false),
		cmocka_unit_test(file_at_the_top_of_symfs_is_found_by_its_build_id),
		cmocka_unit_test(vmlinux_is_placed_by_stext),
		cmocka_unit_test(module_is_linked_from_its_file_and_is_not_exact),
		cmocka_unit_test(call_out_of_a_module_is_missing_code),
		cmocka_unit_test(kernel_files_do_not_spoil_a_trace_of_user_code),
		cmocka_unit_test(vdso_with_no_build_id_is_found_at_the_top_of_symfs),
		cmocka_unit_test(partial_record_of_a_trbe_has_its_gap_after_the_bytes),
		cmocka_unit_test(timestamp_option_is_where_the_driver_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
