// SPDX-License-Identifier: MIT
#include "output/export.h"

#include <unistd.h>

#include "util/heap.h"
#include "util/parse.h"
#include "analysis/summary.h"
#include "storage/perf/write.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/export-file.h"
#include "csmonctl/input-options.h"
#include "csmonctl/progress.h"
#include "csmonctl/source/select.h"

static const char help[] =
	"Usage: csmonctl export INPUT --format NAME -o FILE [OPTIONS]\n\n"
	"Converts a snapshot, a perf.data file or a bare dump for other tools.\n\n"
	"  --format NAME      perfetto      A call timeline for each thread\n"
	"                     pprof         Call paths, for pprof\n"
	"                     folded        Call paths, for flame graphs\n"
	"                     perf-data     The raw trace, for perf\n"
	"                     autofdo       Branch counts, for create_gcov and GCC\n"
	"                     llvm-profgen  Branch counts, for llvm-profgen and Clang\n"
	"                     bolt          Branch counts, for perf2bolt --pa\n"
	"                     lcov          Line, function and object-branch coverage\n"
	"  -o, --output FILE  The file to write or replace; - for standard output\n"
	"  --object FILE      The program or library whose branches are counted, by name,\n"
	"                     path or build ID (default: the program that ran most; for\n"
	"                     lcov, all but the system's libraries)\n"
	"  --pid N, --tid N, --comm NAME\n"
	"                     Only these processes or threads; each takes a list\n"
	"  --inlined          Show inlined functions in perfetto, as pprof and folded do\n"
	"  --lines            Show source lines in folded, as pprof does\n"
	"  --no-source        Show neither, which is faster\n"
	"  --interpreter      Show the frames of Python's interpreter\n"
	"  --symfs DIR        A root file system or build-ID cache with programs and\n"
	"                     symbols\n"
	"  --image FILE[@ADDRESS]\n"
	"                     Code for a bare dump; an ELF file needs no address\n"
	"  --core NAME        The core that made a bare dump, such as Cortex-M7\n\n"
	"Example: csmonctl export \"$(csmonctl snapshot)\" --format perfetto -o now.pftrace\n";

enum format { PERFETTO, PPROF, PERF_DATA, FOLDED, AUTOFDO, LLVM_PROFGEN, BOLT, LCOV, FORMATS };

static const char *const format_names[FORMATS] = {
	"perfetto", "pprof", "perf-data", "folded", "autofdo", "llvm-profgen", "bolt", "lcov",
};

static int export_perf_data(struct export_job *job)
{
	if (fseek(job->out, 0, SEEK_CUR))
		return fail(ESPIPE, "perf-data cannot be written to a pipe; give -o a file");
	return perf_data_export(job->input, job->out);
}

static int (*const writers[FORMATS])(struct export_job *job) = {
	export_perfetto, export_pprof,	      export_perf_data, export_folded,
	export_autofdo,	 export_llvm_profgen, export_bolt,	export_lcov,
};

struct request {
	const char *path, *output, *object;
	struct input_options input;
	enum format format;
	struct selection selection;
	bool inlined, lines, no_source, interpreter;
};

static void check_request(const struct request *request)
{
	bool has_paths = request->format == PPROF || request->format == FOLDED;

	if (request->format == FORMATS)
		usage_error("--format NAME is missing");
	if (!request->output || !*request->output)
		usage_error("-o FILE is missing");
	if (request->object && request->format < AUTOFDO)
		usage_error("--object is only for autofdo, llvm-profgen, bolt and lcov");
	if (selected(&request->selection) && request->format == PERF_DATA)
		usage_error("perf-data holds the trace of all threads; perf has --pid, --tid and "
			    "--comms of its own");
	if (request->lines && !has_paths)
		usage_error("--lines is only for pprof and folded");
	if ((request->inlined || request->no_source) && !has_paths && request->format != PERFETTO)
		usage_error("%s is only for perfetto, pprof and folded",
			    request->inlined ? "--inlined" : "--no-source");
	if (request->interpreter && !has_paths && request->format != PERFETTO)
		usage_error("--interpreter is only for perfetto, pprof and folded");
	if (request->no_source && (request->inlined || request->lines))
		usage_error("--no-source rules out --inlined and --lines");
}

static enum calltree_detail detail_of(const struct request *request)
{
	if (request->no_source)
		return CALLTREE_FUNCTIONS;
	if (request->lines || request->format == PPROF)
		return CALLTREE_LINES;
	return request->inlined || request->format == FOLDED ? CALLTREE_INLINED :
							       CALLTREE_FUNCTIONS;
}

