/* SPDX-License-Identifier: MIT */
/*
 * Trace of a made-up Python interpreter, with its right answers.  Threads first get their
 * programs, as calls and work, and are then run on two CPUs, with interrupts at any instruction.
 */
#ifndef CSMON_TESTS_PYTHON_MACHINE_H
#define CSMON_TESTS_PYTHON_MACHINE_H

#include "pipeline/pipeline.h"
#include "support/etm-builder.h"

#define PYTHON_CPUS 2
#define PYTHON_THREADS 2
#define PYTHON_PID 70
/* They are "f0" and so on, in /src/robot.py. */
#define PYTHON_FUNCTIONS 6
/* In the interpreter, outside them all. */
#define NO_FUNCTION PYTHON_FUNCTIONS

struct python_program {
	struct python_block *blocks;
	size_t count;
	size_t skipped; /* for the caller to set: so many ran before the trace */
	size_t lost_from, lost_until; /* likewise: the trace overflows here */

	/* private */
	int functions[256];
	size_t depth;
};

struct python_machine {
	struct trace_config config;
	struct addr_spaces *spaces;
	struct python_program threads[PYTHON_THREADS]; /* their IDs begin with PYTHON_PID */
	unsigned int cpus; /* the caller may lower this */
	struct chunk **chunks;
	size_t nr_chunks;

	/* Of what was traced.  A function's instructions include its trampoline's. */
	uint64_t instructions[PYTHON_FUNCTIONS + 1], calls[PYTHON_FUNCTIONS];
	uint64_t extension_instructions;
};

/* Without @trampolines their symbols are not Python's, as for any other generated code. */
void python_machine_init(struct python_machine *machine, bool trampolines);
void python_machine_clear(struct python_machine *machine);

void python_call(struct python_program *program, int function);
void python_return(struct python_program *program);
void python_work(struct python_program *program, unsigned int bytecodes);
/* The C function "dot" calls the interpreter's API, and ends in a tail call of it. */
void python_enter_extension(struct python_program *program);
void python_leave_extension(struct python_program *program);
/* Greenlet puts a call of @function, which has begun before, in place of the innermost one. */
void python_switch(struct python_program *program, int function);

/* Fills in ->chunks.  A thread is interrupted once in about @period blocks. */
void python_machine_run(struct python_machine *machine, uint64_t seed, unsigned int period);
/* Decodes a @share of them. */
void python_machine_analyse(const struct python_machine *machine, struct pipeline *pipeline,
			    const struct pipeline_options *options, double share);

#endif
