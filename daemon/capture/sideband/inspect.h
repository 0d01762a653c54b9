/* SPDX-License-Identifier: MIT */
/*
 * Compares a process's code with its files.  A write through ptrace() or /proc/PID/mem is reported
 * to nobody, but it leaves a private page, which /proc/PID/pagemap shows.  Only those are read.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_INSPECT_H
#define CSMON_CAPTURE_SIDEBAND_INSPECT_H

#include "process/process.h"

struct inspection {
	int32_t pid;
	uint64_t start_ns;
	char comm[COMM_SIZE];
	bool traced; /* some of its trace had been decoded by then */
	struct region *regions; /* as from live_regions(), with references */
	size_t nr_regions;

	/* What was found.  The images are those of @regions. */
	bool finished; /* else the process ended or ran another program first */
	struct region *patches; /* parts of @regions */
	size_t nr_patches;
	uint64_t *unmapped; /* the IDs of images that it no longer maps, as after dlclose() */
	size_t nr_unmapped;

	/* private */
	int maps, pagemap, memory;
	size_t pages_left;
};

/*
 * For the thread that applies the records, which has the right to open the process, and knows @pid
 * as living.  NULL if it has gone, or has no code.
 */
struct inspection *inspection_new(struct addr_spaces *spaces, int32_t pid);
/* For any thread.  It waits for the process's lock on its mappings. */
void inspection_run(struct inspection *inspection);
void inspection_free(struct inspection *inspection);
DEFINE_CLEANUP(struct inspection *, inspection_free)

#endif
