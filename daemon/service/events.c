// SPDX-License-Identifier: MIT
#include "service/events.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "util/log.h"
#include "util/text.h"
#include "output/summary-json.h"
#include "output/watch-json.h"

enum { SLOW, OTHERS, RINGS };

static const uint64_t ring_sizes[RINGS] = { EVENTS_SLOW_KEPT, EVENTS_OTHERS_KEPT };

/* A slow call is put into words only for a reader that gets it. */
struct entry {
	uint64_t number, ns;
	union {
		struct slow_call slow;
		char *text; /* JSON */
	};
};

struct event_queue {
	int fd;
	unsigned int readers; /* atomic */

	pthread_mutex_t lock; /* guards the rest, and is never held for long */
	struct entry *rings[RINGS]; /* made for the first reader */
	uint64_t posted[RINGS];
	bool signalled;
};

int event_queue_new(struct event_queue **queue)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return fail_errno("cannot make the queue of events: %m");
	*queue = xcalloc(1, sizeof(**queue));
	(*queue)->fd = fd;
	pthread_mutex_init(&(*queue)->lock, NULL);
	return 0;
}

void event_queue_free(struct event_queue *queue)
{
	if (!queue)
		return;
	for (size_t i = 0; queue->rings[OTHERS] && i < ring_sizes[OTHERS]; i++)
		free(queue->rings[OTHERS][i].text);
	free(queue->rings[SLOW]);
	free(queue->rings[OTHERS]);
	cleanup_close(&queue->fd);
	free(queue);
}

static bool has_reader(struct event_queue *queue)
{
	return queue && __atomic_load_n(&queue->readers, __ATOMIC_ACQUIRE);
}

static struct entry *entry_at(const struct event_queue *queue, int ring, uint64_t index)
{
	return &queue->rings[ring][index % ring_sizes[ring]];
}

static void post(struct event_queue *queue, int ring, struct entry entry)
{
	struct entry *place;

	pthread_mutex_lock(&queue->lock);
	entry.number = queue->posted[SLOW] + queue->posted[OTHERS];
	place = entry_at(queue, ring, queue->posted[ring]++);
	if (ring == OTHERS)
		free(place->text);
	*place = entry;
	if (!queue->signalled)
		eventfd_write(queue->fd, 1);
	queue->signalled = true;
	pthread_mutex_unlock(&queue->lock);
}

/* Takes @detail.  @ns is when the service learned of it. */
static json_t *new_event(const char *kind, uint64_t ns, char *detail)
{
	json_t *event = json_pack("{si ss}", "schema", SUMMARY_SCHEMA, "kind", kind);
	CLEANUP(free) char *shown = text_printable(detail);
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	json_set_count(event, "time_ms",
		       (wall.tv_sec * NSEC_PER_SEC + wall.tv_nsec - (now_ns() - ns)) /
			       NSEC_PER_MSEC);
	json_set_count(event, "monotonic_ms", ns / NSEC_PER_MSEC);
	json_set_text(event, "detail", shown);
	free(detail);
	return event;
}

static void post_json(struct event_queue *queue, json_t *event)
{
	post(queue, OTHERS, (struct entry){ .text = json_dumps(event, JSON_COMPACT) });
	json_decref(event);
}

static void set_printable(json_t *event, const char *key, const char *text)
{
	CLEANUP(free) char *shown = text ? text_printable(text) : NULL;

	json_set_text(event, key, shown);
}

void events_post_slow(struct event_queue *queue, const struct slow_call *slow)
{
	if (has_reader(queue))
		post(queue, SLOW, (struct entry){ .ns = now_ns(), .slow = *slow });
}

void events_post_crash(struct event_queue *queue, const struct trigger *trigger, int32_t pid,
		       const char *comm)
{
	json_t *event;

	if (!has_reader(queue))
		return;
	event = new_event("crash", now_ns(), xstrdup(trigger->detail));
	json_set_count(event, "pid", pid);
	json_set_count(event, "tid", trigger->tid);
	json_set_text(event, "comm", comm);
	json_set_text(event, "signal", trigger->signal);
	post_json(queue, event);
}

static char *describe_snapshot(const struct trigger *trigger, const char *path, const char *cause,
			       const char *error)
{
	const char *detail = trigger->detail ?: "";
	CLEANUP(free) char *label = trigger->label ? xasprintf(" \"%s\"", trigger->label) : NULL;
	const char *outcome = path ? "saved " : "sent one to a client";

	return xasprintf("%s%s%s%s%s%s%s", error ? "saved none" : outcome, path ?: "", label ?: "",
			 *detail ? ": " : "", detail, error || cause ? ": " : "",
			 error	       ?:
				 cause ?:
					 "");
}

void events_post_snapshot(struct event_queue *queue, const struct trigger *trigger,
			  const char *path, const char *cause, const char *error)
{
	json_t *event;

	if (!has_reader(queue))
		return;
	event = new_event("snapshot", now_ns(), describe_snapshot(trigger, path, cause, error));
	set_printable(event, "path", path);
	json_object_set_new(event, "trigger", trigger_json(trigger));
	set_printable(event, "cause", cause);
	set_printable(event, "error", error);
	post_json(queue, event);
}

