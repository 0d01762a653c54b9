/* SPDX-License-Identifier: MIT */
/*
 * Where in a stream each exec took effect.  Without timestamps, nothing else says which of two
 * programs a thread was running at an address that both use.
 */
#ifndef CSMON_DECODE_EXECS_H
#define CSMON_DECODE_EXECS_H

#include "process/addr-space.h"

struct exec_mark {
	uint64_t position; /* the stream's byte number of a packet that is not atoms */
	uint64_t time_ns; /* of the exec: the thread's trace from @position on is later */
	int32_t tid;
};

/* Of one stream.  Starts as zeros. */
struct exec_marks {
	struct exec_mark *by_position, *by_thread;
	size_t count;
};

/* exec_marks_sort() comes after the last. */
void exec_marks_add(struct exec_marks *marks, const struct exec_mark *mark);
void exec_marks_sort(struct exec_marks *marks);
void exec_marks_clear(struct exec_marks *marks);

/* The position of the first mark after @position, or UINT64_MAX. */
uint64_t exec_marks_next(const struct exec_marks *marks, uint64_t position);
/* Narrows the span of @exec to the time between its thread's execs around @position. */
void exec_marks_narrow(const struct exec_marks *marks, uint64_t position,
		       struct exec_context *exec);

#endif
