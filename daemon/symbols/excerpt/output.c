// SPDX-License-Identifier: MIT
#include "symbols/excerpt/output.h"

#include <dwarf.h>
#include <elf.h>
#include <zlib.h>

#define MAX_STRINGS_SIZE (64 * MIB)
#define BIT(attribute) (1U << (attribute))
#define UNIT_HEADER_SIZE 11
/* A reference that leads nowhere gets this entry: a nameless function in a first, empty unit. */
#define PLACEHOLDER (UNIT_HEADER_SIZE + 1)

static const struct {
	uint16_t name, form;
} written_as[] = {
	[AT_NAME] = { DW_AT_name, DW_FORM_strp },
	[AT_LINKAGE_NAME] = { DW_AT_linkage_name, DW_FORM_strp },
	[AT_COMP_DIR] = { DW_AT_comp_dir, DW_FORM_strp },
	[AT_DWO_NAME] = { DW_AT_GNU_dwo_name, DW_FORM_strp },
	[AT_LANGUAGE] = { DW_AT_language, DW_FORM_udata },
	[AT_DECL_FILE] = { DW_AT_decl_file, DW_FORM_udata },
	[AT_DECL_LINE] = { DW_AT_decl_line, DW_FORM_udata },
	[AT_CALL_FILE] = { DW_AT_call_file, DW_FORM_udata },
	[AT_CALL_LINE] = { DW_AT_call_line, DW_FORM_udata },
	[AT_INLINE] = { DW_AT_inline, DW_FORM_udata },
	[AT_DECLARATION] = { DW_AT_declaration, DW_FORM_flag },
	[AT_ORIGIN] = { DW_AT_abstract_origin, DW_FORM_ref_addr },
	[AT_SPECIFICATION] = { DW_AT_specification, DW_FORM_ref_addr },
	[AT_ENTRY_PC] = { DW_AT_entry_pc, DW_FORM_addr },
	[AT_LOW_PC] = { DW_AT_low_pc, DW_FORM_addr },
	[AT_HIGH_PC] = { DW_AT_high_pc, DW_FORM_udata },
	[AT_RANGES] = { DW_AT_ranges, DW_FORM_sec_offset },
	[AT_STMT_LIST] = { DW_AT_stmt_list, DW_FORM_sec_offset },
};

static size_t abbrev_code(struct output *out, const struct die *die)
{
	uint64_t key = (uint64_t)die->present << 32 | die->tag << 1 | die->has_children;
	struct buffer *to = &out->sections[SECTION_ABBREV];

	for (size_t i = 0; i < out->nr_abbrevs; i++) {
		if (out->abbrevs[i] == key)
			return i + 1;
	}
	*APPEND(out->abbrevs, out->nr_abbrevs) = key;
	buffer_add_uleb(to, out->nr_abbrevs);
	buffer_add_uleb(to, die->tag);
	buffer_add_number(to, die->has_children, 1);
	for (size_t i = 0; i < ARRAY_SIZE(written_as); i++) {
		if (!die_has(die, i))
			continue;
		buffer_add_uleb(to, written_as[i].name);
		buffer_add_uleb(to, written_as[i].form);
	}
	buffer_add_number(to, 0, 2);
	return out->nr_abbrevs;
}

static void write_value(struct output *out, const struct unit *unit, const struct die *die,
			enum attribute name)
{
	struct buffer *info = &out->sections[SECTION_INFO];
	struct string string;

	switch (written_as[name].form) {
	case DW_FORM_strp:
		string = value_string(unit, die->values[name], &unit->file->sections[SECTION_INFO]);
		*APPEND(out->strings, out->nr_strings) = (struct place){ string.section,
									 string.offset, info->len };
		buffer_add_number(info, 0, 4);
		break;
	case DW_FORM_ref_addr:
		*APPEND(out->references, out->nr_references) =
			(struct place){ NULL, die_reference(unit, die, name), info->len };
		buffer_add_number(info, PLACEHOLDER, 4);
		break;
	case DW_FORM_udata:
		buffer_add_uleb(info, die_number(die, name));
		break;
	case DW_FORM_flag:
		buffer_add_number(info, !!die_number(die, name), 1);
		break;
	default:
		buffer_add_number(info, die_number(die, name),
				  written_as[name].form == DW_FORM_addr ? 8 : 4);
	}
}

static void write_die(struct output *out, const struct unit *unit, const struct die *die)
{
	buffer_add_uleb(&out->sections[SECTION_INFO], abbrev_code(out, die));
	for (size_t i = 0; i < ARRAY_SIZE(written_as); i++) {
		if (die_has(die, i))
			write_value(out, unit, die, i);
	}
}

