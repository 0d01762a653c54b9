/* SPDX-License-Identifier: MIT */
/*
 * What passes over a control connection once the service has agreed to share its capture.  The
 * client sends packets of one byte, an enum wire_order.  The service sends messages: a packet with
 * a head, and then a body in as many as it takes.  Both ends are the same release of csmon.
 */
#ifndef CSMON_CAPTURE_SHARE_WIRE_H
#define CSMON_CAPTURE_SHARE_WIRE_H

#include "trace/record.h"
#include "capture/source.h"

/* The service answers each with WIRE_DONE, behind the records that it has made ready. */
enum wire_order { ORDER_START, ORDER_FLUSH, ORDER_STOP };

enum wire_kind { WIRE_CONFIG, WIRE_CHUNK, WIRE_SCHED, WIRE_HEALTH, WIRE_DONE };

struct wire_head {
	uint32_t kind;
	uint32_t backlog_percent; /* how much waits behind it, of all that may */
	uint64_t len; /* of the body */
	union {
		struct {
			uint64_t clock_error_ns, nr_sinks; /* the body has sinks, then streams */
		} config;
		struct chunk chunk;
		struct {
			int32_t cpu, running;
			uint64_t start_ns, end_ns;
		} sched;
		struct source_health health; /* the body has the untraced CPUs */
	};
};

/* What a client has learnt from the messages so far.  Starts as zeros. */
struct wire_state {
	struct trace_config config;
	struct source_health health;
	struct record_list records;
};

int wire_send_config(int fd, const struct trace_config *config);
/* A chunk or a batch of scheduling events. */
int wire_send_record(int fd, const struct record *record, unsigned int backlog_percent);
int wire_send_health(int fd, const struct source_health *health);
int wire_send_done(int fd);

/* Waits for one message, adds it to @state, and returns its kind. */
int wire_receive(int fd, struct wire_state *state);
void wire_state_clear(struct wire_state *state);

#endif
