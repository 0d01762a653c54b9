// SPDX-License-Identifier: MIT
#include "util/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "util/util.h"

#define HUGE_PAGE (2 * MIB)
#define RESERVE (128 * MIB) /* of address space */
#define DEFAULT_MMAP_MAX 65536
#define KEPT (32 * MIB)
#define KEPT_WHILE_TRIMMING MIB

void heap_setup(void)
{
	mallopt(M_MMAP_THRESHOLD, 16 * MIB);
	mallopt(M_TRIM_THRESHOLD, KEPT);
}

/* malloc_trim() leaves the end of every thread's heap but the first.  Only free() shrinks those. */
static void add_trimmers(int change)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int count;

	pthread_mutex_lock(&lock);
	count += change;
	mallopt(M_TRIM_THRESHOLD, count ? KEPT_WHILE_TRIMMING : KEPT);
	pthread_mutex_unlock(&lock);
}

void heap_begin_trimming(void)
{
	add_trimmers(1);
}

void heap_end_trimming(void)
{
	malloc_trim(0);
	add_trimmers(-1);
}

void heap_avoid_huge_pages(void)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

void heap_use_huge_pages(void)
{
	char *volatile block;
	char *start;

	/* The block's header goes just before a boundary: written after it, it would take a small page. */
	sbrk((intptr_t)(-((uintptr_t)sbrk(0) + KIB) % HUGE_PAGE));
	start = (char *)sbrk(0) + KIB;
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, 2 * RESERVE);
	block = malloc(RESERVE);
	if ((char *)sbrk(0) > start)
		madvise(start, (char *)sbrk(0) - start, MADV_HUGEPAGE);
	free(block);
	mallopt(M_MMAP_MAX, DEFAULT_MMAP_MAX);
}
