// SPDX-License-Identifier: MIT
#include "decode/etm4/etm4.h"

#include "decode/etm4/follow.h"
#include "decode/etm4/hot.h"
#include "decode/etm4/user-run.h"
#include "decode/opencsd/adapter.h"
#include "decode/sync.h"

static uint64_t position(const struct walk *walk)
{
	return walk->stream->base + walk->at;
}

static uint64_t push_address(struct cursor *cursor, uint64_t address)
{
	cursor->history[2] = cursor->history[1];
	cursor->history[1] = cursor->history[0];
	cursor->history[0] = address;
	return address;
}

static uint64_t take_address(struct cursor *cursor, const struct packet *packet)
{
	return push_address(cursor, packet_update(packet, cursor->history[packet->back]));
}

static void follow_info(struct cursor *cursor, const struct packet *packet)
{
	memset(cursor->history, 0, sizeof(cursor->history));
	cursor->threshold = packet->value;
	cursor->returns.depth = 0;
	cursor->returns.frozen = true;
	if (cursor->pc_state == PC_INDIRECT)
		cursor->pc_state = PC_UNKNOWN;
}

static void follow_marker(struct walk *walk)
{
	uint64_t ticks;

	if (walk->stream->etm_config.time_markers && walk_wants_events(walk) &&
	    sync_marker_time(walk, walk->at, &ticks) == MARKER_TIMED)
		walk_time_event(walk, ticks);
}

static void follow_packet(struct walk *walk, const struct packet *packet)
{
	struct cursor *cursor = &walk->cursor;

	if (packet->has_context)
		walk_context(walk, &packet->context);
	switch (packet->kind) {
	case PACKET_INFO:
		follow_info(cursor, packet);
		break;
	case PACKET_TRACE_ON:
		/* With no exception before it, a filter or a strobe has hidden some code. */
		if (cursor->pc_state != PC_UNKNOWN)
			cursor->run = RUN_LEFT;
		if (cursor->run == RUN_LEFT)
			cursor->run_ns = 0;
		walk_event(walk,
			   &(struct event){ .kind = EVENT_TRACE_ON,
					    .address = cursor->pc_state == PC_KNOWN ? cursor->pc :
										      0 });
		cursor->pc_state = PC_UNKNOWN;
		cursor->returns.depth = 0;
		cursor->last.size = 0;
		break;
	case PACKET_TIMESTAMP:
		if (!walk->stream->etm_config.time_markers)
			walk_time_event(walk, cursor->ticks);
		break;
	case PACKET_TIME_MARKER:
		follow_marker(walk);
		break;
	case PACKET_CYCLES:
		walk_cycles(walk, packet->mask ? cursor->threshold + packet->value : 0);
		break;
	case PACKET_ADDRESS:
		if (cursor->in_exception)
			follow_exception(walk, take_address(cursor, packet));
		else
			follow_address(walk, take_address(cursor, packet));
		break;
	case PACKET_ATOMS:
		follow_atoms(walk, packet->value);
		break;
	case PACKET_SOURCE:
		follow_source(walk, take_address(cursor, packet));
		break;
	case PACKET_ROLLBACK:
		push_address(cursor, 0);
		cursor->pc_state = PC_UNKNOWN;
		break;
	default:
		break;
	}
}

/* Gives the rest of the sync interval to OpenCSD, which must first read what came before. */
static void hand_over(struct walk *walk)
{
	struct cursor *cursor = &walk->cursor;
	uint64_t reported = cursor->in_exception ? cursor->exception_at : position(walk);
	size_t len = position(walk) - cursor->sync_at;

	if (walk->setting->options.choice == DECODER_FAST) {
		walk_notice(walk, NOTICE_FAST_ONLY);
	} else if (position(walk) - cursor->sync_at > SYNC_INTERVAL_MAX) {
		walk_notice(walk, NOTICE_LONG_SYNC_INTERVAL);
	} else if (opencsd_adapter_open(walk)) {
		opencsd_adapter_catch_up(walk, walk->stream->queue.data + walk->at - len, len,
					 reported - cursor->sync_at);
		return;
	}
	walk_break(walk, GAP_SKIPPED);
}

