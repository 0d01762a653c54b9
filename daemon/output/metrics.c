// SPDX-License-Identifier: MIT
#include "output/metrics.h"

#include <string.h>

#include "util/limits.h"
#include "trace/chunk.h"

#define PREFIX "csmon_"

/* A metric with no label, from one number in stats.json. */
static const struct plain {
	const char *name, *object, *key;
	double per_unit;
	const char *help;
} plain_metrics[] = {
	{ "last_update_timestamp_seconds", NULL, "time", 1, "When csmond wrote this file." },
	{ "captured_bytes_total", "bytes", "captured", 1, "Bytes taken from the trace sinks." },
	{ "pending_bytes", "bytes", "pending", 1, "Captured bytes that wait for the decoder." },
	{ "lag_seconds", NULL, "lag_ms", 1e3,
	  "Longest wait from capture to decoding in the last second." },
	{ "history_seconds", NULL, "history_ms", 1e3, "How far back a snapshot would reach." },
	{ "worst_stall_seconds", NULL, "worst_stall_ns", 1e9,
	  "Longest time for which capture has held a CPU." },
	{ "missing_image_total", NULL, "missing_image", 1,
	  "Times that the trace led to code with no image." },
	{ "estimated_instructions_total", NULL, "estimated_instructions", 1,
	  "Instructions that ran, decoded or not: an estimate where trace was skipped or strobed." },
	{ "strobed_instructions_total", NULL, "strobed_instructions", 1,
	  "Decoded instructions that came from strobed threads." },
	{ "cpu_seconds_total", NULL, "cpu_ns", 1e9,
	  "Run time of the traced processes, by the scheduler." },
	{ "faults_total", NULL, "faults", 1, "Faults of the trace hardware." },
};

