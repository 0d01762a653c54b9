// SPDX-License-Identifier: MIT
#include "decode/region.h"

#include "symbols/symbols.h"
#include "decode/etm4/cuts.h"
#include "decode/etm4/runs.h"

#define MIN_BLOCKS 64
/* For a short piece of JIT code, of which there may be very many. */
#define SHORT_REGION 256
#define SHORT_MIN_BLOCKS 8

/* The index has a table for each page of code that ran, with a list of blocks for each span in it. */
#define INDEX_PAGE 4096
#define INDEX_SPAN 16

struct index_page {
	uint32_t newest[INDEX_PAGE / INDEX_SPAN]; /* of the blocks that start there; 0 if none */
};

static size_t index_size(const struct region *region)
{
	return region->key.size / INDEX_PAGE + 1;
}

/* Only as much of it as the region can use. */
static size_t index_page_size(const struct region *region)
{
	return MIN(sizeof(struct index_page),
		   (region->key.size / INDEX_SPAN + 1) * sizeof(uint32_t));
}

struct region *region_new(struct image *image, const struct region_key *key,
			  const struct decoder_options *options)
{
	struct region *region = xcalloc(1, sizeof(*region));

	region->bytes = image_get(image);
	region->image = image_original(image);
	region->absent = image_why_absent(image);
	region->from_memory = image_is_jit(image) || region->image != image;
	region->key = *key;
	region->options = options;
	if (key->group >= GROUP_INTERPRETER) {
		region->entry = image_entry_offset(region->image) - key->offset;
		region->init = image_init_offset(region->image) - key->offset;
	}
	if (options->on_events && options->needs.detail == DETAIL_EDGES &&
	    key->group != GROUP_UNSELECTED)
		region->runs = runs_new();
	if (options->on_events && detail_has_stretches(options->needs.detail))
		cuts_reset(region);
	region->cuts_runs = options->needs.wants_runs && key->group != GROUP_UNSELECTED &&
			    options->needs.wants_runs(options->context, region->image);
	region->nr_blocks = FIRST_BLOCK;
	region->max_blocks = key->size < SHORT_REGION ? SHORT_MIN_BLOCKS : MIN_BLOCKS;
	region->blocks = xcalloc(region->max_blocks, sizeof(*region->blocks));
	region->older = xcalloc(region->max_blocks, sizeof(*region->older));
	region->index = xcalloc(index_size(region), sizeof(*region->index));
	return region;
}

void region_free(struct region *region)
{
	image_put(region->bytes);
	free(region->blocks);
	free(region->older);
	for (size_t i = 0; i < index_size(region); i++)
		free(region->index[i]);
	free(region->index);
	free(region->extras);
	free(region->cuts);
	free(region->sole_calls);
	runs_free(region->runs);
	free(region);
}

size_t region_memory(const struct region *region)
{
	size_t each = sizeof(*region->blocks) + sizeof(*region->older) +
		      (region->extras ? sizeof(*region->extras) : 0);

	return sizeof(*region) + region->max_blocks * each +
	       index_size(region) * sizeof(*region->index) +
	       region->nr_index_pages * index_page_size(region) +
	       region->nr_cuts * (sizeof(*region->cuts) + sizeof(*region->sole_calls)) +
	       (region->runs ? runs_memory(region->runs) : 0);
}

/* The head of the list for blocks that begin at @start, which is at most the region's size. */
static inline uint32_t *list_at(struct region *region, uint32_t start)
{
	struct index_page **page = &region->index[start / INDEX_PAGE];

	if (unlikely(!*page)) {
		*page = xcalloc(1, index_page_size(region));
		region->nr_index_pages++;
	}
	return &(*page)->newest[start % INDEX_PAGE / INDEX_SPAN];
}

