// SPDX-License-Identifier: MIT
#include "analysis/watch/watch-probes.h"

#include <string.h>
#include <uthash.h>

#include "process/lifetime.h"
#include "analysis/watch/cycles.h"
#include "analysis/watch/watch-calls.h"

/* Past this, the outermost interval is given up as unpaired. */
#define MAX_NESTED 256
#define CACHED_SIGNALS 1024

struct interval {
	struct position start;
	const struct probe_site *site; /* only to be compared */
	size_t depth; /* of the stack there */
	bool announced;
};

/* One watch in one thread. */
struct timing {
	struct interval *open; /* the outermost first */
	size_t count, room;
	bool has_hit;
	bool after_gap; /* no hit has been seen since */
};

struct probed_thread {
	const struct stack *stack;
	uint64_t ns, unseen_ns; /* the stack's, as of the latest look */
	struct position resumed; /* where its latest gap ended; not clocked if that is unknown */
	uint32_t begun; /* for watch_add_part() */
	UT_hash_handle hh;
	struct timing timings[]; /* by the watch's index */
};

struct probe_timer {
	struct analysis_ops ops;
	struct probed_thread *threads;
	/* The latest that each thread took.  IDs that collide take turns. */
	struct signal_time {
		int32_t tid;
		uint64_t ns;
	} signals[CACHED_SIGNALS];
	struct watcher *watcher;
};

static struct probe_timer *timer_of(struct analysis *analysis)
{
	return container_of(analysis, struct watcher, analysis)->probe_timer;
}

/* It times from each hit to the next. */
static bool is_cyclic(const struct watch *watch)
{
	return !watch->options.to;
}

static struct watched_call describe(const struct stack *stack, const struct position *start,
				    uint64_t end_ns)
{
	const struct position *now = &stack->now;

	end_ns = MAX(end_ns, start->ns);
	return (struct watched_call){
		.pid = stack->thread.pid,
		.tid = stack->thread.tid,
		.start_ns = start->clocked ? start->ns : 0,
		.end_ns = end_ns,
		.running_ns = MIN(now->user_ns - start->user_ns, end_ns - start->ns),
		.error_ns = (uint64_t)start->slack_ns + now->slack_ns,
		.instructions = now->instructions - start->instructions,
	};
}

/* A thread's last hit begins no cycle, so a cycle is counted when it ends, is cut or is slow. */
static struct watched_call take_interval(struct watch *watch, const struct stack *stack,
					 const struct interval *interval, uint64_t end_ns)
{
	struct watched_call call = describe(stack, &interval->start, end_ns);

	call.announced = interval->announced;
	watch->calls += is_cyclic(watch) && !interval->announced;
	return call;
}

static bool may_withdraw(const struct watch *watch, const struct interval *interval, uint64_t ns)
{
	return ns <= interval->start.ns + watch->options.over_ns + CYCLE_WITHDRAW_NS;
}

static void withdraw(struct watch *watch, const struct stack *stack, struct interval *interval)
{
	struct watched_call call = describe(stack, &interval->start, stack->now.ns);

	if (!interval->announced)
		return;
	interval->announced = false;
	call.announced = call.withdrawn = true;
	watch->calls -= is_cyclic(watch);
	watch->slow--;
	watch->withdrawn++;
	if (watch->options.on_slow)
		watch->options.on_slow(watch->options.context, watch, &call);
}

/* ---- Gaps ---- */

static void cut_timing(struct watch *watch, struct probed_thread *thread, uint64_t known_until_ns)
{
	struct timing *timing = &thread->timings[watch->index];

	while (timing->count) {
		struct watched_call call = take_interval(
			watch, thread->stack, &timing->open[--timing->count], known_until_ns);

		call.cut = true;
		/* With a gap of unknown extent, no later part may be joined to it. */
		if (!known_until_ns)
			call.start_ns = 0;
		watch_add_part(watch, call, true, thread->stack, &thread->begun);
	}
	timing->after_gap = true;
}

/* The thread is known to have had no further hit until @known_until_ns, which may be 0. */
static void lose_sight(struct probe_timer *timer, struct probed_thread *thread,
		       uint64_t known_until_ns)
{
	for (size_t i = 0; i < timer->watcher->count; i++)
		cut_timing(timer->watcher->watches[i], thread, known_until_ns);
	thread->resumed = (struct position){ 0 };
}

/* NULL before its first hit.  It also deals with losses that have no callback, such as strobing. */
static struct probed_thread *find_thread(struct probe_timer *timer, const struct stack *stack)
{
	struct probed_thread *thread;

	HASH_FIND_PTR(timer->threads, &stack, thread);
	if (!thread)
		return NULL;
	if (thread->unseen_ns != stack->unseen_ns || thread->ns > stack->now.ns)
		lose_sight(timer, thread, 0);
	thread->unseen_ns = stack->unseen_ns;
	thread->ns = stack->now.ns;
	return thread;
}

