/* SPDX-License-Identifier: MIT */
/* A piece of one sink's output.  The module, a perf event and a file all yield these. */
#ifndef CSMON_TRACE_CHUNK_H
#define CSMON_TRACE_CHUNK_H

#include "util/text.h"

enum gap_cause {
	GAP_WRAP, /* the sink overwrote trace before it was drained */
	GAP_SWAP, /* the sink was stopped to change buffers while CPUs ran */
	GAP_OVERFLOW, /* a trace unit's own FIFO overflowed */
	GAP_RING_FULL, /* the reader was too slow */
	GAP_SINK_STOP, /* the sink stopped at its limit or on a fault, or capture was paused */
	GAP_POWER, /* a trace unit lost its state to idle, hotplug or suspend */
	GAP_SIDEBAND, /* side-band records were lost */
	GAP_BAD_TRACE, /* bytes that are not valid trace, or do not fit the code */
	GAP_CAUSES
};

/* As spelled in JSON and metrics. */
extern const char *const gap_names[GAP_CAUSES];

/* Bytes after a chunk's data that may be read, so that vector code needs no tail loop. */
#define CHUNK_PADDING 64

#define MAX_STROBES 32
#define STROBE_EVERY_THREAD 0

/* A thread that is traced in one window of cycles in every @divisor. */
struct strobe {
	int32_t tid; /* or STROBE_EVERY_THREAD */
	uint32_t divisor; /* at least 2 */
};

/* Bytes that stay where the source has them, in its ring or in a file, while a chunk lives. */
struct loan {
	/* Makes these bytes of the chunk readable.  May be NULL.  Any thread may call each. */
	void (*prepare)(struct loan *loan, size_t from, size_t len);
	void (*give_back)(struct loan *loan);
	/* Only for bytes that are not in memory: copies some of them @to there, or fails. */
	int (*read)(struct loan *loan, size_t from, size_t len, uint8_t *to);
};

/* Its creator fills it in.  From then on it is shared and read-only. */
struct chunk {
	unsigned int sink; /* index into trace_config.sinks */
	uint64_t seq; /* increases within a sink */

	/* Every byte was emitted within this span.  Both are 0 where it is unknown. */
	uint64_t start_ns, end_ns;
	/* The trace's timestamp counter at those two instants.  Both are 0 where unknown. */
	uint64_t start_ticks, end_ticks;

	/* The bytes do not continue those of the sink's previous chunk: decoding starts afresh. */
	bool restart;
	/* Gaps since the previous chunk.  Power and side-band gaps need not imply @restart. */
	uint32_t gaps[GAP_CAUSES];
	uint64_t dropped; /* bytes captured since then, but never delivered */
	uint64_t lost_ns; /* time since then of which nothing was kept */

	/* While a capture has guests: one ran in it; its gaps took nothing from them. */
	bool has_guests, guests_are_whole;

	/* The thread that produced all of it, for trace without context IDs; else 0. */
	int32_t tid;

	/* Each thread that was strobed in any part of it.  A source ends a chunk at each change. */
	struct strobe strobes[MAX_STROBES];
	unsigned int nr_strobes;

	size_t len; /* may be 0: the chunk then reports time and gaps */
	/* For chunk_bytes().  NULL if they are in a file, or were dropped from a backlog. */
	uint8_t *data;
	struct loan *loan; /* NULL if the bytes are its own */

	/* private */
	unsigned int refs;
	size_t footprint;
};

/*
 * Whether trace is missing at @chunk's gaps of this @cause.  A trace unit that was stopped before
 * its core powered down, in idle or by hotplug, missed no user code, and needs no restart.
 */
static inline bool chunk_gap_loses_trace(const struct chunk *chunk, enum gap_cause cause)
{
	return cause != GAP_POWER || chunk->restart;
}

/* If not, they were dropped from a backlog, and can only be skipped. */
static inline bool chunk_has_bytes(const struct chunk *chunk)
{
	return chunk->data || chunk->loan;
}

/* The part of its footprint that is still in a file, and takes no memory. */
static inline size_t chunk_unread(const struct chunk *chunk)
{
	return chunk->loan && chunk->loan->read ? chunk->len : 0;
}

/* One reference, @len uninitialised bytes and all else zero.  The maker may reduce ->len. */
struct chunk *chunk_new(size_t len);
/* The same for bytes that are lent, and that keep @footprint bytes of memory from other use. */
struct chunk *chunk_new_lent(uint8_t *data, size_t len, size_t footprint, struct loan *loan);
/* The same for bytes that stay in a file.  Only chunk_read() and chunk_own() can get at them. */
struct chunk *chunk_new_unread(size_t len, struct loan *loan);
struct chunk *chunk_get(struct chunk *chunk);
void chunk_put(struct chunk *chunk);
DEFINE_CLEANUP(struct chunk *, chunk_put)

/* Whether anyone but the caller has a reference. */
static inline bool chunk_is_shared(const struct chunk *chunk)
{
	return __atomic_load_n(&chunk->refs, __ATOMIC_RELAXED) > 1;
}

/* Makes @len bytes at @from readable, and returns them.  The padding of lent bytes is not zeros. */
const uint8_t *chunk_bytes(const struct chunk *chunk, size_t from, size_t len);
/* The same for any chunk that has its bytes.  It may put them in @buffer, or fail with NULL. */
const uint8_t *chunk_read(const struct chunk *chunk, size_t from, size_t len, uint8_t *buffer);
/*
 * A reference to a chunk like @chunk whose bytes are its own: a copy, if they are lent.  If they
 * cannot be read, it counts them as dropped.
 */
struct chunk *chunk_own(struct chunk *chunk);

/* For its creator: its bytes are damaged, so they count as dropped, and as a gap. */
void chunk_drop_damaged(struct chunk *chunk);

/* 1 unless the thread was strobed. */
uint32_t chunk_strobe_divisor(const struct chunk *chunk, int32_t tid);

/* Copies everything that describes a chunk, but not its bytes or their number. */
void chunk_copy_header(struct chunk *to, const struct chunk *from);
/* A copy that shares its bytes.  An assignment would read ->refs while other threads change it. */
struct chunk chunk_view(const struct chunk *chunk);

/* For its creator.  It forgets the power gaps that lost nothing, which a restart would make losses. */
void chunk_set_restart(struct chunk *chunk);
/*
 * For its creator: makes @chunk, which has no bytes, stand also for the one before it, @earlier.
 * False if the two could not be skipped as one without losing the frames' alignment.
 */
bool chunk_absorb(struct chunk *chunk, const struct chunk *earlier);

/* The memory of all chunks that are alive. */
size_t chunk_memory(void);

/*
 * Turns a timestamp found in @chunk into CLOCK_MONOTONIC.  False if the chunk has no clock, or the
 * timestamp lies so far outside its span that it must come from another counter.
 */
bool chunk_time(const struct chunk *chunk, uint64_t ticks, uint64_t *ns);

/* "swap 12, wrap 1", or "none". */
struct text gaps_text(const uint64_t gaps[GAP_CAUSES]);

#endif
