// SPDX-License-Identifier: MIT
/* Compilation units: which holds an address, and its line table. */
#include "symbols/dwarf/index.h"

#include <dwarf.h>

bool index_add_ranges(const struct line_index *index, Dwarf_Die *die, struct span_map *map,
		      void *value)
{
	Dwarf_Addr base, start, end;
	size_t before = map->count;

	for (ptrdiff_t at = 0; map->count < MAX_DWARF_RANGES &&
			       (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		if (start >= index->code_start)
			span_map_add(map, start, end, value);
	}
	return map->count > before;
}

static void add_unit(struct line_index *index, Dwarf_Die *die)
{
	const Elf_Data *lines = index->own.lines;
	Dwarf_Attribute attribute;
	struct unit *unit;
	Dwarf_Word offset;

	if (!lines || !lines->d_buf ||
	    dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &offset))
		return;
	unit = APPEND(index->units, index->nr_units);
	unit->die = *die;
	unit->program = line_program_at(lines->d_buf, lines->d_size, offset);
}

void index_load_units(struct line_index *index)
{
	Dwarf *dwarf = index->own.dwarf;
	Dwarf_Off next;
	size_t header;

	for (Dwarf_Off at = 0; !dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL);
	     at = next) {
		Dwarf_Die die;

		if (next <= at || !dwarf_offdie(dwarf, at + header, &die))
			break;
		add_unit(index, &die);
	}
	/* Only now, since units may share one.  libdw would run it to find the names of its files. */
	for (size_t i = 0; i < index->nr_units; i++)
		line_program_hide(&index->units[i].program);
	/* Each unit that had a copy of a template describes the first one's, which the linker kept. */
	for (size_t i = 0; i < index->nr_units; i++)
		index_add_ranges(index, &index->units[i].die, &index->unit_map, &index->units[i]);
	span_map_finish(&index->unit_map, FIRST_SPAN_WINS);
}

void index_free_units(struct line_index *index)
{
	for (struct unit *unit = index->units; unit < index->units + index->nr_units; unit++) {
		for (size_t i = 0; i < unit->nr_bodies; i++) {
			free(unit->all_bodies[i]->scopes.spans);
			free(unit->all_bodies[i]);
		}
		free(unit->all_bodies);
		free(unit->bodies.spans);
		line_table_clear(&unit->lines);
	}
	free(index->units);
	free(index->unit_map.spans);
}

static void load_rows(struct line_index *index, struct unit *unit)
{
	bool whole = line_program_run(&unit->program, index->code_start, MAX_DWARF_RANGES,
				      &unit->lines);

	unit->has_rows = true;
	if (dwarf_getsrcfiles(&unit->die, &unit->files, NULL))
		unit->files = NULL;
	if (!whole || !unit->files)
		index_problem(
			index,
			"a line table in it is missing, damaged, or passes the limit of 16,000,000 rows");
}

struct source_line unit_line_at(struct line_index *index, struct unit *unit, uint64_t address,
				uint64_t *until)
{
	const struct line_row *row;

	if (!unit->has_rows)
		load_rows(index, unit);
	row = line_table_find(&unit->lines, address, until);
	if (!row || !unit->files)
		return (struct source_line){ 0 };
	return (struct source_line){ index_file(index, &unit->die,
						dwarf_filesrc(unit->files, row->file, NULL, NULL)),
				     row->line };
}
