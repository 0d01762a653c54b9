/* SPDX-License-Identifier: MIT */
/*
 * Follows a walk through Python's trampolines, and charges the interpreter's code to them.
 *
 * A call and a return both pass through the function's own trampoline.  So within one timeslice,
 * all is known but the function that the thread is in once it has returned from all the earlier
 * ones.  threads.h works that out from the timeslices before and after.
 */
#ifndef CSMON_DECODE_PYTHON_CALLS_H
#define CSMON_DECODE_PYTHON_CALLS_H

#include "process/addr-space.h"
#include "decode/python/counts.h"
#include "decode/region.h"

/* Deeper calls make a thread's stack unknown. */
#define PYTHON_MAX_DEPTH 65536

#define CACHED_TRAMPOLINES 512
#define CACHED_INTERPRETERS 64

struct python_frame {
	struct image *image;
	struct symbol *symbol;
	struct python_entry *entry; /* while its timeslice is open; after that it holds the image */
};

/* All or part of one. */
struct python_timeslice {
	int32_t tid, group;
	uint64_t ticks; /* of its first timestamp, or else of the one before it; 0 if unknown */
	bool stamped;
	uint64_t breaks; /* how often its stream had broken off before it */
	bool resumes; /* the thread may have run unseen just before it */
	bool cut; /* likewise, just after it */
	/* First the returns from calls that came before it, and then the calls that outlast it. */
	struct python_frame *frames;
	uint32_t nr_returns, nr_frames;
	struct python_cost outer; /* after those returns, and outside any call */
	struct image *interpreter; /* held; NULL if none of that ran */

	/* For threads.c. */
	unsigned int stream;
	uint64_t number;
};

/* Of one walk.  Starts as zeros. */
struct python_walk {
	struct python_timeslice *timeslices;
	size_t count;
	struct python_timeslice *open; /* the last of them, or NULL */
	uint64_t instructions; /* the interpreter's */
	uint64_t breaks, break_ticks; /* how often the trace has broken off, and when last */
};

/* Of one worker.  Starts as zeros. */
struct python_worker {
	struct python_counts counts;

	/* private */
	struct python_frame *frames; /* those of the open timeslice */
	size_t room;
	struct trampoline_place {
		const struct region *region;
		uint32_t end; /* of the code that ran */
		uint8_t branch; /* the enum branch_kind there */
		struct python_entry *entry; /* NULL if it is no trampoline */
	} places[CACHED_TRAMPOLINES];
	uint64_t interpreters
		[CACHED_INTERPRETERS]; /* twice an image's ID plus two; odd if it is one */
};

struct walk;

/* For a process that runs Python: gives @mapping's group its flags. */
void python_group(struct python_worker *worker, struct mapping *mapping);

static inline bool python_follows(const struct region *region)
{
	return region->key.group >= GROUP_TRAMPOLINES;
}

/* In a region that is followed, so many instructions have run from @start, with no call or return out of it. */
void python_ran(struct walk *walk, struct region *region, uint32_t start, uint64_t instructions);
void python_cycles(struct walk *walk, const struct region *region, uint64_t cycles);

static inline void python_time(struct python_walk *walk, uint64_t ticks)
{
	if (unlikely(walk->open) && !walk->open->stamped) {
		walk->open->ticks = ticks;
		walk->open->stamped = true;
	}
}

void python_close_open(struct walk *walk);

/* Ends the open timeslice, if there is one. */
#define python_close(walk) (unlikely((walk)->python.open) ? python_close_open(walk) : (void)0)

/* No walk is running. */
void python_worker_collect(struct python_worker *worker, const struct count_sink *sink);
void python_timeslice_clear(struct python_timeslice *timeslice);

#endif
