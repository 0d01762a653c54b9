// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/source/source-sums.h"
#include "output/export.h"
#include "csmonctl/csmonctl.h"
#include "csmonctl/source/listing.h"
#include "csmonctl/source/reading.h"

static const char help[] =
	"Usage: csmonctl annotate INPUT --function NAME [OPTIONS]\n\n"
	"Prints a function's source and instructions, with how often each ran and how\n"
	"often each conditional branch was taken.\n\n"
	"  --function NAME   The function, which may be an inlined one\n"
	"  --source-dir DIR  Where the source is now, if it has moved since the build\n"
	"  --pid N, --tid N, --comm NAME\n"
	"                    Only these processes or threads; each takes a list\n"
	"  --symfs DIR       A root file system or build-ID cache with programs and\n"
	"                    symbols\n\n"
	"Example: csmonctl annotate run --function Motor::step --source-dir ~/robot\n";

struct request {
	const char *path, *function, *source_dir, *symfs;
	struct selection selection;
};

struct search {
	const struct reading *reading;
	const struct code_object *object;
	struct excerpt *excerpts;
	size_t count;
};

static void parse_options(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "function", required_argument, NULL, 'f' },
		{ "source-dir", required_argument, NULL, 'd' },
		{ "symfs", required_argument, NULL, 's' },
		SELECT_OPTIONS,
		{ NULL },
	};
	int option;

	while ((option = next_option(argc, argv, "", options, help)) != -1) {
		if (option == 'f')
			request->function = optarg;
		else if (option == 'd')
			request->source_dir = optarg;
		else if (!select_option(option, &request->selection))
			request->symfs = optarg;
	}
	request->path = sole_argument(argc, argv, "INPUT");
	if (!request->function || !*request->function)
		usage_error("--function NAME is missing");
}

static void add_range(struct excerpt *excerpt, uint64_t start, uint64_t end)
{
	if (excerpt->nr_ranges && excerpt->ranges[excerpt->nr_ranges - 1].end == start)
		excerpt->ranges[excerpt->nr_ranges - 1].end = end;
	else
		*APPEND(excerpt->ranges, excerpt->nr_ranges) = (struct code_range){ start, end };
}

static uint64_t calls_of(const struct search *search, struct symbol *function)
{
	const struct summary_list *list = &search->reading->summary.periods[PERIOD_ALL].functions;
	struct image *image = search->object->image;

	if (!symbol_is_split(function))
		return code_object_at(search->object, function->start)->count;
	for (const struct summary_row *row = list->rows; row < list->rows + list->count; row++) {
		if (!strcmp(row->name, symbol_name(image, function)) &&
		    !strcmp(row->object, image_name(image)))
			return row->calls;
	}
	return 0;
}

static void add_function(void *context, struct image *image, struct symbol *function)
{
	struct search *search = context;
	struct excerpt *excerpt = APPEND(search->excerpts, search->count);

	*excerpt = (struct excerpt){ search->object, function,
				     .calls = calls_of(search, function) };
	for (struct symbol *piece = function; piece; piece = symbol_next_piece(piece))
		add_range(excerpt, piece->start, MIN(piece->end, image_size(image)));
}

static bool lies_in(const struct inlined *inlined, const struct source_function *function)
{
	while (inlined && strcmp(inlined->function->name, function->name) != 0)
		inlined = inlined->caller;
	return inlined;
}

static void add_inlined(struct search *search, const struct source_row *row)
{
	struct symbol *function = symbol_function(image_symbol_at(row->object->image, row->offset));
	struct excerpt *excerpt;

	if (!function)
		return;
	excerpt = APPEND(search->excerpts, search->count);
	*excerpt = (struct excerpt){ row->object, function, row->function };
	for (struct symbol *piece = function; piece; piece = symbol_next_piece(piece)) {
		for (uint64_t offset = piece->start, until; offset < piece->end; offset = until) {
			if (lies_in(image_inlined_at(row->object->image, offset, &until),
				    row->function))
				add_range(excerpt, offset, MIN(until, piece->end));
		}
	}
}

