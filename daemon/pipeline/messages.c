// SPDX-License-Identifier: MIT
#include "pipeline/messages.h"

#include <inttypes.h>
#include <stdio.h>

#include "decode/etm4/packet.h"
#include "pipeline/analysis.h"

/* ETE 1.3 adds the instrumentation packet. */
#define VERSION_INSTRUMENTATION 0x53

struct source {
	bool has_messages;
	struct message next; /* all but its ->event */
};

struct message_tracker {
	const struct trace_config *config;
	const struct analysis_list *analyses;
	struct source sources[];
};

char *message_text(const struct trace_config *config, const struct message *message)
{
	static const char *const types[] = {
		[MESSAGE_DATA] = "",
		[MESSAGE_FREQUENCY] = "frequency ",
		[MESSAGE_TRIGGER] = "trigger ",
		[MESSAGE_MASTER_ERROR] = "master error ",
		[MESSAGE_GLOBAL_ERROR] = "global error ",
		[MESSAGE_HARDWARE] = "hardware ",
	};
	const struct event *event = message->event;
	int bits = config->streams[message->stream].protocol == PROTOCOL_ETE ? 64 : event->bits;
	char master[16] = "", channel[16] = "", payload[24] = "flag";

	if (event->has_master)
		snprintf(master, sizeof(master), "master 0x%02x ", event->master);
	if (event->has_channel)
		snprintf(channel, sizeof(channel), "channel 0x%02x ", event->channel);
	if (bits || event->type != MESSAGE_DATA)
		snprintf(payload, sizeof(payload), "0x%0*" PRIx64, MIN(bits, 64) / 4, event->value);
	return xasprintf("%s%s%s%s%s", master, channel, types[event->type], payload,
			 bits && event->marked ? " marked" : "");
}

static bool has_messages(const struct trace_stream *stream)
{
	struct etm_config etm_config;

	if (stream->protocol != PROTOCOL_ETE)
		return !stream_has_code(stream);
	etm_config_init(&etm_config, stream);
	return etm_config.version >= VERSION_INSTRUMENTATION;
}

struct message_tracker *message_tracker_new(const struct trace_config *config,
					    const struct analysis_list *analyses)
{
	CLEANUP(free)
	struct message_tracker *tracker =
		xcalloc(1, sizeof(*tracker) + config->nr_streams * sizeof(*tracker->sources));
	bool wanted = false, any = false;

	tracker->config = config;
	tracker->analyses = analyses;
	for (unsigned int i = 0; i < analyses->count; i++)
		wanted |= !!analyses->analyses[i]->ops->message;
	for (size_t i = 0; i < config->nr_streams; i++) {
		tracker->sources[i] = (struct source){ has_messages(&config->streams[i]),
						       { .stream = i, .tid = TID_UNKNOWN } };
		any |= tracker->sources[i].has_messages;
	}
	return wanted && any ? TAKE(tracker) : NULL;
}

void message_tracker_free(struct message_tracker *tracker)
{
	free(tracker);
}

void message_begin_chunk(struct message_tracker *tracker, const struct chunk *chunk)
{
	for (size_t i = 0; i < tracker->config->nr_streams; i++) {
		struct message *next = &tracker->sources[i].next;

		if (tracker->config->streams[i].sink == chunk->sink)
			next->ns = MAX(next->ns, chunk->start_ns);
	}
}

size_t message_events_before(struct message_tracker *tracker, unsigned int stream,
			     const struct event *events, size_t count)
{
	struct message *next = &tracker->sources[stream].next;
	const struct event *event = events;

	if (!tracker->sources[stream].has_messages)
		return count;
	for (; event < events + count && event->kind != EVENT_MESSAGE; event++) {
		if (event->kind == EVENT_TIME) {
			next->ticks = event->ticks;
			next->ns = event->ns ?: next->ns;
		} else if (event->kind == EVENT_CONTEXT) {
			next->tid = event->tid;
		}
	}
	return event - events;
}

void message_deliver(struct message_tracker *tracker, unsigned int stream,
		     const struct event *event)
{
	struct message *next = &tracker->sources[stream].next;

	next->event = event;
	if (!stream_has_code(&tracker->config->streams[stream]))
		next->tid = event->writer ?: TID_UNKNOWN;
	ANALYSES_CALL(tracker->analyses, message, next);
}
