// SPDX-License-Identifier: MIT
#include "support/script.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "symbols/symbols.h"

#define FUNCTION_SIZE 256
#define LOAD_ADDRESS 0x400000

void script_init(struct script *script, struct analysis *analysis, struct timeline_options options)
{
	static const uint8_t code[26 * FUNCTION_SIZE];
	struct mapping mapping = { LOAD_ADDRESS, LOAD_ADDRESS + sizeof(code) };

	*script = (struct script){ .spaces = addr_spaces_new() };
	script->image = mapping.image = image_from_memory(code, sizeof(code), "/bin/robot");
	for (int i = 0; i < 25; i++) {
		char letter[] = { (char)('a' + i), 0 };

		image_add_symbol(script->image, i * FUNCTION_SIZE, (i + 1) * FUNCTION_SIZE,
				 *letter == 'q' ? "longjmp" :
				 *letter == 'm' ? "__cxa_throw" :
				 *letter == 'r' ? "__cxa_begin_catch" :
				 *letter == 'o' ? "__cxa_end_catch" :
				 *letter == 'x' ? "setjmp" :
				 *letter == 'y' ? "_Unwind_Resume" :
						  letter);
	}
	for (int cpu = 0; cpu < SCRIPT_CPUS; cpu++) {
		trace_config_add_sink(&script->config, cpu ? "trbe1" : "trbe0", FRAMING_NONE);
		trace_config_add_stream(&script->config,
					&(struct trace_stream){ .sink = cpu,
								.cpu = cpu,
								.regs[TRCCONFIGR] = 1 << 11 });
		script->chunk_end_ns[cpu] = SCRIPT_EPOCH;
	}
	addr_spaces_comm(script->spaces, 0, 7, 7, "robot", false);
	addr_spaces_comm(script->spaces, 0, 7, 8, "work;er", false);
	addr_spaces_comm(script->spaces, 0, 9, 9, "other", false);
	addr_spaces_map(script->spaces, 0, 7, &mapping);
	analysis->spaces = script->spaces;
	script->analyses = (struct analysis_list){ { analysis }, 1 };
	options.analyses = &script->analyses;
	script->timeline = timeline_new(&script->config, script->spaces, &options);
}

void script_clear(struct script *script)
{
	timeline_free(script->timeline);
	trace_config_clear(&script->config);
	addr_spaces_put(script->spaces);
	image_put(script->image);
}

static uint64_t read_time(const char *text)
{
	return SCRIPT_EPOCH + strtoull(text, NULL, 10) * NSEC_PER_USEC;
}

static uint64_t read_offset(const char *text)
{
	return (text[0] - 'a') * FUNCTION_SIZE + strtoull(text + 2, NULL, 10);
}

static void end_chunk(struct script *script, const char *word)
{
	struct chunk chunk = { .sink = script->stream, .restart = *word != '.' };

	chunk.gaps[GAP_SWAP] = chunk.restart;
	chunk.start_ns = chunk.restart ? read_time(word) : script->chunk_end_ns[script->stream];
	chunk.end_ns = script->chunk_end_ns[script->stream] = read_time(strstr(word, "..") + 2);
	if (strchr(word, '~'))
		chunk.lost_ns = read_time(strchr(word, '~') + 1) - SCRIPT_EPOCH;
	chunk.start_ticks = chunk.start_ns;
	chunk.end_ticks = chunk.end_ns;
	timeline_end_chunk(script->timeline, &chunk);
	timeline_forget(script->timeline);
}

static void add_schedule(struct script *script, const char *word)
{
	struct sched_batch *batch = sched_batch_new((int)script->stream, strlen(word));
	struct sched_event *event = batch->events;
	char *at = (char *)word;

	batch->start_ns = batch->end_ns = SCRIPT_EPOCH;
	for (int32_t before = 0; *at; event++) {
		*event = (struct sched_event){ .time_ns = batch->end_ns,
					       .tid = before,
					       .kind = SCHED_SWITCH };
		before = event->other = (int32_t)strtol(at + 1, &at, 10);
		batch->end_ns = SCRIPT_EPOCH + strtoull(at + 1, &at, 10) * NSEC_PER_USEC;
	}
	batch->count = event - batch->events;
	timeline_sched(script->timeline, batch);
	sched_batch_put(batch);
}

static struct event read_range(const struct script *script, const char *word)
{
	static const char kinds[] = "njic-re"; /* in the order of enum branch_kind */
	struct event event = { .kind = EVENT_RANGE, .taken = true, .instructions = 1 };
	const char *colon = strchr(word, ':');

	assert(colon && strchr(kinds, colon[1]));
	event.branch = strchr(kinds, colon[1]) - kinds;
	if (colon[2] == '*')
		event.instructions = strtoul(colon + 3, NULL, 10);
	event.image = script->image;
	event.offset = read_offset(word);
	event.address = LOAD_ADDRESS + event.offset;
	event.last_size = 4;
	event.size = 4 * event.instructions;
	return event;
}

static struct event read_event(const struct script *script, const char *word)
{
	struct event event = { .kind = EVENT_TRACE_ON };

	if (word[1] == '+')
		return read_range(script, word);
	if (*word == '!' || *word == '?') {
		event.kind = *word == '!' ? EVENT_EXCEPTION : EVENT_MISSING;
		event.address = LOAD_ADDRESS + read_offset(word + 1);
	} else if (*word == '@') {
		event.kind = EVENT_TIME;
		event.ticks = event.ns = read_time(word + 1);
	} else if (strchr("tkT", *word)) {
		event.kind = EVENT_CONTEXT;
		event.tid = (int32_t)strtol(word + 1, NULL, 10);
		event.el = *word == 'k';
		event.strobed = *word == 'T';
	} else if (!strcmp(word, "gap")) {
		event.kind = EVENT_GAP;
		event.cause = GAP_OVERFLOW;
	} else {
		assert(!strcmp(word, "on"));
	}
	return event;
}

void script_run(struct script *script, const char *words)
{
	CLEANUP(free) char *copy = xstrdup(words);
	char *rest;

	for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		if (!strncmp(word, "cpu", 3)) {
			script->stream = word[3] - '0';
		} else if (*word == '=') {
			add_schedule(script, word);
		} else if (strstr(word, "..")) {
			end_chunk(script, word);
		} else {
			struct event event = read_event(script, word);

			timeline_events(script->timeline, script->stream, &event, 1);
		}
	}
}
