// SPDX-License-Identifier: MIT
#include "capture/settings.h"

#include <csmon.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "util/parse.h"

/* So many timestamps come within a watch's limit, on a core of 1 GHz. */
#define TIMESTAMPS_PER_LIMIT 200
#define MIN_TIMESTAMP_CYCLES 256
#define MAX_TIMESTAMP_CYCLES 65535

#define MIN_MAX_RATE KIB

enum key {
	KEY_SOURCE,
	KEY_CPUS,
	KEY_LEVELS,
	KEY_PID,
	KEY_COMM,
	KEY_CGROUP,
	KEY_OBJECT,
	KEY_RANGE,
	KEY_START,
	KEY_STOP,
	KEY_SWAP,
	KEY_RING,
	KEY_TIMESTAMPS,
	KEY_CYCLES,
	KEY_MAX_RATE,
	KEY_MAX_STALL,
	KEYS
};

const char *const settings_keys[KEYS + 1] = {
	"source", "cpus", "levels", "pid",  "comm",	  "cgroup", "object",	"range",
	"start",  "stop", "swap",   "ring", "timestamps", "cycles", "max_rate", "max_stall",
};

void settings_init(struct capture_settings *settings)
{
	memset(settings, 0, sizeof(*settings));
	settings->max_rate = 256 * MIB;
	settings->timestamps = TIMESTAMPS_SPARSE;
	settings->max_stall_ns = 200 * NSEC_PER_USEC;
	settings->sched = true;
	settings->messages = true;
	settings->spares_isolated = true;
}

void settings_for_watch(struct capture_settings *settings)
{
	settings->timestamps = TIMESTAMPS_DENSE;
	settings->swap = SWAP_QUIESCED;
}

void settings_fit_timestamps(struct capture_settings *settings, uint64_t over_ns)
{
	uint64_t cycles = MIN(MAX(over_ns / TIMESTAMPS_PER_LIMIT, MIN_TIMESTAMP_CYCLES),
			      MAX_TIMESTAMP_CYCLES);

	settings->timestamp_cycles = MIN(settings->timestamp_cycles ?: cycles, cycles);
}

/* Sets *@field, an enum, to the index of @value among the names that follow. */
#define CHOOSE(field, value, ...) \
	({ \
		static const char *const names_[] = { __VA_ARGS__ }; \
		int choice_ = parse_choice(value, names_, ARRAY_SIZE(names_)); \
		if (choice_ >= 0) \
			*(field) = choice_; \
		MIN(choice_, 0); \
	})

static int set_text(char *field, const char *value)
{
	if (strlen(value) >= SETTING_SIZE)
		return fail(EINVAL, "the value is longer than %d bytes", SETTING_SIZE - 1);
	memset(field, 0, SETTING_SIZE);
	memcpy(field, value, strlen(value) + 1);
	return 0;
}

static int set_pids(struct capture_settings *settings, const char *value)
{
	struct task_selector parsed;
	int err = selector_set_pids(&parsed, value);

	if (err)
		return err;
	memcpy(settings->pids, parsed.pids, sizeof(settings->pids));
	settings->nr_pids = parsed.nr_pids;
	return 0;
}

static int set_comm(struct capture_settings *settings, const char *value)
{
	struct comm_list names;
	int err = comm_list_parse(value, &names);

	return err ?: set_text(settings->comm, names.count ? value : "");
}

static int set_ring(struct capture_settings *settings, const char *value)
{
	int err;

	settings->ring = 0;
	if (!strcasecmp(value, "auto"))
		return 0;
	err = parse_size(value, &settings->ring);
	if (!err && (settings->ring < CSMON_RING_MIN || settings->ring > CSMON_RING_MAX))
		return fail(EINVAL, "\"%s\" is not a size from %dK to %dG", value,
			    CSMON_RING_MIN >> 10, CSMON_RING_MAX >> 30);
	return err;
}

static int set_max_rate(struct capture_settings *settings, const char *value)
{
	settings->max_rate = 0;
	if (!strcasecmp(value, "off"))
		return 0;
	if (parse_size(value, &settings->max_rate) || settings->max_rate < MIN_MAX_RATE)
		return fail(EINVAL,
			    "\"%s\" is neither off nor bytes a second from 1K, such as 256M",
			    value);
	return 0;
}

