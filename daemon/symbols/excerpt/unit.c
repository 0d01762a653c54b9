// SPDX-License-Identifier: MIT
#include "symbols/excerpt/unit.h"

#include <dwarf.h>

#define MAX_ABBREVS 262144
#define MAX_ABBREV_ATTRIBUTES (16 * MAX_ABBREVS)
#define MAX_RANGES 1048576

struct abbrev {
	uint64_t code;
	uint32_t tag, first, count; /* the last two in ->attributes */
	bool has_children;
};

struct abbrev_attribute {
	uint32_t name; /* ATTRIBUTES for one that is only skipped */
	uint32_t form;
	uint64_t constant;
};

static enum attribute attribute_of(uint64_t name)
{
	static const struct {
		uint16_t dwarf, ours;
	} names[] = {
		{ DW_AT_name, AT_NAME },
		{ DW_AT_linkage_name, AT_LINKAGE_NAME },
		{ DW_AT_MIPS_linkage_name, AT_LINKAGE_NAME },
		{ DW_AT_comp_dir, AT_COMP_DIR },
		{ DW_AT_dwo_name, AT_DWO_NAME },
		{ DW_AT_GNU_dwo_name, AT_DWO_NAME },
		{ DW_AT_language, AT_LANGUAGE },
		{ DW_AT_decl_file, AT_DECL_FILE },
		{ DW_AT_decl_line, AT_DECL_LINE },
		{ DW_AT_call_file, AT_CALL_FILE },
		{ DW_AT_call_line, AT_CALL_LINE },
		{ DW_AT_inline, AT_INLINE },
		{ DW_AT_declaration, AT_DECLARATION },
		{ DW_AT_abstract_origin, AT_ORIGIN },
		{ DW_AT_specification, AT_SPECIFICATION },
		{ DW_AT_entry_pc, AT_ENTRY_PC },
		{ DW_AT_low_pc, AT_LOW_PC },
		{ DW_AT_high_pc, AT_HIGH_PC },
		{ DW_AT_ranges, AT_RANGES },
		{ DW_AT_stmt_list, AT_STMT_LIST },
		{ DW_AT_str_offsets_base, AT_STR_OFFSETS_BASE },
		{ DW_AT_addr_base, AT_ADDR_BASE },
		{ DW_AT_GNU_addr_base, AT_ADDR_BASE },
		{ DW_AT_rnglists_base, AT_RNGLISTS_BASE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (names[i].dwarf == name)
			return names[i].ours;
	}
	return ATTRIBUTES;
}

static void read_abbrev(struct unit *unit, struct cursor *c, uint64_t code)
{
	struct abbrev *abbrev = APPEND(unit->abbrevs, unit->nr_abbrevs);

	abbrev->code = code;
	abbrev->tag = read_uleb(c);
	abbrev->has_children = read_byte(c);
	abbrev->first = unit->nr_attributes;
	while (!c->failed) {
		uint64_t name = read_uleb(c), form = read_uleb(c);

		if (!name && !form)
			break;
		*APPEND(unit->attributes, unit->nr_attributes) = (struct abbrev_attribute){
			attribute_of(name), form,
			form == DW_FORM_implicit_const ? read_leb(c, true) : 0
		};
		abbrev->count++;
		c->failed |= unit->nr_attributes > MAX_ABBREV_ATTRIBUTES;
	}
}

static int by_code(const void *a, const void *b)
{
	return COMPARE(((const struct abbrev *)a)->code, ((const struct abbrev *)b)->code);
}

static bool read_abbrevs(struct unit *unit, uint64_t offset)
{
	struct cursor c = cursor_at(&unit->file->sections[SECTION_ABBREV], offset);
	uint64_t key = (offset + 1) | (unit->file == unit->own ? 0 : IN_SHARED_FILE), code;

	if (key == unit->abbrev_key)
		return unit->abbrevs;
	unit_clear(unit);
	while (c.at < c.end && unit->nr_abbrevs < MAX_ABBREVS && (code = read_uleb(&c)))
		read_abbrev(unit, &c, code);
	if (c.failed || !unit->abbrevs)
		return false;
	qsort(unit->abbrevs, unit->nr_abbrevs, sizeof(*unit->abbrevs), by_code);
	unit->abbrev_key = key;
	return true;
}

void unit_clear(struct unit *unit)
{
	free(TAKE(unit->abbrevs));
	free(TAKE(unit->attributes));
	unit->nr_abbrevs = unit->nr_attributes = unit->abbrev_key = 0;
}

/* 0 for a form whose value is not a number of fixed size. */
static unsigned int fixed_size(const struct encoding *encoding, uint64_t form)
{
	switch (form) {
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_addr:
		return encoding->address_size;
	case DW_FORM_ref_addr:
		return encoding->version == 2 ? encoding->address_size : encoding->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return encoding->offset_size;
	default:
		return 0;
	}
}

static uint64_t read_variable(struct cursor *c, uint64_t form)
{
	uint64_t start = c->at;

	switch (form) {
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return read_uleb(c);
	case DW_FORM_sdata:
		return read_leb(c, true);
	case DW_FORM_flag_present:
		return 1;
	case DW_FORM_string:
		while (read_byte(c))
			continue;
		break;
	case DW_FORM_block1:
		skip_bytes(c, read_number(c, 1));
		break;
	case DW_FORM_block2:
		skip_bytes(c, read_number(c, 2));
		break;
	case DW_FORM_block4:
		skip_bytes(c, read_number(c, 4));
		break;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		skip_bytes(c, read_uleb(c));
		break;
	case DW_FORM_data16:
		skip_bytes(c, 16);
		break;
	default:
		c->failed = true;
	}
	return start;
}

struct value value_read(struct cursor *c, const struct encoding *encoding, uint64_t form)
{
	unsigned int size;

