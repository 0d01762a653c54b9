// SPDX-License-Identifier: MIT
#include "pipeline/pipeline.h"

#include <assert.h>
#include <string.h>

#include "trace/untraced.h"
#include "pipeline/timeline.h"

/* Collecting is also when the decoder trims its caches. */
#define COLLECT_BYTES (64 * MIB)
/* The memory in which timeslices wait for those of other CPUs. */
#define STORED_QUEUE_LIMIT (256 * MIB)
#define LIVE_QUEUE_LIMIT (64 * MIB)
/* How long the other CPUs wait for a live sink that delivers nothing. */
#define SILENT_SINK_NS (250 * NSEC_PER_MSEC)
#define FORGET_PERIOD_NS NSEC_PER_SEC

struct pipeline {
	struct analysis_list all, flow_users, stack_users;
	struct quality quality;
	struct untraced_runs untraced_runs;
	struct quality untraced_warnings; /* as they stand in @quality */

	/* Of the latest trace. */
	struct trace_config config;
	struct addr_spaces *spaces;
	const struct selection *selection;
	bool live, small, has_kernel;
	struct decoder *decoder; /* NULL unless it is running */
	struct flow_tracker *flow; /* these three are NULL if no analysis needs them */
	struct message_tracker *messages;
	struct timeline *timeline;
	uint64_t *sink_end_ns;
	uint64_t pushed_bytes, next_forget_ns;
	uint64_t capture_ns, lost_ns, strobed, untraced, unsearched, ownerless;
	/* As of the last collection. */
	struct totals collected;
	struct stream_counts *collected_streams;
};

struct pipeline *pipeline_new(void)
{
	return xcalloc(1, sizeof(struct pipeline));
}

static void release_trace(struct pipeline *pipeline)
{
	decoder_free(TAKE(pipeline->decoder));
	flow_tracker_free(TAKE(pipeline->flow));
	message_tracker_free(TAKE(pipeline->messages));
	timeline_free(TAKE(pipeline->timeline));
	addr_spaces_put(TAKE(pipeline->spaces));
	trace_config_clear(&pipeline->config);
	free(TAKE(pipeline->sink_end_ns));
	free(TAKE(pipeline->collected_streams));
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	release_trace(pipeline);
	quality_clear(&pipeline->quality);
	quality_clear(&pipeline->untraced_warnings);
	untraced_runs_clear(&pipeline->untraced_runs);
	free(pipeline);
}

void pipeline_add(struct pipeline *pipeline, struct analysis *analysis)
{
	assert(!pipeline->decoder && pipeline->all.count < MAX_ANALYSES);
	pipeline->all.analyses[pipeline->all.count++] = analysis;
}

void pipeline_remove(struct pipeline *pipeline, const struct analysis *analysis)
{
	struct analysis_list *all = &pipeline->all;
	unsigned int kept = 0;

	assert(!pipeline->decoder);
	for (unsigned int i = 0; i < all->count; i++) {
		if (all->analyses[i] != analysis)
			all->analyses[kept++] = all->analyses[i];
	}
	all->count = kept;
}

static bool uses_stacks(const struct analysis_ops *ops)
{
	return ops->enter || ops->leave || ops->ran || ops->waited || ops->cut || ops->gap ||
	       ops->step || ops->probe;
}

static void attach_analyses(struct pipeline *pipeline)
{
	struct analysis_list *flow = &pipeline->flow_users, *stacks = &pipeline->stack_users;

	flow->count = stacks->count = 0;
	for (unsigned int i = 0; i < pipeline->all.count; i++) {
		struct analysis *analysis = pipeline->all.analyses[i];

		analysis->config = &pipeline->config;
		analysis->spaces = pipeline->spaces;
		if (analysis->ops->flow)
			flow->analyses[flow->count++] = analysis;
		if (uses_stacks(analysis->ops)) {
			assert(stacks->count < STACK_SLOTS);
			analysis->slot = stacks->count;
			stacks->analyses[stacks->count++] = analysis;
		}
	}
}

