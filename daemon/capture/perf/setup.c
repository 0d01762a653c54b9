// SPDX-License-Identifier: MIT
/* Opens the perf source: which CPUs can be traced, into which sinks, and by what kind of event. */
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/log.h"
#include "process/cgroup.h"
#include "process/procfs.h"
#include "capture/idle.h"
#include "capture/module/advice.h"
#include "capture/perf/source.h"

#define MIN_SHARED_RING (4 * MIB)
#define DEFAULT_RING (16 * MIB)
#define MAX_RING (256 * MIB)

static int none_left(const struct perf_source *perf)
{
	if (!perf->nr_untraced)
		return fail(EINVAL, "capture.cpus names no CPU of this machine");
	return fail(ENODEV, "the cs_etm event can trace no CPU; CPU %d: %s", perf->untraced->cpu,
		    perf->untraced->reason);
}

static int find_units(struct perf_source *perf, const struct source_request *request)
{
	int nr_cpus = MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);

	for (int cpu = 0; cpu < nr_cpus; cpu++) {
		struct perf_unit unit;

		if (CPU_COUNT(&request->cpus) && !CPU_ISSET(cpu, &request->cpus))
			continue;
		if (!perf_cpu_online(cpu))
			perf_source_untraced(perf, cpu, "it was offline when capture began");
		else if (perf_pmu_read_unit(PERF_PMU_DIR, cpu, &unit))
			perf_source_untraced(perf, cpu, failure());
		else
			*APPEND(perf->units.units, perf->units.count) = unit;
	}
	return perf->units.count ? 0 : none_left(perf);
}

/*
 * perf knows only the hierarchy that has its controller.  On v1 and hybrid hosts Docker uses that
 * one, but systemd does not.  The processes of any other cgroup are joined one by one.
 */
static int open_cgroup(struct perf_event_kind *kind, const char *name)
{
	kind->cgroup = cgroup_open_for_perf(name);
	kind->to_tasks = kind->cgroup < 0;
	if (!kind->to_tasks || cgroup_exists(name, true))
		return 0;
	return fail(ESRCH,
		    "there is no cgroup %s, and the perf source can only join one that exists",
		    name);
}

static int choose_kind(struct perf_source *perf, const struct source_request *request,
		       uint32_t type)
{
	struct perf_event_kind *kind = &perf->kind;
	uint64_t config = 0;
	int err;

	kind->to_tasks = request->nr_pids || request->comm || request->selects;
	if (kind->to_tasks && request->cgroup)
		return fail(ENOTSUP,
			    "the perf source cannot combine capture.cgroup with capture.pid "
			    "or .comm; drop one, or use the module");
	err = request->cgroup ? open_cgroup(kind, request->cgroup) : 0;
	err = err ?: perf_pmu_filter(request, &perf->filter);
	err = err ?: perf_pmu_configure(PERF_PMU_DIR, request, &perf->units, &config);
	perf->queue.has_points = request->start.start;
	kind->filter = perf->filter;
	kind->attr = (struct perf_event_attr){
		.type = type,
		.size = PERF_ATTR_SIZE_VER5,
		.config = config,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = 1,
		.exclude_user = request->levels == LEVELS_KERNEL,
		.exclude_kernel = request->levels == LEVELS_USER,
		.exclude_hv = 1,
		.exclude_guest = 1,
		.task = kind->to_tasks,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		/* A TRBE stops at the watermark, which is a gap, so have none within the ring. */
		.aux_watermark = MAX_RING,
	};
	return err;
}

/* Any CPU may be the one that empties a shared sink, so each needs a ring as large as that. */
static size_t ring_size(const struct perf_source *perf, const struct perf_unit *unit, uint64_t size)
{
	uint64_t sharing = 0;

	for (size_t i = 0; i < perf->units.count; i++)
		sharing += !perf->units.units[i].unframed;
	if (!size)
		size = DEFAULT_RING;
	if (!unit->unframed)
		size = MAX(size / MAX(sharing, 1), MIN(size, MIN_SHARED_RING));
	size = MIN(size, MAX_RING);
	return (size_t)1 << (63 - __builtin_clzll(size));
}

