/* SPDX-License-Identifier: MIT */
/* A backtrace as JSON, with source lines and inlined frames, and that as text. */
#ifndef CSMON_OUTPUT_BACKTRACE_H
#define CSMON_OUTPUT_BACKTRACE_H

#include <stdio.h>

#include "util/json.h"
#include "analysis/backtrace/backtrace.h"
#include "storage/input.h"

/* It warns in @quality of debug information that it could not use. */
json_t *backtrace_json(const struct backtrace *backtrace, const struct trigger *trigger,
		       struct quality *quality);
void backtrace_print(FILE *out, const json_t *json);

#endif
