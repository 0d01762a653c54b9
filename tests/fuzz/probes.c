// SPDX-License-Identifier: MIT
/* A file's .note.stapsdt: alone, as the inside of a sound note, and as an excerpt stores it. */
#include <assert.h>
#include <elf.h>

#include "symbols/excerpt/excerpt.h"
#include "support/probe-file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static void check(struct image *image)
{
	const struct probe_table *table = image_probes(image);

	for (size_t i = 0; i < table->count; i++) {
		const struct probe_site *site = &table->sites[i];

		assert(!i || site[-1].offset <= site->offset);
		assert(probe_table_find(table, site->offset) <= i);
		assert(!strpbrk(site->name, "\n\033"));
		probe_is_named(site, "app:frame-begin");
		probe_is_named(site, "tick");
	}
	image_put(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	CLEANUP(buffer_clear) struct buffer notes = { 0 };
	struct image *excerpt = probe_file(NULL, 0, 0);
	size_t start;

	check(probe_file(bytes, len, PROBE_FILE_ADDRESS));

	probe_note_add(&notes, 0x100, 0, "app", "tick");
	start = notes.len;
	probe_note_add(&notes, 0x200, 0, "app", "tock");
	/* The input follows that one's site and base. */
	notes.len = start + sizeof(Elf64_Nhdr) + sizeof("stapsdt") + 2 * sizeof(uint64_t);
	buffer_set_number(&notes, start + offsetof(Elf64_Nhdr, n_descsz),
			  2 * sizeof(uint64_t) + len, 4);
	buffer_add(&notes, bytes, len);
	buffer_add_number(&notes, 0, -len % 4);
	check(probe_file(notes.bytes, notes.len, 0));

	excerpt_load_names(excerpt, bytes, len);
	check(excerpt);
	return 0;
}
