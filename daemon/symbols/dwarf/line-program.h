/* SPDX-License-Identifier: MIT */
/*
 * Runs the line number programs of .debug_line, as section 6.2 of DWARF 5 describes them.
 *
 * libdw reads their file names, but not their rows.  It would sort those of all sequences together,
 * so that the lines of a function that the linker discarded mix with those of real code, and it
 * would take longer over them than decoding a trace does.
 */
#ifndef CSMON_SYMBOLS_DWARF_LINE_PROGRAM_H
#define CSMON_SYMBOLS_DWARF_LINE_PROGRAM_H

#include "symbols/dwarf/span-map.h"

/* It points into the section. */
struct line_program {
	uint8_t *table; /* its header; NULL if that is damaged */
	const uint8_t *start, *end; /* its opcodes */
	const uint8_t *argument_counts; /* of the standard opcodes, from 1 */
	bool is_64bit;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
};

/* From here to the next row. */
struct line_row {
	uint64_t address;
	uint32_t file, line;
};

/* Contiguous code.  Neighbouring rows differ in their address, and in their line. */
struct line_sequence {
	struct line_row *rows;
	size_t count;
};

/* Starts as zeros. */
struct line_table {
	struct span_map map; /* to sequences */
	struct line_sequence **sequences;
	size_t nr_sequences;
};

/* Reads the header at @offset in a section of @size bytes, which are little-endian. */
struct line_program line_program_at(uint8_t *section, size_t size, uint64_t offset);
/* Shortens the length in its header, so that whoever reads the section next finds no opcodes. */
void line_program_hide(const struct line_program *program);
/* Leaves out the sequences below @code_start.  False if it is damaged, or passes @max_rows. */
bool line_program_run(const struct line_program *program, uint64_t code_start, size_t max_rows,
		      struct line_table *table);

/* NULL if there is none.  Lowers *@until as span_map_find() does. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
				       uint64_t *until);
void line_table_clear(struct line_table *table);

#endif
