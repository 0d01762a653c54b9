// SPDX-License-Identifier: MIT
/*
 * An IFUNC's symbol is a resolver, which runs once and returns the function that calls then go to.
 * That may have no symbol, so each function whose address the resolver takes gets the IFUNC's name.
 */
#include "symbols/a64.h"
#include "symbols/internal.h"

#define MAX_RESOLVER_WORDS 1024
#define MAX_IMPLEMENTATIONS 32

struct resolver {
	struct image *image;
	uint64_t start;
	struct symbol *implementations[MAX_IMPLEMENTATIONS];
	size_t count;
	uint64_t slots[MAX_IMPLEMENTATIONS]; /* of the GOT, that it loads */
	size_t nr_slots;
};

static void add_address(struct resolver *resolver, uint64_t address)
{
	struct symbol *symbol;
	uint64_t offset;

	if (!image_file_offset(resolver->image, address, &offset))
		return;
	symbol = symbol_table_find(&resolver->image->table, offset);
	if (!symbol || symbol->start != offset || symbol->kind != SYMBOL_FUNCTION)
		return;
	for (size_t i = 0; i < resolver->count; i++) {
		if (resolver->implementations[i] == symbol)
			return;
	}
	if (resolver->count < MAX_IMPLEMENTATIONS)
		resolver->implementations[resolver->count++] = symbol;
}

static void scan(struct resolver *resolver, uint64_t end)
{
	uint32_t words[MAX_RESOLVER_WORDS];
	uint64_t pages[32] = { 0 }, address; /* by register */
	uint32_t has_page = 0;
	size_t len = MIN(end - resolver->start, sizeof(words));

	if (!image_link_address(resolver->image, resolver->start, &address))
		return;
	len = image_read(resolver->image, resolver->start, words, len);
	for (const uint32_t *word = words; word < words + len / 4; word++, address += 4) {
		unsigned int base = *word >> 5 & 0x1f;
		bool known = has_page >> base & 1;
		uint64_t page = pages[base];

		has_page |= (uint32_t)a64_is_adrp(*word) << (*word & 0x1f);
		if (a64_is_adrp(*word))
			pages[*word & 0x1f] = a64_pc_relative(*word, address);
		else if (a64_is_adr(*word))
			add_address(resolver, a64_pc_relative(*word, address));
		else if (known && a64_is_add(*word))
			add_address(resolver, page + a64_imm12(*word));
		else if (known && a64_is_load(*word) && resolver->nr_slots < MAX_IMPLEMENTATIONS)
			resolver->slots[resolver->nr_slots++] = page + 8 * a64_imm12(*word);
	}
}

struct slot_search {
	struct resolver *resolver;
	Elf *elf;
};

static bool add_slot(void *context, const GElf_Rela *relocation, size_t symbols)
{
	const struct slot_search *search = context;
	struct resolver *resolver = search->resolver;
	int index = (int)MIN(GELF_R_SYM(relocation->r_info), INT32_MAX);
	GElf_Sym sym = { 0 };

	for (size_t i = 0; i < resolver->nr_slots; i++) {
		if (resolver->slots[i] == relocation->r_offset &&
		    (!index ||
		     gelf_getsym(elf_section_data(elf_getscn(search->elf, symbols)), index, &sym)))
			add_address(resolver, sym.st_value + relocation->r_addend);
	}
	return true;
}

/* A program that is not position-independent has the addresses in its GOT, with no relocation. */
static void follow_slots(struct resolver *resolver, Elf *elf)
{
	for (size_t i = 0; i < resolver->nr_slots; i++) {
		uint64_t offset, address;

		if (image_file_offset(resolver->image, resolver->slots[i], &offset) &&
		    image_read(resolver->image, offset, &address, 8) == 8)
			add_address(resolver, address);
	}
	elf_relocations(elf, ".rela.dyn", add_slot, &(struct slot_search){ resolver, elf });
}

static void give_name(struct symbol_table *table, struct symbol *implementation,
		      const struct symbol *ifunc, uint32_t resolver)
{
	struct symbol alias = *ifunc;

	alias.start = implementation->start;
	alias.end = implementation->end;
	alias.kind = SYMBOL_FUNCTION;
	alias.origin = resolver;
	alias.indirect = implementation->indirect = true;
	*APPEND(table->aliases, table->nr_aliases) = alias;
	if (!implementation->linkage_name)
		implementation->linkage_name = ifunc->linkage_name;
}

void ifuncs_name_implementations(struct image *image, Elf *elf, const struct ifuncs *ifuncs)
{
	struct resolver resolver = { .start = UINT64_MAX };
	unsigned int slow_searches = 0;
	GElf_Ehdr file;

	if (!gelf_getehdr(elf, &file) || file.e_machine != EM_AARCH64)
		return;
	for (size_t i = 0; i < ifuncs->count; i++) {
		const struct symbol *ifunc = &ifuncs->symbols[i];
		struct symbol *code = symbol_table_find(&image->table, ifunc->start);

		if (!code || code->start != ifunc->start)
			continue;
		if (resolver.start != ifunc->start) {
			resolver = (struct resolver){ image, ifunc->start };
			scan(&resolver, code->end);
			if (resolver.count < 2 && resolver.nr_slots && slow_searches++ < 64)
				follow_slots(&resolver, elf);
		}
		/* A resolver is there to choose, so one alone means that another was not found. */
		code->indirect = resolver.count > 1;
		for (size_t n = 0; n < resolver.count; n++)
			give_name(&image->table, resolver.implementations[n], ifunc,
				  code - image->table.symbols);
	}
}
