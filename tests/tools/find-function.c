// SPDX-License-Identifier: MIT
/* find-function FILE NAME: prints each piece that matches, its function and any doubt about it. */
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "symbols/find.h"

static void print_match(void *context, const struct symbol_match *match)
{
	struct symbol *function = symbol_function(match->symbol);
	CLEANUP(free) char *shared = match_why_shared(match);
	uint64_t address = 0, function_address = 0;

	image_link_address(match->image, match->symbol->start, &address);
	image_link_address(match->image, function->start, &function_address);
	printf("%" PRIx64 "\t%" PRIx64 "\t%s\t%s\n", address, function_address,
	       symbol_short_name(match->image, match->symbol),
	       shared			 ?:
		       match->unresolved ? "unresolved" :
					   "");
}

int main(int argc, char **argv)
{
	CLEANUP(name_query_free) struct name_query *query = NULL;
	CLEANUP(image_put) struct image *image = NULL;

	if (argc != 3 || image_open(argv[1], argv[1], &image)) {
		log_error("%s", argc == 3 ? failure() : "usage: find-function FILE NAME");
		return EXIT_FAILURE;
	}
	query = name_query_new(argv[2]);
	image_match_functions(image, query, print_match, NULL);
	return EXIT_SUCCESS;
}
