/* SPDX-License-Identifier: MIT */
/*
 * Finds what no record reports: code that was patched from outside, files that were overwritten
 * while mapped, and files that are no longer mapped.  Processes that have run are inspected in turn,
 * by a thread with a small share of a CPU.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_PATROL_H
#define CSMON_CAPTURE_SIDEBAND_PATROL_H

#include "trace/quality.h"
#include "process/addr-space.h"

struct patrol;

struct patrol_options {
	struct addr_spaces *spaces; /* lent */
	bool recording; /* of one command, which is decoded only afterwards */
	/* Applies a RECORD_MMAP for a file that has new contents. */
	record_handler remap;
	void *context;
};

int patrol_start(const struct patrol_options *options, struct patrol **patrol);
void patrol_stop(struct patrol *patrol);
/* Readable when patrol_step() has work to do. */
int patrol_fd(const struct patrol *patrol);

/* For each record, before it is applied and after. */
void patrol_prepare(struct patrol *patrol, const struct record *record);
void patrol_note(struct patrol *patrol, const struct record *record);
/*
 * To be called when all records up to @now_ns are applied.  Returns whether trace may have been
 * decoded with code that has turned out to be wrong.
 */
bool patrol_step(struct patrol *patrol, uint64_t now_ns);
/* Moves to @quality the warnings that say which processes those were. */
void patrol_take_warnings(struct patrol *patrol, struct quality *quality);

#endif
