/* SPDX-License-Identifier: MIT */
/* The bytes of a jitdump, written from its specification. */
#ifndef CSMON_SUPPORT_JIT_FILES_H
#define CSMON_SUPPORT_JIT_FILES_H

#include <elf.h>

#include "util/buffer.h"

static inline void jitdump_add_header(struct buffer *out, uint64_t flags)
{
	const uint32_t words[] = { 0x4A695444, 1, 40, EM_AARCH64, 0, 0 };

	buffer_add(out, words, sizeof(words));
	buffer_add_number(out, 0, 8);
	buffer_add_number(out, flags, 8);
}

/* With the fields that a load and a move begin with. */
static inline void jitdump_begin(struct buffer *out, uint32_t id, size_t rest, uint64_t time_ns,
				 uint64_t address)
{
	buffer_add_number(out, id, 4);
	buffer_add_number(out, 32 + rest, 4);
	buffer_add_number(out, time_ns, 8);
	buffer_add_number(out, 0, 8);
	buffer_add_number(out, address, 8);
}

static inline void jitdump_add_load(struct buffer *out, uint64_t time_ns, uint64_t address,
				    const char *name, const void *code, size_t size)
{
	jitdump_begin(out, 0, 24 + strlen(name) + 1 + size, time_ns, address);
	buffer_add_number(out, address, 8);
	buffer_add_number(out, size, 8);
	buffer_add_number(out, 0, 8);
	buffer_add(out, name, strlen(name) + 1);
	buffer_add(out, code, size);
}

static inline void jitdump_add_move(struct buffer *out, uint64_t time_ns, uint64_t from,
				    uint64_t to, size_t size)
{
	jitdump_begin(out, 1, 32, time_ns, to);
	buffer_add_number(out, from, 8);
	buffer_add_number(out, to, 8);
	buffer_add_number(out, size, 8);
	buffer_add_number(out, 0, 8);
}

#endif
