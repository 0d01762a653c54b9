// SPDX-License-Identifier: MIT
/* The rows of processes, threads or functions that the user asked for, in the order asked for. */
#include "csmonctl/top/top.h"

#include <ctype.h>
#include <string.h>

#include "output/screen.h"

/* The first of each is the order to begin with. */
static const struct column process_columns[] = {
	{ "CPU", "cpu_ns", UNIT_CPU, 6 },
	{ "INSTR", "instructions", UNIT_ESTIMATE, 9 },
	{ "SHARE", "instructions", UNIT_SHARE, 6 },
	{ "DECODED", "share_decoded", UNIT_RATIO, 8 },
	{ "PID", "pid", UNIT_ID, 8 },
	{ "PROCESS", "comm", UNIT_TEXT },
};

static const struct column thread_columns[] = {
	{ "CPU", "cpu_ns", UNIT_CPU, 6 },
	{ "INSTR", "instructions", UNIT_ESTIMATE, 9 },
	{ "DECODED", "share_decoded", UNIT_RATIO, 8 },
	{ "PID", "pid", UNIT_ID, 7 },
	{ "TID", "tid", UNIT_ID, 7 },
	{ "THREAD", "comm", UNIT_TEXT },
};

static const struct column function_columns[] = {
	{ "INSTR", "instructions", UNIT_ESTIMATE, 9 },
	{ "SHARE", "instructions", UNIT_SHARE, 6 },
	{ "CALLS", "calls", UNIT_RATE, 8 },
	{ "PER CALL", "calls", UNIT_PER_CALL, 9 },
	{ "FUNCTION", "short_name", UNIT_TEXT },
	{ "OBJECT", "object", UNIT_FILE, 14 },
};

static const struct layout {
	const char *title, *list;
	const struct column *columns;
	size_t nr_columns;
} layouts[] = {
	[VIEW_PROCESSES] = { "Processes", "processes", process_columns,
			     ARRAY_SIZE(process_columns) },
	[VIEW_THREADS] = { "Threads", "threads", thread_columns, ARRAY_SIZE(thread_columns) },
	[VIEW_FUNCTIONS] = { "Functions of all processes", "functions", function_columns,
			     ARRAY_SIZE(function_columns) },
};

static const char *text_of(const struct column *column, const json_t *row)
{
	const char *text = json_get_text(row, column->key);

	/* A service that has not been restarted since an upgrade gives no short names. */
	if (!*text)
		text = json_get_text(row, "name");
	return column->unit == UNIT_FILE ? basename(text) : text;
}

/* Negative where there is none. */
static double number_of(const struct column *column, const json_t *row)
{
	double number = json_get_number(row, column->key);

	if (column->unit == UNIT_ESTIMATE || column->unit == UNIT_SHARE)
		return screen_estimate(row);
	if (column->unit == UNIT_RATE && number)
		return number * screen_estimate(row) / json_get_number(row, "instructions");
	if (column->unit == UNIT_PER_CALL)
		return number ? json_get_number(row, "instructions") / number : -1;
	return column->unit == UNIT_ID && number <= 0 ? -1 : number;
}

struct text table_cell(const struct table *table, size_t row_index, size_t index)
{
	const struct column *column = &table->columns[index];
	const json_t *row = table->rows[row_index];
	double number = number_of(column, row);
	struct text cell = { "-" };

	if (column->unit <= UNIT_FILE)
		snprintf(cell.s, sizeof(cell.s), "%s%s", text_of(column, row),
			 screen_task_note(row));
	else if (column->unit == UNIT_CPU)
		cell = screen_cpu(row, table->counts);
	else if (column->unit == UNIT_RATIO)
		cell = screen_share(row, column->key);
	else if (column->unit == UNIT_SHARE)
		cell = screen_mark(table->whole_of, text_percent(number, table->whole));
	else if (column->unit == UNIT_RATE || column->unit == UNIT_ESTIMATE)
		cell = screen_mark(
			row, text_count(number / (json_get_number(table->counts, "seconds") ?: 1)));
	else if (number >= 0 && column->unit == UNIT_ID)
		snprintf(cell.s, sizeof(cell.s), "%.0f", number);
	else if (number >= 0)
		cell = text_count(number);
	return cell;
}

