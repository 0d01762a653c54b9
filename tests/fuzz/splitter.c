// SPDX-License-Identifier: MIT
/* Any bytes are split, and the pieces that the input picks are joined.  No chunk may go missing. */
#include <assert.h>

#include "capture/excerpt/joiner.h"
#include "capture/excerpt/splitter.h"
#include "support/etm-builder.h"

struct choice {
	uint64_t seed;
	struct origin_list origins;
	struct piece_list pieces;
	size_t chunks;
};

static void choose(void *context, const struct split_chunk *split)
{
	struct choice *choice = context;

	origin_list_add(&choice->origins, split->origin);
	for (size_t i = 0; i < split->pieces.count; i++) {
		if (pick(&choice->seed, 2))
			piece_list_add(&choice->pieces, split->pieces.pieces[i]);
	}
}

static void count_chunk(void *context, struct chunk *chunk, uint64_t number)
{
	((struct choice *)context)->chunks++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The first byte says how the trace is set up, and seeds the choices. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned int setup = size ? data[0] : 0, features = setup & 1 ? ETM_CONFIG_TIMESTAMPS : 0;
	const struct trace_stream stm = {
		.trace_id = 0x10, .cpu = -1, .protocol = PROTOCOL_STM, .tid_field = TID_CHANNEL
	};
	const struct trace_stream unit = setup & 2 ? etm_marking_unit(0x10, features) :
						     etm_unit(PROTOCOL_ETMV4, 0x10, features);
	struct splitter *splitter = splitter_new();
	struct choice choice = { setup };
	struct trace_config config = { 0 };
	struct layout *layout;
	size_t parts;

	trace_config_add_sink(&config, "sink", setup & 4 ? FRAMING_FRAMES : FRAMING_NONE);
	trace_config_add_stream(&config, setup & 8 ? &stm : &unit);
	layout = layout_new(&config);
	for (size_t at = 1, len; at < size; at += len) {
		CLEANUP(chunk_put) struct chunk *chunk = NULL;

		len = 1 + pick(&choice.seed, 200);
		len = MIN(len, size - at);
		chunk = chunk_new(len);
		memcpy(chunk->data, data + at, len);
		chunk->start_ns = chunk->start_ticks = at << 20;
		chunk->end_ns = chunk->end_ticks = (at + len) << 20;
		chunk->restart = !pick(&choice.seed, 20);
		splitter_add(splitter, layout, chunk, at, choose, &choice);
	}
	splitter_free(splitter);
	parts = choice.origins.count;
	join_pieces(&choice.origins, &choice.pieces, &config, count_chunk, &choice);
	assert(choice.chunks == parts && !piece_memory());
	layout_put(layout);
	trace_config_clear(&config);
	return 0;
}