/* The drivers name a unit's trace ID and sink only when it first runs, so run it for a moment. */
static int probe(struct perf_cpu *pcpu)
{
	uint8_t bytes[AUX_RECORD_SIZE];
	struct perf_record record;
	struct perf_aux aux;
	int err = perf_cpu_open(pcpu);

	if (err)
		return err;
	perf_cpu_switch(pcpu, true);
	perf_cpu_switch(pcpu, false);
	while (perf_ring_read(&pcpu->ring, bytes, sizeof(bytes), &record)) {
		if (record.type == PERF_REC_HW_ID) {
			uint64_t word = fields_u64(&record.body);

			if (HW_ID_MAJOR(word))
				return fail(ENODEV, "this kernel states trace IDs in a newer way");
			pcpu->unit->stream.trace_id = HW_ID_TRACE_ID(word);
			pcpu->unit->sink = HW_ID_SINK(word);
		} else if (record.type == PERF_RECORD_AUX) {
			perf_record_aux(&record, &aux);
			if (!aux.size && aux.flags & PERF_AUX_FLAG_TRUNCATED)
				return fail(ENODEV,
					    "Linux's drivers cannot start it: a debugger or "
					    "a sysfs session may hold it; see dmesg");
		}
	}
	return 0;
}

/* Drops the units that cannot run.  All probes stay open together, as the real events will. */
static int probe_units(struct perf_source *perf, uint64_t size)
{
	const struct perf_event_kind kind = { perf->kind.attr, "", .cgroup = -1 };
	CLEANUP(free) struct perf_cpu *pcpus = xcalloc(perf->units.count, sizeof(*pcpus));
	size_t nr_pcpus = 0, kept = 0;
	int err = 0;

	for (; !err && nr_pcpus < perf->units.count; nr_pcpus++) {
		struct perf_unit *unit = &perf->units.units[nr_pcpus];

		pcpus[nr_pcpus] = (struct perf_cpu){ &kind, unit, ring_size(perf, unit, size),
						     .ring.fd = -1 };
		err = unit->unframed ? 0 : probe(&pcpus[nr_pcpus]);
		if (err == -ENODEV) {
			perf_source_untraced(perf, unit->stream.cpu, failure());
			unit->stream.cpu = -1;
			err = 0;
		}
	}
	for (size_t i = 0; i < nr_pcpus; i++) {
		perf_cpu_close(&pcpus[i]);
		if (perf->units.units[i].stream.cpu >= 0)
			perf->units.units[kept++] = perf->units.units[i];
	}
	perf->units.count = kept;
	return err ?: kept ? 0 : none_left(perf);
}

/* An event for a whole CPU cannot leave out one process, so this one keeps off traced CPUs. */
static int avoid_traced_cpus(struct perf_source *perf)
{
	struct perf_units *units = &perf->units;
	size_t last = units->count;
	cpu_set_t allowed, spare;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return fail_errno("cannot tell which CPUs this process may use: %m");
	spare = allowed;
	for (size_t i = 0; i < units->count; i++) {
		if (CPU_ISSET(units->units[i].stream.cpu, &allowed))
			last = i;
		CPU_CLR(units->units[i].stream.cpu, &spare);
	}
	if (!CPU_COUNT(&spare)) {
		if (units->count == 1)
			return fail(ENOTSUP,
				    "with one CPU the perf source would trace csmon itself; "
				    "set capture.pid, .comm or .cgroup");
		CPU_SET(units->units[last].stream.cpu, &spare);
		perf_source_untraced(
			perf, units->units[last].stream.cpu,
			"the perf source keeps it for csmon itself; a process filter, or "
			"`watch --only`, traces every CPU");
		memmove(&units->units[last], &units->units[last + 1],
			(--units->count - last) * sizeof(*units->units));
	}
	perf->affinity = allowed;
	return perf_source_confine(&spare);
}

/*
 * An event for a whole CPU stays on while that is idle.  If the unit then loses its state, it traces
 * nothing until the event next starts, and no record says so.
 */
static int keep_units_powered(struct perf_source *perf)
{
	bool restored = true, at_risk = false;

	for (size_t i = 0; i < perf->units.count; i++) {
		const struct perf_unit *unit = &perf->units.units[i];

		if (perf_pmu_restores(unit))
			continue;
		restored = false;
		at_risk |= idle_may_power_down(unit->stream.cpu);
	}
	/* An idle state may be enabled later. */
	if (!restored)
		perf->powered = idle_keep_cores_powered();
	if (!at_risk)
		return 0;
	if (perf->powered < 0)
		return fail(
			-perf->powered,
			"Linux's drivers would lose trace in idle, and csmon %s; set capture.pid, "
			".comm or .cgroup, or disable the deep idle states",
			failure());
	log_info("idle cores stay powered, since Linux's drivers do not restore their trace units; "
		 "a process filter, or the module, lets them power down");
	return 0;
}

