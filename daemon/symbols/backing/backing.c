// SPDX-License-Identifier: MIT
#include "symbols/backing/backing.h"

#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "symbols/internal.h"

#define BLOCK_SIZE (64 * KIB)

static int64_t timespec_ns(const struct timespec *time)
{
	return (int64_t)((uint64_t)time->tv_sec * NSEC_PER_SEC + time->tv_nsec);
}

/* Negative for a file from the future, as on a board that has no battery for its clock. */
static int64_t age_ns(const struct timespec *time)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)((uint64_t)timespec_ns(&now) - timespec_ns(time));
}

bool file_time_is_since(const struct timespec *time, uint64_t since_ns)
{
	uint64_t passed_ns = now_ns() - since_ns;

	return (uint64_t)age_ns(time) < passed_ns;
}

static uint64_t stamp_of(const struct stat *st)
{
	const uint64_t rest[] = { st->st_dev, st->st_ino, st->st_size, timespec_ns(&st->st_mtim) };

	return (uint64_t)checksum(0, rest, sizeof(rest)) << 32 ^ timespec_ns(&st->st_ctim);
}

static void accept_stat(struct backing *backing, const struct stat *st)
{
	backing->st = *st;
	STORE(backing->racy, (uint64_t)age_ns(&st->st_ctim) < FILE_TICK_NS);
	STORE(backing->stamp, stamp_of(st));
	STORE(backing->intact_ns, now_ns());
}

struct backing *backing_attach(struct image *image, struct stat *st)
{
	struct backing *backing = xcalloc(1, sizeof(*backing));

	*st = (struct stat){ 0 };
	fstat(image->fd, st);
	backing->inode = st->st_ino;
	image_build_id(image);
	pthread_rwlock_init(&backing->lock, NULL);
	backing->copy = -1;
	backing->pages = xcalloc(image->size / IMAGE_PAGE / CHAR_BIT + 1, 1);
	accept_stat(backing, st);
	image->backing = backing;
	return backing;
}

void backing_free(struct backing *backing)
{
	if (!backing)
		return;
	pthread_rwlock_destroy(&backing->lock);
	cleanup_close(&backing->copy);
	free(backing->pages);
	free(backing->path);
	free(backing);
}

struct backing *image_backing(const struct image *image)
{
	return image->backing;
}

static bool has_page(const struct backing *backing, uint64_t offset)
{
	uint64_t page = offset / IMAGE_PAGE;

	return LOAD(backing->pages[page / CHAR_BIT]) >> page % CHAR_BIT & 1;
}

/* Where the run of pages ends that are all in the copy, or all not, as that at @offset is. */
static uint64_t end_of_run(const struct backing *backing, uint64_t offset, uint64_t end, bool has)
{
	do
		offset += IMAGE_PAGE - offset % IMAGE_PAGE;
	while (offset < end && has_page(backing, offset) == has);
	return MIN(offset, end);
}

static bool is_unchanged(const struct image *image, struct stat *st)
{
	return !fstat(image->fd, st) && stamp_of(st) == LOAD(image->backing->stamp);
}

bool backing_is_current(const struct image *image, struct stat *st)
{
	return !LOAD(image->backing->racy) && is_unchanged(image, st);
}

/* The descriptor keeps its number, which libelf may hold. */
static void release_file(struct image *image, enum file_state state)
{
	CLEANUP(close) int nothing = open("/", O_PATH | O_CLOEXEC);
	struct backing *backing = image->backing;

	dup3(backing->copy >= 0 ? backing->copy : nothing, image->fd, O_CLOEXEC);
	STORE(backing->state, state);
}

static bool reads_as(int fd, uint64_t offset, const void *bytes, size_t len)
{
	uint8_t found[BLOCK_SIZE];

	return file_read_at(fd, found, len, offset) == (ssize_t)len && !memcmp(found, bytes, len);
}

