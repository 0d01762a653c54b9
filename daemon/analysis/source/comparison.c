// SPDX-License-Identifier: MIT
#include "analysis/source/comparison.h"

#include <math.h>
#include <string.h>

#include "util/log.h"

/* A file with symbols has a few unnamed stubs too, which run less than one part in so many. */
#define NOTABLE_SHARE 1000

/* One side's file of code. */
struct file {
	const char *path, *build_id;
	struct file *partner; /* on the other side */
	struct name *names; /* of its functions that ran */
	UT_hash_handle hh;
};

struct name {
	UT_hash_handle hh;
};

static const struct summary_list *rows_of(const struct compared_side *side)
{
	return &side->summary->periods[PERIOD_ALL].functions;
}

/* A stripped function is named by its address, which a rebuild changes. */
static bool is_unnamed(const char *name)
{
	const char *digits = name + strlen("sub_");

	return !strncmp(name, "sub_", strlen("sub_")) && *digits &&
	       !digits[strspn(digits, "0123456789abcdef")];
}

/* Its length without the compiler's suffix, which may change with any build. */
static int stem_length(const char *name)
{
	const char *clone = strstr(name, " [clone ");

	return clone ? clone - name : (int)name_stem(name, NULL);
}

static struct file *file_for(struct file **files, const char *path)
{
	struct file *file;

	HASH_FIND_STR(*files, path, file);
	if (!file) {
		file = xcalloc(1, sizeof(*file));
		file->path = path;
		file->build_id = "";
		HASH_ADD_KEYPTR(hh, *files, path, strlen(path), file);
	}
	return file;
}

/* In order of their busiest functions.  @names has room for each function. */
static struct file *list_files(const struct compared_side *side, struct name *names)
{
	const struct summary_list *list = rows_of(side);
	struct file *files = NULL;

	for (size_t i = 0; i < list->count; i++) {
		struct file *file = file_for(&files, list->rows[i].object);
		const char *name = list->rows[i].name;

		if (!is_unnamed(name) && *name != '[')
			HASH_ADD_KEYPTR(hh, file->names, name, stem_length(name), &names[i]);
	}
	for (size_t i = 0; i < side->counts->nr_objects; i++) {
		struct image *image = side->counts->objects[i]->image;

		file_for(&files, image_name(image))->build_id = image_build_id(image);
	}
	return files;
}

static void free_files(struct file *files)
{
	struct file *file = files, *next;

	HASH_CLEAR(hh, files);
	for (; file; file = next) {
		next = file->hh.next;
		HASH_CLEAR(hh, file->names);
		free(file);
	}
}

/* Each of these says how well two files match by one rule; 0 if not at all. */
static size_t same_build(const struct file *a, const struct file *b)
{
	return *a->build_id && !strcmp(a->build_id, b->build_id);
}

static size_t same_path(const struct file *a, const struct file *b)
{
	return !strcmp(a->path, b->path);
}

/* But for the directory, and for a library's version. */
static size_t same_name(const struct file *a, const struct file *b)
{
	const char *x = basename(a->path), *y = basename(b->path), *version = strstr(x, ".so");

	return version ? !strncmp(x, y, version + strlen(".so") - x) : !strcmp(x, y);
}

/* At least half of the functions that ran in the smaller have the names of the other's. */
static size_t same_functions(const struct file *a, const struct file *b)
{
	size_t shared = 0;

	for (const struct name *name = a->names; name; name = name->hh.next) {
		struct name *other;

		HASH_FIND(hh, b->names, name->hh.key, name->hh.keylen, other);
		shared += !!other;
	}
	return 2 * shared >= MIN(HASH_COUNT(a->names), HASH_COUNT(b->names)) ? shared : 0;
}

static void pair_files(struct file *old, struct file *new,
		       size_t (*rule)(const struct file *a, const struct file *b))
{
	for (; old; old = old->hh.next) {
		struct file *best = NULL;
		size_t best_score = 0;

		for (struct file *other = new; !old->partner &&other; other = other->hh.next) {
			size_t score = other->partner ? 0 : rule(old, other);

			if (score > best_score) {
				best = other;
				best_score = score;
			}
		}
		if (best) {
			old->partner = best;
			best->partner = old;
		}
	}
}

static void add_counts(struct compared_counts *to, const struct summary_row *row)
{
	to->instructions += row->count;
	to->calls += row->calls;
	to->estimated_instructions += (double)row->estimate;
	to->estimated_calls += (double)row->calls * (double)row->estimate /
			       (double)MAX(row->count, 1);
}

