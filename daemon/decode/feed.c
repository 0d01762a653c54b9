// SPDX-License-Identifier: MIT
/* Takes a chunk through the deformatter, or past it, as its allowance says. */
#include "decode/internal.h"

#include "util/log.h"

/* Each stream loses half a sync interval at the start of a span, so a span holds several of each. */
#define SPAN_PER_STREAM (32 * KIB)
#define SPAN_MAX LARGE_SLICE
/* How a sink is shared among its streams is averaged over about so many bytes. */
#define SHARE_SPAN (1.0 * MIB)

/* Reports a gap after which decoding can go on. */
static void announce_gap(struct decoder *decoder, const struct sink_state *sink, unsigned int cause)
{
	const struct decoder_options *options = &decoder->setting.options;
	struct event event = { .kind = EVENT_GAP, .cause = cause };

	for (size_t i = 0; i < sink->nr_streams && options->on_events; i++)
		if (cursor_unbroken(&sink->streams[i]->cursor))
			options->on_events(options->context, sink->streams[i]->number, &event, 1);
}

/* Bytes that nobody has read are taken to be shared among the streams as the latest ones were. */
static void count_unread(struct decoder *decoder, const struct sink_state *sink, uint64_t len)
{
	double all = 0;

	for (size_t i = 0; i < sink->nr_streams; i++)
		all += decoder->recent_bytes[sink->streams[i]->number];
	for (size_t i = 0; i < sink->nr_streams; i++) {
		unsigned int number = sink->streams[i]->number;
		double part = all ? decoder->recent_bytes[number] / all : 1.0 / sink->nr_streams;

		decoder->totals.streams[number].skipped_bytes += (uint64_t)((double)len * part);
	}
}

/*
 * For a restart with no gap.  Linux's drivers restart a unit whenever they empty its sink.  A looped
 * replay does so too, but there time goes back, or is unknown.
 */
static bool is_lossless(const struct sink_state *sink, const struct chunk *chunk)
{
	return !sink->may_discard && !chunk->dropped && !chunk->lost_ns &&
	       chunk->end_ns > sink->chunk.end_ns;
}

/* Applies a chunk's header: its gaps, drops and times. */
static void begin_chunk(struct decoder *decoder, struct sink_state *sink, const struct chunk *chunk)
{
	unsigned int cause = GAP_UNEXPLAINED;

	decoder_finish_walks(decoder);
	decoder->totals.bytes.captured += chunk->len + chunk->dropped;
	decoder->totals.bytes.dropped += chunk->dropped;
	for (unsigned int i = GAP_CAUSES; i--;) {
		decoder->totals.gaps[i] += chunk->gaps[i];
		if (!chunk_gap_loses_trace(chunk, i))
			decoder->totals.lossless_gaps += chunk->gaps[i];
		else if (chunk->gaps[i])
			cause = i;
	}
	if (chunk->restart) {
		sink->explained = cause != GAP_UNEXPLAINED;
		if (!sink->explained && is_lossless(sink, chunk))
			cause = GAP_LOSSLESS;
		if (!sink->skipping)
			decoder_break_streams(decoder, sink, cause);
	} else if (cause != GAP_UNEXPLAINED) {
		announce_gap(decoder, sink, cause);
	}

	chunk_copy_header(&sink->chunk, chunk);
	for (size_t i = 0; i < sink->nr_streams; i++) {
		struct stream *stream = sink->streams[i];

		if (!stream_pending(stream) || !cursor_synced(&stream->cursor))
			stream->from_ns = sink->held_ns;
	}
	for (unsigned int i = 0; i < decoder->nr_workers; i++)
		decoder->workers[i].cache.epoch++;
}

/* A chunk on its way through the decoder. */
struct feed {
	struct sink_state *sink;
	struct slice slice;
	double share; /* of what is read, to be decoded */
	size_t at;
	bool begun; /* begin_chunk() has been called */
	uint64_t cpu_ns; /* at its first read: to read that clock costs more than to skip a chunk */
};

/* Deformats at most @len bytes, up to the first break in them, and returns how many; or fails. */
static ssize_t split_slice(struct decoder *decoder, struct feed *feed, size_t len,
			   enum frames_end *end)
{
	uint64_t started = thread_cpu_ns();
	const uint8_t *bytes = chunk_read(feed->slice.chunk, feed->at, len, decoder->buffer);

