/* SPDX-License-Identifier: MIT */
/* A sink's memory, as somebody copied it into files: a bare dump, or a buffer of an Arm snapshot. */
#ifndef CSMON_STORAGE_RAW_BUFFER_H
#define CSMON_STORAGE_RAW_BUFFER_H

#include "storage/input.h"

#define LIMIT_BUFFER_SIZE (64 * GIB)

/* Bytes at one end that repeat a word, as memory does that the sink never wrote. */
struct fill {
	uint64_t len;
	bool zeros;
	bool is_common; /* ones or 0xdeadbeef; any other word could be trace, if there are no frames */
};

/* Starts as zeros. */
struct stored_buffer {
	struct buffer_file {
		char *path;
		uint64_t size;
	} * files; /* its bytes are theirs, one after another */
	size_t nr_files;
	uint64_t size;
	struct fill head, tail;

	/* The part that is read as trace. */
	enum framing framing;
	uint64_t from, to;
};

int stored_buffer_add_file(struct stored_buffer *buffer, const char *path);
/* After the last file. */
int stored_buffer_find_fill(struct stored_buffer *buffer);
/* Then this sets the part, given that frames or packets begin at @start. */
void stored_buffer_set_layout(struct stored_buffer *buffer, enum framing framing, uint64_t start);
/* Reads all @len bytes, or fails. */
int stored_buffer_read(const struct stored_buffer *buffer, uint64_t offset, void *to, size_t len);
void stored_buffer_clear(struct stored_buffer *buffer);

static inline void cleanup_stored_buffer_clear(struct stored_buffer *buffer)
{
	stored_buffer_clear(buffer);
}

/* Adds a sink to @input, which from now on reads that part of the files, and returns its index. */
int stored_buffer_attach(const struct stored_buffer *buffer, struct input *input, const char *name);

#endif
