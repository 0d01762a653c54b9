// SPDX-License-Identifier: MIT
#include "capture/jit/perf-map.h"

#include <string.h>

#include "util/limits.h"
#include "util/log.h"

#define BOM "\xef\xbb\xbf"

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static const char *skip_blanks(const char *at, const char *end)
{
	while (at < end && is_blank(*at))
		at++;
	return at;
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Returns where the next field begins, or NULL.  V8 and the JVM write a 0x. */
static const char *parse_hex(const char *at, const char *end, uint64_t *value)
{
	const char *first;

	if (end - at > 2 && at[0] == '0' && (at[1] | 0x20) == 'x')
		at += 2;
	for (*value = 0, first = at; at < end && hex_digit(*at) >= 0 && !(*value >> 60); at++)
		*value = *value << 4 | hex_digit(*at);
	return at > first && at < end && is_blank(*at) ? skip_blanks(at, end) : NULL;
}

static void parse_fields(const char *at, const char *end, struct perf_map_line *line)
{
	uint64_t start, size;

	if ((size_t)(end - at) >= strlen(BOM) && !memcmp(at, BOM, strlen(BOM)))
		at += strlen(BOM);
	at = skip_blanks(at, end);
	while (end > at && is_blank(end[-1]))
		end--;
	*line = (struct perf_map_line){ .damaged = at < end };
	at = parse_hex(at, end, &start);
	at = at ? parse_hex(at, end, &size) : NULL;
	if (at && size <= LIMIT_JIT_PIECE && start < UINT64_MAX - 2 * LIMIT_JIT_PIECE)
		*line = (struct perf_map_line){ start, size, at, MIN(end - at, LIMIT_JIT_NAME) };
}

ssize_t perf_map_parse(const char *text, size_t len, bool is_whole, struct perf_map_line *line)
{
	const char *newline = memchr(text, '\n', MIN(len, LIMIT_PERF_MAP_LINE));
	size_t size = newline ? (size_t)(newline - text) : MIN(len, LIMIT_PERF_MAP_LINE);

	if (memchr(text, '\0', size))
		return fail(EBADMSG, "is not text");
	if (size == LIMIT_PERF_MAP_LINE)
		return fail(E2BIG, "is longer than the limit of %d KiB",
			    (int)(LIMIT_PERF_MAP_LINE / KIB));
	if (!newline && !is_whole)
		return 0;
	parse_fields(text, text + size, line);
	return (ssize_t)(size + !!newline);
}
