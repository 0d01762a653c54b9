// SPDX-License-Identifier: MIT
/*
 * watch INPUT... [-- INPUT...]: what a function watch adds to the cost of a decoded byte, as a
 * table with a geometric mean for each group of inputs.
 *
 * Both pipelines are the service's, with a profile, and have seen the trace before.  The watch is
 * on the function that is called most often, among those with at most one call in 2,000
 * instructions: a million calls a second on a busy core.
 */
#include <math.h>
#include <stdio.h>

#include "util/log.h"
#include "pipeline/pipeline.h"
#include "analysis/profile.h"
#include "analysis/watch/watch.h"
#include "support/loaded.h"

#define ROUNDS 15
#define INSTRUCTIONS_PER_CALL 2000

struct side {
	struct pipeline *pipeline;
	struct profile *profile;
	double ns[ROUNDS];
};

static void start(struct side *side, const struct loaded *loaded, struct watcher *watcher)
{
	side->pipeline = pipeline_new();
	side->profile = profile_new(true);
	pipeline_add(side->pipeline, &side->profile->analysis);
	if (watcher)
		pipeline_add(side->pipeline, &watcher->analysis);
	if (pipeline_start(side->pipeline, &loaded->input->config, loaded->input->spaces,
			   &(struct pipeline_options){ .live = true }))
		give_up();
}

static double time_pass(struct side *side, const struct loaded *loaded)
{
	uint64_t start_ns = thread_cpu_ns();

	for (size_t i = 0; i < loaded->nr_chunks; i++) {
		const struct record record = record_of_chunk(loaded->chunks[i]);

		pipeline_push(side->pipeline, &record);
	}
	return (double)(thread_cpu_ns() - start_ns);
}

/* Returns its name, and gives its calls. */
static const char *choose_function(struct side *side, uint64_t *calls)
{
	const struct counter_table *table = &side->profile->functions;
	CLEANUP(free) struct row **rows = NULL;
	const char *name = NULL;
	uint64_t most;

	pipeline_collect(side->pipeline);
	most = pipeline_quality(side->pipeline)->totals.instructions / INSTRUCTIONS_PER_CALL;
	rows = counter_table_top(table, PERIOD_ALL, 1000);
	*calls = 0;
	for (struct row **row = rows; *row; row++) {
		uint64_t count = counter_table_values(table, *row, PERIOD_ALL)[FUNCTION_CALLS];

		if (count > *calls && count <= most) {
			*calls = count;
			name = (*row)->name;
		}
	}
	return name;
}

static void stop(struct side *side)
{
	pipeline_free(side->pipeline);
	profile_free(side->profile);
}

static double measure(const char *path)
{
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	struct side plain, watched;
	const struct watch *watch;
	struct loaded loaded;
	uint64_t calls;
	double ratio;

	loaded_load(&loaded, path);
	loaded.chunks[0]->restart = true;
	start(&plain, &loaded, NULL);
	time_pass(&plain, &loaded);
	watch = watcher_add(watcher,
			    &(struct watch_options){ .function = choose_function(&plain, &calls),
						     .over_ns = NSEC_PER_SEC });
	start(&watched, &loaded, watcher);
	time_pass(&watched, &loaded);
	for (size_t round = 0; round < ROUNDS; round++) {
		plain.ns[round] = time_pass(&plain, &loaded);
		watched.ns[round] = time_pass(&watched, &loaded) / plain.ns[round];
	}
	pipeline_finish(watched.pipeline);
	ratio = median(watched.ns, ROUNDS);
	printf("%-14.14s %-24.24s %8llu %8.1f%% %7.0f %7.2fx\n", basename(path),
	       watch->options.function, (unsigned long long)calls,
	       100 * (double)watch->calls / (ROUNDS + 1) / (double)calls,
	       (double)loaded.bytes * 1e3 / median(plain.ns, ROUNDS), ratio);
	stop(&plain);
	stop(&watched);
	loaded_clear(&loaded);
	return ratio;
}

int main(int argc, char **argv)
{
	double sum = 0;
	int count = 0;

	printf("%-14s %-24s %8s %9s %7s %8s\n", "Trace", "Watched", "Calls", "Counted", "MB/s",
	       "Cost");
	for (int i = 1; i <= argc; i++) {
		if (i < argc && strcmp(argv[i], "--") != 0) {
			sum += log(measure(argv[i]));
			count++;
		} else if (count) {
			printf("%-66s %7.2fx\n", "Geometric mean", exp(sum / count));
			sum = count = 0;
		}
	}
	return 0;
}
