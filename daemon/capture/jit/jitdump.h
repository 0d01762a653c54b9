/* SPDX-License-Identifier: MIT */
/* The records of a jitdump file, as in Linux's tools/perf/Documentation/jitdump-specification.txt. */
#ifndef CSMON_CAPTURE_JIT_JITDUMP_H
#define CSMON_CAPTURE_JIT_JITDUMP_H

#include "util/util.h"

/* Starts as zeros. */
struct jitdump {
	bool has_header;
	bool own_clock; /* its times are from a counter, and not CLOCK_MONOTONIC */
	uint32_t pid;
};

enum jitdump_kind { JITDUMP_OTHER, JITDUMP_LOAD, JITDUMP_MOVE };

struct jitdump_record {
	enum jitdump_kind kind;
	uint64_t time_ns; /* 0 if it is by another clock */
	uint32_t tid;
	uint64_t start, size; /* of the code, which is not empty */
	uint64_t old_start; /* of a move */
	/* Of a load, within the bytes: its terminated name, and after @name_size bytes its code. */
	const uint8_t *name;
	size_t name_size;
};

/*
 * Parses the header or record at @bytes, and returns its size.  If that is more than @len, it must be
 * called again with so many bytes.  0 means that nothing has been written there yet.
 */
ssize_t jitdump_parse(struct jitdump *dump, const uint8_t *bytes, size_t len,
		      struct jitdump_record *record);

#endif