static void on_cut(struct analysis *analysis, struct stack *stack)
{
	struct probed_thread *thread = find_thread(timer_of(analysis), stack);

	if (thread)
		lose_sight(timer_of(analysis), thread, stack->now.ns);
}

static void on_unseen(struct analysis *analysis, struct stack *stack, uint64_t from_ns,
		      uint64_t until_ns)
{
	struct probed_thread *thread = find_thread(timer_of(analysis), stack);

	if (!thread)
		return;
	lose_sight(timer_of(analysis), thread,
		   MAX(stack->now.ns, stack_is_at_rest(stack) ? from_ns : 0));
	thread->resumed = stack->now;
	thread->resumed.ns = MAX(stack->now.ns, until_ns);
	/* As the stack's is about to. */
	thread->unseen_ns += until_ns - from_ns;
}

/* ---- Hits ---- */

static void end_interval(struct watch *watch, struct probed_thread *thread)
{
	struct timing *timing = &thread->timings[watch->index];
	const struct stack *stack = thread->stack;
	struct watched_call call;

	if (timing->count) {
		call = take_interval(watch, stack, &timing->open[--timing->count], stack->now.ns);
		call.end_ns = stack->now.clocked ? call.end_ns : 0;
		watch_add_call(watch, &call);
	} else if (timing->has_hit ? timing->after_gap : !is_cyclic(watch)) {
		/* Where hits do not come in pairs, nothing says that the gap hides a start. */
		bool bounded = timing->has_hit && thread->resumed.clocked && !watch->unpaired;

		call = describe(stack, bounded ? &thread->resumed : &stack->now, stack->now.ns);
		call.cut = true;
		watch_add_part(watch, call, false, stack, &thread->begun);
	} else {
		watch->unpaired += !is_cyclic(watch);
	}
}

static void give_up(struct watch *watch, const struct stack *stack, struct interval *interval)
{
	watch->unpaired++;
	if (may_withdraw(watch, interval, stack->now.ns))
		withdraw(watch, stack, interval);
}

/*
 * Intervals nest, as in recursion.  But one is over, with no end, once the thread begins another in
 * an outer frame or comes to the same site again.  Returns how many may go on.
 */
static size_t count_enclosing(const struct timing *timing, const struct stack *stack,
			      const struct probe_site *site)
{
	size_t count = timing->count;

	for (size_t i = count; i-- && timing->open[i].depth >= stack->depth;) {
		if (timing->open[i].depth > stack->depth || timing->open[i].site == site)
			count = i;
	}
	return count;
}

static void begin_interval(struct watch *watch, struct probed_thread *thread, struct stack *stack,
			   const struct probe_site *site)
{
	struct timing *timing = &thread->timings[watch->index];

	for (size_t count = count_enclosing(timing, stack, site); timing->count > count;)
		give_up(watch, stack, &timing->open[--timing->count]);
	if (timing->count == MAX_NESTED) {
		give_up(watch, stack, timing->open);
		memmove(timing->open, timing->open + 1, --timing->count * sizeof(*timing->open));
	}
	if (timing->count == timing->room) {
		timing->room = MAX(2 * timing->room, 1);
		timing->open = xrealloc(timing->open, timing->room, sizeof(*timing->open));
	}
	timing->open[timing->count++] = (struct interval){ stack->now, site, stack->depth };
	thread->begun &= ~(1U << watch->index);
	watch->calls += !is_cyclic(watch);
	if (watch->options.over_ns && stack->now.clocked)
		stack_set_alarm(stack, stack->now.ns + watch->options.over_ns + 1);
}

static bool begins_at(const struct watch *watch, const struct probe_site *site)
{
	return watch->options.from && probe_is_named(site, watch->options.from);
}

static bool ends_at(const struct watch *watch, const struct probe_site *site)
{
	return watch->options.from &&
	       probe_is_named(site, watch->options.to ?: watch->options.from);
}

static bool wants_probe(struct analysis *analysis, const struct probe_site *site)
{
	const struct watcher *watcher = timer_of(analysis)->watcher;

	for (size_t i = 0; i < watcher->count; i++) {
		if (begins_at(watcher->watches[i], site) || ends_at(watcher->watches[i], site))
			return true;
	}
	return false;
}

static struct probed_thread *add_thread(struct probe_timer *timer, const struct stack *stack)
{
	struct probed_thread *thread =
		xcalloc(1, sizeof(*thread) + timer->watcher->count * sizeof(*thread->timings));

	thread->stack = stack;
	thread->ns = stack->now.ns;
	thread->unseen_ns = stack->unseen_ns;
	HASH_ADD_PTR(timer->threads, stack, thread);
	return thread;
}

