/* SPDX-License-Identifier: MIT */
/* The images of running processes: each file is opened once, and only if it is the one mapped. */
#ifndef CSMON_CAPTURE_SIDEBAND_IMAGE_CACHE_H
#define CSMON_CAPTURE_SIDEBAND_IMAGE_CACHE_H

#include "process/addr-space.h"
#include "process/procfs.h"

/* Starts as all zeros. */
struct image_cache {
	struct cached_image *entries;
	struct image *vdso, *anonymous;
};

/* Never fails: code that cannot be had gets an absent image.  The caller puts the image. */
struct mapping image_cache_mapping(struct image_cache *cache, const struct record *mmap);
/* Opens the very file that was mapped, which need not be code; -1 if it cannot be reached. */
int image_cache_open(const struct record *mmap);
/* Drops the images that no address space maps any more. */
void image_cache_prune(struct image_cache *cache);
void image_cache_clear(struct image_cache *cache);

#endif
