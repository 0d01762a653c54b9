/* SPDX-License-Identifier: MIT */
/* A snapshot's files in memory, so that its size is known before any of it is written. */
#ifndef CSMON_STORAGE_STORE_STAGE_H
#define CSMON_STORAGE_STORE_STAGE_H

#include <uthash.h>

#include "trace/chunk.h"
#include "storage/dir-writer.h"

struct staged_file {
	char *name;
	/* Chunks, since they take the place of the trace that is released, and must count as it did. */
	struct chunk **pieces;
	size_t nr_pieces;
	uint64_t size; /* of those */
	bool begun; /* its start has been written */
	struct surveyed_file *twin; /* for the caller */
	UT_hash_handle hh;
};

/* Starts as zeros. */
struct stage {
	struct staged_file *files;
	uint64_t size;
};

void stage_append(struct stage *stage, const char *name, const void *bytes, size_t len);
/* A content_test, for a struct staged_file. */
bool staged_file_equals(int fd, void *file);
/* Releases its bytes.  With an @out of NULL they are not written. */
int staged_file_write(struct stage *stage, struct staged_file *file, struct dir_writer *out);
void stage_clear(struct stage *stage);

#endif
