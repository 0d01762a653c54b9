/* SPDX-License-Identifier: MIT */
/* What the bytes of a stream say about the trace unit that made them, where nothing else does. */
#ifndef CSMON_DECODE_GUESS_GUESS_H
#define CSMON_DECODE_GUESS_GUESS_H

#include "trace/core.h"
#include "decode/queue.h"

/* The kinds of sync point that can be told apart. */
enum family {
	FAMILY_NONE,
	FAMILY_ETM4, /* and ETE */
	FAMILY_STM,
	FAMILY_OLDER, /* ETMv3, PTM and ITM */
};

struct likeness {
	enum family family;
	size_t syncs;
	double score; /* from 0 to 1: how much of it reads as trace */
};

/* Each @sample is sealed.  This one is quick, and tells trace from other bytes. */
struct likeness guess_likeness(const struct queue *sample);

/*
 * Sets the protocol, core, registers and thread field of @stream to those that fit @sample best.
 * @model is NULL unless the core is known.  False if a wrong guess could give wrong counts and no gap.
 */
bool guess_unit(const struct queue *sample, enum family family, const struct core_model *model,
		struct trace_stream *stream);

/* Settings of ETMv4 and ETE that only the code can show.  A return stack fits more, so it is last. */
enum { GUESS_WAITS = 1, GUESS_RETURN_STACK = 2, GUESS_VARIANTS = 4 };
void guess_vary(struct trace_stream *stream, unsigned int variant);

/* For guess.c.  A stream with no trace ID has no frames, and so is more likely of an ETE. */
struct likeness etm4_likeness(const struct queue *sample);
bool etm4_guess(const struct queue *sample, const struct core_model *model,
		struct trace_stream *stream);
bool older_guess(const struct queue *sample, const struct core_model *model,
		 struct trace_stream *stream);

#endif
