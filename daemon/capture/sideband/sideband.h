/* SPDX-License-Identifier: MIT */
/* Keeps address spaces up to date: from /proc at first, then from a dummy perf event per CPU. */
#ifndef CSMON_CAPTURE_SIDEBAND_SIDEBAND_H
#define CSMON_CAPTURE_SIDEBAND_SIDEBAND_H

#include "trace/quality.h"
#include "process/addr-space.h"

struct sideband;

/*
 * Follows the stopped process @root and its descendants, or with 0 every process.  @handler gets
 * each record once it is applied, here and in sideband_drain().
 */
int sideband_open(struct addr_spaces *spaces, int32_t root, record_handler handler, void *context,
		  struct sideband **sideband);
void sideband_close(struct sideband *sideband);

/* Readable when there are records. */
int sideband_fd(const struct sideband *sideband);
/*
 * Applies everything that happened before the call.  With @power_changed it first makes sure that
 * every CPU still reports.  Returns how often records were lost, or code was found to have been
 * patched after its trace was decoded.
 */
unsigned int sideband_drain(struct sideband *sideband, bool power_changed);
/* The execs that gained privileges, as in struct setuid_filter.  The caller clears the list. */
struct record_list *sideband_setuid_execs(struct sideband *sideband);
/* Once a command's trace has ended: waits a moment for the last warnings. */
void sideband_finish(struct sideband *sideband);
/* Lent. */
struct patch_tracker *sideband_patch_tracker(const struct sideband *sideband);
/* Asks each mapped file whether it has been overwritten.  True if its trace may be miscounted. */
bool sideband_check_files(struct sideband *sideband);
/* Moves to @quality the warnings that say whose code that was, and which files of JIT code are refused. */
void sideband_take_warnings(struct sideband *sideband, struct quality *quality);
/* Drops the processes, mappings and files that ended before @time_ns. */
void sideband_forget(struct sideband *sideband, uint64_t time_ns);

#endif
