/* SPDX-License-Identifier: MIT */
/* Reads DWARF sections through a small cache, since libdw would hold all of each in memory. */
#ifndef CSMON_SYMBOLS_EXCERPT_SECTION_H
#define CSMON_SYMBOLS_EXCERPT_SECTION_H

#include "util/buffer.h"
#include "symbols/image.h"

#define SECTION_BLOCK 4096
#define MAX_STRING (64 * KIB)

enum section_kind {
	SECTION_INFO,
	SECTION_ABBREV,
	SECTION_LINE,
	SECTION_STR,
	SECTION_RANGES,
	SECTION_LINE_STR,
	SECTION_STR_OFFSETS,
	SECTION_ADDR,
	SECTION_RNGLISTS,
	SECTION_KINDS,
};

/* Without ".debug_". */
extern const char *const section_names[SECTION_KINDS];

struct section {
	uint64_t size; /* uncompressed; 0 if there is no such section */
	int64_t *fuel; /* how many more bytes may be read, from all sections together */

	/* private */
	const uint8_t *window; /* the block that was used last */
	uint64_t window_start, window_len;
	struct image *image;
	uint64_t offset, stored_size;
	unsigned int compression; /* as in a compression header; 0 for none */
	struct section_cache *cache;
};

struct debug_file {
	struct section sections[SECTION_KINDS];
	uint64_t code_start; /* the lowest address of code; a linker puts what it discards below */
	unsigned int machine;
};

/* False if it has no units.  It adds to *@fuel, in proportion to its size. */
bool debug_file_open(struct debug_file *file, struct image *image, int64_t *fuel);
void debug_file_close(struct debug_file *file);

/* Once a read has failed, it and all later ones give zeros. */
struct cursor {
	struct section *section;
	uint64_t at, end;
	bool failed;
};

static inline struct cursor cursor_at(struct section *section, uint64_t at)
{
	return (struct cursor){ section, at, section->size, at > section->size };
}

/* Moves the window to the block that holds @at. */
bool section_seek(struct section *section, uint64_t at);

static inline uint8_t read_byte(struct cursor *c)
{
	struct section *s = c->section;

	if (unlikely(c->failed || c->at >= c->end || --*s->fuel < 0 ||
		     (c->at - s->window_start >= s->window_len && !section_seek(s, c->at)))) {
		c->failed = true;
		return 0;
	}
	return s->window[c->at++ - s->window_start];
}

static inline void skip_bytes(struct cursor *c, uint64_t len)
{
	c->failed |= c->at > c->end || len > c->end - c->at;
	c->at += c->failed ? 0 : len;
}

/* @size is at most 8. */
static inline uint64_t read_number(struct cursor *c, unsigned int size)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint64_t)read_byte(c) << 8 * i;
	return value;
}

static inline uint64_t read_leb(struct cursor *c, bool is_signed)
{
	unsigned int shift = 0;
	uint64_t value = 0;
	uint8_t byte;

	do {
		byte = read_byte(c);
		value |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
		shift = MIN(shift + 7, 64);
	} while (byte & 0x80);
	return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

static inline uint64_t read_uleb(struct cursor *c)
{
	return read_leb(c, false);
}

/* Reads the length with which a unit begins, and ends the cursor there.  Gives 4 or 8. */
unsigned int read_unit_length(struct cursor *c);

struct string {
	struct section *section; /* NULL if there is none */
	uint64_t offset;
};

/* Adds at most MAX_STRING bytes of it to @to, with no NUL.  False if it cannot be read. */
bool string_copy(struct string string, struct buffer *to);

#endif
