/* SPDX-License-Identifier: MIT */
/* OpenCSD's callbacks: the code that it reads, and the elements that it finds. */
#ifndef CSMON_DECODE_OPENCSD_CALLBACKS_H
#define CSMON_DECODE_OPENCSD_CALLBACKS_H

#include "decode/opencsd/tree.h"
#include "decode/opencsd/workarounds.h"
#include "decode/walk.h"

/* What is known about the run of trace that an OpenCSD decoder has been fed. */
struct session {
	/* An ETMv4 packet has given these.  Until then the library has those from before its reset. */
	bool has_id, has_vmid;
	bool busy; /* within a call into the tree */
	bool failed; /* the trace is bad, and the session must end */
	bool in_exception; /* an exception packet waits for its address, or is being followed */
	bool addressed; /* an address has come, other than an exception's */
	bool target_due; /* an A64 indirect branch was taken, and no return stack is in use */
	unsigned int atoms_left; /* of the packet, that have not led to a range */
	uint64_t muted; /* elements of this many first bytes are not reported */
	struct workarounds workarounds;
	uint32_t fetched; /* bytes of code since the last element */
	uint32_t queued; /* packets since the last element */
	int32_t writer; /* the thread that an STM has last named, or 0 */
	bool unselected; /* its latest message is not wanted */

	/* Held back until it is known whether an exception follows from the same packet. */
	ocsd_trc_index_t held_index;
	bool holds_range, holds_missing;
	struct event range;
	uint64_t missing;
};

struct opencsd {
	struct tree tree;
	struct walk *walk; /* during each call into the tree */
	bool stale; /* the tree may have cached code that is no longer there */
	struct session session;
	struct opencsd *next_spare;
};

/* The callbacks' context is a struct opencsd. */
ocsd_datapath_resp_t callback_take(const void *context, ocsd_trc_index_t index, uint8_t id,
				   const ocsd_generic_trace_elem *element);
uint32_t callback_fetch(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
			uint32_t len, uint8_t *bytes);

/* Elements in csmon's terms.  A range has no image yet. */
struct event callback_range(const ocsd_generic_trace_elem *element);
struct context callback_context(const ocsd_pe_context *context);

/* Reports what was held back.  To be called after each call into the tree. */
void callback_release(struct opencsd *opencsd);

#endif
