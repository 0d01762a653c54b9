/* SPDX-License-Identifier: MIT */
/* Which bytes of an ELF file csmon ever reads.  Data, GPU code and most of DWARF are not among them. */
#ifndef CSMON_SYMBOLS_TRIM_H
#define CSMON_SYMBOLS_TRIM_H

#include "util/buffer.h"
#include "util/ranges.h"
#include "symbols/image.h"

enum {
	NEED_CODE = 1, /* executable sections; without section headers, executable segments */
	NEED_NAMES = 2, /* symbols, unwind tables, and the relocations that name PLT stubs */
	NEED_LINES = 4, /* the DWARF for source lines and inlined functions */
	NEED_ALL = NEED_CODE | NEED_NAMES | NEED_LINES,
};

/*
 * Adds the file's headers, notes and debug links to @ranges, and the parts in @what, and merges
 * them.  It reads only headers.  A file that is not ELF counts as code.
 */
void image_needed_ranges(struct image *image, unsigned int what, struct ranges *ranges);
/*
 * Puts in @headers the section headers for a copy that has only @what: its other sections take no
 * bytes, so that nothing reads their zeros.  Returns the offset of the headers.
 */
uint64_t image_trim_section_headers(struct image *image, unsigned int what, struct buffer *headers);
/* Its largest executable section; empty if it has none. */
struct byte_range image_largest_code(struct image *image);
/* @image may be NULL.  A section counts if it has bytes. */
bool image_has_section(struct image *image, const char *name);

#endif
