// SPDX-License-Identifier: MIT
/* One screen: health, then rates, CPUs, processes and functions over each window. */
#include "output/screen.h"

#include <string.h>
#include <time.h>

#include "symbols/python/python.h"
#include "output/watch-json.h"

#define WINDOWS 3
#define LABEL_COLUMNS 41
#define CELL_COLUMNS 13
#define OBJECT_COLUMNS 12
#define CPU_ROWS 4
#define PROCESS_ROWS 3
#define FUNCTION_ROWS 6

struct view {
	FILE *out;
	const json_t *stats;
	/* The windows, or once a replay's input has ended, its totals alone. */
	const json_t *columns[WINDOWS];
	size_t nr_columns;
};

typedef struct text (*cell_maker)(const json_t *counts, const char *key);

static void print_row(const struct view *view, const char *label, const struct text *cells)
{
	fputs(text_fit(label, LABEL_COLUMNS).s, view->out);
	for (size_t i = 0; i < view->nr_columns; i++)
		fprintf(view->out, "%*s", CELL_COLUMNS, cells[i].s);
	fputc('\n', view->out);
}

static void print_figure(const struct view *view, const char *label, cell_maker make,
			 const char *key)
{
	struct text cells[WINDOWS];

	for (size_t i = 0; i < view->nr_columns; i++)
		cells[i] = make(view->columns[i], key);
	print_row(view, label, cells);
}

/* Per second in a window; as it is in the totals. */
static struct text rate(const json_t *counts, double amount, struct text (*format)(double))
{
	double seconds = json_get_number(counts, "seconds");
	struct text t = format(seconds ? amount / seconds : amount);

	if (json_object_get(counts, "seconds"))
		strcat(t.s, "/s");
	return t;
}

static struct text byte_rate(const json_t *counts, const char *key)
{
	return rate(counts, json_get_number(json_object_get(counts, "bytes"), key), text_bytes);
}

static bool is_same(const json_t *a, const json_t *b)
{
	static const char *const keys[] = { "buffer", "trace_id", "pid", "object", "name" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *value = json_object_get(a, keys[i]);

		if (value && !json_equal((json_t *)value, json_object_get(b, keys[i])))
			return false;
	}
	return true;
}

static const json_t *find_row(const json_t *counts, const char *list, const json_t *like)
{
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(counts, list), i, row) {
		if (is_same(like, row))
			return row;
	}
	return NULL;
}

static double stream_weight(const json_t *stream)
{
	double instructions = json_get_number(stream, "instructions");

	return instructions ? instructions / (json_get_number(stream, "share_decoded") ?: 1) :
			      json_get_number(stream, "bytes");
}

/* The busiest of the latest window, then of the longer ones, so that a change shows at once. */
static const json_t *next_busiest(const struct view *view, const char *list, const json_t **shown,
				  size_t nr_shown)
{
	const json_t *best = NULL, *row;
	size_t i;

	for (size_t column = 0; !best && column < view->nr_columns; column++) {
		json_array_foreach(json_object_get(view->columns[column], list), i, row) {
			/* Only the streams are in no order of rank. */
			bool wanted = json_object_get(row, "buffer") ?
					      stream_weight(row) > stream_weight(best) :
					      !best;

			for (size_t s = 0; wanted && s < nr_shown; s++)
				wanted = !is_same(shown[s], row);
			best = wanted ? row : best;
		}
	}
	return best;
}

static char *label_stream(const json_t *row)
{
	const json_t *cpu = json_object_get(row, "cpu");

	if (json_is_integer(cpu))
		return xasprintf("  cpu %.0f", json_number_value(cpu));
	return xasprintf("  %s", json_get_text(row, "buffer"));
}

static char *label_process(const json_t *row)
{
	if (json_get_number(row, "pid") > 0)
		return xasprintf("  %s (%.0f)%s", json_get_text(row, "comm"),
				 json_get_number(row, "pid"), screen_task_note(row));
	return xasprintf("  %s%s", json_get_text(row, "comm"), screen_task_note(row));
}

static char *label_function(const json_t *row)
{
	const char *key = name_is_python(json_get_text(row, "name")) ? "short_name" : "name";

	return xasprintf("  %s %s",
			 text_fit(json_get_text(row, key), LABEL_COLUMNS - OBJECT_COLUMNS - 3).s,
			 basename(json_get_text(row, "object")));
}

/* The share is rounded down, so that only all of it reads as 100%. */
static struct text stream_cell(const json_t *row, const json_t *counts)
{
	const json_t *share = json_object_get(row, "share_decoded");
	struct text cell = rate(counts, json_get_number(row, "instructions"), text_count);
	size_t used = strlen(cell.s);

	if (json_is_number(share))
		snprintf(cell.s + used, sizeof(cell.s) - used, " %3d%%",
			 (int)(100 * json_number_value(share) + 1e-7));
	else
		strcat(cell.s, "    -");
	return cell;
}

static struct text decoded_cell(const json_t *counts, const char *key)
{
	return stream_cell(counts, counts);
}

static struct text share_cell(const json_t *row, const json_t *counts)
{
	double estimate = screen_estimate(row);

	if (!estimate)
		return text_percent(0, 0);
	return screen_mark(counts, text_percent(estimate, screen_estimate(counts)));
}

