// SPDX-License-Identifier: MIT
#include "support/python-machine.h"

#include <assert.h>

#include "symbols/symbols.h"
#include "process/jit/attach.h"

#define SYNC_PERIOD 1024
#define CHUNK_SIZE (16 * KIB)
#define NS_PER_INSTRUCTION 10

#define NOP 0xd503201f
#define BR 0xd61f0000
#define BLR 0xd63f0000
#define RET 0xd65f03c0

#define INTERPRETER 0x400000
#define EXTENSION 0xffff80000000
#define GREENLET 0xffff88000000
#define ARENA 0xffff90000000
#define TRAMPOLINE_SIZE 20

/* Addresses of blocks. */
enum {
	DISPATCH = INTERPRETER,
	CALL_OUT = INTERPRETER + 0x20,
	CALLED_OUT = INTERPRETER + 0x28,
	LEAVE = INTERPRETER + 0x30,
	EVALUATOR = INTERPRETER + 0x38,
	API = INTERPRETER + 0x40,
};

static const uint32_t interpreter_code[] = {
	NOP, NOP, NOP, NOP, NOP, NOP, NOP, BR, NOP, BLR, NOP, BR, NOP, RET, NOP, BR, NOP, NOP, RET,
};
static const uint32_t extension_code[] = { NOP, BLR, NOP, BLR, NOP, BR };
static const uint32_t trampoline_code[] = { NOP, NOP, BLR, NOP, RET };

/* It ends in an indirect branch. */
struct python_block {
	uint64_t address;
	uint8_t length;
	int8_t function; /* that it is charged to; -1 in the extension */
};

static void map(struct python_machine *machine, uint64_t address, struct image *image)
{
	addr_spaces_map(machine->spaces, 0, PYTHON_PID,
			&(struct mapping){ address, address + image_size(image), 0, image });
	image_put(image);
}

/* In two images, as when names come in two batches. */
static void map_trampolines(struct python_machine *machine, bool named)
{
	CLEANUP(jit_code_put) struct jit_code *code = xcalloc(1, sizeof(*code));
	const int batch = PYTHON_FUNCTIONS / 2;

	jit_code_init(code, NULL, 0);
	code->python = named;
	addr_spaces_add_jit(machine->spaces, addr_spaces_process(machine->spaces, PYTHON_PID),
			    code);
	for (int first = 0; first < PYTHON_FUNCTIONS; first += batch) {
		uint8_t *bytes;
		struct image *image = image_of_jit_code(code->account, batch * TRAMPOLINE_SIZE,
							&bytes);

		for (int i = 0; i < batch; i++) {
			CLEANUP(free)
			char *name = xasprintf("%sf%d:/src/robot.py", named ? "py::" : "",
					       first + i);

			memcpy(bytes + i * TRAMPOLINE_SIZE, trampoline_code, TRAMPOLINE_SIZE);
			image_add_symbol(image, i * TRAMPOLINE_SIZE, (i + 1) * TRAMPOLINE_SIZE,
					 name);
		}
		map(machine, ARENA + first * TRAMPOLINE_SIZE, image);
	}
}

void python_machine_init(struct python_machine *machine, bool trampolines)
{
	struct image *interpreter = image_from_memory(interpreter_code, sizeof(interpreter_code),
						      "/bin/python3");
	struct image *extension = image_from_memory(extension_code, sizeof(extension_code),
						    "/lib/fast.so");

	*machine = (struct python_machine){ .spaces = addr_spaces_new(), .cpus = PYTHON_CPUS };
	for (int cpu = 0; cpu < PYTHON_CPUS; cpu++) {
		struct trace_stream unit = etm_unit(PROTOCOL_ETE, 1 + cpu, ETM_CONFIG_TIMESTAMPS);

		unit.sink = unit.cpu = cpu;
		trace_config_add_sink(&machine->config, cpu ? "trbe1" : "trbe0", FRAMING_NONE);
		trace_config_add_stream(&machine->config, &unit);
	}
	for (int i = 0; i < PYTHON_THREADS; i++)
		addr_spaces_comm(machine->spaces, 0, PYTHON_PID, PYTHON_PID + i, "python3", false);
	image_add_symbol(interpreter, 0, EVALUATOR - INTERPRETER, "_PyEval_EvalFrameDefault");
	image_add_symbol(interpreter, EVALUATOR - INTERPRETER, API - INTERPRETER, "PyObject_Call");
	image_add_symbol(interpreter, API - INTERPRETER, sizeof(interpreter_code),
			 "PyLong_FromLong");
	image_add_symbol(extension, 0, sizeof(extension_code), "dot");
	map(machine, INTERPRETER, interpreter);
	map(machine, EXTENSION, extension);
	map(machine, GREENLET,
	    image_from_memory(interpreter_code, sizeof(interpreter_code),
			      "/lib/_greenlet.cpython-313-aarch64-linux-gnu.so"));
	map_trampolines(machine, trampolines);
}

