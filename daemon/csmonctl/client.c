// SPDX-License-Identifier: MIT
#include "csmonctl/client.h"

#include <sys/socket.h>
#include <unistd.h>

#include "util/file.h"
#include "util/program.h"
#include "util/text.h"
#include "csmonctl/csmonctl.h"

#define STALE_NS (10 * NSEC_PER_SEC)
#define ANSWER_TIMEOUT_S 60

static int not_running(void)
{
	if (!strcmp(run_dir, DEFAULT_RUN_DIR))
		return fail(ESRCH,
			    "csmond is not running; start it with `sudo systemctl start csmond`");
	return fail(ESRCH,
		    "no csmond is running in %s; start it with `systemctl start csmond`, or "
		    "with `csmond --run-dir %s`",
		    run_dir, run_dir);
}

static int connect_to_service(void)
{
	/* Without blocking: a service that hangs would let its queue fill. */
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	CLEANUP(close) int dir = open(run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = control_address(dir);

	if (dir >= 0 && fd >= 0 && !connect(fd, &address, sizeof(address)) &&
	    !fcntl(fd, F_SETFL, 0))
		return TAKE_FD(fd);
	if (errno == ENOENT || errno == ECONNREFUSED || errno == ENOTDIR)
		return not_running();
	if (errno == EACCES)
		return fail(
			EACCES,
			"no permission to control csmond; use sudo, or join the group " CONTROL_GROUP);
	return fail_errno("cannot reach csmond in %s: %m", run_dir);
}

int client_send(json_t *request)
{
	int fd = connect_to_service();

	if (fd < 0)
		json_decref(request);
	else
		control_send(fd, request); /* if this fails, the reply or its absence says why */
	return fd;
}

static int ask(json_t *request, json_t **reply)
{
	CLEANUP(close) int fd = client_send(request);

	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ ANSWER_TIMEOUT_S },
		   sizeof(struct timeval));
	return control_await(fd, NULL, reply) ?: TAKE_FD(fd);
}

int client_ask(json_t *request)
{
	return ask(request, NULL);
}

int client_borrow(json_t *share, int *fd, json_t **reply)
{
	json_t *request = json_pack("{ss}", "command", "borrow");
	int got;

	if (share)
		json_object_set_new(request, "share", share);
	got = ask(request, reply);
	*fd = MAX(got, -1);
	return got >= 0 || got == -ESRCH ? 0 : got;
}

int client_lease(int *lease)
{
	return client_borrow(NULL, lease, NULL);
}

int client_open(const char *name)
{
	CLEANUP(free) char *path = xasprintf("%s/%s", run_dir, name);
	int fd = file_open_regular(AT_FDCWD, path, 0);

	if (fd == -ENOENT)
		return not_running();
	if (fd == -EACCES)
		return fail(EACCES,
			    "no permission to read %s; use sudo, or join the group " STATS_GROUP,
			    path);
	return fd;
}

int client_stats(json_t **stats)
{
	CLEANUP(close) int probe = connect_to_service();
	CLEANUP(close) int fd = probe == -ESRCH ? probe : client_open("stats.json");
	CLEANUP(fclose) FILE *file = NULL;
	CLEANUP(json_decref) json_t *parsed = NULL;
	double age_ns;

	if (fd < 0)
		return fd;
	file = fdopen(TAKE_FD(fd), "r");
	parsed = json_loadf(file, 0, NULL);
	if (!parsed)
		return fail(EINVAL, "%s/stats.json was not written by csmond", run_dir);
	age_ns = (double)now_ns() - 1e6 * json_get_number(parsed, "monotonic_ms");
	if (age_ns > STALE_NS)
		return fail(ESTALE,
			    "the statistics are stale: csmond last wrote them %s ago; see "
			    "`journalctl -u csmond`",
			    text_duration(age_ns).s);
	*stats = TAKE(parsed);
	return 0;
}
