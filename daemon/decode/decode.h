/* SPDX-License-Identifier: MIT */
/*
 * The decoder turns chunks and images into counts and, if asked, ordered events.
 *
 * One thread at a time calls it.  Callbacks run on that thread, before the call returns.
 */
#ifndef CSMON_DECODE_DECODE_H
#define CSMON_DECODE_DECODE_H

#include "trace/config.h"
#include "trace/quality.h"
#include "process/addr-space.h"
#include "decode/event.h"
#include "decode/execs.h"

enum decoder_choice {
	DECODER_AUTO, /* the fast path, and OpenCSD for what it does not implement */
	DECODER_FAST, /* the fast path alone; the rest is skipped, with a warning */
	DECODER_OPENCSD,
};

struct decoder_options {
	enum decoder_choice choice;
	unsigned int threads; /* 0 means 1; with @on_events there is only one */
	size_t cache_limit; /* bytes, of all threads together; 0 for 48 MiB each */
	event_handler on_events; /* NULL for counts alone */
	struct event_needs needs; /* what the events must show */
	/*
	 * Only the threads that this accepts are counted, and give events of their code; NULL for all.
	 * Any of the decoder's threads may call it.  @tid may be TID_UNKNOWN.
	 */
	bool (*selects)(void *context, int32_t tid, uint64_t time_ns);
	void *context;
	struct quality *quality; /* gets the warnings; may be NULL */
	/*
	 * A sink's streams are interleaved in slices of this many of its bytes; 0 for the default.
	 */
	size_t slice_size;
	/* Where an exception came, which may be before a function has run, is a block of no instructions. */
	bool counts_interrupted;
	/* NULL, or lent and one for each stream.  All of the trace must then be fed, from its start. */
	const struct exec_marks *execs;
	/* Where the input ends at a known address, an EVENT_TRACE_ON gives that. */
	bool shows_end;
	/* Python's interpreter is charged to the functions that it serves; if @live, without delay. */
	bool python, live;
};

struct stream_counts {
	uint64_t instructions, exceptions, messages, missing_image, cycles;
	/*
	 * The stream's own bytes: decoded by each of the two decoders, and skipped or dropped.
	 * Its part of those that nobody read is an estimate.
	 */
	uint64_t fast_bytes, opencsd_bytes, skipped_bytes;
};

/* Totals since the decoder was made.  They include the gaps and drops that chunks report. */
struct decode_totals {
	struct byte_counts bytes;
	uint64_t gaps[GAP_CAUSES], lossless_gaps;
	struct stream_counts *streams; /* one for each stream of the config */
	/* Timestamps seen, and how many of them chunk_time() rejected. */
	uint64_t timestamps, stray_timestamps;
	uint64_t unverified; /* as in struct totals */
	uint64_t read_bytes; /* of the sinks */
	/* Processor time of all threads, in reading and deformatting, and in the rest. */
	uint64_t split_cpu_ns, decode_cpu_ns;
};

/* Straight-line code that ran @count times.  Blocks may overlap and repeat: add them up. */
struct block_count {
	struct image *image;
	int32_t group; /* see struct mapping */
	uint64_t offset;
	uint32_t size; /* bytes; 4 * @instructions unless it is Thumb */
	uint32_t instructions;
	uint64_t count;
	double unseen; /* how many more runs are estimated in trace that was skipped or strobed */
	uint64_t cycles; /* of all those runs together; 0 unless cycle-accurate */
	bool charged; /* it is Python's interpreter, and is in the python_counts as well */
};

/* As in struct block_count, but in instructions. */
struct python_cost {
	uint64_t instructions;
	double unseen;
	uint64_t cycles;
};

/* What the interpreter ran for one Python function.  They may repeat: add them up. */
struct python_count {
	struct image *image;
	struct symbol *symbol; /* NULL for none that is known; @image is then the interpreter */
	int32_t group;
	struct python_cost cost;
};

struct thread_count {
	uint64_t instructions;
	double unseen; /* as in struct block_count */
	bool strobed;
};

struct count_sink {
	void (*block)(void *context, const struct block_count *block);
	/* @tid may be TID_UNKNOWN.  @time_ns is about when it ran, for addr_spaces_thread(). */
	void (*thread)(void *context, int32_t tid, uint64_t time_ns,
		       const struct thread_count *count);
	/* Trace led @count times to code with no bytes: in @image, or no unique mapping if NULL. */
	void (*missing)(void *context, int32_t tid, uint64_t time_ns, struct image *image,
			uint64_t count);
	void *context;
	void (*python)(void *context, const struct python_count *count);
};

#define DECODE_ALL SIZE_MAX

/* How much of a chunk may be read and decoded. */
struct allowance {
	size_t bytes; /* to decode, about; or DECODE_ALL */
	size_t read; /* if this is more, so many of a shared sink may be read, to find quiet streams */
	size_t span; /* so much of each busy stream is decoded in one span; 0 for the default */
	size_t turn; /* the same for Python: about what is decoded of the sink in a quarter of a second */
	/*
	 * Unless it is NULL, all is read, and besides @bytes every sync interval is decoded in which
	 * a thread ran that this accepts.  @tid may be TID_UNKNOWN.
	 */
	bool (*is_watched)(void *context, int32_t tid, uint64_t time_ns);
	void *context;
};

struct decoder;

/* Copies @config and takes a reference to @spaces. */
int decoder_new(const struct trace_config *config, struct addr_spaces *spaces,
		const struct decoder_options *options, struct decoder **decoder);
void decoder_free(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_free)

/*
 * Decodes a sink's next chunk.  How the bytes are cut into chunks makes no difference.
 *
 * Unless all may be read, only random spans are, and the rest is skipped unread.  In what is read,
 * quiet streams are served first and busy ones share the rest of @allowance->bytes, as whole sync
 * intervals that are spread evenly.  Damaged trace is counted, and is never an error.
 *
 * With DECODE_ALL and several threads, the others may still be at work on the last bytes when this
 * returns.  Those are pending until it is next fed, finished or collected.
 */
void decoder_sample(struct decoder *decoder, const struct chunk *chunk,
		    const struct allowance *allowance);
/* The input has ended, or will resume with a restart: afterwards nothing is pending. */
void decoder_finish(struct decoder *decoder);
/* After that: frees what only makes decoding fast, so that symbols can be read into its memory. */
void decoder_shrink(struct decoder *decoder);

/* Hands over what was counted since the last call.  Images are only lent to the sink. */
void decoder_collect(struct decoder *decoder, const struct count_sink *sink);
/* As of the last decoder_collect(), at least.  Valid until the next call into the decoder. */
const struct decode_totals *decoder_totals(const struct decoder *decoder);

#endif
