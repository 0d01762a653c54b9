/* SPDX-License-Identifier: MIT */
/* Shared by the files of this folder. */
#ifndef CSMON_SYMBOLS_INTERNAL_H
#define CSMON_SYMBOLS_INTERNAL_H

#include <elfutils/libdw.h>
#include <gelf.h>
#include <pthread.h>
#include <time.h>

#include "symbols/symtab.h"

struct segment {
	uint64_t address, offset, size;
	bool executable;
};

struct image {
	unsigned int refs;
	unsigned int mappings; /* how often address spaces hold it */
	uint64_t id;
	char *name, *why_absent;

	int fd; /* or -1 */
	bool is_file;
	uint64_t base, size;
	struct timespec modified;
	struct readers readers;
	bool partial;
	struct image *lender; /* or NULL; it has the bytes of @borrowed, at @lent_at */
	struct byte_range borrowed;
	uint64_t lent_at;
	uint8_t ***pages; /* two levels, filled on first use */
	uint8_t *flat; /* or NULL; in place of @pages, the bytes from @flat_start to the end */
	uint64_t flat_start;
	struct jit_account *jit_account; /* NULL unless it is of JIT code */
	size_t jit_memory; /* as charged to that */
	struct image *original; /* of a patched image; else NULL */
	struct image *debug;
	struct backing *backing; /* NULL unless it is of running code */
	struct image *stand_ins[PATCH_KINDS]; /* made on first use */

	/* Guards all that is read lazily.  What a flag covers never changes once the flag is set. */
	pthread_mutex_t lock;
	bool has_headers, has_symbols, has_probes, has_lines;
	char build_id[BUILD_ID_TEXT_SIZE];
	uint64_t entry; /* a link address, or 0 */
	struct segment *segments;
	size_t nr_segments;
	struct symbol_table table;
	struct line_index *lines;
	struct probe_table *probes; /* one allocation, or NULL */
};

DEFINE_CLEANUP(Elf *, elf_end)

/* Runs @load under the image's lock, unless *@done says that it has run. */
void image_once(struct image *image, bool *done, void (*load)(struct image *image));

/* The page that holds @offset, if image_bytes() has read it. */
const uint8_t *image_loaded_page(const struct image *image, uint64_t offset);

/* As image_read().  Only with @fill do bytes that have gone with the file read as zeros. */
size_t backing_read(struct image *image, uint64_t offset, void *to, size_t len, bool fill);
/* The best descriptor to read from, which stays valid as long as the image. */
int backing_fd(struct image *image);
void backing_free(struct backing *backing);

/* NULL if the image is not an ELF file. */
Elf *image_elf(const struct image *image);
/* NULL if the section is empty or beyond the size limit. */
Elf_Data *elf_section_data(Elf_Scn *section);

/* Accepts NULL. */
void line_index_free(struct line_index *lines);

#endif
