// SPDX-License-Identifier: MIT
#include "pipeline/functions.h"

#include <string.h>
#include <uthash.h>

struct image_functions {
	struct image *image;
	struct symbol *symbols;
	/* One for each symbol, made on first use, then one for the rest of the image. */
	struct function **functions;
	size_t nr_symbols;
	uint64_t program_start;
	struct function
		whole; /* its ->owner is NULL until it is known whether it is an interpreter */
	bool kept;
	UT_hash_handle hh;
};

struct functions *functions_new(image_handler on_image, void *context)
{
	struct functions *functions = xcalloc(1, sizeof(*functions));

	functions->on_image = on_image;
	functions->context = context;
	return functions;
}

static void drop_image(struct functions *functions, struct image_functions *entry)
{
	HASH_DEL(functions->images, entry); /* NOLINT(clang-analyzer-unix.Malloc) */
	for (size_t i = 0; i <= entry->nr_symbols; i++)
		free(entry->functions[i]);
	free(entry->functions);
	if (entry->image)
		image_put(entry->image);
	free(entry);
}

void functions_free(struct functions *functions)
{
	struct image_functions *entry, *next;

	HASH_ITER(hh, functions->images, entry, next)
		drop_image(functions, entry);
	free(functions);
}

static struct image_functions *find_image(struct functions *functions, struct image *image)
{
	struct image_functions *entry;

	HASH_FIND_PTR(functions->images, &image, entry);
	if (entry)
		return entry;
	entry = xcalloc(1, sizeof(*entry));
	if (image) {
		entry->image = image_get(image);
		entry->symbols = image_symbols(image, &entry->nr_symbols);
	}
	entry->program_start = image ? image_entry_offset(image) : UINT64_MAX;
	entry->functions = xcalloc(entry->nr_symbols + 1, sizeof(*entry->functions));
	HASH_ADD_PTR(functions->images, image, entry);
	if (image && functions->on_image)
		functions->on_image(functions->context, functions, image);
	return entry;
}

static enum function_role role_of(const struct symbol *symbol)
{
	static const struct {
		const char *name; /* without leading underscores */
		enum function_role role;
	} roles[] = {
		{ "setjmp", ROLE_SETJMP },
		{ "sigsetjmp", ROLE_SETJMP },
		{ "getcontext", ROLE_SETJMP },
		{ "longjmp", ROLE_UNWIND },
		{ "siglongjmp", ROLE_UNWIND },
		{ "longjmp_chk", ROLE_UNWIND },
		{ "setcontext", ROLE_UNWIND },
		{ "Unwind_RaiseException", ROLE_UNWIND },
		{ "Unwind_ForcedUnwind", ROLE_UNWIND },
		{ "Unwind_Resume", ROLE_RESUME },
		{ "swapcontext", ROLE_SWITCH },
	};
	const char *name = symbol && symbol->linkage_name ? symbol->linkage_name : "";
	size_t len;

	name += strspn(name, "_");
	len = name_stem(name, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		if (*name == *roles[i].name && !strncmp(name, roles[i].name, len) &&
		    !roles[i].name[len])
			return roles[i].role;
	}
	return ROLE_PLAIN;
}

struct function *functions_get(struct functions *functions, struct image *image,
			       struct symbol *symbol)
{
	struct image_functions *entry = find_image(functions, image);
	struct function **slot;

	symbol = symbol_function(symbol);
	slot = &entry->functions[symbol ? (size_t)(symbol - entry->symbols) : entry->nr_symbols];
	if (!*slot) {
		*slot = xcalloc(1, sizeof(**slot));
		**slot = (struct function){
			image,
			symbol,
			role_of(symbol),
			!symbol || symbol->kind == SYMBOL_STUB,
			symbol && symbol->kind == SYMBOL_STUB && symbol->linkage_name &&
				!strcmp(symbol->linkage_name, LAZY_BINDER "@plt"),
			symbol && (symbol_is_split(symbol) || symbol->suffix == SUFFIX_PART),
			symbol_is_python(symbol),
			.entry = symbol ? symbol->start : UINT64_MAX,
			.program_start = entry->program_start,
			.owner = entry
		};
	}
	return *slot;
}

void functions_find_span(struct functions *functions, struct image *image, uint64_t offset,
			 struct function_span *span)
{
	struct symbol *symbol = image ? image_symbol_from(image, offset) : NULL;

	if (symbol && symbol->start <= offset)
		*span = (struct function_span){ image, symbol->start, symbol->end,
						functions_get(functions, image, symbol),
						symbol_is_entry(symbol) ? symbol->start :
									  UINT64_MAX };
	else
		*span = (struct function_span){ image, offset, symbol ? symbol->start : UINT64_MAX,
						functions_get(functions, image, NULL), UINT64_MAX };
}

const struct function *function_find_folded(const struct function *function)
{
	struct image_functions *entry = function->owner;
	/* Stacks know these two by their roles. */
	bool kept = function->binder ||
		    (function->symbol && function->entry == entry->program_start);

	if (!entry->whole.owner)
		entry->whole = (struct function){
			.image = entry->image,
			.interpreter = entry->image && image_is_interpreter(entry->image),
			.entry = UINT64_MAX,
			.program_start = entry->program_start,
			.owner = entry,
		};
	((struct function *)function)->folded = entry->whole.interpreter && !kept ? &entry->whole :
										    function;
	return function->folded;
}

bool function_is_marked(const struct function *function)
{
	uint32_t any = function->role;

	for (size_t i = 0; i < STACK_SLOTS; i++)
		any |= function->marks[i];
	return any;
}

void function_keep(const struct function *function)
{
	if (function)
		function->owner->kept = true;
}

void functions_sweep(struct functions *functions)
{
	unsigned int before = HASH_COUNT(functions->images);
	struct image_functions *entry, *next;

	HASH_ITER(hh, functions->images, entry, next) {
		if (!entry->kept && entry->image && image_retired(entry->image))
			drop_image(functions, entry);
		else
			entry->kept = false;
	}
	if (HASH_COUNT(functions->images) != before) /* NOLINT(clang-analyzer-unix.Malloc) */
		memset(functions->cache, 0, sizeof(functions->cache));
}

char *function_label(const struct function *function)
{
	const char *file;

	if (function->symbol || !function->image || function->interpreter)
		return xstrdup(function_name(function));
	file = basename(image_name(function->image));
	return *file == '[' ? xstrdup(file) : xasprintf("[%s]", file);
}

char *function_short_label(const struct function *function)
{
	return function->symbol ? xstrdup(function_short_name(function)) : function_label(function);
}
