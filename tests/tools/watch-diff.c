// SPDX-License-Identifier: MIT
/*
 * watch-diff INPUT [FUNCTION]...: watches each function twice, from the memo and from every range,
 * and fails unless the two agree.  Prints a line of figures for each.
 * With no FUNCTION, it takes some from all over the profile.
 */
#include <inttypes.h>
#include <stdio.h>

#include "util/log.h"
#include "pipeline/pipeline.h"
#include "analysis/profile.h"
#include "analysis/watch/watch.h"
#include "support/loaded.h"

#define SAMPLED_FUNCTIONS 12

static void ignore_flow(struct analysis *analysis, const struct flow *flow)
{
}

static void analyse(struct input *input, struct analysis *analysis, bool every_range)
{
	static const struct analysis_ops flow_ops = { .flow = ignore_flow };
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	struct analysis flow = { &flow_ops };

	pipeline_add(pipeline, analysis);
	if (every_range)
		pipeline_add(pipeline, &flow);
	if (input_analyse(input, pipeline, &(struct pipeline_options){ 0 }))
		give_up();
}

static char *watch_function(struct input *input, const char *name, bool every_range)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	const struct watch *watch = watcher_add(watcher,
						&(struct watch_options){ .function = name });

	analyse(input, &watcher->analysis, every_range);
	return xasprintf("%s calls %" PRIu64 " timed %" PRIu64 " cut %" PRIu64 " p1 %" PRIu64
			 " max %" PRIu64 " total %" PRIu64 " running %" PRIu64,
			 name, watch->calls, watch->latency.count + watch->clockless, watch->cut,
			 histogram_quantile(&watch->latency, 0.01), watch->latency.max_ns,
			 watch->latency.sum_ns, watch->running_ns);
}

static bool agree(struct input *input, const char *name)
{
	CLEANUP(free) char *quick = watch_function(input, name, false);
	CLEANUP(free) char *full = watch_function(input, name, true);

	puts(quick);
	if (strcmp(quick, full) != 0)
		log_error("from every range: %s", full);
	return !strcmp(quick, full);
}

static bool sample_agrees(struct input *input)
{
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(free) struct row **rows = NULL;
	size_t count = 0;
	bool same = true;

	analyse(input, &profile->analysis, false);
	rows = counter_table_top(&profile->functions, PERIOD_ALL,
				 SAMPLED_FUNCTIONS * SAMPLED_FUNCTIONS);
	while (rows[count])
		count++;
	for (size_t i = 0; i * i < count; i++)
		same &= agree(input, rows[i * i]->name);
	return same;
}

int main(int argc, char **argv)
{
	CLEANUP(input_close) struct input *input = NULL;
	bool same = true;

	if (argc < 2) {
		log_error("usage: watch-diff INPUT [FUNCTION]...");
		return 2;
	}
	if (input_open(argv[1], NULL, &input))
		give_up();
	for (int i = 2; i < argc; i++)
		same &= agree(input, argv[i]);
	return !(argc > 2 ? same : sample_agrees(input));
}
