// SPDX-License-Identifier: MIT
#include "symbols/excerpt/section.h"

#include <zlib.h>
#include <zstd.h>

#include "util/limits.h"
#include "symbols/sections.h"

#define CACHE_BLOCKS 1024
#define MAX_CHECKPOINTS 128
#define MIN_CHECKPOINT_BLOCKS 64
/* A zstd stream cannot be resumed in the middle, so such a section is held whole. */
#define MAX_ZSTD_SECTION (64 * MIB)
#define COMPRESSION_ZSTD 2
/* Honest DWARF is read twice at most, but for its abbreviations. */
#define FUEL_BASE (64 * MIB)
#define FUEL_PER_BYTE 16
#define FUEL_MAX (16 * GIB)

const char *const section_names[SECTION_KINDS] = { "info",	  "abbrev", "line",
						   "str",	  "ranges", "line_str",
						   "str_offsets", "addr",   "rnglists" };

struct section_cache {
	uint64_t holds[CACHE_BLOCKS]; /* the number of each block, plus one */
	uint8_t *blocks[CACHE_BLOCKS];
	uint8_t *whole;

	/* zlib: the stream, and copies of it from which to go on after a step backwards. */
	z_stream stream, checkpoints[MAX_CHECKPOINTS];
	size_t nr_checkpoints;
	uint64_t next_block;
	uint8_t input[4 * SECTION_BLOCK];
};

static size_t block_len(const struct section *s, uint64_t block)
{
	return MIN(SECTION_BLOCK, s->size - block * SECTION_BLOCK);
}

static uint8_t *empty_slot(struct section_cache *cache, uint64_t block)
{
	uint8_t **slot = &cache->blocks[block % CACHE_BLOCKS];

	cache->holds[block % CACHE_BLOCKS] = 0;
	*slot = *slot ?: xrealloc(NULL, 1, SECTION_BLOCK);
	return *slot;
}

static bool inflate_block(struct section *s)
{
	struct section_cache *cache = s->cache;
	z_stream *z = &cache->stream;

	z->next_out = empty_slot(cache, cache->next_block);
	z->avail_out = block_len(s, cache->next_block);
	*s->fuel -= SECTION_BLOCK;
	while (z->avail_out) {
		int result;

		if (!z->avail_in) {
			z->next_in = cache->input;
			z->avail_in =
				image_read(s->image, s->offset + z->total_in, cache->input,
					   MIN(sizeof(cache->input), s->stored_size - z->total_in));
			*s->fuel -= z->avail_in;
		}
		result = *s->fuel < 0 ? Z_BUF_ERROR : inflate(z, Z_NO_FLUSH);
		if (result != Z_OK && (result != Z_STREAM_END || z->avail_out))
			return false;
	}
	cache->holds[cache->next_block % CACHE_BLOCKS] = cache->next_block + 1;
	cache->next_block++;
	return true;
}

static bool inflate_until(struct section *s, uint64_t block)
{
	struct section_cache *cache = s->cache;
	uint64_t spacing = MAX(MIN_CHECKPOINT_BLOCKS,
			       s->size / SECTION_BLOCK / MAX_CHECKPOINTS + 1);
	size_t nearest = MIN(block / spacing, cache->nr_checkpoints - 1);

	if (!cache->nr_checkpoints) {
		if (inflateInit(&cache->stream) != Z_OK)
			out_of_memory();
	} else if (block < cache->next_block || nearest * spacing > cache->next_block) {
		inflateEnd(&cache->stream);
		if (inflateCopy(&cache->stream, &cache->checkpoints[nearest]) != Z_OK)
			out_of_memory();
		cache->stream.avail_in = 0;
		cache->next_block = nearest * spacing;
	}
	while (cache->next_block <= block) {
		if (cache->next_block == cache->nr_checkpoints * spacing &&
		    inflateCopy(&cache->checkpoints[cache->nr_checkpoints++], &cache->stream))
			out_of_memory();
		if (!inflate_block(s)) {
			cache->next_block = UINT64_MAX;
			return false;
		}
	}
	return true;
}

static bool unpack_whole(struct section *s)
{
	CLEANUP(free) uint8_t *packed = NULL;

	if (MAX(s->size, s->stored_size) > MAX_ZSTD_SECTION)
		return false;
	packed = xrealloc(NULL, 1, s->stored_size);
	s->cache->whole = xcalloc(1, s->size);
	if (image_read(s->image, s->offset, packed, s->stored_size) != s->stored_size ||
	    ZSTD_decompress(s->cache->whole, s->size, packed, s->stored_size) != s->size)
		return false;
	s->window = s->cache->whole;
	s->window_start = 0;
	s->window_len = s->size;
	return true;
}

static bool load_block(struct section *s, uint64_t block)
{
	if (s->compression)
		return s->compression == ELFCOMPRESS_ZLIB && inflate_until(s, block);
	*s->fuel -= SECTION_BLOCK / 4;
	if (image_read(s->image, s->offset + block * SECTION_BLOCK, empty_slot(s->cache, block),
		       block_len(s, block)) != block_len(s, block))
		return false;
	s->cache->holds[block % CACHE_BLOCKS] = block + 1;
	return true;
}

