// SPDX-License-Identifier: MIT
#include "capture/sideband/overwritten.h"

#include <sys/inotify.h>
#include <unistd.h>

#include "symbols/backing/backing.h"
#include "process/procfs.h"

#define SETTLE_NS NSEC_PER_SEC
/* Older kernels give all of root's programs together 8,192. */
#define MAX_WATCHES 2048
#define MAX_EVENTS 64 /* in one step */

struct file_watch {
	struct image *image;
	int id; /* or -1.  Images of one file share it */
	uint64_t mapped_ns;
	UT_hash_handle hh;
};

struct overwritten {
	struct revision *revision;
	record_handler remap;
	void *context;
	int inotify;
	struct file_watch *watches; /* by image */
	struct record_list waiting;
};

struct victim {
	struct overwritten *overwritten;
	const struct region *part;
	bool still_mapped;
};

struct overwritten *overwritten_new(struct revision *revision, record_handler remap, void *context)
{
	struct overwritten *made = xcalloc(1, sizeof(*made));

	*made = (struct overwritten){ revision, remap, context,
				      inotify_init1(IN_CLOEXEC | IN_NONBLOCK) };
	return made;
}

static void drop_watch(struct overwritten *overwritten, struct file_watch *watch)
{
	HASH_DEL(overwritten->watches, watch); /* NOLINT(clang-analyzer-*) */
	image_put(watch->image);
	free(watch);
}

void overwritten_free(struct overwritten *overwritten)
{
	while (overwritten->watches)
		drop_watch(overwritten, overwritten->watches); /* NOLINT(clang-analyzer-*) */
	record_list_clear(&overwritten->waiting);
	cleanup_close(&overwritten->inotify);
	free(overwritten);
}

int overwritten_fd(const struct overwritten *overwritten)
{
	return overwritten->inotify;
}

void overwritten_watch(struct overwritten *overwritten, struct image *image, uint64_t time_ns)
{
	const struct backing *backing = image_backing(image);
	struct file_watch *watch;

	if (!backing || LOAD(backing->state) != FILE_OPEN)
		return;
	HASH_FIND_PTR(overwritten->watches, &image, watch);
	if (!watch && HASH_COUNT(overwritten->watches) < MAX_WATCHES) {
		watch = xcalloc(1, sizeof(*watch));
		watch->image = image_get(image);
		watch->id = backing_watch(image, overwritten->inotify, IN_MODIFY);
		HASH_ADD_PTR(overwritten->watches, image, watch);
	}
	if (watch)
		watch->mapped_ns = time_ns;
}

static bool is_new(const struct image *image)
{
	const struct backing *backing = image_backing(image);

	return backing && LOAD(backing->state) == FILE_OVERWRITTEN && !backing->replaced;
}

/* /proc has the last word, since the process may have closed the library. */
static int remap_later(void *context, const struct record *mmap)
{
	struct victim *victim = context;
	const struct mapping *old = &victim->part->mapping;
	struct record later = *mmap;

	if (mmap->file->inode != image_backing(image_original(old->image))->inode ||
	    !maps_same_place(old, mmap))
		return 0;
	later.time_ns = now_ns() + SETTLE_NS;
	record_list_add(&victim->overwritten->waiting, &later);
	victim->still_mapped = true;
	return 0;
}

/* Nobody can write to a program while it runs, whatever the coarse clock of files says. */
static bool is_program(const struct process *process, const struct region *part)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);

	for (size_t i = 0; i < count; i++) {
		if (regions[i].life.until_ns == part->life.until_ns)
			return image_original(regions[i].mapping.image) ==
			       image_original(part->mapping.image);
	}
	return false;
}

static void replace_part(struct overwritten *overwritten, const struct process *process,
			 const struct region *part, uint64_t since_ns, bool is_late)
{
	const struct mapping stand_in = stand_in_for(&part->mapping, 0, UINT64_MAX,
						     PATCH_OVERWRITTEN);
	const struct lifetime life = { MAX(since_ns, part->life.from_ns), part->life.until_ns };
	struct victim victim = { overwritten, part };

	if (life.until_ns == TIME_NEVER)
		proc_each_mapping(process->pid, remap_later, &victim);
	if (!victim.still_mapped && is_program(process, part))
		return;
	if (victim.still_mapped || is_late)
		revise(overwritten->revision, process->pid, life, &stand_in);
	else
		map_for(overwritten->revision->spaces, process->pid, life, &stand_in);
}

