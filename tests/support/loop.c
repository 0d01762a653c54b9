// SPDX-License-Identifier: MIT
#include "support/loop.h"

#include <elf.h>
#include <stdio.h>

#include "util/file.h"
#include "util/log.h"

#define ROUNDS_PER_SYNC 40

static const uint32_t code[] = {
	0xd503205f, /* wfe */
	0x94000003, /* bl tick */
	0x17fffffe, /* b main */
	0xd503201f, /* nop */
	0xd503201f, /* tick: nop */
	0xd65f03c0, /* ret */
};

const struct elf_plan loop_program = {
	ET_EXEC, LOOP_BASE,    0,
	code,	 sizeof(code), .functions = { { "main", 0, 0x10 }, { "tick", 0x10, 8 } },
};

void loop_begin(struct etm *etm, uint64_t address)
{
	bool first = !etm->len;

	etm_sync(etm);
	if (first)
		etm_trace_on(etm);
	etm_context(etm, LOOP_TID, true, address, true);
}

void loop_round(struct etm *etm, uint64_t address, unsigned int traits)
{
	etm_atoms(etm, traits & LOOP_WAITS ? "EEE" : "EE");
	if (!(traits & LOOP_RETURN_STACK))
		etm_address(etm, address + 8);
	etm_atoms(etm, "E");
}

struct etm loop_trace(unsigned int rounds, unsigned int traits)
{
	struct etm etm = { 0 };

	for (unsigned int i = 0; i < rounds; i++) {
		if (i % ROUNDS_PER_SYNC == 0)
			loop_begin(&etm, LOOP_CODE);
		loop_round(&etm, LOOP_CODE, traits);
	}
	etm_flush(&etm);
	return etm;
}

struct etm loop_frames(unsigned int rounds, unsigned int count)
{
	CLEANUP(free) struct etm *streams = xcalloc(count, sizeof(*streams));
	struct etm frames = { 0 }, trace = loop_trace(rounds, 0);
	uint64_t seed = 1;

	for (unsigned int i = 0; i < count; i++)
		streams[i] = trace;
	etm_frame(&frames, streams, count, 0x10, 40, &seed);
	free(trace.bytes);
	return frames;
}

struct outcome outcome_of(int err, struct input *input)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	const struct quality *quality = pipeline_quality(pipeline);
	struct outcome outcome = { 0 };
	FILE *out;

	outcome.err = err ?: input_analyse(input, pipeline, &(struct pipeline_options){ 0 });
	outcome.exact = !outcome.err && quality_exact(quality);
	outcome.totals = quality->totals;
	out = fmemopen(outcome.text, sizeof(outcome.text) - 1, "w");
	if (outcome.err)
		fprintf(out, "%s\n", failure());
	if (input && input->why_empty)
		fprintf(out, "%s\n", input->why_empty);
	for (size_t i = 0; i < quality->nr_warnings; i++)
		fprintf(out, "%s\n", quality->warnings[i]);
	fclose(out);
	input_close(input);
	return outcome;
}

struct outcome outcome_of_path(const char *path, const struct input_options *options)
{
	struct input *input = NULL;
	int err = options ? input_open_with(path, options, &input) : input_open(path, NULL, &input);

	return outcome_of(err, input);
}
