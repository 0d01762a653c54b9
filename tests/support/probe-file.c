// SPDX-License-Identifier: MIT
#include "support/probe-file.h"

#include <elf.h>

void probe_note_add(struct buffer *notes, uint64_t offset, uint64_t semaphore, const char *provider,
		    const char *name)
{
	static const char arguments[] = "-4@x0";
	size_t len = 3 * sizeof(uint64_t) + strlen(provider) + strlen(name) + 2 + sizeof(arguments);

	buffer_add(notes, &(Elf64_Nhdr){ sizeof("stapsdt"), len, 3 }, sizeof(Elf64_Nhdr));
	buffer_add(notes, "stapsdt", sizeof("stapsdt"));
	buffer_add_number(notes, PROBE_FILE_ADDRESS + offset, 8);
	buffer_add_number(notes, PROBE_FILE_ADDRESS + PROBE_FILE_BASE, 8);
	buffer_add_number(notes, semaphore, 8);
	buffer_add(notes, provider, strlen(provider) + 1);
	buffer_add(notes, name, strlen(name) + 1);
	buffer_add(notes, arguments, sizeof(arguments));
	buffer_add_number(notes, 0, -len % 4);
}

struct image *probe_file(const void *notes, size_t len, uint64_t address)
{
	static const char names[] = "\0.stapsdt.base\0.note.stapsdt";
	CLEANUP(buffer_clear) struct buffer file = { 0 };
	struct headers {
		Elf64_Ehdr file;
		Elf64_Phdr segment;
		Elf64_Shdr sections[4];
		char names[roundup(sizeof(names), 8)];
	} h = {
		{ { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  EM_AARCH64,
		  EV_CURRENT,
		  .e_phoff = offsetof(struct headers, segment),
		  .e_shoff = offsetof(struct headers, sections),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 1,
		  .e_shentsize = sizeof(Elf64_Shdr),
		  .e_shnum = notes ? 4 : 3,
		  .e_shstrndx = 1 },
		{ PT_LOAD, PF_X, .p_vaddr = address, .p_filesz = PROBE_FILE_CODE },
		{ { 0 },
		  { 0, SHT_STRTAB, .sh_offset = offsetof(struct headers, names),
		    .sh_size = sizeof(names) },
		  { 1, SHT_NOBITS, SHF_ALLOC, address + PROBE_FILE_BASE, .sh_size = 1 },
		  { 1 + sizeof(".stapsdt.base"), SHT_NOTE, .sh_offset = sizeof(h), .sh_size = len,
		    .sh_addralign = 4 } },
	};

	memcpy(h.names, names, sizeof(names));
	buffer_add(&file, &h, sizeof(h));
	if (notes)
		buffer_add(&file, notes, len);
	return image_from_memory(file.bytes, file.len, "/bin/probed");
}
