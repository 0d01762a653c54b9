/* SPDX-License-Identifier: MIT */
/* What the decoding thread does with each record and each second, apart from any locking. */
#ifndef CSMON_SERVICE_WORKER_H
#define CSMON_SERVICE_WORKER_H

#include "pipeline/pipeline.h"
#include "capture/strobe/strober.h"
#include "service/budget.h"
#include "service/config.h"
#include "service/stats.h"
#include "service/watches.h"

enum pace {
	PACE_BUDGET, /* what the budget cannot afford is skipped */
	PACE_BACKPRESSURE, /* the source can wait for the budget, so nothing is skipped */
	PACE_UNLIMITED, /* there is no budget; with ->traces_all, only watched threads are decoded */
	PACE_NONE, /* everything is skipped */
};

/* What the worker needs of a session, which may be closed before its trace is decoded. */
struct trace_input {
	struct trace_config config;
	struct addr_spaces *spaces;
	bool only_command; /* as in struct session */
	bool can_strobe;
};

struct worker {
	/* For its owner to set, before worker_init(). */
	enum pace pace;
	void (*on_slow)(struct worker *worker, const struct slow_call *slow);
	void (*on_strobe)(struct worker *worker, const struct strobe_table *table);

	struct pipeline *pipeline;
	struct profile *profile;
	struct budget budget;

	/* private */
	struct config config;
	struct trace_input input;
	bool running;
	struct inflow *inflows; /* one for each sink */
	struct watches watches;
	bool watches_functions;
	struct strober *strober; /* NULL if the source cannot strobe */
	uint64_t charged_ns, fed_ns;
	uint64_t decoded_ns, ticked_ns, worst_lag_ns, lag_ns;
};

void worker_init(struct worker *worker);
void worker_clear(struct worker *worker);

/* Takes the budget and the watches.  Watches keep their counts unless a rule has changed. */
void worker_configure(struct worker *worker, const struct config *config);
/* Finishes the trace so far, and starts that of @input, whose contents it takes. */
void worker_attach(struct worker *worker, const struct trace_input *input);
/* @waiting bytes are in the backlog behind @record. */
void worker_feed(struct worker *worker, const struct record *record, uint64_t arrived_ns,
		 uint64_t waiting);
/* After that: how long to rest before the next record. */
uint64_t worker_rest_ns(struct worker *worker, uint64_t arrived_ns, uint64_t waiting);
/* The service has used @used_ns of processor time in all.  What is new is taken from the budget. */
void worker_charge(struct worker *worker, uint64_t used_ns);
void worker_finish(struct worker *worker);

/*
 * Looks for the watched functions in the running processes.  worker_tick() does so too, every few
 * seconds.
 */
void worker_look_up_watches(struct worker *worker);
/* Closes a second of the windows. */
void worker_tick(struct worker *worker);
/* @waiting bytes are in the backlog.  @stats is valid until the next call, and is to be cleared. */
void worker_stats(struct worker *worker, const struct status *status, uint64_t waiting,
		  struct stats *stats);

#endif
