/* SPDX-License-Identifier: MIT */
/* The files at the top of --symfs, where people put a program that they have copied from a board. */
#ifndef CSMON_STORAGE_SYMFS_H
#define CSMON_STORAGE_SYMFS_H

#include "symbols/image.h"

#define LIMIT_SYMFS_FILES 4096 /* that are searched by build ID */

struct symfs_top;

/* @dir is lent.  NULL if that is, and the others take NULL. */
struct symfs_top *symfs_top_new(const char *dir);
void symfs_top_free(struct symfs_top *top);

/* Opens the file that is named as the last part of @path.  -ENOENT if there is none. */
int symfs_top_open_name(const struct symfs_top *top, const char *path);
/* Opens a file of any name that has code and this build ID, as far as the shorter of them goes. */
int symfs_top_open_id(struct symfs_top *top, const char *build_id);

#endif
