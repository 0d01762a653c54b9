/* SPDX-License-Identifier: MIT */
/* A view remembers, for one chunk, which regions a thread's addresses lead to. */
#ifndef CSMON_DECODE_VIEW_H
#define CSMON_DECODE_VIEW_H

#include "decode/cache.h"

#define VIEWS 64
#define VIEW_WINDOWS 64
#define VIEW_HINTS 256
#define HINT_SHIFT 14

/* A region at an address. */
struct window {
	uint64_t start;
	uint32_t size;
	bool transient; /* it holds only until the next timestamp */
	struct region *region;
};

struct view {
	uint8_t hints[VIEW_HINTS]; /* by address: the window that was last found there */
	struct window windows[VIEW_WINDOWS]; /* the first is always empty */
	unsigned int nr_windows;
	bool has_transient;
	bool has_python; /* python_follows() one of its windows */

	struct exec_context exec;
	bool waits; /* as for a64_waypoint() */
	uint64_t epoch;
};

/* The view for @exec, among @views[VIEWS].  It may evict another. */
struct view *view_for(struct view *views, const struct cache *cache,
		      const struct exec_context *exec, bool waits);

static inline bool window_holds(const struct window *window, uint64_t address)
{
	return address - window->start < window->size;
}

/* The window that most probably holds @address. */
static inline const struct window *view_guess(const struct view *view, uint64_t address)
{
	return &view->windows[view->hints[(address >> HINT_SHIFT) % VIEW_HINTS]];
}

/* NULL if none is known yet. */
const struct window *view_find(struct view *view, uint64_t address);
/* Adds the part of @mapping around @address.  It may evict all other windows. */
const struct window *view_add(struct view *view, struct cache *cache, const struct mapping *mapping,
			      uint64_t address, bool transient);
void view_forget_transient(struct view *view);

#endif
