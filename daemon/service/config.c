// SPDX-License-Identifier: MIT
#include "service/config.h"

#include <string.h>

#include "util/file.h"
#include "util/ini.h"
#include "util/log.h"
#include "util/parse.h"
#include "util/program.h"
#include "util/text.h"
#include "storage/store.h"
#include "capture/history.h"

enum section { CAPTURE, DECODE, HISTORY, SNAPSHOT, WATCH, CRASH, SECTIONS };

static const char *const section_names[SECTIONS] = {
	"capture", "decode", "history", "snapshot", "watch", "crash",
};

/* The index of @key among the names that follow, or -ENOENT. */
#define KEY_INDEX(key, ...) \
	({ \
		static const char *const names_[] = { __VA_ARGS__ }; \
		int index_ = parse_choice(key, names_, ARRAY_SIZE(names_)); \
		index_ < 0 ? -ENOENT : index_; \
	})

static int set_decode(struct config *config, const char *key, const char *value)
{
	int index = KEY_INDEX(key, "budget", "max_lag"), err;

	if (index < 0)
		return index;
	if (index == 0) {
		err = parse_percent(value, &config->budget);
		if (!err && (config->budget < 0.001 || config->budget > 64))
			return fail(EINVAL, "\"%s\" is not from 0.1%% to 6400%% of a core", value);
		return err;
	}
	err = parse_duration(value, &config->max_lag_ns);
	if (!err &&
	    (config->max_lag_ns < NSEC_PER_MSEC || config->max_lag_ns > 3600 * NSEC_PER_SEC))
		return fail(EINVAL, "\"%s\" is not from 1ms to 1h", value);
	return err;
}

static int set_size(uint64_t *size, const char *value, uint64_t least)
{
	int err = parse_size(value, size);

	if (!err && *size < least)
		return fail(EINVAL, "\"%s\" is less than %uK; a size without a unit is in bytes",
			    value, (unsigned int)(least / KIB));
	return err;
}

static int set_name(char to[SETTING_SIZE], const char *name)
{
	if (strlen(name) >= SETTING_SIZE)
		return fail(EINVAL, "the name is longer than %d bytes", SETTING_SIZE - 1);
	strncpy(to, name, SETTING_SIZE - 1);
	return 0;
}

