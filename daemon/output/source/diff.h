/* SPDX-License-Identifier: MIT */
/* A comparison as the JSON of `diff --json`, and as text that is drawn from that. */
#ifndef CSMON_OUTPUT_SOURCE_DIFF_H
#define CSMON_OUTPUT_SOURCE_DIFF_H

#include <stdio.h>

#include "util/json.h"
#include "analysis/source/comparison.h"

/* @inputs are the two captures' paths; @per is the function that scales them, or NULL. */
json_t *diff_json(const struct comparison *comparison, char *const inputs[SIDES], const char *per);
/* Lists at most @limit functions, and none that has not changed. */
void screen_diff(FILE *out, const json_t *diff, size_t limit);

#endif
