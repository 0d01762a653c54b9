// SPDX-License-Identifier: MIT
#include "decode/decode.h"

#include "decode/frames.h"
#include "decode/plan.h"
#include "decode/pool.h"
#include "decode/stream.h"

#define THREAD_CACHE_LIMIT (48 * MIB)

/*
 * A chunk is decoded in slices.  Small ones stay in the processor's cache from the deformatter to
 * the decoder; sharing out, among threads or within an allowance, is better done on large ones.
 */
#define SMALL_SLICE (128 * KIB)
#define LARGE_SLICE (1 * MIB)
/* Room for the last stretch that starts in a span to end. */
#define SPAN_TAIL (16 * KIB)

struct buffer {
	struct frames frames;
	struct stream **streams;
	size_t nr_streams;
	struct chunk chunk; /* the latest, without its bytes */
	uint64_t held_ns; /* the bytes of an incomplete frame were emitted after this */
	bool explained; /* a gap has been counted, and no trace has come since */
	uint64_t pending;
};

struct decoder {
	struct setting setting;
	struct buffer *buffers;
	size_t nr_buffers;
	struct stream *streams;
	size_t nr_streams;

	struct worker *workers;
	unsigned int nr_workers;
	struct pool *pool;
	struct plan plan;
	struct buffer *busy; /* whose walks have been started, and not yet finished */

	struct decode_totals totals;
	unsigned int notices;
	uint64_t own_cpu_ns; /* of the calling threads */
};

static void run_walk(void *context, unsigned int thread, size_t walk)
{
	struct decoder *decoder = context;

	stream_walk(&decoder->plan.walks[walk], &decoder->workers[thread]);
}

static void add_streams(struct decoder *decoder, const struct layout *layout)
{
	decoder->nr_buffers = layout->nr_buffers;
	decoder->buffers = xcalloc(layout->nr_buffers, sizeof(*decoder->buffers));
	for (size_t i = 0; i < layout->nr_buffers; i++)
		frames_init(&decoder->buffers[i].frames, layout->buffers[i].framing);

	decoder->nr_streams = layout->nr_units;
	decoder->streams = xcalloc(layout->nr_units, sizeof(*decoder->streams));
	decoder->totals.streams = xcalloc(layout->nr_units, sizeof(*decoder->totals.streams));
	for (size_t i = 0; i < layout->nr_units; i++) {
		const struct trace_unit *unit = &layout->units[i];
		struct buffer *buffer = &decoder->buffers[unit->buffer];
		struct stream *stream = &decoder->streams[i];

		stream_init(stream, i, unit, decoder->setting.options.choice);
		*APPEND(buffer->streams, buffer->nr_streams) = stream;
		frames_route(&buffer->frames, unit->trace_id, &stream->incoming);
	}
}

int decoder_new(const struct layout *layout, struct spaces *spaces,
		const struct decoder_options *options, struct decoder **result)
{
	CLEANUP(decoder_free) struct decoder *decoder = xcalloc(1, sizeof(*decoder));
	int ret;

	decoder->setting = (struct setting){ *options, spaces_get(spaces), layout->clock_error_ns };
	add_streams(decoder, layout);

	/* Events must reach their handler in order, on the calling thread. */
	decoder->nr_workers = options->on_events ? 1 : MAX(options->threads, 1);
	decoder->workers = xcalloc(decoder->nr_workers, sizeof(*decoder->workers));
	for (unsigned int i = 0; i < decoder->nr_workers; i++)
		decoder->workers[i].cache = (struct cache){
			.limit = options->cache_limit / decoder->nr_workers ?: THREAD_CACHE_LIMIT,
			.epoch = 1,
		};
	ret = pool_new(decoder->nr_workers, run_walk, decoder, &decoder->pool);
	if (ret)
		return ret;
	*result = TAKE(decoder);
	return 0;
}

static void give_notices(struct decoder *decoder, unsigned int notices)
{
	for (notices &= ~decoder->notices; notices; notices &= notices - 1) {
		decoder->notices |= notices & -notices;
		notice_give(__builtin_ctz(notices), &decoder->totals);
	}
}

