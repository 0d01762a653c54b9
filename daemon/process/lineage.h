/* SPDX-License-Identifier: MIT */
/*
 * Which processes a capture's filter chooses, with the children that they have started since.  A
 * source knows that only while it is open.  The address spaces see every fork in any case, so they
 * can tell the next source.
 */
#ifndef CSMON_PROCESS_LINEAGE_H
#define CSMON_PROCESS_LINEAGE_H

#include "process/match.h"

/*
 * From now on, @filter chooses.  A process stays chosen if the PID or name that chose its ancestor
 * is still in the filter, or comes back with the next call.  Returns whether there was a filter
 * before, if only an empty one.
 */
bool addr_spaces_follow(struct addr_spaces *spaces, const struct task_selector *filter);
/* Empty address spaces, in which what @old has chosen is chosen again once it is read from /proc. */
struct addr_spaces *addr_spaces_new_after(struct addr_spaces *old);
/* Whether a filter has named @pid and found it.  It may have ended since, and left children. */
bool addr_spaces_followed(struct addr_spaces *spaces, int32_t pid);

/*
 * Whether the filter chooses any thread of @process, which may have ended; true with no filter, and
 * false for csmon itself.  This looks in /proc.  Nothing may update @spaces meanwhile.
 */
bool process_is_chosen(const struct addr_spaces *spaces, const struct process *process);
/* The same, from any thread, for the one that had @tid at @time_ns. */
bool addr_spaces_chooses(struct addr_spaces *spaces, int32_t tid, uint64_t time_ns);
/* Unless the filter chooses the living process @pid, it and its later children are outsiders. */
void addr_spaces_add_guest(struct addr_spaces *spaces, int32_t pid);
/* Whether all of @process is chosen by its PID or through an ancestor, whatever its name. */
bool process_is_selected(const struct addr_spaces *spaces, const struct process *process);

/* For this folder, which holds the lock.  @lineage may be NULL. */
struct lineage *lineage_copy(const struct lineage *lineage);
void lineage_free(struct lineage *lineage);
/* Leaves the cgroup out of account.  @thread is NULL if it is unknown. */
bool lineage_chooses(const struct lineage *lineage, const struct thread *thread);
/* @thread is new.  It was started by @parent in the process @from; either is NULL if unknown. */
void lineage_add(struct lineage *lineage, struct thread *thread, const struct process *from,
		 const struct thread *parent);
/* Side-band was lost, and the @alive processes will be added again by @until_ns. */
void lineage_interrupt(struct lineage *lineage, const struct process *alive, uint64_t until_ns);

#endif
