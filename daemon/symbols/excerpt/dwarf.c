// SPDX-License-Identifier: MIT
/*
 * Chooses the entries that some code needs: its functions, the copies inlined into them, the entries
 * that those take their names from, and the namespaces and classes around them all.
 */
#include "symbols/excerpt/excerpt.h"

#include <dwarf.h>

#include "symbols/debug.h"
#include "symbols/excerpt/output.h"
#include "symbols/symbols.h"

#define MAX_DEPTH 1024
#define MAX_SCOPES 2097152 /* in a unit */
#define MAX_UNITS 1048576
/* With link-time optimisation or dwz, names are in other units, which may refer on. */
#define MAX_ROUNDS 6
/* Past the first, inlined functions are left out; past the second, whole units. */
#define MAX_SIZE_WITH_INLINED (96 * MIB)
#define MAX_SIZE (128 * MIB)
#define NO_SCOPE UINT32_MAX

struct scope {
	uint64_t offset, origin, specification;
	uint32_t parent; /* or NO_SCOPE */
	bool has_code, kept, has_children;
};

struct pruner {
	struct debug_file own, shared;
	int64_t fuel;
	struct ranges wanted, described; /* link addresses */
	uint64_t *units; /* a reference to the start of each, in order */
	size_t nr_units;
	struct output out;
	bool too_large;

	/* Of the unit in hand. */
	struct unit unit;
	struct scope *scopes;
	size_t nr_scopes;
	struct range_list ranges;
};

static void read_ranges(struct pruner *p, const struct die *die)
{
	p->out.damaged |= !die_ranges(&p->unit, die, &p->ranges);
}

static bool covers(struct pruner *p, const struct die *die, const struct ranges *code)
{
	read_ranges(p, die);
	ranges_for_each(range, &p->ranges) {
		if (ranges_overlap(code, range->start, range->end))
			return true;
	}
	return false;
}

/* Returns the scope that its children are in. */
static uint32_t add_scope(struct pruner *p, const struct die *die, uint32_t parent,
			  const struct ranges *code)
{
	bool has_code = false;

	switch (die->tag) {
	case DW_TAG_subprogram:
		has_code = code->count && covers(p, die, code);
		break;
	case DW_TAG_inlined_subroutine:
		if (parent == NO_SCOPE || !p->scopes[parent].has_code || p->too_large)
			return parent;
		has_code = true;
		break;
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
	case DW_TAG_union_type:
		break;
	default:
		return parent;
	}
	*APPEND(p->scopes, p->nr_scopes) =
		(struct scope){ die->offset, die_reference(&p->unit, die, AT_ORIGIN),
				die_reference(&p->unit, die, AT_SPECIFICATION), parent, has_code };
	return p->nr_scopes - 1;
}

static bool list_scopes(struct pruner *p, const struct ranges *code)
{
	uint32_t parents[MAX_DEPTH] = { NO_SCOPE };
	struct cursor c = p->unit.children;
	struct die die;

	p->nr_scopes = 0;
	for (size_t depth = p->unit.root.has_children; depth && c.at < c.end;) {
		if (depth == MAX_DEPTH || p->nr_scopes == MAX_SCOPES ||
		    !die_read(&p->unit, &c, &die))
			return false;
		if (die.tag)
			parents[depth] = add_scope(p, &die, parents[depth - 1], code);
		depth += die.tag ? die.has_children : -1;
	}
	return true;
}

static int by_offset(const void *a, const void *b)
{
	return COMPARE(((const struct scope *)a)->offset, ((const struct scope *)b)->offset);
}

/* NULL unless it is in this unit. */
static struct scope *find_scope(const struct pruner *p, uint64_t reference)
{
	const struct scope key = { reference & ~IN_SHARED_FILE };

	if (!p->nr_scopes || !(reference & IN_SHARED_FILE) != (p->unit.file == &p->own))
		return NULL;
	return bsearch(&key, p->scopes, p->nr_scopes, sizeof(key), by_offset);
}

/* Keeps those with code and those in @named, and then all that they depend on. */
static void choose_scopes(struct pruner *p, const struct ranges *named)
{
	uint64_t file = p->unit.file == &p->own ? 0 : IN_SHARED_FILE;
	CLEANUP(free) struct scope **due = xcalloc(p->nr_scopes + 1, sizeof(*due));
	size_t count = 0;

	for (size_t i = 0; i < p->nr_scopes; i++) {
		struct scope *s = &p->scopes[i];

		s->kept = s->has_code ||
			  ranges_overlap(named, file | s->offset, (file | s->offset) + 1);
		if (s->kept)
			due[count++] = s;
	}
	while (count) {
		const struct scope *s = due[--count];
		struct scope *needs[] = { s->parent == NO_SCOPE ? NULL : &p->scopes[s->parent],
					  find_scope(p, s->origin),
					  find_scope(p, s->specification) };

		if (needs[0])
			needs[0]->has_children = true;
		for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
			if (needs[i] && !needs[i]->kept) {
				needs[i]->kept = true;
				due[count++] = needs[i];
			}
		}
	}
}

