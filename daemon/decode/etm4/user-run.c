// SPDX-License-Identifier: MIT
#include "decode/etm4/user-run.h"

#include "process/own-changes.h"

struct look_ahead {
	const struct walk *walk;
	uint64_t ticks, last_ticks; /* of the latest timestamp; of the latest that is of the run */
	bool in_call, interrupted, marked;
	bool ended; /* only the timestamp of the run's last marker is still wanted */
};

static bool ends_run(const struct look_ahead *ahead, const struct packet *packet)
{
	const struct walk *walk = ahead->walk;
	int32_t tid = walk->cursor.tid;

	if (packet->has_context)
		context_thread(&packet->context, &walk->stream->config, &tid);
	/* With no exception before it, a filter or a strobe has hidden some code. */
	if (packet->kind == PACKET_TRACE_ON)
		return ahead->in_call || !ahead->interrupted;
	return tid != walk->cursor.tid || (packet->has_context && ahead->in_call);
}

/* False once there is no more to learn. */
static bool take_packet(struct look_ahead *ahead, const struct packet *packet)
{
	if (packet->foreign || packet->kind == PACKET_BAD || packet->kind == PACKET_OVERFLOW ||
	    packet->kind == PACKET_DISCARD)
		return false;
	ahead->ended |= ends_run(ahead, packet);
	if (packet->kind == PACKET_INFO) {
		ahead->ticks = 0;
	} else if (packet->kind == PACKET_TIME_MARKER) {
		ahead->marked = !ahead->ended;
	} else if (packet->kind == PACKET_TIMESTAMP) {
		ahead->last_ticks = ahead->ticks = packet_update(packet, ahead->ticks);
		ahead->marked = false;
	} else if (packet->kind == PACKET_EXCEPTION || packet->kind == PACKET_TRACE_ON) {
		ahead->interrupted = packet->kind == PACKET_EXCEPTION;
		ahead->in_call |= ahead->interrupted && packet->value == EXCEPTION_CALL;
	}
	return !ahead->ended || ahead->marked;
}

/* Finds the last timestamp of the run that is near, and how far on that answer is good enough. */
static void find_run_end(struct walk *walk)
{
	const struct stream *stream = walk->stream;
	struct look_ahead ahead = { walk, walk->cursor.ticks,
				    .in_call = walk->cursor.run == RUN_LEFT };
	size_t end = MIN(walk->at + STALL_MAX, stream->queue.len), in_run = walk->at;
	struct packet packet;
	uint64_t ns;

	for (size_t at = walk->at;; at += packet.size) {
		packet.kind = PACKET_PARTIAL;
		if (at < end)
			packet_parse(&stream->etm_config, stream->queue.data + at, end - at,
				     &packet);
		if (packet.kind == PACKET_PARTIAL || !take_packet(&ahead, &packet))
			break;
		in_run = ahead.ended ? in_run : at;
	}
	walk->run_end_ns = ahead.last_ticks && chunk_time(walk->chunk, ahead.last_ticks, &ns) ? ns :
												0;
	walk->run_end_until = MIN(in_run, walk->at + STALL_MAX / 2);
}

enum lookup user_run_enter(struct walk *walk, const struct exec_context *exec, uint64_t address,
			   struct mapping *mapping)
{
	const struct cursor *cursor = &walk->cursor;
	uint64_t error = walk->setting->clock_error_ns;

	/* OpenCSD may be asking about bytes that are further back. */
	if (cursor->opencsd || cursor->el || exec->memory || exec->tid == TID_UNKNOWN)
		return LOOKUP_AMBIGUOUS;
	/* A search at each of a long run's timestamps would take quadratic time. */
	if (!walk->has_run_end && walk->at >= walk->run_end_until)
		find_run_end(walk);
	walk->has_run_end = true;
	return addr_spaces_enter_run(
		walk->setting->spaces, *exec, cursor->run_ns ? cursor->run_ns + error : TIME_NEVER,
		walk->run_end_ns - MIN(walk->run_end_ns, error), address, mapping);
}
