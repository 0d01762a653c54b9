// SPDX-License-Identifier: MIT
#include "trace/config.h"

#include <stdio.h>
#include <string.h>

#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"

const char *const framing_names[FRAMINGS] = { "coresight", "source_data", "dstream_coresight",
					      "tpiu_coresight" };
const char *const protocol_names[PROTOCOLS] = { "ETMv4", "ETE", "ETMv3", "PTM", "STM", "ITM" };
const char *const core_names[CORES] = {
	"ARMv8-A", "ARMv7-A", "ARMv7-R", "ARMv8-R", "ARMv7-M", "ARMv8-M",
};
const char *const tid_field_names[TID_FIELDS] = { "none", "contextid", "vmid", "channel" };
const char *const unit_register_names[UNIT_REGISTERS] = {
	"TRCCONFIGR", "TRCIDR0",  "TRCIDR1",  "TRCIDR2",  "TRCIDR8",	"TRCIDR9",
	"TRCIDR10",   "TRCIDR11", "TRCIDR12", "TRCIDR13", "TRCDEVARCH", "TRCAUTHSTATUS",
	"ETMCR",      "ETMIDR",	  "ETMCCER",  "STMTCSR",  "ITMTCR",
};

/* @to is all zeros. */
static void set_name(char *to, size_t size, const char *name)
{
	CLEANUP(free) char *shown = text_printable(name);
	size_t len = strnlen(shown, size - 1);

	while (len && (shown[len] & 0xc0) == 0x80) /* cut between characters */
		len--;
	memcpy(to, shown, len);
}

int trace_config_add_sink(struct trace_config *config, const char *name, enum framing framing)
{
	struct trace_sink *sink;

	if (config->nr_sinks == LIMIT_SINKS)
		return fail(E2BIG, "more than %d trace buffers", LIMIT_SINKS);
	sink = APPEND(config->sinks, config->nr_sinks);
	set_name(sink->name, sizeof(sink->name), name);
	sink->framing = framing;
	return (int)config->nr_sinks - 1;
}

int trace_config_add_stream(struct trace_config *config, const struct trace_stream *stream)
{
	const struct trace_sink *sink;

	if (config->nr_streams == LIMIT_STREAMS)
		return fail(E2BIG, "more than %d trace streams", LIMIT_STREAMS);
	if (stream->sink >= config->nr_sinks || stream->trace_id > 0x7f)
		return fail(EINVAL, "a trace stream has a wrong buffer or trace ID");
	sink = &config->sinks[stream->sink];
	for (size_t i = 0; i < config->nr_streams; i++) {
		const struct trace_stream *other = &config->streams[i];

		if (other->sink != stream->sink)
			continue;
		if (sink->framing == FRAMING_NONE)
			return fail(EINVAL,
				    "buffer %s has no frames, so it can have only one source",
				    sink->name);
		if (other->trace_id == stream->trace_id)
			return fail(EINVAL, "two sources of buffer %s have trace ID %#x",
				    sink->name, stream->trace_id);
	}
	*APPEND(config->streams, config->nr_streams) = *stream;
	return (int)config->nr_streams - 1;
}

void trace_config_add_interrupt(struct trace_config *config, int32_t number, const char *name)
{
	struct interrupt_name *interrupt;

	if (config->nr_interrupts == MAX_INTERRUPT_NAMES)
		return;
	interrupt = APPEND(config->interrupts, config->nr_interrupts);
	interrupt->number = number;
	set_name(interrupt->name, sizeof(interrupt->name), name);
}

const char *trace_config_interrupt(const struct trace_config *config, int32_t number)
{
	for (size_t i = 0; i < config->nr_interrupts; i++) {
		if (config->interrupts[i].number == number)
			return config->interrupts[i].name;
	}
	return NULL;
}

const struct untraced_cpu *trace_config_untraced(const struct trace_config *config, int cpu)
{
	for (size_t i = 0; i < config->nr_untraced; i++) {
		if (config->untraced[i].cpu == cpu)
			return &config->untraced[i];
	}
	return NULL;
}

void trace_config_add_untraced(struct trace_config *config, int cpu, const char *reason,
			       bool left_out)
{
	struct untraced_cpu *untraced;

	if (cpu < 0 || cpu >= LIMIT_CPUS || trace_config_untraced(config, cpu))
		return;
	untraced = APPEND(config->untraced, config->nr_untraced);
	untraced->cpu = cpu;
	untraced->left_out = left_out;
	set_name(untraced->reason, sizeof(untraced->reason), reason);
}

void trace_config_copy(struct trace_config *to, const struct trace_config *from)
{
	*to = (struct trace_config){ .clock_error_ns = from->clock_error_ns };
	for (size_t i = 0; i < from->nr_sinks; i++)
		*APPEND(to->sinks, to->nr_sinks) = from->sinks[i];
	for (size_t i = 0; i < from->nr_streams; i++)
		*APPEND(to->streams, to->nr_streams) = from->streams[i];
	for (size_t i = 0; i < from->nr_untraced; i++)
		*APPEND(to->untraced, to->nr_untraced) = from->untraced[i];
	for (size_t i = 0; i < from->nr_interrupts; i++)
		*APPEND(to->interrupts, to->nr_interrupts) = from->interrupts[i];
}

static bool stream_equal(const struct trace_stream *a, const struct trace_stream *b)
{
	return a->sink == b->sink && a->trace_id == b->trace_id && a->cpu == b->cpu &&
	       a->protocol == b->protocol && a->core == b->core && a->tid_field == b->tid_field &&
	       a->isolated == b->isolated && a->memory == b->memory &&
	       !memcmp(a->regs, b->regs, sizeof(a->regs));
}

bool trace_config_equal(const struct trace_config *a, const struct trace_config *b)
{
	if (a->nr_sinks != b->nr_sinks || a->nr_streams != b->nr_streams)
		return false;
	for (size_t i = 0; i < a->nr_sinks; i++) {
		if (a->sinks[i].framing != b->sinks[i].framing ||
		    strcmp(a->sinks[i].name, b->sinks[i].name) != 0)
			return false;
	}
	for (size_t i = 0; i < a->nr_streams; i++) {
		if (!stream_equal(&a->streams[i], &b->streams[i]))
			return false;
	}
	return true;
}

void trace_config_clear(struct trace_config *config)
{
	free(config->sinks);
	free(config->streams);
	free(config->interrupts);
	free(config->untraced);
	*config = (struct trace_config){ 0 };
}
