// SPDX-License-Identifier: MIT
#include "decode/sample/plan.h"

#include "decode/sample/marks.h"
#include "decode/sample/spans.h"
#include "decode/sync.h"

#define SPLIT_MIN (8 * KIB)
/* A sample follows its last sync interval this far past its own end. */
#define OVERRUN_MAX (64 * KIB)
/* A stream with no more than this is quiet, whatever the allowance. */
#define QUIET_SIZE (1 * KIB)
/* Arrears are spread over this sample and about so many more bytes. */
#define ARREARS_SPREAD (16 * KIB)
/* The end of an earlier sample may lie in a slice that has no allowance of its own. */
#define MIN_SHARE 1e-3

struct walk *plan_walk(struct plan *plan, struct stream *stream, size_t from, size_t to,
		       bool continues)
{
	struct walk *walk;

	if (plan->nr_walks == plan->capacity) {
		plan->capacity = MAX(2 * plan->capacity, 8);
		plan->walks = xrealloc(plan->walks, plan->capacity, sizeof(*plan->walks));
	}
	walk = &plan->walks[plan->nr_walks++];
	*walk = (struct walk){ .stream = stream, .from = from, .to = to };
	if (continues)
		walk->cursor = stream->cursor;
	else
		cursor_init(&walk->cursor, SYNC_SKIPPING);
	return walk;
}

/*
 * Walks get shorter towards the end, so that the threads finish together.  Only a stream's last walk
 * can stall, so that one has all the bytes that might.
 */
void plan_all(struct plan *plan, struct stream *stream, unsigned int threads)
{
	size_t len = stream->queue.len, end = len - MIN(len, STALL_MAX), at = stream->resume;
	struct walk *walk = plan_walk(plan, stream, at, len, true);

	while (threads > 1 && stream->fast && at < end) {
		at = sync_find(stream, at + MAX((end - at) / (2 * threads), SPLIT_MIN), end);
		if (at == end || sync_quality(stream, at) != SYNC_COMPLETE)
			continue;
		walk->to = at;
		walk->end = WALK_SPLIT;
		walk = plan_walk(plan, stream, at, len, false);
	}
}

/* Makes @walk end with the sync interval that is in progress at @at. */
static void end_after(struct walk *walk, size_t at)
{
	const struct queue *queue = &walk->stream->queue;
	size_t to = sync_find(walk->stream, at, MIN(at + OVERRUN_MAX, queue->len));

	while (walk->stream->etm4 && to < queue->len && queue->data[to] >= HEADER_ATOMS)
		to++;
	walk->to = to;
	walk->end = to < queue->len ? WALK_CUT : WALK_OPEN;
}

struct walk *plan_go_on(struct plan *plan, size_t at, bool in_sample)
{
	struct walk *last = &plan->walks[plan->nr_walks - 1];

	if (last->to < at) {
		last->end = WALK_CUT;
	} else if (in_sample != !!last->skipped_ratio && last->stream->fast &&
		   sync_quality(last->stream, at) == SYNC_COMPLETE) {
		last->end = WALK_SPLIT;
	} else {
		last->skipped_ratio = in_sample && last->skipped_ratio;
		return last;
	}
	last = plan_walk(plan, last->stream, at, at, false);
	last->skipped_ratio = in_sample;
	return last;
}

/* Adds the sync intervals that start within [@from, @to) to those of the stream's last walk. */
static void plan_sync_intervals(struct plan *plan, size_t from, size_t to)
{
	struct walk *last = &plan->walks[plan->nr_walks - 1];
	size_t start = sync_find(last->stream, MAX(from, last->to), to);

	if (start < to)
		end_after(plan_go_on(plan, start, true), MAX(to, start + 1));
}

/*
 * Cuts the bytes into equal windows, and in each takes the sync intervals that start within a span
 * at a random offset, wrapping at the window's end.  So each interval has the same chance, whatever
 * its length and however periodic the program is.
 */
static void plan_sample(struct plan *plan, struct stream *stream, double share)
{
	size_t from = stream->resume, len = stream->queue.len - from;
	size_t windows = 1 + (size_t)((double)len * share / SAMPLE_SIZE);
	struct walk *walk = plan_walk(plan, stream, from, from, true);

	walk->end = WALK_CUT;
	walk->skipped_ratio = plan->arrears[stream->number].end_share ||
			      !cursor_synced(&stream->cursor);
	if (cursor_synced(&stream->cursor))
		end_after(walk, from);
	for (size_t i = 1; i <= windows; i++) {
		size_t to = stream->resume + (uint64_t)len * i / windows, size = to - from;
		size_t start = (size_t)((double)size * sample_random(&plan->random));
		size_t end = start + (size_t)((double)size * share);

		if (end > size)
			plan_sync_intervals(plan, from, from + end - size);
		plan_sync_intervals(plan, from + start, from + MIN(end, size));
		from = to;
	}
}

/* All of the bytes, of which the first are the end of a sample.  Returns whether all of them are. */
static bool plan_all_after_sample(struct plan *plan, struct stream *stream)
{
	struct walk *walk = plan_walk(plan, stream, stream->resume, stream->resume, true);

	walk->skipped_ratio = 1;
	end_after(walk, stream->resume);
	if (walk->end == WALK_OPEN)
		return true;
	walk = plan_go_on(plan, walk->to, false);
	walk->to = stream->queue.len;
	walk->end = WALK_OPEN;
	return false;
}

