/* SPDX-License-Identifier: MIT */
/* The further tables of `report`, as JSON arrays. */
#ifndef CSMON_OUTPUT_SOURCE_TABLES_JSON_H
#define CSMON_OUTPUT_SOURCE_TABLES_JSON_H

#include "util/json.h"
#include "analysis/source/call-sums.h"
#include "analysis/source/source-sums.h"

/* The first @named rows also name their function, which takes more of the debug information. */
json_t *lines_json(const struct code_counts *counts, size_t named);
json_t *inlined_json(const struct code_counts *counts, bool by_inclusive);
/* Most calls first.  Calls from one line, by way of the same inlined functions, are one row. */
json_t *callers_json(const struct call_sums *sums);

#endif
