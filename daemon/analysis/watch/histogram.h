/* SPDX-License-Identifier: MIT */
/* A distribution of durations in fixed memory. */
#ifndef CSMON_ANALYSIS_WATCH_HISTOGRAM_H
#define CSMON_ANALYSIS_WATCH_HISTOGRAM_H

#include "util/util.h"

/* Each doubling is cut into 1 << HISTOGRAM_BITS bins. */
#define HISTOGRAM_BITS 6
#define HISTOGRAM_BINS ((65 - HISTOGRAM_BITS) << HISTOGRAM_BITS)
#define HISTOGRAM_BUCKETS 22

/* Round upper bounds for Prometheus: 1us, 2us, 5us and so on to 10s. */
extern const uint64_t histogram_bounds_ns[HISTOGRAM_BUCKETS];

/* Starts as all zeros. */
struct histogram {
	uint64_t count, sum_ns, max_ns;
	/* Exactly how many were at most each bound.  The bucket "+Inf" is @count. */
	uint64_t at_most[HISTOGRAM_BUCKETS];

	/* private */
	uint64_t bins[HISTOGRAM_BINS];
};

void histogram_add(struct histogram *histogram, uint64_t ns);
/* What @share (0.99) of the durations did not exceed, to within 1%; 0 if there are none. */
uint64_t histogram_quantile(const struct histogram *histogram, double share);

#endif
