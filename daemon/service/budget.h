/* SPDX-License-Identifier: MIT */
/*
 * Decides how much of each chunk the service can afford to read and to decode.
 *
 * Processor time accrues as credit at the budget's rate.  Each sink spreads that credit over as
 * much trace as it has recently delivered.  So the decoded share of a busy sink changes too slowly
 * to correlate with a periodic program, and a quiet sink beside it is decoded in full.  Watched
 * threads are decoded regardless, even on debt, so the others get what those leave.
 */
#ifndef CSMON_SERVICE_BUDGET_H
#define CSMON_SERVICE_BUDGET_H

#include "pipeline/pipeline.h"

/* The bytes that have been delivered, decaying with time. */
struct inflow {
	double bytes;
	uint64_t time_ns;
	bool shared; /* for its owner to set: they are those of several streams */
};

/* Recent sums, whose ratio is the cost of a byte. */
struct price {
	double ns, bytes;
};

struct budget {
	double cores;
	uint64_t max_lag_ns;

	/* private */
	double credit_ns;
	double overhead_room_ns; /* how much of it may yet go on other work than trace */
	bool overdrawn; /* the watched threads have run up all the debt that they may */
	bool overloaded; /* they did, and have yet to repay half of it: this is no burst */
	struct price reading, decoding;
	struct inflow all;
	uint64_t accrued_ns;
};

void budget_init(struct budget *budget, double cores, uint64_t max_lag_ns, uint64_t now);
/* For @len bytes of the sink with this @inflow, which have waited for @lag_ns. */
struct allowance budget_allowance(struct budget *budget, struct inflow *inflow, uint64_t now,
				  size_t len, uint64_t lag_ns);
/* After that: whether the watched threads in those bytes are to be decoded besides. */
bool budget_serves_watches(struct budget *budget, uint64_t lag_ns);
/* Near the end of their debt, a burst of theirs waits for credit: for so long, before the next chunk. */
uint64_t budget_watch_rest_ns(struct budget *budget, uint64_t now, uint64_t lag_ns);

void budget_charge(struct budget *budget, const struct decode_cost *cost);
/* For work that cannot be skipped.  It gets at most half of the budget, so decoding never stops. */
void budget_charge_overhead(struct budget *budget, uint64_t ns);

/* The bytes a second that the whole budget could read; fewer while it has a debt to repay. */
double budget_read_rate(const struct budget *budget);
/* Those that it could decode once read. */
double budget_decode_rate(const struct budget *budget);
/* How long to rest before the next chunk, where trace can wait and nothing need be skipped. */
uint64_t budget_rest_ns(struct budget *budget, uint64_t now);

#endif
