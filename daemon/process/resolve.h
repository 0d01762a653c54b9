/* SPDX-License-Identifier: MIT */
/* Turns the names of files and functions into addresses in a running process. */
#ifndef CSMON_PROCESS_RESOLVE_H
#define CSMON_PROCESS_RESOLVE_H

#include "process/process.h"

#define MAX_CODE_RANGES 8

/* Code to filter by, both as the traced process sees it and as an offset in a file. */
struct code_range {
	uint64_t start, end; /* @end is the first address outside; both 0 if unused */
	const char *path; /* NULL if it lies in no file */
	uint64_t offset;
};

/* Where a name is looked for. */
struct scope {
	const struct process *process; /* may be NULL */
	const struct process *kernel; /* NULL unless it is traced */
	const char *object; /* only in this file, given by path or base name; or "" */
};

/*
 * These fail with -ENOENT for an unknown name and -ENOTUNIQ for an ambiguous one, and list the
 * candidates.  A range's path lasts as long as the mapping.
 */
/* Adds each piece of the scope's object to @ranges, which has room for MAX_CODE_RANGES. */
int resolve_object(const struct scope *scope, struct code_range *ranges, size_t *count);
/*
 * @name is FUNCTION, 0xADDRESS or 0xSTART-0xEND, perhaps followed by @FILE.  An address is one that
 * objdump shows for the program or FILE; failing that, one in the running process.  This adds all
 * of a function: its pieces, its overloads and template instances, or the choices of an IFUNC.
 */
int resolve_function(const struct scope *scope, const char *name, struct code_range *ranges,
		     size_t *count);
/* The same for the one piece with which a function begins. */
int resolve_code(const struct scope *scope, const char *name, struct code_range *range);

/* Whether @object names it, by path or base name.  "libc.so" and "libc" stand for libc.so.6. */
bool image_is_object(const struct image *image, const char *object);
/* The first file that @process maps; NULL if there is none, or no process. */
struct image *process_program(const struct process *process);

/* Appends @range unless it is there already. */
int code_ranges_add(struct code_range *ranges, size_t *count, const struct code_range *range);

#endif
