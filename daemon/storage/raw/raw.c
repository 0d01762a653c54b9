// SPDX-License-Identifier: MIT
/* Reads a bare dump of an ETB, ETF, ETR, TRBE or trace port.  All else is guessed from its bytes. */
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "decode/frames.h"
#include "decode/notice.h"
#include "storage/raw/images.h"
#include "storage/raw/survey.h"
#include "storage/readers.h"

#define MEMORY 1
/* The least score of a layout at which a file is trace at all. */
#define LEAST_SCORE 0.1
/* Other files, read as frames, have more. */
#define PLAUSIBLE_IDS 8
/* So much is decoded to find the settings that only the code can show. */
#define TRIAL_BYTES (4 * MIB)

#define NOT_KNOWN "%s is not a snapshot directory, a perf.data file or a copy of /dev/csmon"

static bool is_source(const struct stored_buffer *buffer, const struct survey *survey,
		      unsigned int id)
{
	return survey->ids[id].bytes && (buffer->framing == FRAMING_NONE || id < FIRST_RESERVED_ID);
}

static int refuse(const struct input *input, const struct stored_buffer *buffer)
{
	CLEANUP(survey_free) struct survey *survey = NULL;
	uint64_t ids[TRACE_IDS / 64] = { 0 }, bytes = 0;
	CLEANUP(free) char *list = NULL;
	unsigned int count = 0;
	int err = survey_read(buffer, LIMIT_LAYOUT_SEARCH, &survey);

	if (err)
		return err;
	for (unsigned int id = 0; id < TRACE_IDS; id++) {
		if (!is_source(buffer, survey, id))
			continue;
		id_set_add(ids, id);
		bytes += survey->ids[id].bytes;
		count++;
	}
	if (!count && survey->unnamed < FRAME_SIZE && buffer->size >= FRAME_SIZE)
		return fail(ENODATA,
			    "%s holds no trace, only %s of padding: nothing reached the sink; "
			    "`csmonctl doctor` finds where the path breaks",
			    input->path, text_bytes(buffer->size).s);
	if (!count || count > PLAUSIBLE_IDS)
		return fail(EINVAL,
			    NOT_KNOWN ", and has no sync point as a dump of a sink would; if it is "
				      "one, capture for longer, or run `csmonctl doctor`",
			    input->path);
	list = trace_ids_text(ids);
	return fail(ENODATA,
		    NOT_KNOWN ". As a dump of a sink, it has %s of trace with ID %s, but no sync "
			      "point to start from: capture for longer, or run `csmonctl doctor`",
		    input->path, text_bytes(bytes).s, list);
}

static void guess_stream(struct input *input, const struct queue *sample, enum family family,
			 struct trace_stream *stream)
{
	const char *core = input->options->core;
	struct core_model model;

	if (!guess_unit(sample, family, core && !core_parse(core, &model) ? &model : NULL, stream))
		quality_incomplete(
			&input->quality,
			"the bytes of %s trace do not show all of its settings, so counts "
			"may be wrong; an Arm snapshot can give the registers",
			stream->regs[TRCIDR8] ? "speculative" : protocol_names[stream->protocol]);
}

/*
 * An ID with no sync point is taken to be of the same kind as the first that has one.  Many such
 * IDs are noise, which the decoder then skips with a warning.
 */
static int add_streams(struct input *input, const struct stored_buffer *buffer,
		       const struct survey *survey, uint64_t *unsynced_ids)
{
	struct trace_stream units[TRACE_IDS], *usual = NULL;
	int err = 0, nr_unsynced = 0;

	for (unsigned int id = 0; id < TRACE_IDS; id++) {
		const struct queue *sample = &survey->ids[id].sample;
		enum family family = guess_likeness(sample).family;

		units[id] = (struct trace_stream){ .trace_id = id, .cpu = -1, .memory = MEMORY };
		if (!is_source(buffer, survey, id))
			continue;
		if (family == FAMILY_NONE) {
			id_set_add(unsynced_ids, id);
			nr_unsynced++;
			continue;
		}
		guess_stream(input, sample, family, &units[id]);
		usual = usual ?: &units[id];
	}
	if (!usual)
		return refuse(input, buffer);
	for (unsigned int id = 0; err >= 0 && id < TRACE_IDS; id++) {
		bool unsynced = id_set_has(unsynced_ids, id);
		struct trace_stream stream = unsynced ? *usual : units[id];

		stream.trace_id = id;
		if (is_source(buffer, survey, id) && (!unsynced || nr_unsynced <= PLAUSIBLE_IDS))
			err = trace_config_add_stream(&input->config, &stream);
	}
	return MIN(err, 0);
}

static int push_start(struct input *input, struct pipeline *pipeline)
{
	for (uint64_t done = 0; done < TRIAL_BYTES;) {
		struct record record;
		int got = input_read(input, &record);

		if (got <= 0)
			return got;
		pipeline_push(pipeline, &record);
		done += record.chunk->len;
		record_put(&record);
	}
	return 0;
}

/* How often the start of the trace does not fit the code, under this variant of the settings. */
static int count_misfits(struct input *input, unsigned int variant, uint64_t *misfits)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	struct trace_config config;
	int err;

	trace_config_copy(&config, &input->config);
	for (size_t i = 0; i < config.nr_streams; i++)
		guess_vary(&config.streams[i], variant);
	err = pipeline_start(pipeline, &config, input->spaces, &(struct pipeline_options){ 0 });
	trace_config_clear(&config);
	err = err ?: push_start(input, pipeline);
	pipeline_finish(pipeline);
	*misfits = pipeline_quality(pipeline)->totals.gaps[GAP_BAD_TRACE];
	return err ?: input_rewind(input);
}

