// SPDX-License-Identifier: MIT
#include "service/budget.h"

#include <math.h>

/* These four are times at the budget's rate.  Credit is saved up for a burst. */
#define BURST_NS 1e9
/* Watched threads may run up this debt.  They are then sampled until some of it is paid. */
#define WATCH_DEBT_NS 2e9
#define WATCH_PAUSE_NS 100e6
/* Past this one, nothing is read. */
#define MAX_DEBT_NS 2.5e9

/* As debt grows to this, what may be read falls to this part.  A watch needs room for a burst. */
#define REPAY_DEBT_NS 1e9
#define REPAY_READ_PART 0.2

/* Credit is spread over this much time. */
#define HORIZON_NS 250e6
/* What a sink gets in that time even on debt: enough for the quiet streams in it. */
#define QUIET_BYTES (64 * KIB)
/* The part of the budget that all sinks together get even on debt. */
#define SAMPLE_PART 0.1
/* To find a shared sink's quiet streams, this goes on reading all of it, or else on spans of it. */
#define READ_ALL_PART 0.75
#define READ_PART 0.6
#define OVERHEAD_PART 0.5
/* Spans are made smaller, and so less efficient, until there are this many in HORIZON_NS. */
#define SPANS_WANTED 100
#define SPAN_MIN (8 * KIB)
#define SPAN_MAX (32 * KIB)
/* Watched threads may wait for so many times decode.max_lag, and quiet streams for so many. */
#define WATCH_LAGS 10
#define QUIET_LAGS 4
/* The part of a late chunk that is then decoded, for those. */
#define LATE_PART 0.125

/* The cost of a byte is averaged over about this many, and starts as these guesses. */
#define PRICE_SPAN_BYTES 8e6
#define FIRST_READING_NS 0.5
#define FIRST_DECODING_NS 8.0
#define FIRST_PRICE_BYTES 64e3

static double price_of(const struct price *price)
{
	return price->ns / price->bytes;
}

static void price_add(struct price *price, uint64_t bytes, uint64_t ns)
{
	/* Decay by time too, or a costly interval would linger while little is being decoded. */
	double keep = PRICE_SPAN_BYTES / (PRICE_SPAN_BYTES + (double)bytes + (double)ns / 16);

	if (!bytes)
		return;
	price->ns = price->ns * keep + (double)ns + 1;
	price->bytes = price->bytes * keep + (double)bytes;
}

void budget_init(struct budget *budget, double cores, uint64_t max_lag_ns, uint64_t now)
{
	*budget = (struct budget){
		.cores = cores,
		.max_lag_ns = max_lag_ns,
		.credit_ns = cores * BURST_NS,
		.reading = { FIRST_READING_NS * FIRST_PRICE_BYTES, FIRST_PRICE_BYTES },
		.decoding = { FIRST_DECODING_NS * FIRST_PRICE_BYTES, FIRST_PRICE_BYTES },
		.accrued_ns = now,
	};
}

static void accrue(struct budget *budget, uint64_t now)
{
	double earned = budget->cores * (double)(now - budget->accrued_ns);
	double most = budget->cores * BURST_NS;

	budget->accrued_ns = now;
	budget->credit_ns = MIN(budget->credit_ns + earned, most);
	budget->overhead_room_ns = MIN(budget->overhead_room_ns + earned * OVERHEAD_PART,
				       most * OVERHEAD_PART);
}

/* Returns what part of the recent bytes these are. */
static double flow_in(struct inflow *inflow, uint64_t now, size_t len)
{
	inflow->bytes *= exp(-(double)(now - inflow->time_ns) / HORIZON_NS);
	inflow->bytes += (double)len;
	inflow->time_ns = now;
	return len ? (double)len / inflow->bytes : 0;
}

/* What @spend_ns buys of @len bytes. */
static struct allowance buy(const struct budget *budget, bool shared, size_t len, double spend_ns)
{
	double reading = price_of(&budget->reading), decoding = price_of(&budget->decoding);
	double bytes = spend_ns / (reading + decoding), read = bytes;

	if (bytes >= (double)len)
		return (struct allowance){ len, len };
	if (shared) {
		read = MAX(spend_ns * READ_PART / reading, bytes);
		if ((double)len * reading <= spend_ns * READ_ALL_PART)
			read = (double)len;
		bytes = (spend_ns - read * reading) / decoding;
	}
	return (struct allowance){ (size_t)bytes, (size_t)read };
}

