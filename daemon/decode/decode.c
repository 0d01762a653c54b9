// SPDX-License-Identifier: MIT
#include "decode/internal.h"

#define THREAD_CACHE_LIMIT (48 * MIB)
#define IDLE_SINK_NS (250 * NSEC_PER_MSEC)

static void run_walk(void *context, unsigned int thread, size_t walk)
{
	struct decoder *decoder = context;

	stream_walk(&decoder->plan.walks[walk], &decoder->workers[thread]);
}

static void add_streams(struct decoder *decoder, const struct trace_config *config)
{
	decoder->nr_sinks = config->nr_sinks;
	decoder->sinks = xcalloc(config->nr_sinks, sizeof(*decoder->sinks));
	for (size_t i = 0; i < config->nr_sinks; i++) {
		memcpy(decoder->sinks[i].name, config->sinks[i].name, SINK_NAME_SIZE);
		decoder->sinks[i].may_discard = config->sinks[i].may_discard;
		frames_init(&decoder->sinks[i].frames, config->sinks[i].framing);
		frames_ignore(&decoder->sinks[i].frames, &config->sinks[i]);
	}

	decoder->nr_streams = config->nr_streams;
	decoder->streams = xcalloc(config->nr_streams, sizeof(*decoder->streams));
	decoder->totals.streams = xcalloc(config->nr_streams, sizeof(*decoder->totals.streams));
	decoder->recent_bytes = xcalloc(config->nr_streams, sizeof(*decoder->recent_bytes));
	decoder->plan.arrears = xcalloc(config->nr_streams, sizeof(*decoder->plan.arrears));
	for (size_t i = 0; i < config->nr_streams; i++) {
		const struct trace_stream *traced = &config->streams[i];
		struct sink_state *sink = &decoder->sinks[traced->sink];
		struct stream *stream = &decoder->streams[i];

		stream_init(stream, i, traced, decoder->setting.options.choice);
		*APPEND(sink->streams, sink->nr_streams) = stream;
		frames_route(&sink->frames, traced->trace_id, &stream->incoming);
	}
}

int decoder_new(const struct trace_config *config, struct addr_spaces *spaces,
		const struct decoder_options *options, struct decoder **result)
{
	CLEANUP(decoder_free) struct decoder *decoder = xcalloc(1, sizeof(*decoder));
	int ret;

	decoder->setting = (struct setting){ *options, addr_spaces_get(spaces),
					     config->clock_error_ns };
	decoder->buffer = xrealloc(NULL, 1, LARGE_SLICE + CHUNK_PADDING);
	add_streams(decoder, config);
	decoder->python = (struct python_threads){ spaces, options->live };

	/* Events must reach their handler in order, on the calling thread. */
	decoder->nr_workers = options->on_events ? 1 : MAX(options->threads, 1);
	decoder->workers = xcalloc(decoder->nr_workers, sizeof(*decoder->workers));
	for (unsigned int i = 0; i < decoder->nr_workers; i++)
		decoder->workers[i].cache = (struct cache){
			.limit = options->cache_limit / decoder->nr_workers ?: THREAD_CACHE_LIMIT,
			.epoch = 1,
			.options = &decoder->setting.options,
		};
	ret = pool_new(decoder->nr_workers, run_walk, decoder, &decoder->pool);
	if (ret)
		return ret;
	*result = TAKE(decoder);
	return 0;
}

static void give_notices(struct decoder *decoder, const struct walk *walk)
{
	struct quality *quality = decoder->setting.options.quality;
	struct thread_info thread;

	if (!quality)
		return;
	for (unsigned int fresh = walk->notices & ~decoder->notices; fresh; fresh &= fresh - 1)
		notice_give(__builtin_ctz(fresh), quality);
	decoder->notices |= walk->notices;
	if (walk->unverified_tid) {
		addr_spaces_thread(decoder->setting.spaces, walk->unverified_tid,
				   walk->chunk->end_ns, &thread);
		notice_unverified(thread.process_comm, quality);
	}
}

/* The list of IDs grows, so each warning takes the place of the one before. */
static void warn_of_strays(struct sink_state *sink, struct quality *quality)
{
	CLEANUP(free) char *text = NULL;

	if (sink->stray_warning.nr_warnings &&
	    !memcmp(sink->warned_ids, sink->frames.stray_ids, sizeof(sink->warned_ids)))
		return;
	memcpy(sink->warned_ids, sink->frames.stray_ids, sizeof(sink->warned_ids));
	text = frames_strays_text(&sink->frames, sink->name);
	quality_retract(quality, &sink->stray_warning);
	quality_clear(&sink->stray_warning);
	quality_warn(&sink->stray_warning, "%s", text);
	quality_merge(quality, &sink->stray_warning);
}

