// SPDX-License-Identifier: MIT
#include "output/backtrace.h"

#include <string.h>

#include "csmonctl/csmonctl.h"
#include "csmonctl/progress.h"
#include "csmonctl/source/select.h"

static const char help[] =
	"Usage: csmonctl backtrace SNAPSHOT [OPTIONS]\n\n"
	"Prints each thread's stack where its trace ends, with source lines and inlined\n"
	"functions, and what the thread was waiting in. After a crash it shows that\n"
	"process, with the signal and the faulting address.\n\n"
	"  --tid LIST, --pid LIST, --comm LIST\n"
	"               Only these threads (default: the trigger's process, or all)\n"
	"  --json       Print JSON, with whole names and paths\n"
	"  --interpreter\n"
	"               Show the frames of Python's interpreter\n"
	"  --symfs DIR  A root file system or build-ID cache with programs and symbols\n\n"
	"Example: csmonctl backtrace /var/lib/csmon/snapshots/0001-*-auto-crash-all\n";

struct request {
	const char *path, *symfs;
	struct selection selection;
	struct pipeline_options pipeline;
	bool json;
};

static void parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		SELECT_OPTIONS,
		{ "json", no_argument, NULL, 'j' },
		{ "symfs", required_argument, NULL, 's' },
		{ "interpreter", no_argument, NULL, 'y' },
		{ NULL },
	};
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'j')
			request->json = true;
		else if (option == 'y')
			request->pipeline.interpreter = true;
		else if (!select_option(option, &request->selection))
			request->symfs = optarg;
	}
	request->path = sole_argument(argc, argv, "SNAPSHOT");
}

static struct backtrace *backtrace_for(const struct request *request, const struct trigger *trigger)
{
	bool crash = trigger->kind && !strcmp(trigger->kind, "crash");

	return backtrace_new(&(struct backtrace_options){
		.selection = &request->selection,
		.tid = trigger->tid,
		.crash_ns = crash ? trigger->end_ns : 0,
		.signal = trigger->signal,
	});
}

static int fail_as_empty(const struct request *request)
{
	CLEANUP(free) char *asked = selection_text(&request->selection);

	if (selection_is_empty(&request->selection))
		return fail(ENODATA, "%s has no thread's stack; `csmonctl report` says why",
			    request->path);
	return fail(ENODATA, "%s has no thread that matches %s; `csmonctl report` lists them",
		    request->path, asked);
}

static void print_result(const struct request *request, const struct backtrace *backtrace,
			 const struct trigger *trigger, struct quality *quality)
{
	CLEANUP(json_decref) json_t *json = backtrace_json(backtrace, trigger, quality);

	if (request->json) {
		json_dumpf(json, stdout, JSON_STYLE);
		putchar('\n');
		return;
	}
	backtrace_print(stdout, json);
	fflush(stdout);
	quality_log_warnings(quality);
}

int backtrace_main(int argc, char **argv)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(backtrace_free) struct backtrace *backtrace = NULL;
	struct request request = { 0 };
	int err;

	parse_options(argc, argv, &request);
	err = input_open(request.path, request.symfs, &input);
	if (err)
		return finish(err);
	backtrace = backtrace_for(&request, &input->trigger);
	pipeline_add(pipeline, &backtrace->analysis);
	err = analyse_with_progress(input, pipeline, &request.pipeline);
	if (err) {
		CLEANUP(free) char *why = xstrdup(failure());

		print_result(&request, backtrace, &input->trigger, pipeline_quality(pipeline));
		return finish(fail(-err, "%s", why));
	}
	if (!backtrace->nr_threads)
		return finish(fail_as_empty(&request));
	print_result(&request, backtrace, &input->trigger, pipeline_quality(pipeline));
	return finish(0);
}
