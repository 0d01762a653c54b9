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
	uint8_t ***pages; /* two levels, filled on first use */
	struct image *debug;

	/* Guards all that is read lazily.  What a flag covers never changes once the flag is set. */
	pthread_mutex_t lock;
	bool has_headers, has_symbols, has_lines;
	char build_id[BUILD_ID_TEXT_SIZE];
	struct segment *segments;
	size_t nr_segments;
	struct symbol_table table;
	struct line_index *lines;
};

DEFINE_CLEANUP(Elf *, elf_end)

/* Runs @load under the image's lock, unless *@done says that it has run. */
void image_once(struct image *image, bool *done, void (*load)(struct image *image));

/* NULL if the image is not an ELF file. */
Elf *image_elf(const struct image *image);
/* NULL if the section is empty or beyond the size limit. */
Elf_Data *elf_section_data(Elf_Scn *section);

/* Accepts NULL. */
void line_index_free(struct line_index *lines);

#endif