void events_post_fault(struct event_queue *queue, const char *why, uint64_t count, bool fatal)
{
	json_t *event;

	if (!has_reader(queue))
		return;
	event = new_event("fault", now_ns(),
			  xasprintf("%s%s", fatal ? "capture has failed: " : "", why));
	json_set_count(event, "count", count);
	json_object_set_new(event, "stopped", json_boolean(fatal));
	post_json(queue, event);
}

struct event_cursor event_queue_join(struct event_queue *queue)
{
	struct event_cursor cursor = { 0 };

	pthread_mutex_lock(&queue->lock);
	for (int ring = 0; ring < RINGS; ring++) {
		if (!queue->rings[ring])
			queue->rings[ring] = xcalloc(ring_sizes[ring], sizeof(struct entry));
		cursor.next[ring] = queue->posted[ring];
	}
	pthread_mutex_unlock(&queue->lock);
	__atomic_add_fetch(&queue->readers, 1, __ATOMIC_RELEASE);
	return cursor;
}

void event_queue_leave(struct event_queue *queue)
{
	__atomic_sub_fetch(&queue->readers, 1, __ATOMIC_RELEASE);
}

int event_queue_fd(const struct event_queue *queue)
{
	return queue->fd;
}

void event_queue_rearm(struct event_queue *queue)
{
	eventfd_t count;

	pthread_mutex_lock(&queue->lock);
	eventfd_read(queue->fd, &count);
	queue->signalled = false;
	pthread_mutex_unlock(&queue->lock);
}

static json_t *slow_event(const struct entry *entry, const struct config *config)
{
	const struct trigger_rule *rule = config_find_watch(config, entry->slow.rule);
	const struct watched_call *call = &entry->slow.call;
	CLEANUP(free) char *what = rule ? slow_call_text(rule, call) : NULL;
	const char *kind = call->announced ? "ended" : "slow";
	char *detail;
	json_t *event;

	if (call->withdrawn)
		detail = xasprintf("%s: thread %d was not slow after all", entry->slow.rule,
				   call->tid);
	else
		detail = xasprintf("%s: %s", entry->slow.rule, what ?: watch_call_text(call).s);
	event = new_event(call->withdrawn ? "withdrawn" : kind, entry->ns, detail);
	json_set_text(event, "watch", entry->slow.rule);
	json_set_count(event, "pid", call->pid);
	json_set_count(event, "tid", call->tid);
	json_set_count(event, "start_ns", call->start_ns);
	json_set_count(event, "end_ns", call->end_ns);
	json_set_count(event, "total_ns", call->end_ns - call->start_ns);
	json_set_count(event, "running_ns", call->running_ns);
	json_object_set_new(event, "unfinished", json_boolean(call->unfinished));
	json_object_set_new(event, "cut", json_boolean(call->cut));
	return event;
}

static json_t *loss_event(struct event_cursor *cursor)
{
	json_t *event = new_event("lost", now_ns(),
				  xasprintf("%" PRIu64 " event%s not read in time", cursor->lost,
					    cursor->lost == 1 ? " was" : "s were"));

	json_set_count(event, "count", cursor->lost);
	cursor->lost = 0;
	cursor->told = true;
	return event;
}

/* Passes over what has been overwritten.  Returns the ring with the earliest entry, or RINGS. */
static int find_next(const struct event_queue *queue, struct event_cursor *cursor)
{
	uint64_t earliest = UINT64_MAX;
	int found = RINGS;

	for (int ring = 0; ring < RINGS; ring++) {
		uint64_t unread = queue->posted[ring] - cursor->next[ring];
		uint64_t lost = unread - MIN(unread, ring_sizes[ring]);

		cursor->next[ring] += lost;
		cursor->lost += lost;
		if (unread && entry_at(queue, ring, cursor->next[ring])->number < earliest) {
			earliest = entry_at(queue, ring, cursor->next[ring])->number;
			found = ring;
		}
	}
	return found;
}

json_t *event_queue_read(struct event_queue *queue, struct event_cursor *cursor,
			 const struct config *config)
{
	CLEANUP(free) char *text = NULL;
	struct entry entry;
	int ring;

	pthread_mutex_lock(&queue->lock);
	ring = find_next(queue, cursor);
	/* A reader that keeps losing some still gets others in between. */
	if (cursor->lost && !cursor->told)
		ring = RINGS;
	if (ring != RINGS)
		entry = *entry_at(queue, ring, cursor->next[ring]++);
	if (ring == OTHERS)
		text = xstrdup(entry.text);
	pthread_mutex_unlock(&queue->lock);

	if (ring == RINGS)
		return cursor->lost ? loss_event(cursor) : NULL;
	cursor->told = false;
	return text ? json_loads(text, 0, NULL) : slow_event(&entry, config);
}

json_t *event_queue_skip(struct event_queue *queue, struct event_cursor *cursor)
{
	pthread_mutex_lock(&queue->lock);
	for (int ring = 0; ring < RINGS; ring++) {
		cursor->lost += queue->posted[ring] - cursor->next[ring];
		cursor->next[ring] = queue->posted[ring];
	}
	pthread_mutex_unlock(&queue->lock);
	return cursor->lost ? loss_event(cursor) : NULL;
}
