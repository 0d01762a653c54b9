// SPDX-License-Identifier: MIT
#include "pipeline/timeline.h"

#include "decode/etm4/packet.h"
#include "pipeline/threads.h"

/* A call is not held to be unfinished until a silent sink has had this many time-outs. */
#define SILENT_TIMEOUTS 4
/* How often frames are checked against their deadlines, in the time of the trace. */
#define DEADLINE_PERIOD_NS (10 * NSEC_PER_MSEC)

struct cpu {
	struct cpu_timeline queue;
	unsigned int sink;
	int number;
	bool has_code; /* else it is an STM, and its gaps cut no thread */
	struct occupant occupant;
	bool in_gap; /* and no timestamp has shown where it ends */
	bool out_of_sync; /* since a gap that was ended with its chunk */
	uint32_t gap_cause;
	uint64_t gap_from_ns;
};

/* A sink has delivered all that was traced before this. */
struct horizon {
	uint64_t ticks, ns;
	bool has_events; /* its next chunk has given some */
};

struct timeline {
	struct timeline_options options;
	struct threads threads;
	struct functions *functions;
	struct cpu *cpus;
	size_t nr_cpus, queued;
	struct horizon *horizons;
	uint64_t checked_ns;
};

static void on_image(void *context, struct functions *functions, struct image *image)
{
	ANALYSES_CALL(((struct timeline *)context)->options.analyses, image, functions, image);
}

static bool any_wants_runs(const struct analysis_list *list)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (list->analyses[i]->ops->wants_runs)
			return true;
	}
	return false;
}

static bool is_clockless(const struct trace_stream *stream)
{
	struct etm_config etm_config;

	if (stream->protocol != PROTOCOL_ETMV4 && stream->protocol != PROTOCOL_ETE)
		return false;
	etm_config_init(&etm_config, stream);
	return !etm_config.timestamps;
}

struct timeline *timeline_new(const struct trace_config *config, struct addr_spaces *spaces,
			      const struct timeline_options *options)
{
	struct timeline *timeline = xcalloc(1, sizeof(*timeline));

	timeline->options = *options;
	timeline->threads = (struct threads){ options->analyses, addr_spaces_get(spaces) };
	timeline->functions = functions_new(on_image, timeline);
	timeline->horizons = xcalloc(config->nr_sinks, sizeof(*timeline->horizons));
	timeline->cpus = xcalloc(config->nr_streams, sizeof(*timeline->cpus));
	timeline->nr_cpus = config->nr_streams;
	for (size_t i = 0; i < config->nr_streams; i++)
		timeline->cpus[i] = (struct cpu){
			.queue = { .functions = timeline->functions,
				   .tid = TID_UNKNOWN,
				   .probe_users = analyses_want_probes(options->analyses) ?
							  options->analyses :
							  NULL,
				   .by_runs = any_wants_runs(options->analyses),
				   .clockless = is_clockless(&config->streams[i]) },
			.sink = config->streams[i].sink,
			.occupant.stream = i,
			.number = config->streams[i].cpu,
			.has_code = stream_has_code(&config->streams[i]),
		};
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	threads_clear(&timeline->threads);
	for (size_t i = 0; i < timeline->nr_cpus; i++)
		free(timeline->cpus[i].queue.steps);
	functions_free(timeline->functions);
	addr_spaces_put(timeline->threads.spaces);
	free(timeline->horizons);
	free(timeline->cpus);
	free(timeline);
}

/* A CPU with no stream is one long gap. */
static void lose_untraced_cpus(struct timeline *timeline, uint64_t until_ns)
{
	for (int number = 0; (size_t)number < timeline->threads.schedule.nr_cpus; number++) {
		bool traced = false;

		for (size_t i = 0; i < timeline->nr_cpus && !traced; i++)
			traced = timeline->cpus[i].number == number;
		if (!traced)
			schedule_look_before(&timeline->threads.schedule, number, until_ns,
					     threads_lose_known_run, &timeline->threads);
	}
}

static void lose_time(struct timeline *timeline, const struct cpu *cpu, struct loss loss,
		      run_handler handler)
{
	if (cpu->has_code)
		schedule_look(&timeline->threads.schedule, cpu->number, loss.from_ns, loss.until_ns,
			      handler, &timeline->threads);
}

static void add_gap(struct timeline *timeline, unsigned int sink, int stream, uint32_t cause,
		    struct loss loss)
{
	struct gap gap = { .sink = sink, .stream = stream, .cause = cause };

