// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/program.h"
#include "csmonctl/csmonctl.h"

#define MAX_OPTIONS 40

enum { OPTION_HELP = 0x10000, OPTION_VERSION, OPTION_RUN_DIR };

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "stats", stats_main, "Print the service's statistics" },
	{ "top", top_main, "Show them full-screen, as they change" },
	{ "snapshot", snapshot_main, "Save the latest trace" },
	{ "events", events_main, "Print each slow call, crash, snapshot and fault as it happens" },
	{ "reload", reload_main, "Have the service read its configuration again" },
	{ "setup", setup_main, "Add a boot entry that describes a Jetson's trace hardware" },
	{ "doctor", doctor_main, "Test each stage of tracing, and name the first that fails" },
	{ "record", record_main, "Trace the whole run of a command" },
	{ "watch", watch_main, "Time a function's calls, and save the trace of slow ones" },
	{ "explain", explain_main, "Say why a call or cycle in a snapshot was slow" },
	{ "backtrace", backtrace_main, "Print each thread's stack after a crash, or in a hang" },
	{ "report", report_main, "Print the statistics of a stored capture" },
	{ "annotate", annotate_main, "Print a function's source and instructions, with counts" },
	{ "diff", diff_main, "Compare two stored captures by function" },
	{ "dump", dump_main, "List the packets, branches or instructions of a stored capture" },
	{ "export", export_main, "Convert a stored capture for viewers and compilers" },
};

const char *run_dir = DEFAULT_RUN_DIR;
static const char *command_name = "";

void usage_error(const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	log_error("%s; see `csmonctl %s%s--help`", line, command_name, *command_name ? " " : "");
	exit(EXIT_USAGE);
}

int check_option(const char *option, int err)
{
	if (err < 0)
		usage_error("%s: %s", option, failure());
	return err;
}

void no_arguments(int argc, char **argv)
{
	if (optind < argc)
		usage_error("\"%s\" is one argument too many", argv[optind]);
}

const char *sole_argument(int argc, char **argv, const char *what)
{
	if (optind == argc)
		usage_error("%s is missing", what);
	optind++;
	no_arguments(argc, argv);
	return argv[optind - 1];
}

int finish(int err)
{
	if ((fflush(stdout) || ferror(stdout)) && err >= 0)
		err = fail_errno("cannot write the output: %m");
	if (err < 0)
		log_error("%s", failure());
	return err < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int next_option(int argc, char **argv, const char *short_options, const struct option *options,
		const char *help)
{
	struct option all[MAX_OPTIONS] = {
		{ "help", no_argument, NULL, OPTION_HELP },
		{ "version", no_argument, NULL, OPTION_VERSION },
		{ "run-dir", required_argument, NULL, OPTION_RUN_DIR },
	};
	bool in_order = *short_options == '+';
	CLEANUP(free)
	char *shorts = xasprintf("%s:h%s", in_order ? "+" : "", short_options + in_order);
	int option, index = 0;

	for (size_t i = 3; options && options->name && i + 1 < MAX_OPTIONS; i++)
		all[i] = *options++;
	while ((option = getopt_long(argc, argv, shorts, all, &index)) == OPTION_RUN_DIR)
		run_dir = optarg;
	if (all[index].has_arg == optional_argument && option == all[index].val && !optarg &&
	    optind < argc && *argv[optind] != '-')
		optarg = argv[optind++];
	if (option == ':')
		usage_error("%s needs a value", argv[optind - 1]);
	if (option == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0)
		usage_error("unknown option -%c", optopt);
	if (option == '?')
		usage_error("unknown option %s", argv[optind - 1]);
	if (option != 'h' && option != OPTION_HELP && option != OPTION_VERSION)
		return option;
	fputs(option == OPTION_VERSION ? "csmonctl " CSMON_VERSION "\n" : help, stdout);
	exit(finish(0));
}

static char *main_help(void)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	fputs("Usage: csmonctl [--run-dir DIR] COMMAND [OPTIONS]\n\n"
	      "Talks to the CoreSight tracing service, csmond, and reads stored captures.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
	fputs("\n  --run-dir DIR  The service's run directory (default " DEFAULT_RUN_DIR ")\n"
	      "  --version      Print the version\n\n"
	      "`csmonctl COMMAND --help` describes one command. The exit status is 0 on\n"
	      "success, 1 on failure and 2 on wrong usage.\n\n"
	      "Example: csmonctl report \"$(csmonctl snapshot)\"\n",
	      out);
	fclose(out);
	return text;
}

int main(int argc, char **argv)
{
	CLEANUP(free) char *help = main_help();
	const char *name;

	next_option(argc, argv, "+", NULL, help);
	if (optind == argc) {
		fputs(help, stderr);
		return EXIT_USAGE;
	}
	name = argv[optind];
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(name, commands[i].name)) {
			int first = optind;

			command_name = name;
			optind = 0;
			program_setup();
			return commands[i].main(argc - first, argv + first);
		}
	}
	usage_error("unknown command \"%s\"", name);
}
