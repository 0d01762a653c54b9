// SPDX-License-Identifier: MIT
#include "output/screen.h"

#include <string.h>

static bool is_estimated(const json_t *summary)
{
	return screen_estimate(summary) > json_get_number(summary, "instructions");
}

static void print_overview(FILE *out, const json_t *summary)
{
	const json_t *bytes = json_object_get(summary, "bytes"), *value;
	CLEANUP(free) char *fates = NULL, *strobed = screen_strobed(summary);
	size_t i;

	fprintf(out, "instructions  %.0f (%s)\n", json_get_number(summary, "instructions"),
		json_is_true(json_object_get(summary, "exact")) ? "exact" : "not exact");
	if (*json_get_text(summary, "selection"))
		screen_paragraph(out, "only          ", json_get_text(summary, "selection"));
	if (is_estimated(summary))
		fprintf(out, "estimated     ~%.0f ran; ~ marks an estimate\n",
			screen_estimate(summary));
	if (strobed)
		screen_paragraph(out, "strobed       ", strobed);
	fprintf(out, "exceptions    %.0f\n", json_get_number(summary, "exceptions"));
	if (json_get_number(summary, "messages"))
		fprintf(out, "messages      %.0f\n", json_get_number(summary, "messages"));
	fates = xasprintf(
		"%s, %s of it decoded; framing %s, before a sync point %s, skipped %s, dropped %s",
		text_bytes(json_get_number(bytes, "captured")).s,
		screen_share(summary, "share_decoded").s,
		text_bytes(json_get_number(bytes, "overhead")).s,
		text_bytes(json_get_number(bytes, "unsynced")).s,
		text_bytes(json_get_number(bytes, "skipped")).s,
		text_bytes(json_get_number(bytes, "dropped")).s);
	screen_paragraph(out, "trace         ", fates);
	screen_paragraph(out, "gaps          ", screen_gaps(summary).s);
	if (json_is_number(json_object_get(summary, "time_covered")))
		fprintf(out, "time covered  %s\n", screen_share(summary, "time_covered").s);
	if (json_get_number(summary, "cpu_ns") && json_get_number(summary, "sched_covered") < 1)
		fprintf(out, "run time      known for %s of the time\n",
			screen_share(summary, "sched_covered").s);
	if (*json_get_text(json_object_get(summary, "trigger"), "detail"))
		screen_paragraph(out, "trigger       ",
				 json_get_text(json_object_get(summary, "trigger"), "detail"));
	if (*json_get_text(json_object_get(summary, "trigger"), "label"))
		screen_paragraph(out, "label         ",
				 json_get_text(json_object_get(summary, "trigger"), "label"));
	json_array_foreach(json_object_get(summary, "warnings"), i, value)
		screen_paragraph(out, "warning       ", json_string_value(value));
}

static void print_stream(FILE *out, const json_t *stream, const json_t *summary)
{
	const json_t *cpu = json_object_get(stream, "cpu");

	fprintf(out, "%s %#6x %4s %-8s %-12s %14.0f %10.0f\n",
		text_fit(json_get_text(stream, "buffer"), 20).s,
		(unsigned int)json_get_number(stream, "trace_id"),
		json_is_integer(cpu) ? text_count(json_number_value(cpu)).s : "-",
		json_get_text(stream, "protocol"), json_get_text(stream, "decoder"),
		json_get_number(stream, "instructions"), json_get_number(stream, "exceptions"));
}

/* What was decoded; then, where some was not, the estimate; then the share. */
static void print_instructions(FILE *out, const json_t *row, const json_t *summary)
{
	struct text estimate;

	snprintf(estimate.s, sizeof(estimate.s), "%.0f", screen_estimate(row));
	fprintf(out, "%14.0f", json_get_number(row, "instructions"));
	if (is_estimated(summary))
		fprintf(out, " %15s", screen_mark(row, estimate).s);
	fprintf(out, " %6s",
		screen_mark(summary, text_percent(screen_estimate(row), screen_estimate(summary)))
			.s);
}

static void print_thread(FILE *out, const json_t *thread, const json_t *summary)
{
	double ns = json_get_number(thread, "cpu_ns");

	print_instructions(out, thread, summary);
	if (json_get_number(summary, "cpu_ns"))
		fprintf(out, " %8s", ns ? text_duration(ns).s : "-");
	fprintf(out, " %8.0f %8.0f  %s%s\n", json_get_number(thread, "pid"),
		json_get_number(thread, "tid"), json_get_text(thread, "comm"),
		screen_task_note(thread));
}

