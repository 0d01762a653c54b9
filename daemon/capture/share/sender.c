// SPDX-License-Identifier: MIT
#include "capture/share/sender.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "util/log.h"
#include "util/workqueue.h"
#include "capture/share/extract.h"
#include "capture/share/wire.h"

/* Linux's PID_MAX_LIMIT. */
#define THREAD_IDS (4 * 1024 * 1024)

struct sender {
	struct sender_options options;
	struct trace_config config;
	struct workqueue *sending;
	uint8_t *guests; /* a bit for each thread ID; atomic */
	uint64_t backlog; /* atomic */
	uint64_t admitted_ns;
	bool synced;

	/* The thread's. */
	struct extractor *extractor;
	bool *had_guests; /* for each sink: its previous chunk */
	bool failed;
	uint64_t used_ns;
};

struct job {
	struct sender *sender;
	enum wire_kind kind;
	size_t size; /* in the backlog */
	struct record record;
	bool extract, skipped;
	struct source_health health;
};

static void set_guest(struct sender *sender, int32_t tid, bool is_guest)
{
	uint8_t bit = 1 << tid % CHAR_BIT;

	if (tid <= 0 || tid >= THREAD_IDS || is_guest == sender_has_guest(sender, tid))
		return;
	__atomic_fetch_xor(&sender->guests[tid / CHAR_BIT], bit, __ATOMIC_RELAXED);
}

void sender_add_guest(struct sender *sender, int32_t tid)
{
	set_guest(sender, tid, true);
}

bool sender_has_guest(const struct sender *sender, int32_t tid)
{
	return tid > 0 && tid < THREAD_IDS &&
	       (__atomic_load_n(&sender->guests[tid / CHAR_BIT], __ATOMIC_RELAXED) >>
			tid % CHAR_BIT &
		1);
}

static bool wants_thread(void *sender, int32_t tid)
{
	return sender_has_guest(sender, tid);
}

static void keep_guests_strobes(const struct sender *sender, struct chunk *chunk)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < chunk->nr_strobes; i++) {
		if (chunk->strobes[i].tid == STROBE_EVERY_THREAD ||
		    sender_has_guest(sender, chunk->strobes[i].tid))
			chunk->strobes[kept++] = chunk->strobes[i];
	}
	chunk->nr_strobes = kept;
}

/* What a TRBE lost at its limit is counted in the chunk after. */
static void drop_others_gaps(struct sender *sender, struct chunk *chunk)
{
	bool near = chunk->has_guests || sender->had_guests[chunk->sink];

	sender->had_guests[chunk->sink] = chunk->has_guests;
	if (near && !chunk->guests_are_whole)
		return;
	chunk->gaps[GAP_SWAP] = chunk->gaps[GAP_WRAP] = 0;
	chunk->gaps[GAP_RING_FULL] = chunk->gaps[GAP_SINK_STOP] = 0;
	chunk->restart = false;
	chunk->dropped = chunk->lost_ns = 0;
}

static int send_record(struct sender *sender, const struct job *job)
{
	uint64_t backlog = __atomic_load_n(&sender->backlog, __ATOMIC_RELAXED) - job->size;
	CLEANUP(record_put) struct record record = { 0 };

	if (job->skipped)
		extractor_restart(sender->extractor, job->record.chunk->sink);
	if (job->extract)
		record = record_of_chunk(extractor_run(sender->extractor, job->record.chunk));
	else
		record = record_get(&job->record);
	if (job->extract && sender->options.apart) {
		keep_guests_strobes(sender, record.chunk);
		drop_others_gaps(sender, record.chunk);
	}
	return wire_send_record(sender->options.fd, &record,
				MIN(100 * backlog / sender->options.max_backlog, 100));
}

static int send_job(struct sender *sender, const struct job *job)
{
	switch (job->kind) {
	case WIRE_CONFIG:
		return wire_send_config(sender->options.fd, &sender->config);
	case WIRE_HEALTH:
		return wire_send_health(sender->options.fd, &job->health);
	case WIRE_DONE:
		return wire_send_done(sender->options.fd);
	default:
		return send_record(sender, job);
	}
}

static void run_job(void *context)
{
	CLEANUP(free) struct job *job = context;
	struct sender *sender = job->sender;
	int err = sender->failed ? 0 : send_job(sender, job);
	uint64_t before_ns = sender->used_ns;

	if (err == -ETIMEDOUT)
		log_warning("csmonctl no longer shares the capture: %s", failure());
	if (err) {
		sender->failed = true;
		shutdown(sender->options.fd, SHUT_RDWR);
	}
	record_put(&job->record);
	free((void *)job->health.untraced);
	__atomic_fetch_sub(&sender->backlog, job->size, __ATOMIC_RELAXED);
	sender->used_ns = thread_cpu_ns();
	if (sender->options.on_work)
		sender->options.on_work(sender->options.context, sender->used_ns - before_ns);
}

