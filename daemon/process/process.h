/* SPDX-License-Identifier: MIT */
/* What address spaces are made of, for this folder and for storing them in a snapshot. */
#ifndef CSMON_PROCESS_PROCESS_H
#define CSMON_PROCESS_PROCESS_H

#include <pthread.h>
#include <uthash.h>

#include "process/map-table.h"

/* The PIDs and names of a filter through which a process is chosen: see lineage.c. */
struct reasons {
	uint64_t pids, names;
	bool outsider; /* see addr_spaces_add_guest() */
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
	bool overgrown; /* it has been at the limit on mappings */
	bool has_code; /* it has had a mapping, which no kernel thread has */
	struct reasons reasons;
	struct thread *threads;
	struct map_table *maps;
	struct jit_code **jit; /* see jit/attach.h */
	size_t nr_jit;
	bool jit_is_copy;

	struct process *prev, *next;
	UT_hash_handle hh; /* those with a thread alive are in addr_spaces.alive */
};

struct addr_spaces {
	unsigned int refs;
	pthread_rwlock_t lock;
	struct process kernel, fixed;
	struct process *processes, *alive;
	struct thread *threads;
	struct map_table *tables;
	uint64_t next_table_id;
	size_t nr_threads, nr_regions;
	struct image *mixed; /* see map_table_merge(); NULL until it is needed */
	struct pin *pins;
	struct lineage *lineage; /* NULL unless a capture has set a filter */
	struct lifetime *lost_ranges; /* when side-band was lost */
	size_t nr_lost_ranges;
	int32_t focus_pid;
	bool has_jit;
};

static inline bool process_has_code(const struct process *process)
{
	return process->has_code;
}

/*
 * A copy of every region that @process has had, inherited ones too, oldest first.  The caller frees
 * it, and the images are lent.  Nothing may update the address spaces meanwhile.
 */
struct region *process_regions(const struct process *process, size_t *count);

/* A copy that later records do not change, with nothing marked as used. */
struct addr_spaces *addr_spaces_copy(struct addr_spaces *spaces);

/* About how much memory that takes.  Only for the thread that applies the records. */
static inline uint64_t addr_spaces_copy_size(const struct addr_spaces *spaces)
{
	return spaces->nr_regions * sizeof(struct map_entry) +
	       spaces->nr_threads *
		       (sizeof(struct thread) + sizeof(struct process) + sizeof(struct map_table));
}

/* The caller holds the lock. */
static inline bool sideband_lost_in(const struct addr_spaces *spaces, const struct lifetime *span)
{
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++) {
		if (lives_overlap(&spaces->lost_ranges[i], span))
			return true;
	}
	return false;
}

/* These build address spaces that are not yet shared, exactly as they were stored. */
struct process *addr_spaces_add_process(struct addr_spaces *spaces, int32_t pid, uint64_t born_ns);
/* @comm is already printable. */
int addr_spaces_add_thread(struct addr_spaces *spaces, struct process *process, int32_t tid,
			   const struct lifetime *life, const char *comm);
int addr_spaces_add_region(struct addr_spaces *spaces, struct process *process,
			   const struct region *region);
/* A table of no process, for others to inherit from. */
struct map_table *addr_spaces_add_table(struct addr_spaces *spaces);
int addr_spaces_add_entry(struct addr_spaces *spaces, struct map_table *table,
			  const struct region *region, const struct fork_range *forks);

/* For addr_spaces_put(). */
void pins_free(struct pin *pins);

/* The living process with this number, or NULL.  Only for the thread that applies the records. */
struct process *addr_spaces_process(struct addr_spaces *spaces, int32_t pid);

#endif