static int check_swap(const struct perf_source *perf, const struct source_request *request)
{
	const struct trace_config *config = &perf->source.config;

	if (request->swap == SWAP_QUIESCED && !perf->kind.to_tasks && !request->cgroup &&
	    config->nr_sinks < config->nr_streams)
		return fail(ENOTSUP,
			    "the perf source cannot hold CPUs while it empties their sink; "
			    "set capture.swap = free, or use the module");
	return 0;
}

static int open_cpus(struct perf_source *perf, uint64_t size)
{
	struct perf_queue *queue = &perf->queue;
	int err = 0;

	/* For holders.h.  Events for whole CPUs stop only when this process stops them, in turn. */
	perf->kind.attr.context_switch = (perf->kind.to_tasks || perf->kind.cgroup >= 0) &&
					 perf->source.config.nr_sinks < perf->units.count;
	perf->pcpus = xcalloc(perf->units.count, sizeof(*perf->pcpus));
	queue->nr_sinks = perf->source.config.nr_sinks;
	queue->sinks = xcalloc(queue->nr_sinks, sizeof(*queue->sinks));
	queue->has_clock = perf_unit_has_timestamps(&perf->units.units[0].stream);
	while (!err && perf->nr_pcpus < perf->units.count) {
		struct perf_unit *unit = &perf->units.units[perf->nr_pcpus];
		struct perf_cpu *pcpu = &perf->pcpus[perf->nr_pcpus++];

		*pcpu = (struct perf_cpu){ &perf->kind, unit, ring_size(perf, unit, size) };
		queue->has_clock &= unit->counter_time;
		err = perf_source_open_cpu(perf, pcpu);
		if (err == -ENODEV)
			err = fail(ENODEV, "CPU %d cannot be traced: %s", unit->stream.cpu,
				   failure());
	}
	if (queue->has_clock)
		perf->source.config.clock_error_ns = PERF_CLOCK_ERROR_NS;
	return err;
}

static void open_sched(struct perf_source *perf)
{
	if (perf_sched_open(&perf->sched, perf->source.fd)) {
		perf->source.warning = xasprintf(NO_SCHED_WARNING "%s", failure());
		perf_sched_close(&perf->sched);
		perf->sched = (struct perf_sched){ 0 };
	} else if (!perf_sched_has_tracepoints(&perf->sched)) {
		perf->source.warning = xstrdup(SWITCHES_ONLY_WARNING);
	}
}

/* Trace has the host's thread IDs, and perf's records and /proc would have the namespace's. */
static int check_namespace(void)
{
	static const struct csmon_problem problem = {
		.cause = CSMON_CAUSE_NAMESPACE,
		.text = "the reader is inside a PID namespace",
	};

	if (proc_in_pid_namespace())
		return fail(EPERM, "cannot trace: %s", module_error_text(&problem).s);
	return 0;
}

static int set_up(struct perf_source *perf, const struct source_request *request)
{
	uint32_t type = 0;
	int err;

	if (perf->source.fd < 0 || perf->timer < 0 || perf->ready < 0)
		return fail_errno("cannot wait for trace: %m");
	err = check_namespace();
	err = err ?: perf_source_watch(perf, perf->timer, EPOLLIN);
	err = err ?: perf_source_watch(perf, perf->ready, EPOLLIN);
	err = err ?: perf_pmu_load(&type);
	err = err ?: find_units(perf, request);
	err = err ?: choose_kind(perf, request, type);
	err = err ?: probe_units(perf, request->ring_size);
	if (!err && !perf->kind.to_tasks &&
	    (!request->cgroup || cgroup_has_process(request->cgroup, getpid())))
		err = avoid_traced_cpus(perf) ?: keep_units_powered(perf);
	err = err ?: perf_units_configure(&perf->units, &perf->source.config);
	err = err ?: check_swap(perf, request);
	err = err ?: open_cpus(perf, request->ring_size);
	if (!err && request->sched)
		open_sched(perf);
	perf->nr_never_traced = perf->nr_untraced;
	perf->tasks = (struct perf_tasks){ perf->pcpus, perf->nr_pcpus, perf->source.fd };
	return err || !perf->kind.to_tasks ? err : perf_tasks_open(&perf->tasks, request);
}

int perf_source_open(const struct source_request *request, struct source **source)
{
	struct perf_source *perf = xcalloc(1, sizeof(*perf));
	int err;

	perf->source = (struct source){ &perf_source_ops, "perf",
					.fd = epoll_create1(EPOLL_CLOEXEC) };
	perf->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	perf->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	perf->kind.cgroup = perf->powered = -1;
	err = set_up(perf, request);
	if (err) {
		CLEANUP(free) char *why = xstrdup(failure());

		perf_source_ops.close(&perf->source);
		return fail(-err, "%s", why);
	}
	*source = &perf->source;
	return 0;
}
