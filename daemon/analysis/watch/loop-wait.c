// SPDX-License-Identifier: MIT
/*
 * A loop's own wait comes in every cycle, holds most of its idle time, and absorbs the variation of
 * its work.  So a site scores by the geometric mean of how often and how long the thread waits
 * there, which neither a rare long stall nor a burst of short waits can win.  That is weighted by
 * the kind of system call, and by whether the site is paced.
 */
#include "analysis/watch/loop-wait.h"

#include <math.h>

#include "trace/syscalls.h"

#define WEIGHT_IO 0.5
#define WEIGHT_SLEEP 1.0
#define WEIGHT_EVENT 2.0
#define WEIGHT_PACED 8.0

#define FEW_WAITS 3
#define MANY_WAITS 16
#define DECAY_WAITS 256
#define FIRST_LOOP_NS NSEC_PER_SEC
#define SHORT_LOOP_NS (10 * NSEC_PER_SEC)
#define NEW_LOOP_NS (2 * NSEC_PER_SEC)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define for_each_site(site, loop) \
	for (struct wait_site *site = loop->sites; site < loop->sites + MAX_WAIT_SITES; site++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Its waits end at regular times, whenever they begin. */
static bool is_paced(const struct wait_site *site)
{
	return site->compared >= FEW_WAITS && site->paced > 0.7 * site->compared;
}

static double weight(const struct wait_site *site)
{
	if (is_paced(site))
		return WEIGHT_PACED;
	switch (site->syscall) {
	case NR_EPOLL_PWAIT:
	case NR_EPOLL_PWAIT2:
	case NR_PSELECT6:
	case NR_PPOLL:
	case NR_FUTEX:
	case NR_RT_SIGSUSPEND:
	case NR_RT_SIGTIMEDWAIT:
		return WEIGHT_EVENT;
	case NR_NANOSLEEP:
	case NR_CLOCK_NANOSLEEP:
		return WEIGHT_SLEEP;
	default:
		return WEIGHT_IO;
	}
}

static double usual_length_ns(const struct wait_site *site)
{
	return site->lengths ? exp2(site->log_length / site->lengths) : NSEC_PER_USEC;
}

static double score(const struct wait_site *site, double waits)
{
	double ns = usual_length_ns(site);

	/* A loop that is always late hardly waits at all. */
	if (is_paced(site))
		ns = MAX(ns, site->interval_ns / 4);
	return waits * sqrt(ns) * weight(site);
}

/* With no room, the site that has gone unused the longest gives way. */
static struct wait_site *get_site(struct loop_wait *loop, const struct thread_event *event)
{
	struct wait_site *oldest = loop->own == loop->sites ? &loop->sites[1] : &loop->sites[0];

	for_each_site(site, loop)
	{
		if (site->site == event->site)
			return site;
		if (site == loop->own)
			continue;
		/* One that has come back outlasts any number of those that have not. */
		if ((site->waits >= FEW_WAITS) == (oldest->waits >= FEW_WAITS) ?
			    site->entered_ns < oldest->entered_ns :
			    site->waits < oldest->waits)
			oldest = site;
	}
	*oldest = (struct wait_site){ event->site, event->syscall };
	return oldest;
}

static void decay(struct loop_wait *loop)
{
	for_each_site(site, loop)
	{
		site->waits /= 2;
		site->cycles /= 2;
		site->lengths /= 2;
		site->log_length /= 2;
		if (site->compared >= 2 * FEW_WAITS) {
			site->compared /= 2;
			site->paced /= 2;
		}
	}
}

static void set_own(struct loop_wait *loop, struct wait_site *own)
{
	for_each_site(site, loop)
	{
		site->streak = 0;
		site->cycles = 0;
	}
	loop->own = own;
	own->was_own = false;
}

/* By how much a site must beat the own wait. */
static double margin(const struct wait_site *site)
{
	return site->was_own || site->cycles >= DECAY_WAITS / 2.0 ? 1.2 : 2;
}

/* Ends the other sites' streaks.  One of them takes over if it has proved the better choice. */
static void enter_own(struct loop_wait *loop)
{
	struct wait_site *own = loop->own, *better = NULL;

	own->cycles++;
	for_each_site(site, loop)
	{
		if (site == own || !site->streak)
			continue;
		site->streak = 0;
		if (++site->cycles >= FEW_WAITS && own->cycles >= MANY_WAITS &&
		    score(site, site->cycles) > margin(site) * score(own, own->cycles))
			better = site;
	}
	if (better)
		set_own(loop, better);
	else if (own->cycles >= DECAY_WAITS)
		decay(loop);
}

static bool begin_wait(struct loop_wait *loop, const struct thread_event *event)
{
	struct wait_site *site = get_site(loop, event);

	loop->current = site;
	loop->armed = event->kind == THREAD_TIMER;
	site->waits++;
	site->entered_ns = event->time_ns;
	if (site == loop->own) {
		enter_own(loop);
		return true;
	}
	/* The first may be a long wait for the start. */
	if (++site->streak <= 2)
		site->streak_ns = event->time_ns;
	return false;
}

/* Python before 3.11 sleeps in select(). */
static void note_long_sleep(struct wait_site *site, const struct thread_event *wake)
{
	double ns = (double)wake->due_ns - (double)site->entered_ns, usual = usual_length_ns(site);
	bool sleeps = site->syscall == NR_NANOSLEEP || site->syscall == NR_CLOCK_NANOSLEEP ||
		      (site->syscall == NR_PSELECT6 && wake->due_ns != wake->time_ns);

	usual = MAX(usual, site->interval_ns);
	if (sleeps && site->lengths >= FEW_WAITS && ns > 2 * usual)
		site->overslept_ns = MAX(site->overslept_ns, (uint64_t)(ns - usual));
}

static void end_wait(struct wait_site *site, uint64_t due_ns)
{
	double length = due_ns > site->entered_ns ? (double)(due_ns - site->entered_ns) : 0;
	double interval = site->due_ns && due_ns > site->due_ns ? (double)(due_ns - site->due_ns) :
								  0;

	if (length) {
		site->lengths++;
		site->log_length += log2(length);
	}
	if (interval && site->interval_ns) {
		site->compared++;
		site->paced += 4 * fabs(interval - site->interval_ns) <=
			       fabs(length - site->length_ns);
	}
	if (!site->least_interval_ns || interval < site->least_interval_ns)
		site->least_interval_ns = interval;
	site->due_ns = due_ns;
	site->interval_ns = interval;
	site->length_ns = length;
}

bool loop_wait_add(struct loop_wait *loop, const struct thread_event *event)
{
	struct wait_site *current = loop->current;

	switch (event->kind) {
	case THREAD_WAIT:
		if (!current || !loop->armed || current->site != event->site)
			return begin_wait(loop, event);
		loop->armed = false;
		return false;
	case THREAD_TIMER:
		return begin_wait(loop, event);
	case THREAD_WAKE:
		if (current) {
			note_long_sleep(current, event);
			end_wait(current, event->due_ns);
		}
		break;
	case THREAD_RUN:
		if (loop->armed)
			return false;
		if (current)
			end_wait(current, event->time_ns);
		break;
	case THREAD_PREEMPT:
		return false;
	default:
		break;
	}
	loop->current = NULL;
	return false;
}

static struct wait_site *best_streak(struct loop_wait *loop)
{
	struct wait_site *best = NULL;

	for_each_site(site, loop)
	{
		if (site->streak > 1 &&
		    (!best || score(site, site->streak) > score(best, best->streak)))
			best = site;
	}
	return best;
}

static bool is_first_loop(const struct wait_site *site, uint64_t age_ns, bool hurry)
{
	if (site->streak < FEW_WAITS)
		return false;
	if (hurry || age_ns >= SHORT_LOOP_NS)
		return true;
	if (is_paced(site))
		return site->streak >= MANY_WAITS || age_ns >= FIRST_LOOP_NS;
	if (site->streak >= MANY_WAITS)
		return age_ns >= FIRST_LOOP_NS;
	/* A few waits close together may lie within one cycle of a slow loop. */
	return site->entered_ns - site->streak_ns >= FIRST_LOOP_NS &&
	       site->least_interval_ns * MANY_WAITS >= FIRST_LOOP_NS;
}

/* It takes more to leave a loop, since a slow cycle may also wait many times in one place. */
static bool is_new_loop(const struct wait_site *site, uint64_t age_ns, bool hurry)
{
	if (is_paced(site) && site->streak >= 2 * MANY_WAITS)
		return true;
	return site->streak >= MANY_WAITS / 2 && (hurry || age_ns >= NEW_LOOP_NS);
}

/* A hung thread often polls with a plain sleep.  So does start-up, but before a faster loop. */
static bool looks_stuck(const struct wait_site *old, const struct wait_site *new)
{
	return !new->was_own &&weight(new) <= WEIGHT_SLEEP &&
	       (weight(old) > WEIGHT_SLEEP || usual_length_ns(new) > 2 * usual_length_ns(old));
}

enum loop_change loop_wait_decide(struct loop_wait *loop, uint64_t now, bool hurry)
{
	struct wait_site *old = loop->own, *best = best_streak(loop);
	uint64_t age_ns = best && now > best->streak_ns ? now - best->streak_ns : 0;

	if (!best || !(old ? is_new_loop : is_first_loop)(best, age_ns, hurry))
		return LOOP_SAME;
	if (old)
		old->was_own = looks_stuck(old, best);
	set_own(loop, best);
	return old && old->was_own ? LOOP_STUCK : LOOP_FOUND;
}

uint64_t loop_wait_period_ns(const struct loop_wait *loop)
{
	return loop->own && is_paced(loop->own) ? (uint64_t)loop->own->interval_ns : 0;
}