int rule_set(struct trigger_rule *rule, const char *key, const char *value)
{
	int index = rule->crash ? KEY_INDEX(key, "pid", "comm") :
				  KEY_INDEX(key, "pid", "comm", "function", "thread", "over",
					    "lead", "from", "to");

	switch (index) {
	case 0:
		return selector_set_pids(&rule->tasks, value);
	case 1:
		return selector_set_comm(&rule->tasks, value);
	case 2:
		return set_name(rule->function, value);
	case 3:
		return set_name(rule->thread, value);
	case 4:
		return parse_duration(value, &rule->over_ns);
	case 5:
		return parse_duration(value, &rule->lead_ns);
	case 6:
		return set_name(rule->from, value);
	case 7:
		return set_name(rule->to, value);
	default:
		return index;
	}
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

struct watch_options rule_watch_options(const struct trigger_rule *rule)
{
	return (struct watch_options){
		.name = unless_empty(rule->name),
		.function = unless_empty(rule->function),
		.thread = unless_empty(rule->thread),
		.from = unless_empty(rule->from),
		.to = strcmp(rule->to, rule->from) ? unless_empty(rule->to) : NULL,
		.over_ns = rule->over_ns,
		.tasks = rule->tasks,
	};
}

struct trigger_rule *config_add_rule(struct config *config, bool crash)
{
	struct trigger_rule *rule = &config->rules[config->nr_rules++];

	rule->crash = crash;
	rule->lead_ns = DEFAULT_LEAD_NS;
	rule->tasks.match_all = true;
	return rule;
}

static int find_rule(struct config *config, bool crash, const char *name,
		     struct trigger_rule **rule)
{
	CLEANUP(free) char *shown = text_printable(name);

	if (!*shown || strlen(shown) >= sizeof((*rule)->name))
		return fail(EINVAL, "this section needs a short name, as in [%s planner]",
			    section_names[WATCH + crash]);
	for (*rule = config->rules; *rule < config->rules + config->nr_rules; ++*rule) {
		if ((*rule)->crash == crash && !strcmp((*rule)->name, shown))
			return 0;
	}
	if (config->nr_rules == MAX_TRIGGERS)
		return fail(E2BIG, "more than %d [watch] and [crash] sections", MAX_TRIGGERS);
	*rule = config_add_rule(config, crash);
	strcpy((*rule)->name, shown);
	return 0;
}

/* Returns the section's kind.  Its name, if it has one, follows a space or a dot. */
static int find_section(struct config *config, const char *heading, struct trigger_rule **rule)
{
	size_t len = strcspn(heading, " \t.");
	CLEANUP(free) char *kind = xasprintf("%.*s", (int)len, heading);
	const char *name = heading + len + strspn(heading + len, " \t.");
	int section = parse_choice(kind, section_names, SECTIONS);

	if (!*heading)
		return fail(EINVAL, "a key must come after a section's heading, such as [capture]");
	if (section < 0)
		return fail(EINVAL, "unknown section: %s", failure());
	if (section >= WATCH)
		return find_rule(config, section == CRASH, name, rule) ?: section;
	return *name ? fail(EINVAL, "[%s] takes no name", kind) : section;
}

/* With a NULL @key, this only checks and makes the section. */
static int set(struct config *config, const char *heading, const char *key, const char *value)
{
	struct trigger_rule *rule = NULL;
	int err = find_section(config, heading, &rule);

	if (err < 0 || !key)
		return MIN(err, 0);
	if (rule)
		err = rule_set(rule, key, value);
	else if (err == CAPTURE)
		err = settings_set(&config->capture, key, value);
	else if (err == DECODE)
		err = set_decode(config, key, value);
	else if (err == HISTORY)
		err = KEY_INDEX(key, "size") ?: set_size(&config->history_size, value, 64 * KIB);
	else
		err = KEY_INDEX(key, "quota") ?: set_size(&config->quota, value, KIB);
	if (err == -ENOENT)
		return fail(EINVAL, "unknown key %s.%s: %s", heading, key, failure());
	return err ? fail(EINVAL, "%s.%s: %s", heading, key, failure()) : 0;
}

static int check_repeat(const struct ini *ini, const struct ini_entry *entry)
{
	for (const struct ini_entry *e = ini->entries; entry->key && e < entry; e++) {
		if (e->key && !strcasecmp(e->key, entry->key) &&
		    !strcasecmp(e->section, entry->section) && strcmp(e->value, entry->value) != 0)
			return fail(EINVAL, "%s.%s has another value on line %u; keep one of them",
				    entry->section, entry->key, e->line);
	}
	return 0;
}

static int read_file(const char *path, struct ini **ini)
{
	/* The user named it, so it may be a pipe or /dev/null. */
	CLEANUP(close) int fd = open(path ?: DEFAULT_CONFIG, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT && !path)
		return 0;
	if (fd < 0)
		return fail_errno("cannot open %s: %m", path ?: DEFAULT_CONFIG);
	return ini_read(fd, path ?: DEFAULT_CONFIG, ini);
}

static int apply_setting(struct config *config, const char *setting)
{
	CLEANUP(free) char *section = xstrdup(setting);
	char *value = strchr(section, '=');
	char *key = value ? memrchr(section, '.', value - section) : NULL;

	if (!key)
		return fail(EINVAL, "--set %s: write SECTION.KEY=VALUE, as in decode.budget=25%%",
			    setting);
	*key++ = '\0';
	*value++ = '\0';
	if (set(config, section, key, value + strspn(value, " \t")))
		return fail(EINVAL, "--set %s: %s", setting, failure());
	return 0;
}

/* Starts failure() with the file, and the line of the section's last heading. */
static int blame_section(const struct ini *ini, const char *kind, const char *name)
{
	for (size_t i = ini ? ini->count : 0; i--;) {
		const struct ini_entry *e = &ini->entries[i];

		if (!e->key && !strncasecmp(e->section, kind, strlen(kind)) &&
		    strstr(e->section, name))
			return fail(EINVAL, "%s:%u: %s", ini->name, e->line, failure());
	}
	return -EINVAL;
}

static int check_watch(const struct trigger_rule *r)
{
	if (*r->to && !*r->from)
		return fail(EINVAL,
			    "[watch %s] has a probe to time to, so it needs from = PROBE too",
			    r->name);
	if (!!*r->function + !!*r->thread + !!*r->from > 1)
		return fail(EINVAL,
			    "[watch %s] has both a %s and a %s; give each a section of its own",
			    r->name, *r->function ? "function" : "thread",
			    *r->from ? "probe" : "thread");
	if (!*r->thread && !rule_needs_trace(r))
		return fail(EINVAL,
			    "[watch %s] needs a function or a thread to watch: add function = NAME "
			    "or thread = NAME, or from = PROBE",
			    r->name);
	return 0;
}

static int check_whole(const struct config *config, const struct ini *ini)
{
	if (settings_check(&config->capture, false))
		return blame_section(ini, "capture", "");
	for (const struct trigger_rule *r = config->rules; r < config->rules + config->nr_rules;
	     r++) {
		if (!r->crash && check_watch(r))
			return blame_section(ini, "watch", r->name);
	}
	return 0;
}

void config_init(struct config *config)
{
	memset(config, 0, sizeof(*config));
	settings_init(&config->capture);
	config->budget = 0.5;
	config->max_lag_ns = 250 * NSEC_PER_MSEC;
	config->history_size = DEFAULT_HISTORY;
	config->quota = DEFAULT_QUOTA;
}

int config_load(const struct config_sources *sources, struct config *config)
{
	CLEANUP(ini_free) struct ini *ini = NULL;
	int err = read_file(sources->path, &ini);

	config_init(config);

	for (size_t i = 0; ini && i < ini->count; i++) {
		const struct ini_entry *e = &ini->entries[i];

		if (set(config, e->section, e->key, e->value) || check_repeat(ini, e))
			return fail(EINVAL, "%s:%u: %s", ini->name, e->line, failure());
	}
	for (size_t i = 0; !err && i < sources->nr_settings; i++)
		err = apply_setting(config, sources->settings[i]);
	return err ?: check_whole(config, ini);
}

int config_load_quota(uint64_t *quota)
{
	CLEANUP(ini_free) struct ini *ini = NULL;
	int err = read_file(NULL, &ini);
	const char *value = ini ? ini_get(ini, section_names[SNAPSHOT], "quota") : NULL;

	*quota = DEFAULT_QUOTA;
	return value ? parse_size(value, quota) : err;
}

const struct trigger_rule *config_find_watch(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (!config->rules[i].crash && !strcmp(config->rules[i].name, name))
			return &config->rules[i];
	}
	return NULL;
}

bool config_has_rule(const struct config *config, bool crash)
{
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (config->rules[i].crash == crash)
			return true;
	}
	return false;
}

bool config_watches_functions(const struct config *config)
{
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (rule_needs_trace(&config->rules[i]))
			return true;
	}
	return false;
}

bool config_watches_threads(const struct config *config)
{
	for (size_t i = 0; i < config->nr_rules; i++) {
		if (*config->rules[i].thread)
			return true;
	}
	return false;
}