struct allowance budget_allowance(struct budget *budget, struct inflow *inflow, uint64_t now,
				  size_t len, uint64_t lag_ns)
{
	double part = flow_in(inflow, now, len), part_of_all = flow_in(&budget->all, now, len);
	double left_ns = (double)(budget->max_lag_ns - MIN(lag_ns, budget->max_lag_ns)), spend_ns;
	struct allowance afforded, allowance;

	accrue(budget, now);
	if (lag_ns / QUIET_LAGS > budget->max_lag_ns ||
	    budget->credit_ns < -budget->cores * MAX_DEBT_NS)
		return (struct allowance){ 0 };
	/* At most half of each, so that credit and time are left for the chunks behind this one. */
	spend_ns = MAX(budget->credit_ns * MIN(part, 0.5),
		       budget->cores * SAMPLE_PART * HORIZON_NS * part_of_all);
	afforded = buy(budget, inflow->shared, len, spend_ns);
	allowance = buy(budget, inflow->shared, len,
			MIN(spend_ns, left_ns * MAX(budget->cores, 1) / 2));

	if (inflow->shared && afforded.read == len) {
		allowance.read = len;
		allowance.bytes = MAX(allowance.bytes,
				      MIN(afforded.bytes, (size_t)((double)len * LATE_PART)));
	}
	allowance.bytes = MAX(allowance.bytes, (size_t)(QUIET_BYTES * part)) + 1;
	if (allowance.bytes >= len)
		return (struct allowance){ DECODE_ALL };
	allowance.turn = (size_t)((double)allowance.bytes / part);
	allowance.span = (size_t)MIN(MAX((double)allowance.bytes / part / SPANS_WANTED, SPAN_MIN),
				     SPAN_MAX);
	return allowance;
}

bool budget_serves_watches(struct budget *budget, uint64_t lag_ns)
{
	double debt_ns = WATCH_DEBT_NS - (budget->overdrawn ? WATCH_PAUSE_NS : 0);

	budget->overdrawn = budget->credit_ns < -budget->cores * debt_ns;
	if (budget->overdrawn || budget->credit_ns > -budget->cores * REPAY_DEBT_NS)
		budget->overloaded = budget->overdrawn;
	return !budget->overdrawn && lag_ns / WATCH_LAGS <= budget->max_lag_ns;
}

uint64_t budget_watch_rest_ns(struct budget *budget, uint64_t now, uint64_t lag_ns)
{
	uint64_t debt_ns = budget_rest_ns(budget, now);
	uint64_t rest_ns = debt_ns - MIN(debt_ns, (uint64_t)(WATCH_DEBT_NS - WATCH_PAUSE_NS));

	/* The last of the lags is left for the chunk that comes next. */
	if (budget->overloaded || (lag_ns + rest_ns) / (WATCH_LAGS - 1) > budget->max_lag_ns)
		return 0;
	return rest_ns;
}

void budget_charge(struct budget *budget, const struct decode_cost *cost)
{
	budget->credit_ns -= (double)(cost->split_ns + cost->decode_ns);
	price_add(&budget->reading, cost->read_bytes, cost->split_ns);
	price_add(&budget->decoding, cost->bytes, cost->decode_ns);
}

void budget_charge_overhead(struct budget *budget, uint64_t ns)
{
	double charged = MIN((double)ns, budget->overhead_room_ns);

	budget->overhead_room_ns -= charged;
	budget->credit_ns -= charged;
}

double budget_read_rate(const struct budget *budget)
{
	double debt = MAX(-budget->credit_ns, 0) / (budget->cores * REPAY_DEBT_NS);

	return budget->cores * NSEC_PER_SEC / price_of(&budget->reading) *
	       MAX(1 - debt, REPAY_READ_PART);
}

double budget_decode_rate(const struct budget *budget)
{
	return budget->cores * NSEC_PER_SEC / price_of(&budget->decoding);
}

uint64_t budget_rest_ns(struct budget *budget, uint64_t now)
{
	accrue(budget, now);
	return budget->credit_ns < 0 ? (uint64_t)(-budget->credit_ns / budget->cores) : 0;
}
