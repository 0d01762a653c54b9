/* SPDX-License-Identifier: MIT */
/*
 * Address spaces over time: which code was at this address, in this thread, at this moment.
 *
 * They are an index of the side-band records.  One thread may update them while others look things up.
 */
#ifndef CSMON_PROCESS_ADDR_SPACE_H
#define CSMON_PROCESS_ADDR_SPACE_H

#include "trace/record.h"
#include "symbols/image.h"

/*
 * A core's security state and exception level, as a mask: the `space` of an Arm snapshot's memory
 * dump.
 */
enum security_state {
	SECURITY_EL1_SECURE = 1 << 0, /* EL0 counts as EL1 */
	SECURITY_EL1 = 1 << 1,
	SECURITY_EL2 = 1 << 2,
	SECURITY_EL3 = 1 << 3,
	SECURITY_EL2_SECURE = 1 << 4,
	SECURITY_EL1_REALM = 1 << 5,
	SECURITY_EL2_REALM = 1 << 6,
	SECURITY_ROOT = 1 << 7,
	SECURITY_ANY = 0xff
};

/* What a decoder knows of the code that it is following. */
struct exec_context {
	unsigned int memory; /* the stream's; if set, @tid and the times do not matter */
	unsigned int security_state; /* enum security_state */
	int32_t tid; /* or TID_UNKNOWN */
	uint64_t from_ns, until_ns; /* it ran within this span; 0 and TIME_NEVER if unknown */
	/* Unless 0, a closer span that holds only against times that the thread itself has read. */
	uint64_t own_from_ns, own_until_ns;
};

struct mapping {
	uint64_t start, end; /* addresses; @end is the first one outside */
	uint64_t offset; /* of @start in the image */
	struct image *image;
	/* Code is counted apart for each group: 0, or the pid given to addr_spaces_set_focus(). */
	int32_t group;
	bool python; /* from a lookup: its process has CPython's trampolines */
	bool unverified; /* from a lookup: JIT code that may have been changed, and changed back */
	int32_t tid; /* if not 0, this thread of the process made it, in a system call; not from a lookup */
};

enum lookup {
	LOOKUP_FOUND, /* though the image may be an absent one */
	LOOKUP_UNMAPPED,
	LOOKUP_AMBIGUOUS, /* different code was there within the span: narrow it, or give up */
};

struct thread_info {
	int32_t pid, tid; /* @pid is TID_UNKNOWN for an unknown thread */
	uint64_t born_ns, process_born_ns; /* distinguish the users of a reused ID */
	char comm[COMM_SIZE]; /* printable */
	char process_comm[COMM_SIZE]; /* that of the process's main thread */
	bool chosen; /* by the PIDs or names of the capture's filter, or it has none: see lineage.h */
	bool outsider; /* it is traced only as a guest */
};

struct addr_spaces;

struct addr_spaces *addr_spaces_new(void);
struct addr_spaces *addr_spaces_get(struct addr_spaces *spaces);
void addr_spaces_put(struct addr_spaces *spaces);
DEFINE_CLEANUP(struct addr_spaces *, addr_spaces_put)

/*
 * When found, the caller owns a reference to @mapping->image, and the answer holds for every
 * address in @mapping throughout the time span of @exec.
 */
enum lookup addr_spaces_find(struct addr_spaces *spaces, const struct exec_context *exec,
			     uint64_t address, struct mapping *mapping);
/*
 * The same for a decoder, whose trace has entered @address.  Only this gives a patched image in place
 * of its file's, and has JIT code read from a running process, for which it may block.
 */
enum lookup addr_spaces_enter(struct addr_spaces *spaces, const struct exec_context *exec,
			      uint64_t address, struct mapping *mapping);
/* The code at @address did not fit the trace.  If it is JIT code, later lookups will not give it. */
void addr_spaces_distrust(struct addr_spaces *spaces, const struct exec_context *exec,
			  uint64_t address);
