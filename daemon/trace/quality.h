/* SPDX-License-Identifier: MIT */
/* How much of a trace a result has seen.  Nothing else decides whether a result is exact. */
#ifndef CSMON_TRACE_QUALITY_H
#define CSMON_TRACE_QUALITY_H

#include "trace/chunk.h"

/* In sink bytes: captured = decoded + overhead + unsynced + skipped + dropped + pending. */
struct byte_counts {
	uint64_t captured, decoded, overhead, unsynced, skipped, dropped, pending;
};

/* What some part of a trace held and lost.  Every member is a uint64_t, so totals add as arrays. */
struct totals {
	uint64_t instructions, exceptions, messages, cycles;
	uint64_t strobed; /* those of @instructions that come from strobed threads */
	uint64_t missing_image; /* how often the trace led to code with no image */
	uint64_t untraced; /* records of a thread that was asked for, and ran with no trace */
	uint64_t
		unverified; /* not 0 if JIT code was counted that can change between its readings */
	struct byte_counts bytes;
	uint64_t unsearched; /* bytes that the budget skipped with no search for watched threads */
	uint64_t ownerless; /* those and dropped ones, where no scheduling record says who ran */
	uint64_t gaps[GAP_CAUSES];
	uint64_t lossless_gaps; /* those of @gaps at which no trace is missing */
	uint64_t capture_ns, lost_ns; /* summed over the sinks */
	uint64_t timestamps, stray_timestamps; /* all seen, and those that chunk_time() rejected */
};

#define TOTALS_COLUMNS (sizeof(struct totals) / sizeof(uint64_t))

/* Adds @from to @to, or with a @sign of -1 subtracts it. */
void totals_add(struct totals *to, const struct totals *from, int sign);
/* Whether code may have run that the trace, as decoded, does not show. */
bool totals_lost_trace(const struct totals *totals);

/* Starts as zeros.  A source of trace has one too, for its warnings, and leaves the totals 0. */
struct quality {
	struct totals totals;
	bool incomplete; /* something is missing that no total shows; a warning says what */
	int32_t whole_pid; /* unless 0, trace of all other processes was left out on purpose */
	char **warnings; /* printable, each one once, and only a few */
	size_t nr_warnings;
};

void quality_warn(struct quality *quality, const char *format, ...) PRINTF(2, 3);
/* The same, and marks the result as incomplete. */
void quality_incomplete(struct quality *quality, const char *format, ...) PRINTF(2, 3);
void quality_merge(struct quality *to, const struct quality *from);
/* Removes the warnings that @old has. */
void quality_retract(struct quality *quality, const struct quality *old);
void quality_log_warnings(const struct quality *quality);
void quality_clear(struct quality *quality);

static inline void cleanup_quality_clear(struct quality *quality)
{
	quality_clear(quality);
}

/* Whether something was decoded, and nothing that was asked for is missing. */
bool quality_exact(const struct quality *quality);
/* The same for the @part of the trace that one window of time holds. */
bool quality_exact_in(const struct quality *quality, const struct totals *part);

#endif
