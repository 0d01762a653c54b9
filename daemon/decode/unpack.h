/* SPDX-License-Identifier: MIT */
/*
 * The inner loop of the deformatter.
 *
 * A frame is 16 bytes.  Odd bytes are data.  An even byte with bit 0 set names a new trace ID; else
 * it is data, and its bit 0 is in byte 15.  For an ID, the bit in byte 15 says that the next byte
 * still belongs to the old one.
 */
#ifndef CSMON_DECODE_UNPACK_H
#define CSMON_DECODE_UNPACK_H

#include "trace/config.h"

#define TRACE_IDS 128
/* The ID in force before any has been named. */
#define ID_UNKNOWN TRACE_IDS
/* From here on they are no source's, nor is 0. */
#define FIRST_RESERVED_ID 0x70

/* A set of trace IDs has a bit for each. */
static inline bool id_set_has(const uint64_t *set, unsigned int id)
{
	return set[id / 64] >> id % 64 & 1;
}

static inline void id_set_add(uint64_t *set, unsigned int id)
{
	set[id / 64] |= (uint64_t)1 << id % 64;
}

struct unpacker {
	unsigned int id;
	const uint8_t *slot_of; /* by ID, ID_UNKNOWN included */
	uint8_t **slots; /* where each slot's next byte goes; FRAME_SIZE more may be written */
};

/* Unpacks @count frames, or as many as come before a barrier, and returns how many. */
typedef size_t (*unpack_function)(struct unpacker *unpacker, const uint8_t *frames, size_t count);

size_t unpack_scalar(struct unpacker *unpacker, const uint8_t *frames, size_t count);
/* The vector version for this processor, or else unpack_scalar(). */
unpack_function unpack_fastest(void);

/* Four full synchronisation words, which Linux puts where the sink lost trace. */
bool frame_is_barrier(const uint8_t *frame);

#endif
