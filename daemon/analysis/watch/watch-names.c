// SPDX-License-Identifier: MIT
#include "analysis/watch/watch-names.h"

#include <string.h>

#include "util/text.h"
#include "symbols/debug.h"
#include "symbols/find.h"
#include "symbols/lines.h"
#include "symbols/names/nearest.h"
#include "symbols/python/python.h"
#include "process/resolve.h"

#define MAX_LISTED 6
#define MAX_UNCHECKED 16

/* Different short names, for a message. */
struct name_list {
	char *names[MAX_LISTED];
	size_t count;
	bool more;
};

struct watch_names {
	char *name, *object; /* as typed; the second may be "" */
	struct name_query *query;
	bool has_exact;
	struct nearest nearest;
	bool may_be_python;
	bool saw_interpreter, saw_trampoline;

	struct name_list partial; /* found */
	struct name_list passed_over; /* called, and not counted */
	bool counted_partial;
	struct name_list inlined_in;
	char *too_large; /* the first file whose inlined copies were not looked for */
	bool head_inlined;
	char *why_shared;
	/* It is an IFUNC whose choices are not all in its file.  This finds one in the vDSO. */
	struct name_query *vdso_query;
	bool in_vdso;

	struct image *unchecked[MAX_UNCHECKED]; /* for inlined copies */
	size_t nr_unchecked;
	uint64_t checked
		[MAX_UNCHECKED]; /* one more than an image's ID; those that collide take turns */
};

static void list_add(struct name_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (!strcmp(list->names[i], name))
			return;
	}
	if (list->count == MAX_LISTED)
		list->more = true;
	else
		list->names[list->count++] = xstrdup(name);
}

static void list_clear(struct name_list *list)
{
	while (list->count)
		free(list->names[--list->count]);
}

static char *list_text(const struct name_list *list)
{
	char *text = xstrdup("");

	for (size_t i = 0; i < list->count; i++) {
		CLEANUP(free) char *before = text;

		text = xasprintf("%s%s%.200s%s", before, i ? ", " : "", list->names[i],
				 i + 1 == list->count && list->more ? " and others" : "");
	}
	return text;
}

struct watch_names *watch_names_new(const char *typed)
{
	struct watch_names *names = xcalloc(1, sizeof(*names));

	names->name = xstrdup(typed);
	names->object = xstrdup(name_cut_object(names->name) ?: "");
	names->query = name_query_new(names->name);
	names->may_be_python = !*names->object && python_may_match(names->name);
	return names;
}

void watch_names_free(struct watch_names *names)
{
	if (!names)
		return;
	while (names->nr_unchecked)
		image_put(names->unchecked[--names->nr_unchecked]);
	list_clear(&names->partial);
	list_clear(&names->passed_over);
	list_clear(&names->inlined_in);
	name_query_free(names->query);
	name_query_free(names->vdso_query);
	free(names->why_shared);
	free(names->too_large);
	free(names->name);
	free(names->object);
	free(names);
}

void watch_names_add_program(struct watch_names *names, struct image *program)
{
	uint64_t id = image_id(program) + 1, *checked = &names->checked[id % MAX_UNCHECKED];

	if (*checked == id || names->nr_unchecked == MAX_UNCHECKED)
		return;
	*checked = id;
	names->unchecked[names->nr_unchecked++] = image_get(program);
}

struct search {
	struct watch_names *names;
	void (*found)(void *context, struct image *image, struct symbol *symbol);
	void *context;
	bool any;
};

static void take_match(void *context, const struct symbol_match *match)
{
	struct search *search = context;
	struct watch_names *names = search->names;

	/* Or a watch of step() would follow every process that has the C library. */
	search->any |= match->how != MATCH_OBSOLETE;
	names->has_exact |= match->how == MATCH_EXACT;
	if (match->unresolved) {
		CLEANUP(free) char *kernel_name = xasprintf("__kernel_%s", names->name);

		names->vdso_query = names->vdso_query ?: name_query_new(kernel_name);
		return;
	}
	if (match->how == MATCH_PARTIAL)
		list_add(&names->partial,
			 symbol_short_name(match->image, symbol_function(match->symbol)));
	if (search->found)
		search->found(search->context, match->image, match->symbol);
}

static bool is_vdso(const struct image *image)
{
	return !strcmp(image_name(image), "[vdso]");
}

static void look_for_python(struct watch_names *names, struct image *image)
{
	names->saw_trampoline = names->saw_trampoline || image_has_trampolines(image);
	names->saw_interpreter = names->saw_interpreter || image_is_interpreter(image);
}

bool watch_names_may_be_python(const struct watch_names *names)
{
	return names->may_be_python;
}

bool watch_names_await_python(const struct watch_names *names)
{
	return names->saw_interpreter || names->saw_trampoline;
}

bool watch_names_search(struct watch_names *names, struct image *image,
			void (*found)(void *context, struct image *image, struct symbol *symbol),
			void *context)
{
	struct search search = { names, found, context };

	if (names->vdso_query && is_vdso(image)) {
		image_match_functions(image, names->vdso_query, take_match, &search);
		names->in_vdso |= search.any;
		return search.any;
	}
	if (*names->object && !image_is_object(image, names->object))
		return false;
	if (names->may_be_python)
		look_for_python(names, image);
	image_match_functions(image, names->query, take_match, &search);
	if (search.any)
		watch_names_add_program(names, image);
	else if (!names->has_exact && !names->partial.count)
		nearest_add_image(&names->nearest, names->name, image);
	return search.any;
}

