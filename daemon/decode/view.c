// SPDX-License-Identifier: MIT
#include "decode/view.h"

static void empty(struct view *view)
{
	memset(view->hints, 0, sizeof(view->hints));
	view->nr_windows = 1;
	view->has_transient = view->has_python = false;
}

static bool same_context(const struct exec_context *a, const struct exec_context *b)
{
	return a->tid == b->tid && a->security_state == b->security_state &&
	       a->memory == b->memory && a->from_ns == b->from_ns && a->until_ns == b->until_ns;
}

struct view *view_for(struct view *views, const struct cache *cache,
		      const struct exec_context *exec, bool waits)
{
	struct view *view =
		&views[((uint32_t)exec->tid + 7 * exec->security_state + exec->memory) % VIEWS];

	if (view->epoch != cache->epoch || view->waits != waits ||
	    !same_context(&view->exec, exec)) {
		view->exec = *exec;
		view->waits = waits;
		view->epoch = cache->epoch;
		empty(view);
	}
	return view;
}

static const struct window *hint(struct view *view, uint64_t address, unsigned int window)
{
	view->hints[(address >> HINT_SHIFT) % VIEW_HINTS] = window;
	return &view->windows[window];
}

const struct window *view_find(struct view *view, uint64_t address)
{
	for (unsigned int i = 1; i < view->nr_windows; i++)
		if (window_holds(&view->windows[i], address))
			return hint(view, address, i);
	return NULL;
}

const struct window *view_add(struct view *view, struct cache *cache, const struct mapping *mapping,
			      uint64_t address, bool transient)
{
	/* Where a mapping starts within a word, that part is kept apart: A64 offsets are aligned. */
	uint64_t skew = -mapping->start % 4, into = address - mapping->start;
	uint64_t from = into < skew ? 0 : into - (into - skew) % REGION_SIZE_MAX;
	uint32_t size = MIN(mapping->end - mapping->start - from,
			    into < skew ? skew : REGION_SIZE_MAX);

	if (view->nr_windows == VIEW_WINDOWS)
		empty(view);
	view->windows[view->nr_windows] = (struct window){
		.start = mapping->start + from,
		.size = size,
		.transient = transient,
		.region = cache_region(cache, mapping->image, mapping->group,
				       mapping->offset + from, size, view->waits),
	};
	view->has_transient |= transient;
	view->has_python |= mapping->group >= GROUP_TRAMPOLINES;
	return hint(view, address, view->nr_windows++);
}

void view_forget_transient(struct view *view)
{
	for (unsigned int i = 1; i < view->nr_windows; i++)
		if (view->windows[i].transient)
			view->windows[i].size = 0;
	while (view->nr_windows > 1 && !view->windows[view->nr_windows - 1].size)
		view->nr_windows--;
	view->has_transient = false;
}
