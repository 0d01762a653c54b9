/* SPDX-License-Identifier: MIT */
/* A perf.data file as a sequence of records, in file mode, in pipe mode or compressed. */
#ifndef CSMON_STORAGE_PERF_FILE_H
#define CSMON_STORAGE_PERF_FILE_H

#include "perf/record.h"

#define PERF_FILE_MAGIC "PERFILE2"
#define PERF_FILE_MAGIC_SWAPPED "2ELIFREP"

#define LIMIT_PERF_EVENTS 1000000 /* event IDs */
#define LIMIT_PERF_RECORDS 4000000 /* of trace, and again of mappings and threads */

struct perf_section {
	uint64_t offset, size;
};

/* In pipe mode it ends after @size.  A section for each feature follows the data. */
struct perf_file_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size; /* of an event's attributes and the section with its IDs */
	struct perf_section attrs, data, unused;
	uint64_t features[4];
};

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME,
	FEATURE_OSRELEASE,
	FEATURE_ARCH = 6,
	FEATURE_AUXTRACE = 18
};

/* The body of PERF_REC_AUXTRACE: @size bytes of an AUX ring, from its @offset, follow the record. */
struct perf_auxtrace {
	uint64_t size, offset, reference;
	int32_t index, tid, cpu; /* @cpu is -1 for a thread's own ring */
	uint32_t unused;
};

struct perf_walk {
	int fd;
	const char *path;
	/*
	 * Gets each record, the table of build IDs included, and says whether to go on.  The bytes
	 * of an AUXTRACE record are in the file at @payload, which is shorter if the file is
	 * truncated.
	 */
	int (*visit)(void *context, struct perf_record *record, const struct perf_section *payload);
	void *context;
	/* Gets each event, as far as PERF_ATTR_SIZE_VER1.  May be NULL. */
	void (*visit_attr)(void *context, const struct perf_event_attr *attr);

	/* Results. */
	bool timed; /* every event stamps its records with the time */
	bool cut; /* the file ends early; the records before that point were visited */
	char hostname[65], release[65]; /* of the machine that recorded; "" if unknown */
};

/* Fails if a record is damaged, which includes one that @visit finds too short. */
int perf_file_walk(struct perf_walk *walk);

#endif
