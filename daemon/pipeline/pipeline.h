/* SPDX-License-Identifier: MIT */
/*
 * A pipeline turns records into the callbacks of its analyses.  It owns the decoder, the merge of
 * CPUs, the call stacks, and the quality of the result.  One thread at a time calls it.
 */
#ifndef CSMON_PIPELINE_PIPELINE_H
#define CSMON_PIPELINE_PIPELINE_H

#include "pipeline/analysis.h"
#include "pipeline/selection.h"

/* All zeros suit a stored capture. */
struct pipeline_options {
	enum decoder_choice decoder;
	/* These three are as in struct decoder_options.  A @cache_limit also shortens its queues. */
	unsigned int threads;
	size_t cache_limit, slice_size;
	/*
	 * The trace may never end.  So no CPU is awaited for long, the functions of unmapped images are
	 * freed, and counts are delivered only when the caller collects them.
	 */
	bool live;
	/* These three too are as in struct decoder_options. */
	bool counts_interrupted, shows_end;
	const struct exec_marks *execs;
	bool interpreter; /* Python's interpreter keeps its own functions and frames */
	/* Only these threads are counted and followed; NULL for all.  It is lent. */
	const struct selection *selection;
};

struct pipeline;

struct pipeline *pipeline_new(void);
/* Calls no analysis. */
void pipeline_free(struct pipeline *pipeline);
DEFINE_CLEANUP(struct pipeline *, pipeline_free)

/*
 * These are for a pipeline that is not running.  It borrows at most MAX_ANALYSES, of which at most
 * STACK_SLOTS use call stacks; more is a bug, and aborts.
 */
void pipeline_add(struct pipeline *pipeline, struct analysis *analysis);
void pipeline_remove(struct pipeline *pipeline, const struct analysis *analysis);

/*
 * Begins a trace, after finishing any before it; the quality adds up over all.  It copies @config
 * and takes a reference to @spaces.  It fails only if it cannot start further threads.
 */
int pipeline_start(struct pipeline *pipeline, const struct trace_config *config,
		   struct addr_spaces *spaces, const struct pipeline_options *options);
/* A record_handler.  The record's side-band, and all before it, must be in the address spaces. */
void pipeline_push(void *pipeline, const struct record *record);

struct decode_cost {
	uint64_t bytes, read_bytes; /* decoded, and read at all */
	uint64_t split_ns, decode_ns; /* processor time, in deformatting and in the rest */
};

/* The same, but decodes a chunk only within @allowance. */
struct decode_cost pipeline_push_within(struct pipeline *pipeline, const struct record *record,
					const struct allowance *allowance);

/* Delivers the counts so far.  This and the next do nothing unless the pipeline is running. */
void pipeline_collect(struct pipeline *pipeline);
/* Delivers all that is held back.  Each struct function stays valid until the next start. */
void pipeline_finish(struct pipeline *pipeline);

/* Its totals are as of the last collection.  The caller may add the source's warnings. */
struct quality *pipeline_quality(struct pipeline *pipeline);

#endif
