// SPDX-License-Identifier: MIT
/*
 * Runs the perf source.  The drivers hand over trace only when an event stops, and that of a shared
 * sink only when its last event stops.  So a timer restarts each event that has run, which loses
 * nothing; and where several CPUs keep a sink busy it disables them all for a moment, which does.
 */
#include "capture/perf/source.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/log.h"
#include "process/procfs.h"

#define MIN_PERIOD_NS (2 * NSEC_PER_MSEC)
#define MAX_PERIOD_NS (50 * NSEC_PER_MSEC)
#define CHECK_PERIOD_NS (500 * NSEC_PER_MSEC)
/* The period is chosen to fill this part of a ring. */
#define RING_PARTS 4
#define RESTART_TRIES 3

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define for_each_pcpu(pcpu, perf) \
	for (struct perf_cpu *pcpu = perf->pcpus; pcpu < perf->pcpus + perf->nr_pcpus; pcpu++)
/* NOLINTEND(bugprone-macro-parentheses) */

static struct perf_source *perf_of(struct source *source)
{
	return container_of(source, struct perf_source, source);
}

static unsigned int sink_of(const struct perf_cpu *pcpu)
{
	return pcpu->unit->stream.sink;
}

int perf_source_watch(struct perf_source *perf, int fd, uint32_t events)
{
	if (epoll_ctl(perf->source.fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = events }))
		return fail_errno("cannot wait for trace: %m");
	return 0;
}

int perf_source_open_cpu(struct perf_source *perf, struct perf_cpu *pcpu)
{
	int err = perf_cpu_open(pcpu) ?: perf_source_watch(perf, pcpu->ring.fd, EPOLLIN | EPOLLET);

	if (err)
		perf_cpu_close(pcpu);
	return err;
}

void perf_source_untraced(struct perf_source *perf, int cpu, const char *reason)
{
	struct untraced_cpu *entry = APPEND(perf->untraced, perf->nr_untraced);

	*entry = (struct untraced_cpu){ cpu };
	snprintf(entry->reason, sizeof(entry->reason), "%s", reason);
}

static int confine_thread(void *cpus, int32_t tid)
{
	if (sched_setaffinity(tid, sizeof(cpu_set_t), cpus) && errno != ESRCH)
		return fail_errno("cannot keep csmon off the traced CPUs: %m");
	return 0;
}

int perf_source_confine(const cpu_set_t *cpus)
{
	return proc_each_thread(getpid(), confine_thread, (void *)cpus);
}

static int gather(struct perf_source *perf)
{
	uint64_t until_ns = now_ns();
	int err = 0;

	for (size_t i = 0; !err && i < perf->nr_pcpus; i++)
		err = perf_queue_gather(&perf->queue, &perf->pcpus[i], until_ns);
	return err;
}

static void switch_sink(struct perf_source *perf, unsigned int sink_index, bool on)
{
	for_each_pcpu(pcpu, perf) {
		if (sink_of(pcpu) == sink_index)
			perf_cpu_switch(pcpu, on);
	}
}

static void cycle(struct perf_source *perf, unsigned int sink_index)
{
	struct perf_sink *sink = &perf->queue.sinks[sink_index];

	sink->off_ns = now_ns();
	switch_sink(perf, sink_index, false);
	sink->on_ns = now_ns();
	switch_sink(perf, sink_index, true);
	perf_queue_gap(&perf->queue, sink_index, GAP_SWAP, sink->on_ns, now_ns() - sink->off_ns);
}

static size_t nr_users(const struct perf_source *perf, unsigned int sink_index)
{
	size_t count = 0;

	for_each_pcpu(pcpu, perf)
		count += sink_of(pcpu) == sink_index && pcpu->ring.fd >= 0;
	return count;
}

static bool sink_ran(struct perf_source *perf, unsigned int sink_index)
{
	bool ran = false;

	for_each_pcpu(pcpu, perf) {
		if (sink_of(pcpu) != sink_index || !perf_cpu_ran(pcpu))
			continue;
		CPU_SET(pcpu->unit->stream.cpu, &perf->queue.sinks[sink_index].users);
		ran = true;
	}
	return ran;
}

static void restart(struct perf_source *perf, unsigned int sink_index)
{
	for_each_pcpu(pcpu, perf) {
		if (sink_of(pcpu) != sink_index || !pcpu->ran)
			continue;
		perf_queue_step(&perf->queue, pcpu, HOLD_PAUSE, now_ns());
		perf_cpu_restart(pcpu);
		perf_queue_step(&perf->queue, pcpu, HOLD_RESUME, now_ns());
	}
	/* The kernel itself does run between the stop and the start. */
	if (!perf->kind.attr.exclude_kernel)
		perf_queue_gap(&perf->queue, sink_index, GAP_SWAP, now_ns(), 0);
}

