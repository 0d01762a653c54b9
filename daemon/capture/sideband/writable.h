/* SPDX-License-Identifier: MIT */
/*
 * Code that a process makes writable: for a hot patch, a hook, or text relocations.  From then on
 * those pages have a stand-in, however short the process's life, until the tracker has read them.
 *
 * Linux reports memory that is writable and not executable only along with all other mappings of
 * data.  So those have rings of their own, which wake nobody until they are a quarter full.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_WRITABLE_H
#define CSMON_CAPTURE_SIDEBAND_WRITABLE_H

#include "capture/sideband/patch-tracker.h"

struct writable;

/* Borrows both. */
struct writable *writable_new(struct addr_spaces *spaces, struct patch_tracker *tracker);
void writable_free(struct writable *writable);
/* Opens the ring of @cpu, or opens it anew, and adds it to @epoll. */
int writable_open_cpu(struct writable *writable, int cpu, int epoll);

/* Takes note of all that was made writable up to @time_ns.  Call it before each other record. */
void writable_advance(struct writable *writable, uint64_t time_ns);
/* As addr_spaces_map() for @mmap, but pages that were writable or patched get a stand-in. */
int writable_map(struct writable *writable, const struct record *mmap,
		 const struct mapping *mapping);

#endif