/* Searches the list from block @at on.  @size is 0 unless it is for a BLOCK_CUT. */
static inline uint32_t find_block(const struct region *region, uint32_t at, uint32_t start,
				  uint32_t size)
{
	for (; at; at = region->older[at]) {
		const struct block *block = &region->blocks[at];

		if (block->start == start && (block->end == BLOCK_CUT ? block->size : 0) == size)
			break;
	}
	return at;
}

static void grow(struct region *region)
{
	size_t half = region->max_blocks;

	region->max_blocks *= 2;
	region->blocks = xrealloc(region->blocks, region->max_blocks, sizeof(*region->blocks));
	region->older = xrealloc(region->older, region->max_blocks, sizeof(*region->older));
	if (region->extras) {
		region->extras = xrealloc(region->extras, 2 * half, sizeof(*region->extras));
		memset(region->extras + half, 0, half * sizeof(*region->extras));
	}
}

/* The caller has filled in the next one. */
static uint32_t add_block(struct region *region, uint32_t *list)
{
	uint32_t index = region->nr_blocks++;

	region->older[index] = *list;
	*list = index;
	if (region->nr_blocks == region->max_blocks)
		grow(region);
	return index;
}

/* Code from memory has no holes, and what lies next to it in its image may not be there yet. */
static NOINLINE const uint8_t *memory_code(struct region *region, uint32_t at, size_t *avail)
{
	const uint8_t *bytes = image_bytes(region->bytes, region->key.offset + at, avail);

	if (!bytes)
		return NULL;
	region->code = bytes;
	region->code_start = at;
	region->code_end = MIN(at + *avail, region->key.size);
	*avail = region->code_end - at;
	return bytes;
}

const uint8_t *region_code(struct region *region, uint32_t at, size_t *avail)
{
	if (at < region->code_start || at >= region->code_end) {
		uint32_t into = (region->key.offset + at) % BLANK_SIZE, before = MIN(into, at);
		const uint8_t *bytes;
		size_t len;

		if (at >= region->key.size)
			return NULL;
		if (region->from_memory)
			return memory_code(region, at, avail);
		bytes = image_bytes(region->bytes, region->key.offset + at - into, &len);
		if (!bytes || len <= into)
			return NULL;
		len = MIN(len, BLANK_SIZE);
		if (!bytes[into] && !memcmp(bytes, bytes + 1, len - 1))
			return NULL;
		region->code = bytes + into - before;
		region->code_start = at - before;
		region->code_end = MIN(at + len - into, region->key.size);
	}
	*avail = region->code_end - at;
	return region->code + (at - region->code_start);
}

static bool read_far_word(struct region *region, uint32_t at, uint32_t *word)
{
	uint8_t bytes[sizeof(*word)];
	size_t avail;
	const uint8_t *code = region_code(region, at, &avail);

	if (likely(code && avail >= sizeof(bytes))) {
		*word = load_le32(code);
		return true;
	}
	for (unsigned int i = 0; i < sizeof(bytes); i++) {
		code = region_code(region, at + i, &avail);
		if (!code)
			return false;
		bytes[i] = *code;
	}
	*word = load_le32(bytes);
	return true;
}

inline bool region_word(struct region *region, uint32_t at, uint32_t *word)
{
	if (at < region->code_start || at + sizeof(*word) > region->code_end)
		return read_far_word(region, at, word);
	*word = load_le32(region->code + (at - region->code_start));
	return true;
}

bool region_has_zeros(struct region *region, const struct block *block, uint32_t size)
{
	uint32_t word;

	for (uint32_t at = 0; block->has_zeros && at < size; at += sizeof(word))
		if (region_word(region, block->start + at, &word) && !word)
			return true;
	return false;
}

/*
 * Moves *@at to the first word that is zero or like a waypoint, and reads that.  False where the code
 * ends before one.
 */
