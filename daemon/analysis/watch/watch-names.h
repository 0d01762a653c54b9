/* SPDX-License-Identifier: MIT */
/* Which functions a watch's name stands for, and whether their calls are the ones that were meant. */
#ifndef CSMON_ANALYSIS_WATCH_WATCH_NAMES_H
#define CSMON_ANALYSIS_WATCH_WATCH_NAMES_H

#include "trace/quality.h"
#include "pipeline/functions.h"

struct watch_names;

/* @typed is a name as for struct name_query, perhaps followed by @FILE. */
struct watch_names *watch_names_new(const char *typed);
void watch_names_free(struct watch_names *names);

/* Calls @found, unless it is NULL, for each function of @image that may count.  False if none. */
bool watch_names_search(struct watch_names *names, struct image *image,
			void (*found)(void *context, struct image *image, struct symbol *symbol),
			void *context);

/* Whether it may be a Python function's, which has no symbol until it is first called. */
bool watch_names_may_be_python(const struct watch_names *names);
/* That, and a Python interpreter has been searched. */
bool watch_names_await_python(const struct watch_names *names);

/*
 * For the first call of a function that was found.  True if it matches only in part, so that it
 * counts only while watch_names_take_partial() says so.
 */
bool watch_names_note_call(struct watch_names *names, const struct function *function);
/* A function that has the whole name takes precedence over those whose names only end in it. */
bool watch_names_take_partial(const struct watch_names *names);
void watch_names_note_passed_over(struct watch_names *names, const struct function *function);
/* A call began at a .part, so calls that end before it are not seen. */
void watch_names_note_inlined(struct watch_names *names);

/* Looks for inlined copies in the files searched so far, unless they are larger than @max_size. */
void watch_names_check_inlining(struct watch_names *names, uint64_t max_size);
/* Has that look at @program too, though the name is in none of its symbols. */
void watch_names_add_program(struct watch_names *names, struct image *program);

/* For a name that was not found: that, or with @so_far only the nearest names.  To be freed. */
char *watch_names_why_unknown(const struct watch_names *names, bool so_far);
/* What the count holds besides the calls that were meant, or lacks.  @label is the watch's. */
void watch_names_warn(const struct watch_names *names, const char *label, struct quality *quality);

#endif