void decoder_account(struct decoder *decoder, struct sink_state *sink)
{
	struct byte_counts *bytes = &decoder->totals.bytes;
	struct frame_counts *counts = &sink->frames.counts;

	bytes->overhead += counts->overhead;
	bytes->unsynced += counts->unsynced;
	bytes->skipped += counts->skipped + counts->strays;
	if (counts->strays && decoder->setting.options.quality)
		warn_of_strays(sink, decoder->setting.options.quality);
	*counts = (struct frame_counts){ 0 };

	bytes->pending -= sink->pending;
	sink->pending = sink->frames.nr_held;
	for (size_t i = 0; i < sink->nr_streams; i++)
		sink->pending += stream_pending(sink->streams[i]);
	bytes->pending += sink->pending;
}

void decoder_start_walks(struct decoder *decoder, struct sink_state *sink, enum lookahead lookahead)
{
	for (size_t i = 0; i < decoder->plan.nr_walks; i++) {
		struct walk *walk = &decoder->plan.walks[i];

		walk->setting = &decoder->setting;
		walk->chunk = &sink->chunk;
		walk->lookahead = walk->end == WALK_OPEN ? lookahead : LOOKAHEAD_NONE;
	}
	decoder->busy = sink;
	pool_start(decoder->pool, decoder->plan.nr_walks);
}

void decoder_finish_walks(struct decoder *decoder)
{
	struct walk *walks = decoder->plan.walks;
	size_t count = decoder->plan.nr_walks, walked = 0;

	if (!decoder->busy)
		return;
	pool_finish(decoder->pool);
	for (size_t i = 0; i < count; i++) {
		stream_count(&walks[i], &decoder->totals);
		python_threads_take(&decoder->python, walks[i].stream->number, &walks[i].python);
		give_notices(decoder, &walks[i]);
		walked += walks[i].at - walks[i].from;
		if (i + 1 == count || walks[i + 1].stream != walks[i].stream) {
			stream_advance(&walks[i], walked, &decoder->totals);
			walked = 0;
		}
	}
	decoder->plan.nr_walks = 0;
	decoder_account(decoder, TAKE(decoder->busy));
}

void decoder_stop_waiting(struct decoder *decoder, struct sink_state *sink, struct stream *stream,
			  enum lookahead lookahead)
{
	decoder_finish_walks(decoder);
	if (!stream_pending(stream) || !cursor_synced(&stream->cursor))
		return;
	queue_seal(&stream->queue);
	plan_walk(&decoder->plan, stream, stream->resume, stream->queue.len, true)->skipped_ratio =
		(float)sink->spans.ratio;
	decoder_start_walks(decoder, sink, lookahead);
	decoder_finish_walks(decoder);
}

/* A stream's trace ends here; with an event for @cause, unless that is NULL. */
static void end_stream(struct decoder *decoder, struct sink_state *sink, struct stream *stream,
		       const unsigned int *cause)
{
	struct decode_totals *totals = &decoder->totals;
	struct walk walk = { &decoder->setting, stream, &sink->chunk };
	bool skipping;
	size_t rest;

	decoder_stop_waiting(decoder, sink, stream, LOOKAHEAD_NONE);
	skipping = stream->cursor.sync == SYNC_SKIPPING || (cause && gap_is_skip(*cause));
	walk.cursor = stream->cursor;
	walk_begin(&walk, decoder->workers);
	if (!cause && decoder->setting.options.shows_end && walk.cursor.pc_state == PC_KNOWN &&
	    !walk.cursor.opencsd)
		walk_event(&walk,
			   &(struct event){ .kind = EVENT_TRACE_ON, .address = walk.cursor.pc });
	if (cause)
		walk_break(&walk, *cause);
	else
		walk_stop(&walk, SYNC_LOST);
	walk_flush(&walk);
	stream_count(&walk, totals);
	python_threads_take(&decoder->python, stream->number, &walk.python);
	give_notices(decoder, &walk);
	stream->cursor = walk.cursor;

	rest = stream_drop(stream);
	*(skipping ? &totals->bytes.skipped : &totals->bytes.unsynced) += rest;
	totals->streams[stream->number].skipped_bytes += skipping ? rest : 0;
}

