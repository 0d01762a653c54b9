/* SPDX-License-Identifier: MIT */
/*
 * Joins the timeslices of each Python thread in order of time, and so keeps its stack of Python
 * functions.  What runs while that is unknown waits for the next return to name its function.
 */
#ifndef CSMON_DECODE_PYTHON_THREADS_H
#define CSMON_DECODE_PYTHON_THREADS_H

#include "decode/python/calls.h"

/* Starts as zeros after the first two. */
struct python_threads {
	struct addr_spaces *spaces; /* lent */
	bool live; /* nothing waits for long */

	/* private */
	struct python_counts counts;
	struct python_thread *all;
	struct python_stream *streams;
	size_t nr_streams;
	struct python_timeslice *waiting;
	size_t nr_waiting;
	uint64_t taken, taken_before; /* timeslices so far, and as of the last collection */
	bool finished;
};

/* Takes the timeslices of a stream's next walk. */
void python_threads_take(struct python_threads *threads, unsigned int stream,
			 struct python_walk *walk);
/* The trace has ended, so the next collection holds nothing back. */
void python_threads_finish(struct python_threads *threads);
/* Every sink has delivered what came before @ticks. */
void python_threads_collect(struct python_threads *threads, uint64_t ticks,
			    const struct count_sink *sink);
void python_threads_clear(struct python_threads *threads);

#endif
