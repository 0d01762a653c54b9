// SPDX-License-Identifier: MIT
/*
 * Code that is known only from readings of its page, and perhaps named by lines of a perf map.
 *
 * Bytes count only for the time in which they are known to have been there.  A line has no time, so a
 * name goes with the bytes that were first read after it, and is lost when those change.
 */
#include "capture/jit/reader.h"

#include "symbols/symbols.h"
#include "decode/etm4/a64.h"

/* Changes in code with no name that are no further apart than this count as one. */
#define JOIN_WORDS 32
#define BLOCK_SIZE (32 * KIB)
#define NO_LINE UINT32_MAX

/* Words of the page that have one history. */
struct segment {
	uint16_t first, end;
	bool has_line; /* ->line is the latest that covers it */
	bool named; /* by that line */
	bool contested; /* that line is not the first for its address */
	bool is_new; /* its entry is yet to be added */
	struct listed_piece line;
	struct region region; /* its entry, with a reference; with no image, it has none */
};

struct observed {
	struct segment *segments; /* all of the page, in order */
	size_t count;
	bool has_bytes;
	bool in_doubt; /* an entry for the whole page hides those of the segments */
	bool map_withdrawn;
	uint8_t bytes[JIT_PAGE];
};

struct update {
	struct jit_reader *reader;
	struct jit_page *page;
	struct observed *old;
	const struct reading *reading;
	const uint8_t *bytes; /* now; NULL if they have never been read */

	/* For each word: the latest of the new lines, and whether it took the place of another. */
	const struct listed_piece *lines;
	uint32_t line_at[PAGE_WORDS];
	bool replaces[PAGE_WORDS];

	struct segment *segments;
	size_t count;

	/* For the segments that get a new entry.  It is as long as the page, and a word more. */
	struct image *image;
	uint8_t *image_bytes;
	struct buffer text;
};

static bool same_line(const struct jit_piece *a, const struct jit_piece *b)
{
	return a->start == b->start && a->size == b->size && a->crc == b->crc;
}

static void paint(struct update *u, size_t count)
{
	const struct segment *old = u->old->segments;

	memset(u->line_at, 0xff, sizeof(u->line_at));
	for (uint32_t i = 0; i < count; i++) {
		const struct mapping part = piece_within(&u->lines[i].piece, u->page);
		size_t end = howmany(part.end - u->page->address, 4);

		for (size_t word = (part.start - u->page->address) / 4; word < end; word++) {
			uint32_t before = u->line_at[word];

			u->replaces[word] |= before != NO_LINE &&
					     !same_line(&u->lines[before].piece,
							&u->lines[i].piece);
			u->line_at[word] = i;
		}
	}
	for (size_t word = 0; word < PAGE_WORDS; word++) {
		old += word == old->end;
		if (u->line_at[word] != NO_LINE && old->has_line)
			u->replaces[word] |= !same_line(&old->line.piece,
							&u->lines[u->line_at[word]].piece);
	}
}

static uint32_t word_at(const uint8_t *bytes, size_t word)
{
	uint32_t value;

	memcpy(&value, bytes + 4 * word, sizeof(value));
	return le32toh(value);
}

static bool has_changed(const struct update *u, size_t word)
{
	return u->reading->outcome == READ_DONE &&
	       (!u->old->has_bytes ||
		word_differs(u->old->bytes, u->bytes, 4 * word, JIT_PAGE, u->page->address));
}

static bool is_direct_branch(uint32_t opcode)
{
	struct waypoint waypoint;

	return a64_may_be_waypoint(opcode) && a64_waypoint(opcode, false, &waypoint) &&
	       waypoint.branch != BRANCH_NONE && !branch_is_indirect(waypoint.branch);
}

/* It is the same function if it has only been filled in, or linked to others. */
static bool is_same_function(const struct update *u, const struct segment *s)
{
	for (size_t word = s->first; u->old->has_bytes && word < s->end; word++) {
		uint32_t before = word_at(u->old->bytes, word);

		if (has_changed(u, word) && before &&
		    !(is_direct_branch(before) && is_direct_branch(word_at(u->bytes, word))))
			return false;
	}
	return true;
}

