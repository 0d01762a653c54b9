// SPDX-License-Identifier: MIT
#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "util/parse.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/top/terminal.h"

#define LOOK_MS 200

static const char usage[] =
	"Usage: csmonctl top [--pid N | --comm LIST] [--window TIME]\n\n"
	"Shows the service's health, each CPU's rate and the busiest processes, threads\n"
	"or functions, as they change. ~ marks an estimate. NO_COLOR turns colour off.\n\n"
	"  --pid N        Start with this process's functions (default: the processes)\n"
	"  --comm LIST    Start with the processes filtered by these names (default: all)\n"
	"  --window TIME  Count over 1s, 10s, 60s or the total (default 1s)\n\n";

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
	interrupted = 1;
}

static int filter_by_names(struct choices *choices, const char *text)
{
	struct comm_list list;
	char *end = choices->filter;
	int err = comm_list_parse(text, &list);

	*end = '\0';
	for (size_t i = 0; !err && i < list.count; i++)
		end = stpcpy(stpcpy(end, i ? "," : ""), list.names[i]);
	return err;
}

/* Returns the process to start with, or 0. */
static int32_t parse_options(int argc, char **argv, struct top *top)
{
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'p' },
		{ "comm", required_argument, NULL, 'c' },
		{ "window", required_argument, NULL, 'w' },
		{ NULL },
	};
	CLEANUP(free)
	char *help = xasprintf("%sKeys:\n%s\nExample: csmonctl top --comm planner\n", usage,
			       keys_text);
	struct choices *processes = &top->choices[VIEW_PROCESSES];
	uint64_t pid = 0;
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'p')
			check_option("--pid", parse_bounded(optarg, 1, INT32_MAX, &pid));
		else if (option == 'c')
			check_option("--comm", filter_by_names(processes, optarg));
		else
			top->window = check_option("--window",
						   parse_choice(optarg, window_names, WINDOWS));
	}
	no_arguments(argc, argv);
	return (int32_t)pid;
}

/* Waits a moment for a key or an answer.  Returns whether one came. */
static bool take_events(struct top *top)
{
	struct pollfd fds[] = {
		{ STDIN_FILENO, POLLIN },
		{ top->focus.fd, POLLIN },
		{ top->snapshot_fd, POLLIN },
	};
	/* A signal counts too: after a stop, the screen must be drawn again. */
	bool any = poll(fds, ARRAY_SIZE(fds), LOOK_MS) != 0;
	int key;

	if (fds[1].revents)
		focus_answered(top);
	if (fds[2].revents)
		snapshot_answered(top);
	top->quit = interrupted || (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL));
	while (!top->quit && (key = getch()) != ERR) {
		handle_key(top, key);
		any = true;
	}
	return any;
}

static void top_clear(struct top *top)
{
	focus_end(top);
	cleanup_close(&top->snapshot_fd);
	for (size_t i = 0; i < ARRAY_SIZE(top->choices); i++)
		json_decref(top->choices[i].selected);
	json_decref(top->stats);
	free(top->streams);
}

int top_main(int argc, char **argv)
{
	struct top top = { .focus.fd = -1, .snapshot_fd = -1 };
	int32_t pid = parse_options(argc, argv, &top);
	int err = service_refresh(&top);
	bool changed = true;

	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	err = err < 0 ? err : terminal_open();
	if (!err && pid)
		focus_start(&top, pid, "");
	while (!err && !top.quit) {
		if (service_refresh(&top) || changed)
			draw(&top);
		changed = take_events(&top);
	}
	terminal_close();
	/* The screen is gone, and a snapshot's path is worth keeping. */
	if (*top.saved.s)
		puts(top.saved.s);
	top_clear(&top);
	return finish(err);
}
