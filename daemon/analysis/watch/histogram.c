// SPDX-License-Identifier: MIT
#include "analysis/watch/histogram.h"

#include <math.h>

#define DECADE(ns) (ns), 2 * (ns), 5 * (ns)

const uint64_t histogram_bounds_ns[HISTOGRAM_BUCKETS] = {
	DECADE(NSEC_PER_USEC), DECADE(10 * NSEC_PER_USEC), DECADE(100 * NSEC_PER_USEC),
	DECADE(NSEC_PER_MSEC), DECADE(10 * NSEC_PER_MSEC), DECADE(100 * NSEC_PER_MSEC),
	DECADE(NSEC_PER_SEC),  10 * NSEC_PER_SEC,
};

static size_t bin_of(uint64_t ns)
{
	unsigned int shift = 63 - __builtin_clzll(ns | 1 << HISTOGRAM_BITS) - HISTOGRAM_BITS;

	return (shift << HISTOGRAM_BITS) + (ns >> shift);
}

static uint64_t middle_of(size_t bin)
{
	unsigned int shift = MAX(bin >> HISTOGRAM_BITS, 1) - 1;

	return ((uint64_t)(bin - (shift << HISTOGRAM_BITS)) << shift) + ((uint64_t)1 << shift) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
	histogram->count++;
	histogram->sum_ns += ns;
	histogram->max_ns = MAX(histogram->max_ns, ns);
	histogram->bins[bin_of(ns)]++;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		histogram->at_most[i] += ns <= histogram_bounds_ns[i];
}

uint64_t histogram_quantile(const struct histogram *histogram, double share)
{
	uint64_t rank = (uint64_t)ceil(share * (double)histogram->count), seen = 0;

	for (size_t bin = 0; rank < histogram->count; bin++) {
		seen += histogram->bins[bin];
		if (seen && seen >= rank)
			return MIN(middle_of(bin), histogram->max_ns);
	}
	return histogram->max_ns;
}
