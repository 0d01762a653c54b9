/* SPDX-License-Identifier: MIT */
/* Which bytes of an ELF file csmon ever reads.  Data, GPU code and most of DWARF are not among them. */
#ifndef CSMON_SYMBOLS_TRIM_H
#define CSMON_SYMBOLS_TRIM_H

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

#endif
