// SPDX-License-Identifier: MIT
/* The pieces that come with their code: those of a jitdump, and CPython's trampolines. */
#include "capture/jit/reader.h"

#include "symbols/symbols.h"
#include "decode/etm4/a64.h"

/*
 * Pieces that follow each other into fresh memory become one entry, which the decoder follows faster.
 * A gap within it is too small for other code, but CPython leaves room there for unwind tables.
 */
#define MAX_GAP 96
#define MAX_PYTHON_GAP 320
#define MAX_JOIN_NS (100 * NSEC_PER_MSEC)
/* For one page at a time.  A short record can make a long piece be read again. */
#define MAX_LOADED (256 * MIB)
#define BATCH_BYTES (64 * KIB)
/* A runtime writes code, and within this time reads the clock for its record. */
#define RECORD_DELAY_NS (100 * NSEC_PER_MSEC)
#define MAX_DOUBTS 64

/* A piece that memory did not agree with.  A record that is still in a buffer may explain that. */
struct doubt {
	struct region region; /* with a reference, and from when it is in doubt */
	uint64_t found_ns;
};

/* An image in the making, and the entries that wait for it. */
struct batch {
	struct jit_reader *reader;
	struct jit_page *page;
	struct buffer code, names, text;
	struct pending_symbol {
		size_t start, end, name;
	} * symbols;
	struct region *regions; /* those with no image get this one; others have a reference */
	size_t nr_symbols, nr_regions;
	bool can_extend; /* the last of them */
	bool is_private;
};

/* Returns whether all of these addresses were fresh. */
static bool occupy(struct jit_page *page, uint64_t start, uint64_t end, bool mark)
{
	uint64_t *occupied = page->state->occupied;
	bool fresh = true;

	for (size_t word = (start - page->address) / 4; word < howmany(end - page->address, 4);
	     word++) {
		fresh &= !(occupied[word / 64] >> word % 64 & 1);
		occupied[word / 64] |= (uint64_t)mark << word % 64;
	}
	return fresh;
}

static void lift_doubt(struct jit_page *page, size_t index, bool restore)
{
	struct page_state *state = page->state;
	struct doubt doubt = state->doubts[index];

	state->doubts[index] = state->doubts[--state->nr_doubts];
	if (restore)
		jit_page_add(page, JIT_DECLARED, &doubt.region);
	image_put(doubt.region.mapping.image);
}

static void add_region(struct jit_page *page, const struct region *region)
{
	const struct page_state *state = page->state;

	for (size_t i = state->nr_doubts; i--;) {
		const struct doubt *doubt = &state->doubts[i];

		if (doubt->region.mapping.start < region->mapping.end &&
		    region->mapping.start < doubt->region.mapping.end)
			lift_doubt(page, i,
				   region->life.from_ns <= doubt->found_ns + RECORD_DELAY_NS);
	}
	jit_page_add(page, JIT_DECLARED, region);
}

static struct image *make_image(const struct batch *batch)
{
	uint8_t *bytes;
	struct image *image = image_of_jit_code(batch->page->account, batch->code.len, &bytes);

	memcpy(bytes, batch->code.bytes, batch->code.len);
	for (size_t i = 0; i < batch->nr_symbols; i++)
		image_add_symbol(image, batch->symbols[i].start, batch->symbols[i].end,
				 (const char *)batch->names.bytes + batch->symbols[i].name);
	if (batch->is_private)
		image_set_readers(image, batch->reader->target.readers);
	return image;
}

static void flush(struct batch *batch)
{
	CLEANUP(image_put) struct image *image = batch->nr_symbols ? make_image(batch) : NULL;

	for (size_t i = 0; i < batch->nr_regions; i++) {
		struct region *region = &batch->regions[i];
		CLEANUP(image_put) struct image *own = region->mapping.image;

		region->mapping.image = own ?: image;
		add_region(batch->page, region);
	}
	free(TAKE(batch->symbols));
	free(TAKE(batch->regions));
	batch->code.len = batch->names.len = batch->nr_symbols = batch->nr_regions = 0;
	batch->can_extend = batch->is_private = false;
}

