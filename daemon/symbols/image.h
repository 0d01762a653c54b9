/* SPDX-License-Identifier: MIT */
/*
 * An image is a file of code, or a stand-in for code that csmon cannot read.  Positions in it are
 * file offsets, so one image serves every process that maps it, at any address.
 *
 * Images are reference-counted, and any thread may use them.  Files are read, never mapped: their
 * owners can truncate them at any time.
 */
#ifndef CSMON_SYMBOLS_IMAGE_H
#define CSMON_SYMBOLS_IMAGE_H

#include "util/ranges.h"
#include "util/readers.h"
#include "symbols/jit-memory.h"

#define IMAGE_PAGE 4096
#define BUILD_ID_TEXT_SIZE 129
#define JIT_IMAGE_NAME "[jit]"

struct image;

/* Takes @fd, a regular file.  @name is what users know it by, usually its path. */
struct image *image_from_fd(int fd, const char *name);
/* Opens a regular file, and fails for anything else without blocking. */
int image_open(const char *path, const char *name, struct image **image);
/* Copies @len bytes. */
struct image *image_from_memory(const void *bytes, size_t len, const char *name);
/* Takes @fd, and shows only @size bytes of it from @base: the kernel's code in /proc/kcore. */
struct image *image_from_window(int fd, uint64_t base, uint64_t size, const char *name);
/* An image of @size bytes, of which only the pages given to image_add_page() can be read. */
struct image *image_from_pages(uint64_t size, const char *name);
void image_add_page(struct image *image, uint64_t offset, const void *page);
/*
 * @size bytes of code that was made at run time.  They are zeros until its creator has written them
 * to *@bytes, which it may do after sharing the image, for parts that nothing maps yet.  The image
 * charges its memory to @account.
 */
struct image *image_of_jit_code(struct jit_account *account, size_t size, uint8_t **bytes);
/* An image with no bytes.  @why completes "no code for NAME: ". */
struct image *image_absent(const char *name, const char *why);

struct image *image_get(struct image *image);
void image_put(struct image *image);
DEFINE_CLEANUP(struct image *, image_put)
/* Whether anyone but the caller has a reference. */
bool image_is_shared(const struct image *image);

/* Why a process's code is not, or may not be, that of its file. */
enum patch_kind {
	PATCH_WRITABLE,
	PATCH_FOUND,
	PATCH_UNCHECKED,
	PATCH_BREAKPOINT,
	PATCH_OVERWRITTEN,
	PATCH_KINDS
};

/*
 * What a process had in place of @len bytes of @file at @offset.  It has no other bytes, and no
 * symbols: only the decoder reads it, and it reports what ran there as code of @file.
 */
struct image *image_patched(struct image *file, uint64_t offset, const void *bytes, size_t len);
/* Lent: that @file, or for any other image the image itself. */
struct image *image_original(struct image *image);
/* The offset of the first byte that a patched image has.  Its last is at image_size() - 1. */
uint64_t image_patch_start(const struct image *image);

/* A probe in a library hits every process, and must leave room for other warnings. */
#define MAX_PATCH_WARNINGS 12

/* The absent image that takes the place of such code.  Lent, and valid as long as @image. */
struct image *image_stand_in(struct image *image, enum patch_kind kind);
/* Whether that has ever been asked for. */
bool image_has_stand_in(const struct image *image, enum patch_kind kind);
/* Of a stand-in, even one from a snapshot; PATCH_KINDS for any other image, and for NULL. */
enum patch_kind image_patch_kind(const struct image *image);

/* No other image of this process has had, or will have, this number. */
uint64_t image_id(const struct image *image);
/* Printable. */
const char *image_name(const struct image *image);
/* Why it has no bytes; NULL if it has. */
const char *image_why_absent(const struct image *image);
uint64_t image_size(const struct image *image);
/* Whether it is a whole file, and not a window, some pages or absent. */
bool image_is_file(const struct image *image);
/* Whether it is from image_of_jit_code(). */
bool image_is_jit(const struct image *image);
/* In hexadecimal; "" if it has none. */
const char *image_build_id(struct image *image);
/* How many of the @size bytes at @offset reach to the end of the code in them; all, if none is. */
uint64_t image_code_size(struct image *image, uint64_t offset, uint64_t size);

/* Who could read its file when it was opened; everyone, for an image that is not from a file. */
struct readers image_readers(const struct image *image);
/* Whether its file was trimmed to the functions that ran.  The rest reads as zeros. */
bool image_is_partial(const struct image *image);
/* These three are for its creator, before sharing it. */
void image_set_readers(struct image *image, struct readers readers);
void image_set_partial(struct image *image);
/* It then reads @range, which libelf must not need, from the file @lender at @at. */
void image_borrow(struct image *image, struct byte_range range, struct image *lender, uint64_t at);

/* As image_get() and image_put(), for an address space that maps it. */
void image_map(struct image *image);
void image_unmap(struct image *image);
/* Whether no address space maps it any more, so that a cache should drop it. */
bool image_retired(const struct image *image);

/*
 * Looks under @root, a root file system or a build-ID cache, for the image's separate debug file.
 * @path is the image's own within @root, or NULL.  For its creator to call, before sharing it.
 */
void image_find_debug(struct image *image, const char *root, const char *path);
/* Takes the reference to @debug. */
void image_set_debug(struct image *image, struct image *debug);
/* Lent; NULL if there is none. */
struct image *image_debug(const struct image *image);

/*
 * The bytes at @offset, valid as long as the image.  @avail says how many: at least one, and to
 * the end of the IMAGE_PAGE or of the file.  NULL where there are none.
 */
const uint8_t *image_bytes(struct image *image, uint64_t offset, size_t *avail);
/* Copies up to @len bytes without keeping them, and returns how many. */
size_t image_read(struct image *image, uint64_t offset, void *to, size_t len);
/* The CRC-32 of all its bytes. */
uint32_t image_checksum(struct image *image);

#endif
