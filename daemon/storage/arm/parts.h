/* SPDX-License-Identifier: MIT */
/* The files of an Arm trace snapshot, while it is being opened. */
#ifndef CSMON_STORAGE_ARM_PARTS_H
#define CSMON_STORAGE_ARM_PARTS_H

#include "storage/arm/devices.h"
#include "storage/raw/survey.h"

struct device {
	struct ini *ini;
	const char *name;
	int cpu; /* -1 unless it is a core */
};

struct buffer {
	const char *section, *name; /* as written, unlike the name in the trace config */
	bool unreadable; /* a warning has said why */
	struct stored_buffer stored;
	struct layout layout; /* that fits its bytes; @stored has another if the format says so */
	struct id_total {
		uint64_t bytes;
		uint32_t crc;
	} * totals; /* by trace ID; NULL until they are needed */

	struct trace_stream *streams; /* all but their ->sink */
	size_t nr_streams;
	uint64_t ignored_ids[TRACE_IDS / 64]; /* as in struct trace_sink */
};

struct parts {
	struct input *input;
	const char *dir;
	struct ini *snapshot, *trace;
	struct device *devices;
	size_t nr_devices;
	struct buffer *buffers;
	size_t nr_buffers;
};

/* The next item of a list with commas, which it cuts up; NULL at the end. */
char *arm_next_item(char **list);

/* Gives each buffer the streams that are to be read from it.  One that cannot be is a warning. */
int arm_assign_sources(struct parts *parts);

#endif
