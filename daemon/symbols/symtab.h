/* SPDX-License-Identifier: MIT */
/* An image's table of functions.  Private to this folder. */
#ifndef CSMON_SYMBOLS_SYMTAB_H
#define CSMON_SYMBOLS_SYMTAB_H

#include <gelf.h>

#include "symbols/symbols.h"

struct symbol_table {
	struct symbol *symbols;
	size_t count;
	/* For each span of 1 << @shift bytes, and one more: the first symbol that ends after its start. */
	uint32_t *index;
	size_t nr_spans;
	unsigned int shift;
	struct symbol *aliases; /* further names of those functions */
	size_t nr_aliases;
	char **strings; /* what the names point into */
	size_t nr_strings;
};

/* Calls @found with the link addresses of each function that .eh_frame describes. */
void unwind_functions(Elf *elf, void (*found)(void *context, uint64_t start, uint64_t size),
		      void *context);

/* Fills image->table from the symbol and unwind tables, or sorts what image_add_symbol() added. */
void symbol_table_load(struct image *image);
void symbol_table_clear(struct symbol_table *table);

#endif
