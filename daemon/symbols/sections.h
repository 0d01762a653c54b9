/* SPDX-License-Identifier: MIT */
/* The names of ELF sections. */
#ifndef CSMON_SYMBOLS_SECTIONS_H
#define CSMON_SYMBOLS_SECTIONS_H

#include <string.h>

#include "symbols/internal.h"

/* "" if it has none. */
static inline const char *section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names) || !elf_section_data(elf_getscn(elf, names)))
		return "";
	return elf_strptr(elf, names, header->sh_name) ?: "";
}

/* "info" for .debug_info and for .zdebug_info; NULL if it is not DWARF. */
static inline const char *section_dwarf_name(const char *name)
{
	if (!strncmp(name, ".debug_", strlen(".debug_")))
		return name + strlen(".debug_");
	return strncmp(name, ".zdebug_", strlen(".zdebug_")) ? NULL : name + strlen(".zdebug_");
}

#endif
