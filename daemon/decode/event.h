/* SPDX-License-Identifier: MIT */
/* What a core did, in order: the decoder's output for watches, timelines and dumps. */
#ifndef CSMON_DECODE_EVENT_H
#define CSMON_DECODE_EVENT_H

#include "trace/chunk.h"
#include "symbols/image.h"

enum event_kind {
	EVENT_RANGE, /* instructions ran in a straight line; the next range says where to */
	EVENT_STRETCH, /* see enum event_detail; it is like a range, with ->next for a size */
	EVENT_EDGES_BEGIN, /* the latest range led to this empty one, and on_edge() gets what follows */
	/* That ends in this range, perhaps empty: a run that is still open, or a branch with no target yet. */
	EVENT_EDGES_END,
	EVENT_EXCEPTION, /* ->address is where it will return to, or 0 if unknown */
	EVENT_CONTEXT, /* the thread or exception level is new, or is stated afresh */
	EVENT_TIME, /* a timestamp, at its marker if any: for the latest range, exception or trace-on */
	EVENT_CYCLES, /* processor cycles since the previous such event */
	/* Trace resumes after code that was deliberately not traced, which began at ->address or 0. */
	EVENT_TRACE_ON,
	EVENT_MISSING, /* code with no image ran from ->address, for an unknown time */
	EVENT_GAP, /* trace was lost or skipped here */
	EVENT_MESSAGE, /* software wrote ->value to an STM, ITM or ETE */
};

/* The last instruction of a range. */
enum branch_kind {
	BRANCH_NONE, /* a barrier or the like, or an exception cut the range short */
	BRANCH_JUMP,
	BRANCH_INDIRECT_JUMP,
	BRANCH_CALL,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
	BRANCH_EXCEPTION_RETURN,
};

static inline bool branch_is_call(enum branch_kind branch)
{
	return branch == BRANCH_CALL || branch == BRANCH_INDIRECT_CALL;
}

static inline bool branch_is_indirect(enum branch_kind branch)
{
	return branch == BRANCH_INDIRECT_JUMP || branch >= BRANCH_INDIRECT_CALL;
}

enum message_type {
	MESSAGE_DATA, /* with no ->bits, a flag */
	/* These are an STM's own.  ->value is the frequency in Hz, or a number for the event. */
	MESSAGE_FREQUENCY,
	MESSAGE_TRIGGER,
	MESSAGE_MASTER_ERROR,
	MESSAGE_GLOBAL_ERROR,
	MESSAGE_HARDWARE, /* an ITM's packet that software did not write */
};

enum isa { ISA_A64, ISA_A32, ISA_T32 };

/* An EVENT_GAP's ->cause where the decoder skipped trace, or the cause is unknown. */
#define GAP_SKIPPED GAP_CAUSES
#define GAP_UNEXPLAINED (GAP_CAUSES + 1)
/* It skipped trace in which no watched thread ran. */
#define GAP_UNWATCHED (GAP_CAUSES + 2)
/* A trace unit was stopped and lost nothing.  The event for that is an EVENT_TRACE_ON. */
#define GAP_LOSSLESS (GAP_CAUSES + 3)

static inline bool gap_is_skip(unsigned int cause)
{
	return cause == GAP_SKIPPED || cause == GAP_UNWATCHED;
}

struct event {
	uint8_t kind; /* enum event_kind */
	uint8_t branch; /* range: enum branch_kind */
	bool taken; /* range */
	uint8_t isa; /* range: enum isa */
	uint32_t instructions; /* range */
	uint64_t address; /* range: its first instruction; exception; missing */
	union {
		struct { /* range; missing has ->image, perhaps NULL */
			struct image *image; /* lent until the handler returns */
			uint64_t offset;
			union {
				uint32_t size; /* bytes */
				int32_t next; /* stretch: from ->address to just after its branch */
			};
			uint8_t last_size; /* of the last instruction */
			bool after_return; /* end of edges: its run began where a call returned */
		};
		struct { /* context */
			int32_t tid; /* or TID_UNKNOWN */
			uint8_t el;
			bool ignored; /* as event_needs.wants_thread() said: its code gives no events */
			bool ranges; /* as event_needs.wants_ranges() said */
			bool strobed; /* so its trace may break off, or resume, anywhere */
		};
		struct { /* time */
			uint64_t ticks;
			uint64_t ns; /* 0 if chunk_time() rejected it */
		};
		uint32_t exception; /* its number in the trace protocol */
		uint32_t cause; /* gap: enum gap_cause, or one of the three above */
		struct {
			uint64_t value; /* cycles, message */
			/* The rest is for a message.  An ITM has only a channel, and an ETE neither. */
			uint16_t master, channel;
			uint8_t type; /* enum message_type */
			uint8_t bits; /* of ->value, from an STM or ITM */
			bool has_master, has_channel;
			bool marked; /* usually the first or last of a longer message */
			bool stamped; /* the EVENT_TIME before it is its own */
			int32_t writer; /* the thread, if an STM has named it; else 0 */
		};
	};
};

/* The branch that was taken at the end of @range; BRANCH_NONE if execution fell through. */
static inline enum branch_kind range_branch(const struct event *range)
{
	return range->taken ? range->branch : BRANCH_NONE;
}

enum event_detail {
	DETAIL_RANGES, /* every range */
	/* Ranges within one function may come as a stretch, which ends at a call or return. */
	DETAIL_CALLS,
	/*
	 * A stretch may also cover whole calls, unless they reach a marked function.  Only the
	 * timestamps next to a stretch's ends are sure to come.
	 */
	DETAIL_MARKED,
	/* Ranges may be left out, and reach on_edge() instead, in no order. */
	DETAIL_EDGES,
};

static inline bool detail_has_stretches(enum event_detail detail)
{
	return detail == DETAIL_CALLS || detail == DETAIL_MARKED;
}

enum edge_kind {
	EDGE_RUN, /* with no branch taken, from its first instruction to its last */
	EDGE_RESUMED_RUN, /* the same, where a call has just returned */
	EDGE_BRANCH,
	EDGE_ENTRY, /* a call or jump from another file; ->from is 0 */
};

struct edge {
	uint64_t from, to; /* file offsets */
	uint64_t count;
	enum edge_kind kind;
};

struct symbol;

/* What a decoder's events must show. */
struct event_needs {
	enum event_detail detail;
	/* For both details with stretches; may be NULL.  It is asked at each context event. */
	bool (*wants_thread)(void *context, int32_t tid, uint64_t time_ns);
	/* Likewise, for a thread that is wanted: every range comes, until the next context event. */
	bool (*wants_ranges)(void *context, int32_t tid, uint64_t time_ns);
	/* For DETAIL_MARKED.  The answer for a function never changes. */
	bool (*is_marked)(void *context, struct image *image, struct symbol *symbol);
	/* For DETAIL_CALLS; may be NULL.  In an image that it accepts, each taken branch ends a stretch. */
	bool (*wants_runs)(void *context, struct image *image);
	/* For both details with stretches; may be NULL.  Code that it accepts comes as a range. */
	bool (*has_probe)(void *context, struct image *image, uint64_t offset, uint32_t size);
	/* For DETAIL_EDGES.  Edges may repeat: add them up. */
	void (*on_edge)(void *context, struct image *image, const struct edge *edge);
};

/* Receives the next @count events of the trace config's stream number @stream. */
typedef void (*event_handler)(void *context, unsigned int stream, const struct event *events,
			      size_t count);

#endif
