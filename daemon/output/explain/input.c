// SPDX-License-Identifier: MIT
#include "output/explain/explain.h"

#include <string.h>

#include "util/log.h"
#include "output/watch-json.h"

/* Within the service. */
#define BRIEF_CACHE (16 * MIB)

static void ask_for_watch(const struct trigger *trigger, struct explain_request *request)
{
	if (trigger->from)
		request->subject = SUBJECT_PROBES;
	else
		request->subject = trigger->function ? SUBJECT_CALL : SUBJECT_CYCLE;
	request->function = trigger->function;
	request->from_probe = trigger->from;
	request->to_probe = trigger->to ?: trigger->from;
	request->unfinished = trigger->unfinished;
	request->cut = trigger->cut;
}

/* @function is for the caller to free. */
static int ask_for_trigger(const struct trigger *trigger, struct explain_request *request,
			   char **function)
{
	if (trigger->kind && !strcmp(trigger->kind, "crash"))
		return fail(EINVAL, "it is of a crash, which `csmonctl backtrace` shows; for an "
				    "interval, give --tid, and perhaps --from and --to");
	if (!trigger->tid)
		return fail(EINVAL,
			    "no watch saved it, so give --tid, and perhaps --from and --to; "
			    "`csmonctl report` lists the threads");
	request->tid = trigger->tid;
	if (trigger->end_ns <= trigger->start_ns)
		return 0;
	request->from_ns = trigger->start_ns;
	request->until_ns = trigger->end_ns;
	if (trigger->function || trigger->thread || trigger->from) {
		ask_for_watch(trigger, request);
		return 0;
	}
	/* Released snapshots say what was watched only in words. */
	if (watch_parse_detail(trigger->detail ?: "", function, &request->unfinished))
		request->subject = *function ? SUBJECT_CALL : SUBJECT_CYCLE;
	request->cut = strstr(trigger->detail ?: "", " took at least ");
	request->function = *function;
	return 0;
}

/* The same interval is the same question, and other times may be asked of the trigger's thread. */
static int complete(const struct trigger *trigger, struct explain_request *request, char **function)
{
	bool has_times = request->from_ns || request->until_ns;
	bool same_times = request->from_ns == trigger->start_ns &&
			  request->until_ns == trigger->end_ns;

	if (request->tid && request->tid != trigger->tid && !has_times &&
	    trigger->end_ns > trigger->start_ns) {
		request->from_ns = trigger->start_ns;
		request->until_ns = trigger->end_ns;
		return 0;
	}
	if (!request->tid && has_times && trigger->tid)
		request->tid = trigger->tid;
	if (request->tid && (request->tid != trigger->tid || trigger->end_ns <= trigger->start_ns ||
			     (has_times && !same_times)))
		return 0;
	return ask_for_trigger(trigger, request, function);
}

static int scan(struct input *input, struct explainer *explainer)
{
	struct record record;
	int got = input_rewind(input);

	while (got >= 0 && (got = input_read(input, &record)) > 0) {
		explainer_scan(explainer, &record);
		record_put(&record);
	}
	return got;
}

static int follow(struct input *input, struct explainer *explainer, struct pipeline *pipeline)
{
	const struct allowance allowance = { .is_watched = explainer_needs_thread,
					     .context = explainer };
	struct record record;
	int got = input_rewind(input);

	while (got >= 0 && (got = input_read(input, &record)) > 0) {
		if (!record_chunk(&record) || explainer_needs_chunk(explainer, record.chunk))
			pipeline_push_within(pipeline, &record, &allowance);
		record_put(&record);
	}
	return got;
}

/* That a watch's snapshot has only a part of other processes is no news about the watched one. */
static void merge_warnings(struct explanation *explanation, const struct quality *quality)
{
	CLEANUP(free) char *own = xasprintf("only process %d is whole", explanation->thread.pid);

	explanation->quality.incomplete |= quality->incomplete;
	for (size_t i = 0; i < quality->nr_warnings; i++) {
		if (strncmp(quality->warnings[i], own, strlen(own)) != 0)
			quality_warn(&explanation->quality, "%s", quality->warnings[i]);
	}
}

static int explain(struct input *input, const struct explain_request *request,
		   struct explanation *explanation)
{
	const struct pipeline_options options = { .cache_limit = request->brief ? BRIEF_CACHE : 0,
						  .interpreter = request->interpreter };
	CLEANUP(explainer_free) struct explainer *explainer = explainer_new(request, input->spaces);
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	CLEANUP(free) char *why = NULL;
	struct analysis *analysis;
	int damage, err;

	/* The second pass meets any damage again. */
	scan(input, explainer);
	err = explainer_plan(explainer, &analysis);
	if (err)
		return err;
	pipeline_add(pipeline, analysis);
	err = pipeline_start(pipeline, &input->config, input->spaces, &options);
	if (err)
		return err;
	damage = follow(input, explainer, pipeline);
	why = xstrdup(failure());
	pipeline_finish(pipeline);
	err = explainer_conclude(explainer, explanation);
	if (err)
		return err;
	quality_merge(&explanation->quality, pipeline_quality(pipeline));
	merge_warnings(explanation, &input->quality);
	explanation->quality.incomplete |= !!damage;
	return damage ? fail(-damage, "%s", why) : 0;
}

int explain_input(struct input *input, const struct explain_request *asked,
		  struct explanation *explanation)
{
	struct explain_request request = *asked;
	CLEANUP(free) char *function = NULL;
	int err = complete(&input->trigger, &request, &function);

	err = err ?: explain(input, &request, explanation);
	if (err && !explanation->nr_causes)
		return fail(-err, "cannot explain %s: %s", input->path, failure());
	return err;
}

char *explain_snapshot_briefly(const char *path)
{
	CLEANUP(explanation_clear) struct explanation explanation = { 0 };
	CLEANUP(input_close) struct input *input = NULL;

	if (input_open(path, NULL, &input) ||
	    explain_input(input, &(struct explain_request){ .brief = true }, &explanation))
		return NULL;
	return explanation_line(&explanation);
}
