/* SPDX-License-Identifier: MIT */
/* Made-up ELF files with USDT probes. */
#ifndef CSMON_TESTS_PROBE_FILE_H
#define CSMON_TESTS_PROBE_FILE_H

#include "util/buffer.h"
#include "symbols/probes.h"

/* The file has one segment, of this size and from its first byte on. */
#define PROBE_FILE_CODE MIB
#define PROBE_FILE_ADDRESS 0x400000
/* How far into that its .stapsdt.base lies. */
#define PROBE_FILE_BASE 0x8000

/* Adds a 64-bit note for the site at this @offset, as if the file were at PROBE_FILE_ADDRESS. */
void probe_note_add(struct buffer *notes, uint64_t offset, uint64_t semaphore, const char *provider,
		    const char *name);
/* A file with these notes, or with NULL no such section, that has been moved to @address. */
struct image *probe_file(const void *notes, size_t len, uint64_t address);

#endif
