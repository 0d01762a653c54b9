/* SPDX-License-Identifier: MIT */
/* What a client needs of a capture that it is to share, and the settings that serve both. */
#ifndef CSMON_SERVICE_SHARE_REQUEST_H
#define CSMON_SERVICE_SHARE_REQUEST_H

#include "util/json.h"
#include "capture/settings.h"

struct share_request {
	/* The processes are those that it needs whole.  It names no code, CPU or source. */
	struct capture_settings needs;
	bool apart; /* it wants no other process's trace, and no gap for their sake */
	int32_t reader; /* its own process, as it knows itself */
};

/* The "share" of a "borrow" command. */
json_t *share_request_json(const struct share_request *request);
int share_request_parse(const json_t *json, struct share_request *request);

/* Changes the service's @settings to serve @request too, or fails with the reason why none can. */
int share_request_merge(const struct share_request *request, struct capture_settings *settings);

#endif