/* Has the kernel hand over all that the sink was sent before @begin_ns. */
static int empty_sink(struct perf_source *perf, unsigned int sink_index, uint64_t begin_ns)
{
	struct perf_sink *sink = &perf->queue.sinks[sink_index];
	bool shared = nr_users(perf, sink_index) > 1;
	/* A restart misses a thread that is between two CPUs, and two may overlap only briefly. */
	int tries = perf->kind.to_tasks || perf->kind.cgroup >= 0 ? RESTART_TRIES : 0;
	int err;

	if (sink->started_ns <= sink->emptied_ns)
		CPU_ZERO(&sink->users);
	for (bool restarted = false; sink_ran(perf, sink_index); restarted = true) {
		/* No other CPU held the sink, so no record means that there was no trace. */
		if (restarted && !perf_queue_contended(&perf->queue, sink_index))
			return 0;
		if (shared && !tries--) {
			cycle(perf, sink_index);
			return 0;
		}
		restart(perf, sink_index);
		err = shared ? gather(perf) : 0;
		if (err || !shared || sink->emptied_ns >= begin_ns)
			return err;
	}
	/* None ran between two checks, so there was a moment when the last of them had stopped. */
	err = shared ? gather(perf) : 0;
	if (shared)
		perf_queue_idle(&perf->queue, sink_index, begin_ns);
	return err;
}

/* Disabling first also cancels a disabling that the kernel has only scheduled. */
static void reenable_stalled(struct perf_source *perf)
{
	for_each_pcpu(pcpu, perf) {
		if (!pcpu->stalled_ns)
			continue;
		perf_cpu_switch(pcpu, false);
		perf_cpu_switch(pcpu, true);
		perf_queue_gap(&perf->queue, sink_of(pcpu), NO_GAP, pcpu->stalled_ns,
			       now_ns() - pcpu->stalled_ns);
		pcpu->stalled_ns = 0;
		perf->reenabled = true;
	}
}

/* The kernel drops the events of a whole CPU when that goes offline, without any record. */
static void follow_hotplug(struct perf_source *perf)
{
	perf->nr_untraced = perf->nr_never_traced;
	for_each_pcpu(pcpu, perf) {
		if (!perf_cpu_dead(pcpu))
			continue;
		if (pcpu->ring.fd >= 0) {
			perf_queue_gather(&perf->queue, pcpu, now_ns());
			perf_queue_gap(&perf->queue, sink_of(pcpu), GAP_POWER, now_ns(), 0);
			perf_cpu_close(pcpu);
		}
		if (perf_source_open_cpu(perf, pcpu))
			perf_source_untraced(perf, pcpu->unit->stream.cpu, failure());
		else
			perf_cpu_switch(pcpu, true);
	}
}

static int follow_tasks(struct perf_source *perf, bool thorough)
{
	int late = perf_tasks_follow(&perf->tasks, thorough);

	for (int i = 0; i < late; i++)
		perf_queue_gap(&perf->queue, 0, GAP_SINK_STOP, now_ns(), 0);
	return MIN(late, 0);
}

static void set_timer(struct perf_source *perf, uint64_t ns)
{
	perf->period_ns = ns;
	timerfd_settime(perf->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = (long)ns }, NULL);
}

static void pace(struct perf_source *perf, uint64_t time_ns)
{
	double period_ns = MIN(2 * perf->period_ns, MAX_PERIOD_NS);

	for_each_pcpu(pcpu, perf) {
		struct perf_sink *sink = &perf->queue.sinks[sink_of(pcpu)];

		if (sink->bytes)
			period_ns = MIN(period_ns, (double)(time_ns - perf->drained_ns) *
							   pcpu->aux_size / RING_PARTS /
							   sink->bytes);
		sink->bytes = 0;
	}
	perf->drained_ns = time_ns;
	set_timer(perf, MAX(period_ns, MIN_PERIOD_NS));
}

static bool has_records(const struct perf_source *perf)
{
	return perf->queue.nr_chunks || perf->sched.batches.count;
}

static void deliver(struct perf_source *perf, uint64_t whole_ns)
{
	perf_queue_deliver(&perf->queue, whole_ns);
	if (perf->queue.nr_chunks || perf_sched_filling(&perf->sched))
		perf_sched_gather(&perf->sched, now_ns());
	if (has_records(perf))
		eventfd_write(perf->ready, 1);
}

static int drain(struct perf_source *perf)
{
	uint64_t begin_ns = now_ns();
	bool check = begin_ns - perf->checked_ns > CHECK_PERIOD_NS;
	int err = follow_tasks(perf, check);

	if (check) {
		follow_hotplug(perf);
		perf_sched_follow_hotplug(&perf->sched);
		perf->checked_ns = begin_ns;
	}
	/* First make room for what the sinks hold. */
	err = err ?: gather(perf);
	for (unsigned int i = 0; !err && i < perf->queue.nr_sinks; i++)
		err = empty_sink(perf, i, begin_ns);
	err = err ?: gather(perf);
	reenable_stalled(perf);
	perf->reenabled = false;
	deliver(perf, begin_ns);
	pace(perf, begin_ns);
	return err;
}

/* Between drains: a ring is filling, an event was truncated, or a process has a new name. */
static int handle_wakeup(struct perf_source *perf)
{
	int err = follow_tasks(perf, false) ?: gather(perf);

	/* Only once, since an event that cannot start is truncated again at once. */
	if (!perf->reenabled)
		reenable_stalled(perf);
	deliver(perf, 0);
	return err;
}

