/* SPDX-License-Identifier: MIT */
/* The device files of an Arm trace snapshot: trace sources, and cores with their memory. */
#ifndef CSMON_STORAGE_ARM_DEVICES_H
#define CSMON_STORAGE_ARM_DEVICES_H

#include "util/ini.h"
#include "storage/input.h"

/* Marks the Arm view of a csmon snapshot. */
#define ARM_VIEW_DESCRIPTION "one process of a csmon snapshot"

/* The `type` of a source for each protocol, without its version. */
extern const char *const arm_source_types[PROTOCOLS];

bool arm_is_core(const struct ini *device);
bool arm_is_source(const struct ini *device);

/* Sets the protocol, trace ID and registers of @stream.  -ENOKEY if only the trace ID is missing. */
int arm_read_source(const struct ini *device, struct trace_stream *stream);
/* "" if it has none. */
const char *arm_core_type(const struct ini *device);
/* For a core of unknown type, from its registers and those of its unit.  @device may be NULL. */
enum core arm_infer_core(const struct ini *device, const struct trace_stream *stream);

/* The files that dumps have named, each opened once.  Starts as zeros after the first three. */
struct arm_dumps {
	struct input *input;
	const char *dir;
	bool thumb; /* an odd address is more likely a mistake than not */
	struct arm_dump_file *files;
	uint64_t latest_end;
};

/* Maps a core's dumps into fixed @memory.  One that is flawed or not there is a warning. */
int arm_map_dumps(struct arm_dumps *dumps, const struct ini *device, unsigned int memory);
void arm_dumps_clear(struct arm_dumps *dumps);

/* A file name from a snapshot, which may have been written on Windows.  The caller frees it. */
char *arm_path(const char *name);

#endif