bool section_seek(struct section *s, uint64_t at)
{
	uint64_t block = at / SECTION_BLOCK;

	s->window_len = 0;
	s->cache = s->cache ?: xcalloc(1, sizeof(*s->cache));
	if (s->compression == COMPRESSION_ZSTD)
		return !s->cache->whole && unpack_whole(s);
	if (s->cache->holds[block % CACHE_BLOCKS] != block + 1 && !load_block(s, block))
		return false;
	s->window = s->cache->blocks[block % CACHE_BLOCKS];
	s->window_start = block * SECTION_BLOCK;
	s->window_len = block_len(s, block);
	return true;
}

/* A .zdebug section begins with "ZLIB" and its size, big-endian. */
static void read_compression_header(struct section *s, bool wide, bool is_zdebug)
{
	size_t len = wide && !is_zdebug ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
	union {
		Elf32_Chdr narrow;
		Elf64_Chdr wide;
		uint8_t bytes[sizeof(Elf64_Chdr)];
	} header;

	s->size = 0;
	if (s->stored_size <= len || image_read(s->image, s->offset, &header, len) != len)
		return;
	if (is_zdebug) {
		memcpy(&s->size, header.bytes + strlen("ZLIB"), sizeof(s->size));
		s->size = be64toh(s->size);
		s->compression = ELFCOMPRESS_ZLIB;
	} else {
		s->size = wide ? header.wide.ch_size : header.narrow.ch_size;
		s->compression = header.narrow.ch_type ?: UINT32_MAX;
	}
	s->size = MIN(s->size, LIMIT_IMAGE_SIZE);
	s->offset += len;
	s->stored_size -= len;
}

static void add_section(struct debug_file *file, Elf *elf, const GElf_Shdr *header)
{
	const char *name = section_name(elf, header), *kind = section_dwarf_name(name);

	for (size_t i = 0; kind && header->sh_type != SHT_NOBITS && i < SECTION_KINDS; i++) {
		struct section *s = &file->sections[i];

		if (strcmp(kind, section_names[i]) != 0 || s->size ||
		    header->sh_offset >= image_size(s->image))
			continue;
		s->offset = header->sh_offset;
		s->size = s->stored_size = MIN(header->sh_size, image_size(s->image) - s->offset);
		if (name[1] == 'z' || (header->sh_flags & SHF_COMPRESSED))
			read_compression_header(s, gelf_getclass(elf) == ELFCLASS64,
						name[1] == 'z');
		*s->fuel = (int64_t)MIN(*s->fuel + FUEL_PER_BYTE * s->size, FUEL_MAX);
	}
}

bool debug_file_open(struct debug_file *file, struct image *image, int64_t *fuel)
{
	CLEANUP(elf_end) Elf *elf = image ? image_elf(image) : NULL;
	GElf_Shdr header;
	GElf_Ehdr start;

	*file = (struct debug_file){ .code_start = UINT64_MAX };
	for (size_t i = 0; i < SECTION_KINDS; i++)
		file->sections[i] = (struct section){ .fuel = fuel, .image = image };
	if (!elf || !gelf_getehdr(elf, &start) || start.e_ident[EI_DATA] != ELFDATA2LSB)
		return false;
	file->machine = start.e_machine;
	*fuel += FUEL_BASE;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		if ((header.sh_flags & SHF_EXECINSTR) && header.sh_size)
			file->code_start = MIN(file->code_start, header.sh_addr);
		add_section(file, elf, &header);
	}
	if (file->code_start == UINT64_MAX)
		file->code_start = 0;
	return file->sections[SECTION_INFO].size;
}

void debug_file_close(struct debug_file *file)
{
	for (struct section *s = file->sections; s < file->sections + SECTION_KINDS; s++) {
		struct section_cache *cache = TAKE(s->cache);

		if (!cache)
			continue;
		for (size_t i = 0; i < CACHE_BLOCKS; i++)
			free(cache->blocks[i]);
		for (size_t i = 0; i < cache->nr_checkpoints; i++)
			inflateEnd(&cache->checkpoints[i]);
		inflateEnd(&cache->stream);
		free(cache->whole);
		free(cache);
	}
}

unsigned int read_unit_length(struct cursor *c)
{
	uint64_t len = read_number(c, 4);
	unsigned int offset_size = len == UINT32_MAX ? 8 : 4;

	if (offset_size == 8)
		len = read_number(c, 8);
	c->failed |= len > c->end - c->at;
	c->end = c->failed ? c->at : c->at + len;
	return offset_size;
}

bool string_copy(struct string string, struct buffer *to)
{
	struct cursor c;
	uint8_t byte;

	if (!string.section)
		return false;
	c = cursor_at(string.section, string.offset);
	while (c.at - string.offset < MAX_STRING && (byte = read_byte(&c)))
		*buffer_extend(to, 1) = byte;
	return !c.failed;
}
