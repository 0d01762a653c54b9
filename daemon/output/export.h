/* SPDX-License-Identifier: MIT */
/* A stored capture in the formats of other tools. */
#ifndef CSMON_OUTPUT_EXPORT_H
#define CSMON_OUTPUT_EXPORT_H

#include <stdio.h>

#include "analysis/calltree.h"
#include "storage/input.h"

struct export_job {
	struct input *input; /* remarks go to its warnings */
	FILE *out; /* the caller flushes it, and checks it for errors */
	const char *object; /* the file that a compiler's profile is for; NULL for the hottest */
	const struct selection *selection; /* NULL for all threads */
	enum calltree_detail detail; /* of call paths, and of the timeline */
	bool interpreter; /* as in struct pipeline_options */
	char *incomplete; /* from export_check(): what the trace lacks; NULL if nothing */
	/* For a timeline, from an earlier pass. */
	bool timed; /* its timestamps can be trusted */
	uint64_t start_ns; /* when it begins, if @timed */
	size_t slice_size; /* as in struct pipeline_options */

	struct analysis *progress; /* runs beside the format's own analysis */
	struct pipeline *pipeline; /* for the caller to free, once the format has returned */
};

int export_perfetto(struct export_job *job);
int export_pprof(struct export_job *job);
int export_folded(struct export_job *job);
int export_autofdo(struct export_job *job);
int export_llvm_profgen(struct export_job *job);
int export_bolt(struct export_job *job);
int export_lcov(struct export_job *job);

/* What a trace lacks, for the caller to free; NULL if it is exact. */
char *incomplete_text(const struct quality *quality);
/* Takes the warnings of a pass over the input, and what it lacks.  The caller frees that. */
void export_check(struct export_job *job, const struct quality *quality);
/* For the formats: runs the whole input through @analysis, once.  -ENODATA if it got nothing. */
int export_analyse(struct export_job *job, struct analysis *analysis);
/* The same with a call tree, which is to be cleared even after a failure. */
int export_calltree(struct export_job *job, struct calltree *tree);

#endif