static void print_time(FILE *out, const json_t *row, const char *key)
{
	if (json_object_get(row, key))
		fprintf(out, " %8s", text_duration(json_get_number(row, key)).s);
}

/* Names come last and whole: a report is not held to one screen. */
static void print_name(FILE *out, const json_t *function)
{
	fprintf(out, "  %s (%s)\n", json_get_text(function, "short_name"),
		basename(json_get_text(function, "object")));
}

static void print_function(FILE *out, const json_t *function, const json_t *summary)
{
	print_instructions(out, function, summary);
	print_time(out, function, "ns");
	fprintf(out, " %11.0f", json_get_number(function, "calls"));
	if (json_object_get(function, "cycles"))
		fprintf(out, " %14.0f", json_get_number(function, "cycles"));
	print_name(out, function);
}

static void print_inclusive(FILE *out, const json_t *function, const json_t *summary)
{
	double inclusive = json_get_number(function, "inclusive_instructions");

	fprintf(out, "%14.0f %6s", inclusive,
		text_percent(inclusive, json_get_number(summary, "instructions")).s);
	print_time(out, function, "inclusive_ns");
	fprintf(out, " %14.0f %11.0f", json_get_number(function, "instructions"),
		json_get_number(function, "calls"));
	print_name(out, function);
}

static void print_place(FILE *out, const char *before, const json_t *row)
{
	if (*json_get_text(row, "file"))
		fprintf(out, "%s%s:%.0f", before, basename(json_get_text(row, "file")),
			json_get_number(row, "line"));
}

static void print_line(FILE *out, const json_t *line, const json_t *summary)
{
	print_instructions(out, line, summary);
	print_time(out, line, "ns");
	print_place(out, "  ", line);
	fprintf(out, " (%s)\n", json_get_text(line, "function"));
}

static void print_inlined(FILE *out, const json_t *inlined, const json_t *summary)
{
	print_instructions(out, inlined, summary);
	print_time(out, inlined, "ns");
	fprintf(out, " %14.0f  %s in %s\n", json_get_number(inlined, "inclusive_instructions"),
		json_get_text(inlined, "short_name"), json_get_text(inlined, "in_short_name"));
}

/* The inlined functions follow, from the outermost to the one that makes the call. */
static void print_caller(FILE *out, const json_t *caller, const json_t *summary)
{
	const json_t *inlined = json_object_get(caller, "inlined");
	int indent = json_object_get(caller, "ns") ? 40 : 31;

	fprintf(out, "%14.0f %14.0f", json_get_number(caller, "calls"),
		json_get_number(caller, "instructions"));
	print_time(out, caller, "ns");
	fprintf(out, "  %s", json_get_text(caller, "short_name"));
	print_place(out, " at ", caller);
	if (!*json_get_text(caller, "file") && *json_get_text(caller, "object"))
		fprintf(out, " (%s)", basename(json_get_text(caller, "object")));
	for (size_t i = json_array_size(inlined); i--;) {
		fprintf(out, "\n%*s  inlined %s", indent, "",
			json_get_text(json_array_get(inlined, i), "short_name"));
		print_place(out, " at ", json_array_get(inlined, i));
	}
	fputc('\n', out);
}

static void print_probe(FILE *out, const json_t *probe, const json_t *summary)
{
	double hits = json_get_number(probe, "hits");
	double estimated = json_get_number(probe, "estimated_hits");
	struct text estimate;

	snprintf(estimate.s, sizeof(estimate.s), "%s%.0f", estimated > hits ? "~" : "", estimated);
	fprintf(out, "%14.0f", hits);
	if (is_estimated(summary))
		fprintf(out, " %15s", estimate.s);
	fprintf(out, "  %s (%s)\n", json_get_text(probe, "name"),
		basename(json_get_text(probe, "object")));
}

static void print_unattributed(FILE *out, const json_t *entry, const json_t *summary)
{
	fprintf(out, "%14.0f %8.0f  %s in %s: %s\n", json_get_number(entry, "missing_image"),
		json_get_number(entry, "pid"), json_get_text(entry, "object"),
		json_get_text(entry, "comm"), json_get_text(entry, "reason"));
}

