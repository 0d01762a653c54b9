// SPDX-License-Identifier: MIT
#include "capture/excerpt/last-runs.h"

#include <string.h>
#include <uthash.h>
#include <utlist.h>

#include "process/lifetime.h"
#include "pipeline/occupancy.h"

#define MAX_THREADS 32768
#define SPANS 8
#define SLEEPS 4
/* Runs that are closer than this are one span. */
#define JOIN_NS (2 * NSEC_PER_MSEC)
/* So much of a thread's latest running is followed, and of a CPU's, for its stream's sync point. */
#define THREAD_RUN_NS (50 * NSEC_PER_MSEC)
#define CPU_RUN_NS (10 * NSEC_PER_MSEC)
/* A busy stream has a sync point within this long before a run. */
#define SYNC_NS NSEC_PER_MSEC
/* The CPUs' batches come in turn, so threads are in order of time only to within this. */
#define DISORDER_NS NSEC_PER_SEC
/* A thread that has ended is kept for so long, since its crash may yet be reported. */
#define LINGER_NS NSEC_PER_SEC
/* Of the threads that sleep, so many are checked in one sweep. */
#define SWEEP_SLEEPERS 1024

/* Oldest first. */
struct spans {
	struct run_span spans[SPANS];
	unsigned int count;
	struct run_span earlier; /* around those that have made room; its ->cpus is 0 if none has */
};

struct thread_runs {
	int32_t tid;
	bool in_history; /* and so in last_runs.recent, not in .asleep */
	bool set_timer, has_timer; /* since its last sleep; in that sleep */
	bool on_lock; /* that sleep is for a mutex */
	bool outslept, woke_since; /* history has dropped its last run; it has run after that */
	bool asked, traced;
	struct spans own;
	struct spans cpu; /* of all threads on its CPU, up to its last run */
	struct sleep sleeps[SLEEPS];
	unsigned int nr_sleeps; /* ever */
	struct thread_runs *prev, *next;
	UT_hash_handle hh;
};

struct cpu_runs {
	struct last_runs *all;
	int number;
	struct occupancy occupancy;
	struct spans busy;
};

struct last_runs {
	struct thread_runs *threads;
	struct thread_runs *recent, *asleep; /* the former by their last runs, oldest first */
	struct cpu_runs *cpus;
	size_t nr_cpus;
	bool (*is_traced)(void *context, int32_t tid, uint64_t time_ns);
	void *context;
};

struct last_runs *last_runs_new(bool (*is_traced)(void *context, int32_t tid, uint64_t time_ns),
				void *context)
{
	struct last_runs *runs = xcalloc(1, sizeof(*runs));

	runs->is_traced = is_traced;
	runs->context = context;
	return runs;
}

static void unlink_thread(struct last_runs *runs, struct thread_runs *thread)
{
	struct thread_runs **list = thread->in_history ? &runs->recent : &runs->asleep;

	DL_DELETE(*list, thread); /* NOLINT(clang-analyzer-*) */
}

static void move_thread(struct last_runs *runs, struct thread_runs *thread, bool in_history)
{
	struct thread_runs **list = in_history ? &runs->recent : &runs->asleep;

	unlink_thread(runs, thread);
	thread->in_history = in_history;
	DL_APPEND(*list, thread);
}

static void remove_thread(struct last_runs *runs, struct thread_runs *thread)
{
	unlink_thread(runs, thread);
	HASH_DEL(runs->threads, thread); /* NOLINT(clang-analyzer-*) */
	free(thread);
}

void last_runs_free(struct last_runs *runs)
{
	while (runs->threads)
		remove_thread(runs, runs->threads);
	free(runs->cpus);
	free(runs);
}

/* Past the limit, further threads count as unknown ones. */
static struct thread_runs *thread_of(struct last_runs *runs, int32_t tid)
{
	struct thread_runs *thread;

	HASH_FIND_INT(runs->threads, &tid, thread);
	if (!thread && HASH_COUNT(runs->threads) >= MAX_THREADS) {
		tid = TID_UNKNOWN;
		HASH_FIND_INT(runs->threads, &tid, thread);
	}
	if (thread)
		return thread;
	thread = xcalloc(1, sizeof(*thread));
	thread->tid = tid;
	HASH_ADD_INT(runs->threads, tid, thread);
	DL_APPEND(runs->asleep, thread);
	return thread;
}

static void widen(struct run_span *span, const struct run_span *more)
{
	span->from_ns = span->cpus ? MIN(span->from_ns, more->from_ns) : more->from_ns;
	span->until_ns = MAX(span->until_ns, more->until_ns);
	span->cpus |= more->cpus;
}

