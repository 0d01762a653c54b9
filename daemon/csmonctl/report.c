// SPDX-License-Identifier: MIT
#include <unistd.h>

#include "util/heap.h"
#include "util/parse.h"
#include "analysis/probe-counts.h"
#include "output/screen.h"
#include "output/source/tables-json.h"
#include "output/summary-json.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/input-options.h"
#include "csmonctl/progress.h"
#include "csmonctl/source/reading.h"

#define MAX_THREADS 64

static const char help[] =
	"Usage: csmonctl report INPUT [OPTIONS]\n\n"
	"Decodes a csmon or Arm snapshot, a perf.data file, a copy of /dev/csmon or a\n"
	"bare dump, and prints instructions and calls by stream, thread and function,\n"
	"and the hits of USDT probes.\n\n"
	"  --json          Print JSON, with every function and thread\n"
	"  --top N         Rows in each table of the text (default 20)\n"
	"  --pid N, --tid N, --comm NAME\n"
	"                  Only these processes or threads; each takes a list with commas\n"
	"  --lines         Also list source lines\n"
	"  --inlined       Also list inlined functions\n"
	"  --inclusive     Also count each function with all that it calls\n"
	"  --callers NAME  Also list the lines that call this function\n"
	"  --time          Show each function's time; those four imply it\n"
	"  --interpreter   List the functions of Python's interpreter, unfolded\n"
	"  --decoder NAME  auto, fast or opencsd (default auto)\n"
	"  --symfs DIR     A root file system or build-ID cache with programs and symbols\n"
	"  --image FILE[@ADDRESS]\n"
	"                  Code for a bare dump; an ELF file needs no address\n"
	"  --core NAME     The core that made a bare dump, such as Cortex-M7\n"
	"  --threads N     Decoding threads (default: one for each CPU, at most 8)\n\n"
	"Example: csmonctl report /var/lib/csmon/snapshots/0001-20260101-120000\n";

struct request {
	const char *path, *callee;
	struct input_options input;
	struct selection selection;
	struct pipeline_options pipeline;
	uint64_t top;
	bool json, lines, inlined, inclusive, time;
};

static void parse_options(int argc, char **argv, struct request *request)
{
	static const char *const decoders[] = { "auto", "fast", "opencsd" };
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "top", required_argument, NULL, 'n' },
		{ "decoder", required_argument, NULL, 'd' },
		INPUT_OPTIONS,
		{ "threads", required_argument, NULL, 't' },
		{ "lines", no_argument, NULL, 'l' },
		{ "inlined", no_argument, NULL, 'i' },
		{ "inclusive", no_argument, NULL, 'I' },
		{ "callers", required_argument, NULL, 'c' },
		{ "time", no_argument, NULL, 'T' },
		{ "interpreter", no_argument, NULL, 'y' },
		SELECT_OPTIONS,
		{ NULL },
	};
	uint64_t threads = 1;
	cpu_set_t cpus;
	int option;

	if (!sched_getaffinity(0, sizeof(cpus), &cpus))
		threads = MIN(CPU_COUNT(&cpus), 8);
	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'j')
			request->json = true;
		else if (option == 'n')
			check_option("--top", parse_bounded(optarg, 1, INT32_MAX, &request->top));
		else if (option == 'd')
			request->pipeline.decoder = check_option(
				"--decoder", parse_choice(optarg, decoders, ARRAY_SIZE(decoders)));
		else if (input_option(option, &request->input))
			continue;
		else if (option == 'l')
			request->lines = true;
		else if (option == 'i')
			request->inlined = true;
		else if (option == 'I')
			request->inclusive = true;
		else if (option == 'c')
			request->callee = optarg;
		else if (option == 'T')
			request->time = true;
		else if (option == 'y')
			request->pipeline.interpreter = true;
		else if (!select_option(option, &request->selection))
			check_option("--threads", parse_bounded(optarg, 1, MAX_THREADS, &threads));
	}
	request->pipeline.threads = threads;
	request->pipeline.selection = selected(&request->selection);
	request->path = sole_argument(argc, argv, "INPUT");
}

/* The analyses behind the further tables.  One that is not used has no ->ops. */
struct tables {
	struct code_counts code;
	struct call_sums calls;
	struct source_rows lines;
	struct probe_counts probes;
};

static void add_tables(const struct request *request, const struct input *input,
		       struct pipeline *pipeline, struct tables *tables)
{
	bool by_source = request->lines || request->inlined, timed = input_has_clock(input);

	probe_counts_init(&tables->probes);
	pipeline_add(pipeline, &tables->probes.analysis);
	if (by_source) {
		code_counts_init(&tables->code, timed ? COUNT_TIME : 0);
		pipeline_add(pipeline, &tables->code.analysis);
	}
	if (request->inclusive || request->callee || (timed && (by_source || request->time))) {
		call_sums_init(&tables->calls, request->callee);
		pipeline_add(pipeline, &tables->calls.analysis);
	}
}

