// SPDX-License-Identifier: MIT
/* The control socket's server.  service/control.h has the protocol. */
#include "csmond/service.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/program.h"
#include "service/control.h"

/* A client that has sent no request for this long is disconnected. */
#define REQUEST_TIMEOUT_NS (5 * NSEC_PER_SEC)

struct client {
	struct service *service;
	sd_event_source *event; /* NULL if this slot is free */
	int fd;
	struct ucred peer;
	uint64_t connected_ns;
	bool served, handed_over;
};

struct clients {
	int listener;
	sd_event_source *event;
	struct client slots[LIMIT_CLIENTS];
	struct client *lease_holder, *focus_holder;
	uint64_t blind_since_ns; /* when the lease began, if there are rules; else 0 */
};

static void end_lease(struct service *service)
{
	uint64_t since_ns = service->clients->blind_since_ns;

	if (since_ns)
		service->blind_ns += now_ns() - since_ns;
	feed_resume(service);
}

static void disconnect(struct client *client, bool resume)
{
	struct service *service = client->service;
	struct clients *clients = service->clients;

	client->event = sd_event_source_unref(client->event);
	close(client->fd);
	if (clients->focus_holder == client) {
		clients->focus_holder = NULL;
		decode_thread_focus(service->monitor->decoding, 0);
	}
	if (clients->lease_holder == client) {
		clients->lease_holder = NULL;
		if (resume)
			end_lease(service);
	}
}

static bool is_owner(const struct client *client)
{
	return client->peer.uid == 0 || client->peer.uid == geteuid();
}

/* Returns 1, since the reply comes from the saver. */
static int serve_snapshot(struct client *client, json_t *request)
{
	struct service *service = client->service;
	const struct session *session = service->session;
	struct snapshot_request asked;
	struct save_job job = { 0 };
	CLEANUP(close) int fd = fcntl(client->fd, F_DUPFD_CLOEXEC, 0);
	int err;

	if (fd < 0)
		return fail_errno("csmond cannot take the request: %m");
	err = snapshot_request_parse(request, client->peer.pid, &asked);
	if (err)
		return err;
	job.stream = asked.stream;
	if (!session)
		return fail(ENODATA, "there is no trace to save: %s", service->reason);
	if (job.stream && addr_spaces_have_kernel(session->spaces) && !is_owner(client))
		return fail(EPERM, "a snapshot with kernel trace is for root alone; use sudo");
	job.client = fd;
	err = monitor_snapshot(service->monitor, &asked, &job);
	if (!err)
		TAKE_FD(fd);
	return err ?: 1;
}

/* Returns 1 if it has replied. */
static int try_to_share(struct client *client, const json_t *share)
{
	struct service *service = client->service;

	if (!share)
		return fail(EXDEV, "it needs a capture of its own");
	if (!is_owner(client))
		return fail(EPERM, "it is not root's");
	return share_open(service, client->fd, share, client->peer.pid) ?: 1;
}

/* A client is best served by a capture of its own, so it shares one only for the rules' sake. */
static int serve_lease(struct client *client, json_t *request)
{
	struct service *service = client->service;
	struct clients *clients = service->clients;
	int32_t user = clients->lease_holder ? clients->lease_holder->peer.pid :
					       share_reader(service);
	CLEANUP(free) char *reason = NULL;

	if (service->options->replay)
		return 0;
	if (user)
		return fail(EBUSY, "the trace hardware is in use by process %d; wait for it to end",
			    user);
	if (service->config.nr_rules &&
	    try_to_share(client, json_object_get(request, "share")) > 0) {
		client->handed_over = true;
		return 1;
	}
	clients->blind_since_ns = 0;
	if (service->config.nr_rules && service->monitor->session) {
		log_warning("[watch] and [crash] sections see no trace while csmonctl (process %d) "
			    "has the hardware, which it cannot share: %s",
			    client->peer.pid, failure());
		clients->blind_since_ns = now_ns();
	}
	clients->lease_holder = client;
	reason = xasprintf("csmonctl (process %d) has borrowed the hardware", client->peer.pid);
	feed_stop(service, STATE_PAUSED, reason);
	return 0;
}

static int serve_focus(struct client *client, json_t *request)
{
	json_int_t pid = json_integer_value(json_object_get(request, "pid"));

	if (pid <= 0 || pid > INT32_MAX)
		return fail(EINVAL, "focus needs a \"pid\"");
	client->service->clients->focus_holder = client;
	decode_thread_focus(client->service->monitor->decoding, (int32_t)pid);
	return 0;
}

/* Returns 1, since it has replied. */
static int serve_events(struct client *client, json_t *request)
{
	int err = followers_add(client->service, client->fd);

	client->handed_over = !err;
	return err ?: 1;
}

static int serve_reload(struct client *client, json_t *request)
{
	return service_reload(client->service);
}