static void deliver_events(struct pipeline *pipeline, unsigned int stream,
			   const struct event *events, size_t count)
{
	if (!stream_has_code(&pipeline->config.streams[stream]))
		return;
	if (pipeline->flow)
		flow_events(pipeline->flow, stream, events, count);
	if (pipeline->timeline)
		timeline_events(pipeline->timeline, stream, events, count);
}

/* A message comes after the flow before it, and before the rest. */
static void on_events(void *context, unsigned int stream, const struct event *events, size_t count)
{
	struct pipeline *pipeline = context;

	while (pipeline->messages && count) {
		size_t taken = message_events_before(pipeline->messages, stream, events, count);

		if (taken == count)
			break;
		deliver_events(pipeline, stream, events, taken);
		message_deliver(pipeline->messages, stream, &events[taken]);
		events += taken + 1;
		count -= taken + 1;
	}
	deliver_events(pipeline, stream, events, count);
}

static bool wants_thread(void *context, int32_t tid, uint64_t time_ns)
{
	return timeline_wants_thread(((struct pipeline *)context)->timeline, tid, time_ns);
}

static bool selects(void *context, int32_t tid, uint64_t time_ns)
{
	const struct pipeline *pipeline = context;

	return selection_has_tid(pipeline->selection, pipeline->spaces, tid, time_ns);
}

static bool wants_runs(void *context, struct image *image)
{
	const struct analysis_list *list = &((struct pipeline *)context)->stack_users;

	for (unsigned int i = 0; i < list->count; i++) {
		struct analysis *analysis = list->analyses[i];

		if (analysis->ops->wants_runs && analysis->ops->wants_runs(analysis, image))
			return true;
	}
	return false;
}

static bool wants_ranges(void *context, int32_t tid, uint64_t time_ns)
{
	return timeline_wants_branches(((struct pipeline *)context)->timeline, tid, time_ns);
}

static bool is_marked(void *context, struct image *image, struct symbol *symbol)
{
	return timeline_is_marked(((struct pipeline *)context)->timeline, image, symbol);
}

static bool has_probe(void *context, struct image *image, uint64_t offset, uint32_t size)
{
	return timeline_has_probe(((struct pipeline *)context)->timeline, image, offset, size);
}

static void on_edge(void *context, struct image *image, const struct edge *edge)
{
	ANALYSES_CALL(&((struct pipeline *)context)->flow_users, edge, image, edge);
}

/* The least that serves every analysis. */
static enum event_detail needed_detail(const struct pipeline *pipeline)
{
	const struct analysis_list *stacks = &pipeline->stack_users, *flow = &pipeline->flow_users;

	for (unsigned int i = 0; i < flow->count; i++) {
		if (stacks->count || !flow->analyses[i]->ops->edge)
			return DETAIL_RANGES;
	}
	if (!stacks->count)
		return flow->count ? DETAIL_EDGES : DETAIL_RANGES;
	for (unsigned int i = 0; i < stacks->count; i++) {
		if (!stacks->analyses[i]->ops->marked_only)
			return DETAIL_CALLS;
	}
	return DETAIL_MARKED;
}

static void make_stages(struct pipeline *pipeline)
{
	const struct timeline_options options = {
		.analyses = &pipeline->stack_users,
		.queue_limit = pipeline->small ? LIVE_QUEUE_LIMIT : STORED_QUEUE_LIMIT,
		.timeout_ns = pipeline->live ? SILENT_SINK_NS : 0,
	};

	pipeline->messages = message_tracker_new(&pipeline->config, &pipeline->all);
	if (pipeline->flow_users.count)
		pipeline->flow = flow_tracker_new(&pipeline->config, pipeline->spaces,
						  &pipeline->flow_users);
	if (pipeline->stack_users.count)
		pipeline->timeline = timeline_new(&pipeline->config, pipeline->spaces, &options);
}

static bool wants_python(const struct analysis_list *list)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (list->analyses[i]->ops->python)
			return true;
	}
	return false;
}

