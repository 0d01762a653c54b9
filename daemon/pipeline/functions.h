/* SPDX-License-Identifier: MIT */
/* One object for each function that a trace has been in, so that call stacks compare pointers. */
#ifndef CSMON_PIPELINE_FUNCTIONS_H
#define CSMON_PIPELINE_FUNCTIONS_H

#include "symbols/python/python.h"

/* How many analyses can share one set of call stacks. */
#define STACK_SLOTS 4

/* Functions whose effect on the stack is not that of a call and a return. */
enum function_role {
	ROLE_PLAIN,
	ROLE_SETJMP, /* may return again, from any depth */
	ROLE_UNWIND, /* leaves frames for good */
	ROLE_RESUME, /* the same, as it carries an exception on, out of its caller */
	ROLE_SWITCH, /* goes on in another coroutine */
};

/* With all its pieces. */
struct function {
	struct image *image; /* NULL for code in no known mapping */
	struct symbol *symbol; /* NULL for all of the image that lies in no function */
	enum function_role role;
	bool stub; /* it has no symbol, or a PLT stub's: what it jumps to takes its place */
	bool binder; /* it is the stub that has the dynamic linker bind another on its first use */
	bool split; /* it has several pieces, or is only a part */
	bool python; /* it is a trampoline */
	bool interpreter; /* it stands for all of a Python interpreter's code, and has no symbol */
	uint64_t entry; /* the offset of its first instruction, or UINT64_MAX */
	uint64_t program_start; /* the offset of its image's entry point, or UINT64_MAX */
	uint32_t marks[STACK_SLOTS]; /* one for each analysis; they start as 0 */

	/* private */
	struct image_functions *owner;
	const struct function *folded; /* NULL until it is needed */
};

/* A function, and offsets around the one asked for that are also in it. */
struct function_span {
	struct image *image;
	uint64_t start, end;
	struct function *function;
	uint64_t entry; /* the offset at which a call enters this piece of it, or UINT64_MAX */
};

#define CACHED_SPANS 16384

/* All private. */
struct functions {
	struct image_functions *images;
	void (*on_image)(void *context, struct functions *functions, struct image *image);
	void *context;
	struct function_span cache[CACHED_SPANS];
};

/* Called for each image before its first function is used. */
typedef void (*image_handler)(void *context, struct functions *functions, struct image *image);

/* @on_image may be NULL. */
struct functions *functions_new(image_handler on_image, void *context);
void functions_free(struct functions *functions);

/* The table takes its own reference to @image.  @symbol is any piece.  Both may be NULL. */
struct function *functions_get(struct functions *functions, struct image *image,
			       struct symbol *symbol);
/* For functions_at(). */
void functions_find_span(struct functions *functions, struct image *image, uint64_t offset,
			 struct function_span *span);

/* Valid until the next call. */
static inline const struct function_span *functions_at(struct functions *functions,
						       struct image *image, uint64_t offset)
{
	struct function_span *span =
		&functions->cache[((offset >> 2) ^ ((uintptr_t)image >> 4)) % CACHED_SPANS];

	if (unlikely(span->image != image || offset < span->start || offset >= span->end))
		functions_find_span(functions, image, offset, span);
	return span;
}

/* An analysis may change its own mark at any time, unless it asks for marked functions only. */
static inline uint32_t *function_mark(const struct function *function, unsigned int slot)
{
	return (uint32_t *)&function->marks[slot];
}

/* For function_folded(). */
const struct function *function_find_folded(const struct function *function);

/* What stands for @function in a thread that runs Python: its interpreter, or else itself. */
static inline const struct function *function_folded(const struct function *function)
{
	return function->folded ?: function_find_folded(function);
}

/* It keeps its own frames, even if it is part of the interpreter. */
static inline void function_unfold(struct function *function)
{
	function->folded = function;
}

/* Whether an analysis has marked it, or it has a role. */
bool function_is_marked(const struct function *function);

/* Frees the functions of retired images, but for those given to function_keep() since last time. */
void functions_sweep(struct functions *functions);
void function_keep(const struct function *function);

/* Printable. */
static inline const char *function_name(const struct function *function)
{
	return function->interpreter ? SYMBOL_INTERPRETER :
				       symbol_name(function->image, function->symbol);
}

static inline const char *function_short_name(const struct function *function)
{
	return function->interpreter ? SYMBOL_INTERPRETER :
				       symbol_short_name(function->image, function->symbol);
}

/* The same two, but "[libc.so.6]" for code that has no name.  The caller frees it. */
char *function_label(const struct function *function);
char *function_short_label(const struct function *function);

#endif
