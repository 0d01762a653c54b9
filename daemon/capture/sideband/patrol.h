/* SPDX-License-Identifier: MIT */
/*
 * Finds what no record reports: code that was patched from outside, files that were overwritten
 * while mapped, and files that are no longer mapped.  Processes that have run are inspected in turn,
 * by a thread with a small share of a CPU.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_PATROL_H
#define CSMON_CAPTURE_SIDEBAND_PATROL_H

#include "capture/sideband/patch-tracker.h"

struct patrol;

struct patrol_options {
	struct addr_spaces *spaces; /* lent */
	bool recording; /* of one command, so that it can afford to look more often */
	/* Applies a RECORD_MMAP for a file that has new contents. */
	record_handler remap;
	record_handler on_jit_write; /* as for patch_tracker_new() */
	void *context;
	int epoll; /* gets the descriptors that say when there is work, with true for their data */
};

/* Stop it even if this fails. */
int patrol_start(const struct patrol_options *options, struct patrol **patrol);
void patrol_stop(struct patrol *patrol);
/* Lent. */
struct patch_tracker *patrol_tracker(const struct patrol *patrol);

/* For each record, after it is applied.  @image is that of a RECORD_MMAP. */
void patrol_note(struct patrol *patrol, const struct record *record, struct image *image);
/* Finds the patches that are there already.  Only while nothing is traced. */
void patrol_inspect_all(struct patrol *patrol);
/*
 * To be called whenever all records up to @now_ns are applied.  @is_due says that a descriptor was
 * readable after that time.  Returns whether trace may have been decoded with code that has turned
 * out to be wrong.
 */
bool patrol_step(struct patrol *patrol, uint64_t now_ns, bool is_due);
/* Asks each file whether it has been overwritten, and returns the same. */
bool patrol_check_files(struct patrol *patrol);
/* Moves to @quality the warnings that say which processes those were. */
void patrol_take_warnings(struct patrol *patrol, struct quality *quality);

#endif
