// SPDX-License-Identifier: MIT
/* Builds an image's table of functions from its symbols, its debug file and its unwind tables. */
#include "symbols/internal.h"

#include <string.h>

#include "util/limits.h"
#include "util/log.h"
#include "symbols/debug.h"

#define RADIX 4096
#define MAX_IFUNCS 4096
/* For so few, qsort() takes longer to start than to sort. */
#define FEW_ALIASES 8
#define VERSION_HIDDEN 0x8000

static void reserve(struct symbol_table *table, size_t more)
{
	table->room = MIN(table->count + more, LIMIT_SYMBOLS);
	table->symbols = xrealloc(table->symbols, table->room, sizeof(*table->symbols));
}

static void add_symbol(struct symbol_table *table, const struct symbol *symbol)
{
	if (table->count >= LIMIT_SYMBOLS || symbol->end < symbol->start ||
	    (!symbol->linkage_name && symbol->end == symbol->start))
		return;
	if (table->count >= table->room)
		reserve(table, table->count / 2 + 1);
	table->symbols[table->count++] = *symbol;
}

static bool to_file_offsets(struct image *image, struct symbol *symbol)
{
	uint64_t size = symbol->end - symbol->start;

	if (!image_file_offset(image, symbol->start, &symbol->start))
		return false;
	symbol->end = symbol->start + size;
	return true;
}

void symbol_table_add(struct image *image, struct symbol symbol)
{
	if (to_file_offsets(image, &symbol))
		add_symbol(&image->table, &symbol);
}

static void add_unnamed(void *image, uint64_t address, uint64_t size)
{
	symbol_table_add(image, (struct symbol){ address, address + size, .local = true });
}

char *symbol_table_keep(struct symbol_table *table, char *text)
{
	return *APPEND(table->strings, table->nr_strings) = text;
}

/* Keeps a terminated copy of @len bytes for as long as the table. */
static char *keep_strings(struct symbol_table *table, const void *bytes, size_t len)
{
	char *copy = xrealloc(NULL, len + 1, 1);

	memcpy(copy, bytes, len);
	copy[len] = '\0';
	return symbol_table_keep(table, copy);
}

void image_add_symbol(struct image *image, uint64_t start, uint64_t end, const char *name)
{
	struct symbol_table *table = &image->table;

	if (image->jit_account) {
		size_t size = sizeof(struct symbol) + 3 * sizeof(char *) +
			      (name ? strlen(name) : 0);

		image->jit_memory += size;
		jit_account_charge(image->jit_account, size);
	}
	add_symbol(table,
		   &(struct symbol){ start, end,
				     name ? keep_strings(table, name, strlen(name)) : NULL });
}

