// SPDX-License-Identifier: MIT
#include "analysis/summary.h"

static void fill_visits(struct summary_row *row, const uint64_t *values)
{
	row->count = *values;
}

static void fill_function(struct summary_row *row, const uint64_t *values)
{
	row->count = values[FUNCTION_INSTRUCTIONS];
	row->estimate = values[FUNCTION_ESTIMATED];
	row->calls = values[FUNCTION_CALLS];
	row->cycles = values[FUNCTION_CYCLES];
}

static void fill_task(struct summary_row *row, const uint64_t *values)
{
	row->count = values[TASK_INSTRUCTIONS];
	row->estimate = values[TASK_ESTIMATED];
	row->run_ns = values[TASK_RUN_NS];
	row->missing_image = values[TASK_MISSING];
	row->strobed = values[TASK_STROBED];
}

static struct summary_list make_list(const struct counter_table *table, enum period period,
				     size_t limit,
				     void (*fill)(struct summary_row *row, const uint64_t *values))
{
	CLEANUP(free)
	struct row **rows = counter_table_top(table, period, limit);
	struct summary_list list = { 0 };

	while (rows[list.count])
		list.count++;
	list.rows = list.count ? xcalloc(list.count, sizeof(*list.rows)) : NULL;
	for (size_t i = 0; i < list.count; i++) {
		list.rows[i] = (struct summary_row){
			.name = rows[i]->name,
			.short_name = rows[i]->note ?: rows[i]->name,
			.object = rows[i]->object,
			.reason = rows[i]->note,
			.pid = rows[i]->pid,
			.tid = rows[i]->tid,
		};
		fill(&list.rows[i], counter_table_values(table, rows[i], period));
	}
	return list;
}

static const char *decoder_name(const struct trace_stream *stream,
				const struct stream_counts *counts)
{
	if (counts->fast_bytes && counts->opencsd_bytes)
		return "fast+opencsd";
	return counts->opencsd_bytes || stream->protocol > PROTOCOL_ETE ? "opencsd" : "fast";
}

static struct summary_stream make_stream(struct profile *profile, size_t index, enum period period)
{
	const struct trace_config *config = profile->analysis.config;
	const struct trace_stream *stream = &config->streams[index];
	const struct stream_counts all = profile_stream(profile, index, PERIOD_ALL);

	return (struct summary_stream){
		.stream = stream,
		.sink_name = config->sinks[stream->sink].name,
		.decoder = profile->only_opencsd ? "opencsd" : decoder_name(stream, &all),
		.counts = profile_stream(profile, index, period),
		.has_cycles = all.cycles,
	};
}

static void fill_period(struct summary *summary, struct profile *profile, enum period period,
			size_t limit)
{
	struct summary_period *to = &summary->periods[period];

	to->tasks = profile_task_totals(profile, period);
	to->totals = profile_totals(profile, period);
	if (period != PERIOD_ALL) {
		to->totals.bytes.captured -= to->totals.bytes.pending;
		to->totals.bytes.pending = 0;
	}
	to->exact = quality_exact_in(summary->quality, &to->totals);
	to->elapsed_ns = profile_elapsed_ns(profile, period);
	to->streams = xcalloc(summary->nr_streams, sizeof(*to->streams));
	for (size_t i = 0; i < summary->nr_streams; i++)
		to->streams[i] = make_stream(profile, i, period);
	to->processes = make_list(&profile->processes, period, limit, fill_task);
	to->threads = make_list(&profile->threads, period, limit, fill_task);
	to->functions = make_list(&profile->functions, period, limit, fill_function);
	to->unattributed = make_list(&profile->unattributed, period, limit, fill_visits);
	to->focus = make_list(&profile->focus, period, limit, fill_function);
}

void summary_init(struct summary *summary, struct profile *profile, const struct quality *quality,
		  size_t limit, uint64_t waiting)
{
	struct byte_counts *bytes = &summary->periods[PERIOD_ALL].totals.bytes;

	*summary = (struct summary){
		.quality = quality,
		.nr_streams = profile->analysis.config ? profile->analysis.config->nr_streams : 0,
		.nr_periods = profile->functions.windows ? PERIODS : 1,
		.has_cycles = quality->totals.cycles,
		.focus_pid = profile->focus_pid,
	};
	for (enum period period = 0; period < summary->nr_periods; period++)
		fill_period(summary, profile, period, limit);
	bytes->captured += waiting;
	bytes->pending += waiting;
}

void summary_clear(struct summary *summary)
{
	for (size_t i = 0; i < summary->nr_periods; i++) {
		struct summary_period *period = &summary->periods[i];

		free(period->streams);
		free(period->processes.rows);
		free(period->threads.rows);
		free(period->functions.rows);
		free(period->unattributed.rows);
		free(period->focus.rows);
	}
	summary->nr_periods = 0;
}

char *summary_why_empty(const struct summary *summary)
{
	const struct summary_row *missing = summary->periods[PERIOD_ALL].unattributed.rows;
	const struct totals *totals = &summary->periods[PERIOD_ALL].totals;

	if (totals->instructions || totals->messages)
		return NULL;
	if (missing)
		return xasprintf("the trace leads only to code with no image (%s: %s)",
				 missing->object, missing->reason);
	if (totals->bytes.captured == totals->bytes.overhead)
		return xstrdup(
			"there are no bytes of trace: nothing ran, or a filter left it all out; "
			"`csmonctl doctor` tests the hardware");
	if (totals->gaps[GAP_BAD_TRACE])
		return xstrdup("the trace is damaged, or was made with other settings or programs");
	if (totals->bytes.skipped)
		return xstrdup("all of the trace was skipped; see the warnings");
	if (!totals->bytes.decoded)
		return xstrdup("the trace has no sync point to start from; capture for longer");
	return xstrdup("the trace holds no instruction: nothing ran while it was on, or a filter "
		       "left it all out");
}
