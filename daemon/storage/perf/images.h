/* SPDX-License-Identifier: MIT */
/* Finds the code that a perf.data file names. */
#ifndef CSMON_STORAGE_PERF_IMAGES_H
#define CSMON_STORAGE_PERF_IMAGES_H

#include "storage/input.h"

/*
 * The file that was at @path and had @build_id, in hexadecimal, or else an absent image that says
 * why not.  With "" for an ID, whatever Arm code is at that path is taken, with a warning.
 * If the recording @is_local, so is this process's own vDSO.
 */
struct image *perf_image_find(struct input *input, const char *path, const char *build_id,
			      bool is_local);
/* The same for a kernel module, as module_link() makes it.  If found, the result is not exact. */
struct image *perf_image_find_module(struct input *input, const char *path, const char *build_id);

/*
 * The kernel's image, for @mapping, which starts at the symbol @anchor.  Sets its ->offset and
 * ->image, which the caller puts.
 */
void perf_image_find_kernel(struct input *input, const char *build_id, const char *anchor,
			    struct mapping *mapping);

/* Maps the copy of the running kernel that `perf record --kcore` left in @dir. */
int perf_image_map_kcore(struct input *input, const char *dir);

#endif