	feed->cpu_ns = feed->cpu_ns ?: started;
	if (!bytes)
		return -EIO;
	len = frames_split(&feed->sink->frames, bytes, len, end);
	decoder->totals.read_bytes += len;
	decoder->totals.split_cpu_ns += thread_cpu_ns() - started;
	return (ssize_t)len;
}

static void take_slice(struct decoder *decoder, struct sink_state *sink, size_t len)
{
	double keep = SHARE_SPAN / (SHARE_SPAN + (double)len), sum = 0, squares = 0;

	for (size_t i = 0; i < sink->nr_streams; i++) {
		struct stream *stream = sink->streams[i];
		double *recent = &decoder->recent_bytes[stream->number];
		size_t taken = stream_take_incoming(stream);

		*recent = *recent * keep + (double)taken;
		sum += (double)taken;
		squares += (double)taken * (double)taken;
		if (taken)
			stream->fed_ns = sink->chunk.end_ns;
	}
	if (!sum)
		return;
	sink->explained = sink->skipping = false;
	sink->interleaved += (sum * sum / squares - 1 - sink->interleaved) / 8;
}

static void plan_slice(struct decoder *decoder, struct feed *feed, size_t len)
{
	struct sink_state *sink = feed->sink;
	bool searches = feed->share < 1 && feed->slice.allowance.is_watched;
	uint64_t started = searches ? thread_cpu_ns() : 0;

	feed->slice.allowance.bytes = feed->share < 1 ? (size_t)((double)len * feed->share) :
							DECODE_ALL;
	feed->slice.unread_ratio = sink->spans.ratio;
	feed->slice.turn = turn_size(&feed->slice.allowance) / (1 + sink->interleaved);
	plan_streams(&decoder->plan, sink->streams, sink->nr_streams, &feed->slice);
	if (searches)
		decoder->totals.split_cpu_ns += thread_cpu_ns() - started;
}

static void start_slice(struct decoder *decoder, struct sink_state *sink, enum frames_end end)
{
	decoder_start_walks(decoder, sink, LOOKAHEAD_TIME);

	if (end != FRAMES_MORE && !sink->explained) {
		unsigned int cause = end == FRAMES_BARRIER ? GAP_WRAP : GAP_BAD_TRACE;

		decoder->totals.gaps[cause]++;
		decoder_break_streams(decoder, sink, cause);
		sink->explained = true;
	}
}

static void begin_once(struct decoder *decoder, struct feed *feed)
{
	if (!feed->begun)
		begin_chunk(decoder, feed->sink, feed->slice.chunk);
	feed->begun = true;
}

/* The rest of the chunk is in a file that has been damaged since it was opened. */
static void drop_rest(struct decoder *decoder, struct feed *feed)
{
	size_t len = feed->slice.chunk->len;

	if (decoder->setting.options.quality)
		quality_incomplete(decoder->setting.options.quality, "%s", failure());
	decoder_break_streams(decoder, feed->sink, GAP_BAD_TRACE);
	decoder->totals.gaps[GAP_BAD_TRACE]++;
	decoder->totals.bytes.dropped += len - feed->at;
	count_unread(decoder, feed->sink, len - feed->at);
	frames_restart(&feed->sink->frames);
	feed->at = len;
}

/* Each slice is deformatted while the other threads still walk the one before it. */
static void read_bytes(struct decoder *decoder, struct feed *feed, size_t count)
{
	size_t most = MIN(decoder->setting.options.slice_size ?: SMALL_SLICE, LARGE_SLICE);
	size_t to = feed->at + count;

	if (feed->share < 1 || decoder->nr_workers > 1)
		most = LARGE_SLICE;
	while (feed->at < to) {
		enum frames_end end;
		ssize_t len = split_slice(decoder, feed, MIN(to - feed->at, most), &end);

		decoder_finish_walks(decoder);
		begin_once(decoder, feed);
		if (len < 0) {
			drop_rest(decoder, feed);
			return;
		}
		take_slice(decoder, feed->sink, len);
		plan_slice(decoder, feed, len);
		start_slice(decoder, feed->sink, end);
		feed->at += len;
	}
}

