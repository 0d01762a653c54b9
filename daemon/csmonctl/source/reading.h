/* SPDX-License-Identifier: MIT */
/* One pass over a stored capture, for its functions' counts and each instruction's. */
#ifndef CSMON_CSMONCTL_SOURCE_READING_H
#define CSMON_CSMONCTL_SOURCE_READING_H

#include "analysis/source/code-counts.h"
#include "storage/input.h"
#include "csmonctl/source/select.h"

/* Starts as zeros. */
struct reading {
	struct input *input;
	struct summary summary;
	struct code_counts counts;
	struct quality *quality;

	/* private */
	struct profile *profile;
	struct pipeline *pipeline;
};

/* @what is for code_counts_init(); time is counted only if there is a clock.  Fails if no code ran. */
int reading_run(struct reading *reading, const char *path, const char *symfs,
		const struct selection *selection, unsigned int what);
void cleanup_reading_clear(struct reading *reading);

/* Whether any of its trace may have usable timestamps. */
bool input_has_clock(const struct input *input);

#endif
