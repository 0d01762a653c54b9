// SPDX-License-Identifier: MIT
#include "analysis/watch/thread-loop.h"

#include "trace/syscalls.h"

#define USUAL_ROOM 64

static void drop_held(struct thread_loop *loop)
{
	loop->nr_held = 0;
	if (loop->room > USUAL_ROOM) {
		free(TAKE(loop->held));
		loop->room = 0;
	}
}

static void hold(struct thread_loop *loop, const struct thread_event *event)
{
	if (loop->nr_held == loop->room) {
		loop->room = MAX(2 * loop->room, USUAL_ROOM);
		loop->held = xrealloc(loop->held, loop->room, sizeof(*loop->held));
	}
	loop->held[loop->nr_held++] = *event;
}

static void decide(struct thread_loop *loop, uint64_t now, bool hurry)
{
	enum loop_change change = loop_wait_decide(&loop->wait, now, hurry);

	if (change == LOOP_SAME)
		return;
	cycle_timer_restart(&loop->timer, now, change == LOOP_FOUND, loop->wait.own->site);
	for (size_t i = 0; i < loop->nr_held; i++)
		cycle_timer_add(&loop->timer, &loop->held[i]);
	drop_held(loop);
}

void thread_loop_add(struct thread_loop *loop, const struct thread_event *from, size_t max_held)
{
	struct thread_event event = *from;
	bool at_own;

	if (event.kind == THREAD_TIMER || event.kind == THREAD_WAIT) {
		/* The kernel resumes a wait that a debugger or a freezer interrupted. */
		if (event.syscall == NR_RESTART_SYSCALL && loop->last_site)
			event.site = loop->last_site;
		loop->last_site = event.site;
	}
	if (event.kind == THREAD_EXIT || loop->nr_held >= max_held) {
		decide(loop, event.time_ns, true);
		drop_held(loop);
	}
	at_own = loop_wait_add(&loop->wait, &event);
	if (loop->timer.site)
		cycle_timer_add(&loop->timer, &event);
	if (at_own) {
		drop_held(loop);
		if (loop->wait.own->site != loop->timer.site)
			cycle_timer_restart(&loop->timer, event.time_ns, true,
					    loop->wait.own->site);
		return;
	}
	hold(loop, &event);
	/* Here, and not as records arrive, so that the result does not depend on their batches. */
	if (event.kind == THREAD_TIMER || event.kind == THREAD_WAIT)
		decide(loop, event.time_ns, false);
}

void thread_loop_advance(struct thread_loop *loop, uint64_t now)
{
	/* For a thread that hangs before its loop is clear. */
	if (!loop->timer.site)
		decide(loop, now, false);
	if (loop->timer.site)
		cycle_timer_advance(&loop->timer, now, loop_wait_period_ns(&loop->wait));
}

void thread_loop_finish(struct thread_loop *loop, uint64_t now, bool left_loop)
{
	decide(loop, now, true);
	if (loop->timer.site && !left_loop)
		thread_loop_advance(loop, now);
	cycle_timer_restart(&loop->timer, now, left_loop, loop->timer.site);
	loop->timer.counted_ns = 0;
	free(TAKE(loop->held));
	loop->nr_held = loop->room = 0;
}
