/* SPDX-License-Identifier: MIT */
/* What Linux's own CoreSight drivers offer, and a request put in their terms. */
#ifndef CSMON_CAPTURE_PERF_PMU_H
#define CSMON_CAPTURE_PERF_PMU_H

#include "perf/cs-etm.h"
#include "capture/source.h"

#define PERF_PMU_DIR "/sys/bus/event_source/devices/cs_etm"

/* Loads the drivers.  -ENODEV if there is no cs_etm event even then. */
int perf_pmu_load(uint32_t *type);
/* Reads the unit of @cpu, which is online, from @dir.  The failure says why it cannot be traced. */
int perf_pmu_read_unit(const char *dir, int cpu, struct perf_unit *unit);
/* Whether the drivers restore @unit, and its sink, when its core has lost power while idle. */
bool perf_pmu_restores(const struct perf_unit *unit);
/* Finds the attr.config for @request, and enters it in the registers of @units. */
int perf_pmu_configure(const char *dir, const struct source_request *request,
		       struct perf_units *units, uint64_t *config);

/* The @text for PERF_EVENT_IOC_SET_FILTER, for the caller to free; "" for no filter. */
int perf_pmu_filter(const struct source_request *request, char **text);

#endif