	if (!loss.from_ns || loss.from_ns > loss.until_ns)
		loss.from_ns = loss.until_ns;
	timeline->threads.gaps++;
	for (size_t i = 0; loss.until_ns && i < timeline->nr_cpus; i++) {
		if (stream < 0 ? timeline->cpus[i].sink == sink : i == (size_t)stream)
			lose_time(timeline, &timeline->cpus[i], loss, threads_lose_run);
	}
	gap.from_ns = loss.from_ns;
	gap.until_ns = loss.until_ns;
	ANALYSES_CALL(timeline->options.analyses, gap, &gap);
}

static void end_gap(struct timeline *timeline, struct cpu *cpu, uint64_t until_ns)
{
	if (cpu->in_gap)
		add_gap(timeline, cpu->sink, (int)(cpu - timeline->cpus), cpu->gap_cause,
			(struct loss){ cpu->gap_from_ns, until_ns });
	cpu->in_gap = false;
}

/* These gaps lie between two chunks, whose times bound them better than any timestamp. */
static bool is_between_chunks(uint32_t cause)
{
	return cause == GAP_SWAP || cause == GAP_RING_FULL || cause == GAP_SINK_STOP ||
	       cause == GAP_POWER;
}

static void begin_gap(struct timeline *timeline, struct cpu *cpu, uint32_t cause)
{
	const struct horizon *horizon = &timeline->horizons[cpu->sink];

	if (cpu->in_gap || cause == GAP_UNWATCHED || (horizon->ns && is_between_chunks(cause)))
		return;
	cpu->in_gap = true;
	cpu->gap_cause = cause;
	cpu->gap_from_ns = MAX(cpu->queue.ns, horizon->ns);
	if (!cpu->queue.ns && !horizon->ns)
		end_gap(timeline, cpu, 0);
}

/* After a gap, a stream's bytes are lost up to its next sync point, perhaps in a later chunk. */
static void take_time(struct timeline *timeline, struct cpu *cpu, uint64_t ns)
{
	uint64_t from_ns = timeline->horizons[cpu->sink].ns;

	if (cpu->out_of_sync && !cpu->in_gap && ns > from_ns)
		lose_time(timeline, cpu, (struct loss){ from_ns, ns }, threads_lose_run);
	cpu->out_of_sync = false;
	end_gap(timeline, cpu, ns);
}

/* Dispatches the steps that are ready, up to the next timeslice. */
static void dispatch_timeslice(struct timeline *timeline, struct cpu *cpu)
{
	struct cpu_timeline *queue = &cpu->queue;
	const struct step *first = &queue->steps[queue->head], *step = first;
	const struct step *ready = &queue->steps[queue->ready];

	do
		step++;
	while (step < ready && step->kind != STEP_RUN);
	threads_run(&timeline->threads, &cpu->occupant, first, step - first);
	timeline->queued -= step - first;
	queue->head += step - first;
}

/* A @timeout_ns of 0 never ends. */
static bool is_awaited(const struct timeline *timeline, unsigned int sink, uint64_t timeout_ns)
{
	return !timeout_ns ||
	       MAX(timeline->horizons[sink].ns, timeline->threads.first_ns) + timeout_ns >=
		       timeline->threads.latest_ns;
}

/* No timeslice that is not yet ready can be earlier than this. */
static uint64_t watermark(const struct timeline *timeline)
{
	uint64_t ticks = UINT64_MAX;

	for (const struct cpu *c = timeline->cpus; c < timeline->cpus + timeline->nr_cpus; c++) {
		if (is_awaited(timeline, c->sink, timeline->options.timeout_ns))
			ticks = MIN(ticks, MAX(c->queue.ticks, timeline->horizons[c->sink].ticks));
	}
	return ticks;
}

static void settle(struct timeline *timeline, struct cpu *cpu)
{
	size_t before = cpu->queue.count;

	cpu_timeline_settle(&cpu->queue);
	timeline->queued += cpu->queue.count - before;
}

/* Under a filter a timeslice can end with no timestamp.  The thread's next timeslice ends it. */
static void finish_earlier_timeslice(struct timeline *timeline, const struct cpu *next)
{
	const struct step *step = &next->queue.steps[next->queue.head];

	if (step->kind != STEP_RUN || step->tid <= 0)
		return;
	for (struct cpu *cpu = timeline->cpus; cpu < timeline->cpus + timeline->nr_cpus; cpu++) {
		const struct cpu_timeline *queue = &cpu->queue;

		if (!cpu->occupant.thread || cpu->occupant.tid != step->tid ||
		    (queue->head < queue->count && queue->steps[queue->head].kind == STEP_RUN))
			continue;
		settle(timeline, cpu);
		if (queue->head < queue->ready)
			dispatch_timeslice(timeline, cpu);
	}
}