static size_t new_bytes(const struct stream *stream)
{
	return stream->queue.len - stream->seen;
}

/* Without what it passes over after a skip, on the way to a sync point. */
static size_t walk_size(const struct walk *walk)
{
	if (walk->cursor.sync != SYNC_SKIPPING)
		return walk->to - walk->from;
	return walk->to - sync_find(walk->stream, walk->from, walk->to);
}

/*
 * The walks from @first on are one stream's, and those whose ratio is 1 are its sample.  Each of
 * those had a chance of @share, which gives its weight.  What that misses, by luck or because some
 * bytes had no chance at all, is spread over the next samples.  To put it on this one would favour
 * short sync intervals.
 */
static void set_ratios(struct plan *plan, struct walk *first, const struct slice *slice,
		       double share)
{
	struct arrears *arrears = &plan->arrears[first->stream->number];
	const struct walk *end = plan->walks + plan->nr_walks;
	size_t left_out = new_bytes(first->stream), sample = 0;
	double ratio = 0;

	for (const struct walk *walk = first; walk < end; walk++) {
		size_t size = walk_size(walk);

		left_out -= MIN(size, left_out);
		sample += walk->skipped_ratio ? size : 0;
	}
	if (sample) {
		arrears->sampled = MIN(arrears->sampled, ARREARS_SPREAD) + (double)sample;
		ratio = (1 + slice->unread_ratio) * (1 / share - 1);
		ratio = MAX(ratio + arrears->skipped / arrears->sampled, 0);
	}
	arrears->skipped += (double)left_out * (1 + slice->unread_ratio) - ratio * (double)sample;
	for (struct walk *walk = first; walk < end; walk++)
		walk->skipped_ratio = (float)(slice->unread_ratio + walk->skipped_ratio * ratio);
}

/* For trace that does not name its threads. */
static bool is_all_watched(const struct stream *stream, const struct slice *slice)
{
	const struct allowance *allowance = &slice->allowance;

	return allowance->is_watched && stream_has_code(&stream->config) &&
	       !marks_name_threads(&stream->config) &&
	       allowance->is_watched(allowance->context, slice->chunk->tid ?: TID_UNKNOWN,
				     slice->chunk->end_ns);
}

static void plan_stream(struct plan *plan, struct stream *stream, const struct slice *slice,
			double share)
{
	struct arrears *arrears = &plan->arrears[stream->number];
	bool whole = share >= 1 || is_all_watched(stream, slice);
	size_t first = plan->nr_walks;
	double end_share = 0;

	queue_seal(&stream->queue);
	if (stream_takes_turns(stream) && !slice->allowance.is_watched) {
		*arrears = (struct arrears){ .turns = arrears->turns };
		plan_turn(plan, stream, slice, MIN(MAX(share, MIN_SHARE), 1));
		return;
	}
	arrears->turns = (struct turns){ 0 };
	if (whole && arrears->end_share && cursor_synced(&stream->cursor)) {
		share = arrears->end_share;
		end_share = plan_all_after_sample(plan, stream) ? share : 0;
	} else if (whole) {
		plan_all(plan, stream, slice->threads);
		for (size_t i = first; i < plan->nr_walks; i++)
			plan->walks[i].skipped_ratio = slice->in_span;
	} else if (slice->allowance.is_watched && marks_name_threads(&stream->config)) {
		plan_watched(plan, stream, slice, share);
	} else {
		plan_sample(plan, stream, share);
		end_share = MAX(share, MIN_SHARE);
	}
	arrears->end_share = end_share;
	set_ratios(plan, &plan->walks[first], slice, MIN(MAX(share, MIN_SHARE), 1));
}

/* The smallest streams are quiet, as long as they leave half of the allowance. */
static size_t find_quiet_size(struct stream **streams, size_t count, size_t allowance)
{
	size_t quiet_size = QUIET_SIZE;

	if (allowance == DECODE_ALL)
		return SIZE_MAX;
	for (size_t i = 0; i < count; i++) {
		size_t size = new_bytes(streams[i]), sum = 0;

		for (size_t j = 0; j < count && size > quiet_size; j++)
			sum += new_bytes(streams[j]) <= size ? new_bytes(streams[j]) : 0;
		if (sum <= allowance / 2)
			quiet_size = MAX(quiet_size, size);
	}
	return quiet_size;
}

void plan_streams(struct plan *plan, struct stream **streams, size_t count,
		  const struct slice *slice)
{
	size_t allowance = slice->allowance.bytes, quiet = 0, busy = 0;
	size_t quiet_size = find_quiet_size(streams, count, allowance);

	for (size_t i = 0; i < count; i++)
		*(new_bytes(streams[i]) <= quiet_size ? &quiet : &busy) += new_bytes(streams[i]);
	allowance -= MIN(quiet, allowance / 2);

	for (size_t i = 0; i < count; i++) {
		size_t len = new_bytes(streams[i]);

		if (len)
			plan_stream(plan, streams[i], slice,
				    len <= quiet_size ? 1 : (double)allowance / (double)busy);
	}
}
