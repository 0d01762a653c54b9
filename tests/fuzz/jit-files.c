// SPDX-License-Identifier: MIT
/* A runtime's jitdump or perf map, through its parser and on into the pages that it names. */
#include <sys/mman.h>
#include <unistd.h>

#include "util/file.h"
#include "symbols/symbols.h"
#include "storage/jit/pack.h"
#include "capture/jit/reader.h"
#include "support/jit-files.h"
#include "support/words.h"

#define ARENA 0x10000000
#define PAGES 3

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static void look_up(struct jit_code *code)
{
	const struct exec_context exec = { .from_ns = now_ns(), .until_ns = now_ns() };

	for (uint64_t at = ARENA; at < ARENA + PAGES * JIT_PAGE;) {
		struct mapping found = { 0, UINT64_MAX, 0, image_get(jit_doubt_image(JIT_GONE)) };

		if (jit_code_find(code, &exec, at, true, &found) != LOOKUP_FOUND)
			return;
		if (found.start > at || found.end <= at ||
		    (image_is_jit(found.image) &&
		     found.offset + (found.end - found.start) > image_size(found.image)))
			abort();
		symbol_name(found.image, image_symbol_at(found.image, found.offset));
		image_put(found.image);
		at = MAX(found.end, at + 16);
	}
}

/* All that is read must be stored so that it opens again. */
static void store(struct jit_code *code)
{
	CLEANUP(jit_code_put) struct jit_code *copy = xcalloc(1, sizeof(*copy));
	struct jit_pack pack;
	uint64_t memory = 0;

	jit_code_init(copy, NULL, 0);
	jit_pack(code, 0, false, &pack);
	if (jit_unpack(pack.bytes.bytes, pack.bytes.len, pack.readers, &memory, copy))
		abort();
	buffer_clear(&pack.bytes);
}

/* The file grows in two steps, and memory changes between them. */
static void follow(const struct buffer *file, bool is_dump)
{
	static uint8_t *arena;
	struct jit_shared *shared = jit_shared_new();
	struct jit_reader *reader = reader_new(shared, getpid(), "fuzz", 0, NULL);
	CLEANUP(close) int fd = memfd_create("file", 0);
	size_t half = file->len / 2;

	arena = arena ?:
			mmap((void *)ARENA, PAGES * JIT_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	shared->stalled = true;
	close(TAKE_FD(reader->target.tmp));
	if (is_dump)
		reader_note_dump(reader, dup(fd), xstrdup("jit-1.dump"));
	else
		reader->catalog.map.fd = dup(fd);
	memset(arena, 0, PAGES * JIT_PAGE);
	file_write(fd, file->bytes, half);
	look_up(&reader->code);
	memcpy(arena + JIT_PAGE / 2, file->bytes, MIN(file->len, 2 * JIT_PAGE));
	file_write(fd, file->bytes + half, file->len - half);
	look_up(&reader->code);
	store(&reader->code);
	jit_code_put(&reader->code);
	jit_shared_put(shared);
}

/* Six bytes choose a sound record, so that most inputs get past the parser. */
static void make_dump(const uint8_t *bytes, size_t len, struct buffer *file)
{
	static const uint8_t code[64 * 256] = { 1, 2, 3 };

	jitdump_add_header(file, 0);
	for (; len >= 6 && bytes[0] < 0xf0; bytes += 6, len -= 6) {
		uint64_t address = ARENA + (bytes[1] << 8 | bytes[2]) % (PAGES * JIT_PAGE);
		size_t size = bytes[3] << (bytes[0] & 6);

		if (bytes[0] & 1)
			jitdump_add_move(file, bytes[4], ARENA + bytes[5], address, size);
		else
			jitdump_add_load(file, bytes[4], address, bytes[5] ? "f" : "py::f", code,
					 size);
	}
	buffer_add(file, bytes, len);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	static const char *const words[] = { "\n10000",	 "\n10001", "\n10000ff8 14 ", "000 1000 ",
					     " 14 py::", "0x",	    "\r\n",	      NULL };
	CLEANUP(buffer_clear) struct buffer file = { 0 };
	CLEANUP(free) char *text = NULL;
	int kind = len ? *bytes++ % 3 : -1;

	if (kind < 0)
		return 0;
	len--;
	buffer_extend(&file, 0);
	if (kind == 0) {
		text = words_expand(bytes, &len, words);
		buffer_add(&file, text, len);
	} else if (kind == 1) {
		make_dump(bytes, len, &file);
	} else {
		buffer_add(&file, bytes, len);
	}
	follow(&file, kind);
	return 0;
}
