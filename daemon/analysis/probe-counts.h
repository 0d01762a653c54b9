/* SPDX-License-Identifier: MIT */
/* How often each USDT probe was hit.  It needs only the counts of blocks. */
#ifndef CSMON_ANALYSIS_PROBE_COUNTS_H
#define CSMON_ANALYSIS_PROBE_COUNTS_H

#include "pipeline/analysis.h"

/* One probe of one file, with all its sites. */
struct probe_count {
	const char *name, *object;
	uint64_t hits;
	double unseen; /* as in struct block_count */
	size_t sites; /* those that were hit */
};

struct probe_counts {
	struct analysis analysis;

	/* private */
	struct probed_image *images;
	struct image *latest_image; /* of this batch; only to be compared */
	struct probed_image *latest; /* NULL if that has no probes */
};

void probe_counts_init(struct probe_counts *counts);
void probe_counts_clear(struct probe_counts *counts);

/* Those that were hit, the most often first.  The caller frees the array, which borrows its texts. */
struct probe_count *probe_counts_list(const struct probe_counts *counts, size_t *count);
/* Of each file that ran, and has probes that could not be read. */
void probe_counts_warn(const struct probe_counts *counts, struct quality *quality);

#endif
