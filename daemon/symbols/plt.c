// SPDX-License-Identifier: MIT
/* Names each PLT stub after its target, from the relocation of the GOT slot that it loads. */
#include "symbols/internal.h"

#include <string.h>

#include "util/limits.h"
#include "symbols/a64.h"

#define A64_BTI_C 0xd503245f
#define A64_SAVE_X16_X30 0xa9bf7bf0 /* begins the code that binds a stub on its first use */

struct stub {
	uint64_t start, end, slot; /* link addresses */
	bool named;
};

struct plt {
	struct image *image;
	Elf *elf;
	const struct ifuncs *ifuncs;
	struct stub *stubs;
	size_t count, unnamed;
};

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	return (elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name)) ?:
												   "";
}

static bool get_relocation(Elf_Data *data, const GElf_Shdr *header, int index, GElf_Rela *rela)
{
	GElf_Rel rel;

	if (header->sh_type == SHT_RELA)
		return gelf_getrela(data, index, rela);
	if (!gelf_getrel(data, index, &rel))
		return false;
	*rela = (GElf_Rela){ rel.r_offset, rel.r_info };
	return true;
}

void elf_relocations(Elf *elf, const char *prefix,
		     bool (*found)(void *context, const GElf_Rela *relocation, size_t symbols),
		     void *context)
{
	uint64_t total = 0;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Rela rela;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    (header.sh_type != SHT_RELA && header.sh_type != SHT_REL) ||
		    strncmp(section_name(elf, &header), prefix, strlen(prefix)) != 0)
			continue;
		total += MIN(header.sh_size, LIMIT_ELF_SECTION);
		data = total < LIMIT_ELF_SECTION ? elf_section_data(section) : NULL;
		for (int i = 0; data && get_relocation(data, &header, i, &rela); i++) {
			if (!found(context, &rela, header.sh_link))
				return;
		}
	}
}

/* ADRP X16, slot; LDR X17, [X16, slot].  Gives the slot, or 0. */
static uint64_t a64_slot(const uint32_t *words, size_t left, uint64_t address)
{
	if (left < 2 || !a64_is_adrp(words[0]) || (words[0] & 0x1f) != 16 || !a64_is_load(words[1]))
		return 0;
	return a64_pc_relative(words[0], address) + 8 * a64_imm12(words[1]);
}

/* ADD IP, PC, #a; one or two of ADD IP, IP, #b; LDR PC, [IP, #c]! */
static uint64_t a32_slot(const uint32_t *words, size_t left, uint64_t address)
{
	uint32_t slot = address + 8;

	for (size_t i = 0; i < MIN(left, 4); i++) {
		uint32_t rotation = 2 * (words[i] >> 8 & 15), value = words[i] & 0xff;

		if (i && (words[i] & 0xfffff000) == 0xe5bcf000)
			return slot + (words[i] & 0xfff);
		if ((words[i] & 0xfffff000) != (i ? 0xe28cc000 : 0xe28fc000))
			break;
		slot += rotation ? value >> rotation | value << (32 - rotation) : value;
	}
	return 0;
}

static void add_named(struct plt *plt, uint64_t start, uint64_t end, const char *target)
{
	char *name = xrealloc(NULL, strlen(target) + sizeof("@plt"), 1);

	stpcpy(stpcpy(symbol_table_keep(&plt->image->table, name), target), "@plt");
	symbol_table_add(plt->image, (struct symbol){ start, end, name, .kind = SYMBOL_STUB });
}

