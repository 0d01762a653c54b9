/* SPDX-License-Identifier: MIT */
/* What software wrote to an STM, an ITM or an ETE, with its origin and time. */
#ifndef CSMON_PIPELINE_MESSAGES_H
#define CSMON_PIPELINE_MESSAGES_H

#include "trace/config.h"
#include "decode/event.h"

struct message {
	const struct event *event; /* an EVENT_MESSAGE: payload, master and channel */
	unsigned int stream;
	int32_t tid; /* TID_UNKNOWN, except from an ETE or the module's STM */
	/* Of its own timestamp, or else of the stream's latest; 0 if unknown. */
	uint64_t ticks;
	uint64_t ns; /* the same, or the start of its chunk if that is later */
};

/* As "master 0x41 channel 0x02 0x10000002 marked", for the caller to free. */
char *message_text(const struct trace_config *config, const struct message *message);

struct analysis_list;
struct message_tracker;

/* Both are lent.  NULL if no analysis takes messages, or no stream can have any. */
struct message_tracker *message_tracker_new(const struct trace_config *config,
					    const struct analysis_list *analyses);
void message_tracker_free(struct message_tracker *tracker);
void message_begin_chunk(struct message_tracker *tracker, const struct chunk *chunk);
/* Takes the events up to the first message, and returns how many they are. */
size_t message_events_before(struct message_tracker *tracker, unsigned int stream,
			     const struct event *events, size_t count);
void message_deliver(struct message_tracker *tracker, unsigned int stream,
		     const struct event *event);

#endif
