// SPDX-License-Identifier: MIT
#include "service/watches.h"

#include <string.h>

#include "util/log.h"
#include "output/watch-json.h"

/* Seconds after which a watched function that the trace has not shown may be a misspelled one. */
#define LOOK_UP_TICKS 5
/* A watch warns if it has seen less than this share in all, or in any second of the last minute. */
#define ENOUGH_SEEN 0.99
#define WARNING_TICKS 60
/* Reading DWARF holds up decoding, so the service reads little, and `watch` waits until its end. */
#define SERVICE_DEBUG_SIZE (4 * MIB)
#define COMMAND_DEBUG_SIZE (512 * MIB)

enum cause { CAUSE_SKIPPED, CAUSE_OVERRUN, CAUSE_GAPS, CAUSE_STROBED, CAUSES };

static const char *const cause_texts[CAUSES] = {
	[CAUSE_SKIPPED] = "decoding could not keep up, so raise decode.budget or trace less",
	[CAUSE_OVERRUN] = "trace came faster than it was read, so raise capture.ring or trace less",
	[CAUSE_GAPS] = "the trace has gaps, which `csmonctl stats` lists and `doctor` may explain",
	[CAUSE_STROBED] = "its threads were strobed, so raise capture.max_rate or trace less",
};

char *slow_call_text(const struct trigger_rule *rule, const struct watched_call *call)
{
	const struct watch_options options = rule_watch_options(rule);
	CLEANUP(free) char *subject = watch_subject(&options);

	return xasprintf("%s%s %s %s%s", *rule->thread ? "a cycle of " : "", subject,
			 call->unfinished ? "has taken" : "took", watch_call_text(call).s,
			 call->unfinished ? ", and has not ended" : "");
}

static void on_slow(void *context, const struct watch *watch, const struct watched_call *call)
{
	struct watches *watches = context;
	struct slow_call slow = { .call = *call };

	memcpy(slow.rule, watches->rules[watch->index]->name, sizeof(slow.rule));
	watches->on_slow(watches, &slow);
}

static void add_watch(struct watches *watches, const struct trigger_rule *rule)
{
	struct watch_options options = rule_watch_options(rule);
	struct watch *watch;

	options.on_slow = on_slow;
	options.context = watches;
	watch = watcher_add(watches->watcher, &options);
	watches->rules[watch->index] = rule;
	watches->watcher->max_debug_size = options.name ? SERVICE_DEBUG_SIZE : COMMAND_DEBUG_SIZE;
	if (options.thread)
		thread_watcher_add(watches->threads, watch, rule->thread);
}

void watches_configure(struct watches *watches, const struct config *config,
		       struct pipeline *pipeline)
{
	if (watches->watcher)
		pipeline_remove(pipeline, &watches->watcher->analysis);
	if (watches->threads)
		pipeline_remove(pipeline, thread_watcher_analysis(watches->threads));
	watches_clear(watches);
	watches->config = config;
	watches->quality = pipeline_quality(pipeline);
	watches->older = watches->newer = watches->quality->totals;
	if (!config_has_rule(config, false))
		return;

	watches->watcher = watcher_new();
	if (config_watches_functions(config))
		pipeline_add(pipeline, &watches->watcher->analysis);
	if (config_watches_threads(config)) {
		watches->threads = thread_watcher_new();
		pipeline_add(pipeline, thread_watcher_analysis(watches->threads));
	}
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (!config->rules[i].crash)
			add_watch(watches, &config->rules[i]);
	}
}

void watches_clear(struct watches *watches)
{
	thread_watcher_free(watches->threads);
	watcher_free(watches->watcher);
	quality_clear(&watches->logged);
	*watches = (struct watches){ watches->on_slow };
}

void watches_look_up(struct watches *watches, bool only_command)
{
	struct task_selector traced;

	if (!watches->watcher)
		return;
	settings_selector(&watches->config->capture, &traced);
	if (config_watches_functions(watches->config))
		watcher_look_up(watches->watcher, !selector_is_empty(&traced),
				watches->config->capture.levels != LEVELS_USER, only_command);
	if (watches->threads)
		thread_watcher_look_up(watches->threads, &traced, only_command);
}

static void warn_of_unknown(const struct watch *watch, struct quality *quality)
{
	CLEANUP(free)
	char *nearest = watch->names ? watch_names_why_unknown(watch->names, true) : NULL;
	CLEANUP(free)
	char *unknown_probe = watch->probes ? probe_names_why_unknown(watch->probes) : NULL;

	if (watch->why_unknown)
		quality_warn(quality, "watch %s: %s", watch->options.name, watch->why_unknown);
	else if (watch->options.function && !watch->left_out)
		quality_warn(
			quality,
			"watch %s: so far no traced code has a function %s; its program may "
			"not have run or been traced, or it is inlined, stripped or misspelled%s",
			watch->options.name, watch->options.function, nearest);
	else if (unknown_probe && !watch->left_out)
		quality_warn(quality, "watch %s: in the code that has been traced so far, %s",
			     watch->options.name, unknown_probe);
}