static int set_max_stall(struct capture_settings *settings, const char *value)
{
	if (parse_duration(value, &settings->max_stall_ns) ||
	    settings->max_stall_ns < CSMON_STALL_MIN || settings->max_stall_ns > CSMON_STALL_MAX)
		return fail(EINVAL, "\"%s\" is not a time from %dus to %dms, such as 200us", value,
			    CSMON_STALL_MIN / 1000, CSMON_STALL_MAX / 1000000);
	return 0;
}

int settings_set(struct capture_settings *s, const char *key, const char *value)
{
	switch (parse_choice(key, settings_keys, KEYS)) {
	case KEY_SOURCE:
		return CHOOSE(&s->source, value, "auto", "module", "perf");
	case KEY_CPUS:
		return parse_cpus(value, &s->cpus);
	case KEY_LEVELS:
		return CHOOSE(&s->levels, value, "user", "kernel", "both");
	case KEY_PID:
		return set_pids(s, value);
	case KEY_COMM:
		return set_comm(s, value);
	case KEY_CGROUP:
		return set_text(s->cgroup, value);
	case KEY_OBJECT:
		return set_text(s->object, value);
	case KEY_RANGE:
		return set_text(s->range, value);
	case KEY_START:
		return set_text(s->start, value);
	case KEY_STOP:
		return set_text(s->stop, value);
	case KEY_SWAP:
		return CHOOSE(&s->swap, value, "free", "quiesced");
	case KEY_RING:
		return set_ring(s, value);
	case KEY_TIMESTAMPS:
		return CHOOSE(&s->timestamps, value, "off", "sparse", "dense");
	case KEY_CYCLES:
		return parse_switch(value, &s->cycles);
	case KEY_MAX_RATE:
		return set_max_rate(s, value);
	case KEY_MAX_STALL:
		return set_max_stall(s, value);
	default:
		return -ENOENT;
	}
}

bool settings_equal(const struct capture_settings *a, const struct capture_settings *b)
{
	return a->source == b->source && CPU_EQUAL(&a->cpus, &b->cpus) && a->levels == b->levels &&
	       !memcmp(a->pids, b->pids, sizeof(a->pids)) && !strcmp(a->comm, b->comm) &&
	       !strcmp(a->cgroup, b->cgroup) && !strcmp(a->object, b->object) &&
	       !strcmp(a->range, b->range) && !strcmp(a->start, b->start) &&
	       !strcmp(a->stop, b->stop) && a->swap == b->swap && a->ring == b->ring &&
	       a->timestamps == b->timestamps && a->cycles == b->cycles &&
	       a->loan_size == b->loan_size && a->timestamp_cycles == b->timestamp_cycles &&
	       a->sched == b->sched && a->messages == b->messages &&
	       a->max_stall_ns == b->max_stall_ns && a->spares_isolated == b->spares_isolated &&
	       a->traces_all == b->traces_all;
}

bool settings_pick_processes(const struct capture_settings *settings)
{
	return settings->nr_pids || *settings->comm || *settings->cgroup;
}

void settings_selector(const struct capture_settings *settings, struct task_selector *selector)
{
	*selector = (struct task_selector){ .nr_pids = settings->nr_pids };
	memcpy(selector->pids, settings->pids, sizeof(selector->pids));
	selector_set_comm(selector, settings->comm);
	snprintf(selector->cgroup, sizeof(selector->cgroup), "%s", settings->cgroup);
}

bool settings_pick_code(const struct capture_settings *settings)
{
	return *settings->object || *settings->range || *settings->start || *settings->stop;
}

int settings_check(const struct capture_settings *settings, bool has_command)
{
	if (settings_pick_code(settings) && settings->levels != LEVELS_KERNEL && !has_command &&
	    !settings_pick_processes(settings))
		return fail(EINVAL,
			    "capture.object, .range, .start and .stop name code in a process: "
			    "set capture.pid, .comm or .cgroup too");
	return 0;
}
