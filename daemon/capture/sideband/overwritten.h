/* SPDX-License-Identifier: MIT */
/*
 * A process sees the new bytes of a file that is overwritten while it has it mapped.  inotify tells of
 * that before the trace is decoded.  It misses a write through a mapping or from another machine,
 * which the file's ctime shows later.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_OVERWRITTEN_H
#define CSMON_CAPTURE_SIDEBAND_OVERWRITTEN_H

#include "capture/sideband/regions.h"

struct overwritten;

/*
 * Borrows @revision.  @remap applies a RECORD_MMAP, once a file has had time to get its new contents.
 */
struct overwritten *overwritten_new(struct revision *revision, record_handler remap, void *context);
void overwritten_free(struct overwritten *overwritten);
/* Readable when overwritten_read() has work to do; -1 without inotify. */
int overwritten_fd(const struct overwritten *overwritten);

/* Says that a living process maps @image at @time_ns. */
void overwritten_watch(struct overwritten *overwritten, struct image *image, uint64_t time_ns);

/* For the rest, all records up to @now_ns are applied. */

/* Gives a stand-in to the code that was written to.  The descriptor was idle at @idle_ns. */
void overwritten_read(struct overwritten *overwritten, uint64_t idle_ns);
/* The same for what has been found by ctime; with @ask_files, it first looks at each file. */
void overwritten_sweep(struct overwritten *overwritten, bool ask_files);
/* Stops watching what was not named at @now_ns, and maps anew what was replaced a while ago. */
void overwritten_tick(struct overwritten *overwritten, uint64_t now_ns);

#endif
