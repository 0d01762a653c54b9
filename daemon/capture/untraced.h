/* SPDX-License-Identifier: MIT */
/*
 * Finds where a process that was asked for ran with no trace: on a CPU that is not traced, by the
 * scheduling records, and after a set-user-ID exec, which a source may not follow.
 */
#ifndef CSMON_CAPTURE_UNTRACED_H
#define CSMON_CAPTURE_UNTRACED_H

#include "capture/settings.h"

struct untraced_finder;

/*
 * It borrows all three, and keeps the list of untraced CPUs in the source's config up to date.
 * With @only_command, every process in @spaces was asked for.
 */
struct untraced_finder *untraced_finder_new(struct source *source, struct addr_spaces *spaces,
					    const struct capture_settings *settings,
					    bool only_command);
void untraced_finder_free(struct untraced_finder *finder);

/* Takes each record that the source yields.  This and the next do nothing with NULL. */
void untraced_finder_add(struct untraced_finder *finder, const struct record *record);
/*
 * Adds RECORD_UNTRACED records to @sideband, which holds all that came since the last call and
 * reaches past those records.  @setuid_execs are those of struct setuid_filter.
 */
void untraced_finder_report(struct untraced_finder *finder, const struct record_list *setuid_execs,
			    struct record_list *sideband);

#endif