int pipeline_start(struct pipeline *pipeline, const struct trace_config *config,
		   struct addr_spaces *spaces, const struct pipeline_options *options)
{
	struct decoder_options decoding = {
		.choice = options->decoder,
		.threads = options->threads,
		.cache_limit = options->cache_limit,
		.slice_size = options->slice_size,
		.counts_interrupted = options->counts_interrupted,
		.execs = options->execs,
		.shows_end = options->shows_end,
		.python = !options->interpreter && wants_python(&pipeline->all),
		.live = options->live,
		.selects = options->selection ? selects : NULL,
		.context = pipeline,
		.quality = &pipeline->quality,
	};
	int err;

	pipeline_finish(pipeline);
	release_trace(pipeline);
	trace_config_copy(&pipeline->config, config);
	pipeline->spaces = addr_spaces_get(spaces);
	pipeline->live = options->live;
	pipeline->selection = options->selection;
	pipeline->small = options->live || options->cache_limit;
	pipeline->has_kernel = addr_spaces_have_kernel(spaces);
	pipeline->sink_end_ns = xcalloc(config->nr_sinks, sizeof(uint64_t));
	pipeline->pushed_bytes = pipeline->capture_ns = pipeline->lost_ns = pipeline->strobed = 0;
	pipeline->untraced = pipeline->unsearched = pipeline->ownerless = 0;
	pipeline->collected = (struct totals){ 0 };
	pipeline->collected_streams = xcalloc(config->nr_streams, sizeof(struct stream_counts));

	attach_analyses(pipeline);
	pipeline->stack_users.folds_interpreter = !options->interpreter;
	make_stages(pipeline);
	if (pipeline->flow || pipeline->timeline || pipeline->messages)
		decoding.on_events = on_events;
	decoding.needs = (struct event_needs){ .detail = needed_detail(pipeline),
					       .is_marked = is_marked,
					       .wants_runs = wants_runs,
					       .on_edge = on_edge };
	if (detail_has_stretches(decoding.needs.detail))
		decoding.needs.wants_thread = wants_thread;
	if (analyses_want_probes(&pipeline->stack_users))
		decoding.needs.has_probe = has_probe;
	if (decoding.needs.detail == DETAIL_CALLS)
		decoding.needs.wants_ranges = wants_ranges;
	err = decoder_new(config, spaces, &decoding, &pipeline->decoder);
	if (!err)
		ANALYSES_CALL(&pipeline->all, start);
	return err;
}

/* Adds the time from the end of the sink's previous chunk, and the part of it that was lost. */
static void count_time(struct pipeline *pipeline, const struct chunk *chunk)
{
	uint64_t *end_ns = &pipeline->sink_end_ns[chunk->sink], span;

	if (!chunk->end_ns || chunk->end_ns < chunk->start_ns)
		return;
	if (*end_ns && *end_ns <= chunk->end_ns)
		span = chunk->end_ns - *end_ns;
	else
		span = chunk->end_ns - chunk->start_ns + chunk->lost_ns;
	*end_ns = chunk->end_ns;
	pipeline->capture_ns += MAX(span, chunk->lost_ns);
	pipeline->lost_ns += chunk->lost_ns;
}

static void count_missed(struct pipeline *pipeline, const struct chunk *chunk,
			 const struct allowance *allowance, uint64_t skipped)
{
	bool searched = allowance->is_watched || allowance->bytes == DECODE_ALL;
	uint64_t unsearched = searched ? 0 : skipped, missed = unsearched + chunk->dropped;

	pipeline->unsearched += unsearched;
	if (missed && pipeline->timeline && !timeline_knows_who_ran(pipeline->timeline, chunk))
		pipeline->ownerless += missed;
}

static struct decode_cost decode(struct pipeline *pipeline, const struct chunk *chunk,
				 const struct allowance *allowance)
{
	const struct decode_totals before = *decoder_totals(pipeline->decoder), *after;

	decoder_sample(pipeline->decoder, chunk, allowance);
	after = decoder_totals(pipeline->decoder);
	count_missed(pipeline, chunk, allowance, after->bytes.skipped - before.bytes.skipped);
	return (struct decode_cost){
		.bytes = after->bytes.decoded - before.bytes.decoded,
		.read_bytes = after->read_bytes - before.read_bytes,
		.split_ns = after->split_cpu_ns - before.split_cpu_ns,
		.decode_ns = after->decode_cpu_ns - before.decode_cpu_ns,
	};
}

