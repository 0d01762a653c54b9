/* SPDX-License-Identifier: MIT */
/* Software messages on the timeline: an instant for each, on a track for each master and channel. */
#ifndef CSMON_OUTPUT_TIMELINE_MESSAGES_H
#define CSMON_OUTPUT_TIMELINE_MESSAGES_H

#include "output/export.h"
#include "output/perfetto.h"

/* Starts as zeros after @perfetto and @job. */
struct message_tracks {
	struct perfetto *perfetto;
	const struct export_job *job;

	/* private */
	struct message_track *tracks;
	uint64_t latest;
};

/* Where the axis is not time, @instructions says how far the calls have got. */
void message_tracks_draw(struct message_tracks *tracks, const struct message *message,
			 uint64_t instructions);
void message_tracks_clear(struct message_tracks *tracks);

#endif
