/* SPDX-License-Identifier: MIT */
/* A stored capture of any kind, read as a stream of records. */
#ifndef CSMON_STORAGE_INPUT_H
#define CSMON_STORAGE_INPUT_H

#include "pipeline/pipeline.h"
#include "storage/symfs.h"
#include "storage/trigger.h"

/* The most that a reader puts in one chunk. */
#define INPUT_CHUNK_SIZE (1 * MIB)
#define LIMIT_GIVEN_IMAGES 256

struct input;

struct input_ops {
	/* 1 and a chunk for the caller to put, 0 at the end, or a failure. */
	int (*read)(struct input *input, struct chunk **chunk);
	/* Back to the first chunk and the first side-band. */
	int (*rewind)(struct input *input);
	void (*close)(void *reader);
	/* As read(), for the side-band in order of time.  NULL if the format has none. */
	int (*read_sideband)(struct input *input, struct record *record);
	/* Before an analysis, where only the trace can show when an exec came.  May be NULL. */
	int (*find_execs)(struct input *input);
};

/* Code that the user names: an ELF file, or a copy of memory. */
struct given_image {
	const char *path;
	uint64_t address; /* of the file's first byte, or of an ELF file's lowest segment */
	bool placed; /* if not, an ELF file is where it was linked */
};

/* What the user knows besides the input.  All zeros say nothing. */
struct input_options {
	const char *symfs;
	/* These are for a bare dump or an Arm snapshot. */
	struct given_image images[LIMIT_GIVEN_IMAGES];
	size_t nr_images;
	const char *core;
};

struct input {
	const char *path;
	const char *symfs; /* or NULL */
	struct symfs_top *symfs_top; /* likewise */
	const struct input_options *options; /* only while it is being opened */

	struct lazy_files *lazy; /* NULL unless its chunks are to be as in lazy.h */

	/* The reader fills these in when it opens. */
	const struct input_ops *ops;
	void *reader;
	struct trace_config config;
	struct addr_spaces *spaces; /* already made; complete before the first chunk */
	uint64_t size; /* trace bytes in all, for a progress bar */
	struct trigger trigger;
	char *why_empty; /* a flaw that it has found and that may leave nothing to decode, or NULL */
	const char *code_advice; /* how to supply code at an address where it has none, or NULL */
	bool lists_only; /* a bare dump with no image: it has streams and packets, but no code */

	/* These are from its find_execs(). */
	struct exec_marks *execs; /* NULL, or one for each stream */
	char *unplaced_exec; /* NULL, or a warning for when code is missing */

	struct quality quality; /* it may add warnings at any time */

	/* private: what has been read ahead, to merge the two by time */
	struct chunk *next_chunk;
	struct record next_sideband;
	bool has_sideband, chunks_ended, sideband_ended;
};

/* Detects the kind of input from its content.  Both strings must outlive it. */
int input_open(const char *path, const char *symfs, struct input **input);
int input_open_with(const char *path, const struct input_options *options, struct input **input);
void input_close(struct input *input);
DEFINE_CLEANUP(struct input *, input_close)

/* 1 and a record for the caller to put, 0 at the end, or a failure. */
int input_read(struct input *input, struct record *record);
/* The same for a caller that wants no side-band.  One pass uses only one of the two. */
int input_read_chunk(struct input *input, struct chunk **chunk);
int input_rewind(struct input *input);

/*
 * Runs all of @input through @pipeline, and adds its warnings to the pipeline's quality.  After a
 * failure the analyses have what came before it, and the quality is incomplete.
 */
int input_analyse(struct input *input, struct pipeline *pipeline,
		  const struct pipeline_options *options);

#endif
