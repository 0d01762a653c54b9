// SPDX-License-Identifier: MIT
#include "storage/perf/module.h"

#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "util/limits.h"
#include "decode/etm4/packet.h"
#include "symbols/internal.h"

/* A branch reaches no further. */
#define MAX_CODE (128 * MIB)
#define MAX_SECTIONS 65536
#define UNPLACED UINT64_MAX

#define XZ_MAGIC \
	"\xfd" \
	"7zXZ"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define GZIP_MAGIC "\x1f\x8b"
#define HAS_MAGIC(bytes, magic) (!memcmp(bytes, magic, sizeof(magic) - 1))

/* Each returns the size of the result, or 0 if the bytes are damaged or @room is too little. */
typedef size_t (*unpacker)(const uint8_t *from, size_t len, uint8_t *to, size_t room);

static size_t unpack_xz(const uint8_t *from, size_t len, uint8_t *to, size_t room)
{
	uint64_t memory = LIMIT_ELF_SECTION;
	size_t used = 0, size = 0;

	if (lzma_stream_buffer_decode(&memory, 0, NULL, from, &used, len, to, &size, room) !=
	    LZMA_OK)
		return 0;
	return size;
}

static size_t unpack_zstd(const uint8_t *from, size_t len, uint8_t *to, size_t room)
{
	size_t size = ZSTD_decompress(to, room, from, len);

	return ZSTD_isError(size) ? 0 : size;
}

static size_t unpack_gzip(const uint8_t *from, size_t len, uint8_t *to, size_t room)
{
	z_stream stream = { (uint8_t *)from, len, .next_out = to, .avail_out = room };
	bool whole = inflateInit2(&stream, MAX_WBITS + 16) == Z_OK &&
		     inflate(&stream, Z_FINISH) == Z_STREAM_END;

	inflateEnd(&stream);
	return whole ? stream.total_out : 0;
}

static struct image *unpack(struct image *packed, unpacker method)
{
	size_t len = MIN(image_size(packed), LIMIT_ELF_SECTION), size = 0;
	CLEANUP(free) uint8_t *from = xcalloc(len, 1);
	CLEANUP(free) uint8_t *to = NULL;

	len = image_read(packed, 0, from, len);
	for (size_t room = MIB; !size && room <= LIMIT_ELF_SECTION; room *= 4) {
		to = xrealloc(to, room, 1);
		size = method(from, len, to, room);
	}
	return size ? image_from_memory(to, size, image_name(packed)) : NULL;
}

struct image *module_file_open(int fd, const char *name)
{
	CLEANUP(image_put) struct image *file = image_from_fd(fd, name);
	uint8_t magic[8] = { 0 };

	image_read(file, 0, magic, sizeof(magic));
	if (HAS_MAGIC(magic, XZ_MAGIC))
		return unpack(file, unpack_xz);
	if (HAS_MAGIC(magic, ZSTD_MAGIC))
		return unpack(file, unpack_zstd);
	return HAS_MAGIC(magic, GZIP_MAGIC) ? unpack(file, unpack_gzip) : TAKE(file);
}

struct linker {
	Elf *elf;
	uint64_t *places; /* of each section in @code */
	size_t nr_sections;
	uint8_t *code;
	size_t len;
	Elf_Data *symbols;
	size_t names; /* the section with those of the symbols */
};

/*
 * Linux puts the executable sections one after another, but for those that it frees after
 * initialisation.  It also decides the size of .plt, so what follows that has no known place.
 */
static void lay_out(struct linker *linker, size_t section_names)
{
	bool known = true;

	for (size_t i = 0; i < linker->nr_sections; i++) {
		Elf_Scn *section = elf_getscn(linker->elf, i);
		const Elf_Data *data;
		GElf_Shdr header;
		const char *name;
		uint64_t place;

		linker->places[i] = UNPLACED;
		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB) {
			linker->symbols = elf_section_data(section);
			linker->names = header.sh_link;
		}
		name = elf_strptr(linker->elf, section_names, header.sh_name) ?: "";
		known &= strcmp(name, ".plt") != 0;
		if (!known || ~header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR) || !header.sh_size ||
		    !strncmp(name, ".init", strlen(".init")))
			continue;
		data = elf_section_data(section);
		place = roundup(linker->len, MIN(header.sh_addralign ?: 1, MAX_CODE));
		known = data && data->d_buf && place + data->d_size < MAX_CODE;
		if (!known)
			continue;
		linker->code = xrealloc(linker->code, place + data->d_size + 1, 1);
		memset(linker->code + linker->len, 0, place - linker->len);
		memcpy(linker->code + place, data->d_buf, data->d_size);
		linker->places[i] = place;
		linker->len = place + data->d_size;
	}
}

