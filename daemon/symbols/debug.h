/* SPDX-License-Identifier: MIT */
/*
 * The files that describe an image.  They form a chain through image_debug(): its separate debug
 * file, if it has one, and then the file into which dwz has moved what several have in common.
 */
#ifndef CSMON_SYMBOLS_DEBUG_H
#define CSMON_SYMBOLS_DEBUG_H

#include <libelf.h>

#include "symbols/image.h"

/*
 * For a stored capture: image_find_debug() in @symfs, which may be NULL, and in debuginfod's cache.
 * A file with DWARF from there replaces the one that the image has, which may be a trimmed copy.
 */
void image_supply_debug(struct image *image, const char *symfs, const char *path);

/* Whether the file itself has .debug_info.  It reads none of that. */
bool image_holds_dwarf(struct image *image);

/* These two lend their result, and return NULL if there is none. */
struct image *image_own_debug(struct image *image);
/* The dwz file of @holder, the file that holds the DWARF. */
struct image *image_shared_debug(struct image *holder);

/* The symbols that .gnu_debugdata adds to the dynamic ones, for the caller to put; or NULL. */
struct image *image_mini_debug(struct image *image);

/* NULL if @elf is, or has no such section with bytes. */
Elf_Scn *elf_section_named(Elf *elf, const char *name);

#endif
