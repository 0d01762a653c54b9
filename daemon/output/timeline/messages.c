// SPDX-License-Identifier: MIT
#include "output/timeline/messages.h"

#include <uthash.h>

/* Further channels share their source's own track. */
#define MAX_TRACKS 256

#define STREAM_SHIFT 48
#define NO_CHANNEL (((uint64_t)1 << STREAM_SHIFT) - 1)

struct message_track {
	uint64_t key; /* the stream, and then thread or master, and channel; or NO_CHANNEL */
	uint32_t number;
	UT_hash_handle hh;
};

static char *track_name(const struct trace_stream *stream, const struct event *event, bool whole)
{
	const char *protocol = protocol_names[stream->protocol];

	if (stream->protocol == PROTOCOL_ETE)
		return xasprintf("Messages of CPU %d", stream->cpu);
	if (whole)
		return xasprintf("%s %#x", protocol, stream->trace_id);
	if (event->writer)
		return xasprintf("Messages of thread %d, channel 0x%02x", event->writer,
				 event->channel);
	if (!event->has_master)
		return xasprintf("%s %#x, channel 0x%02x", protocol, stream->trace_id,
				 event->channel);
	return xasprintf("%s %#x, master 0x%02x, channel 0x%02x", protocol, stream->trace_id,
			 event->master, event->channel);
}

static struct message_track *find_track(const struct message_tracks *tracks, uint64_t key)
{
	struct message_track *track;

	HASH_FIND(hh, tracks->tracks, &key, sizeof(key), track);
	return track;
}

static uint32_t track_of(struct message_tracks *tracks, const struct message *message)
{
	const struct event *event = message->event;
	uint64_t source = (uint64_t)message->stream << STREAM_SHIFT | NO_CHANNEL;
	uint64_t origin = event->writer ? UINT16_MAX + (uint64_t)event->writer : event->master;
	uint64_t key = source - NO_CHANNEL + (origin << 16 | event->channel);
	struct message_track *track = event->has_channel ? find_track(tracks, key) : NULL;
	CLEANUP(free) char *name = NULL;

	if (!track && (!event->has_channel || HASH_COUNT(tracks->tracks) >= MAX_TRACKS)) {
		key = source;
		track = find_track(tracks, key);
	}
	if (track)
		return track->number;
	name = track_name(&tracks->job->input->config.streams[message->stream], event,
			  key == source);
	track = xcalloc(1, sizeof(*track));
	*track = (struct message_track){ key, perfetto_track(tracks->perfetto, name, 0) };
	HASH_ADD(hh, tracks->tracks, key, sizeof(key), track);
	return track->number;
}

void message_tracks_draw(struct message_tracks *tracks, const struct message *message,
			 uint64_t instructions)
{
	const struct export_job *job = tracks->job;
	CLEANUP(free) char *text = message_text(&job->input->config, message);

	tracks->latest = job->timed ? message->ns ?: job->start_ns :
				      MAX(instructions, tracks->latest + 1);
	perfetto_span(tracks->perfetto, track_of(tracks, message), tracks->latest, 0, text);
}

void message_tracks_clear(struct message_tracks *tracks)
{
	struct message_track *track = tracks->tracks, *next;

	HASH_CLEAR(hh, tracks->tracks);
	for (; track; track = next) {
		next = track->hh.next;
		free(track);
	}
}