/* Keeps memory bounded, however long the trace. */
static void tidy(struct pipeline *pipeline, size_t len)
{
	uint64_t before = pipeline->pushed_bytes;

	pipeline->pushed_bytes += len;
	if (!pipeline->live && before / COLLECT_BYTES != pipeline->pushed_bytes / COLLECT_BYTES)
		pipeline_collect(pipeline);
	if (pipeline->live && pipeline->timeline && now_ns() >= pipeline->next_forget_ns) {
		timeline_forget(pipeline->timeline);
		pipeline->next_forget_ns = now_ns() + FORGET_PERIOD_NS;
	}
}

static void add_untraced(struct pipeline *pipeline, const struct record *record)
{
	struct thread_info thread;

	if (pipeline->selection && record->tid != TID_UNKNOWN &&
	    !selects(pipeline, record->tid, record->time_ns))
		return;
	addr_spaces_peek_thread(pipeline->spaces, record->tid, record->time_ns, &thread);
	untraced_runs_add(&pipeline->untraced_runs, record, thread.process_comm);
	pipeline->untraced++;
}

/* The list of processes changes, so each warning takes the place of the one before. */
static void warn_of_untraced(struct pipeline *pipeline)
{
	if (pipeline->untraced == pipeline->collected.untraced)
		return;
	quality_retract(&pipeline->quality, &pipeline->untraced_warnings);
	quality_clear(&pipeline->untraced_warnings);
	untraced_runs_warn(&pipeline->untraced_runs, &pipeline->config,
			   &pipeline->untraced_warnings);
	quality_merge(&pipeline->quality, &pipeline->untraced_warnings);
}

struct decode_cost pipeline_push_within(struct pipeline *pipeline, const struct record *record,
					const struct allowance *allowance)
{
	const struct chunk *chunk = record_chunk(record);
	struct decode_cost cost = { 0 };

	ANALYSES_CALL(&pipeline->all, record, record);
	if (record->kind == RECORD_SCHED && pipeline->timeline)
		timeline_sched(pipeline->timeline, record->sched);
	if (record->kind == RECORD_UNTRACED)
		add_untraced(pipeline, record);
	if (!chunk)
		return cost;
	count_time(pipeline, chunk);
	if (pipeline->messages)
		message_begin_chunk(pipeline->messages, chunk);
	cost = decode(pipeline, chunk, allowance);
	if (pipeline->timeline) {
		/* What a skipped chunk costs is overhead, which must not use up the budget. */
		uint64_t began_ns = cost.read_bytes ? thread_cpu_ns() : 0;

		timeline_end_chunk(pipeline->timeline, chunk);
		cost.decode_ns += cost.read_bytes ? thread_cpu_ns() - began_ns : 0;
	}
	tidy(pipeline, chunk->len);
	return cost;
}

void pipeline_push(void *pipeline, const struct record *record)
{
	pipeline_push_within(pipeline, record, &(struct allowance){ DECODE_ALL });
}

static void on_block(void *context, const struct block_count *block)
{
	ANALYSES_CALL(&((struct pipeline *)context)->all, block, block);
}

static void on_python(void *context, const struct python_count *count)
{
	ANALYSES_CALL(&((struct pipeline *)context)->all, python, count);
}

static void on_thread(void *context, int32_t tid, uint64_t time_ns,
		      const struct thread_count *count)
{
	struct pipeline *pipeline = context;
	struct thread_info thread;

	addr_spaces_thread(pipeline->spaces, tid, time_ns, &thread);
	if (count->strobed)
		pipeline->strobed += count->instructions;
	ANALYSES_CALL(&pipeline->all, thread, &thread, count);
}

static void on_missing(void *context, int32_t tid, uint64_t time_ns, struct image *image,
		       uint64_t count)
{
	struct pipeline *pipeline = context;
	struct thread_info thread;

	addr_spaces_thread(pipeline->spaces, tid, time_ns, &thread);
	if (image_patch_kind(image) != PATCH_KINDS &&
	    pipeline->quality.nr_warnings < MAX_PATCH_WARNINGS)
		quality_warn(&pipeline->quality, "%s ran code in %s that is not counted: %s",
			     thread.process_comm, image_name(image), image_why_absent(image));
	ANALYSES_CALL(&pipeline->all, missing, &thread, image, count);
}

