/* SPDX-License-Identifier: MIT */
/* What a living process has mapped now.  Only for the thread that applies the records. */
#ifndef CSMON_CAPTURE_SIDEBAND_REGIONS_H
#define CSMON_CAPTURE_SIDEBAND_REGIONS_H

#include "process/process.h"

/* Those that have not ended, oldest first, for the caller to free.  The images are lent. */
static inline struct region *live_regions(struct addr_spaces *spaces, int32_t pid, size_t *count)
{
	const struct process *process = addr_spaces_process(spaces, pid);
	size_t total = 0;
	struct region *regions = process ? process_regions(process, &total) : NULL;

	*count = 0;
	for (size_t i = 0; i < total; i++) {
		if (regions[i].life.until_ns == TIME_NEVER)
			regions[(*count)++] = regions[i];
	}
	return regions;
}

/* The one of them that counts at @address, or NULL. */
static inline const struct region *region_at(const struct region *regions, size_t count,
					     uint64_t address)
{
	while (count--) {
		if (address >= regions[count].mapping.start && address < regions[count].mapping.end)
			return &regions[count];
	}
	return NULL;
}

/* Whether they overlap, with the same offsets at the same addresses. */
static inline bool maps_same_place(const struct mapping *mapping, const struct record *mmap)
{
	return mapping->start < mmap->end && mmap->start < mapping->end &&
	       mapping->start - mapping->offset == mmap->start - mmap->offset;
}

/* The part of @mapping between these addresses, with the stand-in for its image, which is lent. */
static inline struct mapping stand_in_for(const struct mapping *mapping, uint64_t start,
					  uint64_t end, enum patch_kind kind)
{
	start = MAX(start, mapping->start);
	return (struct mapping){ start, MIN(end, mapping->end),
				 mapping->offset + (start - mapping->start),
				 image_stand_in(mapping->image, kind) };
}

#endif
