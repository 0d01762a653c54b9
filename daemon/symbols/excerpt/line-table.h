/* SPDX-License-Identifier: MIT */
/* Copies the rows of a unit's line table that cover some code, and the files that are referred to. */
#ifndef CSMON_SYMBOLS_EXCERPT_LINE_TABLE_H
#define CSMON_SYMBOLS_EXCERPT_LINE_TABLE_H

#include "symbols/excerpt/unit.h"

/* Starts as zeros, which is a table with no files. */
struct line_table {
	struct encoding encoding;
	struct cursor program;
	uint8_t instruction_size, line_range, opcode_base, operands[256];
	int8_t line_base;
	struct line_file {
		struct string name;
		uint64_t directory;
		uint32_t copied_as; /* or 0 */
	} * files, *directories;
	size_t nr_files, nr_directories;

	/* The copy's. */
	struct buffer directory_list, file_list, rows;
	uint32_t nr_copied_files, nr_copied_directories;
};

/* These two return false if it is malformed. */
bool line_table_open(struct line_table *table, const struct unit *unit);
bool line_table_copy_rows(struct line_table *table, const struct unit *unit,
			  const struct ranges *code);
/* The number in the copy of one of the unit's files; 0 if there is no such file. */
uint32_t line_table_copy_file(struct line_table *table, uint64_t number);
/* Adds the copy to a .debug_line section, as DWARF 4, and clears the table. */
void line_table_finish(struct line_table *table, struct buffer *section);

#endif
