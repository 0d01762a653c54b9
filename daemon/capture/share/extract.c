// SPDX-License-Identifier: MIT
#include "capture/share/extract.h"

#include "decode/framer.h"
#include "decode/frames.h"
#include "decode/sample/marks.h"
#include "decode/stm-intervals.h"

/* How much may follow a sync point before it names its thread. */
#define MAX_PROLOGUE (64 * KIB)

enum verdict { UNWANTED, WANTED, NAMELESS };

struct extracted_stream {
	const struct trace_stream *config;
	struct etm_config etm;
	struct queue queue; /* between chunks: the start of an interval that has named no thread */
	bool wanted; /* the latest interval that has named one */
};

struct extractor {
	const struct trace_config *config;
	thread_test wants;
	void *context;
	struct frames *frames; /* one for each sink */
	struct extracted_stream *streams;
	struct framer framer;
};

bool extractor_can_read(const struct trace_config *config)
{
	for (size_t i = 0; i < config->nr_streams; i++) {
		if (!marks_name_threads(&config->streams[i]) &&
		    !stm_names_threads(&config->streams[i]))
			return false;
	}
	return true;
}

struct extractor *extractor_new(const struct trace_config *config, thread_test wants, void *context)
{
	struct extractor *made = xcalloc(1, sizeof(*made));

	*made = (struct extractor){ config, wants, context,
				    xcalloc(config->nr_sinks, sizeof(*made->frames)),
				    xcalloc(config->nr_streams, sizeof(*made->streams)) };
	for (size_t i = 0; i < config->nr_sinks; i++)
		frames_init(&made->frames[i], config->sinks[i].framing);
	for (size_t i = 0; i < config->nr_streams; i++) {
		struct extracted_stream *stream = &made->streams[i];

		stream->config = &config->streams[i];
		etm_config_init(&stream->etm, stream->config);
		frames_route(&made->frames[stream->config->sink], stream->config->trace_id,
			     &stream->queue);
	}
	return made;
}

void extractor_free(struct extractor *extractor)
{
	if (!extractor)
		return;
	for (size_t i = 0; i < extractor->config->nr_sinks; i++)
		frames_clear(&extractor->frames[i]);
	for (size_t i = 0; i < extractor->config->nr_streams; i++)
		free(extractor->streams[i].queue.data);
	free(extractor->framer.out.data);
	free(extractor->frames);
	free(extractor->streams);
	free(extractor);
}

/* The queue's length if there is none. */
static size_t next_sync(const struct queue *queue, size_t from)
{
	static const uint8_t sync[SYNC_SIZE] = { [SYNC_SIZE - 1] = 0x80 };
	const uint8_t *found = memmem(queue->data + from, queue->len - from, sync, sizeof(sync));

	return found ? (size_t)(found - queue->data) : queue->len;
}

/* An overflow before the thread's name ends at *@overflow, which is otherwise left alone. */
static enum verdict judge(const struct extractor *extractor, const struct extracted_stream *stream,
			  size_t from, size_t to, size_t *overflow)
{
	struct packet packet;
	int32_t tid;

	if (!extractor->wants)
		return WANTED;
	for (size_t at = from + SYNC_SIZE; at < to; at += packet.size) {
		packet_parse(&stream->etm, stream->queue.data + at, to - at, &packet);
		if (packet.kind == PACKET_PARTIAL || packet.kind == PACKET_BAD)
			break;
		if (packet.kind == PACKET_OVERFLOW)
			*overflow = at + packet.size;
		if (packet.has_context && context_thread(&packet.context, stream->config, &tid))
			return extractor->wants(extractor->context, tid) ? WANTED : UNWANTED;
	}
	return NAMELESS;
}

static void emit(struct extractor *extractor, const struct extracted_stream *stream, size_t from,
		 size_t to)
{
	const uint8_t *bytes = stream->queue.data + from;
	struct queue *out = &extractor->framer.out;

	if (extractor->config->sinks[stream->config->sink].framing == FRAMING_FRAMES) {
		framer_add(&extractor->framer, stream->config->trace_id, bytes, to - from);
		return;
	}
	memcpy(queue_reserve(out, to - from), bytes, to - from);
	out->len += to - from;
}

static void extract_messages(struct extractor *extractor, struct extracted_stream *stream)
{
	struct stm_interval interval = { 0 };

	while (stm_next_interval(stream->queue.data, stream->queue.len, &interval)) {
		if (!extractor->wants || extractor->wants(extractor->context, interval.tid))
			emit(extractor, stream, interval.from, interval.to);
	}
	stream->queue.len = 0;
}

/* An interval that names no thread may still hold the time of the last branch before it. */
static void extract_stream(struct extractor *extractor, struct extracted_stream *stream)
{
	struct queue *queue = &stream->queue;
	size_t from, to;

	queue_seal(queue);
	from = next_sync(queue, 0);
	if (stream->wanted)
		emit(extractor, stream, 0, from);
	for (; from < queue->len; from = to) {
		size_t overflow = 0;
		enum verdict verdict;

		to = next_sync(queue, from + SYNC_SIZE);
		verdict = judge(extractor, stream, from, to, &overflow);
		if (verdict == NAMELESS && !overflow && to == queue->len &&
		    to - from < MAX_PROLOGUE)
			break;
		if (verdict != NAMELESS || (overflow && to == queue->len))
			stream->wanted = verdict == WANTED;
		/* What an overflow lost may have been a wanted thread's. */
		if (stream->wanted || overflow)
			emit(extractor, stream, from, stream->wanted ? to : overflow);
	}
	/* What is carried over is too old for the next chunk, unless its own thread goes on. */
	stream->wanted &= from == queue->len;
	queue->len -= from;
	memmove(queue->data, queue->data + from, queue->len);
}

void extractor_restart(struct extractor *extractor, unsigned int sink)
{
	frames_restart(&extractor->frames[sink]);
	for (size_t i = 0; i < extractor->config->nr_streams; i++) {
		struct extracted_stream *stream = &extractor->streams[i];

		if (stream->config->sink == sink) {
			stream->queue.len = 0;
			stream->wanted = false;
		}
	}
}

struct chunk *extractor_run(struct extractor *extractor, const struct chunk *chunk)
{
	const uint8_t *bytes = chunk->len ? chunk_bytes(chunk, 0, chunk->len) : NULL;
	struct queue *out = &extractor->framer.out;
	enum frames_end end;
	struct chunk *made;

	if (chunk->restart)
		extractor_restart(extractor, chunk->sink);
	for (size_t at = 0; at < chunk->len;)
		at += frames_split(&extractor->frames[chunk->sink], bytes + at, chunk->len - at,
				   &end);
	for (size_t i = 0; bytes && i < extractor->config->nr_streams; i++) {
		struct extracted_stream *stream = &extractor->streams[i];

		if (stream->config->sink != chunk->sink)
			continue;
		if (stream_has_code(stream->config))
			extract_stream(extractor, stream);
		else
			extract_messages(extractor, stream);
	}
	framer_flush(&extractor->framer);
	made = chunk_new(out->len);
	chunk_copy_header(made, chunk);
	if (out->len)
		memcpy(made->data, out->data, out->len);
	out->len = 0;
	return made;
}