/*
 * Dispatches timeslices in order: those up to @ticks, and then more until at most @keep steps are
 * queued.
 */
static void dispatch(struct timeline *timeline, uint64_t ticks, size_t keep)
{
	struct cpu *end = timeline->cpus + timeline->nr_cpus;

	for (;;) {
		uint64_t earliest = UINT64_MAX;
		struct cpu *next = NULL;

		for (struct cpu *cpu = timeline->cpus; cpu < end; cpu++) {
			const struct cpu_timeline *queue = &cpu->queue;
			const struct step *step;

			if (queue->head == queue->ready)
				continue;
			step = &queue->steps[queue->head];
			if (!next || step->kind != STEP_RUN || step->ticks < earliest) {
				earliest = step->kind == STEP_RUN ? step->ticks : 0;
				next = cpu;
			}
		}
		if (!next || (earliest > ticks && timeline->queued <= keep))
			break;
		finish_earlier_timeslice(timeline, next);
		dispatch_timeslice(timeline, next);
	}
	for (struct cpu *cpu = timeline->cpus; cpu < end; cpu++)
		cpu_timeline_compact(&cpu->queue);
}

bool timeline_wants_thread(const struct timeline *timeline, int32_t tid, uint64_t time_ns)
{
	return threads_wanted(&timeline->threads, tid, time_ns);
}

bool timeline_wants_branches(const struct timeline *timeline, int32_t tid, uint64_t time_ns)
{
	const struct analysis_list *list = timeline->options.analyses;
	struct step_counts decoded = { 0 };
	bool wanted = false;

	for (const struct cpu *c = timeline->cpus; c < timeline->cpus + timeline->nr_cpus; c++) {
		decoded.instructions += c->queue.position;
		decoded.jumps += c->queue.jumps;
	}
	for (unsigned int i = 0; i < list->count; i++) {
		struct analysis *analysis = list->analyses[i];

		if (analysis->ops->wants_branches)
			wanted |= analysis->ops->wants_branches(analysis, tid, time_ns, &decoded);
	}
	return wanted;
}

void timeline_events(void *context, unsigned int stream, const struct event *events, size_t count)
{
	struct timeline *timeline = context;
	struct cpu *cpu = &timeline->cpus[stream];
	size_t before = cpu->queue.count;
	size_t limit = timeline->options.queue_limit / sizeof(struct step);

	for (const struct event *event = events, *end = events + count; event < end;) {
		if (event->kind == EVENT_STRETCH) {
			event = cpu_timeline_add_stretches(&cpu->queue, event, end);
			continue;
		}
		if (event->kind == EVENT_GAP)
			begin_gap(timeline, cpu, event->cause);
		else if (event->kind == EVENT_TIME)
			take_time(timeline, cpu, event->ns);
		cpu_timeline_add(&cpu->queue, event++);
	}
	timeline->queued += cpu->queue.count - before;
	timeline->horizons[cpu->sink].has_events = true;
	/* Timeslices without timestamps, and the rest of one that has begun, need not wait. */
	dispatch(timeline, 0, timeline->queued > limit ? limit / 2 : SIZE_MAX);
}

void timeline_sched(struct timeline *timeline, const struct sched_batch *batch)
{
	schedule_add(&timeline->threads.schedule, batch);
}

bool timeline_is_marked(struct timeline *timeline, struct image *image, struct symbol *symbol)
{
	return function_is_marked(functions_get(timeline->functions, image, symbol));
}

bool timeline_has_probe(const struct timeline *timeline, struct image *image, uint64_t offset,
			uint32_t size)
{
	const struct probe_table *table = image_probes(image);

	return probe_next_wanted(timeline->options.analyses, table, probe_table_find(table, offset),
				 offset + size) < table->count;
}

/* Every sink has delivered all that was traced before this, or has long been silent. */
static uint64_t delivered_ns(const struct timeline *timeline)
{
	uint64_t ns = timeline->threads.latest_ns;

	for (const struct cpu *c = timeline->cpus; c < timeline->cpus + timeline->nr_cpus; c++) {
		if (is_awaited(timeline, c->sink, SILENT_TIMEOUTS * timeline->options.timeout_ns))
			ns = MIN(ns, timeline->horizons[c->sink].ns);
	}
	return ns;
}

static bool is_queued(const struct threads *threads, int32_t tid)
{
	const struct timeline *timeline = container_of(threads, struct timeline, threads);

	for (const struct cpu *c = timeline->cpus; c < timeline->cpus + timeline->nr_cpus; c++) {
		if (cpu_timeline_holds(&c->queue, c->occupant.tid, tid))
			return true;
	}
	return false;
}