/* Names and IDs go up, and amounts down. */
static bool descends(const struct table *table)
{
	return (table->columns[table->choices->sort].unit > UNIT_ID) != table->choices->reversed;
}

struct text table_heading(const struct table *table, size_t index)
{
	const struct column *column = &table->columns[index];
	bool is_rate = (column->unit == UNIT_RATE || column->unit == UNIT_ESTIMATE) &&
		       json_object_get(table->counts, "seconds");
	const char *arrow = descends(table) ? "v" : "^";
	struct text heading;

	snprintf(heading.s, sizeof(heading.s), "%s%s%s", index == table->choices->sort ? arrow : "",
		 column->heading, is_rate ? "/s" : "");
	return heading;
}

/* By what a row is about, whatever its counts. */
static int compare_identity(const json_t *a, const json_t *b)
{
	int order = strcmp(json_get_text(a, "name"), json_get_text(b, "name")) ?:
			    strcmp(json_get_text(a, "object"), json_get_text(b, "object"));

	order = order ?: COMPARE(json_get_number(a, "pid"), json_get_number(b, "pid"));
	return order ?: COMPARE(json_get_number(a, "tid"), json_get_number(b, "tid"));
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const json_t *a = *(const json_t *const *)left, *b = *(const json_t *const *)right;
	const struct table *table = context;
	const struct column *column = &table->columns[table->choices->sort];
	int order = column->unit <= UNIT_FILE ? strcasecmp(text_of(column, a), text_of(column, b)) :
						COMPARE(number_of(column, a), number_of(column, b));

	return (descends(table) ? -order : order) ?: compare_identity(a, b);
}

static bool row_has(const struct table *table, size_t row, const char *text)
{
	for (size_t i = 0; i < table->nr_columns; i++) {
		if (table->columns[i].unit <= UNIT_ID &&
		    strcasestr(table_cell(table, row, i).s, text))
			return true;
	}
	return false;
}

static bool passes_filter(const struct table *table, size_t row)
{
	CLEANUP(free) char *filter = xstrdup(table->choices->filter);
	char *state;

	if (!*filter)
		return true;
	for (char *text = strtok_r(filter, ",", &state); text; text = strtok_r(NULL, ",", &state)) {
		if (row_has(table, row, text))
			return true;
	}
	return false;
}

static void reverse_rows(struct table *table)
{
	for (size_t i = 0; i < table->nr_rows / 2; i++) {
		const json_t **last = &table->rows[table->nr_rows - 1 - i], *first = table->rows[i];

		table->rows[i] = *last;
		*last = first;
	}
}

static void fill(struct table *table, const json_t *list)
{
	struct choices *choices = table->choices;
	const json_t *row;
	size_t i;

	table->rows = xcalloc(json_array_size(list) + 1, sizeof(json_t *));
	json_array_foreach(list, i, row) {
		table->rows[table->nr_rows] = row;
		table->nr_rows += passes_filter(table, table->nr_rows);
	}
	/* The service's own order also places the tasks whose run time is unknown. */
	if (table->columns[choices->sort].unit != UNIT_CPU)
		qsort_r(table->rows, table->nr_rows, sizeof(json_t *), compare_rows, table);
	else if (choices->reversed)
		reverse_rows(table);
	for (i = 0; choices->selected && i < table->nr_rows; i++) {
		if (!compare_identity(choices->selected, table->rows[i]))
			choices->cursor = i;
	}
	choices->cursor = MIN(choices->cursor, MAX(table->nr_rows, 1) - 1);
	if (!table->nr_rows && !*table->remark.s)
		strcpy(table->remark.s, json_array_size(list) ?
						"Nothing matches the filter." :
						"Nothing was decoded in this time.");
}

