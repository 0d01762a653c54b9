// SPDX-License-Identifier: MIT
#include "capture/untraced.h"

#include <string.h>
#include <unistd.h>

#include "util/log.h"
#include "process/lineage.h"
#include "pipeline/occupancy.h"

#define REFRESH_NS NSEC_PER_SEC
#define MAX_CHOSEN 256
#define LEFT_OUT "capture.cpus or --cpus leaves the CPU out"
/* So many of the latest are remembered, for the children that they had by then. */
#define MAX_REJOINED 64
/* A child inherits events early in fork(), and is reported at the end. */
#define FORK_NS (100 * NSEC_PER_MSEC)

/* One thread's time on one CPU since the last report. */
struct visit {
	struct visit_key {
		int32_t tid;
		int cpu;
	} key;
	uint64_t from_ns, until_ns, ran_ns;
	UT_hash_handle hh;
};

struct untraced_finder {
	struct source *source;
	struct addr_spaces *spaces;
	const struct capture_settings *settings;
	bool only_command;

	struct occupancy *cpus;
	int nr_cpus;
	uint64_t refreshed_ns;
	struct visit *visits;
	struct chosen {
		int32_t pid;
		uint64_t born_ns, until_ns;
	} chosen[MAX_CHOSEN];

	struct rejoined {
		int32_t pid;
		uint64_t time_ns;
	} rejoined[MAX_REJOINED];
	size_t nr_rejoined; /* ever */
	uint64_t rejoined_ns; /* the latest of those times */
};

struct reading {
	struct untraced_finder *finder;
	int cpu;
};

static void refresh_cpus(struct untraced_finder *finder)
{
	struct trace_config *config = &finder->source->config;
	const cpu_set_t *asked = &finder->settings->cpus;
	struct source_health health;

	finder->source->ops->health(finder->source, &health);
	finder->refreshed_ns = now_ns();
	free(TAKE(config->untraced));
	config->nr_untraced = 0;
	for (size_t i = 0; i < health.nr_untraced; i++)
		trace_config_add_untraced(config, health.untraced[i].cpu, health.untraced[i].reason,
					  false);
	for (int cpu = 0; CPU_COUNT(asked) && cpu < finder->nr_cpus; cpu++) {
		if (!CPU_ISSET(cpu, asked))
			trace_config_add_untraced(config, cpu, LEFT_OUT, true);
	}
}

struct untraced_finder *untraced_finder_new(struct source *source, struct addr_spaces *spaces,
					    const struct capture_settings *settings,
					    bool only_command)
{
	struct untraced_finder *finder = xcalloc(1, sizeof(*finder));

	finder->source = source;
	finder->spaces = spaces;
	finder->settings = settings;
	finder->only_command = only_command;
	finder->nr_cpus = (int)MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);
	finder->cpus = xcalloc(finder->nr_cpus, sizeof(*finder->cpus));
	refresh_cpus(finder);
	return finder;
}

static void clear_visits(struct untraced_finder *finder)
{
	struct visit *visit = finder->visits, *next;

	HASH_CLEAR(hh, finder->visits);
	for (; visit; visit = next) {
		next = visit->hh.next;
		free(visit);
	}
}

void untraced_finder_free(struct untraced_finder *finder)
{
	if (!finder)
		return;
	clear_visits(finder);
	free(finder->cpus);
	free(finder);
}

/* With no process filter, choosing CPUs asks for what runs on those and no more. */
static bool is_missed(const struct untraced_finder *finder, int cpu)
{
	const struct untraced_cpu *untraced = trace_config_untraced(&finder->source->config, cpu);

	return untraced &&
	       (!untraced->left_out || finder->only_command || finder->settings->traces_all ||
		settings_pick_processes(finder->settings));
}

static void add_visit(struct untraced_finder *finder, int cpu, int32_t tid, uint64_t from_ns,
		      uint64_t until_ns)
{
	const struct visit_key key = { tid, cpu };
	struct visit *visit;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, finder->visits, &key, sizeof(key), visit);
	if (!visit) {
		visit = xcalloc(1, sizeof(*visit));
		visit->key = key;
		visit->from_ns = from_ns;
		HASH_ADD(hh, finder->visits, key, sizeof(key), visit);
	}
	visit->until_ns = until_ns;
	visit->ran_ns += until_ns - from_ns;
}

/* A CPU's thread is also unknown until its first event, which an idle or offline one never has. */
static void take_run(void *context, const struct cpu_run *run)
{
	const struct reading *reading = context;

	if (run->tid > TID_IDLE && run->until_ns > run->from_ns)
		add_visit(reading->finder, reading->cpu, run->tid, run->from_ns, run->until_ns);
}

static bool has_stream(const struct trace_config *config, int cpu)
{
	for (size_t i = 0; i < config->nr_streams; i++) {
		if (config->streams[i].cpu == cpu)
			return true;
	}
	return false;
}

static void add_batch(struct untraced_finder *finder, const struct sched_batch *batch)
{
	struct reading reading = { finder, batch->cpu };

	if (!batch_is_sound(batch) || batch->cpu >= finder->nr_cpus ||
	    !is_missed(finder, batch->cpu))
		return;
	/* One that was offline, or had a fault, may be back. */
	if (batch->count && finder->refreshed_ns < batch->end_ns &&
	    has_stream(&finder->source->config, batch->cpu)) {
		refresh_cpus(finder);
		if (!is_missed(finder, batch->cpu))
			return;
	}
	occupancy_add(&finder->cpus[batch->cpu], batch, take_run, &reading);
	for (const struct sched_event *e = batch->events; e < batch->events + batch->count; e++) {
		if (e->kind == SCHED_LOST && e->until_ns > e->time_ns)
			add_visit(finder, batch->cpu, TID_UNKNOWN, e->time_ns, e->until_ns);
	}
}

