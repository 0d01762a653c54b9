/* SPDX-License-Identifier: MIT */
/* Who may read a file, so that a copy of it can be kept from everyone else. */
#ifndef CSMON_UTIL_READERS_H
#define CSMON_UTIL_READERS_H

#include "util/util.h"

#define NO_USER ((uid_t)-1)
#define NO_GROUP ((gid_t)-1)

/* Zeros mean everyone.  It may name fewer than can read the file, and never more. */
struct readers {
	bool restricted; /* to root and these two, each of which may be none */
	uid_t user;
	gid_t group;
};

#define READERS_ROOT ((struct readers){ true, NO_USER, NO_GROUP })

/*
 * By the mode and ACL of the file and of each directory above it.  A file that has no path in our
 * mount namespace, such as a container's, is root's alone.
 */
struct readers readers_of(int fd);
/* Those who are in both. */
struct readers readers_common(struct readers a, struct readers b);
bool readers_equal(struct readers a, struct readers b);
/* Whether the process at the other end of a Unix socket is one of them.  Our own user always is. */
bool readers_include_peer(struct readers readers, int socket);

/* Lets them read @fd, a file of mode 0600.  On a file system without ACLs it stays as it is. */
void readers_grant(struct readers readers, int fd);
/* Whether @fd has just the rights that this would give it. */
bool readers_are_granted(struct readers readers, int fd);

#endif
