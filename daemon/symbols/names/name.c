// SPDX-License-Identifier: MIT
#include "symbols/names/name.h"

#include <ctype.h>
#include <string.h>

#include "util/text.h"
#include "symbols/names/demangle.h"
#include "symbols/python/python.h"

/* A name with more scopes than this loses its outer ones. */
#define MAX_SCOPES 32

/* Part of a string. */
struct span {
	const char *at;
	size_t len;
};

/* What stands between two "::". */
struct component {
	struct span identifier;
	struct span number; /* of a lambda, which has parameters before it: "#1}" */
	struct span arguments; /* with their angle brackets */
};

struct parsed_name {
	struct span prefix; /* such as "virtual thunk to " */
	bool rooted; /* it begins with "::" */
	struct component components[MAX_SCOPES];
	size_t count;
	struct span parameters; /* with their parentheses */
	struct span qualifiers; /* what follows those */
};

struct name_query {
	char *typed;
	char *needle; /* what every match has in it, mangled or not */
	struct parsed_name parsed;
};

static struct span span_of(const char *from, const char *to)
{
	return (struct span){ from, to - from };
}

static bool span_is(struct span span, const char *text)
{
	return span.len == strlen(text) && !memcmp(span.at, text, span.len);
}

static bool begins(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_word_byte(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80);
}

/* ---- Suffixes ---- */

/* Takes the last ".WORD" off @name, which is *@len bytes long.  Empty if there is none. */
static struct span take_word(const char *name, size_t *len)
{
	const char *dot = memrchr(name, '.', *len), *end = name + *len;

	if (!dot || dot == name)
		return span_of(end, end);
	*len = dot - name;
	return span_of(dot + 1, end);
}

static enum name_suffix take_suffix(const char *name, size_t *len)
{
	static const struct {
		const char *word;
		enum name_suffix suffix;
		bool numbered; /* always; so Go's "maps.clone" has no suffix */
	} known[] = {
		{ "lto_priv", SUFFIX_RENAMED, true },
		{ "cold", SUFFIX_COLD },
		{ "__part", SUFFIX_COLD, true }, /* Clang's basic-block sections */
		{ "part", SUFFIX_PART, true },
		{ "constprop", SUFFIX_CLONE, true },
		{ "isra", SUFFIX_CLONE, true },
		{ "clone", SUFFIX_CLONE, true },
		{ "specialized", SUFFIX_CLONE, true },
		{ "argprom", SUFFIX_CLONE },
		{ "argelim", SUFFIX_CLONE },
		{ "llvm", SUFFIX_RENAMED, true },
		{ "__uniq", SUFFIX_RENAMED, true },
		{ "localalias", SUFFIX_RENAMED },
		{ "cfi", SUFFIX_RENAMED },
	};
	size_t left = *len, before_number;
	struct span word = take_word(name, &left);
	bool numbered = word.len;

	if (!word.len)
		return SUFFIX_NONE;
	for (size_t i = 0; numbered && i < word.len; i++)
		numbered = word.at[i] >= '0' && word.at[i] <= '9';
	before_number = left;
	if (numbered)
		word = take_word(name, &left);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (*word.at == *known[i].word && span_is(word, known[i].word) &&
		    (numbered || !known[i].numbered)) {
			*len = left;
			return known[i].suffix;
		}
	}
	if (!numbered || word.len)
		return SUFFIX_NONE;
	/* A number alone tells local functions of one name apart. */
	*len = before_number;
	return SUFFIX_RENAMED;
}

size_t name_stem(const char *linkage_name, enum name_suffix *suffix)
{
	enum name_suffix greatest = SUFFIX_NONE, next;
	const char *dot = strchrnul(linkage_name, '.');
	size_t len = dot - linkage_name + (*dot ? strlen(dot) : 0);

	while (linkage_name + len > dot && !name_is_python(linkage_name) &&
	       (next = take_suffix(linkage_name, &len)))
		greatest = MAX(greatest, next);
	if (suffix)
		*suffix = greatest;
	return len;
}