static uint64_t place_of(const struct linker *linker, size_t section, uint64_t offset)
{
	if (section >= linker->nr_sections || linker->places[section] == UNPLACED ||
	    offset >= linker->len - linker->places[section])
		return UNPLACED;
	return linker->places[section] + offset;
}

/* Only branches matter to a decoder. */
static void relocate(struct linker *linker, size_t section, const GElf_Rela *relocation)
{
	uint64_t at = place_of(linker, section, relocation->r_offset), to = UNPLACED;
	unsigned int type = GELF_R_TYPE(relocation->r_info);
	unsigned int bits = type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26 ? 26 :
			    type == R_AARCH64_CONDBR19				 ? 19 :
			    type == R_AARCH64_TSTBR14				 ? 14 :
										   0;
	unsigned int shift = bits == 26 ? 0 : 5;
	uint32_t mask = ((1u << bits) - 1) << shift, word;
	GElf_Sym symbol;

	if (!bits || at == UNPLACED || linker->len - at < sizeof(word))
		return;
	if (gelf_getsym(linker->symbols, (int)GELF_R_SYM(relocation->r_info), &symbol))
		to = place_of(linker, symbol.st_shndx, symbol.st_value + relocation->r_addend);
	word = (uint32_t)((MIN(to, linker->len) - at) >> 2) << shift & mask;
	word = htole32((load_le32(linker->code + at) & ~mask) | word);
	memcpy(linker->code + at, &word, sizeof(word));
}

static void relocate_all(struct linker *linker)
{
	for (size_t i = 0; i < linker->nr_sections; i++) {
		Elf_Scn *section = elf_getscn(linker->elf, i);
		GElf_Rela relocation;
		GElf_Shdr header;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    place_of(linker, header.sh_info, 0) == UNPLACED)
			continue;
		data = elf_section_data(section);
		for (int j = 0; data && gelf_getrela(data, j, &relocation); j++)
			relocate(linker, header.sh_info, &relocation);
	}
}

static void add_names(const struct linker *linker, struct image *image)
{
	GElf_Sym symbol;

	for (int i = 0; i < LIMIT_SYMBOLS && gelf_getsym(linker->symbols, i, &symbol); i++) {
		uint64_t start = place_of(linker, symbol.st_shndx, symbol.st_value);
		const char *name = elf_strptr(linker->elf, linker->names, symbol.st_name);

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && start != UNPLACED && name &&
		    symbol.st_size)
			image_add_symbol(image, start,
					 start + MIN(symbol.st_size, linker->len - start), name);
	}
}

struct image *module_link(struct image *file)
{
	CLEANUP(elf_end) Elf *elf = image_elf(file);
	struct linker linker = { elf };
	struct image *image = NULL;
	size_t section_names;
	GElf_Ehdr header;

	if (!elf || !gelf_getehdr(elf, &header) || header.e_type != ET_REL ||
	    header.e_machine != EM_AARCH64 || elf_getshdrnum(elf, &linker.nr_sections) ||
	    linker.nr_sections > MAX_SECTIONS || elf_getshdrstrndx(elf, &section_names))
		return NULL;
	linker.places = xcalloc(linker.nr_sections + 1, sizeof(*linker.places));
	lay_out(&linker, section_names);
	if (linker.len && linker.symbols) {
		relocate_all(&linker);
		image = image_from_memory(linker.code, linker.len, image_name(file));
		add_names(&linker, image);
	}
	free(linker.places);
	free(linker.code);
	return image;
}
