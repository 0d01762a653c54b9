/* SPDX-License-Identifier: MIT */
/* The allocator's settings. */
#ifndef CSMON_UTIL_HEAP_H
#define CSMON_UTIL_HEAP_H

/* Keeps some freed memory: faulting in fresh pages for each chunk would cost more than copying it. */
void heap_setup(void);
/* What any thread frees between these two goes back to the kernel.  Threads may overlap in that. */
void heap_begin_trimming(void);
void heap_end_trimming(void);
/* For the service.  khugepaged would otherwise fill in what has been given back. */
void heap_avoid_huge_pages(void);
/*
 * For a command that decodes one input and exits.  Has the main thread's next allocations made in
 * huge pages, where the kernel offers them.  That saves most page faults and TLB misses, and costs up
 * to one such page of memory.
 */
void heap_use_huge_pages(void);

#endif
