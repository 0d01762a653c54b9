// SPDX-License-Identifier: MIT
/* Looks up the JIT code at an address. */
#include "process/jit/code.h"

#include "symbols/symbols.h"

/* With more versions of one address within a span, it is ambiguous whatever they are. */
#define MAX_VERSIONS 32
#define MAX_WIDENING 8 /* pages, each way */

static uint64_t generation;

struct search {
	const struct exec_context *exec;
	uint64_t address;
	bool has_gaps;

	const struct map_entry *versions[MAX_VERSIONS];
	size_t count;
	bool overflowed;

	const struct map_entry *floor; /* it was there from the start, and hides all before it */
	uint64_t start, end;
};

uint64_t jit_generation(void)
{
	return __atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED);
}

/* The span against which to judge when @region began. */
static struct lifetime span_for(const struct exec_context *exec, const struct region *region)
{
	if (exec->own_until_ns && region->maker && region->maker == exec->tid)
		return (struct lifetime){ exec->own_from_ns, exec->own_until_ns };
	return (struct lifetime){ exec->from_ns, exec->until_ns };
}

static uint64_t offset_of(const struct mapping *mapping, uint64_t address)
{
	return mapping->offset + (address - mapping->start);
}

static bool is_in_gap(const struct search *search, const struct mapping *mapping)
{
	return search->has_gaps && image_is_jit(mapping->image) &&
	       !image_symbol_at(mapping->image, offset_of(mapping, search->address));
}

static void add_version(void *context, const struct map_hit *hit)
{
	const struct region *region = &hit->entry->region;
	struct search *search = context;

	if (region->life.from_ns > span_for(search->exec, region).until_ns ||
	    is_in_gap(search, &region->mapping))
		return;
	if (search->count < MAX_VERSIONS)
		search->versions[search->count++] = hit->entry;
	else
		search->overflowed = true;
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE(*(const struct map_entry *const *)b, *(const struct map_entry *const *)a);
}

/* The one version that counts; NULL if there are several, or none. */
static const struct region *choose(struct search *search)
{
	const struct region *chosen = NULL;

	qsort(search->versions, search->count, sizeof(struct map_entry *), latest_first);
	for (size_t i = 0; i < search->count && !search->floor; i++) {
		const struct region *region = &search->versions[i]->region;

		if (chosen && region->life.from_ns >= chosen->life.from_ns)
			continue;
		if (chosen && !same_code(&chosen->mapping, &region->mapping))
			return NULL;
		chosen = region;
		search->start = MAX(search->start, region->mapping.start);
		search->end = MIN(search->end, region->mapping.end);
		if (region->life.from_ns <= span_for(search->exec, region).from_ns)
			search->floor = search->versions[i];
	}
	return chosen;
}

static void narrow(void *context, const struct map_hit *hit)
{
	const struct mapping *mapping = &hit->entry->region.mapping;
	struct search *search = context;
	const struct symbol *next;

	if (search->floor && hit->entry < search->floor)
		return;
	if (mapping->end <= search->address) {
		search->start = MAX(search->start, mapping->end);
	} else if (mapping->start > search->address) {
		search->end = MIN(search->end, mapping->start);
	} else if (is_in_gap(search, mapping)) {
		next = image_symbol_from(mapping->image, offset_of(mapping, search->address));
		search->start = search->address;
		if (next)
			search->end = MIN(search->end,
					  mapping->start + (next->start - mapping->offset));
	}
}

static void clip(struct mapping *mapping, uint64_t start, uint64_t end)
{
	start = MAX(start, mapping->start);
	mapping->offset = offset_of(mapping, start);
	mapping->start = start;
	mapping->end = MIN(end, mapping->end);
}

enum lookup jit_page_find(const struct jit_page *page, enum jit_layer layer,
			  const struct exec_context *exec, uint64_t address, struct region *found)
{
	struct search search = { exec, address, layer == JIT_DECLARED, .start = page->address,
				 .end = page->address + JIT_PAGE };
	struct map_query query = {
		address, address + 1, { exec->from_ns, exec->until_ns }, .stop = &search.overflowed
	};
	const struct region *chosen;

	map_table_find(&page->layers[layer], &query, add_version, &search);
	chosen = choose(&search);
	if (search.count && (!chosen || search.overflowed) && layer != JIT_MISFIT)
		return LOOKUP_AMBIGUOUS;
	query = (struct map_query){ search.start, search.end, query.life };
	map_table_find(&page->layers[layer], &query, narrow, &search);
	*found = chosen ? *chosen : (struct region){ { 0, UINT64_MAX } };
	clip(&found->mapping, search.start, search.end);
	return chosen ? LOOKUP_FOUND : LOOKUP_UNMAPPED;
}

void jit_narrow_to_function(struct mapping *mapping, uint64_t address)
{
	const struct symbol *symbol = image_symbol_at(mapping->image, offset_of(mapping, address));
	uint64_t base = mapping->start - mapping->offset;

	if (symbol)
		clip(mapping, base + symbol->start, base + symbol->end);
}

static struct jit_page *known_page(const struct jit_code *code, uint64_t address)
{
	struct jit_page *page;

	address -= address % JIT_PAGE;
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, code->pages, &address, sizeof(address), page);
	return page;
}

struct question {
	struct jit_code *code;
	const struct exec_context *exec;
	uint64_t address;
	bool may_fetch;
	struct region answer; /* its image is lent, or NULL */
	bool is_declared;
};

/* Puts what @layer has, if anything, in the place of the answer so far. */
static enum lookup consult(struct question *q, const struct jit_page *page, enum jit_layer layer)
{
	struct region found;
	enum lookup lookup = jit_page_find(page, layer, q->exec, q->address, &found);