/* Compares the file with the copy, and with what the decoder has read. */
static bool known_bytes_match(const struct image *image)
{
	const struct backing *backing = image->backing;
	uint8_t block[BLOCK_SIZE];

	for (uint64_t at = 0, end; at < image->size; at = end) {
		bool copied = has_page(backing, at);
		const uint8_t *known = copied ? block : image_loaded_page(image, at);

		end = MIN(at + (copied ? BLOCK_SIZE : IMAGE_PAGE), image->size);
		end = end_of_run(backing, at, end, copied);
		if (copied && file_read_at(backing->copy, block, end - at, at) < 0)
			return false;
		if (known && !reads_as(image->fd, at, known, end - at))
			return false;
	}
	return true;
}

static bool has_same_build_id(const struct image *image)
{
	CLEANUP(image_put)
	struct image *now = image_from_fd(fcntl(image->fd, F_DUPFD_CLOEXEC, 0), "");

	return !strcmp(image_build_id(now), image->build_id);
}

/* What is not in the copy cannot be compared.  A build ID vouches for it, or a plain reason. */
static bool has_same_contents(const struct image *image, const struct stat *st)
{
	const struct backing *backing = image->backing;
	const struct stat *old = &backing->st;

	if ((uint64_t)st->st_size != image->size || !known_bytes_match(image))
		return false;
	if (LOAD(backing->complete))
		return true;
	if (LOAD(backing->written))
		return false;
	if (*image->build_id)
		return has_same_build_id(image);
	return timespec_ns(&st->st_mtim) == timespec_ns(&old->st_mtim) &&
	       (stamp_of(st) == backing->stamp || st->st_nlink != old->st_nlink ||
		st->st_mode != old->st_mode || st->st_uid != old->st_uid);
}

/* With the lock held for writing. */
static void compare_file(struct image *image)
{
	struct backing *backing = image->backing;
	struct stat st = { 0 };
	uint64_t now = now_ns();

	if (is_unchanged(image, &st) && !backing->racy)
		return;
	if (has_same_contents(image, &st)) {
		accept_stat(backing, &st);
		return;
	}
	STORE(backing->changed_ns,
	      now - MIN((uint64_t)age_ns(&st.st_ctim), now - LOAD(backing->intact_ns)));
	release_file(image, FILE_OVERWRITTEN);
}

static bool take_file(struct image *image, int fd)
{
	struct backing *backing = image->backing;
	struct stat st;

	if (fstat(fd, &st) || st.st_dev != backing->st.st_dev || st.st_ino != backing->st.st_ino ||
	    dup3(fd, image->fd, O_CLOEXEC) < 0)
		return false;
	STORE(backing->state, FILE_OPEN);
	return true;
}

/*
 * With the lock held for writing.  A new file can have the inode of a deleted one, so what is opened
 * must be unchanged, or have the same build ID.
 */
static void reopen_file(struct image *image)
{
	struct backing *backing = image->backing;
	CLEANUP(close) int fd = file_open_regular(AT_FDCWD, backing->path, O_NOFOLLOW);
	struct stat st;

	if (fd >= 0 && !fstat(fd, &st) && (stamp_of(&st) == backing->stamp || *image->build_id))
		take_file(image, fd);
}

/* Opens the file again if need be, and compares it if it may have changed. */
static bool recover(struct image *image)
{
	struct backing *backing = image->backing;

	pthread_rwlock_wrlock(&backing->lock);
	if (backing->state == FILE_CLOSED)
		reopen_file(image);
	if (backing->state == FILE_OPEN)
		compare_file(image);
	pthread_rwlock_unlock(&backing->lock);
	return LOAD(backing->state) == FILE_OPEN;
}

bool backing_reattach(struct image *image, int fd)
{
	struct backing *backing = image->backing;
	struct stat st;
	bool taken;

	if (fstat(fd, &st) || pthread_rwlock_trywrlock(&backing->lock))
		return false;
	taken = backing->state == FILE_CLOSED && !backing->racy &&
		stamp_of(&st) == backing->stamp && take_file(image, fd);
	pthread_rwlock_unlock(&backing->lock);
	return taken;
}

