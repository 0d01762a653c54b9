/* SPDX-License-Identifier: MIT */
/* What processes have mapped, and corrections to that.  Only for the thread that applies the records. */
#ifndef CSMON_CAPTURE_SIDEBAND_REGIONS_H
#define CSMON_CAPTURE_SIDEBAND_REGIONS_H

#include "trace/quality.h"
#include "process/process.h"

/* Corrections that come after the fact, when a live decoder may have used the wrong code. */
struct revision {
	struct addr_spaces *spaces;
	struct quality quality; /* says whose code that was */
	bool misled; /* for the owner to clear */
};

struct part_query {
	uint64_t start, end;
	uint64_t
		since_ns; /* the regions that had not ended before this; TIME_NEVER for the living */
	bool (*wanted)(void *context, const struct image *image); /* NULL for all */
	void *context;
};

/*
 * Those parts of the regions of @process, which may be NULL, that no later region hid to their end.
 * The caller frees them, and the images are lent.
 */
struct region *visible_parts(const struct process *process, const struct part_query *query,
			     size_t *count);
/* The latest with that number, living or not; or NULL. */
const struct process *find_process(struct addr_spaces *spaces, int32_t pid);
/* As addr_spaces_map(), or if @life has an end, as addr_spaces_map_during(). */
void map_for(struct addr_spaces *spaces, int32_t pid, struct lifetime life,
	     const struct mapping *mapping);
/* The same, with a warning if any trace of the process has been decoded. */
void revise(struct revision *revision, int32_t pid, struct lifetime life,
	    const struct mapping *stand_in);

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

static inline struct mapping mapping_part(const struct mapping *mapping, uint64_t start,
					  uint64_t end)
{
	start = MAX(start, mapping->start);
	return (struct mapping){ start, MIN(end, mapping->end),
				 mapping->offset + (start - mapping->start), mapping->image };
}

/* The part of @mapping between these addresses, with the stand-in for its file, which is lent. */
static inline struct mapping stand_in_for(const struct mapping *mapping, uint64_t start,
					  uint64_t end, enum patch_kind kind)
{
	struct mapping part = mapping_part(mapping, start, end);

	part.image = image_stand_in(image_original(part.image), kind);
	return part;
}

#endif
