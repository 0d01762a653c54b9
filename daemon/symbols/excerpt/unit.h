/* SPDX-License-Identifier: MIT */
/* Reads a unit of DWARF 2 to 5: those attributes of its entries that say where code came from. */
#ifndef CSMON_SYMBOLS_EXCERPT_UNIT_H
#define CSMON_SYMBOLS_EXCERPT_UNIT_H

#include "util/ranges.h"
#include "symbols/excerpt/section.h"

/* A reference is an offset in .debug_info, with this bit if that is the dwz file's. */
#define IN_SHARED_FILE ((uint64_t)1 << 63)

enum attribute {
	AT_NAME,
	AT_LINKAGE_NAME,
	AT_COMP_DIR,
	AT_DWO_NAME,
	AT_LANGUAGE,
	AT_DECL_FILE,
	AT_DECL_LINE,
	AT_CALL_FILE,
	AT_CALL_LINE,
	AT_INLINE,
	AT_DECLARATION,
	AT_ORIGIN,
	AT_SPECIFICATION,
	AT_ENTRY_PC,
	AT_LOW_PC,
	AT_HIGH_PC,
	AT_RANGES,
	AT_STMT_LIST,
	AT_STR_OFFSETS_BASE,
	AT_ADDR_BASE,
	AT_RNGLISTS_BASE,
	ATTRIBUTES,
};

struct value {
	uint64_t form, number; /* for a string in place, its offset */
};

struct die {
	uint64_t offset;
	unsigned int tag; /* 0 for the entry that ends a list of children */
	bool has_children;
	uint32_t present; /* a bit for each attribute */
	struct value values[ATTRIBUTES];
};

/* How values are written. */
struct encoding {
	unsigned int version, offset_size, address_size;
};

/* Starts as zeros but for the files, and may be opened again and again. */
struct unit {
	struct debug_file *own, *shared;

	struct debug_file *file; /* one of those */
	uint64_t start, end;
	struct encoding encoding;
	struct die root;
	struct cursor children;

	/* private */
	uint64_t base_address, abbrev_key;
	struct abbrev *abbrevs;
	struct abbrev_attribute *attributes;
	size_t nr_abbrevs, nr_attributes;
};

/* Sets ->end, unless not even its length can be read.  False if it is malformed. */
bool unit_open(struct unit *unit, uint64_t reference);
void unit_clear(struct unit *unit);
bool die_read(const struct unit *unit, struct cursor *c, struct die *die);
struct value value_read(struct cursor *c, const struct encoding *encoding, uint64_t form);
/* @place is the section that the value was read from. */
struct string value_string(const struct unit *unit, struct value value, struct section *place);

static inline bool die_has(const struct die *die, enum attribute name)
{
	return die->present >> name & 1;
}

/* 0 if it has none. */
static inline uint64_t die_number(const struct die *die, enum attribute name)
{
	return die_has(die, name) ? die->values[name].number : 0;
}

/* 0 if it has none. */
uint64_t die_reference(const struct unit *unit, const struct die *die, enum attribute name);
bool die_address(const struct unit *unit, const struct die *die, enum attribute name,
		 uint64_t *address);

/* In the compiler's order, which puts the entry point first. */
struct range_list {
	struct byte_range *items;
	size_t count;
};

/* Replaces @list by the code of @die, without what the linker discarded.  False if malformed. */
bool die_ranges(const struct unit *unit, const struct die *die, struct range_list *list);

#endif
