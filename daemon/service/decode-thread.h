/* SPDX-License-Identifier: MIT */
/*
 * The decoding thread works through the backlog, and reports statistics every second.  Requests are
 * queued behind the records that were pushed before them, so the capture thread, which makes all
 * these calls, neither decodes nor waits.
 */
#ifndef CSMON_SERVICE_DECODE_THREAD_H
#define CSMON_SERVICE_DECODE_THREAD_H

#include "capture/session.h"
#include "service/saver.h"
#include "service/worker.h"

struct decode_thread;

struct decode_thread_options {
	enum pace pace;
	struct analysis *analysis; /* runs beside the profile; may be NULL */
	const struct saver *saver; /* its work is outside the budget */
	struct event_queue *events; /* gets each slow call; may be NULL */
	stats_handler on_stats; /* runs on the thread */
	void *context;
};

int decode_thread_start(const struct decode_thread_options *options, struct decode_thread **thread);
/* Lets it finish all that it has and report once more, and frees it. */
void decode_thread_stop(struct decode_thread *thread);

/* Readable when a backlog under backpressure has room again, or there is something to take. */
int decode_thread_fd(const struct decode_thread *thread);

/* Both return how many bytes of trace now wait. */
uint64_t decode_thread_push(struct decode_thread *thread, const struct record *record);
uint64_t decode_thread_waiting(struct decode_thread *thread);
/* If this lent chunk still waits, its bytes are skipped. */
void decode_thread_give_back(struct decode_thread *thread, const struct chunk *chunk);
/* With PACE_BACKPRESSURE, the source should pause while this much waits. */
#define BACKPRESSURE_BYTES (4 * MIB)

/* Requests. */
void decode_thread_configure(struct decode_thread *thread, const struct config *config);
/* The records that follow are this session's. */
void decode_thread_attach(struct decode_thread *thread, const struct session *session);
/* No more records follow, until the next session. */
void decode_thread_finish(struct decode_thread *thread);
void decode_thread_look_up_watches(struct decode_thread *thread);
/* Takes @status, for the next report.  With @at_once, that does not wait for the next second. */
void decode_thread_set_status(struct decode_thread *thread, struct status *status, bool at_once);
/* The only call that blocks: waits until every request has been served. */
void decode_thread_sync(struct decode_thread *thread);

/* The budget is not to pay for @ns that some thread has used.  Any thread may call it. */
void decode_thread_exempt(struct decode_thread *thread, uint64_t ns);
/* See profile_focus(). */
void decode_thread_focus(struct decode_thread *thread, int32_t pid);
bool decode_thread_take_slow_call(struct decode_thread *thread, struct slow_call *slow);
/* The threads that are to be strobed, if that has changed. */
bool decode_thread_take_strobes(struct decode_thread *thread, struct strobe_table *table);
/* How many slow calls came too close together to be queued. */
uint64_t decode_thread_slow_calls_dropped(struct decode_thread *thread);
/* When it last reported: this stops advancing if the thread hangs. */
uint64_t decode_thread_heartbeat_ns(struct decode_thread *thread);

#endif