static void end_stream_chunk(struct timeline *timeline, struct cpu *cpu, const struct chunk *chunk)
{
	const struct horizon *horizon = &timeline->horizons[chunk->sink];
	bool unread = chunk->len && !horizon->has_events;

	/* A stream that is still out of sync may only be idle, unless the chunk was skipped whole. */
	if (cpu->out_of_sync && !cpu->in_gap && chunk->len && chunk->end_ns > horizon->ns)
		lose_time(timeline, cpu, (struct loss){ horizon->ns, chunk->end_ns },
			  unread ? threads_lose_run : threads_lose_known_run);
	cpu->out_of_sync |= cpu->in_gap && !cpu->queue.clockless;
	end_gap(timeline, cpu, chunk->end_ns);
	/* So that a thread which stays in one function is seen to go on. */
	timeline->queued -= cpu->queue.count;
	cpu_timeline_close(&cpu->queue);
	timeline->queued += cpu->queue.count;
}

static void add_unknown_time(void *sum, int32_t tid, uint64_t from_ns, uint64_t until_ns)
{
	*(uint64_t *)sum += tid == TID_UNKNOWN ? until_ns - from_ns : 0;
}

bool timeline_knows_who_ran(const struct timeline *timeline, const struct chunk *chunk)
{
	uint64_t from_ns = timeline->horizons[chunk->sink].ns, unknown_ns = 0;

	if (!from_ns || chunk->end_ns <= from_ns)
		return false;
	for (const struct cpu *c = timeline->cpus; c < timeline->cpus + timeline->nr_cpus; c++) {
		if (c->sink == chunk->sink && c->has_code)
			schedule_look(&timeline->threads.schedule, c->number, from_ns,
				      chunk->end_ns, add_unknown_time, &unknown_ns);
	}
	return !unknown_ns;
}

void timeline_end_chunk(struct timeline *timeline, const struct chunk *chunk)
{
	struct horizon *horizon = &timeline->horizons[chunk->sink];
	uint64_t ns;

	for (uint32_t cause = 0; horizon->ns && chunk->restart && cause < GAP_CAUSES; cause++) {
		uint64_t from_ns = chunk->start_ns - MIN(chunk->lost_ns, chunk->start_ns);
		/* The chunks meet at some point while the sink is stopped for a swap. */
		uint64_t until_ns = MIN(chunk->start_ns + (cause == GAP_SWAP ? chunk->lost_ns : 0),
					chunk->end_ns);

		if (chunk->gaps[cause] && is_between_chunks(cause))
			add_gap(timeline, chunk->sink, -1, cause,
				(struct loss){ MIN(horizon->ns, from_ns), until_ns });
	}
	for (struct cpu *cpu = timeline->cpus; cpu < timeline->cpus + timeline->nr_cpus; cpu++) {
		if (cpu->sink == chunk->sink && chunk->end_ns)
			end_stream_chunk(timeline, cpu, chunk);
	}
	*horizon = (struct horizon){ chunk->end_ticks, chunk->end_ns };
	timeline->threads.first_ns = timeline->threads.first_ns ?: chunk->start_ns;
	timeline->threads.latest_ns = MAX(timeline->threads.latest_ns, chunk->end_ns);
	ns = delivered_ns(timeline);
	lose_untraced_cpus(timeline, ns);
	dispatch(timeline, watermark(timeline), SIZE_MAX);
	threads_retire_schedule(&timeline->threads, ns);
	if (ns - timeline->checked_ns >= DEADLINE_PERIOD_NS) {
		/* One check behind, since a stream may hold its last bytes back for a chunk. */
		threads_check_deadlines(&timeline->threads, MIN(timeline->checked_ns, ns),
					is_queued);
		timeline->checked_ns = ns;
	}
}

void timeline_flush(struct timeline *timeline)
{
	for (struct cpu *cpu = timeline->cpus; cpu < timeline->cpus + timeline->nr_cpus; cpu++) {
		end_gap(timeline, cpu, cpu->gap_from_ns);
		settle(timeline, cpu);
	}
	dispatch(timeline, UINT64_MAX, 0);
	threads_check_deadlines(&timeline->threads, delivered_ns(timeline), is_queued);
	threads_end_all(&timeline->threads);
}

void timeline_collect(struct timeline *timeline)
{
	threads_collect(&timeline->threads);
}

void timeline_forget(struct timeline *timeline)
{
	threads_forget(&timeline->threads);
	for (size_t i = 0; i < timeline->nr_cpus; i++)
		cpu_timeline_keep(&timeline->cpus[i].queue);
	functions_sweep(timeline->functions);
}
