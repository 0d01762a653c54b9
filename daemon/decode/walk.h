/* SPDX-License-Identifier: MIT */
/*
 * A walk is one thread's pass over a run of one stream's bytes.  Both decoders report through it,
 * so that they count, attribute and order in the same way.
 */
#ifndef CSMON_DECODE_WALK_H
#define CSMON_DECODE_WALK_H

#include "decode/etm4/barriers.h"
#include "decode/notice.h"
#include "decode/python/calls.h"
#include "decode/queue.h"
#include "decode/thread-counts.h"
#include "decode/view.h"

#define RETURN_STACK_SIZE 16
#define EVENT_BATCH 512

/* How far back a stream keeps its bytes, so that OpenCSD can begin at the last sync point. */
#define SYNC_INTERVAL_MAX (256 * KIB)
/* The most bytes that wait for a timestamp to say which of two mappings they ran in. */
#define STALL_MAX (16 * KIB)

enum sync_state {
	SYNC_LOST, /* looking for a sync point */
	SYNC_SKIPPING, /* the same, after a deliberate skip */
	SYNC_FOUND, /* waiting for the trace info that follows it */
	SYNC_HELD,
};

enum pc_state {
	PC_UNKNOWN, /* atoms mean nothing until an address comes */
	PC_MISSING, /* the same, because there is no code at ->pc */
	PC_INDIRECT, /* an address is due, unless the return stack has it */
	PC_KNOWN,
};

/* Of the user run: see user-run.h. */
enum run_state {
	RUN_LEFT, /* for a system call, or not yet known */
	RUN_BEGUN,
	RUN_MARKED, /* it has had a timestamp marker */
};

struct return_stack {
	uint64_t addresses[RETURN_STACK_SIZE];
	unsigned int top, depth;
	bool frozen; /* between trace info and the next address */
};

/* All that is known at one point of a stream.  It points to no region, so it can be kept. */
struct cursor {
	enum sync_state sync;
	bool paused; /* the latest break was a GAP_LOSSLESS, and no gap came just before it */
	uint64_t sync_at; /* the stream's byte number of the last sync point */
	struct opencsd *opencsd; /* while OpenCSD decodes the stream */

	enum pc_state pc_state;
	uint32_t atoms_left; /* of the next packet, if an inner loop has taken its first ones */
	uint64_t pc;
	uint64_t history[HISTORY_SIZE];
	struct return_stack returns;

	bool has_context;
	bool shown_strobed, ignored, ranges; /* by the latest context event */
	int32_t tid;
	unsigned int security_state;
	uint8_t el;
	bool code_mismatch; /* one has been tolerated since the sync point */

	bool address_due; /* after trace-on or an exception, no address has said where to go on */

	/* An exception that waits for its address; with @in_q, a Q element does. */
	bool in_exception, in_q, at_target;
	uint32_t exception;
	uint64_t exception_at; /* the stream's byte number */

	uint64_t ticks;
	uint64_t time_ns; /* of the last timestamp; 0 if unknown */
	enum run_state run;
	uint64_t run_ns; /* of the first timestamp of that run; 0 if none */

	struct barrier_scan barriers; /* only near a change of JIT code */

	uint32_t threshold;
	/* The range to which the next cycle count belongs; ->size is 0 if there is none. */
	struct {
		uint64_t address;
		uint32_t size, instructions;
	} last;
};

struct stream {
	unsigned int number;
	struct trace_stream config;
	struct etm_config etm_config; /* ETMv4 and ETE only */
	bool etm4;
	bool fast; /* the fast path may take it */
	bool refused; /* no decoder can */

	struct queue incoming; /* the deformatter's, which may run while walks do */
	struct queue queue;
	uint64_t base; /* the byte number of the first in the queue */
	size_t resume; /* the first in the queue that is not yet accounted for */
	size_t seen; /* how many were there when it was last decoded */
	uint64_t from_ns; /* the byte at @resume was emitted after this */
	bool stalled; /* it holds whole packets back */
	uint64_t fed_ns; /* the end of the latest chunk that had bytes of it */
	struct cursor cursor;

	struct opencsd *spares;
	float python_part; /* of its latest instructions, the interpreter's */
};

/* What all walks of a decoder share, and none changes. */
struct setting {
	struct decoder_options options;
	struct addr_spaces *spaces;
	uint64_t clock_error_ns;
};

/* What belongs to one thread. */
struct worker {
	struct cache cache;
	struct thread_counts threads;
	struct view views[VIEWS];
	struct event events[EVENT_BATCH];
	size_t nr_events;
	struct python_worker python;
};

enum walk_end {
	WALK_OPEN, /* at the end of the bytes so far */
	WALK_SPLIT, /* at a sync point, from which another walk carries on */
	WALK_CUT, /* what follows is skipped */
};

/* Which whole packets a walk may leave for later, to wait for more bytes. */
enum lookahead {
	LOOKAHEAD_NONE,
	LOOKAHEAD_SYNC, /* a sync point at which the fast path may be able to take over */
	LOOKAHEAD_TIME, /* also those that need the next timestamp: for their code, or as its marker */
};

