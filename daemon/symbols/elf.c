// SPDX-License-Identifier: MIT
/* What an ELF file's headers say: its build ID, and where the linker put each byte. */
#include "symbols/internal.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>

#include "util/limits.h"
#include "symbols/debug.h"

#define MAX_HEADERS 65536

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/*
 * libelf allocates for every section that the header announces, and takes their number from a
 * 64-bit field elsewhere when e_shnum is 0.  No linked program needs that.
 */
static bool header_is_plain(const struct image *image)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} h;

	if (image_read((struct image *)image, 0, &h, sizeof(h)) != sizeof(h))
		return false;
	if (h.wide.e_ident[EI_CLASS] == ELFCLASS64)
		return h.wide.e_shnum || !h.wide.e_shoff;
	return h.narrow.e_shnum || !h.narrow.e_shoff;
}

Elf *image_elf(const struct image *image)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CLEANUP(elf_end) Elf *elf = NULL;

	if (!image->is_file || !header_is_plain(image))
		return NULL;
	pthread_once(&once, start_libelf);
	elf = elf_begin(image->backing ? backing_fd((struct image *)image) : image->fd, ELF_C_READ,
			NULL);
	return elf && elf_kind(elf) == ELF_K_ELF ? TAKE(elf) : NULL;
}

Elf_Data *elf_section_data(Elf_Scn *section)
{
	GElf_Shdr header;
	Elf_Data *data;

	if (!section || !gelf_getshdr(section, &header) || header.sh_size > LIMIT_ELF_SECTION)
		return NULL;
	data = elf_getdata(section, NULL);
	return data && data->d_buf && data->d_size ? data : NULL;
}

static bool notes_are_small(Elf *elf)
{
	uint64_t total = 0;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			total += MIN(header.sh_size, LIMIT_ELF_SECTION);
	}
	return total < LIMIT_ELF_SECTION;
}

static void load_headers(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	const void *id = NULL;
	uint64_t notes = 0;
	GElf_Ehdr header;
	size_t count;
	ssize_t len;

	if (!elf || !gelf_getehdr(elf, &header) || elf_getphdrnum(elf, &count) ||
	    count > MAX_HEADERS)
		return;
	image->entry = header.e_entry & ~(uint64_t)1; /* the Thumb bit */
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr p;

		if (!gelf_getphdr(elf, i, &p))
			return;
		if (p.p_type == PT_NOTE)
			notes += MIN(p.p_filesz, LIMIT_ELF_SECTION);
		if (p.p_type == PT_LOAD && image->nr_segments < 256)
			*APPEND(image->segments, image->nr_segments) = (struct segment){
				p.p_vaddr, p.p_offset, p.p_filesz, p.p_flags & PF_X
			};
	}
	if (notes >= LIMIT_ELF_SECTION || !notes_are_small(elf))
		return;
	len = dwelf_elf_gnu_build_id(elf, &id);
	for (ssize_t i = 0; i < MIN(len, BUILD_ID_TEXT_SIZE / 2); i++)
		sprintf(image->build_id + 2 * i, "%02x", ((const uint8_t *)id)[i]);
}

const char *image_build_id(struct image *image)
{
	image_once(image, &image->has_headers, load_headers);
	return image->build_id;
}

bool image_link_address(struct image *image, uint64_t offset, uint64_t *address)
{
	image_once(image, &image->has_headers, load_headers);
	for (size_t i = 0; i < image->nr_segments; i++) {
		const struct segment *s = &image->segments[i];

		if (offset - s->offset < s->size) {
			*address = offset - s->offset + s->address;
			return true;
		}
	}
	return false;
}

bool image_file_offset(struct image *image, uint64_t address, uint64_t *offset)
{
	image_once(image, &image->has_headers, load_headers);
	for (size_t i = 0; i < image->nr_segments; i++) {
		const struct segment *s = &image->segments[i];

		if (address - s->address < s->size) {
			*offset = address - s->address + s->offset;
			return true;
		}
	}
	return false;
}

uint64_t image_link_base(struct image *image)
{
	image_once(image, &image->has_headers, load_headers);
	/* ELF orders loadable segments by address. */
	return image->nr_segments ? image->segments[0].address : 0;
}

static uint64_t offset_if_any(struct image *image, uint64_t address)
{
	uint64_t offset;

	return address && image_file_offset(image, address, &offset) ? offset : UINT64_MAX;
}

uint64_t image_entry_offset(struct image *image)
{
	image_once(image, &image->has_headers, load_headers);
	return offset_if_any(image, image->entry);
}

uint64_t image_init_offset(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	GElf_Shdr header;

	if (!gelf_getshdr(elf_section_named(elf, ".init"), &header))
		return UINT64_MAX;
	return offset_if_any(image, header.sh_addr);
}

uint64_t image_code_size(struct image *image, uint64_t offset, uint64_t size)
{
	uint64_t end = 0;

	image_once(image, &image->has_headers, load_headers);
	for (size_t i = 0; i < image->nr_segments; i++) {
		const struct segment *s = &image->segments[i];

		if (s->executable && s->offset < offset + size)
			end = MAX(end, s->offset + s->size);
	}
	return end > offset ? MIN(size, roundup(end - offset, IMAGE_PAGE)) : size;
}

uint64_t image_code_base(struct image *image)
{
	image_once(image, &image->has_headers, load_headers);
	for (size_t i = 0; i < image->nr_segments; i++) {
		if (image->segments[i].executable)
			return image->segments[i].address;
	}
	return 0;
}