/* ---- Parsing ---- */

/* Just after the bracket that closes the one at @at, or at the end of the text. */
static const char *skip_brackets(const char *at, char close)
{
	const char open = *at;
	size_t depth = 0;

	do {
		depth += (*at == open) - (*at == close);
	} while (*++at && depth);
	return at;
}

static bool is_operator(const char *at)
{
	return begins(at, "operator") && !is_word_byte(at[strlen("operator")]);
}

/* After the symbol of the operator at @at; just after the keyword if it has none. */
static const char *skip_operator_symbol(const char *at)
{
	static const char *const symbols[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "->", "++", "--", "&&", "||",
	};
	const char *keyword_end = at + strlen("operator");

	at = keyword_end + strspn(keyword_end, " ");
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (begins(at, symbols[i]))
			return at + strlen(symbols[i]);
	}
	if (*at && strchr("+-*/%^&|~!=<>,", *at))
		return at + 1 + (at[1] == '=');
	return keyword_end;
}

/* The same for '<'.  Comparisons in an argument have parentheses around them or their operands. */
static const char *skip_arguments(const char *at)
{
	size_t depth = 0;

	do {
		if (*at == '(') {
			at = skip_brackets(at, ')');
			if (at[0] == '<' && at[1] == '(')
				at++;
		} else if (depth && !is_word_byte(at[-1]) && is_operator(at)) {
			at = skip_operator_symbol(at);
		} else if (begins(at, "->")) {
			at += 2;
		} else {
			depth += (*at == '<') - (*at == '>');
			at++;
		}
	} while (*at && depth);
	return at;
}

static const char *skip_identifier(const char *at)
{
	const char *end;

	if (!is_operator(at))
		return at + strcspn(at, ":<([ ");
	end = skip_operator_symbol(at);
	if (end != at + strlen("operator"))
		return end;
	/* A conversion, a literal, new or delete. */
	while (*end && !strchr("(<", *end) && !begins(end, "[abi:") && !begins(end, " <"))
		end++;
	return end;
}

static const char *skip_tags(const char *at)
{
	while (*at == '[')
		at = skip_brackets(at, ']');
	return at;
}

static const char *skip_qualifiers(const char *at)
{
	static const char *const qualifiers[] = { "const", "volatile", "restrict", "&" };

	for (size_t i = 0; i < ARRAY_SIZE(qualifiers);) {
		const char *word = at + strspn(at, " ");

		if (begins(word, qualifiers[i]))
			at = word + strlen(qualifiers[i]);
		else
			i++;
	}
	return at;
}

static struct component *add_component(struct parsed_name *name)
{
	if (name->count == MAX_SCOPES)
		memmove(name->components, name->components + 1,
			--name->count * sizeof(*name->components));
	name->components[name->count] = (struct component){ { "" }, { "" }, { "" } };
	return &name->components[name->count++];
}

static const char *parse_component(const char *at, struct parsed_name *name)
{
	struct component *component = add_component(name);
	const char *end = *at == '{' ? skip_brackets(at, '}') : skip_identifier(at);

	component->identifier = span_of(at, end);
	if (begins(at, "{lambda") && memrchr(at, '#', end - at)) {
		component->identifier.len = strlen("{lambda");
		component->number = span_of(memrchr(at, '#', end - at), end);
	}
	at = skip_tags(end);
	if (begins(at, "::<") && !begins(at, "::<impl ")) /* Rust */
		at += 2;
	else if (begins(at, " <") && is_operator(component->identifier.at))
		at++;
	if (*at == '<') {
		component->arguments = span_of(at, skip_arguments(at));
		at += component->arguments.len;
	}
	/* The type of a conversion may go on, as in "operator std::vector<int> const&". */
	if (is_operator(component->identifier.at))
		at += strcspn(at, "(");
	return skip_tags(at);
}

