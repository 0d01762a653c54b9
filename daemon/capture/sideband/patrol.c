// SPDX-License-Identifier: MIT
#include "capture/sideband/patrol.h"

#include <sys/timerfd.h>
#include <unistd.h>
#include <utlist.h>

#include "util/log.h"
#include "util/workqueue.h"
#include "symbols/backing/backing.h"
#include "capture/sideband/inspect.h"
#include "capture/sideband/keeper.h"
#include "capture/sideband/memory-writes.h"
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

struct visited {
	int32_t pid;
	uint64_t cpu_ns; /* its processor time at its last inspection */
	uint64_t clean_ns; /* all of its patches from before this are known */
	uint64_t written_ns, first_written_ns; /* through /proc: before the one, after the other */
	uint64_t mapped_ns; /* of its latest mapping */
	uint64_t *unmapped;
	size_t nr_unmapped;
	struct visited *prev, *next;
	UT_hash_handle hh;
};

struct patrol {
	struct patrol_options options;
	struct quality quality;
	int timer;
	uint64_t stepped_ns, marked_ns;
	bool misled; /* in this step */

	struct visited *by_pid, *queue;
	size_t nr_with_unmapped;

	struct workqueue *thread;
	/* The thread's, while it has a job. */
	struct inspection *batch[MAX_BATCH];
	size_t batch_size;
	int64_t credit_ns;
	uint64_t finished_ns;

	bool has_overwritten; /* some mapped file has been, and is not yet dealt with */
	struct overwritten overwritten;
	struct memory_writes *writes; /* only while recording */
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
	memory_writes_remove(patrol->writes, visited->pid);
	HASH_DEL(patrol->by_pid, visited); /* NOLINT(clang-analyzer-core.NullDereference) */
	DL_DELETE(patrol->queue, visited);
	free(visited);
}

static bool has_unchecked_write(const struct visited *visited)
{
	return visited && visited->written_ns > visited->clean_ns;
}

static void on_written(void *context, int32_t pid, uint64_t since_ns)
{
	struct visited *visited = find_visited(context, pid);

	if (!has_unchecked_write(visited))
		visited->first_written_ns = since_ns;
	visited->written_ns = now_ns();
}

/* Any of its code may be what was written. */
static void distrust_all(struct patrol *patrol, struct visited *visited, uint64_t end_ns)
{
	uint64_t time_ns = MIN(visited->first_written_ns, end_ns);
	size_t count;
	CLEANUP(free)
	struct region *regions = live_regions(patrol->options.spaces, visited->pid, &count);

	for (size_t i = 0; i < count; i++) {
		struct mapping stand_in = regions[i].mapping;

		if (image_why_absent(stand_in.image))
			continue;
		stand_in.image = image_stand_in(stand_in.image, PATCH_UNCHECKED);
		addr_spaces_map(patrol->options.spaces, MAX(time_ns, regions[i].life.from_ns),
				visited->pid, &stand_in);
	}
	visited->written_ns = 0;
}

void patrol_prepare(struct patrol *patrol, const struct record *record)
{
	const struct process *process;
	struct visited *visited;

	if (!patrol->writes)
		return;
	memory_writes_read(patrol->writes, on_written, patrol);
	process = addr_spaces_process(patrol->options.spaces, record->pid);
	visited = find_visited(patrol, record->pid);
	if (process && has_unchecked_write(visited) &&
	    (record->kind == RECORD_EXEC ||
	     (record->kind == RECORD_EXIT && process->nr_alive == 1)))
		distrust_all(patrol, visited, record->time_ns);
}

static struct visited *add_visited(struct patrol *patrol, const struct record *record)
{
	struct visited *visited = xcalloc(1, sizeof(*visited));

	visited->pid = record->pid;
	if (record->kind == RECORD_FORK &&
	    has_unchecked_write(find_visited(patrol, record->parent_pid)))
		visited->written_ns = record->time_ns;
	HASH_ADD_INT(patrol->by_pid, pid, visited);
	DL_APPEND(patrol->queue, visited);
	memory_writes_add(patrol->writes, visited->pid);
	return visited;
}

void patrol_note(struct patrol *patrol, const struct record *record)
{
	struct visited *visited;

	if (record->kind != RECORD_MMAP && record->kind != RECORD_FORK &&
	    record->kind != RECORD_EXIT)
		return;
	visited = find_visited(patrol, record->pid);
	if (!addr_spaces_process(patrol->options.spaces, record->pid)) {
		if (visited)
			forget(patrol, visited);
		return;
	}
	visited = visited ?: add_visited(patrol, record);
	if (record->kind == RECORD_MMAP) {
		visited->mapped_ns = record->time_ns;
		set_unmapped(patrol, visited, NULL, 0);
	}
}

/* The decoder of a live capture is ahead of the patrol. */
static void replace(void *context, int32_t pid, uint64_t time_ns, const struct mapping *stand_in)
{
	struct patrol *patrol = context;
	const struct process *process = addr_spaces_process(patrol->options.spaces, pid);

	if (!patrol->options.recording && LOAD(process->used)) {
		quality_warn(&patrol->quality,
			     "some trace of %s in %s may have been miscounted before this was "
			     "noticed: %s",
			     process->comm, image_name(stand_in->image),
			     image_why_absent(stand_in->image));
		patrol->misled = true;
	}
	addr_spaces_map(patrol->options.spaces, time_ns, pid, stand_in);
}

