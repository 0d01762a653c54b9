// SPDX-License-Identifier: MIT
/* An image's lifetime and its bytes. */
#include "symbols/internal.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"

#define TABLE_PAGES 1024
#define TABLE_SPAN ((uint64_t)TABLE_PAGES * IMAGE_PAGE)

static size_t nr_tables(const struct image *image)
{
	return image->flat ? 0 : howmany(image->size, TABLE_SPAN);
}

static struct image *image_new(int fd, uint64_t size, const char *name)
{
	static unsigned long last_id;
	struct image *image = xcalloc(1, sizeof(*image));

	image->refs = 1;
	image->id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
	image->name = text_printable(name);
	image->fd = fd;
	image->size = MIN(size, LIMIT_IMAGE_SIZE);
	image->pages = xcalloc(nr_tables(image), sizeof(*image->pages));
	pthread_mutex_init(&image->lock, NULL);
	return image;
}

struct image *image_absent(const char *name, const char *why)
{
	struct image *image = image_new(-1, 0, name);

	image->why_absent = text_printable(why);
	return image;
}

static const char *const patch_reasons[PATCH_KINDS] = {
	[PATCH_WRITABLE] = "it was made writable, as for a hot patch or text relocations",
	[PATCH_FOUND] = "it was patched in memory",
	[PATCH_UNCHECKED] = "it may have been patched in memory, by a write through /proc",
	[PATCH_BREAKPOINT] = "a uprobe or a debugger's breakpoint took an instruction's place",
	[PATCH_OVERWRITTEN] = "its file was overwritten while it was mapped",
};

struct image *image_stand_in(struct image *image, enum patch_kind kind)
{
	struct image *known = __atomic_load_n(&image->stand_ins[kind], __ATOMIC_ACQUIRE), *made;

