// SPDX-License-Identifier: MIT
#include "capture/sideband/image-cache.h"

#include <elf.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <uthash.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "symbols/backing/backing.h"
#include "capture/sideband/keeper.h"

#define DELETED " (deleted)"
/* Left for everything else when images would take every descriptor. */
#define SPARE_DESCRIPTORS 256

struct cached_image {
	struct file_key {
		uint64_t device, inode;
		/* On overlayfs, files of different layers can share both.  Elsewhere this is 0. */
		uint64_t name_hash;
	} key;
	struct stat overlaid; /* of a file on overlayfs; else zeros */
	struct image *image;
	UT_hash_handle hh;
};

/* An attempt to open the file of ->mmap. */
struct search {
	const struct record *mmap;
	int fd;
	char *path; /* as /proc shows it, if the file was opened through its mapping */
};

/* Frees @path. */
static int open_path(char *path)
{
	int fd = file_open_regular(AT_FDCWD, path, 0);

	free(path);
	return fd;
}

static size_t length_undeleted(const char *path)
{
	size_t len = strlen(path), tail = strlen(DELETED);

	return len > tail && !strcmp(path + len - tail, DELETED) ? len - tail : len;
}

static uint64_t name_hash(const struct mapped_file *file)
{
	const char *name = basename(file->path);

	return 1ULL << 32 | checksum(0, name, length_undeleted(name));
}

static bool is_on_overlayfs(int fd)
{
	struct statfs fs;

	return !fstatfs(fd, &fs) && fs.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool has_generation(int fd, const struct mapped_file *file)
{
	long generation = 0;

	return !file->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	       (uint32_t)generation == file->generation;
}

/*
 * A path proves nothing: its owner can have made it lead anywhere.  On btrfs and overlayfs stat()
 * gives other numbers than a mapping has, so there the file is mapped, and /proc gives its numbers.
 * Where even those differ from perf's, the file must be root's and world-readable.
 */
static bool is_mapped_file(int fd, const struct mapped_file *file)
{
	uint64_t inode;
	struct stat st;
	dev_t device;

	if (fstat(fd, &st) || !has_generation(fd, file))
		return false;
	if (st.st_ino == file->inode &&
	    (st.st_dev == file->device || (!st.st_uid && (st.st_mode & S_IROTH))))
		return true;
	return proc_identify_file(fd, &device, &inode) && device == file->device &&
	       inode == file->inode;
}

/* Frees @path. */
static bool open_by_path(struct search *search, char *path)
{
	CLEANUP(close) int fd = open_path(path);

	if (fd >= 0 && is_mapped_file(fd, search->mmap->file))
		search->fd = TAKE_FD(fd);
	return search->fd >= 0;
}

/*
 * The mapping may have been split since it was reported.  From Linux 6.8 until a later fix, perf
 * reports a file on overlayfs by its numbers and path in its layer, and /proc by those in the
 * overlay.  There the same name at the same place must do.
 */
static int open_through_mapping(void *context, const struct record *now)
{
	struct search *search = context;
	const struct record *mmap = search->mmap;
	bool same_numbers = now->file->inode == mmap->file->inode &&
			    now->file->device == mmap->file->device;
	bool same_place = now->start < mmap->end && mmap->start < now->end &&
			  now->start - now->offset == mmap->start - mmap->offset;
	CLEANUP(close) int fd = -1;

	if (!same_numbers && (!same_place || name_hash(now->file) != name_hash(mmap->file)))
		return 0;
	fd = open_path(xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, now->pid, now->start,
				 now->end));
	if (fd < 0 || !is_mapped_file(fd, now->file))
		return 0;
	if (same_numbers ? !has_generation(fd, mmap->file) : !is_on_overlayfs(fd))
		return 0;
	search->fd = TAKE_FD(fd);
	search->path = same_numbers ? NULL : xstrdup(now->file->path);
	return 1;
}

static bool open_file(struct search *search)
{
	const struct record *mmap = search->mmap;

	return open_by_path(search, xasprintf("/proc/%d/root%s", mmap->pid, mmap->file->path)) ||
	       proc_each_mapping(mmap->pid, open_through_mapping, search) ||
	       open_by_path(search, xstrdup(mmap->file->path));
}

