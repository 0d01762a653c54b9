// SPDX-License-Identifier: MIT
/* The files that hold an image's bytes, whole or in parts, and how the manifest describes one. */
#include "storage/snapshot/internal.h"

#include <sys/mman.h>
#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "storage/private.h"
#include "symbols/trim.h"

#define COPY_SIZE (256 * KIB)
/* A large part is unpacked at once only this far from its ends, where any ELF headers are. */
#define EDGE_SIZE (128 * KIB)
#define SUM_SUFFIX ".sum"

/* Little-endian, before the bytes of each part. */
struct part_header {
	uint64_t offset, size;
};

/* A checksum says something about a file's contents, so that of a private one is private too. */
struct sum {
	uint64_t size, crc32;
};

static char *sum_name(const char *name)
{
	int len = (int)strcspn(name, "@");

	return xasprintf("%.*s" SUM_SUFFIX "%s", len, name, name + len);
}

static void flush(struct stored_file *file)
{
	file->crc = checksum(file->crc, buffer_extend(&file->due, 0) - file->due.len,
			     file->due.len);
	file->err = file->err ?:
				file->out->append(file->out, file->name, file->due.bytes,
						  file->due.len);
	file->due.len = 0;
}

void stored_file_add(struct stored_file *file, const void *bytes, size_t len)
{
	for (size_t done = 0, step; done < len; done += step) {
		step = MIN(len - done, COPY_SIZE);
		buffer_add(&file->due, (const char *)bytes + done, step);
		if (file->due.len >= COPY_SIZE)
			flush(file);
	}
	file->size += len;
}

/* Copies @range, but with @patch in place of the bytes at @patch_at. */
static void copy_range(struct stored_file *file, struct image *image,
		       const struct byte_range *range, const struct buffer *patch,
		       uint64_t patch_at)
{
	CLEANUP(free) uint8_t *block = xrealloc(NULL, 1, MIN(COPY_SIZE, range->end - range->start));

	for (uint64_t at = range->start; at < range->end && !file->err; at += COPY_SIZE) {
		size_t len = MIN(COPY_SIZE, range->end - at);
		uint64_t from = MAX(at, patch_at), until = MIN(at + len, patch_at + patch->len);

		if (file->unreadable || image_read(image, at, block, len) != len) {
			file->unreadable = true;
			return;
		}
		if (from < until)
			memcpy(block + (from - at), patch->bytes + (from - patch_at), until - from);
		stored_file_add(file, block, len);
	}
}

void stored_file_add_whole(struct stored_file *file, struct image *image, struct layout *layout)
{
	*APPEND(layout->parts, layout->count) = (struct part){ 0, image_size(image), 0 };
	copy_range(file, image, &(struct byte_range){ 0, image_size(image) }, &(struct buffer){ 0 },
		   0);
}

void stored_file_add_parts(struct stored_file *file, struct image *image,
			   const struct ranges *ranges, unsigned int what, struct layout *layout)
{
	CLEANUP(buffer_clear) struct buffer headers = { 0 };
	uint64_t headers_at = image_trim_section_headers(image, what, &headers);

	file->whole_size = image_size(image);
	ranges_for_each(range, ranges) {
		struct part_header header = { htole64(range->start),
					      htole64(range->end - range->start) };

		stored_file_add(file, &header, sizeof(header));
		*APPEND(layout->parts, layout->count) = (struct part){ range->start, range->end,
								       file->size };
		copy_range(file, image, range, &headers, headers_at);
	}
}

json_t *stored_file_finish(struct stored_file *file)
{
	json_t *described = json_pack("{ss}", "name", file->name);
	CLEANUP(free) char *name = sum_name(file->name);
	struct sum sum;

	flush(file);
	buffer_clear(&file->due);
	sum = (struct sum){ htole64(file->size), htole64(file->crc) };
	if (file->whole_size)
		json_set_count(described, "whole_size", file->whole_size);
	if (private_readers(file->name).restricted) {
		file->err = file->err ?: file->out->append(file->out, name, &sum, sizeof(sum));
	} else {
		json_set_count(described, "size", file->size);
		json_set_count(described, "crc32", file->crc);
	}
	if (!file->unreadable)
		return described;
	json_decref(described);
	return NULL;
}

/* Whoever may not read a private file cannot have copied it either. */
static int read_sum(const struct snapshot_reader *reader, const char *name, json_int_t *size,
		    json_int_t *crc)
{
	CLEANUP(free) char *beside = sum_name(name);
	CLEANUP(close) int file = file_open_inside(reader->dir, name);
	CLEANUP(close) int fd = file_open_inside(reader->dir, beside);
	struct sum sum[2];

	if (fd == -EACCES || (fd == -ENOENT && file == -ENOENT))
		return -ENOKEY;
	if (fd < 0)
		return fd;
	if (file_read_at(fd, sum, sizeof(sum), 0) != sizeof(*sum))
		return fail(EBADMSG, "%s has the wrong size", beside);
	*size = (json_int_t)le64toh(sum->size);
	*crc = (json_int_t)le64toh(sum->crc32);
	return 0;
}

