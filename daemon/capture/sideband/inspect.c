// SPDX-License-Identifier: MIT
#include "capture/sideband/inspect.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/backing/backing.h"
#include "decode/etm4/a64.h"
#include "capture/sideband/regions.h"

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGEMAP_FILE (1ULL << 61)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_PRESENT (1ULL << 63)

/* Private pages past this many count as patched, without being read. */
#define MAX_PAGES 4096
/* Patched words that are no further apart make one patch. */
#define JOIN_BYTES 256

static int open_proc(int32_t pid, const char *name)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/%s", pid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

struct inspection *inspection_new(struct addr_spaces *spaces, int32_t pid)
{
	CLEANUP(inspection_free) struct inspection *made = xcalloc(1, sizeof(*made));
	const struct process *process = addr_spaces_process(spaces, pid);

	*made = (struct inspection){ pid, now_ns(), .pages_left = MAX_PAGES };
	memcpy(made->comm, process->comm, COMM_SIZE);
	made->traced = __atomic_load_n(&process->used, __ATOMIC_RELAXED);
	made->regions = live_regions(spaces, pid, &made->nr_regions);
	for (size_t i = 0; i < made->nr_regions; i++)
		image_get(made->regions[i].mapping.image);
	made->maps = made->nr_regions ? open_proc(pid, "maps") : -1;
	made->pagemap = made->maps < 0 ? -1 : open_proc(pid, "pagemap");
	made->memory = made->pagemap < 0 ? -1 : open_proc(pid, "mem");
	return made->maps < 0 ? NULL : TAKE(made);
}

void inspection_free(struct inspection *inspection)
{
	if (!inspection)
		return;
	for (size_t i = 0; i < inspection->nr_regions; i++)
		image_put(inspection->regions[i].mapping.image);
	cleanup_close(&inspection->maps);
	cleanup_close(&inspection->pagemap);
	cleanup_close(&inspection->memory);
	free(inspection->regions);
	free(inspection->patches);
	free(inspection->unmapped);
	free(inspection);
}

static void add_patch(struct inspection *inspection, const struct region *region, uint64_t start,
		      uint64_t end)
{
	struct region *patch = inspection->patches + inspection->nr_patches;

	if (region_at(inspection->regions, inspection->nr_regions, start) != region)
		return;
	if (inspection->nr_patches && same_code(&patch[-1].mapping, &region->mapping) &&
	    start - patch[-1].mapping.end <= JOIN_BYTES) {
		patch[-1].mapping.end = end;
		return;
	}
	patch = APPEND(inspection->patches, inspection->nr_patches);
	*patch = *region;
	patch->mapping.offset += start - region->mapping.start;
	patch->mapping.start = start;
	patch->mapping.end = end;
}

/* A breakpoint is no patch: it changes nothing until it is hit, and the trace shows that. */
static void compare(struct inspection *inspection, const struct region *region, uint64_t address,
		    size_t len)
{
	uint32_t ours[IMAGE_PAGE / sizeof(uint32_t)], theirs[ARRAY_SIZE(ours)];
	const struct mapping *mapping = &region->mapping;

	if (!inspection->pages_left) {
		add_patch(inspection, region, address, address + len);
		return;
	}
	inspection->pages_left--;
	len = image_read(mapping->image, mapping->offset + (address - mapping->start), ours, len);
	if (file_read_at(inspection->memory, theirs, len, address) != (ssize_t)len)
		return;
	for (size_t i = 0; i < len / sizeof(*ours); i++, address += sizeof(*ours)) {
		if (theirs[i] != ours[i] && !a64_is_breakpoint(theirs[i]))
			add_patch(inspection, region, address, address + sizeof(*ours));
	}
}

static bool is_private(uint64_t entry)
{
	return entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) && !(entry & PAGEMAP_FILE);
}

static void check_range(struct inspection *inspection, const struct region *region, uint64_t start,
			uint64_t end)
{
	uint64_t entries[512], page_size = getpagesize(), first = 0, count = 0;

	for (uint64_t at = start, next; at < end; at = next) {
		uint64_t page = at / page_size;

		next = MIN(at - at % IMAGE_PAGE + IMAGE_PAGE, end);
		if (page - first >= count) {
			first = page;
			count = MIN(howmany(end, page_size) - page, ARRAY_SIZE(entries));
			if (file_read_at(inspection->pagemap, entries, count * sizeof(*entries),
					 page * sizeof(*entries)) !=
			    (ssize_t)(count * sizeof(*entries)))
				return;
		}
		if (is_private(entries[page - first]))
			compare(inspection, region, at, next - at);
	}
}

/* Nothing reports an unmapping, so only /proc/PID/maps says which regions are still there. */
static void check_line(struct inspection *inspection, const char *line, bool *found)
{
	const char *rights = strchrnul(line, ' ');
	struct record mmap = { 0 };
	uint64_t inode;

	if (strnlen(rights, 4) < 4 || rights[3] != 'x' ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64, &mmap.start,
		   &mmap.end, &mmap.offset, &inode) != 4 ||
	    !inode)
		return;
	for (size_t i = 0; i < inspection->nr_regions; i++) {
		const struct mapping *mapping = &inspection->regions[i].mapping;

		if (!maps_same_place(mapping, &mmap) || !image_backing(mapping->image))
			continue;
		found[i] = true;
		check_range(inspection, &inspection->regions[i], MAX(mapping->start, mmap.start),
			    MIN(mapping->end, mmap.end));
	}
}

static void list_unmapped(struct inspection *inspection, const bool *found)
{
	const struct region *regions = inspection->regions;

	for (size_t i = 0; i < inspection->nr_regions; i++) {
		bool mapped = found[i] || !image_backing(regions[i].mapping.image);

		for (size_t k = 0; !mapped && k < inspection->nr_regions; k++)
			mapped = found[k] && regions[k].mapping.image == regions[i].mapping.image;
		if (!mapped)
			*APPEND(inspection->unmapped,
				inspection->nr_unmapped) = image_id(regions[i].mapping.image);
	}
}

void inspection_run(struct inspection *inspection)
{
	CLEANUP(free) bool *found = xcalloc(inspection->nr_regions, sizeof(*found));
	CLEANUP(fclose) FILE *maps = fdopen(TAKE_FD(inspection->maps), "r");
	CLEANUP(free) char *line = NULL;
	size_t room = 0;
	char first;

	while (maps && getline(&line, &room, maps) > 0)
		check_line(inspection, line, found);
	/* The file is empty once the address space for which it was opened has gone. */
	inspection->finished = maps && pread(fileno(maps), &first, 1, 0) == 1;
	if (inspection->finished)
		list_unmapped(inspection, found);
}
