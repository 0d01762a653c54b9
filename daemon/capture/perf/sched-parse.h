/* SPDX-License-Identifier: MIT */
/* Turns perf's switch records and tracepoint samples into scheduling events. */
#ifndef CSMON_CAPTURE_PERF_SCHED_PARSE_H
#define CSMON_CAPTURE_PERF_SCHED_PARSE_H

#include "perf/tracepoint.h"

enum sched_probe {
	PROBE_SWITCH,
	PROBE_WAKING,
	PROBE_TIMER_START,
	PROBE_EXPIRE_ENTRY,
	PROBE_EXPIRE_EXIT,
	PROBE_SIGNAL,
	SCHED_PROBES
};

extern const struct sched_probe_kind {
	const char *event;
	const char *fields[TRACEPOINT_MAX_FIELDS + 1];
	bool has_site; /* its samples need the user's call chain and registers */
} sched_probe_kinds[SCHED_PROBES];

/* Every sample has these.  Other records end with the first two. */
#define SCHED_SAMPLE_TYPE \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)
/* Those with a site add PERF_SAMPLE_REGS_USER: arm64's x1, x2, x8, x29, lr, sp and pc. */
#define SCHED_SAMPLE_REGS (1ULL << 1 | 1ULL << 2 | 1ULL << 8 | 0xfULL << 29)
#define SCHED_SAMPLE_FRAMES 16
#define SCHED_RECORD_SIZE 512

#define SCHED_TIMER_SLOTS 4096
#define SCHED_READER_SLOTS 4096

/* Starts as zeros, apart from the tracepoints. */
struct sched_parser {
	struct tracepoint probes[SCHED_PROBES];

	/* private */
	uint64_t sleeper_function; /* that of the timers on which threads sleep; 0 until one has */
	struct started_timer {
		uint64_t timer;
		int64_t expires; /* by its own clock */
		int32_t sleeper; /* the thread that started it in a sleep call, or 0 */
	} timers[SCHED_TIMER_SLOTS];
	/* By ID, the threads that have slept in a read(). */
	struct timer_reader {
		int32_t tid;
		bool slept; /* in a read() that has yet to restart its timer */
		uint64_t function; /* of the timer that last woke it there; or 0 */
	} readers[SCHED_READER_SLOTS];
};

/* Starts as zeros, apart from the first. */
struct sched_cpu_state {
	int32_t running; /* -1 if unknown */

	/* private: the timer whose function is running, in softirq and in hardirq context */
	struct expiry {
		bool active;
		int32_t tid, sleeper;
		uint64_t due_ns, function;
	} expiries[2];
	struct sched_event
		sampled; /* with no tracepoints: the site of the switch that comes next */
};

/* When @record was written. */
uint64_t sched_record_time(const struct perf_record *record);
/*
 * Records of all CPUs come in order of time.  False if this one makes no event.  A SCHED_LOST has only
 * its ->until_ns.
 */
bool sched_parse(struct sched_parser *parser, struct sched_cpu_state *cpu,
		 const struct perf_record *record, struct sched_event *event);

#endif