static void skip_bytes(struct decoder *decoder, struct feed *feed, size_t len)
{
	struct sink_state *sink = feed->sink;

	if (!len)
		return;
	begin_once(decoder, feed);
	if (!sink->skipping)
		decoder_break_streams(decoder, sink, GAP_SKIPPED);
	sink->skipping = true;
	frames_skip(&sink->frames, len);
	count_unread(decoder, sink, len);
	feed->at += len;
}

static bool takes_turns(const struct sink_state *sink)
{
	for (size_t i = 0; i < sink->nr_streams; i++) {
		if (stream_takes_turns(sink->streams[i]))
			return true;
	}
	return false;
}

/* Spans hold the same amount to decode, however much more is read around that. */
static void read_spans(struct decoder *decoder, struct feed *feed, double share)
{
	double per_stream = (double)(feed->slice.allowance.span ?: SPAN_PER_STREAM) / feed->share;
	size_t size = (size_t)MIN(per_stream * (1 + feed->sink->interleaved), SPAN_MAX);
	size_t len = feed->slice.chunk->len, take;

	if (takes_turns(feed->sink))
		size = MAX(size, (size_t)turn_size(&feed->slice.allowance));
	feed->slice.in_span = true;
	while (feed->at < len) {
		skip_bytes(decoder, feed,
			   spans_next(&feed->sink->spans, len - feed->at, share, size, &take));
		read_bytes(decoder, feed, take);
	}
}

static void feed_bytes(struct decoder *decoder, struct feed *feed)
{
	const struct allowance *allowance = &feed->slice.allowance;
	struct sink_state *sink = feed->sink;
	size_t len = feed->slice.chunk->len, bytes = MIN(allowance->bytes, len), read = bytes;

	if (allowance->is_watched)
		read = len;
	else if (bytes && sink->nr_streams > 1)
		read = MIN(MAX(allowance->read, bytes), len);
	/* A span is then itself a turn. */
	if (read < len && takes_turns(sink))
		read = bytes;
	feed->share = bytes < read ? (double)bytes / (double)read : 1;
	if (read == len) {
		spans_take_all(&sink->spans, len);
		read_bytes(decoder, feed, len);
	} else if (read) {
		read_spans(decoder, feed, (double)read / (double)len);
	} else {
		spans_miss(&sink->spans, len, len);
		skip_bytes(decoder, feed, len);
	}
	begin_once(decoder, feed);
}

static void end_chunk(struct decoder *decoder, struct sink_state *sink, const struct chunk *chunk)
{
	/*
	 * A stalled stream with no bytes in this chunk will not get the timestamp that it awaits.
	 */
	for (size_t i = 0; i < sink->nr_streams; i++)
		if (sink->streams[i]->stalled && sink->streams[i]->fed_ns != chunk->end_ns)
			decoder_stop_waiting(decoder, sink, sink->streams[i], LOOKAHEAD_SYNC);
	if (sink->frames.nr_held <= chunk->len)
		sink->held_ns = chunk->start_ns;
}

static void account_time(struct decoder *decoder, uint64_t started)
{
	decoder->own_cpu_ns += thread_cpu_ns() - started;
	decoder->totals.decode_cpu_ns = decoder->own_cpu_ns - decoder->totals.split_cpu_ns +
					pool_cpu_ns(decoder->pool);
}

void decoder_sample(struct decoder *decoder, const struct chunk *chunk,
		    const struct allowance *allowance)
{
	struct sink_state *sink = &decoder->sinks[chunk->sink];
	struct feed feed = { sink, { chunk, *allowance, .threads = decoder->nr_workers } };

	if (chunk->restart)
		frames_restart(&sink->frames);
	if (!sink->frames.nr_held)
		sink->held_ns = chunk->start_ns;
	if (chunk->dropped) {
		spans_miss(&sink->spans, chunk->dropped, chunk->len);
		count_unread(decoder, sink, chunk->dropped);
	}
	feed_bytes(decoder, &feed);
	end_chunk(decoder, sink, chunk);
	if (decoder->nr_workers == 1 || allowance->bytes != DECODE_ALL)
		decoder_finish_walks(decoder);
	decoder_account(decoder, sink);
	if (feed.cpu_ns)
		account_time(decoder, feed.cpu_ns);
}
