/* SPDX-License-Identifier: MIT */
/* An image's table of functions.  Private to this folder. */
#ifndef CSMON_SYMBOLS_SYMTAB_H
#define CSMON_SYMBOLS_SYMTAB_H

#include <gelf.h>

#include "symbols/symbols.h"

struct symbol_table {
	struct symbol *symbols;
	size_t count, room;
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
/* About how many those are, as a header claims; 0 if there is none. */
size_t unwind_count(Elf *elf);

/* Fills image->table from the symbol and unwind tables, or sorts what image_add_symbol() added. */
void symbol_table_load(struct image *image);
void symbol_table_clear(struct symbol_table *table);

/* ---- For the files that build it, under the image's lock ---- */

/* Follows an IFUNC's name in that of its resolver. */
#define RESOLVER_SUFFIX ".resolver"

/* Those of an image's symbols that are IFUNCs, with their plain names.  Starts as zeros. */
struct ifuncs {
	struct symbol *symbols; /* by ->start, and the best name first */
	size_t count;
};

/* Frees @text with the table, and returns it. */
char *symbol_table_keep(struct symbol_table *table, char *text);
/* Before the table is sorted.  @symbol has link addresses. */
void symbol_table_add(struct image *image, struct symbol symbol);
/* After it is sorted: as image_symbol_from(). */
struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset);

/* Adds a symbol for each entry of the procedure linkage tables. */
void plt_add_stubs(struct image *image, Elf *elf, const struct ifuncs *ifuncs);
/* Gives each IFUNC's name to the functions that its resolver can return.  Leaves aliases unsorted. */
void ifuncs_name_implementations(struct image *image, Elf *elf, const struct ifuncs *ifuncs);
/* Links the pieces of each function. */
void pieces_link(struct symbol_table *table);

/* Calls @found for each relocation in the sections whose names begin with @prefix, until false. */
void elf_relocations(Elf *elf, const char *prefix,
		     bool (*found)(void *context, const GElf_Rela *relocation, size_t symbols),
		     void *context);

#endif
