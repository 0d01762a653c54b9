/* SPDX-License-Identifier: MIT */
/* Opening and writing files whose names or owners cannot be trusted. */
#ifndef CSMON_UTIL_FILE_H
#define CSMON_UTIL_FILE_H

#include <fcntl.h>
#include <stdio.h>

#include "util/util.h"

DEFINE_CLEANUP(FILE *, fclose)

/*
 * Returns a descriptor for reading @path, which may be relative to @dir.  A FIFO or device is
 * refused without being opened.  @flags is 0 or O_NOFOLLOW.
 */
int file_open_regular(int dir, const char *path, int flags);
/* The same, but only if @path, with every link followed, lies inside the directory @root. */
int file_open_inside(const char *root, const char *path);

/* Reads until @len bytes or the end of the file.  -1 and errno on failure. */
ssize_t file_read_at(int fd, void *to, size_t len, uint64_t offset);
/* All of a file of at most @limit bytes, with a NUL after it.  @name is for messages. */
int file_read_whole(int fd, const char *name, size_t limit, char **bytes, size_t *len);
/* The first line of a small file in /proc or /sys, for the caller to free; NULL on failure. */
char *file_first_line(const char *format, ...) PRINTF(1, 2);
/* The ID of the mount through which @fd was opened; -1 on failure. */
int file_mount_id(int fd);
/* Writes everything.  -1 and errno on failure. */
int file_write(int fd, const void *bytes, size_t len);

/* As `mkdir -p`.  -1 and errno on failure. */
int file_make_dirs(const char *path);
/* Removes a directory and all in it, following no link.  -1 and errno on failure. */
int file_remove_tree(const char *path);

#endif
