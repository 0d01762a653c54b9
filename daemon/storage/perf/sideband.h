/* SPDX-License-Identifier: MIT */
/* What a perf.data file says of threads and mappings.  Each ring is in order, but the file is not. */
#ifndef CSMON_STORAGE_PERF_SIDEBAND_H
#define CSMON_STORAGE_PERF_SIDEBAND_H

#include "perf/record.h"
#include "storage/perf/execs.h"

/* Starts as zeros. */
struct recorded_sideband {
	struct sideband_item *items;
	size_t count;
	size_t next; /* to be read */
	struct named_file *files;
	struct programs *programs; /* NULL if the trace has usable timestamps */
};

/* What the rest of the file has shown. */
struct recording {
	bool timed; /* if not, the file's order stands in for time */
	bool has_kcore; /* so the kernel is mapped already */
	bool traces_kernel;
	bool is_local; /* it was made on this machine, under the kernel that runs now */
};

/* Adds any record about a thread, a mapping or a build ID, and ignores the rest. */
int recorded_sideband_add(struct recorded_sideband *sideband, struct perf_record *record);
/* Finds the images and fills input->spaces. */
int recorded_sideband_apply(struct recorded_sideband *sideband, struct input *input,
			    const struct recording *recording);
/* After that, as an input's read_sideband(). */
int recorded_sideband_read(struct recorded_sideband *sideband, struct record *record);
void recorded_sideband_clear(struct recorded_sideband *sideband);

#endif
