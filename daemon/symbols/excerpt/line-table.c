// SPDX-License-Identifier: MIT
#include "symbols/excerpt/line-table.h"

#include <dwarf.h>

#define MAX_FILES 262144
#define MAX_COPY (32 * MIB) /* of the names, and of the rows */

struct row {
	uint64_t address, file;
	uint32_t line;
};

/* The state of the program that is read, and of the one that is written. */
struct copier {
	struct line_table *table;
	const struct ranges *code;
	uint64_t code_start;
	struct row next, last, written;
	bool in_sequence, discarded, writing;
	uint64_t written_until;
};

/* Before DWARF 5: names up to an empty one.  The first file and directory are number 1. */
static void read_old_list(struct cursor *c, bool of_files, struct line_file **list, size_t *count)
{
	*APPEND(*list, *count) = (struct line_file){ 0 };
	for (uint64_t start = c->at; *count < MAX_FILES && read_byte(c); start = c->at) {
		struct line_file *file = APPEND(*list, *count);

		file->name = (struct string){ c->section, start };
		while (read_byte(c))
			continue;
		if (!of_files)
			continue;
		file->directory = read_uleb(c);
		read_uleb(c); /* its time */
		read_uleb(c); /* its size */
	}
}

static void read_list(const struct line_table *table, const struct unit *unit, struct cursor *c,
		      struct line_file **list, size_t *count)
{
	uint64_t contents[256], forms[256], length;
	uint8_t nr_fields = read_byte(c);

	for (size_t i = 0; i < nr_fields; i++) {
		contents[i] = read_uleb(c);
		forms[i] = read_uleb(c);
	}
	length = read_uleb(c);
	c->failed |= length > MAX_FILES;
	while (!c->failed && *count < length) {
		struct line_file *file = APPEND(*list, *count);

		*c->section->fuel -= 1 + nr_fields;
		for (size_t i = 0; i < nr_fields; i++) {
			struct value value = value_read(c, &table->encoding, forms[i]);

			if (contents[i] == DW_LNCT_path)
				file->name = value_string(unit, value, c->section);
			else if (contents[i] == DW_LNCT_directory_index)
				file->directory = value.number;
		}
	}
}

