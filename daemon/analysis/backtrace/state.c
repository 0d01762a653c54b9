// SPDX-License-Identifier: MIT
/* What a thread was doing, by its scheduling records or else by how its trace ends. */
#include "analysis/backtrace/internal.h"

#include <signal.h>
#include <string.h>

#include "util/fatal-signal.h"

/* A thread that blocks does so far sooner after it has entered the kernel. */
#define LONG_SYSCALL_NS (100 * NSEC_PER_MSEC)

void thread_events_add(struct thread_events *kept, const struct sched_event *event)
{
	size_t place;

	if (kept->count == KEPT_EVENTS && event->time_ns < kept->events->time_ns)
		return;
	if (kept->count == KEPT_EVENTS)
		memmove(kept->events, kept->events + 1, --kept->count * sizeof(*event));
	/* Each CPU's events come in batches of their own. */
	for (place = kept->count++; place && kept->events[place - 1].time_ns > event->time_ns;
	     place--)
		kept->events[place] = kept->events[place - 1];
	kept->events[place] = *event;
}

const char *fault_name(unsigned int exception)
{
	static const char *const names[] = {
		[EXCEPTION_TRAP] = "trap",
		[EXCEPTION_BREAKPOINT] = "breakpoint",
		[EXCEPTION_ALIGNMENT] = "alignment fault",
		[EXCEPTION_INSTRUCTION_FAULT] = "instruction fault",
		[EXCEPTION_DATA_FAULT] = "data fault",
	};

	return exception < ARRAY_SIZE(names) ? names[exception] : NULL;
}

static bool is_after_trace(const struct backtrace *backtrace, const struct traced_thread *thread,
			   uint64_t ns)
{
	return ns > thread->last_ns + backtrace->analysis.config->clock_error_ns;
}

uint64_t state_crash(const struct backtrace *backtrace, const struct traced_thread *thread,
		     uint64_t exit_ns, const char **signal)
{
	uint64_t error_ns = backtrace->analysis.config->clock_error_ns;

	*signal = NULL;
	if (thread->tid == backtrace->options.tid && backtrace->options.crash_ns) {
		*signal = backtrace->options.signal;
		return backtrace->options.crash_ns;
	}
	if (exit_ns == TIME_NEVER || !thread->traced)
		return 0;
	for (size_t i = thread->sched.count; i--;) {
		const struct sched_event *event = &thread->sched.events[i];

		/* A signal after which it ran no code of its own had no handler. */
		if (event->kind == SCHED_SIGNAL && event->time_ns + error_ns >= thread->last_ns) {
			/* The kernel kills the other threads of a process that crashes or exits. */
			*signal = event->number == SIGKILL ? NULL :
							     fatal_signal_name(event->number);
			return *signal ? event->time_ns : 0;
		}
	}
	return !thread->sched.count && !thread->cut && fault_name(thread->exception) ?
		       thread->last_ns ?: exit_ns :
		       0;
}

static bool has_gap_between(const struct backtrace *backtrace, uint64_t from_ns, uint64_t until_ns)
{
	for (size_t i = 0; i < backtrace->nr_gaps; i++) {
		if (backtrace->gaps[i].until_ns > from_ns && backtrace->gaps[i].from_ns < until_ns)
			return true;
	}
	return false;
}

static enum thread_state state_after_switch(unsigned int state)
{
	switch (state) {
	case SWITCH_PREEMPTED:
		return THREAD_RUNNABLE;
	case SWITCH_SLEEPING:
	case SWITCH_UNINTERRUPTIBLE:
		return THREAD_BLOCKED;
	case SWITCH_STOPPED:
		return THREAD_STOPPED;
	case SWITCH_DEAD:
		return THREAD_EXITED;
	default:
		return THREAD_UNKNOWN;
	}
}

/* Whether it was on a CPU, between these times, where the trace would not show what it ran. */
static bool ran_unseen(const struct backtrace *backtrace, const struct traced_thread *thread,
		       uint64_t from_ns, uint64_t until_ns)
{
	return (is_after_trace(backtrace, thread, from_ns) ||
		thread->exception == EXCEPTION_NONE) &&
	       has_gap_between(backtrace, MAX(from_ns, thread->last_ns), until_ns);
}

/* False if no event says what it was doing. */
static bool follow_events(const struct backtrace *backtrace, const struct traced_thread *thread,
			  uint64_t ns, struct thread_backtrace *result)
{
	const struct thread_events *kept = &thread->sched;
	uint64_t since_ns = 0, on_cpu_ns = 0;

	for (size_t i = 0; i < kept->count && kept->events[i].time_ns <= ns; i++) {
		const struct sched_event *event = &kept->events[i];

		if (event->kind == SCHED_SWITCH && event->tid == thread->tid) {
			result->outdated |= ran_unseen(backtrace, thread, on_cpu_ns,
						       event->time_ns);
			/* A sleeping thread's last switch may be the only one that was kept. */
			if (!on_cpu_ns && event->time_ns > thread->last_ns + LONG_SYSCALL_NS)
				result->outdated |= has_gap_between(backtrace, thread->last_ns,
								    event->time_ns);
			result->state = state_after_switch(event->state);
			result->syscall = event->number;
		} else if (event->kind == SCHED_SWITCH) {
			result->state = THREAD_RUNNING;
			on_cpu_ns = event->time_ns;
		} else if (event->kind == SCHED_WAKE && result->state != THREAD_RUNNING) {
			result->state = THREAD_RUNNABLE;
		} else {
			continue;
		}
		since_ns = event->time_ns;
	}
	/* Older events have been dropped, and it has had a CPU many times with no trace to show. */
	if (kept->count == KEPT_EVENTS && is_after_trace(backtrace, thread, kept->events->time_ns))
		result->outdated |= has_gap_between(backtrace, thread->last_ns,
						    kept->events->time_ns);
	if (result->state == THREAD_RUNNING)
		result->outdated |= ran_unseen(backtrace, thread, on_cpu_ns, ns);
	else if (since_ns)
		result->waited_ns = ns - since_ns;
	if (result->state != THREAD_BLOCKED)
		result->syscall = SYSCALL_NONE;
	return since_ns;
}

void state_at(const struct backtrace *backtrace, const struct traced_thread *thread, uint64_t ns,
	      struct thread_backtrace *result)
{
	result->state = THREAD_UNKNOWN;
	result->syscall = SYSCALL_NONE;
	result->time_ns = thread->last_ns;
	result->outdated = thread->cut || thread->untraced_ns > thread->last_ns;
	if (follow_events(backtrace, thread, ns, result) || !thread->traced)
		return;
	result->outdated |= thread->last_ns && has_gap_between(backtrace, thread->last_ns, ns);
	if (result->outdated)
		return;
	if (thread->exception == EXCEPTION_NONE) {
		result->state = THREAD_RUNNING;
	} else if (thread->exception == EXCEPTION_CALL) {
		result->state = THREAD_BLOCKED;
		result->waited_ns = thread->last_ns && ns > thread->last_ns ? ns - thread->last_ns :
									      0;
	}
}