static void on_probe(struct analysis *analysis, struct stack *stack, const struct probe_site *site)
{
	struct probe_timer *timer = timer_of(analysis);
	struct probed_thread *thread = find_thread(timer, stack) ?: add_thread(timer, stack);

	for (size_t i = 0; i < timer->watcher->count; i++) {
		struct watch *watch = timer->watcher->watches[i];
		bool begins = begins_at(watch, site), ends = ends_at(watch, site);

		if ((!begins && !ends) || !watch_selects(watch, &stack->thread))
			continue;
		if (ends)
			end_interval(watch, thread);
		if (begins)
			begin_interval(watch, thread, stack, site);
		thread->timings[i].has_hit = true;
		thread->timings[i].after_gap = false;
	}
}

/* ---- Intervals that go on ---- */

void probe_timer_add_sched(struct probe_timer *timer, const struct sched_batch *batch)
{
	for (const struct sched_event *e = batch->events; e < batch->events + batch->count; e++) {
		if (e->kind == SCHED_SIGNAL)
			timer->signals[(uint32_t)e->tid % CACHED_SIGNALS] =
				(struct signal_time){ e->tid, e->time_ns };
	}
}

/* Whether the thread has left its loop and exited.  One that is killed past the limit was hung. */
static bool exits_in_time(const struct probe_timer *timer, const struct watch *watch,
			  const struct stack *stack, const struct interval *interval)
{
	const struct signal_time *signal =
		&timer->signals[(uint32_t)stack->thread.tid % CACHED_SIGNALS];
	uint64_t end_ns = addr_spaces_thread_end(timer->watcher->analysis.spaces, &stack->thread);

	if (signal->tid == stack->thread.tid &&
	    signal->ns > interval->start.ns + watch->options.over_ns + CYCLE_GRACE_NS)
		return false;
	return end_ns && may_withdraw(watch, interval, end_ns);
}

static void check_interval(const struct probe_timer *timer, struct watch *watch,
			   struct stack *stack, struct interval *interval, uint64_t ns)
{
	uint64_t due_ns = interval->start.ns + watch->options.over_ns +
			  (is_cyclic(watch) ? CYCLE_GRACE_NS : 1);

	if (is_cyclic(watch) && exits_in_time(timer, watch, stack, interval)) {
		withdraw(watch, stack, interval);
		return;
	}
	if (!interval->announced && ns >= due_ns) {
		struct watched_call call = take_interval(watch, stack, interval, ns);

		call.unfinished = true;
		watch_add_call(watch, &call);
		interval->announced = true;
	}
	if (!interval->announced || (is_cyclic(watch) && may_withdraw(watch, interval, ns)))
		stack_set_alarm(stack, due_ns);
}

static void on_alarm(struct analysis *analysis, struct stack *stack, uint64_t ns)
{
	struct probe_timer *timer = timer_of(analysis);
	struct probed_thread *thread = find_thread(timer, stack);

	for (size_t i = 0; thread && i < timer->watcher->count; i++) {
		struct watch *watch = timer->watcher->watches[i];
		struct timing *timing = &thread->timings[i];

		for (size_t n = 0; watch->options.over_ns && n < timing->count; n++) {
			if (timing->open[n].start.clocked)
				check_interval(timer, watch, stack, &timing->open[n], ns);
		}
	}
}

static void free_thread(struct probe_timer *timer, struct probed_thread *thread)
{
	HASH_DEL(timer->threads, thread); /* NOLINT(clang-analyzer-*) */
	for (size_t i = 0; i < timer->watcher->count; i++)
		free(thread->timings[i].open);
	free(thread);
}

static void on_dropping(struct analysis *analysis, struct stack *stack)
{
	struct probe_timer *timer = timer_of(analysis);
	struct probed_thread *thread = find_thread(timer, stack);

	if (!thread)
		return;
	for (size_t i = 0; i < timer->watcher->count; i++) {
		struct watch *watch = timer->watcher->watches[i];
		struct timing *timing = &thread->timings[i];

		if (!is_cyclic(watch))
			cut_timing(watch, thread, stack->now.ns);
		else if (timing->count && watch->options.over_ns && timing->open->start.clocked)
			check_interval(timer, watch, stack, timing->open, stack->now.ns);
	}
	free_thread(timer, thread);
}

struct probe_timer *probe_timer_new(struct watcher *watcher)
{
	struct probe_timer *timer = xcalloc(1, sizeof(*timer));

	timer->watcher = watcher;
	timer->ops = *watcher->analysis.ops;
	timer->ops.wants_probe = wants_probe;
	timer->ops.probe = on_probe;
	timer->ops.cut = on_cut;
	timer->ops.unseen = on_unseen;
	timer->ops.alarm = on_alarm;
	timer->ops.dropping = on_dropping;
	watcher->analysis.ops = &timer->ops;
	return timer;
}

void probe_timer_reset(struct probe_timer *timer)
{
	while (timer->threads)
		free_thread(timer, timer->threads); /* NOLINT(clang-analyzer-unix.Malloc) */
}

void probe_timer_free(struct probe_timer *timer)
{
	if (timer)
		probe_timer_reset(timer);
	free(timer);
}