/* A watch may learn of a loss a little after the totals do. */
static unsigned int recent_causes(const struct watches *watches, const struct watch *watch)
{
	struct totals lost = watches->quality->totals;
	uint64_t overruns, gaps = 0;

	totals_add(&lost, &watches->older, -1);
	for (size_t i = 0; i < GAP_CAUSES; i++)
		gaps += lost.gaps[i];
	overruns = lost.gaps[GAP_WRAP] + lost.gaps[GAP_RING_FULL];
	return !!lost.unsearched << CAUSE_SKIPPED |
	       (overruns || lost.bytes.dropped) << CAUSE_OVERRUN |
	       (gaps > overruns + lost.lossless_gaps) << CAUSE_GAPS |
	       (lost.strobed && watch->strobed) << CAUSE_STROBED;
}

/* Brings @spot up to date with what @watch has missed since the last tick. */
static struct blind_spot blind_spot_now(const struct watches *watches, const struct watch *watch)
{
	struct blind_spot spot = watches->blind[watch->index];
	double share = watch_share_seen_since(watch, &spot.sight);

	if (share < ENOUGH_SEEN)
		spot.until_tick = watches->ticks + WARNING_TICKS;
	if (share < 1)
		spot.causes |= recent_causes(watches, watch);
	spot.sight = watch->sight;
	return spot;
}

static void warn_of_unseen(const struct watches *watches, const struct watch *watch,
			   struct quality *quality)
{
	const struct blind_spot spot = blind_spot_now(watches, watch);
	const char *name = watch->options.name;

	if (watch_share_seen(watch) >= ENOUGH_SEEN && watches->ticks >= spot.until_tick)
		return;
	if (watch->options.thread) {
		/* With no records at all, thread_watcher_warn() says more. */
		if (watch->sight.seen)
			quality_warn(
				quality,
				"watch %s may have missed slow cycles: scheduling records came "
				"faster than they were read, so give csmon a less busy CPU, "
				"or pin the thread to a quiet one",
				name);
		return;
	}
	for (size_t i = 0; i < CAUSES; i++) {
		if (spot.causes & 1U << i)
			quality_warn(quality, "watch %s may have missed slow calls: %s", name,
				     cause_texts[i]);
	}
	if (!spot.causes)
		quality_warn(quality,
			     "watch %s may have missed slow calls: its threads also ran where they "
			     "were not traced, so check capture.cpus and the other filters",
			     name);
}

static void warn_of_probes(const struct watch *watch, bool settled, struct quality *quality)
{
	probe_names_warn(watch->probes, watch->options.name, quality);
	if (settled && !watch->calls && probe_names_guarded(watch->probes))
		quality_warn(quality, "watch %s: %s", watch->options.name,
			     watch_why_untimed(watch));
	if (watch->unpaired)
		quality_warn(
			quality,
			"watch %s does not time its unpaired hits: not every %s is followed by "
			"one %s in the same thread",
			watch->options.name, watch->options.from, watch->options.to);
}

static void warn_of_watch(const struct watches *watches, const struct watch *watch,
			  struct quality *quality)
{
	bool settled = watches->ticks >= LOOK_UP_TICKS;

	if (settled && !watch->found)
		warn_of_unknown(watch, quality);
	else if (settled && watch->options.thread && !watch->calls && !watch->sight.unseen)
		quality_warn(quality, "watch %s: so far %s", watch->options.name,
			     thread_watch_why_untimed(watch));
	if (watch->left_out)
		quality_warn(quality,
			     "watch %s sees no call in %s, because the filter leaves that process "
			     "out of the trace; add it to capture.comm, .pid or .cgroup",
			     watch->options.name, watch->left_out);
	if (watch->names && watch->found)
		watch_names_warn(watch->names, watch->options.name, quality);
	if (watch->probes && watch->found)
		warn_of_probes(watch, settled, quality);
	warn_of_unseen(watches, watch, quality);
	if (watch->guessed)
		quality_warn(quality,
			     "watch %s: several coroutines yielded at one place in its calls, and "
			     "were matched in that order, so a call's length may be another's",
			     watch->options.name);
}

void watches_warn(const struct watches *watches, struct quality *quality)
{
	for (size_t i = 0; watches->watcher && i < watches->watcher->count; i++)
		warn_of_watch(watches, watches->watcher->watches[i], quality);
	if (watches->threads)
		thread_watcher_warn(watches->threads, quality);
}

void watches_tick(struct watches *watches, bool only_command)
{
	size_t known = watches->logged.nr_warnings;

	if (!watches->watcher)
		return;
	for (size_t i = 0; i < watches->watcher->count; i++)
		watches->blind[i] = blind_spot_now(watches, watches->watcher->watches[i]);
	watches->older = watches->newer;
	watches->newer = watches->quality->totals;
	if (++watches->ticks % LOOK_UP_TICKS == 0)
		watches_look_up(watches, only_command);
	if (watches->watcher->max_debug_size == SERVICE_DEBUG_SIZE)
		watcher_check_inlining(watches->watcher);
	watches_warn(watches, &watches->logged);
	for (size_t i = known; i < watches->logged.nr_warnings; i++)
		log_warning("%s", watches->logged.warnings[i]);
}