static void print_list(const struct view *view, const char *list, size_t limit,
		       char *(*make_label)(const json_t *row),
		       struct text (*make_cell)(const json_t *row, const json_t *counts))
{
	const json_t *shown[FUNCTION_ROWS];

	for (size_t n = 0; n < limit && (shown[n] = next_busiest(view, list, shown, n)); n++) {
		CLEANUP(free) char *label = make_label(shown[n]);
		struct text cells[WINDOWS];

		for (size_t i = 0; i < view->nr_columns; i++)
			cells[i] = make_cell(find_row(view->columns[i], list, shown[n]),
					     view->columns[i]);
		print_row(view, label, cells);
	}
}

static void print_processes(const struct view *view)
{
	bool timed = json_get_number(view->columns[view->nr_columns - 1], "cpu_ns");

	if (timed)
		print_figure(view, "processes' CPU, in this share of time:", screen_share,
			     "sched_covered");
	else
		print_figure(view, "processes, in this share of the trace:", screen_share,
			     "share_decoded");
	print_list(view, "processes", PROCESS_ROWS, label_process, timed ? screen_cpu : share_cell);
}

static void print_legend(const struct view *view)
{
	const json_t *longest = view->columns[view->nr_columns - 1];
	CLEANUP(free) char *strobed = screen_strobed(view->columns[0]);

	if (strobed)
		screen_paragraph(view->out, "strobed  ", strobed);
	if (screen_estimate(longest) > json_get_number(longest, "instructions"))
		fputs("~ marks an estimate: each thread is scaled by how much of it was decoded\n",
		      view->out);
}

static void print_health(FILE *out, const json_t *stats)
{
	time_t when = (time_t)json_get_number(stats, "time");
	const json_t *value;
	char stamp[48];
	struct tm parts;
	size_t i;

	strftime(stamp, sizeof(stamp), "%Y-%m-%d %H:%M:%S %Z", localtime_r(&when, &parts));
	fprintf(out, "csmond   %s, source %s, at %s\n", json_get_text(stats, "state"),
		json_get_text(stats, "source"), stamp);
	if (*json_get_text(stats, "reason"))
		screen_paragraph(out, "reason   ", json_get_text(stats, "reason"));
	fprintf(out, "health   lag %s, history %s, worst stall %s, %s\n",
		text_duration(1e6 * json_get_number(stats, "lag_ms")).s,
		text_duration(1e6 * json_get_number(stats, "history_ms")).s,
		text_duration(json_get_number(stats, "worst_stall_ns")).s,
		json_is_true(json_object_get(stats, "exact")) ? "exact" : "not exact");
	screen_paragraph(out, "gaps     ", screen_gaps(stats).s);
	value = json_array_get(json_object_get(stats, "unattributed"), 0);
	if (value) {
		CLEANUP(free)
		char *line = xasprintf(
			"%.0f times, most often %s in %s", json_get_number(stats, "missing_image"),
			basename(json_get_text(value, "object")), json_get_text(value, "comm"));

		screen_paragraph(out, "no image ", line);
	}
	json_array_foreach(json_object_get(stats, "untraced"), i, value) {
		CLEANUP(free)
		char *line = xasprintf("cpu %.0f: %s", json_get_number(value, "cpu"),
				       json_get_text(value, "reason"));

		screen_paragraph(out, "untraced ", line);
	}
	json_array_foreach(json_object_get(stats, "watches"), i, value) {
		CLEANUP(free)
		char *line = xasprintf("%s: %s", json_get_text(value, "name"), watch_line(value).s);

		screen_paragraph(out, "watch    ", line);
		if (*watch_cycle_line(value).s)
			screen_paragraph(out, "         ", watch_cycle_line(value).s);
	}
	value = json_object_get(stats, "last_slow");
	if (value) {
		screen_paragraph(out, "slow     ", json_get_text(value, "detail"));
		fprintf(out, "         %s\n", json_get_text(value, "snapshot"));
		if (*json_get_text(value, "cause"))
			screen_paragraph(out, "         ", json_get_text(value, "cause"));
	}
	json_array_foreach(json_object_get(stats, "warnings"), i, value)
		screen_paragraph(out, "warning  ", json_string_value(value));
}

void screen_stats(FILE *out, const json_t *stats)
{
	struct text headings[WINDOWS] = { { "1s" }, { "10s" }, { "60s" } };
	struct view view = { out, stats, .nr_columns = WINDOWS };

	for (size_t i = 0; i < WINDOWS; i++)
		view.columns[i] = json_object_get(json_object_get(stats, "windows"), headings[i].s);
	if (!strcmp(json_get_text(stats, "state"), "ended")) {
		view.columns[0] = stats;
		view.nr_columns = 1;
		strcpy(headings[0].s, "total");
	}
	print_health(out, stats);
	print_row(&view, "", headings);
	print_figure(&view, "trace", byte_rate, "captured");
	print_figure(&view, "time covered", screen_share, "time_covered");
	print_figure(&view, "instructions decoded, in this share:", decoded_cell, NULL);
	print_list(&view, "streams", CPU_ROWS, label_stream, stream_cell);
	print_processes(&view);
	print_figure(&view, "functions, in this share of the trace:", screen_share,
		     "share_decoded");
	print_list(&view, "functions", FUNCTION_ROWS, label_function, share_cell);
	print_legend(&view);
}
