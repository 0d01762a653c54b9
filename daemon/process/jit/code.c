// SPDX-License-Identifier: MIT
/* The lifetime of JIT code. */
#include "process/jit/code.h"

#include <string.h>

#define MADE_AT_RUN_TIME "code made at run time"

static struct image *doubt_images[JIT_DOUBTS];
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void set_up(void)
{
	static const char *const reasons[JIT_DOUBTS] = {
		[JIT_GONE] = "it is " MADE_AT_RUN_TIME ", and was gone before it could be read",
		[JIT_CHANGED] = "it is " MADE_AT_RUN_TIME
				", and may have changed between running and being read",
		[JIT_UNFIT] = "it is " MADE_AT_RUN_TIME
			      ", and what is known of it does not fit the trace",
		[JIT_NO_ROOM] = "it is " MADE_AT_RUN_TIME ", of which there is too much to keep",
		[JIT_PRIVATE] = "it is " MADE_AT_RUN_TIME ", and private to its user",
	};

	for (size_t i = 0; i < JIT_DOUBTS; i++)
		doubt_images[i] = image_absent("[anon]", reasons[i]);
}

struct image *jit_doubt_image(enum jit_doubt doubt)
{
	pthread_once(&once, set_up);
	return doubt_images[doubt];
}

/* By the reason, since that is all that a snapshot keeps of an absent image. */
bool image_may_hold_jit(const struct image *image)
{
	const char *why = image_why_absent(image);

	return why &&
	       (strstr(why, MADE_AT_RUN_TIME) || !strcmp(image_name(image), MIXED_IMAGE_NAME));
}

void jit_code_init(struct jit_code *code, const struct jit_source *source, uint64_t from_ns)
{
	*code = (struct jit_code){ { from_ns, TIME_NEVER }, .refs = 1, .source = source };
	code->account = jit_account_open();
	pthread_mutex_init(&code->lock, NULL);
}

struct jit_code *jit_code_get(struct jit_code *code)
{
	__atomic_add_fetch(&code->refs, 1, __ATOMIC_RELAXED);
	return code;
}

static void drop_entry(const struct jit_page *page, struct map_entry *entry)
{
	map_entry_drop(entry);
	jit_account_refund(page->account, sizeof(*entry));
}

static void free_pages(struct jit_page *page)
{
	for (struct jit_page *next; page; page = next) {
		next = page->hh.next;
		for (struct map_table *t = page->layers; t < page->layers + JIT_LAYERS; t++) {
			for (size_t i = 0; i < t->count; i++)
				drop_entry(page, &t->entries[i]);
			free(t->entries);
		}
		jit_account_refund(page->account, sizeof(*page));
		free(page);
	}
}

void jit_code_put(struct jit_code *code)
{
	struct jit_account *account;
	struct jit_page *pages;

	if (!code || __atomic_sub_fetch(&code->refs, 1, __ATOMIC_ACQ_REL))
		return;
	account = code->account;
	pages = code->pages;
	HASH_CLEAR(hh, code->pages);
	code->pages = pages; /* now only a list */
	pthread_mutex_destroy(&code->lock);
	if (code->source)
		code->source->release(code);
	else
		free(code);
	free_pages(pages);
	jit_account_close(account);
}

struct jit_page *jit_code_page(struct jit_code *code, uint64_t address)
{
	struct jit_page *page;

	address -= address % JIT_PAGE;
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, code->pages, &address, sizeof(address), page);
	if (page)
		return page;
	page = xcalloc(1, sizeof(*page));
	page->address = address;
	page->account = code->account;
	for (size_t i = 0; i < JIT_LAYERS; i++)
		page->layers[i].next_fork = 1;
	jit_account_charge(page->account, sizeof(*page));
	HASH_ADD(hh, code->pages, address, sizeof(address), page);
	return page;
}

void jit_page_add(struct jit_page *page, enum jit_layer layer, const struct region *region)
{
	struct map_table *table = &page->layers[layer];
	bool lives = region->life.until_ns == TIME_NEVER;

	if (layer != JIT_MISFIT)
		map_table_end_within(table, region->mapping.start, region->mapping.end,
				     region->life.from_ns);
	map_table_add(table, region, &(struct fork_range){ 1, lives ? FORK_NEVER : 0 });
	jit_account_charge(page->account, sizeof(struct map_entry));
}

static void prune_table(const struct jit_page *page, struct map_table *table, uint64_t time_ns)
{
	size_t old = 0;

	if (table->nr_living == table->count)
		return;
	for (size_t i = 0; i < table->count; i++)
		old += table->entries[i].region.life.until_ns < time_ns;
	if (!old || old < table->count / 8)
		return;
	for (size_t i = 0; i < table->count; i++) {
		if (table->entries[i].region.life.until_ns < time_ns)
			drop_entry(page, &table->entries[i]);
	}
	map_table_pack(table);
}

void jit_code_prune(struct jit_code *code)
{
	/* In this order: a copy is counted before the time moves past what it needs. */
	uint64_t time_ns = __atomic_load_n(&code->forget_ns, __ATOMIC_ACQUIRE);

	if (__atomic_load_n(&code->nr_copies, __ATOMIC_ACQUIRE))
		return;
	for (struct jit_page *page = code->pages; page; page = page->hh.next) {
		for (size_t i = 0; i < JIT_LAYERS; i++)
			prune_table(page, &page->layers[i], time_ns);
	}
}

void jit_code_images(struct jit_code *code, struct image ***images, size_t *count)
{
	const struct image *last = NULL;

	pthread_mutex_lock(&code->lock);
	for (const struct jit_page *page = code->pages; page; page = page->hh.next) {
		for (const struct map_table *t = page->layers; t < page->layers + JIT_LAYERS; t++) {
			for (size_t i = 0; i < t->count; i++) {
				struct image *image = t->entries[i].region.mapping.image;

				if (image != last && image_is_jit(image))
					last = *APPEND(*images, *count) = image_get(image);
			}
		}
	}
	pthread_mutex_unlock(&code->lock);
}
