// SPDX-License-Identifier: MIT
#include "trace/module-abi.h"

#include <string.h>

#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"

#define MAX_TRACE_ID 0x6f

int module_check_abi(uint32_t abi, const char *what)
{
	if (abi == CSMON_ABI_VERSION)
		return 0;
	return fail(EPROTO, "%s has ABI version %u, and this program has version %d; %s", what, abi,
		    CSMON_ABI_VERSION,
		    abi > CSMON_ABI_VERSION ? "install a newer csmon" :
					      "use the csmon that it came with");
}

int module_layout_size(const struct csmon_layout *head, const char *what, size_t *size)
{
	int err = module_check_abi(head->abi, what);

	if (err)
		return err;
	if (!head->nr_buffers || head->nr_buffers > LIMIT_SINKS || !head->nr_units ||
	    head->nr_units > LIMIT_STREAMS)
		return fail(EINVAL, "%s is damaged: it claims %u buffers and %u trace units", what,
			    head->nr_buffers, head->nr_units);
	*size = sizeof(*head) + head->nr_buffers * sizeof(struct csmon_buffer) +
		head->nr_units * sizeof(struct csmon_unit);
	return 0;
}

static int add_sink(struct trace_config *config, const struct csmon_buffer *buffer)
{
	CLEANUP(free) char *raw = xasprintf("%.*s", (int)sizeof(buffer->name), buffer->name);
	CLEANUP(free) char *name = text_printable(raw);

	return trace_config_add_sink(
		config, name, buffer->flags & CSMON_BUFFER_FRAMED ? FRAMING_FRAMES : FRAMING_NONE);
}

static struct trace_stream stm_stream(const struct csmon_unit *from)
{
	return (struct trace_stream){ .sink = from->buffer,
				      .trace_id = from->trace_id,
				      .cpu = -1,
				      .protocol = PROTOCOL_STM,
				      .tid_field = TID_CHANNEL,
				      .regs[STMTCSR] = from->trcconfigr };
}

static struct trace_stream cpu_stream(const struct csmon_unit *from)
{
	struct trace_stream stream = {
		.sink = from->buffer,
		.trace_id = from->trace_id,
		.cpu = (int)from->cpu,
		.protocol = from->flags & CSMON_UNIT_ETE ? PROTOCOL_ETE : PROTOCOL_ETMV4,
		.core = CORE_V8A,
		.tid_field = from->flags & CSMON_UNIT_TID_IN_VMID ? TID_VMID : TID_CONTEXTID,
		.isolated = from->flags & CSMON_UNIT_ISOLATED,
		.regs = { [TRCCONFIGR] = from->trcconfigr,
			  [TRCDEVARCH] = from->trcdevarch,
			  [TRCAUTHSTATUS] = from->trcauthstatus },
	};

	for (int n = 0; n <= 2; n++)
		stream.regs[TRCIDR0 + n] = from->trcidr[n];
	for (int n = 8; n <= 13; n++)
		stream.regs[TRCIDR8 + n - 8] = from->trcidr[n];
	return stream;
}

static int add_stream(struct trace_config *config, const struct csmon_unit *from)
{
	bool is_stm = from->flags & CSMON_UNIT_STM;
	struct trace_stream stream = is_stm ? stm_stream(from) : cpu_stream(from);

	if ((!is_stm && from->cpu >= LIMIT_CPUS) || !from->trace_id ||
	    from->trace_id > MAX_TRACE_ID)
		return fail(EINVAL, "a trace unit has CPU %u and trace ID %u", from->cpu,
			    from->trace_id);
	return trace_config_add_stream(config, &stream);
}

int module_layout_read(const struct csmon_layout *head, const char *what,
		       struct trace_config *config)
{
	const struct csmon_buffer *buffers = module_layout_buffers(head);
	const struct csmon_unit *units = module_layout_units(head);
	int err = 0;

	for (size_t i = 0; err >= 0 && i < head->nr_buffers; i++)
		err = add_sink(config, &buffers[i]);
	for (size_t i = 0; err >= 0 && i < head->nr_units; i++)
		err = add_stream(config, &units[i]);
	config->clock_error_ns = head->clock_error_ns;
	return err < 0 ? fail(-err, "%s: %s", what, failure()) : 0;
}

void module_chunk_describe(struct chunk *chunk, const struct csmon_chunk *from)
{
	chunk->sink = from->buffer;
	chunk->seq = from->seq;
	chunk->start_ns = from->start_ns;
	chunk->end_ns = from->end_ns;
	chunk->start_ticks = from->start_ticks;
	chunk->end_ticks = from->end_ticks;
	chunk->restart = from->flags & CSMON_CHUNK_RESTART;
	chunk->has_guests = from->flags & CSMON_CHUNK_GUESTS;
	chunk->guests_are_whole = from->flags & CSMON_CHUNK_GUESTS_WHOLE;
	chunk->gaps[GAP_WRAP] = from->gaps[CSMON_GAP_WRAP];
	chunk->gaps[GAP_SWAP] = from->gaps[CSMON_GAP_SWAP];
	chunk->gaps[GAP_RING_FULL] = from->gaps[CSMON_GAP_RING_FULL];
	chunk->gaps[GAP_POWER] = from->gaps[CSMON_GAP_POWER];
	chunk->gaps[GAP_SINK_STOP] = from->gaps[CSMON_GAP_SINK_STOP];
	/* A newer module may know more causes. */
	for (int cause = CSMON_GAP_POWER + 1; cause < CSMON_GAPS; cause++)
		chunk->gaps[GAP_SINK_STOP] += from->gaps[cause];
	chunk->dropped = from->dropped;
	chunk->lost_ns = from->lost_ns;
}

struct chunk *module_chunk_new(const struct csmon_chunk *from, size_t len)
{
	struct chunk *chunk = chunk_new(len);

	module_chunk_describe(chunk, from);
	return chunk;
}
