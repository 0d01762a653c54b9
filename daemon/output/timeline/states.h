/* SPDX-License-Identifier: MIT */
/* A timeline's tracks of scheduling: who had each CPU, each thread's states, and who woke it. */
#ifndef CSMON_OUTPUT_TIMELINE_STATES_H
#define CSMON_OUTPUT_TIMELINE_STATES_H

#include "analysis/explain/sched-log.h"
#include "storage/input.h"
#include "output/perfetto.h"

/* A thread whose calls are drawn. */
struct drawn_thread {
	int32_t tid;
	uint32_t track;
	struct time_span life;
};

/* The first pass over @input.  @log starts as zeros, and is to be cleared. */
void states_read(struct input *input, struct sched_log *log);
/* It sorts @threads. */
void states_draw(struct perfetto *perfetto, const struct input *input, const struct sched_log *log,
		 struct drawn_thread *threads, size_t count);

#endif
