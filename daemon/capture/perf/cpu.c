// SPDX-License-Identifier: MIT
#include "capture/perf/cpu.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"

#define DATA_SIZE (256 * KIB)
/* Each costs a system call at every drain. */
#define MAX_THREADS 512

struct cpu_event {
	int fd;
	uint64_t running_ns;
	bool ran;
};

static int open_failure(int cpu)
{
	if (errno == EACCES || errno == EPERM)
		return fail(EACCES, "no permission to open the cs_etm event; run as root");
	if (errno == EBUSY)
		return fail(EBUSY,
			    "another program is using the cs_etm event; stop perf or csmond");
	if (errno == ENODEV)
		return fail(ENODEV, "it is offline");
	return fail_errno("cannot open the cs_etm event on CPU %d: %m", cpu);
}

/* Takes @fd. */
static int add_event(struct perf_cpu *pcpu, int fd)
{
	const char *filter = pcpu->kind->filter;

	*APPEND(pcpu->events, pcpu->nr_events) = (struct cpu_event){ fd };
	if (*filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter))
		return fail_errno(
			"the cs_etm event refuses the address filter \"%s\" (%m); before Linux 5.18 it takes none for user code, so use the module",
			filter);
	return 0;
}

static int map_rings(struct perf_cpu *pcpu)
{
	size_t aux_offset;
	void *mapped;

	if (perf_ring_map(&pcpu->ring, DATA_SIZE))
		return fail_errno("cannot map the cs_etm event's records: %m");
	aux_offset = perf_ring_mapped_size(&pcpu->ring);
	pcpu->ring.page->aux_offset = aux_offset;
	pcpu->ring.page->aux_size = pcpu->aux_size;
	mapped = mmap(NULL, pcpu->aux_size, PROT_READ | PROT_WRITE, MAP_SHARED, pcpu->ring.fd,
		      aux_offset);
	/* The kernel has this one error for whatever goes wrong in its drivers. */
	if (mapped == MAP_FAILED && errno == ENOMEM)
		return fail(ENODEV, "Linux's drivers find no sink for it (%s), or no memory",
			    pcpu->unit->stream.protocol == PROTOCOL_ETE ? "a TRBE needs kpti=off" :
									  "see the device tree");
	if (mapped == MAP_FAILED)
		return fail_errno("cannot map the trace ring (%m); lower capture.ring");
	pcpu->aux = mapped;
	return 0;
}

bool perf_cpu_online(int cpu)
{
	CLEANUP(free) char *state = file_first_line("/sys/devices/system/cpu/cpu%d/online", cpu);

	return !state || *state != '0'; /* one that cannot be unplugged has no such file */
}

/*
 * While a CPU is coming up, the kernel accepts an event for it that it never installs, and then
 * resets the TRBE.  So wait until that is over, and open the sentinel before the event: any later
 * hotplug that kills the event then kills the sentinel too.
 */
static int open_sentinel(int cpu, int *fd)
{
	static const struct perf_event_attr dummy = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = PERF_ATTR_SIZE_VER5,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
	};

	if (!perf_cpu_online(cpu))
		return fail(ENODEV, "it is offline");
	*fd = perf_event_open(&dummy, -1, cpu, 0);
	return *fd < 0 ? open_failure(cpu) : 0;
}

