// SPDX-License-Identifier: MIT
#include "service/decode-thread.h"

#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "util/log.h"
#include "util/thread.h"
#include "service/backlog.h"
#include "service/ratelimit.h"

#define CHARGE_PERIOD_NS (10 * NSEC_PER_MSEC)

struct request {
	uint64_t after; /* this many records */
	void (*serve)(struct decode_thread *t, void *argument);
	void *argument;
	struct request *prev, *next;
};

struct decode_thread {
	uint64_t exempt_ns; /* atomic */
	pthread_t thread;
	int event;
	uint64_t backlog_limit; /* the capture thread's own */

	/* The decoding thread's own. */
	struct worker worker;
	struct status *status;
	struct decode_thread_options options;

	/* Guards the rest, and is never held for long. */
	pthread_mutex_t lock;
	pthread_cond_t wake, served;
	struct backlog backlog;
	struct request *requests; /* the first may be in progress */
	struct status *next_status;
	int32_t focus;
	bool stopping;
	struct slow_call slow[2 * RATELIMIT_BURST * MAX_TRIGGERS];
	size_t nr_slow;
	struct strobe_table strobes;
	bool has_strobes; /* they are new */
	uint64_t slow_dropped, heartbeat_ns;
};

/*
 * A rule's calls beyond one burst would get no snapshot, and must not crowd out another's.  The end
 * of one that was announced is no further call.
 */
static void on_slow(struct worker *worker, const struct slow_call *slow)
{
	struct decode_thread *t = container_of(worker, struct decode_thread, worker);
	size_t waiting = 0;

	events_post_slow(t->options.events, slow);
	pthread_mutex_lock(&t->lock);
	for (size_t i = 0; i < t->nr_slow; i++)
		waiting += !t->slow[i].call.announced && !strcmp(t->slow[i].rule, slow->rule);
	if ((slow->call.announced || waiting < RATELIMIT_BURST) &&
	    t->nr_slow < ARRAY_SIZE(t->slow)) {
		t->slow[t->nr_slow++] = *slow;
		eventfd_write(t->event, 1);
	} else {
		t->slow_dropped += !slow->call.announced;
	}
	pthread_mutex_unlock(&t->lock);
}

static void on_strobe(struct worker *worker, const struct strobe_table *table)
{
	struct decode_thread *t = container_of(worker, struct decode_thread, worker);

	pthread_mutex_lock(&t->lock);
	t->strobes = *table;
	t->has_strobes = true;
	eventfd_write(t->event, 1);
	pthread_mutex_unlock(&t->lock);
}

static void take_status(struct decode_thread *t, struct status *status)
{
	if (!status)
		return;
	status_free(t->status);
	t->status = status;
}

static void report(struct decode_thread *t)
{
	struct stats stats;
	uint64_t waiting;
	int32_t focus;

	pthread_mutex_lock(&t->lock);
	take_status(t, TAKE(t->next_status));
	waiting = t->backlog.bytes;
	focus = t->focus;
	pthread_mutex_unlock(&t->lock);

	if (t->status) {
		worker_stats(&t->worker, t->status, waiting, &stats);
		t->options.on_stats(t->options.context, &stats);
		stats_clear(&stats);
	}
	profile_focus(t->worker.profile, focus);

	pthread_mutex_lock(&t->lock);
	t->heartbeat_ns = now_ns();
	pthread_mutex_unlock(&t->lock);
}

/* The caller of these two holds the lock. */
static struct request *due_request(const struct decode_thread *t)
{
	return t->requests && t->requests->after <= backlog_done(&t->backlog) ? t->requests : NULL;
}

static bool has_work(const struct decode_thread *t, uint64_t rested_ns)
{
	return t->stopping || due_request(t) || (t->backlog.entries && now_ns() >= rested_ns);
}

/* Returns false once it is time to stop. */
static bool await_work(struct decode_thread *t, uint64_t tick_ns, uint64_t rested_ns)
{
	bool done;

	pthread_mutex_lock(&t->lock);
	while (!has_work(t, rested_ns) && now_ns() < tick_ns) {
		uint64_t until = rested_ns > now_ns() ? MIN(rested_ns, tick_ns) : tick_ns;
		const struct timespec deadline = { until / NSEC_PER_SEC, until % NSEC_PER_SEC };

		pthread_cond_timedwait(&t->wake, &t->lock, &deadline);
	}
	done = t->stopping && !t->requests && !t->backlog.entries;
	pthread_mutex_unlock(&t->lock);
	return !done;
}

static void serve(struct decode_thread *t, struct request *request)
{
	request->serve(t, request->argument);
	pthread_mutex_lock(&t->lock);
	DL_DELETE(t->requests, request);
	pthread_cond_signal(&t->served);
	pthread_mutex_unlock(&t->lock);
	free(request);
}