static bool has_run(const struct excerpt *excerpt)
{
	for (size_t i = 0; i < excerpt->nr_ranges; i++) {
		const struct instruction *first = code_object_from(excerpt->object,
								   excerpt->ranges[i].start);

		if (first < code_object_end(excerpt->object) &&
		    first->offset < excerpt->ranges[i].end)
			return true;
	}
	return false;
}

/* The inlined copies that ran.  As with symbols, partial matches count only if none is exact. */
static void find_inlined(struct search *search, const char *name)
{
	CLEANUP(source_rows_clear)
	struct source_rows rows = sum_inlined(&search->reading->counts, true);
	CLEANUP(name_query_free) struct name_query *query = name_query_new(name);
	enum name_match best = MATCH_PARTIAL;

	for (size_t i = 0; i < rows.count; i++)
		best = MAX(best, name_query_match(query, rows.rows[i].function->name));
	for (size_t i = 0; i < rows.count; i++) {
		const struct source_function *function = rows.rows[i].function;

		if (name_query_match(query, function->name) == best ||
		    (function->linkage_name && !strcmp(function->linkage_name, name)))
			add_inlined(search, &rows.rows[i]);
	}
}

/* Functions of that name that never ran are shown only if no other did. */
static void print_all(const struct search *search, struct lister *lister, struct quality *quality)
{
	bool any_ran = false, first = true;

	for (size_t i = 0; i < search->count; i++)
		any_ran |= has_run(&search->excerpts[i]);
	for (const struct excerpt *e = search->excerpts; e < search->excerpts + search->count;
	     e++) {
		struct image *image = e->object->image;

		if (any_ran && !has_run(e))
			continue;
		if (!first)
			putchar('\n');
		first = false;
		print_excerpt(lister, e);
		warn_of_line_problem(image, quality);
		if (!e->inlined && !image_line_at(image, e->function->start, NULL).file)
			quality_warn(quality, "no source lines for %s in %s; " LINES_ADVICE,
				     symbol_short_name(image, e->function), image_name(image));
	}
}

static int annotate(const struct request *request, struct reading *reading)
{
	CLEANUP(disassembler_free) struct disassembler *disassembler = disassembler_new();
	struct lister lister = { { request->source_dir }, disassembler, reading->counts.has_time };
	CLEANUP(free) char *incomplete = incomplete_text(reading->quality);
	struct search search = { reading };
	struct stat input;

	lister.files.captured = stat(request->path, &input) ? time(NULL) : input.st_mtime;
	for (size_t i = 0; i < reading->counts.nr_objects; i++) {
		search.object = reading->counts.objects[i];
		image_find_function(search.object->image, request->function, add_function, &search);
	}
	find_inlined(&search, request->function);
	print_all(&search, &lister, reading->quality);
	fflush(stdout);
	if (lister.files.missing)
		quality_warn(reading->quality,
			     "cannot read the lines of %s; --source-dir DIR says where it is now",
			     lister.files.missing);
	if (lister.files.changed)
		quality_warn(
			reading->quality,
			"%s may have changed since the build, and the counts then stand beside "
			"the wrong text; give that build's source with --source-dir DIR",
			lister.files.changed);
	if (incomplete)
		quality_warn(reading->quality, "%s", incomplete);
	quality_log_warnings(reading->quality);
	cleanup_source_files_clear(&lister.files);
	for (size_t i = 0; i < search.count; i++)
		free(search.excerpts[i].ranges);
	free(search.excerpts);
	if (search.count)
		return 0;
	return fail(ENOENT,
		    "no file that ran has a function \"%s\"; `csmonctl report --inlined` lists "
		    "them, and --symfs DIR can supply the names of a stripped file",
		    request->function);
}

int annotate_main(int argc, char **argv)
{
	CLEANUP(reading_clear) struct reading reading = { 0 };
	struct request request = { 0 };
	int err;

	parse_options(argc, argv, &request);
	err = reading_run(&reading, request.path, request.symfs, selected(&request.selection),
			  COUNT_BRANCHES | COUNT_TIME);
	return finish(err ?: annotate(&request, &reading));
}
