// SPDX-License-Identifier: MIT
#include "csmonctl/source/reading.h"

#include "util/log.h"
#include "decode/etm4/packet.h"
#include "csmonctl/input-options.h"
#include "csmonctl/progress.h"

bool input_has_clock(const struct input *input)
{
	const struct trace_config *config = &input->config;

	for (size_t i = 0; config->clock_error_ns && i < config->nr_streams; i++) {
		const struct trace_stream *stream = &config->streams[i];
		struct etm_config etm_config;

		if (stream->protocol != PROTOCOL_ETMV4 && stream->protocol != PROTOCOL_ETE)
			return true;
		etm_config_init(&etm_config, stream);
		if (etm_config.timestamps)
			return true;
	}
	return false;
}

int reading_run(struct reading *reading, const char *path, const char *symfs,
		const struct selection *selection, unsigned int what)
{
	CLEANUP(free) char *empty = NULL;
	int err = input_open(path, symfs, &reading->input);

	if (err)
		return err;
	reading->profile = profile_new(false);
	reading->profile->selection = selection;
	reading->pipeline = pipeline_new();
	reading->quality = pipeline_quality(reading->pipeline);
	code_counts_init(&reading->counts,
			 input_has_clock(reading->input) ? what : what & ~COUNT_TIME);
	pipeline_add(reading->pipeline, &reading->profile->analysis);
	pipeline_add(reading->pipeline, &reading->counts.analysis);
	err = analyse_with_progress(reading->input, reading->pipeline,
				    &(struct pipeline_options){ .selection = selection });
	if (err)
		return err;
	summary_init(&reading->summary, reading->profile, reading->quality, SIZE_MAX, 0);
	if (reading->quality->totals.instructions)
		return 0;
	empty = input_why_empty(reading->input, &reading->summary, selection);
	return fail(ENODATA, "no instruction was decoded from %s: %s", path,
		    empty ?: "it holds only software messages");
}

void cleanup_reading_clear(struct reading *reading)
{
	summary_clear(&reading->summary);
	cleanup_code_counts_clear(&reading->counts);
	pipeline_free(reading->pipeline);
	profile_free(reading->profile);
	cleanup_input_close(&reading->input);
}
