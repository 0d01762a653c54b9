// SPDX-License-Identifier: MIT
#include "capture/excerpt/splitter.h"

#include "decode/frames.h"
#include "capture/excerpt/stream-splitter.h"

#define SLICE (256 * KIB)
/* Without timestamps, pieces are dated by their place in the chunk, to within this. */
#define UNTIMED_SLICE (4 * KIB)
/* The sinks of several captures can take turns, since each gives up its chunks at its own pace. */
#define MAX_CAPTURES 4

struct capture {
	struct layout *layout; /* NULL if this place is free */
	struct frames *sinks;
	struct stream_splitter *streams;
};

struct splitter {
	struct capture captures[MAX_CAPTURES]; /* the latest first */
};

/* A chunk on its way through. */
struct feed {
	struct capture *capture;
	struct origin *origin;
	struct piece_list pieces;
	piece_handler handler;
	void *context;
};

#define EACH_STREAM(i, capture, sink_number) \
	for (size_t i = 0; (i) < (capture)->layout->config.nr_streams; (i)++) \
		if ((capture)->layout->config.streams[i].sink == (sink_number))

static void capture_init(struct capture *capture, struct layout *layout, uint64_t number)
{
	const struct trace_config *config = &layout->config;

	capture->layout = layout_get(layout);
	capture->sinks = xcalloc(config->nr_sinks, sizeof(*capture->sinks));
	capture->streams = xcalloc(config->nr_streams, sizeof(*capture->streams));
	for (size_t i = 0; i < config->nr_sinks; i++)
		frames_init(&capture->sinks[i], config->sinks[i].framing);
	for (size_t i = 0; i < config->nr_streams; i++) {
		/* No byte of one capture must seem to continue another's. */
		stream_splitter_init(&capture->streams[i], layout, i, (number + 1) << 32);
		frames_route(&capture->sinks[config->streams[i].sink], config->streams[i].trace_id,
			     &capture->streams[i].queue);
	}
}

static void capture_copy(struct capture *to, const struct capture *from)
{
	capture_init(to, from->layout, 0);
	for (size_t i = 0; i < from->layout->config.nr_sinks; i++) {
		struct queue **queues = to->sinks[i].queues;

		to->sinks[i] = from->sinks[i];
		to->sinks[i].queues = queues;
	}
	for (size_t i = 0; i < from->layout->config.nr_streams; i++)
		stream_splitter_copy(&to->streams[i], &from->streams[i]);
}

static void capture_clear(struct capture *capture)
{
	if (!capture->layout)
		return;
	for (size_t i = 0; i < capture->layout->config.nr_sinks; i++)
		frames_clear(&capture->sinks[i]);
	for (size_t i = 0; i < capture->layout->config.nr_streams; i++)
		stream_splitter_clear(&capture->streams[i]);
	free(capture->sinks);
	free(capture->streams);
	layout_put(capture->layout);
}

struct splitter *splitter_new(void)
{
	return xcalloc(1, sizeof(struct splitter));
}

struct splitter *splitter_copy(const struct splitter *splitter)
{
	struct splitter *copy = splitter_new();

	for (size_t i = 0; i < MAX_CAPTURES && splitter->captures[i].layout; i++)
		capture_copy(&copy->captures[i], &splitter->captures[i]);
	return copy;
}

void splitter_free(struct splitter *splitter)
{
	for (size_t i = 0; splitter && i < MAX_CAPTURES; i++)
		capture_clear(&splitter->captures[i]);
	free(splitter);
}

static struct capture *capture_of(struct splitter *splitter, struct layout *layout, uint64_t number)
{
	struct capture *captures = splitter->captures;

	for (size_t i = 0; i < MAX_CAPTURES; i++) {
		if (captures[i].layout == layout)
			return &captures[i];
	}
	capture_clear(&captures[MAX_CAPTURES - 1]);
	memmove(captures + 1, captures, (MAX_CAPTURES - 1) * sizeof(*captures));
	capture_init(captures, layout, number);
	return captures;
}

static void break_streams(struct capture *capture, unsigned int sink, uint64_t cpus, bool timed)
{
	EACH_STREAM(i, capture, sink)
	{
		if (cpus & CPU_BIT(capture->layout->config.streams[i].cpu))
			stream_splitter_break(&capture->streams[i], timed);
	}
}

/* Other gaps are bounded by the chunks' own times. */
static bool ends_at_timestamp(const struct chunk *chunk)
{
	return chunk->gaps[GAP_WRAP] || chunk->gaps[GAP_OVERFLOW] || chunk->gaps[GAP_BAD_TRACE];
}

static void restart(struct capture *capture, const struct chunk *chunk)
{
	frames_restart(&capture->sinks[chunk->sink]);
	break_streams(capture, chunk->sink, EVERY_CPU, ends_at_timestamp(chunk));
}

int pieces_by_place(const void *left, const void *right)
{
	const struct piece *a = *(struct piece *const *)left, *b = *(struct piece *const *)right;
	int order = origin_compare(a->origin, b->origin) ?: COMPARE(a->ns, b->ns);

	order = order ?: COMPARE(a->stream, b->stream);
	return order ?: COMPARE(a->position, b->position) ?: COMPARE(a->kind, b->kind);
}

