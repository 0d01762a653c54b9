// SPDX-License-Identifier: MIT
/* MiniDebugInfo: an ELF file of symbols, compressed by xz into a section of a stripped one. */
#include "symbols/debug.h"

#include <lzma.h>

#include "util/limits.h"
#include "util/log.h"
#include "symbols/internal.h"

struct image *image_mini_debug(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	Elf_Data *data = elf_section_data(elf_section_named(elf, ".gnu_debugdata"));
	CLEANUP(free) uint8_t *bytes = NULL;
	lzma_ret result = LZMA_BUF_ERROR;
	size_t len = 0;

	for (size_t room = MIB; data && result == LZMA_BUF_ERROR && room <= LIMIT_ELF_SECTION;
	     room *= 4) {
		uint64_t memory = LIMIT_ELF_SECTION;
		size_t used = 0;

		bytes = xrealloc(bytes, room, 1);
		result = lzma_stream_buffer_decode(&memory, 0, NULL, data->d_buf, &used,
						   data->d_size, bytes, &len, room);
	}
	if (data && result != LZMA_OK)
		log_warning(
			"the MiniDebugInfo of %s is damaged or passes the limit of 256 MiB, and "
			"is not read",
			image_name(image));
	return result == LZMA_OK ? image_from_memory(bytes, len, image_name(image)) : NULL;
}
