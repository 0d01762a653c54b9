/* SPDX-License-Identifier: MIT */
/* Prints long lists of JSON, for which Jansson, or a call of stdio for each value, is too slow. */
#ifndef CSMON_OUTPUT_JSON_PRINT_H
#define CSMON_OUTPUT_JSON_PRINT_H

#include <stdio.h>
#include <string.h>

#include "util/util.h"

/* Starts as zeros after @out, and is flushed at the end. */
struct json_printer {
	FILE *out;
	size_t len;
	char buffer[16 * KIB];
};

static inline void json_print_flush(struct json_printer *to)
{
	fwrite(to->buffer, 1, to->len, to->out);
	to->len = 0;
}

static ALWAYS_INLINE void json_print_bytes(struct json_printer *to, const char *bytes, size_t len)
{
	if (likely(len <= sizeof(to->buffer) - to->len)) {
		memcpy(to->buffer + to->len, bytes, len);
		to->len += len;
	} else {
		json_print_flush(to);
		fwrite(bytes, 1, len, to->out);
	}
}

static ALWAYS_INLINE void json_print_raw(struct json_printer *to, const char *text)
{
	json_print_bytes(to, text, strlen(text));
}

/* This and the next print @before as it is, and then the value. */
static ALWAYS_INLINE void json_print_count(struct json_printer *to, const char *before,
					   uint64_t count)
{
	char digits[20], *first = digits + sizeof(digits);

	count = MIN(count, INT64_MAX);
	do
		*--first = (char)('0' + count % 10);
	while (count /= 10);
	json_print_raw(to, before);
	json_print_bytes(to, first, digits + sizeof(digits) - first);
}

/* @text is printable, so only two characters need an escape. */
static ALWAYS_INLINE void json_print_text(struct json_printer *to, const char *before,
					  const char *text)
{
	json_print_raw(to, before);
	json_print_raw(to, "\"");
	for (;;) {
		size_t len = strcspn(text, "\"\\");

		json_print_bytes(to, text, len);
		if (!text[len])
			break;
		json_print_raw(to, "\\");
		json_print_bytes(to, text + len, 1);
		text += len + 1;
	}
	json_print_raw(to, "\"");
}

#endif