/* Why the functions of the chosen process cannot be had, or NULL. */
static const char *focus_obstacle(const struct top *top)
{
	double counted = json_get_number(json_object_get(top->stats, "focus"), "pid");

	if (*top->focus.refusal.s)
		return top->focus.refusal.s;
	if (!strcmp(json_get_text(top->stats, "state"), "ended"))
		return "the replay has ended, so no process can be counted apart";
	if (counted && counted != top->focus.pid &&
	    json_get_number(top->stats, "monotonic_ms") > top->focus.asked_ms + 2500)
		return "another top has chosen a process; Enter takes the choice back";
	return NULL;
}

/* The service began to count at our request, so a longer window would understate the rates. */
static enum window focus_window(const struct top *top)
{
	double ms = json_get_number(top->stats, "monotonic_ms") - top->focus.since_ms;
	enum window covered = ms >= 60e3 ? WINDOW_60S : ms >= 10e3 ? WINDOW_10S : WINDOW_1S;

	return MIN(top->window, covered);
}

static const json_t *focus_rows(const struct top *top, struct table *table)
{
	const char *comm = top->focus.comm;
	const json_t *rows = json_object_get(json_object_get(table->counts, "focus"), "functions");
	const json_t *row;
	double listed = 0;
	size_t i;

	/* Both lists are cut to the busiest, so either may fall short of the process's total. */
	json_array_foreach(rows, i, row)
		listed += screen_estimate(row);
	table->whole = listed;
	json_array_foreach(json_object_get(table->counts, "processes"), i, row) {
		if (json_get_number(row, "pid") != top->focus.pid)
			continue;
		table->whole = MAX(listed, screen_estimate(row));
		table->whole_of = row;
		comm = json_get_text(row, "comm");
	}
	snprintf(table->title.s, sizeof(table->title.s), "Functions of %.80s (%d)",
		 *comm ? comm : "process", top->focus.pid);
	if (!top->focus.since_ms)
		strcpy(table->remark.s, "Counting...");
	return top->focus.since_ms ? rows : NULL;
}

static void finish_title(struct table *table, enum window window)
{
	size_t used = strlen(table->title.s);

	snprintf(table->title.s + used, sizeof(table->title.s) - used,
		 ", %s%s, in %.8s of the trace%s%s%s", window == WINDOW_TOTAL ? "" : "last ",
		 window_names[window], screen_share(table->counts, "share_decoded").s,
		 *screen_mark(table->counts, (struct text){ "" }).s ? " (~ estimated)" : "",
		 *table->choices->filter ? ", matching " : "", table->choices->filter);
}

void table_make(struct top *top, struct table *table)
{
	const char *obstacle = top->view == VIEW_FOCUS ? focus_obstacle(top) : NULL;
	bool focused = top->view == VIEW_FOCUS && !obstacle;
	const struct layout *layout = &layouts[MIN(top->view, VIEW_FUNCTIONS)];
	enum window window = focused ? focus_window(top) : top->window;
	const json_t *list;

	if (!strcmp(json_get_text(top->stats, "state"), "ended"))
		window = WINDOW_TOTAL;
	*table = (struct table){
		.columns = layout->columns,
		.nr_columns = layout->nr_columns,
		.choices = &top->choices[top->view],
		.counts = counts_in(top, window),
	};
	table->whole_of = table->counts;
	table->whole = screen_estimate(table->counts);
	snprintf(table->title.s, sizeof(table->title.s), "%s", layout->title);
	list = json_object_get(table->counts, layout->list);
	if (focused)
		list = focus_rows(top, table);
	if (obstacle) {
		snprintf(table->remark.s, sizeof(table->remark.s), "%s", obstacle);
		table->remark.s[0] = (char)toupper((unsigned char)*obstacle);
	}
	finish_title(table, window);
	fill(table, list);
}

void table_clear(struct table *table)
{
	free(table->rows);
}

void table_move(struct table *table, long rows)
{
	struct choices *choices = table->choices;

	if (!table->nr_rows)
		return;
	choices->cursor = MIN((size_t)MAX((long)choices->cursor + rows, 0), table->nr_rows - 1);
	json_decref(choices->selected);
	choices->selected = json_incref((json_t *)table->rows[choices->cursor]);
}
