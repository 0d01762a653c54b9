// SPDX-License-Identifier: MIT
#include "decode/execs.h"

#include <string.h>

static int position_order(const void *a, const void *b)
{
	return COMPARE(((const struct exec_mark *)a)->position,
		       ((const struct exec_mark *)b)->position);
}

static int thread_order(const void *a, const void *b)
{
	const struct exec_mark *x = a, *y = b;

	return COMPARE(x->tid, y->tid) ?: position_order(a, b) ?: COMPARE(x->time_ns, y->time_ns);
}

void exec_marks_add(struct exec_marks *marks, const struct exec_mark *mark)
{
	*APPEND(marks->by_position, marks->count) = *mark;
}

void exec_marks_sort(struct exec_marks *marks)
{
	if (!marks->count)
		return;
	qsort(marks->by_position, marks->count, sizeof(struct exec_mark), position_order);
	marks->by_thread = xrealloc(marks->by_thread, marks->count, sizeof(struct exec_mark));
	memcpy(marks->by_thread, marks->by_position, marks->count * sizeof(struct exec_mark));
	qsort(marks->by_thread, marks->count, sizeof(struct exec_mark), thread_order);
}

void exec_marks_clear(struct exec_marks *marks)
{
	free(marks->by_position);
	free(marks->by_thread);
	*marks = (struct exec_marks){ 0 };
}

/* The index of the first mark that @order puts after @key. */
static size_t first_after(const struct exec_mark *marks, size_t count, const struct exec_mark *key,
			  int (*order)(const void *, const void *))
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (order(&marks[middle], key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t exec_marks_next(const struct exec_marks *marks, uint64_t position)
{
	size_t next = first_after(marks->by_position, marks->count, &(struct exec_mark){ position },
				  position_order);

	return next < marks->count ? marks->by_position[next].position : UINT64_MAX;
}

void exec_marks_narrow(const struct exec_marks *marks, uint64_t position, struct exec_context *exec)
{
	const struct exec_mark key = { position, TIME_NEVER, exec->tid }, *all = marks->by_thread;
	size_t next = first_after(all, marks->count, &key, thread_order);

	if (next && all[next - 1].tid == exec->tid)
		exec->from_ns = MAX(exec->from_ns, all[next - 1].time_ns + 1);
	if (next < marks->count && all[next].tid == exec->tid)
		exec->until_ns = MIN(exec->until_ns, all[next].time_ns - 1);
}
