// SPDX-License-Identifier: MIT
#include "output/explain/explain.h"

#define SCHEMA 1

static const char *const detail_names[] = {
	[DETAIL_AS_USUAL] = "as_usual",
	[DETAIL_FILTERED] = "filtered_out",
	[DETAIL_STOPPED] = "stopped",
	[DETAIL_STILL_BLOCKED] = "still_blocked",
	[DETAIL_PREEMPTED] = "preempted",
	[DETAIL_WOKEN] = "woken",
	[DETAIL_TIMER_LATE] = "timer_late",
	[DETAIL_NO_TRACE] = "no_trace",
	[DETAIL_NO_RECORDS] = "no_scheduling_records",
};

static json_t *path_json(const struct path *path)
{
	json_t *names = json_array();

	for (size_t i = 0; i < path->count; i++)
		json_array_append_new(names, json_string(path->frames[i].function) ?: json_null());
	return names;
}

static void set_line(json_t *json, const struct place *place)
{
	if (!place || !place->file)
		return;
	json_set_text(json, "file", place->file);
	json_set_count(json, "line", place->line);
}

static json_t *place_json(const struct place *place)
{
	json_t *json = json_object();

	json_set_text(json, "function", place->function);
	set_line(json, place);
	return json;
}

/* The keys that a cause and the thread behind it share. */
static void set_doing(json_t *json, const struct cause *cause)
{
	json_set_text(json, "kind", cause_kind_names[cause->kind]);
	json_set_count(json, "ns", cause->ns);
	json_object_set_new(json, "path", path_json(&cause->path));
	set_line(json, path_last_line(&cause->path));
	if (cause->kernel_path.count)
		json_object_set_new(json, "kernel_path", path_json(&cause->kernel_path));
	if (cause->detail)
		json_set_text(json, "detail", detail_names[cause->detail]);
	if (cause->call)
		json_set_text(json, "system_call", cause->call);
	if (cause->ticks_ns)
		json_set_count(json, "ticks_ns", cause->ticks_ns);
	if (cause->count)
		json_set_count(json, "count", cause->count);
	if (cause->cpu >= 0)
		json_set_count(json, "cpu", cause->cpu);
}

static json_t *other_json(const struct other *by)
{
	json_t *json = json_object();

	if (by->name) {
		json_set_text(json, "name", by->name);
		return json;
	}
	json_object_set_new(json, "pid", json_integer(by->thread.pid));
	json_object_set_new(json, "tid", json_integer(by->thread.tid));
	json_set_text(json, "comm", by->thread.comm);
	if (by->doing)
		set_doing(json, by->doing);
	else
		json_object_set_new(json, "path", json_array());
	return json;
}

static json_t *cause_json(const struct cause *cause)
{
	json_t *json = json_object(), *link = json;

	set_doing(json, cause);
	json_object_set_new(json, "unusual", json_boolean(cause->unusual));
	if (cause->left_usual.function)
		json_object_set_new(json, "left_usual_at", place_json(&cause->left_usual));
	if (cause->loop.at.function) {
		json_t *loop = place_json(&cause->loop.at);

		json_set_count(loop, "count", cause->loop.count);
		json_object_set_new(loop, "usual_count", json_real(cause->loop.usual_count));
		json_object_set_new(loop, "estimated", json_boolean(cause->loop.estimated));
		json_object_set_new(json, "loop", loop);
	}
	if (cause->inversion)
		json_object_set_new(json, "priority_inversion", json_true());
	for (; cause && (cause->by.name || cause->by.thread.tid); cause = cause->by.doing) {
		json_t *next = other_json(&cause->by);

		json_object_set_new(link, "by", next);
		link = next;
	}
	return json;
}

json_t *explanation_json(const struct explanation *explanation)
{
	const struct quality *quality = &explanation->quality;
	json_t *json = json_pack("{si si si}", "schema", SCHEMA, "pid", explanation->thread.pid,
				 "tid", explanation->thread.tid);
	json_t *causes = json_array();

	json_set_text(json, "comm", explanation->thread.comm);
	json_set_count(json, "start_ns", explanation->start_ns);
	json_set_count(json, "end_ns", explanation->end_ns);
	json_set_count(json, "total_ns", explanation->end_ns - explanation->start_ns);
	if (explanation->nr_usual)
		json_set_count(json, "usual_ns", explanation->usual_ns);
	else
		json_object_set_new(json, "usual_ns", json_null());
	json_set_count(json, "usual_count", explanation->nr_usual);
	json_object_set_new(json, "unfinished", json_boolean(explanation->unfinished));
	json_object_set_new(json, "cut", json_boolean(explanation->cut));
	for (size_t i = 0; i < explanation->nr_causes; i++)
		json_array_append_new(causes, cause_json(&explanation->causes[i]));
	json_object_set_new(json, "causes", causes);
	json_object_set_new(json, "exact", json_boolean(!quality->incomplete));
	json_set_texts(json, "warnings", quality->warnings, quality->nr_warnings);
	return json;
}
