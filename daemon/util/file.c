// SPDX-License-Identifier: MIT
#include "util/file.h"

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/log.h"
#include "util/text.h"

/* Opens what the O_PATH descriptor @handle names, so that nothing can be swapped in meanwhile. */
static int reopen_regular(int handle, const char *path)
{
	CLEANUP(free) char *link = xasprintf("/proc/self/fd/%d", handle);
	struct stat st;
	int fd;

	if (fstat(handle, &st))
		return fail_errno("cannot open %s: %m", path);
	if (!S_ISREG(st.st_mode))
		return fail(EINVAL, "%s is not a regular file", path);
	fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? fail_errno("cannot open %s: %m", path) : fd;
}

int file_open_regular(int dir, const char *path, int flags)
{
	CLEANUP(close) int handle = openat(dir, path, O_PATH | O_CLOEXEC | flags);

	if (handle < 0)
		return fail_errno("cannot open %s: %m", path);
	return reopen_regular(handle, path);
}

int file_open_inside(const char *root, const char *path)
{
	CLEANUP(free) char *joined = xasprintf("%s/%s", root, path + (*path == '/'));
	CLEANUP(free) char *top = realpath(root, NULL);
	CLEANUP(free) char *real = top ? realpath(joined, NULL) : NULL;
	size_t len;

	if (!real)
		return fail_errno("cannot open %s: %m", joined);
	len = strcmp(top, "/") != 0 ? strlen(top) : 0;
	if (strncmp(real, top, len) != 0 || real[len] != '/')
		return fail(EXDEV, "%s leads outside %s", joined, root);
	return file_open_regular(AT_FDCWD, real, O_NOFOLLOW);
}

ssize_t file_read_at(int fd, void *to, size_t len, uint64_t offset)
{
	size_t done = 0;

	while (done < len) {
		ssize_t n =
			TEMP_FAILURE_RETRY(pread(fd, (char *)to + done, len - done, offset + done));

		if (n < 0)
			return -1;
		if (!n)
			break;
		done += n;
	}
	return done;
}

int file_read_whole(int fd, const char *name, size_t limit, char **bytes, size_t *len)
{
	CLEANUP(free) char *text = NULL;
	size_t room = 0, used = 0;
	ssize_t n;

	do {
		if (used == room) {
			room = MAX(room * 2, 4096);
			text = xrealloc(text, room + 1, 1);
		}
		n = TEMP_FAILURE_RETRY(read(fd, text + used, room - used));
		if (n < 0)
			return fail_errno("cannot read %s: %m", name);
		used += n;
		if (used > limit)
			return fail(EFBIG, "%s is larger than the limit of %s", name,
				    text_bytes(limit).s);
	} while (n);
	text[used] = '\0';
	*bytes = TAKE(text);
	*len = used;
	return 0;
}

char *file_first_line(const char *format, ...)
{
	CLEANUP(fclose) FILE *file = NULL;
	char text[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	file = fopen(text, "re");
	if (!file || !fgets(text, sizeof(text), file))
		return NULL;
	*strchrnul(text, '\n') = '\0';
	return xstrdup(text);
}

int file_mount_id(int fd)
{
	CLEANUP(free) char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	CLEANUP(fclose) FILE *info = fopen(path, "re");
	char line[128];

	while (info && fgets(line, sizeof(line), info)) {
		if (!strncmp(line, "mnt_id:", strlen("mnt_id:")))
			return (int)strtol(line + strlen("mnt_id:"), NULL, 10);
	}
	return -1;
}

int file_write(int fd, const void *bytes, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, len - done));

		if (n < 0)
			return -1;
		done += n;
	}
	return 0;
}

int file_make_dirs(const char *path)
{
	for (const char *end = path; *end;) {
		CLEANUP(free) char *part = NULL;

		end = strchrnul(end + 1, '/');
		part = xasprintf("%.*s", (int)(end - path), path);
		if (mkdir(part, 0755) && errno != EEXIST)
			return -1;
	}
	return 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

int file_remove_tree(const char *path)
{
	return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
