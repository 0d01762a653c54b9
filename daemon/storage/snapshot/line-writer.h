/* SPDX-License-Identifier: MIT */
/* Writes a file of one JSON value a line, a piece at a time, so that its size takes no memory. */
#ifndef CSMON_STORAGE_SNAPSHOT_LINE_WRITER_H
#define CSMON_STORAGE_SNAPSHOT_LINE_WRITER_H

#include <stdio.h>

#include "util/json.h"
#include "storage/dir-writer.h"

/* Starts as zeros after @name. */
struct line_writer {
	struct dir_writer *out;
	const char *name;
	int err; /* the first */

	/* private */
	FILE *piece;
	char *text;
	size_t len;
	uint32_t crc;
	bool any;
};

/* Takes the reference to @value. */
void line_writer_add(struct line_writer *writer, json_t *value);
/* Ends it in any case.  With no line there is no file, and else @key in @manifest is its CRC-32. */
int line_writer_finish(struct line_writer *writer, json_t *manifest, const char *key);

#endif