	if (form == DW_FORM_indirect)
		form = read_uleb(c);
	size = fixed_size(encoding, form);
	return (struct value){ form, size ? read_number(c, size) : read_variable(c, form) };
}

static const struct abbrev *find_abbrev(const struct unit *unit, uint64_t code)
{
	if (code - 1 < unit->nr_abbrevs && unit->abbrevs[code - 1].code == code)
		return &unit->abbrevs[code - 1];
	return bsearch(&(struct abbrev){ code }, unit->abbrevs, unit->nr_abbrevs,
		       sizeof(*unit->abbrevs), by_code);
}

bool die_read(const struct unit *unit, struct cursor *c, struct die *die)
{
	const struct abbrev *abbrev;
	uint64_t code;

	die->offset = c->at;
	die->tag = die->present = die->has_children = 0;
	code = read_uleb(c);
	if (!code)
		return !c->failed;
	abbrev = find_abbrev(unit, code);
	if (!abbrev || !abbrev->tag)
		return false;
	die->tag = abbrev->tag;
	die->has_children = abbrev->has_children;
	*c->section->fuel -= abbrev->count / 4;
	for (size_t i = abbrev->first; i < abbrev->first + abbrev->count; i++) {
		const struct abbrev_attribute *a = &unit->attributes[i];
		struct value value = { a->form, a->constant };

		if (a->form != DW_FORM_implicit_const)
			value = value_read(c, &unit->encoding, a->form);
		if (a->name < ATTRIBUTES) {
			die->values[a->name] = value;
			die->present |= 1U << a->name;
		}
	}
	return !c->failed;
}

/* Returns where its abbreviations are. */
static uint64_t read_header(struct cursor *c, struct encoding *encoding)
{
	unsigned int type = DW_UT_compile;
	uint64_t abbrevs;

	encoding->version = read_number(c, 2);
	if (encoding->version >= 5) {
		type = read_byte(c);
		encoding->address_size = read_byte(c);
	}
	abbrevs = read_number(c, encoding->offset_size);
	if (encoding->version < 5)
		encoding->address_size = read_byte(c);
	if (type != DW_UT_compile && type != DW_UT_partial)
		skip_bytes(c, 8);
	if (type == DW_UT_type || type == DW_UT_split_type)
		skip_bytes(c, encoding->offset_size);
	c->failed |= encoding->version < 2 || encoding->version > 5 ||
		     (encoding->address_size != 4 && encoding->address_size != 8);
	return abbrevs;
}

bool unit_open(struct unit *unit, uint64_t reference)
{
	struct cursor *c = &unit->children;
	uint64_t abbrevs;

	unit->file = reference & IN_SHARED_FILE ? unit->shared : unit->own;
	unit->start = unit->end = reference & ~IN_SHARED_FILE;
	*c = cursor_at(&unit->file->sections[SECTION_INFO], unit->start);
	unit->encoding.offset_size = read_unit_length(c);
	if (c->failed)
		return false;
	unit->end = c->end;
	abbrevs = read_header(c, &unit->encoding);
	if (c->failed || !read_abbrevs(unit, abbrevs) || !die_read(unit, c, &unit->root))
		return false;
	if (!die_address(unit, &unit->root, AT_LOW_PC, &unit->base_address))
		unit->base_address = 0;
	return true;
}

/* An entry of the unit's table in a section, which begins where the root's attribute @base says. */
static bool read_indexed(const struct unit *unit, enum section_kind kind, enum attribute base,
			 uint64_t index, uint64_t *entry)
{
	unsigned int size = kind == SECTION_ADDR ? unit->encoding.address_size :
						   unit->encoding.offset_size;
	struct cursor c = cursor_at(&unit->file->sections[kind],
				    die_number(&unit->root, base) + index * size);

	*entry = read_number(&c, size);
	return !c.failed;
}

struct string value_string(const struct unit *unit, struct value value, struct section *place)
{
	struct string string = { &unit->file->sections[SECTION_STR], value.number };

