// SPDX-License-Identifier: MIT
/* An explanation as one screen, and as one line. */
#include "output/explain/explain.h"

#include <inttypes.h>
#include <string.h>

#define MAX_ROWS 7
#define SHOWN_FRAMES 3
#define INDENT "                "
/* As struct sched_event counts. */
#define PRIORITY_FIRST_NORMAL 101
#define PRIORITY_NICE_0 121

/* @line_break is what comes between two clauses about one cause. */
struct printer {
	FILE *out;
	const struct explanation *explanation;
	const char *line_break;
};

static void print_line_number(FILE *out, const struct place *place)
{
	fprintf(out, "%s:%" PRIu32, basename(place->file), place->line);
}

static void print_frames(FILE *out, const struct path *path)
{
	size_t first = path->count - MIN(path->count, SHOWN_FRAMES);

	for (size_t i = first; i < path->count; i++)
		fprintf(out, "%s%s", i > first ? " > " : "", path->frames[i].function);
}

static void print_path(FILE *out, const char *before, const struct cause *cause)
{
	const struct place *place = path_last_line(&cause->path);

	if (!cause->path.count && !cause->kernel_path.count)
		return;
	fputs(before, out);
	print_frames(out, cause->path.count ? &cause->path : &cause->kernel_path);
	if (place) {
		fputs(" (", out);
		print_line_number(out, place);
		fputc(')', out);
	}
}

/* Unless the last frame has named it. */
static void print_call(FILE *out, const struct cause *cause)
{
	const struct path *path = &cause->path;

	if (cause->call && !path->count)
		fprintf(out, " in %s", cause->call);
	else if (cause->call && strcmp(cause->call, path->frames[path->count - 1].function) != 0)
		fprintf(out, " [%s]", cause->call);
}

static void print_thread(FILE *out, const struct thread_info *thread)
{
	if (thread->pid == TID_UNKNOWN)
		fprintf(out, "thread %d", thread->tid);
	else
		fprintf(out, "%s (%d)", thread->comm, thread->tid);
}

static const char *unit_of(const struct explanation *explanation)
{
	if (explanation->subject == SUBJECT_PROBES)
		return "interval";
	return explanation->subject == SUBJECT_CALL ? "call" : "cycle";
}

static const char *headline(const struct cause *cause)
{
	static const char *const details[] = {
		[DETAIL_AS_USUAL] = "running, as usual",
		[DETAIL_FILTERED] = "running code that was not traced",
		[DETAIL_STOPPED] = "stopped",
		[DETAIL_STILL_BLOCKED] = "blocked",
		[DETAIL_PREEMPTED] = "preempted",
		[DETAIL_WOKEN] = "woken, but waiting for a CPU",
		[DETAIL_TIMER_LATE] = "due, but waiting for its timer's interrupt",
		[DETAIL_NO_TRACE] = "unknown: not in the trace",
		[DETAIL_NO_RECORDS] = "unknown: no scheduling records",
	};

	return cause->detail ? details[cause->detail] : cause_kind_names[cause->kind];
}

static void print_count(FILE *out, const struct cause *cause)
{
	if (cause->count > 1)
		fprintf(out, " (%" PRIu64 ")", cause->count);
}

static void print_subject(const struct printer *printer, const struct cause *cause)
{
	const char *plural = cause->count > 1 ? "s" : "";
	FILE *out = printer->out;

	if (cause->kind == CAUSE_PAGE_FAULT)
		fprintf(out, "page fault%s", plural);
	else if (cause->kind == CAUSE_SYSTEM_CALL && cause->call && !strcmp(cause->call, "trap"))
		fprintf(out, "trap%s", plural);
	else if (cause->kind == CAUSE_SYSTEM_CALL)
		fprintf(out, "system call%s%s", cause->call ? " " : "", cause->call ?: "");
	else if (cause->kind == CAUSE_INTERRUPT && cause->by.name)
		fprintf(out, "interrupt %s", cause->by.name);
	else if (cause->kind == CAUSE_INTERRUPT)
		fputs(printer->explanation->has_records ? "interrupts" : "interrupts or preemption",
		      out);
	else
		fputs(headline(cause), out);
	if (cause->kind != CAUSE_RUNNABLE)
		print_count(out, cause);
	if (cause->kind == CAUSE_INTERRUPT || cause->detail == DETAIL_WOKEN ||
	    cause->detail == DETAIL_TIMER_LATE ||
	    (cause->detail == DETAIL_AS_USUAL && cause != printer->explanation->causes))
		return;
	print_path(out, cause->detail == DETAIL_FILTERED ? ", from " : " in ", cause);
	if (cause->kind == CAUSE_BLOCKED)
		print_call(out, cause);
}

