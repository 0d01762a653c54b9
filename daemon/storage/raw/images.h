/* SPDX-License-Identifier: MIT */
/* Code at fixed addresses, for trace that comes with no processes. */
#ifndef CSMON_STORAGE_RAW_IMAGES_H
#define CSMON_STORAGE_RAW_IMAGES_H

#include "storage/input.h"

/* Maps the images of the input's options into fixed @memory. */
int given_images_map(struct input *input, unsigned int memory);

/*
 * The address for a copy of memory that is said to be at @address.  A Thumb function's symbol has
 * bit 0 set, which is no part of its address: that is cleared, with a warning about @name.
 */
uint64_t without_thumb_bit(struct input *input, const char *name, uint64_t address);

#endif
