// SPDX-License-Identifier: MIT
/* Chooses the sections that libdw gets to see, and opens it on them. */
#include "symbols/dwarf/index.h"

#include <string.h>

#include "symbols/debug.h"
#include "symbols/internal.h"

struct sections {
	Elf_Scn *line;
	bool links_to_shared, too_large;
	uint64_t code_start;
};

/* "info" for .debug_info or .zdebug_info; NULL for a section that is not DWARF's. */
static const char *dwarf_section(const char *name)
{
	if (!strncmp(name, ".debug_", strlen(".debug_")))
		return name + strlen(".debug_");
	return strncmp(name, ".zdebug_", strlen(".zdebug_")) ? NULL : name + strlen(".zdebug_");
}

static bool is_needed(const char *kind)
{
	static const char *const needed[] = { "info", "abbrev",	  "line",
					      "str",  "line_str", "str_offsets",
					      "addr", "ranges",	  "rnglists" };

	for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
		if (!strcmp(kind, needed[i]))
			return true;
	}
	return false;
}

/* Once it is uncompressed.  A .zdebug section begins with "ZLIB" and its size, big-endian. */
static uint64_t full_size(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
	Elf_Data *data;
	GElf_Chdr compressed;
	uint64_t size;

	if (header->sh_size > MAX_DWARF_SECTION)
		return header->sh_size;
	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &compressed) ? compressed.ch_size : 0;
	data = name[1] == 'z' ? elf_getdata(section, NULL) : NULL;
	if (!data || !data->d_buf || data->d_size < strlen("ZLIB") + sizeof(size))
		return header->sh_size;
	memcpy(&size, (const char *)data->d_buf + strlen("ZLIB"), sizeof(size));
	return be64toh(size);
}

/*
 * libdw would uncompress every section, though the largest are of no use here, and would open any
 * path that .gnu_debugaltlink names.  So those lose their names, in memory.
 */
static void choose_section(Elf_Scn *section, GElf_Shdr *header, const char *name,
			   struct sections *found)
{
	const char *kind = dwarf_section(name);
	bool is_link = !strcmp(name, ".gnu_debugaltlink");

	if (header->sh_flags & SHF_EXECINSTR && header->sh_size)
		found->code_start = MIN(found->code_start, header->sh_addr);
	found->links_to_shared |= is_link;
	if (kind && is_needed(kind) && header->sh_type != SHT_NOBITS) {
		found->too_large |= full_size(section, header, name) > MAX_DWARF_SECTION;
		if (!strcmp(kind, "line"))
			found->line = section;
	} else if (kind || is_link) {
		header->sh_name = 0;
		gelf_update_shdr(section, header);
	}
}

static struct sections choose_sections(Elf *elf)
{
	struct sections found = { .code_start = UINT64_MAX };
	size_t names;

	if (elf_getshdrstrndx(elf, &names) || !elf_section_data(elf_getscn(elf, names)))
		return found;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header) ?
					   elf_strptr(elf, names, header.sh_name) :
					   NULL;

		if (name)
			choose_section(section, &header, name, &found);
	}
	return found;
}

static struct sections open_file(struct line_index *index, struct image *image,
				 struct dwarf_file *file)
{
	struct sections found = { 0 };

	file->elf = image_elf(image);
	if (file->elf)
		found = choose_sections(file->elf);
	if (found.too_large)
		index_problem(index, "a section of it passes the limit of 2 GiB");
	else if (file->elf)
		file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return found;
}

static void close_file(struct dwarf_file *file)
{
	dwarf_end(TAKE(file->dwarf));
	elf_end(TAKE(file->elf));
}

static void open_shared(struct line_index *index, struct image *holder)
{
	struct image *shared = image_shared_debug(holder);

	if (shared)
		open_file(index, shared, &index->shared);
	if (index->shared.dwarf)
		dwarf_setalt(index->own.dwarf, index->shared.dwarf);
	else
		index_problem(index, "the dwz file that it shares with others is missing");
}

void index_open(struct line_index *index)
{
	struct image *holder = image_own_debug(index->image) ?: index->image;
	struct sections found = open_file(index, holder, &index->own);

	/* A debug file may hold only symbols. */
	if (!index->own.dwarf && holder != index->image) {
		close_file(&index->own);
		holder = index->image;
		found = open_file(index, holder, &index->own);
	}
	if (!index->own.dwarf) {
		close_file(&index->own);
		return;
	}
	index->code_start = found.code_start == UINT64_MAX ? 0 : found.code_start;
	index->own.lines = found.line ? elf_getdata(found.line, NULL) : NULL;
	if (found.links_to_shared)
		open_shared(index, holder);
}

void index_close(struct line_index *index)
{
	close_file(&index->own);
	close_file(&index->shared);
}
