// SPDX-License-Identifier: MIT
#include "service/saver.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "util/file.h"
#include "util/heap.h"
#include "util/log.h"
#include "util/thread.h"
#include "output/explain/explain.h"
#include "service/control.h"

/* A client that takes no packet for this long is given up on. */
#define CLIENT_TIMEOUT_S 10
#define SAVER_NICENESS 10

enum { COPYING, AUTOMATIC, USER, THREADS };

struct saver {
	struct workqueue *queues[THREADS];
	clockid_t clocks[THREADS];
	uint64_t keeper_ns; /* atomic */
	saved_handler on_saved;
	void *context;
	struct event_queue *events;

	pthread_mutex_t lock; /* guards the rest */
	struct saver_load load;
	struct snapshot_counts counts;
	char *last_failure; /* NULL after a success */
	uint64_t missed_crashes;
	char *last_missed_crash;
	struct last_slow last_slow;
};

struct queued_job {
	struct saver *saver;
	struct save_job job;
	struct trigger trigger;
	struct excerpt *excerpt;
	struct history_cut *cut;
	uint64_t room, size;
};

static int stream_to_client(const struct save_job *job)
{
	struct control_stream stream = control_stream(job->client);

	fcntl(job->client, F_SETFL, 0);
	setsockopt(job->client, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ CLIENT_TIMEOUT_S },
		   sizeof(struct timeval));
	return history_slice_write(job->slice, &stream.out);
}

static void reply(int client, int err, const char *path)
{
	if (err != -ETIMEDOUT)
		control_reply(client, err, path ? json_pack("{ss}", "path", path) : NULL);
	/* The main thread still has the connection open. */
	shutdown(client, SHUT_RDWR);
	cleanup_close(&client);
}

static bool is_users(const struct save_job *job)
{
	return !*job->label;
}

static void note_crash(struct saver *saver, const char *detail, const char *why)
{
	saver->missed_crashes++;
	free(saver->last_missed_crash);
	saver->last_missed_crash = xasprintf("%s: %s", detail, why);
}

void saver_miss_crash(struct saver *saver, const struct trigger *trigger, const char *why)
{
	events_post_snapshot(saver->events, trigger, NULL, NULL, why);
	pthread_mutex_lock(&saver->lock);
	saver->counts.suppressed++;
	note_crash(saver, trigger->detail, why);
	pthread_mutex_unlock(&saver->lock);
}

/* Having no trace to save is no failure. */
static void count(const struct queued_job *queued, int err)
{
	struct saver *saver = queued->saver;

	pthread_mutex_lock(&saver->lock);
	if (queued->job.slice) {
		*(err ? &saver->counts.failed : &saver->counts.saved) += 1;
		free(saver->last_failure);
		saver->last_failure = err ? xstrdup(failure()) : NULL;
	} else {
		saver->counts.suppressed++;
	}
	if (err && !strcmp(queued->trigger.kind, "crash"))
		note_crash(saver, queued->trigger.detail, failure());
	pthread_mutex_unlock(&saver->lock);
}

static void add_load(const struct queued_job *queued, int sign)
{
	struct saver *saver = queued->saver;
	bool user = is_users(&queued->job);

	pthread_mutex_lock(&saver->lock);
	*(user ? &saver->load.user_jobs : &saver->load.automatic_jobs) += sign;
	saver->load.user_bytes += user ? sign * queued->size : 0;
	pthread_mutex_unlock(&saver->lock);
}

static void on_removed(void *context, const char *path)
{
	struct saver *saver = context;

	pthread_mutex_lock(&saver->lock);
	saver->counts.removed++;
	pthread_mutex_unlock(&saver->lock);
}

static void copy_last_slow(struct last_slow *to, const struct last_slow *from)
{
	last_slow_clear(to);
	if (from->path)
		*to = (struct last_slow){ xstrdup(from->path), xstrdup(from->detail),
					  from->cause ? xstrdup(from->cause) : NULL };
}

/* Returns the leading cause of a slow call, for the caller to free; or NULL. */
static char *explain(const struct queued_job *queued, char *path)
{
	struct last_slow last = { path, queued->trigger.detail };
	struct saver *saver = queued->saver;

	if (strcmp(queued->trigger.kind, "watch") != 0)
		return NULL;
	if (!queued->job.skip_reference_scan)
		last.cause = explain_snapshot_briefly(path);
	pthread_mutex_lock(&saver->lock);
	copy_last_slow(&saver->last_slow, &last);
	pthread_mutex_unlock(&saver->lock);
	return last.cause;
}

static int write_slice(struct queued_job *queued, char **path)
{
	struct save_job *job = &queued->job;
	int err = excerpt_finish(queued->excerpt, &queued->trigger, &job->slice);

	excerpt_free(TAKE(queued->excerpt));
	if (err)
		return err;
	job->slice->skip_reference_scan = job->skip_reference_scan;
	job->store.on_removed = on_removed;
	job->store.context = queued->saver;
	if (job->stream)
		return stream_to_client(job);
	return store_save(&job->store, job->slice, is_users(job) ? NULL : job->label, path);
}

