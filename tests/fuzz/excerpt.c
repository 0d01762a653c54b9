// SPDX-License-Identifier: MIT
/*
 * DWARF as the service reads it for an excerpt.  The input is the sections, in the order of
 * section_names[], with MARK between them.  Its last byte says which are compressed.
 */
#include <elf.h>
#include <zlib.h>

#include "symbols/excerpt/excerpt.h"
#include "symbols/excerpt/section.h"

#define MARK "@@@@"
#define CODE_SIZE (64 * KIB)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	Elf64_Shdr sections[SECTION_KINDS + 2];
};

static void add_compressed(struct buffer *file, const uint8_t *bytes, size_t len)
{
	uLongf room = compressBound(len), used = room;

	buffer_add(file, &(Elf64_Chdr){ ELFCOMPRESS_ZLIB, .ch_size = len }, sizeof(Elf64_Chdr));
	compress2(buffer_extend(file, room), &used, bytes, len, Z_NO_COMPRESSION);
	file->len -= room - used;
}

static void make_file(struct buffer *file, const uint8_t *data, const uint8_t *end, uint8_t packed)
{
	CLEANUP(buffer_clear) struct buffer names = { 0 };
	struct headers h = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  EM_AARCH64,
		  EV_CURRENT,
		  .e_phoff = offsetof(struct headers, segment),
		  .e_shoff = offsetof(struct headers, sections),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 1,
		  .e_shentsize = sizeof(Elf64_Shdr),
		  .e_shnum = SECTION_KINDS + 2,
		  .e_shstrndx = SECTION_KINDS + 1 },
		{ PT_LOAD, PF_X, .p_filesz = CODE_SIZE },
	};

	buffer_extend(file, sizeof(h));
	buffer_add_number(&names, 0, 1);
	for (size_t i = 0; i < SECTION_KINDS; i++) {
		const uint8_t *mark = memmem(data, end - data, MARK, strlen(MARK));
		Elf64_Shdr *section = &h.sections[i + 1];

		*section = (Elf64_Shdr){ names.len, SHT_PROGBITS,
					 packed >> i & 1 ? SHF_COMPRESSED : 0,
					 .sh_offset = file->len };
		if (section->sh_flags)
			add_compressed(file, data, (mark ?: end) - data);
		else
			buffer_add(file, data, (mark ?: end) - data);
		section->sh_size = file->len - section->sh_offset;
		buffer_add(&names, ".debug_", strlen(".debug_"));
		buffer_add(&names, section_names[i], strlen(section_names[i]) + 1);
		data = mark ? mark + strlen(MARK) : end;
	}
	h.sections[SECTION_KINDS + 1] = (Elf64_Shdr){ 0, SHT_STRTAB, .sh_offset = file->len,
						      .sh_size = names.len };
	buffer_add(file, names.bytes, names.len);
	memcpy(file->bytes, &h, sizeof(h));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(buffer_clear) struct buffer file = { 0 };
	CLEANUP(buffer_clear) struct buffer first = { 0 };
	CLEANUP(buffer_clear) struct buffer second = { 0 };
	CLEANUP(ranges_clear) struct ranges code = { 0 };
	CLEANUP(image_put) struct image *image = NULL;

	if (!size)
		return 0;
	make_file(&file, data, data + size - 1, data[size - 1]);
	image = image_from_memory(file.bytes, file.len, "fuzz");
	ranges_add(&code, 0, CODE_SIZE / 16);
	ranges_add(&code, CODE_SIZE / 8, CODE_SIZE);
	excerpt_dwarf(image, &code, &first);

	/* What it writes is DWARF too, as in a snapshot of a replay. */
	image_set_debug(image, image_from_memory(first.bytes, first.len, "excerpt"));
	excerpt_dwarf(image, &code, &second);
	return 0;
}