static Elf_Scn *section_of_type(Elf *elf, unsigned int type, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;

	while (elf && (section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			break;
	}
	return section;
}

/* Ends each name before its @VERSION. */
static void cut_versions(char *names, size_t len)
{
	for (char *at = names; (at = memchr(at, '@', names + len - at));)
		*at = '\0';
}

/* Its version is in its name, as @ for an old one and @@ for the default; or else in @versions. */
static bool is_obsolete(const Elf_Data *strings, const char *names, const GElf_Sym *sym,
			Elf_Data *versions, int index)
{
	const char *uncut = strings->d_buf;
	GElf_Versym version;
	size_t end;

	if (versions)
		return gelf_getversym(versions, index, &version) && (version & VERSION_HIDDEN);
	if (GELF_ST_BIND(sym->st_info) == STB_LOCAL)
		return false;
	end = sym->st_name + strlen(names + sym->st_name);
	return end + 1 < strings->d_size && uncut[end] == '@' && uncut[end + 1] != '@';
}

static void add_ifunc(struct image *image, struct symbol symbol, struct ifuncs *ifuncs)
{
	if (!to_file_offsets(image, &symbol) || ifuncs->count == MAX_IFUNCS)
		return;
	*APPEND(ifuncs->symbols, ifuncs->count) = symbol;
	symbol.kind = SYMBOL_RESOLVER;
	symbol.linkage_name = symbol_table_keep(
		&image->table, xasprintf("%.4096s" RESOLVER_SUFFIX, symbol.linkage_name));
	add_symbol(&image->table, &symbol);
}

/* False if @elf has no table of this @type. */
static bool add_table(struct image *image, Elf *elf, unsigned int type, struct ifuncs *ifuncs)
{
	GElf_Shdr header = { 0 }, other;
	Elf_Data *entries = elf_section_data(section_of_type(elf, type, &header));
	Elf_Data *strings = entries ? elf_section_data(elf_getscn(elf, header.sh_link)) : NULL;
	Elf_Data *versions = NULL;
	uint32_t file = 0;
	GElf_Sym sym;
	size_t count;
	char *names;

	if (!entries && header.sh_type == type && header.sh_size > LIMIT_ELF_SECTION)
		log_warning("the symbols of %s pass the limit of 256 MiB, and are not read",
			    image->name);
	if (!strings)
		return false;
	if (type == SHT_DYNSYM)
		versions = elf_section_data(section_of_type(elf, SHT_GNU_versym, &other));
	names = keep_strings(&image->table, strings->d_buf, strings->d_size);
	cut_versions(names, strings->d_size);
	count = entries->d_size / sizeof(Elf64_Sym);
	reserve(&image->table, count + MIN(unwind_count(elf), 4 * count));
	for (int i = 0; gelf_getsym(entries, i, &sym); i++) {
		int kind = GELF_ST_TYPE(sym.st_info), binding = GELF_ST_BIND(sym.st_info);
		bool local = binding == STB_LOCAL;
		bool hidden = GELF_ST_VISIBILITY(sym.st_other) == STV_HIDDEN;
		uint64_t address = sym.st_value & ~(uint64_t)1; /* the Thumb bit */
		struct symbol symbol;

		if (sym.st_name >= strings->d_size)
			continue;
		/* The linker puts the globals that it has made local under a file with no name. */
		if (kind == STT_FILE)
			file = names[sym.st_name] ? i : 0;
		/* Those with no size are labels in the C runtime's stubs, not function boundaries. */
		if ((kind != STT_FUNC && kind != STT_GNU_IFUNC) || sym.st_shndx == SHN_UNDEF ||
		    (!sym.st_size && (local || hidden)))
			continue;
		symbol = (struct symbol){
			address,
			address + sym.st_size,
			names[sym.st_name] ? names + sym.st_name : NULL,
			.local = local,
			.weak = binding == STB_WEAK,
			.obsolete = is_obsolete(strings, names, &sym, versions, i),
			.origin = local && !hidden ? file : 0,
		};
		if (kind == STT_GNU_IFUNC && symbol.linkage_name)
			add_ifunc(image, symbol, ifuncs);
		else
			symbol_table_add(image, symbol);
	}
	return true;
}

/* Of several names for one address, a public one is best, then a short one. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	const char *x = a->linkage_name, *y = b->linkage_name;
	int order;

	if (a->start != b->start || !x || !y)
		return COMPARE(a->start, b->start) ?: COMPARE(!x, !y) ?: COMPARE(b->kind, a->kind);
	order = COMPARE(b->kind, a->kind);
	order = order ?: COMPARE(*x == '_', *y == '_');
	order = order ?: COMPARE(a->local, b->local);
	order = order ?: COMPARE(strlen(x), strlen(y));
	return order ?: strcmp(x, y);
}

struct sort_key {
	uint32_t number;
	uint32_t digits; /* of its ->start: the next two */
};

/* One pass of a stable radix sort, which takes off each key's lower digit. */
static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count)
{
	uint32_t places[RADIX] = { 0 }, sum = 0;

	for (size_t i = 0; i < count; i++)
		places[from[i].digits % RADIX]++;
	for (size_t digit = 0; digit < RADIX; digit++) {
		sum += places[digit];
		places[digit] = sum - places[digit];
	}
	for (size_t i = 0; i < count; i++)
		to[places[from[i].digits % RADIX]++] = (struct sort_key){ from[i].number,
									  from[i].digits / RADIX };
}

/* Moves each symbol to the place of its key, one cycle of the permutation at a time. */
static void put_in_order(struct symbol *symbols, struct sort_key *keys, size_t count)
{
	for (size_t first = 0; first < count; first++) {
		const struct symbol displaced = symbols[first];
		size_t at = first;

		for (size_t from; (from = keys[at].number) != first; at = from) {
			symbols[at] = symbols[from];
			keys[at].number = at;
		}
		symbols[at] = displaced;
		keys[at].number = at;
	}
}

/* A large program has a hundred thousand, and qsort() would take longer than decoding it. */
static void sort_symbols(struct symbol_table *table)
{
	CLEANUP(free) struct sort_key *keys = xrealloc(NULL, 2 * table->count, sizeof(*keys));
	uint64_t varying = 0;

	for (size_t i = 0; i < table->count; i++) {
		keys[i].number = i;
		varying |= table->symbols[i].start ^ table->symbols[0].start;
	}
	while (varying) {
		unsigned int shift = __builtin_ctzll(varying);

		for (size_t i = 0; i < table->count; i++)
			keys[i].digits = table->symbols[keys[i].number].start >> shift;
		sort_by_digit(keys, keys + table->count, table->count);
		sort_by_digit(keys + table->count, keys, table->count);
		varying &= ~((uint64_t)(RADIX * RADIX - 1) << shift);
	}
	put_in_order(table->symbols, keys, table->count);
}

/* Sorts the symbols that share the address of the one at @first, and returns where they end. */
static size_t sort_aliases(struct symbol_table *table, size_t first)
{
	struct symbol *all = table->symbols;
	size_t end = first + 1;

	while (end < table->count && all[end].start == all[first].start)
		end++;
	if (end - first > FEW_ALIASES) {
		qsort(&all[first], end - first, sizeof(*all), compare_symbols);
		return end;
	}
	for (size_t i = first + 1; i < end; i++) {
		const struct symbol next = all[i];
		size_t at = i;

		for (; at > first && compare_symbols(&all[at - 1], &next) > 0; at--)
			all[at] = all[at - 1];
		if (at < i)
			all[at] = next;
	}
	return end;
}