/* Serves the next request or decodes the next record.  Returns when the budget allows another. */
static uint64_t work(struct decode_thread *t, uint64_t rested_ns)
{
	CLEANUP(record_put) struct record record = { 0 };
	bool backpressure = t->worker.pace == PACE_BACKPRESSURE, popped = false, awaited;
	struct request *request;
	uint64_t arrived_ns = 0, waiting, rest_ns;

	pthread_mutex_lock(&t->lock);
	request = due_request(t);
	if (!request && has_work(t, rested_ns))
		popped = backlog_pop(&t->backlog, &record, &arrived_ns);
	waiting = t->backlog.bytes;
	/* The main thread may be waiting for a request, so only a replay rests before one. */
	awaited = t->requests && !backpressure;
	if (popped && backpressure && waiting < BACKPRESSURE_BYTES)
		eventfd_write(t->event, 1);
	pthread_mutex_unlock(&t->lock);

	if (request)
		serve(t, request);
	if (!popped)
		return rested_ns;
	worker_feed(&t->worker, &record, arrived_ns, waiting);
	rest_ns = awaited ? 0 : worker_rest_ns(&t->worker, arrived_ns, waiting);
	return rest_ns ? now_ns() + rest_ns : 0;
}

void decode_thread_exempt(struct decode_thread *thread, uint64_t ns)
{
	__atomic_fetch_add(&thread->exempt_ns, ns, __ATOMIC_RELAXED);
}

/* Of every thread but those that save snapshots or work for a client. */
static uint64_t service_cpu_ns(const struct decode_thread *t)
{
	uint64_t exempt_ns = __atomic_load_n(&t->exempt_ns, __ATOMIC_RELAXED);
	uint64_t saving_ns = saver_cpu_ns(t->options.saver) + exempt_ns, ns;
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	ns = used.tv_sec * NSEC_PER_SEC + used.tv_nsec;
	return ns - MIN(ns, saving_ns);
}

static void run(void *context)
{
	struct decode_thread *t = context;
	uint64_t tick_ns = now_ns() + NSEC_PER_SEC, rested_ns = 0, charge_ns = 0;

	while (await_work(t, tick_ns, rested_ns)) {
		if (now_ns() >= charge_ns) {
			worker_charge(&t->worker, service_cpu_ns(t));
			charge_ns = now_ns() + CHARGE_PERIOD_NS;
		}
		if (now_ns() >= tick_ns) {
			worker_tick(&t->worker);
			report(t);
			tick_ns = MAX(tick_ns + NSEC_PER_SEC, now_ns() + NSEC_PER_SEC / 2);
		}
		rested_ns = work(t, rested_ns);
	}
	worker_finish(&t->worker);
	report(t);
}

static void decode_thread_free(struct decode_thread *t)
{
	worker_clear(&t->worker);
	status_free(t->status);
	status_free(t->next_status);
	cleanup_close(&t->event);
	free(t);
}

int decode_thread_start(const struct decode_thread_options *options, struct decode_thread **thread)
{
	struct decode_thread *t = xcalloc(1, sizeof(*t));
	pthread_condattr_t monotonic;
	int err;

	t->options = *options;
	t->heartbeat_ns = now_ns();
	t->worker.pace = options->pace;
	t->worker.on_slow = on_slow;
	t->worker.on_strobe = on_strobe;
	worker_init(&t->worker);
	if (options->analysis)
		pipeline_add(t->worker.pipeline, options->analysis);
	pthread_mutex_init(&t->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&t->wake, &monotonic);
	pthread_cond_init(&t->served, NULL);

	t->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (t->event < 0)
		err = fail_errno("cannot start the decoding thread: %m");
	else
		err = thread_start(&t->thread, "csmon-decode", run, t);
	if (err)
		decode_thread_free(t);
	else
		*thread = t;
	return err;
}

void decode_thread_stop(struct decode_thread *t)
{
	pthread_mutex_lock(&t->lock);
	t->stopping = true;
	pthread_cond_signal(&t->wake);
	pthread_mutex_unlock(&t->lock);
	pthread_join(t->thread, NULL);
	decode_thread_free(t);
}

int decode_thread_fd(const struct decode_thread *t)
{
	return t->event;
}

uint64_t decode_thread_push(struct decode_thread *t, const struct record *record)
{
	uint64_t waiting;

	pthread_mutex_lock(&t->lock);
	backlog_push(&t->backlog, record, t->backlog_limit);
	waiting = t->backlog.bytes;
	/* Other side-band can wait for the chunk that follows it. */
	if (record->kind == RECORD_TRACE || record->kind == RECORD_SCHED)
		pthread_cond_signal(&t->wake);
	pthread_mutex_unlock(&t->lock);
	return waiting;
}