/* Brings the totals up to date with a buffer. */
static void account(struct decoder *decoder, struct buffer *buffer)
{
	struct byte_counts *bytes = &decoder->totals.bytes;
	struct frame_counts *counts = &buffer->frames.counts;

	bytes->overhead += counts->overhead;
	bytes->unsynced += counts->unsynced;
	bytes->skipped += counts->skipped + counts->strays;
	if (counts->strays)
		give_notices(decoder, 1u << NOTICE_STRAYS);
	*counts = (struct frame_counts){ 0 };

	bytes->pending -= buffer->pending;
	buffer->pending = buffer->frames.nr_held;
	for (size_t i = 0; i < buffer->nr_streams; i++)
		buffer->pending += stream_pending(buffer->streams[i]);
	bytes->pending += buffer->pending;
}

/* Until finish_walks(), only the deformatters and the incoming bytes are the caller's to change. */
static void start_walks(struct decoder *decoder, struct buffer *buffer, enum patience patience)
{
	for (size_t i = 0; i < decoder->plan.nr_walks; i++) {
		struct walk *walk = &decoder->plan.walks[i];

		walk->setting = &decoder->setting;
		walk->chunk = &buffer->chunk;
		walk->patience = walk->end == WALK_OPEN ? patience : PATIENCE_NONE;
	}
	decoder->busy = buffer;
	pool_start(decoder->pool, decoder->plan.nr_walks);
}

static void finish_walks(struct decoder *decoder)
{
	struct walk *walks = decoder->plan.walks;
	size_t count = decoder->plan.nr_walks, walked = 0;

	if (!decoder->busy)
		return;
	pool_finish(decoder->pool);
	for (size_t i = 0; i < count; i++) {
		stream_count(&walks[i], &decoder->totals);
		give_notices(decoder, walks[i].notices);
		walked += walks[i].at - walks[i].from;
		if (i + 1 == count || walks[i + 1].stream != walks[i].stream) {
			stream_advance(&walks[i], walked, &decoder->totals);
			walked = 0;
		}
	}
	decoder->plan.nr_walks = 0;
	account(decoder, TAKE(decoder->busy));
}

/* Decodes the whole packets that a stream has held back, in the hope of more bytes. */
static void stop_waiting(struct decoder *decoder, struct buffer *buffer, struct stream *stream,
			 enum patience patience)
{
	finish_walks(decoder);
	if (!stream_pending(stream) || !cursor_synced(&stream->cursor))
		return;
	queue_seal(&stream->queue);
	plan_walk(&decoder->plan, stream, stream->resume, stream->queue.len, true);
	start_walks(decoder, buffer, patience);
	finish_walks(decoder);
}

/* A stream's trace ends here; with an event for @cause, unless that is NULL. */
static void end_stream(struct decoder *decoder, struct buffer *buffer, struct stream *stream,
		       const unsigned int *cause)
{
	struct decode_totals *totals = &decoder->totals;
	struct walk walk = { &decoder->setting, stream, &buffer->chunk };
	bool skipping;
	size_t rest;

	stop_waiting(decoder, buffer, stream, PATIENCE_NONE);
	skipping = stream->cursor.sync == SYNC_SKIPPING || (cause && *cause == GAP_SKIPPED);
	walk.cursor = stream->cursor;
	walk_begin(&walk, decoder->workers);
	if (cause)
		walk_break(&walk, *cause);
	else
		walk_stop(&walk, SYNC_LOST);
	walk_flush(&walk);
	stream_count(&walk, totals);
	give_notices(decoder, walk.notices);
	stream->cursor = walk.cursor;

	rest = stream_drop(stream);
	*(skipping ? &totals->bytes.skipped : &totals->bytes.unsynced) += rest;
	totals->streams[stream->number].skipped_bytes += skipping ? rest : 0;
}

static void break_streams(struct decoder *decoder, struct buffer *buffer, unsigned int cause)
{
	for (size_t i = 0; i < buffer->nr_streams; i++)
		end_stream(decoder, buffer, buffer->streams[i], &cause);
}

/* Tells of a gap after which decoding can go on. */
static void announce_gap(struct decoder *decoder, const struct buffer *buffer, unsigned int cause)
{
	const struct decoder_options *options = &decoder->setting.options;
	struct event event = { .kind = EVENT_GAP, .cause = cause };

	for (size_t i = 0; i < buffer->nr_streams && options->on_events; i++)
		if (cursor_synced(&buffer->streams[i]->cursor))
			options->on_events(options->context, buffer->streams[i]->number, &event, 1);
}

