/* SPDX-License-Identifier: MIT */
/* What the user asked to capture: the [capture] section, and the same options of `record`. */
#ifndef CSMON_CAPTURE_SETTINGS_H
#define CSMON_CAPTURE_SETTINGS_H

#include "capture/source.h"

#define SETTING_SIZE 1024

/* Plain data: it may be copied.  An empty string means "not set". */
struct capture_settings {
	enum source_kind source;
	cpu_set_t cpus;
	enum levels levels;
	int32_t pids[SELECTOR_MAX_PIDS];
	size_t nr_pids;
	char comm[SETTING_SIZE]; /* as written, and valid: see comm_list_parse() */
	char cgroup[SETTING_SIZE];
	char object[SETTING_SIZE], range[SETTING_SIZE], start[SETTING_SIZE], stop[SETTING_SIZE];
	enum swap_kind swap;
	uint64_t max_stall_ns;
	uint64_t ring; /* 0 for a size that suits the sink */
	enum timestamps timestamps;
	bool cycles;
	uint64_t max_rate; /* bytes a second; 0 for never strobing */

	/* No key sets these.  They are as in struct source_request. */
	uint64_t loan_size;
	uint32_t timestamp_cycles;
	bool sched, messages;
	bool spares_isolated, traces_own_program;
	bool traces_all; /* the filter only marks the processes that it chooses */
};

/* Every key, ending with NULL. */
extern const char *const settings_keys[];

void settings_init(struct capture_settings *settings);
/* A call is timed between timestamps, and not at all across a gap. */
void settings_for_watch(struct capture_settings *settings);
/* Makes dense timestamps no sparser than a function watch with this limit needs; 0 for none. */
void settings_fit_timestamps(struct capture_settings *settings, uint64_t over_ns);
/* -ENOENT for an unknown @key, -EINVAL for a wrong @value. */
int settings_set(struct capture_settings *settings, const char *key, const char *value);

/* Whether a source would be opened in the same way for both. */
bool settings_equal(const struct capture_settings *a, const struct capture_settings *b);
bool settings_pick_processes(const struct capture_settings *settings);
void settings_selector(const struct capture_settings *settings, struct task_selector *selector);
bool settings_pick_code(const struct capture_settings *settings);
/* Whether the keys make sense together.  A command to run counts as a process filter. */
int settings_check(const struct capture_settings *settings, bool has_command);

#endif