int image_cache_open(const struct record *mmap)
{
	struct search search = { mmap, -1 };

	open_file(&search);
	free(search.path);
	return search.fd;
}

static bool is_full(const struct image_cache *cache)
{
	struct rlimit files = { RLIM_INFINITY };
	size_t count = HASH_COUNT(cache->entries);

	getrlimit(RLIMIT_NOFILE, &files);
	/* An image may have a debug file too, and each a copy. */
	return count >= LIMIT_IMAGES || 4 * count + SPARE_DESCRIPTORS > files.rlim_cur;
}

/*
 * The file is opened a moment after it was mapped, and a short program may have been overwritten by
 * then.  `cp -p` changes only the ctime, as a new name or mode does, and `touch` looks like a write.
 * A time within a tick before the mapping may really be after it.
 */
static bool is_as_mapped(const struct record *mmap, const struct stat *st)
{
	CLEANUP(free) char *link = NULL;
	struct stat program;
	bool alive;

	if (!mmap->time_ns || !file_time_is_since(&st->st_ctim, mmap->time_ns - FILE_TICK_NS))
		return true;
	link = xasprintf("/proc/%d/exe", mmap->pid);
	alive = !stat(link, &program);
	/* Nobody can write to a program while it runs. */
	if (alive && program.st_dev == st->st_dev && program.st_ino == st->st_ino)
		return true;
	return !file_time_is_since(&st->st_mtim, mmap->time_ns) && (alive || !st->st_nlink);
}

static struct image *changed_image(const char *name)
{
	return image_absent(name, "its file was changed before it could be read");
}

/* A file can also have been changed, and changed back.  NULL unless @image is that of its file now. */
static struct image *reuse(struct image *image, const struct record *mmap)
{
	struct stat st;

	if (!backing_is_current(image, &st))
		return NULL;
	return is_as_mapped(mmap, &st) ? image_get(image) : changed_image(image_name(image));
}

/* A file on overlayfs can be reported under two keys, and must still have one image. */
static struct image *find_overlaid(const struct image_cache *cache, const struct cached_image *new,
				   int fd, const struct record *mmap)
{
	struct image *image = NULL;

	for (const struct cached_image *old = cache->entries; old && !image; old = old->hh.next) {
		if (old->key.name_hash != new->key.name_hash ||
		    old->overlaid.st_dev != new->overlaid.st_dev ||
		    old->overlaid.st_ino != new->overlaid.st_ino)
			continue;
		backing_reattach(old->image, fd);
		image = reuse(old->image, mmap);
	}
	return image;
}

/* Takes @fd. */
static struct image *keep_file(int fd, const char *name, const struct record *mmap)
{
	CLEANUP(free) char *root = xasprintf("/proc/%d/root", mmap->pid);
	CLEANUP(image_put) struct image *image = image_from_fd(fd, name);
	struct stat st;

	if (!image_is_file(image))
		return TAKE(image);
	keeper_add(image, mmap->time_ns, &st);
	if (!is_as_mapped(mmap, &st))
		return changed_image(name);
	image_find_debug(image, root, name);
	image_find_debug(image, "/", name);
	for (struct image *debug = image; (debug = image_debug(debug));) {
		if (image_is_file(debug))
			keeper_add(debug, mmap->time_ns, &st);
	}
	return TAKE(image);
}

/* Also completes the key of @entry.  @old is the image that the same inode had before, or NULL. */
static struct image *load_file(const struct image_cache *cache, const struct record *mmap,
			       struct image *old, struct cached_image *entry)
{
	struct search search = { mmap, -1 };
	bool full = is_full(cache), opened = !full && open_file(&search);
	CLEANUP(free) char *name = search.path ?: xstrdup(mmap->file->path);
	CLEANUP(close) int fd = search.fd;
	char magic[SELFMAG] = "";
	struct image *image;

