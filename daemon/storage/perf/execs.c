// SPDX-License-Identifier: MIT
/* Parses the packets of every stream, with no image, for the places where a program begins. */
#include "storage/perf/execs.h"

#include <uthash.h>

#include "decode/frames.h"

/* Marks for each stream of a sink, in all. */
#define LIMIT_MARKS 4000000
#define NOWHERE UINT64_MAX

/* A thread came out of the kernel at the entry point of one of its programs. */
struct start {
	struct execing_thread *thread;
	uint64_t address;
	uint64_t from_ns, until_ns; /* of its chunk */
	uint64_t *positions; /* in each stream, or NOWHERE where it says nothing */
	const struct program *program; /* once that is known */
};

struct execing_thread {
	int32_t tid;
	const struct program **programs;
	size_t nr_programs;
	size_t *starts, nr_starts;
	uint64_t return_address; /* if it goes on there, that is no start */
	UT_hash_handle hh;
};

struct scanned_stream {
	const struct trace_stream *config;
	struct etm_config etm_config;
	struct queue queue;
	uint64_t base; /* the byte number of the first in the queue */
	size_t at, seen;
	size_t nr_settled; /* so many starts have their position in it */

	/* Known since a sync point. */
	struct scan_state {
		bool synced, in_exception, at_target;
		bool resumed; /* no user code has run since it was in the kernel */
		int32_t tid;
		uint8_t el;
		uint64_t history[HISTORY_SIZE];
		uint64_t pc, pc_at; /* the latest address, and the byte number of its packet */
	} state;
};

struct scan {
	const struct trace_config *config;
	const struct chunk *chunk;
	struct frames *sinks;
	struct scanned_stream *streams;
	struct execing_thread *threads;
	struct start *starts;
	size_t nr_starts;
};

static struct execing_thread *find_thread(const struct scan *scan, int32_t tid)
{
	struct execing_thread *thread;

	HASH_FIND_INT(scan->threads, &tid, thread);
	return thread;
}

static struct execing_thread *running_thread(const struct scan *scan,
					     const struct scanned_stream *stream)
{
	return find_thread(scan, stream->state.tid ?: scan->chunk->tid);
}

static bool is_entry(const struct execing_thread *thread, uint64_t address)
{
	for (size_t i = 0; address && i < thread->nr_programs; i++) {
		if (thread->programs[i]->entry == address)
			return true;
	}
	return false;
}

/* Other sinks' trace is in order with it only if all is one thread's. */
static void add_start(struct scan *scan, struct scanned_stream *own, struct execing_thread *thread)
{
	size_t count = scan->config->nr_streams;
	uint64_t *positions;

	if (scan->nr_starts * count >= LIMIT_MARKS)
		return;
	positions = xcalloc(count, sizeof(*positions));
	for (size_t i = 0; i < count; i++) {
		bool ordered = scan->chunk->tid ||
			       scan->config->streams[i].sink == scan->chunk->sink;

		positions[i] = ordered ? NOWHERE - 1 : NOWHERE;
	}
	positions[own - scan->streams] = own->state.pc_at;
	*APPEND(thread->starts, thread->nr_starts) = scan->nr_starts;
	*APPEND(scan->starts,
		scan->nr_starts) = (struct start){ thread, own->state.pc, scan->chunk->start_ns,
						   scan->chunk->end_ns ?: TIME_NEVER, positions };
}

/* A thread can appear in another stream only at a Trace On or a context. */
static void settle_starts(struct scan *scan, struct scanned_stream *stream)
{
	for (; stream->nr_settled < scan->nr_starts; stream->nr_settled++) {
		uint64_t *position =
			&scan->starts[stream->nr_settled].positions[stream - scan->streams];

		if (*position == NOWHERE - 1)
			*position = stream->base + stream->at;
	}
}

/* The code at the latest address runs, or is interrupted. */
static void reach_pc(struct scan *scan, struct scanned_stream *stream)
{
	struct scan_state *state = &stream->state;
	struct execing_thread *thread;

	thread = state->resumed && !state->el ? running_thread(scan, stream) : NULL;
	if (thread && state->pc != thread->return_address && is_entry(thread, state->pc))
		add_start(scan, stream, thread);
	if (thread)
		thread->return_address = 0;
	state->resumed = state->el;
	state->pc = 0;
}

static void take_address(struct scan *scan, struct scanned_stream *stream,
			 const struct packet *packet)
{
	struct scan_state *state = &stream->state;
	uint64_t address = packet_update(packet, state->history[packet->back]);
	struct execing_thread *thread;

	memmove(state->history + 1, state->history, (HISTORY_SIZE - 1) * sizeof(address));
	state->history[0] = address;
	if (packet->kind == PACKET_SOURCE)
		return;
	if (!state->in_exception || state->at_target) {
		state->pc = address;
		state->pc_at = stream->base + stream->at;
	}
	if (!state->in_exception)
		return;
	reach_pc(scan, stream);
	thread = state->el ? NULL : running_thread(scan, stream);
	if (thread)
		thread->return_address = address;
	state->in_exception = false;
	state->resumed = true;
}