int backing_watch(const struct image *image, int inotify, uint32_t mask)
{
	CLEANUP(free) char *link = xasprintf("/proc/self/fd/%d", image->fd);

	return inotify_add_watch(inotify, link, mask);
}

bool backing_check(struct image *image, struct stat *st)
{
	struct backing *backing = image->backing;
	uint64_t now = now_ns();

	if (LOAD(backing->state) != FILE_OPEN)
		return false;
	if (!is_unchanged(image, st) || LOAD(backing->racy))
		return recover(image);
	STORE(backing->intact_ns, now);
	return true;
}

/* The check comes last, because a writer sets the times before it changes a byte. */
static bool try_file(struct image *image, uint64_t offset, void *to, size_t len)
{
	struct backing *backing = image->backing;
	struct stat st;
	bool done;

	pthread_rwlock_rdlock(&backing->lock);
	done = backing->state == FILE_OPEN &&
	       file_read_at(image->fd, to, len, offset) == (ssize_t)len && is_unchanged(image, &st);
	pthread_rwlock_unlock(&backing->lock);
	return done;
}

static bool read_file(struct image *image, uint64_t offset, void *to, size_t len)
{
	/* Each further turn means that it was touched or closed again meanwhile. */
	for (int turns = 0; turns < 4; turns++) {
		if (try_file(image, offset, to, len))
			return true;
		if (!recover(image))
			break;
	}
	return false;
}

/* Returns how many bytes from @offset are in the copy, or if *@has is false, how many are not. */
static size_t read_copy(struct backing *backing, uint64_t offset, void *to, size_t len, bool *has)
{
	pthread_rwlock_rdlock(&backing->lock);
	*has = has_page(backing, offset);
	len = end_of_run(backing, offset, offset + len, *has) - offset;
	*has = *has && file_read_at(backing->copy, to, len, offset) == (ssize_t)len;
	pthread_rwlock_unlock(&backing->lock);
	return len;
}

static void read_remains(const struct image *image, uint64_t offset, uint8_t *to, size_t len)
{
	for (size_t done = 0, n; done < len; done += n) {
		const uint8_t *page = image_loaded_page(image, offset + done);
		size_t within = (offset + done) % IMAGE_PAGE;

		n = MIN(len - done, IMAGE_PAGE - within);
		if (page)
			memcpy(to + done, page + within, n);
		else
			memset(to + done, 0, n);
	}
}

size_t backing_read(struct image *image, uint64_t offset, void *to, size_t len, bool fill)
{
	struct backing *backing = image->backing;

	for (size_t done = 0, n; done < len; done += n) {
		uint8_t *part = (uint8_t *)to + done;
		bool has;

		n = read_copy(backing, offset + done, part, len - done, &has);
		if (has)
			continue;
		STORE(backing->read_ns, now_ns());
		if (read_file(image, offset + done, part, n))
			continue;
		if (!fill || !LOAD(backing->copied))
			return done;
		read_remains(image, offset + done, part, n);
	}
	return len;
}

int backing_fd(struct image *image)
{
	struct backing *backing = image->backing;
	struct stat st;

	STORE(backing->read_ns, now_ns());
	if (LOAD(backing->complete))
		return backing->copy;
	if (!is_unchanged(image, &st))
		recover(image);
	return image->fd;
}

static bool make_copy(struct image *image)
{
	CLEANUP(close) int fd = memfd_create("csmon-code", MFD_CLOEXEC);
	struct rlimit size;

	if (fd < 0 || getrlimit(RLIMIT_FSIZE, &size) || image->size > size.rlim_cur ||
	    ftruncate(fd, (off_t)image->size))
		return false;
	STORE(image->backing->copy, TAKE_FD(fd));
	return true;
}

