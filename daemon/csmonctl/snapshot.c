// SPDX-License-Identifier: MIT
#include <signal.h>
#include <sys/socket.h>

#include "util/program.h"
#include "util/text.h"
#include "storage/snapshot/snapshot.h"
#include "service/snapshot-request.h"
#include "csmonctl/client.h"
#include "csmonctl/csmonctl.h"

static const char help[] =
	"Usage: csmonctl snapshot [OPTIONS]\n\n"
	"Saves the service's history, with the code that decodes it, and prints the path.\n"
	"Capture goes on meanwhile.\n\n"
	"  -o, --output DIR  A new directory, which belongs to you, also under sudo\n"
	"                    (default: one in " DEFAULT_STATE_DIR "/snapshots)\n"
	"  --label TEXT      A note that is kept in it, and ends its default name\n"
	"  --last DURATION   Only the latest trace, such as 2s (default: all)\n"
	"  --pid LIST, --comm LIST\n"
	"                    Only these processes, or threads of these names\n\n"
	"Example: csmonctl snapshot --label 'missed the dock' --last 2s --comm planner\n";

static volatile sig_atomic_t connection = -1, interrupted;

/* Ends the transfer, so that the unfinished directory is removed on the way out. */
static void on_signal(int number)
{
	interrupted = 1;
	shutdown(connection, SHUT_RDWR);
}

static int save_here(json_t *request, const char *path)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	CLEANUP(close) int fd = -1;
	int err;

	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	signal(SIGHUP, on_signal);
	signal(SIGXFSZ, SIG_IGN);
	err = atomic_dir_create(path, &dir);
	if (err)
		return err;
	json_object_set_new(request, "stream", json_true());
	connection = fd = client_send(json_incref(request));
	err = fd < 0 ? fd : control_await(fd, &dir->out, NULL);
	if (interrupted)
		return fail(EINTR, "interrupted, so %s was not written", path);
	if (err)
		return err;
	atomic_dir_give_to_caller(dir, snapshot_has_kernel(dir->dir));
	err = atomic_dir_commit(dir);
	if (!err)
		puts(path);
	return err;
}

static int save_in_store(json_t *request)
{
	CLEANUP(close) int fd = client_send(json_incref(request));
	CLEANUP(json_decref) json_t *reply = NULL;
	int err = fd < 0 ? fd : control_await(fd, NULL, &reply);

	if (!err)
		puts(json_get_text(reply, "path"));
	return err;
}

/* The service parses it again, but a mistake is wrong usage whether or not that runs. */
static void add_option(json_t *request, const char *key, const char *value)
{
	CLEANUP(free) char *option = xasprintf("--%s", key), *text = text_printable(value);
	struct snapshot_request parsed = { 0 };

	if (json_object_get(request, key))
		usage_error("%s is given twice", option);
	check_option(option, snapshot_request_set(&parsed, key, value));
	json_set_text(request, key, text);
}

int snapshot_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "label", required_argument, NULL, 0 },    { "last", required_argument, NULL, 1 },
		{ "pid", required_argument, NULL, 2 },	    { "comm", required_argument, NULL, 3 },
		{ "output", required_argument, NULL, 'o' }, { NULL },
	};
	CLEANUP(json_decref) json_t *request = json_pack("{ss}", "command", "snapshot");
	const char *path = NULL;
	int option;

	while ((option = next_option(argc, argv, "o:", options, help)) != -1) {
		if (option == 'o')
			path = optarg;
		else
			add_option(request, options[option].name, optarg);
	}
	no_arguments(argc, argv);
	return finish(path ? save_here(request, path) : save_in_store(request));
}
