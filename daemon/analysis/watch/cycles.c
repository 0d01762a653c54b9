// SPDX-License-Identifier: MIT
#include "analysis/watch/cycles.h"

#include "trace/syscalls.h"

/* After so many runs on one CPU, a thread is taken to stay there unless its events show otherwise. */
#define SETTLED_RUNS 64

static uint64_t since(uint64_t from_ns, uint64_t now)
{
	return now > from_ns ? now - from_ns : 0;
}

static void count_seen(struct cycle_timer *timer, uint64_t now)
{
	uint64_t from_ns = timer->counted_ns ?: now;
	uint64_t unseen = since(from_ns, MIN(now, timer->blind_until_ns));

	timer->watch->sight.unseen += (double)unseen;
	timer->watch->sight.seen += (double)(since(from_ns, now) - unseen);
	timer->counted_ns = MAX(from_ns, now);
}

static void begin(struct cycle_timer *timer, uint64_t start_ns, bool cut)
{
	if (timer->previous_ns && !cut)
		histogram_add(&timer->watch->period, since(timer->previous_ns, start_ns));
	timer->state = CYCLE_WORKING;
	timer->cycle = (struct watched_call){ timer->pid, timer->tid, start_ns, .cut = cut };
	timer->previous_ns = cut ? 0 : start_ns;
	timer->signal_ns = 0;
	timer->wake_timed = false;
}

static uint64_t running_until(const struct cycle_timer *timer, uint64_t now)
{
	return timer->on_cpu ? since(MAX(timer->switched_ns, timer->cycle.start_ns), now) : 0;
}

static struct watched_call cycle_until(const struct cycle_timer *timer, uint64_t now)
{
	struct watched_call cycle = timer->cycle;

	cycle.end_ns = MAX(now, cycle.start_ns);
	cycle.running_ns = MIN(cycle.running_ns + running_until(timer, now),
			       cycle.end_ns - cycle.start_ns);
	return cycle;
}

static void report(struct cycle_timer *timer, uint64_t now, bool unfinished)
{
	struct watched_call cycle = cycle_until(timer, now);

	cycle.unfinished = unfinished;
	timer->watch->calls += !cycle.announced;
	timer->cycle.announced = true;
	timer->has_cycles |= !cycle.cut && !unfinished;
	watch_add_call(timer->watch, &cycle);
}

static bool is_over(const struct cycle_timer *timer, uint64_t start_ns, uint64_t now,
		    uint64_t by_ns)
{
	uint64_t over_ns = timer->watch->options.over_ns, ns = since(start_ns, now);

	return over_ns && ns > over_ns && ns - over_ns > by_ns;
}

static void announce_if_late(struct cycle_timer *timer, uint64_t now)
{
	if (timer->state == CYCLE_WORKING && !timer->cycle.announced &&
	    is_over(timer, timer->cycle.start_ns, now, CYCLE_GRACE_NS))
		report(timer, now, true);
}

static void withdraw(struct cycle_timer *timer, uint64_t now)
{
	struct watched_call cycle = cycle_until(timer, now);
	struct watch *watch = timer->watch;

	if (!cycle.announced)
		return;
	cycle.withdrawn = true;
	watch->calls--;
	watch->slow--;
	watch->withdrawn++;
	if (watch->options.on_slow)
		watch->options.on_slow(watch->options.context, watch, &cycle);
}

static void give_up(struct cycle_timer *timer, uint64_t now, bool left_loop)
{
	if (timer->state == CYCLE_WORKING && left_loop &&
	    !is_over(timer, timer->cycle.start_ns, now, CYCLE_WITHDRAW_NS))
		withdraw(timer, now);
	else
		announce_if_late(timer, now);
	timer->state = CYCLE_OUTSIDE;
	timer->previous_ns = 0;
}

/* Nothing is known of the thread from @now until ->blind_until_ns. */
static void lose_sight(struct cycle_timer *timer, uint64_t now)
{
	if (timer->state == CYCLE_WORKING) {
		timer->cycle.cut = true;
		report(timer, now, false);
	}
	if (timer->state != CYCLE_OUTSIDE)
		timer->state = CYCLE_UNKNOWN;
	timer->previous_ns = 0;
	timer->on_cpu = false;
}

