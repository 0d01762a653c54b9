// SPDX-License-Identifier: MIT
#include "capture/excerpt/stream-splitter.h"

#include "decode/sample/marks.h"
#include "decode/stm-intervals.h"
#include "decode/walk.h"

/* In a queue this long, a sync interval that names no other thread is not parsed to its end. */
#define BUSY_BYTES (32 * KIB)
/* Room for a sync point's address, context and timestamp, or for the timestamp of a marker. */
#define NEAR_BYTES 64
/* A thread that is away for this long may have run elsewhere, so it comes back in a new piece. */
#define AWAY_NS NSEC_PER_MSEC

/* A place at which a piece begins, or may begin. */
struct start {
	size_t at;
	struct packet_state state;
	bool independent;
	bool has_code; /* since then */
	uint64_t before_ns, first_ns; /* the time then, and the first timestamp since or 0 */
};

/* One pass over the queue. */
struct pass {
	struct stream_splitter *splitter;
	struct origin *origin;
	struct piece_list *out;
	const uint8_t *bytes;
	size_t at;
	bool plain; /* the marks since @at show no other thread and no overflow */

	struct start open; /* the piece being made */
	int32_t tid; /* its thread */
	struct start trace_on; /* the latest within it */
	bool has_trace_on, code_before_trace_on;
};

void stream_splitter_init(struct stream_splitter *splitter, const struct layout *layout,
			  unsigned int stream, uint64_t position)
{
	*splitter = (struct stream_splitter){
		.config = &layout->config.streams[stream],
		.number = (uint16_t)stream,
		.position = position,
		.state.tid = TID_UNKNOWN,
	};
	etm_config_init(&splitter->etm, splitter->config);
}

void stream_splitter_copy(struct stream_splitter *to, const struct stream_splitter *from)
{
	*to = *from;
	to->queue = (struct queue){ 0 };
	if (from->queue.len)
		memcpy(queue_reserve(&to->queue, from->queue.len), from->queue.data,
		       from->queue.len);
	to->queue.len = from->queue.len;
	if (to->last)
		piece_get(to->last);
}

void stream_splitter_clear(struct stream_splitter *splitter)
{
	free(splitter->queue.data);
	piece_put(splitter->last);
}

static void lose_sync(struct stream_splitter *splitter, bool timed)
{
	splitter->synced = splitter->state.marked = false;
	splitter->time_due |= timed;
	splitter->state.tid = TID_UNKNOWN;
	splitter->state.context = (struct context){ 0 };
	piece_put(TAKE(splitter->last));
}

void stream_splitter_break(struct stream_splitter *splitter, bool timed)
{
	lose_sync(splitter, timed);
	splitter->was_unsynced = false;
	splitter->position += splitter->queue.len + 1;
	splitter->queue.len = splitter->seen = 0;
}

/* False if the packet at @at is not whole before @to. */
static bool parse(const struct pass *pass, size_t at, size_t to, struct packet *packet)
{
	if (at >= to)
		return false;
	packet_parse(&pass->splitter->etm, pass->bytes + at, to - at, packet);
	return packet->kind != PACKET_PARTIAL;
}

/* The timestamp of the marker that waits at @end, or 0. */
static uint64_t late_ticks(const struct pass *pass, const struct start *end)
{
	size_t to = MIN(end->at + NEAR_BYTES, pass->splitter->queue.len);
	uint64_t ticks = end->state.ticks;
	struct packet packet;

	for (size_t at = end->at; end->state.marked && parse(pass, at, to, &packet);
	     at += packet.size) {
		if (packet.kind == PACKET_TIMESTAMP)
			return packet_update(&packet, ticks);
		if (packet.kind == PACKET_INFO)
			ticks = 0;
		if (packet.kind == PACKET_TIME_MARKER || packet.kind == PACKET_BAD)
			break;
	}
	return 0;
}

static struct start here(const struct pass *pass, bool independent)
{
	return (struct start){ pass->at, pass->splitter->state, independent,
			       .before_ns = pass->splitter->ns };
}

static struct piece *add_piece(struct pass *pass, struct piece *header, const struct start *start)
{
	header->origin = pass->origin;
	header->stream = pass->splitter->number;
	header->position = pass->splitter->position + start->at;
	header->entry = start->state;
	return *APPEND(pass->out->pieces, pass->out->count) = piece_new(header,
									pass->bytes + start->at);
}

