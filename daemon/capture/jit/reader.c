// SPDX-License-Identifier: MIT
/* Brings a page of JIT code up to date, from the runtime's files and from its memory. */
#include "capture/jit/reader.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "symbols/symbols.h"

/* The longest that a lookup, and a poll, may read a backlog in the files. */
#define FETCH_NS (5 * NSEC_PER_SEC)
#define POLL_NS (20 * NSEC_PER_MSEC)
#define PRUNE_PERIOD_NS (5 * NSEC_PER_SEC)

struct piece_list {
	struct listed_piece *pieces;
	size_t count;
};

struct jit_shared *jit_shared_new(void)
{
	struct jit_shared *shared = xcalloc(1, sizeof(*shared));
	pthread_condattr_t monotonic;

	shared->refs = 1;
	shared->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	pthread_mutex_init(&shared->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&shared->advanced, &monotonic);
	return shared;
}

void jit_shared_put(struct jit_shared *shared)
{
	if (__atomic_sub_fetch(&shared->refs, 1, __ATOMIC_ACQ_REL))
		return;
	cleanup_close(&shared->wake);
	quality_clear(&shared->quality);
	pthread_cond_destroy(&shared->advanced);
	pthread_mutex_destroy(&shared->lock);
	free(shared);
}

void reader_note_mapping(struct jit_reader *reader, const struct record *mmap)
{
	struct jit_news *news = &reader->news;
	struct remapping *slot;

	pthread_mutex_lock(&reader->shared->lock);
	if (news->nr_mappings < RECENT_MAPPINGS)
		slot = APPEND(news->recent, news->nr_mappings);
	else
		slot = &news->recent[news->nr_mappings++ % RECENT_MAPPINGS];
	news->forgotten_ns = slot->time_ns;
	*slot = (struct remapping){ mmap->start, mmap->end, mmap->time_ns, mmap->tid };
	pthread_mutex_unlock(&reader->shared->lock);
}

static void drop_unread_dump(struct jit_news *news)
{
	if (news->dump_path)
		cleanup_close(&news->dump_fd);
	free(TAKE(news->dump_path));
}

void reader_note_dump(struct jit_reader *reader, int fd, char *path)
{
	pthread_mutex_lock(&reader->shared->lock);
	drop_unread_dump(&reader->news);
	reader->news.dump_fd = fd;
	reader->news.dump_path = path;
	pthread_mutex_unlock(&reader->shared->lock);
}

static bool has_ended(const struct jit_reader *reader)
{
	return __atomic_load_n(&reader->code.life.until_ns, __ATOMIC_ACQUIRE) != TIME_NEVER;
}

static bool update_catalog(struct jit_reader *reader, uint64_t time_ns, uint64_t longest_ns)
{
	struct jit_catalog *catalog = &reader->catalog;
	struct jit_shared *shared = reader->shared;
	bool ended = has_ended(reader), is_done;
	char *path;
	int fd;

	if (reader->finished)
		return true;
	pthread_mutex_lock(&shared->lock);
	path = TAKE(reader->news.dump_path);
	fd = reader->news.dump_fd;
	pthread_mutex_unlock(&shared->lock);
	if (path)
		catalog_add_dump(catalog, fd, path);
	catalog->ended = ended && !reader->interrupted;
	is_done = catalog_update(catalog, ended ? TIME_NEVER : time_ns, now_ns() + longest_ns);
	if (catalog->python)
		__atomic_store_n(&reader->code.python, true, __ATOMIC_RELAXED);
	if (ended && is_done) {
		catalog_let_go(catalog);
		jit_target_close(&reader->target);
		__atomic_store_n(&reader->finished, true, __ATOMIC_RELAXED);
	}
	if (reader->quality.nr_warnings) {
		pthread_mutex_lock(&shared->lock);
		quality_merge(&shared->quality, &reader->quality);
		pthread_mutex_unlock(&shared->lock);
		quality_clear(&reader->quality);
	}
	return is_done;
}

static bool overlaps(const struct jit_piece *piece, const struct jit_page *page)
{
	return piece->start < page->address + JIT_PAGE &&
	       piece->start + piece->size > page->address;
}

/* Lists the pieces on @page from number *@next of those near it, as far as they came by @until_ns. */
static void list_pieces(struct jit_catalog *catalog, const struct jit_page *page, size_t *next,
			uint64_t until_ns, struct piece_list *with_code, struct piece_list *lines)
{
	size_t count;
	const uint32_t *near = catalog_near(catalog, page->address, &count);

	for (; *next < count; (*next)++) {
		const struct jit_piece *piece = &catalog->pieces[near[*next]];
		bool has_code = overlaps(piece, page) && catalog_has_code(catalog, piece);
		struct piece_list *list = has_code ? with_code : lines;

		if (!overlaps(piece, page) || !list || (!has_code && catalog->map.refused))
			continue;
		/* CPython never gives a trampoline a second name. */
		if ((piece->kind == PIECE_TRAMPOLINE ? piece_earliest_ns(piece) : piece->time_ns) <=
		    until_ns)
			*APPEND(list->pieces, list->count) = (struct listed_piece){ *piece,
										    catalog };
	}
}

