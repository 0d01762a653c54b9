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
	bool unresolved; /* @symbol is the resolver of an IFUNC whose choices may not all be known */
};

typedef void (*match_handler)(void *context, const struct symbol_match *match);

/* An IFUNC's name matches its implementations. */
void image_match_functions(struct image *image, const struct name_query *query, match_handler found,
			   void *context);

/* How one function matches, by the best of its pieces. */
struct symbol_match function_match(struct image *image, const struct name_query *query,
				   struct symbol *function);

/*
 * Why calls of @match's code are not just the calls of the function that was named, as a printable
 * clause for the caller to free; NULL if they are.
 */
char *match_why_shared(const struct symbol_match *match);

#endif
