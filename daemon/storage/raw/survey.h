/* SPDX-License-Identifier: MIT */
/* What a stored buffer holds, by its bytes alone: how it is framed, and the trace of each ID. */
#ifndef CSMON_STORAGE_RAW_SURVEY_H
#define CSMON_STORAGE_RAW_SURVEY_H

#include "decode/guess/guess.h"
#include "decode/unpack.h"
#include "storage/raw/buffer.h"

/* The framing is found within so many bytes, and a unit's settings within about so many of its own. */
#define LIMIT_LAYOUT_SEARCH (16 * MIB)
#define LIMIT_SAMPLE (256 * KIB)

struct survey {
	/* Without frames, all is under ID 0. */
	struct id_survey {
		uint64_t bytes;
		uint32_t crc;
		struct queue sample; /* sealed; it has the first sync point, if there is any */
	} ids[TRACE_IDS];
	uint64_t unnamed; /* bytes that came before any ID, or after the last whole frame */
};

/* Reads at most @limit bytes of the part that stored_buffer_set_layout() has set. */
int survey_read(const struct stored_buffer *buffer, uint64_t limit, struct survey **survey);
void survey_free(struct survey *survey);
DEFINE_CLEANUP(struct survey *, survey_free)

struct layout {
	enum framing framing;
	uint64_t start; /* of the first frame */
	double score; /* from 0 to 1: how much then reads as trace */
	size_t syncs;
	uint64_t ids[TRACE_IDS / 64]; /* those with a sync point */
};

/*
 * Finds how @buffer reads best.  That is as @expected, from its start, unless another way is far
 * better.  Where frames are expected, so are the sync words of a trace port.
 */
int layout_find(const struct stored_buffer *buffer, enum framing expected, struct layout *layout);

#endif