static void set(struct die *die, enum attribute name, uint64_t number)
{
	die->present |= BIT(name);
	die->values[name].number = number;
}

/* Each unit's base address is 0. */
static void set_code(struct output *out, struct die *die, const struct byte_range *ranges,
		     size_t count)
{
	struct buffer *to = &out->sections[SECTION_RANGES];

	if (count == 1 && die->tag != DW_TAG_compile_unit) {
		set(die, AT_LOW_PC, ranges->start);
		set(die, AT_HIGH_PC, ranges->end - ranges->start);
	} else if (count) {
		set(die, AT_RANGES, to->len);
		for (size_t i = 0; i < count; i++) {
			buffer_add_number(to, ranges[i].start, 8);
			buffer_add_number(to, ranges[i].end, 8);
		}
		memset(buffer_extend(to, 16), 0, 16);
	}
}

static void begin_header(struct output *out)
{
	struct buffer *info = &out->sections[SECTION_INFO];

	out->unit_start = info->len;
	buffer_add_number(info, 0, 4); /* its length */
	buffer_add_number(info, 4, 2); /* the version */
	buffer_add_number(info, 0, 4); /* its abbreviations */
	buffer_add_number(info, 8, 1); /* the size of an address */
}

static void end_root(struct output *out)
{
	struct buffer *info = &out->sections[SECTION_INFO];

	output_end_children(out);
	buffer_set_number(info, out->unit_start, info->len - out->unit_start - 4, 4);
}

static void write_placeholder(struct output *out)
{
	begin_header(out);
	write_die(out, NULL, &(struct die){ .tag = DW_TAG_compile_unit, .has_children = true });
	write_die(out, NULL, &(struct die){ .tag = DW_TAG_subprogram });
	end_root(out);
}

void output_begin_unit(struct output *out, const struct unit *unit, const struct ranges *code)
{
	struct die root = unit->root;

	if (!out->sections[SECTION_INFO].len)
		write_placeholder(out);
	if (die_has(&root, AT_STMT_LIST))
		out->damaged |= !line_table_open(&out->lines, unit) ||
				(code->count && !line_table_copy_rows(&out->lines, unit, code));
	root.tag = DW_TAG_compile_unit;
	root.has_children = true;
	root.present &= BIT(AT_NAME) | BIT(AT_COMP_DIR) | BIT(AT_DWO_NAME) | BIT(AT_LANGUAGE);
	set(&root, AT_STMT_LIST, out->sections[SECTION_LINE].len);
	if (code->count)
		set(&root, AT_LOW_PC, 0);
	set_code(out, &root, code->items, code->count);
	begin_header(out);
	write_die(out, unit, &root);
}

void output_die(struct output *out, const struct unit *unit, const struct die *die,
		const struct range_list *code, bool has_children)
{
	struct die copy = *die;
	uint64_t entry;

	copy.has_children = has_children;
	copy.present &= BIT(AT_ENTRY_PC) - BIT(AT_DECL_FILE) + BIT(AT_NAME) + BIT(AT_LINKAGE_NAME);
	if (die_has(die, AT_DECL_FILE))
		set(&copy, AT_DECL_FILE,
		    line_table_copy_file(&out->lines, die_number(die, AT_DECL_FILE)));
	if (die_has(die, AT_CALL_FILE))
		set(&copy, AT_CALL_FILE,
		    line_table_copy_file(&out->lines, die_number(die, AT_CALL_FILE)));
	if (code)
		set_code(out, &copy, code->items, code->count);
	if (code && die_address(unit, die, AT_ENTRY_PC, &entry))
		set(&copy, AT_ENTRY_PC, entry);
	if (die->tag != DW_TAG_inlined_subroutine)
		*APPEND(out->targets, out->nr_targets) = (struct place){
			NULL, die->offset | (unit->file == unit->own ? 0 : IN_SHARED_FILE),
			out->sections[SECTION_INFO].len
		};
	write_die(out, unit, &copy);
}

void output_end_children(struct output *out)
{
	buffer_add_number(&out->sections[SECTION_INFO], 0, 1);
}

void output_end_unit(struct output *out)
{
	end_root(out);
	line_table_finish(&out->lines, &out->sections[SECTION_LINE]);
}

uint64_t output_size(const struct output *out)
{
	uint64_t size = (out->nr_targets + out->nr_references + out->nr_strings) *
			sizeof(struct place);

	for (size_t i = 0; i < OUTPUT_SECTIONS; i++)
		size += out->sections[i].len;
	return size;
}

static int by_source(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return COMPARE((uintptr_t)a->section, (uintptr_t)b->section) ?:
								       COMPARE(a->source, b->source);
}

