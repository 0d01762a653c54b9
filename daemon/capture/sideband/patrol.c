// SPDX-License-Identifier: MIT
#include "capture/sideband/patrol.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

#include "util/log.h"
#include "util/workqueue.h"
#include "symbols/backing/backing.h"
#include "capture/sideband/inspect.h"
#include "capture/sideband/keeper.h"
#include "capture/sideband/overwritten.h"
#include "capture/sideband/regions.h"

#define PERIOD_NS (200 * NSEC_PER_MSEC)
#define RECORDING_PERIOD_NS (10 * NSEC_PER_MSEC)
/* Inspections get these shares of a CPU, and may save up for a burst. */
#define CPU_DIVISOR 200
#define RECORDING_CPU_DIVISOR 20
#define BURST_NS ((int64_t)(100 * NSEC_PER_MSEC))
/* In one step, so many processes are asked whether they have run, and so many are inspected. */
#define MAX_ASKED 128
#define MAX_BATCH 16
/* The most processor time for the inspections before a capture. */
#define FIRST_ROUND_NS (500 * NSEC_PER_MSEC)

struct visited {
	int32_t pid;
	uint64_t cpu_ns; /* its processor time at its last inspection */
	uint64_t mapped_ns; /* of its latest mapping */
	uint64_t *unmapped;
	size_t nr_unmapped;
	struct visited *prev, *next;
	UT_hash_handle hh;
};

struct patrol {
	struct patrol_options options;
	struct revision revision;
	struct patch_tracker *tracker;
	struct overwritten *overwritten;
	int timer;
	uint64_t drained_ns, stepped_ns, marked_ns;

	struct visited *by_pid, *queue;
	size_t nr_with_unmapped;

	struct workqueue *thread;
	/* The thread's, while it has a job. */
	struct inspection *batch[MAX_BATCH];
	size_t batch_size;
	int64_t credit_ns;
	uint64_t finished_ns;
};

static struct visited *find_visited(const struct patrol *patrol, int32_t pid)
{
	struct visited *visited;

	HASH_FIND_INT(patrol->by_pid, &pid, visited);
	return visited;
}

/* Takes @ids. */
static void set_unmapped(struct patrol *patrol, struct visited *visited, uint64_t *ids,
			 size_t count)
{
	patrol->nr_with_unmapped += !!count - !!visited->nr_unmapped;
	free(visited->unmapped);
	visited->unmapped = ids;
	visited->nr_unmapped = count;
}

static void forget(struct patrol *patrol, struct visited *visited)
{
	set_unmapped(patrol, visited, NULL, 0);
	patch_tracker_forget(patrol->tracker, visited->pid);
	HASH_DEL(patrol->by_pid, visited); /* NOLINT(clang-analyzer-core.NullDereference) */
	DL_DELETE(patrol->queue, visited);
	free(visited);
}

static struct visited *add_visited(struct patrol *patrol, int32_t pid)
{
	struct visited *visited = xcalloc(1, sizeof(*visited));

	visited->pid = pid;
	HASH_ADD_INT(patrol->by_pid, pid, visited);
	DL_APPEND(patrol->queue, visited);
	return visited;
}

void patrol_note(struct patrol *patrol, const struct record *record, struct image *image)
{
	struct visited *visited;

	patch_tracker_note(patrol->tracker, record);
	if (record->kind != RECORD_MMAP && record->kind != RECORD_FORK &&
	    record->kind != RECORD_EXIT)
		return;
	visited = find_visited(patrol, record->pid);
	if (!addr_spaces_process(patrol->options.spaces, record->pid)) {
		if (visited)
			forget(patrol, visited);
		return;
	}
	visited = visited ?: add_visited(patrol, record->pid);
	if (record->kind == RECORD_MMAP) {
		visited->mapped_ns = record->time_ns;
		set_unmapped(patrol, visited, NULL, 0);
		overwritten_watch(patrol->overwritten, image, now_ns());
	}
}

static struct inspection *plan(struct patrol *patrol, int32_t pid)
{
	struct inspection *inspection = inspection_new(patrol->options.spaces, pid);

	if (inspection)
		patch_tracker_plan(patrol->tracker, inspection);
	return inspection;
}