static void scan(struct plt *plt, Elf_Scn *section, const GElf_Shdr *header, bool a64)
{
	Elf_Data *data = elf_section_data(section);
	size_t count = data ? data->d_size / 4 : 0, first = plt->count;
	CLEANUP(free) uint32_t *words = xcalloc(count + 1, sizeof(*words));

	if (count)
		memcpy(words, data->d_buf, 4 * count);
	for (size_t i = 0; i < count && plt->count < LIMIT_SYMBOLS; i++) {
		uint64_t address = header->sh_addr + 4 * i;
		uint64_t slot = (a64 ? a64_slot : a32_slot)(words + i, count - i, address);

		if (!slot || (i && words[i - 1] == A64_SAVE_X16_X30))
			continue;
		address -= i && words[i - 1] == A64_BTI_C ? 4 : 0;
		if (plt->count > first)
			plt->stubs[plt->count - 1].end = address;
		else if (address > header->sh_addr)
			add_named(plt, header->sh_addr, address, LAZY_BINDER);
		*APPEND(plt->stubs,
			plt->count) = (struct stub){ address, header->sh_addr + 4 * count, slot };
	}
}

static const char *target_name(const struct plt *plt, const GElf_Rela *relocation, size_t symbols)
{
	Elf_Scn *section = elf_getscn(plt->elf, symbols);
	size_t index = GELF_R_SYM(relocation->r_info), low = 0, high = plt->ifuncs->count;
	GElf_Shdr header, strings;
	uint64_t resolver;
	GElf_Sym sym;

	if (index) {
		if (index > INT32_MAX ||
		    !gelf_getsym(elf_section_data(section), (int)index, &sym) ||
		    !gelf_getshdr(section, &header) ||
		    !gelf_getshdr(elf_getscn(plt->elf, header.sh_link), &strings) ||
		    strings.sh_size > LIMIT_ELF_SECTION)
			return NULL;
		return elf_strptr(plt->elf, header.sh_link, sym.st_name);
	}
	if (!image_file_offset(plt->image, relocation->r_addend, &resolver))
		return NULL;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (plt->ifuncs->symbols[middle].start < resolver)
			low = middle + 1;
		else
			high = middle;
	}
	return low < plt->ifuncs->count && plt->ifuncs->symbols[low].start == resolver ?
		       plt->ifuncs->symbols[low].linkage_name :
		       NULL;
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct stub *)a)->slot, ((const struct stub *)b)->slot);
}

static bool name_stub(void *context, const GElf_Rela *relocation, size_t symbols)
{
	struct plt *plt = context;
	struct stub *stub = bsearch(&(struct stub){ .slot = relocation->r_offset }, plt->stubs,
				    plt->count, sizeof(*stub), compare_slots);
	const char *target;

	if (!stub || stub->named)
		return true;
	target = target_name(plt, relocation, symbols);
	/* One long name could be given to millions of stubs. */
	if (target && *target && strnlen(target, 4096) < 4096)
		add_named(plt, stub->start, stub->end, target);
	else
		symbol_table_add(plt->image,
				 (struct symbol){ stub->start, stub->end, .kind = SYMBOL_STUB });
	stub->named = true;
	return --plt->unnamed;
}

void plt_add_stubs(struct image *image, Elf *elf, const struct ifuncs *ifuncs)
{
	struct plt plt = { image, elf, ifuncs };
	unsigned int sections = 0;
	GElf_Ehdr file;

	if (!gelf_getehdr(elf, &file) || file.e_ident[EI_DATA] != ELFDATA2LSB ||
	    (file.e_machine != EM_AARCH64 && file.e_machine != EM_ARM))
		return;
	for (Elf_Scn *section = NULL; sections < 2 && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header) ? section_name(elf, &header) : "";

		if (!strcmp(name, ".plt") || !strcmp(name, ".iplt")) {
			scan(&plt, section, &header, file.e_machine == EM_AARCH64);
			sections++;
		}
	}
	if (!plt.count)
		return;
	qsort(plt.stubs, plt.count, sizeof(*plt.stubs), compare_slots);
	plt.unnamed = plt.count;
	/* The others are far larger, and only IFUNCs are ever there. */
	elf_relocations(elf, ".rela.plt", name_stub, &plt);
	if (plt.unnamed)
		elf_relocations(elf, ".rel", name_stub, &plt);
	free(plt.stubs);
}