static void take_packet(struct scan *scan, struct scanned_stream *stream,
			const struct packet *packet)
{
	struct scan_state *state = &stream->state;

	if (packet->has_context || packet->kind == PACKET_TRACE_ON)
		settle_starts(scan, stream);
	if (packet->has_context) {
		context_thread(&packet->context, stream->config, &state->tid);
		state->el = packet->context.el;
	}
	if (packet->kind == PACKET_ATOMS || packet->kind == PACKET_SOURCE)
		reach_pc(scan, stream);
	if (packet->kind == PACKET_ADDRESS || packet->kind == PACKET_SOURCE)
		take_address(scan, stream, packet);
	if (packet->kind == PACKET_INFO)
		memset(state->history, 0, sizeof(state->history));
	state->resumed |= packet->kind == PACKET_TRACE_ON;
	if (packet->kind == PACKET_EXCEPTION) {
		state->in_exception = true;
		state->at_target = packet->at_target;
	}
	if (packet->kind == PACKET_BAD || packet->kind == PACKET_OVERFLOW)
		*state = (struct scan_state){ 0 };
}

static bool find_sync(struct scanned_stream *stream)
{
	static const uint8_t sync[SYNC_SIZE] = { [SYNC_SIZE - 1] = 0x80 };
	const struct queue *queue = &stream->queue;
	size_t left = queue->len - stream->at;
	const uint8_t *found = memmem(queue->data + stream->at, left, sync, sizeof(sync));

	stream->at = found ? (size_t)(found - queue->data) : queue->len - MIN(left, SYNC_SIZE - 1);
	stream->state.synced = found;
	return found;
}

static void parse_stream(struct scan *scan, struct scanned_stream *stream)
{
	struct queue *queue = &stream->queue;
	struct packet packet;

	queue_seal(queue);
	while (stream->at < queue->len && (stream->state.synced || find_sync(stream))) {
		packet_parse(&stream->etm_config, queue->data + stream->at, queue->len - stream->at,
			     &packet);
		if (packet.kind == PACKET_PARTIAL)
			break;
		take_packet(scan, stream, &packet);
		stream->at += packet.kind == PACKET_BAD ? 1 : packet.size;
	}
	memmove(queue->data, queue->data + stream->at, queue->len - stream->at);
	stream->base += stream->at;
	stream->seen = queue->len -= stream->at;
	stream->at = 0;
}

static void break_streams(struct scan *scan, unsigned int sink)
{
	for (size_t i = 0; i < scan->config->nr_streams; i++) {
		struct scanned_stream *stream = &scan->streams[i];

		if (stream->config->sink != sink)
			continue;
		stream->base += stream->queue.len;
		stream->queue.len = stream->seen = 0;
		stream->state = (struct scan_state){ 0 };
	}
}

/* Frame by frame, so that the streams are parsed in the order in which they were made. */
static void scan_chunk(struct scan *scan, const struct chunk *chunk)
{
	struct frames *frames = &scan->sinks[chunk->sink];
	size_t step = frames->nr_queues > 1 ? FRAME_SIZE : INPUT_CHUNK_SIZE;
	enum frames_end end;

	scan->chunk = chunk;
	if (chunk->restart) {
		frames_restart(frames);
		break_streams(scan, chunk->sink);
	}
	for (size_t at = 0; at < chunk->len;) {
		at += frames_split(frames, chunk->data + at, MIN(chunk->len - at, step), &end);
		for (size_t i = 0; i < frames->nr_queues; i++) {
			struct scanned_stream *stream = container_of(frames->queues[i],
								     struct scanned_stream, queue);

			if (stream->queue.len != stream->seen)
				parse_stream(scan, stream);
		}
		if (end != FRAMES_MORE)
			break_streams(scan, chunk->sink);
	}
}

static bool may_be_start_of(const struct start *start, size_t index)
{
	const struct execing_thread *thread = start->thread;
	const struct program *program = thread->programs[index];

	return program->entry == start->address && program->time_ns <= start->until_ns &&
	       (index + 1 == thread->nr_programs ||
		thread->programs[index + 1]->time_ns >= start->from_ns);
}

