/* SPDX-License-Identifier: MIT */
/* A watch as JSON, for stats.json and `csmonctl watch`, and that JSON as text for people. */
#ifndef CSMON_OUTPUT_WATCH_JSON_H
#define CSMON_OUTPUT_WATCH_JSON_H

#include <stdio.h>

#include "util/json.h"
#include "util/text.h"
#include "analysis/watch/watch.h"

/*
 * docs/watch.md lists the keys, of which the caller adds "snapshots".  "buckets" is the cumulative
 * histogram, [{"le_ns": 1000, "calls": 0}, ...], whose sum is "total_ns" and whose count "timed".
 */
json_t *watch_json(const struct watch *watch);

/* "calls 20000  timed 100%  p50 212us  p99 340us  max 1.91ms  slow 1", then "cut 2  seen 97.1%" */
struct text watch_line(const json_t *watch);
/* "period p50 1.00ms  max 1.93ms  wake-up p50 12.0us  p99 31.0us  max 80.0us"; "" for a function. */
struct text watch_cycle_line(const json_t *watch);
/* "1.91ms in thread 312 (running 1.62ms, not running 290us)", after "at least" if it is so. */
struct text watch_call_text(const struct watched_call *call);
/*
 * Reads a watch's trigger.detail: "a cycle of THREAD took ..." or "FUNCTION has taken ...".  False if
 * it is neither.  *@function is NULL for a cycle, and else for the caller to free.
 */
bool watch_parse_detail(const char *detail, char **function, bool *unfinished);

#endif
