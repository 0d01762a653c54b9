/* SPDX-License-Identifier: MIT */
/*
 * Turns settings into a request that hardware can follow.  Names of code are resolved on a thread
 * of their own, so that symbols are neither parsed with privileges nor delay the capture.
 */
#ifndef CSMON_CAPTURE_FILTER_H
#define CSMON_CAPTURE_FILTER_H

#include "capture/settings.h"

struct filter;

/* Names are looked up in the processes that @settings pick, or else in @command.  Both are lent. */
int filter_open(const struct capture_settings *settings, struct addr_spaces *spaces,
		int32_t command, struct filter **filter);
void filter_close(struct filter *filter);

/*
 * Waits for the result, and nothing may update the address spaces meanwhile.  -ESRCH if there are
 * names but no such process runs.  @request points into the settings and the address spaces.
 */
int filter_resolve(struct filter *filter, struct source_request *request);
/*
 * Tells @source, before it starts, of the processes that were chosen under earlier captures.  Returns
 * 1 if any was new to it: that one may have forked meanwhile, so catch up and call again.
 */
int filter_select(struct filter *filter, struct source *source);

/* Starts to check whether the code has moved since then, as when its process has restarted. */
void filter_recheck(struct filter *filter);
/* Whether a check has found that.  From then on filter_fd() is readable. */
bool filter_outdated(const struct filter *filter);
int filter_fd(const struct filter *filter);

#endif