/* Assembly without .size reaches to the next function, or to the end of the file. */
static void give_size(struct symbol *symbol, uint64_t next)
{
	if (symbol && symbol->end == symbol->start)
		symbol->end = next;
}

/* Leaves one symbol for each address, and none that overlap. */
static void remove_overlaps(struct symbol_table *table, uint64_t size)
{
	struct symbol *all = table->symbols, *last = NULL;
	size_t kept = 0;

	for (size_t i = 0; i < table->count; i++) {
		struct symbol s = all[i];

		if (last && s.start == last->start) {
			give_size(last, s.end);
			if (s.linkage_name)
				*APPEND(table->aliases, table->nr_aliases) = s;
			continue;
		}
		if (last && s.start < last->end) {
			if (!s.linkage_name || s.end == s.start)
				continue;
			/* A second entry point: the rest of the function is its own. */
			s.end = MAX(s.end, last->end);
			last->end = s.start;
		}
		give_size(last, s.start);
		last = &all[kept++];
		*last = s;
	}
	if (last)
		give_size(last, MAX(size, last->start + 1));
	table->count = kept;
}

static void make_index(struct symbol_table *table)
{
	uint64_t end = table->symbols[table->count - 1].end;
	size_t first = 0;

	while (end >> table->shift > table->count)
		table->shift++;
	table->nr_spans = (end >> table->shift) + 1;
	table->index = xrealloc(NULL, table->nr_spans + 1, sizeof(*table->index));
	for (size_t span = 0; span < table->nr_spans; span++) {
		while (first < table->count && table->symbols[first].end <= (uint64_t)span
										    << table->shift)
			first++;
		table->index[span] = first;
	}
	table->index[table->nr_spans] = table->count;
}

/* MiniDebugInfo has the symbols that the dynamic table lacks. */
static void add_from_stripped(struct image *image, Elf *elf, struct ifuncs *ifuncs)
{
	CLEANUP(image_put) struct image *mini = image_mini_debug(image);
	CLEANUP(elf_end) Elf *mini_elf = mini ? image_elf(mini) : NULL;

	add_table(image, elf, SHT_DYNSYM, ifuncs);
	add_table(image, mini_elf, SHT_SYMTAB, ifuncs);
}

static void add_from_elf(struct image *image, Elf *elf, struct ifuncs *ifuncs)
{
	CLEANUP(elf_end) Elf *debug = image->debug ? image_elf(image->debug) : NULL;

	if (!add_table(image, debug, SHT_SYMTAB, ifuncs) &&
	    !add_table(image, elf, SHT_SYMTAB, ifuncs))
		add_from_stripped(image, elf, ifuncs);
	if (ifuncs->count)
		qsort(ifuncs->symbols, ifuncs->count, sizeof(*ifuncs->symbols), compare_symbols);
	plt_add_stubs(image, elf, ifuncs);
	unwind_functions(elf, add_unnamed, image);
}

/* Those from @first on are new and few, and the others are in order. */
static void merge_aliases(struct symbol_table *table, size_t first)
{
	size_t count = table->nr_aliases - first;
	CLEANUP(free) struct symbol *new = xrealloc(NULL, count, sizeof(*new));
	struct symbol *all = table->aliases;

	memcpy(new, all + first, count * sizeof(*new));
	qsort(new, count, sizeof(*new), compare_symbols);
	while (count) {
		struct symbol *place = &all[first + count - 1];

		if (first && compare_symbols(&all[first - 1], &new[count - 1]) > 0)
			*place = all[--first];
		else
			*place = new[--count];
	}
}

static void finish_table(struct image *image, Elf *elf, const struct ifuncs *ifuncs)
{
	struct symbol_table *table = &image->table;
	size_t nr_sorted;

	sort_symbols(table);
	for (size_t i = 0; i < table->count;)
		i = sort_aliases(table, i);
	remove_overlaps(table, image->size);
	reserve(table, 0);
	make_index(table);
	nr_sorted = table->nr_aliases;
	if (ifuncs->count)
		ifuncs_name_implementations(image, elf, ifuncs);
	if (table->nr_aliases > nr_sorted)
		merge_aliases(table, nr_sorted);
	pieces_link(table);
}

void symbol_table_load(struct image *image)
{
	CLEANUP(elf_end) Elf *elf = image_elf(image);
	struct ifuncs ifuncs = { 0 };

	if (elf)
		add_from_elf(image, elf, &ifuncs);
	if (image->table.count == LIMIT_SYMBOLS)
		log_warning("%s has more than %d symbols; the rest of its code is " SYMBOL_UNKNOWN,
			    image->name, LIMIT_SYMBOLS);
	if (image->table.count)
		finish_table(image, elf, &ifuncs);
	free(ifuncs.symbols);
}

void symbol_table_clear(struct symbol_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		free(table->symbols[i].shown);
	for (size_t i = 0; i < table->nr_strings; i++)
		free(table->strings[i]);
	free(table->symbols);
	free(table->index);
	free(table->aliases);
	free(table->strings);
}
