// SPDX-License-Identifier: MIT
/* From the side-band: where each exec's program begins, and whether it overlaps the one before. */
#include "storage/perf/execs.h"

#include <string.h>
#include <uthash.h>

#include "symbols/internal.h"

/* Past so many comparisons for one mapping, it is taken to overlap. */
#define MAX_COMPARISONS 4096
#define MAX_SEGMENTS 256

/* The mappings that a process has made since a fork or an exec. */
struct process_maps {
	struct program program; /* with no ->time_ns unless it began at an exec */
	struct mapping *mappings; /* their images are lent */
	size_t count;
	const struct process_maps *inherited, *replaced;
	struct process_maps *older; /* in the list of all */
	UT_hash_handle hh;
};

struct programs {
	struct process_maps *newest, *by_pid;
};

struct programs *programs_new(void)
{
	return xcalloc(1, sizeof(struct programs));
}

void programs_free(struct programs *programs)
{
	if (!programs)
		return;
	HASH_CLEAR(hh, programs->by_pid);
	for (struct process_maps *maps = programs->newest, *older; maps; maps = older) {
		older = maps->older;
		free(maps->mappings);
		free(maps);
	}
	free(programs);
}

static struct process_maps *find(const struct programs *programs, int32_t pid)
{
	struct process_maps *maps;

	HASH_FIND_INT(programs->by_pid, &pid, maps);
	return maps;
}

static struct process_maps *begin(struct programs *programs, int32_t pid)
{
	struct process_maps *maps = xcalloc(1, sizeof(*maps)), *old;

	maps->program.pid = pid;
	maps->older = programs->newest;
	programs->newest = maps;
	HASH_REPLACE_INT(programs->by_pid, program.pid, maps, old);
	return maps;
}

static bool overlaps(const struct process_maps *maps, const struct mapping *mapping)
{
	size_t comparisons = 0;

	for (; maps; maps = maps->inherited) {
		comparisons += maps->count + 1;
		if (comparisons > MAX_COMPARISONS)
			return true;
		for (const struct mapping *m = maps->mappings; m < maps->mappings + maps->count;
		     m++) {
			if (m->start < mapping->end && mapping->start < m->end)
				return true;
		}
	}
	return false;
}

void programs_add(struct programs *programs, const struct record *record,
		  const struct mapping *mapping)
{
	struct process_maps *maps = find(programs, record->pid), *made;

	if (record->kind == RECORD_FORK && record->pid != record->parent_pid) {
		made = begin(programs, record->pid);
		made->inherited = find(programs, record->parent_pid);
	} else if (record->kind == RECORD_EXEC) {
		made = begin(programs, record->pid);
		made->replaced = maps;
		made->program.time_ns = record->time_ns;
		memcpy(made->program.comm, record->comm, COMM_SIZE);
	} else if (mapping) {
		maps = maps ?: begin(programs, record->pid);
		maps->program.collides = maps->program.collides ||
					 overlaps(maps->replaced, mapping);
		*APPEND(maps->mappings, maps->count) = *mapping;
	}
}

/* A file that is not at hand is taken to have one, as most do. */
static bool has_loader(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	GElf_Phdr segment;

	for (int i = 0; elf && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_INTERP)
			return true;
	}
	return !elf;
}

/* The kernel maps the program first, and then its loader. */
static uint64_t entry_of(const struct process_maps *maps)
{
	const struct mapping *m = maps->mappings, *end = m + maps->count;
	struct image *first = m < end ? m->image : NULL;
	uint64_t offset;

	if (first && has_loader(first)) {
		while (m < end && m->image == first)
			m++;
		first = m < end ? m->image : NULL;
	}
	offset = first ? image_entry_offset(first) : UINT64_MAX;
	if (offset == UINT64_MAX)
		return 0;
	for (; m < end && m->image == first; m++) {
		if (offset - m->offset < m->end - m->start)
			return m->start + offset - m->offset;
	}
	return 0;
}

struct program *programs_list(struct programs *programs, size_t *count)
{
	struct program *list;
	bool any = false;
	size_t left;

	*count = 0;
	for (const struct process_maps *maps = programs->newest; maps; maps = maps->older) {
		any |= maps->program.collides;
		*count += !!maps->program.time_ns;
	}
	if (!any)
		return NULL;
	list = xcalloc(*count + 1, sizeof(*list));
	left = *count;
	for (struct process_maps *maps = programs->newest; maps; maps = maps->older) {
		if (!maps->program.time_ns)
			continue;
		maps->program.entry = entry_of(maps);
		list[--left] = maps->program;
	}
	return list;
}