	if (lookup == LOOKUP_AMBIGUOUS)
		return lookup;
	clip(&found.mapping, q->answer.mapping.start, q->answer.mapping.end);
	if (lookup == LOOKUP_FOUND)
		q->answer = found;
	else
		clip(&q->answer.mapping, found.mapping.start, found.mapping.end);
	return LOOKUP_FOUND;
}

static bool has_code(const struct question *q)
{
	return q->answer.mapping.image && image_is_jit(q->answer.mapping.image);
}

static enum lookup give_up(struct question *q, enum jit_doubt doubt)
{
	q->answer.mapping.image = jit_doubt_image(doubt);
	return LOOKUP_FOUND;
}

static enum lookup ask(struct question *q)
{
	const struct jit_source *source = q->may_fetch ? q->code->source : NULL;
	struct jit_page *page = known_page(q->code, q->address);
	uint64_t start = q->address - q->address % JIT_PAGE, until_ns = q->exec->until_ns;

	q->answer = (struct region){ { start, start + JIT_PAGE, start } };
	if (!page && source && jit_account_is_full(q->code->account))
		return give_up(q, JIT_NO_ROOM);
	if (!page && source)
		page = jit_code_page(q->code, q->address);
	if (!page)
		return LOOKUP_FOUND;
	page->used = __atomic_load_n(&generation, __ATOMIC_RELAXED);
	if (source && page->known_ns < until_ns && !source->fetch(q->code, page, until_ns))
		return give_up(q, JIT_CHANGED);
	if (consult(q, page, JIT_DECLARED) == LOOKUP_AMBIGUOUS)
		return LOOKUP_AMBIGUOUS;
	q->is_declared = has_code(q);
	if (!has_code(q) && source && !page->observed) {
		page->observed = true;
		if (!source->fetch(q->code, page, until_ns))
			return give_up(q, JIT_CHANGED);
	}
	if (!has_code(q) && consult(q, page, JIT_OBSERVED) == LOOKUP_AMBIGUOUS)
		return LOOKUP_AMBIGUOUS;
	return has_code(q) && page->layers[JIT_MISFIT].count ? consult(q, page, JIT_MISFIT) :
							       LOOKUP_FOUND;
}

/* Adds the next page before or after, if trace has entered it, and the answer's image goes on there. */
static bool widen(struct question *q, bool upward)
{
	struct mapping *m = &q->answer.mapping;
	uint64_t edge = upward ? m->end : m->start;
	struct question next = { q->code, q->exec, upward ? edge : edge - 1, q->may_fetch };

	if (edge % JIT_PAGE || offset_of(m, next.address) >= image_size(m->image) ||
	    !known_page(q->code, next.address) || ask(&next) != LOOKUP_FOUND ||
	    !same_code(m, &next.answer.mapping))
		return false;
	if (upward) {
		m->end = next.answer.mapping.end;
	} else {
		m->start = next.answer.mapping.start;
		m->offset = next.answer.mapping.offset;
	}
	return true;
}

enum lookup jit_code_find(struct jit_code *code, const struct exec_context *exec, uint64_t address,
			  bool entered, struct mapping *mapping)
{
	struct question q = { code, exec, address, entered };
	struct mapping *answer = &q.answer.mapping;
	struct image *under = mapping->image;
	enum lookup lookup;

	pthread_mutex_lock(&code->lock);
	lookup = ask(&q);
	/* A decoder is far slower in a loop that leaves its mapping. */
	for (int side = 0; side < 2 && lookup == LOOKUP_FOUND && has_code(&q); side++) {
		for (int pages = 0; pages < MAX_WIDENING && widen(&q, side); pages++)
			continue;
	}
	clip(mapping, answer->start, answer->end);
	if (lookup == LOOKUP_FOUND && answer->image) {
		mapping->image = image_get(answer->image);
		if (image_is_jit(answer->image))
			mapping->offset = offset_of(answer, mapping->start);
		mapping->unverified = has_code(&q) && !q.is_declared &&
				      __atomic_load_n(&code->writable, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&code->lock);
	if (lookup != LOOKUP_FOUND || answer->image)
		image_put(under);
	return lookup;
}

void jit_code_distrust(struct jit_code *code, const struct exec_context *exec, uint64_t address)
{
	struct question q = { code, exec, address };
	struct region *misfit = &q.answer;

	if (!code->source)
		return;
	pthread_mutex_lock(&code->lock);
	if (ask(&q) == LOOKUP_FOUND && has_code(&q)) {
		jit_narrow_to_function(&misfit->mapping, address);
		misfit->mapping.image = jit_doubt_image(JIT_UNFIT);
		misfit->mapping.offset = misfit->mapping.start;
		misfit->life.until_ns = MIN(misfit->life.until_ns, exec->until_ns);
		misfit->maker = 0;
		jit_page_add(known_page(code, address), JIT_MISFIT, misfit);
	}
	pthread_mutex_unlock(&code->lock);
}

void jit_code_settle(struct jit_code *code, uint64_t since)
{
	uint64_t time_ns = now_ns();
	struct jit_page *page;

	if (!code->source)
		return;
	/* Pages are only ever added, and a decoder gets its turn between two. */
	pthread_mutex_lock(&code->lock);
	for (page = code->pages; page; page = page->hh.next) {
		if (page->used < since || page->known_ns >= time_ns)
			continue;
		if (!code->source->fetch(code, page, time_ns))
			page->used = 0;
		pthread_mutex_unlock(&code->lock);
		pthread_mutex_lock(&code->lock);
	}
	pthread_mutex_unlock(&code->lock);
}
