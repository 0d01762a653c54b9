/* SPDX-License-Identifier: MIT */
/* The explanation of a stored capture, and its writers. */
#ifndef CSMON_OUTPUT_EXPLAIN_EXPLAIN_H
#define CSMON_OUTPUT_EXPLAIN_EXPLAIN_H

#include <stdio.h>

#include "util/json.h"
#include "analysis/explain/explain.h"
#include "storage/input.h"

/*
 * Explains what @request asks, or with a ->tid of 0 the input's trigger.  If only a part of the input
 * can be read, it fails but still has causes.  @explanation starts as zeros, and is to be cleared.
 */
int explain_input(struct input *input, const struct explain_request *request,
		  struct explanation *explanation);
/* The leading cause of a watch's snapshot in one line, for the caller to free; NULL on failure. */
char *explain_snapshot_briefly(const char *path);

void explanation_print(FILE *out, const struct explanation *explanation);
/* "93% blocked in ...; woken by ...", for the caller to free. */
char *explanation_line(const struct explanation *explanation);
json_t *explanation_json(const struct explanation *explanation);

#endif
