// SPDX-License-Identifier: MIT
#include <signal.h>
#include <sys/socket.h>

#include "util/program.h"
#include "storage/snapshot/snapshot.h"
#include "csmonctl/client.h"
#include "csmonctl/csmonctl.h"

static const char help[] =
	"Usage: csmonctl snapshot [-o DIR]\n\n"
	"Saves the service's history, with the code that decodes it, and prints the path.\n"
	"Capture goes on meanwhile.\n\n"
	"  -o, --output DIR  A new directory, which belongs to you, also under sudo\n"
	"                    (default: one in " DEFAULT_STATE_DIR "/snapshots)\n\n"
	"Example: csmonctl snapshot -o before-the-stall\n";

static volatile sig_atomic_t connection = -1, interrupted;

/* Ends the transfer, so that the unfinished directory is removed on the way out. */
static void on_signal(int number)
{
	interrupted = 1;
	shutdown(connection, SHUT_RDWR);
}

static int save_here(const char *path)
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
	connection = fd = client_send(json_pack("{ss sb}", "command", "snapshot", "stream", true));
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

static int save_in_store(void)
{
	CLEANUP(close) int fd = client_send(json_pack("{ss}", "command", "snapshot"));
	CLEANUP(json_decref) json_t *reply = NULL;
	int err = fd < 0 ? fd : control_await(fd, NULL, &reply);

	if (!err)
		puts(json_get_text(reply, "path"));
	return err;
}

int snapshot_main(int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
						 { NULL } };
	const char *path = NULL;

	while (next_option(argc, argv, "o:", options, help) != -1)
		path = optarg;
	no_arguments(argc, argv);
	return finish(path ? save_here(path) : save_in_store());
}
