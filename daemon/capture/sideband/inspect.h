/* SPDX-License-Identifier: MIT */
/*
 * Reads a process's code where it is no longer its file's.  Any write leaves a private page, even
 * if it is undone, and /proc/PID/pagemap shows those.  No other page is read.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_INSPECT_H
#define CSMON_CAPTURE_SIDEBAND_INSPECT_H

#include "util/ranges.h"
#include "process/process.h"

/* Code that was read-only when it was inspected. */
struct finding {
	struct mapping file;
	bool was_writable; /* it is part of inspection.unknown */
	bool is_private;
	uint8_t *bytes; /* of one private IMAGE_PAGE; NULL past the limit */
};

struct inspection {
	int32_t pid;
	uint64_t start_ns;
	struct region *regions; /* as from live_regions(), with references */
	size_t nr_regions;

	/* For the caller to set. */
	bool seeks_private; /* in all of @regions */
	struct region *unknown; /* code that was writable, as its file's; with references */
	size_t nr_unknown;
	uint64_t clean_ns; /* only carried along, as is the next */
	struct ranges explained;

	/* What was found.  The images are lent from the above. */
	bool finished; /* else the process ended or ran another program first */
	struct finding *findings; /* pages that are not private only if they were writable */
	size_t nr_findings;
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
