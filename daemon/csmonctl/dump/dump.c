// SPDX-License-Identifier: MIT
#include "csmonctl/dump/dump.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "util/parse.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/input-options.h"
#include "csmonctl/source/select.h"

#define MAX_LAST 1000000

static const char help[] =
	"Usage: csmonctl dump INPUT (--packets | --branches | --disasm | --messages)\n"
	"                           [OPTIONS]\n\n"
	"Lists what a stored capture holds. Except with --packets, lines start with the\n"
	"CPU, the thread and the time of the latest timestamp, in seconds.\n\n"
	"  --packets    Each trace packet, with its offset in its stream and its bytes\n"
	"  --branches   Each taken branch and exception, and where trace starts and ends\n"
	"  --disasm     Each instruction\n"
	"  --messages   Only software messages, which the last two show as well\n"
	"  --last N     Only the last N lines, in order of time\n"
	"  --tid N|all  Only this thread (default: all; for a crash, the one that died)\n"
	"  --pid N, --comm NAME\n"
	"               Only these processes, or the threads of this name\n"
	"  --symfs DIR  A root file system or build-ID cache with programs and symbols\n"
	"  --image FILE[@ADDRESS]\n"
	"               Code for a bare dump; an ELF file needs no address\n"
	"  --core NAME  The core that made a bare dump, such as Cortex-M7\n\n"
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

static void parse_options(int argc, char **argv, struct dump *dump, struct input_options *input)
{
	static const struct option options[] = {
		{ "packets", no_argument, NULL, DUMP_PACKETS },
		{ "branches", no_argument, NULL, DUMP_BRANCHES },
		{ "disasm", no_argument, NULL, DUMP_DISASM },
		{ "messages", no_argument, NULL, DUMP_MESSAGES },
		{ "last", required_argument, NULL, 'n' },
		SELECT_OPTIONS,
		INPUT_OPTIONS,
		{ NULL },
	};
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'n')
			dump->last = positive("--last", MAX_LAST);
		else if (option == OPTION_TID && !strcasecmp(optarg, "all"))
			dump->all_threads = true;
		else if (select_option(option, &dump->selection) || input_option(option, input))
			continue;
		else if (dump->mode && (int)dump->mode != option)
			usage_error(
				"give only one of --packets, --branches, --disasm and --messages");
		else
			dump->mode = option;
	}
	if (!dump->mode)
		usage_error("give one of --packets, --branches, --disasm and --messages");
	if (dump->mode == DUMP_PACKETS && selected(&dump->selection))
		usage_error(
			"--pid, --tid and --comm work with --branches and --disasm, not with --packets");
}

static void choose_thread(struct dump *dump)
{
	const struct trigger *trigger = &dump->input->trigger;

	if (dump->all_threads || selected(&dump->selection))
		return;
	if (dump->mode == DUMP_PACKETS || dump->mode == DUMP_MESSAGES || !trigger->kind ||
	    strcmp(trigger->kind, "crash") != 0 || trigger->tid <= 0)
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
	struct input_options options = { 0 };
	int err;

	parse_options(argc, argv, &dump, &options);
	err = input_open_with(sole_argument(argc, argv, "INPUT"), &options, &input);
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
