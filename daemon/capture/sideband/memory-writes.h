/* SPDX-License-Identifier: MIT */
/* Notices writes to /proc/PID/mem, through inotify.  That says neither where nor exactly when. */
#ifndef CSMON_CAPTURE_SIDEBAND_MEMORY_WRITES_H
#define CSMON_CAPTURE_SIDEBAND_MEMORY_WRITES_H

#include "util/util.h"

#define MEMORY_WRITES_MAX 256 /* processes at a time; further ones are not watched */

struct memory_writes;

/* NULL if inotify cannot be had.  The other functions accept that, and do nothing. */
struct memory_writes *memory_writes_new(void);
void memory_writes_free(struct memory_writes *writes);

void memory_writes_add(struct memory_writes *writes, int32_t pid);
void memory_writes_remove(struct memory_writes *writes, int32_t pid);
/* Calls @written for each process that was written to since the last call, at @since_ns. */
void memory_writes_read(struct memory_writes *writes,
			void (*written)(void *context, int32_t pid, uint64_t since_ns),
			void *context);

#endif
