/* SPDX-License-Identifier: MIT */
/* The further tables of `report`, as JSON arrays. */
#ifndef CSMON_OUTPUT_SOURCE_TABLES_JSON_H
#define CSMON_OUTPUT_SOURCE_TABLES_JSON_H

#include "util/json.h"
#include "analysis/source/call-sums.h"
#include "analysis/source/source-sums.h"

/* For the screen: the first @limit rows, which also name their function, and null for the others. */
json_t *lines_json(const struct source_rows *rows, bool has_time, size_t limit);
/* All rows.  Building them first would take as long as decoding. */
void lines_json_print(FILE *out, const struct source_rows *rows, bool has_time);
json_t *inlined_json(const struct code_counts *counts, bool by_inclusive);
/* Most calls first.  Calls from one line, by way of the same inlined functions, are one row. */
json_t *callers_json(const struct call_sums *sums);

#endif