static void submit(struct sender *sender, const struct job *like)
{
	struct job *job = xcalloc(1, sizeof(*job));

	*job = *like;
	job->sender = sender;
	job->size = sizeof(*job);
	if (job->kind == WIRE_CHUNK || job->kind == WIRE_SCHED)
		job->size += record_footprint(&job->record);
	__atomic_fetch_add(&sender->backlog, job->size, __ATOMIC_RELAXED);
	workqueue_add(sender->sending, run_job, job);
}

static bool is_behind(const struct sender *sender)
{
	return __atomic_load_n(&sender->backlog, __ATOMIC_RELAXED) >= sender->options.max_backlog;
}

/* Bytes that hold no guest's trace are not even read. */
static void push_chunk(struct sender *sender, struct chunk *chunk)
{
	struct job job = { .kind = WIRE_CHUNK,
			   .extract = sender->options.apart || !sender->synced };
	bool is_needed = chunk->has_guests || !sender->options.apart;
	struct chunk *sent;

	job.skipped = chunk->len && (!is_needed || is_behind(sender));
	sent = job.skipped ? chunk_new(0) : chunk_get(chunk);
	if (job.skipped)
		chunk_copy_header(sent, chunk);
	if (job.skipped && is_needed) {
		sent->restart = true;
		sent->guests_are_whole = false;
		sent->gaps[GAP_RING_FULL]++;
		sent->dropped += chunk->len;
		sent->lost_ns += chunk->end_ns - chunk->start_ns;
		sent->start_ns = chunk->end_ns;
		sent->start_ticks = chunk->end_ticks;
	}
	job.record = record_of_chunk(sent);
	submit(sender, &job);
}

/* Scheduling records have as much room again as chunks. */
static void push_batch(struct sender *sender, struct sched_batch *batch)
{
	uint64_t backlog = __atomic_load_n(&sender->backlog, __ATOMIC_RELAXED);
	bool fits = backlog < 2 * sender->options.max_backlog;
	struct sched_batch *sent = fits ? sched_batch_get(batch) : sched_batch_new(batch->cpu, 1);

	if (!fits) {
		sent->start_ns = batch->start_ns;
		sent->end_ns = batch->end_ns;
		sent->events[0] = (struct sched_event){ .time_ns = batch->start_ns,
							.until_ns = batch->end_ns,
							.kind = SCHED_LOST };
	}
	submit(sender, &(struct job){ .kind = WIRE_SCHED, .record = record_of_sched(sent) });
}

/* Of a process that was forked as the guests were admitted, the module may or may not know. */
static void follow_fork(struct sender *sender, const struct record *fork)
{
	bool is_guests = sender_has_guest(sender, fork->parent_tid);

	if (fork->time_ns >= sender->admitted_ns || (is_guests && fork->pid == fork->parent_pid))
		set_guest(sender, fork->tid, is_guests);
}

void sender_push(void *context, const struct record *record)
{
	struct sender *sender = context;

	if (record->kind == RECORD_FORK)
		follow_fork(sender, record);
	else if (record->kind == RECORD_SCHED)
		push_batch(sender, record->sched);
	else if (record->kind == RECORD_TRACE)
		push_chunk(sender, record->chunk);
}

void sender_admitted(struct sender *sender)
{
	sender->admitted_ns = now_ns();
}

void sender_synced(struct sender *sender)
{
	sender->synced = true;
}

void sender_push_health(struct sender *sender, const struct source_health *health)
{
	struct untraced_cpu *untraced = xcalloc(health->nr_untraced + 1, sizeof(*untraced));
	struct job job = { .kind = WIRE_HEALTH, .health = *health };

	for (size_t i = 0; i < health->nr_untraced; i++)
		untraced[i] = health->untraced[i];
	job.health.untraced = untraced;
	submit(sender, &job);
}

void sender_push_done(struct sender *sender)
{
	submit(sender, &(struct job){ .kind = WIRE_DONE });
}

int sender_start(const struct sender_options *options, struct sender **sender)
{
	struct sender *made = xcalloc(1, sizeof(*made));
	int err = workqueue_start("csmon-share", &made->sending);

	if (err) {
		free(made);
		return err;
	}
	made->options = *options;
	trace_config_copy(&made->config, options->config);
	made->guests = xcalloc(THREAD_IDS / CHAR_BIT, 1);
	made->had_guests = xcalloc(made->config.nr_sinks, sizeof(bool));
	made->extractor = extractor_new(&made->config, options->apart ? wants_thread : NULL, made);
	submit(made, &(struct job){ .kind = WIRE_CONFIG });
	*sender = made;
	return 0;
}

void sender_stop(struct sender *sender)
{
	if (!sender)
		return;
	shutdown(sender->options.fd, SHUT_RDWR);
	workqueue_stop(sender->sending);
	extractor_free(sender->extractor);
	trace_config_clear(&sender->config);
	free(sender->had_guests);
	free(sender->guests);
	free(sender);
}
