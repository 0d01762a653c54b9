/* SPDX-License-Identifier: MIT */
/*
 * USDT probes, as <sys/sdt.h> makes them: a nop at each site, and a note in .note.stapsdt that
 * names it.  They are read on first use; any thread may ask.
 */
#ifndef CSMON_SYMBOLS_PROBES_H
#define CSMON_SYMBOLS_PROBES_H

#include "symbols/image.h"

/* Limits for one file. */
#define LIMIT_PROBE_NOTES (16 * MIB)
#define LIMIT_PROBE_SITES 65536
#define LIMIT_PROBE_NAME 255 /* bytes of PROVIDER:NAME */

/* A probe has one for each use of its macro, and for each copy that the compiler has made of that. */
struct probe_site {
	uint64_t offset;
	const char *name; /* PROVIDER:NAME, printable */
	bool guarded; /* it has a semaphore, so the program may skip it unless a tracer sets that */
};

/* Valid as long as its image. */
struct probe_table {
	const char *problem; /* a constant that says why sites are missing; or NULL */
	bool from_debug; /* the file itself has been stripped of them */
	size_t count;
	struct probe_site sites[]; /* in order of offset; several probes may share one */
};

/* Never NULL. */
const struct probe_table *image_probes(struct image *image);
/* Gives copies of @sites to an image that has not been shared, in place of those of its notes. */
void image_set_probes(struct image *image, const struct probe_site *sites, size_t count);

/* The index of the first site at or after @offset; the count if there is none. */
size_t probe_table_find(const struct probe_table *table, uint64_t offset);

/* Whether a user means @site by @typed: PROVIDER:NAME, or NAME alone.  "-" stands for "__" too. */
bool probe_is_named(const struct probe_site *site, const char *typed);

#endif
