// SPDX-License-Identifier: MIT
#include "service/strobing.h"

#include <math.h>
#include <string.h>

#include "analysis/watch/thread-watch.h"

static bool names_thread(const char *name, const struct thread_info *thread)
{
	char comm[COMM_SIZE];
	int32_t tid = thread_watch_tid(name);

	if (tid)
		return tid == thread->tid;
	comm_set(comm, name);
	return !strcmp(comm, thread->comm);
}

/* A section that is about every task would otherwise leave nothing to strobe. */
static bool rule_protects(const struct trigger_rule *rule, const struct thread_info *thread)
{
	if (*rule->thread ? !names_thread(rule->thread, thread) : selector_is_empty(&rule->tasks))
		return false;
	return task_matches(&rule->tasks, thread);
}

static bool protects(void *context, int32_t tid, uint64_t time_ns)
{
	const struct worker *worker = context;
	struct thread_info thread;

	addr_spaces_thread(worker->input.spaces, tid, time_ns, &thread);
	for (size_t i = 0; i < worker->config.nr_rules; i++) {
		if (rule_protects(&worker->config.rules[i], &thread))
			return true;
	}
	return worker->watches_functions && watcher_follows(worker->watches.watcher, &thread);
}

static struct strobe_limits limits_of(struct worker *worker)
{
	uint64_t max_rate = worker->config.capture.max_rate;
	struct strobe_limits limits = { max_rate ? (double)max_rate : INFINITY,
					.protects = protects, .context = worker };

	if (max_rate && worker->watches_functions && worker->pace == PACE_BUDGET) {
		limits.read_rate = budget_read_rate(&worker->budget);
		limits.decode_rate = budget_decode_rate(&worker->budget);
	}
	return limits;
}

/* A sink's first chunk reports the time before the capture as a stop. */
static bool overran(const struct chunk *chunk)
{
	return chunk->dropped || chunk->gaps[GAP_RING_FULL] || chunk->gaps[GAP_WRAP] ||
	       (chunk->gaps[GAP_SINK_STOP] && chunk->seq);
}

void strobing_add(struct worker *worker, const struct chunk *chunk, bool watch_served)
{
	const struct strobe_table *table;
	struct strobe_limits limits;

	if (!worker->strober)
		return;
	if (worker->watches_functions && (!watch_served || overran(chunk)))
		strober_back_off(worker->strober);
	limits = limits_of(worker);
	table = strober_add(worker->strober, chunk, &limits);
	if (table)
		worker->on_strobe(worker, table);
	worker->fed_ns = now_ns();
}

void strobing_tick(struct worker *worker)
{
	const struct strobe_table *table;
	struct strobe_limits limits;

	if (!worker->strober || now_ns() - worker->fed_ns < NSEC_PER_SEC / 2)
		return;
	limits = limits_of(worker);
	table = strober_idle(worker->strober, now_ns(), &limits);
	if (table)
		worker->on_strobe(worker, table);
}
