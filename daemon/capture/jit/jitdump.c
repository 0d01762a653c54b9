// SPDX-License-Identifier: MIT
#include "capture/jit/jitdump.h"

#include <string.h>

#include "util/limits.h"
#include "util/log.h"

#define MAGIC 0x4A695444
#define LATEST_VERSION 2
#define FLAG_ARCH_TIMESTAMP 1
#define CODE_LOAD 0
#define CODE_MOVE 1

/* The runtime is on this machine, so these have our byte order. */
struct file_header {
	uint32_t magic, version, total_size, elf_mach, pad, pid;
	uint64_t timestamp, flags;
};

struct record_header {
	uint32_t id, total_size;
	uint64_t timestamp;
};

struct code_load {
	uint32_t pid, tid;
	uint64_t vma, code_addr, code_size, code_index;
};

struct code_move {
	uint32_t pid, tid;
	uint64_t vma, old_code_addr, new_code_addr, code_size, code_index;
};

static ssize_t check_size(uint32_t size, size_t least)
{
	if (size > LIMIT_JIT_PIECE)
		return fail(E2BIG, "is larger than the limit of %d MiB",
			    (int)(LIMIT_JIT_PIECE / MIB));
	return size < least ? fail(EBADMSG, "is too short for its kind") : (ssize_t)size;
}

static ssize_t parse_file_header(struct jitdump *dump, const uint8_t *bytes, size_t len)
{
	struct file_header header;
	ssize_t size;

	if (len < sizeof(header))
		return sizeof(header);
	memcpy(&header, bytes, sizeof(header));
	if (header.magic != MAGIC)
		return fail(EBADMSG, "does not begin as a jitdump does");
	if (header.version > LATEST_VERSION)
		return fail(ENOTSUP, "has the unknown version %u", header.version);
	size = check_size(header.total_size, sizeof(header));
	if (size > 0 && (size_t)size <= len)
		*dump = (struct jitdump){ true, header.flags & FLAG_ARCH_TIMESTAMP, header.pid };
	return size;
}

static int parse_load(const uint8_t *body, size_t len, struct jitdump_record *record, uint32_t *pid)
{
	const uint8_t *name = body + sizeof(struct code_load), *end;
	struct code_load load;

	memcpy(&load, body, sizeof(load));
	len -= sizeof(load);
	end = load.code_size < len ? memchr(name, '\0', len - load.code_size) : NULL;
	if (!end)
		return fail(EBADMSG, "is too short for its name and code");
	*pid = load.pid;
	*record = (struct jitdump_record){
		JITDUMP_LOAD,		.tid = load.tid, .start = load.code_addr,
		.size = load.code_size, .name = name,	 .name_size = end - name + 1
	};
	return 0;
}

static void parse_move(const uint8_t *body, struct jitdump_record *record, uint32_t *pid)
{
	struct code_move move;

	memcpy(&move, body, sizeof(move));
	*pid = move.pid;
	*record = (struct jitdump_record){ JITDUMP_MOVE, .tid = move.tid,
					   .start = move.new_code_addr, .size = move.code_size,
					   .old_start = move.old_code_addr };
}

static size_t least_size(uint32_t id)
{
	return sizeof(struct record_header) + (id == CODE_LOAD ? sizeof(struct code_load) :
					       id == CODE_MOVE ? sizeof(struct code_move) :
								 0);
}

ssize_t jitdump_parse(struct jitdump *dump, const uint8_t *bytes, size_t len,
		      struct jitdump_record *record)
{
	struct record_header header;
	uint32_t pid = 0;
	ssize_t size;
	int err = 0;

	*record = (struct jitdump_record){ JITDUMP_OTHER };
	if (!dump->has_header)
		return parse_file_header(dump, bytes, len);
	if (len < sizeof(header))
		return sizeof(header);
	memcpy(&header, bytes, sizeof(header));
	/* A file that is written through a mapping has been extended beforehand. */
	if (!header.id && !header.total_size && !header.timestamp)
		return 0;
	size = check_size(header.total_size, least_size(header.id));
	if (size < 0 || (size_t)size > len)
		return size;
	if (header.id == CODE_LOAD)
		err = parse_load(bytes + sizeof(header), size - sizeof(header), record, &pid);
	else if (header.id == CODE_MOVE)
		parse_move(bytes + sizeof(header), record, &pid);
	if (err)
		return err;
	if (record->size > LIMIT_JIT_PIECE || record->start >= UINT64_MAX - 2 * LIMIT_JIT_PIECE)
		return fail(EBADMSG, "has code at an impossible place");
	/* A child that has kept its parent's file writes of another address space. */
	if (!record->size || (pid && dump->pid && pid != dump->pid))
		record->kind = JITDUMP_OTHER;
	record->time_ns = dump->own_clock ? 0 : header.timestamp;
	return size;
}