bool line_table_open(struct line_table *table, const struct unit *unit)
{
	struct cursor c = cursor_at(&unit->file->sections[SECTION_LINE],
				    die_number(&unit->root, AT_STMT_LIST));
	struct encoding *encoding = &table->encoding;
	uint64_t header_len;

	encoding->offset_size = read_unit_length(&c);
	encoding->version = read_number(&c, 2);
	encoding->address_size = unit->encoding.address_size;
	skip_bytes(&c, encoding->version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
	header_len = read_number(&c, encoding->offset_size);
	table->program = c;
	skip_bytes(&table->program, header_len);
	table->instruction_size = read_byte(&c);
	skip_bytes(&c, encoding->version >= 4 ? 2 : 1); /* for VLIW; the default of is_stmt */
	table->line_base = (int8_t)read_byte(&c);
	table->line_range = read_byte(&c);
	table->opcode_base = read_byte(&c);
	for (unsigned int i = 1; i < table->opcode_base; i++)
		table->operands[i] = read_byte(&c);
	if (encoding->version >= 5) {
		read_list(table, unit, &c, &table->directories, &table->nr_directories);
		read_list(table, unit, &c, &table->files, &table->nr_files);
	} else {
		read_old_list(&c, false, &table->directories, &table->nr_directories);
		read_old_list(&c, true, &table->files, &table->nr_files);
	}
	table->program.failed |= c.failed || !table->line_range || encoding->version < 2 ||
				 encoding->version > 5;
	return !table->program.failed;
}

/* An empty name would end its list. */
static uint32_t copy_name(struct line_file *file, struct buffer *list, uint32_t *count)
{
	size_t before = list->len;

	if (before > MAX_COPY || !string_copy(file->name, list) || list->len == before) {
		list->len = before;
		return 0;
	}
	buffer_add_number(list, 0, 1);
	return file->copied_as = ++*count;
}

static uint32_t copy_directory(struct line_table *table, uint64_t number)
{
	if (number >= table->nr_directories)
		return 0;
	return table->directories[number].copied_as ?:
		       copy_name(&table->directories[number], &table->directory_list,
				 &table->nr_copied_directories);
}

uint32_t line_table_copy_file(struct line_table *table, uint64_t number)
{
	struct line_file *file = number < table->nr_files ? &table->files[number] : NULL;

	if (file && !file->copied_as &&
	    copy_name(file, &table->file_list, &table->nr_copied_files)) {
		buffer_add_uleb(&table->file_list, copy_directory(table, file->directory));
		buffer_add_number(&table->file_list, 0, 2); /* no time, no size */
	}
	return file ? file->copied_as : 0;
}

static void write_extended(struct buffer *rows, uint8_t opcode, uint64_t operand, size_t size)
{
	buffer_add(rows, (uint8_t[]){ 0, 1 + size, opcode }, 3);
	buffer_add_number(rows, operand, size);
}

static void write_address(struct copier *copier, uint64_t address)
{
	buffer_add_number(&copier->table->rows, DW_LNS_advance_pc, 1);
	buffer_add_uleb(&copier->table->rows, address - copier->written.address);
	copier->written.address = address;
}

static void end_written_sequence(struct copier *copier)
{
	if (!copier->writing)
		return;
	write_address(copier, copier->written_until);
	write_extended(&copier->table->rows, DW_LNE_end_sequence, 0, 0);
	copier->writing = false;
}

static void write_row(struct copier *copier, const struct row *row, uint64_t until)
{
	uint32_t file = line_table_copy_file(copier->table, row->file);
	struct buffer *rows = &copier->table->rows;
	struct row *written = &copier->written;
	bool follows = copier->writing && copier->written_until == row->address;

	if (!file)
		return;
	if (!follows) {
		end_written_sequence(copier);
		write_extended(rows, DW_LNE_set_address, row->address, 8);
		*written = (struct row){ row->address, 1, 1 };
	}
	copier->writing = true;
	copier->written_until = until;
	if (follows && written->file == file && written->line == row->line)
		return;
	if (written->file != file) {
		buffer_add_number(rows, DW_LNS_set_file, 1);
		buffer_add_uleb(rows, file);
	}
	write_address(copier, row->address);
	buffer_add_number(rows, DW_LNS_advance_line, 1);
	buffer_add_sleb(rows, (int64_t)row->line - written->line);
	buffer_add_number(rows, DW_LNS_copy, 1);
	*written = (struct row){ row->address, file, row->line };
}

/* A row covers the code up to the next one. */
static void take_row(struct copier *copier)
{
	if (!copier->in_sequence)
		copier->discarded = copier->next.address < copier->code_start;
	else if (!copier->discarded &&
		 ranges_overlap(copier->code, copier->last.address, copier->next.address))
		write_row(copier, &copier->last, copier->next.address);
	copier->last = copier->next;
	copier->in_sequence = true;
}

static void run_extended(struct copier *copier, struct cursor *c)
{
	uint64_t len = read_uleb(c);
	struct cursor operand = *c;
	uint8_t opcode = len ? read_byte(&operand) : 0;

	skip_bytes(c, len);
	if (opcode == DW_LNE_set_address) {
		copier->next.address = read_number(&operand, MIN(len - 1, 8));
	} else if (opcode == DW_LNE_end_sequence) {
		take_row(copier);
		copier->in_sequence = false;
		copier->next = (struct row){ 0, 1, 1 };
	}
}

static void run_standard(struct copier *copier, struct cursor *c, uint8_t opcode)
{
	const struct line_table *table = copier->table;
	struct row *next = &copier->next;

	switch (opcode) {
	case DW_LNS_copy:
		take_row(copier);
		break;
	case DW_LNS_advance_pc:
		next->address += read_uleb(c) * table->instruction_size;
		break;
	case DW_LNS_advance_line:
		next->line += read_leb(c, true);
		break;
	case DW_LNS_set_file:
		next->file = read_uleb(c);
		break;
	case DW_LNS_const_add_pc:
		next->address += (uint64_t)(255 - table->opcode_base) / table->line_range *
				 table->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		next->address += read_number(c, 2);
		break;
	default:
		for (unsigned int i = 0; i < table->operands[opcode]; i++)
			read_uleb(c);
	}
}

bool line_table_copy_rows(struct line_table *table, const struct unit *unit,
			  const struct ranges *code)
{
	struct copier copier = { table, code, unit->file->code_start, { 0, 1, 1 } };
	struct cursor *c = &table->program;

	while (!c->failed && c->at < c->end) {
		uint8_t opcode = read_byte(c), special = opcode - table->opcode_base;

		if (opcode >= table->opcode_base) {
			copier.next.address += (uint64_t)special / table->line_range *
					       table->instruction_size;
			copier.next.line += table->line_base + special % table->line_range;
			take_row(&copier);
		} else if (opcode) {
			run_standard(&copier, c, opcode);
		} else {
			run_extended(&copier, c);
		}
		c->failed |= table->rows.len > MAX_COPY;
	}
	end_written_sequence(&copier);
	return !c->failed;
}

void line_table_finish(struct line_table *table, struct buffer *section)
{
	/* From minimum_instruction_length to the number of operands of each standard opcode. */
	static const uint8_t parameters[] = {
		1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1
	};
	size_t header = sizeof(parameters) + table->directory_list.len + table->file_list.len + 2;

	buffer_add_number(section, 2 + 4 + header + table->rows.len, 4);
	buffer_add_number(section, 4, 2);
	buffer_add_number(section, header, 4);
	buffer_add(section, parameters, sizeof(parameters));
	buffer_add(section, table->directory_list.bytes, table->directory_list.len);
	buffer_add_number(section, 0, 1);
	buffer_add(section, table->file_list.bytes, table->file_list.len);
	buffer_add_number(section, 0, 1);
	buffer_add(section, table->rows.bytes, table->rows.len);

	buffer_clear(&table->directory_list);
	buffer_clear(&table->file_list);
	buffer_clear(&table->rows);
	free(table->files);
	free(table->directories);
	*table = (struct line_table){ 0 };
}
