// SPDX-License-Identifier: MIT
/* Names of functions, typed and real, and the ELF tables that they come from. */
#include <elf.h>
#include <string.h>

#include "symbols/find.h"
#include "symbols/names/nearest.h"
#include "support/scratch.h"
#include "support/words.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static void take_match(void *context, const struct symbol_match *match)
{
	struct symbol *function = symbol_function(match->symbol);

	free(match_why_shared(match));
	symbol_short_name(match->image, match->symbol);
	symbol_hands_over(match->image, match->symbol, match->symbol->end - 4);
	symbol_hands_over_by(match->image, function, -8);
}

static void search(struct image *image, const char *typed)
{
	CLEANUP(name_query_free) struct name_query *query = name_query_new(typed);
	struct nearest nearest = { 0 };

	image_match_functions(image, query, take_match, NULL);
	nearest_add_image(&nearest, typed, image);
	free(nearest_text(&nearest));
}

/* The first line is typed, and each of the others names a function. */
static void try_names(char *text)
{
	static const uint8_t code[256];
	CLEANUP(image_put) struct image *image = image_from_memory(code, sizeof(code), "code");
	const char *typed = strsep(&text, "\n");

	free(name_shorten(typed));
	for (uint64_t i = 0; text; i++)
		image_add_symbol(image, i % 8 * 16, i % 8 * 16 + 16, strsep(&text, "\n"));
	search(image, typed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	static const char *const words[] = {
		"::",	    "operator", "(anonymous namespace)",
		"{lambda(", "#1}",	"[abi:",
		"<impl ",   " for ",	" const",
		".cold",    ".part.0",	".isra.1",
		"@plt",	    "_ZN1A1fE", "virtual thunk to ",
		"std::",    "__cxx11",	" [clone ",
		"decltype", NULL,
	};
	CLEANUP(image_put) struct image *image = NULL;
	CLEANUP(free) char *text = NULL;

	if (len < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0) {
		text = words_expand(bytes, &len, words);
		try_names(text);
	} else if (!image_open(scratch_write("elf", bytes, len), "elf", &image)) {
		search(image, "f");
	}
	return 0;
}
