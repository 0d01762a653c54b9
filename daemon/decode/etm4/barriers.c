// SPDX-License-Identifier: MIT
#include "decode/etm4/barriers.h"

#include "decode/sync.h"

/* Of an A-profile core, in ETMv4 and ETE: SVC, HVC or SMC. */
#define EXCEPTION_CALL 2
/* How far it looks each way, in bytes and in clock errors. */
#define REACH (64 * KIB)
#define REACH_ERRORS 4

enum step { STEP_PLAIN, STEP_TIME, STEP_BARRIER, STEP_BROKEN, STEP_END };

static void take_request(struct barrier_scan *scan)
{
	scan->pending |= !scan->explained;
	scan->explained = false;
}

static enum step take_time(const struct walk *walk, struct barrier_scan *scan)
{
	uint64_t before_ns = scan->time_ns;

	if (!chunk_time(walk->chunk, scan->ticks, &scan->time_ns)) {
		scan->pending = true;
		return STEP_BROKEN;
	}
	/* A thread that was away for long may have been on another CPU. */
	scan->pending |= scan->resumed &&
			 scan->time_ns - before_ns > REACH_ERRORS * walk->setting->clock_error_ns;
	scan->resumed = false;
	if (!scan->pending)
		return STEP_TIME;
	scan->pending = false;
	scan->barrier_ns = scan->time_ns;
	return STEP_BARRIER;
}

static enum step step(const struct walk *walk, struct barrier_scan *scan, size_t end)
{
	const struct stream *stream = walk->stream;
	size_t at = scan->at - stream->base;
	struct packet packet = { PACKET_PARTIAL };
	int32_t tid = scan->tid;

	if (at < end)
		packet_parse(&stream->etm_config, stream->queue.data + at, stream->queue.len - at,
			     &packet);
	if (packet.kind == PACKET_PARTIAL)
		return STEP_END;
	if (packet.kind == PACKET_BAD || packet.kind == PACKET_OVERFLOW ||
	    packet.kind == PACKET_DISCARD) {
		scan->begun = false;
		return STEP_END;
	}
	scan->at += packet.size;
	if (packet.has_context && context_thread(&packet.context, &stream->config, &scan->tid) &&
	    scan->tid != tid) {
		scan->pending = true;
		return STEP_BROKEN;
	}
	switch (packet.kind) {
	case PACKET_INFO:
		scan->ticks = 0;
		scan->explained = true;
		break;
	case PACKET_EXCEPTION:
		scan->in_call = packet.value == EXCEPTION_CALL;
		scan->pending |= scan->in_call;
		scan->explained = true;
		break;
	case PACKET_TRACE_ON:
		scan->pending |= scan->in_call;
		scan->in_call = false;
		scan->explained = scan->resumed = true;
		break;
	case PACKET_TIME_MARKER:
		take_request(scan);
		break;
	case PACKET_TIMESTAMP:
		if (!stream->etm_config.time_markers)
			take_request(scan);
		scan->ticks = packet_update(&packet, scan->ticks);
		return take_time(walk, scan);
	default:
		break;
	}
	return STEP_PLAIN;
}

static void advance(struct walk *walk, struct barrier_scan *scan)
{
	while (step(walk, scan, walk->at) != STEP_END)
		continue;
}

void barriers_catch_up(struct walk *walk)
{
	struct barrier_scan *scan = &walk->cursor.barriers;
	const struct stream *stream = walk->stream;
	size_t from = walk->at - MIN(walk->at, REACH), at = scan->at - stream->base;

	if (scan->begun && at >= from && at <= walk->at) {
		advance(walk, scan);
		from = scan->at - stream->base + 1;
	} else {
		scan->begun = false;
	}
	while (!scan->begun && (at = sync_find(stream, from, walk->at)) < walk->at) {
		*scan = (struct barrier_scan){ stream->base + at, .tid = TID_UNKNOWN, .begun = true,
					       .pending = true };
		advance(walk, scan);
		from = scan->at - stream->base + 1;
	}
}

bool barriers_narrow(struct walk *walk, struct exec_context *exec)
{
	uint64_t error = walk->setting->clock_error_ns, before_ns, after_ns, horizon_ns;
	size_t end = MIN(walk->at + REACH, walk->stream->queue.len);
	struct barrier_scan ahead;
	enum step last;
	bool is_due;

	barriers_catch_up(walk);
	ahead = walk->cursor.barriers;
	if (!ahead.begun || ahead.at != walk->stream->base + walk->at)
		return true;
	is_due = ahead.pending || ahead.resumed;
	before_ns = ahead.barrier_ns;
	after_ns = ahead.time_ns;
	horizon_ns = after_ns + REACH_ERRORS * error;
	do {
		last = step(walk, &ahead, end);
		if (last != STEP_TIME && last != STEP_BARRIER)
			continue;
		after_ns = ahead.time_ns;
		if (is_due) {
			/* That of a barrier which is already behind. */
			before_ns = ahead.barrier_ns;
			horizon_ns = after_ns + REACH_ERRORS * error;
			is_due = false;
			last = STEP_TIME;
		}
	} while (last < STEP_BARRIER && after_ns <= horizon_ns);
	if (!is_due) {
		after_ns -= MIN(after_ns, error);
		exec->own_from_ns = MIN(after_ns, before_ns + error);
		exec->own_until_ns = MAX(after_ns, before_ns + error);
	}
	return last != STEP_END || end < walk->stream->queue.len || !ahead.begun;
}