	name[length_undeleted(name)] = '\0';
	if (full)
		return image_absent(name, "too many files are open; raise LimitNOFILE");
	if (!opened)
		return image_absent(name, "its file was gone before it could be opened");
	if (file_read_at(fd, magic, SELFMAG, 0) < 0 || memcmp(magic, ELFMAG, SELFMAG) != 0)
		return image_absent(name,
				    "it is not an ELF file, so it may be code made at run time");
	if (is_on_overlayfs(fd) && !fstat(fd, &entry->overlaid)) {
		entry->key.name_hash = name_hash(mmap->file);
		image = find_overlaid(cache, entry, fd, mmap);
		if (image)
			return image;
	}
	image = old && backing_reattach(old, fd) ? reuse(old, mmap) : NULL;
	return image ?: keep_file(TAKE_FD(fd), name, mmap);
}

static void drop(struct image_cache *cache, struct cached_image *entry)
{
	HASH_DEL(cache->entries, entry);
	image_put(entry->image);
	free(entry);
}

static struct cached_image *find_entry(const struct image_cache *cache, struct file_key key)
{
	struct cached_image *entry;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): uthash reads bytes */
	HASH_FIND(hh, cache->entries, &key, sizeof(key), entry);
	return entry;
}

static struct image *file_image(struct image_cache *cache, const struct record *mmap)
{
	const struct file_key key = { mmap->file->device, mmap->file->inode };
	const struct file_key named = { key.device, key.inode, name_hash(mmap->file) };
	struct cached_image *entry = find_entry(cache, key) ?: find_entry(cache, named);
	CLEANUP(image_put) struct image *old = entry ? image_get(entry->image) : NULL;
	/* While the file is open, no other can get its inode. */
	struct image *image = old ? reuse(old, mmap) : NULL;

	if (image)
		return image;
	if (entry)
		drop(cache, entry);
	entry = xcalloc(1, sizeof(*entry));
	entry->key = key;
	image = load_file(cache, mmap, old, entry);
	if (image_why_absent(image)) {
		free(entry);
		return image;
	}
	entry->image = image_get(image);
	HASH_ADD(hh, cache->entries, key, sizeof(key), entry);
	return image;
}

static int copy_vdso(void *image, const struct record *mmap)
{
	if (strcmp(mmap->file->path, "[vdso]") != 0)
		return 0;
	*(struct image **)image = image_from_memory((const void *)(uintptr_t)mmap->start,
						    mmap->end - mmap->start, mmap->file->path);
	return 1;
}

/* The kernel gives one vDSO to every process of our word size. */
static struct image *vdso_image(struct image_cache *cache, const struct record *mmap)
{
	if (!cache->vdso)
		proc_each_mapping(getpid(), copy_vdso, &cache->vdso);
	if (!cache->vdso || (mmap->start > UINT32_MAX) != (sizeof(void *) == 8))
		return image_absent(mmap->file->path,
				    "it belongs to a process of another word size");
	return image_get(cache->vdso);
}

/* Shared anonymous memory has an inode, and one of these names. */
static bool is_file(const struct mapped_file *file)
{
	return file->inode && *file->path == '/' && strcmp(file->path, "/dev/zero" DELETED) != 0 &&
	       strncmp(file->path, "/SYSV", strlen("/SYSV")) != 0;
}

struct mapping image_cache_mapping(struct image_cache *cache, const struct record *mmap)
{
	struct mapping mapping = { mmap->start, mmap->end, mmap->offset };

	if (!strcmp(mmap->file->path, "[vdso]")) {
		mapping.image = vdso_image(cache, mmap);
		mapping.offset = 0;
	} else if (is_file(mmap->file)) {
		mapping.image = file_image(cache, mmap);
		keeper_mark(mapping.image, now_ns());
	} else {
		if (!cache->anonymous)
			cache->anonymous = image_absent("[anon]", "it is code made at run time");
		mapping.image = image_get(cache->anonymous);
		mapping.offset = mmap->start; /* so that overlapping ones count as the same */
	}
	return mapping;
}

void image_cache_prune(struct image_cache *cache)
{
	for (struct cached_image *entry = cache->entries, *next; cache->entries && entry;
	     entry = next) {
		next = entry->hh.next;
		if (image_retired(entry->image))
			drop(cache, entry);
	}
}

void image_cache_clear(struct image_cache *cache)
{
	while (cache->entries)
		drop(cache, cache->entries); /* NOLINT(clang-analyzer-unix.Malloc): next head */
	image_put(TAKE(cache->vdso));
	image_put(TAKE(cache->anonymous));
}