	switch (value.form) {
	case DW_FORM_strp:
		return string;
	case DW_FORM_string:
		return (struct string){ place, value.number };
	case DW_FORM_line_strp:
		return (struct string){ &unit->file->sections[SECTION_LINE_STR], value.number };
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return (struct string){ &unit->shared->sections[SECTION_STR], value.number };
	case DW_FORM_strx:
	case DW_FORM_strx1 ... DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		if (read_indexed(unit, SECTION_STR_OFFSETS, AT_STR_OFFSETS_BASE, value.number,
				 &string.offset))
			return string;
		return (struct string){ NULL };
	default:
		return (struct string){ NULL };
	}
}

uint64_t die_reference(const struct unit *unit, const struct die *die, enum attribute name)
{
	uint64_t file = unit->file == unit->own ? 0 : IN_SHARED_FILE;
	uint64_t number = die_number(die, name);

	switch (die_has(die, name) ? die->values[name].form : 0) {
	case DW_FORM_ref1 ... DW_FORM_ref_udata:
		return file | (unit->start + number);
	case DW_FORM_ref_addr:
		return file | number;
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
	case DW_FORM_GNU_ref_alt:
		return IN_SHARED_FILE | number;
	default:
		return 0;
	}
}

static bool indexed_address(const struct unit *unit, uint64_t index, uint64_t *address)
{
	return read_indexed(unit, SECTION_ADDR, AT_ADDR_BASE, index, address);
}

bool die_address(const struct unit *unit, const struct die *die, enum attribute name,
		 uint64_t *address)
{
	*address = die_number(die, name);
	switch (die_has(die, name) ? die->values[name].form : 0) {
	case DW_FORM_addr:
		return true;
	case DW_FORM_addrx:
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
	case DW_FORM_GNU_addr_index:
		return indexed_address(unit, *address, address);
	default:
		return false;
	}
}

static void add_range(const struct unit *unit, struct range_list *list, uint64_t start,
		      uint64_t end)
{
	if (start >= unit->file->code_start && start < end && list->count < MAX_RANGES)
		*APPEND(list->items, list->count) = (struct byte_range){ start, end };
}

static bool read_ranges(const struct unit *unit, uint64_t offset, struct range_list *list)
{
	struct cursor c = cursor_at(&unit->file->sections[SECTION_RANGES], offset);
	unsigned int size = unit->encoding.address_size;
	uint64_t base = unit->base_address;

	for (;;) {
		uint64_t start = read_number(&c, size), end = read_number(&c, size);

		if (c.failed || (!start && !end))
			return !c.failed;
		if (start == UINT64_MAX >> (64 - 8 * size))
			base = end;
		else
			add_range(unit, list, base + start, base + end);
	}
}

static uint64_t read_list_address(const struct unit *unit, struct cursor *c, bool indexed)
{
	uint64_t address = 0;

	if (!indexed)
		return read_number(c, unit->encoding.address_size);
	if (!indexed_address(unit, read_uleb(c), &address))
		c->failed = true;
	return address;
}

static bool read_rnglist(const struct unit *unit, uint64_t offset, struct range_list *list)
{
	struct cursor c = cursor_at(&unit->file->sections[SECTION_RNGLISTS], offset);
	uint64_t base = unit->base_address, start;
	uint8_t kind;

	while ((kind = read_byte(&c)) != DW_RLE_end_of_list) {
		bool indexed = kind < DW_RLE_offset_pair;

		start = kind == DW_RLE_offset_pair ? base + read_uleb(&c) :
						     read_list_address(unit, &c, indexed);
		if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx)
			base = start;
		else if (kind == DW_RLE_offset_pair)
			add_range(unit, list, start, base + read_uleb(&c));
		else if (kind == DW_RLE_start_length || kind == DW_RLE_startx_length)
			add_range(unit, list, start, start + read_uleb(&c));
		else if (kind == DW_RLE_start_end || kind == DW_RLE_startx_endx)
			add_range(unit, list, start, read_list_address(unit, &c, indexed));
		else
			return false;
	}
	return !c.failed;
}

bool die_ranges(const struct unit *unit, const struct die *die, struct range_list *list)
{
	uint64_t start, end, offset = die_number(die, AT_RANGES);

	list->count = 0;
	if (die_has(die, AT_HIGH_PC) && die_address(unit, die, AT_LOW_PC, &start)) {
		if (!die_address(unit, die, AT_HIGH_PC, &end))
			end = start + die_number(die, AT_HIGH_PC);
		add_range(unit, list, start, end);
		return true;
	}
	if (!die_has(die, AT_RANGES))
		return true;
	if (unit->encoding.version < 5)
		return read_ranges(unit, offset, list);
	if (die->values[AT_RANGES].form != DW_FORM_rnglistx)
		return read_rnglist(unit, offset, list);
	return read_indexed(unit, SECTION_RNGLISTS, AT_RNGLISTS_BASE, offset, &offset) &&
	       read_rnglist(unit, die_number(&unit->root, AT_RNGLISTS_BASE) + offset, list);
}
