// SPDX-License-Identifier: MIT
/* Source lines, from an image's DWARF or its debug file's. */
#include "symbols/internal.h"

#include <string.h>

#include "util/text.h"

struct line_index {
	Elf *elf;
	Dwarf *dwarf;
};

void line_index_free(struct line_index *lines)
{
	if (!lines)
		return;
	dwarf_end(lines->dwarf);
	elf_end(lines->elf);
	free(lines);
}

static void load_lines(struct image *image)
{
	struct line_index *lines = xcalloc(1, sizeof(*lines));

	lines->elf = image_elf(image->debug ?: image);
	if (lines->elf)
		lines->dwarf = dwarf_begin_elf(lines->elf, DWARF_C_READ, NULL);
	image->lines = lines;
}

static Dwarf_Line *find_line(Dwarf *dwarf, uint64_t address)
{
	Dwarf_Off next;
	Dwarf_Die cu;
	size_t header;

	if (dwarf_addrdie(dwarf, address, &cu))
		return dwarf_getsrc_die(&cu, address);
	/* Clang writes no .debug_aranges. */
	for (Dwarf_Off at = 0; !dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL);
	     at = next) {
		if (dwarf_offdie(dwarf, at + header, &cu) && dwarf_haspc(&cu, address) > 0)
			return dwarf_getsrc_die(&cu, address);
	}
	return NULL;
}

char *image_source_line(struct image *image, uint64_t offset)
{
	CLEANUP(free) char *where = NULL;
	const char *file;
	Dwarf_Line *line;
	uint64_t address;
	int number;

	if (!image_link_address(image, offset, &address))
		return NULL;
	image_once(image, &image->has_lines, load_lines);
	if (!image->lines->dwarf)
		return NULL;

	pthread_mutex_lock(&image->lock); /* libdw caches as it reads */
	line = find_line(image->lines->dwarf, address);
	file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
	if (file && !dwarf_lineno(line, &number))
		where = xasprintf("%s:%d", basename(file), number);
	pthread_mutex_unlock(&image->lock);
	return where ? text_printable(where) : NULL;
}