static void add_chunk(struct untraced_finder *finder, const struct chunk *chunk)
{
	const struct trace_config *config = &finder->source->config;
	const char *warning = finder->source->warning;

	if (chunk->gaps[GAP_SINK_STOP] || chunk->end_ns > finder->refreshed_ns + REFRESH_NS)
		refresh_cpus(finder);
	if (!warning || !strstr(warning, NO_SCHED_WARNING) || chunk->end_ns < chunk->start_ns)
		return;
	for (size_t i = 0; i < config->nr_untraced; i++) {
		if (is_missed(finder, config->untraced[i].cpu))
			add_visit(finder, config->untraced[i].cpu, TID_UNKNOWN, chunk->start_ns,
				  chunk->end_ns);
	}
}

void untraced_finder_add(struct untraced_finder *finder, const struct record *record)
{
	if (!finder)
		return;
	if (record->kind == RECORD_SCHED)
		add_batch(finder, record->sched);
	else if (record->kind == RECORD_TRACE)
		add_chunk(finder, record->chunk);
}

/* Asking looks in /proc, so a yes stands for a while. */
static bool is_chosen(struct untraced_finder *finder, const struct process *process,
		      uint64_t time_ns)
{
	struct chosen *known = &finder->chosen[(uint32_t)process->pid % MAX_CHOSEN];

	if (known->pid == process->pid && known->born_ns == process->born_ns &&
	    time_ns < known->until_ns)
		return true;
	if (!process_is_chosen(finder->spaces, process))
		return false;
	*known = (struct chosen){ process->pid, process->born_ns, time_ns + REFRESH_NS };
	return true;
}

/* The process of the thread that had @tid at @time_ns, if that was asked for. */
static const struct process *asked_for(struct untraced_finder *finder, int32_t tid,
				       uint64_t time_ns)
{
	const struct thread *thread;

	HASH_FIND_INT(finder->spaces->threads, &tid, thread);
	if (!thread || thread->life.until_ns < time_ns)
		return NULL;
	if (finder->only_command)
		return thread->process;
	if (finder->settings->levels == LEVELS_USER && !process_has_code(thread->process))
		return NULL;
	return is_chosen(finder, thread->process, time_ns) ? thread->process : NULL;
}

static void report_visit(struct untraced_finder *finder, const struct visit *visit,
			 struct record_list *sideband)
{
	const struct process *process = asked_for(finder, visit->key.tid, visit->from_ns);
	const struct record record = { .kind = RECORD_UNTRACED,
				       .pid = process ? process->pid : TID_UNKNOWN,
				       .tid = visit->key.tid,
				       .time_ns = visit->from_ns,
				       .until_ns = visit->until_ns,
				       .ran_ns = visit->ran_ns,
				       .cpu = visit->key.cpu };

	if (process || visit->key.tid == TID_UNKNOWN)
		record_list_add(sideband, &record);
}

/* @pid has run untraced since @time_ns, unless the source follows it by other means. */
static void rejoin(struct untraced_finder *finder, int32_t pid, uint64_t time_ns,
		   struct record_list *sideband)
{
	struct record record = { .kind = RECORD_UNTRACED,
				 .pid = pid,
				 .tid = pid,
				 .time_ns = time_ns,
				 .cpu = UNTRACED_SETUID };
	int dropped = finder->source->ops->rejoin(finder->source, pid);

	if (!dropped)
		return;
	if (dropped < 0)
		log_warning("process %d is no longer traced: %s", pid, failure());
	record.until_ns = finder->rejoined_ns = now_ns();
	finder->rejoined[finder->nr_rejoined++ % MAX_REJOINED] =
		(struct rejoined){ pid, record.until_ns };
	record_list_add(sideband, &record);
}

/* A child that was started before its parent was joined again has inherited nothing. */
static bool is_early_child(const struct untraced_finder *finder, const struct record *record)
{
	if (record->kind != RECORD_FORK || record->pid == record->parent_pid ||
	    record->time_ns > finder->rejoined_ns + FORK_NS)
		return false;
	for (size_t i = 0; i < MIN(finder->nr_rejoined, MAX_REJOINED); i++) {
		if (finder->rejoined[i].pid == record->parent_pid &&
		    record->time_ns <= finder->rejoined[i].time_ns + FORK_NS)
			return true;
	}
	return false;
}

static void report_setuid(struct untraced_finder *finder, const struct record_list *execs,
			  struct record_list *sideband)
{
	size_t count = sideband->count;

	for (size_t i = 0; i < execs->count; i++) {
		if (asked_for(finder, execs->records[i].pid, execs->records[i].time_ns))
			rejoin(finder, execs->records[i].pid, execs->records[i].time_ns, sideband);
	}
	for (size_t i = 0; finder->nr_rejoined && i < count; i++) {
		if (is_early_child(finder, &sideband->records[i]))
			rejoin(finder, sideband->records[i].pid, sideband->records[i].time_ns,
			       sideband);
	}
}

void untraced_finder_report(struct untraced_finder *finder, const struct record_list *setuid_execs,
			    struct record_list *sideband)
{
	if (!finder)
		return;
	if (finder->source->ops->rejoin)
		report_setuid(finder, setuid_execs, sideband);
	for (const struct visit *visit = finder->visits; visit; visit = visit->hh.next)
		report_visit(finder, visit, sideband);
	clear_visits(finder);
}
