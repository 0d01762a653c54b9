/* SPDX-License-Identifier: MIT */
/* The service, which owns everything.  Its parts all run in the main thread's event loop. */
#ifndef CSMON_CSMOND_SERVICE_H
#define CSMON_CSMOND_SERVICE_H

#include <systemd/sd-event.h>

#include "util/json.h"
#include "capture/deaths/deaths.h"
#include "service/monitor.h"
#include "csmond/publish.h"

struct options {
	struct config_sources config;
	const char *run_dir, *state_dir;
	const char *replay, *symfs;
	bool loop;
	uint64_t rate;
};

struct service {
	const struct options *options;
	struct config config;
	sd_event *event;
	struct publisher publisher;
	struct monitor *monitor;
	bool in_crash_loop; /* see crash-loop.h */
	uint64_t beat_ns; /* the last heartbeat that the watchdog was told of */

	/* feed.c */
	struct session *session; /* suspended between captures; NULL before the first */
	sd_event_source *session_event;
	struct capture_settings settings; /* of the latest capture */
	uint64_t retry_ns, retry_delay_ns;

	/* share.c */
	struct share *share; /* or NULL */
	const struct capture_settings *shared_settings; /* unless NULL, in place of the config's */

	/* status.c */
	enum state state;
	char *reason; /* for the state; printable, or NULL */
	struct quality logged; /* the warnings that hold, and that the journal has */

	/* clients.c */
	struct clients *clients;
	uint64_t blind_ns; /* how long loans have kept trace from watches and [crash] sections */

	/* followers.c */
	struct followers *followers;
	struct event_queue *events;

	/* crashes.c */
	struct deaths *deaths; /* NULL if nobody has asked for them, or if nothing reports them */
	sd_event_source *deaths_event;
	char *crash_warning; /* or NULL */
};

/* service.c */
int service_run(const struct options *options);
/* Applies the configuration anew, or keeps the old one and fails. */
int service_reload(struct service *service);

/* feed.c: opening, reading and closing the session that feeds the monitor. */
/* Opens and starts a session.  Having to wait for a process is no failure. */
int feed_start(struct service *service);
/* Delivers what was captured, and gives up the hardware.  @reason may be NULL. */
void feed_stop(struct service *service, enum state state, const char *reason);
/* After that: closes the session, and drops its history. */
void feed_close(struct service *service);
/* feed_start(), but a failure becomes the state, to be tried again later. */
void feed_resume(struct service *service);
/* Starts the capture afresh, if it runs with other settings than it should. */
void feed_follow_settings(struct service *service);
/* The backlog has room again. */
void feed_continue(struct service *service);
void feed_tick(struct service *service);
/* The capture settings with what the watches need of them. */
struct capture_settings feed_settings(const struct config *config);

/* share.c */
/* Replies on @fd, a control connection, and takes it over; or fails, with the reason why not. */
int share_open(struct service *service, int fd, const json_t *request, int32_t peer);
/* The process with which the capture is shared, or 0. */
int32_t share_reader(const struct service *service);
void share_tick(struct service *service);
/* Due before the source is closed.  It leaves the capture's settings as they are. */
void share_close(struct service *service);

/* status.c */
void status_update(struct service *service, bool at_once);
void status_set(struct service *service, enum state state, const char *reason);

/* clients.c: the control socket. */
int clients_listen(struct service *service);
void clients_tick(struct service *service);
void clients_close(struct service *service);

/* followers.c: the clients that follow events. */
/* Due before the monitor starts. */
int followers_open(struct service *service);
/* Replies on a control @connection, and keeps a copy of it; or fails. */
int followers_add(struct service *service, int connection);
bool followers_any(const struct service *service);
/* Due after the monitor has stopped. */
void followers_close(struct service *service);

/* crashes.c */
/* Listens for deaths if the configuration has a [crash] section.  A failure is only a warning. */
void crashes_configure(struct service *service);
/* Listens for them in any case, at least until the next reload; or says why it cannot. */
int crashes_listen_for_events(struct service *service);
/* Handles the deaths that have been reported. */
void crashes_read(struct service *service);
void crashes_tick(struct service *service);
void crashes_close(struct service *service);

#endif
