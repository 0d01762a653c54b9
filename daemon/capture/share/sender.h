/* SPDX-License-Identifier: MIT */
/*
 * The service's end of a shared capture: a thread that sends a client its records.  All calls are
 * for the thread that reads the source, and only sender_stop() waits.
 */
#ifndef CSMON_CAPTURE_SHARE_SENDER_H
#define CSMON_CAPTURE_SHARE_SENDER_H

#include "trace/record.h"
#include "capture/source.h"

struct sender_options {
	int fd; /* lent; it is shut down if the client fails to read */
	const struct trace_config *config;
	bool apart; /* the client gets only the guests' trace */
	uint64_t max_backlog; /* in bytes; past it, the client has a gap */
	/* Gets the processor time that the thread uses, in parts.  May be NULL. */
	void (*on_work)(void *context, uint64_t ns);
	void *context;
};

struct sender;

/* Sends the configuration first. */
int sender_start(const struct sender_options *options, struct sender **sender);
/* Drops what has not been sent, and frees it. */
void sender_stop(struct sender *sender);

/* The threads that guests start are guests too. */
void sender_add_guest(struct sender *sender, int32_t tid);
/* The source has them now.  Processes that they forked earlier are none. */
void sender_admitted(struct sender *sender);
bool sender_has_guest(const struct sender *sender, int32_t tid);

/* A record_handler, for every record from the client's start to its stop. */
void sender_push(void *sender, const struct record *record);
/* Every unit has had a sync point since the first record, so all that follows can be decoded. */
void sender_synced(struct sender *sender);
void sender_push_health(struct sender *sender, const struct source_health *health);
void sender_push_done(struct sender *sender);

#endif