static void parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "format", required_argument, NULL, 'f' },
		{ "output", required_argument, NULL, 'o' },
		{ "object", required_argument, NULL, 'b' },
		INPUT_OPTIONS,
		{ "inlined", no_argument, NULL, 'i' },
		{ "lines", no_argument, NULL, 'l' },
		{ "no-source", no_argument, NULL, 'N' },
		{ "interpreter", no_argument, NULL, 'y' },
		SELECT_OPTIONS,
		{ NULL },
	};
	int option;

	while ((option = next_option(argc, argv, "o:", options, help)) != -1) {
		if (option == 'f')
			request->format = check_option("--format",
						       parse_choice(optarg, format_names, FORMATS));
		else if (option == 'o')
			request->output = optarg;
		else if (option == 'b')
			request->object = optarg;
		else if (option == 'i')
			request->inlined = true;
		else if (option == 'l')
			request->lines = true;
		else if (option == 'N')
			request->no_source = true;
		else if (option == 'y')
			request->interpreter = true;
		else if (!select_option(option, &request->selection))
			input_option(option, &request->input);
	}
	request->path = sole_argument(argc, argv, "INPUT");
	check_request(request);
}

/* Finds when the trace begins. */
struct trace_start {
	struct analysis analysis;
	uint64_t ns;
};

static void find_start(struct analysis *analysis, const struct record *record)
{
	struct trace_start *start = container_of(analysis, struct trace_start, analysis);
	const struct chunk *chunk = record_chunk(record);

	if (chunk && chunk->start_ns && (!start->ns || chunk->start_ns < start->ns))
		start->ns = chunk->start_ns;
}

/* A pass that only counts: it shows what the trace lacks, or why it is empty. */
static int check_trace(struct export_job *job, enum format format)
{
	static const struct analysis_ops start_ops = { .record = find_start };
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	const struct quality *quality = pipeline_quality(pipeline);
	const struct totals *totals = &quality->totals;
	struct trace_start start = { .analysis.ops = &start_ops };
	CLEANUP(free) char *empty = NULL;
	int err;

	pipeline_add(pipeline, &profile->analysis);
	pipeline_add(pipeline, &start.analysis);
	err = analyse_with_progress(job->input, pipeline,
				    &(struct pipeline_options){ .selection = job->selection });
	if (err)
		return err;
	export_check(job, quality);

	/* perf may have the programs that are missing here. */
	if (!totals->instructions && !(format == PERF_DATA && totals->missing_image) &&
	    !(format == PERFETTO && totals->messages)) {
		CLEANUP(summary_clear) struct summary summary;

		summary_init(&summary, profile, quality, 1, 0);
		empty = input_why_empty(job->input, &summary, job->selection);
		return fail(
			ENODATA, "there is nothing to export from %s: %s", job->input->path,
			empty ?:
				"it holds only software messages, which `csmonctl dump --messages` and the perfetto format show");
	}
	job->timed = totals->timestamps > 2 * totals->stray_timestamps;
	job->start_ns = start.ns;
	if (!job->timed && totals->messages && totals->instructions && format == PERFETTO) {
		job->slice_size = FRAME_SIZE;
		quality_warn(
			&job->input->quality,
			"with no usable timestamps, messages are in their own order, but their "
			"place among the calls is only roughly that in the sink");
	}
	return 0;
}

static int run(const struct request *request, struct input *input)
{
	struct progress progress;
	struct export_job job = { .input = input,
				  .object = request->object,
				  .selection = selected(&request->selection),
				  .detail = detail_of(request),
				  .interpreter = request->interpreter,
				  .progress = &progress.analysis };
	/* These write as they read, so they must know beforehand what the trace lacks. */
	bool streams = request->format == PERFETTO || request->format == PERF_DATA;
	int err = export_file_open(request->output, request->path, &job.out);

	if (err)
		return err;
	progress_init(&progress, input);
	if (request->format < FOLDED && isatty(fileno(job.out)))
		err = fail(EINVAL, "%s is not text; give -o a file", format_names[request->format]);
	if (!err && streams)
		err = check_trace(&job, request->format);
	err = err ?: writers[request->format](&job);
	if (err == -ENODATA && !streams)
		err = check_trace(&job, request->format) ?: err;
	pipeline_free(job.pipeline);

	quality_log_warnings(&input->quality);
	if (!err && job.incomplete)
		log_warning("%s", job.incomplete);
	free(job.incomplete);
	return export_file_close(job.out, err);
}

int export_main(int argc, char **argv)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct request request = { .format = FORMATS };

	parse_options(argc, argv, &request);
	heap_use_huge_pages();
	return finish(input_open_with(request.path, &request.input, &input) ?:
									      run(&request, input));
}
