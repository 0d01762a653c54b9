/* SPDX-License-Identifier: MIT */
/* Writes snapshots.  docs/snapshots.md describes the format; input_open() reads it. */
#ifndef CSMON_STORAGE_SNAPSHOT_SNAPSHOT_H
#define CSMON_STORAGE_SNAPSHOT_SNAPSHOT_H

#include "storage/dir-writer.h"
#include "storage/input.h"

struct snapshot_writer;

/*
 * With @reference_scan, chunks are decoded as they are added, and the snapshot holds only the processes,
 * files and kernel pages that they need.  Without, it holds all in @spaces but the kernel.  @spaces
 * must know of everything before a chunk's end when that chunk is added.
 */
int snapshot_begin(struct dir_writer *out, const struct trace_config *config,
		   struct addr_spaces *spaces, bool reference_scan,
		   struct snapshot_writer **writer);
int snapshot_add(struct snapshot_writer *writer, const struct record *record);
/*
 * The reader will see the warnings of @quality.  No thread may update the address spaces any more.
 */
int snapshot_finish(struct snapshot_writer *writer, const struct trigger *trigger,
		    const struct quality *quality);
void snapshot_writer_free(struct snapshot_writer *writer);
DEFINE_CLEANUP(struct snapshot_writer *, snapshot_writer_free)

/* If files turn out to be large, the trace is scanned after all, from @dir, which it is written to. */
void snapshot_allow_late_scan(struct snapshot_writer *writer, const struct atomic_dir *dir);

/*
 * To be called at once after snapshot_begin(), whose directory must be able to truncate.  If a write
 * then fails, snapshot_finish() may still be called.  It keeps the trace from before, or as much of
 * that as leaves room for the code, and marks the snapshot as cut short.
 */
void snapshot_keep_what_fits(struct snapshot_writer *writer);
/* Has such a snapshot marked as cut short for another reason. */
void snapshot_cut_short(struct snapshot_writer *writer, const char *why);
/* NULL unless it is cut short. */
const char *snapshot_why_cut(const struct snapshot_writer *writer);
/* Adds the warnings that it will have about processes that ran with no trace. */
void snapshot_untraced(struct snapshot_writer *writer, struct quality *quality);
/* The bytes of trace that it holds. */
uint64_t snapshot_trace_size(const struct snapshot_writer *writer);
/* Whether the snapshot in the directory @dir holds kernel code, or cannot be read. */
bool snapshot_has_kernel(int dir);

/* A part of history with all that decodes it, unaffected by later capture. */
struct history_slice {
	struct trace_config config;
	struct addr_spaces *spaces;
	struct record_list records;
	struct trigger trigger;
	struct quality quality;
	bool lacks_start; /* history no longer held the start of the trigger's call */
	bool skip_reference_scan; /* see snapshot_begin() */
};

/* Releases each record once it is written. */
int history_slice_write(struct history_slice *slice, struct dir_writer *out);
void history_slice_free(struct history_slice *slice);
DEFINE_CLEANUP(struct history_slice *, history_slice_free)

#endif