static uint64_t address_of(const struct update *u, size_t word)
{
	return u->page->address + 4 * word;
}

static void hide(struct update *u, const struct segment *s, uint64_t from_ns, enum jit_doubt doubt)
{
	page_add_doubt(u->page, JIT_OBSERVED, address_of(u, s->first), address_of(u, s->end),
		       from_ns, doubt);
}

/* All its pages share one image, unless this one has been there before with other bytes. */
static bool place_in_long_piece(struct update *u, struct segment *s, const struct jit_piece *piece,
				const char *name)
{
	struct mapping *mapping = &s->region.mapping;
	uint64_t start = mapping->start - piece->start, len = mapping->end - mapping->start;
	const uint8_t *bytes = u->bytes + 4 * s->first;
	struct long_piece *whole;
	bool is_new;

	if (!piece_crosses_pages(piece) || piece->start % 4 || piece->size % 4)
		return false;
	whole = reader_long_piece(u->reader, piece, name, &is_new);
	if (is_new)
		image_set_readers(whole->image, u->reader->target.readers);
	if (!ranges_overlap(&whole->filled, start, start + len)) {
		memcpy(whole->bytes + start, bytes, len);
		ranges_add(&whole->filled, start, start + len);
		ranges_merge(&whole->filled, 0);
	} else if (memcmp(whole->bytes + start, bytes, len) != 0) {
		return false;
	}
	mapping->image = image_get(whole->image);
	mapping->offset = start;
	return true;
}

/* The word before the page is there so that the rest of a function does not look like its entry. */
static void place_in_page_image(struct update *u, struct segment *s, const char *name)
{
	struct mapping *mapping = &s->region.mapping;
	size_t start = 4 + 4 * s->first, end = 4 + 4 * s->end;

	if (!u->image) {
		u->image = image_of_jit_code(u->page->account, JIT_PAGE + 4, &u->image_bytes);
		image_set_readers(u->image, u->reader->target.readers);
	}
	memcpy(u->image_bytes + start, u->bytes + start - 4, end - start);
	if (name && s->line.piece.start >= mapping->start)
		image_add_symbol(u->image, start, end, name);
	else if (name && !s->first)
		image_add_symbol(u->image, 0, end, name);
	mapping->image = image_get(u->image);
	mapping->offset = start;
}

/* Gives @s a new entry, from @from_ns. */
static void renew(struct update *u, struct segment *s, uint64_t from_ns)
{
	/* What was made executable together may hold a loop that crosses pages. */
	const struct jit_piece block = { u->page->address / BLOCK_SIZE * BLOCK_SIZE,
					 u->reading->maker ? from_ns : 0, .size = BLOCK_SIZE };
	const char *name = NULL;

	image_put(s->region.mapping.image);
	s->region = (struct region){ { address_of(u, s->first), address_of(u, s->end) },
				     { from_ns, TIME_NEVER } };
	if (jit_account_is_full(u->page->account)) {
		s->region.mapping.offset = s->region.mapping.start;
		s->region.mapping.image = image_get(jit_doubt_image(JIT_NO_ROOM));
		return;
	}
	if (s->named && catalog_load(s->line.catalog, &s->line.piece, &u->text))
		name = (const char *)u->text.bytes;
	if (!place_in_long_piece(u, s, name ? &s->line.piece : &block, name))
		place_in_page_image(u, s, name);
}

/* Appends the part of @old from @first to @end, as it was. */
static struct segment *inherit(struct update *u, const struct segment *old, size_t first,
			       size_t end)
{
	struct segment *s = APPEND(u->segments, u->count);
	struct mapping *mapping = &s->region.mapping;

	*s = *old;
	s->first = first;
	s->end = end;
	if (mapping->image)
		image_get(mapping->image);
	mapping->offset += 4 * (first - old->first);
	mapping->start = address_of(u, first);
	mapping->end = address_of(u, end);
	return s;
}