static bool copy_block(struct image *image, uint64_t start, size_t len)
{
	struct backing *backing = image->backing;
	uint8_t block[BLOCK_SIZE];
	bool blank;

	if (!read_file(image, start, block, len))
		return false;
	blank = !block[0] && !memcmp(block, block + 1, len - 1);
	if (!blank && pwrite(backing->copy, block, len, (off_t)start) != (ssize_t)len)
		return false;
	for (uint64_t page = start / IMAGE_PAGE; page * IMAGE_PAGE < start + len; page++)
		__atomic_or_fetch(&backing->pages[page / CHAR_BIT], 1 << page % CHAR_BIT,
				  __ATOMIC_RELEASE);
	STORE(backing->copied, backing->copied + (blank ? 0 : roundup(len, IMAGE_PAGE)));
	return true;
}

bool backing_copy(struct image *image, uint64_t start, uint64_t end)
{
	struct backing *backing = image->backing;

	if (backing->copy < 0 && !make_copy(image))
		return false;
	end = MIN(roundup(end, IMAGE_PAGE), image->size);
	for (uint64_t at = start - start % IMAGE_PAGE, next; at < end; at = next) {
		bool has = has_page(backing, at);

		next = end_of_run(backing, at, MIN(at + BLOCK_SIZE, end), has);
		if (!has && !copy_block(image, at, next - at))
			return false;
	}
	return true;
}

/* A byte for each of the machine's pages, or NULL.  The mapping is never touched. */
static uint8_t *cached_pages(const struct image *image)
{
	void *map = mmap(NULL, image->size, PROT_NONE, MAP_PRIVATE, image->fd, 0);
	CLEANUP(free) uint8_t *pages = xcalloc(image->size / getpagesize() + 1, 1);
	int err;

	if (map == MAP_FAILED)
		return NULL;
	err = mincore(map, image->size, pages);
	munmap(map, image->size);
	return err ? NULL : TAKE(pages);
}

void backing_missing(struct image *image, const struct ranges *from, bool cached, struct ranges *to)
{
	CLEANUP(free) uint8_t *in_cache = cached ? cached_pages(image) : NULL;
	size_t page_size = getpagesize();

	ranges_for_each(range, from) {
		uint64_t end = MIN(range->end, image->size);

		for (uint64_t at = range->start - range->start % IMAGE_PAGE; at < end;
		     at += IMAGE_PAGE) {
			if (!has_page(image->backing, at) &&
			    (!in_cache || in_cache[at / page_size] & 1))
				ranges_add(to, at, at + IMAGE_PAGE);
		}
	}
	ranges_merge(to, 0);
}

int backing_mount(const struct image *image)
{
	return file_mount_id(image->fd);
}

/* The image's own lock is held while libelf reads. */
static bool try_lock(struct image *image)
{
	if (pthread_mutex_trylock(&image->lock))
		return false;
	if (!pthread_rwlock_trywrlock(&image->backing->lock))
		return true;
	pthread_mutex_unlock(&image->lock);
	return false;
}

static void unlock(struct image *image)
{
	pthread_rwlock_unlock(&image->backing->lock);
	pthread_mutex_unlock(&image->lock);
}

bool backing_close(struct image *image)
{
	CLEANUP(free) char *link = xasprintf("/proc/self/fd/%d", image->fd);
	struct backing *backing = image->backing;
	char path[PATH_MAX] = "";

	if (!try_lock(image))
		return false;
	if (backing->state == FILE_OPEN) {
		free(backing->path);
		backing->path = xstrdup(readlink(link, path, sizeof(path) - 1) > 0 ? path : "");
		release_file(image, FILE_CLOSED);
	}
	unlock(image);
	return true;
}

bool backing_drop_copy(struct image *image)
{
	struct backing *backing = image->backing;
	bool dropped;

	if (!recover(image) || !try_lock(image))
		return false;
	dropped = backing->state == FILE_OPEN &&
		  !fallocate(backing->copy, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			     (off_t)roundup(image->size, MIB));
	if (dropped) {
		memset(backing->pages, 0, image->size / IMAGE_PAGE / CHAR_BIT + 1);
		STORE(backing->copied, 0);
		STORE(backing->complete, false);
	}
	unlock(image);
	return dropped;
}