static void on_lost(struct cycle_timer *timer, const struct thread_event *event)
{
	bool elsewhere = event->cpu != timer->cpu;

	count_seen(timer, event->time_ns);
	if (elsewhere && timer->runs_on_cpu >= SETTLED_RUNS) {
		timer->doubt_until_ns = MAX(timer->doubt_until_ns, event->until_ns);
		return;
	}
	timer->blind_until_ns = MAX(timer->blind_until_ns, event->until_ns);
	if (!elsewhere || !timer->on_cpu)
		lose_sight(timer, event->time_ns);
}

/* A settled thread that turns up on another CPU may have run where records were lost. */
static void check_doubt(struct cycle_timer *timer, const struct thread_event *event)
{
	uint64_t left_ns = timer->switched_ns;

	if (timer->on_cpu || timer->doubt_until_ns <= left_ns || event->kind == THREAD_WAKE ||
	    (event->kind == THREAD_RUN && event->cpu == timer->cpu))
		return;
	if (timer->state == CYCLE_WORKING && !is_over(timer, timer->cycle.start_ns, left_ns, 0)) {
		withdraw(timer, event->time_ns);
		timer->cycle.announced = false;
	}
	timer->watch->sight.unseen +=
		(double)(MIN(timer->doubt_until_ns, event->time_ns) - left_ns);
	timer->blind_until_ns = MAX(timer->blind_until_ns, timer->doubt_until_ns);
	timer->doubt_until_ns = timer->runs_on_cpu = 0;
	lose_sight(timer, left_ns);
}

static void time_wake(struct cycle_timer *timer, uint64_t now)
{
	if (timer->state == CYCLE_WORKING && timer->wake_timed)
		histogram_add(&timer->watch->wake_latency, since(timer->cycle.start_ns, now));
	timer->wake_timed = false;
}

static void on_wake(struct cycle_timer *timer, const struct thread_event *event)
{
	timer->has_wakes = true;
	timer->woken_on_cpu = timer->on_cpu;
	if (timer->state == CYCLE_ARMED || timer->state == CYCLE_WAITING) {
		/* A cycle cannot start before the one before it has ended. */
		begin(timer, MAX(event->due_ns, timer->entered_ns), false);
		timer->wake_timed = event->due_ns >= timer->entered_ns;
		if (timer->on_cpu)
			time_wake(timer, event->time_ns);
		timer->woken_on_cpu = false;
	} else if (timer->state == CYCLE_UNKNOWN && event->time_ns >= timer->blind_until_ns) {
		begin(timer, MAX(event->due_ns, timer->blind_until_ns), true);
	}
}

static void on_run(struct cycle_timer *timer, const struct thread_event *event)
{
	uint64_t now = event->time_ns;

	/* Another CPU's wake can come just before the switch that it undoes. */
	if (timer->state == CYCLE_WAITING && timer->woken_on_cpu)
		begin(timer, timer->switched_ns, false);
	else if (timer->state == CYCLE_WAITING)
		begin(timer, now, timer->doubt_until_ns > timer->switched_ns);
	else if (timer->state == CYCLE_UNKNOWN)
		begin(timer, timer->has_wakes ? MIN(now, timer->blind_until_ns) : now, true);
	time_wake(timer, now);
	timer->runs_on_cpu = event->cpu == timer->cpu ? MIN(timer->runs_on_cpu + 1, SETTLED_RUNS) :
							0;
	timer->cpu = event->cpu;
	timer->on_cpu = true;
	timer->woken_on_cpu = false;
	timer->switched_ns = now;
}

static void enter_own_wait(struct cycle_timer *timer, const struct thread_event *event)
{
	if (timer->state == CYCLE_ARMED && event->kind == THREAD_WAIT) {
		timer->state = CYCLE_WAITING;
		return;
	}
	if (timer->state == CYCLE_ARMED)
		begin(timer, timer->entered_ns, false);
	if (timer->state == CYCLE_WORKING)
		report(timer, event->time_ns, false);
	timer->state = event->kind == THREAD_TIMER ? CYCLE_ARMED : CYCLE_WAITING;
	timer->entered_ns = event->time_ns;
}

