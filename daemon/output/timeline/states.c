// SPDX-License-Identifier: MIT
#include "output/timeline/states.h"

#include "trace/syscalls.h"

/* From a wake-up to the run that follows it. */
struct arrow {
	uint32_t track; /* where it starts */
	int32_t woken;
	uint64_t ns, number;
};

struct drawing {
	struct perfetto *perfetto;
	const struct input *input;
	const struct sched_log *log;
	struct drawn_thread *threads; /* by ID; each ->track is that of its states */
	size_t nr_threads;
	uint32_t *cpu_tracks, *interrupt_tracks; /* 0 for a CPU with nothing to draw */
	struct arrow *arrows; /* by track, and then in order of time */
	size_t nr_arrows, next_arrow;
};

void states_read(struct input *input, struct sched_log *log)
{
	struct record record;

	/* The pass that draws the calls reports any failure. */
	for (int got = input_rewind(input); got >= 0 && (got = input_read(input, &record)) > 0;) {
		if (record.kind == RECORD_SCHED)
			sched_log_add(log, record.sched);
		record_put(&record);
	}
	sched_log_finish(log);
	if (log->full)
		quality_warn(&input->quality,
			     "CPUs and thread states are drawn for only the first %s, as there are "
			     "too many scheduling records",
			     text_duration((double)span_length(log->time)).s);
}

static struct text thread_name(const struct drawing *drawing, int32_t tid, uint64_t ns)
{
	struct thread_info thread;
	struct text text;

	addr_spaces_thread(drawing->input->spaces, tid, ns, &thread);
	snprintf(text.s, sizeof(text.s), "%s (%d)", thread.comm, tid);
	return text;
}

static struct text interrupt_name(const struct drawing *drawing, int32_t number)
{
	const char *name = trace_config_interrupt(&drawing->input->config, number);
	struct text text;

	snprintf(text.s, sizeof(text.s), "%s (irq %d)", name ?: "interrupt", number);
	return text;
}

static int by_tid(const void *a, const void *b)
{
	return COMPARE(((const struct drawn_thread *)a)->tid,
		       ((const struct drawn_thread *)b)->tid);
}

static int by_track(const void *left, const void *right)
{
	const struct arrow *a = left, *b = right;

	return COMPARE(a->track, b->track) ?: COMPARE(a->ns, b->ns);
}

/* The track of the waker: an interrupt, a thread that is drawn, or else its CPU.  0 for a timer. */
static uint32_t waker_track(const struct drawing *drawing, const struct wake *wake)
{
	const struct drawn_thread key = { wake->waker };
	const struct drawn_thread *waker;

	if (wake->context == WAKE_TIMER || wake->context == WAKE_UNKNOWN)
		return 0;
	if (wake->context != WAKE_TASK)
		return drawing->interrupt_tracks[wake->cpu];
	waker = bsearch(&key, drawing->threads, drawing->nr_threads, sizeof(key), by_tid);
	if (waker && waker->life.from_ns <= wake->ns && wake->ns <= waker->life.until_ns)
		return waker->track;
	return drawing->cpu_tracks[wake->cpu];
}

/* The wake-up that led to the run at @index, if an arrow shows it; else NULL. */
static const struct wake *wake_before(const struct drawing *drawing,
				      const struct thread_log *thread, size_t index)
{
	const struct thread_span *sleep = index >= 2 ? &thread->spans[index - 2] : NULL;

	if (!sleep || !sleep->wake || thread->spans[index].state != SPAN_RUNNING ||
	    sleep[1].state != SPAN_RUNNABLE || !waker_track(drawing, sleep->wake))
		return NULL;
	return sleep->wake;
}

static uint64_t arrow_number(const struct drawn_thread *thread, size_t index)
{
	return (uint64_t)thread->track << 32 | index;
}

static bool is_alive_in(const struct drawn_thread *thread, const struct thread_span *span)
{
	return span->time.until_ns > thread->life.from_ns &&
	       span->time.from_ns <= thread->life.until_ns;
}

static void find_arrows(struct drawing *drawing, const struct drawn_thread *drawn)
{
	const struct thread_log *thread = sched_log_thread(drawing->log, drawn->tid);

	for (size_t i = 0; thread && i < thread->nr_spans; i++) {
		const struct wake *wake = wake_before(drawing, thread, i);

		if (wake && is_alive_in(drawn, &thread->spans[i]))
			*APPEND(drawing->arrows, drawing->nr_arrows) =
				(struct arrow){ waker_track(drawing, wake), drawn->tid, wake->ns,
						arrow_number(drawn, i) };
	}
}

/* Tracks are drawn in the order of their numbers. */
static void start_arrows(struct drawing *drawing, uint32_t track, uint64_t before_ns)
{
	for (; drawing->next_arrow < drawing->nr_arrows; drawing->next_arrow++) {
		const struct arrow *arrow = &drawing->arrows[drawing->next_arrow];
		CLEANUP(free) char *name = NULL;

		if (arrow->track != track || arrow->ns >= before_ns)
			break;
		name = xasprintf("wakes %s", thread_name(drawing, arrow->woken, arrow->ns).s);
		perfetto_event(drawing->perfetto, track,
			       &(struct slice_event){ SLICE_INSTANT, arrow->ns, name,
						      .arrow_from = arrow->number });
	}
}

