// SPDX-License-Identifier: MIT
#include "service/monitor.h"

#include "util/log.h"

/* More chunks than one sink's ring holds. */
#define MAX_READY_CHUNKS 256

int monitor_start(const struct monitor_options *options, const struct config *config,
		  struct monitor **monitor)
{
	CLEANUP(free) struct monitor *made = xcalloc(1, sizeof(*made));
	struct decode_thread_options decoding = {
		.pace = options->pace,
		.analysis = options->analysis,
		.on_stats = options->on_stats,
		.context = options->context,
		.events = options->events,
	};
	int err = saver_start(options->on_saved, options->context, options->events, &made->saver);

	decoding.saver = made->saver;
	err = err ?: decode_thread_start(&decoding, &made->decoding);
	if (err) {
		saver_stop(made->saver);
		return err;
	}
	made->options = *options;
	made->config = config;
	monitor_configure(made);
	*monitor = TAKE(made);
	return 0;
}

void monitor_stop(struct monitor *monitor)
{
	if (!monitor)
		return;
	monitor_save_pending(monitor);
	monitor_log_unsaved(monitor, TIME_NEVER);
	decode_thread_stop(monitor->decoding);
	monitor_forget(monitor);
	saver_stop(monitor->saver);
	free(monitor->resumed);
	free(monitor->strobe_failure);
	free(monitor);
}

void monitor_configure(struct monitor *monitor)
{
	const struct config *config = monitor->config;

	decode_thread_configure(monitor->decoding, config);
	if (monitor->history.keeper)
		keeper_configure(monitor->history.keeper, config->budget, config->history_size);
}

/* The threads of a replay do not sleep.  After a crash loop, no trace is parsed. */
static void start_keeper(struct monitor *monitor, const struct session *session)
{
	struct keeper_options options = { .spaces = session->spaces };

	if (monitor->history.keeper || session->input || monitor->options.pace == PACE_NONE)
		return;
	options.queue = saver_queue(monitor->saver, &options.cpu_ns);
	monitor->history.keeper = keeper_new(&options);
	keeper_configure(monitor->history.keeper, monitor->config->budget,
			 monitor->config->history_size);
}

void monitor_attach(struct monitor *monitor, struct session *session)
{
	monitor->session = session;
	monitor->suspended = NULL;
	monitor->started_ns = now_ns();
	start_keeper(monitor, session);
	history_begin_capture(&monitor->history, &session->source->config);
	monitor->source_name = session->source->name;
	monitor->resumed = xcalloc(session->source->config.nr_sinks, sizeof(bool));
	decode_thread_attach(monitor->decoding, session);
}

void monitor_read_ready(struct monitor *monitor)
{
	size_t most = MAX_READY_CHUNKS * monitor->session->source->config.nr_sinks;

	/* The next ordinary read reports any failure. */
	while (most-- && session_read(monitor->session, monitor_push, monitor) > 0)
		continue;
}

/* @health is that of the present source. */
static void post_faults(struct monitor *monitor, const struct source_health *health)
{
	uint64_t faults = monitor->faults + health->faults;

	if (faults > monitor->posted_faults)
		events_post_fault(monitor->options.events,
				  *health->last_fault ? health->last_fault : "a hardware fault",
				  faults - monitor->posted_faults, false);
	monitor->posted_faults = faults;
}

void monitor_detach(struct monitor *monitor)
{
	struct source *source = monitor->session->source;
	struct source_health health;

	/* A failure shows in the source's health, and what it has queued is still good. */
	source->ops->stop(source);
	monitor_read_ready(monitor);
	source->ops->health(source, &health);
	post_faults(monitor, &health);
	monitor->faults += health.faults;
	monitor->worst_stall_ns = MAX(monitor->worst_stall_ns, health.worst_stall_ns);
	monitor->stopped_ns = now_ns();
	monitor_save_pending(monitor);
	decode_thread_finish(monitor->decoding);
	/* No loan may outlive its source. */
	if (monitor->has_loans) {
		history_copy_loans(&monitor->history);
		decode_thread_sync(monitor->decoding);
		saver_await_copies(monitor->saver);
	}
	monitor->has_loans = false;
	free(TAKE(monitor->resumed));
	monitor->suspended = TAKE(monitor->session);
}

void monitor_forget(struct monitor *monitor)
{
	history_clear(&monitor->history);
	keeper_free(TAKE(monitor->history.keeper));
	monitor->suspended = NULL;
}

/* The time without capture is a gap before each sink's next chunk. */
static void mark_resumption(struct monitor *monitor, struct chunk *chunk)
{
	if (monitor->resumed[chunk->sink])
		return;
	monitor->resumed[chunk->sink] = true;
	if (monitor->stopped_ns) {
		chunk->restart = true;
		chunk->gaps[GAP_SINK_STOP]++;
		chunk->lost_ns += chunk->start_ns - MIN(chunk->start_ns, monitor->stopped_ns);
	}
}

static void set_history_limit(struct monitor *monitor)
{
	monitor->history.limit = monitor->config->history_size;
	/* With no limit on the lag, history must reach back from the decoder, not from now. */
	if (monitor->options.pace == PACE_UNLIMITED)
		monitor->history.limit += monitor->waiting;
}

