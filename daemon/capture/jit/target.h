/* SPDX-License-Identifier: MIT */
/*
 * The way into a running process: its memory and its /tmp.  Only opening it needs CAP_SYS_PTRACE, so
 * any thread may use it afterwards.
 */
#ifndef CSMON_CAPTURE_JIT_TARGET_H
#define CSMON_CAPTURE_JIT_TARGET_H

#include <time.h>

#include "util/readers.h"

struct jit_target {
	int32_t pid;
	int32_t own_pid; /* as it sees itself */
	int proc, memory, maps, tmp; /* each -1 once it is gone */
	uid_t first_user; /* NO_USER if it had ended */
	struct readers readers; /* of its memory */
};

/* An executable mapping. */
struct jit_area {
	uint64_t start, end;
	bool may_change; /* with no report from the kernel: it is writable, shared, or a file's */
};

/* Never fails: what cannot be opened stays -1. */
void jit_target_open(struct jit_target *target, int32_t pid);
void jit_target_close(struct jit_target *target);

/* False unless @address is executable now. */
bool jit_target_area(struct jit_target *target, uint64_t address, struct jit_area *area);
bool jit_target_read(const struct jit_target *target, uint64_t address, void *to, size_t len);
/* Opens its perf map.  -ENOENT, with no message, if it has none; else a failure says what the file is. */
int jit_target_open_map(const struct jit_target *target, const char *name);
/* Whether a file that was last written at @time is from before the process. */
bool jit_target_is_newer(const struct jit_target *target, const struct timespec *time);

#endif
