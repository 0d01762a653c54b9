/* SPDX-License-Identifier: MIT */
/*
 * Gives each process that can make code at run time a reader for it.  These calls are for the thread
 * that applies the records, and none of them reads a runtime's files or memory.
 */
#ifndef CSMON_CAPTURE_JIT_FOLLOWER_H
#define CSMON_CAPTURE_JIT_FOLLOWER_H

#include "trace/quality.h"
#include "process/addr-space.h"

struct jit_follower;

/* @spaces is lent. */
struct jit_follower *jit_follower_new(struct addr_spaces *spaces);
/* What has been read stays in the address spaces, and files that are open can still be read. */
void jit_follower_free(struct jit_follower *follower);
/* Becomes readable anew each time that a reader waits for jit_follower_advance(). */
int jit_follower_fd(const struct jit_follower *follower);

/* For each record, once it has been applied.  @image is that of a RECORD_MMAP. */
void jit_follower_note(struct jit_follower *follower, const struct record *record,
		       const struct image *image);
/* Code that may not be writable has been written to, through ptrace() or /proc/PID/mem. */
void jit_follower_note_write(struct jit_follower *follower, const struct record *write);
/* All records from before @time_ns have been noted. */
void jit_follower_advance(struct jit_follower *follower, uint64_t time_ns);
/* Gives the readers a moment to get to the ends of their files, when a capture is over. */
void jit_follower_flush(struct jit_follower *follower);
/* Moves to @quality the reasons for which files were refused. */
void jit_follower_take_warnings(struct jit_follower *follower, struct quality *quality);

#endif