static int add_callers(const struct request *request, const struct call_sums *calls,
		       struct quality *quality, json_t *to)
{
	CLEANUP(free) char *name = text_printable(request->callee);

	json_set_text(to, "callee", name);
	json_object_set_new(to, "callers", callers_json(calls));
	if (!calls->found_callee)
		return fail(ENOENT,
			    "no file that ran has a function \"%s\"; --inlined shows those that "
			    "were inlined, and --symfs DIR can supply the names of a stripped file",
			    name);
	if (!calls->nr_sites)
		quality_warn(quality, "the trace holds no call of %s", name);
	return 0;
}

static json_t *probes_json(const struct probe_counts *probes)
{
	size_t count;
	CLEANUP(free) struct probe_count *rows = probe_counts_list(probes, &count);
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		json_t *row = json_object();

		json_set_text(row, "name", rows[i].name);
		json_set_text(row, "object", rows[i].object);
		json_set_count(row, "hits", rows[i].hits);
		json_set_count(row, "estimated_hits", estimate_of(rows[i].hits, rows[i].unseen));
		json_set_count(row, "sites", rows[i].sites);
		json_array_append_new(list, row);
	}
	return list;
}

/* Adds them to @summary and to @extra, even if it fails. */
static int fill_tables(const struct request *request, struct tables *tables,
		       struct summary *summary, struct quality *quality, json_t *extra)
{
	if (tables->calls.analysis.ops)
		call_sums_apply(&tables->calls, summary);
	summary->has_inclusive = request->inclusive;
	if (request->time && !summary->has_time)
		quality_warn(quality, "the trace has no usable timestamps, so no time is shown");
	if (request->lines)
		tables->lines = sum_lines(&tables->code);
	if (request->lines && !request->json)
		json_object_set_new(
			extra, "lines",
			lines_json(&tables->lines, tables->code.has_time, request->top));
	if (request->inlined)
		json_object_set_new(extra, "inlined",
				    inlined_json(&tables->code, request->inclusive));
	warn_of_missing_lines(&tables->code, quality);
	return request->callee ? add_callers(request, &tables->calls, quality, extra) : 0;
}

static void print_result(const struct request *request, const struct summary *summary,
			 const struct trigger *trigger, const struct tables *tables, json_t *extra)
{
	CLEANUP(json_decref) json_t *json = NULL;
	CLEANUP(free) char *selection = NULL;

	if (request->pipeline.selection) {
		selection = selection_text(request->pipeline.selection);
		json_set_text(extra, "selection", selection);
	}
	if (trigger && trigger->kind)
		json_object_set_new(extra, "trigger", trigger_json(trigger));
	if (request->json) {
		summary_json_open(stdout, summary, extra);
		if (request->lines) {
			fputs(", \"lines\": ", stdout);
			lines_json_print(stdout, &tables->lines, tables->code.has_time);
		}
		puts("}");
	} else if (summary->quality->totals.bytes.captured) {
		json = summary_json_top(summary, request->inclusive ? SIZE_MAX : request->top);
		json_object_update(json, extra);
		screen_report(stdout, json, request->top);
	}
}

int report_main(int argc, char **argv)
{
	static char buffer[64 * KIB];
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(summary_clear) struct summary summary = { 0 };
	CLEANUP(free) char *empty = NULL;
	CLEANUP(json_decref) json_t *extra = json_object();
	struct request request = { .top = 20 };
	struct tables tables = { 0 };
	int err;

	parse_options(argc, argv, &request);
	heap_use_huge_pages();
	if (request.json)
		setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	profile->only_opencsd = request.pipeline.decoder == DECODER_OPENCSD;
	profile->selection = request.pipeline.selection;
	pipeline_add(pipeline, &profile->analysis);
	err = input_open_with(request.path, &request.input, &input);
	if (!err)
		add_tables(&request, input, pipeline, &tables);
	err = err ?: analyse_with_progress(input, pipeline, &request.pipeline);
	if (err)
		quality_incomplete(pipeline_quality(pipeline), "%s", failure());

	summary_init(&summary, profile, pipeline_quality(pipeline), SIZE_MAX, 0);
	if (!err && !input->lists_only)
		empty = input_why_empty(input, &summary, request.pipeline.selection);
	if (empty)
		err = fail(ENODATA, "nothing was decoded from %s: %s", request.path, empty);
	err = err ?: fill_tables(&request, &tables, &summary, pipeline_quality(pipeline), extra);
	probe_counts_warn(&tables.probes, pipeline_quality(pipeline));
	json_object_set_new(extra, "probes", probes_json(&tables.probes));
	print_result(&request, &summary, input ? &input->trigger : NULL, &tables, extra);
	/* Freeing every name and page of a large program would take a fiftieth of the time. */
	exit(finish(err));
}
