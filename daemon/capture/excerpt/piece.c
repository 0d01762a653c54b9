// SPDX-License-Identifier: MIT
#include "capture/excerpt/piece.h"

#include "decode/sample/marks.h"
#include "decode/stm-intervals.h"

static size_t memory;

static bool can_split(const struct trace_config *config, const struct trace_stream *stream)
{
	struct etm_config etm;

	if (framing_is_port(config->sinks[stream->sink].framing))
		return false;
	if (!marks_name_threads(stream))
		return stm_names_threads(stream);
	etm_config_init(&etm, stream);
	return !etm.speculates && !etm.q_elements && !etm.exotic;
}

struct layout *layout_new(const struct trace_config *config)
{
	struct layout *layout = xcalloc(1, sizeof(*layout));

	trace_config_copy(&layout->config, config);
	layout->can_split = config->nr_streams;
	for (size_t i = 0; i < config->nr_streams; i++)
		layout->can_split &= can_split(config, &config->streams[i]);
	layout->refs = 1;
	return layout;
}

struct layout *layout_get(struct layout *layout)
{
	__atomic_add_fetch(&layout->refs, 1, __ATOMIC_RELAXED);
	return layout;
}

void layout_put(struct layout *layout)
{
	if (!layout || __atomic_sub_fetch(&layout->refs, 1, __ATOMIC_ACQ_REL))
		return;
	trace_config_clear(&layout->config);
	free(layout);
}

struct origin *origin_new(struct layout *layout, struct chunk *chunk, uint64_t number)
{
	struct origin *origin = xcalloc(1, sizeof(*origin));

	*origin = (struct origin){ layout_get(layout), chunk, number, .refs = 1 };
	return origin;
}

struct origin *origin_get(struct origin *origin)
{
	__atomic_add_fetch(&origin->refs, 1, __ATOMIC_RELAXED);
	return origin;
}

void origin_put(struct origin *origin)
{
	if (!origin || __atomic_sub_fetch(&origin->refs, 1, __ATOMIC_ACQ_REL))
		return;
	layout_put(origin->layout);
	chunk_put(origin->chunk);
	free(origin);
}

int origin_compare(const struct origin *a, const struct origin *b)
{
	return COMPARE(a->number, b->number) ?: COMPARE(a->part, b->part);
}

static void push_address(struct packet_state *state, uint64_t address)
{
	state->history[2] = state->history[1];
	state->history[1] = state->history[0];
	state->history[0] = address;
}

/* A context leaves out the IDs that have not changed. */
static void update_context(struct context *known, const struct context *given)
{
	const struct context old = *known;

	*known = *given;
	known->has_vmid |= old.has_vmid;
	known->has_id |= old.has_id;
	known->vmid = given->has_vmid ? given->vmid : old.vmid;
	known->id = given->has_id ? given->id : old.id;
}

void packet_state_update(struct packet_state *state, const struct trace_stream *stream,
			 const struct packet *packet, const uint8_t *bytes)
{
	if (packet->has_context) {
		update_context(&state->context, &packet->context);
		context_thread(&packet->context, stream, &state->tid);
	}
	switch (packet->kind) {
	case PACKET_INFO:
		memset(state->history, 0, sizeof(state->history));
		state->ticks = 0;
		state->info_size = packet->size <= INFO_SIZE_MAX ? packet->size : 0;
		memcpy(state->info, bytes, state->info_size);
		break;
	case PACKET_ADDRESS:
	case PACKET_SOURCE:
		push_address(state, packet_update(packet, state->history[packet->back]));
		break;
	case PACKET_ROLLBACK:
		push_address(state, 0);
		break;
	case PACKET_TIMESTAMP:
		state->ticks = packet_update(packet, state->ticks);
		state->marked = false;
		break;
	case PACKET_TIME_MARKER:
		state->marked = true;
		break;
	default:
		break;
	}
}

struct piece *piece_new(const struct piece *header, const uint8_t *bytes)
{
	struct piece *piece = xrealloc(NULL, 1, piece_footprint(header));

	*piece = *header;
	piece->refs = 1;
	origin_get(piece->origin);
	if (piece->needs)
		piece_get(piece->needs);
	memcpy(piece->bytes, bytes, piece->len);
	__atomic_add_fetch(&memory, piece_footprint(piece), __ATOMIC_RELAXED);
	return piece;
}

struct piece *piece_get(struct piece *piece)
{
	__atomic_add_fetch(&piece->refs, 1, __ATOMIC_RELAXED);
	return piece;
}

void piece_put(struct piece *piece)
{
	while (piece && !__atomic_sub_fetch(&piece->refs, 1, __ATOMIC_ACQ_REL)) {
		struct piece *needed = piece->needs;

		__atomic_sub_fetch(&memory, piece_footprint(piece), __ATOMIC_RELAXED);
		origin_put(piece->origin);
		free(piece);
		piece = needed;
	}
}

size_t piece_memory(void)
{
	return __atomic_load_n(&memory, __ATOMIC_RELAXED);
}

void piece_list_add(struct piece_list *list, struct piece *piece)
{
	*APPEND(list->pieces, list->count) = piece_get(piece);
}

void piece_list_clear(struct piece_list *list)
{
	while (list->count)
		piece_put(list->pieces[--list->count]);
	free(TAKE(list->pieces));
}