/* Of the whole trace so far. */
static struct totals read_totals(const struct pipeline *pipeline)
{
	const struct decode_totals *decoded = decoder_totals(pipeline->decoder);
	struct totals totals = {
		.bytes = decoded->bytes,
		.unsearched = pipeline->unsearched,
		.ownerless = pipeline->ownerless,
		/* The kernel's own code runs untraced on the way into and out of a power-down. */
		.lossless_gaps = pipeline->has_kernel ? 0 : decoded->lossless_gaps,
		.capture_ns = pipeline->capture_ns,
		.lost_ns = pipeline->lost_ns,
		.strobed = pipeline->strobed,
		.untraced = pipeline->untraced,
		.unverified = decoded->unverified,
		.timestamps = decoded->timestamps,
		.stray_timestamps = decoded->stray_timestamps,
	};

	memcpy(totals.gaps, decoded->gaps, sizeof(totals.gaps));
	for (size_t i = 0; i < pipeline->config.nr_streams; i++) {
		totals.instructions += decoded->streams[i].instructions;
		totals.exceptions += decoded->streams[i].exceptions;
		totals.messages += decoded->streams[i].messages;
		totals.cycles += decoded->streams[i].cycles;
		totals.missing_image += decoded->streams[i].missing_image;
	}
	return totals;
}

static struct stream_counts stream_gain(const struct stream_counts *now,
					const struct stream_counts *before)
{
	return (struct stream_counts){
		.instructions = now->instructions - before->instructions,
		.exceptions = now->exceptions - before->exceptions,
		.messages = now->messages - before->messages,
		.missing_image = now->missing_image - before->missing_image,
		.cycles = now->cycles - before->cycles,
		.fast_bytes = now->fast_bytes - before->fast_bytes,
		.opencsd_bytes = now->opencsd_bytes - before->opencsd_bytes,
		.skipped_bytes = now->skipped_bytes - before->skipped_bytes,
	};
}

static void deliver_totals(struct pipeline *pipeline)
{
	const struct stream_counts *now = decoder_totals(pipeline->decoder)->streams;
	CLEANUP(free)
	struct stream_counts *streams = xcalloc(pipeline->config.nr_streams, sizeof(*streams));
	struct totals gained = read_totals(pipeline);

	for (size_t i = 0; i < pipeline->config.nr_streams; i++) {
		streams[i] = stream_gain(&now[i], &pipeline->collected_streams[i]);
		pipeline->collected_streams[i] = now[i];
	}
	totals_add(&gained, &pipeline->collected, -1);
	totals_add(&pipeline->collected, &gained, 1);
	totals_add(&pipeline->quality.totals, &gained, 1);
	ANALYSES_CALL(&pipeline->all, collected, &gained, streams);
}

void pipeline_collect(struct pipeline *pipeline)
{
	const struct count_sink sink = {
		.block = on_block,
		.thread = on_thread,
		.missing = on_missing,
		.python = on_python,
		.context = pipeline,
	};

	if (!pipeline->decoder)
		return;
	decoder_collect(pipeline->decoder, &sink);
	if (pipeline->timeline)
		timeline_collect(pipeline->timeline);
	warn_of_untraced(pipeline);
	deliver_totals(pipeline);
}

void pipeline_finish(struct pipeline *pipeline)
{
	if (!pipeline->decoder)
		return;
	decoder_finish(pipeline->decoder);
	decoder_shrink(pipeline->decoder);
	pipeline_collect(pipeline);
	decoder_free(TAKE(pipeline->decoder));
	if (pipeline->flow)
		flow_finish(pipeline->flow);
	if (pipeline->timeline)
		timeline_flush(pipeline->timeline);
	ANALYSES_CALL(&pipeline->all, finish);
}

struct quality *pipeline_quality(struct pipeline *pipeline)
{
	return &pipeline->quality;
}