static bool is_from(void *file, const struct image *image)
{
	return image_original((struct image *)image) == file;
}

/* In every process that has had @file since it changed, which was not before @idle_ns. */
static void replace(struct overwritten *overwritten, struct image *file, uint64_t idle_ns)
{
	struct backing *backing = image_backing(file);
	const struct part_query query = { 0, UINT64_MAX, MAX(LOAD(backing->changed_ns), idle_ns),
					  is_from, file };

	backing->replaced = true;
	for (const struct process *p = overwritten->revision->spaces->processes; p; p = p->next) {
		size_t count;
		CLEANUP(free) struct region *parts = visible_parts(p, &query, &count);

		for (size_t i = 0; i < count; i++)
			replace_part(overwritten, p, &parts[i], query.since_ns, !idle_ns);
	}
}

void overwritten_read(struct overwritten *overwritten, uint64_t idle_ns)
{
	/* The event of a file has no name. */
	struct inotify_event events[MAX_EVENTS];
	ssize_t len = read(overwritten->inotify, events, sizeof(events));
	struct stat st;

	for (ssize_t i = 0; i < len / (ssize_t)sizeof(*events); i++) {
		for (struct file_watch *w = overwritten->watches; w; w = w->hh.next) {
			if (w->id != events[i].wd || !(events[i].mask & IN_MODIFY))
				continue;
			STORE(image_backing(w->image)->written, true);
			backing_check(w->image, &st);
			if (is_new(w->image))
				replace(overwritten, w->image, idle_ns);
		}
	}
}

static struct image *find_new(const struct addr_spaces *spaces, uint64_t checked_ns)
{
	struct stat st;

	for (const struct map_table *table = spaces->tables; table; table = table->next) {
		for (size_t i = 0; i < table->count; i++) {
			struct image *file = image_original(table->entries[i].region.mapping.image);

			if (image_backing(file) &&
			    LOAD(image_backing(file)->intact_ns) < checked_ns)
				backing_check(file, &st);
			if (is_new(file))
				return image_get(file);
		}
	}
	return NULL;
}

void overwritten_sweep(struct overwritten *overwritten, bool ask_files)
{
	uint64_t checked_ns = ask_files ? now_ns() : 0;

	for (struct image *file; (file = find_new(overwritten->revision->spaces, checked_ns));) {
		replace(overwritten, file, 0);
		image_put(file);
	}
}

static void drop_unmapped(struct overwritten *overwritten, uint64_t now)
{
	struct file_watch *watch, *next;

	HASH_ITER(hh, overwritten->watches, watch, next) {
		bool shared = false;

		if (watch->mapped_ns >= now)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a dropped one is unlinked */
		for (const struct file_watch *w = overwritten->watches; w; w = w->hh.next)
			shared |= w != watch && w->id == watch->id;
		if (!shared)
			inotify_rm_watch(overwritten->inotify, watch->id);
		drop_watch(overwritten, watch);
	}
}

static bool is_still_replaced(struct overwritten *overwritten, const struct record *mmap)
{
	size_t count;
	CLEANUP(free)
	struct region *regions = live_regions(overwritten->revision->spaces, mmap->pid, &count);
	const struct region *region = region_at(regions, count, mmap->start);

	return region && image_patch_kind(region->mapping.image) == PATCH_OVERWRITTEN;
}

void overwritten_tick(struct overwritten *overwritten, uint64_t now)
{
	struct record_list *list = &overwritten->waiting;

	drop_unmapped(overwritten, now);
	if (!list->count || list->records[list->count - 1].time_ns > now)
		return;
	for (struct record *mmap = list->records; mmap < list->records + list->count; mmap++) {
		mmap->time_ns = now;
		if (is_still_replaced(overwritten, mmap))
			overwritten->remap(overwritten->context, mmap);
	}
	record_list_clear(list);
}