static void drop_first(struct spans *list)
{
	widen(&list->earlier, list->spans);
	memmove(list->spans, list->spans + 1, --list->count * sizeof(*list->spans));
}

static void keep_latest(struct spans *list, uint64_t most_ns)
{
	for (unsigned int i = list->count; i--;) {
		struct run_span *span = &list->spans[i], older = *span;

		if (span->until_ns - span->from_ns <= most_ns) {
			most_ns -= span->until_ns - span->from_ns;
			continue;
		}
		older.until_ns = span->from_ns = span->until_ns - most_ns;
		widen(&list->earlier, &older);
		while (i--)
			drop_first(list);
		return;
	}
}

static void add_span(struct spans *list, const struct run_span *span, uint64_t most_ns)
{
	unsigned int at = list->count;

	while (at && list->spans[at - 1].from_ns > span->until_ns + JOIN_NS)
		at--;
	if (at && list->spans[at - 1].until_ns + JOIN_NS >= span->from_ns) {
		widen(&list->spans[at - 1], span);
	} else if (!at && list->count == SPANS) {
		widen(&list->earlier, span);
	} else {
		if (list->count == SPANS) {
			drop_first(list);
			at--;
		}
		memmove(list->spans + at + 1, list->spans + at,
			(list->count++ - at) * sizeof(*span));
		list->spans[at] = *span;
	}
	keep_latest(list, most_ns);
}

static uint64_t end_of(const struct spans *list)
{
	return list->count ? list->spans[list->count - 1].until_ns : 0;
}

static void add_run(void *context, const struct cpu_run *run)
{
	struct cpu_runs *cpu = context;
	const struct run_span span = { run->from_ns, run->until_ns, CPU_BIT(cpu->number) };
	struct thread_runs *thread;

	if (run->tid == TID_IDLE)
		return;
	thread = thread_of(cpu->all, run->tid);
	thread->woke_since |= thread->outslept;
	add_span(&cpu->busy, &span, CPU_RUN_NS);
	add_span(&thread->own, &span, THREAD_RUN_NS);
	if (end_of(&thread->own) == run->until_ns)
		thread->cpu = cpu->busy;
	move_thread(cpu->all, thread, true);
}

static bool is_sleep(const struct sched_event *event)
{
	return event->kind == SCHED_SWITCH && event->state >= SWITCH_SLEEPING &&
	       event->state <= SWITCH_STOPPED;
}

static void add_event(struct last_runs *runs, int cpu, const struct sched_event *event)
{
	struct thread_runs *thread;

	if (event->tid <= TID_IDLE || (event->kind != SCHED_TIMER && !is_sleep(event)))
		return;
	thread = thread_of(runs, event->tid);
	if (is_sleep(event)) {
		thread->sleeps[thread->nr_sleeps++ % SLEEPS] = (struct sleep){ cpu, *event };
		thread->has_timer = thread->set_timer;
		thread->on_lock = event->site & SITE_LOCK;
	}
	thread->set_timer = event->kind == SCHED_TIMER;
}

void last_runs_add(struct last_runs *runs, const struct sched_batch *batch)
{
	struct cpu_runs *cpu;

	if (!batch_is_sound(batch))
		return;
	while (runs->nr_cpus <= (size_t)batch->cpu)
		APPEND(runs->cpus, runs->nr_cpus);
	cpu = &runs->cpus[batch->cpu];
	cpu->all = runs;
	cpu->number = batch->cpu;
	occupancy_add(&cpu->occupancy, batch, add_run, cpu);
	for (size_t i = 0; i < batch->count; i++)
		add_event(runs, batch->cpu, &batch->events[i]);
}

uint64_t last_runs_busy_cpus(const struct last_runs *runs, uint64_t from_ns)
{
	uint64_t busy = 0, known = 0;

	for (size_t i = 0; i < runs->nr_cpus; i++) {
		if (runs->cpus[i].occupancy.end_ns > from_ns)
			known |= CPU_BIT(i);
		if (end_of(&runs->cpus[i].busy) >= from_ns)
			busy |= CPU_BIT(i);
	}
	return busy | ~known;
}

/* Around those of @list that overlap @span; with no CPUs if none does. */
static struct run_span overlap_of(const struct spans *list, const struct run_span *span)
{
	struct run_span found = { 0 };

	for (unsigned int i = 0; i < list->count; i++) {
		if (spans_overlap(&list->spans[i], span))
			widen(&found, &list->spans[i]);
	}
	return found;
}

static bool is_traced(const struct last_runs *runs, struct thread_runs *thread)
{
	if (!thread->asked)
		thread->traced = runs->is_traced(runs->context, thread->tid, end_of(&thread->own));
	thread->asked = true;
	return thread->traced;
}

