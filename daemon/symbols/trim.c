// SPDX-License-Identifier: MIT
#include "symbols/trim.h"

#include <string.h>

#include "symbols/debug.h"
#include "symbols/internal.h"
#include "symbols/sections.h"

#define MAX_SEGMENTS 256
#define ALWAYS 8

static bool is_one_of(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!strcmp(name, names[i]))
			return true;
	}
	return false;
}

static unsigned int purpose(const GElf_Shdr *header, const char *name)
{
	static const char *const links[] = { ".gnu_debuglink", ".gnu_debugaltlink" };
	static const char *const names[] = { ".eh_frame", ".gnu_debugdata", ".got", ".got.plt" };
	static const char *const lines[] = { "info", "abbrev", "line",	   "str",	 "line_str",
					     "addr", "ranges", "rnglists", "str_offsets" };

	if (header->sh_flags & SHF_EXECINSTR)
		return NEED_CODE;
	switch (header->sh_type) {
	case SHT_NOTE:
	case SHT_DYNAMIC:
		return ALWAYS;
	case SHT_SYMTAB:
	case SHT_DYNSYM:
	case SHT_STRTAB:
	case SHT_GNU_versym:
	case SHT_GNU_verdef:
	case SHT_GNU_verneed:
		return NEED_NAMES;
	case SHT_REL:
	case SHT_RELA:
		return header->sh_flags & SHF_ALLOC ? NEED_NAMES : 0;
	default:
		break;
	}
	if (is_one_of(name, links, ARRAY_SIZE(links)))
		return ALWAYS;
	if (is_one_of(name, names, ARRAY_SIZE(names)))
		return NEED_NAMES;
	return is_one_of(section_dwarf_name(name) ?: "", lines, ARRAY_SIZE(lines)) ? NEED_LINES : 0;
}

static void add(struct image *image, struct ranges *ranges, uint64_t offset, uint64_t size)
{
	if (offset < image_size(image))
		ranges_add(ranges, offset, offset + MIN(size, image_size(image) - offset));
}

static bool is_needed(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, unsigned int what)
{
	size_t names;

	return (!elf_getshdrstrndx(elf, &names) && elf_ndxscn(section) == names) ||
	       (purpose(header, section_name(elf, header)) & (what | ALWAYS));
}

/* Returns whether any section is executable. */
static bool add_sections(struct image *image, Elf *elf, unsigned int what, struct ranges *ranges)
{
	bool has_code = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		has_code |= !!(header.sh_flags & SHF_EXECINSTR);
		if (header.sh_type != SHT_NOBITS && is_needed(elf, section, &header, what))
			add(image, ranges, header.sh_offset, header.sh_size);
	}
	return has_code;
}

static void add_elf(struct image *image, Elf *elf, const GElf_Ehdr *header, unsigned int what,
		    struct ranges *ranges)
{
	bool by_segments = !add_sections(image, elf, what, ranges) && (what & NEED_CODE);
	GElf_Phdr p;

	add(image, ranges, 0, sizeof(Elf64_Ehdr));
	add(image, ranges, header->e_phoff,
	    gelf_fsize(elf, ELF_T_PHDR, header->e_phnum, EV_CURRENT));
	add(image, ranges, header->e_shoff,
	    gelf_fsize(elf, ELF_T_SHDR, header->e_shnum, EV_CURRENT));
	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &p); i++) {
		if (p.p_type == PT_NOTE || (by_segments && p.p_type == PT_LOAD && p.p_flags & PF_X))
			add(image, ranges, p.p_offset, p.p_filesz);
	}
}

void image_needed_ranges(struct image *image, unsigned int what, struct ranges *ranges)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	GElf_Ehdr header;

	if (elf && gelf_getehdr(elf, &header))
		add_elf(image, elf, &header, what, ranges);
	else if (what & NEED_CODE)
		add(image, ranges, 0, image_size(image));
	ranges_merge(ranges, 0);
}

uint64_t image_trim_section_headers(struct image *image, unsigned int what, struct buffer *headers)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	size_t size = elf ? gelf_fsize(elf, ELF_T_SHDR, 1, EV_CURRENT) : 0;
	GElf_Shdr header;
	GElf_Ehdr file;
	uint32_t nobits;

	if (!elf || !gelf_getehdr(elf, &file) || file.e_shoff >= image_size(image))
		return 0;
	nobits = file.e_ident[EI_DATA] == ELFDATA2MSB ? htobe32(SHT_NOBITS) : htole32(SHT_NOBITS);
	buffer_extend(headers, file.e_shnum * size);
	headers->len = image_read(image, file.e_shoff, headers->bytes, headers->len);
	for (size_t i = 1; i < headers->len / size; i++) {
		Elf_Scn *section = elf_getscn(elf, i);

		/* The type has the same place in both classes. */
		if (gelf_getshdr(section, &header) && !is_needed(elf, section, &header, what))
			memcpy(headers->bytes + i * size + offsetof(Elf64_Shdr, sh_type), &nobits,
			       sizeof(nobits));
	}
	return file.e_shoff;
}

struct byte_range image_largest_code(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	struct byte_range largest = { 0 };
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
		    header.sh_flags & SHF_EXECINSTR &&
		    header.sh_size <= UINT64_MAX - header.sh_offset &&
		    header.sh_size > largest.end - largest.start)
			largest = (struct byte_range){ header.sh_offset,
						       header.sh_offset + header.sh_size };
	}
	return largest;
}

bool image_has_section(struct image *image, const char *name)
{
	CLEANUP(elf_end) Elf *elf = image ? image_elf(image) : NULL;

	return elf_section_named(elf, name);
}
