// SPDX-License-Identifier: MIT
#include "output/summary-json.h"

#include <math.h>
#include <string.h>

#include "output/json-print.h"

/* The keys that only some kinds of row have. */
enum {
	KEY_PID = 1 << 0,
	KEY_TID = 1 << 1,
	KEY_COMM = 1 << 2,
	KEY_OBJECT = 1 << 3,
	KEY_REASON = 1 << 4,
	KEY_CALLS = 1 << 5,
	KEY_CYCLES = 1 << 6,
	KEY_RUN_TIME = 1 << 7,
	KEY_TIME = 1 << 8,
	KEY_INCLUSIVE = 1 << 9,
};

static void set_share(json_t *to, const char *key, uint64_t part, uint64_t whole)
{
	/* Rounded down, so that only all of it reads as 1. */
	json_object_set_new(to, key,
			    whole ? json_real(floor(1e6 * (double)part / (double)whole) / 1e6) :
				    json_null());
}

static void set_time(json_t *to, const char *key, uint64_t ns, bool known)
{
	if (known)
		json_set_count(to, key, ns);
	else
		json_object_set_new(to, key, json_null());
}

static json_t *stream_json(const struct summary_stream *from)
{
	const struct stream_counts *counts = &from->counts;
	const struct trace_stream *stream = from->stream;
	uint64_t decoded = counts->fast_bytes + counts->opencsd_bytes;
	json_t *json = json_object();

	json_set_text(json, "buffer", from->sink_name);
	json_set_count(json, "trace_id", stream->trace_id);
	json_object_set_new(json, "cpu", stream->cpu < 0 ? json_null() : json_integer(stream->cpu));
	json_set_text(json, "protocol", protocol_names[stream->protocol]);
	json_set_text(json, "decoder", from->decoder);
	json_set_count(json, "instructions", counts->instructions);
	json_set_count(json, "exceptions", counts->exceptions);
	json_set_count(json, "messages", counts->messages);
	json_set_count(json, "missing_image", counts->missing_image);
	json_set_count(json, "bytes", decoded + counts->skipped_bytes);
	set_share(json, "share_decoded", decoded, decoded + counts->skipped_bytes);
	if (from->has_cycles)
		json_set_count(json, "cycles", counts->cycles);
	return json;
}

static void add_task(json_t *to, const struct summary_row *row)
{
	set_time(to, "cpu_ns", row->run_ns, row->run_ns);
	/* One that ran only code with no image has a share, which is none. */
	set_share(to, "share_decoded", row->count, row->estimate ?: row->missing_image);
	json_set_count(to, "missing_image", row->missing_image);
	json_object_set_new(to, "strobed", json_boolean(row->strobed));
}

static json_t *row_json(const struct summary_row *row, unsigned int keys)
{
	json_t *json = json_object();

	if (keys & KEY_PID)
		json_object_set_new(json, "pid", json_integer(row->pid));
	if (keys & KEY_TID)
		json_object_set_new(json, "tid", json_integer(row->tid));
	json_set_text(json, keys & KEY_COMM ? "comm" : "name", row->name);
	if (keys & KEY_CALLS)
		json_set_text(json, "short_name", row->short_name);
	if (keys & KEY_OBJECT)
		json_set_text(json, "object", row->object);
	if (keys & KEY_REASON)
		json_set_text(json, "reason", row->reason);
	json_set_count(json, keys & KEY_REASON ? "missing_image" : "instructions", row->count);
	if (!(keys & KEY_REASON))
		json_set_count(json, "estimated_instructions", row->estimate);
	if (keys & KEY_RUN_TIME)
		add_task(json, row);
	if (keys & KEY_CALLS)
		json_set_count(json, "calls", row->calls);
	if (keys & KEY_CYCLES)
		json_set_count(json, "cycles", row->cycles);
	if (keys & KEY_TIME)
		json_set_count(json, "ns", row->ns);
	if (keys & KEY_INCLUSIVE)
		json_set_count(json, "inclusive_instructions", row->inclusive);
	if (keys & KEY_INCLUSIVE && keys & KEY_TIME)
		json_set_count(json, "inclusive_ns", row->inclusive_ns);
	return json;
}