/* Rust's "<Type as Trait>", "<impl Trait for Type>" and "<Type>" all stand for the type. */
static const char *parse_self_type(const char *at, struct parsed_name *name)
{
	const char *end = skip_arguments(at), *type = memmem(at, end - at, " for ", 5);

	if (begins(at, "<impl "))
		at = type ? type + strlen(" for ") : at + strlen("<impl ");
	at += strspn(at, "<&*");
	while (begins(at, "mut ") || begins(at, "const ") || begins(at, "dyn "))
		at = strchr(at, ' ') + 1;
	for (;; at += 2) {
		struct component *component = add_component(name);
		size_t len = *at == '[' ? (size_t)(skip_brackets(at, ']') - at) :
			     *at == '(' ? (size_t)(skip_brackets(at, ')') - at) :
					  strcspn(at, ":<> ");

		component->identifier = (struct span){ at, len };
		at += len;
		if (*at == '<') {
			component->arguments = span_of(at, skip_arguments(at));
			at += component->arguments.len;
		}
		if (!begins(at, "::"))
			return MAX(at, end);
	}
}

static const char *parse_prefix(const char *at, struct parsed_name *name)
{
	static const char *const prefixes[] = {
		"non-virtual thunk to ",      "virtual thunk to ",
		"covariant return thunk to ", "TLS init function for ",
		"TLS wrapper function for ",  "transaction clone for ",
		"non-transaction clone for ",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (begins(at, prefixes[i]))
			name->prefix = (struct span){ at, strlen(prefixes[i]) };
	}
	return at + name->prefix.len;
}

/* Up to the first thing that cannot be part of a qualified name. */
static const char *parse_qualified(const char *at, struct parsed_name *name)
{
	name->count = 0;
	name->rooted = begins(at, "::");
	for (at += name->rooted ? 2 : 0;; at += 2) {
		name->parameters = name->qualifiers = span_of(at, at);
		if (begins(at, "(anonymous namespace)"))
			at = skip_brackets(at, ')');
		else if (*at == '<')
			at = parse_self_type(at, name);
		else
			at = parse_component(at, name);
		if (begins(at, " (") && at[2] != '*' && !begins(at, " (anonymous namespace)") &&
		    name->count && !span_is(name->components[0].identifier, "decltype"))
			at++;
		if (*at == '(') {
			name->parameters = span_of(at, skip_brackets(at, ')'));
			at += name->parameters.len;
			name->qualifiers = span_of(at, skip_qualifiers(at));
			at += name->qualifiers.len;
		}
		if (!begins(at, "::"))
			return at;
	}
}

static void parse(const char *text, struct parsed_name *name)
{
	const char *at;

	name->prefix = span_of(text, text);
	at = parse_prefix(text + strspn(text, " "), name);
	/* What is followed by more was a return type. */
	for (;; at += strspn(at, " *&")) {
		const char *end = parse_qualified(at, name), *next = end + strspn(end, " *&");

		if (!*next || *next == '[')
			return;
		at = begins(next, "(*") ? next + 1 : MAX(end, at + 1);
		if (name->parameters.len && *end == ')')
			return;
	}
}

/* ---- Forms to show ---- */

static char *put(char *to, struct span span)
{
	return mempcpy(to, span.at, span.len);
}

static char *shorten(const char *text)
{
	char *made = xrealloc(NULL, strlen(text) + 5 * MAX_SCOPES + 1, 1);
	struct parsed_name name;
	char *to;

	parse(text, &name);
	to = put(made, name.prefix);
	for (const struct component *c = name.components; c < name.components + name.count; c++) {
		if (c > name.components)
			to = stpcpy(to, "::");
		to = put(put(to, c->identifier), c->number);
		if (c->arguments.len)
			to = stpcpy(to, to > made && strchr("<>", to[-1]) ? " <>" : "<>");
	}
	stpcpy(to, to > made ? "" : text);
	return made;
}

