// SPDX-License-Identifier: MIT
#include "output/backtrace.h"

#include <string.h>

#include "util/text.h"

/* Of a deeper stack, only so many frames at each end are shown. */
#define SHOWN_AT_EACH_END 50

static bool is(const json_t *json, const char *key, const char *text)
{
	return !strcmp(json_get_text(json, key), text);
}

static bool is_set(const json_t *json, const char *key)
{
	return json_is_true(json_object_get(json, key));
}

static void print_bad_branch(FILE *out, const json_t *frame)
{
	const char *target = json_get_text(frame, "bad_target");

	if (is(frame, "bad_branch", "return"))
		fprintf(out, "       -- returned to %s, which is no code: a smashed stack\n",
			target);
	else if (*target)
		fprintf(out, "       -- %s %s, which is no code\n",
			is(frame, "bad_branch", "call") ? "called" : "jumped to", target);
}

static void print_frame(FILE *out, const json_t *frame, size_t number)
{
	const char *file = json_get_text(frame, "file"), *object = json_get_text(frame, "object");
	const char *address = json_get_text(frame, "address");

	print_bad_branch(out, frame);
	fprintf(out, "  #%-3zu %s", number, json_get_text(frame, "short_name"));
	if (*file && json_get_number(frame, "line"))
		fprintf(out, " (%s:%.0f)", basename(file), json_get_number(frame, "line"));
	else if (*object)
		fprintf(out, " (%s%s%s)", basename(object), *address ? " " : "", address);
	fputs(is_set(frame, "inlined")		   ? " [inlined]\n" :
	      is(frame, "entered_by", "tail_call") ? " [tail call]\n" :
						     "\n",
	      out);
	if (is(frame, "entered_by", "signal"))
		fputs("       -- signal handler\n", out);
	if (is(frame, "entered_by", "stray_return"))
		fputs("       -- the next frame returned here, not to its caller\n", out);
	if (is_set(frame, "joined"))
		fputs("       -- the rest is from before a short gap in the trace\n", out);
}

static void print_stack(FILE *out, const json_t *stack)
{
	const json_t *frames = json_object_get(stack, "frames");
	size_t count = json_array_size(frames);

	for (size_t i = 0; i < count; i++) {
		if (i == SHOWN_AT_EACH_END && count - i > SHOWN_AT_EACH_END + 1) {
			fprintf(out, "       -- %zu more frames, which --json lists\n",
				count - i - SHOWN_AT_EACH_END);
			i = count - SHOWN_AT_EACH_END;
		}
		print_frame(out, json_array_get(frames, i), i);
	}
	if (!count)
		fputs("       -- the capture has no trace of it\n", out);
	else if (!is_set(stack, "complete") && !is_set(stack, "outdated"))
		fputs("       -- outer frames are missing: the trace does not show those calls\n",
		      out);
}

static void print_heading(FILE *out, const json_t *thread, bool with_process)
{
	double waited_ns = json_get_number(thread, "waited_ns");

	fprintf(out, "Thread %.0f (%s)", json_get_number(thread, "tid"),
		json_get_text(thread, "comm"));
	if (with_process && json_get_number(thread, "pid") > 0)
		fprintf(out, " of %s (%.0f)", json_get_text(thread, "process"),
			json_get_number(thread, "pid"));
	if (!is(thread, "state", "unknown"))
		fprintf(out, ": %s", json_get_text(thread, "state"));
	if (with_process && *json_get_text(thread, "signal"))
		fprintf(out, " with %s", json_get_text(thread, "signal"));
	if (*json_get_text(thread, "fault"))
		fprintf(out, " (%s)", json_get_text(thread, "fault"));
	if (waited_ns)
		fprintf(out, " for %s", text_duration(waited_ns).s);
	if (*json_get_text(thread, "system_call"))
		fprintf(out, " in %s", json_get_text(thread, "system_call"));
	fputc('\n', out);
}

static void print_thread(FILE *out, const json_t *thread, bool with_process)
{
	const json_t *thrown = json_object_get(thread, "thrown");

	print_heading(out, thread, with_process);
	if (is_set(thread, "outdated"))
		fputs("       -- it may have run on unseen: this is its last known stack, perhaps in part\n",
		      out);
	print_stack(out, thread);
	if (json_is_object(thrown)) {
		fputs("  The exception was thrown at:\n", out);
		print_stack(out, thrown);
	}
}

static void print_crash(FILE *out, const json_t *json, const json_t *thread)
{
	const char *signal = json_get_text(json, "signal");

	fprintf(out, "%s (process %.0f) %s", json_get_text(thread, "process"),
		json_get_number(thread, "pid"),
		strcmp(signal, "SIGKILL") ? "crashed" : "was killed");
	if (*signal)
		fprintf(out, " with %s", signal);
	if (*json_get_text(json, "fault_address"))
		fprintf(out, " at address %s", json_get_text(json, "fault_address"));
	fputs("\n\n", out);
}

void backtrace_print(FILE *out, const json_t *json)
{
	const json_t *threads = json_object_get(json, "threads"), *thread;
	const json_t *first = json_array_get(threads, 0);
	bool with_process = !is(first, "state", "crashed");
	size_t i;

	json_array_foreach(threads, i, thread)
		with_process |= json_get_number(thread, "pid") != json_get_number(first, "pid");
	if (is(first, "state", "crashed"))
		print_crash(out, json, first);
	json_array_foreach(threads, i, thread) {
		if (i)
			fputc('\n', out);
		print_thread(out, thread, with_process);
	}
}
