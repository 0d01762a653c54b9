// SPDX-License-Identifier: MIT
/* Nodes as call paths and source lines. */
#include <endian.h>
#include <string.h>

#include "symbols/lines.h"
#include "symbols/names/name.h"
#include "decode/etm4/a64.h"
#include "analysis/explain/internal.h"

/* How far before an SVC the system call's number is looked for. */
#define MAX_SETUP_INSTRUCTIONS 32

enum origin { ORIGIN_PROGRAM, ORIGIN_TEMPLATE, ORIGIN_LIBRARY };

static bool starts_with_any(const char *text, const char *const *starts)
{
	for (; *starts; starts++) {
		if (!strncmp(text, *starts, strlen(*starts)))
			return true;
	}
	return false;
}

/* Whether it is from the headers of C's, C++'s or Rust's standard library. */
static bool is_standard(const char *name)
{
	return starts_with_any(name, (const char *const[]){ "std::", "core::", "__", NULL });
}

bool place_is_in_library(const struct tree *tree, uint32_t node)
{
	static const char *const runtimes[] = {
		"libc.so",   "libc-2", "libpthread", "librt.so", "librt-2",
		"libm.so",   "libm-2", "ld-linux",   "ld-2",	 "ld-musl",
		"libstdc++", "libc++", "libgcc_s",   "[vdso]",	 NULL,
	};
	const struct function *function = tree->nodes[node].function;

	return function && function->image &&
	       (function->interpreter ||
		starts_with_any(basename(image_name(function->image)), runtimes));
}

static void add_frame(struct path *path, char *function, struct source_line at)
{
	*APPEND(path->frames, path->count) =
		(struct place){ function, at.file ? xstrdup(at.file) : NULL, at.line };
}

/* Adds the frame of @node, and those that are inlined into it at @address, unless that is 0. */
static void add_frames(const struct explainer *explainer, struct path *path, uint32_t index,
		       uint64_t address)
{
	const struct tree *tree = &explainer->tracker.tree;
	const struct node *node = &tree->nodes[index];
	struct source_frame frames[SOURCE_MAX_FRAMES] = { { 0 } };
	struct image *image = node->function->image;
	size_t count = 1;

	if (address && node->function->symbol && !node->kernel &&
	    !place_is_in_library(tree, index)) {
		struct symbol *symbol = image_symbol_at(image, address - node->base);

		if (symbol && symbol_function(symbol) == node->function->symbol)
			count = image_source_frames(image, address - node->base, frames,
						    ARRAY_SIZE(frames));
	}
	add_frame(path, function_short_label(node->function), frames[--count].at);
	while (count--) {
		CLEANUP(free) char *name = name_shorten(frames[count].name);

		if (!is_standard(name))
			add_frame(path, TAKE(name), frames[count].at);
	}
}

static void place_clear(struct place *place)
{
	free(place->function);
	free(place->file);
}

static void path_cut(struct path *path, size_t count)
{
	while (path->count > count)
		place_clear(&path->frames[--path->count]);
}

const struct place *path_last_line(const struct path *path)
{
	for (size_t i = path->count; i--;) {
		if (path->frames[i].file && path->frames[i].line &&
		    !is_standard(path->frames[i].function))
			return &path->frames[i];
	}
	return NULL;
}

struct place place_of(const struct explainer *explainer, uint32_t node, uint64_t address)
{
	struct path path = { 0 };
	struct place place;

	add_frames(explainer, &path, node, address);
	place = path.frames[--path.count];
	path_cut(&path, 0);
	free(path.frames);
	return place;
}

/* The instruction at which @node's caller left its own code for it; 0 if unknown. */
static uint64_t site_of(const struct node *node)
{
	bool returns_after = node->kind == NODE_CALL || node->kind == NODE_SYSCALL;

	return node->address && returns_after ? node->address - 4 : node->address;
}

/* One that stands for the time in @node's own code. */
static uint64_t own_address(const struct explainer *explainer, uint32_t node)
{
	const struct node *nodes = explainer->tracker.tree.nodes;
	uint32_t jump = explainer->facts[node].busiest_jump;

	return explainer->facts[jump].slow.count > 1 ? nodes[jump].address :
						       nodes[node].sample_address;
}

/* The program's entry point, and the loader where it binds a function at its first call. */
static bool only_passes_on(const struct tree *tree, uint32_t node, uint32_t child)
{
	const struct function *function = tree->nodes[node].function;
	const struct node *next = &tree->nodes[child];

	if (next->kind != NODE_CALL || next->kernel)
		return false;
	if (function->symbol && function->entry == function->program_start)
		return true;
	return !next->address && place_is_in_library(tree, node) &&
	       next->function->image != function->image;
}