static bool any_changed(const struct update *u, size_t first, size_t end)
{
	while (first < end && !has_changed(u, first))
		first++;
	return first < end;
}

/* A line that took another's place may have been written before its code. */
static uint64_t named_since(const struct segment *s, uint64_t since_ns)
{
	return s->named && s->contested ? MAX(since_ns, s->line.piece.time_ns) : since_ns;
}

static bool is_shut(const struct update *u, const struct segment *s)
{
	return s->region.mapping.image == jit_doubt_image(JIT_NO_ROOM) &&
	       jit_account_is_full(u->page->account);
}

static void follow_change(struct update *u, struct segment *s)
{
	uint64_t from_ns = named_since(s, u->reading->since_ns);
	uint64_t doubt_ns = u->old->has_bytes ? u->reading->doubt_ns : 0;

	if (is_shut(u, s))
		return;
	if (doubt_ns < from_ns)
		hide(u, s, doubt_ns, JIT_CHANGED);
	renew(u, s, from_ns);
	s->region.maker = from_ns == u->reading->since_ns ? u->reading->maker : 0;
	s->is_new = true;
}

/* With no name to keep whole, what has not changed stays known. */
static void follow_unnamed(struct update *u, const struct segment *old, size_t first, size_t end)
{
	while (first < end) {
		bool changed = has_changed(u, first);
		size_t last = first;
		struct segment *s;

		for (size_t word = first + 1; word < end; word++) {
			if (has_changed(u, word) == changed)
				last = word;
			else if (!changed || word - last > JOIN_WORDS)
				break;
		}
		s = inherit(u, old, first, last + 1);
		if (changed)
			follow_change(u, s);
		first = last + 1;
	}
}

/* The same bytes under a second name may have been the second function's for any time. */
static void follow_renaming(struct update *u, struct segment *s, bool was_named)
{
	uint64_t since_ns = s->region.life.from_ns;
	bool is_sure = u->reading->outcome != READ_FAILED;

	if (was_named)
		hide(u, s, is_sure ? since_ns : piece_earliest_ns(&s->line.piece), JIT_CHANGED);
	renew(u, s, named_since(s, since_ns));
	s->is_new = true;
}

/* These words have no new line. */
static void follow_old(struct update *u, const struct segment *old, size_t first, size_t end)
{
	struct segment *s;

	if (!old->named) {
		follow_unnamed(u, old, first, end);
		return;
	}
	s = inherit(u, old, first, end);
	if (any_changed(u, first, end)) {
		s->named = is_same_function(u, s);
		follow_change(u, s);
	}
}

/* These words have one new line, and begin in @old. */
static void follow_line(struct update *u, const struct segment *old, size_t first, size_t end)
{
	bool replaces = memchr(u->replaces + first, true, end - first);
	bool is_renamed = replaces || !old->named || old->end < end, was_named = false;
	struct segment *s = inherit(u, old, first, end);
	struct lifetime *life = &s->region.life;

	do {
		s->contested |= replaces || old->contested || (old->has_line && !old->named);
		life->from_ns = MAX(life->from_ns, old->region.life.from_ns);
		was_named |= old->named;
	} while (old++->end < end);
	s->line = u->lines[u->line_at[first]];
	s->has_line = s->named = true;
	if (any_changed(u, first, end)) {
		s->contested |= was_named && u->old->has_bytes;
		follow_change(u, s);
	} else if (is_renamed && u->bytes) {
		follow_renaming(u, s, was_named);
	}
}

/* Later lines, which might have replaced these, will not be read. */
static void withdraw_names(struct update *u, uint64_t from_ns)
{
	for (struct segment *s = u->segments; s < u->segments + u->count; s++) {
		if (!s->named)
			continue;
		s->named = false;
		if (!u->bytes)
			continue;
		renew(u, s, MAX(from_ns, s->region.life.from_ns));
		s->is_new = true;
	}
}