static void queue_region(struct batch *batch, const struct region *region)
{
	*APPEND(batch->regions, batch->nr_regions) = *region;
	batch->can_extend = false;
}

static void queue_doubt(struct batch *batch, struct region region, enum jit_doubt doubt)
{
	region.mapping.image = image_get(jit_doubt_image(doubt));
	region.mapping.offset = region.mapping.start;
	queue_region(batch, &region);
}

static bool extend(struct batch *batch, const struct region *new, size_t max_gap)
{
	struct region *last = batch->can_extend ? &batch->regions[batch->nr_regions - 1] : NULL;
	size_t gap = last ? new->mapping.start - last->mapping.end : SIZE_MAX;

	if (!last || gap > max_gap || new->life.from_ns - last->life.from_ns > MAX_JOIN_NS ||
	    !occupy(batch->page, roundup(last->mapping.end, 4), new->mapping.start, false))
		return false;
	memset(buffer_extend(&batch->code, gap), 0, gap);
	last->mapping.end = new->mapping.end;
	return true;
}

/* A trampoline is the same in every CPython, and so no secret. */
static bool is_private(const struct jit_piece *piece, const char *name)
{
	return piece->size > MAX_TRAMPOLINE ||
	       strncmp(name, PYTHON_PREFIX, strlen(PYTHON_PREFIX)) != 0;
}

static void queue_short(struct batch *batch, const struct jit_piece *piece, struct region *region,
			bool fresh, const char *name, const uint8_t *code)
{
	if (!fresh || !extend(batch, region, is_private(piece, name) ? MAX_GAP : MAX_PYTHON_GAP)) {
		size_t padding = (piece->start - batch->code.len) % 4;

		memset(buffer_extend(&batch->code, padding), 0, padding);
		region->mapping.offset = batch->code.len;
		queue_region(batch, region);
		batch->can_extend = fresh;
	}
	*APPEND(batch->symbols, batch->nr_symbols) = (struct pending_symbol){
		batch->code.len, batch->code.len + piece->size, batch->names.len
	};
	buffer_add(&batch->code, code, piece->size);
	buffer_add(&batch->names, name, strlen(name) + 1);
	batch->is_private |= is_private(piece, name);
}

static void queue_long(struct batch *batch, const struct jit_piece *piece, struct region *region,
		       const char *name, const uint8_t *code)
{
	bool is_new;
	struct long_piece *whole = reader_long_piece(batch->reader, piece, name, &is_new);

	if (is_new)
		memcpy(whole->bytes, code, piece->size);
	if (is_new && is_private(piece, name))
		image_set_readers(whole->image, batch->reader->target.readers);
	region->mapping.image = image_get(whole->image);
	queue_region(batch, region);
}

static void queue_piece(struct batch *batch, const struct listed_piece *listed)
{
	const struct jit_piece *piece = &listed->piece;
	struct region region = { piece_within(piece, batch->page),
				 { piece_earliest_ns(piece), TIME_NEVER },
				 .maker = piece->kind == PIECE_DATED ? piece->maker : 0 };
	bool fresh = occupy(batch->page, region.mapping.start, region.mapping.end, true);
	const uint8_t *code = catalog_load(listed->catalog, piece, &batch->text);
	const char *name = (const char *)batch->text.bytes;

	if (!code) {
		queue_doubt(batch, region, JIT_GONE);
		return;
	}
	name = *name ? name : SYMBOL_UNKNOWN;
	if (piece->kind == PIECE_UNDATED && !fresh) {
		queue_doubt(batch, region, JIT_CHANGED);
		region.life.from_ns = piece->time_ns;
	}
	if (piece_crosses_pages(piece))
		queue_long(batch, piece, &region, name, code);
	else
		queue_short(batch, piece, &region, fresh, name, code);
}

