// SPDX-License-Identifier: MIT
#include "capture/sideband/keeper.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "util/file.h"
#include "util/log.h"
#include "util/thread.h"
#include "symbols/backing/backing.h"
#include "symbols/trim.h"

#define MIN_LIMIT (128 * MIB)
#define MAX_LIMIT (512 * MIB)
/* Running a file reads this much of it ahead, so the caller can copy it without waiting. */
#define TINY_FILE (128 * KIB)
/* Up to this size a file is copied whole, and a larger one in such steps. */
#define STEP MIB

#define SWEEP_NS (200 * NSEC_PER_MSEC)
#define CHECK_NS (500 * NSEC_PER_MSEC)
/* A file that must be closed is copied for at most this long. */
#define LEAVING_NS (600 * NSEC_PER_MSEC)
/* Copying gets this share of a CPU, and may save up for a burst. */
#define CPU_DIVISOR 50
#define BURST_NS ((int64_t)NSEC_PER_SEC)

enum stage { STAGE_NAMES, STAGE_CODE, STAGE_LINES, STAGE_DONE };
/* In rising order of priority. */
enum urgency { URGENCY_FOUND, URGENCY_MAPPED, URGENCY_LEAVING };

struct kept {
	struct image *image;
	struct backing *backing;
	struct stat st; /* as last seen */
	enum urgency urgency;
	enum stage stage;
	struct ranges todo; /* of the stage before ->stage */
	size_t next; /* in ->todo */
	bool partial; /* some stage did not fit */
	bool was_mapped; /* at the last sweep */
	bool removable; /* it is on a mount other than the root */
	bool unreachable; /* it was closed, and could not be opened again */
	uint64_t deadline_ns; /* URGENCY_LEAVING */
	uint64_t counted; /* its part of keeper.used */
	struct kept *prev, *next_kept;
};

static struct keeper {
	pthread_mutex_t lock; /* guards ->added */
	struct kept *added;
	int wake;
	uint64_t limit, used, marked_ns; /* atomic */
	int root_mounts[2]; /* ours, and that of init, which differs in a sandbox */

	/* The thread's own. */
	struct kept *all;
	int64_t credit_ns; /* of processor time */
	uint64_t credited_ns, swept_ns;
} keeper = { PTHREAD_MUTEX_INITIALIZER };

static void count(struct kept *kept, uint64_t bytes)
{
	__atomic_add_fetch(&keeper.used, bytes - kept->counted, __ATOMIC_RELAXED);
	kept->counted = bytes;
}

static bool is_mapped(const struct kept *kept)
{
	uint64_t marked_ns = LOAD(keeper.marked_ns);

	return LOAD(kept->backing->mapped_ns) >= marked_ns;
}

static bool is_done(const struct kept *kept)
{
	return kept->stage == STAGE_DONE && kept->next == kept->todo.count;
}

static void set_stage(struct kept *kept, enum stage stage, bool partial)
{
	ranges_clear(&kept->todo);
	kept->next = 0;
	kept->stage = stage;
	kept->partial = partial;
}

/* Half of the limit is left for files that are about to be closed. */
static uint64_t limit_for(const struct kept *kept)
{
	return LOAD(keeper.limit) / (kept->urgency == URGENCY_LEAVING ? 1 : 2);
}

/* Holding it open would keep a file system from being unmounted, or from being made read-only. */
static bool must_close(const struct kept *kept)
{
	return kept->removable || !kept->st.st_nlink;
}

/* Of two files that can still be read, the one that changed last is the likelier to change next. */
static bool may_displace(const struct kept *kept, const struct kept *other)
{
	if (!other->counted || other == kept || LOAD(other->backing->state) == FILE_OVERWRITTEN)
		return false;
	if (other->unreachable || (must_close(other) && !other->was_mapped))
		return false;
	return kept->urgency == URGENCY_LEAVING || other->st.st_ctime < kept->st.st_ctime;
}

/* No file takes more than half of the limit. */
static uint64_t room_for(const struct kept *kept)
{
	uint64_t taken = LOAD(keeper.used), half = LOAD(keeper.limit) / 2;

	for (const struct kept *other = keeper.all; other; other = other->next_kept)
		taken -= may_displace(kept, other) ? other->counted : 0;
	return MIN(limit_for(kept) - MIN(limit_for(kept), taken), half - MIN(half, kept->counted));
}

static bool make_room(const struct kept *kept, uint64_t bytes)
{
	while (LOAD(keeper.used) + bytes > limit_for(kept)) {
		struct kept *oldest = NULL;

		for (struct kept *other = keeper.all; other; other = other->next_kept) {
			if (may_displace(kept, other) &&
			    (!oldest || other->st.st_ctime < oldest->st.st_ctime))
				oldest = other;
		}
		if (!oldest)
			return false;
		if (backing_drop_copy(oldest->image)) {
			count(oldest, 0);
			set_stage(oldest, STAGE_DONE, true);
		} else if (LOAD(oldest->backing->state) == FILE_OPEN) {
			return false;
		} else {
			oldest->unreachable = true;
		}
	}
	return true;
}

