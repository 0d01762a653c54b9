/* SPDX-License-Identifier: MIT */
/* A loop that calls tick(), as a program and as its trace; and what reading an input gives. */
#ifndef CSMON_TESTS_LOOP_H
#define CSMON_TESTS_LOOP_H

#include "storage/input.h"
#include "support/elf-builder.h"
#include "support/etm-builder.h"

#define LOOP_BASE 0x400000
#define LOOP_CODE (LOOP_BASE + ELF_CODE_OFFSET)
#define LOOP_INSTRUCTIONS 5 /* in each round */
#define LOOP_TID 77

/* Linked at LOOP_BASE. */
extern const struct elf_plan loop_program;

enum {
	LOOP_RETURN_STACK = 1 << 0,
	LOOP_WAITS = 1 << 1, /* its WFE is a waypoint */
};

/* A sync point, then the loop's first address, @code. */
void loop_begin(struct etm *etm, uint64_t code);
/* One round, from that address back to it. */
void loop_round(struct etm *etm, uint64_t code, unsigned int traits);
/* So many rounds at LOOP_CODE, with a sync point now and then.  The caller frees ->bytes. */
struct etm loop_trace(unsigned int rounds, unsigned int traits);
/* The same in frames, once for each of @count trace IDs from 0x10 on. */
struct etm loop_frames(unsigned int rounds, unsigned int count);

struct outcome {
	int err; /* of opening or decoding */
	bool exact;
	struct totals totals;
	char text[4096]; /* that failure, the reader's reason for no result, and the warnings */
};

/* @input is closed afterwards.  With an @err, that is the failure to open it. */
struct outcome outcome_of(int err, struct input *input);
/* @options may be NULL. */
struct outcome outcome_of_path(const char *path, const struct input_options *options);

#endif