static int open_parts(struct perf_cpu *pcpu)
{
	const struct perf_event_kind *kind = pcpu->kind;
	int cpu = pcpu->unit->stream.cpu, fd;
	CLEANUP(close) int sentinel = -1;
	int err = kind->to_tasks ? 0 : open_sentinel(cpu, &sentinel);

	if (err)
		return err;
	/* Threads come and go, so the rings belong to an event of our own that never runs. */
	if (kind->to_tasks)
		pcpu->ring.fd = perf_event_open(&kind->attr, getpid(), cpu, 0);
	else
		pcpu->ring.fd = perf_event_open(&kind->attr, kind->cgroup, cpu,
						kind->cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP);
	if (pcpu->ring.fd < 0)
		return open_failure(cpu);
	pcpu->sentinel = TAKE_FD(sentinel);
	if (kind->to_tasks)
		return map_rings(pcpu);
	fd = fcntl(pcpu->ring.fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? open_failure(cpu) : add_event(pcpu, fd) ?: map_rings(pcpu);
}

int perf_cpu_open(struct perf_cpu *pcpu)
{
	int err;

	*pcpu = (struct perf_cpu){ pcpu->kind, pcpu->unit, pcpu->aux_size, .ring.fd = -1,
				   .sentinel = -1 };
	err = open_parts(pcpu);
	if (err)
		perf_cpu_close(pcpu);
	return err;
}

void perf_cpu_close(struct perf_cpu *pcpu)
{
	if (pcpu->ring.fd < 0)
		return;
	perf_cpu_switch(pcpu, false);
	while (pcpu->nr_events)
		close(pcpu->events[--pcpu->nr_events].fd);
	free(TAKE(pcpu->events));
	if (pcpu->aux)
		munmap((void *)TAKE(pcpu->aux), pcpu->aux_size);
	cleanup_close(&pcpu->sentinel);
	perf_ring_close(&pcpu->ring);
}

int perf_cpu_attach(struct perf_cpu *pcpu, int32_t tid, bool enable)
{
	struct perf_event_attr attr = pcpu->kind->attr;
	int fd, err;

	attr.inherit = 1;
	fd = perf_event_open(&attr, tid, pcpu->unit->stream.cpu, 0);
	/* A thread can have only one, so EBUSY means that it has inherited ours. */
	if (fd < 0)
		return errno == ESRCH || errno == EBUSY ? 0 : open_failure(pcpu->unit->stream.cpu);
	err = add_event(pcpu, fd);
	if (!err && pcpu->nr_events > MAX_THREADS)
		err = fail(
			E2BIG,
			"the perf source can join at most %d running threads; use capture.cgroup",
			MAX_THREADS);
	if (!err && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, pcpu->ring.fd))
		err = fail_errno("cannot trace thread %d: %m", tid);
	if (!err && enable)
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	return err ?: 1;
}

bool perf_cpu_dead(const struct perf_cpu *pcpu)
{
	return pcpu->ring.fd < 0 || (pcpu->sentinel >= 0 && !perf_event_alive(pcpu->sentinel));
}

void perf_cpu_switch(struct perf_cpu *pcpu, bool on)
{
	for (size_t i = 0; i < pcpu->nr_events; i++)
		ioctl(pcpu->events[i].fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

static bool has_ended(const struct cpu_event *event)
{
	struct pollfd wait = { event->fd };

	return poll(&wait, 1, 0) > 0 && wait.revents & POLLHUP;
}

bool perf_cpu_ran(struct perf_cpu *pcpu)
{
	pcpu->ran = false;
	for (size_t i = pcpu->nr_events; i--;) {
		struct cpu_event *event = &pcpu->events[i];
		uint64_t before = event->running_ns;

		event->running_ns = perf_event_running_ns(event->fd);
		event->ran = event->running_ns != before;
		pcpu->ran |= event->ran;
		if (!event->ran && pcpu->kind->to_tasks && has_ended(event)) {
			close(event->fd);
			*event = pcpu->events[--pcpu->nr_events];
		}
	}
	return pcpu->ran;
}

/*
 * To apply a filter, even the same or an empty one, the kernel stops the event and each of its
 * children and starts it again, within one cross-call.  That empties a sink with no other user.
 */
void perf_cpu_restart(struct perf_cpu *pcpu)
{
	for (size_t i = 0; i < pcpu->nr_events; i++) {
		if (pcpu->events[i].ran)
			ioctl(pcpu->events[i].fd, PERF_EVENT_IOC_SET_FILTER, pcpu->kind->filter);
	}
}

struct chunk *perf_cpu_take(struct perf_cpu *pcpu, const struct perf_aux *aux)
{
	struct chunk *chunk = chunk_new(MIN(aux->size, pcpu->aux_size));

	perf_copy_wrapped(chunk->data, pcpu->aux, pcpu->aux_size, aux->offset, chunk->len);
	/* Pairs with the kernel's load of aux_tail in perf_aux_output_begin(). */
	__atomic_store_n(&pcpu->ring.page->aux_tail, aux->offset + aux->size, __ATOMIC_RELEASE);
	return chunk;
}

uint64_t perf_cpu_taken(const struct perf_cpu *pcpu)
{
	return pcpu->ring.page->aux_tail;
}

uint64_t perf_cpu_waiting(const struct perf_cpu *pcpu)
{
	if (pcpu->ring.fd < 0)
		return 0;
	return (unsigned long)(__atomic_load_n(&pcpu->ring.page->aux_head, __ATOMIC_RELAXED) -
			       pcpu->ring.page->aux_tail);
}
