/* SPDX-License-Identifier: MIT */
/* Shared by decode.c, which runs a decoder's walks and keeps its totals, and feed.c, which reads. */
#ifndef CSMON_DECODE_INTERNAL_H
#define CSMON_DECODE_INTERNAL_H

#include "decode/decode.h"
#include "decode/frames.h"
#include "decode/pool.h"
#include "decode/python/threads.h"
#include "decode/sample/plan.h"
#include "decode/sample/spans.h"
#include "decode/stream.h"

/*
 * A chunk is decoded in slices.  Small ones stay in the processor's cache from the deformatter to
 * the decoder; large ones divide better among threads or within an allowance.
 */
#define SMALL_SLICE (128 * KIB)
#define LARGE_SLICE (1 * MIB)

struct sink_state {
	char name[SINK_NAME_SIZE];
	struct frames frames;
	struct quality stray_warning; /* as it stands in the options' quality */
	uint64_t warned_ids[TRACE_IDS / 64];
	struct stream **streams;
	size_t nr_streams;
	struct chunk chunk; /* the latest, without its bytes */
	uint64_t held_ns; /* the bytes of an incomplete frame were emitted after this */
	bool may_discard;
	bool explained; /* a gap has been counted, and no trace has come since */
	bool skipping; /* nothing has been read since a skip broke its streams */
	struct spans spans;
	double interleaved; /* about how many more than one of its streams are busy at a time */
	uint64_t pending;
};

struct decoder {
	struct setting setting;
	struct sink_state *sinks;
	size_t nr_sinks;
	struct stream *streams;
	size_t nr_streams;

	struct worker *workers;
	unsigned int nr_workers;
	struct pool *pool;
	double *recent_bytes; /* of each stream, decaying with those of its sink */
	struct plan plan;
	struct python_threads python;
	struct sink_state *busy; /* whose walks have been started, and not yet finished */

	uint8_t *buffer; /* for chunk_read(), of LARGE_SLICE */

	struct decode_totals totals;
	unsigned int notices;
	uint64_t own_cpu_ns; /* of the calling threads */
};

/* Brings the totals up to date with a sink. */
void decoder_account(struct decoder *decoder, struct sink_state *sink);
/* Until decoder_finish_walks(), only the deformatters and the incoming bytes are the caller's to change. */
void decoder_start_walks(struct decoder *decoder, struct sink_state *sink,
			 enum lookahead lookahead);
void decoder_finish_walks(struct decoder *decoder);
/* Decodes the whole packets that a stream has held back for lookahead. */
void decoder_stop_waiting(struct decoder *decoder, struct sink_state *sink, struct stream *stream,
			  enum lookahead lookahead);
void decoder_break_streams(struct decoder *decoder, struct sink_state *sink, unsigned int cause);

#endif
