/* SPDX-License-Identifier: MIT */
/*
 * Where the trace lies in a perf.data file.  perf copies blocks of each AUX ring as they come, and
 * the kernel's AUX records say which parts of them are trace, and what was lost in between.
 */
#ifndef CSMON_STORAGE_PERF_PIECES_H
#define CSMON_STORAGE_PERF_PIECES_H

#include <sched.h>

#include "storage/perf/file.h"

/* Bytes of trace that lie together in the file; with none, a gap. */
struct piece {
	struct perf_section bytes;
	uint64_t started_ns; /* when its CPU last began to trace; 0 if unknown */
	uint64_t end_ns;
	uint64_t order; /* among those of one time */
	uint64_t dropped;
	int32_t cpu; /* that ended it, or -1; a shared sink also holds the others' trace */
	int32_t tid; /* the owner of its ring, or 0 for a CPU's ring */
	uint8_t gap; /* enum gap_cause before it, or NO_GAP */
	bool unframed;
	bool continues; /* the previous piece, within one run of the sink */
};

struct perf_pieces {
	/* What the records say. */
	struct aux_block *blocks;
	size_t nr_blocks;
	struct aux_run *runs;
	size_t nr_runs;
	uint64_t *started_ns; /* by CPU */
	struct sink_starts {
		cpu_set_t cpus;
		size_t count, emptyings;
		int32_t first_tid;
		bool several_threads;
	} starts;

	/* The result, in order of time, with every byte once. */
	struct piece *pieces;
	size_t count;
	uint64_t announced, absent; /* bytes that AUX records promise, and those not in the file */
};

/* Adds any record that says where trace lies, and ignores the rest.  Starts from zeros. */
int perf_pieces_add(struct perf_pieces *pieces, struct perf_record *record,
		    const struct perf_section *payload);
/* Makes the result.  Without @timed, the order is the file's. */
int perf_pieces_match(struct perf_pieces *pieces, int fd, bool timed);
/*
 * Whether two threads can have left a shared sink to each other.  Linux then discards its contents
 * at the next start, with no record.
 */
bool perf_pieces_may_be_discarded(const struct perf_pieces *pieces);
void perf_pieces_clear(struct perf_pieces *pieces);

#endif
