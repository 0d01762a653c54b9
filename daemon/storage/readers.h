/* SPDX-License-Identifier: MIT */
/* The readers behind input_open().  Each fills in a struct input whose path is of its kind. */
#ifndef CSMON_STORAGE_READERS_H
#define CSMON_STORAGE_READERS_H

#include "storage/input.h"

/* @dir holds @ini, which is usually snapshot.ini. */
int arm_snapshot_open(struct input *input, const char *dir, const char *ini);
int snapshot_open(struct input *input, const char *dir);
/* @dir is the path if that is a directory, as `perf record --kcore` makes; else NULL. */
int perf_data_open(struct input *input, const char *dir);
/* For a file of no other kind.  It fails if that is no dump of a sink either. */
int raw_dump_open(struct input *input);

#endif
