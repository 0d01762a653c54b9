// SPDX-License-Identifier: MIT
#include "output/explain/explain.h"

#include "util/heap.h"
#include "util/parse.h"
#include "csmonctl/csmonctl.h"

static const char help[] =
	"Usage: csmonctl explain SNAPSHOT [--tid N [--from NS] [--to NS]] [OPTIONS]\n\n"
	"Says where a thread's time went: in which code, and waiting for whom. By default\n"
	"it explains the slow call or cycle for which a watch saved the snapshot, and\n"
	"compares that with the ones before it.\n\n"
	"  --tid N      This thread, during the slow call, or else all of the snapshot\n"
	"  --from NS    From this time, in nanoseconds of CLOCK_MONOTONIC\n"
	"  --to NS      Up to this time\n"
	"  --json       Print JSON, with every cause and whole call paths\n"
	"  --interpreter\n"
	"               Show the frames of Python's interpreter\n"
	"  --symfs DIR  A root file system or build-ID cache with programs and symbols\n\n"
	"Example: csmonctl explain /var/lib/csmon/snapshots/0001-*-auto-watch\n";

struct request {
	const char *path, *symfs;
	struct explain_request explain;
	bool json;
};

static void parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "tid", required_argument, NULL, 't' },
		{ "from", required_argument, NULL, 'f' },
		{ "to", required_argument, NULL, 'u' },
		{ "json", no_argument, NULL, 'j' },
		{ "symfs", required_argument, NULL, 's' },
		{ "interpreter", no_argument, NULL, 'y' },
		{ NULL },
	};
	struct explain_request *explain = &request->explain;
	uint64_t tid = 0;
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 't')
			check_option("--tid", parse_bounded(optarg, 1, INT32_MAX, &tid));
		else if (option == 'f')
			check_option("--from",
				     parse_bounded(optarg, 0, INT64_MAX, &explain->from_ns));
		else if (option == 'u')
			check_option("--to",
				     parse_bounded(optarg, 1, INT64_MAX, &explain->until_ns));
		else if (option == 'j')
			request->json = true;
		else if (option == 'y')
			explain->interpreter = true;
		else
			request->symfs = optarg;
	}
	explain->tid = (int32_t)tid;
	request->path = sole_argument(argc, argv, "SNAPSHOT");
	if (explain->until_ns && explain->until_ns <= explain->from_ns)
		usage_error("--to must be later than --from");
}

int explain_main(int argc, char **argv)
{
	CLEANUP(explanation_clear) struct explanation explanation = { 0 };
	CLEANUP(input_close) struct input *input = NULL;
	struct request request = { 0 };
	int err;

	parse_options(argc, argv, &request);
	heap_use_huge_pages();
	err = input_open(request.path, request.symfs, &input);
	err = err ?: explain_input(input, &request.explain, &explanation);
	if (explanation.nr_causes && request.json) {
		CLEANUP(json_decref) json_t *json = explanation_json(&explanation);

		json_dumpf(json, stdout, JSON_STYLE);
		putchar('\n');
	} else if (explanation.nr_causes) {
		explanation_print(stdout, &explanation);
		fflush(stdout);
		quality_log_warnings(&explanation.quality);
	}
	return finish(err);
}