/* Takes in all that a chunk says, other than its bytes. */
static void begin_chunk(struct decoder *decoder, struct buffer *buffer, const struct chunk *chunk)
{
	unsigned int cause = GAP_UNEXPLAINED;

	decoder->totals.bytes.captured += chunk->len + chunk->dropped;
	decoder->totals.bytes.dropped += chunk->dropped;
	for (unsigned int i = GAP_CAUSES; i--;) {
		decoder->totals.gaps[i] += chunk->gaps[i];
		/* A unit that was stopped in order, before it lost power, missed nothing. */
		if (chunk->gaps[i] && (chunk->restart || i != GAP_POWER))
			cause = i;
	}
	if (chunk->restart) {
		break_streams(decoder, buffer, cause);
		buffer->explained = cause != GAP_UNEXPLAINED;
	} else if (cause != GAP_UNEXPLAINED) {
		announce_gap(decoder, buffer, cause);
	}

	chunk_copy_header(&buffer->chunk, chunk);
	for (size_t i = 0; i < buffer->nr_streams; i++) {
		struct stream *stream = buffer->streams[i];

		if (!stream_pending(stream) || !cursor_synced(&stream->cursor))
			stream->from_ns = buffer->held_ns;
	}
	for (unsigned int i = 0; i < decoder->nr_workers; i++)
		decoder->workers[i].cache.epoch++;
}

/* Takes at most @len bytes apart, up to the first break in them, and returns how many. */
static size_t split_slice(struct decoder *decoder, struct buffer *buffer, const uint8_t *bytes,
			  size_t len, enum frames_end *end)
{
	uint64_t started = thread_cpu_ns();

	len = frames_split(&buffer->frames, bytes, len, end);
	decoder->totals.split_cpu_ns += thread_cpu_ns() - started;
	return len;
}

static void take_slice(struct buffer *buffer)
{
	for (size_t i = 0; i < buffer->nr_streams; i++) {
		if (stream_take_incoming(buffer->streams[i])) {
			buffer->streams[i]->fed_ns = buffer->chunk.end_ns;
			buffer->explained = false;
		}
	}
}

static void start_slice(struct decoder *decoder, struct buffer *buffer, enum frames_end end)
{
	start_walks(decoder, buffer, PATIENCE_TIME);

	if (end != FRAMES_MORE && !buffer->explained) {
		unsigned int cause = end == FRAMES_BARRIER ? GAP_WRAP : GAP_BAD_TRACE;

		decoder->totals.gaps[cause]++;
		break_streams(decoder, buffer, cause);
		buffer->explained = true;
	}
}

/* Each slice is taken apart while the other threads still walk the one before it. */
static void decode_chunk(struct decoder *decoder, struct buffer *buffer, const struct chunk *chunk,
			 size_t allowance)
{
	double share = allowance < chunk->len ? (double)allowance / (double)chunk->len : 1;
	size_t slice = decoder->setting.options.turn ?: SMALL_SLICE, at = 0;

	if (share < 1 || decoder->nr_workers > 1)
		slice = LARGE_SLICE;
	do {
		enum frames_end end = FRAMES_MORE;
		size_t len = MIN(chunk->len - at, slice);

		if (len)
			len = split_slice(decoder, buffer, chunk->data + at, len, &end);
		finish_walks(decoder);
		if (!at)
			begin_chunk(decoder, buffer, chunk);
		take_slice(buffer);
		plan_streams(&decoder->plan, buffer->streams, buffer->nr_streams,
			     share < 1 ? (size_t)((double)len * share) : DECODE_ALL,
			     decoder->nr_workers);
		start_slice(decoder, buffer, end);
		at += len;
	} while (at < chunk->len);

	/* Time has gone on without a stream, so the timestamp that it waits for is not coming. */
	for (size_t i = 0; i < buffer->nr_streams; i++)
		if (buffer->streams[i]->stalled && buffer->streams[i]->fed_ns != chunk->end_ns)
			stop_waiting(decoder, buffer, buffer->streams[i], PATIENCE_SYNC);
	if (buffer->frames.nr_held <= chunk->len)
		buffer->held_ns = chunk->start_ns;
}

static void skip_bytes(struct decoder *decoder, struct buffer *buffer, size_t len)
{
	break_streams(decoder, buffer, GAP_SKIPPED);
	frames_skip(&buffer->frames, len);
	if (buffer->nr_streams == 1)
		decoder->totals.streams[buffer->streams[0]->number].skipped_bytes += len;
}

