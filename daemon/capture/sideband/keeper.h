/* SPDX-License-Identifier: MIT */
/*
 * Keeps code as it ran.  One thread, for the whole process, copies into memory what decoding, names
 * and source lines need of each file, and closes the files that no living process maps.  It takes
 * no lock or lease on a file, so no writer ever waits for it, and it writes nothing to disk.
 */
#ifndef CSMON_CAPTURE_SIDEBAND_KEEPER_H
#define CSMON_CAPTURE_SIDEBAND_KEEPER_H

#include <sys/stat.h>

#include "symbols/image.h"

/*
 * For the creator of an image from a file, before sharing it.  This lasts until nobody else has a
 * reference.  A file that was @just_mapped is copied at once, others in a while.  @st gets the state
 * of the file whose contents the image keeps.
 */
void keeper_add(struct image *image, bool just_mapped, struct stat *st);
/* Says that a living process maps @image, and so needs its debug files, at @time_ns. */
void keeper_mark(struct image *image, uint64_t time_ns);
/* Says that no process maps an image that has not been marked at or after @time_ns. */
void keeper_marked_all(uint64_t time_ns);
/* The most that all copies together may take, in bytes: by default 1/32 of memory. */
void keeper_set_limit(uint64_t limit);

#endif
