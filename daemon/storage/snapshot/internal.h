/* SPDX-License-Identifier: MIT */
/* Shared by the files of this folder.  Each part of the format is written and read in one file. */
#ifndef CSMON_STORAGE_SNAPSHOT_INTERNAL_H
#define CSMON_STORAGE_SNAPSHOT_INTERNAL_H

#include <stdio.h>

#include "util/buffer.h"
#include "util/ini.h"
#include "util/json.h"
#include "util/ranges.h"
#include "trace/untraced.h"
#include "process/process.h"
#include "storage/snapshot/snapshot.h"

#define SNAPSHOT_FORMAT 2
#define MANIFEST_NAME "csmon.json"
#define INDEX_NAME "chunks.jsonl"
#define SIDEBAND_NAME "sideband.jsonl"
#define PROCESSES_NAME "processes.jsonl"
#define SCHED_NAME "sched.bin"

#define PRIVATE_ADVICE "run this as root, on a snapshot that root has taken or copied"

#define SCHED_RECENT_SITES 113
#define TID_LIMIT (1 << 22) /* Linux's PID_MAX_LIMIT */

/* What the packing of a batch takes from those before it. */
struct sched_context {
	uint64_t start_ns;
	uint64_t sites[SCHED_RECENT_SITES];
};

/* Where an image's bytes are in its file. */
struct layout {
	struct part {
		uint64_t start, end; /* in the image */
		uint64_t position;
	} * parts;
	size_t count;
};

/* How much of a file, and of its debug files, is kept. */
enum extent {
	EXTENT_WHOLE,
	EXTENT_NEEDED, /* all its code, names and lines */
	EXTENT_EXCERPT, /* those of the functions that ran */
};

struct stored_image {
	struct image *image;
	struct stored_image *original; /* of a patched image, with a lower number; else NULL */
	unsigned int number;
	bool needed, in_kernel;
	struct ranges ran; /* by the reference scan */
	enum extent extent;
	char *file; /* once its bytes are written, unless as pages */
	struct layout layout;
	UT_hash_handle hh;
};

/* A file of an image, while it is written.  Starts as zeros but for the first two. */
struct stored_file {
	struct dir_writer *out;
	char *name;
	int err;
	bool unreadable; /* the image has changed */
	uint64_t size, whole_size;
	uint32_t crc;
	struct buffer due;
};

struct snapshot_writer {
	struct dir_writer *out;
	struct trace_config config;
	struct addr_spaces *spaces;
	struct pipeline *reference_scan; /* or NULL */
	struct analysis code_marker;
	const struct atomic_dir *written_to; /* NULL unless a late scan is allowed */
	struct stored_image *images;
	uint64_t jit_generation; /* of the pages that the scan has entered */
	unsigned int nr_jit_files;

	unsigned int *runs; /* the sink of each gap-free run */
	size_t nr_runs;
	struct open_run {
		size_t number;
		uint64_t size; /* 0 if the sink's next bytes start a run */
	} * open_runs;
	uint64_t trace_size;
	uint64_t gaps[GAP_CAUSES];

	FILE *index;
	char *index_text;
	size_t index_len;
	struct record_list sideband;
	uint16_t kept_mmaps[4096]; /* by PID, modulo their number */
	uint64_t omitted_mmaps;
	uint8_t scheduled[TID_LIMIT / 8]; /* a bit for each thread in the scheduling records */
	struct sched_writer *sched; /* NULL until there is a batch */
	struct untraced_runs untraced;
	struct cutter *cutter; /* NULL unless it is to keep what fits */
};

struct snapshot_reader {
	struct input *input;
	char *dir;
	struct image **images;
	size_t nr_images;
	uint64_t unpacked; /* the memory that their parts take */
	char *damage; /* the first that was found, or NULL */

	FILE *index;
	FILE *sideband, *sched; /* each NULL if there is none */
	uint64_t sched_size;
	struct sched_context sched_context;
	/* The next record of each, read ahead to merge them by time. */
	struct record next_sideband, next_sched;
	bool has_sideband, has_sched;
	int run_fd;
	uint64_t run, seq;
	size_t unread_runs; /* those begun whose last byte has not been reached */
};

/* values.c */
json_t *address_json(uint64_t address);
int address_from_json(const char *text, uint64_t *address);
void comm_from_json(char to[COMM_SIZE], const json_t *object);
char *run_file_name(size_t run);
/* Over the content, not its spelling: an editor may save these files again. */
uint32_t manifest_checksum(const json_t *manifest);
uint32_t ini_checksum(uint32_t crc, const char *section, const char *key, const char *value);
/* json_unpack() that fails with a message about @what. */
int unpack(json_t *value, const char *what, const char *format, ...);
/* Opens a file of the snapshot, and fails unless all of it has this CRC-32. */
int open_checked_file(const struct snapshot_reader *reader, const char *name, json_int_t crc,
		      FILE **file);