/* False if it must wait for more bytes. */
static bool take_sync(struct walk *walk)
{
	struct cursor *cursor = &walk->cursor;

	if (cursor->opencsd && (walk->stream->fast || opencsd_adapter_clogged(walk))) {
		enum sync_quality quality = sync_quality(walk->stream, walk->at);

		if (quality == SYNC_UNDECIDED && walk->lookahead >= LOOKAHEAD_SYNC)
			return false;
		if (quality == SYNC_COMPLETE || opencsd_adapter_clogged(walk)) {
			opencsd_adapter_close(walk);
			cursor->sync = SYNC_FOUND;
			cursor->pc_state = PC_UNKNOWN;
			cursor->has_context = false;
			cursor->run = RUN_LEFT;
		}
	}
	cursor->sync_at = position(walk);
	cursor->code_mismatch = false;
	if (!cursor_synced(cursor))
		cursor->sync = SYNC_FOUND;
	if (!walk->stream->fast && !cursor->opencsd && !opencsd_adapter_open(walk))
		cursor->sync = SYNC_SKIPPING;
	return true;
}

/* Updates the state that both decoders share.  False if neither is to get the packet. */
static bool track_packet(struct walk *walk, const struct packet *packet)
{
	struct cursor *cursor = &walk->cursor;

	switch (packet->kind) {
	case PACKET_INFO:
		cursor->ticks = 0;
		return true;
	case PACKET_TIMESTAMP:
		walk_time(walk, packet_update(packet, cursor->ticks));
		return true;
	case PACKET_TIME_MARKER:
		if (cursor->run == RUN_BEGUN && walk->stream->etm_config.time_markers)
			cursor->run = RUN_MARKED;
		walk_time_marker(walk);
		return true;
	case PACKET_EXCEPTION:
	case PACKET_Q:
		cursor->in_exception = packet->kind == PACKET_EXCEPTION || !packet->at_target;
		cursor->in_q = packet->kind == PACKET_Q;
		cursor->at_target = packet->at_target;
		cursor->exception = packet->value;
		cursor->exception_at = position(walk);
		if (packet->kind == PACKET_EXCEPTION && packet->value == EXCEPTION_CALL)
			cursor->run = RUN_LEFT;
		return true;
	case PACKET_TRACE_ON:
	case PACKET_ROLLBACK:
		cursor->address_due = true;
		return true;
	case PACKET_ADDRESS:
		cursor->address_due = cursor->in_exception && !cursor->in_q;
		return true;
	case PACKET_MESSAGE:
		walk_message(walk, packet->value);
		return false;
	case PACKET_OVERFLOW:
		walk->overflows++;
		walk_break(walk, GAP_OVERFLOW);
		return false;
	case PACKET_DISCARD:
		walk_break(walk, GAP_UNEXPLAINED);
		return false;
	default:
		return true;
	}
}

static bool is_bad(const struct cursor *cursor, const struct packet *packet)
{
	return packet->kind == PACKET_BAD ||
	       (cursor->address_due && packet->kind == PACKET_SOURCE) ||
	       (cursor->in_exception && packet->kind != PACKET_ADDRESS &&
		packet->kind != PACKET_OVERFLOW && packet->kind != PACKET_DISCARD);
}

/* Counts a gap.  A truncated packet may have consumed the start of a sync point, so search back. */
static void take_bad(struct walk *walk)
{
	size_t back = MIN(walk->at, SYNC_TAIL);

	walk_bad(walk);
	walk->at = sync_find(walk->stream, walk->at - back, walk->at);
}

static bool needs_time(struct walk *walk, const struct packet *packet)
{
	const struct cursor *cursor = &walk->cursor;
	uint64_t ticks;

	if (packet->kind == PACKET_TIME_MARKER)
		return walk->stream->etm_config.time_markers && walk_wants_events(walk) &&
		       sync_marker_time(walk, walk->at, &ticks) == MARKER_UNDECIDED;
	if (cursor->opencsd || cursor->pc_state != PC_KNOWN ||
	    (packet->kind != PACKET_ATOMS && packet->kind != PACKET_EXCEPTION))
		return false;
	/* An exception comes before the next branch, so it leads no further than one atom. */
	return follow_needs_time(walk, packet->kind == PACKET_ATOMS ? packet->value : 0b10);
}

/* Whether to leave a packet for later, when a timestamp may date it or identify its mapping. */
static bool stall(struct walk *walk, const struct packet *packet)
{
	walk->stalled = walk->lookahead >= LOOKAHEAD_TIME && walk->to - walk->at <= STALL_MAX &&
			walk->stream->etm_config.timestamps && needs_time(walk, packet);
	return walk->stalled;
}

static void dispatch(struct walk *walk, const struct packet *packet)
{
	struct cursor *cursor = &walk->cursor;
	bool delegated;

	if (cursor->sync == SYNC_FOUND && packet->kind == PACKET_INFO)
		cursor->sync = SYNC_HELD;
	if (cursor->sync == SYNC_HELD && packet->foreign && !cursor->opencsd)
		hand_over(walk);
	if (!cursor_synced(cursor)) {
		walk_pass_over(walk, packet->size);
		return;
	}
	delegated = cursor->opencsd;
	if (delegated)
		walk->counts.opencsd_bytes += packet->size;
	if (cursor->sync == SYNC_FOUND ? packet->kind != PACKET_SYNC : !track_packet(walk, packet))
		return;
	if (delegated)
		opencsd_adapter_packet(walk, packet);
	else
		follow_packet(walk, packet);
	if (packet->kind == PACKET_ADDRESS)
		cursor->in_exception = false;
}