static void skip_chunk(struct decoder *decoder, struct buffer *buffer, const struct chunk *chunk)
{
	finish_walks(decoder);
	begin_chunk(decoder, buffer, chunk);
	skip_bytes(decoder, buffer, chunk->len);
}

/* A buffer of one stream hides no quiet one, so most of a flood need not even be read. */
static bool wants_span(const struct buffer *buffer, const struct chunk *chunk, size_t allowance)
{
	return buffer->nr_streams == 1 && buffer->streams[0]->etm4 && chunk->len >= SMALL_SLICE &&
	       allowance < chunk->len / 4;
}

static void decode_span(struct decoder *decoder, struct buffer *buffer, const struct chunk *chunk,
			size_t allowance)
{
	enum frames_end end;
	size_t from, to, len;

	finish_walks(decoder);
	begin_chunk(decoder, buffer, chunk);
	plan_span(&decoder->plan, chunk->len, allowance, &from, &to);
	skip_bytes(decoder, buffer, from);

	len = frames_split(&buffer->frames, chunk->data + from,
			   MIN(to + SPAN_TAIL, chunk->len) - from, &end);
	take_slice(buffer);
	plan_head(&decoder->plan, buffer->streams[0],
		  to - from < len ? (double)(to - from) / (double)len : 1);
	start_slice(decoder, buffer, end);
	skip_bytes(decoder, buffer, chunk->len - from - len);
}

static void account_time(struct decoder *decoder, uint64_t started)
{
	decoder->own_cpu_ns += thread_cpu_ns() - started;
	decoder->totals.decode_cpu_ns = decoder->own_cpu_ns - decoder->totals.split_cpu_ns +
					pool_cpu_ns(decoder->pool);
}

void decoder_feed(struct decoder *decoder, const struct chunk *chunk, size_t allowance)
{
	struct buffer *buffer = &decoder->buffers[chunk->buffer];
	uint64_t started = thread_cpu_ns();

	if (chunk->restart)
		frames_restart(&buffer->frames);
	if (!buffer->frames.nr_held)
		buffer->held_ns = chunk->start_ns;
	if (!allowance && chunk->len)
		skip_chunk(decoder, buffer, chunk);
	else if (wants_span(buffer, chunk, allowance))
		decode_span(decoder, buffer, chunk, allowance);
	else
		decode_chunk(decoder, buffer, chunk, allowance);
	if (decoder->nr_workers == 1 || allowance != DECODE_ALL)
		finish_walks(decoder);
	account(decoder, buffer);
	account_time(decoder, started);
}

void decoder_finish(struct decoder *decoder)
{
	for (size_t i = 0; i < decoder->nr_buffers; i++) {
		struct buffer *buffer = &decoder->buffers[i];

		frames_restart(&buffer->frames);
		for (size_t j = 0; j < buffer->nr_streams; j++)
			end_stream(decoder, buffer, buffer->streams[j], NULL);
		account(decoder, buffer);
	}
}

void decoder_collect(struct decoder *decoder, const struct count_sink *sink)
{
	finish_walks(decoder);
	for (unsigned int i = 0; i < decoder->nr_workers; i++) {
		cache_collect(&decoder->workers[i].cache, sink);
		tally_collect(&decoder->workers[i].tally, sink);
	}
}

const struct decode_totals *decoder_totals(const struct decoder *decoder)
{
	return &decoder->totals;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	finish_walks(decoder);
	pool_free(decoder->pool);
	for (unsigned int i = 0; i < decoder->nr_workers; i++) {
		tally_collect(&decoder->workers[i].tally, &(struct count_sink){ 0 });
		cache_clear(&decoder->workers[i].cache);
	}
	for (size_t i = 0; i < decoder->nr_streams; i++)
		stream_clear(&decoder->streams[i]);
	for (size_t i = 0; i < decoder->nr_buffers; i++) {
		frames_clear(&decoder->buffers[i].frames);
		free(decoder->buffers[i].streams);
	}
	for (size_t i = 0; i < decoder->totals.nr_warnings; i++)
		free(decoder->totals.warnings[i]);
	spaces_put(decoder->setting.spaces);
	free(decoder->totals.warnings);
	free(decoder->totals.streams);
	free(decoder->plan.walks);
	free(decoder->workers);
	free(decoder->streams);
	free(decoder->buffers);
	free(decoder);
}
