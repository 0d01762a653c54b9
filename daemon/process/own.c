// SPDX-License-Identifier: MIT
#include "process/own.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

#define SELF "/proc/self/exe"

/* Frees @path. */
static void add(struct own_programs *own, char *path)
{
	int fd = file_open_regular(AT_FDCWD, path, 0);

	if (fd >= 0)
		own->fds[own->count++] = fd;
	free(path);
}

/*
 * The two lie in one directory, or in the bin and sbin of one prefix.  The search is kept to those
 * places, so that a user's program with such a name is not taken for one of them.
 */
struct own_programs own_programs_open(void)
{
	struct own_programs own = { 0 };
	char self[PATH_MAX] = "";
	const char *dir;

	add(&own, xstrdup(SELF));
	if (readlink(SELF, self, sizeof(self) - 1) <= 0)
		return own;
	dir = dirname(self);
	add(&own, xasprintf("%s/../sbin/csmond", dir));
	add(&own, xasprintf("%s/../bin/csmonctl", dir));
	if (own.count < 3) {
		add(&own, xasprintf("%s/csmond", dir));
		add(&own, xasprintf("%s/csmonctl", dir));
	}
	return own;
}

void cleanup_own_programs_close(struct own_programs *own)
{
	while (own->count)
		close(own->fds[--own->count]);
}

bool runs_own_program(int32_t pid)
{
	CLEANUP(own_programs_close) struct own_programs own = own_programs_open();
	CLEANUP(free) char *path = xasprintf("/proc/%d/exe", pid);
	struct stat theirs, ours;

	if (stat(path, &theirs))
		return false;
	for (size_t i = 0; i < own.count; i++) {
		if (!fstat(own.fds[i], &ours) && ours.st_dev == theirs.st_dev &&
		    ours.st_ino == theirs.st_ino)
			return true;
	}
	return false;
}
