/* SPDX-License-Identifier: MIT */
/* The service's configuration: its defaults, then the file, then each --set. */
#ifndef CSMON_SERVICE_CONFIG_H
#define CSMON_SERVICE_CONFIG_H

#include "analysis/watch/watch.h"
#include "capture/settings.h"

#define MAX_TRIGGERS WATCHER_MAX_WATCHES
#define RULE_NAME_SIZE 64
#define DEFAULT_LEAD_NS (100 * NSEC_PER_MSEC)

/* A [watch NAME] or [crash NAME] section. */
struct trigger_rule {
	bool crash;
	char name[RULE_NAME_SIZE]; /* "" for that of `csmonctl watch` */
	/* A watch has one of these three, and the others are "". */
	char function[SETTING_SIZE];
	char thread[SETTING_SIZE]; /* a name or an ID */
	char from[SETTING_SIZE]; /* a probe */
	char to[SETTING_SIZE]; /* another; "" for the next hit of the first */
	uint64_t over_ns;
	uint64_t lead_ns; /* how much a snapshot holds from before the slow call */
	struct task_selector tasks;
};

/* Plain data, like struct capture_settings. */
struct config {
	struct capture_settings capture;
	double budget; /* cores */
	uint64_t max_lag_ns, history_size, quota;
	struct trigger_rule rules[MAX_TRIGGERS];
	size_t nr_rules;
};

struct config_sources {
	const char *path; /* NULL for the default file, which need not exist */
	char **settings; /* each SECTION.KEY=VALUE */
	size_t nr_settings;
};

void config_init(struct config *config);
/* A failure names the file and line, or the --set. */
int config_load(const struct config_sources *sources, struct config *config);
/* Only snapshot.quota, from the default file: mistakes in other settings do not matter. */
int config_load_quota(uint64_t *quota);

/* NULL if it has no such section. */
const struct trigger_rule *config_find_watch(const struct config *config, const char *name);
bool config_has_rule(const struct config *config, bool crash);
/* Whether any watch is timed from trace, as those of functions and probes are; any names a thread. */
bool config_watches_functions(const struct config *config);
bool config_watches_threads(const struct config *config);

/* Adds a rule with its defaults.  The caller has checked that there is room. */
struct trigger_rule *config_add_rule(struct config *config, bool crash);
/* Whether it is a watch that is timed from trace. */
static inline bool rule_needs_trace(const struct trigger_rule *rule)
{
	return *rule->function || *rule->from;
}

/* The options of its watch, which borrow its texts. */
struct watch_options rule_watch_options(const struct trigger_rule *rule);
/* Sets one key of its section.  -ENOENT if there is no such key. */
int rule_set(struct trigger_rule *rule, const char *key, const char *value);

#endif
