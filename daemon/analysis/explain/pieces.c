// SPDX-License-Identifier: MIT
#include "analysis/explain/pieces.h"

/* Past this, no further wait is followed. */
#define MAX_PIECES (256 * KIB)

struct cutter {
	struct pieces *pieces;
	const struct sched_log *log;
	int32_t tid;
	uint8_t depth;
	const struct thread_span *span;
};

/* NULL if @time is empty. */
static struct piece *add_piece(const struct cutter *cutter, enum piece_kind kind,
			       struct time_span time)
{
	struct piece *piece;

	if (!span_length(time))
		return NULL;
	piece = APPEND(cutter->pieces->all, cutter->pieces->count);
	*piece = (struct piece){ { time, -1 }, cutter->tid, kind, cutter->depth,
				 cutter->span, TID_UNKNOWN, -1 };
	return piece;
}

static const struct cpu_log *cpu_of(const struct cutter *cutter, int number)
{
	static const struct cpu_log none;

	return (size_t)number < cutter->log->nr_cpus ? &cutter->log->cpus[number] : &none;
}

static void cut_run(const struct cutter *cutter, struct time_span time)
{
	const struct cpu_log *cpu = cpu_of(cutter, cutter->span->cpu);

	for (size_t i = SPAN_AFTER(cpu->handlers, cpu->nr_handlers, time.from_ns);
	     i < cpu->nr_handlers && cpu->handlers[i].time.from_ns < time.until_ns; i++) {
		struct time_span part = span_overlap(cpu->handlers[i].time, time);
		struct piece *piece;

		add_piece(cutter, PIECE_ON_CPU, (struct time_span){ time.from_ns, part.from_ns });
		piece = add_piece(cutter, PIECE_HANDLER, part);
		if (piece)
			piece->window.handler = cpu->handlers[i].id;
		time.from_ns = part.until_ns;
	}
	add_piece(cutter, PIECE_ON_CPU, time);
}

/* The interrupt with the longest handler in @time, if handlers took most of it; else -1. */
static int32_t leading_interrupt(const struct cpu_log *cpu, struct time_span time)
{
	uint64_t sum = 0, longest = 0;
	int32_t found = -1;

	for (size_t i = SPAN_AFTER(cpu->handlers, cpu->nr_handlers, time.from_ns);
	     i < cpu->nr_handlers && cpu->handlers[i].time.from_ns < time.until_ns; i++) {
		uint64_t ns = span_length(span_overlap(cpu->handlers[i].time, time));

		sum += ns;
		found = ns > longest ? cpu->handlers[i].id : found;
		longest = MAX(longest, ns);
	}
	return sum > span_length(time) / 2 ? found : -1;
}

/* A piece for each thread that had CPU @number meanwhile. */
static void cut_cpu_wait(const struct cutter *cutter, enum piece_kind kind, int number,
			 struct time_span time)
{
	const struct cpu_log *cpu = cpu_of(cutter, number);

	for (size_t i = SPAN_AFTER(cpu->runs, cpu->nr_runs, time.from_ns);
	     span_length(time) && i < cpu->nr_runs && cpu->runs[i].time.from_ns < time.until_ns;
	     i++) {
		struct time_span part = span_overlap(cpu->runs[i].time, time);
		struct piece *piece;

		add_piece(cutter, kind, (struct time_span){ time.from_ns, part.from_ns });
		piece = add_piece(cutter, kind, part);
		if (piece) {
			piece->interrupt = leading_interrupt(cpu, part);
			piece->other = piece->interrupt < 0 ? cpu->runs[i].id : TID_UNKNOWN;
		}
		time.from_ns = part.until_ns;
	}
	add_piece(cutter, kind, time);
}

static void cut_sleep(const struct cutter *cutter, struct time_span time)
{
	const struct wake *wake = cutter->span->wake;
	uint64_t due_ns = wake && wake->due_ns ? wake->due_ns : time.until_ns;
	struct piece *piece;

	due_ns = MIN(MAX(due_ns, time.from_ns), time.until_ns);
	piece = add_piece(cutter, PIECE_BLOCKED, (struct time_span){ time.from_ns, due_ns });
	if (piece && wake && wake->context == WAKE_TASK && wake->waker > 0)
		piece->other = wake->waker;
	if (wake)
		cut_cpu_wait(cutter, PIECE_TIMER_LATE, wake->cpu,
			     (struct time_span){ due_ns, time.until_ns });
}

static void cut_thread(struct cutter cutter, struct time_span time)
{
	const struct thread_log *thread = sched_log_thread(cutter.log, cutter.tid);
	enum piece_kind unknown = cutter.log->time.until_ns ? PIECE_LOST : PIECE_UNRECORDED;
	size_t count = thread ? thread->nr_spans : 0;

	for (size_t i = count ? SPAN_AFTER(thread->spans, count, time.from_ns) : 0;
	     i < count && thread->spans[i].time.from_ns < time.until_ns; i++) {
		struct time_span part = span_overlap(thread->spans[i].time, time);

		add_piece(&cutter, unknown, (struct time_span){ time.from_ns, part.from_ns });
		cutter.span = &thread->spans[i];
		if (cutter.span->state == SPAN_RUNNING)
			cut_run(&cutter, part);
		else if (cutter.span->state == SPAN_RUNNABLE)
			cut_cpu_wait(&cutter, PIECE_RUNNABLE, cutter.span->cpu, part);
		else
			cut_sleep(&cutter, part);
		cutter.span = NULL;
		time.from_ns = part.until_ns;
	}
	add_piece(&cutter, unknown, time);
}

void pieces_cut(struct pieces *pieces, const struct sched_log *log, int32_t tid,
		struct time_span time)
{
	cut_thread((struct cutter){ pieces, log, tid }, time);
	pieces->nr_own = pieces->count;
	for (size_t i = 0; i < pieces->count && pieces->count < pieces->nr_own + MAX_PIECES; i++) {
		const struct piece piece = pieces->all[i];
		size_t first = pieces->count;

		if (piece.other <= 0 || piece.other == piece.tid || piece.depth == MAX_CHAIN)
			continue;
		cut_thread((struct cutter){ pieces, log, piece.other, piece.depth + 1 },
			   piece.window.time);
		pieces->all[i].first_child = first;
		pieces->all[i].nr_children = pieces->count - first;
	}
}

void pieces_clear(struct pieces *pieces)
{
	for (size_t i = 0; i < pieces->count; i++)
		free(pieces->all[i].window.tallies);
	free(pieces->all);
}
