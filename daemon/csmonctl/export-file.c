// SPDX-License-Identifier: MIT
#include "csmonctl/export-file.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "util/log.h"

#define ACCESS_ACL "system.posix_acl_access"
#define NO_GROUP ((gid_t)-1)

/* Who can read the input, besides this user. */
struct readers {
	bool none;
	gid_t group; /* NO_GROUP for everyone */
};

static char *target;
static char *volatile aside; /* where it is written until it is whole */

static void give_up(int number)
{
	if (aside)
		unlink(aside);
	signal(number, SIG_DFL);
	raise(number);
}

/* Keeps those who have the rights @need on @path, given as for others.  An ACL may deny anyone. */
static void narrow(struct readers *readers, const char *path, mode_t need)
{
	struct stat st;

	if (stat(path, &st) || (st.st_mode >> 3 & need) != need ||
	    getxattr(path, ACCESS_ACL, NULL, 0) > 0) {
		readers->none = true;
	} else if ((st.st_mode & need) != need) {
		readers->none |= readers->group != NO_GROUP && readers->group != st.st_gid;
		readers->group = st.st_gid;
	}
}

static void narrow_to_entries(struct readers *readers, const char *dir)
{
	DIR *entries = opendir(dir);
	const struct dirent *entry;

	readers->none |= !entries;
	while (!readers->none && (entry = readdir(entries))) {
		CLEANUP(free) char *path = xasprintf("%s/%s", dir, entry->d_name);

		if (strcmp(entry->d_name, "..") != 0)
			narrow(readers, path, S_IROTH);
	}
	if (entries)
		closedir(entries);
}

/* A snapshot may be named by its manifest, which stands for the whole directory. */
static bool is_manifest(const char *path)
{
	const char *name = strrchr(path, '/') + 1;

	return !strcmp(name, "csmon.json") || !strcmp(name, "snapshot.ini");
}

static struct readers readers_of(const char *input, bool is_dir)
{
	CLEANUP(free) char *path = realpath(input, NULL);
	struct readers readers = { !path, NO_GROUP };

	if (!path)
		return readers;
	narrow(&readers, path, is_dir ? S_IXOTH : S_IROTH);
	if (is_dir || is_manifest(path))
		narrow_to_entries(&readers, is_dir ? path : dirname(strdupa(path)));
	for (char *above = path; strcmp(above, "/") != 0;) {
		above = dirname(above);
		narrow(&readers, above, S_IXOTH);
	}
	return readers;
}

/* The directory's default ACL would let further users in, once the group may read. */
static mode_t allowed_mode(int fd, struct readers readers)
{
	if (readers.none)
		return 0600;
	if (readers.group == NO_GROUP)
		return 0644;
	if (fchown(fd, (uid_t)-1, readers.group) ||
	    (fremovexattr(fd, ACCESS_ACL) && errno != ENODATA && errno != ENOTSUP))
		return 0600;
	return 0640;
}

static int open_aside(struct readers readers)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE };
	CLEANUP(free) char *copy = xstrdup(target);
	char *path = xasprintf("%s/.csmon-export-XXXXXX", dirname(copy));
	mode_t mask = umask(0);
	int fd;

	umask(mask);
	signal(SIGXFSZ, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		if (signal(signals[i], give_up) == SIG_IGN)
			signal(signals[i], SIG_IGN);
	}
	aside = path;
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		fchmod(fd, allowed_mode(fd, readers) & ~mask);
	return fd;
}

int export_file_open(const char *path, const char *input, FILE **out)
{
	struct stat old, source;
	bool exists = !stat(path, &old);
	int fd;

	if (stat(input, &source))
		return fail_errno("cannot open %s: %m", input);
	if (exists && old.st_dev == source.st_dev && old.st_ino == source.st_ino)
		return fail(EEXIST, "%s is the input; give -o another name", path);
	target = realpath(path, NULL) ?: xstrdup(path);
	if (!strcmp(path, "-"))
		fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (exists && !S_ISREG(old.st_mode))
		fd = open(path, O_WRONLY | O_CLOEXEC);
	else
		fd = open_aside(readers_of(input, S_ISDIR(source.st_mode)));
	*out = fd < 0 ? NULL : fdopen(fd, "w");
	return *out ? 0 : fail_errno("cannot write %s: %m", path);
}

int export_file_close(FILE *out, int err)
{
	char *path = aside;

	if (!err && (fflush(out) || ferror(out) || (path && fsync(fileno(out)))))
		err = fail_errno("cannot write %s: %m", target);
	if (fclose(out) && !err)
		err = fail_errno("cannot write %s: %m", target);
	if (!err && path && rename(path, target))
		err = fail_errno("cannot replace %s: %m", target);
	if (err && path)
		unlink(path);
	aside = NULL;
	free(path);
	free(TAKE(target));
	return err;
}