void python_machine_clear(struct python_machine *machine)
{
	for (size_t i = 0; i < machine->nr_chunks; i++)
		chunk_put(machine->chunks[i]);
	for (size_t i = 0; i < PYTHON_THREADS; i++)
		free(machine->threads[i].blocks);
	free(machine->chunks);
	trace_config_clear(&machine->config);
	addr_spaces_put(machine->spaces);
}

/* ---- Programs ---- */

#define IN_EXTENSION (-1)

static int innermost(const struct python_program *program)
{
	for (size_t i = program->depth; i--;) {
		if (program->functions[i] != IN_EXTENSION)
			return program->functions[i];
	}
	return NO_FUNCTION;
}

static bool is_in_extension(const struct python_program *program)
{
	return program->depth && program->functions[program->depth - 1] == IN_EXTENSION;
}

static void add(struct python_program *program, uint64_t address, uint8_t length)
{
	bool extension = address - EXTENSION < sizeof(extension_code);

	*APPEND(program->blocks, program->count) = (struct python_block){
		address, length, (int8_t)(extension ? IN_EXTENSION : innermost(program))
	};
}

void python_work(struct python_program *program, unsigned int bytecodes)
{
	while (bytecodes--)
		add(program, DISPATCH, 8);
}

static void push(struct python_program *program, int function)
{
	assert(program->depth < ARRAY_SIZE(program->functions));
	program->functions[program->depth++] = function;
}

/* An extension makes one such call, between its two blocks. */
void python_call(struct python_program *program, int function)
{
	if (!is_in_extension(program))
		add(program, CALL_OUT, 2);
	add(program, EVALUATOR, 2);
	push(program, function);
	add(program, ARENA + function * TRAMPOLINE_SIZE, 3);
	python_work(program, 1);
}

void python_return(struct python_program *program)
{
	add(program, LEAVE, 2);
	add(program, ARENA + innermost(program) * TRAMPOLINE_SIZE + 12, 2);
	program->depth--;
	if (!is_in_extension(program))
		add(program, CALLED_OUT, 2);
}

void python_enter_extension(struct python_program *program)
{
	add(program, CALL_OUT, 2);
	add(program, EXTENSION, 2);
	add(program, API, 3);
	add(program, EXTENSION + 8, 2);
	push(program, IN_EXTENSION);
}

void python_leave_extension(struct python_program *program)
{
	if (program->blocks[program->count - 1].address == EXTENSION + 8)
		add(program, API, 3);
	program->depth--;
	add(program, EXTENSION + 16, 2);
	add(program, API, 3);
	add(program, CALLED_OUT, 2);
}

void python_switch(struct python_program *program, int function)
{
	add(program, CALL_OUT, 2);
	add(program, GREENLET + LEAVE - INTERPRETER, 2);
	program->blocks[program->count - 1].function = IN_EXTENSION;
	program->functions[program->depth - 1] = function;
	add(program, CALLED_OUT, 2);
}

/* ---- Running ---- */

struct run {
	struct python_machine *machine;
	uint64_t seed, ns, chunk_ns;
	struct etm cpus[PYTHON_CPUS];
	size_t sync_due[PYTHON_CPUS];
	struct progress {
		size_t block;
		uint32_t done; /* of its instructions */
	} threads[PYTHON_THREADS];
};

static void end_chunks(struct run *run)
{
	for (unsigned int cpu = 0; cpu < PYTHON_CPUS; cpu++) {
		struct etm *etm = &run->cpus[cpu];
		struct chunk *chunk;

		etm_flush(etm);
		chunk = *APPEND(run->machine->chunks,
				run->machine->nr_chunks) = chunk_new(etm->len);
		if (etm->len)
			memcpy(chunk->data, etm->bytes, etm->len);
		chunk->sink = cpu;
		chunk->start_ns = chunk->start_ticks = run->chunk_ns;
		chunk->end_ns = chunk->end_ticks = run->ns;
		run->sync_due[cpu] -= MIN(etm->len, run->sync_due[cpu]);
		etm->len = 0;
	}
	run->chunk_ns = run->ns++;
}