/* Whether side-band was lost in the span of @exec, so that no process's code is known. */
bool addr_spaces_lost_during(struct addr_spaces *spaces, const struct exec_context *exec);
/* Whether any process has had memory in which it can make code. */
bool addr_spaces_have_jit(const struct addr_spaces *spaces);
/* Whether the process of the thread that had @tid at @time_ns has CPython's trampolines. */
bool addr_spaces_runs_python(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns);
/* Whether they hold kernel code, which is for root alone. */
bool addr_spaces_have_kernel(struct addr_spaces *spaces);

/* The thread that had @tid at @time_ns, or nearest to that time. */
void addr_spaces_thread(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns,
			struct thread_info *info);
/* The same, but its process does not count as used, so that a snapshot may leave it out. */
void addr_spaces_peek_thread(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns,
			     struct thread_info *info);
/*
 * Calls @visit for the latest user of each thread ID, with the time of its exit or TIME_NEVER.  With
 * a @pid, only for the threads of that living process.  @visit must not use @spaces.
 */
void addr_spaces_each_thread(struct addr_spaces *spaces, int32_t pid,
			     void (*visit)(void *context, const struct thread_info *thread,
					   uint64_t exit_ns),
			     void *context);
/*
 * Calls @visit for each mapping that a living process has now.  Without @each_process, one that
 * forks share may come only once, with one of their PIDs.  @visit must not use @spaces.
 */
void addr_spaces_each_live(struct addr_spaces *spaces, bool each_process,
			   void (*visit)(void *context, int32_t pid, const struct mapping *mapping),
			   void *context);

/*
 * Updates, in order of time.  A time of 0 means "since before the trace".  Those that return a
 * value fail with -E2BIG past a limit in util/limits.h.  The address spaces take their own image
 * references.
 */
/* Applies a side-band record.  For RECORD_MMAP, the caller has found the @mapping and its image. */
int addr_spaces_apply(struct addr_spaces *spaces, const struct record *record,
		      const struct mapping *mapping);
/* A new thread, or when @pid differs from @parent_pid a process with its parent's mappings. */
int addr_spaces_fork(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid, int32_t tid,
		     int32_t parent_pid, int32_t parent_tid);
/* A thread's new, printable name.  With @exec its process loses every mapping. */
int addr_spaces_comm(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid, int32_t tid,
		     const char *comm, bool exec);
void addr_spaces_exit(struct addr_spaces *spaces, uint64_t time_ns, int32_t tid);
/* Replaces whatever @pid, which may be PID_KERNEL, had at those addresses. */
int addr_spaces_map(struct addr_spaces *spaces, uint64_t time_ns, int32_t pid,
		    const struct mapping *mapping);
/*
 * Lays @mapping over what @pid had there, from @from_ns to @until_ns only.  That may be long past, and
 * the process may have ended: -ESRCH if none had that number then.  Its children do not inherit it.
 */
int addr_spaces_map_during(struct addr_spaces *spaces, uint64_t from_ns, uint64_t until_ns,
			   int32_t pid, const struct mapping *mapping);
/*
 * Adds to a core's fixed @memory, from 1.  Cores see each other's memory where their own has
 * nothing; otherwise the earliest of those that overlap is used.
 */
#define MEMORY_OF_ALL INT32_MAX /* each core takes it for its own */
int addr_spaces_map_fixed(struct addr_spaces *spaces, unsigned int memory,
			  unsigned int security_states, const struct mapping *mapping);
/* Side-band between these times was lost: every process ends, and the caller adds each again. */
void addr_spaces_invalidate(struct addr_spaces *spaces, uint64_t from_ns, uint64_t until_ns);

/* Drops the threads and mappings that ended before @time_ns. */
void addr_spaces_forget(struct addr_spaces *spaces, uint64_t time_ns);
/*
 * Has addr_spaces_forget() keep what the users of @tid need in this span, in place of the last span
 * given.  An @until_ns of 0 ends that.  Any thread may call it.
 */
void addr_spaces_pin(struct addr_spaces *spaces, int32_t tid, uint64_t from_ns, uint64_t until_ns);
/* From now on, gives @pid's mappings a group of their own; 0 for none. */
void addr_spaces_set_focus(struct addr_spaces *spaces, int32_t pid);

#endif