/* A variant must mend most misfits, since with the wrong image any may have fewer by chance. */
static int choose_variant(struct input *input)
{
	unsigned int best = 0;
	uint64_t plain, fewest, misfits;
	int err = count_misfits(input, 0, &plain);

	fewest = plain;
	for (unsigned int variant = 1; !err && fewest && variant < GUESS_VARIANTS; variant++) {
		err = count_misfits(input, variant, &misfits);
		if (!err && 2 * misfits < plain && misfits < fewest) {
			fewest = misfits;
			best = variant;
		}
	}
	for (size_t i = 0; i < input->config.nr_streams; i++)
		guess_vary(&input->config.streams[i], best);
	return err;
}

static bool same_unit(const struct trace_stream *a, const struct trace_stream *b)
{
	return a->protocol == b->protocol && a->core == b->core &&
	       !memcmp(a->regs, b->regs, sizeof(a->regs));
}

static bool is_assumed(const struct trace_stream *unit, enum unit_register reg)
{
	return unit->regs[reg] || (reg == TRCIDR8 && unit->protocol <= PROTOCOL_ETE);
}

/* Of the stream with this index, and of those after it that are alike. */
static void tell_unit(struct input *input, const struct survey *survey, size_t first, bool *told)
{
	const struct trace_config *config = &input->config;
	const struct trace_stream *unit = &config->streams[first];
	CLEANUP(free) char *text = NULL;
	const char *before = " with ID";
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		out_of_memory();
	fprintf(out, "a bare dump has no registers, so its trace");
	for (size_t i = first; unit->trace_id && i < config->nr_streams; i++) {
		uint8_t id = config->streams[i].trace_id;

		if (!same_unit(unit, &config->streams[i]))
			continue;
		fprintf(out, "%s 0x%02x (%s)", before, id, text_bytes(survey->ids[id].bytes).s);
		before = ",";
		told[i] = true;
	}
	fprintf(out, " is assumed to be %s", protocol_names[unit->protocol]);
	if (unit->protocol <= PROTOCOL_PTM)
		fprintf(out, " of an %s core", core_names[unit->core]);
	before = ", with";
	for (enum unit_register reg = 0; reg < UNIT_REGISTERS; reg++) {
		if (!is_assumed(unit, reg))
			continue;
		fprintf(out, "%s %s=0x%" PRIx32, before, unit_register_names[reg], unit->regs[reg]);
		before = "";
	}
	fclose(out);
	quality_warn(&input->quality, "%s", text);
}

static void tell_assumptions(struct input *input, const struct layout *layout,
			     const struct survey *survey, const uint64_t *unsynced_ids)
{
	static const char *const framings[FRAMINGS] = {
		[FRAMING_NONE] = "has no frames, so it is read as one unit's trace, as from a TRBE",
		[FRAMING_DSTREAM] = "is read as a DSTREAM's capture of a trace port",
		[FRAMING_PORT] = "has sync words, so it is read as a capture of a trace port",
	};
	bool told[TRACE_IDS] = { false };

	if (framings[layout->framing])
		quality_warn(&input->quality, "the dump %s", framings[layout->framing]);
	else if (layout->start)
		quality_warn(&input->quality, "the dump's first whole frame is at byte %" PRIu64,
			     layout->start);
	for (size_t i = 0; i < input->config.nr_streams; i++) {
		if (!told[i])
			tell_unit(input, survey, i, told);
	}
	notice_never_synced(unsynced_ids, &input->quality);
}

static int add_code(struct input *input)
{
	bool traces_code = false;

	input->code_advice = "--image FILE[@ADDRESS] gives the code that ran";
	if (input->options->nr_images)
		return given_images_map(input, MEMORY) ?: choose_variant(input);
	for (size_t i = 0; i < input->config.nr_streams; i++)
		traces_code |= input->config.streams[i].protocol <= PROTOCOL_PTM;
	input->lists_only = traces_code;
	if (traces_code)
		quality_warn(&input->quality,
			     "a bare dump holds no code: `csmonctl dump --packets` lists its "
			     "packets, and with --image FILE[@ADDRESS] it decodes");
	return 0;
}

int raw_dump_open(struct input *input)
{
	CLEANUP(stored_buffer_clear) struct stored_buffer buffer = { 0 };
	CLEANUP(survey_free) struct survey *survey = NULL;
	uint64_t unsynced_ids[TRACE_IDS / 64] = { 0 };
	struct layout layout;
	int err = stored_buffer_add_file(&buffer, input->path);

	err = err ?: stored_buffer_find_fill(&buffer);
	err = err ?: layout_find(&buffer, FRAMING_FRAMES, &layout);
	if (err)
		return err;
	stored_buffer_set_layout(&buffer, layout.framing, layout.start);
	if (layout.score < LEAST_SCORE)
		return refuse(input, &buffer);
	err = survey_read(&buffer, UINT64_MAX, &survey);
	if (err)
		return err;
	err = stored_buffer_attach(&buffer, input, basename(input->path));
	if (err < 0)
		return err;
	err = add_streams(input, &buffer, survey, unsynced_ids) ?: add_code(input);
	if (!err)
		tell_assumptions(input, &layout, survey, unsynced_ids);
	return err;
}
