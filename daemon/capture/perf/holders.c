// SPDX-License-Identifier: MIT
#include "capture/perf/holders.h"

#include "util/util.h"

/*
 * No record comes before the emptying for a thread that exits.  But it runs with interrupts off, and
 * these are far more than a flush and a copy take.
 */
#define EMPTYING_NS NSEC_PER_MSEC
#define EMPTYING_NS_PER_BYTE 10

static void add_user(struct sink_holders *holders, int cpu)
{
	int32_t tid = holders->cpus[cpu].tid;

	if (!CPU_COUNT(&holders->users))
		holders->first_tid = tid;
	holders->several_threads |= !tid || tid != holders->first_tid;
	CPU_SET(cpu, &holders->users);
}

/* One thread has stopped on a CPU before it starts on the next. */
static bool is_contended(const struct sink_holders *holders)
{
	return holders->several_threads && CPU_COUNT(&holders->users) > 1;
}

static void start(struct sink_holders *holders, int cpu, int32_t tid, uint64_t time_ns)
{
	holders->cpus[cpu] = (struct holder){ tid, time_ns };
	add_user(holders, cpu);
	CPU_SET(cpu, &holders->running);
	CPU_CLR(cpu, &holders->paused);
	CPU_CLR(cpu, &holders->leaving);
}

static void stop(struct sink_holders *holders, int cpu, uint64_t time_ns)
{
	struct holder *holder = &holders->cpus[cpu];

	if (CPU_ISSET(cpu, &holders->running))
		holders->last_run_ns = MAX(holders->last_run_ns, holder->since_ns);
	if (!CPU_ISSET(cpu, &holders->paused))
		holder->since_ns = time_ns;
	add_user(holders, cpu);
	CPU_CLR(cpu, &holders->running);
	CPU_CLR(cpu, &holders->paused);
	if (!holders->unheld_ns && !CPU_COUNT(&holders->running) && is_contended(holders)) {
		holders->unheld_ns = time_ns;
		holders->leaving = holders->users;
	}
}

void holders_step(struct sink_holders *holders, enum hold_step step, int cpu, int32_t tid,
		  uint64_t time_ns)
{
	bool running = CPU_ISSET(cpu, &holders->running);

	if (step == HOLD_START) {
		start(holders, cpu, tid, time_ns);
	} else if (step == HOLD_SWITCH_IN) {
		if (CPU_ISSET(cpu, &holders->leaving))
			holders->unheld_ns = 0;
		start(holders, cpu, running ? holders->cpus[cpu].tid : 0, time_ns);
	} else if (step == HOLD_SWITCH_OUT) {
		stop(holders, cpu, time_ns);
	} else if (step == HOLD_PAUSE && running) {
		stop(holders, cpu, time_ns);
		CPU_SET(cpu, &holders->paused);
	} else if (step == HOLD_RESUME && CPU_ISSET(cpu, &holders->paused)) {
		start(holders, cpu, holders->cpus[cpu].tid, time_ns);
	}
}

struct sink_doubts holders_emptied(struct sink_holders *holders, int cpu, uint64_t time_ns,
				   size_t len)
{
	bool running = CPU_ISSET(cpu, &holders->running);
	uint64_t longest_ns = EMPTYING_NS + EMPTYING_NS_PER_BYTE * len;
	uint64_t began_ns = MAX(holders->cpus[cpu].since_ns,
				running ? time_ns - MIN(time_ns, longest_ns) : 0);
	struct sink_doubts doubts = {
		.reset_ns = CPU_ISSET(cpu, &holders->leaving) ? 0 : holders->unheld_ns,
		.stale = is_contended(holders),
		.overtaken = holders->last_run_ns > began_ns,
	};

	/* It was the only holder, and has yet to let go. */
	CPU_ZERO(&holders->running);
	if (running)
		CPU_SET(cpu, &holders->running);
	CPU_ZERO(&holders->users);
	CPU_ZERO(&holders->leaving);
	holders->several_threads = false;
	holders->unheld_ns = 0;
	add_user(holders, cpu);
	return doubts;
}
