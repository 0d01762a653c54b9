// SPDX-License-Identifier: MIT
#include "output/watch-json.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "analysis/watch/thread-watch.h"

static json_t *call_json(const struct watched_call *call)
{
	json_t *json = json_pack("{si si}", "pid", call->pid, "tid", call->tid);

	json_set_count(json, "start_ns", call->start_ns);
	json_set_count(json, "end_ns", call->end_ns);
	json_set_count(json, "running_ns", call->running_ns);
	json_set_count(json, "not_running_ns", call->end_ns - call->start_ns - call->running_ns);
	json_set_count(json, "error_ns", call->error_ns);
	json_set_count(json, "instructions", call->instructions);
	return json;
}

static json_t *buckets_json(const struct histogram *latency)
{
	json_t *buckets = json_array();

	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		json_t *bucket = json_object();

		json_set_count(bucket, "le_ns", histogram_bounds_ns[i]);
		json_set_count(bucket, "calls", latency->at_most[i]);
		json_array_append_new(buckets, bucket);
	}
	return buckets;
}

static void set_if(json_t *json, const char *key, bool known, uint64_t value)
{
	if (known)
		json_set_count(json, key, value);
	else
		json_object_set_new(json, key, json_null());
}

static void set_distribution(json_t *json, const struct histogram *histogram)
{
	set_if(json, "p50_ns", histogram->count, histogram_quantile(histogram, 0.5));
	set_if(json, "p99_ns", histogram->count, histogram_quantile(histogram, 0.99));
	set_if(json, "max_ns", histogram->count, histogram->max_ns);
	json_set_count(json, "total_ns", histogram->sum_ns);
}

static json_t *of_thread(const struct watch *watch, const struct histogram *histogram)
{
	json_t *json;

	if (!watch->options.thread)
		return json_null();
	json = json_object();
	json_set_count(json, "count", histogram->count);
	set_distribution(json, histogram);
	json_object_set_new(json, "buckets", buckets_json(histogram));
	return json;
}

json_t *watch_json(const struct watch *watch)
{
	const struct histogram *latency = &watch->latency;
	json_t *json = json_object();

	json_set_text(json, "name", watch->options.name);
	json_set_text(json, "function", watch->options.function);
	json_set_text(json, "thread", watch->options.thread);
	json_set_text(json, "from", watch->options.from);
	json_set_text(json, "to", watch->options.to);
	set_if(json, "over_ns", watch->options.over_ns, watch->options.over_ns);
	json_set_count(json, "calls", watch->calls);
	json_set_count(json, "timed", latency->count);
	json_set_count(json, "cut", watch->cut);
	json_set_count(json, "unpaired", watch->unpaired);
	json_set_count(json, "slow", watch->slow);
	json_set_count(json, "withdrawn", watch->withdrawn);
	/* Rounded down, so that 1 means all. */
	json_object_set_new(json, "share_seen",
			    json_real(floor(watch_share_seen(watch) * 1e6) / 1e6));
	set_distribution(json, latency);
	json_set_count(json, "running_ns", watch->running_ns);
	json_set_count(json, "not_running_ns", latency->sum_ns - watch->running_ns);
	json_object_set_new(json, "slowest",
			    latency->count ? call_json(&watch->slowest) : json_null());
	json_set_text(json, "why_untimed",
		      watch->options.thread ? thread_watch_why_untimed(watch) :
					      watch_why_untimed(watch));
	json_object_set_new(json, "buckets", buckets_json(latency));
	json_object_set_new(json, "period", of_thread(watch, &watch->period));
	json_object_set_new(json, "wake_latency", of_thread(watch, &watch->wake_latency));
	return json;
}

static void PRINTF(2, 3) append(struct text *line, const char *format, ...)
{
	size_t len = strlen(line->s);
	va_list args;

	va_start(args, format);
	vsnprintf(line->s + len, sizeof(line->s) - len, format, args);
	va_end(args);
}

/* @name is "p50", "p99" or "max". */
static void append_duration(struct text *line, const char *space, const json_t *json,
			    const char *name)
{
	char key[8];

	snprintf(key, sizeof(key), "%s_ns", name);
	append(line, "%s%s %s", space, name, text_duration(json_get_number(json, key)).s);
}

static const char *units_of(const json_t *watch)
{
	if (*json_get_text(watch, "from"))
		return "intervals";
	return *json_get_text(watch, "thread") ? "cycles" : "calls";
}

struct text watch_line(const json_t *watch)
{
	double calls = json_get_number(watch, "calls"), timed = json_get_number(watch, "timed");
	const json_t *seen = json_object_get(watch, "share_seen");
	struct text line = { "" };

	append(&line, "%s %.0f", units_of(watch), calls);
	if (timed) {
		append(&line, "  timed %s", text_percent(timed, calls).s);
		append_duration(&line, "  ", watch, "p50");
		append_duration(&line, "  ", watch, "p99");
		append_duration(&line, "  ", watch, "max");
	} else {
		append(&line, "  none timed");
	}
	if (timed || json_get_number(watch, "slow"))
		append(&line, "  slow %.0f", json_get_number(watch, "slow"));
	if (json_get_number(watch, "cut"))
		append(&line, "  cut %.0f", json_get_number(watch, "cut"));
	if (json_get_number(watch, "unpaired"))
		append(&line, "  unpaired %.0f", json_get_number(watch, "unpaired"));
	if (seen && json_number_value(seen) < 1)
		append(&line, "  seen %s", text_percent(json_number_value(seen), 1).s);
	return line;
}

struct text watch_cycle_line(const json_t *watch)
{
	const json_t *period = json_object_get(watch, "period");
	const json_t *wake = json_object_get(watch, "wake_latency");
	struct text line = { "" };

	if (json_get_number(period, "count")) {
		append_duration(&line, "period ", period, "p50");
		append_duration(&line, "  ", period, "max");
	}
	if (json_get_number(wake, "count")) {
		append_duration(&line, *line.s ? "  wake-up " : "wake-up ", wake, "p50");
		append_duration(&line, "  ", wake, "p99");
		append_duration(&line, "  ", wake, "max");
	}
	return line;
}

struct text watch_call_text(const struct watched_call *call)
{
	uint64_t ns = call->end_ns - call->start_ns;
	struct text text = { "" };

	append(&text, "%s%s%s in thread %d (running %s, not running %s)",
	       (call->cut && !call->joined) || call->unfinished ? "at least " : "",
	       text_duration(ns).s, call->joined ? ", if no gap hides a second call," : "",
	       call->tid, text_duration(call->running_ns).s,
	       text_duration(ns - call->running_ns).s);
	return text;
}

bool watch_parse_detail(const char *detail, char **function, bool *unfinished)
{
	static const char cycle[] = "a cycle of ";
	const char *unended = strstr(detail, " has taken "),
		   *end = unended ?: strstr(detail, " took ");

	*unfinished = unended;
	*function = NULL;
	if (end && strncmp(detail, cycle, strlen(cycle)) != 0)
		*function = xasprintf("%.*s", (int)(end - detail), detail);
	return end;
}
