// SPDX-License-Identifier: MIT
/* The bounds of stripped functions, from the frame descriptions in .eh_frame. */
#include "symbols/internal.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/debug.h"

struct frames {
	const unsigned char *ident;
	Elf_Data *data;
	uint64_t address;
};

/* The size of a pointer in @encoding; 0 for the variable-length ones, which linkers do not use. */
static size_t encoded_size(const struct frames *frames, int encoding)
{
	switch (encoding & 7) {
	case DW_EH_PE_absptr:
		return frames->ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

/* How the descriptions that refer to the entry at @offset write addresses; -1 if unknown. */
static int address_encoding(const struct frames *frames, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	const Dwarf_CIE *cie = &entry.cie;
	Dwarf_Off next;
	size_t at = 0;

	if (dwarf_next_cfi(frames->ident, frames->data, true, offset, &next, &entry) ||
	    !dwarf_cfi_cie_p(&entry))
		return -1;
	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_absptr;
	for (const char *c = cie->augmentation + 1; *c && at < cie->augmentation_data_size; c++) {
		if (*c == 'R')
			return cie->augmentation_data[at];
		if (*c == 'P')
			at += 1 + encoded_size(frames, cie->augmentation_data[at]);
		else if (*c == 'L')
			at++;
	}
	return DW_EH_PE_absptr;
}

static uint64_t read_encoded(const uint8_t *bytes, size_t size, int encoding)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return size == 4 && (encoding & DW_EH_PE_signed) ? (uint64_t)(int32_t)value : value;
}

static bool find_frames(Elf *elf, struct frames *frames)
{
	Elf_Scn *section = elf_section_named(elf, ".eh_frame");
	GElf_Shdr header;

	frames->ident = (const unsigned char *)elf_getident(elf, NULL);
	if (!frames->ident || frames->ident[EI_DATA] != ELFDATA2LSB ||
	    !gelf_getshdr(section, &header))
		return false;
	frames->data = elf_section_data(section);
	frames->address = header.sh_addr;
	return frames->data;
}

void unwind_functions(Elf *elf, void (*found)(void *context, uint64_t start, uint64_t size),
		      void *context)
{
	Dwarf_Off cie = (Dwarf_Off)-1, next;
	struct frames frames;
	Dwarf_CFI_Entry entry;
	int encoding = -1;

	if (!find_frames(elf, &frames))
		return;
	for (Dwarf_Off at = 0; !dwarf_next_cfi(frames.ident, frames.data, true, at, &next, &entry);
	     at = next) {
		const Dwarf_FDE *fde = &entry.fde;
		uint64_t start;
		size_t size;

		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (fde->CIE_pointer != cie) {
			cie = fde->CIE_pointer;
			encoding = address_encoding(&frames, cie);
		}
		size = encoding < 0 ? 0 : encoded_size(&frames, encoding);
		if (!size || (size_t)(fde->end - fde->start) < 2 * size)
			continue;
		start = read_encoded(fde->start, size, encoding);
		if ((encoding & 0x70) == DW_EH_PE_pcrel)
			start += frames.address +
				 (fde->start - (const uint8_t *)frames.data->d_buf);
		found(context, start, read_encoded(fde->start + size, size, encoding));
	}
}

/* Linkers give .eh_frame_hdr two words for each. */
size_t unwind_count(Elf *elf)
{
	GElf_Shdr header;

	if (!gelf_getshdr(elf_section_named(elf, ".eh_frame_hdr"), &header))
		return 0;
	return header.sh_size / (2 * sizeof(uint32_t));
}
