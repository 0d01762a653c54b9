// SPDX-License-Identifier: MIT
#include "capture/deaths/signal-sample.h"

#include "util/fatal-signal.h"

bool signal_sample_parse(const struct tracepoint probes[PROBES], struct fields body,
			 struct signal_event *event)
{
	const struct tracepoint *probe = probes;
	struct fields common;
	uint16_t id;

	*event = (struct signal_event){ .pid = (int32_t)fields_u32(&body) };
	event->tid = (int32_t)fields_u32(&body);
	event->time_ns = fields_u64(&body);
	fields_skip(&body, sizeof(uint32_t)); /* the size of what follows */
	common = body;
	fields_copy(&common, &id, sizeof(id));
	if (id == probe[GENERATE].id) {
		probe += GENERATE;
		event->target = (int32_t)tracepoint_field(probe, 1, &body);
	}
	event->signal = (int)tracepoint_field(probe, 0, &body);
	return fatal_signal_name(event->signal);
}
