// SPDX-License-Identifier: MIT
#include "capture/sideband/sideband.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "process/process.h"
#include "perf/sideband.h"
#include "capture/isolated.h"
#include "capture/jit/follower.h"
#include "capture/sideband/image-cache.h"
#include "capture/sideband/patrol.h"
#include "capture/sideband/setuid.h"
#include "capture/sideband/writable.h"

#define CHECK_PERIOD_NS NSEC_PER_SEC

struct sideband {
	struct addr_spaces *spaces;
	struct image_cache cache;
	struct writable *writable;
	struct patrol *patrol;
	struct jit_follower *jit;
	record_handler handler;
	void *context;
	int32_t root;
	int epoll;
	struct perf_ring *rings; /* one for each CPU, and with a root a spare one for each too */
	int nr_cpus, nr_rings;
	struct setuid_filter setuid;
	bool spare_lost; /* since the last drain */
	cpu_set_t isolated;
	uint64_t drained_ns; /* all records before this have been applied */
	uint64_t checked_ns; /* every online CPU was reporting then */
	uint64_t asked_ns; /* and each that is not isolated said so itself */
};

struct scan {
	struct sideband *sideband;
	uint64_t time_ns;
	int32_t pid;
	int32_t *followed; /* before a loss; sorted */
	size_t nr_followed;
};

/* Applies @record to the address spaces, and passes it on. */
static int emit(struct sideband *sideband, const struct record *record)
{
	struct mapping mapping = { 0 };
	int err;

	patch_tracker_prepare(sideband_patch_tracker(sideband), record);
	if (record->kind == RECORD_MMAP) {
		mapping = image_cache_mapping(&sideband->cache, record);
		err = writable_map(sideband->writable, record, &mapping);
	} else {
		err = addr_spaces_apply(sideband->spaces, record, NULL);
	}
	jit_follower_note(sideband->jit, record, mapping.image);
	patrol_note(sideband->patrol, record, mapping.image);
	image_put(mapping.image);
	sideband->handler(sideband->context, record);
	return err;
}

static void remap(void *sideband, const struct record *mmap)
{
	emit(sideband, mmap);
}

static void on_jit_write(void *context, const struct record *write)
{
	jit_follower_note_write(((struct sideband *)context)->jit, write);
}

static int add_thread(void *context, int32_t tid)
{
	struct scan *scan = context;
	CLEANUP(free) char *name = file_first_line("/proc/%d/task/%d/comm", scan->pid, tid);
	struct record record = {
		.kind = RECORD_COMM, .pid = scan->pid, .tid = tid, .time_ns = scan->time_ns
	};

	if (!name)
		return 0;
	comm_set(record.comm, name);
	return emit(scan->sideband, &record);
}

static int list_mapping(void *list, const struct record *mmap)
{
	record_list_add(list, mmap);
	return 0;
}

/* The program comes first, as it does when a process execs. */
static int add_mappings(struct scan *scan)
{
	CLEANUP(free) char *link = xasprintf("/proc/%d/exe", scan->pid);
	struct record_list list = { 0 };
	char program[PATH_MAX];
	ssize_t len = readlink(link, program, sizeof(program) - 1);
	int err = 0;

	program[MAX(len, 0)] = '\0';
	proc_each_mapping(scan->pid, list_mapping, &list);
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; !err && i < list.count; i++) {
			bool is_program = !strcmp(list.records[i].file->path, program);

			list.records[i].time_ns = scan->time_ns;
			if (is_program == (pass == 0))
				err = emit(scan->sideband, &list.records[i]);
		}
	}
	record_list_clear(&list);
	return err;
}

