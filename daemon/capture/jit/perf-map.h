/* SPDX-License-Identifier: MIT */
/* The lines of a perf map: "START SIZE name", as in Linux's tools/perf/Documentation/jit-interface.txt. */
#ifndef CSMON_CAPTURE_JIT_PERF_MAP_H
#define CSMON_CAPTURE_JIT_PERF_MAP_H

#include "util/util.h"

struct perf_map_line {
	uint64_t start, size; /* the size is 0 for a line that names no code, such as a blank one */
	const char *name; /* within the text, and not terminated */
	size_t name_len;
	bool damaged;
};

/*
 * Parses the first line of @text, and returns its length: 0 if its end has not come, unless the text
 * @is_whole.  Fails for a line that is too long, or is not text.
 */
ssize_t perf_map_parse(const char *text, size_t len, bool is_whole, struct perf_map_line *line);

#endif
