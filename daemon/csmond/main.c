// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "util/heap.h"
#include "util/log.h"
#include "util/parse.h"
#include "util/program.h"
#include "util/text.h"
#include "csmond/service.h"

#define EXIT_USAGE 2

static const char help[] =
	"Usage: csmond [OPTIONS]\n\n"
	"Traces the CPUs with Arm CoreSight, decodes the trace within a budget, publishes\n"
	"statistics every second, and keeps the latest trace for snapshots.\n\n"
	"  --config FILE            Settings (default " DEFAULT_CONFIG ", if there)\n"
	"  --set SECTION.KEY=VALUE  One setting, over the file's; see csmond.conf(5)\n"
	"  --run-dir DIR            Statistics and the socket (default " DEFAULT_RUN_DIR ")\n"
	"  --state-dir DIR          Snapshots (default " DEFAULT_STATE_DIR ")\n"
	"  --replay INPUT           Take the trace from a snapshot or a perf.data file;\n"
	"                           this needs no root and no hardware\n"
	"  --loop                   Replay it again and again\n"
	"  --rate SIZE              Replay this many bytes a second, such as 200M\n"
	"                           (default: as fast as the budget decodes all of it)\n"
	"  --symfs DIR              Programs and symbols for the replay\n"
	"  --version                Print the version\n\n"
	"Example: csmond --replay snapshot --run-dir run --state-dir state\n";

static int parse_option(int option, char **argv, struct options *options)
{
	switch (option) {
	case 'c':
		options->config.path = optarg;
		return 0;
	case 's':
		*APPEND(options->config.settings, options->config.nr_settings) = optarg;
		return 0;
	case 'r':
		options->run_dir = optarg;
		return 0;
	case 'd':
		options->state_dir = optarg;
		return 0;
	case 'p':
		options->replay = optarg;
		return 0;
	case 'l':
		options->loop = true;
		return 0;
	case 't':
		if (parse_size(optarg, &options->rate) || !options->rate)
			return fail(EINVAL, "--rate takes bytes a second, such as 200M, not \"%s\"",
				    optarg);
		return 0;
	case 'y':
		options->symfs = optarg;
		return 0;
	case 'h':
	case 'v':
		fputs(option == 'h' ? help : "csmond " CSMON_VERSION "\n", stdout);
		exit(EXIT_SUCCESS);
	case ':':
		return fail(EINVAL, "%s needs a value", argv[optind - 1]);
	default:
		return fail(EINVAL, "unknown option %s", argv[optind - 1]);
	}
}

static int parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "set", required_argument, NULL, 's' },
		{ "run-dir", required_argument, NULL, 'r' },
		{ "state-dir", required_argument, NULL, 'd' },
		{ "replay", required_argument, NULL, 'p' },
		{ "loop", no_argument, NULL, 'l' },
		{ "rate", required_argument, NULL, 't' },
		{ "symfs", required_argument, NULL, 'y' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ NULL },
	};
	int option, err = 0;

	while (!err && (option = getopt_long(argc, argv, ":h", known, NULL)) != -1)
		err = parse_option(option, argv, options);
	if (!err && optind < argc)
		return fail(EINVAL, "\"%s\" is not an option", argv[optind]);
	if (!err && !options->replay && (options->loop || options->rate || options->symfs))
		return fail(EINVAL, "--loop, --rate and --symfs go with --replay");
	return err;
}

int main(int argc, char **argv)
{
	struct options options = { .run_dir = DEFAULT_RUN_DIR, .state_dir = DEFAULT_STATE_DIR };
	int status = EXIT_SUCCESS;

	abort_when_out_of_memory = true;
	program_setup();
	heap_avoid_huge_pages();
	if (parse_options(argc, argv, &options)) {
		log_error("%s; see `csmond --help`", failure());
		status = EXIT_USAGE;
	} else if (service_run(&options)) {
		CLEANUP(free) char *line = text_printable(failure());

		log_error("%s", line);
		sd_notifyf(0, "STATUS=%s", line);
		status = EXIT_FAILURE;
	}
	free(options.config.settings);
	return status;
}
