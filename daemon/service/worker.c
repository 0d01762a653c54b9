// SPDX-License-Identifier: MIT
#include "service/worker.h"

#include <math.h>
#include <string.h>

#include "util/log.h"
#include "service/strobing.h"

#define LISTED_ROWS 100

static void on_slow(struct watches *watches, struct slow_call *slow)
{
	struct worker *worker = container_of(watches, struct worker, watches);

	slow->decoded_ns = MAX(worker->decoded_ns, slow->call.end_ns);
	worker->on_slow(worker, slow);
}

void worker_init(struct worker *worker)
{
	worker->pipeline = pipeline_new();
	worker->profile = profile_new(true);
	pipeline_add(worker->pipeline, &worker->profile->analysis);
	worker->watches.on_slow = on_slow;
	worker->ticked_ns = now_ns();
}

static void clear_input(struct worker *worker)
{
	strober_free(TAKE(worker->strober));
	trace_config_clear(&worker->input.config);
	addr_spaces_put(worker->input.spaces);
	free(worker->inflows);
}

void worker_clear(struct worker *worker)
{
	pipeline_free(worker->pipeline);
	watches_clear(&worker->watches);
	profile_free(worker->profile);
	clear_input(worker);
}

static unsigned int threads_for(const struct config *config)
{
	return (unsigned int)ceil(config->budget - 1e-9);
}

static void start_pipeline(struct worker *worker)
{
	struct pipeline_options options = { .threads = threads_for(&worker->config), .live = true };
	const struct trace_input *input = &worker->input;

	if (!pipeline_start(worker->pipeline, &input->config, input->spaces, &options))
		return;
	log_warning("decoding on one thread: %s", failure());
	quality_warn(pipeline_quality(worker->pipeline), "decoding on one thread: %s", failure());
	options.threads = 1;
	pipeline_start(worker->pipeline, &input->config, input->spaces, &options);
}

void worker_configure(struct worker *worker, const struct config *config)
{
	/* config_init() zeroes the padding. */
	bool same_rules = !memcmp((const char *)config->rules, (const char *)worker->config.rules,
				  sizeof(config->rules));
	bool restart = !same_rules || threads_for(config) != threads_for(&worker->config);

	if (restart)
		pipeline_finish(worker->pipeline);
	memcpy(&worker->config, config, sizeof(*config));
	worker->watches_functions = config_watches_functions(config);
	worker->profile->run_time.filter_varies = *config->capture.comm || *config->capture.cgroup;
	budget_init(&worker->budget, config->budget, config->max_lag_ns, now_ns());
	if (!same_rules)
		watches_configure(&worker->watches, &worker->config, worker->pipeline);
	if (restart && worker->running)
		start_pipeline(worker);
}

static bool is_shared(const struct trace_config *config, size_t sink)
{
	size_t count = 0;

	for (size_t i = 0; i < config->nr_streams; i++)
		count += config->streams[i].sink == sink;
	return count > 1;
}

void worker_attach(struct worker *worker, const struct trace_input *input)
{
	worker_finish(worker);
	clear_input(worker);
	worker->input = *input;
	worker->inflows = xcalloc(input->config.nr_sinks, sizeof(*worker->inflows));
	for (size_t i = 0; i < input->config.nr_sinks; i++)
		worker->inflows[i].shared = is_shared(&input->config, i);
	if (input->can_strobe && worker->pace != PACE_NONE)
		worker->strober = strober_new(&worker->input.config);
	/* A table for the session before may still be on its way. */
	worker->on_strobe(worker, &(struct strobe_table){ 0 });
	worker->running = true;
	start_pipeline(worker);
}

void worker_finish(struct worker *worker)
{
	pipeline_finish(worker->pipeline);
	worker->running = false;
}

static bool is_watched(void *context, int32_t tid, uint64_t time_ns)
{
	struct worker *worker = context;
	struct thread_info thread;

	addr_spaces_thread(worker->input.spaces, tid, time_ns, &thread);
	return watcher_follows(worker->watches.watcher, &thread);
}

/* The others are shed early, before the backlog drops trace without regard to whose it is. */
static uint64_t lag_of_unwatched(const struct worker *worker, uint64_t lag_ns, uint64_t waiting)
{
	double full = (double)waiting / (double)worker->config.history_size;

	lag_ns = 2 * MAX(lag_ns, (uint64_t)(full * (double)worker->config.max_lag_ns));
	return lag_ns > worker->config.max_lag_ns ? TIME_NEVER : lag_ns;
}

