/* SPDX-License-Identifier: MIT */
/* A process sees the new bytes of a file that is overwritten while it has it mapped. */
#ifndef CSMON_CAPTURE_SIDEBAND_OVERWRITTEN_H
#define CSMON_CAPTURE_SIDEBAND_OVERWRITTEN_H

#include "process/addr-space.h"

struct overwritten {
	struct addr_spaces *spaces;
	/* Gives a living process this stand-in, from a time in the past. */
	void (*replace)(void *context, int32_t pid, uint64_t time_ns,
			const struct mapping *stand_in);
	/* Applies a RECORD_MMAP, once the file has had time to get its new contents. */
	record_handler remap;
	void *context;

	struct record_list waiting; /* starts as zeros, and is for the owner to clear */
};

/* Whether @image's file has been overwritten since the last overwritten_replace(). */
bool overwritten_is_new(const struct image *image);
/* Replaces all such code in living processes. */
void overwritten_replace(struct overwritten *overwritten);
/* Maps anew what was replaced a while ago.  All records up to @now_ns are applied. */
void overwritten_remap(struct overwritten *overwritten, uint64_t now_ns);

#endif