/* What a file said may have been overtaken by what could not be read of it. */
static void withdraw_if_refused(const struct jit_catalog *catalog, struct jit_page *page)
{
	const struct jit_file *file = catalog->dump.path ? &catalog->dump : &catalog->map;
	struct page_state *state = page->state;

	if (!file->refused || !state->has_declared || state->withdrawn)
		return;
	state->withdrawn = true;
	declared_free(state);
	page_add_doubt(page, JIT_DECLARED, page->address, page->address + JIT_PAGE,
		       MAX(file->trusted_ns, state->unchecked ? 0 : state->read_ns), JIT_CHANGED);
}

static void add_declared(struct jit_reader *reader, struct jit_page *page)
{
	struct piece_list list = { 0 };

	list_pieces(&reader->catalog, page, &page->state->nr_declared, TIME_NEVER, &list, NULL);
	declared_add(reader, page, list.pieces, list.count);
	withdraw_if_refused(&reader->catalog, page);
	free(list.pieces);
}

/* The processes whose files name what it has inherited, oldest first, and when each forked the next. */
struct ancestry {
	struct jit_reader *readers[MAX_ANCESTORS];
	uint64_t fork_ns[MAX_ANCESTORS];
	size_t count;
	bool has_python;
};

static void lock_ancestors(struct jit_reader *reader, struct ancestry *line)
{
	line->count = reader->depth;
	for (size_t i = line->count; i--; reader = reader->parent) {
		line->readers[i] = reader->parent;
		line->fork_ns[i] = reader->code.life.from_ns;
		pthread_mutex_lock(&reader->parent->code.lock);
		update_catalog(reader->parent, line->fork_ns[i], FETCH_NS);
		if (reader->parent->catalog.python)
			line->has_python = true;
	}
}

static void unlock_ancestors(const struct ancestry *line)
{
	for (size_t i = 0; i < line->count; i++)
		pthread_mutex_unlock(&line->readers[i]->code.lock);
}

static void list_inherited(const struct ancestry *line, const struct jit_page *page,
			   struct piece_list *with_code, struct piece_list *lines)
{
	for (size_t i = 0; i < line->count; i++) {
		struct jit_catalog *catalog = &line->readers[i]->catalog;
		bool has_own_map = catalog->target->first_user != NO_USER;

		if (!catalog->dump.refused)
			list_pieces(catalog, page, &(size_t){ 0 }, line->fork_ns[i], with_code,
				    has_own_map ? lines : NULL);
	}
}

static void start_page(struct jit_reader *reader, const struct ancestry *line,
		       struct jit_page *page)
{
	struct piece_list list = { 0 };

	page->state = xcalloc(1, sizeof(*page->state));
	jit_account_charge(page->account, sizeof(*page->state));
	list_inherited(line, page, &list, NULL);
	declared_add(reader, page, list.pieces, list.count);
	free(list.pieces);
}

static void observe(struct jit_reader *reader, const struct ancestry *line, struct jit_page *page,
		    const struct reading *reading)
{
	struct piece_list list = { 0 };

	if (!page->state->observed)
		list_inherited(line, page, NULL, &list);
	list_pieces(&reader->catalog, page, &page->state->nr_lines, TIME_NEVER, NULL, &list);
	observed_update(reader, page, reading, list.pieces, list.count);
	free(list.pieces);
}

/* The files are read again after a page that has changed, so that they account for all that is in it. */
static bool read_page(struct jit_reader *reader, const struct ancestry *line, struct jit_page *page)
{
	struct page_state *state = page->state;
	uint64_t agreed_ns = state->read_ns;
	uint32_t crc = state->crc;
	struct reading reading;
	bool is_new, is_done = true;

	if (page->observed && !state->observed)
		state->read_ns = state->nr_mappings = 0;
	page_read(reader, page, &reading);
	is_new = reading.outcome == READ_DONE && (state->crc != crc || !agreed_ns);
	if (is_new) {
		is_done = update_catalog(reader, now_ns(), FETCH_NS);
		add_declared(reader, page);
	}
	if (state->has_declared && reading.outcome == READ_DONE && (is_new || state->unchecked))
		declared_check(page, &reading, state->unchecked ? 0 : agreed_ns);
	if (page->observed)
		observe(reader, line, page, &reading);
	if (page->observed && reading.outcome == READ_DONE && state->may_change &&
	    reader->area.may_change)
		__atomic_store_n(&reader->code.writable, true, __ATOMIC_RELAXED);
	page->known_ns = is_done ? MIN(page->known_ns, reading.time_ns) : 0;
	return is_done;
}

