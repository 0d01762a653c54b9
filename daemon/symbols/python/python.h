/* SPDX-License-Identifier: MIT */
/*
 * CPython's perf trampolines.  Each Python function is called through a few instructions of its
 * own, which a perf map or a jitdump names "py::QUALIFIED_NAME:FILE".
 */
#ifndef CSMON_SYMBOLS_PYTHON_PYTHON_H
#define CSMON_SYMBOLS_PYTHON_PYTHON_H

#include <string.h>

#include "symbols/symbols.h"

#define PYTHON_PREFIX "py::"
/* Stands for the interpreter's code where it serves no Python function, or none that is known. */
#define SYMBOL_INTERPRETER "[interpreter]"

static inline bool name_is_python(const char *name)
{
	return !strncmp(name, PYTHON_PREFIX, strlen(PYTHON_PREFIX));
}

/* Accepts NULL. */
static inline bool symbol_is_python(const struct symbol *symbol)
{
	return symbol && symbol->linkage_name && name_is_python(symbol->linkage_name);
}

/* These three take a trampoline's @name. */
/* Such as "Robot.step", for the caller to free. */
char *python_qualified_name(const char *name);
/* A pointer into @name. */
const char *python_file(const char *name);
/*
 * @typed may leave out classes and enclosing functions, and may begin with the module.  It may end
 * in ":FILE" or "@FILE", where that is the end of the path.
 */
enum name_match python_name_match(const char *typed, const char *name);

/* Whether a Python function could match @typed. */
bool python_may_match(const char *typed);

/* The source file of a Python function; for any other @symbol, or none, the image's name. */
const char *symbol_object(struct image *image, struct symbol *symbol);

bool image_has_trampolines(struct image *image);
/* Whether it is the module greenlet, on which gevent and eventlet are built. */
bool image_switches_stacks(struct image *image);
/* Whether it is python3 or libpython, and not a program that embeds one.  This reads its symbols. */
bool image_is_interpreter(struct image *image);

#endif