static void report_too_late(struct patrol *patrol, const struct inspection *done,
			    const struct mapping *stand_in)
{
	if (!patrol->options.recording && !done->traced)
		return;
	(patrol->options.recording ? quality_incomplete : quality_warn)(
		&patrol->quality, "the last trace of %s in %s may be miscounted: %s", done->comm,
		image_name(stand_in->image), image_why_absent(stand_in->image));
	patrol->misled |= !patrol->options.recording;
}

static void apply_patches(struct patrol *patrol, const struct inspection *done, uint64_t clean_ns)
{
	size_t count;
	CLEANUP(free)
	struct region *regions = live_regions(patrol->options.spaces, done->pid, &count);

	for (size_t i = 0; i < done->nr_patches; i++) {
		const struct mapping *patch = &done->patches[i].mapping;
		const struct region *now = region_at(regions, count, patch->start);
		struct mapping stand_in = stand_in_for(patch, 0, UINT64_MAX, PATCH_FOUND);

		/* If not, it was made writable meanwhile, or other code was put there. */
		if (now && same_code(&now->mapping, patch))
			replace(patrol, done->pid, MAX(clean_ns, now->life.from_ns), &stand_in);
		else if (!now && !image_has_stand_in(patch->image, PATCH_WRITABLE))
			report_too_late(patrol, done, &stand_in);
	}
}

static void apply_batch(struct patrol *patrol)
{
	while (patrol->batch_size) {
		CLEANUP(inspection_free)
		struct inspection *done = patrol->batch[--patrol->batch_size];
		struct visited *visited = find_visited(patrol, done->pid);

		if (done->nr_patches)
			apply_patches(patrol, done, visited ? visited->clean_ns : 0);
		if (!visited || !done->finished)
			continue;
		visited->clean_ns = done->start_ns;
		if (visited->mapped_ns < done->start_ns)
			set_unmapped(patrol, visited, TAKE(done->unmapped), done->nr_unmapped);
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
		urgent |= patrol->batch[i]->nr_patches;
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
		if (visited->pid != getpid() && (has_run(visited) || has_unchecked_write(visited)))
			inspection = inspection_new(patrol->options.spaces, visited->pid);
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

	if (!is_unmapped(patrol, pid, mapping->image))
		keeper_mark(mapping->image, patrol->marked_ns);
	patrol->has_overwritten |= overwritten_is_new(mapping->image);
}

static void remap(void *context, const struct record *mmap)
{
	const struct patrol *patrol = context;

	patrol->options.remap(patrol->options.context, mmap);
}

static void follow_files(struct patrol *patrol, uint64_t now)
{
	patrol->marked_ns = now;
	addr_spaces_each_live(patrol->options.spaces, false, mark_mapped, patrol);
	keeper_marked_all(now);
	if (patrol->has_overwritten)
		overwritten_replace(&patrol->overwritten);
	patrol->has_overwritten = false;
	overwritten_remap(&patrol->overwritten, now);
}

bool patrol_step(struct patrol *patrol, uint64_t now)
{
	bool recording = patrol->options.recording;
	uint64_t expirations;

	if (read(patrol->timer, &expirations, sizeof(expirations)) < 0)
		return false;
	patrol->misled = false;
	memory_writes_read(patrol->writes, on_written, patrol);
	if (now - patrol->marked_ns > PERIOD_NS * 3 / 4)
		follow_files(patrol, now);
	if (workqueue_pending(patrol->thread))
		return patrol->misled;
	/* A finding counts only once the records up to its time are known. */
	if (patrol->finished_ns > now) {
		arm(patrol, 1);
		return patrol->misled;
	}
	apply_batch(patrol);
	patrol->credit_ns += (int64_t)((now - patrol->stepped_ns) /
				       (recording ? RECORDING_CPU_DIVISOR : CPU_DIVISOR));
	patrol->credit_ns = MIN(patrol->credit_ns, BURST_NS);
	patrol->stepped_ns = now;
	if (patrol->credit_ns > 0)
		start_batch(patrol);
	return patrol->misled;
}

int patrol_start(const struct patrol_options *options, struct patrol **patrol)
{
	CLEANUP(close) int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	CLEANUP(free) struct patrol *made = xcalloc(1, sizeof(*made));
	int err;

	if (timer < 0)
		return fail_errno("cannot make a timer: %m");
	err = workqueue_start("csmon-inspect", &made->thread);
	if (err)
		return err;
	made->options = *options;
	made->overwritten = (struct overwritten){ options->spaces, replace, remap, made };
	made->writes = options->recording ? memory_writes_new() : NULL;
	made->timer = TAKE_FD(timer);
	arm(made, 0);
	*patrol = TAKE(made);
	return 0;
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
	record_list_clear(&patrol->overwritten.waiting);
	memory_writes_free(patrol->writes);
	quality_clear(&patrol->quality);
	close(patrol->timer);
	free(patrol);
}

int patrol_fd(const struct patrol *patrol)
{
	return patrol->timer;
}

void patrol_take_warnings(struct patrol *patrol, struct quality *quality)
{
	if (quality->nr_warnings < MAX_PATCH_WARNINGS || patrol->quality.incomplete)
		quality_merge(quality, &patrol->quality);
	quality_clear(&patrol->quality);
}
