// SPDX-License-Identifier: MIT
#include "util/readers.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "util/log.h"

/* From linux/posix_acl.h and linux/posix_acl_xattr.h, which Linux 4.9 does not export. */
#define ACL_ATTRIBUTE "system.posix_acl_access"
#define ACL_VERSION 2
enum { TAG_OWNER = 1, TAG_USER = 2, TAG_OWNING_GROUP = 4, TAG_GROUP = 8 };
enum { TAG_MASK = 0x10, TAG_OTHER = 0x20 };

#ifndef SO_PEERGROUPS
#define SO_PEERGROUPS 59
#endif

#define MAX_ACL_ENTRIES 64
#define MAX_PEER_GROUPS 1024
#define DELETED " (deleted)"

struct acl {
	uint32_t version;
	struct acl_entry {
		uint16_t tag, permissions;
		uint32_t id;
	} entries[MAX_ACL_ENTRIES];
};

/* An ACL can also take away.  True if there is none, or if every entry gives @right. */
static bool acl_denies_nobody(const char *path, unsigned int right)
{
	struct acl acl;
	ssize_t len = getxattr(path, ACL_ATTRIBUTE, &acl, sizeof(acl));

	if (len < (ssize_t)sizeof(acl.version))
		return len < 0 && (errno == ENODATA || errno == ENOTSUP);
	for (size_t i = 0; i < (len - sizeof(acl.version)) / sizeof(*acl.entries); i++) {
		if (le16toh(acl.entries[i].tag) != TAG_OTHER &&
		    !(le16toh(acl.entries[i].permissions) & right))
			return false;
	}
	return true;
}

/* Those who have @right, which is S_IROTH or S_IXOTH.  An owner can give itself any. */
static struct readers allowed(const char *path, const struct stat *st, unsigned int right)
{
	bool group = (st->st_mode & right << 3) && acl_denies_nobody(path, right);

	return group && (st->st_mode & right) ?
		       (struct readers){ 0 } :
		       (struct readers){ true, st->st_uid ?: NO_USER,
					 group && st->st_gid ? st->st_gid : NO_GROUP };
}

/* Cuts off the last part of an absolute path.  False at the root. */
static bool to_parent(char *path)
{
	char *slash = strrchr(path, '/');

	if (!slash || !path[1])
		return false;
	slash[slash == path] = '\0';
	return true;
}

struct readers readers_of(int fd)
{
	char link[32], path[PATH_MAX + sizeof(DELETED)];
	struct readers readers;
	struct stat file, st;
	bool deleted;
	ssize_t len;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	len = readlink(link, path, sizeof(path) - 1);
	if (len <= 0 || *path != '/' || fstat(fd, &file))
		return READERS_ROOT;
	path[len] = '\0';
	/* An upgrade replaces files that still run.  Such a file counts as being where it was. */
	deleted = !file.st_nlink;
	if (!deleted && (lstat(path, &st) || st.st_dev != file.st_dev || st.st_ino != file.st_ino))
		return READERS_ROOT;
	readers = allowed(link, &file, S_IROTH);
	for (; to_parent(path); deleted = false) {
		if (lstat(path, &st) || !S_ISDIR(st.st_mode) ||
		    (deleted && st.st_dev != file.st_dev))
			return READERS_ROOT;
		readers = readers_common(readers, allowed(path, &st, S_IXOTH));
	}
	return readers;
}

struct readers readers_common(struct readers a, struct readers b)
{
	if (!a.restricted || !b.restricted)
		return a.restricted ? a : b;
	return (struct readers){ true, a.user == b.user ? a.user : NO_USER,
				 a.group == b.group ? a.group : NO_GROUP };
}

bool readers_equal(struct readers a, struct readers b)
{
	return a.restricted == b.restricted &&
	       (!a.restricted || (a.user == b.user && a.group == b.group));
}

bool readers_include_peer(struct readers readers, int socket)
{
	gid_t groups[MAX_PEER_GROUPS];
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (!readers.restricted)
		return true;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid == NO_USER)
		return false;
	if (!peer.uid || peer.uid == geteuid() || peer.uid == readers.user ||
	    peer.gid == readers.group)
		return true;
	/* Before Linux 4.13 only the primary group is known. */
	size = sizeof(groups);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++) {
		if (groups[i] == readers.group)
			return true;
	}
	return false;
}

static struct acl_entry acl_entry(uint16_t tag, uint16_t permissions, uint32_t id)
{
	return (struct acl_entry){ htole16(tag), htole16(permissions), htole32(id) };
}

/* Returns its size. */
static size_t make_acl(struct readers readers, struct acl *acl)
{
	struct acl_entry *next = acl->entries;

	acl->version = htole32(ACL_VERSION);
	*next++ = acl_entry(TAG_OWNER, S_IROTH | S_IWOTH, NO_USER);
	if (readers.user != NO_USER)
		*next++ = acl_entry(TAG_USER, S_IROTH, readers.user);
	*next++ = acl_entry(TAG_OWNING_GROUP, 0, NO_USER);
	if (readers.group != NO_GROUP)
		*next++ = acl_entry(TAG_GROUP, S_IROTH, readers.group);
	*next++ = acl_entry(TAG_MASK, S_IROTH, NO_USER);
	*next++ = acl_entry(TAG_OTHER, 0, NO_USER);
	return (char *)next - (char *)acl;
}

void readers_grant(struct readers readers, int fd)
{
	struct acl acl;

	if (!readers_equal(readers, READERS_ROOT))
		fsetxattr(fd, ACL_ATTRIBUTE, &acl, make_acl(readers, &acl), 0);
}

bool readers_are_granted(struct readers readers, int fd)
{
	struct acl wanted, actual;
	ssize_t len = fgetxattr(fd, ACL_ATTRIBUTE, &actual, sizeof(actual));
	struct stat st;

	if (readers_equal(readers, READERS_ROOT) || (len < 0 && errno == ENOTSUP))
		return !fstat(fd, &st) && !(st.st_mode & (S_IRWXG | S_IRWXO));
	return len == (ssize_t)make_acl(readers, &wanted) && !memcmp(&wanted, &actual, len);
}
