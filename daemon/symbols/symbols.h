/* SPDX-License-Identifier: MIT */
/* The functions of an image.  They are read on first use; any thread may ask. */
#ifndef CSMON_SYMBOLS_SYMBOLS_H
#define CSMON_SYMBOLS_SYMBOLS_H

#include "symbols/image.h"
#include "symbols/names/name.h"

/* Stands for code that lies in no function. */
#define SYMBOL_UNKNOWN "[unknown]"
/* The target of the stub at the start of a PLT. */
#define LAZY_BINDER "_dl_runtime_resolve"

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_STUB, /* of the PLT, named TARGET@plt */
	SYMBOL_RESOLVER, /* of an IFUNC, named IFUNC.resolver */
};

/*
 * A function, or one of the pieces into which the compiler has split or copied it.  Valid as long
 * as its image.  Symbols never overlap.
 */
struct symbol {
	uint64_t start, end; /* file offsets */
	const char *linkage_name; /* raw; NULL if only the unwind tables bound it */
	uint8_t kind; /* enum symbol_kind */
	uint8_t suffix; /* enum name_suffix */
	/* An IFUNC can choose it.  For a resolver: its choices are known. */
	bool indirect : 1;

	/* private */
	bool local : 1, weak : 1, obsolete : 1;
	uint32_t origin; /* a local one's source file, or 0; the resolver of an IFUNC's alias */
	int32_t to_function, to_next; /* distances to other pieces; 0 for none */
	char *shown; /* its name, and after that its short name */
};

/* The piece that stands for the whole function; NULL for NULL. */
static inline struct symbol *symbol_function(struct symbol *symbol)
{
	return symbol ? symbol + symbol->to_function : NULL;
}

/* From symbol_function(), this leads through all the pieces, and then to NULL. */
static inline struct symbol *symbol_next_piece(struct symbol *symbol)
{
	return symbol->to_next ? symbol + symbol->to_next : NULL;
}

/* Whether its function has other pieces. */
static inline bool symbol_is_split(const struct symbol *symbol)
{
	return symbol->to_function || symbol->to_next;
}

/* Whether to reach its first instruction is to call its function, unless another piece hands over. */
static inline bool symbol_is_entry(const struct symbol *symbol)
{
	return symbol->suffix != SUFFIX_COLD;
}

/* Whether the instruction at @offset, in @from, goes on with the same call at another entry. */
bool symbol_hands_over(struct image *image, struct symbol *from, uint64_t offset);
/* Whether @function has such an instruction that is a call, over this @distance. */
bool symbol_hands_over_by(struct image *image, struct symbol *function, int64_t distance);

/* For an image that is not ELF: its creator adds each function, in any order, before sharing it. */
void image_add_symbol(struct image *image, uint64_t start, uint64_t end, const char *name);

/* All of them, in order of ->start. */
struct symbol *image_symbols(struct image *image, size_t *count);
/* The first symbol that ends after @offset, whether or not it holds it; NULL if there is none. */
struct symbol *image_symbol_from(struct image *image, uint64_t offset);
/* The symbol that holds @offset, or NULL. */
struct symbol *image_symbol_at(struct image *image, uint64_t offset);

/*
 * Demangled and printable; sub_ADDRESS for a stripped function; SYMBOL_UNKNOWN for NULL.  A piece
 * that stands for others that can be called has no suffix.
 */
const char *symbol_name(struct image *image, struct symbol *symbol);
/* The same as by name_short().  Only a piece that does not stand for its function has a suffix. */
const char *symbol_short_name(struct image *image, struct symbol *symbol);

/*
 * Calls @found with the symbol_function() of each function that a user could mean by @name; see
 * struct name_query.  Partial matches count only if none is exact.  find.h has more.
 */
void image_find_function(struct image *image, const char *name,
			 void (*found)(void *context, struct image *image, struct symbol *symbol),
			 void *context);

/* Between file offsets and the addresses that the linker gave, which nm and objdump show. */
bool image_link_address(struct image *image, uint64_t offset, uint64_t *address);
bool image_file_offset(struct image *image, uint64_t address, uint64_t *offset);
/* The link address of the lowest loadable segment; 0 if the image is not ELF. */
uint64_t image_link_base(struct image *image);
/* The same for the lowest executable one. */
uint64_t image_code_base(struct image *image);
/* Where a program begins, and the first code that a library runs; UINT64_MAX for none. */
uint64_t image_entry_offset(struct image *image);
uint64_t image_init_offset(struct image *image);

#endif