static unsigned int function_keys(const struct summary *summary)
{
	return KEY_OBJECT | KEY_CALLS | (summary->has_cycles ? KEY_CYCLES : 0) |
	       (summary->has_time ? KEY_TIME : 0) | (summary->has_inclusive ? KEY_INCLUSIVE : 0);
}

static void set_list(json_t *to, const char *key, const struct summary_list *list,
		     unsigned int keys)
{
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, row_json(&list->rows[i], keys));
	json_object_set_new(to, key, array);
}

static void add_lists(json_t *to, const struct summary *summary,
		      const struct summary_period *period)
{
	json_t *streams = json_array();

	for (size_t i = 0; i < summary->nr_streams; i++)
		json_array_append_new(streams, stream_json(&period->streams[i]));
	json_object_set_new(to, "streams", streams);
	set_list(to, "processes", &period->processes, KEY_PID | KEY_COMM | KEY_RUN_TIME);
	set_list(to, "threads", &period->threads, KEY_PID | KEY_TID | KEY_COMM | KEY_RUN_TIME);
	set_list(to, "functions", &period->functions, function_keys(summary));
	set_list(to, "unattributed", &period->unattributed,
		 KEY_PID | KEY_COMM | KEY_OBJECT | KEY_REASON);
	if (summary->focus_pid) {
		json_t *focus = json_pack("{si}", "pid", summary->focus_pid);

		set_list(focus, "functions", &period->focus, function_keys(summary));
		json_object_set_new(to, "focus", focus);
	}
}

static void add_losses(json_t *to, const struct totals *totals, bool with_pending)
{
	json_t *bytes = json_object(), *gaps = json_object();

	json_set_count(bytes, "captured", totals->bytes.captured);
	json_set_count(bytes, "decoded", totals->bytes.decoded);
	json_set_count(bytes, "overhead", totals->bytes.overhead);
	json_set_count(bytes, "unsynced", totals->bytes.unsynced);
	json_set_count(bytes, "skipped", totals->bytes.skipped);
	json_set_count(bytes, "dropped", totals->bytes.dropped);
	if (with_pending)
		json_set_count(bytes, "pending", totals->bytes.pending);
	for (size_t i = 0; i < GAP_CAUSES; i++)
		json_set_count(gaps, gap_names[i], totals->gaps[i]);
	json_object_set_new(to, "bytes", bytes);
	json_object_set_new(to, "gaps", gaps);
	set_share(to, "time_covered", totals->capture_ns - totals->lost_ns, totals->capture_ns);
}

static void add_run_time(json_t *to, const struct task_totals *tasks)
{
	const struct sched_coverage *coverage = &tasks->coverage;

	set_time(to, "cpu_ns", tasks->run_ns, coverage->known_ns);
	set_time(to, "sched_ns", coverage->span_ns, coverage->span_ns);
	set_share(to, "sched_covered", coverage->known_ns,
		  coverage->known_ns + coverage->unknown_ns);
}

static void add_counts(json_t *to, const struct summary *summary, enum period period)
{
	const struct totals *totals = &summary->periods[period].totals;
	const struct task_totals *tasks = &summary->periods[period].tasks;
	const struct byte_counts *bytes = &totals->bytes;

	add_losses(to, totals, period == PERIOD_ALL);
	set_share(to, "share_decoded", bytes->decoded,
		  bytes->decoded + bytes->unsynced + bytes->skipped + bytes->dropped);
	json_set_count(to, "instructions", totals->instructions);
	json_set_count(to, "estimated_instructions", totals->instructions + tasks->unseen);
	json_set_count(to, "strobed_instructions", totals->strobed);
	add_run_time(to, tasks);
	json_set_count(to, "exceptions", totals->exceptions);
	json_set_count(to, "messages", totals->messages);
	if (summary->has_cycles)
		json_set_count(to, "cycles", totals->cycles);
	json_set_count(to, "missing_image", totals->missing_image);
	json_object_set_new(to, "exact", json_boolean(summary->periods[period].exact));
}

static json_t *windows_json(const struct summary *summary)
{
	static const char *const names[PERIODS] = { NULL, "1s", "10s", "60s" };
	json_t *windows = json_object();

	for (enum period p = PERIOD_1S; p < PERIODS; p++) {
		uint64_t ms = summary->periods[p].elapsed_ns / NSEC_PER_MSEC;
		json_t *window = json_pack("{sf}", "seconds", (double)ms / 1e3);

		add_counts(window, summary, p);
		add_lists(window, summary, &summary->periods[p]);
		json_object_set_new(windows, names[p], window);
	}
	return windows;
}