/* Neighbours in one image, from one time, need only one entry. */
static void add_entries(struct update *u, bool all)
{
	for (size_t i = 0, next; i < u->count; i = next) {
		struct region region = u->segments[i].region;

		next = i + 1;
		if (!region.mapping.image || !(all || u->segments[i].is_new))
			continue;
		for (; next < u->count && (all || u->segments[next].is_new); next++) {
			const struct region *more = &u->segments[next].region;

			if (!same_code(&region.mapping, &more->mapping) ||
			    more->life.from_ns != region.life.from_ns)
				break;
			region.mapping.end = more->mapping.end;
		}
		jit_page_add(u->page, JIT_OBSERVED, &region);
	}
	for (size_t i = 0; i < u->count; i++)
		u->segments[i].is_new = false;
}

static size_t observed_memory(const struct observed *observed)
{
	return sizeof(*observed) + 2 * observed->count * sizeof(*observed->segments);
}

static void free_segments(const struct jit_page *page, struct observed *observed)
{
	jit_account_refund(page->account, observed_memory(observed));
	for (size_t i = 0; i < observed->count; i++)
		image_put(observed->segments[i].region.mapping.image);
	free(observed->segments);
}

static void rebuild(struct update *u, size_t nr_lines, bool withdraws)
{
	struct observed *old = u->old;
	const struct segment *s = old->segments;
	bool fails = u->reading->outcome == READ_FAILED;

	paint(u, nr_lines);
	for (size_t first = 0, end; first < PAGE_WORDS; first = end) {
		bool has_line = u->line_at[first] != NO_LINE;

		while (s->end <= first)
			s++;
		for (end = first + 1; end < (has_line ? PAGE_WORDS : s->end) &&
				      u->line_at[end] == u->line_at[first];)
			end++;
		(has_line ? follow_line : follow_old)(u, s, first, end);
	}
	if (withdraws)
		withdraw_names(u, u->reader->catalog.map.trusted_ns);
	add_entries(u, old->in_doubt && !fails);
	free_segments(u->page, old);
	old->segments = u->segments;
	old->count = u->count;
	jit_account_charge(u->page->account, observed_memory(old));
}

static struct observed *observed_new(const struct jit_page *page)
{
	struct observed *observed = xcalloc(1, sizeof(*observed));

	APPEND(observed->segments, observed->count)->end = PAGE_WORDS;
	jit_account_charge(page->account, observed_memory(observed));
	return observed;
}

void observed_update(struct jit_reader *reader, struct jit_page *page,
		     const struct reading *reading, const struct listed_piece *lines, size_t count)
{
	struct observed *old = page->state->observed = page->state->observed ?: observed_new(page);
	bool is_read = reading->outcome == READ_DONE, fails = reading->outcome == READ_FAILED;
	bool differs = is_read &&
		       (!old->has_bytes || memcmp(old->bytes, reading->bytes, JIT_PAGE) != 0);
	bool withdraws = reader->catalog.map.refused && !old->map_withdrawn;

	if (count || differs || withdraws || (old->in_doubt && !fails)) {
		CLEANUP(free) struct update *u = xcalloc(1, sizeof(*u));

		*u = (struct update){ reader,
				      page,
				      old,
				      reading,
				      is_read ? reading->bytes : old->has_bytes ? old->bytes : NULL,
				      lines };
		rebuild(u, count, withdraws);
		image_put(u->image);
		buffer_clear(&u->text);
		old->in_doubt = false;
		old->map_withdrawn |= withdraws;
	}
	if (differs)
		memcpy(old->bytes, reading->bytes, JIT_PAGE);
	old->has_bytes |= is_read;
	if (fails && !old->in_doubt)
		page_add_doubt(page, JIT_OBSERVED, page->address, page->address + JIT_PAGE,
			       old->has_bytes ? reading->doubt_ns : 0, JIT_GONE);
	old->in_doubt = fails;
}

void observed_free(struct jit_page *page)
{
	if (page->state->observed)
		free_segments(page, page->state->observed);
	free(TAKE(page->state->observed));
}
