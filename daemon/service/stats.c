// SPDX-License-Identifier: MIT
#include "service/stats.h"

const char *const state_names[STATES] = { "tracing", "waiting", "paused", "ended", "failed" };

void last_slow_clear(struct last_slow *last)
{
	free(TAKE(last->path));
	free(TAKE(last->detail));
	free(TAKE(last->cause));
}

void status_free(struct status *status)
{
	if (!status)
		return;
	free(status->reason);
	free(status->untraced);
	last_slow_clear(&status->last_slow);
	quality_clear(&status->quality);
	free(status);
}

void stats_clear(struct stats *stats)
{
	summary_clear(&stats->summary);
	quality_clear(&stats->quality);
}