bool watch_names_take_partial(const struct watch_names *names)
{
	return !names->has_exact;
}

bool watch_names_note_call(struct watch_names *names, const struct function *function)
{
	struct symbol_match match = function_match(function->image, names->query, function->symbol);
	bool partial = match.how == MATCH_PARTIAL;

	if (partial && names->has_exact)
		return true;
	names->counted_partial |= partial;
	if (match.how && !names->why_shared)
		names->why_shared = match_why_shared(&match);
	return partial;
}

void watch_names_note_passed_over(struct watch_names *names, const struct function *function)
{
	list_add(&names->passed_over, function_short_name(function));
}

void watch_names_note_inlined(struct watch_names *names)
{
	names->head_inlined = true;
}

static bool would_count(const struct watch_names *names, enum name_match how)
{
	return how && (how != MATCH_PARTIAL || !names->has_exact);
}

struct inlining {
	struct watch_names *names;
	struct image *image;
};

static void take_inlined(void *context, const struct inlined *inlined, uint64_t offset)
{
	const struct inlining *in = context;
	struct watch_names *names = in->names;
	struct symbol *holder;

	for (; inlined && !names->inlined_in.more; inlined = inlined->caller) {
		const struct source_function *source = inlined->function;

		if (!would_count(names, name_query_match(names->query,
							 source->linkage_name ?: source->name)))
			continue;
		/* A part that the compiler has put back, or recursion that it has unrolled. */
		holder = symbol_function(image_symbol_at(in->image, offset));
		if (holder &&
		    !would_count(names, function_match(in->image, names->query, holder).how))
			list_add(&names->inlined_in, symbol_short_name(in->image, holder));
		return;
	}
}

void watch_names_check_inlining(struct watch_names *names, uint64_t max_size)
{
	while (names->nr_unchecked) {
		CLEANUP(image_put) struct image *image = names->unchecked[--names->nr_unchecked];
		struct image *holder = image_own_debug(image) ?: image;

		if (image_size(holder) <= max_size)
			image_each_inlined(image, take_inlined, &(struct inlining){ names, image });
		else if (!names->too_large && image_holds_dwarf(holder))
			names->too_large = xstrdup(basename(image_name(image)));
	}
}

static const char *python_advice(const struct watch_names *names)
{
	if (names->saw_trampoline)
		return "; a Python function is known once it has been called";
	if (names->saw_interpreter)
		return "; a Python function needs Python 3.12 or later, started with "
		       "PYTHONPERFSUPPORT=1";
	return "";
}

char *watch_names_why_unknown(const struct watch_names *names, bool so_far)
{
	CLEANUP(free) char *nearest = nearest_text(&names->nearest);
	CLEANUP(free) char *holders = list_text(&names->inlined_in);
	CLEANUP(free) char *name = text_printable(names->name);
	CLEANUP(free) char *object = text_printable(names->object);

	if (so_far)
		return xasprintf("%s%s", python_advice(names), nearest);
	if (*holders)
		return xasprintf("%s is only inlined, so it has no calls; watch a function that "
				 "holds it: %s",
				 name, holders);
	return xasprintf("no function%s%s is named %s%s%s", *object ? " of " : "", object, name,
			 python_advice(names), nearest);
}

void watch_names_warn(const struct watch_names *names, const char *label, struct quality *quality)
{
	CLEANUP(free) char *partial = list_text(&names->partial);
	CLEANUP(free) char *passed_over = list_text(&names->passed_over);
	CLEANUP(free) char *holders = list_text(&names->inlined_in);

	if (!names->has_exact && names->partial.count > 1)
		quality_warn(quality,
			     "watch %s counts several functions together: %s; write more of the "
			     "name to choose one",
			     label, partial);
	if (names->has_exact && names->counted_partial)
		quality_incomplete(quality,
				   "watch %s counted %s until a function with just that name was "
				   "loaded; write more of the name, or ::%s, to choose one",
				   label, partial, names->name);
	if (*passed_over)
		quality_warn(quality,
			     "watch %s counts only the function with just that name, and not %s; "
			     "write more of the name for that",
			     label, passed_over);
	if (*holders || names->head_inlined)
		quality_incomplete(quality,
				   "watch %s misses calls: the function is also inlined, wholly or "
				   "in part, in %s",
				   label, *holders ? holders : "its callers");
	else if (names->too_large)
		quality_warn(
			quality,
			"watch %s would miss inlined calls, and the debug information of %s is "
			"too large to search for them here; `csmonctl report --inlined` lists "
			"those that ran",
			label, names->too_large);
	if (names->why_shared)
		quality_incomplete(quality, "watch %s counts too many calls: %s", label,
				   names->why_shared);
	if (names->vdso_query && !names->in_vdso)
		quality_incomplete(
			quality,
			"watch %s may miss calls: it is an IFUNC, and not all that it can "
			"choose is known; watch the function that `csmonctl report` shows",
			label);
}
