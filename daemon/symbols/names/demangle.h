/* SPDX-License-Identifier: MIT */
#ifndef CSMON_SYMBOLS_NAMES_DEMANGLE_H
#define CSMON_SYMBOLS_NAMES_DEMANGLE_H

#include <stdbool.h>

static inline bool is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* A C++ or Rust @name as its author wrote it, for the caller to free; NULL for any other. */
char *demangle(const char *name, bool with_parameters);

#endif