static void write_scopes(struct pruner *p)
{
	uint32_t open = NO_SCOPE;

	for (size_t i = 0; i < p->nr_scopes; i++) {
		const struct scope *s = &p->scopes[i];
		struct cursor c = cursor_at(p->unit.children.section, s->offset);
		struct die die;

		if (!s->kept)
			continue;
		for (; open != s->parent; open = p->scopes[open].parent)
			output_end_children(&p->out);
		if (output_size(&p->out) > MAX_SIZE || !die_read(&p->unit, &c, &die) || !die.tag) {
			p->out.damaged = true;
			break;
		}
		if (s->has_code)
			read_ranges(p, &die);
		output_die(&p->out, &p->unit, &die, s->has_code ? &p->ranges : NULL,
			   s->has_children);
		open = s->has_children ? i : open;
	}
	for (; open != NO_SCOPE; open = p->scopes[open].parent)
		output_end_children(&p->out);
}

static void copy_unit(struct pruner *p, const struct ranges *code, const struct ranges *named)
{
	p->too_large |= output_size(&p->out) > MAX_SIZE_WITH_INLINED;
	if (output_size(&p->out) > MAX_SIZE)
		return;
	p->out.damaged |= !list_scopes(p, code);
	choose_scopes(p, named);
	output_begin_unit(&p->out, &p->unit, code);
	write_scopes(p);
	output_end_unit(&p->out);
}

/* Each unit that had a copy of a template describes the first one's, which the linker kept. */
static void add_undescribed(struct pruner *p, const struct byte_range *range, struct ranges *code)
{
	const struct byte_range *end = p->wanted.items + p->wanted.count;

	for (const struct byte_range *w = ranges_from(&p->wanted, range->start);
	     w && w < end && w->start < range->end && --p->fuel > 0; w++) {
		uint64_t from = MAX(w->start, range->start), until = MIN(w->end, range->end);
		const struct byte_range *known = ranges_from(&p->described, from);

		ranges_add(code, known && known->start <= from ? known->end : from, until);
	}
}

static void copy_code(struct pruner *p)
{
	CLEANUP(ranges_clear) struct ranges code = { 0 };

	if (!die_has(&p->unit.root, AT_STMT_LIST))
		return;
	read_ranges(p, &p->unit.root);
	ranges_for_each(range, &p->ranges)
		add_undescribed(p, range, &code);
	if (!code.count)
		return;
	ranges_merge(&code, 0);
	copy_unit(p, &code, &(struct ranges){ 0 });
	ranges_add_all(&p->described, &code);
	ranges_merge(&p->described, 0);
	p->fuel -= (int64_t)p->described.count;
}

/* Lists the units of the file that @start is in, and copies the code of those in our own. */
static void walk_units(struct pruner *p, uint64_t start)
{
	const struct debug_file *file = start ? &p->shared : &p->own;

	for (uint64_t at = 0; at < file->sections[SECTION_INFO].size; at = p->unit.end) {
		bool sound = unit_open(&p->unit, start | at);

		p->out.damaged |= !sound || p->nr_units == MAX_UNITS;
		if (p->unit.end <= at + 4 || p->nr_units == MAX_UNITS)
			break;
		*APPEND(p->units, p->nr_units) = start | at;
		if (sound && !start)
			copy_code(p);
	}
}

/* Returns whether any were missing. */
static bool copy_names(struct pruner *p)
{
	CLEANUP(ranges_clear) struct ranges named = { 0 };

	output_unresolved(&p->out, &named);
	for (size_t i = 0; named.count && i < p->nr_units; i++) {
		uint64_t end = i + 1 < p->nr_units ? p->units[i + 1] : UINT64_MAX;

		if (ranges_overlap(&named, p->units[i], end) && unit_open(&p->unit, p->units[i]))
			copy_unit(p, &(struct ranges){ 0 }, &named);
	}
	return named.count;
}

static void add_link_addresses(struct image *image, const struct ranges *offsets,
			       struct ranges *addresses)
{
	uint64_t address;

	ranges_for_each(range, offsets) {
		if (image_link_address(image, range->start, &address))
			ranges_add(addresses, address, address + (range->end - range->start));
	}
	ranges_merge(addresses, 0);
}

static const char *problem(const struct pruner *p)
{
	if (p->too_large)
		return "those of the code that ran pass the limit of 96 MiB";
	if (p->out.damaged)
		return "its debug information is malformed, has changed, or needs a missing dwz file";
	return NULL;
}

const char *excerpt_dwarf(struct image *image, const struct ranges *code, struct buffer *file)
{
	CLEANUP(free) struct pruner *p = xcalloc(1, sizeof(*p));
	struct image *holder = image_own_debug(image);

	/* A debug file may hold only symbols. */
	if (!debug_file_open(&p->own, holder, &p->fuel)) {
		holder = image;
		if (!debug_file_open(&p->own, holder, &p->fuel))
			return NULL;
	}
	debug_file_open(&p->shared, image_shared_debug(holder), &p->fuel);
	p->unit = (struct unit){ &p->own, &p->shared };
	add_link_addresses(image, code, &p->wanted);
	walk_units(p, 0);
	walk_units(p, IN_SHARED_FILE);
	for (int round = 0; round < MAX_ROUNDS && copy_names(p); round++)
		continue;
	output_finish(&p->out, p->own.machine, file);

	debug_file_close(&p->own);
	debug_file_close(&p->shared);
	unit_clear(&p->unit);
	ranges_clear(&p->wanted);
	ranges_clear(&p->described);
	free(p->units);
	free(p->scopes);
	free(p->ranges.items);
	return problem(p);
}
