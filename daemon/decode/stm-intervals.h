/* SPDX-License-Identifier: MIT */
/*
 * Finds the sync intervals of an STM that the module drives, without decoding them.  Each holds one
 * thread's messages and lies in one chunk, so any choice of them is a valid stream.
 */
#ifndef CSMON_DECODE_STM_INTERVALS_H
#define CSMON_DECODE_STM_INTERVALS_H

#include "trace/config.h"

struct stm_interval {
	size_t from, to;
	int32_t tid; /* or TID_UNKNOWN */
	uint64_t first_ticks, last_ticks; /* 0 if it has no timestamp */
};

static inline bool stm_names_threads(const struct trace_stream *stream)
{
	return stream->protocol == PROTOCOL_STM && stream->tid_field == TID_CHANNEL;
}

/*
 * Replaces @interval, which starts as zeros, with the next one in @bytes; or returns false.  One that
 * names no thread has that of the one before.  It reads each byte twice, and allocates nothing.
 */
bool stm_next_interval(const uint8_t *bytes, size_t len, struct stm_interval *interval);

#endif