/* Copies the bytes from @start to @end, if there are any, of @part. */
static int unpack_range(struct image *packed, const struct part *part, uint64_t start, uint64_t end,
			int fd)
{
	CLEANUP(free)
	uint8_t *block = start < end ? xrealloc(NULL, 1, MIN(COPY_SIZE, end - start)) : NULL;

	if (block && lseek(fd, (off_t)start, SEEK_SET) < 0)
		return -1;
	for (; start < end; start += COPY_SIZE) {
		size_t len = MIN(COPY_SIZE, end - start);

		errno = EIO;
		if (image_read(packed, part->position + (start - part->start), block, len) != len ||
		    file_write(fd, block, len))
			return -1;
	}
	return 0;
}

/* All of @part but @hole, which is empty or lies within it. */
static int unpack_around(struct image *packed, const struct part *part, struct byte_range hole,
			 int fd)
{
	if (hole.start >= hole.end)
		return unpack_range(packed, part, part->start, part->end, fd);
	return unpack_range(packed, part, part->start, hole.start, fd) ?:
		       unpack_range(packed, part, hole.end, part->end, fd);
}

/* Leaves out the @middle of the largest part, if any is large. */
static int unpack_most(struct snapshot_reader *reader, struct image *packed, const char *name,
		       uint64_t size, int fd, struct part *middle)
{
	struct part_header header;
	uint64_t end = 0;

	for (uint64_t at = 0; at < image_size(packed); at += header.size) {
		bool whole = image_read(packed, at, &header, sizeof(header)) == sizeof(header);
		struct byte_range hole = { 0 };

		at += sizeof(header);
		header = (struct part_header){ le64toh(header.offset), le64toh(header.size) };
		if (!whole || size > LIMIT_IMAGE_SIZE || header.offset < end ||
		    header.offset > size ||
		    header.size > MIN(size - header.offset, image_size(packed) - at))
			return fail(EBADMSG, "%s has a part that is out of place", name);
		end = header.offset + header.size;
		reader->unpacked += header.size + IMAGE_PAGE;
		if (reader->unpacked > LIMIT_UNPACKED)
			return fail(E2BIG, "the parts of files pass the limit of 4 GiB at %s",
				    name);
		if (header.size > middle->end - middle->start + 4 * EDGE_SIZE) {
			if (unpack_around(packed, middle, hole, fd))
				return fail_errno("cannot unpack %s: %m", name);
			hole = (struct byte_range){ header.offset + EDGE_SIZE, end - EDGE_SIZE };
			*middle = (struct part){ hole.start, hole.end, at + EDGE_SIZE };
		}
		if (unpack_around(packed, &(struct part){ header.offset, end, at }, hole, fd))
			return fail_errno("cannot unpack %s: %m", name);
	}
	return 0;
}

/*
 * Into a sparse file in memory, at their own offsets, since libelf needs one.  It does not need the
 * code, so most of that stays where it is.
 */
static int unpack_parts(struct snapshot_reader *reader, struct image *packed, const char *name,
			const char *shown, uint64_t size, struct image **image)
{
	CLEANUP(close) int fd = memfd_create("csmon-image", MFD_CLOEXEC);
	struct byte_range code = { 0 };
	struct part middle = { 0 };
	int err;

	if (fd < 0 || ftruncate(fd, (off_t)MIN(size, LIMIT_IMAGE_SIZE)))
		return fail_errno("cannot unpack %s: %m", name);
	err = unpack_most(reader, packed, name, size, fd, &middle);
	if (err)
		return err;
	if (middle.end) {
		CLEANUP(image_put)
		struct image *headers = image_from_fd(fcntl(fd, F_DUPFD_CLOEXEC, 0), name);

		code = image_largest_code(headers);
		code = (struct byte_range){ MAX(code.start, middle.start),
					    MIN(code.end, middle.end) };
	}
	if (unpack_around(packed, &middle, code, fd))
		return fail_errno("cannot unpack %s: %m", name);
	*image = image_from_fd(TAKE_FD(fd), shown);
	if (code.start < code.end)
		image_borrow(*image, code, packed, middle.position + (code.start - middle.start));
	return 0;
}

int stored_file_open(struct snapshot_reader *reader, json_t *described, const char *shown,
		     struct image **image)
{
	CLEANUP(image_put) struct image *opened = NULL;
	json_int_t size = -1, crc = -1, whole_size = 0;
	const char *name;
	int fd = unpack(described, "a file", "{ss s?I s?I s?I}", "name", &name, "size", &size,
			"crc32", &crc, "whole_size", &whole_size);
	int err;

	if (!fd && private_readers(name).restricted)
		fd = read_sum(reader, name, &size, &crc);
	fd = fd ?: file_open_inside(reader->dir, name);
	if (fd < 0)
		return fd;
	opened = image_from_fd(fd, shown);
	if (image_size(opened) != (uint64_t)size || image_checksum(opened) != crc)
		return fail(EBADMSG, "%s has a checksum mismatch", name);
	err = whole_size ? unpack_parts(reader, opened, name, shown, whole_size, image) : 0;
	if (err)
		return err;
	if (!whole_size)
		*image = TAKE(opened);
	image_set_readers(*image, private_readers(name));
	return 0;
}
