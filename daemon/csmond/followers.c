// SPDX-License-Identifier: MIT
/* The clients that follow the service's events.  No write to one ever waits. */
#include "csmond/service.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"
#include "service/control.h"

#define LIMIT_FOLLOWERS 16
/* So that a flood of events costs the main thread little: so many packets in all, and then a rest. */
#define PACKETS_AT_ONCE 64
#define REST_USEC 10000

struct follower {
	struct followers *all;
	sd_event_source *source; /* NULL if this slot is free */
	int fd;
	struct event_cursor cursor;
	bool blocked; /* its socket is full */
};

struct followers {
	struct service *service;
	sd_event_source *wake, *rest;
	bool resting, has_more; /* the second: a follower may be able to take more after the rest */
	struct follower slots[LIMIT_FOLLOWERS];
};

static void drop(struct follower *follower)
{
	follower->source = sd_event_source_unref(follower->source);
	close(follower->fd);
	event_queue_leave(follower->all->service->events);
}

/* Returns whether there was an event, and room for it. */
static bool send_next(struct follower *follower)
{
	struct service *service = follower->all->service;
	struct event_cursor cursor = follower->cursor;
	json_t *event;
	int err;

	if (!follower->source || follower->blocked)
		return false;
	event = event_queue_read(service->events, &cursor, &service->config);
	if (!event)
		return false;
	err = control_send(follower->fd, event);
	if (!err) {
		follower->cursor = cursor;
	} else if (err == -ETIMEDOUT) {
		follower->blocked = true;
		sd_event_source_set_io_events(follower->source, EPOLLOUT);
	} else {
		drop(follower);
	}
	return !err;
}

static void deliver(struct followers *followers)
{
	unsigned int sent = 0, before;

	event_queue_rearm(followers->service->events);
	do {
		before = sent;
		for (size_t i = 0; i < LIMIT_FOLLOWERS; i++)
			sent += send_next(&followers->slots[i]);
	} while (sent > before && sent < PACKETS_AT_ONCE);
	followers->resting = true;
	sd_event_source_set_enabled(followers->wake, SD_EVENT_OFF);
	sd_event_source_set_time(followers->rest, now_ns() / NSEC_PER_USEC + REST_USEC);
	sd_event_source_set_enabled(followers->rest, SD_EVENT_ONESHOT);
	followers->has_more = sent >= PACKETS_AT_ONCE;
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *context)
{
	deliver(context);
	return 0;
}

static int on_rested(sd_event_source *source, uint64_t usec, void *context)
{
	struct followers *followers = context;

	followers->resting = false;
	if (followers->has_more)
		deliver(followers);
	else
		sd_event_source_set_enabled(followers->wake, SD_EVENT_ON);
	return 0;
}

static int on_follower(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct follower *follower = context;

	if (events & (EPOLLHUP | EPOLLERR)) {
		drop(follower);
		return 0;
	}
	follower->blocked = false;
	sd_event_source_set_io_events(source, 0);
	if (follower->all->resting)
		follower->all->has_more = true;
	else
		deliver(follower->all);
	return 0;
}

int followers_open(struct service *service)
{
	struct followers *followers;
	int err = event_queue_new(&service->events);

	if (err)
		return err;
	followers = service->followers = xcalloc(1, sizeof(*followers));
	followers->service = service;
	for (size_t i = 0; i < LIMIT_FOLLOWERS; i++)
		followers->slots[i].all = followers;
	err = sd_event_add_io(service->event, &followers->wake, event_queue_fd(service->events),
			      EPOLLIN, on_wake, followers);
	if (err >= 0)
		err = sd_event_add_time(service->event, &followers->rest, CLOCK_MONOTONIC, 0,
					REST_USEC / 10, on_rested, followers);
	errno = -err;
	return err < 0 ? fail_errno("cannot make the event loop: %m") : 0;
}

/* What the follower will not hear of. */
static json_t *greeting(struct service *service)
{
	CLEANUP(quality_clear) struct quality quality = { 0 };
	json_t *reply = json_object();

	if (crashes_listen_for_events(service))
		quality_warn(&quality, "crashes are not reported: %s", failure());
	json_set_texts(reply, "warnings", quality.warnings, quality.nr_warnings);
	return reply;
}

int followers_add(struct service *service, int connection)
{
	struct followers *followers = service->followers;
	struct follower *follower = followers->slots;
	CLEANUP(close) int fd = fcntl(connection, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return fail_errno("csmond cannot take the request: %m");
	while (follower->source) {
		if (++follower == followers->slots + LIMIT_FOLLOWERS)
			return fail(EBUSY, "%d clients already follow csmond's events; end one",
				    LIMIT_FOLLOWERS);
	}
	/* It waits for no input, and a hang-up is always reported. */
	errno = -sd_event_add_io(service->event, &follower->source, fd, 0, on_follower, follower);
	if (errno)
		return fail_errno("csmond cannot take the request: %m");
	*follower = (struct follower){ followers, follower->source, TAKE_FD(fd),
				       event_queue_join(service->events) };
	control_send(follower->fd, greeting(service));
	return 0;
}

bool followers_any(const struct service *service)
{
	for (size_t i = 0; i < LIMIT_FOLLOWERS; i++) {
		if (service->followers->slots[i].source)
			return true;
	}
	return false;
}

/* Sends what still fits, and then how much did not, for which a larger buffer makes room. */
static void take_leave(struct follower *follower)
{
	json_t *loss;

	follower->blocked = false;
	while (send_next(follower))
		continue;
	if (!follower->source)
		return;
	loss = event_queue_skip(follower->all->service->events, &follower->cursor);
	if (loss) {
		setsockopt(follower->fd, SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX / 2 }, sizeof(int));
		control_send(follower->fd, loss);
	}
	drop(follower);
}

void followers_close(struct service *service)
{
	struct followers *followers = TAKE(service->followers);

	if (!followers)
		return;
	for (size_t i = 0; i < LIMIT_FOLLOWERS; i++)
		take_leave(&followers->slots[i]);
	sd_event_source_unref(followers->wake);
	sd_event_source_unref(followers->rest);
	event_queue_free(TAKE(service->events));
	free(followers);
}