static enum need need_of(const struct last_runs *runs, struct thread_runs *thread,
			 const struct run_span *span, struct runners *runners)
{
	const struct spans *own = &thread->own;
	struct run_span ran = overlap_of(own, span);
	bool is_last = ran.cpus && spans_overlap(&own->spans[own->count - 1], span);
	const struct run_span soon = { span->from_ns, span->until_ns + SYNC_NS, span->cpus };
	bool needs = (overlap_of(own, &soon).cpus || overlap_of(&thread->cpu, span).cpus) &&
		     thread->tid != TID_UNKNOWN && is_traced(runs, thread);

	if (spans_overlap(&own->earlier, span))
		widen(&ran, &own->earlier);
	if (ran.cpus)
		*APPEND(runners->runners, runners->count) = (struct runner){
			thread->tid, needs && is_last && end_of(own) <= span->until_ns, ran
		};
	thread->outslept |= is_last && end_of(own) <= span->until_ns;
	if (!needs)
		return NEED_NONE;
	if (thread->on_lock)
		return NEED_MUCH + is_last;
	return (thread->woke_since ? NEED_LITTLE : NEED_SOME + !thread->has_timer) + is_last;
}

enum need last_runs_find(struct last_runs *runs, const struct run_span *span,
			 struct runners *runners)
{
	struct thread_runs *thread = runs->recent ? runs->recent->prev : NULL;
	enum need need = NEED_NONE;

	for (; thread && end_of(&thread->own) + DISORDER_NS >= span->from_ns;
	     thread = thread == runs->recent ? NULL : thread->prev) {
		enum need own = need_of(runs, thread, span, runners);

		need = MAX(need, own);
	}
	return need;
}

void last_runs_since(const struct last_runs *runs, uint64_t from_ns, struct runners *runners)
{
	const struct run_span span = { from_ns, TIME_NEVER, EVERY_CPU };

	for (const struct thread_runs *thread = runs->recent; thread; thread = thread->next) {
		struct run_span ran = overlap_of(&thread->own, &span);

		if (spans_overlap(&thread->own.earlier, &span))
			widen(&ran, &thread->own.earlier);
		if (ran.cpus)
			*APPEND(runners->runners, runners->count) = (struct runner){ thread->tid,
										     .ran = ran };
	}
}

void last_runs_pass(struct last_runs *runs, uint64_t time_ns)
{
	while (runs->recent && end_of(&runs->recent->own) + DISORDER_NS < time_ns) {
		runs->recent->own.earlier = (struct run_span){ 0 };
		move_thread(runs, runs->recent, false);
	}
}

struct sleep *last_runs_sleeps(const struct last_runs *runs, uint64_t time_ns, size_t *count)
{
	struct sleep *sleeps = NULL;

	*count = 0;
	for (const struct thread_runs *t = runs->threads; t; t = t->hh.next) {
		const struct sleep *latest = NULL;

		for (unsigned int i = 0; t->tid != TID_UNKNOWN && i < MIN(t->nr_sleeps, SLEEPS);
		     i++) {
			uint64_t ns = t->sleeps[i].event.time_ns;

			if (ns < time_ns && (!latest || ns > latest->event.time_ns))
				latest = &t->sleeps[i];
		}
		if (latest)
			*APPEND(sleeps, *count) = *latest;
	}
	return sleeps;
}

/* Returns whether it has removed @thread. */
static bool sweep_thread(struct last_runs *runs, struct thread_runs *thread,
			 struct addr_spaces *spaces, uint64_t before_ns)
{
	struct thread_info info;

	thread->asked = false;
	if (thread->tid == TID_UNKNOWN || end_of(&thread->own) > before_ns)
		return false;
	addr_spaces_thread(spaces, thread->tid, TIME_NEVER - 1, &info);
	if (info.pid != TID_UNKNOWN && addr_spaces_thread_end(spaces, &info) > before_ns)
		return false;
	remove_thread(runs, thread);
	return true;
}

void last_runs_sweep(struct last_runs *runs, struct addr_spaces *spaces)
{
	uint64_t before_ns = now_ns() - MIN(now_ns(), LINGER_NS);
	size_t count = MIN(HASH_COUNT(runs->threads), SWEEP_SLEEPERS);
	struct thread_runs *thread, *next;

	DL_FOREACH_SAFE(runs->recent, thread, next)
		sweep_thread(runs, thread, spaces, before_ns);
	while (count-- && runs->asleep) {
		thread = runs->asleep;
		if (!sweep_thread(runs, thread, spaces, before_ns))
			move_thread(runs, thread, false);
	}
}