static bool update_page(struct jit_reader *reader, const struct ancestry *line,
			struct jit_page *page, uint64_t until_ns)
{
	const struct jit_catalog *catalog = &reader->catalog;

	if (!update_catalog(reader, until_ns, FETCH_NS))
		return false;
	add_declared(reader, page);
	page->known_ns = MIN(catalog->map.read_ns, catalog->dump.read_ns);
	return !(page->observed || page->state->has_declared) || read_page(reader, line, page);
}

static bool fetch(struct jit_code *code, struct jit_page *page, uint64_t until_ns)
{
	struct jit_reader *reader = container_of(code, struct jit_reader, code);
	struct ancestry line = { 0 };
	bool is_done;

	if (!page->state || page->observed)
		lock_ancestors(reader, &line);
	if (line.has_python)
		__atomic_store_n(&code->python, true, __ATOMIC_RELAXED);
	if (!page->state)
		start_page(reader, &line, page);
	is_done = update_page(reader, &line, page, until_ns);
	unlock_ancestors(&line);
	return is_done;
}

struct long_piece *reader_long_piece(struct jit_reader *reader, const struct jit_piece *piece,
				     const char *name, bool *is_new)
{
	const struct long_key key = { piece->start, piece->time_ns,
				      (uint64_t)piece->size << 32 | piece->crc };
	struct long_piece *whole;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, reader->long_pieces, &key, sizeof(key), whole);
	*is_new = !whole;
	if (whole)
		return whole;
	whole = xcalloc(1, sizeof(*whole));
	whole->key = key;
	whole->image = image_of_jit_code(reader->code.account, piece->size, &whole->bytes);
	if (name)
		image_add_symbol(whole->image, 0, piece->size, name);
	HASH_ADD(hh, reader->long_pieces, key, sizeof(key), whole);
	return whole;
}

static void drop_long_pieces(struct jit_reader *reader, bool all)
{
	struct long_piece *whole, *next;

	HASH_ITER(hh, reader->long_pieces, whole, next) {
		if (!all && image_is_shared(whole->image))
			continue;
		HASH_DEL(reader->long_pieces, whole); /* NOLINT(clang-analyzer-unix.Malloc) */
		image_put(whole->image);
		ranges_clear(&whole->filled);
		free(whole);
	}
}

bool reader_poll(struct jit_reader *reader, bool reads)
{
	uint64_t now = now_ns();
	size_t before;
	bool has_more;

	pthread_mutex_lock(&reader->code.lock);
	before = reader->catalog.count;
	has_more = reads &&
		   (!update_catalog(reader, now, POLL_NS) || reader->catalog.count != before);
	if (now - reader->pruned_ns > PRUNE_PERIOD_NS) {
		reader->pruned_ns = now;
		jit_code_prune(&reader->code);
		drop_long_pieces(reader, false);
	}
	pthread_mutex_unlock(&reader->code.lock);
	return has_more;
}

static void release(struct jit_code *code)
{
	struct jit_reader *reader = container_of(code, struct jit_reader, code);

	for (struct jit_page *page = code->pages; page; page = page->hh.next) {
		if (!page->state)
			continue;
		declared_free(page->state);
		observed_free(page);
		jit_account_refund(code->account, sizeof(*page->state));
		free(page->state);
	}
	drop_long_pieces(reader, true);
	drop_unread_dump(&reader->news);
	free(reader->news.recent);
	catalog_clear(&reader->catalog);
	jit_target_close(&reader->target);
	quality_clear(&reader->quality);
	if (reader->parent)
		jit_code_put(&reader->parent->code);
	jit_shared_put(reader->shared);
	jit_account_refund(code->account, sizeof(*reader));
	free(reader);
}

struct jit_reader *reader_new(struct jit_shared *shared, int32_t pid, const char *comm,
			      uint64_t from_ns, struct jit_reader *parent)
{
	static const struct jit_source source = { fetch, release };
	struct jit_reader *reader = xcalloc(1, sizeof(*reader));

	jit_code_init(&reader->code, &source, from_ns);
	jit_account_charge(reader->code.account, sizeof(*reader));
	__atomic_add_fetch(&shared->refs, 1, __ATOMIC_RELAXED);
	reader->shared = shared;
	reader->is_fork = parent;
	if (parent && parent->depth < MAX_ANCESTORS) {
		jit_code_get(&parent->code);
		reader->parent = parent;
		reader->depth = parent->depth + 1;
		reader->code.python = __atomic_load_n(&parent->code.python, __ATOMIC_RELAXED);
	}
	snprintf(reader->comm, sizeof(reader->comm), "%s", comm);
	jit_target_open(&reader->target, pid);
	reader->catalog = (struct jit_catalog){ &reader->target, from_ns, &reader->quality,
						reader->comm, reader->code.account };
	catalog_init(&reader->catalog);
	return reader;
}