/* The same for JSON Lines, where line ends, empty lines, spacing and a BOM do not count. */
int open_checked_lines(const struct snapshot_reader *reader, const char *name, json_int_t crc,
		       FILE **file);
/* Records failure() as damage that does not stop decoding. */
void mark_damaged(struct snapshot_reader *reader);

/* config.c */
void config_to_json(const struct trace_config *config, json_t *manifest);
int config_from_json(json_t *manifest, struct trace_config *config);

/* images.c */
struct stored_image *stored_image(struct snapshot_writer *writer, struct image *image);
/* Whether the needed ones are too large to keep without knowing what ran. */
bool images_need_scan(struct snapshot_writer *writer, const struct trigger *trigger);
int images_write(struct snapshot_writer *writer, const struct trigger *trigger, json_t *manifest);
void images_free(struct snapshot_writer *writer);

/* images-read.c */
int images_read(struct snapshot_reader *reader, json_t *manifest);

/* files.c.  A file is made by one of the first three, and the fourth. */
void stored_file_add(struct stored_file *file, const void *bytes, size_t len);
void stored_file_add_whole(struct stored_file *file, struct image *image, struct layout *layout);
/* @what is as for image_trim_section_headers(). */
void stored_file_add_parts(struct stored_file *file, struct image *image,
			   const struct ranges *ranges, unsigned int what, struct layout *layout);
/* Its description for the manifest; NULL if it is unreadable. */
json_t *stored_file_finish(struct stored_file *file);
/* Fails with -ENOKEY, and no message, if it is private and not at hand. */
int stored_file_open(struct snapshot_reader *reader, json_t *described, const char *shown,
		     struct image **image);

/* scan.c */
int scan_start(struct snapshot_writer *writer);
/* Scans the trace that is in ->written_to, in place of any scan so far. */
int scan_written(struct snapshot_writer *writer);

/* processes.c */
/* Whether the snapshot holds @process.  Known once the reference scan has finished. */
bool process_is_stored(const struct snapshot_writer *writer, const struct process *process);
/* The threads of @batch are stored by name, even if they left no trace. */
void processes_note_batch(struct snapshot_writer *writer, const struct sched_batch *batch);
/* Also decides which images are needed, so it comes before images_write(). */
int processes_to_json(struct snapshot_writer *writer, json_t *manifest);
int processes_from_json(struct snapshot_reader *reader, json_t *manifest);

/* chunks.c */
int chunks_write(struct snapshot_writer *writer, const struct chunk *chunk);
int chunks_finish(struct snapshot_writer *writer, json_t *manifest);
int chunks_open(struct snapshot_reader *reader, json_t *manifest);
int chunks_read(struct input *input, struct chunk **chunk);

/* sideband.c */
void sideband_keep(struct snapshot_writer *writer, const struct record *record);
int sideband_write(struct snapshot_writer *writer, json_t *manifest);
void sideband_file_open(struct snapshot_reader *reader, json_t *manifest);
bool sideband_file_read(struct snapshot_reader *reader, struct record *record);

/* sched.c */
int sched_add(struct snapshot_writer *snapshot, const struct record *record);
/* Writes the batches that wait, as far as they start by @until_ns. */
int sched_write_until(struct snapshot_writer *snapshot, uint64_t until_ns);
int sched_finish(struct snapshot_writer *snapshot, json_t *manifest);
/* A place in the file, after a whole batch. */
struct sched_mark {
	uint64_t size;
	uint32_t crc;
};

int sched_mark(struct snapshot_writer *snapshot, struct sched_mark *mark);
/* Forgets all that came after @mark.  The caller shortens the file, and adds no further batch. */
void sched_rewind(struct snapshot_writer *snapshot, const struct sched_mark *mark);
void sched_writer_free(struct sched_writer *writer);
void sched_open(struct snapshot_reader *reader, json_t *manifest);
bool sched_read(struct snapshot_reader *reader, struct record *record);

/* cut.c.  These are called in this order, and do nothing with NULL. */
int cutter_after_chunk(struct cutter *cutter);
int cutter_end_trace(struct cutter *cutter);
/* What is written from here on describes the trace, so it is written again if that shrinks. */
void cutter_begin_manifest(struct cutter *cutter);
/* After that failed with @err: 0 if it has been removed, and there is now more room. */
int cutter_undo_manifest(struct cutter *cutter, int err);
void cutter_free(struct cutter *cutter);

/* untraced.c */
/* Says so in the slice's trigger and quality, if that happened on a CPU that was not traced. */
void slice_check_trigger_cpu(struct history_slice *slice);

/* arm.c */
int arm_view_write(struct snapshot_writer *writer, const struct trigger *trigger, json_t *manifest);
void arm_view_check(struct snapshot_reader *reader, json_t *manifest);

#endif
