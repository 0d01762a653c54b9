// SPDX-License-Identifier: MIT
#include "output/source/diff.h"

#include "util/parse.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/source/reading.h"

static const char help[] =
	"Usage: csmonctl diff OLD NEW [OPTIONS]\n\n"
	"Compares two stored captures by function, largest change first. Functions are\n"
	"matched by name, so the two may be of different builds.\n\n"
	"  --per FUNCTION  Divide each side by its calls of this function\n"
	"  --json          Print JSON, with every function\n"
	"  --top N         Rows of the text (default 20)\n"
	"  --comm NAME     Only the processes or threads of these names\n"
	"  --symfs DIR     A root file system or build-ID cache with programs and symbols\n\n"
	"Example: csmonctl diff monday tuesday --per Motor::step\n";

struct request {
	char **paths;
	const char *symfs, *per;
	struct selection selection;
	uint64_t top;
	bool json;
};

static void parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "per", required_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },
		{ "top", required_argument, NULL, 'n' },
		{ "comm", required_argument, NULL, OPTION_COMM },
		{ "symfs", required_argument, NULL, 's' },
		{ NULL },
	};
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'p')
			request->per = optarg;
		else if (option == 'j')
			request->json = true;
		else if (option == 'n')
			check_option("--top", parse_bounded(optarg, 1, INT32_MAX, &request->top));
		else if (!select_option(option, &request->selection))
			request->symfs = optarg;
	}
	if (optind == argc)
		usage_error("OLD and NEW are missing");
	request->paths = &argv[optind++];
	sole_argument(argc, argv, "NEW");
}

static int compare(const struct request *request, const struct reading *old,
		   const struct reading *new)
{
	CLEANUP(comparison_clear)
	struct comparison comparison = { .sides = { { &old->summary, &old->counts, 1 },
						    { &new->summary, &new->counts, 1 } } };
	CLEANUP(json_decref) json_t *json = NULL;
	int err;

	comparison_match(&comparison);
	err = request->per ? comparison_per(&comparison, request->per) : 0;
	if (err)
		return err;
	comparison_sort(&comparison);
	json = diff_json(&comparison, request->paths, request->per);
	if (request->json) {
		json_dumpf(json, stdout, JSON_STYLE);
		putchar('\n');
	} else {
		screen_diff(stdout, json, request->top);
	}
	return 0;
}

int diff_main(int argc, char **argv)
{
	CLEANUP(reading_clear) struct reading old = { 0 }, new = { 0 };
	struct request request = { .top = 20 };
	const struct selection *selection;
	int err;

	parse_options(argc, argv, &request);
	selection = selected(&request.selection);
	err = reading_run(&old, request.paths[SIDE_OLD], request.symfs, selection, 0);
	err = err ?: reading_run(&new, request.paths[SIDE_NEW], request.symfs, selection, 0);
	return finish(err ?: compare(&request, &old, &new));
}