/*
 * A stage is copied whole or not at all, except for code.  What has run is in the page cache, and a
 * file that must be closed has no time for more.
 */
static void plan_stage(struct kept *kept)
{
	static const unsigned int needs[] = { NEED_NAMES, NEED_CODE, NEED_LINES };
	CLEANUP(ranges_clear) struct ranges needed = { 0 };
	bool leaving = kept->urgency == URGENCY_LEAVING;
	uint64_t room = room_for(kept), size = image_size(kept->image);
	enum stage stage = kept->stage;

	if (size <= MIN(STEP, room)) {
		stage = STAGE_LINES;
		ranges_add(&needed, 0, size);
		ranges_merge(&needed, 0);
	} else {
		image_needed_ranges(kept->image, needs[stage], &needed);
	}
	set_stage(kept, stage + 1, kept->partial);
	backing_missing(kept->image, &needed, false, &kept->todo);
	if (ranges_size(&kept->todo) <= (leaving && stage == STAGE_CODE ? MIN(room, STEP) : room))
		return;
	size = ranges_size(&kept->todo);
	ranges_clear(&kept->todo);
	if (stage == STAGE_CODE)
		backing_missing(kept->image, &needed, true, &kept->todo);
	if (!leaving && ranges_size(&kept->todo) > room)
		ranges_clear(&kept->todo);
	kept->partial |= ranges_size(&kept->todo) < size;
}

static bool copy_step(struct kept *kept)
{
	struct byte_range *range = &kept->todo.items[kept->next];
	uint64_t len = MIN(range->end - range->start, STEP);
	bool copied = kept->counted + len <= LOAD(keeper.limit) / 2 && make_room(kept, len) &&
		      backing_copy(kept->image, range->start, range->start + len);

	count(kept, LOAD(kept->backing->copied));
	range->start += len;
	kept->next += range->start == range->end;
	return copied;
}

static void advance(struct kept *kept)
{
	if (kept->next == kept->todo.count)
		plan_stage(kept);
	else if (!copy_step(kept))
		set_stage(kept, kept->stage, true);
	if (is_done(kept) && !kept->partial && kept->counted)
		STORE(kept->backing->complete, true);
}

/* What was running before the capture waits for a full credit, and so leaves the burst to others. */
static bool may_run(const struct kept *kept)
{
	static const int64_t least_ns[] = { BURST_NS - BURST_NS / 50, 0, -BURST_NS };

	return !is_done(kept) && keeper.credit_ns > least_ns[kept->urgency] &&
	       LOAD(kept->backing->state) == FILE_OPEN;
}

static bool goes_before(const struct kept *a, const struct kept *b)
{
	if (a->urgency != b->urgency)
		return a->urgency > b->urgency;
	if (a->urgency == URGENCY_FOUND)
		return a->st.st_ctime > b->st.st_ctime;
	return a->stage != b->stage ? a->stage < b->stage : a->st.st_size < b->st.st_size;
}

/* False if there is nothing to do now. */
static bool copy_some(void)
{
	uint64_t now = now_ns(), cpu_ns = thread_cpu_ns();
	struct kept *first = NULL;

	keeper.credit_ns += (int64_t)((now - keeper.credited_ns) / CPU_DIVISOR);
	keeper.credit_ns = MIN(keeper.credit_ns, BURST_NS);
	keeper.credited_ns = now;
	for (struct kept *kept = keeper.all; kept; kept = kept->next_kept) {
		if (may_run(kept) && (!first || goes_before(kept, first)))
			first = kept;
	}
	if (!first)
		return false;
	advance(first);
	keeper.credit_ns -= (int64_t)(thread_cpu_ns() - cpu_ns);
	return true;
}

static bool is_removable(const struct image *image)
{
	int mount = backing_mount(image);

	return mount < 0 || (mount != keeper.root_mounts[0] && mount != keeper.root_mounts[1]);
}

/* Any other file that the copy cannot replace stays open, and so outlasts an upgrade. */
static void let_go(struct kept *kept, uint64_t now)
{
	if (!LOAD(kept->backing->complete) && kept->urgency != URGENCY_LEAVING) {
		kept->removable = is_removable(kept->image);
		if (!must_close(kept))
			return;
		kept->urgency = URGENCY_LEAVING;
		kept->deadline_ns = now + LEAVING_NS;
		set_stage(kept, STAGE_NAMES, false);
	}
	if (!is_done(kept) && now < kept->deadline_ns)
		return;
	/* A snapshot that is reading the file may have no other way to it. */
	if (is_done(kept) && now < kept->deadline_ns + 2 * SWEEP_NS &&
	    now_ns() - LOAD(kept->backing->read_ns) < SWEEP_NS)
		return;
	kept->removable = is_removable(kept->image);
	if (!backing_close(kept->image))
		return;
	kept->urgency = MIN(kept->urgency, URGENCY_MAPPED);
	set_stage(kept, STAGE_DONE, !LOAD(kept->backing->complete));
}