/* A thread that is killed once its cycle has passed the limit was hung, and did not leave. */
static bool exits_in_time(const struct cycle_timer *timer, int32_t syscall)
{
	if (timer->signal_ns)
		return !is_over(timer, timer->cycle.start_ns, timer->signal_ns, CYCLE_GRACE_NS);
	/* A source that reports wakes also reports signals. */
	if (syscall == SYSCALL_NONE)
		return timer->has_wakes;
	return syscall == NR_EXIT || syscall == NR_EXIT_GROUP;
}

/* An event that only a running thread has shows that it runs, if the switch to it was missed. */
static void assume_running(struct cycle_timer *timer, const struct thread_event *event)
{
	uint64_t from_ns = event->time_ns;

	if (timer->state == CYCLE_UNKNOWN)
		from_ns = MIN(from_ns, timer->blind_until_ns);
	if (timer->state == CYCLE_UNKNOWN || timer->state == CYCLE_WAITING)
		begin(timer, from_ns, true);
	timer->on_cpu = true;
	timer->cpu = event->cpu;
	timer->switched_ns = from_ns;
}

static void leave_cpu(struct cycle_timer *timer, uint64_t now)
{
	timer->cycle.running_ns += running_until(timer, now);
	timer->on_cpu = false;
	timer->switched_ns = now;
	if (now < timer->blind_until_ns)
		lose_sight(timer, now);
}

static void on_own_event(struct cycle_timer *timer, const struct thread_event *event)
{
	bool waits = event->kind == THREAD_TIMER || event->kind == THREAD_WAIT;

	if (!timer->on_cpu)
		assume_running(timer, event);
	if (waits && event->site == timer->site)
		enter_own_wait(timer, event);
	else if (timer->state == CYCLE_ARMED && event->kind != THREAD_PREEMPT)
		begin(timer, timer->entered_ns, false);

	if (event->kind == THREAD_SIGNAL)
		timer->signal_ns = event->time_ns;
	else if (event->kind == THREAD_STOP)
		give_up(timer, event->time_ns, false);
	else if (event->kind == THREAD_EXIT)
		give_up(timer, event->time_ns, exits_in_time(timer, event->syscall));
	if (event->kind >= THREAD_PREEMPT)
		leave_cpu(timer, event->time_ns);
}

void cycle_timer_add(struct cycle_timer *timer, const struct thread_event *event)
{
	timer->counted_ns = timer->counted_ns ?: event->time_ns;
	if (event->kind == THREAD_LOST) {
		on_lost(timer, event);
		return;
	}
	check_doubt(timer, event);
	if (event->kind == THREAD_WAKE)
		on_wake(timer, event);
	else if (event->kind == THREAD_RUN)
		on_run(timer, event);
	else
		on_own_event(timer, event);
}

void cycle_timer_advance(struct cycle_timer *timer, uint64_t now, uint64_t period_ns)
{
	uint64_t due_ns = timer->blind_until_ns + period_ns;

	count_seen(timer, now);
	/* Its timer was already due, so it never waited. */
	if (timer->state == CYCLE_ARMED && timer->on_cpu &&
	    is_over(timer, timer->entered_ns, now, CYCLE_GRACE_NS))
		begin(timer, timer->entered_ns, false);
	/* Had it been in its own wait, that would have ended by then. */
	if (timer->state == CYCLE_UNKNOWN && period_ns && is_over(timer, due_ns, now, 0))
		begin(timer, due_ns, true);
	announce_if_late(timer, now);
}

void cycle_timer_restart(struct cycle_timer *timer, uint64_t now, bool left_loop, uint64_t site)
{
	give_up(timer, now, left_loop);
	*timer = (struct cycle_timer){ timer->watch, timer->pid, timer->tid, site,
				       .counted_ns = timer->counted_ns };
}
