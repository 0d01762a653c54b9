/* SPDX-License-Identifier: MIT */
/* A kernel module's code as Linux lays it out and links it, made from its file. */
#ifndef CSMON_STORAGE_PERF_MODULE_H
#define CSMON_STORAGE_PERF_MODULE_H

#include "symbols/image.h"

/* Takes @fd: a .ko file, which may be compressed by xz, zstd or gzip.  NULL if that is damaged. */
struct image *module_file_open(int fd, const char *name);

/*
 * The code of an arm64 module's @file, with the names of its functions, from the module's first
 * address on.  A branch to anywhere else leads to the image's end.  NULL for any other file.
 */
struct image *module_link(struct image *file);

#endif