json_t *summary_json(const struct summary *summary)
{
	const struct quality *quality = summary->quality;
	json_t *json = json_pack("{si}", "schema", SUMMARY_SCHEMA);

	add_counts(json, summary, PERIOD_ALL);
	json_set_texts(json, "warnings", quality->warnings, quality->nr_warnings);
	add_lists(json, summary, &summary->periods[PERIOD_ALL]);
	if (summary->nr_periods > 1)
		json_object_set_new(json, "windows", windows_json(summary));
	return json;
}

json_t *summary_json_top(const struct summary *summary, size_t limit)
{
	struct summary top = *summary;
	struct summary_list *functions = &top.periods[PERIOD_ALL].functions;
	size_t count = functions->count;
	json_t *json, *rows;

	functions->count = MIN(count, limit);
	json = summary_json(&top);
	rows = json_object_get(json, "functions");
	for (size_t i = limit; i < count; i++)
		json_array_append_new(rows, json_null());
	return json;
}

/* As row_json() has them.  Jansson would take a tenth of the time of a report on a large program. */
static void print_functions(FILE *out, const struct summary_list *list, unsigned int keys)
{
	struct json_printer to = { out };

	for (const struct summary_row *row = list->rows; row < list->rows + list->count; row++) {
		json_print_raw(&to, row == list->rows ? "[" : ", ");
		json_print_text(&to, "{\"name\": ", row->name);
		json_print_text(&to, ", \"short_name\": ", row->short_name);
		json_print_text(&to, ", \"object\": ", row->object);
		json_print_count(&to, ", \"instructions\": ", row->count);
		json_print_count(&to, ", \"estimated_instructions\": ", row->estimate);
		json_print_count(&to, ", \"calls\": ", row->calls);
		if (keys & KEY_CYCLES)
			json_print_count(&to, ", \"cycles\": ", row->cycles);
		if (keys & KEY_TIME)
			json_print_count(&to, ", \"ns\": ", row->ns);
		if (keys & KEY_INCLUSIVE)
			json_print_count(&to, ", \"inclusive_instructions\": ", row->inclusive);
		if (keys & KEY_INCLUSIVE && keys & KEY_TIME)
			json_print_count(&to, ", \"inclusive_ns\": ", row->inclusive_ns);
		json_print_raw(&to, "}");
	}
	json_print_raw(&to, "]");
	json_print_flush(&to);
}

void summary_json_open(FILE *out, const struct summary *summary, json_t *extra)
{
	const struct summary_list *functions = &summary->periods[PERIOD_ALL].functions;
	CLEANUP(json_decref) json_t *json = NULL;
	struct summary rest = *summary;
	const char *key, *before = "{";
	json_t *value;

	rest.periods[PERIOD_ALL].functions.count = 0;
	json = summary_json(&rest);
	json_object_update(json, extra);
	json_object_foreach(json, key, value) {
		fprintf(out, "%s\"%s\": ", before, key);
		if (!strcmp(key, "functions") && functions->count)
			print_functions(out, functions, function_keys(summary));
		else
			json_dumpf(value, out, JSON_STYLE | JSON_ENCODE_ANY);
		before = ", ";
	}
}

void quality_json(json_t *to, const struct quality *quality)
{
	json_set_count(to, "schema", SUMMARY_SCHEMA);
	add_losses(to, &quality->totals, true);
	json_set_count(to, "strobed_instructions", quality->totals.strobed);
	json_set_count(to, "missing_image", quality->totals.missing_image);
	json_object_set_new(to, "exact", json_boolean(quality_exact(quality)));
	json_set_texts(to, "warnings", quality->warnings, quality->nr_warnings);
}

json_t *trigger_json(const struct trigger *trigger)
{
	json_t *json = json_pack("{ss ss si}", "kind", trigger->kind, "detail",
				 trigger->detail ?: "", "tid", trigger->tid);

	if (trigger->signal)
		json_set_text(json, "signal", trigger->signal);
	if (trigger->label)
		json_set_text(json, "label", trigger->label);
	return json;
}
