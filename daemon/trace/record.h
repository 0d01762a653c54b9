/* SPDX-License-Identifier: MIT */
/*
 * A record is a chunk of trace or a piece of side-band.  Live capture and every file reader yield
 * them in one stream, in which all side-band from before a chunk's end comes before that chunk.
 */
#ifndef CSMON_TRACE_RECORD_H
#define CSMON_TRACE_RECORD_H

#include "trace/chunk.h"
#include "trace/sched.h"

#define TIME_NEVER UINT64_MAX
#define TID_UNKNOWN (-1)
/* Owns the mappings that every process shares. */
#define PID_KERNEL (-2)

/* In place of a CPU: the source lost the process at an exec that gained privileges. */
#define UNTRACED_SETUID (-1)

/* Linux keeps this many bytes of a thread's name.  Printable, each may take four. */
#define COMM_LENGTH 15
#define COMM_SIZE 64

/* Makes @comm the printable form of what Linux would keep of @name. */
void comm_set(char comm[COMM_SIZE], const char *name);

#define BUILD_ID_BYTES 20 /* as many as a perf record holds */

/*
 * The file behind a mapping, as the kernel identifies it.  Shared by reference, and then never
 * changed.
 */
struct mapped_file {
	dev_t device;
	uint64_t inode;
	uint32_t generation; /* of the inode; 0 if unknown */
	char build_id[2 * BUILD_ID_BYTES + 1]; /* in hexadecimal; "" if unknown */
	unsigned int refs; /* private */
	char path[]; /* not yet printable; also "[vdso]" and the like */
};

struct mapped_file *mapped_file_new(const char *path);
struct mapped_file *mapped_file_get(struct mapped_file *file);
void mapped_file_put(struct mapped_file *file);

enum record_kind {
	RECORD_TRACE,
	RECORD_FORK, /* a new thread, or a new process if ->pid differs from ->parent_pid */
	RECORD_COMM, /* a thread has a new name */
	RECORD_EXEC, /* the same, and its process has lost every mapping */
	RECORD_EXIT,
	RECORD_MMAP, /* code was mapped into ->pid, which may be PID_KERNEL */
	RECORD_LOST, /* side-band is missing from ->time_ns to ->until_ns */
	RECORD_SCHED, /* a batch of scheduling events, which ends at ->time_ns */
	RECORD_UNTRACED, /* a thread that was asked for ran with no trace, up to ->until_ns */
	RECORD_KINDS
};

/* As spelled in snapshots. */
extern const char *const record_kind_names[RECORD_KINDS];

/* Its owner holds a reference to its chunk, file or batch. */
struct record {
	enum record_kind kind;
	/* Of side-band.  A time of 0 means "since before the trace". */
	int32_t pid, tid;
	uint64_t time_ns;
	union {
		struct chunk *chunk;
		struct sched_batch *sched;
		struct {
			int32_t parent_pid, parent_tid;
		};
		char comm[COMM_SIZE]; /* printable */
		struct {
			uint64_t start, end; /* addresses; @end is the first one outside */
			uint64_t offset; /* of @start in the file */
			struct mapped_file *file;
			bool writable; /* not kept in snapshots */
		};
		struct {
			uint64_t until_ns;
			/* Of an untraced thread, whose IDs may be TID_UNKNOWN. */
			uint64_t ran_ns;
			int cpu; /* or UNTRACED_SETUID */
		};
	};
};

/* Takes over the caller's reference, if it has one. */
static inline struct record record_of_chunk(struct chunk *chunk)
{
	return (struct record){ .kind = RECORD_TRACE, .chunk = chunk };
}

static inline struct record record_of_sched(struct sched_batch *batch)
{
	return (struct record){ .kind = RECORD_SCHED, .time_ns = batch->end_ns, .sched = batch };
}

/* NULL for side-band. */
static inline struct chunk *record_chunk(const struct record *record)
{
	return record->kind == RECORD_TRACE ? record->chunk : NULL;
}

/* A copy with references of its own. */
struct record record_get(const struct record *record);
/* Leaves it all zeros, which may be put again. */
void record_put(struct record *record);
/* The memory that it occupies, with its chunk, file or batch. */
size_t record_footprint(const struct record *record);

static inline void cleanup_record_put(struct record *record)
{
	record_put(record);
}

/* The record is lent. */
typedef void (*record_handler)(void *context, const struct record *record);

/* Starts as zeros. */
struct record_list {
	struct record *records;
	size_t count;
};

/* A record_handler, which takes references of its own. */
void record_list_add(void *list, const struct record *record);
void record_list_clear(struct record_list *list);

#endif
