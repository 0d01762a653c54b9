/* SPDX-License-Identifier: MIT */
/* Choosing among the files of code that ran, as --object does. */
#ifndef CSMON_ANALYSIS_OBJECTS_H
#define CSMON_ANALYSIS_OBJECTS_H

#include "symbols/image.h"

/* By its name: it is no library, and not the kernel's. */
bool image_is_program(struct image *image);

/*
 * The index of the one that @name means: by its name, path or build ID, or as a local copy of it.
 * Else -ENOENT, with a failure that lists the first few.
 */
int find_object(struct image *const *images, size_t count, const char *name);

#endif
