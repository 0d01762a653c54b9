/* SPDX-License-Identifier: MIT */
/*
 * Finds each exec in trace that has no usable time.  A new program begins at its entry point, or at
 * that of its loader, straight out of the kernel.
 */
#ifndef CSMON_STORAGE_PERF_EXECS_H
#define CSMON_STORAGE_PERF_EXECS_H

#include "storage/input.h"

/* What one exec loaded. */
struct program {
	int32_t pid;
	uint64_t time_ns; /* of the exec */
	uint64_t entry; /* the address of its first instruction; 0 if unknown */
	bool collides; /* it has code where the program before it had */
	char comm[COMM_SIZE];
};

struct programs;

struct programs *programs_new(void);
void programs_free(struct programs *programs);

/* Takes all side-band in order of time.  @mapping is that of a RECORD_MMAP, and otherwise NULL. */
void programs_add(struct programs *programs, const struct record *record,
		  const struct mapping *mapping);
/* In order of time, for the caller to free.  NULL unless any collides. */
struct program *programs_list(struct programs *programs, size_t *count);

/* Reads the trace of @input, and sets its ->execs and ->unplaced_exec. */
int execs_find(struct input *input, const struct program *programs, size_t count);

#endif