static void run_streams(struct feed *feed, bool all, bool part_ends)
{
	EACH_STREAM(i, feed->capture, feed->origin->chunk->sink)
	{
		struct stream_splitter *stream = &feed->capture->streams[i];

		if (stream_has_code(&feed->capture->layout->config.streams[i]))
			stream_splitter_run(stream, feed->origin, all, &feed->pieces);
		else if (part_ends)
			stream_splitter_run_messages(stream, feed->origin, &feed->pieces);
	}
}

static void begin_part(struct feed *feed, const struct chunk *chunk, uint64_t number)
{
	feed->origin = origin_new(feed->capture->layout, chunk_new(0), number);
	chunk_copy_header(feed->origin->chunk, chunk);
}

static void find_unsynced(struct feed *feed, struct split_chunk *split)
{
	const struct chunk *chunk = feed->origin->chunk;

	EACH_STREAM(i, feed->capture, chunk->sink)
	{
		uint64_t *until_ns = &feed->capture->streams[i].unsynced_ns;
		int cpu = feed->capture->layout->config.streams[i].cpu;

		if (*until_ns)
			*APPEND(split->unsynced, split->nr_unsynced) =
				(struct run_span){ chunk->start_ns, *until_ns, CPU_BIT(cpu) };
		*until_ns = 0;
	}
}

static void end_part(struct feed *feed)
{
	struct split_chunk split = { feed->origin };

	run_streams(feed, true, true);
	if (feed->pieces.count)
		qsort(feed->pieces.pieces, feed->pieces.count, sizeof(struct piece *),
		      pieces_by_place);
	split.pieces = feed->pieces;
	find_unsynced(feed, &split);
	feed->handler(feed->context, &split);
	free(split.unsynced);
	piece_list_clear(&feed->pieces);
	origin_put(TAKE(feed->origin));
}

/* The rest of the chunk follows a gap of this @cause. */
static void add_gap(struct feed *feed, enum gap_cause cause, uint64_t dropped)
{
	struct chunk rest = chunk_view(feed->origin->chunk);
	uint64_t number = feed->origin->number;
	unsigned int part = feed->origin->part + 1;

	end_part(feed);
	memset(rest.gaps, 0, sizeof(rest.gaps));
	rest.gaps[cause] = 1;
	rest.restart = true;
	rest.dropped = dropped;
	rest.lost_ns = 0;
	begin_part(feed, &rest, number);
	feed->origin->part = part;
	restart(feed->capture, &rest);
}

/* Returns whether the streams have timestamps. */
static bool set_time(struct capture *capture, const struct chunk *chunk, size_t at)
{
	uint64_t span_ns = chunk->end_ns - MIN(chunk->start_ns, chunk->end_ns);
	bool timed = chunk->end_ticks > chunk->start_ticks;

	EACH_STREAM(i, capture, chunk->sink)
	{
		timed &= capture->streams[i].etm.timestamps ||
			 !stream_has_code(&capture->layout->config.streams[i]);
		capture->streams[i].ns = chunk->start_ns +
					 (at ? (uint64_t)((double)span_ns * at / chunk->len) : 0);
	}
	return timed;
}

static void read_bytes(struct feed *feed, const struct chunk *chunk)
{
	CLEANUP(free) uint8_t *buffer = chunk->data ? NULL : xcalloc(1, SLICE + CHUNK_PADDING);
	bool timed = set_time(feed->capture, chunk, 0), explained = chunk->restart;

	for (size_t at = 0; at < chunk->len;) {
		size_t len = MIN(chunk->len - at, timed ? SLICE : UNTIMED_SLICE);
		const uint8_t *bytes = chunk_read(chunk, at, len, buffer);
		enum frames_end end;

		if (!bytes) {
			add_gap(feed, GAP_BAD_TRACE, chunk->len - at);
			return;
		}
		if (!timed)
			set_time(feed->capture, chunk, at);
		len = frames_split(&feed->capture->sinks[chunk->sink], bytes, len, &end);
		at += len;
		explained &= end != FRAMES_MORE && len == FRAME_SIZE;
		if (end == FRAMES_MORE) {
			run_streams(feed, !timed, false);
		} else if (!explained) {
			add_gap(feed, GAP_WRAP, 0);
			explained = true;
		}
	}
}

void splitter_add(struct splitter *splitter, struct layout *layout, const struct chunk *chunk,
		  uint64_t number, piece_handler handler, void *context)
{
	struct feed feed = { capture_of(splitter, layout, number), .handler = handler,
			     .context = context };

	if (chunk->restart)
		restart(feed.capture, chunk);
	begin_part(&feed, chunk, number);
	read_bytes(&feed, chunk);
	end_part(&feed);
}

void splitter_skip(struct splitter *splitter, struct layout *layout, const struct chunk *chunk,
		   uint64_t number, uint64_t cpus)
{
	struct capture *capture = capture_of(splitter, layout, number);

	if (chunk->restart)
		restart(capture, chunk);
	frames_skip(&capture->sinks[chunk->sink], chunk->len);
	break_streams(capture, chunk->sink, cpus, false);
}
