// SPDX-License-Identifier: MIT
#include "decode/opencsd/listing.h"

#include "decode/frames.h"
#include "decode/opencsd/tree.h"

/*
 * Streams are interleaved in slices of this many bytes, so that the list roughly keeps sink order.
 */
#define SLICE_SIZE 256

struct listed_stream {
	struct listing *listing;
	unsigned int number;
	struct queue queue;
	struct tree tree;
	uint64_t base; /* the stream's bytes before the tree's last reset */
	bool refused;
};

struct listed_sink {
	struct frames frames;
	struct listed_stream **streams;
	size_t nr_streams;
};

struct listing {
	const struct trace_config *config;
	packet_handler handler;
	void *context;
	struct listed_sink *sinks;
	struct listed_stream *streams;
};

struct listing *listing_new(const struct trace_config *config, packet_handler handler,
			    void *context)
{
	struct listing *listing = xcalloc(1, sizeof(*listing));

	*listing = (struct listing){ config, handler, context };
	listing->sinks = xcalloc(config->nr_sinks, sizeof(*listing->sinks));
	listing->streams = xcalloc(config->nr_streams, sizeof(*listing->streams));
	for (size_t i = 0; i < config->nr_sinks; i++) {
		frames_init(&listing->sinks[i].frames, config->sinks[i].framing);
		frames_ignore(&listing->sinks[i].frames, &config->sinks[i]);
	}
	for (size_t i = 0; i < config->nr_streams; i++) {
		struct listed_sink *sink = &listing->sinks[config->streams[i].sink];

		listing->streams[i] = (struct listed_stream){ listing, i };
		*APPEND(sink->streams, sink->nr_streams) = &listing->streams[i];
		frames_route(&sink->frames, config->streams[i].trace_id,
			     &listing->streams[i].queue);
	}
	return listing;
}

void listing_free(struct listing *listing)
{
	for (size_t i = 0; i < listing->config->nr_streams; i++) {
		tree_close(&listing->streams[i].tree);
		free(listing->streams[i].queue.data);
	}
	for (size_t i = 0; i < listing->config->nr_sinks; i++) {
		frames_clear(&listing->sinks[i].frames);
		free(listing->sinks[i].streams);
	}
	free(listing->streams);
	free(listing->sinks);
	free(listing);
}

static void on_packet(const void *context, ocsd_datapath_op_t op, ocsd_trc_index_t index,
		      const void *packet, uint32_t len, const uint8_t *bytes)
{
	const struct listed_stream *stream = context;
	const struct listing *listing = stream->listing;
	char text[512] = "";

	if (op != OCSD_OP_DATA || !len)
		return;
	ocsd_pkt_str(opencsd_protocol(listing->config->streams[stream->number].protocol), packet,
		     text, sizeof(text));
	listing->handler(
		listing->context,
		&(struct listed_packet){ stream->number, stream->base + index, bytes, len, text });
}

static void reset(struct listed_stream *stream, bool drain)
{
	uint64_t fed = stream->tree.index;

	if (stream->tree.handle)
		tree_reset(&stream->tree, drain);
	stream->base += fed;
}

static int list_queue(struct listed_stream *stream)
{
	struct tree_callbacks callbacks = { .packet = on_packet, .context = stream };
	size_t len = stream->queue.len;
	bool failed;

	stream->queue.len = 0;
	if (len && !stream->tree.handle && !stream->refused) {
		int err = tree_open(&stream->tree,
				    &stream->listing->config->streams[stream->number], &callbacks);

		stream->refused = err;
		if (err)
			return err;
	}
	for (size_t at = 0; at < len && !stream->refused;) {
		at += tree_feed(&stream->tree, stream->queue.data + at, len - at, &failed) ?: 1;
		if (failed)
			reset(stream, false);
	}
	return 0;
}

static void list_gap(struct listed_sink *sink)
{
	for (size_t i = 0; i < sink->nr_streams; i++) {
		struct listed_stream *stream = sink->streams[i];
		bool live = stream->tree.index;

		reset(stream, true);
		if (live)
			stream->listing->handler(stream->listing->context,
						 &(struct listed_packet){ stream->number,
									  stream->base,
									  .text = "gap" });
	}
}

int listing_feed(struct listing *listing, const struct chunk *chunk)
{
	struct listed_sink *sink = &listing->sinks[chunk->sink];
	enum frames_end end;
	int err = 0;

	if (chunk->restart) {
		frames_restart(&sink->frames);
		list_gap(sink);
	}
	for (size_t at = 0; at < chunk->len;) {
		at += frames_split(&sink->frames, chunk->data + at,
				   MIN(chunk->len - at, SLICE_SIZE), &end);
		for (size_t i = 0; i < sink->nr_streams; i++)
			err = list_queue(sink->streams[i]) ?: err;
		if (end != FRAMES_MORE)
			list_gap(sink);
	}
	return err;
}

void listing_finish(struct listing *listing, struct quality *quality)
{
	for (size_t i = 0; i < listing->config->nr_streams; i++)
		reset(&listing->streams[i], true);
	for (size_t i = 0; i < listing->config->nr_sinks; i++) {
		const struct frames *frames = &listing->sinks[i].frames;
		CLEANUP(free) char *text = NULL;

		if (!frames->counts.strays)
			continue;
		text = frames_strays_text(frames, listing->config->sinks[i].name);
		quality_warn(quality, "%s", text);
	}
}
