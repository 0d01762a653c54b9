// SPDX-License-Identifier: MIT
#include "capture/excerpt/joiner.h"

#include "decode/framer.h"
#include "capture/excerpt/splitter.h"
#include "capture/excerpt/stream-joiner.h"

/* Where a capture's sinks and streams are in the output. */
struct placement {
	struct layout *layout;
	size_t first_sink, first_stream;
};

struct joiner {
	struct trace_config *config;
	struct placement *placements;
	size_t nr_placements;
	joined_handler handler;
	void *context;

	struct piece_list *pieces;
	size_t next;
	bool *continued; /* for each piece */
	struct stream_joiner *streams;
	bool *has_gaps; /* for each sink: a chunk with its gaps has been made */
	bool begun;
	struct framer framer;
	struct queue bytes;
};

void origin_list_add(struct origin_list *list, struct origin *origin)
{
	*APPEND(list->origins, list->count) = origin_get(origin);
}

void origin_list_clear(struct origin_list *list)
{
	while (list->count)
		origin_put(list->origins[--list->count]);
	free(TAKE(list->origins));
}

static void append_config(struct trace_config *to, const struct trace_config *from)
{
	unsigned int first_sink = to->nr_sinks;

	for (size_t i = 0; i < from->nr_sinks; i++)
		*APPEND(to->sinks, to->nr_sinks) = from->sinks[i];
	for (size_t i = 0; i < from->nr_streams; i++) {
		struct trace_stream *stream = APPEND(to->streams, to->nr_streams);

		*stream = from->streams[i];
		stream->sink += first_sink;
	}
}

static struct placement place(struct joiner *joiner, struct layout *layout)
{
	struct trace_config *config = joiner->config;
	struct placement found = { NULL, config->nr_sinks, config->nr_streams };

	for (size_t i = 0; i < joiner->nr_placements; i++) {
		if (joiner->placements[i].layout == layout)
			return joiner->placements[i];
	}
	for (size_t i = 0; i < joiner->nr_placements && !found.layout; i++) {
		if (trace_config_equal(&joiner->placements[i].layout->config, &layout->config))
			found = joiner->placements[i];
	}
	if (!found.layout)
		append_config(config, &layout->config);
	config->clock_error_ns = MAX(config->clock_error_ns, layout->config.clock_error_ns);
	found.layout = layout_get(layout);
	return *APPEND(joiner->placements, joiner->nr_placements) = found;
}

static void sort_and_drop_repeats(struct piece_list *list)
{
	size_t kept = 0;

	if (list->count)
		qsort(list->pieces, list->count, sizeof(struct piece *), pieces_by_place);
	for (size_t i = 0; i < list->count; i++) {
		if (kept && list->pieces[kept - 1] == list->pieces[i])
			piece_put(list->pieces[i]);
		else
			list->pieces[kept++] = list->pieces[i];
	}
	list->count = kept;
}

static void add_needed(struct piece_list *list)
{
	size_t count;

	sort_and_drop_repeats(list);
	count = list->count;
	for (size_t i = 0; i < count; i++) {
		struct piece *needed = list->pieces[i]->needs;

		for (; needed && !bsearch(&needed, list->pieces, count, sizeof(struct piece *),
					  pieces_by_place);
		     needed = needed->needs)
			piece_list_add(list, needed);
	}
	if (list->count > count)
		sort_and_drop_repeats(list);
}

static size_t stream_of(struct joiner *joiner, const struct piece *piece)
{
	return place(joiner, piece->origin->layout).first_stream + piece->stream;
}

static void find_continuations(struct joiner *joiner)
{
	CLEANUP(free) uint64_t *next = xcalloc(joiner->config->nr_streams, sizeof(*next));

	joiner->continued = xcalloc(joiner->pieces->count, sizeof(bool));
	for (size_t i = joiner->pieces->count; i--;) {
		const struct piece *piece = joiner->pieces->pieces[i];
		uint64_t *position = &next[stream_of(joiner, piece)];

		joiner->continued[i] = *position == piece->position + piece->len;
		if (piece->kind != PIECE_TIME)
			*position = piece->position;
	}
}

static struct origin *next_origin(const struct joiner *joiner)
{
	return joiner->next < joiner->pieces->count ? joiner->pieces->pieces[joiner->next]->origin :
						      NULL;
}

/* Returns the sink's bytes for the pieces of @origin, and releases those. */
static struct queue *join_bytes(struct joiner *joiner, const struct origin *origin)
{
	const struct trace_config *config = &origin->layout->config;
	bool framed = config->sinks[origin->chunk->sink].framing == FRAMING_FRAMES;

