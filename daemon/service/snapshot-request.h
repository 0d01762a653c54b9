/* SPDX-License-Identifier: MIT */
/* What a client asks of a snapshot.  docs/control.md has the keys. */
#ifndef CSMON_SERVICE_SNAPSHOT_REQUEST_H
#define CSMON_SERVICE_SNAPSHOT_REQUEST_H

#include "util/json.h"
#include "process/match.h"

#define LIMIT_LABEL 255 /* bytes, once it is printable */

/* Plain data.  All zeros asks for all of history. */
struct snapshot_request {
	char label[LIMIT_LABEL + 1]; /* printable */
	uint64_t last_ns;
	struct task_selector tasks;
	bool stream;
};

/* Sets "label", "last", "pid" or "comm" from what a user typed. */
int snapshot_request_set(struct snapshot_request *request, const char *key, const char *value);
/* @peer is the process that sent it, or 0 if that is unknown. */
int snapshot_request_parse(json_t *json, int32_t peer, struct snapshot_request *request);
/* Such as "the last 2.00s of planner", or "" for all of history.  The caller frees it. */
char *snapshot_request_text(const struct snapshot_request *request);

#endif
