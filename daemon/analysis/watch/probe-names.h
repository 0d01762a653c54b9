/* SPDX-License-Identifier: MIT */
/* Which probes a watch's names stand for, and whether they have turned up. */
#ifndef CSMON_ANALYSIS_WATCH_PROBE_NAMES_H
#define CSMON_ANALYSIS_WATCH_PROBE_NAMES_H

#include "trace/quality.h"
#include "symbols/probes.h"

struct probe_names;

/* Both are lent, and are as for probe_is_named().  @to may be NULL. */
struct probe_names *probe_names_new(const char *from, const char *to);
void probe_names_free(struct probe_names *names);

/* Whether @image has either. */
bool probe_names_search(struct probe_names *names, struct image *image);
/* Whether the images searched so far have both. */
bool probe_names_found(const struct probe_names *names);
/* Whether a site of either has a semaphore. */
bool probe_names_guarded(const struct probe_names *names);

/* Which one they lack, and what they have instead.  The caller frees it. */
char *probe_names_why_unknown(const struct probe_names *names);
/* What the count holds besides the hits that were meant, or lacks.  @label is the watch's. */
void probe_names_warn(const struct probe_names *names, const char *label, struct quality *quality);

#endif
