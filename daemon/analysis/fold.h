/* SPDX-License-Identifier: MIT */
/* Folds counts of straight-line code into counts of functions. */
#ifndef CSMON_ANALYSIS_FOLD_H
#define CSMON_ANALYSIS_FOLD_H

#include "symbols/symbols.h"
#include "decode/decode.h"

enum {
	FUNCTION_ESTIMATED,
	FUNCTION_INSTRUCTIONS,
	FUNCTION_CALLS,
	FUNCTION_CYCLES,
	FUNCTION_COLUMNS
};

/* What was @decoded and what is estimated to be @unseen, together. */
static inline uint64_t estimate_of(uint64_t decoded, double unseen)
{
	return decoded + (unseen > 0 ? (uint64_t)MIN(unseen + 0.5, 0x1p62) : 0);
}

/* Starts as all zeros. */
struct fold {
	struct image_sums *images, *latest;
};

/* @symbol is a symbol_function(), or NULL for code in none.  There are FUNCTION_COLUMNS @values. */
typedef void (*function_handler)(void *context, struct image *image, int32_t group,
				 struct symbol *symbol, const uint64_t *values);

void fold_block(struct fold *fold, const struct block_count *block);
/* Hands over each function's sums, and leaves the fold empty. */
void fold_flush(struct fold *fold, function_handler handler, void *context);

#endif
