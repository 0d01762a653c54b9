/* SPDX-License-Identifier: MIT */
/* The formatter: puts the bytes of streams into frames, as unpack.h describes them. */
#ifndef CSMON_DECODE_FRAMER_H
#define CSMON_DECODE_FRAMER_H

#include "decode/queue.h"

/* Starts as zeros.  Its owner frees ->out.data. */
struct framer {
	struct queue out; /* whole frames; the owner may empty it at any time */

	/* private */
	uint8_t frame[FRAME_SIZE];
	unsigned int used, since_id;
	uint8_t id; /* 0, which is padding, before the first byte */
};

/* @trace_id is from 1 to 0x6f. */
void framer_add(struct framer *framer, uint8_t trace_id, const uint8_t *bytes, size_t len);
/* Pads the last frame.  The next one names its ID, so a deformatter may start there. */
void framer_flush(struct framer *framer);

#endif
