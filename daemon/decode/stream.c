// SPDX-License-Identifier: MIT
#include "decode/stream.h"

#include "decode/etm4/etm4.h"
#include "decode/opencsd/adapter.h"
#include "decode/sync.h"

/* Incoming bytes start here, so that those still queued can usually be put before them. */
#define HEADROOM (8 * KIB)
/* A stream's ->python_part is averaged over about so many bytes. */
#define PYTHON_PART_SPAN (64 * KIB)

void stream_init(struct stream *stream, unsigned int number, const struct trace_stream *config,
		 enum decoder_choice choice)
{
	*stream = (struct stream){ .number = number, .config = *config, .incoming.len = HEADROOM };
	stream->etm4 = config->protocol == PROTOCOL_ETMV4 || config->protocol == PROTOCOL_ETE;
	if (stream->etm4)
		etm_config_init(&stream->etm_config, config);
	stream->fast = stream->etm4 && choice != DECODER_OPENCSD && !stream->etm_config.exotic &&
		       !stream->etm_config.speculates;
	cursor_init(&stream->cursor, SYNC_LOST);
}

void stream_clear(struct stream *stream)
{
	opencsd_adapter_free(stream);
	free(stream->incoming.data);
	free(stream->queue.data);
}

size_t stream_take_incoming(struct stream *stream)
{
	struct queue *queue = &stream->queue, incoming = stream->incoming;
	size_t len = incoming.len - HEADROOM;

	if (len >= HEADROOM && queue->len && queue->len <= HEADROOM) {
		size_t filler = HEADROOM - queue->len;

		/* Fill with atom headers, so that a backward search finds no sync point here. */
		memset(incoming.data, HEADER_ATOMS, filler);
		memcpy(incoming.data + filler, queue->data, queue->len);
		stream->incoming = *queue;
		*queue = incoming;
		stream->base -= filler;
		stream->resume += filler;
		stream->seen += filler;
	} else if (len) {
		memcpy(queue_reserve(queue, len), incoming.data + HEADROOM, len);
		queue->len += len;
	}
	stream->incoming.len = HEADROOM;
	return len;
}

/* Takes the walk up to each exec in its bytes, and has it look at the mappings afresh there. */
static void walk_to_execs(struct walk *walk, const struct exec_marks *marks)
{
	const size_t from = walk->from, to = walk->to;
	const enum lookahead lookahead = walk->lookahead;
	const enum walk_end end = walk->end;
	const uint64_t base = walk->stream->base;

	walk->end = WALK_OPEN;
	walk->lookahead = LOOKAHEAD_NONE;
	for (uint64_t next = base + from; (next = exec_marks_next(marks, next)) < base + to;) {
		walk->to = next - base;
		etm4_walk(walk);
		walk->from = walk->at;
		walk_begin(walk, walk->worker);
	}
	walk->from = from;
	walk->to = to;
	walk->end = end;
	walk->lookahead = lookahead;
}

void stream_walk(struct walk *walk, struct worker *worker)
{
	const struct exec_marks *execs = walk->setting->options.execs;
	const struct stream *stream = walk->stream;

	cache_expect(&worker->cache, walk->to - walk->from);
	walk_begin(walk, worker);
	if (!stream->fast && walk->setting->options.choice == DECODER_FAST) {
		walk_notice(walk, NOTICE_FAST_ONLY);
		walk->counts.skipped_bytes = walk->to - walk->from;
		walk->at = walk->to;
	} else if (stream->etm4) {
		if (execs)
			walk_to_execs(walk, &execs[stream->number]);
		etm4_walk(walk);
	} else {
		opencsd_adapter_walk(walk);
	}
	if (walk->end == WALK_CUT)
		walk_break(walk, walk->unwatched_follows ? GAP_UNWATCHED : GAP_SKIPPED);
	else if (walk->end == WALK_SPLIT)
		walk_stop(walk, SYNC_LOST);
	walk_flush(walk);
}

void stream_count(const struct walk *walk, struct decode_totals *totals)
{
	struct stream_counts *to = &totals->streams[walk->stream->number];
	const struct stream_counts *from = &walk->counts;
	uint64_t decoded = walk->at - walk->from - walk->unsynced - from->skipped_bytes;

	to->instructions += from->instructions;
	to->exceptions += from->exceptions;
	to->messages += from->messages;
	to->missing_image += from->missing_image;
	to->cycles += from->cycles;
	to->skipped_bytes += from->skipped_bytes;
	/* A sync point that is read again, after a bad packet, is still counted once. */
	to->opencsd_bytes += walk->stream->fast ? MIN(from->opencsd_bytes, decoded) : decoded;
	to->fast_bytes += walk->stream->fast ? decoded - MIN(from->opencsd_bytes, decoded) : 0;
	totals->bytes.decoded += decoded;
	totals->bytes.unsynced += walk->unsynced;
	totals->bytes.skipped += from->skipped_bytes;
	totals->gaps[GAP_OVERFLOW] += walk->overflows;
	totals->gaps[GAP_BAD_TRACE] += walk->bad_gaps;
	totals->unverified += !!walk->unverified_tid;
	totals->timestamps += walk->timestamps;
	totals->stray_timestamps += walk->stray_timestamps;
	if (from->instructions) {
		float part = (float)walk->python.instructions / (float)from->instructions;

		walk->stream->python_part += (part - walk->stream->python_part) * (float)decoded /
					     (float)(decoded + PYTHON_PART_SPAN);
	}
}

/* Drops the bytes that no walk can need again. */
static void trim(struct stream *stream)
{
	uint64_t interval = stream->base + stream->resume - stream->cursor.sync_at;
	size_t keep = SYNC_TAIL, drop;

	if (stream->fast && cursor_synced(&stream->cursor) && interval <= SYNC_INTERVAL_MAX)
		keep = MAX(keep, interval);
	drop = stream->resume - MIN(keep, stream->resume);
	if (drop)
		memmove(stream->queue.data, stream->queue.data + drop, stream->queue.len - drop);
	stream->base += drop;
	stream->resume -= drop;
	stream->queue.len -= drop;
	stream->seen = stream->queue.len;
}

void stream_advance(const struct walk *last, size_t walked, struct decode_totals *totals)
{
	struct stream *stream = last->stream;
	size_t len = stream->queue.len, resume = last->at, skipped;

	if (last->end == WALK_CUT)
		resume = MAX(last->to, len - MIN(len, SYNC_TAIL));
	skipped = resume - stream->resume - walked;
	totals->bytes.skipped += skipped;
	totals->streams[stream->number].skipped_bytes += skipped;
	if (resume >= stream->seen)
		stream->from_ns = last->chunk->start_ns;
	stream->resume = resume;
	stream->stalled = last->stalled;
	stream->cursor = last->cursor;
	trim(stream);
}

size_t stream_drop(struct stream *stream)
{
	size_t pending = stream_pending(stream);

	stream->stalled = false;
	stream->base += stream->queue.len;
	stream->queue.len = stream->resume = stream->seen = 0;
	return pending;
}
