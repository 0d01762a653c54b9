// SPDX-License-Identifier: MIT
#include "decode/etm4/cuts.h"

#include "symbols/symbols.h"
#include "decode/etm4/packet.h"

#define MAX_CUTS (UINT32_MAX / CUT_SCALE)
/* One where the packet begins, and one after each block. */
#define PACKET_CUTS_MAX (1 + PACKET_ATOMS_MAX)

static uint32_t clamp_to_region(const struct region *region, uint64_t offset)
{
	return MIN(offset - MIN(offset, region->key.offset), region->key.size);
}

/* The function around @at, or the space between two.  The latest is remembered. */
static struct extent extent_at(struct region *region, uint32_t at)
{
	const struct decoder_options *options = region->options;
	struct extent *extent = &region->extent;
	uint64_t offset = region->key.offset + at, start = 0, end = UINT64_MAX;
	struct symbol *symbol, *symbols;
	size_t count;

	if (at >= extent->start && at < extent->end)
		return *extent;
	symbols = image_symbols(region->image, &count);
	symbol = image_symbol_from(region->image, offset);
	if (symbol && symbol->start <= offset) {
		start = symbol->start;
		end = symbol->end;
	} else {
		size_t after = symbol ? (size_t)(symbol - symbols) : count;

		start = after ? symbols[after - 1].end : start;
		end = symbol ? symbol->start : end;
		symbol = NULL;
	}
	*extent = (struct extent){
		.start = clamp_to_region(region, start),
		.end = clamp_to_region(region, end),
		.marked = symbol && options->needs.detail == DETAIL_MARKED &&
			  options->needs.is_marked(options->context, region->image, symbol),
	};
	return *extent;
}

/* An indirect jump that keeps its stack is a switch statement or a tail call, and ends no frame. */
static bool may_leave_frames(struct region *region, const struct block *block)
{
	bool sets_stack_pointer = false;
	uint32_t opcode = 0;

	for (uint32_t at = 0; at < block->size && region_word(region, block->start + at, &opcode);
	     at += 4)
		sets_stack_pointer |= a64_sets_stack_pointer(opcode);
	return sets_stack_pointer || a64_branches_by_link_register(opcode);
}

/* Whether the end of @block, within @function, makes a cut.  If so, it fills that in. */
static bool cut_after(struct region *region, const struct block *block, bool taken,
		      const struct extent *function, struct cut *cut)
{
	bool every_call = region->options->needs.detail == DETAIL_CALLS;
	uint32_t next = block->next[taken];

	*cut = (struct cut){
		.end = block->start + block->size,
		.target = next == LINK_INDIRECT ? 0 : region->blocks[next].start,
		.branch = taken ? block->branch : BRANCH_NONE,
		.shown = every_call,
	};
	switch (cut->branch) {
	case BRANCH_CALL:
		cut->shown = cut->shown || extent_at(region, cut->target).marked;
		return true;
	case BRANCH_INDIRECT_CALL:
	case BRANCH_RETURN:
		return true;
	case BRANCH_EXCEPTION_RETURN:
		return cut->shown = true;
	case BRANCH_INDIRECT_JUMP:
		cut->target = function->start;
		cut->size = region->cuts_runs ? 0 : function->end - function->start;
		cut->shown |= function->marked;
		return cut->shown || may_leave_frames(region, block);
	default:
		if (cut->target >= function->start && cut->target < function->end)
			return region->cuts_runs && cut->branch != BRANCH_NONE;
		cut->shown = cut->shown || function->marked ||
			     extent_at(region, cut->target).marked;
		return cut->shown;
	}
}

static enum cut_list classify(const struct cut *cuts, size_t count)
{
	size_t calls = 0;

	for (size_t i = 0; i < count; i++) {
		if (cuts[i].shown && cuts[i].branch != BRANCH_INDIRECT_JUMP)
			return LIST_SHOWN;
		calls += branch_is_call(cuts[i].branch);
	}
	return MIN(calls, LIST_CALLS);
}

static void append(struct region *region, const struct cut *cut)
{
	size_t count = region->nr_cuts;

	*APPEND(region->sole_calls, count) = cut->list == LIST_CALL ? cut->end : 0;
	*APPEND(region->cuts, region->nr_cuts) = *cut;
}

void cuts_reset(struct region *region)
{
	free(TAKE(region->cuts));
	free(TAKE(region->sole_calls));
	region->nr_cuts = 0;
	append(region, &(struct cut){ 0 });
}

static bool store(struct region *region, struct cut *cuts, size_t count, struct memo_entry *entry)
{
	bool marked_only = region->options->needs.detail == DETAIL_MARKED;
	struct cut *last = &cuts[count - 1];

	if (region->nr_cuts + count > MAX_CUTS)
		return false;
	cuts->list = classify(cuts, count);
	last->last = true;
	if (!marked_only || cuts->list != LIST_NOTHING)
		entry->instructions += CUT_SCALE * region->nr_cuts;
	if (marked_only && (last->branch == BRANCH_RETURN || last->branch == BRANCH_INDIRECT_JUMP))
		entry->next = (last->branch == BRANCH_RETURN ? STATE_RETURN : STATE_JUMP) +
			      (region->nr_cuts + count - 1) * sizeof(struct memo_entry);
	for (size_t i = 0; i < count; i++)
		append(region, &cuts[i]);
	return true;
}

static bool has_probe(const struct region *region, const struct block *block)
{
	const struct decoder_options *options = region->options;

	return options->needs.has_probe &&
	       options->needs.has_probe(options->context, region->image,
					region->key.offset + block->start, block->size);
}

bool cuts_learn(struct region *region, uint32_t index, uint32_t atoms, struct memo_entry *entry)
{
	struct cut cuts[PACKET_CUTS_MAX], *cut = cuts;
	uint32_t left = entry->instructions;

	if (left >= CUT_SCALE)
		return false;
	for (bool first = true; atoms > 1; atoms >>= 1, first = false) {
		const struct block *block = &region->blocks[index];
		const struct extent function = extent_at(region, block->start);

		if (block->start + block->size > function.end || has_probe(region, block))
			return false;
		/* An indirect branch may have led here. */
		if (first && function.marked && block->start == function.start)
			*cut++ =
				(struct cut){ .target = block->start, .left = left, .shown = true };
		left -= block->size / 4;
		if (cut_after(region, block, atoms & 1, &function, cut))
			cut++->left = left;
		index = block->next[atoms & 1];
	}
	return cut == cuts || store(region, cuts, cut - cuts, entry);
}
