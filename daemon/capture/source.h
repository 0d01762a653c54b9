/* SPDX-License-Identifier: MIT */
/* A source of records: the module, the kernel's perf events, or a replayed file. */
#ifndef CSMON_CAPTURE_SOURCE_H
#define CSMON_CAPTURE_SOURCE_H

#include <sched.h>

#include "trace/config.h"
#include "process/match.h"
#include "process/resolve.h"

enum source_kind { SOURCE_AUTO, SOURCE_MODULE, SOURCE_PERF };
enum levels { LEVELS_USER, LEVELS_KERNEL, LEVELS_BOTH };
enum swap_kind { SWAP_FREE, SWAP_QUIESCED };
enum timestamps { TIMESTAMPS_OFF, TIMESTAMPS_SPARSE, TIMESTAMPS_DENSE };

/* What to trace, with every name already resolved.  The opener's own process is never traced. */
struct source_request {
	cpu_set_t cpus; /* empty for all */
	enum levels levels;

	/* Whole processes, with children started later.  One match is enough; none set means all. */
	int32_t pids[SELECTOR_MAX_PIDS];
	size_t nr_pids;
	const char *comm; /* a list, for comm_list_parse(); it also matches single threads */
	const char *cgroup;
	bool selects; /* select() may add more, so that none set means none */

	struct code_range ranges[MAX_CODE_RANGES];
	size_t nr_ranges;
	struct code_range start, stop; /* only their ->start counts */

	enum swap_kind swap;
	uint64_t
		max_stall_ns; /* the longest that a swap may hold a CPU; 0 for the source's limit */
	cpu_set_t isolated; /* these are to get no interrupt, as far as the source can */
	uint64_t ring_size; /* for each sink; 0 for a size that suits the sink's CPUs */
	/* So much memory, over all sinks, may be out on loan besides.  With 0, no chunk is lent. */
	uint64_t loan_size;
	enum timestamps timestamps;
	uint32_t timestamp_cycles; /* between dense ones; 0 for the default */
	bool traces_own_program; /* the processes are forks of this one, which decode nothing */
	bool sched; /* yield scheduling records too, as far as the source can */
	bool messages; /* capture an STM too, where the source can */
	bool cycles;
};

struct source_health {
	uint64_t worst_stall_ns; /* the longest that a traced CPU was held */
	uint64_t faults; /* of the hardware, recovered from or not */
	char last_fault[200];
	/* How full the fullest ring is, from 0 to 100. */
	unsigned int ring_percent;
	const struct untraced_cpu *untraced; /* valid until the next call */
	size_t nr_untraced;
	const char *cut_off; /* why a shared source has ended early; or NULL */
};

#define NO_SCHED_WARNING "there are no scheduling records, and so no run times or thread watches: "

/* Processes that are traced for a second user of a capture, with the children that they start. */
struct guests {
	int32_t pids[SELECTOR_MAX_PIDS];
	size_t nr_pids;
	int32_t reader; /* that user, who is not traced */
	/*
	 * Unless this is 0, they share no sync interval with other tasks, and a swap holds their CPUs
	 * for up to so long.
	 */
	uint64_t max_stall_ns;
};

struct source;

/* Failures come through fail(), and end the capture. */
struct source_ops {
	/* Before start(): adds these processes to a request that ->selects, unless they have ended. */
	int (*select)(struct source *source, const int32_t *pids, size_t count);
	int (*start)(struct source *source);
	/* 1 and a record for the caller to put; 0 if there is none now; -ENODATA after the last. */
	int (*read)(struct source *source, struct record *record);
	/* On return, read() can yield everything that was traced before the call.  NULL for a replay. */
	int (*flush)(struct source *source);
	/* Likewise, and tracing has ended. */
	int (*stop)(struct source *source);
	/*
	 * From now on, strobes these threads and no others.  It flushes, so that chunks end at the
	 * change.  NULL if the source or its trace units cannot strobe.
	 */
	int (*strobe)(struct source *source, const struct strobe *strobes, size_t count);
	/*
	 * Whether @sink needs its oldest lent chunk back, to keep room for what arrives.  NULL if it
	 * never does.
	 */
	bool (*wants_loan_back)(struct source *source, unsigned int sink);
	/*
	 * Follows the process @pid again, after it or its parent made an exec that gained privileges.
	 * Returns 1 if it may have run untraced.  NULL if the source never loses a process so.
	 */
	int (*rejoin)(struct source *source, int32_t pid);
	/* Replaces the guests, and forces a sync point on every unit.  NULL if it can have none. */
	int (*set_guests)(struct source *source, const struct guests *guests);
	void (*health)(struct source *source, struct source_health *health);
	/* Stops if need be, gives up the hardware and frees the source.  No chunk may be on loan. */
	void (*close)(struct source *source);
};

struct source {
	const struct source_ops *ops;
	const char *name; /* "module", "perf" or "replay" */
	struct trace_config config; /* complete once the source is open */
	int fd; /* readable when read() has work to do */
	char *warning; /* what of the request it goes without, and why; or NULL */
};

/*
 * Each claims the hardware and sets it up, but does not start it.  -ENODEV means that this source
 * has nothing to offer on this machine, so that another may be tried.
 */
int module_source_open(const struct source_request *request, struct source **source);
/* It may confine this process to CPUs that it does not trace, until it is closed. */
int perf_source_open(const struct source_request *request, struct source **source);

/* Opens the source of this @kind.  SOURCE_AUTO takes the module where it has a complete path. */
int source_open(enum source_kind kind, const struct source_request *request,
		struct source **source);

#endif
