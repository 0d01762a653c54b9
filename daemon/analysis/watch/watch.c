// SPDX-License-Identifier: MIT
#include "analysis/watch/watch.h"

#include <assert.h>
#include <string.h>

#include "util/log.h"
#include "util/text.h"
#include "process/lineage.h"
#include "process/resolve.h"
#include "analysis/watch/watch-calls.h"

void watch_add_call(struct watch *watch, const struct watched_call *call)
{
	uint64_t ns = call->end_ns - call->start_ns;

	watch->cut += call->cut && !call->unfinished && !call->continued;
	if (!call->start_ns || !call->end_ns) {
		watch->clockless += !call->cut;
		return;
	}
	if (!call->cut && !call->unfinished) {
		if (ns >= watch->latency.max_ns)
			watch->slowest = *call;
		histogram_add(&watch->latency, ns);
		watch->running_ns += call->running_ns;
	}
	if (watch->options.over_ns && ns > watch->options.over_ns) {
		watch->slow += !call->announced;
		if (watch->options.on_slow)
			watch->options.on_slow(watch->options.context, watch, call);
	}
}

double watch_share_seen(const struct watch *watch)
{
	double share = watch->unseen ? watch->seen / (watch->seen + watch->unseen) : 1;

	/* Trace that was lost cannot be counted, but the scheduler knows how long its threads ran. */
	if (watch->lost_ns)
		share = MIN(share, 1 - (double)watch->lost_ns /
						   (double)MAX(watch->ran_ns, watch->lost_ns));
	return share;
}

struct watcher *watcher_new(void)
{
	struct watcher *watcher = xcalloc(1, sizeof(*watcher));

	watcher_init_calls(watcher);
	return watcher;
}

void watcher_free(struct watcher *watcher)
{
	for (size_t i = 0; watcher && i < watcher->count; i++) {
		struct watch *watch = watcher->watches[i];

		free((char *)watch->options.name);
		free((char *)watch->options.function);
		free((char *)watch->options.thread);
		free(watch->why_unknown);
		free(watch->left_out);
		watch_names_free(watch->names);
		free(watch);
	}
	if (watcher)
		watcher_clear_calls(watcher);
	free(watcher);
}

struct watch *watcher_add(struct watcher *watcher, const struct watch_options *options)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	assert(watcher->count < WATCHER_MAX_WATCHES);
	watch->options = *options;
	watch->options.name = text_printable(options->name ?: options->function ?: options->thread);
	if (options->function) {
		watch->options.function = text_printable(options->function);
		watch->names = watch_names_new(options->function);
	} else {
		watch->options.thread = text_printable(options->thread);
	}
	watch->index = watcher->count;
	watcher->watches[watcher->count++] = watch;
	return watch;
}

static void search_process(struct watch *watch, const struct process *process)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);

	for (size_t i = 0; i < count; i++) {
		if (regions[i].life.until_ns == TIME_NEVER)
			watch->found |= watch_names_search(watch->names, regions[i].mapping.image,
							   NULL, NULL);
	}
}

static void look_up(struct watch *watch, const struct addr_spaces *spaces, bool kernel,
		    uint64_t max_debug_size)
{
	bool searched = false;

	for (const struct process *p = spaces->alive; p && !watch->found; p = p->hh.next) {
		if (!process_matches(&watch->options.tasks, p) || !process_is_chosen(spaces, p))
			continue;
		search_process(watch, p);
		if (!watch->found && process_program(p))
			watch_names_add_program(watch->names, process_program(p));
		searched = true;
	}
	if (searched && kernel && !watch->found)
		search_process(watch, &spaces->kernel);
	if (!searched || watch->found)
		return;
	watch_names_check_inlining(watch->names, max_debug_size);
	watch->why_unknown = watch_names_why_unknown(watch->names, false);
}

/* Processes that have ended count too, for as long as they are remembered. */
static void find_left_out(struct watch *watch, const struct addr_spaces *spaces)
{
	free(TAKE(watch->left_out));
	for (const struct process *p = spaces->processes; p && !watch->left_out; p = p->next) {
		if (process_has_code(p) && process_matches(&watch->options.tasks, p) &&
		    !process_is_chosen(spaces, p))
			watch->left_out = xstrdup(p->comm);
	}
}

void watcher_look_up(struct watcher *watcher, bool filtered, bool kernel, bool all_processes)
{
	CLEANUP(addr_spaces_put) struct addr_spaces *spaces = NULL;

	for (size_t i = 0; i < watcher->count; i++) {
		struct watch *watch = watcher->watches[i];
		bool selective = !selector_is_empty(&watch->options.tasks);
		bool search = !watch->found && !watch->why_unknown &&
			      (filtered || selective || all_processes);

		if (!watch->names || (!search && !(filtered && selective)))
			continue;
		/* The capture goes on changing the original. */
		spaces = spaces ?: addr_spaces_copy(watcher->analysis.spaces);
		if (search)
			look_up(watch, spaces, kernel, watcher->max_debug_size);
		if (filtered && selective)
			find_left_out(watch, spaces);
	}
}

void watcher_check_inlining(struct watcher *watcher)
{
	for (size_t i = 0; i < watcher->count; i++) {
		if (watcher->watches[i]->names)
			watch_names_check_inlining(watcher->watches[i]->names,
						   watcher->max_debug_size);
	}
}

const char *watch_why_untimed(const struct watch *watch)
{
	if (watch->latency.count)
		return NULL;
	if (!watch->found)
		return "no traced code has a function of this name; it may be inlined, stripped "
		       "or misspelled, and `csmonctl report` lists the names that ran";
	if (!watch->calls)
		return "the function was not called, or its callers have it inlined";
	if (watch->clockless)
		return "the trace has no usable clock: timestamps are off, or their counter does "
		       "not run; `csmonctl doctor` tests it";
	return "no call was seen whole: each was cut by a gap, or has yet to return; trace less, "
	       "or use swap = quiesced";
}