/* False if the walk can go no further. */
static bool take_packet(struct walk *walk)
{
	const struct queue *queue = &walk->stream->queue;
	size_t limit = walk->end == WALK_SPLIT ? queue->len : walk->to;
	struct packet packet;

	packet_parse(&walk->stream->etm_config, queue->data + walk->at, limit - walk->at, &packet);
	if (walk->cursor.atoms_left)
		packet.value = walk->cursor.atoms_left;
	if (packet.kind == PACKET_PARTIAL || stall(walk, &packet))
		return false;
	walk->cursor.atoms_left = 0;
	if (is_bad(&walk->cursor, &packet)) {
		take_bad(walk);
		return true;
	}
	if (packet.kind == PACKET_SYNC && !take_sync(walk))
		return false;
	dispatch(walk, &packet);
	walk->at += packet.size;
	return true;
}

static bool is_same_context(const struct walk *walk, const struct context *context)
{
	const struct cursor *cursor = &walk->cursor;
	int32_t tid = cursor->tid;

	context_thread(context, &walk->stream->config, &tid);
	return tid == cursor->tid && context->el == cursor->el &&
	       context_security_state(context) == cursor->security_state;
}

static bool is_restatement(const struct walk *walk, const struct packet *packet)
{
	const struct cursor *cursor = &walk->cursor;

	if (packet->foreign || (packet->has_context && !is_same_context(walk, &packet->context)))
		return false;
	if (packet->kind == PACKET_ADDRESS)
		return packet_update(packet, cursor->history[packet->back]) == cursor->pc;
	return packet->kind == PACKET_SYNC || packet->kind == PACKET_INFO ||
	       packet->kind == PACKET_CONTEXT || packet->kind == PACKET_IGNORED;
}

bool etm4_take_restatement(struct walk *walk)
{
	struct packet packet;

	if (walk->at >= walk->to)
		return false;
	packet_parse(&walk->stream->etm_config, walk->stream->queue.data + walk->at,
		     walk->to - walk->at, &packet);
	if (!is_restatement(walk, &packet) || (packet.kind == PACKET_SYNC && !take_sync(walk)))
		return false;
	dispatch(walk, &packet);
	walk->at += packet.size;
	return true;
}

static hot_loop choose_loop(const struct walk *walk)
{
	const struct etm_config *etm_config = &walk->stream->etm_config;
	enum event_detail detail = walk->setting->options.needs.detail;

	if (etm_config->return_stack || etm_config->cycle_counts)
		return hot_blocks;
	if (!walk_wants_events(walk) || walk->cursor.ignored || walk->unselected)
		return hot_packets;
	if (detail_has_stretches(detail) && !walk->cursor.ranges)
		return detail == DETAIL_MARKED ? hot_marked : hot_calls;
	return detail == DETAIL_EDGES && !walk->unseen ? hot_edges : hot_blocks;
}

/* Whether one of the inner loops could take a packet or more. */
static bool take_many(struct walk *walk)
{
	const struct cursor *cursor = &walk->cursor;
	const struct window *window;
	size_t from = walk->at;
	hot_loop loop;

	if (walk->stream->queue.data[from] < HEADER_ATOMS || cursor->pc_state != PC_KNOWN ||
	    !cursor->has_context || cursor->in_exception || cursor->opencsd || cursor->atoms_left)
		return false;
	window = walk_window(walk, cursor->pc);
	if (!window || window->region->absent)
		return false;
	loop = choose_loop(walk);
	/* These two do not follow Python's calls. */
	if (unlikely(walk->view->has_python) && (loop == hot_blocks || loop == hot_edges))
		return false;
	loop(walk, window);
	return walk->at != from;
}

void etm4_walk(struct walk *walk)
{
	while (walk->at < walk->to) {
		if (!cursor_synced(&walk->cursor) && !sync_seek(walk))
			break;
		if (!take_many(walk) && !take_packet(walk))
			break;
	}
	if (walk->end != WALK_SPLIT)
		return;
	/* Count a bad packet if the walk would have found one at the sync point. */
	if (cursor_synced(&walk->cursor) && (walk->at > walk->to || walk->cursor.in_exception))
		walk_bad(walk);
	walk->at = walk->to;
}
