// SPDX-License-Identifier: MIT
/* A file of its own, because libiberty's header declares allocators with the names of ours. */
#include "symbols/names/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

/*
 * Older releases of libiberty lack this function, and there a legacy Rust name reads as C++.  A
 * weak reference pulls no object out of an archive, so refer to rust_demangle() too, which every
 * release has in the same object.
 */
int rust_demangle_callback(const char *name, int options, demangle_callbackref append,
			   void *context) __attribute__((weak));
static __typeof__(rust_demangle) *const neighbour __attribute__((used)) = rust_demangle;

/* Back-references let a short crafted name stand for gigabytes, so the output is cut off. */
#define MAX_FULL_NAME 4096
#define MAX_BARE_NAME 65536 /* for a caller that goes on to drop the template arguments */
/* libiberty's own limit is a quarter of this, which expression templates pass. */
#define MAX_MANGLED_NAME 4096
#ifndef DMGL_NO_RECURSE_LIMIT
#define DMGL_NO_RECURSE_LIMIT 0
#endif

struct output {
	char text[MAX_BARE_NAME];
	size_t len, limit;
	jmp_buf full;
};

static void append(const char *piece, size_t len, void *context)
{
	struct output *out = context;

	if (len >= out->limit - out->len)
		longjmp(out->full, 1);
	memcpy(out->text + out->len, piece, len);
	out->len += len;
}

static bool run(const char *name, int options, struct output *out)
{
	/* A legacy Rust name is also a valid C++ one, so Rust goes first. */
	if (rust_demangle_callback && rust_demangle_callback(name, options, append, out))
		return true;
	out->len = 0;
	return strlen(name) <= MAX_MANGLED_NAME &&
	       cplus_demangle_v3_callback(name, options | DMGL_NO_RECURSE_LIMIT, append, out);
}

char *demangle(const char *name, bool with_parameters)
{
	static __thread struct output out;

	if (!is_mangled(name))
		return NULL;
	out.len = 0;
	out.limit = with_parameters ? MAX_FULL_NAME : MAX_BARE_NAME;
	if (setjmp(out.full))
		return NULL;
	if (!run(name, DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0), &out))
		return NULL;
	return strndup(out.text, out.len);
}
