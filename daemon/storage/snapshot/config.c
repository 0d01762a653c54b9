// SPDX-License-Identifier: MIT
/* The manifest's "buffers", "units", "clock", "interrupts" and "untraced". */
#include "storage/snapshot/internal.h"

#include "util/log.h"
#include "util/parse.h"

static json_t *stream_json(const struct trace_stream *stream)
{
	json_t *registers = json_object(), *entry;

	for (size_t r = 0; r < UNIT_REGISTERS; r++) {
		if (stream->regs[r])
			json_object_set_new(registers, unit_register_names[r],
					    address_json(stream->regs[r]));
	}
	entry = json_pack("{si si si ss ss ss si so}", "buffer", stream->sink, "trace_id",
			  stream->trace_id, "cpu", stream->cpu, "protocol",
			  protocol_names[stream->protocol], "core", core_names[stream->core],
			  "tid_field", tid_field_names[stream->tid_field], "memory", stream->memory,
			  "registers", registers);
	if (stream->isolated)
		json_object_set_new(entry, "isolated", json_true());
	return entry;
}

static json_t *interrupts_json(const struct trace_config *config)
{
	json_t *list = json_array();

	for (size_t i = 0; i < config->nr_interrupts; i++)
		json_array_append_new(list,
				      json_pack("{si ss}", "number", config->interrupts[i].number,
						"name", config->interrupts[i].name));
	return list;
}

static json_t *untraced_json(const struct trace_config *config)
{
	json_t *list = json_array();

	for (const struct untraced_cpu *u = config->untraced;
	     u < config->untraced + config->nr_untraced; u++)
		json_array_append_new(list, json_pack("{si ss sb}", "cpu", u->cpu, "reason",
						      u->reason, "left_out", u->left_out));
	return list;
}

void config_to_json(const struct trace_config *config, json_t *manifest)
{
	json_t *sinks = json_array(), *streams = json_array();

	for (size_t i = 0; i < config->nr_sinks; i++)
		json_array_append_new(sinks,
				      json_pack("{ss ss}", "name", config->sinks[i].name, "framing",
						framing_names[config->sinks[i].framing]));
	for (size_t i = 0; i < config->nr_streams; i++)
		json_array_append_new(streams, stream_json(&config->streams[i]));
	json_object_set_new(manifest, "clock",
			    json_pack("{ss sI}", "name", "CLOCK_MONOTONIC", "error_ns",
				      (json_int_t)config->clock_error_ns));
	json_object_set_new(manifest, "buffers", sinks);
	json_object_set_new(manifest, "units", streams);
	if (config->nr_untraced)
		json_object_set_new(manifest, "untraced", untraced_json(config));
	if (config->nr_interrupts)
		json_object_set_new(manifest, "interrupts", interrupts_json(config));
}

static int read_sink(json_t *entry, struct trace_config *config)
{
	const char *name, *framing;
	int err = unpack(entry, "a buffer", "{ss ss}", "name", &name, "framing", &framing);

	if (err)
		return err;
	err = parse_choice(framing, framing_names, FRAMINGS);
	return err < 0 ? err : trace_config_add_sink(config, name, err);
}

static int read_stream(json_t *entry, struct trace_config *config)
{
	const char *protocol, *core, *tid_field;
	struct trace_stream stream = { 0 };
	json_t *registers;
	int id, choice[3];
	int err = unpack(entry, "a unit", "{si si si ss ss ss si so}", "buffer", &stream.sink,
			 "trace_id", &id, "cpu", &stream.cpu, "protocol", &protocol, "core", &core,
			 "tid_field", &tid_field, "memory", &stream.memory, "registers",
			 &registers);

	if (err)
		return err;
	choice[0] = parse_choice(protocol, protocol_names, PROTOCOLS);
	choice[1] = parse_choice(core, core_names, CORES);
	choice[2] = parse_choice(tid_field, tid_field_names, TID_FIELDS);
	if (choice[0] < 0 || choice[1] < 0 || choice[2] < 0)
		return -EINVAL;
	stream.trace_id = (uint8_t)id;
	stream.protocol = choice[0];
	stream.core = choice[1];
	stream.tid_field = choice[2];
	stream.isolated = json_is_true(json_object_get(entry, "isolated"));
	for (size_t r = 0; r < UNIT_REGISTERS; r++) {
		const char *text = json_get_text(registers, unit_register_names[r]);
		uint64_t value = 0;

		if (*text && address_from_json(text, &value))
			return -EINVAL;
		stream.regs[r] = (uint32_t)value;
	}
	return trace_config_add_stream(config, &stream);
}

static int read_interrupt(json_t *entry, struct trace_config *config)
{
	const char *name;
	int number;
	int err = unpack(entry, "an interrupt", "{si ss}", "number", &number, "name", &name);

	if (!err)
		trace_config_add_interrupt(config, number, name);
	return err;
}

static int read_untraced(json_t *entry, struct trace_config *config)
{
	const char *reason;
	int cpu, left_out;
	int err = unpack(entry, "an untraced CPU", "{si ss sb}", "cpu", &cpu, "reason", &reason,
			 "left_out", &left_out);

	if (!err)
		trace_config_add_untraced(config, cpu, reason, left_out);
	return err;
}

int config_from_json(json_t *manifest, struct trace_config *config)
{
	json_t *sinks, *streams, *interrupts = json_object_get(manifest, "interrupts");
	json_t *untraced = json_object_get(manifest, "untraced");
	json_int_t error_ns;
	int err = unpack(manifest, "the layout", "{s{sI} so so}", "clock", "error_ns", &error_ns,
			 "buffers", &sinks, "units", &streams);

	if (err)
		return err;
	config->clock_error_ns = error_ns;
	for (size_t i = 0; err >= 0 && i < json_array_size(sinks); i++)
		err = read_sink(json_array_get(sinks, i), config);
	for (size_t i = 0; err >= 0 && i < json_array_size(streams); i++)
		err = read_stream(json_array_get(streams, i), config);
	for (size_t i = 0; err >= 0 && i < json_array_size(interrupts); i++)
		err = read_interrupt(json_array_get(interrupts, i), config);
	for (size_t i = 0; err >= 0 && i < json_array_size(untraced); i++)
		err = read_untraced(json_array_get(untraced, i), config);
	return MIN(err, 0);
}