static void draw_slice(struct drawing *drawing, uint32_t track, struct time_span time,
		       const char *name, uint64_t arrow_to)
{
	start_arrows(drawing, track, time.from_ns);
	perfetto_event(
		drawing->perfetto, track,
		&(struct slice_event){ SLICE_BEGIN, time.from_ns, name, .arrow_to = arrow_to });
	start_arrows(drawing, track, time.until_ns);
	perfetto_event(drawing->perfetto, track, &(struct slice_event){ SLICE_END, time.until_ns });
}

static void draw_cpu(struct drawing *drawing, size_t number)
{
	const struct cpu_log *cpu = &drawing->log->cpus[number];
	uint32_t track = drawing->cpu_tracks[number];

	for (const struct cpu_span *run = cpu->runs; run < cpu->runs + cpu->nr_runs; run++) {
		if (run->id == TID_UNKNOWN)
			draw_slice(drawing, track, run->time, "[no records]", 0);
		else if (run->id != TID_IDLE)
			draw_slice(drawing, track, run->time,
				   thread_name(drawing, run->id, run->time.until_ns).s, 0);
	}
	start_arrows(drawing, track, TIME_NEVER);
	track = drawing->interrupt_tracks[number];
	for (size_t i = 0; i < cpu->nr_handlers; i++)
		draw_slice(drawing, track, cpu->handlers[i].time,
			   interrupt_name(drawing, cpu->handlers[i].id).s, 0);
	start_arrows(drawing, track, TIME_NEVER);
}

static struct text state_name(const struct drawing *drawing, const struct thread_span *span)
{
	const char *call = syscall_name(span->syscall);
	bool unended = !span->wake && span->time.until_ns == drawing->log->time.until_ns;
	struct text text;

	if (span->state == SPAN_RUNNING)
		snprintf(text.s, sizeof(text.s), "Running on CPU %d", span->cpu);
	else if (span->state == SPAN_RUNNABLE)
		snprintf(text.s, sizeof(text.s), "Runnable%s",
			 span->left_as == SWITCH_PREEMPTED ? " (preempted)" : "");
	else
		snprintf(text.s, sizeof(text.s), "%s%s%s%s",
			 span->left_as == SWITCH_STOPPED ? "Stopped" : "Blocked",
			 call ? " in " : "", call ?: "", unended ? " (still, at the end)" : "");
	return text;
}

static void draw_thread(struct drawing *drawing, const struct drawn_thread *drawn)
{
	const struct thread_log *thread = sched_log_thread(drawing->log, drawn->tid);

	for (size_t i = 0; thread && i < thread->nr_spans; i++) {
		const struct thread_span *span = &thread->spans[i];
		struct time_span time = { MAX(span->time.from_ns, drawn->life.from_ns),
					  span->time.until_ns };

		if (is_alive_in(drawn, span))
			draw_slice(drawing, drawn->track, time, state_name(drawing, span).s,
				   wake_before(drawing, thread, i) ? arrow_number(drawn, i) : 0);
	}
	start_arrows(drawing, drawn->track, TIME_NEVER);
}

static void add_tracks(struct drawing *drawing)
{
	for (size_t i = 0; i < drawing->log->nr_cpus; i++) {
		const struct cpu_log *cpu = &drawing->log->cpus[i];
		CLEANUP(free) char *name = xasprintf("CPU %zu", i);
		CLEANUP(free) char *interrupts = xasprintf("CPU %zu interrupts", i);

		if (cpu->nr_runs)
			drawing->cpu_tracks[i] = perfetto_track(drawing->perfetto, name, 0);
		if (cpu->nr_handlers)
			drawing->interrupt_tracks[i] = perfetto_track(drawing->perfetto, interrupts,
								      0);
	}
	for (size_t i = 0; i < drawing->nr_threads; i++) {
		struct drawn_thread *thread = &drawing->threads[i];
		CLEANUP(free)
		char *name = xasprintf("%s state",
				       thread_name(drawing, thread->tid, thread->life.from_ns).s);

		thread->track = perfetto_track(drawing->perfetto, name, thread->track);
	}
}

void states_draw(struct perfetto *perfetto, const struct input *input, const struct sched_log *log,
		 struct drawn_thread *threads, size_t count)
{
	CLEANUP(free) uint32_t *tracks = xcalloc(2 * log->nr_cpus + 1, sizeof(*tracks));
	struct drawing drawing = {
		perfetto, input, log, threads, count, tracks, tracks + log->nr_cpus
	};

	if (!log->nr_cpus)
		return;
	if (count)
		qsort(threads, count, sizeof(*threads), by_tid);
	add_tracks(&drawing);
	for (size_t i = 0; i < count; i++)
		find_arrows(&drawing, &threads[i]);
	if (drawing.nr_arrows)
		qsort(drawing.arrows, drawing.nr_arrows, sizeof(*drawing.arrows), by_track);
	for (size_t i = 0; i < log->nr_cpus; i++)
		draw_cpu(&drawing, i);
	for (size_t i = 0; i < count; i++)
		draw_thread(&drawing, &threads[i]);
	free(drawing.arrows);
}
