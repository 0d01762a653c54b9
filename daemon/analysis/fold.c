// SPDX-License-Identifier: MIT
#include "analysis/fold.h"

#include <uthash.h>

struct function_sums {
	struct symbol *symbol; /* NULL for code in no function */
	uint64_t values[FUNCTION_COLUMNS];
	double unseen; /* instructions */
	uint64_t handovers; /* entries into its pieces that began no call */
};

struct image_sums {
	struct sums_key {
		uint64_t image_id;
		int64_t group;
	} key;
	struct image *image;
	struct symbol *symbols;
	size_t nr_symbols;
	/* For each symbol, and then for none: its place in @sums plus one, or 0. */
	uint32_t *slots;
	struct function_sums *sums;
	size_t nr_sums;
	/* Where the last block ended.  The next block is often in it too. */
	struct function_sums *latest;
	struct symbol *latest_piece;
	UT_hash_handle hh;
};

static struct image_sums *sums_for(struct fold *fold, const struct block_count *block)
{
	struct image_sums *sums = fold->latest;
	struct sums_key key;

	if (sums && sums->image == block->image && sums->key.group == block->group)
		return sums;
	key = (struct sums_key){ image_id(block->image), block->group };
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, fold->images, &key, sizeof(key), sums);
	if (!sums) {
		sums = xcalloc(1, sizeof(*sums));
		sums->key = key;
		sums->image = image_get(block->image);
		sums->symbols = image_symbols(block->image, &sums->nr_symbols);
		sums->slots = xcalloc(sums->nr_symbols + 1, sizeof(*sums->slots));
		HASH_ADD(hh, fold->images, key, sizeof(key), sums);
	}
	fold->latest = sums;
	return sums;
}

static struct function_sums *function_for(struct image_sums *sums, struct symbol *symbol)
{
	uint32_t *slot = &sums->slots[symbol ? (size_t)(symbol - sums->symbols) : sums->nr_symbols];

	if (!*slot) {
		APPEND(sums->sums, sums->nr_sums)->symbol = symbol;
		*slot = sums->nr_sums;
	}
	return &sums->sums[*slot - 1];
}

static inline void add_code(struct function_sums *function, struct symbol *piece,
			    const struct block_count *block, uint64_t at, uint32_t instructions)
{
	function->unseen += instructions * block->unseen;
	function->values[FUNCTION_INSTRUCTIONS] += instructions * block->count;
	if (!piece)
		return;
	if (piece->start == at && symbol_is_entry(piece))
		function->values[FUNCTION_CALLS] += block->count;
	if (unlikely(symbol_is_split(piece)) &&
	    symbol_hands_over(block->image, piece, at + 4 * ((uint64_t)instructions - 1)))
		function->handovers += block->count;
}

/* Shares @block's code among its functions, and returns the last. */
static NOINLINE struct function_sums *split_block(struct image_sums *sums,
						  const struct block_count *block)
{
	uint64_t at = block->offset, end = at + block->size;
	uint32_t left = block->instructions;
	/* Thumb code is not split, since where its instructions begin is not known here. */
	bool splits = block->size == 4 * (uint64_t)left;
	struct function_sums *function;

	do {
		struct symbol *next = image_symbol_from(block->image, at);
		struct symbol *symbol = next && next->start <= at ? next : NULL;
		uint64_t edge = symbol ? symbol->end : next ? next->start : end;
		uint32_t here = splits && edge < end ? MIN(howmany(edge - at, 4), left) : left;

		function = function_for(sums, symbol_function(symbol));
		sums->latest_piece = symbol;
		add_code(function, symbol, block, at, here);
		at += 4 * (uint64_t)here;
		left -= here;
	} while (left);
	return function;
}

void fold_block(struct fold *fold, const struct block_count *block)
{
	struct image_sums *sums = sums_for(fold, block);
	struct symbol *symbol = sums->latest_piece;

	if (!block->instructions)
		return;
	if (symbol && block->offset >= symbol->start && block->offset + block->size <= symbol->end)
		add_code(sums->latest, symbol, block, block->offset, block->instructions);
	else
		sums->latest = split_block(sums, block);
	/* Cycles are reported at branches, so they go to the code that ends the block. */
	sums->latest->values[FUNCTION_CYCLES] += block->cycles;
}

/* A large program's symbols and their names are no longer in the processor's cache. */
static void prefetch_names(const struct function_sums *next, size_t count)
{
	if (count <= 2)
		return;
	__builtin_prefetch(next[2].symbol);
	if (next[1].symbol)
		__builtin_prefetch(next[1].symbol->linkage_name);
}

void fold_flush(struct fold *fold, function_handler handler, void *context)
{
	struct image_sums *sums = fold->images;

	HASH_CLEAR(hh, fold->images);
	fold->latest = NULL;
	for (struct image_sums *next; sums; sums = next) {
		for (struct function_sums *f = sums->sums; f < sums->sums + sums->nr_sums; f++) {
			prefetch_names(f, sums->sums + sums->nr_sums - f);
			f->values[FUNCTION_CALLS] -= MIN(f->handovers, f->values[FUNCTION_CALLS]);
			f->values[FUNCTION_ESTIMATED] =
				estimate_of(f->values[FUNCTION_INSTRUCTIONS], f->unseen);
			handler(context, sums->image, (int32_t)sums->key.group, f->symbol,
				f->values);
		}
		next = sums->hh.next;
		image_put(sums->image);
		free(sums->slots);
		free(sums->sums);
		free(sums);
	}
}
