/* SPDX-License-Identifier: MIT */
/* Writes a Perfetto trace, a packet at a time.  Tracks are numbered from 1. */
#ifndef CSMON_OUTPUT_PERFETTO_H
#define CSMON_OUTPUT_PERFETTO_H

#include <stdio.h>

#include "process/addr-space.h"

/* Starts as zeros after @out. */
struct perfetto {
	FILE *out;
	uint64_t size; /* bytes so far */
	uint64_t end; /* the latest time so far */

	/* private */
	uint8_t *packed;
	size_t room;
	uint64_t *latest; /* the time of each track's last event */
	size_t nr_tracks;
};

enum slice_edge { SLICE_BEGIN, SLICE_END, SLICE_INSTANT };

struct slice_event {
	enum slice_edge edge;
	uint64_t
		time; /* one before the track's last is moved up to that, or slices would not nest */
	/* Either may be left out.  A name that comes with a number need only be the number later. */
	const char *name;
	uint64_t name_number;
	uint64_t arrow_from, arrow_to; /* the number of an arrow that starts or ends here; or 0 */
};

/* With a @beside that is not 0, it is shown next to that thread's track. */
uint32_t perfetto_track(struct perfetto *perfetto, const char *name, uint32_t beside);
uint32_t perfetto_thread_track(struct perfetto *perfetto, const struct thread_info *thread);
void perfetto_event(struct perfetto *perfetto, uint32_t track, const struct slice_event *event);
/* A slice with nothing inside, or an instant if it has no length. */
void perfetto_span(struct perfetto *perfetto, uint32_t track, uint64_t from, uint64_t until,
		   const char *name);
void perfetto_clear(struct perfetto *perfetto);

#endif