static int by_pid(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

/* An orphan no longer leads to the root, so every process that was followed counts as one. */
static bool is_in_family(const struct scan *scan, int32_t pid)
{
	while (pid > 1 && pid != scan->sideband->root) {
		CLEANUP(free) char *stat = file_first_line("/proc/%d/stat", pid);
		const char *after_name = stat ? strrchr(stat, ')') : NULL;

		if (scan->nr_followed &&
		    bsearch(&pid, scan->followed, scan->nr_followed, sizeof(pid), by_pid))
			return true;
		pid = after_name ? (int32_t)strtol(after_name + strlen(") S"), NULL, 10) : 0;
	}
	return pid == scan->sideband->root;
}

static void list_followed(struct scan *scan)
{
	for (const struct process *p = scan->sideband->spaces->alive; p; p = p->hh.next)
		*APPEND(scan->followed, scan->nr_followed) = p->pid;
	if (scan->nr_followed)
		qsort(scan->followed, scan->nr_followed, sizeof(*scan->followed), by_pid);
}

static int add_process(void *context, int32_t pid)
{
	struct scan *scan = context;

	scan->pid = pid;
	if (scan->sideband->root && !is_in_family(scan, pid))
		return 0;
	/* One process past a limit does not keep the others from being followed. */
	if (proc_each_thread(pid, add_thread, scan) || add_mappings(scan))
		log_warning("process %d is not fully followed: %s", pid, failure());
	return 0;
}

static bool is_spare(const struct sideband *sideband, const struct perf_ring *ring)
{
	return ring >= sideband->rings + sideband->nr_cpus;
}

/* Only the processes that Linux has dropped from the other rings depend on the spare ones. */
static bool *loss_flag(struct sideband *sideband, const struct perf_ring *ring, bool *lost)
{
	return is_spare(sideband, ring) && !sideband->setuid.nr_dropped ? &sideband->spare_lost :
									  lost;
}

/* A PERF_RECORD_LOST needs no reading: perf_ring_nearly_full() has already shown the loss. */
static int apply_oldest(struct sideband *sideband, struct perf_ring *ring, bool discard)
{
	CLEANUP(record_put) struct record record = { 0 };
	uint8_t bytes[PERF_SIDEBAND_SIZE];
	struct perf_record raw;

	if (!perf_ring_read(ring, bytes, sizeof(bytes), &raw) || discard)
		return 0;
	if (!perf_sideband_parse(&raw, &record) ||
	    !setuid_admit(&sideband->setuid, &record, is_spare(sideband, ring)))
		return 0;
	return emit(sideband, &record);
}

/*
 * Merges the rings by time.  A record is committed before anything that depends on it happens, so
 * none that is older than @until_ns, a time already past, can lack what came before it.
 */
static int apply_until(struct sideband *sideband, uint64_t until_ns, bool *overflowed)
{
	int err = 0;

	for (;;) {
		struct perf_ring *oldest = NULL;
		uint64_t oldest_ns = until_ns;

		for (int i = 0; i < sideband->nr_rings; i++) {
			uint64_t time_ns = perf_ring_peek(&sideband->rings[i]);

			if (time_ns <= oldest_ns) {
				oldest = &sideband->rings[i];
				oldest_ns = time_ns;
			}
		}
		patch_tracker_advance(sideband_patch_tracker(sideband), oldest_ns);
		writable_advance(sideband->writable, oldest_ns);
		if (!oldest)
			return err;
		*loss_flag(sideband, oldest,
			   overflowed) |= perf_ring_nearly_full(oldest, PERF_SIDEBAND_SIZE);
		err = apply_oldest(sideband, oldest, *overflowed) ?: err;
	}
}

static int open_ring(struct sideband *sideband, int index)
{
	struct perf_ring *ring = &sideband->rings[index];
	int cpu = index % sideband->nr_cpus;
	/* Edge-triggered, because the event of a process that has ended stays readable. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int err = perf_sideband_open(ring, cpu, is_spare(sideband, ring) ? 0 : sideband->root);

	if (!err && epoll_ctl(sideband->epoll, EPOLL_CTL_ADD, ring->fd, &event))
		return fail_errno("cannot follow processes on CPU %d: %m", cpu);
	/* It is for a whole CPU, and so ends by hotplug when this one does. */
	if (err || (sideband->root && !is_spare(sideband, ring)))
		return err;
	return writable_open_cpu(sideband->writable, cpu, sideband->epoll);
}

static int start_patrol(struct sideband *sideband)
{
	const struct patrol_options options = { sideband->spaces, sideband->root, remap,
						on_jit_write,	  sideband,	  sideband->epoll };
	int err = patrol_start(&options, &sideband->patrol);

	sideband->writable = writable_new(sideband->spaces, sideband_patch_tracker(sideband));
	return err;
}

static int start_jit(struct sideband *sideband)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	sideband->jit = jit_follower_new(sideband->spaces);
	if (epoll_ctl(sideband->epoll, EPOLL_CTL_ADD, jit_follower_fd(sideband->jit), &event))
		return fail_errno("cannot wait for readers of JIT code: %m");
	return 0;
}

/* Clears the events of the rings too. */
static bool patrol_is_due(const struct sideband *sideband)
{
	struct epoll_event events[64];
	int count = epoll_wait(sideband->epoll, events, ARRAY_SIZE(events), 0);

	while (count-- > 0) {
		if (events[count].data.u64)
			return true;
	}
	return false;
}

/* Reopens dead rings.  Returns whether a CPU had been running with no event on it. */
static bool reopen_rings(struct sideband *sideband, bool ask_cpus)
{
	bool reopened = false;

	for (int i = 0; i < sideband->nr_rings; i++) {
		struct perf_ring *ring = &sideband->rings[i];
		bool ask = ask_cpus && !CPU_ISSET(i % sideband->nr_cpus, &sideband->isolated);
		bool follows = sideband->root && !is_spare(sideband, ring);

		/* An event that follows a process outlives hotplug. */
		if (ring->fd >= 0 &&
		    (follows || perf_ring_alive(ring, ask) || perf_ring_peek(ring) != UINT64_MAX))
			continue;
		perf_ring_close(ring);
		*loss_flag(sideband, ring, &reopened) |= !open_ring(sideband, i);
	}
	return reopened;
}