static struct allowance allowance_for(struct worker *worker, const struct chunk *chunk,
				      uint64_t arrived_ns, uint64_t waiting)
{
	uint64_t now = now_ns(), lag_ns = now - arrived_ns;
	struct allowance allowance;
	bool serves_watches;

	if (worker->pace == PACE_NONE || !chunk_has_bytes(chunk))
		return (struct allowance){ 0 };
	if (worker->pace == PACE_UNLIMITED && worker->config.capture.traces_all)
		return (struct allowance){ .is_watched = is_watched, .context = worker };
	if (worker->pace != PACE_BUDGET)
		return (struct allowance){ DECODE_ALL };
	serves_watches = worker->watches_functions &&
			 budget_serves_watches(&worker->budget, lag_ns);
	if (serves_watches)
		lag_ns = lag_of_unwatched(worker, lag_ns, waiting);
	allowance = budget_allowance(&worker->budget, &worker->inflows[chunk->sink], now,
				     chunk->len, lag_ns);
	allowance.is_watched = serves_watches ? is_watched : NULL;
	allowance.context = worker;
	return allowance;
}

void worker_feed(struct worker *worker, const struct record *record, uint64_t arrived_ns,
		 uint64_t waiting)
{
	const struct chunk *chunk = record_chunk(record);
	struct allowance allowance;
	struct decode_cost cost;

	if (!chunk) {
		pipeline_push(worker->pipeline, record);
		return;
	}
	worker->decoded_ns = MAX(worker->decoded_ns, chunk->end_ns);
	allowance = allowance_for(worker, chunk, arrived_ns, waiting);
	cost = pipeline_push_within(worker->pipeline, record, &allowance);
	budget_charge(&worker->budget, &cost);
	worker->charged_ns += cost.split_ns + cost.decode_ns;
	strobing_add(worker, chunk, allowance.is_watched);
	worker->worst_lag_ns = MAX(worker->worst_lag_ns, now_ns() - arrived_ns);
}

uint64_t worker_rest_ns(struct worker *worker, uint64_t arrived_ns, uint64_t waiting)
{
	uint64_t now = now_ns();

	if (worker->pace == PACE_BACKPRESSURE)
		return budget_rest_ns(&worker->budget, now);
	if (worker->pace == PACE_BUDGET && worker->watches_functions &&
	    waiting < worker->config.history_size / 2)
		return budget_watch_rest_ns(&worker->budget, now, now - arrived_ns);
	return 0;
}

void worker_charge(struct worker *worker, uint64_t used_ns)
{
	if (used_ns <= worker->charged_ns)
		return;
	budget_charge_overhead(&worker->budget, used_ns - worker->charged_ns);
	worker->charged_ns = used_ns;
}

/* Not after a crash loop: parsing symbols may have been the cause. */
static bool is_decoding(const struct worker *worker)
{
	return worker->running && worker->pace != PACE_NONE;
}

void worker_look_up_watches(struct worker *worker)
{
	if (is_decoding(worker))
		watches_look_up(&worker->watches, worker->input.only_command);
}

void worker_tick(struct worker *worker)
{
	uint64_t now = now_ns();

	pipeline_collect(worker->pipeline);
	profile_tick(worker->profile, now - worker->ticked_ns);
	worker->ticked_ns = now;
	worker->lag_ns = worker->worst_lag_ns;
	worker->worst_lag_ns = 0;
	strobing_tick(worker);
	if (is_decoding(worker))
		watches_tick(&worker->watches, worker->input.only_command);
}

void worker_stats(struct worker *worker, const struct status *status, uint64_t waiting,
		  struct stats *stats)
{
	*stats = (struct stats){ .status = status,
				 .watcher = worker->watches.watcher,
				 .lag_ns = worker->lag_ns };
	quality_merge(&stats->quality, pipeline_quality(worker->pipeline));
	quality_merge(&stats->quality, &status->quality);
	watches_warn(&worker->watches, &stats->quality);
	summary_init(&stats->summary, worker->profile, &stats->quality, LISTED_ROWS, waiting);
}