	if (known)
		return known;
	made = image_absent(image->name, patch_reasons[kind]);
	if (__atomic_compare_exchange_n(&image->stand_ins[kind], &known, made, false,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return made;
	image_put(made);
	return known;
}

bool image_has_stand_in(const struct image *image, enum patch_kind kind)
{
	return __atomic_load_n(&image->stand_ins[kind], __ATOMIC_ACQUIRE);
}

enum patch_kind image_patch_kind(const struct image *image)
{
	enum patch_kind kind = image && image->why_absent ? 0 : PATCH_KINDS;

	while (kind < PATCH_KINDS && strcmp(image->why_absent, patch_reasons[kind]) != 0)
		kind++;
	return kind;
}

struct image *image_from_fd(int fd, const char *name)
{
	struct image *image;
	struct stat st;

	if (fstat(fd, &st) || (uint64_t)st.st_size > LIMIT_IMAGE_SIZE) {
		close(fd);
		return image_absent(name, "the file is larger than the limit of 16 GiB");
	}
	image = image_new(fd, st.st_size, name);
	image->is_file = true;
	image->modified = st.st_mtim;
	image->readers = readers_of(fd);
	return image;
}

int image_open(const char *path, const char *name, struct image **image)
{
	int fd = file_open_regular(AT_FDCWD, path, 0);

	if (fd < 0)
		return fd;
	*image = image_from_fd(fd, name);
	return 0;
}

struct image *image_from_memory(const void *bytes, size_t len, const char *name)
{
	CLEANUP(close) int fd = memfd_create("csmon-image", MFD_CLOEXEC);
	struct image *image;

	if (fd < 0 || file_write(fd, bytes, len))
		return image_absent(name, strerror(errno));
	image = image_from_fd(TAKE_FD(fd), name);
	image->readers = (struct readers){ 0 };
	return image;
}

struct image *image_from_window(int fd, uint64_t base, uint64_t size, const char *name)
{
	struct image *image = image_new(fd, size, name);

	image->base = base;
	return image;
}

struct image *image_from_pages(uint64_t size, const char *name)
{
	return image_new(-1, size, name);
}

static struct image *image_flat(uint64_t start, size_t len, const char *name)
{
	struct image *image = image_new(-1, 0, name);

	image->flat = xcalloc(len + 1, 1);
	image->flat_start = start;
	image->size = start + len;
	return image;
}

struct image *image_of_jit_code(struct jit_account *account, size_t size, uint8_t **bytes)
{
	struct image *image = image_flat(0, size, JIT_IMAGE_NAME);

	*bytes = image->flat;
	/* With what a decoder needs to have run it. */
	image->jit_memory = size + 2 * sizeof(*image);
	image->jit_account = account;
	jit_account_charge(account, image->jit_memory);
	return image;
}

bool image_is_jit(const struct image *image)
{
	return image->flat && !image->original;
}

struct image *image_patched(struct image *file, uint64_t offset, const void *bytes, size_t len)
{
	struct image *image = image_flat(offset, len, file->name);

	memcpy(image->flat, bytes, len);
	image->original = image_get(image_original(file));
	image->readers = file->readers;
	return image;
}

struct image *image_original(struct image *image)
{
	return image->original ?: image;
}

uint64_t image_patch_start(const struct image *image)
{
	return image->flat_start;
}

struct image *image_get(struct image *image)
{
	__atomic_add_fetch(&image->refs, 1, __ATOMIC_RELAXED);
	return image;
}

static void free_pages(struct image *image)
{
	for (size_t t = 0; t < nr_tables(image); t++) {
		for (size_t p = 0; image->pages[t] && p < TABLE_PAGES; p++)
			free(image->pages[t][p]);
		free(image->pages[t]);
	}
	free(image->pages);
	free(image->flat);
}

bool image_is_shared(const struct image *image)
{
	return __atomic_load_n(&image->refs, __ATOMIC_ACQUIRE) > 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): a stand-in has none of its own, and an original no original */
void image_put(struct image *image)
{
	while (image && !__atomic_sub_fetch(&image->refs, 1, __ATOMIC_ACQ_REL)) {
		struct image *debug = image->debug;

		line_index_free(image->lines);
		free(image->probes);
		symbol_table_clear(&image->table);
		free_pages(image);
		backing_free(image->backing);
		for (size_t i = 0; i < PATCH_KINDS; i++)
			image_put(image->stand_ins[i]);
		image_put(image->original);
		image_put(image->lender);
		if (image->jit_account)
			jit_account_refund(image->jit_account, image->jit_memory);
		cleanup_close(&image->fd);
		pthread_mutex_destroy(&image->lock);
		free(image->segments);
		free(image->name);
		free(image->why_absent);
		free(image);
		image = debug;
	}
}

uint64_t image_id(const struct image *image)
{
	return image->id;
}

const char *image_name(const struct image *image)
{
	return image->name;
}

const char *image_why_absent(const struct image *image)
{
	return image->why_absent;
}

uint64_t image_size(const struct image *image)
{
	return image->size;
}

bool image_is_file(const struct image *image)
{
	return image->is_file;
}

struct readers image_readers(const struct image *image)
{
	return image->readers;
}

bool image_is_partial(const struct image *image)
{
	return image->partial;
}

void image_set_readers(struct image *image, struct readers readers)
{
	image->readers = readers;
}

void image_set_partial(struct image *image)
{
	image->partial = true;
}

void image_borrow(struct image *image, struct byte_range range, struct image *lender, uint64_t at)
{
	image->lender = image_get(lender);
	image->borrowed = range;
	image->lent_at = at;
}

void image_map(struct image *image)
{
	__atomic_add_fetch(&image_get(image)->mappings, 1, __ATOMIC_RELAXED);
	if (image->original)
		__atomic_add_fetch(&image->original->mappings, 1, __ATOMIC_RELAXED);
}

void image_unmap(struct image *image)
{
	__atomic_sub_fetch(&image->mappings, 1, __ATOMIC_RELAXED);
	if (image->original)
		__atomic_sub_fetch(&image->original->mappings, 1, __ATOMIC_RELAXED);
	image_put(image);
}

bool image_retired(const struct image *image)
{
	return !__atomic_load_n(&image->mappings, __ATOMIC_RELAXED);
}

void image_set_debug(struct image *image, struct image *debug)
{
	image_put(image->debug);
	image->debug = debug;
}

struct image *image_debug(const struct image *image)
{
	return image->debug;
}

void image_once(struct image *image, bool *done, void (*load)(struct image *image))
{
	if (likely(__atomic_load_n(done, __ATOMIC_ACQUIRE)))
		return;
	pthread_mutex_lock(&image->lock);
	if (!*done) {
		load(image);
		__atomic_store_n(done, true, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&image->lock);
}

static bool is_overwritten(const struct image *image)
{
	struct stat st;

	return image->is_file && (fstat(image->fd, &st) || (uint64_t)st.st_size != image->size ||
				  st.st_mtim.tv_sec != image->modified.tv_sec ||
				  st.st_mtim.tv_nsec != image->modified.tv_nsec);
}

static size_t read_fd(const struct image *image, uint64_t offset, void *to, size_t len)
{
	ssize_t n = file_read_at(image->fd, to, len, image->base + offset);

	return n < 0 || is_overwritten(image) ? 0 : n;
}

static size_t read_file(struct image *image, uint64_t offset, void *to, size_t len, bool fill)
{
	uint64_t from = MAX(offset, image->borrowed.start);
	uint64_t until = MIN(offset + len, image->borrowed.end);

	if (image->backing)
		return backing_read(image, offset, to, len, fill);
	if (from >= until)
		return read_fd(image, offset, to, len);
	if (until - from < len && read_fd(image, offset, to, len) != len)
		return 0;
	return read_fd(image->lender, image->lent_at + (from - image->borrowed.start),
		       (uint8_t *)to + (from - offset), until - from) == until - from ?
		       len :
		       0;
}

static uint8_t *page_at(const struct image *image, uint64_t offset)
{
	uint8_t **table = __atomic_load_n(&image->pages[offset / TABLE_SPAN], __ATOMIC_ACQUIRE);

	if (!table)
		return NULL;
	return __atomic_load_n(&table[offset % TABLE_SPAN / IMAGE_PAGE], __ATOMIC_ACQUIRE);
}

const uint8_t *image_loaded_page(const struct image *image, uint64_t offset)
{
	return page_at(image, offset);
}

/* Takes @page, which is from malloc(). */
static void install_page(struct image *image, uint64_t offset, uint8_t *page)
{
	uint8_t ***table = &image->pages[offset / TABLE_SPAN];

	pthread_mutex_lock(&image->lock);
	if (!*table)
		__atomic_store_n(table, xcalloc(TABLE_PAGES, sizeof(**table)), __ATOMIC_RELEASE);
	if (page_at(image, offset))
		free(page);
	else
		__atomic_store_n(&(*table)[offset % TABLE_SPAN / IMAGE_PAGE], page,
				 __ATOMIC_RELEASE);
	pthread_mutex_unlock(&image->lock);
}

void image_add_page(struct image *image, uint64_t offset, const void *page)
{
	if (offset < image->size)
		install_page(image, offset,
			     memcpy(xrealloc(NULL, 1, IMAGE_PAGE), page, IMAGE_PAGE));
}

static void load_page(struct image *image, uint64_t start, size_t len)
{
	CLEANUP(free) uint8_t *page = image->fd < 0 ? NULL : xrealloc(NULL, 1, IMAGE_PAGE);

	if (!page || read_file(image, start, page, len, false) != len)
		return;
	memset(page + len, 0, IMAGE_PAGE - len);
	install_page(image, start, TAKE(page));
}

const uint8_t *image_bytes(struct image *image, uint64_t offset, size_t *avail)
{
	size_t within = offset % IMAGE_PAGE, len;
	const uint8_t *page;

	if (offset >= image->size)
		return NULL;
	len = MIN(IMAGE_PAGE, image->size - (offset - within));
	if (image->flat) {
		*avail = len - within;
		return offset < image->flat_start ? NULL :
						    image->flat + (offset - image->flat_start);
	}
	page = page_at(image, offset);
	if (unlikely(!page)) {
		load_page(image, offset - within, len);
		page = page_at(image, offset);
	}
	*avail = len - within;
	return page ? page + within : NULL;
}

size_t image_read(struct image *image, uint64_t offset, void *to, size_t len)
{
	size_t done = 0;

	if (offset >= image->size)
		return 0;
	len = MIN(len, image->size - offset);
	if (image->is_file)
		return read_file(image, offset, to, len, true);
	/* Through the pages, since a running kernel may have patched what was decoded before. */
	while (done < len) {
		size_t avail;
		const uint8_t *bytes = image_bytes(image, offset + done, &avail);

		if (!bytes)
			break;
		avail = MIN(avail, len - done);
		memcpy((uint8_t *)to + done, bytes, avail);
		done += avail;
	}
	return done;
}

uint32_t image_checksum(struct image *image)
{
	uint8_t block[64 * KIB];
	uint32_t crc = 0;
	size_t n;

	for (uint64_t at = 0; (n = image_read(image, at, block, sizeof(block))); at += n)
		crc = checksum(crc, block, n);
	return crc;
}
