// SPDX-License-Identifier: MIT
#include "capture/sideband/overwritten.h"

#include "symbols/backing/backing.h"
#include "process/procfs.h"
#include "capture/sideband/regions.h"

#define SETTLE_NS NSEC_PER_SEC

struct victims {
	struct overwritten *overwritten;
	struct victim {
		int32_t pid;
		struct mapping mapping; /* with a reference */
	} * items, *current;
	size_t count;
};

bool overwritten_is_new(const struct image *image)
{
	const struct backing *backing = image_backing(image);

	return backing && LOAD(backing->state) == FILE_OVERWRITTEN && !backing->replaced;
}

static void add_victim(void *context, int32_t pid, const struct mapping *mapping)
{
	struct victims *victims = context;

	if (!overwritten_is_new(mapping->image))
		return;
	*APPEND(victims->items, victims->count) = (struct victim){ pid, *mapping };
	image_get(mapping->image);
}

/* /proc has the last word, since the process may have closed the library. */
static int replace_if_mapped(void *context, const struct record *mmap)
{
	const struct victims *victims = context;
	const struct mapping *old = &victims->current->mapping;
	const struct backing *backing = image_backing(old->image);
	struct overwritten *overwritten = victims->overwritten;
	struct record later = *mmap;
	struct mapping stand_in;

	if (mmap->file->inode != backing->inode || !maps_same_place(old, mmap))
		return 0;
	stand_in = stand_in_for(old, mmap->start, mmap->end, PATCH_OVERWRITTEN);
	overwritten->replace(overwritten->context, mmap->pid, LOAD(backing->changed_ns), &stand_in);
	later.time_ns = now_ns() + SETTLE_NS;
	record_list_add(&overwritten->waiting, &later);
	return 0;
}

void overwritten_replace(struct overwritten *overwritten)
{
	struct victims victims = { overwritten };

	addr_spaces_each_live(overwritten->spaces, true, add_victim, &victims);
	for (size_t i = 0; i < victims.count; i++) {
		victims.current = &victims.items[i];
		proc_each_mapping(victims.current->pid, replace_if_mapped, &victims);
		image_backing(victims.current->mapping.image)->replaced = true;
		image_put(victims.current->mapping.image);
	}
	free(victims.items);
}

static bool is_still_replaced(struct overwritten *overwritten, const struct record *mmap)
{
	size_t count;
	CLEANUP(free) struct region *regions = live_regions(overwritten->spaces, mmap->pid, &count);
	const struct region *region = region_at(regions, count, mmap->start);

	return region && image_patch_kind(region->mapping.image) == PATCH_OVERWRITTEN;
}

void overwritten_remap(struct overwritten *overwritten, uint64_t now)
{
	struct record_list *list = &overwritten->waiting;

	if (!list->count || list->records[list->count - 1].time_ns > now)
		return;
	for (struct record *mmap = list->records; mmap < list->records + list->count; mmap++) {
		mmap->time_ns = now;
		if (is_still_replaced(overwritten, mmap))
			overwritten->remap(overwritten->context, mmap);
	}
	record_list_clear(list);
}