static void heading(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void family(FILE *out, const char *name, const char *help)
{
	heading(out, name, strcmp(strrchr(name, '_') ?: "", "_total") ? "gauge" : "counter", help);
}

/* @labels are names and values in turn, then NULL.  Values are printable, so none has a newline. */
static void print_sample(FILE *out, const char *name, double value, const char *const *labels)
{
	fprintf(out, PREFIX "%s", name);
	for (const char *const *label = labels; *label; label += 2) {
		fprintf(out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
		for (const char *c = label[1]; *c; c++)
			fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
		fputc('"', out);
	}
	fprintf(out, "%s %.15g\n", *labels ? "}" : "", value);
}

#define sample(out, name, value, ...) \
	print_sample(out, name, value, (const char *const[]){ __VA_ARGS__, NULL })

static void gauge(FILE *out, const char *name, double value, const char *help)
{
	family(out, name, help);
	sample(out, name, value, NULL);
}

static double strobed_threads(const json_t *stats)
{
	const json_t *latest = json_object_get(json_object_get(stats, "windows"), "1s"), *thread;
	size_t i, count = 0;

	json_array_foreach(json_object_get(latest, "threads"), i, thread)
		count += json_is_true(json_object_get(thread, "strobed"));
	return (double)count;
}

static void write_health(FILE *out, const json_t *stats)
{
	const char *state = json_get_text(stats, "state");

	family(out, "info", "The version, source of trace and state of csmond.");
	sample(out, "info", 1, "version", CSMON_VERSION, "source", json_get_text(stats, "source"),
	       "state", state);
	gauge(out, "tracing", !strcmp(state, "tracing"), "1 while capture runs, otherwise 0.");
	gauge(out, "untraced_cpus", (double)json_array_size(json_object_get(stats, "untraced")),
	      "CPUs that should be traced and cannot be.");
	gauge(out, "warnings", (double)json_array_size(json_object_get(stats, "warnings")),
	      "Warnings that csmonctl stats shows.");
	gauge(out, "strobed_threads", strobed_threads(stats),
	      "Threads that were strobed in the last second.");
	for (const struct plain *m = plain_metrics; m < plain_metrics + ARRAY_SIZE(plain_metrics);
	     m++) {
		const json_t *from = m->object ? json_object_get(stats, m->object) : stats;

		family(out, m->name, m->help);
		sample(out, m->name, json_get_number(from, m->key) / m->per_unit, NULL);
	}
}

/* A sample for each of @keys in @object, with the key as its label. */
static void write_by_key(FILE *out, const char *name, const char *label, const json_t *object,
			 const char *const *keys, size_t count, const char *help)
{
	family(out, name, help);
	for (size_t i = 0; i < count; i++)
		sample(out, name, json_get_number(object, keys[i]), label, keys[i]);
}

static void write_accounts(FILE *out, const json_t *stats)
{
	static const char *const fates[] = { "decoded", "overhead", "unsynced", "skipped",
					     "dropped" };
	static const char *const results[] = { "saved", "failed", "suppressed" };

	write_by_key(out, "settled_bytes_total", "fate", json_object_get(stats, "bytes"), fates,
		     ARRAY_SIZE(fates),
		     "Captured bytes that no longer wait, by what became of them.");
	write_by_key(out, "gaps_total", "cause", json_object_get(stats, "gaps"), gap_names,
		     GAP_CAUSES, "Places where trace was lost.");
	write_by_key(out, "snapshots_total", "result", json_object_get(stats, "snapshots"), results,
		     ARRAY_SIZE(results), "Snapshots that users and triggers asked for.");
	family(out, "snapshots_removed_total",
	       "Automatic snapshots removed to make room for others.");
	sample(out, "snapshots_removed_total",
	       json_get_number(json_object_get(stats, "snapshots"), "removed"), NULL);
}

/* A share with a denominator of 0 is undefined, so its sample is left out. */
static void write_share(FILE *out, const char *name, const json_t *stats, const char *key,
			const char *help)
{
	const char *window;
	json_t *counts;

	family(out, name, help);
	json_object_foreach(json_object_get(stats, "windows"), window, counts) {
		if (json_is_number(json_object_get(counts, key)))
			sample(out, name, json_get_number(counts, key), "window", window);
	}
}

/* A CPU can have several streams, and a stream no CPU; a series may appear only once. */
static void write_by_cpu(FILE *out, const char *name, const json_t *stats, const char *key,
			 const char *help)
{
	struct {
		bool seen;
		double sum;
	} cpus[LIMIT_CPUS + 1] = { { 0 } };
	const json_t *stream;
	size_t i;

	json_array_foreach(json_object_get(stats, "streams"), i, stream) {
		const json_t *cpu = json_object_get(stream, "cpu");
		size_t index = json_is_integer(cpu) ?
				       MIN((size_t)json_integer_value(cpu), LIMIT_CPUS) :
				       LIMIT_CPUS;

		cpus[index].seen = true;
		cpus[index].sum += json_get_number(stream, key);
	}
	family(out, name, help);
	for (i = 0; i <= LIMIT_CPUS; i++) {
		char number[24];

		if (!cpus[i].seen)
			continue;
		snprintf(number, sizeof(number), "%zu", i);
		sample(out, name, cpus[i].sum, "cpu", i < LIMIT_CPUS ? number : "unknown");
	}
}

static void write_by_watch(FILE *out, const char *name, const json_t *watches, const char *key,
			   const char *help)
{
	const json_t *watch;
	size_t i;

	family(out, name, help);
	json_array_foreach(watches, i, watch)
		sample(out, name, json_get_number(watch, key), "watch",
		       json_get_text(watch, "name"));
}

/* @from has the buckets and their sum. */
static void write_histogram(FILE *out, const char *metric, const json_t *watch, const json_t *from,
			    double count)
{
	CLEANUP(free) char *buckets = xasprintf("%s_bucket", metric);
	CLEANUP(free)
	char *sum = xasprintf("%s_sum", metric), *total = xasprintf("%s_count", metric);
	const char *name = json_get_text(watch, "name");
	const json_t *bucket;
	size_t i;

	json_array_foreach(json_object_get(from, "buckets"), i, bucket) {
		char bound[32];

		snprintf(bound, sizeof(bound), "%g", json_get_number(bucket, "le_ns") / 1e9);
		sample(out, buckets, json_get_number(bucket, "calls"), "watch", name, "le", bound);
	}
	sample(out, buckets, count, "watch", name, "le", "+Inf");
	sample(out, sum, json_get_number(from, "total_ns") / 1e9, "watch", name);
	sample(out, total, count, "watch", name);
}

/* Of the watches that have @key, which are those of threads. */
static void write_cycles(FILE *out, const char *metric, const json_t *watches, const char *key,
			 const char *help)
{
	const json_t *watch;
	size_t i;

	heading(out, metric, "histogram", help);
	json_array_foreach(watches, i, watch) {
		const json_t *from = json_object_get(watch, key);

		if (json_is_object(from))
			write_histogram(out, metric, watch, from, json_get_number(from, "count"));
	}
}

static void write_watches(FILE *out, const json_t *watches)
{
	const json_t *watch;
	size_t i;

	write_by_watch(out, "watch_calls_total", watches, "calls",
		       "Calls that the watch saw, timed or not.");
	family(out, "watch_slow_calls_total", "Calls that took longer than the watch allows.");
	/* A counter must not fall when a slow cycle is withdrawn. */
	json_array_foreach(watches, i, watch)
		sample(out, "watch_slow_calls_total",
		       json_get_number(watch, "slow") + json_get_number(watch, "withdrawn"),
		       "watch", json_get_text(watch, "name"));
	write_by_watch(out, "watch_cut_calls_total", watches, "cut",
		       "Calls that the watch saw only in part.");
	write_by_watch(
		out, "watch_seen_ratio", watches, "share_seen",
		"Share of its threads' trace or scheduling records that the watch has seen.");
	heading(out, "watch_latency_seconds", "histogram",
		"Duration of the calls that no gap cut.");
	json_array_foreach(watches, i, watch)
		write_histogram(out, "watch_latency_seconds", watch, watch,
				json_get_number(watch, "timed"));
	write_cycles(out, "watch_period_seconds", watches, "period",
		     "Time from the start of a thread's cycle to that of the next.");
	write_cycles(out, "watch_wake_latency_seconds", watches, "wake_latency",
		     "Time from when a thread was due to wake until it ran.");
}

void metrics_write(FILE *out, const json_t *stats)
{
	write_health(out, stats);
	write_accounts(out, stats);
	write_share(out, "decoded_ratio", stats, "share_decoded",
		    "Share of the captured trace that was decoded.");
	write_share(out, "time_covered_ratio", stats, "time_covered",
		    "Share of the time in which the sinks kept what they were sent.");
	write_share(out, "sched_covered_ratio", stats, "sched_covered",
		    "Share of the time for which it is known who had each CPU.");
	write_by_cpu(out, "instructions_total", stats, "instructions",
		     "Instructions in the decoded trace, not scaled.");
	write_by_cpu(out, "exceptions_total", stats, "exceptions",
		     "Exceptions in the decoded trace, not scaled.");
	if (json_array_size(json_object_get(stats, "watches")))
		write_watches(out, json_object_get(stats, "watches"));
}
