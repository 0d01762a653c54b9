// SPDX-License-Identifier: MIT
#include "pipeline/probe-filter.h"

#include "pipeline/analysis.h"

bool analyses_want_probes(const struct analysis_list *analyses)
{
	for (unsigned int i = 0; i < analyses->count; i++) {
		if (analyses->analyses[i]->ops->wants_probe)
			return true;
	}
	return false;
}

static bool is_wanted(const struct analysis_list *analyses, const struct probe_site *site)
{
	for (unsigned int i = 0; i < analyses->count; i++) {
		struct analysis *analysis = analyses->analyses[i];

		if (analysis->ops->wants_probe && analysis->ops->wants_probe(analysis, site))
			return true;
	}
	return false;
}

size_t probe_next_wanted(const struct analysis_list *analyses, const struct probe_table *table,
			 size_t first, uint64_t end)
{
	for (size_t i = first; i < table->count && table->sites[i].offset < end; i++) {
		if (is_wanted(analyses, &table->sites[i]))
			return i;
	}
	return table->count;
}
