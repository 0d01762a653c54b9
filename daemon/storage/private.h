/* SPDX-License-Identifier: MIT */
/*
 * A snapshot's copy of a file that not everyone may read says so in its name, which ends in @root,
 * or in @ and one or both of uUID and gGID.  Whoever creates the file then restricts it to them.
 */
#ifndef CSMON_STORAGE_PRIVATE_H
#define CSMON_STORAGE_PRIVATE_H

#include "util/readers.h"

/* Adds that ending to @name and @suffix, which hold no @.  For the caller to free. */
char *private_name(const char *name, const char *suffix, struct readers readers);
struct readers private_readers(const char *name);

#endif