static void print_doing(FILE *out, const struct cause *doing)
{
	static const char *const states[CAUSE_KINDS] = {
		[CAUSE_PAGE_FAULT] = "taking page faults", [CAUSE_SYSTEM_CALL] = "in the kernel",
		[CAUSE_INTERRUPT] = "interrupted",	   [CAUSE_BLOCKED] = "blocked",
		[CAUSE_RUNNABLE] = "waiting for a CPU",
	};

	if (doing->kind == CAUSE_UNKNOWN && !doing->path.count)
		return;
	fputs(", which was", out);
	if (states[doing->kind])
		fprintf(out, " %s", states[doing->kind]);
	else if (!doing->path.count && !doing->kernel_path.count)
		fputs(" running", out);
	print_path(out, " in ", doing);
	if (doing->kind == CAUSE_BLOCKED)
		print_call(out, doing);
}

static void print_other(const struct printer *printer, const struct cause *cause)
{
	const struct other *by = &cause->by;
	FILE *out = printer->out;

	fputs(printer->line_break, out);
	if (by->ns < cause->ns / 10 * 9)
		fprintf(out, "for %s of that, ", text_duration((double)by->ns).s);
	if (cause->kind == CAUSE_BLOCKED)
		fputs("woken by ", out);
	else
		fprintf(out, "CPU %d %s", cause->cpu,
			by->name && !by->is_interrupt ? "was " : "ran ");
	if (by->name)
		fprintf(out, "%s%s",
			by->is_interrupt	      ? "interrupt " :
			cause->kind == CAUSE_RUNNABLE ? "" :
			strchr("aeiou", *by->name)    ? "an " :
							"a ",
			by->name);
	else
		print_thread(out, &by->thread);
	if (by->doing)
		print_doing(out, by->doing);
}

static void print_priority(FILE *out, int priority)
{
	if (!priority)
		fputs("a deadline task", out);
	else if (priority < PRIORITY_FIRST_NORMAL)
		fprintf(out, "real-time priority %d", PRIORITY_FIRST_NORMAL - 1 - priority);
	else
		fprintf(out, "nice %d", priority - PRIORITY_NICE_0);
}

static void print_chain(const struct printer *printer, const struct cause *first)
{
	const struct cause *last = first;
	FILE *out = printer->out;

	for (const struct cause *cause = first; cause; cause = cause->by.doing) {
		if (cause->detail == DETAIL_STILL_BLOCKED)
			fprintf(out, "%snot woken by the end of the records", printer->line_break);
		if ((cause->kind != CAUSE_BLOCKED && cause->kind != CAUSE_RUNNABLE) ||
		    (!cause->by.name && !cause->by.thread.tid))
			break;
		print_other(printer, cause);
		last = cause;
	}
	if (!first->inversion)
		return;
	fprintf(out, "%sa priority inversion: ", printer->line_break);
	print_priority(out, first->priority);
	fputs(" waited for ", out);
	print_priority(out, last->by.priority);
}

static void print_place(FILE *out, const struct place *place)
{
	if (place->file) {
		fputs("at ", out);
		print_line_number(out, place);
		fputs(", ", out);
	}
	fprintf(out, "in %s", place->function);
}

static void print_difference(const struct printer *printer, const struct cause *cause)
{
	const char *unit = unit_of(printer->explanation);
	const struct loop *loop = &cause->loop;
	FILE *out = printer->out;

	if (cause->left_usual.function) {
		fprintf(out, "%susual %ss do not go there; this one left them ",
			printer->line_break, unit);
		print_place(out, &cause->left_usual);
	} else if (cause->unusual && cause->kind != CAUSE_BLOCKED) {
		fprintf(out, "%susual %ss do not go there", printer->line_break, unit);
	} else if (loop->at.function) {
		fprintf(out, "%sthe loop ", printer->line_break);
		print_place(out, &loop->at);
		if (loop->estimated)
			fprintf(out, ", repeated about %s times",
				text_count((double)loop->count).s);
		else
			fprintf(out, ", repeated %" PRIu64 " times", loop->count);
		fprintf(out, "; usually %.*f", loop->usual_count < 1, loop->usual_count);
	} else if (cause->usual_ns) {
		fprintf(out, "%sthat usually takes %s", printer->line_break,
			text_duration((double)cause->usual_ns).s);
	}
}

