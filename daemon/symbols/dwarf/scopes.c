// SPDX-License-Identifier: MIT
/* The functions of a unit, and the inlined copies in each. */
#include "symbols/dwarf/index.h"

#include <dwarf.h>

#define MAX_NESTING 512

/* A damaged DW_AT_sibling may lead back to a DIE that a walk has seen, again and again. */
static bool is_new(struct line_index *index, const Dwarf_Die *die)
{
	bool later = (uintptr_t)die->addr > index->walked;

	index->walked = MAX(index->walked, (uintptr_t)die->addr);
	return later;
}

static void add_body(struct line_index *index, struct unit *unit, Dwarf_Die *die)
{
	struct body *body;

	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return;
	body = xcalloc(1, sizeof(*body));
	body->die = *die;
	*APPEND(unit->all_bodies, unit->nr_bodies) = body;
	index_add_ranges(index, die, &unit->bodies, body);
}

/* Lambdas and the members of local classes are described inside the function around them. */
static bool may_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING */
static void find_bodies(struct line_index *index, struct unit *unit, Dwarf_Die *parent,
			unsigned int nesting)
{
	Dwarf_Die child;

	for (int end = dwarf_child(parent, &child); !end && is_new(index, &child);
	     end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram)
			add_body(index, unit, &child);
		if (may_hold_functions(tag) && nesting < MAX_NESTING)
			find_bodies(index, unit, &child, nesting + 1);
	}
}

static void load_bodies(struct line_index *index, struct unit *unit)
{
	Dwarf_Die *die = &unit->die, child;

	unit->has_bodies = true;
	if (dwarf_hasattr(die, DW_AT_dwo_name) || dwarf_hasattr(die, DW_AT_GNU_dwo_name))
		index_problem(index, "its inlined functions are in .dwo files, which are not read");
	else if (dwarf_haschildren(die) > 0 && dwarf_child(die, &child))
		index_problem(index, "the functions of a unit in it are missing or damaged");
	index->walked = 0;
	find_bodies(index, unit, die, 0);
	span_map_finish(&unit->bodies, FIRST_SPAN_WINS);
}

struct body *unit_body_at(struct line_index *index, struct unit *unit, uint64_t address,
			  uint64_t *until)
{
	if (!unit->has_bodies)
		load_bodies(index, unit);
	return span_map_find(&unit->bodies, address, until);
}

/* NULL if the copy has no code. */
static struct inlined *add_inlined(struct line_index *index, struct body *body, Dwarf_Die *die,
				   const struct inlined *caller)
{
	CLEANUP(free) struct inlined *inlined = xcalloc(1, sizeof(*inlined));
	size_t first = body->scopes.count;
	Dwarf_Addr entry;

	if (!index_add_ranges(index, die, &body->scopes, inlined))
		return NULL;
	inlined->function = index_function(index, die);
	inlined->caller = caller;
	inlined->call = index_place(index, die, DW_AT_call_file, DW_AT_call_line);
	if (dwarf_entrypc(die, &entry))
		entry = body->scopes.spans[first].start;
	if (!image_file_offset(index->image, entry, &inlined->entry))
		inlined->entry = UINT64_MAX;
	return index_own(index, TAKE(inlined));
}

/* NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING */
static void find_scopes(struct line_index *index, struct body *body, Dwarf_Die *parent,
			const struct inlined *caller, unsigned int depth, unsigned int nesting)
{
	Dwarf_Die child;

	if (depth == SOURCE_MAX_INLINED || nesting == MAX_NESTING)
		return;
	for (int end = dwarf_child(parent, &child); !end && is_new(index, &child);
	     end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine) {
			const struct inlined *inlined = add_inlined(index, body, &child, caller);

			find_scopes(index, body, &child, inlined ?: caller, depth + !!inlined,
				    nesting + 1);
		} else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
			   tag == DW_TAG_catch_block) {
			find_scopes(index, body, &child, caller, depth, nesting + 1);
		}
	}
}

const struct inlined *body_inlined_at(struct line_index *index, struct body *body, uint64_t address,
				      uint64_t *until)
{
	if (!body->has_scopes) {
		body->has_scopes = true;
		index->walked = 0;
		find_scopes(index, body, &body->die, NULL, 0, 0);
		span_map_finish(&body->scopes, LAST_SPAN_WINS);
	}
	return span_map_find(&body->scopes, address, until);
}