struct walk {
	/* The task. */
	const struct setting *setting;
	struct stream *stream;
	const struct chunk *chunk; /* for its clock and thread */
	size_t from, to; /* in the stream's queue */
	enum walk_end end;
	enum lookahead lookahead;
	bool unwatched_follows; /* WALK_CUT: no watched thread ran in what is skipped next */
	float skipped_ratio; /* for each of its bytes, so many like them are not decoded */

	struct worker *worker;
	struct cursor cursor;
	size_t at;
	struct view *view;
	uint64_t instructions; /* of the cursor's thread, not yet in worker->threads */
	bool strobed, unselected; /* that thread is */
	float unseen; /* each of its instructions stands for so many more */
	uint64_t missing; /* visits to code with no image, by any thread */
	bool muted; /* OpenCSD is catching up on bytes that the fast path has reported */
	bool needs_time; /* the last lookup failed because it needs a later timestamp */
	bool stalled; /* it stopped to wait for one */

	/* The time around @at, for mappings that are ambiguous over the chunk's span. */
	bool narrowed, has_next_time;
	uint64_t from_ns, until_ns;
	struct byte_range dated; /* see sync_dated_places() */
	bool near_jit_change;
	struct barrier_search to_time, to_barrier;
	bool has_run_end;
	uint64_t run_end_ns; /* 0 if unknown */
	size_t run_end_until; /* the bytes up to here are of the same run */

	/* The result. */
	struct stream_counts counts;
	uint64_t unsynced;
	uint64_t overflows, bad_gaps;
	uint64_t timestamps, stray_timestamps;
	int32_t unverified_tid; /* one that ran code with mapping.unverified, or 0 */
	unsigned int notices; /* a bit for each enum notice */
	struct python_walk python;
};

/* Nothing is known, not even the thread. */
void cursor_init(struct cursor *cursor, enum sync_state sync);

static inline bool cursor_synced(const struct cursor *cursor)
{
	return cursor->sync >= SYNC_FOUND;
}

/* Whether a gap here would be news. */
static inline bool cursor_unbroken(const struct cursor *cursor)
{
	return cursor_synced(cursor) || cursor->paused;
}

void walk_begin(struct walk *walk, struct worker *worker);
/* Delivers the events and counts that are still held back. */
void walk_flush(struct walk *walk);

/* The code at @address; NULL if it has no unique mapping.  Valid until the next call. */
const struct window *walk_find_window(struct walk *walk, uint64_t address);

static inline const struct window *walk_window(struct walk *walk, uint64_t address)
{
	const struct window *window = view_guess(walk->view, address);

	return window_holds(window, address) ? window : walk_find_window(walk, address);
}

static inline bool walk_wants_events(const struct walk *walk)
{
	return walk->setting->options.on_events;
}

static inline void walk_notice(struct walk *walk, enum notice notice)
{
	walk->notices |= 1u << notice;
}

/* Accounts for @len bytes that were read while out of sync. */
static inline void walk_pass_over(struct walk *walk, size_t len)
{
	*(walk->cursor.sync == SYNC_SKIPPING ? &walk->counts.skipped_bytes :
					       &walk->unsynced) += len;
}

void walk_deliver_events(struct walk *walk);

static inline void walk_event(struct walk *walk, const struct event *event)
{
	struct worker *worker = walk->worker;

	if (!walk_wants_events(walk) || walk->muted)
		return;
	worker->events[worker->nr_events++] = *event;
	if (worker->nr_events == EVENT_BATCH)
		walk_deliver_events(walk);
}

/* Counts a run of @block.  Of @range only the address, branch and instruction set need be set. */
void walk_block(struct walk *walk, struct region *region, uint32_t block, struct event *range);
/* Counts code whose extent is known.  Of @range only the image and offset need not be set. */
void walk_range(struct walk *walk, const struct event *range);
void walk_missing(struct walk *walk, uint64_t address);
void walk_exception(struct walk *walk, uint32_t number, uint64_t address);
void walk_context(struct walk *walk, const struct context *context);
void walk_cycles(struct walk *walk, uint64_t cycles);
void walk_message(struct walk *walk, uint64_t value);
/* Moves the cursor past a timestamp marker, or to a timestamp, without an event. */
void walk_time_marker(struct walk *walk);
void walk_time(struct walk *walk, uint64_t ticks);
void walk_time_event(struct walk *walk, uint64_t ticks);

/* Trace breaks off here, for an EVENT_GAP's @cause.  Decoding resumes at a sync point. */
void walk_break(struct walk *walk, unsigned int cause);
/* The same without an event, where the input ends. */
void walk_stop(struct walk *walk, enum sync_state sync);
/* Counts a gap and breaks off: the bytes are not trace, or not of this code. */
void walk_bad(struct walk *walk);

/*
 * Privileged code patches itself, so a debugger's dump of it need not fit the trace everywhere.
 * Arm's own decoders follow such a dump regardless.  So does csmon, but it counts a gap.
 */
static inline bool walk_tolerates_mismatch(const struct walk *walk)
{
	return walk->stream->config.memory && walk->cursor.el;
}

/* The code cannot have run as the trace says.  Returns whether that calls for walk_bad(). */
bool walk_code_mismatch(struct walk *walk);

#endif