static void print_cause(const struct printer *printer, const struct cause *cause, bool in_full)
{
	print_subject(printer, cause);
	if (in_full && cause->path.count && cause->kernel_path.count &&
	    cause->kind != CAUSE_RUNNABLE && cause->kind != CAUSE_BLOCKED) {
		fprintf(printer->out, "%sthe kernel was in ", printer->line_break);
		print_frames(printer->out, &cause->kernel_path);
	}
	print_chain(printer, cause);
	if (in_full && cause->kind != CAUSE_INTERRUPT && cause->kind != CAUSE_RUNNABLE)
		print_difference(printer, cause);
	if (in_full && cause->ticks_ns > cause->ns / 50)
		fprintf(printer->out, "%stimer ticks took %s of that", printer->line_break,
			text_duration((double)cause->ticks_ns).s);
}

static void print_heading(FILE *out, const struct explanation *explanation)
{
	struct text took = text_duration((double)(explanation->end_ns - explanation->start_ns));

	print_thread(out, &explanation->thread);
	if (explanation->subject == SUBJECT_INTERVAL)
		fprintf(out, ", for %s from %" PRIu64 " ns", took.s, explanation->start_ns);
	else if (explanation->unfinished)
		fprintf(out, " had taken %s, and had not ended", took.s);
	else
		fprintf(out, " took %s%s", explanation->cut ? "at least " : "", took.s);
	if (explanation->nr_usual == 1)
		fprintf(out, "; the %s before it took %s", unit_of(explanation),
			text_duration((double)explanation->usual_ns).s);
	else if (explanation->nr_usual)
		fprintf(out, "; usually %s, in the %zu %ss before it",
			text_duration((double)explanation->usual_ns).s, explanation->nr_usual,
			unit_of(explanation));
	else if (explanation->subject != SUBJECT_INTERVAL)
		fprintf(out, "; the snapshot has no %s before it", unit_of(explanation));
	fputs("\n\n", out);
}

/* Rounds them so that they add up to 100: the largest remainders go up. */
static void round_percents(const uint64_t *ns, size_t count, uint64_t total_ns, int *percents)
{
	double remainders[MAX_ROWS + 1];
	int left = 100;

	for (size_t i = 0; i < count; i++) {
		double percent = 100 * (double)ns[i] / (double)total_ns;

		percents[i] = (int)percent;
		remainders[i] = percent - percents[i];
		left -= percents[i];
	}
	for (; left > 0 && count; left--) {
		size_t largest = 0;

		for (size_t i = 1; i < count; i++)
			largest = remainders[i] > remainders[largest] ? i : largest;
		percents[largest]++;
		remainders[largest] = -1;
	}
}

struct rows {
	size_t shown, count; /* a further row is for all the other causes */
	uint64_t ns[MAX_ROWS + 1];
	int percents[MAX_ROWS + 1];
};

static struct rows rows_of(const struct explanation *explanation)
{
	uint64_t total_ns = explanation->end_ns - explanation->start_ns;
	struct rows rows = { 0 };

	while (rows.shown < MIN(explanation->nr_causes, MAX_ROWS) &&
	       (!rows.shown || explanation->causes[rows.shown].ns >= total_ns / 200))
		rows.shown++;
	rows.count = MIN(rows.shown + 1, explanation->nr_causes);
	if (rows.count == explanation->nr_causes)
		rows.shown = rows.count;
	for (size_t i = 0; i < explanation->nr_causes; i++)
		rows.ns[MIN(i, rows.count - 1)] += explanation->causes[i].ns;
	round_percents(rows.ns, rows.count, total_ns, rows.percents);
	return rows;
}

void explanation_print(FILE *out, const struct explanation *explanation)
{
	const struct printer printer = { out, explanation, "\n" INDENT };
	const struct rows rows = rows_of(explanation);

	print_heading(out, explanation);
	for (size_t i = 0; i < rows.count; i++) {
		fprintf(out, "%8s %4d%%  ", text_duration((double)rows.ns[i]).s, rows.percents[i]);
		if (i < rows.shown)
			print_cause(&printer, &explanation->causes[i], true);
		else
			fprintf(out, "%zu smaller causes", explanation->nr_causes - rows.shown);
		fputc('\n', out);
	}
}

char *explanation_line(const struct explanation *explanation)
{
	char *line = NULL;
	size_t len;
	const struct printer printer = { open_memstream(&line, &len), explanation, "; " };

	if (!printer.out)
		out_of_memory();
	fprintf(printer.out, "%d%% ", rows_of(explanation).percents[0]);
	print_cause(&printer, explanation->causes, false);
	fclose(printer.out);
	return line;
}
