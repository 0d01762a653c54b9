/* SPDX-License-Identifier: MIT */
/* What address spaces are made of, for this folder and for storing them in a snapshot. */
#ifndef CSMON_PROCESS_PROCESS_H
#define CSMON_PROCESS_PROCESS_H

#include <pthread.h>
#include <uthash.h>

#include "process/addr-space.h"

/* Both ends count as inside; @until_ns is TIME_NEVER until the end is known. */
struct lifetime {
	uint64_t from_ns, until_ns;
};

struct region {
	struct mapping mapping;
	struct lifetime life;
	unsigned int memory, security_states; /* in fixed memory only */
	bool used; /* addr_spaces_find() has returned it */
};

struct thread {
	int32_t tid;
	struct lifetime life;
	char comm[COMM_SIZE];
	struct process *process;

	struct thread *prev, *next; /* of the process, oldest first */
	struct thread *older; /* the previous user of this number */
	UT_hash_handle hh; /* the latest user of each number is in addr_spaces.threads */
};

struct process {
	int32_t pid;
	uint64_t born_ns;
	size_t nr_alive;
	char comm[COMM_SIZE];
	bool used; /* the trace has named one of its threads */
	bool overgrown; /* it passed the limit on mappings, and is not followed until it execs */
	struct thread *threads;
	/*
	 * Oldest first.  Linux reports no unmapping, so a region ends only with its process, or when
	 * a later one hides all of it.  Where two overlap, the later one counts from its own start.
	 */
	struct region *regions;
	size_t nr_regions;

	struct process *prev, *next;
	UT_hash_handle hh; /* those with a thread alive are in addr_spaces.alive */
};

struct addr_spaces {
	unsigned int refs;
	pthread_rwlock_t lock;
	struct process kernel, fixed;
	struct process *processes, *alive;
	struct thread *threads;
	size_t nr_threads, nr_regions;
	struct lifetime *lost_ranges; /* when side-band was lost */
	size_t nr_lost_ranges;
	int32_t focus_pid;
};

static inline bool same_code(const struct mapping *a, const struct mapping *b)
{
	return a->image == b->image && a->start - a->offset == b->start - b->offset;
}

/*
 * A copy of every region that @process has had, inherited ones too, oldest first.  The caller frees
 * it, and the images are lent.  Nothing may update the address spaces meanwhile.
 */
struct region *process_regions(const struct process *process, size_t *count);

/* A copy that later records do not change, with nothing marked as used. */
struct addr_spaces *addr_spaces_copy(struct addr_spaces *spaces);

/* These build address spaces that are not yet shared, exactly as they were stored. */
struct process *addr_spaces_add_process(struct addr_spaces *spaces, int32_t pid, uint64_t born_ns);
/* @comm is already printable. */
int addr_spaces_add_thread(struct addr_spaces *spaces, struct process *process, int32_t tid,
			   const struct lifetime *life, const char *comm);
int addr_spaces_add_region(struct addr_spaces *spaces, struct process *process,
			   const struct region *region);

/* The living process with this number, or NULL.  Only for the thread that applies the records. */
struct process *addr_spaces_process(struct addr_spaces *spaces, int32_t pid);

#endif
