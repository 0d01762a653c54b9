/* SPDX-License-Identifier: MIT */
/* Bytes that are built up in memory. */
#ifndef CSMON_UTIL_BUFFER_H
#define CSMON_UTIL_BUFFER_H

#include <endian.h>
#include <string.h>

#include "util/util.h"

/* Starts as zeros. */
struct buffer {
	uint8_t *bytes;
	size_t len, room;
};

/* Adds @len bytes, for the caller to fill in. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t len)
{
	if (!buffer->bytes || buffer->room - buffer->len < len) {
		buffer->room = MAX(buffer->room + buffer->room / 2, buffer->len + len) + 64;
		buffer->bytes = xrealloc(buffer->bytes, buffer->room, 1);
	}
	buffer->len += len;
	return buffer->bytes + buffer->len - len;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t len)
{
	if (len)
		memcpy(buffer_extend(buffer, len), bytes, len);
}

/* These two write the low @size bytes of @value, little-endian. */
static inline void buffer_set_number(struct buffer *buffer, size_t at, uint64_t value, size_t size)
{
	value = htole64(value);
	memcpy(buffer->bytes + at, &value, size);
}

static inline void buffer_add_number(struct buffer *buffer, uint64_t value, size_t size)
{
	buffer_extend(buffer, size);
	buffer_set_number(buffer, buffer->len - size, value, size);
}

static inline void buffer_add_uleb(struct buffer *buffer, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_add_number(buffer, value | 0x80, 1);
	buffer_add_number(buffer, value, 1);
}

static inline void buffer_add_sleb(struct buffer *buffer, int64_t value)
{
	for (; value >= 0x40 || value < -0x40; value >>= 7)
		buffer_add_number(buffer, value | 0x80, 1);
	buffer_add_number(buffer, value & 0x7f, 1);
}

static inline void buffer_clear(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

static inline void cleanup_buffer_clear(struct buffer *buffer)
{
	buffer_clear(buffer);
}

#endif
