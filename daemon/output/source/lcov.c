// SPDX-License-Identifier: MIT
/* An lcov tracefile, in the form that versions 1 and 2 both read. */
#include <inttypes.h>
#include <string.h>

#include "util/log.h"
#include "analysis/objects.h"
#include "analysis/source/coverage.h"
#include "analysis/source/source-sums.h"
#include "output/export.h"

/* lcov ends a name at a comma, and knows a file's functions by name alone. */
static void put_name(FILE *out, const struct covered_file *file, const struct covered_function *f)
{
	for (const char *c = f->name; *c; c++)
		putc(*c == ',' ? ';' : *c, out);
	if (f > file->functions && !strcmp(f[-1].name, f->name))
		fprintf(out, ":%" PRIu32, f->line);
	putc('\n', out);
}

static void put_functions(FILE *out, const struct covered_file *file)
{
	const struct covered_function *end = file->functions + file->nr_functions;
	size_t hit = 0;

	for (const struct covered_function *f = file->functions; f < end; f++) {
		fprintf(out, "FN:%" PRIu32 ",", f->line);
		put_name(out, file, f);
	}
	for (const struct covered_function *f = file->functions; f < end; f++) {
		fprintf(out, "FNDA:%" PRIu64 ",", f->calls);
		put_name(out, file, f);
		hit += !!f->calls;
	}
	fprintf(out, "FNF:%zu\nFNH:%zu\n", file->nr_functions, hit);
}

/* Each instruction is a block of its line, whose branch 0 falls through, and whose branch 1 is taken. */
static void put_branches(FILE *out, const struct covered_file *file)
{
	size_t hit = 0, block = 0;

	for (size_t i = 0; i < file->nr_branches; i++) {
		const struct covered_branch *branch = &file->branches[i];
		const uint64_t counts[] = { branch->not_taken, branch->taken };

		block = i && branch[-1].line == branch->line ? block + 1 : 0;
		for (size_t way = 0; way < ARRAY_SIZE(counts); way++) {
			fprintf(out, "BRDA:%" PRIu32 ",%zu,%zu,", branch->line, block, way);
			if (branch->reached)
				fprintf(out, "%" PRIu64 "\n", counts[way]);
			else
				fputs("-\n", out);
			hit += !!counts[way];
		}
	}
	fprintf(out, "BRF:%zu\nBRH:%zu\n", 2 * file->nr_branches, hit);
}

static void put_lines(FILE *out, const struct covered_file *file)
{
	size_t hit = 0;

	for (size_t i = 0; i < file->lines.count; i++) {
		const struct pair *line = &file->lines.slots[i];

		fprintf(out, "DA:%" PRIu64 ",%" PRIu64 "\n", line->a, line->first);
		hit += !!line->first;
	}
	fprintf(out, "LF:%zu\nLH:%zu\n", file->lines.count, hit);
}

static void put_file(const struct export_job *job, const struct covered_file *file)
{
	fprintf(job->out, "TN:object_branch_coverage%s\nSF:%s\n",
		job->incomplete ? "_lower_bound" : "", file->path);
	put_functions(job->out, file);
	put_branches(job->out, file);
	put_lines(job->out, file);
	fputs("end_of_record\n", job->out);
}

/* The distribution's libraries may have debug files, but are not what a test is meant to cover. */
static bool is_systems(struct image *image)
{
	static const char *const prefixes[] = { "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/",
						"[" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (!strncmp(image_name(image), prefixes[i], strlen(prefixes[i])))
			return !image_is_program(image);
	}
	return false;
}

static void cover(struct export_job *job, struct coverage *coverage,
		  const struct code_object *object)
{
	struct quality *quality = &job->input->quality;
	const char *name = image_name(object->image);

	log_info("object-branch coverage of %s", name);
	if (!coverage_add(coverage, object))
		quality_warn(quality, "%s is not A64 code, so its branches are not listed", name);
	if (image_is_partial(object->image))
		quality_warn(quality,
			     "%s was trimmed to the functions that ran, so the others are not "
			     "listed; give --symfs the whole file, or use `csmonctl record`",
			     name);
	warn_of_line_problem(object->image, quality);
}

static int cover_named(struct export_job *job, struct coverage *coverage,
		       const struct code_counts *counts)
{
	CLEANUP(free) struct image **images = xcalloc(counts->nr_objects, sizeof(*images));
	int chosen;

	for (size_t i = 0; i < counts->nr_objects; i++)
		images[i] = counts->objects[i]->image;
	chosen = find_object(images, counts->nr_objects, job->object);
	if (chosen < 0)
		return chosen;
	if (!image_has_lines(images[chosen]))
		return fail(ENOENT, "%s has no source lines; " LINES_ADVICE,
			    image_name(images[chosen]));
	cover(job, coverage, counts->objects[chosen]);
	return 0;
}

static int compare_names(const void *left, const void *right)
{
	const struct code_object *const *a = left, *const *b = right;

	return strcmp(image_name((*a)->image), image_name((*b)->image));
}

static int cover_all(struct export_job *job, struct coverage *coverage,
		     const struct code_counts *counts)
{
	CLEANUP(free) struct code_object **own = xcalloc(counts->nr_objects, sizeof(*own));
	struct code_counts chosen = { .objects = own };
	CLEANUP(quality_clear) struct quality missing = { 0 };

	for (size_t i = 0; i < counts->nr_objects; i++) {
		if (!is_systems(counts->objects[i]->image))
			own[chosen.nr_objects++] = counts->objects[i];
	}
	if (!chosen.nr_objects)
		return fail(ENOENT, "only the system's libraries ran; --object chooses one");
	/* In an order that does not depend on the run, since lcov merges branches by their numbers. */
	qsort(own, chosen.nr_objects, sizeof(*own), compare_names);
	for (size_t i = 0; i < chosen.nr_objects; i++) {
		if (image_has_lines(own[i]->image))
			cover(job, coverage, own[i]);
	}
	warn_of_missing_lines(&chosen, &missing);
	if (!coverage->nr_files && missing.nr_warnings)
		return fail(ENOENT, "%s", missing.warnings[missing.nr_warnings - 1]);
	quality_merge(&job->input->quality, &missing);
	return 0;
}

int export_lcov(struct export_job *job)
{
	CLEANUP(code_counts_clear) struct code_counts counts;
	CLEANUP(coverage_clear) struct coverage coverage = { 0 };
	int err;

	code_counts_init(&counts, COUNT_BRANCHES);
	err = export_analyse(job, &counts.analysis);
	err = err ?: (job->object ? cover_named : cover_all)(job, &coverage, &counts);
	if (err)
		return err;
	coverage_finish(&coverage);
	for (size_t i = 0; i < coverage.nr_files; i++)
		put_file(job, coverage.files[i]);
	return 0;
}