static void count(struct run *run, const struct python_block *block, uint32_t from, uint32_t until)
{
	struct python_machine *machine = run->machine;

	run->ns += (uint64_t)(until - from) * NS_PER_INSTRUCTION;
	if (block->function == IN_EXTENSION)
		machine->extension_instructions += until - from;
	else
		machine->instructions[block->function] += until - from;
	if (block->address >= ARENA && block->length == 3 && !from && until)
		machine->calls[block->function]++;
}

static void send_context(struct run *run, unsigned int cpu, int thread, uint64_t address, bool on)
{
	struct etm *etm = &run->cpus[cpu];

	if (etm->len >= run->sync_due[cpu]) {
		etm_sync(etm);
		run->sync_due[cpu] = etm->len + SYNC_PERIOD;
	}
	if (on)
		etm_trace_on(etm);
	etm_context(etm, PYTHON_PID + thread, true, address, true);
	etm_timestamp(etm, ++run->ns);
}

static void run_timeslice(struct run *run, unsigned int cpu, int thread, size_t blocks)
{
	const struct python_program *program = &run->machine->threads[thread];
	struct progress *at = &run->threads[thread];
	const struct python_block *block = &program->blocks[at->block];
	struct etm *etm = &run->cpus[cpu];
	uint32_t done;

	send_context(run, cpu, thread, block->address + 4 * at->done, true);
	for (; blocks && at->block + 1 < program->count; blocks--) {
		count(run, block, at->done, block->length);
		*at = (struct progress){ at->block + 1 };
		etm_atoms(etm, "E");
		etm_address(etm, (++block)->address);
		if (at->block == program->lost_from) {
			etm_overflow(etm);
			run->sync_due[cpu] = 0;
			block = &program->blocks[at->block = program->lost_until];
			send_context(run, cpu, thread, block->address, true);
		} else if (etm->len >= run->sync_due[cpu]) {
			send_context(run, cpu, thread, block->address, false);
		}
		if (etm->len >= CHUNK_SIZE)
			end_chunks(run);
	}
	done = at->done + pick(&run->seed, block->length - at->done);
	count(run, block, at->done, done);
	at->done = done;
	etm_exception(etm, 14, block->address + 4 * done, false);
	etm_timestamp(etm, ++run->ns);
}

static bool has_ended(const struct run *run, int thread)
{
	return run->threads[thread].block + 1 >= run->machine->threads[thread].count;
}

void python_machine_run(struct python_machine *machine, uint64_t seed, unsigned int period)
{
	struct run run = { machine, seed, NSEC_PER_SEC, NSEC_PER_SEC };

	for (int i = 0; i < PYTHON_THREADS; i++) {
		python_work(&machine->threads[i], !!machine->threads[i].count);
		run.threads[i].block = machine->threads[i].skipped;
	}
	while (!has_ended(&run, 0) || !has_ended(&run, 1)) {
		int thread = (int)pick(&run.seed, PYTHON_THREADS);

		if (!has_ended(&run, thread))
			run_timeslice(&run, pick(&run.seed, machine->cpus), thread,
				      pick(&run.seed, 2 * period));
	}
	end_chunks(&run);
	for (unsigned int cpu = 0; cpu < PYTHON_CPUS; cpu++)
		free(run.cpus[cpu].bytes);
}

void python_machine_analyse(const struct python_machine *machine, struct pipeline *pipeline,
			    const struct pipeline_options *options, double share)
{
	if (pipeline_start(pipeline, &machine->config, machine->spaces, options))
		abort();
	for (size_t i = 0; i < machine->nr_chunks; i++) {
		struct chunk *chunk = machine->chunks[i];
		const struct allowance allowance = {
			share < 1 ? (size_t)((double)chunk->len * share) + 1 : DECODE_ALL,
			.turn = 64 * KIB
		};

		pipeline_push_within(pipeline,
				     &(struct record){ .kind = RECORD_TRACE, .chunk = chunk },
				     &allowance);
		/* Between two sinks' chunks of the same time. */
		if (options->live && i % 6 == 2)
			pipeline_collect(pipeline);
	}
	pipeline_finish(pipeline);
}