static void add_row(struct comparison *comparison, struct compared_function **by_key,
		    enum side side, const struct file *file, const struct summary_row *row)
{
	const struct file *shown = side == SIDE_OLD && file->partner ? file->partner : file;
	bool lumped = file->partner && !same_build(file, file->partner) && is_unnamed(row->name);
	uint64_t total = comparison->sides[side].summary->quality->totals.instructions;
	const char *name = lumped ? UNNAMED_FUNCTIONS : row->name;
	CLEANUP(free)
	char *key = xasprintf("%p %.*s", (const void *)shown, stem_length(name), name);
	struct compared_function *function;

	HASH_FIND_STR(*by_key, key, function);
	if (!function) {
		function = xcalloc(1, sizeof(*function));
		*function = (struct compared_function){ strchr(key, ' ') + 1,
							lumped ? name : row->short_name,
							shown->path, .key = key };
		key = NULL;
		HASH_ADD_STR(*by_key, key, function);
		*APPEND(comparison->functions, comparison->count) = function;
	}
	if (lumped && !comparison->stripped && row->count >= total / NOTABLE_SHARE)
		comparison->stripped = shown->path;
	add_counts(&function->sides[side], row);
}

void comparison_match(struct comparison *comparison)
{
	struct compared_function *by_key = NULL;
	struct file *files[SIDES];
	struct name *names[SIDES];

	for (enum side side = 0; side < SIDES; side++) {
		names[side] = xcalloc(rows_of(&comparison->sides[side])->count,
				      sizeof(struct name));
		files[side] = list_files(&comparison->sides[side], names[side]);
	}
	pair_files(files[SIDE_OLD], files[SIDE_NEW], same_build);
	pair_files(files[SIDE_OLD], files[SIDE_NEW], same_path);
	pair_files(files[SIDE_OLD], files[SIDE_NEW], same_name);
	pair_files(files[SIDE_OLD], files[SIDE_NEW], same_functions);
	for (enum side side = 0; side < SIDES; side++) {
		const struct summary_list *list = rows_of(&comparison->sides[side]);

		for (const struct summary_row *row = list->rows; row < list->rows + list->count;
		     row++)
			add_row(comparison, &by_key, side, file_for(&files[side], row->object),
				row);
	}
	HASH_CLEAR(hh, by_key);
	for (enum side side = 0; side < SIDES; side++) {
		free_files(files[side]);
		free(names[side]);
	}
}

int comparison_per(struct comparison *comparison, const char *name)
{
	CLEANUP(name_query_free) struct name_query *query = name_query_new(name);
	CLEANUP(free) char *full = name_full(name);
	enum name_match best = MATCH_PARTIAL;
	double calls[SIDES] = { 0 };

	for (size_t i = 0; i < comparison->count; i++) {
		const struct compared_function *function = comparison->functions[i];
		enum name_match match = strcmp(function->name, full) ?
						name_query_match(query, function->name) :
						MATCH_EXACT;

		for (enum side side = 0; match >= best && side < SIDES; side++)
			calls[side] = (match > best ? 0 : calls[side]) +
				      function->sides[side].estimated_calls;
		best = MAX(best, match);
	}
	for (enum side side = 0; side < SIDES; side++) {
		if (!calls[side])
			return fail(ENOENT,
				    "the %s capture holds no call of \"%s\", so --per cannot scale "
				    "by it; name a function that `csmonctl report` lists for both",
				    side == SIDE_OLD ? "old" : "new", name);
		comparison->sides[side].unit = calls[side];
	}
	return 0;
}

static double call_change(const struct compared_function *function)
{
	return fabs(function->sides[SIDE_NEW].estimated_calls -
		    function->sides[SIDE_OLD].estimated_calls);
}

static int compare_changes(const void *left, const void *right)
{
	const struct compared_function *a = *(struct compared_function *const *)left;
	const struct compared_function *b = *(struct compared_function *const *)right;
	int order = COMPARE(fabs(b->change), fabs(a->change));

	order = order ?: COMPARE(call_change(b), call_change(a));
	return order ?: strcmp(a->name, b->name) ?: strcmp(a->object, b->object);
}

void comparison_sort(struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->count; i++) {
		struct compared_function *f = comparison->functions[i];

		f->change = f->sides[SIDE_NEW].estimated_instructions /
				    comparison->sides[SIDE_NEW].unit -
			    f->sides[SIDE_OLD].estimated_instructions /
				    comparison->sides[SIDE_OLD].unit;
	}
	if (comparison->count)
		qsort(comparison->functions, comparison->count, sizeof(*comparison->functions),
		      compare_changes);
}

void cleanup_comparison_clear(struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->count; i++) {
		free(comparison->functions[i]->key);
		free(comparison->functions[i]);
	}
	free(comparison->functions);
}
