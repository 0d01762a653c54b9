// SPDX-License-Identifier: MIT
#include "decode/etm4/barriers.h"

#include "decode/sync.h"

/* Of an A-profile core, in ETMv4 and ETE: SVC, HVC or SMC. */
#define EXCEPTION_CALL 2
/* How far it looks each way, in bytes and in clock errors. */
#define REACH (64 * KIB)
#define REACH_ERRORS 4

static void take_request(struct barrier_scan *scan)
{
	scan->pending |= !scan->explained;
	scan->explained = false;
}

static enum barrier_step take_time(const struct walk *walk, struct barrier_scan *scan)
{
	uint64_t before_ns = scan->time_ns;

	if (!chunk_time(walk->chunk, scan->ticks, &scan->time_ns)) {
		scan->pending = true;
		return SCAN_BROKEN;
	}
	/* A thread that was away for long may have been on another CPU. */
	scan->pending |= scan->resumed &&
			 scan->time_ns - before_ns > REACH_ERRORS * walk->setting->clock_error_ns;
	scan->resumed = false;
	if (!scan->pending)
		return SCAN_TIME;
	scan->pending = false;
	scan->barrier_ns = scan->time_ns;
	return SCAN_BARRIER;
}

static enum barrier_step step(const struct walk *walk, struct barrier_scan *scan, size_t end)
{
	const struct stream *stream = walk->stream;
	size_t at = scan->at - stream->base;
	struct packet packet = { PACKET_PARTIAL };
	int32_t tid = scan->tid;

	if (at < end)
		packet_parse(&stream->etm_config, stream->queue.data + at, stream->queue.len - at,
			     &packet);
	if (packet.kind == PACKET_PARTIAL)
		return SCAN_END;
	if (packet.kind == PACKET_BAD || packet.kind == PACKET_OVERFLOW ||
	    packet.kind == PACKET_DISCARD) {
		scan->begun = false;
		return SCAN_END;
	}
	scan->at += packet.size;
	if (packet.has_context && context_thread(&packet.context, &stream->config, &scan->tid) &&
	    scan->tid != tid) {
		scan->pending = true;
		return SCAN_BROKEN;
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
	return SCAN_PLAIN;
}

static void advance(struct walk *walk, struct barrier_scan *scan)
{
	while (step(walk, scan, walk->at) != SCAN_END)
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

/* Goes on from @origin to a step of kind @until or worse, or to a time past @horizon_ns. */
static void search(const struct walk *walk, struct barrier_search *ahead,
		   const struct barrier_scan *origin, enum barrier_step until, uint64_t horizon_ns)
{
	size_t end = MIN(walk->at + REACH, walk->stream->queue.len);

	if (origin->at < ahead->from || origin->at >= ahead->scan.at)
		*ahead = (struct barrier_search){ origin->at, *origin, SCAN_PLAIN,
						  origin->time_ns };
	if (ahead->last == SCAN_END && ahead->scan.begun)
		ahead->last = SCAN_PLAIN;
	while (ahead->last < until && ahead->time_ns <= horizon_ns) {
		ahead->last = step(walk, &ahead->scan, end);
		if (ahead->last == SCAN_TIME || ahead->last == SCAN_BARRIER)
			ahead->time_ns = ahead->scan.time_ns;
	}
}

static bool is_final(const struct walk *walk, const struct barrier_search *ahead)
{
	return ahead->last != SCAN_END || walk->at + REACH < walk->stream->queue.len ||
	       !ahead->scan.begun;
}

bool barriers_narrow(struct walk *walk, struct exec_context *exec)
{
	uint64_t error = walk->setting->clock_error_ns, before_ns, after_ns;
	const struct barrier_scan *origin = &walk->cursor.barriers;

	barriers_catch_up(walk);
	if (!origin->begun || origin->at != walk->stream->base + walk->at)
		return true;
	/* The next timestamp may be that of a barrier which is already behind. */
	if (origin->pending || origin->resumed) {
		search(walk, &walk->to_time, origin, SCAN_TIME, TIME_NEVER);
		if (walk->to_time.last > SCAN_BARRIER)
			return is_final(walk, &walk->to_time);
		origin = &walk->to_time.scan;
	}
	search(walk, &walk->to_barrier, origin, SCAN_BARRIER,
	       origin->time_ns + REACH_ERRORS * error);
	before_ns = origin->barrier_ns + error;
	after_ns = walk->to_barrier.time_ns - MIN(walk->to_barrier.time_ns, error);
	exec->own_from_ns = MIN(after_ns, before_ns);
	exec->own_until_ns = MAX(after_ns, before_ns);
	return is_final(walk, &walk->to_barrier);
}