void declared_add(struct jit_reader *reader, struct jit_page *page, struct listed_piece *pieces,
		  size_t count)
{
	struct batch batch = { reader, page };
	uint64_t loaded = 0;

	for (size_t i = 0; i < count; i++) {
		loaded += pieces[i].piece.size;
		/* Further entries would take memory too, so one stands for all that are left. */
		if (jit_account_is_full(page->account) || loaded > MAX_LOADED) {
			flush(&batch);
			if (!page->state->is_shut)
				page_add_doubt(page, JIT_DECLARED, page->address,
					       page->address + JIT_PAGE,
					       piece_earliest_ns(&pieces[i].piece), JIT_NO_ROOM);
			page->state->is_shut = true;
			occupy(page, page->address, page->address + JIT_PAGE, true);
			declared_free(page->state);
			break;
		}
		page->state->is_shut = false;
		queue_piece(&batch, &pieces[i]);
		if (batch.code.len >= BATCH_BYTES || batch.nr_regions >= PAGE_WORDS)
			flush(&batch);
	}
	flush(&batch);
	page->state->has_declared |= count > 0;
	page->state->unchecked |= count > 0;
	buffer_clear(&batch.code);
	buffer_clear(&batch.names);
	buffer_clear(&batch.text);
}

/* Where the first word of @mapping is that the page no longer has; 0 if there is none. */
static uint64_t first_difference(const struct jit_page *page, const struct mapping *mapping,
				 const struct reading *reading)
{
	uint64_t start = roundup(mapping->start, 4);
	size_t len = mapping->end - MIN(start, mapping->end);
	const uint8_t *now = reading->bytes + (start - page->address);
	uint8_t code[JIT_PAGE];

	len = image_read(mapping->image, mapping->offset + (start - mapping->start), code, len);
	for (size_t at = 0; at + 4 <= len; at += 4) {
		uint32_t word;

		memcpy(&word, now + at, sizeof(word));
		/* Code that was freed may have been wiped.  Gaps between pieces are zeros here. */
		if (word_differs(code, now, at, len, start) && word &&
		    !a64_is_breakpoint(le32toh(word)) &&
		    image_symbol_at(mapping->image,
				    mapping->offset + (start + at - mapping->start)))
			return start + at;
	}
	return 0;
}

static void add_doubt(struct jit_page *page, struct region region, uint64_t agreed_ns,
		      uint64_t found_ns)
{
	struct page_state *state = page->state;

	region.life = (struct lifetime){ MAX(region.life.from_ns, agreed_ns), TIME_NEVER };
	page_add_doubt(page, JIT_DECLARED, region.mapping.start, region.mapping.end,
		       region.life.from_ns, JIT_CHANGED);
	if (state->nr_doubts == MAX_DOUBTS)
		return;
	image_get(region.mapping.image);
	*APPEND(state->doubts, state->nr_doubts) = (struct doubt){ region, found_ns };
}

void declared_check(struct jit_page *page, const struct reading *reading, uint64_t agreed_ns)
{
	const struct exec_context then = { .from_ns = reading->time_ns, .until_ns = TIME_NEVER };
	struct page_state *state = page->state;
	struct region found;

	for (size_t i = state->nr_doubts; i--;) {
		if (!first_difference(page, &state->doubts[i].region.mapping, reading)) {
			state->doubts[i].region.life.from_ns = reading->since_ns;
			lift_doubt(page, i, true);
		}
	}
	state->unchecked = false;
	for (uint64_t at = page->address, wrong; at < page->address + JIT_PAGE;) {
		enum lookup lookup = jit_page_find(page, JIT_DECLARED, &then, at, &found);
		bool is_code = lookup == LOOKUP_FOUND && image_is_jit(found.mapping.image);

		/* One that came during the reading is for the next. */
		if (lookup == LOOKUP_AMBIGUOUS ||
		    (is_code && found.life.from_ns > reading->time_ns)) {
			state->unchecked = true;
			at = lookup == LOOKUP_AMBIGUOUS ? at + 4 : found.mapping.end;
			continue;
		}
		wrong = is_code ? first_difference(page, &found.mapping, reading) : 0;
		if (wrong) {
			jit_narrow_to_function(&found.mapping, wrong);
			add_doubt(page, found, agreed_ns, reading->time_ns);
		}
		at = MAX(found.mapping.end, at + 1);
	}
}

void declared_free(struct page_state *state)
{
	while (state->nr_doubts)
		image_put(state->doubts[--state->nr_doubts].region.mapping.image);
	free(TAKE(state->doubts));
}
