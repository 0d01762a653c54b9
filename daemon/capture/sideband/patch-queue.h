/* SPDX-License-Identifier: MIT */
/* Reads the module's reports of patched code.  csmon.h says what they are. */
#ifndef CSMON_CAPTURE_SIDEBAND_PATCH_QUEUE_H
#define CSMON_CAPTURE_SIDEBAND_PATCH_QUEUE_H

#include <csmon.h>

#include "util/util.h"

struct patch_queue {
	uint64_t complete_ns; /* every write after this is reported; TIME_NEVER while none is */
	bool lost; /* reports were dropped; for the owner to clear */

	/* private */
	int fd;
	uint8_t *bytes;
	size_t at, len;
	uint64_t read_ns;
};

/* False without the module, and then it stays empty. */
bool patch_queue_open(struct patch_queue *queue);
void patch_queue_close(struct patch_queue *queue);
/*
 * Takes the oldest report, unless it is from after @until_ns, a time already past.  Returns its
 * bytes, which are valid until the next call, or NULL.
 */
const uint8_t *patch_queue_take(struct patch_queue *queue, uint64_t until_ns,
				struct csmon_patch *patch);

#endif
