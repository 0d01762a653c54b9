/* SPDX-License-Identifier: MIT */
/* Function names as text: their short forms, and what people may type for them. */
#ifndef CSMON_SYMBOLS_NAMES_NAME_H
#define CSMON_SYMBOLS_NAMES_NAME_H

#include "util/util.h"

/* What a compiler's suffix says about a symbol.  Of several suffixes, the greatest counts. */
enum name_suffix {
	SUFFIX_NONE,
	SUFFIX_RENAMED, /* .lto_priv, .llvm: only the name has changed */
	SUFFIX_CLONE, /* .constprop, .isra: a copy, which some callers call instead */
	SUFFIX_PART, /* .part: all but the first tests, which callers may have inlined */
	SUFFIX_COLD, /* .cold: unlikely paths, which no other function calls */
};

/* How long @linkage_name is without those suffixes.  @suffix may be NULL. */
size_t name_stem(const char *linkage_name, enum name_suffix *suffix);

/* These three return printable text, for the caller to free. */
/* Demangled, if it is mangled. */
char *name_full(const char *linkage_name);
/* "robot::pid_step<>": no return type, parameters, template arguments or compiler's suffix. */
char *name_short(const char *linkage_name);
/* The same for a C++ or Rust name that is not mangled, such as one from DWARF. */
char *name_shorten(const char *name);

/* Takes the FILE off a typed NAME@FILE, and returns it; NULL if there is none, or it is Python's. */
char *name_cut_object(char *typed);

enum name_match {
	MATCH_NONE,
	MATCH_OBSOLETE, /* only in a version that is kept for old programs */
	MATCH_PARTIAL, /* but for its outer namespaces or classes */
	MATCH_EXACT,
};

/*
 * A name as someone typed it.  It may leave out outer scopes, unless it begins with "::", and
 * template arguments, parameters and suffixes.  Those that it has must agree, but for blanks.
 * python/python.h has the forms for a Python function.
 */
struct name_query;

struct name_query *name_query_new(const char *typed);
void name_query_free(struct name_query *query);
DEFINE_CLEANUP(struct name_query *, name_query_free)

const char *name_query_text(const struct name_query *query);
/* @name is mangled or not.  Never MATCH_OBSOLETE. */
enum name_match name_query_match(const struct name_query *query, const char *name);

#endif
