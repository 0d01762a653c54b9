/* SPDX-License-Identifier: MIT */
/* What a few functions of a large file need: their code, their names and their source lines. */
#ifndef CSMON_SYMBOLS_EXCERPT_EXCERPT_H
#define CSMON_SYMBOLS_EXCERPT_EXCERPT_H

#include "util/buffer.h"
#include "util/ranges.h"
#include "symbols/image.h"

/*
 * Adds to @code the file offsets of every function that overlaps @ran, with all its pieces, and of
 * what ran outside any function.  Puts in @names the symbols of those, and of what they call,
 * and any probes that only its debug file has.
 */
void excerpt_functions(struct image *image, const struct ranges *ran, struct ranges *code,
		       struct buffer *names);
/*
 * Gives such symbols to an image that has not been shared.  If it gets a symbol table from a debug
 * file, only those that such a table lacks are wanted.  False if they are malformed.
 */
bool excerpt_load_names(struct image *image, const uint8_t *names, size_t len);

/*
 * Puts in @file an ELF debug file with the source lines and inlined functions of @code, or nothing
 * if there are none.  It reads only the units that cover them, and never a whole section into
 * memory.  Returns NULL, or why some are missing.
 */
const char *excerpt_dwarf(struct image *image, const struct ranges *code, struct buffer *file);

#endif
