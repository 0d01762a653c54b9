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
		if (dwarf_hasattr(&die, DW_AT_stmt_list))
			APPEND(index->units, index->nr_units)->die = die;
	}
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
		free(unit->rows);
	}
	free(index->units);
	free(index->unit_map.spans);
}

static struct source_line read_line(struct line_index *index, struct unit *unit, Dwarf_Line *line)
{
	int number = 0;

	dwarf_lineno(line, &number);
	return (struct source_line){ index_file(index, &unit->die, dwarf_linesrc(line, NULL, NULL)),
				     MAX(number, 0) };
}

static bool same_line(struct source_line a, struct source_line b)
{
	return a.file == b.file && a.line == b.line;
}

static bool ends_sequence(Dwarf_Line *line)
{
	bool ends = false;

	dwarf_lineendsequence(line, &ends);
	return ends;
}

/*
 * Of the rows from @first to @last, which have one address, only the last covers any code.  But
 * libdw sorts the end of a sequence before them all, even before an empty row of that sequence.
 */
static struct source_line choose_line(struct line_index *index, struct unit *unit,
				      Dwarf_Lines *lines, size_t first, size_t last)
{
	Dwarf_Line *end = dwarf_onesrcline(lines, first);
	struct source_line at = read_line(index, unit, dwarf_onesrcline(lines, last));

	if (ends_sequence(dwarf_onesrcline(lines, last)))
		return (struct source_line){ 0 };
	while (ends_sequence(end) && same_line(at, read_line(index, unit, end)) &&
	       !ends_sequence(dwarf_onesrcline(lines, last - 1)))
		at = read_line(index, unit, dwarf_onesrcline(lines, --last));
	return at;
}

static uint64_t address_of(Dwarf_Lines *lines, size_t number)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(dwarf_onesrcline(lines, number), &address);
	return address;
}

static void load_rows(struct line_index *index, struct unit *unit)
{
	Dwarf_Lines *lines;
	size_t count;

	unit->has_rows = true;
	if (dwarf_getsrclines(&unit->die, &lines, &count)) {
		index_problem(index, "a line table in it is missing or damaged");
		return;
	}
	for (size_t first = 0, last; first < count; first = last + 1) {
		struct line_row row = { address_of(lines, first) };

		for (last = first; last + 1 < count && address_of(lines, last + 1) == row.address;)
			last++;
		row.at = choose_line(index, unit, lines, first, last);
		if (!unit->nr_rows || !same_line(row.at, unit->rows[unit->nr_rows - 1].at))
			*APPEND(unit->rows, unit->nr_rows) = row;
	}
}

struct source_line unit_line_at(struct line_index *index, struct unit *unit, uint64_t address,
				uint64_t *until)
{
	size_t low = 0, high;

	if (!unit->has_rows)
		load_rows(index, unit);
	for (high = unit->nr_rows; low < high;) {
		size_t middle = (low + high) / 2;

		if (unit->rows[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < unit->nr_rows)
		*until = MIN(*until, unit->rows[low].address);
	return low ? unit->rows[low - 1].at : (struct source_line){ 0 };
}
