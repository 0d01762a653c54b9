/* SPDX-License-Identifier: MIT */
/* The [watch] sections at work, on the decoding thread. */
#ifndef CSMON_SERVICE_WATCHES_H
#define CSMON_SERVICE_WATCHES_H

#include "pipeline/pipeline.h"
#include "analysis/watch/thread-watch.h"
#include "service/config.h"

struct slow_call {
	char rule[RULE_NAME_SIZE];
	struct watched_call call;
	uint64_t decoded_ns; /* all of its trace is in chunks that begin before this */
};

/* "update took 1.20s in thread 185 ...", for the caller to free. */
char *slow_call_text(const struct trigger_rule *rule, const struct watched_call *call);

/* What a watch has missed, and why. */
struct blind_spot {
	struct watch_sight sight; /* the watch's, at the last tick */
	unsigned int causes; /* a bit for each */
	unsigned int until_tick; /* its warning stays so long */
};

/* Starts as zeros, apart from the handler. */
struct watches {
	void (*on_slow)(struct watches *watches, struct slow_call *slow);
	struct watcher *watcher; /* NULL if there is no watch */

	/* private */
	const struct config *config;
	const struct trigger_rule *rules[WATCHER_MAX_WATCHES];
	struct thread_watcher *threads; /* NULL if no watch names a thread */
	const struct quality *quality; /* the pipeline's */
	struct totals older, newer; /* its totals, two ticks ago and one */
	struct blind_spot blind[WATCHER_MAX_WATCHES];
	unsigned int ticks;
	struct quality logged; /* the warnings that are in the log already */
};

/* Replaces them in @pipeline, which is not running, by those of @config, which is lent. */
void watches_configure(struct watches *watches, const struct config *config,
		       struct pipeline *pipeline);
void watches_clear(struct watches *watches);

/* Looks for what they name in the running processes; @only_command is as in struct session. */
void watches_look_up(struct watches *watches, bool only_command);
/* Once a second, while trace is being decoded. */
void watches_tick(struct watches *watches, bool only_command);
void watches_warn(const struct watches *watches, struct quality *quality);

#endif
