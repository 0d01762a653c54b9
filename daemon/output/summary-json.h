/* SPDX-License-Identifier: MIT */
/* A summary as the JSON of `report --json` and stats.json, from which the screens are drawn too. */
#ifndef CSMON_OUTPUT_SUMMARY_JSON_H
#define CSMON_OUTPUT_SUMMARY_JSON_H

#include "util/json.h"
#include "analysis/summary.h"
#include "storage/trigger.h"

#define SUMMARY_SCHEMA 1

json_t *summary_json(const struct summary *summary);
/* For a screen: the functions after the first @limit are null. */
json_t *summary_json_top(const struct summary *summary, size_t limit);
/*
 * Prints that, with the keys of @extra after it, as json_dumpf() would but with less work.  The
 * caller may print more, and then prints the closing brace.
 */
void summary_json_open(FILE *out, const struct summary *summary, json_t *extra);

/* Adds the keys that say how much was seen, for a result that has no summary. */
void quality_json(json_t *to, const struct quality *quality);

/* Its ->kind is not NULL. */
json_t *trigger_json(const struct trigger *trigger);

#endif
