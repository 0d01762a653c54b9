// SPDX-License-Identifier: MIT
#include "symbols/python/python.h"

#include <ctype.h>
#include <fnmatch.h>

/* Exported, so a stripped interpreter has it too. */
#define EVALUATOR "_PyEval_EvalFrameDefault"

static size_t qualified_length(const char *name)
{
	return strcspn(name + strlen(PYTHON_PREFIX), ":");
}

char *python_qualified_name(const char *name)
{
	return xasprintf("%.*s", (int)qualified_length(name), name + strlen(PYTHON_PREFIX));
}

const char *python_file(const char *name)
{
	const char *end = name + strlen(PYTHON_PREFIX) + qualified_length(name);

	return end + !!*end;
}

const char *symbol_object(struct image *image, struct symbol *symbol)
{
	return symbol_is_python(symbol) ? python_file(symbol_name(image, symbol)) :
					  image_name(image);
}

/* Takes @end off @text, if it ends so. */
static bool cut_end(char *text, const char *end)
{
	size_t len = strlen(text), end_len = strlen(end);

	if (len < end_len || strcmp(text + len - end_len, end) != 0)
		return false;
	text[len - end_len] = '\0';
	return true;
}

/* The same for whole components only, with the @separator before them. */
static bool cut_components(char *text, const char *end, char separator)
{
	size_t len = strlen(text), end_len = strlen(end), kept;

	if (!end_len || len < end_len)
		return false;
	kept = len - end_len;
	if (strcmp(text + kept, end) != 0 || (kept && text[kept - 1] != separator))
		return false;
	text[kept - !!kept] = '\0';
	return true;
}

/* A typed name, taken apart. */
struct typed_name {
	char *dotted; /* for the caller to free */
	const char *file; /* NULL for any */
	bool rooted;
};

static void replace_all(char *text, const char *old, const char *shorter)
{
	for (char *at = text; (at = strstr(at, old));) {
		const char *rest = at + strlen(old);

		at = mempcpy(at, shorter, strlen(shorter));
		memmove(at, rest, strlen(rest) + 1);
	}
}

static struct typed_name parse_typed(const char *typed)
{
	struct typed_name parsed = { .rooted = !strncmp(typed, "::", 2) };
	const char *end;

	typed += name_is_python(typed) ? strlen(PYTHON_PREFIX) : parsed.rooted ? 2 : 0;
	end = typed + strcspn(typed, ":@");
	parsed.file = *end ? end + 1 : NULL;
	parsed.dotted = xasprintf("%.*s", (int)(end - typed), typed);
	cut_end(parsed.dotted, "()");
	replace_all(parsed.dotted, ".<locals>.", ".");
	return parsed;
}

static bool file_matches(const char *typed, const char *file)
{
	CLEANUP(free) char *path = xstrdup(file);

	while (!strncmp(typed, "./", 2))
		typed += 2;
	return cut_components(path, typed, '/');
}

/* @module is such as "robot" or "arm.robot", and @file such as "/src/arm/robot.py". */
static bool module_matches(const char *module, const char *file)
{
	CLEANUP(free) char *path = xstrdup(file);

	if (!strncmp(path, "<frozen ", strlen("<frozen ")) && cut_end(path, ">"))
		replace_all(path, "<frozen ", "");
	if (!cut_end(path, "/__init__.py"))
		cut_end(path, ".py");
	replace_all(path, "/", ".");
	return cut_components(path, module, '.');
}

enum name_match python_name_match(const char *typed, const char *name)
{
	const struct typed_name parsed = parse_typed(typed);
	CLEANUP(free) char *dotted = parsed.dotted;
	CLEANUP(free) char *qualified = python_qualified_name(name);

	if (parsed.file && !file_matches(parsed.file, python_file(name)))
		return MATCH_NONE;
	replace_all(qualified, ".<locals>.", ".");
	if (cut_components(qualified, dotted, '.'))
		return !*qualified ? MATCH_EXACT : parsed.rooted ? MATCH_NONE : MATCH_PARTIAL;
	return cut_components(dotted, qualified, '.') && module_matches(dotted, python_file(name)) ?
		       MATCH_EXACT :
		       MATCH_NONE;
}

bool python_may_match(const char *typed)
{
	const struct typed_name parsed = parse_typed(typed);
	CLEANUP(free) char *dotted = parsed.dotted;

	for (const char *at = dotted; *at; at++) {
		if (!isalnum((unsigned char)*at) && !(*at & 0x80) && !strchr("_.<>", *at))
			return false;
	}
	return *dotted && !(parsed.file && *parsed.file == ':');
}

bool image_has_trampolines(struct image *image)
{
	size_t count = 0;
	const struct symbol *symbols = image_is_jit(image) ? image_symbols(image, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		if (symbol_is_python(&symbols[i]))
			return true;
	}
	return false;
}

bool image_switches_stacks(struct image *image)
{
	return !fnmatch("*/_greenlet.*so*", image_name(image), 0);
}

bool image_is_interpreter(struct image *image)
{
	size_t count, exported = 0, pythons = 0;
	const struct symbol *symbols = image_symbols(image, &count);
	bool evaluates = false;

	for (size_t i = 0; i < count; i++) {
		const char *name = symbols[i].linkage_name;

		if (!name || symbols[i].kind != SYMBOL_FUNCTION)
			continue;
		evaluates |= !strcmp(name, EVALUATOR);
		exported += !symbols[i].local;
		pythons += !symbols[i].local && !strncmp(name + (*name == '_'), "Py", 2);
	}
	return evaluates && 2 * pythons >= exported;
}
