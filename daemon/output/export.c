// SPDX-License-Identifier: MIT
#include "output/export.h"

#include <inttypes.h>

#include "util/log.h"
#include "analysis/source/source-sums.h"

char *incomplete_text(const struct quality *quality)
{
	const struct totals *totals = &quality->totals;

	if (quality_exact(quality))
		return NULL;
	return xasprintf(
		"the trace is incomplete, so counts are lower bounds (gaps: %s; skipped or "
		"dropped: %s; visits to code with no image: %" PRIu64 "%s)",
		gaps_text(totals->gaps).s,
		text_bytes(totals->bytes.skipped + totals->bytes.dropped).s, totals->missing_image,
		totals->strobed ? "; some threads were strobed" : "");
}

void export_check(struct export_job *job, const struct quality *quality)
{
	for (size_t i = 0; i < quality->nr_warnings; i++)
		quality_warn(&job->input->quality, "%s", quality->warnings[i]);
	if (!job->incomplete)
		job->incomplete = incomplete_text(quality);
}

int export_analyse(struct export_job *job, struct analysis *analysis)
{
	const struct quality *quality;
	int err;

	pipeline_free(job->pipeline);
	job->pipeline = pipeline_new();
	pipeline_add(job->pipeline, analysis);
	pipeline_add(job->pipeline, job->progress);
	err = input_analyse(job->input, job->pipeline,
			    &(struct pipeline_options){ .slice_size = job->slice_size,
							.interpreter = job->interpreter,
							.selection = job->selection });
	if (err)
		return err;
	quality = pipeline_quality(job->pipeline);
	export_check(job, quality);
	if (quality->totals.instructions || (quality->totals.messages && analysis->ops->message))
		return 0;
	return fail(ENODATA, "%s holds no code", job->input->path);
}

static void warn_of_line_problems(struct export_job *job, const struct calltree *tree)
{
	for (size_t i = 0; job->detail != CALLTREE_FUNCTIONS && i < tree->nr_labels; i++) {
		const struct function *function = tree->labels[i]->function;

		if (function && function->image && !tree->labels[i]->is_place)
			warn_of_line_problem(function->image, &job->input->quality);
	}
}

int export_calltree(struct export_job *job, struct calltree *tree)
{
	int err;

	calltree_init(tree, job->detail);
	err = export_analyse(job, &tree->analysis);
	if (!err && tree->full && job->detail != CALLTREE_FUNCTIONS) {
		quality_warn(&job->input->quality,
			     "lines and inlined functions are left out, as they make more than %d "
			     "call paths; --pid, --tid or --comm chooses fewer threads",
			     CALLTREE_MAX_NODES);
		job->detail = CALLTREE_FUNCTIONS;
		calltree_clear(tree);
		calltree_init(tree, job->detail);
		err = export_analyse(job, &tree->analysis);
	}
	warn_of_line_problems(job, tree);
	if (!err && tree->full)
		return fail(E2BIG, "%s has more than %d call paths; record less, or with a filter",
			    job->input->path, CALLTREE_MAX_NODES);
	return err;
}
