// SPDX-License-Identifier: MIT
#include "service/snapshot-request.h"

#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "util/parse.h"
#include "util/text.h"

static int set_label(struct snapshot_request *request, const char *value)
{
	CLEANUP(free) char *label = text_printable(value);

	if (strlen(label) > LIMIT_LABEL)
		return fail(EINVAL, "a label may have at most %d bytes", LIMIT_LABEL);
	memcpy(request->label, label, strlen(label) + 1);
	return 0;
}

static int set_last(struct snapshot_request *request, const char *value)
{
	int err = parse_duration(value, &request->last_ns);

	if (!err && !request->last_ns)
		return fail(EINVAL, "\"%s\" is no time at all; write one such as 2s", value);
	return err;
}

int snapshot_request_set(struct snapshot_request *request, const char *key, const char *value)
{
	request->tasks.match_all = true;
	if (!strcmp(key, "label"))
		return set_label(request, value);
	if (!strcmp(key, "last"))
		return set_last(request, value);
	/* An empty list would select every task. */
	if (!value[strspn(value, " \t")])
		return fail(EINVAL, "it is empty");
	return strcmp(key, "pid") ? selector_set_comm(&request->tasks, value) :
				    selector_set_pids(&request->tasks, value);
}

static int set_pid(struct snapshot_request *request, json_int_t pid)
{
	CLEANUP(free) char *text = xasprintf("%" JSON_INTEGER_FORMAT, pid);

	return snapshot_request_set(request, "pid", text);
}

static int parse_key(struct snapshot_request *request, const char *key, const json_t *value,
		     int32_t peer)
{
	static const char *const keys[] = { "command", "stream", "pid", "label", "last", "comm" };
	enum { COMMAND, STREAM, PID };
	int index = parse_choice(key, keys, ARRAY_SIZE(keys));
	const char *text = json_string_value(value);

	if (index <= COMMAND)
		return index;
	if (index == STREAM) {
		request->stream = json_is_true(value);
		return json_is_boolean(value) ? 0 : fail(EINVAL, "it must be true or false");
	}
	if (index == PID && json_is_integer(value))
		return set_pid(request, json_integer_value(value));
	if (!text)
		return fail(EINVAL, "it must be a string");
	if (index == PID && !strcmp(text, "self"))
		return peer ? set_pid(request, peer) :
			      fail(ESRCH, "your process is outside csmond's PID namespace");
	return snapshot_request_set(request, keys[index], text);
}

int snapshot_request_parse(json_t *json, int32_t peer, struct snapshot_request *request)
{
	const char *key;
	json_t *value;

	memset(request, 0, sizeof(*request));
	json_object_foreach(json, key, value) {
		if (parse_key(request, key, value, peer))
			return fail(EINVAL, "the request's \"%.40s\": %s", key, failure());
	}
	return 0;
}

char *snapshot_request_text(const struct snapshot_request *request)
{
	const struct task_selector *tasks = &request->tasks;
	CLEANUP(free) char *names = selector_comm_text(tasks);
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		out_of_memory();
	if (request->last_ns)
		fprintf(out, "the last %s", text_duration((double)request->last_ns).s);
	if (!selector_is_empty(tasks))
		fprintf(out, "%s%s", request->last_ns ? " of " : "only ", names);
	if (tasks->nr_pids)
		fprintf(out, "%sprocess%s", *names ? " in " : "", tasks->nr_pids > 1 ? "es" : "");
	for (size_t i = 0; i < tasks->nr_pids; i++)
		fprintf(out, "%s %d", i ? "," : "", tasks->pids[i]);
	fclose(out);
	return text;
}
