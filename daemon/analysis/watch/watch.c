// SPDX-License-Identifier: MIT
#include "analysis/watch/watch.h"

#include <assert.h>
#include <string.h>

#include "util/log.h"
#include "util/text.h"
#include "process/lineage.h"
#include "process/resolve.h"
#include "analysis/watch/watch-calls.h"
#include "analysis/watch/watch-probes.h"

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

static double share_left(double missed, double all)
{
	return missed > 0 ? 1 - missed / MAX(all, missed) : 1;
}

double watch_share_seen_since(const struct watch *watch, const struct watch_sight *before)
{
	const struct watch_sight *now = &watch->sight;
	double unseen = now->unseen - before->unseen;
	double estimated = share_left(unseen, now->seen - before->seen + unseen);
	double by_time = share_left((double)(now->lost_ns - before->lost_ns),
				    (double)(now->ran_ns - before->ran_ns));
	double by_bytes = share_left((double)(now->missed_bytes - before->missed_bytes),
				     (double)(now->bytes - before->bytes));

	return MIN(estimated, MIN(by_time, by_bytes));
}

double watch_share_seen(const struct watch *watch)
{
	return watch_share_seen_since(watch, &(struct watch_sight){ 0 });
}

bool watch_selects(const struct watch *watch, const struct thread_info *thread)
{
	return !watch->options.thread && !thread->outsider &&
	       task_matches(&watch->options.tasks, thread);
}

char *watch_subject(const struct watch_options *options)
{
	if (!options->from)
		return xstrdup(options->function ?: options->thread);
	return xasprintf("%s to %s", options->from, options->to ?: "the next");
}

const char *watch_unit(const struct watch_options *options)
{
	if (options->from)
		return "interval";
	return options->thread ? "cycle" : "call";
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
		free((char *)watch->options.from);
		free((char *)watch->options.to);
		probe_names_free(watch->probes);
		free(watch->why_unknown);
		free(watch->left_out);
		watch_names_free(watch->names);
		free(watch);
	}
	if (watcher) {
		probe_timer_free(watcher->probe_timer);
		watcher_clear_calls(watcher);
	}
	free(watcher);
}

static void add_probes(struct watcher *watcher, struct watch *watch)
{
	struct watch_options *options = &watch->options;
	bool cyclic = !options->to || !strcmp(options->to, options->from);

	options->from = text_printable(options->from);
	options->to = cyclic ? NULL : text_printable(options->to);
	watch->probes = probe_names_new(options->from, options->to);
	if (!watcher->probe_timer)
		watcher->probe_timer = probe_timer_new(watcher);
}

struct watch *watcher_add(struct watcher *watcher, const struct watch_options *options)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));
	CLEANUP(free) char *subject = watch_subject(options);

	assert(watcher->count < WATCHER_MAX_WATCHES);
	watch->options = *options;
	watch->options.name = text_printable(options->name ?: subject);
	if (options->function) {
		watch->options.function = text_printable(options->function);
		watch->names = watch_names_new(options->function);
	} else if (options->from) {
		add_probes(watcher, watch);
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
		struct image *image = regions[i].mapping.image;

		if (regions[i].life.until_ns != TIME_NEVER)
			continue;
		if (watch->names)
			watch->found |= watch_names_search(watch->names, image, NULL, NULL);
		else if (probe_names_search(watch->probes, image))
			watch->found = probe_names_found(watch->probes);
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
		if (!watch->found && watch->names && process_program(p))
			watch_names_add_program(watch->names, process_program(p));
		searched = true;
	}
	if (searched && kernel && !watch->found)
		search_process(watch, &spaces->kernel);
	if (!searched || watch->found || (watch->names && watch_names_await_python(watch->names)))
		return;
	if (watch->probes) {
		watch->why_unknown = probe_names_why_unknown(watch->probes);
		return;
	}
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

		if (watch->options.thread || (!search && !(filtered && selective)))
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

/* NULL if the reason is one that a function's watch could have too. */
static const char *why_probes_untimed(const struct watch *watch)
{
	if (!watch->found)
		return "no traced code has a probe of this name; `csmonctl report` lists those "
		       "that were hit";
	if (!watch->calls && probe_names_guarded(watch->probes))
		return "the probe has a semaphore, which csmon does not set, so the program may "
		       "skip it; build without _SDT_HAS_SEMAPHORES, or use it unconditionally";
	if (!watch->calls)
		return watch->options.to ? "the first probe was not hit" :
					   "no thread hit the probe twice";
	if (watch->unpaired && !watch->clockless)
		return "no thread that hit the first probe went on to the second; both must be in "
		       "one thread";
	return NULL;
}

const char *watch_why_untimed(const struct watch *watch)
{
	if (watch->latency.count)
		return NULL;
	if (watch->probes && why_probes_untimed(watch))
		return why_probes_untimed(watch);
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
