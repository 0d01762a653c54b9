// SPDX-License-Identifier: MIT
#include "storage/raw/survey.h"

#include "util/checksum.h"
#include "decode/frames.h"

#define READ_BLOCK (64 * KIB)
/* Most buffers show their layout in so many bytes; each further try reads more. */
#define FIRST_WINDOW (16 * KIB)
#define WINDOW_GROWTH 32
#define PORT_WINDOW (128 * KIB)

/* A layout with this score needs no rival, and one with this no larger window. */
#define CERTAIN 0.8
#define LIKELY 0.5
/* A rival must have this score, and be so many times better. */
#define PLAUSIBLE 0.1
#define MARGIN 1.5
/* The short sync point of older protocols often stays whole within a frame. */
#define UNFRAMED_OLDER 0.3

/* No system with those protocols has more sources.  Bytes that are no frames seem to. */
#define MAX_OLDER_IDS 12

#define FULL_SYNC "\xff\xff\xff\x7f"
#define FULL_SYNC_SIZE 4

/* A sample takes whole blocks, so that no byte is left out if it has to start again. */
static void add_to_sample(struct queue *sample, const struct queue *incoming)
{
	memcpy(queue_reserve(sample, incoming->len), incoming->data, incoming->len);
	sample->len += incoming->len;
	queue_seal(sample);
	if (sample->len < LIMIT_SAMPLE || guess_likeness(sample).syncs)
		return;
	memmove(sample->data, sample->data + sample->len - FRAME_SIZE, FRAME_SIZE);
	sample->len = FRAME_SIZE;
	queue_seal(sample);
}

static void take_bytes(struct id_survey *id, struct queue *incoming)
{
	id->bytes += incoming->len;
	id->crc = checksum(id->crc, incoming->data, incoming->len);
	if (id->sample.len < LIMIT_SAMPLE)
		add_to_sample(&id->sample, incoming);
	incoming->len = 0;
}

int survey_read(const struct stored_buffer *buffer, uint64_t limit, struct survey **result)
{
	CLEANUP(survey_free) struct survey *survey = xcalloc(1, sizeof(*survey));
	CLEANUP(free) uint8_t *block = xrealloc(NULL, READ_BLOCK + CHUNK_PADDING, 1);
	uint64_t end = buffer->from + MIN(buffer->to - buffer->from, limit);
	struct queue incoming[TRACE_IDS] = { { 0 } };
	struct frames frames;
	int err = 0;

	frames_init(&frames, buffer->framing);
	for (unsigned int id = 0; id < (buffer->framing == FRAMING_NONE ? 1 : TRACE_IDS); id++)
		frames_route(&frames, id, &incoming[id]);
	for (uint64_t at = buffer->from; !err && at < end; at += READ_BLOCK) {
		size_t len = MIN(end - at, READ_BLOCK);
		enum frames_end unused;

		err = stored_buffer_read(buffer, at, block, len);
		for (size_t done = 0; !err && done < len;)
			done += frames_split(&frames, block + done, len - done, &unused);
		for (unsigned int id = 0; id < TRACE_IDS; id++) {
			if (incoming[id].len)
				take_bytes(&survey->ids[id], &incoming[id]);
		}
	}
	survey->unnamed = frames.counts.unsynced + frames.nr_held;
	frames_clear(&frames);
	for (unsigned int id = 0; id < TRACE_IDS; id++)
		free(incoming[id].data);
	if (!err)
		*result = TAKE(survey);
	return err;
}

void survey_free(struct survey *survey)
{
	for (unsigned int id = 0; survey && id < TRACE_IDS; id++)
		free(survey->ids[id].sample.data);
	free(survey);
}

struct search {
	struct stored_buffer buffer; /* a shallow copy */
	enum framing expected;
	uint64_t window;
	int err;
};

static struct layout try_layout(struct search *search, enum framing framing, uint64_t start)
{
	CLEANUP(survey_free) struct survey *survey = NULL;
	struct layout layout = { framing, start };
	double good = 0, all = 0;
	unsigned int nr_ids = 0;

