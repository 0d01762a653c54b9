// SPDX-License-Identifier: MIT
#include "support/elf-builder.h"

#include <elf.h>
#include <string.h>

#include "support/scratch.h"

enum { INIT_TEXT = 1, TEXT, RELA, NOTE, SYMTAB, STRTAB, SECTIONS };

struct builder {
	struct bytes file, names;
	Elf64_Shdr sections[SECTIONS];
};

static uint32_t add_name(struct builder *b, const char *name)
{
	bytes_add(&b->names, name, strlen(name) + 1);
	return b->names.len - strlen(name) - 1;
}

static void add_section(struct builder *b, int index, const char *name, Elf64_Shdr header,
			const void *data, size_t len)
{
	bytes_add(&b->file, NULL, -b->file.len % 8);
	header.sh_name = add_name(b, name);
	header.sh_offset = b->file.len;
	header.sh_size = len;
	header.sh_addralign = header.sh_type == SHT_NOTE ? 4 : 8;
	b->sections[index] = header;
	bytes_add(&b->file, data, len);
}

static void add_symbols(struct builder *b, const struct elf_plan *plan, uint64_t address)
{
	Elf64_Sym symbols[1 + ARRAY_SIZE(plan->functions)] = { { 0 } };
	Elf64_Rela calls[ARRAY_SIZE(plan->calls)];
	size_t count = 1, nr_calls = 0;

	for (const struct elf_function *f = plan->functions; f->name; f++)
		symbols[count++] = (Elf64_Sym){ add_name(b, f->name),
						ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
						0,
						f->size ? TEXT : SHN_UNDEF,
						address + f->start,
						f->size };
	for (const struct elf_call *call = plan->calls; call->at; call++)
		calls[nr_calls++] = (Elf64_Rela){ call->at, ELF64_R_INFO(call->function + 1,
									 R_AARCH64_CALL26) };
	add_section(
		b, RELA, ".rela.text",
		(Elf64_Shdr){ 0, SHT_RELA, .sh_link = SYMTAB, TEXT, .sh_entsize = sizeof(*calls) },
		calls, nr_calls * sizeof(*calls));
	add_section(
		b, SYMTAB, ".symtab",
		(Elf64_Shdr){ 0, SHT_SYMTAB, .sh_link = STRTAB, 1, .sh_entsize = sizeof(*symbols) },
		symbols, count * sizeof(*symbols));
}

static void add_headers(struct builder *b, const struct elf_plan *plan, uint64_t address)
{
	const uint64_t size = ELF_CODE_OFFSET + plan->size;
	const Elf64_Phdr segments[] = {
		{ PT_LOAD, PF_R | PF_X, 0, plan->base, plan->base, size, size },
		{ PT_NOTE, PF_R, b->sections[NOTE].sh_offset, .p_filesz = b->sections[NOTE].sh_size,
		  .p_align = 4 },
		{ plan->has_loader ? PT_INTERP : PT_NULL },
	};
	Elf64_Ehdr header = { "\177ELF\2\1\1",
			      plan->type,
			      EM_AARCH64,
			      EV_CURRENT,
			      address + plan->entry,
			      .e_ehsize = sizeof(header),
			      .e_shentsize = sizeof(Elf64_Shdr),
			      SECTIONS,
			      STRTAB };

	if (plan->type != ET_REL) {
		header.e_phoff = sizeof(header);
		header.e_phentsize = sizeof(*segments);
		header.e_phnum = ARRAY_SIZE(segments);
	}
	bytes_add(&b->file, NULL, -b->file.len % 8);
	header.e_shoff = b->file.len;
	bytes_add(&b->file, b->sections, sizeof(b->sections));
	memcpy(mempcpy(b->file.data, &header, sizeof(header)), segments, sizeof(segments));
}

struct bytes build_elf(const struct elf_plan *plan)
{
	uint64_t address = plan->type == ET_REL ? 0 : plan->base + ELF_CODE_OFFSET;
	Elf64_Shdr text = { 0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, address };
	struct {
		Elf64_Nhdr header;
		char owner[4];
		uint8_t id[20];
	} note = { { 4, 20, NT_GNU_BUILD_ID }, "GNU" };
	struct builder b = { 0 };

	memset(note.id, plan->id, sizeof(note.id));
	add_name(&b, "");
	bytes_add(&b.file, NULL, ELF_CODE_OFFSET);
	add_section(&b, TEXT, ".text", text, plan->code, plan->size);
	/* It comes first in a module's list of sections, and takes no room in its code. */
	add_section(&b, INIT_TEXT, ".init.text", plan->type == ET_REL ? text : (Elf64_Shdr){ 0 },
		    plan->code, sizeof(*plan->code));
	add_section(&b, NOTE, ".note.gnu.build-id", (Elf64_Shdr){ 0, SHT_NOTE, SHF_ALLOC }, &note,
		    plan->id ? sizeof(note) : 0);
	add_symbols(&b, plan, address);
	b.sections[STRTAB] = (Elf64_Shdr){ add_name(&b, ".strtab"), SHT_STRTAB,
					   .sh_offset = b.file.len };
	b.sections[STRTAB].sh_size = b.names.len;
	bytes_add(&b.file, b.names.data, b.names.len);
	add_headers(&b, plan, address);
	free(b.names.data);
	return b.file;
}

const char *scratch_elf(const char *name, const struct elf_plan *plan)
{
	struct bytes file = build_elf(plan);
	const char *path = scratch_write(name, file.data, file.len);

	free(file.data);
	return path;
}
