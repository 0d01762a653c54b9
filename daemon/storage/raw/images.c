// SPDX-License-Identifier: MIT
#include "storage/raw/images.h"

#include <inttypes.h>

#include "util/log.h"
#include "symbols/debug.h"
#include "symbols/internal.h"

#define MAX_SEGMENTS 256

uint64_t without_thumb_bit(struct input *input, const char *name, uint64_t address)
{
	if (address & 1)
		quality_warn(&input->quality,
			     "the address %#" PRIx64 " of %s is odd: it has the Thumb bit of a "
			     "function's symbol, so it is taken to be %#" PRIx64,
			     address, name, address - 1);
	return address & ~(uint64_t)1;
}

static int map_part(struct input *input, unsigned int memory, struct mapping mapping, uint64_t size)
{
	mapping.end = mapping.start + MIN(size, UINT64_MAX - mapping.start);
	if (mapping.end == mapping.start)
		return 0;
	return addr_spaces_map_fixed(input->spaces, memory, SECURITY_ANY, &mapping);
}

static int map_elf(struct input *input, unsigned int memory, const struct given_image *given,
		   struct image *image, Elf *elf)
{
	uint64_t base = image_link_base(image), bias = 0;
	GElf_Phdr segment;
	GElf_Ehdr header;
	int mapped = 0, err = 0;

	if (!gelf_getehdr(elf, &header) ||
	    (header.e_machine != EM_AARCH64 && header.e_machine != EM_ARM))
		return fail(ENOEXEC, "--image %s is not Arm code", given->path);
	if (given->placed)
		bias = without_thumb_bit(input, given->path, given->address) - base;
	else if (header.e_type == ET_DYN && !base)
		quality_warn(
			&input->quality,
			"%s is position-independent; if it did not run at address 0, give "
			"--image FILE@ADDRESS, with the lowest that /proc/PID/maps showed for it",
			given->path);
	for (int i = 0; !err && i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		const struct mapping mapping = { segment.p_vaddr + bias, .offset = segment.p_offset,
						 .image = image };

		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || !segment.p_filesz ||
		    segment.p_offset >= image_size(image))
			continue;
		err = map_part(input, memory, mapping,
			       MIN(segment.p_filesz, image_size(image) - segment.p_offset));
		mapped++;
	}
	if (!mapped)
		return fail(ENOEXEC,
			    "--image %s has no loadable code; give the linked program, not an "
			    "object or a debug file",
			    given->path);
	return err;
}

static int map_image(struct input *input, unsigned int memory, const struct given_image *given)
{
	CLEANUP(image_put) struct image *image = NULL;
	CLEANUP(elf_end) Elf *elf = NULL;
	struct mapping mapping;
	int err = image_open(given->path, given->path, &image);

	if (err)
		return fail(-err, "--image: %s", failure());
	if (image_why_absent(image) || !image_size(image))
		return fail(EINVAL, "--image %s: %s", given->path,
			    image_why_absent(image) ?: "the file is empty");
	image_supply_debug(image, input->symfs, NULL);
	elf = image_elf(image);
	if (elf_kind(elf) == ELF_K_ELF)
		return map_elf(input, memory, given, image, elf);
	if (!given->placed)
		return fail(EINVAL,
			    "--image %s is not an ELF file, so give its address, as in "
			    "%s@0x80000000",
			    given->path, given->path);
	mapping = (struct mapping){ without_thumb_bit(input, given->path, given->address),
				    .image = image };
	return map_part(input, memory, mapping, image_size(image));
}

int given_images_map(struct input *input, unsigned int memory)
{
	int err = 0;

	for (size_t i = 0; !err && i < input->options->nr_images; i++)
		err = map_image(input, memory, &input->options->images[i]);
	return err;
}
