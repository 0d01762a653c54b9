/* SPDX-License-Identifier: MIT */
/*
 * The latest slow calls, crashes, snapshots and faults, for clients that follow the service.  Any
 * thread may post, and never waits for a reader.  docs/control.md has the keys.
 */
#ifndef CSMON_SERVICE_EVENTS_H
#define CSMON_SERVICE_EVENTS_H

#include "util/json.h"
#include "storage/trigger.h"
#include "service/watches.h"

/* How far a reader may fall behind.  Slow calls have a ring of their own, so they crowd out no others. */
#define EVENTS_SLOW_KEPT 4096
#define EVENTS_OTHERS_KEPT 256

struct event_queue;

int event_queue_new(struct event_queue **queue);
void event_queue_free(struct event_queue *queue);

/* These do nothing if @queue is NULL, or has no reader. */
void events_post_slow(struct event_queue *queue, const struct slow_call *slow);
void events_post_crash(struct event_queue *queue, const struct trigger *trigger, int32_t pid,
		       const char *comm);
/* Each of the three texts may be NULL.  With no @path and no @error, it went to a client. */
void events_post_snapshot(struct event_queue *queue, const struct trigger *trigger,
			  const char *path, const char *cause, const char *error);
/* @count is of hardware faults.  @fatal says that capture has stopped. */
void events_post_fault(struct event_queue *queue, const char *why, uint64_t count, bool fatal);

/* The rest is for one thread. */

/* A reader's place.  All private, and plain data. */
struct event_cursor {
	uint64_t next[2], lost;
	bool told; /* the last event that it got was one of loss */
};

/* Starts a reader at the next event. */
struct event_cursor event_queue_join(struct event_queue *queue);
void event_queue_leave(struct event_queue *queue);
/* Readable once there has been an event since the last event_queue_rearm(). */
int event_queue_fd(const struct event_queue *queue);
void event_queue_rearm(struct event_queue *queue);

/* The next event, which may say how many were lost; NULL if there is none.  @config names watches. */
json_t *event_queue_read(struct event_queue *queue, struct event_cursor *cursor,
			 const struct config *config);
/* Gives up all that is unread, and returns the event that says so; NULL if there was none. */
json_t *event_queue_skip(struct event_queue *queue, struct event_cursor *cursor);

#endif