char *name_shorten(const char *name)
{
	CLEANUP(free)
	char *shortened = name_is_python(name) ? python_qualified_name(name) : shorten(name);

	return text_printable(shortened);
}

/* Demangles @name up to @end, or gives NULL.  Its rest follows what @finish makes of that. */
static char *demangle_start(const char *name, const char *end, bool with_parameters,
			    char *(*finish)(const char *plain))
{
	CLEANUP(free) char *start = *end ? xstrdup(name) : NULL;
	char *plain;
	size_t len;

	if (start)
		start[end - name] = '\0';
	plain = demangle(start ?: name, with_parameters);
	if (plain && finish) {
		CLEANUP(free) char *unfinished = plain;

		plain = finish(unfinished);
	}
	if (!plain || !*end)
		return plain;
	len = strlen(plain);
	plain = xrealloc(plain, len + strlen(end) + 1, 1);
	stpcpy(plain + len, end);
	return plain;
}

char *name_full(const char *linkage_name)
{
	CLEANUP(free) char *plain = NULL;

	if (is_mangled(linkage_name))
		plain = demangle_start(linkage_name, strchrnul(linkage_name, '@'), true, NULL);
	return text_printable(plain ?: linkage_name);
}

/* Without parameters, but with any suffix that makes it another function, such as ._omp_fn.0. */
static char *demangle_bare(const char *stem, char *(*finish)(const char *plain))
{
	const char *dot, *end;
	char *plain;

	if (!is_mangled(stem))
		return NULL;
	dot = stem + strcspn(stem, ".@");
	end = strchrnul(stem, '@');
	plain = demangle_start(stem, dot, false, finish);
	/* Rust's legacy names have dots of their own. */
	if (!plain && dot != end)
		plain = demangle_start(stem, end, false, finish);
	return plain;
}

char *name_short(const char *linkage_name)
{
	CLEANUP(free) char *stem = xstrdup(linkage_name);
	CLEANUP(free) char *shortened = NULL;

	stem[name_stem(stem, NULL)] = '\0';
	shortened = name_is_python(stem) ? python_qualified_name(stem) :
					   demangle_bare(stem, shorten);
	return text_printable(shortened ?: stem);
}

/* ---- Matching ---- */

char *name_cut_object(char *typed)
{
	char *at = strrchr(typed, '@');

	if (!at || !strcmp(at, "@plt") || !strcmp(strrchr(at, '.') ?: "", ".py"))
		return NULL;
	*at = '\0';
	return at + 1;
}

/* The innermost identifier that mangling leaves as it is. */
static char *needle_of(const struct parsed_name *name)
{
	for (size_t i = name->count; i--;) {
		struct span identifier = name->components[i].identifier;
		size_t len = 0;

		if (identifier.len && *identifier.at == '~')
			identifier = (struct span){ identifier.at + 1, identifier.len - 1 };
		while (len < identifier.len && is_word_byte(identifier.at[len]) &&
		       !(identifier.at[len] & 0x80))
			len++;
		/* Mangling abbreviates "std" and some of its classes, and so their constructors. */
		if (len && !is_operator(identifier.at) && !begins(identifier.at, "std") &&
		    !begins(identifier.at, "basic_") && !begins(identifier.at, "allocator") &&
		    (i + 1 == name->count || !span_is(name->components[0].identifier, "std")))
			return xasprintf("%.*s", (int)len, identifier.at);
	}
	return xstrdup("");
}

struct name_query *name_query_new(const char *typed)
{
	struct name_query *query = xcalloc(1, sizeof(*query));

	query->typed = xstrdup(typed);
	parse(query->typed, &query->parsed);
	query->needle = needle_of(&query->parsed);
	return query;
}

void name_query_free(struct name_query *query)
{
	if (!query)
		return;
	free(query->typed);
	free(query->needle);
	free(query);
}

const char *name_query_text(const struct name_query *query)
{
	return query->typed;
}