unsigned int sideband_drain(struct sideband *sideband, bool power_changed)
{
	uint64_t now = now_ns(), trusted_ns = sideband->drained_ns;
	bool is_due = now - sideband->asked_ns > CHECK_PERIOD_NS;
	bool patrol_due = patrol_is_due(sideband), lost = false;

	if (apply_until(sideband, now, &lost)) {
		/* Past a limit, drop the oldest processes and mappings. */
		sideband_forget(sideband, trusted_ns - MIN(trusted_ns, NSEC_PER_SEC));
		lost = true;
	}
	if (power_changed || is_due) {
		if (reopen_rings(sideband, is_due)) {
			trusted_ns = MIN(trusted_ns, sideband->checked_ns);
			lost = true;
		}
		sideband->checked_ns = now;
	}
	lost |= sideband->spare_lost && sideband->setuid.nr_dropped;
	sideband->spare_lost = false;
	for (struct record exit; is_due && setuid_take_exit(&sideband->setuid, now, &exit);)
		emit(sideband, &exit);
	if (is_due)
		sideband->asked_ns = now;
	sideband->drained_ns = now;
	if (lost) {
		struct scan scan = { sideband, now_ns() };

		now = scan.time_ns;
		if (sideband->root)
			list_followed(&scan);
		emit(sideband, &(struct record){ .kind = RECORD_LOST,
						 .time_ns = trusted_ns,
						 .until_ns = now });
		proc_each_process(add_process, &scan);
		free(scan.followed);
	}
	jit_follower_advance(sideband->jit, sideband->drained_ns);
	return lost + patrol_step(sideband->patrol, now, patrol_due);
}

int sideband_open(struct addr_spaces *spaces, int32_t root, record_handler handler, void *context,
		  struct sideband **sideband)
{
	struct sideband *made = xcalloc(1, sizeof(*made));
	int err;

	made->spaces = addr_spaces_get(spaces);
	made->handler = handler;
	made->context = context;
	made->root = root;
	made->nr_cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
	made->setuid.has_spare_rings = root;
	made->nr_rings = root ? 2 * made->nr_cpus : made->nr_cpus;
	made->rings = xcalloc(made->nr_rings, sizeof(*made->rings));
	made->epoll = epoll_create1(EPOLL_CLOEXEC);
	isolated_cpus(&made->isolated);
	err = start_patrol(made) ?: start_jit(made);
	for (int i = 0; i < made->nr_rings; i++) {
		made->rings[i].fd = -1;
		err = err ?: open_ring(made, i);
		err = err == -ENODEV ? 0 : err;
	}
	if (err) {
		sideband_close(made);
		return err;
	}
	/* The rings come first, so what changes during the scan is corrected by their records. */
	made->drained_ns = made->checked_ns = now_ns();
	if (root)
		add_process(&(struct scan){ made }, root);
	else
		proc_each_process(add_process, &(struct scan){ made });
	patrol_inspect_all(made->patrol);
	*sideband = made;
	return 0;
}

void sideband_close(struct sideband *sideband)
{
	if (!sideband)
		return;
	for (int i = 0; i < sideband->nr_rings; i++)
		perf_ring_close(&sideband->rings[i]);
	setuid_clear(&sideband->setuid);
	patrol_stop(sideband->patrol);
	jit_follower_free(sideband->jit);
	writable_free(sideband->writable);
	cleanup_close(&sideband->epoll);
	image_cache_clear(&sideband->cache);
	addr_spaces_put(sideband->spaces);
	free(sideband->rings);
	free(sideband);
}

int sideband_fd(const struct sideband *sideband)
{
	return sideband->epoll;
}

struct record_list *sideband_setuid_execs(struct sideband *sideband)
{
	return &sideband->setuid.execs;
}

struct patch_tracker *sideband_patch_tracker(const struct sideband *sideband)
{
	return patrol_tracker(sideband->patrol);
}

bool sideband_check_files(struct sideband *sideband)
{
	return patrol_check_files(sideband->patrol);
}

void sideband_take_warnings(struct sideband *sideband, struct quality *quality)
{
	patrol_take_warnings(sideband->patrol, quality);
	jit_follower_take_warnings(sideband->jit, quality);
}

void sideband_finish(struct sideband *sideband)
{
	jit_follower_flush(sideband->jit);
}

void sideband_forget(struct sideband *sideband, uint64_t time_ns)
{
	addr_spaces_forget(sideband->spaces, time_ns);
	image_cache_prune(&sideband->cache);
}
