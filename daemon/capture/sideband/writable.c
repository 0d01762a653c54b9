// SPDX-License-Identifier: MIT
#include "capture/sideband/writable.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "util/log.h"
#include "util/ranges.h"
#include "symbols/backing/backing.h"
#include "perf/sideband.h"
#include "decode/etm4/a64.h"
#include "capture/sideband/regions.h"

#define RING_SIZE (128 * KIB)
#define RECENT 256

/* Of PERF_RECORD_MMAP2, as perf_event_open(2) lays it out. */
struct mmap2 {
	uint32_t pid, tid;
	uint64_t start, len, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
};

struct writable {
	struct addr_spaces *spaces;
	struct patch_tracker *tracker;
	struct image *step_area; /* made on first use */
	struct perf_ring *rings;
	int nr_cpus;
	uint64_t lost_ns; /* a ring was last found full */
	/* Mappings of files that held no code yet.  A loader of its own makes them executable next. */
	struct mmap2 recent[RECENT];
	size_t nr_recent;
};

struct writable *writable_new(struct addr_spaces *spaces, struct patch_tracker *tracker)
{
	struct writable *writable = xcalloc(1, sizeof(*writable));

	writable->spaces = spaces;
	writable->tracker = tracker;
	writable->nr_cpus = (int)sysconf(_SC_NPROCESSORS_CONF);
	writable->rings = xcalloc(writable->nr_cpus, sizeof(*writable->rings));
	for (int cpu = 0; cpu < writable->nr_cpus; cpu++)
		writable->rings[cpu].fd = -1;
	return writable;
}

void writable_free(struct writable *writable)
{
	for (int cpu = 0; cpu < writable->nr_cpus; cpu++)
		perf_ring_close(&writable->rings[cpu]);
	image_put(writable->step_area);
	free(writable->rings);
	free(writable);
}

int writable_open_cpu(struct writable *writable, int cpu, int epoll)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	struct perf_ring *ring = &writable->rings[cpu];
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.size = PERF_ATTR_SIZE_VER5,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.mmap_data = 1,
		.mmap2 = 1,
		.watermark = 1,
		.wakeup_watermark = RING_SIZE / 4,
	};

	perf_ring_close(ring);
	if (perf_ring_open(ring, &attr, -1, cpu, RING_SIZE) ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, ring->fd, &event))
		return fail_errno("cannot follow writable mappings on CPU %d: %m", cpu);
	return 0;
}

static bool is_code(struct image *image)
{
	return !image_why_absent(image);
}

static bool is_not_the_file(struct image *image)
{
	enum patch_kind kind = image_patch_kind(image);

	return kind == PATCH_WRITABLE || kind == PATCH_FOUND || image_original(image) != image;
}

/*
 * Adds to @found the pages at which @mmap's process has a @wanted image for the file of @image, at
 * the offsets of @mmap.  The name says which file it is, because a file that has been touched has a
 * new image.
 */
static void find_overlaps(struct writable *writable, const struct record *mmap,
			  const struct image *image, bool (*wanted)(struct image *image),
			  struct ranges *found)
{
	size_t count;
	CLEANUP(free)
	struct region *parts =
		visible_parts(addr_spaces_process(writable->spaces, mmap->pid),
			      &(struct part_query){ mmap->start, mmap->end, TIME_NEVER }, &count);

	for (size_t i = 0; i < count; i++) {
		const struct mapping *old = &parts[i].mapping;

		if (maps_same_place(old, mmap) && wanted(old->image) &&
		    !strcmp(image_name(old->image), image_name(image)))
			ranges_add(found, old->start - old->start % IMAGE_PAGE,
				   roundup(old->end, IMAGE_PAGE));
	}
	ranges_merge(found, 0);
}

static int distrust(struct writable *writable, const struct record *mmap, struct image *image,
		    const struct ranges *ranges)
{
	const struct mapping whole = { mmap->start, mmap->end, mmap->offset, image };
	int err = 0;

	ranges_for_each(range, ranges) {
		struct mapping part = mapping_part(&whole, range->start, range->end);

		err = err ?: patch_tracker_distrust(writable->tracker, mmap, &part);
	}
	return err;
}

/* On overlayfs, a file's numbers depend on who reports them. */
static bool is_image_of(const struct image *image, uint64_t inode, const char *path)
{
	const struct backing *backing = image_backing(image);

	return backing &&
	       (backing->inode == inode || !strcmp(basename(image_name(image)), basename(path)));
}