/* Ends the open piece at @next, and opens one there. */
static void cut(struct pass *pass, struct start next, bool has_code)
{
	struct stream_splitter *splitter = pass->splitter;
	const struct start *open = &pass->open;
	struct piece header = {
		.needs = open->independent ? NULL : splitter->last,
		.ns = MIN(open->first_ns ?: open->before_ns, next.before_ns),
		.end_ns = next.before_ns,
		.late_ticks = late_ticks(pass, &next),
		.tid = pass->tid,
		.has_code = has_code,
		.len = next.at - open->at,
	};

	if (header.len) {
		struct piece *piece = add_piece(pass, &header, open);

		piece_put(splitter->last);
		splitter->last = piece_get(piece);
	}
	pass->open = next;
	pass->has_trace_on = false;
}

static void cut_here(struct pass *pass)
{
	cut(pass, here(pass, false), pass->open.has_code);
}

static void cut_at_trace_on(struct pass *pass)
{
	cut(pass, pass->trace_on, pass->code_before_trace_on);
}

static void add_mark(struct pass *pass, enum piece_kind kind, uint32_t len)
{
	const struct start start = here(pass, true);
	struct piece header = { .ns = start.before_ns,
				.end_ns = start.before_ns,
				.tid = start.state.tid,
				.kind = kind,
				.len = len };

	add_piece(pass, &header, &start);
}

static void take_trace_on(struct pass *pass)
{
	if (pass->splitter->foreign)
		return;
	if (pass->at == pass->open.at) {
		pass->open.independent = true;
		return;
	}
	pass->trace_on = here(pass, true);
	pass->has_trace_on = true;
	pass->code_before_trace_on = pass->open.has_code;
}

static void take_time(struct pass *pass)
{
	struct stream_splitter *splitter = pass->splitter;
	uint64_t ns;

	if (chunk_time(pass->origin->chunk, splitter->state.ticks, &ns))
		splitter->ns = MAX(splitter->ns, ns);
	if (pass->has_trace_on && !pass->trace_on.first_ns) {
		pass->trace_on.first_ns = splitter->ns;
		if (splitter->ns > pass->trace_on.before_ns + AWAY_NS)
			cut_at_trace_on(pass);
	}
	pass->open.first_ns = pass->open.first_ns ?: splitter->ns;
	if (splitter->was_unsynced)
		splitter->unsynced_ns = splitter->ns;
	splitter->was_unsynced = false;
	if (splitter->time_due)
		add_mark(pass, PIECE_TIME, 0);
	splitter->time_due = false;
}

/* Without a Trace On, as in kernel trace, the new thread's piece needs the old one's. */
static void switch_thread(struct pass *pass, int32_t tid)
{
	if (tid == pass->tid)
		return;
	if (pass->has_trace_on && !pass->trace_on.has_code)
		cut_at_trace_on(pass);
	else if (pass->open.has_code && pass->tid != TID_UNKNOWN)
		cut_here(pass);
	pass->tid = tid;
}

static void take_foreign(struct pass *pass)
{
	pass->splitter->foreign = true;
	pass->has_trace_on = false;
	pass->open.independent = pass->splitter->position + pass->open.at ==
				 pass->splitter->sync_position;
}

static void saw_code(struct pass *pass)
{
	pass->open.has_code = pass->trace_on.has_code = true;
}

static void apply(struct pass *pass, const struct packet *packet)
{
	struct stream_splitter *splitter = pass->splitter;

	if (packet->foreign)
		take_foreign(pass);
	packet_state_update(&splitter->state, splitter->config, packet, pass->bytes + pass->at);
	if (packet->kind == PACKET_TIMESTAMP)
		take_time(pass);
	pass->at += packet->size;
}

static bool breaks_off(const struct packet *packet)
{
	return packet->kind == PACKET_BAD || packet->kind == PACKET_OVERFLOW ||
	       packet->kind == PACKET_DISCARD;
}

/* No cut may part an exception from its address.  False if that has yet to come. */
static bool take_exception(struct pass *pass, const struct packet *packet, size_t to)
{
	struct packet address;

	if (!parse(pass, pass->at + packet->size, to, &address))
		return false;
	saw_code(pass);
	apply(pass, packet);
	if (address.kind == PACKET_ADDRESS) {
		apply(pass, &address);
		switch_thread(pass, pass->splitter->state.tid);
	}
	return true;
}

