// SPDX-License-Identifier: MIT
/* A snapshot's file of JIT code. */
#include "util/limits.h"
#include "storage/jit/pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static void look_up(struct jit_code *code, uint64_t address, uint64_t time_ns)
{
	const struct exec_context exec = { .from_ns = time_ns, .until_ns = time_ns + 1 };
	struct mapping found = { 0, UINT64_MAX, 0, image_get(jit_doubt_image(JIT_GONE)) };
	uint8_t word[4];

	if (jit_code_find(code, &exec, address, true, &found) != LOOKUP_FOUND)
		return;
	if (found.start > address || found.end <= address)
		abort();
	image_read(found.image, found.offset, word, sizeof(word));
	image_put(found.image);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	CLEANUP(jit_code_put) struct jit_code *code = xcalloc(1, sizeof(*code));
	uint64_t memory = LIMIT_UNPACKED - 16 * MIB;

	jit_code_init(code, NULL, 0);
	jit_unpack(bytes, len, READERS_ROOT, &memory, code);
	for (const struct jit_page *page = code->pages; page; page = page->hh.next) {
		for (const struct map_table *t = page->layers; t < page->layers + JIT_LAYERS; t++) {
			for (const struct map_entry *e = t->entries; e && e < t->entries + t->count;
			     e++)
				look_up(code, e->region.mapping.end - 1, e->region.life.from_ns);
		}
	}
	return 0;
}
