// SPDX-License-Identifier: MIT
#include "csmonctl/run/watch-output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "analysis/watch/thread-watch.h"
#include "output/summary-json.h"
#include "output/watch-json.h"

static void erase_status_line(const struct watch_output *output)
{
	if (output->status_line)
		fputs("\r\033[K", stderr);
}

void watch_output_snapshot(void *context, const struct save_job *job, const char *path)
{
	struct watch_output *output = context;
	FILE *out = output->json ? stderr : stdout;
	size_t nr_causes = output->nr_snapshots;

	erase_status_line(output);
	fprintf(out, "%s\n  -> %s\n", job->slice->trigger.detail, path);
	if (job->cause)
		fprintf(out, "  %s\n", job->cause);
	fflush(out);
	if (job->slice->lacks_start)
		log_warning(
			"that call began before the oldest trace that was kept; raise --history");
	*APPEND(output->causes, nr_causes) = job->cause ? xstrdup(job->cause) : NULL;
	*APPEND(output->snapshots, output->nr_snapshots) = xstrdup(path);
}

static struct text counts_line(const struct watch *watch)
{
	CLEANUP(json_decref) json_t *json = watch_json(watch);

	return watch_line(json);
}

static uint64_t unsaved_calls(const struct stats *stats)
{
	return stats->status->snapshots.suppressed + stats->status->snapshots.failed;
}

static void print_text(const struct stats *stats, const struct watch *watch)
{
	CLEANUP(json_decref) json_t *json = watch_json(watch);

	printf("%s\n  %s\n", watch->options.name, watch_line(json).s);
	if (*watch_cycle_line(json).s)
		printf("  %s\n", watch_cycle_line(json).s);
	if (watch->latency.count)
		printf("  running %s of that time\n  slowest %s\n",
		       text_percent(watch->running_ns, watch->latency.sum_ns).s,
		       watch_call_text(&watch->slowest).s);
	if (unsaved_calls(stats))
		printf("  %" PRIu64 " slow %s%s no snapshot\n", unsaved_calls(stats),
		       watch_unit(&watch->options), unsaved_calls(stats) == 1 ? " has" : "s have");
}

static bool lost_trace(const struct watch_output *output, const struct totals *totals,
		       const struct watch *watch)
{
	if (!output->skips_others)
		return totals_lost_trace(totals);
	return watch->sight.lost_ns || watch->cut || watch->sight.unseen || totals->bytes.dropped;
}

/* Without any, a call was cut by the end of its thread.  Others' trace is skipped on purpose. */
static bool has_losses(const struct totals *totals)
{
	struct totals captured = *totals;

	captured.bytes.skipped = 0;
	return totals_lost_trace(&captured);
}

static bool is_exact(const struct watch_output *output, const struct quality *quality,
		     const struct watch *watch)
{
	const struct totals *all = &quality->totals;
	const struct totals own = { all->instructions, .strobed = watch->strobed,
				    .missing_image = all->missing_image, .untraced = all->untraced,
				    .unverified = all->unverified };

	/* It decodes no trace, so it is exact if its scheduling records were whole. */
	if (watch->options.thread)
		return watch->calls && !watch->cut && !watch->sight.unseen;
	return !lost_trace(output, all, watch) &&
	       quality_exact_in(quality, output->skips_others ? &own : all);
}

static void print_json(const struct watch_output *output, const struct stats *stats,
		       const struct watch *watch, const char *why_untimed)
{
	CLEANUP(json_decref) json_t *json = watch_json(watch);

	json_set_text(json, "why_untimed", why_untimed);
	json_set_texts(json, "snapshots", output->snapshots, output->nr_snapshots);
	json_set_texts(json, "causes", output->causes, output->nr_snapshots);
	json_set_count(json, "suppressed", unsaved_calls(stats));
	json_set_count(json, "clock_error_ns", output->clock_error_ns);
	quality_json(json, &stats->quality);
	json_object_set_new(json, "exact", json_boolean(is_exact(output, &stats->quality, watch)));
	json_dumpf(json, stdout, JSON_STYLE);
	putchar('\n');
}

/* It is a failure if nothing could be timed, but not if the function was never called. */
static char *why_failed(const struct watch *watch, const struct totals *totals,
			const char *why_untimed)
{
	if (watch->latency.count || watch->slow)
		return NULL;
	if (watch->found && !watch->calls && !watch->options.thread) {
		log_warning("%s: %s", watch->options.name, why_untimed);
		return NULL;
	}
	if (!watch->found && watch->why_unknown && (totals->instructions || watch->options.thread))
		return xstrdup(watch->why_unknown);
	if (!watch->found && watch->probes && totals->instructions)
		return probe_names_why_unknown(watch->probes);
	return xasprintf("%s has no latency to show: %s", watch->options.name, why_untimed);
}

static void print_result(struct watch_output *output, const struct stats *stats,
			 const struct watch *watch)
{
	CLEANUP(free)
	char *empty = output->skips_others && stats->quality.totals.bytes.skipped ?
			      NULL :
			      summary_why_empty(&stats->summary);
	const char *why_untimed = watch->options.thread ? thread_watch_why_untimed(watch) :
				  empty			?:
							  watch_why_untimed(watch);
	const struct totals *totals = &stats->quality.totals;

	erase_status_line(output);
	output->failure = why_failed(watch, totals, why_untimed);
	for (size_t i = 0; i < stats->quality.nr_warnings; i++) {
		if (!output->failure || !strstr(stats->quality.warnings[i], output->failure))
			log_warning("%s", stats->quality.warnings[i]);
	}
	if (!watch->options.thread && lost_trace(output, totals, watch) &&
	    (!output->skips_others || watch->sight.unseen || has_losses(totals)))
		log_warning("trace was lost, so there may have been more calls (gaps: %s; dropped: "
			    "%s); --object or --range leaves less to decode",
			    gaps_text(totals->gaps).s, text_bytes(totals->bytes.dropped).s);
	if (output->json)
		print_json(output, stats, watch, why_untimed);
	else if (watch->found)
		print_text(stats, watch);
}

void watch_output_stats(void *context, const struct stats *stats)
{
	const struct watch *watch = stats->watcher->watches[0];
	enum state state = stats->status->state;
	struct watch_output *output = context;

	if (state == STATE_WAITING && watch->why_unknown && !output->why_unknown) {
		output->why_unknown = xstrdup(watch->why_unknown);
	} else if (state == STATE_TRACING && output->status_line) {
		fprintf(stderr, "%.79s\033[K\r", counts_line(watch).s);
	} else if (state == STATE_ENDED && !output->ended) {
		output->ended = true;
		print_result(output, stats, watch);
	}
}

void watch_output_clear(struct watch_output *output)
{
	for (size_t i = 0; i < output->nr_snapshots; i++) {
		free(output->snapshots[i]);
		free(output->causes[i]);
	}
	free(output->causes);
	free(output->snapshots);
	free(output->why_unknown);
	free(output->failure);
}
