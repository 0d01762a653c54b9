// SPDX-License-Identifier: MIT
#include "csmonctl/dump/dump.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "util/parse.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/source/select.h"

#define MAX_LAST 1000000

static const char help[] =
	"Usage: csmonctl dump INPUT (--packets | --branches | --disasm) [OPTIONS]\n\n"
	"Lists what a stored capture holds. Lines of --branches and --disasm start with\n"
	"the CPU, the thread and the time of the latest timestamp, in seconds.\n\n"
	"  --packets    Each trace packet, with its offset in its stream and its bytes\n"
	"  --branches   Each taken branch and exception, and where trace starts and ends\n"
	"  --disasm     Each instruction\n"
	"  --last N     Only the last N lines, in order of time\n"
	"  --tid N|all  Only this thread (default: all; for a crash, the one that died)\n"
	"  --pid N, --comm NAME\n"
	"               Only these processes, or the threads of this name\n"
	"  --symfs DIR  A root file system or build-ID cache with programs and symbols\n\n"
	"Example: csmonctl dump \"$(csmonctl snapshot)\" --branches --last 20\n";

struct text dump_stream_name(const struct trace_config *config, unsigned int number)
{
	const struct trace_stream *stream = &config->streams[number];
	struct text name;

	if (stream->cpu >= 0)
		snprintf(name.s, sizeof(name.s), "cpu%d", stream->cpu);
	else
		snprintf(name.s, sizeof(name.s), "id%#x", stream->trace_id);
	return name;
}

static uint64_t positive(const char *option, uint64_t most)
{
	uint64_t value;

	check_option(option, parse_bounded(optarg, 1, most, &value));
	return value;
}

/* Returns the --symfs directory. */
static const char *parse_options(int argc, char **argv, struct dump *dump)
{
	static const struct option options[] = {
		{ "packets", no_argument, NULL, DUMP_PACKETS },
		{ "branches", no_argument, NULL, DUMP_BRANCHES },
		{ "disasm", no_argument, NULL, DUMP_DISASM },
		{ "last", required_argument, NULL, 'n' },
		SELECT_OPTIONS,
		{ "symfs", required_argument, NULL, 's' },
		{ NULL },
	};
	const char *symfs = NULL;
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'n')
			dump->last = positive("--last", MAX_LAST);
		else if (option == OPTION_TID && !strcasecmp(optarg, "all"))
			dump->all_threads = true;
		else if (select_option(option, &dump->selection))
			continue;
		else if (option == 's')
			symfs = optarg;
		else if (dump->mode && (int)dump->mode != option)
			usage_error("give only one of --packets, --branches and --disasm");
		else
			dump->mode = option;
	}
	if (!dump->mode)
		usage_error("give one of --packets, --branches and --disasm");
	if (dump->mode == DUMP_PACKETS && selected(&dump->selection))
		usage_error(
			"--pid, --tid and --comm work with --branches and --disasm, not with --packets");
	return symfs;
}

static void choose_thread(struct dump *dump)
{
	const struct trigger *trigger = &dump->input->trigger;

	if (dump->all_threads || selected(&dump->selection))
		return;
	if (dump->mode == DUMP_PACKETS || !trigger->kind || strcmp(trigger->kind, "crash") != 0 ||
	    trigger->tid <= 0)
		return;
	dump->selection.threads = (struct task_selector){ .pids = { trigger->tid }, .nr_pids = 1 };
	dump->user_only = true;
	log_info("showing the user code of thread %d, which crashed; --tid all shows everything",
		 trigger->tid);
}

int dump_main(int argc, char **argv)
{
	CLEANUP(input_close) struct input *input = NULL;
	struct dump dump = { 0 };
	const char *symfs = parse_options(argc, argv, &dump);
	int err = input_open(sole_argument(argc, argv, "INPUT"), symfs, &input);

	if (err)
		return finish(err);
	dump.input = input;
	choose_thread(&dump);
	/* Its trace ends on another CPU, at a place that has nothing to do with the crash. */
	if (dump.user_only && input->trigger.untraced) {
		quality_log_warnings(&input->quality);
		log_info("--tid %d shows what it ran earlier, on other CPUs", input->trigger.tid);
		return finish(0);
	}
	return finish(dump.mode == DUMP_PACKETS ? dump_packets(&dump) : dump_flow(&dump));
}
