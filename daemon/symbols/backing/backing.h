/* SPDX-License-Identifier: MIT */
/*
 * The backing of an image of running code: its file, and a sparse copy of some pages in memory.
 *
 * The file counts only while it has its first contents.  Any change of its ctime has it compared
 * with the copy, since an mtime can be set and `touch` changes no byte.  It can also be closed, and
 * is then opened again by its path whenever the copy does not do.
 */
#ifndef CSMON_SYMBOLS_BACKING_BACKING_H
#define CSMON_SYMBOLS_BACKING_BACKING_H

#include <pthread.h>
#include <sys/stat.h>

#include "util/ranges.h"
#include "symbols/image.h"

/* A file's times come from a clock that advances with each tick, of at most this length. */
#define FILE_TICK_NS (10 * NSEC_PER_MSEC)

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

enum file_state { FILE_OPEN, FILE_CLOSED, FILE_OVERWRITTEN };

struct backing {
	/* Any thread may read these, through LOAD(). */
	enum file_state state;
	uint64_t copied; /* bytes */
	uint64_t intact_ns; /* the file was last seen unchanged */
	uint64_t changed_ns; /* FILE_OVERWRITTEN: about when that happened */
	uint64_t read_ns; /* something that is not in the copy was last read */
	/* For whoever looks after the image to write. */
	bool complete; /* the copy has all that is ever needed */
	bool replaced; /* FILE_OVERWRITTEN, and living processes have been given other code */
	bool written; /* a write to the file has been reported, so its build ID proves nothing */
	uint64_t mapped_ns; /* a living process was last seen to map the image */

	ino_t inode;

	/* private */
	pthread_rwlock_t lock; /* held for writing while the state changes or the copy shrinks */
	int copy; /* or -1 */
	uint8_t *pages; /* a bit for each that the copy holds */
	struct stat st;
	uint64_t stamp; /* a hash of @st */
	bool racy; /* its ctime was so recent that another change may have left it as it is */
	char *path; /* FILE_CLOSED */
};

/* For the creator of an image from a file, before sharing it.  Fills in @st. */
struct backing *backing_attach(struct image *image, struct stat *st);
/* NULL if it has none. */
struct backing *image_backing(const struct image *image);
/* Whether @time, one of a file's, lies between @since_ns and now. */
bool file_time_is_since(const struct timespec *time, uint64_t since_ns);

/* These two never wait.  Whether the file is open, and certainly unchanged.  Fills in @st. */
bool backing_is_current(const struct image *image, struct stat *st);
/* Whether @fd is the unchanged file of a closed image.  If so, the image has a duplicate of it. */
bool backing_reattach(struct image *image, int fd);

/* As inotify_add_watch(), for the open file. */
int backing_watch(const struct image *image, int inotify, uint32_t mask);
/* Notices a change.  False unless the file is open and unchanged; else it fills in @st. */
bool backing_check(struct image *image, struct stat *st);

/* Only one thread at a time may call the rest. */

/* Adds these bytes, in whole pages, to the copy.  False if it cannot. */
bool backing_copy(struct image *image, uint64_t start, uint64_t end);
/* Adds to @to those pages of @from that the copy lacks; with @cached, only if in the page cache. */
void backing_missing(struct image *image, const struct ranges *from, bool cached,
		     struct ranges *to);
/* The ID of the mount through which the file is open; -1 if unknown. */
int backing_mount(const struct image *image);
/* These two do nothing while the image is being read, and return whether they did it. */
bool backing_close(struct image *image);
/* It keeps the copy unless the file is there to be read in its place. */
bool backing_drop_copy(struct image *image);

#endif
