// SPDX-License-Identifier: MIT
#include "analysis/explain/sched-log.h"

/* A softirq that wakes a thread so soon after a handler was raised by that. */
#define SOFTIRQ_DELAY_NS (2 * NSEC_PER_MSEC)

size_t span_after(const void *spans, size_t count, size_t size, uint64_t ns)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct time_span *span = (const void *)((const char *)spans + middle * size);

		if (span->until_ns <= ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct thread_log *sched_log_thread(const struct sched_log *log, int32_t tid)
{
	struct thread_log *thread;

	HASH_FIND_INT(log->threads, &tid, thread);
	return thread;
}

static struct thread_log *get_thread(struct sched_log *log, int32_t tid)
{
	struct thread_log *thread = sched_log_thread(log, tid);

	if (!thread) {
		thread = xcalloc(1, sizeof(*thread));
		thread->tid = tid;
		HASH_ADD_INT(log->threads, tid, thread);
	}
	return thread;
}

void sched_log_expect(struct sched_log *log, int32_t tid)
{
	get_thread(log, tid);
}

struct reading {
	struct sched_log *log;
	int cpu;
};

static void add_run(void *context, const struct cpu_run *run)
{
	const struct reading *reading = context;
	struct cpu_log *cpu = &reading->log->cpus[reading->cpu];
	struct cpu_span *last = cpu->nr_runs ? &cpu->runs[cpu->nr_runs - 1] : NULL;

	if (last && last->id == run->tid)
		last->time.until_ns = run->until_ns;
	else if (run->until_ns > run->from_ns)
		*APPEND(cpu->runs, cpu->nr_runs) =
			(struct cpu_span){ { run->from_ns, run->until_ns }, run->tid };
}

static void add_wake(struct sched_log *log, int number, const struct sched_event *event)
{
	struct thread_log *thread = get_thread(log, event->tid);
	const struct cpu_log *cpu = &log->cpus[number];
	struct wake *wake = APPEND(thread->wakes, thread->nr_wakes);

	*wake = (struct wake){ event->time_ns,		.waker = event->other,
			       .interrupt = -1,		.cpu = (int16_t)number,
			       .context = event->state, .priority = event->priority };
	if (event->state == WAKE_TIMER)
		wake->due_ns = event->due_ns;
	else if (event->state == WAKE_INTERRUPT)
		wake->interrupt = event->number;
	else if (event->state == WAKE_SOFTIRQ && cpu->handler.time.until_ns &&
		 event->time_ns - cpu->handler.time.until_ns < SOFTIRQ_DELAY_NS)
		wake->interrupt = cpu->handler.id;
	log->has_wakes = true;
}

static void end_handler(struct cpu_log *cpu, uint64_t ns)
{
	const struct cpu_span *last = cpu->nr_handlers ? &cpu->handlers[cpu->nr_handlers - 1] :
							 NULL;

	cpu->handler.time.until_ns = ns;
	if (span_length(cpu->handler.time) &&
	    (!last || last->time.until_ns <= cpu->handler.time.from_ns))
		*APPEND(cpu->handlers, cpu->nr_handlers) = cpu->handler;
}

static void add_loss(struct sched_log *log, struct time_span time)
{
	if (time.from_ns && span_length(time))
		*APPEND(log->losses, log->nr_losses) = time;
}

static void add_event(struct sched_log *log, int number, const struct sched_event *event)
{
	struct cpu_log *cpu = &log->cpus[number];

	if (event->kind == SCHED_SWITCH || event->kind == SCHED_LOST) {
		cpu->depth = 0;
		cpu->handler = (struct cpu_span){ 0 };
	}
	if (event->kind == SCHED_SWITCH && event->tid > 0) {
		struct thread_log *thread = get_thread(log, event->tid);

		*APPEND(thread->leaves, thread->nr_leaves) = *event;
	} else if (event->kind == SCHED_WAKE && event->tid > 0) {
		add_wake(log, number, event);
	} else if (event->kind == SCHED_LOST) {
		add_loss(log, (struct time_span){ event->time_ns, event->until_ns });
	} else if (event->kind == SCHED_IRQ_ENTER) {
		if (!cpu->depth++)
			cpu->handler = (struct cpu_span){ { event->time_ns }, event->number };
	} else if (event->kind == SCHED_IRQ_EXIT && cpu->depth && !--cpu->depth) {
		end_handler(cpu, event->time_ns);
	}
}

void sched_log_add(struct sched_log *log, const struct sched_batch *batch)
{
	struct reading reading = { log, batch->cpu };

	log->full |= log->nr_events + batch->count > SCHED_LOG_MAX_EVENTS;
	if (!batch_is_sound(batch) || log->full)
		return;
	while (log->nr_cpus <= (size_t)batch->cpu)
		APPEND(log->cpus, log->nr_cpus);
	if (batch_goes_back(batch, log->cpus[batch->cpu].occupancy.end_ns))
		return;
	log->nr_events += batch->count;
	log->time.from_ns = MIN(log->time.from_ns ?: batch->start_ns, batch->start_ns);
	log->time.until_ns = MAX(log->time.until_ns, batch->end_ns);
	add_loss(log,
		 (struct time_span){ log->cpus[batch->cpu].occupancy.end_ns, batch->start_ns });
	occupancy_add(&log->cpus[batch->cpu].occupancy, batch, add_run, &reading);
	for (size_t i = 0; i < batch->count; i++)
		add_event(log, batch->cpu, &batch->events[i]);
}

/* Spans, switches and wakes all begin with their time. */
static int by_time(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

#define SORT_BY_TIME(array, count) \
	do { \
		if (count) \
			qsort(array, count, sizeof(*(array)), by_time); \
	} while (0)

static void merge_losses(struct sched_log *log)
{
	size_t kept = 0;

	SORT_BY_TIME(log->losses, log->nr_losses);
	for (size_t i = 0; i < log->nr_losses; i++) {
		struct time_span *last = kept ? &log->losses[kept - 1] : NULL;

		if (last && log->losses[i].from_ns <= last->until_ns)
			last->until_ns = MAX(last->until_ns, log->losses[i].until_ns);
		else
			log->losses[kept++] = log->losses[i];
	}
	log->nr_losses = kept;
}

static void deal_runs(struct sched_log *log, int number)
{
	const struct cpu_log *cpu = &log->cpus[number];

	for (const struct cpu_span *run = cpu->runs; run < cpu->runs + cpu->nr_runs; run++) {
		struct thread_log *thread;

		if (run->id <= TID_IDLE)
			continue;
		thread = get_thread(log, run->id);
		*APPEND(thread->runs, thread->nr_runs) =
			(struct thread_span){ run->time, .cpu = (int16_t)number };
	}
}

/* Goes through one thread's runs, and the pauses between them. */
struct sweep {
	const struct sched_log *log;
	struct thread_log *thread;
	size_t leave, wake; /* the first of each that has not been passed */
	uint8_t priority;
	int16_t cpu; /* of its latest run */
};

static void add_span(struct sweep *sweep, struct thread_span span)
{
	struct thread_log *thread = sweep->thread;

	span.priority = sweep->priority;
	if (span_length(span.time))
		*APPEND(thread->spans, thread->nr_spans) = span;
}

/* The switch at exactly @ns, or NULL. */
static const struct sched_event *leave_at(struct sweep *sweep, uint64_t ns)
{
	const struct thread_log *thread = sweep->thread;

	while (sweep->leave < thread->nr_leaves && thread->leaves[sweep->leave].time_ns < ns)
		sweep->leave++;
	if (sweep->leave == thread->nr_leaves || thread->leaves[sweep->leave].time_ns != ns)
		return NULL;
	return &thread->leaves[sweep->leave];
}

static const struct wake *first_wake_in(struct sweep *sweep, struct time_span time)
{
	const struct thread_log *thread = sweep->thread;

	while (sweep->wake < thread->nr_wakes && thread->wakes[sweep->wake].ns < time.from_ns)
		sweep->wake++;
	if (sweep->wake == thread->nr_wakes || thread->wakes[sweep->wake].ns > time.until_ns)
		return NULL;
	return &thread->wakes[sweep->wake];
}

/* A time off the CPU, of which no record is missing.  Either switch is NULL if it was not seen. */
static void add_pause(struct sweep *sweep, struct time_span time, const struct sched_event *leave,
		      const struct thread_span *next)
{
	const struct wake *wake = first_wake_in(sweep, time);
	struct thread_span runnable = { time, .cpu = next ? next->cpu : sweep->cpu,
					.state = SPAN_RUNNABLE };
	struct thread_span blocked = { time, wake,	   leave ? leave->number : SYSCALL_NONE,
				       -1,   SPAN_BLOCKED, leave ? leave->state : SWITCH_UNKNOWN };

	if (leave && leave->state == SWITCH_PREEMPTED) {
		runnable.cpu = sweep->cpu;
		runnable.left_as = SWITCH_PREEMPTED;
		add_span(sweep, runnable);
	} else if (wake) {
		sweep->priority = wake->priority;
		blocked.time.until_ns = runnable.time.from_ns = wake->ns;
		if (blocked.left_as != SWITCH_DEAD)
			add_span(sweep, blocked);
		add_span(sweep, runnable);
	} else if (next && sweep->log->has_wakes) {
		/* It was woken before the records begin, or just before it left its CPU. */
		add_span(sweep, runnable);
	} else if (leave ? leave->state != SWITCH_DEAD :
			   !sweep->thread->nr_runs && !sweep->thread->nr_wakes) {
		add_span(sweep, blocked);
	}
}

/* Where any CPU's records are missing, the thread may have run there. */
static void add_pauses(struct sweep *sweep, struct time_span time, const struct sched_event *leave,
		       const struct thread_span *next)
{
	const struct sched_log *log = sweep->log;
	size_t first = SPAN_AFTER(log->losses, log->nr_losses, time.from_ns);
	size_t last = SPAN_AFTER(log->losses, log->nr_losses, time.until_ns);

	if (first == log->nr_losses || log->losses[first].from_ns >= time.until_ns) {
		add_pause(sweep, time, leave, next);
		return;
	}
	if (log->losses[first].from_ns > time.from_ns)
		add_pause(sweep, (struct time_span){ time.from_ns, log->losses[first].from_ns },
			  leave, NULL);
	if (last == log->nr_losses || log->losses[last].from_ns >= time.until_ns)
		add_pause(sweep,
			  (struct time_span){ log->losses[last - 1].until_ns, time.until_ns }, NULL,
			  next);
}

static void sweep_thread(const struct sched_log *log, struct thread_log *thread)
{
	struct sweep sweep = { log, thread, .priority = PRIORITY_UNKNOWN, .cpu = -1 };
	const struct sched_event *leave = NULL;
	uint64_t ns = log->time.from_ns;

	SORT_BY_TIME(thread->runs, thread->nr_runs);
	SORT_BY_TIME(thread->leaves, thread->nr_leaves);
	SORT_BY_TIME(thread->wakes, thread->nr_wakes);
	for (size_t i = 0; i < thread->nr_runs; i++) {
		struct thread_span run = thread->runs[i];

		if (run.time.from_ns > ns)
			add_pauses(&sweep, (struct time_span){ ns, run.time.from_ns }, leave, &run);
		leave = leave_at(&sweep, run.time.until_ns);
		sweep.priority = leave ? leave->priority : sweep.priority;
		sweep.cpu = run.cpu;
		run.time.from_ns = MAX(run.time.from_ns, ns);
		add_span(&sweep, run);
		ns = MAX(ns, run.time.until_ns);
	}
	if (log->time.until_ns > ns)
		add_pauses(&sweep, (struct time_span){ ns, log->time.until_ns }, leave, NULL);
	free(TAKE(thread->runs));
	free(TAKE(thread->leaves));
}

void sched_log_finish(struct sched_log *log)
{
	for (size_t i = 0; i < log->nr_cpus; i++) {
		const struct occupancy *cpu = &log->cpus[i].occupancy;

		deal_runs(log, (int)i);
		if (log->full && cpu->end_ns)
			log->time.until_ns = MIN(log->time.until_ns, cpu->end_ns);
	}
	merge_losses(log);
	for (struct thread_log *thread = log->threads; thread; thread = thread->hh.next)
		sweep_thread(log, thread);
}

struct time_span sched_log_between_runs(const struct sched_log *log, int32_t tid, uint64_t ns)
{
	const struct thread_log *thread = sched_log_thread(log, tid);
	size_t first, last;

	if (!thread || !thread->nr_spans)
		return (struct time_span){ ns, ns };
	first = last = MIN(SPAN_AFTER(thread->spans, thread->nr_spans, ns), thread->nr_spans - 1);
	while (first && thread->spans[first - 1].state != SPAN_RUNNING &&
	       thread->spans[first - 1].time.until_ns == thread->spans[first].time.from_ns)
		first--;
	while (last + 1 < thread->nr_spans && thread->spans[last + 1].state != SPAN_RUNNING &&
	       thread->spans[last + 1].time.from_ns == thread->spans[last].time.until_ns)
		last++;
	return (struct time_span){ MIN(thread->spans[first].time.from_ns, ns),
				   MAX(thread->spans[last].time.until_ns, ns) };
}

void sched_log_clear(struct sched_log *log)
{
	struct thread_log *thread = log->threads;

	HASH_CLEAR(hh, log->threads);
	for (struct thread_log *next; thread; thread = next) {
		next = thread->hh.next;
		free(thread->spans);
		free(thread->runs);
		free(thread->leaves);
		free(thread->wakes);
		free(thread);
	}
	for (size_t i = 0; i < log->nr_cpus; i++) {
		free(log->cpus[i].runs);
		free(log->cpus[i].handlers);
	}
	free(log->cpus);
	free(log->losses);
}
