/* SPDX-License-Identifier: MIT */
/* Writes entries as DWARF 4, and those as an ELF debug file. */
#ifndef CSMON_SYMBOLS_EXCERPT_OUTPUT_H
#define CSMON_SYMBOLS_EXCERPT_OUTPUT_H

#include "symbols/excerpt/line-table.h"

#define OUTPUT_SECTIONS (SECTION_RANGES + 1)

/* Starts as zeros. */
struct output {
	struct buffer sections[OUTPUT_SECTIONS];
	struct line_table lines; /* of the unit that is being written */
	bool damaged; /* something that an entry refers to could not be read */

	/* private */
	size_t unit_start;
	uint64_t *abbrevs;
	/* Places in .debug_info: of entries that may be referred to, and of what is filled in at the end. */
	struct place {
		struct section *section; /* of a string */
		uint64_t source;
		uint32_t at;
	} * targets, *references, *strings;
	size_t nr_abbrevs, nr_targets, nr_references, nr_strings;
};

/* Writes the unit's root, which covers @code. */
void output_begin_unit(struct output *out, const struct unit *unit, const struct ranges *code);
/* @code is NULL for an entry that is there only for its name. */
void output_die(struct output *out, const struct unit *unit, const struct die *die,
		const struct range_list *code, bool has_children);
void output_end_children(struct output *out);
void output_end_unit(struct output *out);
/* The memory that it holds. */
uint64_t output_size(const struct output *out);
/* Adds to @references those to entries that have not been written, each as a range of one byte. */
void output_unresolved(struct output *out, struct ranges *references);
/* Writes nothing if there is no unit.  It frees all but ->damaged. */
void output_finish(struct output *out, unsigned int machine, struct buffer *file);

#endif