	stored_buffer_set_layout(&search->buffer, framing, start);
	search->err = search->err ?: survey_read(&search->buffer, search->window, &survey);
	for (unsigned int id = 0; survey && id < TRACE_IDS; id++)
		nr_ids += !!survey->ids[id].bytes;
	for (unsigned int id = 0; survey && id < TRACE_IDS; id++) {
		const struct id_survey *found = &survey->ids[id];
		struct likeness likeness = guess_likeness(&found->sample);

		all += (double)found->bytes;
		if (!likeness.syncs || id >= FIRST_RESERVED_ID)
			continue;
		if (likeness.family == FAMILY_OLDER && !id && search->expected != FRAMING_NONE)
			likeness.score *= UNFRAMED_OLDER;
		if (likeness.family == FAMILY_OLDER && nr_ids > MAX_OLDER_IDS)
			likeness.score *= PLAUSIBLE;
		good += (double)found->bytes * likeness.score;
		layout.syncs += likeness.syncs;
		id_set_add(layout.ids, id);
	}
	layout.score = good ? good / all : 0;
	return layout;
}

static void try_rival(struct search *search, enum framing framing, uint64_t start,
		      struct layout *best)
{
	struct layout rival;

	if (best->score >= CERTAIN || (framing == best->framing && start == best->start))
		return;
	rival = try_layout(search, framing, start);
	if (rival.score >= PLAUSIBLE && rival.score > MARGIN * best->score)
		*best = rival;
}

/* The first sync word that is not part of a barrier, which no frames hold; else UINT64_MAX. */
static uint64_t find_port_sync(struct search *search)
{
	struct stored_buffer *buffer = &search->buffer;
	CLEANUP(free) uint8_t *bytes = NULL;
	const uint8_t *at, *end;
	size_t len;

	stored_buffer_set_layout(buffer, FRAMING_FRAMES, 0);
	len = MIN(buffer->to - buffer->from, MAX(search->window, PORT_WINDOW));
	bytes = xrealloc(NULL, len + 1, 1);
	search->err = search->err ?: stored_buffer_read(buffer, buffer->from, bytes, len);
	if (search->err)
		return UINT64_MAX;
	end = bytes + len;
	for (at = bytes; (at = memmem(at, end - at, FULL_SYNC, FULL_SYNC_SIZE)); at += FRAME_SIZE) {
		if ((at - bytes) % FRAME_SIZE || end - at < FRAME_SIZE || !frame_is_barrier(at))
			return buffer->from + (at - bytes);
	}
	return UINT64_MAX;
}

/* What comes before a port's first sync word is noise, unless it is frames with a sync point. */
static uint64_t port_start(struct search *search, uint64_t sync)
{
	struct search before = *search;
	struct layout layout;

	stored_buffer_set_layout(&before.buffer, FRAMING_PORT, sync % FRAME_SIZE);
	before.window = sync - MIN(before.buffer.from, sync);
	layout = try_layout(&before, FRAMING_PORT, sync % FRAME_SIZE);
	search->err = before.err;
	return layout.syncs ? layout.start : sync;
}

static struct layout try_all(struct search *search)
{
	uint64_t sync = find_port_sync(search);
	uint64_t port = sync == UINT64_MAX ? 0 : port_start(search, sync);
	struct layout best = search->expected == FRAMING_FRAMES && sync != UINT64_MAX ?
				     try_layout(search, FRAMING_PORT, port) :
				     try_layout(search, search->expected, 0);

	try_rival(search, FRAMING_FRAMES, 0, &best);
	try_rival(search, FRAMING_PORT, port, &best);
	try_rival(search, FRAMING_NONE, 0, &best);
	try_rival(search, FRAMING_DSTREAM, 0, &best);
	/* A sink wraps at a word, which need not begin a frame. */
	for (uint64_t start = 1; start < FRAME_SIZE; start++)
		try_rival(search, FRAMING_FRAMES, start, &best);
	return best;
}

int layout_find(const struct stored_buffer *buffer, enum framing expected, struct layout *layout)
{
	struct search search = { *buffer, expected, FIRST_WINDOW };

	for (;; search.window *= WINDOW_GROWTH) {
		*layout = try_all(&search);
		if (search.err || layout->score >= LIKELY || search.window >= buffer->size ||
		    search.window >= LIMIT_LAYOUT_SEARCH)
			return search.err;
	}
}