static void apply(struct patrol *patrol, struct inspection *done, bool before_trace)
{
	struct visited *visited = find_visited(patrol, done->pid);

	patch_tracker_apply(patrol->tracker, done, before_trace);
	if (visited && done->finished && visited->mapped_ns < done->start_ns)
		set_unmapped(patrol, visited, TAKE(done->unmapped), done->nr_unmapped);
}

static void apply_batch(struct patrol *patrol)
{
	while (patrol->batch_size) {
		CLEANUP(inspection_free)
		struct inspection *done = patrol->batch[--patrol->batch_size];

		apply(patrol, done, false);
	}
}

void patrol_inspect_all(struct patrol *patrol)
{
	uint64_t end_ns = thread_cpu_ns() + FIRST_ROUND_NS;

	/* The newest are the likeliest to end soon. */
	for (struct visited *v = patrol->queue ? patrol->queue->prev : NULL;
	     v && thread_cpu_ns() < end_ns; v = v == patrol->queue ? NULL : v->prev) {
		CLEANUP(inspection_free) struct inspection *inspection = plan(patrol, v->pid);

		if (!inspection)
			continue;
		inspection_run(inspection);
		apply(patrol, inspection, true);
	}
}

static void arm(const struct patrol *patrol, uint64_t first_ns)
{
	uint64_t period_ns = patrol->options.recording ? RECORDING_PERIOD_NS : PERIOD_NS;
	const struct itimerspec times = { { 0, (long)period_ns },
					  { 0, (long)(first_ns ?: period_ns) } };

	timerfd_settime(patrol->timer, 0, &times, NULL);
}

static void run_batch(void *context)
{
	struct patrol *patrol = context;
	uint64_t cpu_ns = thread_cpu_ns();
	bool urgent = false;

	for (size_t i = 0; i < patrol->batch_size; i++) {
		inspection_run(patrol->batch[i]);
		urgent |= patrol->batch[i]->nr_findings && !patrol->batch[i]->explained.count;
	}
	patrol->credit_ns -= (int64_t)(thread_cpu_ns() - cpu_ns);
	patrol->finished_ns = now_ns();
	if (urgent)
		arm(patrol, NSEC_PER_MSEC);
}

static bool has_run(struct visited *visited)
{
	uint64_t before_ns = visited->cpu_ns;
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(visited->pid, &clock) || clock_gettime(clock, &time))
		return false;
	visited->cpu_ns = time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
	return visited->cpu_ns != before_ns;
}

static void start_batch(struct patrol *patrol)
{
	size_t left = MIN(HASH_COUNT(patrol->by_pid), MAX_ASKED);
	uint64_t cpu_ns = thread_cpu_ns();

	while (patrol->queue && left-- && patrol->batch_size < MAX_BATCH) {
		struct visited *visited = patrol->queue;
		struct inspection *inspection = NULL;

		if (!addr_spaces_process(patrol->options.spaces, visited->pid)) {
			forget(patrol, visited);
			continue;
		}
		DL_DELETE(patrol->queue, visited);
		DL_APPEND(patrol->queue, visited);
		if (visited->pid != getpid() &&
		    (has_run(visited) || patch_tracker_suspects(patrol->tracker, visited->pid)))
			inspection = plan(patrol, visited->pid);
		if (inspection)
			patrol->batch[patrol->batch_size++] = inspection;
	}
	patrol->credit_ns -= (int64_t)(thread_cpu_ns() - cpu_ns);
	if (patrol->batch_size)
		workqueue_add(patrol->thread, run_batch, patrol);
}

static bool is_unmapped(const struct patrol *patrol, int32_t pid, const struct image *image)
{
	const struct visited *visited = patrol->nr_with_unmapped ? find_visited(patrol, pid) : NULL;

	for (size_t i = 0; visited && i < visited->nr_unmapped; i++) {
		if (visited->unmapped[i] == image_id(image))
			return true;
	}
	return false;
}

static void mark_mapped(void *context, int32_t pid, const struct mapping *mapping)
{
	struct patrol *patrol = context;
	struct image *file = patch_tracker_file(patrol->tracker, mapping->image);

	if (is_unmapped(patrol, pid, file))
		return;
	keeper_mark(file, patrol->marked_ns);
	overwritten_watch(patrol->overwritten, file, patrol->marked_ns);
}