static void save(void *context)
{
	CLEANUP(free) struct queued_job *queued = context;
	struct save_job *job = &queued->job;
	const char *detail = queued->trigger.detail;
	struct saver *saver = queued->saver;
	CLEANUP(free) char *path = NULL, *cause = NULL;
	int err;

	heap_begin_trimming();
	err = write_slice(queued, &path);
	if (!err && path)
		cause = explain(queued, path);
	job->cause = cause;
	count(queued, err);
	events_post_snapshot(saver->events, &queued->trigger, err ? NULL : path, cause,
			     err ? failure() : NULL);
	if (err)
		log_line(job->slice ? LOG_ERR : LOG_WARNING, "%s%sno snapshot was saved: %s",
			 detail, *detail ? ", but " : "", failure());
	else if (path)
		saver->on_saved(saver->context, job, path);
	history_slice_free(job->slice);
	add_load(queued, -1);
	if (job->client >= 0)
		reply(job->client, err, path);
	trigger_clear(&queued->trigger);
	heap_end_trimming();
}

static void find_clock(void *clock)
{
	pthread_getcpuclockid(pthread_self(), clock);
}

static void lower_priority(void *unused)
{
	thread_add_niceness(SAVER_NICENESS);
}

int saver_start(saved_handler on_saved, void *context, struct event_queue *events,
		struct saver **saver)
{
	static const char *const names[THREADS] = { "csmon-copy", "csmon-save", "csmon-user" };
	struct saver *made = xcalloc(1, sizeof(*made));

	made->on_saved = on_saved;
	made->context = context;
	made->events = events;
	pthread_mutex_init(&made->lock, NULL);
	for (size_t i = 0; i < THREADS; i++) {
		int err = workqueue_start(names[i], &made->queues[i]);

		if (err) {
			saver_stop(made);
			return err;
		}
		workqueue_add(made->queues[i], find_clock, &made->clocks[i]);
	}
	saver_flush(made);
	workqueue_add(made->queues[AUTOMATIC], lower_priority, NULL);
	workqueue_add(made->queues[USER], lower_priority, NULL);
	*saver = made;
	return 0;
}

void saver_stop(struct saver *saver)
{
	if (!saver)
		return;
	for (size_t i = 0; i < THREADS; i++)
		workqueue_stop(saver->queues[i]);
	free(saver->last_failure);
	free(saver->last_missed_crash);
	last_slow_clear(&saver->last_slow);
	free(saver);
}

struct workqueue *saver_queue(struct saver *saver, uint64_t **cpu_ns)
{
	*cpu_ns = &saver->keeper_ns;
	return saver->queues[COPYING];
}

struct saver_load saver_load(struct saver *saver)
{
	struct saver_load load;

	pthread_mutex_lock(&saver->lock);
	load = saver->load;
	pthread_mutex_unlock(&saver->lock);
	return load;
}

static void add_cut(void *context)
{
	CLEANUP(free) struct queued_job *queued = context;

	excerpt_add(queued->excerpt, queued->cut, queued->room);
}

void saver_add(struct saver *saver, struct excerpt *excerpt, struct history_cut *cut, uint64_t room)
{
	struct queued_job *queued = xcalloc(1, sizeof(*queued));

	*queued = (struct queued_job){ .excerpt = excerpt, .cut = cut, .room = room };
	workqueue_add(saver->queues[COPYING], add_cut, queued);
}

static void discard(void *excerpt)
{
	excerpt_free(excerpt);
}

void saver_discard(struct saver *saver, struct excerpt *excerpt)
{
	workqueue_add(saver->queues[COPYING], discard, excerpt);
}

void saver_await_copies(struct saver *saver)
{
	workqueue_flush(saver->queues[COPYING]);
}

static void queue_copied(void *context)
{
	struct queued_job *queued = context;

	workqueue_add(queued->saver->queues[is_users(&queued->job) ? USER : AUTOMATIC], save,
		      queued);
}

void saver_submit(struct saver *saver, const struct save_job *job, const struct trigger *trigger,
		  struct excerpt *excerpt, struct history_cut *cut)
{
	struct queued_job *queued = xcalloc(1, sizeof(*queued));

	*queued = (struct queued_job){ saver, *job, trigger_copy(trigger), excerpt,
				       .size = cut->trace_size };
	add_load(queued, 1);
	saver_add(saver, excerpt, cut, UINT64_MAX);
	workqueue_add(saver->queues[COPYING], queue_copied, queued);
}

void saver_flush(struct saver *saver)
{
	for (size_t i = 0; i < THREADS; i++)
		workqueue_flush(saver->queues[i]);
}

uint64_t saver_cpu_ns(const struct saver *saver)
{
	uint64_t keeper_ns = __atomic_load_n(&saver->keeper_ns, __ATOMIC_RELAXED), ns = 0;

	for (size_t i = 0; i < THREADS; i++) {
		struct timespec used = { 0 };

		clock_gettime(saver->clocks[i], &used);
		ns += used.tv_sec * NSEC_PER_SEC + used.tv_nsec;
	}
	return ns - MIN(ns, keeper_ns);
}

void saver_status(struct saver *saver, struct status *status)
{
	uint64_t suppressed = status->snapshots.suppressed;

	pthread_mutex_lock(&saver->lock);
	status->snapshots = saver->counts;
	status->snapshots.suppressed += suppressed;
	copy_last_slow(&status->last_slow, &saver->last_slow);
	if (saver->last_failure)
		quality_warn(&status->quality, "the last snapshot failed: %s", saver->last_failure);
	if (saver->missed_crashes)
		quality_warn(&status->quality, "%" PRIu64 " %s no snapshot; the latest: %s",
			     saver->missed_crashes,
			     saver->missed_crashes == 1 ? "crash has" : "crashes have",
			     saver->last_missed_crash);
	pthread_mutex_unlock(&saver->lock);
}