static int serve(struct client *client, const char *bytes, size_t len)
{
	static const struct {
		const char *name;
		int (*serve)(struct client *client, json_t *request);
	} commands[] = {
		{ "snapshot", serve_snapshot }, { "events", serve_events },
		{ "borrow", serve_lease },	{ "focus", serve_focus },
		{ "reload", serve_reload },
	};
	CLEANUP(json_decref) json_t *request = NULL;
	const char *command;
	int err = control_parse(bytes, len, &request, &command);

	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(command, commands[i].name))
			return commands[i].serve(client, request);
	}
	return fail(ENOTSUP,
		    "csmond " CSMON_VERSION " has no command \"%.40s\"; restart it after an "
		    "upgrade",
		    command);
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct client *client = context;
	char bytes[LIMIT_REQUEST + 1];
	ssize_t len = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
	int result;

	if (len < 0 && errno == EAGAIN)
		return 0;
	if (len <= 0 || client->served) {
		disconnect(client, true);
		return 0;
	}
	client->served = true;
	result = serve(client, bytes, len);
	if (result <= 0)
		control_reply(fd, result, NULL);
	if (result < 0 || client->handed_over)
		disconnect(client, true);
	return 0;
}

/* A free slot, or that of the client that has been silent for longest. */
static struct client *find_slot(struct clients *clients)
{
	struct client *silent = NULL;

	for (struct client *c = clients->slots; c < clients->slots + LIMIT_CLIENTS; c++) {
		if (!c->event)
			return c;
		if (!c->served && (!silent || c->connected_ns < silent->connected_ns))
			silent = c;
	}
	if (silent) {
		control_reply(silent->fd,
			      fail(EBUSY, "csmond has %d clients; try again", LIMIT_CLIENTS), NULL);
		disconnect(silent, true);
	}
	return silent;
}

static int on_connect(sd_event_source *source, int listener, uint32_t events, void *context)
{
	CLEANUP(close) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct service *service = context;
	socklen_t size = sizeof(struct ucred);
	struct client *client;

	if (fd < 0) {
		/* Out of descriptors, the socket would stay readable; the next tick tries again. */
		if (errno != EAGAIN && errno != ECONNABORTED)
			sd_event_source_set_enabled(source, SD_EVENT_OFF);
		return 0;
	}
	client = find_slot(service->clients);
	if (!client) {
		control_reply(fd, fail(EBUSY, "csmond has %d clients; try again", LIMIT_CLIENTS),
			      NULL);
		return 0;
	}
	*client = (struct client){ .service = service, .fd = fd, .connected_ns = now_ns() };
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client->peer, &size) &&
	    sd_event_add_io(service->event, &client->event, fd, EPOLLIN, on_request, client) >= 0)
		TAKE_FD(fd);
	return 0;
}

int clients_listen(struct service *service)
{
	const char *path = service->options->run_dir;
	int dir = service->publisher.dir;
	struct sockaddr_un address = control_address(dir);
	struct clients *clients;
	gid_t group;

	clients = service->clients = xcalloc(1, sizeof(*clients));
	clients->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	unlinkat(dir, CONTROL_SOCKET, 0);
	/* The file's permissions are the whole check, and nobody can connect before listen(). */
	if (clients->listener < 0 || bind(clients->listener, &address, sizeof(address)) ||
	    fchmodat(dir, CONTROL_SOCKET, 0600, 0))
		return fail_errno("cannot make %s/" CONTROL_SOCKET ": %m", path);
	if (group_id(CONTROL_GROUP, &group) && !fchownat(dir, CONTROL_SOCKET, (uid_t)-1, group, 0))
		fchmodat(dir, CONTROL_SOCKET, 0660, 0);
	if (listen(clients->listener, LIMIT_CLIENTS) ||
	    (errno = -sd_event_add_io(service->event, &clients->event, clients->listener, EPOLLIN,
				      on_connect, service)))
		return fail_errno("cannot listen on %s/" CONTROL_SOCKET ": %m", path);
	return 0;
}

void clients_tick(struct service *service)
{
	struct clients *clients = service->clients;

	sd_event_source_set_enabled(clients->event, SD_EVENT_ON);
	for (struct client *c = clients->slots; c < clients->slots + LIMIT_CLIENTS; c++) {
		if (c->event && !c->served && now_ns() - c->connected_ns > REQUEST_TIMEOUT_NS)
			disconnect(c, true);
	}
}

void clients_close(struct service *service)
{
	struct clients *clients = service->clients;

	if (!clients)
		return;
	for (struct client *c = clients->slots; c < clients->slots + LIMIT_CLIENTS; c++) {
		if (c->event)
			disconnect(c, false);
	}
	sd_event_source_unref(clients->event);
	cleanup_close(&clients->listener);
	unlinkat(service->publisher.dir, CONTROL_SOCKET, 0);
	free(TAKE(service->clients));
}
