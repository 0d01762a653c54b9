// SPDX-License-Identifier: MIT
#include "storage/store/stage.h"

#include "util/file.h"

/* Files of one size mostly differ early. */
#define COMPARE_SIZE (16 * KIB)

void stage_append(struct stage *stage, const char *name, const void *bytes, size_t len)
{
	struct staged_file *file;
	struct chunk *piece;

	HASH_FIND_STR(stage->files, name, file);
	if (!file) {
		file = xcalloc(1, sizeof(*file));
		file->name = xstrdup(name);
		HASH_ADD_KEYPTR(hh, stage->files, file->name, strlen(file->name), file);
	}
	piece = *APPEND(file->pieces, file->nr_pieces) = chunk_new(len);
	if (len)
		memcpy(piece->data, bytes, len);
	file->size += len;
	stage->size += len;
}

bool staged_file_equals(int fd, void *context)
{
	const struct staged_file *file = context;
	uint8_t block[COMPARE_SIZE];
	uint64_t offset = 0;

	for (size_t i = 0; i < file->nr_pieces; i++) {
		const struct chunk *piece = file->pieces[i];

		for (size_t at = 0, len; at < piece->len; at += len, offset += len) {
			len = MIN(sizeof(block), piece->len - at);
			if (file_read_at(fd, block, len, offset) != (ssize_t)len ||
			    memcmp(block, piece->data + at, len) != 0)
				return false;
		}
	}
	return true;
}

int staged_file_write(struct stage *stage, struct staged_file *file, struct dir_writer *out)
{
	int err = 0;

	for (size_t i = 0; i < file->nr_pieces; i++) {
		CLEANUP(chunk_put) struct chunk *piece = file->pieces[i];

		if (out && !err)
			err = out->append(out, file->name, piece->data, piece->len);
	}
	stage->size -= file->size;
	file->size = file->nr_pieces = 0;
	file->begun = true;
	return err;
}

void stage_clear(struct stage *stage)
{
	struct staged_file *file = stage->files;

	HASH_CLEAR(hh, stage->files);
	for (struct staged_file *next; file; file = next) {
		next = file->hh.next;
		staged_file_write(stage, file, NULL);
		free(file->pieces);
		free(file->name);
		free(file);
	}
}
