// SPDX-License-Identifier: MIT
#include "capture/sideband/inspect.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/backing/backing.h"
#include "capture/sideband/regions.h"

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGEMAP_FILE (1ULL << 61)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_PRESENT (1ULL << 63)

/* Private pages past this many are not read. */
#define MAX_PAGES 1024

static int open_proc(int32_t pid, const char *name)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/%s", pid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

struct inspection *inspection_new(struct addr_spaces *spaces, int32_t pid)
{
	CLEANUP(inspection_free) struct inspection *made = xcalloc(1, sizeof(*made));

	*made = (struct inspection){ pid, now_ns(), .pages_left = MAX_PAGES };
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
	for (size_t i = 0; i < inspection->nr_unknown; i++)
		image_put(inspection->unknown[i].mapping.image);
	for (size_t i = 0; i < inspection->nr_findings; i++)
		free(inspection->findings[i].bytes);
	ranges_clear(&inspection->explained);
	cleanup_close(&inspection->maps);
	cleanup_close(&inspection->pagemap);
	cleanup_close(&inspection->memory);
	free(inspection->regions);
	free(inspection->unknown);
	free(inspection->findings);
	free(inspection->unmapped);
	free(inspection);
}

/* Takes the bytes.  Neighbours without any are joined. */
static void add_finding(struct inspection *inspection, const struct finding *found)
{
	struct finding *last = inspection->nr_findings ?
				       &inspection->findings[inspection->nr_findings - 1] :
				       NULL;

	if (last && !last->bytes && !found->bytes && last->is_private == found->is_private &&
	    last->was_writable == found->was_writable && last->file.end == found->file.start &&
	    same_code(&last->file, &found->file))
		last->file.end = found->file.end;
	else
		*APPEND(inspection->findings, inspection->nr_findings) = *found;
}

/* @unknown is the code that was writable, or NULL for whatever file is there. */
static void check_page(struct inspection *inspection, const struct mapping *unknown,
		       uint64_t address, bool is_private)
{
	const struct region *top =
		unknown ? NULL : region_at(inspection->regions, inspection->nr_regions, address);
	struct finding found = { .was_writable = unknown, .is_private = is_private };
	CLEANUP(free) uint8_t *bytes = NULL;

	if (!unknown && !(top && image_backing(image_original(top->mapping.image))))
		return;
	found.file = mapping_part(unknown ?: &top->mapping, address, UINT64_MAX);
	found.file.end = address + IMAGE_PAGE;
	found.file.image = image_original(found.file.image);
	if (is_private && inspection->pages_left) {
		inspection->pages_left--;
		bytes = xrealloc(NULL, 1, IMAGE_PAGE);
		if (file_read_at(inspection->memory, bytes, IMAGE_PAGE, address) == IMAGE_PAGE)
			found.bytes = TAKE(bytes);
	}
	add_finding(inspection, &found);
}

static bool is_private(uint64_t entry)
{
	return entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) && !(entry & PAGEMAP_FILE);
}

static void check_range(struct inspection *inspection, const struct mapping *unknown,
			uint64_t start, uint64_t end)
{
	uint64_t entries[512], page_size = getpagesize(), first = 0, count = 0;

	for (uint64_t at = roundup(start, IMAGE_PAGE); at + IMAGE_PAGE <= end; at += IMAGE_PAGE) {
		uint64_t page = at / page_size;

		if (page - first >= count) {
			first = page;
			count = MIN(howmany(end, page_size) - page, ARRAY_SIZE(entries));
			if (file_read_at(inspection->pagemap, entries, count * sizeof(*entries),
					 page * sizeof(*entries)) !=
			    (ssize_t)(count * sizeof(*entries)))
				return;
		}
		if (unknown || is_private(entries[page - first]))
			check_page(inspection, unknown, at, is_private(entries[page - first]));
	}
}

/* Nothing reports an unmapping, so only /proc/PID/maps says which regions are still there. */
static void check_line(struct inspection *inspection, const char *line, bool *found)
{
	const char *rights = strchrnul(line, ' ');
	struct record mmap = { 0 };
	bool has_file = false;
	uint64_t inode;

	if (strnlen(rights, 4) < 4 || rights[3] != 'x' ||
	    sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64, &mmap.start,
		   &mmap.end, &mmap.offset, &inode) != 4 ||
	    !inode)
		return;
	for (size_t i = 0; i < inspection->nr_regions; i++) {
		const struct mapping *mapping = &inspection->regions[i].mapping;

		if (maps_same_place(mapping, &mmap) &&
		    image_backing(image_original(mapping->image)))
			has_file = found[i] = true;
	}
	if (rights[2] == 'w')
		return;
	if (has_file && inspection->seeks_private)
		check_range(inspection, NULL, mmap.start, mmap.end);
	for (size_t i = 0; i < inspection->nr_unknown; i++) {
		const struct mapping *mapping = &inspection->unknown[i].mapping;

		if (maps_same_place(mapping, &mmap) && !image_why_absent(mapping->image))
			check_range(inspection, mapping, MAX(mapping->start, mmap.start),
				    MIN(mapping->end, mmap.end));
	}
}

static void list_unmapped(struct inspection *inspection, const bool *found)
{
	const struct region *regions = inspection->regions;

	for (size_t i = 0; i < inspection->nr_regions; i++) {
		const struct image *file = image_original(regions[i].mapping.image);
		bool mapped = found[i] || !image_backing(file);

		for (size_t k = 0; !mapped && k < inspection->nr_regions; k++)
			mapped = found[k] && image_original(regions[k].mapping.image) == file;
		if (!mapped)
			*APPEND(inspection->unmapped, inspection->nr_unmapped) = image_id(file);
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
