/* SPDX-License-Identifier: MIT */
/*
 * Decides, for code that is patched in memory, which bytes ran when, and where that is unknown.
 *
 * Bytes count from the time of a write that the module reports.  Code that was writable counts
 * again from the mprotect() that ended that, once it has been read.  A private page that neither
 * explains was written at an unknown time, perhaps more than once, and gets a stand-in for good.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_PATCH_TRACKER_H
#define CSMON_CAPTURE_SIDEBAND_PATCH_TRACKER_H

#include "capture/sideband/inspect.h"
#include "capture/sideband/regions.h"

struct patch_tracker;

/*
 * Borrows @revision.  With @few_processes and no module, it watches each one's /proc/PID/mem.
 * @on_jit_write gets each write that the module reports to JIT code, as a mapping with no file.
 */
struct patch_tracker *patch_tracker_new(struct revision *revision, bool few_processes,
					record_handler on_jit_write, void *context);
void patch_tracker_free(struct patch_tracker *tracker);

/* Applies the module's reports up to @time_ns.  Call it before each record. */
void patch_tracker_advance(struct patch_tracker *tracker, uint64_t time_ns);
/* For each record, before it is applied and after. */
void patch_tracker_prepare(struct patch_tracker *tracker, const struct record *record);
void patch_tracker_note(struct patch_tracker *tracker, const struct record *record);
/* For a process that has ended with no record. */
void patch_tracker_forget(struct patch_tracker *tracker, int32_t pid);
/* To be called now and then. */
void patch_tracker_prune(struct patch_tracker *tracker);

/* Gives @file, a part of @mmap, a stand-in until it is read-only and has been read. */
int patch_tracker_distrust(struct patch_tracker *tracker, const struct record *mmap,
			   const struct mapping *file);
/* Says that these addresses became writable, whatever is there. */
void patch_tracker_writable(struct patch_tracker *tracker, const struct record *mmap);
/* False if all of the code that @pid has mapped is known to be as in its files. */
bool patch_tracker_has_patches(const struct patch_tracker *tracker, int32_t pid);
/* As patched_file(). */
struct image *patch_tracker_file(const struct patch_tracker *tracker, struct image *image);

/* Whether @pid must be inspected even if it has not run. */
bool patch_tracker_suspects(struct patch_tracker *tracker, int32_t pid);
/* Says what the new @inspection is to look for. */
void patch_tracker_plan(struct patch_tracker *tracker, struct inspection *inspection);
/*
 * All records up to the end of the inspection have been applied.  Or with @before_trace none has,
 * and nothing is traced yet.
 */
void patch_tracker_apply(struct patch_tracker *tracker, const struct inspection *done,
			 bool before_trace);

#endif
