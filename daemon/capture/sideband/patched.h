/* SPDX-License-Identifier: MIT */
/*
 * Puts the bytes that a living process has in memory in the place of its file's.  Only for the
 * thread that applies the records.
 *
 * A debugger's breakpoint is left out: it changes nothing until it is hit, and the trace shows that.
 * A uprobe's is kept, for the decoder, unless it stands for a branch.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_PATCHED_H
#define CSMON_CAPTURE_SIDEBAND_PATCHED_H

#include "process/addr-space.h"

/* Starts as zeros, but for @spaces. */
struct patched {
	struct addr_spaces *spaces;

	/* private */
	struct image **originals; /* of the stand-ins for writable code */
	size_t nr_originals;
	struct patch_version *versions;
};

/* What the address spaces say of some whole words within one IMAGE_PAGE. */
struct code_span {
	int32_t pid;
	struct mapping file; /* the image is lent */
	uint64_t first_ns, last_ns; /* when its parts were mapped */
	bool unknown; /* it has been writable, and was not read since; @bytes are the file's */
	uint8_t bytes[IMAGE_PAGE], file_bytes[IMAGE_PAGE];
};

struct code_change {
	uint64_t time_ns;
	int32_t tid; /* as in struct mapping */
};

enum span_change { SPAN_SAME, SPAN_NEW_UPROBES, SPAN_CHANGED };

void patched_clear(struct patched *patched);
/* Drops what no address space needs any more. */
void patched_prune(struct patched *patched);

/* Says that @image is about to get a stand-in for writable code. */
void patched_keep_original(struct patched *patched, struct image *image);
/* Lent: the file of a patched image or of such a stand-in; for any other, the image itself. */
struct image *patched_file(const struct patched *patched, struct image *image);

/* False unless all of it is the code of one file, which has not been given up on. */
bool patched_span(const struct patched *patched, int32_t pid, uint64_t start, uint64_t end,
		  struct code_span *span);
enum span_change span_compare(const struct code_span *span, const uint8_t *bytes);
/* Maps @mapping since @change, or since @floor_ns if that is later. */
int patched_map(struct patched *patched, int32_t pid, struct mapping mapping,
		struct code_change change, uint64_t floor_ns);
/* Since that @change, @span has these @bytes.  False if there are too many patches to keep. */
bool patched_set(struct patched *patched, const struct code_span *span, struct code_change change,
		 const uint8_t *bytes);

#endif
