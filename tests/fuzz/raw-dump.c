// SPDX-License-Identifier: MIT
/* Reads any bytes as a bare dump, decodes them against a program, and lists their packets. */
#include <string.h>

#include "decode/opencsd/listing.h"
#include "support/loop.h"
#include "support/scratch.h"
#include "support/stm-builder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static struct etm make_sample(unsigned int variant)
{
	struct etm trace = { 0 };

	if (variant < 3)
		return loop_frames(50, variant + 1);
	if (variant < 6)
		return loop_trace(50, variant - 3);
	if (variant == 6) {
		stm_sync(&trace);
		stm_message(&trace, 1, 2, 3, 4);
	} else {
		ETM_RAW(&trace, 0, 0, 0, 0, 0, 0x80, 0x08, 0x00, 0x02, 0x40, 0x00, 0x20, 0x84,
			0x84);
	}
	return trace;
}

/* Now and then it starts from a sample, so that no seed files are needed. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	if (size < FRAME_SIZE || seed % 100 == 0) {
		struct etm sample = make_sample(seed / 100 % 8);

		size = MIN(sample.len, room);
		memcpy(data, sample.bytes, size);
		free(sample.bytes);
	}
	return LLVMFuzzerMutate(data, size, room);
}

static void ignore_packet(void *context, const struct listed_packet *packet)
{
}

static void list_packets(struct input *input)
{
	CLEANUP(listing_free)
	struct listing *listing = listing_new(&input->config, ignore_packet, NULL);
	struct chunk *chunk;

	while (input_read_chunk(input, &chunk) > 0) {
		listing_feed(listing, chunk);
		chunk_put(chunk);
	}
	listing_finish(listing, &input->quality);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct input_options options = { .images = { { scratch_elf("loop", &loop_program) } },
					       .nr_images = 1 };
	struct byte_counts bytes;
	struct input *input;

	if (input_open_with(scratch_write("dump.bin", data, size), &options, &input))
		return 0;
	list_packets(input);
	bytes = outcome_of(0, input).totals.bytes;
	if (bytes.captured > size ||
	    bytes.captured != bytes.decoded + bytes.overhead + bytes.unsynced + bytes.skipped)
		abort();
	return 0;
}