	joiner->bytes.len = joiner->framer.out.len = 0;
	for (; next_origin(joiner) == origin; joiner->next++) {
		struct piece *piece = TAKE(joiner->pieces->pieces[joiner->next]);

		stream_joiner_add(&joiner->streams[stream_of(joiner, piece)], piece,
				  joiner->continued[joiner->next], &joiner->bytes);
		if (framed && joiner->bytes.len) {
			framer_add(&joiner->framer, config->streams[piece->stream].trace_id,
				   joiner->bytes.data, joiner->bytes.len);
			joiner->bytes.len = 0;
		}
		piece_put(piece);
	}
	framer_flush(&joiner->framer);
	return framed ? &joiner->framer.out : &joiner->bytes;
}

/* A gap reaches back to its sink's previous chunk, so an empty one marks where it really began. */
static void bound_gap(struct joiner *joiner, const struct chunk *next, uint64_t number)
{
	CLEANUP(chunk_put) struct chunk *chunk = chunk_new(0);

	chunk->sink = next->sink;
	chunk->start_ns = chunk->end_ns = next->start_ns - MIN(next->lost_ns, next->start_ns);
	chunk->start_ticks = chunk->end_ticks = next->lost_ns ? 0 : next->start_ticks;
	joiner->handler(joiner->context, chunk, number);
}

static void restart_streams(struct joiner *joiner, unsigned int sink)
{
	for (size_t i = 0; i < joiner->config->nr_streams; i++) {
		if (joiner->config->streams[i].sink == sink)
			joiner->streams[i] = (struct stream_joiner){ 0 };
	}
}

static struct chunk *make_chunk(const struct chunk *header, const uint8_t *bytes, size_t len)
{
	struct chunk *chunk = chunk_new(len);

	chunk_copy_header(chunk, header);
	if (len)
		memcpy(chunk->data, bytes, len);
	return chunk;
}

static void join_chunk(struct joiner *joiner, struct origin *lent, bool with_gaps)
{
	CLEANUP(origin_put) struct origin *origin = origin_get(lent);
	CLEANUP(chunk_put) struct chunk *chunk = NULL;
	struct chunk header = chunk_view(origin->chunk);
	const struct queue *bytes;

	header.sink += place(joiner, origin->layout).first_sink;
	if (!with_gaps) {
		memset(header.gaps, 0, sizeof(header.gaps));
		header.restart = false;
		header.dropped = header.lost_ns = 0;
	}
	if (header.restart && joiner->begun && !joiner->has_gaps[header.sink])
		bound_gap(joiner, &header, origin->number);
	if (header.restart)
		restart_streams(joiner, header.sink);
	joiner->has_gaps[header.sink] |= with_gaps;
	joiner->begun = true;

	bytes = join_bytes(joiner, origin);
	if (!header.len)
		chunk = make_chunk(&header, bytes->data, bytes->len);
	else if (header.sink != origin->chunk->sink)
		chunk = make_chunk(&header, header.data, header.len);
	else
		chunk = chunk_get(origin->chunk);
	joiner->handler(joiner->context, chunk, origin->number);
}

static void prepare(struct joiner *joiner, const struct origin_list *origins)
{
	*APPEND(joiner->placements,
		joiner->nr_placements) = (struct placement){ layout_new(joiner->config) };
	add_needed(joiner->pieces);
	for (size_t i = 0; i < origins->count; i++)
		place(joiner, origins->origins[i]->layout);
	for (size_t i = 0; i < joiner->pieces->count; i++)
		place(joiner, joiner->pieces->pieces[i]->origin->layout);
	find_continuations(joiner);
	joiner->streams = xcalloc(joiner->config->nr_streams, sizeof(*joiner->streams));
	joiner->has_gaps = xcalloc(joiner->config->nr_sinks, sizeof(bool));
}

void join_pieces(struct origin_list *origins, struct piece_list *pieces,
		 struct trace_config *config, joined_handler handler, void *context)
{
	struct joiner joiner = { config, .handler = handler, .context = context, .pieces = pieces };

	prepare(&joiner, origins);
	for (size_t i = 0; i < origins->count || next_origin(&joiner);) {
		struct origin *listed = i < origins->count ? origins->origins[i] : NULL;
		struct origin *next = next_origin(&joiner);

		if (next && (!listed || origin_compare(next, listed) < 0)) {
			join_chunk(&joiner, next, false);
		} else {
			join_chunk(&joiner, listed, true);
			origin_put(TAKE(origins->origins[i]));
			i++;
		}
	}
	origin_list_clear(origins);
	piece_list_clear(pieces);
	for (size_t i = 0; i < joiner.nr_placements; i++)
		layout_put(joiner.placements[i].layout);
	free(joiner.placements);
	free(joiner.continued);
	free(joiner.streams);
	free(joiner.has_gaps);
	free(joiner.framer.out.data);
	free(joiner.bytes.data);
}