static void print_table(FILE *out, const json_t *summary, const json_t *rows, size_t limit,
			const char *heading,
			void (*print)(FILE *out, const json_t *row, const json_t *summary))
{
	size_t count = json_array_size(rows);

	if (count)
		fprintf(out, "\n%s\n", heading);
	for (size_t i = 0; i < MIN(count, limit); i++)
		print(out, json_array_get(rows, i), summary);
	if (count > limit)
		fprintf(out, "  and %zu more; --top N or --json lists them\n", count - limit);
}

static const char *counts_heading(const json_t *summary)
{
	return is_estimated(summary) ? "  instructions       estimated  share" :
				       "  instructions  share";
}

static const char *time_heading(const json_t *rows)
{
	return json_object_get(json_array_get(rows, 0), "ns") ? "     time" : "";
}

static int compare_inclusive(const void *left, const void *right)
{
	const json_t *const *a = left, *const *b = right;

	return COMPARE(json_get_number(*b, "inclusive_instructions"), json_get_number(*a, "inclusive_instructions")) ?:
		       COMPARE(json_get_number(*a, "instructions"),
			       json_get_number(*b, "instructions"));
}

static json_t *by_inclusive(const json_t *functions)
{
	size_t count = json_array_size(functions);
	CLEANUP(free) json_t **rows = xcalloc(count, sizeof(*rows));
	json_t *sorted = json_array();

	for (size_t i = 0; i < count; i++)
		rows[i] = json_array_get(functions, i);
	qsort(rows, count, sizeof(*rows), compare_inclusive);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, rows[i]);
	return sorted;
}

static void print_functions(FILE *out, const json_t *summary, size_t limit)
{
	const json_t *rows = json_object_get(summary, "functions");
	CLEANUP(json_decref) json_t *sorted = NULL;
	struct text heading;

	snprintf(heading.s, sizeof(heading.s), "%s%s       calls%s  function",
		 counts_heading(summary), time_heading(rows),
		 json_object_get(summary, "cycles") ? "         cycles" : "");
	print_table(out, summary, rows, limit, heading.s, print_function);
	if (!json_object_get(json_array_get(rows, 0), "inclusive_instructions"))
		return;
	sorted = by_inclusive(rows);
	snprintf(heading.s, sizeof(heading.s),
		 "     inclusive  share%s            own       calls  function",
		 time_heading(rows));
	print_table(out, summary, sorted, limit, heading.s, print_inclusive);
}

static void print_source(FILE *out, const json_t *summary, size_t limit)
{
	const json_t *lines = json_object_get(summary, "lines");
	const json_t *inlined = json_object_get(summary, "inlined");
	const json_t *callers = json_object_get(summary, "callers");
	struct text heading;

	snprintf(heading.s, sizeof(heading.s), "%s%s  line", counts_heading(summary),
		 time_heading(lines));
	print_table(out, summary, lines, limit, heading.s, print_line);
	snprintf(heading.s, sizeof(heading.s), "%s%s      inclusive  inlined function",
		 counts_heading(summary), time_heading(inlined));
	print_table(out, summary, inlined, limit, heading.s, print_inlined);
	snprintf(heading.s, sizeof(heading.s), "         calls   instructions%s  caller of %s",
		 time_heading(callers), json_get_text(summary, "callee"));
	print_table(out, summary, callers, limit, heading.s, print_caller);
}

void screen_report(FILE *out, const json_t *summary, size_t limit)
{
	CLEANUP(free)
	char *threads = xasprintf("%s%s      pid      tid  thread", counts_heading(summary),
				  json_get_number(summary, "cpu_ns") ? " run time" : "");

	print_overview(out, summary);
	print_table(
		out, summary, json_object_get(summary, "streams"), limit,
		"buffer                   id  cpu protocol decoder        instructions exceptions",
		print_stream);
	print_table(out, summary, json_object_get(summary, "threads"), limit, threads,
		    print_thread);
	print_functions(out, summary, limit);
	print_source(out, summary, limit);
	print_table(out, summary, json_object_get(summary, "probes"), limit,
		    is_estimated(summary) ? "          hits       estimated  probe" :
					    "          hits  probe",
		    print_probe);
	print_table(out, summary, json_object_get(summary, "unattributed"), limit,
		    "        visits      pid  code with no image", print_unattributed);
}