void output_unresolved(struct output *out, struct ranges *references)
{
	size_t left = 0;

	if (out->nr_targets)
		qsort(out->targets, out->nr_targets, sizeof(*out->targets), by_source);
	for (size_t i = 0; i < out->nr_references; i++) {
		struct place reference = out->references[i];
		const struct place *target = out->nr_targets ? bsearch(&reference, out->targets,
								       out->nr_targets,
								       sizeof(*target), by_source) :
							       NULL;

		if (target) {
			buffer_set_number(&out->sections[SECTION_INFO], reference.at, target->at,
					  4);
			continue;
		}
		ranges_add(references, reference.source, reference.source + 1);
		out->references[left++] = reference;
	}
	out->nr_references = left;
	ranges_merge(references, 0);
}

/* In the order of their source, which may be compressed. */
static void write_strings(struct output *out)
{
	struct buffer *to = &out->sections[SECTION_STR];
	size_t start = 0;

	buffer_add_number(to, 0, 1);
	if (out->nr_strings)
		qsort(out->strings, out->nr_strings, sizeof(*out->strings), by_source);
	for (size_t i = 0; i < out->nr_strings; i++) {
		const struct place *s = &out->strings[i];

		if (!i || by_source(s - 1, s)) {
			start = to->len;
			out->damaged |= start > MAX_STRINGS_SIZE ||
					!string_copy((struct string){ s->section, s->source }, to);
			buffer_add_number(to, 0, 1);
		}
		buffer_set_number(&out->sections[SECTION_INFO], s->at, start, 4);
	}
}

static void align(struct buffer *file)
{
	buffer_add_number(file, 0, -file->len % 8);
}

static Elf64_Shdr write_compressed(struct buffer *file, const struct buffer *section)
{
	Elf64_Chdr start = { ELFCOMPRESS_ZLIB, .ch_size = section->len, .ch_addralign = 1 };
	Elf64_Shdr header = { .sh_type = SHT_PROGBITS,
			      .sh_flags = SHF_COMPRESSED,
			      .sh_offset = file->len,
			      .sh_addralign = 8 };
	uLongf len = compressBound(section->len);

	buffer_add(file, &start, sizeof(start));
	if (compress2(buffer_extend(file, len), &len, section->bytes, section->len, Z_BEST_SPEED))
		out_of_memory();
	header.sh_size = sizeof(start) + len;
	file->len = header.sh_offset + header.sh_size;
	align(file);
	return header;
}

static size_t add_name(struct buffer *names, const char *prefix, const char *name)
{
	size_t at = names->len;

	buffer_add(names, prefix, strlen(prefix));
	buffer_add(names, name, strlen(name) + 1);
	return at;
}

static void write_file(struct output *out, unsigned int machine, struct buffer *file)
{
	CLEANUP(buffer_clear) struct buffer names = { 0 };
	Elf64_Shdr headers[OUTPUT_SECTIONS + 2] = { { 0 } }, *next = headers + 1;
	Elf64_Ehdr start = {
		{ ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		ET_DYN,
		machine,
		EV_CURRENT,
		.e_ehsize = sizeof(start),
		.e_shentsize = sizeof(*headers),
	};

	buffer_extend(file, sizeof(start));
	add_name(&names, "", "");
	for (size_t i = 0; i < OUTPUT_SECTIONS; i++) {
		if (!out->sections[i].len)
			continue;
		*next = write_compressed(file, &out->sections[i]);
		next++->sh_name = add_name(&names, ".debug_", section_names[i]);
		buffer_clear(&out->sections[i]);
	}
	*next = (Elf64_Shdr){ add_name(&names, "", ".shstrtab"), SHT_STRTAB,
			      .sh_offset = file->len };
	next->sh_size = names.len;
	buffer_add(file, names.bytes, names.len);
	align(file);
	start.e_shoff = file->len;
	start.e_shstrndx = next - headers;
	start.e_shnum = start.e_shstrndx + 1;
	buffer_add(file, headers, start.e_shnum * sizeof(*headers));
	memcpy(file->bytes, &start, sizeof(start));
}

void output_finish(struct output *out, unsigned int machine, struct buffer *file)
{
	CLEANUP(ranges_clear) struct ranges unresolved = { 0 };

	if (out->sections[SECTION_INFO].len) {
		output_unresolved(out, &unresolved);
		out->damaged |= out->nr_references;
		write_strings(out);
		buffer_add_number(&out->sections[SECTION_ABBREV], 0, 1);
		write_file(out, machine, file);
	}
	free(out->abbrevs);
	free(out->targets);
	free(out->references);
	free(out->strings);
	*out = (struct output){ .damaged = out->damaged };
}