static void give_back_loans(struct monitor *monitor)
{
	struct source *source = monitor->session->source;

	while (source->ops->wants_loan_back) {
		CLEANUP(chunk_put)
		struct chunk *chunk = history_take_loan(&monitor->history, source);

		if (!chunk)
			return;
		decode_thread_give_back(monitor->decoding, chunk);
		/* It is being decoded or copied, and giving up later ones would not free it. */
		if (chunk_is_shared(chunk))
			return;
	}
}

void monitor_push(void *context, const struct record *record)
{
	struct monitor *monitor = context;

	if (record->kind == RECORD_TRACE && monitor->session) {
		mark_resumption(monitor, record->chunk);
		monitor->has_loans |= !!record->chunk->loan;
	}
	if (monitor->tap.on_record)
		monitor->tap.on_record(monitor->tap.context, record);
	if (monitor->session)
		monitor->waiting = decode_thread_push(monitor->decoding, record);
	set_history_limit(monitor);
	history_add(&monitor->history, record);
	if (record->kind == RECORD_TRACE && monitor->has_loans)
		give_back_loans(monitor);
}

bool monitor_is_full(const struct monitor *monitor)
{
	return monitor->options.pace == PACE_BACKPRESSURE && monitor->waiting >= BACKPRESSURE_BYTES;
}

int monitor_fd(const struct monitor *monitor)
{
	return decode_thread_fd(monitor->decoding);
}

static void set_strobes(struct monitor *monitor)
{
	struct source *source = monitor->session ? monitor->session->source : NULL;
	const struct monitor_tap *tap = &monitor->tap;
	struct strobe_table table = { 0 };

	for (size_t i = 0; i < monitor->strobes.count; i++) {
		const struct strobe *strobe = &monitor->strobes.strobes[i];

		if (!tap->needs_whole || !tap->needs_whole(tap->context, strobe->tid))
			table.strobes[table.count++] = *strobe;
	}
	free(TAKE(monitor->strobe_failure));
	if (source && source->ops->strobe &&
	    source->ops->strobe(source, table.strobes, table.count))
		monitor->strobe_failure = xstrdup(failure());
}

/* After a failure, each tick tries again. */
static void apply_strobes(struct monitor *monitor)
{
	if (decode_thread_take_strobes(monitor->decoding, &monitor->strobes) ||
	    monitor->strobe_failure)
		set_strobes(monitor);
}

void monitor_set_tap(struct monitor *monitor, const struct monitor_tap *tap)
{
	monitor->tap = tap ? *tap : (struct monitor_tap){ 0 };
	set_strobes(monitor);
}

void monitor_dispatch(struct monitor *monitor)
{
	monitor->waiting = decode_thread_waiting(monitor->decoding);
	monitor_save_slow_calls(monitor);
	apply_strobes(monitor);
	/* A caller that bounds the memory of chunks pushes nothing until this has freed some. */
	set_history_limit(monitor);
	history_trim(&monitor->history);
}

void monitor_tick(struct monitor *monitor)
{
	struct session *session = monitor->session ?: monitor->suspended;
	struct history *history = &monitor->history;
	uint64_t now = now_ns(), start_ns;

	monitor_save_slow_calls(monitor);
	monitor_log_unsaved(monitor, now);
	apply_strobes(monitor);
	if (monitor->suspended)
		history_expire(history);
	if (history->keeper)
		keeper_tick(history->keeper, history_start_ns(history));
	start_ns = MIN(MIN(history_needs_ns(history), monitor_pending_start_ns(monitor)), now);
	if (session)
		session_tick(session, start_ns - MIN(start_ns, monitor->config->max_lag_ns));
}

void monitor_drain(struct monitor *monitor)
{
	decode_thread_finish(monitor->decoding);
	decode_thread_sync(monitor->decoding);
	monitor_dispatch(monitor);
	monitor_save_pending(monitor);
	saver_flush(monitor->saver);
}

static void add_session(struct monitor *monitor, struct status *status)
{
	const struct session *session = monitor->session;
	struct source_health health;

	session->source->ops->health(session->source, &health);
	post_faults(monitor, &health);
	status->faults += health.faults;
	status->worst_stall_ns = MAX(status->worst_stall_ns, health.worst_stall_ns);
	for (size_t i = 0; i < health.nr_untraced; i++)
		*APPEND(status->untraced, status->nr_untraced) = health.untraced[i];
	if (*health.last_fault)
		quality_warn(&status->quality, "hardware fault: %s", health.last_fault);
	quality_merge(&status->quality, session_quality(session));
}

struct status *monitor_status(struct monitor *monitor, enum state state, const char *reason)
{
	struct status *status = xcalloc(1, sizeof(*status));

	*status = (struct status){
		.state = state,
		.reason = reason ? text_printable(reason) : NULL,
		.source = monitor->source_name,
		.history_ns = history_span_ns(&monitor->history),
		.worst_stall_ns = monitor->worst_stall_ns,
		.faults = monitor->faults,
		.snapshots.suppressed = monitor->suppressed + monitor_limited_calls(monitor),
		.quality.incomplete = state == STATE_FAILED,
	};
	if (monitor->session)
		add_session(monitor, status);
	if (monitor->strobe_failure)
		quality_warn(&status->quality, "cannot strobe: %s", monitor->strobe_failure);
	saver_status(monitor->saver, status);
	return status;
}
