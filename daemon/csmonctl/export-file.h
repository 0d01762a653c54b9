/* SPDX-License-Identifier: MIT */
/* The file that an export goes to.  It appears whole, or not at all.  One at a time is open. */
#ifndef CSMON_CSMONCTL_EXPORT_FILE_H
#define CSMON_CSMONCTL_EXPORT_FILE_H

#include <stdio.h>

/*
 * "-", a pipe or a device is written directly.  Others may read the file only if they can reach and
 * read all of @input, which it must not replace.
 */
int export_file_open(const char *path, const char *input, FILE **out);
/* Puts the file in its place unless @err, which it returns, says that it is incomplete. */
int export_file_close(FILE *out, int err);

#endif
