/* SPDX-License-Identifier: MIT */
/*
 * Withholds the ETMv4 packet sequences that make OpenCSD read freed memory, by mirroring
 * just enough of its state.  Damaged trace can hold any of them.  Also steers it around valid
 * sequences that it decodes wrongly.
 */
#ifndef CSMON_DECODE_OPENCSD_WORKAROUNDS_H
#define CSMON_DECODE_OPENCSD_WORKAROUNDS_H

#include "decode/etm4/packet.h"
#include "decode/event.h"

struct workarounds {
	/* Its return stack, which must not be popped when empty. */
	unsigned int returns;
	bool pop_due;
	/* A bit for each speculative element, newest lowest. */
	uint64_t not_atoms, before_address;
	/* A context packet puts it back in the instruction set of the latest address packet. */
	bool in_flow; /* a range has come since that, and the two below are known */
	uint8_t address_isa, next_isa;
};

enum verdict {
	VERDICT_SAFE,
	VERDICT_BAD_TRACE,
	VERDICT_TOO_OLD, /* a later OpenCSD could take it */
};

/* Whether atoms must go one to a packet, with workaround_range() in between. */
bool workaround_splits_atoms(const struct etm_config *etm_config);
/* Whether OpenCSD can safely decode a trace unit with these settings at all. */
bool workaround_admits_unit(const struct etm_config *etm_config);

/*
 * Whether exception return packets must go as function return packets, and the unit as an ETMv4.2.
 * On an Armv8-M core, commits count both, but OpenCSD counts only the latter.
 */
bool workaround_renames_returns(const struct trace_stream *stream);
/* To be called for each of those packets on an M-profile core. */
void workaround_return(struct workarounds *workarounds);

/* Whether @packet is a context that would put OpenCSD in the wrong instruction set. */
bool workaround_withholds_context(const struct workarounds *workarounds,
				  const struct packet *packet);
/* To be called for each range, with the instruction set in which execution goes on. */
void workaround_flow(struct workarounds *workarounds, const struct event *range, enum isa next);

/* To be called for each packet before OpenCSD gets it. */
enum verdict workaround_packet(struct workarounds *workarounds, const struct etm_config *etm_config,
			       const struct packet *packet);
/* To be called for each range that OpenCSD finds, reported or not. */
void workaround_range(struct workarounds *workarounds, const struct event *range);

#endif
