// SPDX-License-Identifier: MIT
/*
 * Profiles for feedback-directed builds.  They hold the same counts, each with its own kind of
 * address.
 */
#include <string.h>

#include "util/log.h"
#include "symbols/lines.h"
#include "analysis/edges.h"
#include "output/export.h"

static int collect_edges(struct export_job *job, struct edges *edges)
{
	CLEANUP(edge_counter_clear) struct edge_counter counter;
	int err;

	edge_counter_init(&counter);
	err = export_analyse(job, &counter.analysis);
	return err ?: edge_counter_take(&counter, job->object, job->input->path, edges);
}

/* Turns the file offsets into link addresses. */
static int relocate(struct edges *edges)
{
	for (struct edge *edge = edges->edges; edge < edges->edges + edges->count; edge++) {
		bool has_from = edge->kind != EDGE_ENTRY;

		if (!image_link_address(edges->image, edge->to, &edge->to) ||
		    (has_from && !image_link_address(edges->image, edge->from, &edge->from)))
			return fail(ENOEXEC,
				    "the code of %s is not that of an ELF file, so no compiler "
				    "could use its profile; choose another with --object",
				    image_name(edges->image));
	}
	return 0;
}

/* Compilers match a profile to the source by its line table. */
static void check_lines(struct export_job *job, const struct edges *edges, const char *flags)
{
	if (image_has_lines(edges->image))
		return;
	quality_warn(&job->input->quality,
		     "found no line table for %s; the profile converts to an empty one unless the "
		     "program was built with %s, and the converter is given its unstripped file",
		     image_name(edges->image), flags);
}

static bool is_run(const struct edge *edge)
{
	return edge->kind == EDGE_RUN || edge->kind == EDGE_RESUMED_RUN;
}

static bool is_branch(const struct edge *edge)
{
	return edge->kind == EDGE_BRANCH;
}

/* Writes @value so that it ends at @end, after @before, and returns where that begins. */
static inline char *prepend(char *end, const char *before, uint64_t value, unsigned int base)
{
	do
		*--end = "0123456789abcdef"[value % base];
	while (value /= base);
	for (size_t i = strlen(before); i--;)
		*--end = before[i];
	return end;
}

/* Its three numbers go between the four @texts.  fprintf() would take a twentieth of the time of the export. */
static void put_edge(FILE *out, const struct edge *edge, const char *const texts[4])
{
	char line[128], *end = line + sizeof(line), *at = end;

	for (size_t i = strlen(texts[3]); i--;)
		*--at = texts[3][i];
	at = prepend(at, texts[2], edge->count, 10);
	at = prepend(at, texts[1], edge->to, 16);
	at = prepend(at, texts[0], edge->from, 16);
	fwrite_unlocked(at, 1, end - at, out);
}

/* A count, then that many lines.  Both readers add up lines that repeat. */
static void put_section(FILE *out, const struct edges *edges, bool (*wanted)(const struct edge *),
			const char *separator)
{
	const struct edge *end = edges->edges + edges->count;
	size_t count = 0;

	for (const struct edge *edge = edges->edges; edge < end; edge++)
		count += wanted(edge);
	fprintf(out, "%zu\n", count);
	for (const struct edge *edge = edges->edges; edge < end; edge++) {
		if (wanted(edge))
			put_edge(out, edge, (const char *[]){ "", separator, ":", "\n" });
	}
}

int export_autofdo(struct export_job *job)
{
	CLEANUP(edges_clear) struct edges edges = { 0 };
	int err = collect_edges(job, &edges);

	if (err)
		return err;
	check_lines(job, &edges, "-g");
	put_section(job->out, &edges, is_run, "-");
	fputs("0\n", job->out); /* samples of single addresses */
	put_section(job->out, &edges, is_branch, "->");
	return 0;
}

int export_llvm_profgen(struct export_job *job)
{
	CLEANUP(edges_clear) struct edges edges = { 0 };
	int err = collect_edges(job, &edges);

	if (err)
		return err;
	check_lines(job, &edges, "-gline-tables-only -fdebug-info-for-profiling");
	err = relocate(&edges);
	if (err)
		return err;
	/* By default it adds a base to each address, and its versions disagree on which. */
	if (image_code_base(edges.image))
		log_info("the profile holds link addresses, so give llvm-profgen --use-offset=0");
	put_section(job->out, &edges, is_run, "-");
	put_section(job->out, &edges, is_branch, "->");
	return 0;
}

int export_bolt(struct export_job *job)
{
	static const char *const letters[] = { [EDGE_RUN] = "F ",
					       [EDGE_RESUMED_RUN] = "f ",
					       [EDGE_BRANCH] = "B ",
					       [EDGE_ENTRY] = "B " };
	CLEANUP(edges_clear) struct edges edges = { 0 };
	int err = collect_edges(job, &edges) ?: relocate(&edges);

	for (size_t i = 0; !err && i < edges.count; i++) {
		const struct edge *edge = &edges.edges[i];

		/* A branch also has a count of mispredictions, which trace does not show. */
		put_edge(job->out, edge,
			 (const char *[]){ letters[edge->kind], " ", " ",
					   is_run(edge) ? "\n" : " 0\n" });
	}
	return err;
}