/* False if it can go no further. */
static bool take_packet(struct pass *pass, size_t to)
{
	int32_t tid = pass->tid;
	struct packet packet;

	if (pass->bytes[pass->at] >= HEADER_ATOMS) {
		saw_code(pass);
		while (pass->at < to && pass->bytes[pass->at] >= HEADER_ATOMS)
			pass->at++;
		return true;
	}
	if (!parse(pass, pass->at, to, &packet))
		return false;
	if (breaks_off(&packet)) {
		cut_here(pass);
		add_mark(pass, PIECE_BREAK, packet.size);
		lose_sync(pass->splitter, true);
		return false;
	}
	if (packet.kind == PACKET_EXCEPTION)
		return take_exception(pass, &packet, to);
	if (packet.kind == PACKET_TRACE_ON)
		take_trace_on(pass);
	if (packet.kind == PACKET_SOURCE)
		saw_code(pass);
	if (packet.foreign)
		take_foreign(pass);
	if (packet.has_context && context_thread(&packet.context, pass->splitter->config, &tid))
		switch_thread(pass, tid);
	apply(pass, &packet);
	return true;
}

/* Takes the bytes up to @to, which is a sync point if the interval is @closed. */
static void take_interval(struct pass *pass, size_t to, bool closed)
{
	struct stream_splitter *splitter = pass->splitter;
	bool at_sync = splitter->position + pass->at == splitter->sync_position;
	bool skims = closed && at_sync && pass->plain && splitter->queue.len >= BUSY_BYTES;
	size_t limit = skims ? MIN(pass->at + NEAR_BYTES, to) : to;

	if (splitter->synced) {
		pass->open = here(pass, at_sync);
		pass->tid = splitter->state.tid;
		pass->has_trace_on = false;
		while (pass->at < limit && take_packet(pass, to))
			continue;
	}
	if (!splitter->synced && MAX(pass->at, splitter->seen) < to) {
		splitter->unsynced_ns = pass->origin->chunk->end_ns;
		splitter->was_unsynced = true;
	}
	if (closed)
		pass->at = to;
	if (!splitter->synced)
		return;
	/* Whose it is will show only in the next bytes. */
	if (pass->has_trace_on && !pass->trace_on.has_code && !skims)
		cut_at_trace_on(pass);
	pass->open.has_code |= skims;
	splitter->state.marked &= !skims;
	cut_here(pass);
}

static void on_mark(void *context, const struct mark *mark)
{
	struct pass *pass = context;
	struct stream_splitter *splitter = pass->splitter;

	if (mark->kind != MARK_SYNC) {
		pass->plain &= mark->kind == MARK_THREAD && mark->tid == splitter->state.tid;
		return;
	}
	take_interval(pass, mark->at, true);
	splitter->sync_position = splitter->position + mark->at;
	splitter->synced = pass->plain = true;
	splitter->foreign = false;
}

void stream_splitter_run(struct stream_splitter *splitter, struct origin *origin, bool all,
			 struct piece_list *out)
{
	struct queue *queue = &splitter->queue;
	struct pass pass = { splitter, origin, out };

	if (!queue->len)
		return;
	queue_seal(queue);
	pass.bytes = queue->data;
	marks_find(splitter->config, queue->data, 0, queue->len, on_mark, &pass);
	if (all || queue->len - pass.at > SYNC_INTERVAL_MAX)
		take_interval(&pass, queue->len, false);
	/* Each piece may need all since the sync point, so that must stay near. */
	if (splitter->synced &&
	    splitter->position + pass.at - splitter->sync_position > SYNC_INTERVAL_MAX)
		piece_put(TAKE(splitter->last));
	if (!splitter->synced)
		pass.at = MAX(pass.at, queue->len - MIN(queue->len, SYNC_SIZE - 1));
	queue->len -= pass.at;
	memmove(queue->data, queue->data + pass.at, queue->len);
	splitter->position += pass.at;
	splitter->seen = all ? queue->len : 0;
}

static uint64_t advance_time(struct stream_splitter *splitter, const struct origin *origin,
			     uint64_t ticks)
{
	uint64_t ns;

	if (ticks && chunk_time(origin->chunk, ticks, &ns))
		splitter->ns = MAX(splitter->ns, ns);
	return splitter->ns;
}

void stream_splitter_run_messages(struct stream_splitter *splitter, struct origin *origin,
				  struct piece_list *out)
{
	struct queue *queue = &splitter->queue;
	struct stm_interval interval = { 0 };

	while (stm_next_interval(queue->data, queue->len, &interval)) {
		struct piece header = { .origin = origin,
					.position = splitter->position + interval.from,
					.tid = interval.tid,
					.stream = splitter->number,
					.len = interval.to - interval.from };

		header.ns = advance_time(splitter, origin, interval.first_ticks);
		header.end_ns = advance_time(splitter, origin, interval.last_ticks);
		*APPEND(out->pieces, out->count) = piece_new(&header, queue->data + interval.from);
	}
	splitter->position += queue->len;
	queue->len = 0;
}
