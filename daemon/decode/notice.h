/* SPDX-License-Identifier: MIT */
/* The decoder's warnings. */
#ifndef CSMON_DECODE_NOTICE_H
#define CSMON_DECODE_NOTICE_H

#include "decode/decode.h"

enum notice {
	NOTICE_CODE_MISMATCH,
	/* Trace was skipped, and counted as such. */
	NOTICE_FAST_ONLY,
	NOTICE_LONG_SYNC_INTERVAL,
	NOTICE_REFUSED,
	NOTICE_WRONG_LIBRARY,
	/* No OpenCSD is known to get this right.  It makes the result incomplete. */
	NOTICE_CONTEXT_ISA,
	/* The OpenCSD in use is too old for what the trace holds. */
	NOTICE_ETE,
	NOTICE_ITM,
	NOTICE_PAUTH_LR,
	NOTICE_CMPBR,
	NOTICE_POE2,
	NOTICE_LOOPS,
	NOTICE_SPECULATION,
	NOTICES
};

/* Whether the OpenCSD in use is too old for the feature of a notice in the last group. */
bool notice_applies(enum notice notice);
/* Adds the warning.  Those of the last group also make the result incomplete. */
void notice_give(enum notice notice, struct quality *quality);
/* For a process whose JIT code is known only from readings of writable memory. */
void notice_unverified(const char *comm, struct quality *quality);
/* For the streams with these trace @ids, if there are any. */
void notice_never_synced(const uint64_t *ids, struct quality *quality);

#endif