void decoder_break_streams(struct decoder *decoder, struct sink_state *sink, unsigned int cause)
{
	for (size_t i = 0; i < sink->nr_streams; i++)
		end_stream(decoder, sink, sink->streams[i], &cause);
}

/* Under an operating system a unit syncs whenever it starts, so only a stub can be without that. */
static void warn_of_unsynced(const struct decoder *decoder, const struct sink_state *sink)
{
	uint64_t ids[TRACE_IDS / 64] = { 0 };

	for (size_t i = 0; i < sink->nr_streams; i++) {
		const struct stream *stream = sink->streams[i];
		const struct stream_counts *counts = &decoder->totals.streams[stream->number];

		if (stream->config.memory && decoder->recent_bytes[stream->number] &&
		    !counts->fast_bytes && !counts->opencsd_bytes && !counts->skipped_bytes)
			id_set_add(ids, stream->config.trace_id % TRACE_IDS);
	}
	if (decoder->setting.options.quality)
		notice_never_synced(ids, decoder->setting.options.quality);
}

void decoder_finish(struct decoder *decoder)
{
	for (size_t i = 0; i < decoder->nr_sinks; i++) {
		struct sink_state *sink = &decoder->sinks[i];

		frames_restart(&sink->frames);
		for (size_t j = 0; j < sink->nr_streams; j++)
			end_stream(decoder, sink, sink->streams[j], NULL);
		decoder_account(decoder, sink);
		warn_of_unsynced(decoder, sink);
	}
	python_threads_finish(&decoder->python);
}

void decoder_shrink(struct decoder *decoder)
{
	for (unsigned int i = 0; i < decoder->nr_workers; i++)
		cache_drop_memos(&decoder->workers[i].cache);
}

/* Every sink has delivered what came before this, or in live trace is taken to be idle. */
static uint64_t delivered_ticks(const struct decoder *decoder)
{
	uint64_t ticks = UINT64_MAX, latest_ns = 0;

	for (size_t i = 0; i < decoder->nr_sinks; i++)
		latest_ns = MAX(latest_ns, decoder->sinks[i].chunk.end_ns);
	for (size_t i = 0; i < decoder->nr_sinks; i++) {
		const struct chunk *chunk = &decoder->sinks[i].chunk;

		if (!decoder->python.live || chunk->end_ns + IDLE_SINK_NS >= latest_ns)
			ticks = MIN(ticks, chunk->end_ticks);
	}
	return ticks;
}

void decoder_collect(struct decoder *decoder, const struct count_sink *sink)
{
	decoder_finish_walks(decoder);
	for (unsigned int i = 0; i < decoder->nr_workers; i++) {
		cache_collect(&decoder->workers[i].cache, sink);
		thread_counts_collect(&decoder->workers[i].threads, sink);
		python_worker_collect(&decoder->workers[i].python, sink);
	}
	python_threads_collect(&decoder->python, delivered_ticks(decoder), sink);
}

const struct decode_totals *decoder_totals(const struct decoder *decoder)
{
	return &decoder->totals;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	decoder_finish_walks(decoder);
	pool_free(decoder->pool);
	for (unsigned int i = 0; i < decoder->nr_workers; i++) {
		thread_counts_collect(&decoder->workers[i].threads, &(struct count_sink){ 0 });
		python_worker_collect(&decoder->workers[i].python, &(struct count_sink){ 0 });
		cache_clear(&decoder->workers[i].cache);
	}
	python_threads_clear(&decoder->python);
	for (size_t i = 0; i < decoder->nr_streams; i++)
		stream_clear(&decoder->streams[i]);
	for (size_t i = 0; i < decoder->nr_sinks; i++) {
		frames_clear(&decoder->sinks[i].frames);
		quality_clear(&decoder->sinks[i].stray_warning);
		free(decoder->sinks[i].streams);
	}
	addr_spaces_put(decoder->setting.spaces);
	free(decoder->totals.streams);
	free(decoder->plan.walks);
	free(decoder->plan.arrears);
	free(decoder->buffer);
	free(decoder->recent_bytes);
	free(decoder->workers);
	free(decoder->streams);
	free(decoder->sinks);
	free(decoder);
}