void decode_thread_give_back(struct decode_thread *t, const struct chunk *chunk)
{
	pthread_mutex_lock(&t->lock);
	backlog_give_back(&t->backlog, chunk);
	pthread_mutex_unlock(&t->lock);
}

static void request(struct decode_thread *t, void (*function)(struct decode_thread *, void *),
		    void *argument)
{
	struct request *made = xcalloc(1, sizeof(*made));

	made->serve = function;
	made->argument = argument;
	pthread_mutex_lock(&t->lock);
	made->after = t->backlog.pushed;
	DL_APPEND(t->requests, made);
	pthread_cond_signal(&t->wake);
	pthread_mutex_unlock(&t->lock);
}

static void serve_configure(struct decode_thread *t, void *config)
{
	worker_configure(&t->worker, config);
	free(config);
}

void decode_thread_configure(struct decode_thread *t, const struct config *config)
{
	bool may_drop = t->worker.pace == PACE_BUDGET || t->worker.pace == PACE_NONE;

	/* At the other paces, the source is held back. */
	t->backlog_limit = may_drop ? config->history_size : UINT64_MAX;
	request(t, serve_configure, memcpy(xcalloc(1, sizeof(*config)), config, sizeof(*config)));
}

static void serve_attach(struct decode_thread *t, void *input)
{
	worker_attach(&t->worker, input);
	free(input);
}

void decode_thread_attach(struct decode_thread *t, const struct session *session)
{
	struct trace_input *input = xcalloc(1, sizeof(*input));

	trace_config_copy(&input->config, &session->source->config);
	input->spaces = addr_spaces_get(session->spaces);
	input->only_command = session->only_command;
	input->can_strobe = session->source->ops->strobe;
	request(t, serve_attach, input);
}

static void serve_finish(struct decode_thread *t, void *unused)
{
	worker_finish(&t->worker);
}

void decode_thread_finish(struct decode_thread *t)
{
	request(t, serve_finish, NULL);
}

static void serve_look_up(struct decode_thread *t, void *unused)
{
	worker_look_up_watches(&t->worker);
}

void decode_thread_look_up_watches(struct decode_thread *t)
{
	request(t, serve_look_up, NULL);
}

static void serve_status(struct decode_thread *t, void *status)
{
	take_status(t, status);
	pipeline_collect(t->worker.pipeline);
	report(t);
}

void decode_thread_set_status(struct decode_thread *t, struct status *status, bool at_once)
{
	pthread_mutex_lock(&t->lock);
	status_free(TAKE(t->next_status));
	/* It must not overtake a request: "ended", for example, implies that all is decoded. */
	if (!at_once && !t->requests)
		t->next_status = TAKE(status);
	pthread_mutex_unlock(&t->lock);
	if (at_once)
		request(t, serve_status, status);
	else
		status_free(status);
}

void decode_thread_sync(struct decode_thread *t)
{
	pthread_mutex_lock(&t->lock);
	while (t->requests)
		pthread_cond_wait(&t->served, &t->lock);
	pthread_mutex_unlock(&t->lock);
}

void decode_thread_focus(struct decode_thread *t, int32_t pid)
{
	pthread_mutex_lock(&t->lock);
	t->focus = pid;
	pthread_mutex_unlock(&t->lock);
}

bool decode_thread_take_slow_call(struct decode_thread *t, struct slow_call *slow)
{
	bool any;

	pthread_mutex_lock(&t->lock);
	any = t->nr_slow;
	if (any) {
		*slow = t->slow[0];
		memmove(t->slow, t->slow + 1, --t->nr_slow * sizeof(*slow));
	}
	pthread_mutex_unlock(&t->lock);
	return any;
}

bool decode_thread_take_strobes(struct decode_thread *t, struct strobe_table *table)
{
	bool any;

	pthread_mutex_lock(&t->lock);
	any = t->has_strobes;
	if (any)
		*table = t->strobes;
	t->has_strobes = false;
	pthread_mutex_unlock(&t->lock);
	return any;
}

static uint64_t read_locked(struct decode_thread *t, const uint64_t *field)
{
	uint64_t value;

	pthread_mutex_lock(&t->lock);
	value = *field;
	pthread_mutex_unlock(&t->lock);
	return value;
}

uint64_t decode_thread_waiting(struct decode_thread *t)
{
	return read_locked(t, &t->backlog.bytes);
}

uint64_t decode_thread_slow_calls_dropped(struct decode_thread *t)
{
	return read_locked(t, &t->slow_dropped);
}

uint64_t decode_thread_heartbeat_ns(struct decode_thread *t)
{
	return read_locked(t, &t->heartbeat_ns);
}