/* One of the standard library's own templates that only leads on to the program's code. */
static bool is_glue(const struct path *path, const uint8_t *origins, size_t index)
{
	if (origins[index] != ORIGIN_TEMPLATE || !strstr(path->frames[index].function, "::_"))
		return false;
	return memchr(origins + index, ORIGIN_PROGRAM, path->count - index);
}

/* Leaves out what starts a thread, the inside of each library call, and the repeats of a recursion. */
static void trim(struct path *path, const uint8_t *origins)
{
	enum origin best = ORIGIN_LIBRARY;
	size_t kept = 0;

	for (size_t i = 0; i < path->count; i++)
		best = MIN(best, origins[i]);
	for (size_t i = 0; i < path->count; i++) {
		struct place frame = path->frames[i];
		bool inside = kept && origins[i] != ORIGIN_PROGRAM && origins[i] == origins[i - 1];

		if ((!kept && origins[i] != best) || is_glue(path, origins, i) ||
		    (inside && best != ORIGIN_LIBRARY)) {
			place_clear(&frame);
			continue;
		}
		if (kept && !strcmp(path->frames[kept - 1].function, frame.function))
			place_clear(&path->frames[--kept]);
		path->frames[kept++] = frame;
	}
	path->count = kept;
}

void places_describe(const struct explainer *explainer, struct cause *cause, uint32_t node)
{
	const struct tree *tree = &explainer->tracker.tree;
	CLEANUP(free) uint8_t *origins = NULL;
	CLEANUP(free) uint32_t *chain = NULL;
	struct path *path = &cause->path;
	size_t length = 0, nr_origins = 0;

	for (; node != ROOT; node = tree->nodes[node].parent)
		*APPEND(chain, length) = node;
	while (length--) {
		const struct node *frame = &tree->nodes[chain[length]];

		if (node_is_exception(frame))
			path_cut(&cause->kernel_path, 0);
		if (frame->kind != NODE_CALL ||
		    (length && only_passes_on(tree, chain[length], chain[length - 1])))
			continue;
		add_frames(explainer, frame->kernel ? &cause->kernel_path : path, chain[length],
			   length ? site_of(&tree->nodes[chain[length - 1]]) :
				    own_address(explainer, chain[0]));
		while (nr_origins < path->count) {
			enum origin origin = is_standard(path->frames[nr_origins].function) ?
						     ORIGIN_TEMPLATE :
						     ORIGIN_PROGRAM;

			*APPEND(origins, nr_origins) = place_is_in_library(tree, chain[length]) ?
							       ORIGIN_LIBRARY :
							       origin;
		}
	}
	if (origins)
		trim(path, origins);
}

/* The number is in x8, where all but syscall() put it by a MOVZ shortly before. */
int place_syscall(const struct tree *tree, uint32_t index)
{
	const struct node *node = &tree->nodes[index], *call = &tree->nodes[node->parent];
	uint64_t offset = node->address - 4 - call->base;

	if (node->kind != NODE_SYSCALL || !call->function || !call->function->symbol)
		return SYSCALL_NONE;
	for (int i = 0; i < MAX_SETUP_INSTRUCTIONS && offset > call->function->symbol->start; i++) {
		struct waypoint waypoint;
		uint32_t opcode;

		offset -= 4;
		if (image_read(call->function->image, offset, &opcode, 4) != 4)
			break;
		opcode = le32toh(opcode);
		if ((opcode & 0x7fe0001f) == 0x52800008)
			return (int)(opcode >> 5 & 0xffff);
		if (a64_waypoint(opcode, false, &waypoint) ? !waypoint.conditional :
							     (opcode & 0x1f) == 8)
			break;
	}
	return SYSCALL_NONE;
}

static void cause_clear(struct cause *cause)
{
	path_cut(&cause->path, 0);
	path_cut(&cause->kernel_path, 0);
	free(cause->path.frames);
	free(cause->kernel_path.frames);
	place_clear(&cause->left_usual);
	place_clear(&cause->loop.at);
	free(cause->by.name);
}

void explanation_clear(struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->nr_causes; i++) {
		struct cause *next;

		for (struct cause *cause = explanation->causes[i].by.doing; cause; cause = next) {
			next = cause->by.doing;
			cause_clear(cause);
			free(cause);
		}
		cause_clear(&explanation->causes[i]);
	}
	free(explanation->causes);
	quality_clear(&explanation->quality);
}