static void follow_files(struct patrol *patrol, uint64_t now)
{
	patrol->marked_ns = now;
	addr_spaces_each_live(patrol->options.spaces, false, mark_mapped, patrol);
	keeper_marked_all(now);
	overwritten_sweep(patrol->overwritten, false);
	overwritten_tick(patrol->overwritten, now);
	patch_tracker_prune(patrol->tracker);
}

static void take_turn(struct patrol *patrol, uint64_t now)
{
	bool recording = patrol->options.recording;
	uint64_t expirations;

	if (read(patrol->timer, &expirations, sizeof(expirations)) < 0)
		return;
	if (now - patrol->marked_ns > PERIOD_NS * 3 / 4)
		follow_files(patrol, now);
	if (workqueue_pending(patrol->thread))
		return;
	/* A finding counts only once the records up to its time are known. */
	if (patrol->finished_ns > now) {
		arm(patrol, 1);
		return;
	}
	apply_batch(patrol);
	patrol->credit_ns += (int64_t)((now - patrol->stepped_ns) /
				       (recording ? RECORDING_CPU_DIVISOR : CPU_DIVISOR));
	patrol->credit_ns = MIN(patrol->credit_ns, BURST_NS);
	patrol->stepped_ns = now;
	if (patrol->credit_ns > 0)
		start_batch(patrol);
}

static bool take_misled(struct patrol *patrol)
{
	bool misled = patrol->revision.misled;

	patrol->revision.misled = false;
	return misled;
}

bool patrol_step(struct patrol *patrol, uint64_t now, bool is_due)
{
	if (is_due) {
		overwritten_read(patrol->overwritten, patrol->drained_ns);
		take_turn(patrol, now);
	}
	patrol->drained_ns = now;
	return take_misled(patrol);
}

bool patrol_check_files(struct patrol *patrol)
{
	overwritten_read(patrol->overwritten, patrol->drained_ns);
	overwritten_sweep(patrol->overwritten, true);
	return take_misled(patrol);
}

static int wake_on(const struct patrol *patrol, int fd)
{
	struct epoll_event event = { EPOLLIN, { .u64 = true } };

	if (fd >= 0 && epoll_ctl(patrol->options.epoll, EPOLL_CTL_ADD, fd, &event))
		return fail_errno("cannot wait for changes to code: %m");
	return 0;
}

int patrol_start(const struct patrol_options *options, struct patrol **patrol)
{
	struct patrol *made = *patrol = xcalloc(1, sizeof(*made));

	made->options = *options;
	made->revision.spaces = options->spaces;
	made->tracker = patch_tracker_new(&made->revision, options->recording,
					  options->on_jit_write, options->context);
	made->overwritten = overwritten_new(&made->revision, options->remap, options->context);
	made->drained_ns = now_ns();
	made->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (made->timer < 0)
		return fail_errno("cannot make a timer: %m");
	arm(made, 0);
	return wake_on(made, made->timer)				?:
		       wake_on(made, overwritten_fd(made->overwritten)) ?:
		       workqueue_start("csmon-inspect", &made->thread);
}

void patrol_stop(struct patrol *patrol)
{
	if (!patrol)
		return;
	workqueue_stop(patrol->thread);
	while (patrol->batch_size)
		inspection_free(patrol->batch[--patrol->batch_size]);
	while (patrol->queue)
		forget(patrol, patrol->queue); /* NOLINT(clang-analyzer-unix.Malloc): next head */
	keeper_marked_all(now_ns());
	overwritten_free(patrol->overwritten);
	patch_tracker_free(patrol->tracker);
	quality_clear(&patrol->revision.quality);
	cleanup_close(&patrol->timer);
	free(patrol);
}

struct patch_tracker *patrol_tracker(const struct patrol *patrol)
{
	return patrol->tracker;
}

void patrol_take_warnings(struct patrol *patrol, struct quality *quality)
{
	if (quality->nr_warnings < MAX_PATCH_WARNINGS)
		quality_merge(quality, &patrol->revision.quality);
	quality_clear(&patrol->revision.quality);
}