static void look_after(struct kept *kept, uint64_t now)
{
	bool mapped = is_mapped(kept), was_mapped = kept->was_mapped;

	kept->was_mapped = mapped;
	if (mapped && kept->urgency == URGENCY_LEAVING)
		kept->urgency = URGENCY_MAPPED;
	if (mapped && was_mapped && now < LOAD(kept->backing->intact_ns) + CHECK_NS)
		return;
	if (!backing_check(kept->image, &kept->st))
		return;
	kept->unreachable = false;
	/* There may be room for it by now, or more of it in the page cache. */
	if (mapped != was_mapped && is_done(kept) && kept->partial)
		set_stage(kept, STAGE_NAMES, false);
	if (!mapped && !was_mapped)
		let_go(kept, now);
}

static void sweep(uint64_t now)
{
	for (struct kept *kept = keeper.all, *next; kept; kept = next) {
		next = kept->next_kept;
		if (image_is_shared(kept->image)) {
			look_after(kept, now);
			continue;
		}
		DL_DELETE2(keeper.all, kept, prev, next_kept);
		count(kept, 0);
		ranges_clear(&kept->todo);
		image_put(kept->image);
		free(kept);
	}
	keeper.swept_ns = now;
}

static void run(void *unused)
{
	for (;;) {
		uint64_t now = now_ns();
		eventfd_t ignored;

		pthread_mutex_lock(&keeper.lock);
		DL_CONCAT2(keeper.all, keeper.added, prev, next_kept);
		keeper.added = NULL;
		pthread_mutex_unlock(&keeper.lock);
		if (now - keeper.swept_ns >= SWEEP_NS)
			sweep(now);
		if (copy_some())
			continue;
		if (poll(&(struct pollfd){ keeper.wake, POLLIN }, 1,
			 keeper.all ?
				 (int)((keeper.swept_ns + SWEEP_NS - now) / NSEC_PER_MSEC) + 1 :
				 -1) > 0)
			eventfd_read(keeper.wake, &ignored);
	}
}

static int mount_of(const char *path)
{
	CLEANUP(close) int fd = open(path, O_PATH | O_CLOEXEC);

	return file_mount_id(fd);
}

static void start(void)
{
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	pthread_t thread;

	keeper.limit = keeper.limit ?: MIN(MAX(memory / 32, MIN_LIMIT), MAX_LIMIT);
	keeper.root_mounts[0] = mount_of("/");
	keeper.root_mounts[1] = mount_of("/proc/1/root");
	keeper.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (thread_start(&thread, "csmon-keep", run, NULL)) {
		log_warning("code is lost if its file is overwritten: %s", failure());
		keeper.wake = -1;
		return;
	}
	pthread_detach(thread);
}

/* A program can end, and be overwritten, sooner than another thread gets a CPU. */
static void copy_tiny(struct kept *kept)
{
	uint64_t size = image_size(kept->image);

	if (size > TINY_FILE || LOAD(keeper.used) + size > LOAD(keeper.limit))
		return;
	if (backing_copy(kept->image, 0, size)) {
		kept->stage = STAGE_DONE;
		kept->backing->complete = true;
	}
	count(kept, kept->backing->copied);
}

void keeper_add(struct image *image, bool just_mapped, struct stat *st)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct backing *backing = backing_attach(image, st);
	struct kept *kept;

	pthread_once(&once, start);
	if (keeper.wake < 0)
		return;
	kept = xcalloc(1, sizeof(*kept));
	*kept = (struct kept){ image_get(image), backing, *st, .was_mapped = true };
	kept->urgency = just_mapped ? URGENCY_MAPPED : URGENCY_FOUND;
	backing->mapped_ns = now_ns();
	if (just_mapped)
		copy_tiny(kept);
	pthread_mutex_lock(&keeper.lock);
	DL_APPEND2(keeper.added, kept, prev, next_kept);
	pthread_mutex_unlock(&keeper.lock);
	eventfd_write(keeper.wake, 1);
}

void keeper_mark(struct image *image, uint64_t time_ns)
{
	for (; image; image = image_debug(image)) {
		if (image_backing(image))
			STORE(image_backing(image)->mapped_ns, time_ns);
	}
}

void keeper_marked_all(uint64_t time_ns)
{
	STORE(keeper.marked_ns, time_ns);
}

void keeper_set_limit(uint64_t limit)
{
	STORE(keeper.limit, limit);
}
