// SPDX-License-Identifier: MIT
/* The names of source files and functions, each made once. */
#include "symbols/dwarf/index.h"

#include <dwarf.h>
#include <string.h>
#include <uthash.h>

#include "util/text.h"
#include "symbols/names/demangle.h"

#define MAX_ORIGINS 16
#define MAX_QUALIFIERS 32

/* Found by its path; or as an alias, by the address of one of libdw's names for it. */
struct file_name {
	const char *key, *path;
	UT_hash_handle hh;
};

struct known_function {
	const void *die;
	struct source_function function;
	UT_hash_handle hh;
};

static const char *string_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* Drops "." and empty parts, and each ".." with the part before it. */
static void normalise(char *path)
{
	char *start = path + (*path == '/'), *to = start, *fixed = start;

	for (const char *from = start; *from; from += *from == '/') {
		size_t len = strcspn(from, "/");
		bool up = len == 2 && !strncmp(from, "..", 2);

		if (up && to > fixed) {
			to = memrchr(fixed, '/', to - fixed) ?: fixed;
		} else if (len > 1 || (len && *from != '.')) {
			if (to > start)
				*to++ = '/';
			to = (char *)memmove(to, from, len) + len;
			fixed = up ? to : fixed;
		}
		from += len;
	}
	*to = '\0';
}

/* libdw has put the compiler's directory before some names already. */
static char *full_path(Dwarf_Die *unit, const char *name)
{
	const char *dir = string_of(unit, DW_AT_comp_dir) ?: "";
	size_t len = strlen(dir);
	bool whole = *name == '/' || !len || (!strncmp(name, dir, len) && name[len] == '/');
	CLEANUP(free) char *path = whole ? xstrdup(name) : xasprintf("%s/%s", dir, name);

	normalise(path);
	return text_printable(path);
}

static const char *intern_path(struct line_index *index, Dwarf_Die *unit, const char *name)
{
	CLEANUP(free) char *path = full_path(unit, name);
	struct file_name *file;

	HASH_FIND_STR(index->files, path, file);
	if (!file) {
		file = index_own(index, xcalloc(1, sizeof(*file)));
		file->path = index_own(index, TAKE(path));
		HASH_ADD_KEYPTR(hh, index->files, file->path, strlen(file->path), file);
	}
	return file->path;
}

const char *index_file(struct line_index *index, Dwarf_Die *unit, const char *name)
{
	struct file_name *alias = index->latest_alias;

	if (!name)
		return NULL;
	if (!alias || alias->key != name)
		HASH_FIND_PTR(index->file_aliases, &name, alias);
	if (!alias) {
		alias = index_own(index, xcalloc(1, sizeof(*alias)));
		alias->key = name;
		alias->path = intern_path(index, unit, name);
		HASH_ADD_PTR(index->file_aliases, key, alias);
	}
	index->latest_alias = alias;
	return alias->path;
}

struct source_line index_place(struct line_index *index, Dwarf_Die *die, unsigned int file_name,
			       unsigned int line_name)
{
	struct source_line place = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Half version;
	Dwarf_Files *files;
	Dwarf_Word number;
	Dwarf_Die unit;

	/* The number counts in the unit that holds the attribute, and before DWARF 5 from 1. */
	if (dwarf_formudata(dwarf_attr_integrate(die, file_name, &attribute), &number) ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (!number && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
		return place;
	place.file = index_file(index, &unit, dwarf_filesrc(files, number, NULL, NULL));
	if (!dwarf_formudata(dwarf_attr_integrate(die, line_name, &attribute), &number))
		place.line = MIN(number, UINT32_MAX);
	return place;
}

/* Follows the references called @name until there is none, or to a DIE that has @wanted. */
static Dwarf_Die follow(Dwarf_Die die, unsigned int name, unsigned int wanted)
{
	Dwarf_Attribute attribute;
	Dwarf_Die next;

	for (int i = 0; i < MAX_ORIGINS && !(wanted && dwarf_hasattr(&die, wanted)); i++) {
		if (!dwarf_formref_die(dwarf_attr(&die, name, &attribute), &next))
			break;
		die = next;
	}
	return die;
}

/* Moves @scope to its child that holds @die.  Children are in order of address. */
static bool descend(Dwarf_Die *scope, const Dwarf_Die *die)
{
	Dwarf_Die next;

	if (dwarf_child(scope, &next))
		return false;
	do
		*scope = next;
	while (!dwarf_siblingof(scope, &next) && next.addr <= die->addr);
	return scope->addr < die->addr;
}

static const char *qualifier(Dwarf_Die *scope)
{
	int tag = dwarf_tag(scope);
	const char *name = string_of(scope, DW_AT_name);

	if (tag == DW_TAG_namespace)
		return name ?: "(anonymous namespace)";
	if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
		return name ?: "{unnamed type}";
	return tag == DW_TAG_subprogram ? name : NULL;
}

/* GCC records no linkage name for a C++ function that is local to its file. */
static char *qualified_name(Dwarf_Die *die, const char *name)
{
	Dwarf_Die declaration = follow(*die, DW_AT_specification, 0), scope;
	CLEANUP(free) char *prefix = xstrdup("");
	int language = dwarf_diecu(&declaration, &scope, NULL, NULL) ? dwarf_srclang(&scope) :
								       DW_LANG_C;

	if (language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
	    language == DW_LANG_C11)
		return xstrdup(name);
	for (int i = 0; i < MAX_QUALIFIERS && descend(&scope, &declaration); i++) {
		const char *part = qualifier(&scope);
		CLEANUP(free) char *before = prefix;

		if (part && *part == '{' && !strncmp(name, "operator()", strlen("operator()")))
			part = "{lambda}";
		prefix = xasprintf("%s%s%s", before, part ?: "", part ? "::" : "");
	}
	return xasprintf("%s%s", prefix, name);
}

static struct source_function read_function(struct line_index *index, Dwarf_Die *die)
{
	const char *linkage_name = string_of(die, DW_AT_linkage_name) ?:
					   string_of(die, DW_AT_MIPS_linkage_name);
	const char *name = string_of(die, DW_AT_name);
	CLEANUP(free) char *shown = linkage_name ? demangle(linkage_name, true) : NULL;
	bool mangled = shown;

	if (!shown)
		shown = name ? qualified_name(die, name) : xstrdup(linkage_name ?: SYMBOL_UNKNOWN);
	return (struct source_function){
		.name = index_own(index, text_printable(shown)),
		.short_name = index_own(index,
					mangled ? name_short(linkage_name) : name_shorten(shown)),
		.linkage_name = linkage_name ? index_own(index, text_printable(linkage_name)) :
					       NULL,
		.declared = index_place(index, die, DW_AT_decl_file, DW_AT_decl_line),
	};
}

const struct source_function *index_function(struct line_index *index, Dwarf_Die *die)
{
	/* GCC gives each variant of a constructor a linkage name of its own, and one origin. */
	Dwarf_Die origin = follow(*die, DW_AT_abstract_origin, DW_AT_linkage_name);
	struct known_function *known;

	HASH_FIND_PTR(index->functions, &origin.addr, known);
	if (!known) {
		known = index_own(index, xcalloc(1, sizeof(*known)));
		known->die = origin.addr;
		known->function = read_function(index, &origin);
		HASH_ADD_PTR(index->functions, die, known);
	}
	return &known->function;
}

void index_free_names(struct line_index *index)
{
	HASH_CLEAR(hh, index->files);
	HASH_CLEAR(hh, index->file_aliases);
	HASH_CLEAR(hh, index->functions);
}
