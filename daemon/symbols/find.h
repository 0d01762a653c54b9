/* SPDX-License-Identifier: MIT */
/* Finding an image's functions by the names that people write; see struct name_query. */
#ifndef CSMON_SYMBOLS_FIND_H
#define CSMON_SYMBOLS_FIND_H

#include "symbols/symbols.h"

struct symbol_match {
	struct image *image;
	/* A piece.  Every piece of a function matches, unless the name has one's suffix. */
	struct symbol *symbol;
	enum name_match how;
	const struct symbol *name; /* the symbol or alias that has the name */
};

typedef void (*match_handler)(void *context, const struct symbol_match *match);

/*
 * An IFUNC's name matches its implementations.  If those may not all be known, it also matches the
 * resolver, whose ->kind says so.
 */
void image_match_functions(struct image *image, const struct name_query *query, match_handler found,
			   void *context);

/*
 * Why calls of @match's code are not just the calls of the function that was named, as a printable
 * clause for the caller to free; NULL if they are.
 */
char *match_why_shared(const struct symbol_match *match);

#endif
