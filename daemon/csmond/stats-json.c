// SPDX-License-Identifier: MIT
#include "csmond/stats-json.h"

#include <time.h>

#include "output/summary-json.h"
#include "output/watch-json.h"

static json_t *last_slow_json(const struct last_slow *last)
{
	CLEANUP(free) char *path = text_printable(last->path);
	json_t *json = json_object();

	json_set_text(json, "snapshot", path);
	json_set_text(json, "detail", last->detail);
	json_set_text(json, "cause", last->cause);
	return json;
}

static void add_status(json_t *to, const struct status *status)
{
	json_t *untraced = json_array(), *snapshots = json_object();

	json_set_text(to, "state", state_names[status->state]);
	json_set_text(to, "source", status->source ?: "none");
	if (status->reason)
		json_set_text(to, "reason", status->reason);
	json_set_count(to, "history_ms", status->history_ns / NSEC_PER_MSEC);
	json_set_count(to, "worst_stall_ns", status->worst_stall_ns);
	json_set_count(to, "faults", status->faults);
	for (size_t i = 0; i < status->nr_untraced; i++) {
		CLEANUP(free) char *reason = text_printable(status->untraced[i].reason);

		json_array_append_new(untraced, json_pack("{si ss}", "cpu", status->untraced[i].cpu,
							  "reason", reason));
	}
	json_object_set_new(to, "untraced", untraced);
	json_set_count(snapshots, "saved", status->snapshots.saved);
	json_set_count(snapshots, "failed", status->snapshots.failed);
	json_set_count(snapshots, "suppressed", status->snapshots.suppressed);
	json_set_count(snapshots, "removed", status->snapshots.removed);
	json_object_set_new(to, "snapshots", snapshots);
	if (status->last_slow.path)
		json_object_set_new(to, "last_slow", last_slow_json(&status->last_slow));
}

json_t *stats_json(const struct stats *stats)
{
	json_t *json = summary_json(&stats->summary), *watches = json_array();

	json_set_count(json, "time", time(NULL));
	json_set_count(json, "monotonic_ms", now_ns() / NSEC_PER_MSEC);
	json_set_count(json, "lag_ms", stats->lag_ns / NSEC_PER_MSEC);
	for (size_t i = 0; stats->watcher && i < stats->watcher->count; i++)
		json_array_append_new(watches, watch_json(stats->watcher->watches[i]));
	json_object_set_new(json, "watches", watches);
	add_status(json, stats->status);
	return json;
}
