/* SPDX-License-Identifier: MIT */
/*
 * What symbols/lines.c keeps of an image's DWARF.  Addresses here are link addresses, and callers
 * hold the index's lock, since libdw caches as it reads.
 */
#ifndef CSMON_SYMBOLS_DWARF_INDEX_H
#define CSMON_SYMBOLS_DWARF_INDEX_H

#include <elfutils/libdw.h>
#include <pthread.h>

#include "symbols/dwarf/line-program.h"
#include "symbols/lines.h"

#define MAX_DWARF_SECTION (2 * GIB) /* uncompressed */
#define MAX_DWARF_RANGES \
	16000000 /* of all units; of one unit's lines or functions; in one function */

struct dwarf_file {
	Elf *elf;
	Dwarf *dwarf;
	Elf_Data *lines; /* .debug_line, as libdw has it; may be NULL */
};

/* A function's own code, with all that is inlined into it. */
struct body {
	Dwarf_Die die;
	bool has_scopes;
	struct span_map scopes; /* to the innermost struct inlined */
};

struct unit {
	Dwarf_Die die;
	bool has_rows, has_bodies;
	struct line_program program;
	struct line_table lines;
	Dwarf_Files *files;
	struct span_map bodies;
	struct body **all_bodies;
	size_t nr_bodies;
};

struct line_index {
	pthread_mutex_t lock;
	struct image *image; /* whose index it is */
	bool opened;
	struct dwarf_file own, shared; /* the latter is dwz's */
	uint64_t code_start; /* the linker moves what it discards below this */
	const char *problem;

	struct unit *units;
	size_t nr_units;
	struct span_map unit_map;
	struct file_name *files, *file_aliases, *latest_alias;
	struct known_function *functions;
	uintptr_t walked; /* the latest DIE of a walk */
	void **owned; /* freed with the index */
	size_t nr_owned;
};

/* Takes @memory, from malloc(), and returns it. */
static inline void *index_own(struct line_index *index, void *memory)
{
	return *APPEND(index->owned, index->nr_owned) = memory;
}

/* Only the first is kept. */
static inline void index_problem(struct line_index *index, const char *problem)
{
	if (!index->problem)
		index->problem = problem;
}

/* open.c */
/* Opens ->own and ->shared; ->own.dwarf stays NULL if there is no debug information. */
void index_open(struct line_index *index);
void index_close(struct line_index *index);

/* units.c */
/* Adds the ranges of @die's code to @map, and says whether it has any. */
bool index_add_ranges(const struct line_index *index, Dwarf_Die *die, struct span_map *map,
		      void *value);
void index_load_units(struct line_index *index);
void index_free_units(struct line_index *index);
/* This and the next two lower *@until as span_map_find() does. */
struct source_line unit_line_at(struct line_index *index, struct unit *unit, uint64_t address,
				uint64_t *until);

/* scopes.c */
struct body *unit_body_at(struct line_index *index, struct unit *unit, uint64_t address,
			  uint64_t *until);
const struct inlined *body_inlined_at(struct line_index *index, struct body *body, uint64_t address,
				      uint64_t *until);

/* names.c */
/* The path of libdw's file @name, which the unit @die gave. */
const char *index_file(struct line_index *index, Dwarf_Die *unit, const char *name);
/* Where two attributes of @die, or of what it is a copy of, say; such as DW_AT_call_file. */
struct source_line index_place(struct line_index *index, Dwarf_Die *die, unsigned int file_name,
			       unsigned int line_name);
/* The function of which @die is a copy. */
const struct source_function *index_function(struct line_index *index, Dwarf_Die *die);
void index_free_names(struct line_index *index);

#endif