static bool same_but_for_blanks(struct span a, struct span b)
{
	for (size_t i = 0, j = 0;; i++, j++) {
		while (i < a.len && a.at[i] == ' ')
			i++;
		while (j < b.len && b.at[j] == ' ')
			j++;
		if (i == a.len || j == b.len)
			return i == a.len && j == b.len;
		if (a.at[i] != b.at[j])
			return false;
	}
}

static bool component_matches(const struct component *typed, const struct component *real)
{
	if (!same_but_for_blanks(typed->identifier, real->identifier) ||
	    !same_but_for_blanks(typed->number, real->number))
		return false;
	if (span_is(typed->arguments, "<>"))
		return real->arguments.len;
	return !typed->arguments.len || same_but_for_blanks(typed->arguments, real->arguments);
}

/* Such as std::__cxx11 and std::__1. */
static bool is_inline_namespace(const struct parsed_name *name, size_t index)
{
	struct span identifier = name->components[index].identifier;

	return index && index + 1 < name->count && span_is(name->components[0].identifier, "std") &&
	       (span_is(identifier, "__cxx11") || span_is(identifier, "__1") ||
		span_is(identifier, "_V2"));
}

static enum name_match scopes_match(const struct parsed_name *typed, const char *text)
{
	struct parsed_name real;
	size_t i = typed->count, j;

	parse(text, &real);
	if (!i || !same_but_for_blanks(typed->prefix, real.prefix))
		return MATCH_NONE;
	for (j = real.count; i && j; j--) {
		if (component_matches(&typed->components[i - 1], &real.components[j - 1]))
			i--;
		else if (!is_inline_namespace(&real, j - 1))
			return MATCH_NONE;
	}
	if (i || (j && typed->rooted))
		return MATCH_NONE;
	return j ? MATCH_PARTIAL : MATCH_EXACT;
}

static bool parameters_match(const struct parsed_name *typed, const char *text)
{
	struct parsed_name real;

	parse(text, &real);
	if (!same_but_for_blanks(typed->parameters, real.parameters) &&
	    !(span_is(typed->parameters, "(void)") && span_is(real.parameters, "()")))
		return false;
	return !typed->qualifiers.len || same_but_for_blanks(typed->qualifiers, real.qualifiers);
}

/* A C function's parameters are not known, but it may be written with empty ones. */
static enum name_match match_unmangled(const struct parsed_name *typed, const char *stem)
{
	enum name_match match = scopes_match(typed, stem);

	if (!strstr(stem, "::") && strpbrk(stem, " ["))
		return MATCH_NONE;
	if (match && typed->parameters.len &&
	    !(strchr(stem, '(') ? parameters_match(typed, stem) : span_is(typed->parameters, "()")))
		return MATCH_NONE;
	return match;
}

enum name_match name_query_match(const struct name_query *query, const char *name)
{
	const struct parsed_name *typed = &query->parsed;
	CLEANUP(free) char *stem = NULL;
	CLEANUP(free) char *bare = NULL;
	CLEANUP(free) char *full = NULL;
	enum name_match match;

	if (name_is_python(name))
		return strcmp(name, query->typed) ? python_name_match(query->typed, name) :
						    MATCH_EXACT;
	if (!strstr(name, query->needle))
		return strcmp(name, query->typed) ? MATCH_NONE : MATCH_EXACT;
	stem = xstrdup(name);
	stem[name_stem(stem, NULL)] = '\0';
	if (!strcmp(name, query->typed) || !strcmp(stem, query->typed))
		return MATCH_EXACT;
	bare = demangle_bare(stem, NULL);
	if (!bare)
		return match_unmangled(typed, stem);
	if (typed->parameters.len) {
		full = name_full(name);
		if (!strcmp(full, query->typed))
			return MATCH_EXACT;
	}
	if (strstr(query->typed, " [clone "))
		return MATCH_NONE;
	match = scopes_match(typed, bare);
	return match && full && !parameters_match(typed, full) ? MATCH_NONE : match;
}