static inline bool skip_plain(struct region *region, uint32_t *at, uint32_t *word)
{
	for (; region_word(region, *at, word); *at += sizeof(*word)) {
		const uint8_t *code = region->code;
		uint32_t start = region->code_start, end = region->code_end;

		while (*word && !a64_may_be_waypoint(*word) && *at + 2 * sizeof(*word) <= end) {
			*at += sizeof(*word);
			*word = load_le32(code + (*at - start));
		}
		if (!*word || a64_may_be_waypoint(*word))
			return true;
	}
	return false;
}

static inline void scan(struct region *region, uint32_t start, struct block *block)
{
	struct waypoint waypoint;
	uint32_t at = start, opcode;

	*block = (struct block){ .start = start, .end = BLOCK_OPEN };
	while (block->end == BLOCK_OPEN && skip_plain(region, &at, &opcode)) {
		if (!opcode) {
			block->has_zeros = true;
		} else if (a64_waypoint(opcode, region->key.waits, &waypoint)) {
			block->target = (int32_t)at + waypoint.distance;
			block->branch = waypoint.branch;
			block->end = waypoint.conditional ? BLOCK_CONDITIONAL : BLOCK_UNCONDITIONAL;
			block->extension = waypoint.extension;
		}
		at += sizeof(opcode);
	}
	block->size = at - start;
}

static NOINLINE uint32_t add_scanned(struct region *region, uint32_t *list, uint32_t start)
{
	scan(region, start, &region->blocks[region->nr_blocks]);
	return add_block(region, list);
}

uint32_t region_block(struct region *region, uint32_t start)
{
	uint32_t *list = list_at(region, start);

	return find_block(region, *list, start, 0) ?: add_scanned(region, list, start);
}

uint32_t region_cut(struct region *region, uint32_t start, uint32_t size, uint32_t instructions)
{
	uint32_t *list = list_at(region, start), found = find_block(region, *list, start, size);

	if (found)
		return found;
	region->blocks[region->nr_blocks] = (struct block){
		.start = start, .size = size, .instructions = instructions, .end = BLOCK_CUT
	};
	return add_block(region, list);
}

struct block_extra *region_extra(struct region *region, uint32_t block)
{
	if (!region->extras)
		region->extras = xcalloc(region->max_blocks, sizeof(*region->extras));
	return &region->extras[block];
}

bool block_may_fall_through(const struct block *block)
{
	/* Some trace units report a branch to the next instruction as not taken. */
	return block->end == BLOCK_CONDITIONAL ||
	       (!branch_is_indirect(block->branch) &&
		block->target == (int32_t)(block->start + block->size));
}

uint32_t region_link(struct region *region, uint32_t index, bool taken)
{
	const struct block *block = &region->blocks[index];
	uint32_t to = taken ? (uint32_t)block->target : block->start + block->size, next;

	if (block->end == BLOCK_OPEN || block->has_zeros ||
	    (!taken && !block_may_fall_through(block)))
		return LINK_NONE;
	if (branch_is_indirect(block->branch))
		next = LINK_INDIRECT;
	else
		next = to < region->key.size ? region_block(region, to) : LINK_NONE;
	region->blocks[index].next[taken] = next;
	return next;
}

void region_collect(struct region *region, const struct count_sink *sink)
{
	for (uint32_t i = FIRST_BLOCK; i < region->nr_blocks; i++) {
		struct block *block = &region->blocks[i];
		struct block_count count = {
			.image = region->image,
			.group = region->key.group % GROUP_TRAMPOLINES,
			.charged = region->key.group >= GROUP_INTERPRETER,
			.offset = region->key.offset + block->start,
			.size = block->size,
			.instructions = block->end == BLOCK_CUT ? block->instructions :
								  block->size / 4,
			.count = block->count,
		};

		if (region->extras) {
			count.cycles = region->extras[i].cycles;
			count.unseen = region->extras[i].unseen;
			region->extras[i] = (struct block_extra){ 0 };
		}
		if ((count.count || count.cycles) && sink->block && count.group != GROUP_UNSELECTED)
			sink->block(sink->context, &count);
		block->count = 0;
	}
}
