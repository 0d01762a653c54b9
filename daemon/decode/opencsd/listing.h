/* SPDX-License-Identifier: MIT */
/* Chunks as a list of packets, as OpenCSD prints them.  It needs no images. */
#ifndef CSMON_DECODE_OPENCSD_LISTING_H
#define CSMON_DECODE_OPENCSD_LISTING_H

#include "trace/chunk.h"
#include "trace/config.h"
#include "trace/quality.h"

/* Lent until the handler returns. */
struct listed_packet {
	unsigned int stream;
	uint64_t offset; /* among the bytes of its stream */
	const uint8_t *bytes;
	size_t len; /* 0 where trace was lost */
	const char *text;
};

typedef void (*packet_handler)(void *context, const struct listed_packet *packet);

struct listing;

/* @config must outlive it. */
struct listing *listing_new(const struct trace_config *config, packet_handler handler,
			    void *context);
void listing_free(struct listing *listing);
DEFINE_CLEANUP(struct listing *, listing_free)

/* Fails, after listing the rest, if the chunk is the first with bytes that OpenCSD cannot read. */
int listing_feed(struct listing *listing, const struct chunk *chunk);
/* Lists the packets that were cut short by the end of the input, and warns of skipped trace. */
void listing_finish(struct listing *listing, struct quality *quality);

#endif
