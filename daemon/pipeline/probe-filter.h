/* SPDX-License-Identifier: MIT */
/* The probe sites that some analysis wants. */
#ifndef CSMON_PIPELINE_PROBE_FILTER_H
#define CSMON_PIPELINE_PROBE_FILTER_H

#include "symbols/probes.h"

struct analysis_list;

bool analyses_want_probes(const struct analysis_list *analyses);
/* The first such site of @table, from index @first on, that lies before @end; else its count. */
size_t probe_next_wanted(const struct analysis_list *analyses, const struct probe_table *table,
			 size_t first, uint64_t end);

#endif
