// SPDX-License-Identifier: MIT
#include "symbols/dwarf/line-program.h"

#include <dwarf.h>

/* In place of a length, it says that lengths and offsets have 64 bits. */
#define LENGTH_64BIT 0xffffffff

/* Past its end it gives zeros, and is damaged. */
struct reader {
	const uint8_t *at, *end;
	bool damaged;
};

struct machine {
	struct reader in;
	const struct line_program *program;
	struct line_table *table;
	uint64_t code_start;
	size_t rows_left;
	struct line_row row; /* the registers */
	struct line_sequence open;
	size_t room; /* for its rows */
};

static inline uint8_t read_byte(struct reader *in)
{
	if (likely(in->at < in->end))
		return *in->at++;
	in->damaged = true;
	return 0;
}

static uint64_t read_fixed(struct reader *in, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < MIN(size, sizeof(value)); i++)
		value |= (uint64_t)read_byte(in) << 8 * i;
	return value;
}

static inline uint64_t read_leb128(struct reader *in, bool is_signed)
{
	unsigned int shift = 0;
	uint64_t value = 0;
	uint8_t byte;

	do {
		byte = read_byte(in);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

/* Takes the next @length bytes out of @in. */
static struct reader read_part(struct reader *in, uint64_t length)
{
	struct reader part = { in->at, in->at,
			       in->damaged || length > (uint64_t)(in->end - in->at) };

	in->damaged = part.damaged;
	in->at = part.end = part.damaged ? in->end : in->at + length;
	return part;
}

struct line_program line_program_at(uint8_t *section, size_t size, uint64_t offset)
{
	struct reader in = { section + MIN(offset, size), section + size }, table, header;
	uint64_t length = read_fixed(&in, 4), version;
	struct line_program program = { .is_64bit = length == LENGTH_64BIT };

	table = read_part(&in, program.is_64bit ? read_fixed(&in, 8) : length);
	version = read_fixed(&table, 2);
	if (version >= 5)
		read_fixed(&table, 2); /* the sizes of an address and of a segment selector */
	header = read_part(&table, read_fixed(&table, program.is_64bit ? 8 : 4));
	program.instruction_size = read_byte(&header);
	if (version >= 4)
		read_byte(&header); /* the most operations in an instruction, which Arm has as 1 */
	read_byte(&header); /* the default of is_stmt */
	program.line_base = (int8_t)read_byte(&header);
	program.line_range = read_byte(&header);
	program.opcode_base = read_byte(&header);
	program.argument_counts = read_part(&header, program.opcode_base - 1).at;
	if (header.damaged || version < 2 || version > 5 || !program.line_range)
		return (struct line_program){ 0 };
	program.table = section + offset;
	program.start = table.at;
	program.end = table.end;
	return program;
}

void line_program_hide(const struct line_program *program)
{
	size_t size = program->is_64bit ? 8 : 4;
	uint8_t *field;
	uint64_t length;

	if (!program->table)
		return;
	field = program->table + (program->is_64bit ? 4 : 0);
	length = program->start - (field + size);
	for (size_t i = 0; i < size; i++)
		field[i] = length >> 8 * i;
}

static void close_sequence(struct machine *m, uint64_t end)
{
	struct line_sequence *kept;

	if (!m->open.count || m->open.rows[0].address < m->code_start) {
		free(m->open.rows);
	} else {
		kept = *APPEND(m->table->sequences,
			       m->table->nr_sequences) = xcalloc(1, sizeof(*kept));
		kept->rows = xrealloc(m->open.rows, m->open.count, sizeof(*kept->rows));
		kept->count = m->open.count;
		span_map_add(&m->table->map, kept->rows[0].address, end, kept);
	}
	m->open = (struct line_sequence){ 0 };
	m->room = 0;
}

/* Of several rows for one address, only the last covers any code. */
static inline void add_row(struct machine *m)
{
	struct line_sequence *open = &m->open;

	if (open->count && open->rows[open->count - 1].address >= m->row.address) {
		if (open->rows[open->count - 1].address == m->row.address)
			open->count--;
		else
			close_sequence(m, open->rows[open->count - 1].address);
	}
	if (open->count && open->rows[open->count - 1].line == m->row.line &&
	    open->rows[open->count - 1].file == m->row.file)
		return;
	if (unlikely(open->count == m->room)) {
		m->room = MAX(2 * m->room, 16);
		open->rows = xrealloc(open->rows, m->room, sizeof(*open->rows));
	}
	open->rows[open->count++] = m->row;
	m->in.damaged |= !m->rows_left--;
}

static void run_extended(struct machine *m)
{
	struct reader operands = read_part(&m->in, read_leb128(&m->in, false));
	uint8_t opcode = read_byte(&operands);

	if (opcode == DW_LNE_set_address) {
		m->row.address = read_fixed(&operands, operands.end - operands.at);
	} else if (opcode == DW_LNE_end_sequence) {
		close_sequence(m, m->row.address);
		m->row = (struct line_row){ .file = 1, .line = 1 };
	}
	m->in.damaged |= operands.damaged;
}

static void run_standard(struct machine *m, uint8_t opcode)
{
	const struct line_program *p = m->program;

	switch (opcode) {
	case DW_LNS_copy:
		add_row(m);
		break;
	case DW_LNS_advance_pc:
		m->row.address += read_leb128(&m->in, false) * p->instruction_size;
		break;
	case DW_LNS_advance_line:
		m->row.line += read_leb128(&m->in, true);
		break;
	case DW_LNS_set_file:
		m->row.file = read_leb128(&m->in, false);
		break;
	case DW_LNS_const_add_pc:
		m->row.address += (uint64_t)((255 - p->opcode_base) / p->line_range) *
				  p->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		m->row.address += read_fixed(&m->in, 2);
		break;
	default:
		for (unsigned int i = 0; i < p->argument_counts[opcode - 1]; i++)
			read_leb128(&m->in, false);
		break;
	}
}

bool line_program_run(const struct line_program *program, uint64_t code_start, size_t max_rows,
		      struct line_table *table)
{
	struct machine m = {
		.in = { program->start, program->end, !program->table },
		.program = program,
		.table = table,
		.code_start = code_start,
		.rows_left = max_rows,
		.row = { .file = 1, .line = 1 },
	};

	while (m.in.at < m.in.end && !m.in.damaged) {
		uint8_t opcode = *m.in.at++, special = opcode - program->opcode_base;

		if (opcode >= program->opcode_base) {
			m.row.address += (uint64_t)(special / program->line_range) *
					 program->instruction_size;
			m.row.line += program->line_base + special % program->line_range;
			add_row(&m);
		} else if (opcode) {
			run_standard(&m, opcode);
		} else {
			run_extended(&m);
		}
	}
	free(m.open.rows);
	span_map_finish(&table->map, FIRST_SPAN_WINS);
	return !m.in.damaged && !m.open.count;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
				       uint64_t *until)
{
	const struct line_sequence *sequence = span_map_find(&table->map, address, until);
	size_t low = 1, high = sequence ? sequence->count : 0;

	if (!sequence)
		return NULL;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sequence->rows[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < sequence->count)
		*until = MIN(*until, sequence->rows[low].address);
	return &sequence->rows[low - 1];
}

void line_table_clear(struct line_table *table)
{
	for (size_t i = 0; i < table->nr_sequences; i++) {
		free(table->sequences[i]->rows);
		free(table->sequences[i]);
	}
	free(table->sequences);
	free(table->map.spans);
}
