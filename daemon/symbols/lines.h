/* SPDX-License-Identifier: MIT */
/*
 * Source lines and inlined functions, from the DWARF of an image or of its debug file.
 *
 * Each compilation unit is indexed once, when it is first asked about; any thread may ask.  All
 * that these return is printable, and valid as long as the image.
 */
#ifndef CSMON_SYMBOLS_LINES_H
#define CSMON_SYMBOLS_LINES_H

#include "symbols/symbols.h"

/* Inlined functions that nest deeper count as part of the one around them. */
#define SOURCE_MAX_INLINED 127
#define SOURCE_MAX_FRAMES (SOURCE_MAX_INLINED + 1)

struct source_line {
	/* With the compiler's directory, and one pointer for each path in an image; NULL if unknown. */
	const char *file;
	uint32_t line; /* 0 where the compiler gave the code no line */
};

/* A function as it was written, of which there may be many inlined copies. */
struct source_function {
	const char *name, *short_name; /* as from symbol_name() and symbol_short_name() */
	const char *linkage_name; /* NULL if the compiler recorded none */
	struct source_line declared;
};

/* One inlined copy. */
struct inlined {
	const struct source_function *function;
	const struct inlined *caller; /* NULL if it is called by the symbol's own code */
	struct source_line call;
	uint64_t entry; /* the offset of its first instruction; UINT64_MAX if unknown */
};

struct source_frame {
	const char *name, *short_name;
	struct source_line at;
	bool inlined; /* into the next frame */
};

/*
 * Lists at most @max frames for the instruction at @offset, innermost first, and returns how many.
 * The last is always that of the symbol, so there is one even without debug information.  For a
 * return address, ask about the byte before it.
 */
size_t image_source_frames(struct image *image, uint64_t offset, struct source_frame *frames,
			   size_t max);

/* These two set *@until, unless it is NULL, to a later offset up to which the answer holds. */
struct source_line image_line_at(struct image *image, uint64_t offset, uint64_t *until);
/* The innermost; NULL for code that is not inlined. */
const struct inlined *image_inlined_at(struct image *image, uint64_t offset, uint64_t *until);

/* Visits each stretch of code that is inlined, with its innermost copy.  It indexes every unit. */
void image_each_inlined(struct image *image,
			void (*visit)(void *context, const struct inlined *inlined,
				      uint64_t offset),
			void *context);

/* The function whose own body holds @offset; NULL if the debug information has none. */
const struct source_function *image_source_function(struct image *image, uint64_t offset);

/* Whether any of its code has lines. */
bool image_has_lines(struct image *image);
/* What keeps some or all of its debug information from being read; NULL if nothing does. */
const char *image_lines_problem(struct image *image);

#endif