static int select_processes(struct source *source, const int32_t *pids, size_t count)
{
	return perf_tasks_select(&container_of(source, struct perf_source, source)->tasks, pids,
				 count);
}

static int start(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	int late = perf_tasks_follow(&perf->tasks, false);

	if (late < 0)
		return late;
	perf_sched_start(&perf->sched);
	perf->drained_ns = perf->checked_ns = now_ns();
	perf_queue_start(&perf->queue, perf->drained_ns);
	for_each_pcpu(pcpu, perf)
		perf_cpu_switch(pcpu, true);
	perf->running = perf->tasks.running = true;
	set_timer(perf, MIN_PERIOD_NS);
	return 0;
}

static int read_record(struct source *source, struct record *record)
{
	struct perf_source *perf = perf_of(source);
	struct epoll_event events[64];
	uint64_t count;
	bool any;

	if (!has_records(perf) && perf->running) {
		int err;

		epoll_wait(source->fd, events, ARRAY_SIZE(events), 0);
		err = read(perf->timer, &count, sizeof(count)) > 0 ? drain(perf) :
								     handle_wakeup(perf);
		if (err)
			return err;
	}
	any = has_records(perf);
	if (!perf_sched_pop(&perf->sched, record))
		*record = record_of_chunk(perf_queue_pop(&perf->queue));
	if (!has_records(perf) && !perf->ended)
		eventfd_read(perf->ready, &count);
	if (!any && perf->ended)
		return fail(ENODATA, "capture has stopped");
	return any;
}

/* A thread on a CPU that is not traced leaves only scheduling records. */
static void deliver_sched(struct perf_source *perf)
{
	if (perf->queue.nr_chunks)
		return;
	perf_sched_gather(&perf->sched, now_ns());
	if (has_records(perf))
		eventfd_write(perf->ready, 1);
}

static int flush(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	int err;

	if (!perf->running)
		return 0;
	err = drain(perf);
	deliver_sched(perf);
	return err;
}

static int stop(struct source *source)
{
	struct perf_source *perf = perf_of(source);
	int err = 0;

	if (perf->running) {
		err = follow_tasks(perf, false) ?: gather(perf);
		for (unsigned int i = 0; i < perf->queue.nr_sinks; i++) {
			perf->queue.sinks[i].off_ns = now_ns();
			perf->queue.sinks[i].on_ns = UINT64_MAX;
			switch_sink(perf, i, false);
			sink_ran(perf, i);
		}
		err = err ?: gather(perf);
		for (unsigned int i = 0; i < perf->queue.nr_sinks; i++) {
			if (nr_users(perf, i) > 1)
				perf_queue_idle(&perf->queue, i, now_ns());
		}
		deliver(perf, now_ns());
		deliver_sched(perf);
	}
	set_timer(perf, 0);
	perf_tasks_close(&perf->tasks);
	perf->running = perf->tasks.running = false;
	perf->ended = true;
	eventfd_write(perf->ready, 1);
	return err;
}

static int rejoin(struct source *source, int32_t pid)
{
	struct perf_source *perf = perf_of(source);

	return perf->kind.to_tasks ? perf_tasks_rejoin(&perf->tasks, pid) : 0;
}

static void health(struct source *source, struct source_health *health)
{
	struct perf_source *perf = perf_of(source);

	*health = (struct source_health){
		.faults = perf->queue.nr_refusals,
		.untraced = perf->untraced,
		.nr_untraced = perf->nr_untraced,
	};
	if (health->faults)
		snprintf(health->last_fault, sizeof(health->last_fault),
			 "Linux's drivers could not start to trace CPU %d; see dmesg",
			 perf->queue.refused_cpu);
	for_each_pcpu(pcpu, perf)
		health->ring_percent = MAX(health->ring_percent,
					   100 * perf_cpu_waiting(pcpu) / pcpu->aux_size);
}

static void close_source(struct source *source)
{
	struct perf_source *perf = perf_of(source);

	perf_tasks_close(&perf->tasks);
	for_each_pcpu(pcpu, perf)
		perf_cpu_close(pcpu);
	if (CPU_COUNT(&perf->affinity))
		perf_source_confine(&perf->affinity);
	perf_queue_clear(&perf->queue);
	perf_sched_close(&perf->sched);
	free(perf->filter);
	free(source->warning);
	trace_config_clear(&source->config);
	cleanup_close(&perf->kind.cgroup);
	cleanup_close(&perf->powered);
	cleanup_close(&perf->timer);
	cleanup_close(&perf->ready);
	cleanup_close(&source->fd);
	free(perf->pcpus);
	free(perf->units.units);
	free(perf->untraced);
	free(perf);
}

const struct source_ops perf_source_ops = {
	.select = select_processes,
	.start = start,
	.read = read_record,
	.flush = flush,
	.stop = stop,
	.rejoin = rejoin,
	.health = health,
	.close = close_source,
};
