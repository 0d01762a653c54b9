/* SPDX-License-Identifier: MIT */
/* How often a trigger saves a snapshot. */
#ifndef CSMON_SERVICE_RATELIMIT_H
#define CSMON_SERVICE_RATELIMIT_H

#include "util/util.h"

/* Each watch may save a burst of this many snapshots, and then one in each period. */
#define RATELIMIT_BURST 3
#define RATELIMIT_PERIOD_NS (10 * NSEC_PER_SEC)

/* Whether a trigger may save one at @now.  @free_ns is its own, and starts as 0. */
static inline bool ratelimit_allows(uint64_t free_ns, unsigned int burst, uint64_t now)
{
	return free_ns <= now + (burst - 1) * RATELIMIT_PERIOD_NS;
}

/* It has saved one. */
static inline void ratelimit_charge(uint64_t *free_ns, uint64_t now)
{
	*free_ns = MAX(*free_ns, now) + RATELIMIT_PERIOD_NS;
}

#endif