/* Either each exec has its start, in order, or a start is known only if it can be no other's. */
static void match_starts(struct scan *scan, const struct execing_thread *thread)
{
	bool in_order = thread->nr_starts == thread->nr_programs;
	size_t next = 0;

	for (size_t i = 0; in_order && i < thread->nr_starts; i++)
		in_order = may_be_start_of(&scan->starts[thread->starts[i]], i);
	for (size_t i = 0; i < thread->nr_starts; i++) {
		struct start *start = &scan->starts[thread->starts[i]];
		size_t found = i, count = in_order;

		for (size_t j = next; !in_order && count < 2 && j < thread->nr_programs; j++) {
			if (may_be_start_of(start, j)) {
				found = j;
				count++;
			}
		}
		if (count == 1) {
			start->program = thread->programs[found];
			next = found + 1;
		}
	}
}

static void make_marks(const struct scan *scan, struct input *input, const struct program *programs,
		       size_t count)
{
	CLEANUP(free) bool *placed = xcalloc(count + 1, sizeof(*placed));
	size_t nr_streams = input->config.nr_streams;

	input->execs = xcalloc(nr_streams, sizeof(*input->execs));
	for (const struct start *s = scan->starts; s < scan->starts + scan->nr_starts; s++) {
		if (!s->program)
			continue;
		placed[s->program - programs] = true;
		for (size_t i = 0; i < nr_streams; i++) {
			if (s->positions[i] != NOWHERE)
				exec_marks_add(&input->execs[i],
					       &(struct exec_mark){ s->positions[i],
								    s->program->time_ns,
								    s->thread->tid });
		}
	}
	for (size_t i = 0; i < nr_streams; i++)
		exec_marks_sort(&input->execs[i]);
	for (size_t i = 0; i < count && !input->unplaced_exec; i++) {
		if (programs[i].collides && !placed[i])
			input->unplaced_exec = xasprintf(
				"process %d made an exec of %s, which has code where the program "
				"before it had; the trace has no usable time, and %s, so code at "
				"those addresses may be unattributed",
				programs[i].pid, programs[i].comm,
				programs[i].entry ? "does not show where the new one began" :
						    "the new one or its loader is not at hand");
	}
}

static void start_scan(struct scan *scan, const struct program *programs, size_t count)
{
	const struct trace_config *config = scan->config;

	scan->sinks = xcalloc(config->nr_sinks, sizeof(*scan->sinks));
	scan->streams = xcalloc(config->nr_streams, sizeof(*scan->streams));
	for (size_t i = 0; i < config->nr_sinks; i++)
		frames_init(&scan->sinks[i], config->sinks[i].framing);
	for (size_t i = 0; i < config->nr_streams; i++) {
		const struct trace_stream *unit = scan->streams[i].config = &config->streams[i];

		etm_config_init(&scan->streams[i].etm_config, unit);
		if (unit->protocol == PROTOCOL_ETMV4 || unit->protocol == PROTOCOL_ETE)
			frames_route(&scan->sinks[unit->sink], unit->trace_id,
				     &scan->streams[i].queue);
	}
	for (const struct program *program = programs; program < programs + count; program++) {
		struct execing_thread *thread = find_thread(scan, program->pid);

		if (!thread) {
			thread = xcalloc(1, sizeof(*thread));
			thread->tid = program->pid;
			HASH_ADD_INT(scan->threads, tid, thread);
		}
		*APPEND(thread->programs, thread->nr_programs) = program;
	}
}

static void cleanup_scan_clear(struct scan *scan)
{
	struct execing_thread *thread = scan->threads, *next;

	HASH_CLEAR(hh, scan->threads);
	for (; thread; thread = next) {
		next = thread->hh.next;
		free(thread->programs);
		free(thread->starts);
		free(thread);
	}
	for (size_t i = 0; i < scan->nr_starts; i++)
		free(scan->starts[i].positions);
	for (size_t i = 0; i < scan->config->nr_sinks; i++)
		frames_clear(&scan->sinks[i]);
	for (size_t i = 0; i < scan->config->nr_streams; i++)
		free(scan->streams[i].queue.data);
	free(scan->starts);
	free(scan->streams);
	free(scan->sinks);
}

int execs_find(struct input *input, const struct program *programs, size_t count)
{
	CLEANUP(scan_clear) struct scan scan = { &input->config };
	struct chunk *chunk;
	int err = input_rewind(input);

	start_scan(&scan, programs, count);
	/* If the file ends in a flaw, so will its decoding, which then says so. */
	while (!err && input_read_chunk(input, &chunk) > 0) {
		CLEANUP(chunk_put) struct chunk *own = chunk_own(chunk);

		chunk_put(chunk);
		scan_chunk(&scan, own);
	}
	for (const struct execing_thread *thread = scan.threads; thread; thread = thread->hh.next)
		match_starts(&scan, thread);
	make_marks(&scan, input, programs, count);
	return err;
}