/* False if the process has no code of that file there. */
static bool distrust_code(struct writable *writable, const struct mmap2 *made, const char *path,
			  uint64_t time_ns)
{
	const struct record mmap = { .pid = (int32_t)made->pid,
				     .tid = (int32_t)made->tid,
				     .time_ns = time_ns,
				     .start = made->start,
				     .end = made->start + made->len,
				     .offset = made->offset };
	CLEANUP(ranges_clear) struct ranges code = { 0 };
	size_t count;
	CLEANUP(free)
	struct region *parts =
		visible_parts(addr_spaces_process(writable->spaces, mmap.pid),
			      &(struct part_query){ mmap.start, mmap.end, TIME_NEVER }, &count);

	patch_tracker_writable(writable->tracker, &mmap);
	while (count--) {
		const struct mapping *old = &parts[count].mapping;
		struct image *file = patch_tracker_file(writable->tracker, old->image);

		if (!maps_same_place(old, &mmap) || !is_image_of(file, made->inode, path))
			continue;
		find_overlaps(writable, &mmap, file, is_code, &code);
		distrust(writable, &mmap, file, &code);
		return true;
	}
	return false;
}

static void take_record(struct writable *writable, struct perf_ring *ring)
{
	uint8_t bytes[PERF_SIDEBAND_SIZE];
	struct perf_record record;
	struct mmap2 made;

	if (!perf_ring_read(ring, bytes, sizeof(bytes), &record) ||
	    record.type != PERF_RECORD_MMAP2)
		return;
	fields_copy(&record.body, &made, sizeof(made));
	/* Shared memory is common, and a write to it changes its file, which is noticed. */
	if (made.inode && made.protection & PROT_WRITE && !(made.flags & MAP_SHARED) &&
	    !distrust_code(writable, &made, fields_text(&record.body), record.time_ns))
		writable->recent[writable->nr_recent++ % RECENT] = made;
}

/* Their order does not matter, since no other record lies between them. */
void writable_advance(struct writable *writable, uint64_t time_ns)
{
	for (int cpu = 0; cpu < writable->nr_cpus; cpu++) {
		struct perf_ring *ring = &writable->rings[cpu];

		if (perf_ring_nearly_full(ring, PERF_SIDEBAND_SIZE))
			writable->lost_ns = now_ns();
		while (perf_ring_peek(ring) <= time_ns)
			take_record(writable, ring);
	}
}

static bool was_writable(const struct writable *writable, const struct record *mmap)
{
	for (size_t i = 0; i < MIN(writable->nr_recent, RECENT); i++) {
		const struct mmap2 *old = &writable->recent[i];

		if (old->inode == mmap->file->inode && (int32_t)old->pid == mmap->pid &&
		    old->start - old->offset == mmap->start - mmap->offset &&
		    old->start <= mmap->start && old->start + old->len >= mmap->end)
			return true;
	}
	return false;
}

/* Only a loader maps code together with what follows it in the file. */
static bool is_new_load(const struct mapping *mapping)
{
	uint64_t size = mapping->end - mapping->start;

	return size - image_code_size(mapping->image, mapping->offset, size) >=
	       (uint64_t)getpagesize();
}

static int map_step_area(struct writable *writable, const struct record *mmap)
{
	if (!writable->step_area)
		writable->step_area =
			image_absent(UPROBES_IMAGE_NAME,
				     "the kernel runs instructions there that have a uprobe");
	return addr_spaces_map(
		writable->spaces, mmap->time_ns, mmap->pid,
		&(struct mapping){ mmap->start, mmap->end, mmap->start, writable->step_area });
}

int writable_map(struct writable *writable, const struct record *mmap,
		 const struct mapping *mapping)
{
	CLEANUP(ranges_clear) struct ranges suspect = { 0 };
	struct image *image = mapping->image;

	if (!strcmp(mmap->file->path, UPROBES_IMAGE_NAME))
		return map_step_area(writable, mmap);
	if (image_why_absent(image) || !mmap->file->inode)
		return addr_spaces_map(writable->spaces, mmap->time_ns, mmap->pid, mapping);
	if (mmap->writable || was_writable(writable, mmap)) {
		ranges_add(&suspect, mmap->start, mmap->end);
	} else if (!is_new_load(mapping)) {
		/* With records lost, code that is reported again may have been writable meanwhile. */
		if (writable->lost_ns && mmap->time_ns < writable->lost_ns + NSEC_PER_SEC)
			find_overlaps(writable, mmap, image, is_code, &suspect);
		if (patch_tracker_has_patches(writable->tracker, mmap->pid))
			find_overlaps(writable, mmap, image, is_not_the_file, &suspect);
	}
	if (ranges_size(&suspect) < mmap->end - mmap->start) {
		struct mapping whole = *mapping;
		int err;

		whole.tid = suspect.count ? mmap->tid : 0;
		err = addr_spaces_map(writable->spaces, mmap->time_ns, mmap->pid, &whole);
		if (err)
			return err;
	}
	return distrust(writable, mmap, image, &suspect);
}
