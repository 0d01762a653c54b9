// SPDX-License-Identifier: MIT
#include "capture/jit/target.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"

#define MAX_LINKS 4
/* The field of /proc/PID/stat, counted from the one after the name. */
#define STAT_START_TIME 19

/* Takes @fd, which may be -1. */
static FILE *as_stream(int fd)
{
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file)
		cleanup_close(&fd);
	return file;
}

static FILE *open_text(const struct jit_target *target, const char *name)
{
	return as_stream(openat(target->proc, name, O_RDONLY | O_CLOEXEC));
}

/* The last number on a line of /proc/PID/status: the innermost PID, or the user for files. */
static long last_in_status(const struct jit_target *target, const char *key, long otherwise)
{
	CLEANUP(fclose) FILE *status = open_text(target, "status");
	CLEANUP(free) char *line = NULL;
	size_t room = 0;

	while (status && getline(&line, &room, status) > 0) {
		const char *last = strrchr(line, '\t');

		if (last && !strncmp(line, key, strlen(key)))
			return strtol(last, NULL, 10);
	}
	return otherwise;
}

/* An absolute link would otherwise lead into our own root. */
static int open_tmp(int proc)
{
	char path[PATH_MAX] = "root/tmp", link[PATH_MAX - sizeof("root/")];

	for (int i = 0; i < MAX_LINKS; i++) {
		ssize_t len = readlinkat(proc, path, link, sizeof(link) - 1);

		if (len < 0 || (i && *link != '/'))
			break;
		link[len] = '\0';
		snprintf(path, sizeof(path), "root/%s", link);
	}
	return openat(proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Linux gives the memory of a process that may not dump core to root. */
static struct readers memory_readers(const struct jit_target *target, struct readers otherwise)
{
	struct stat st;

	if (fstatat(target->proc, "mem", &st, 0))
		return otherwise;
	return (struct readers){ true, st.st_uid ?: NO_USER, NO_GROUP };
}

void jit_target_open(struct jit_target *target, int32_t pid)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d", pid);

	target->pid = pid;
	target->proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	target->memory = openat(target->proc, "mem", O_RDONLY | O_CLOEXEC);
	target->maps = openat(target->proc, "maps", O_RDONLY | O_CLOEXEC);
	target->tmp = open_tmp(target->proc);
	/* Its memory is gone too, so all that its map can still give is a reason to refuse it. */
	if (target->tmp < 0 && target->memory < 0)
		target->tmp = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	target->own_pid = (int32_t)last_in_status(target, "NSpid:", pid);
	target->first_user = target->memory < 0 ? NO_USER :
						  (uid_t)last_in_status(target, "Uid:", NO_USER);
	target->readers = memory_readers(target, READERS_ROOT);
}

void jit_target_close(struct jit_target *target)
{
	cleanup_close(&target->proc);
	cleanup_close(&target->memory);
	cleanup_close(&target->maps);
	cleanup_close(&target->tmp);
	target->proc = target->memory = target->maps = target->tmp = -1;
}

static FILE *reread_maps(const struct jit_target *target)
{
	if (lseek(target->maps, 0, SEEK_SET))
		return NULL;
	return as_stream(fcntl(target->maps, F_DUPFD_CLOEXEC, 0));
}

bool jit_target_area(struct jit_target *target, uint64_t address, struct jit_area *area)
{
	CLEANUP(fclose) FILE *maps = reread_maps(target);
	CLEANUP(free) char *line = NULL;
	char rights[5], *rest;
	size_t room = 0;
	uint64_t inode;

	while (maps && getline(&line, &room, maps) > 0) {
		area->start = strtoull(line, &rest, 16);
		area->end = strtoull(rest + (*rest == '-'), &rest, 16);
		if (area->end <= address)
			continue;
		if (area->start > address ||
		    sscanf(rest, "%4s %*s %*s %" SCNu64, rights, &inode) != 2 || rights[2] != 'x')
			return false;
		area->may_change = rights[1] == 'w' || rights[3] == 's' || inode;
		target->readers = readers_common(target->readers,
						 memory_readers(target, target->readers));
		return true;
	}
	return false;
}

bool jit_target_read(const struct jit_target *target, uint64_t address, void *to, size_t len)
{
	return target->memory >= 0 &&
	       file_read_at(target->memory, to, len, address) == (ssize_t)len;
}

/* A daemon may write its map before it gives up root, or after. */
static bool is_its_user(const struct jit_target *target, const struct stat *st)
{
	return target->first_user == NO_USER || st->st_uid == target->first_user ||
	       (!st->st_uid && (st->st_mode & S_IROTH)) ||
	       st->st_uid == (uid_t)last_in_status(target, "Uid:", NO_USER);
}

static int check_map(const struct jit_target *target, const struct stat *st)
{
	if (S_ISLNK(st->st_mode))
		return fail(EINVAL, "it is a symbolic link");
	if (S_ISFIFO(st->st_mode))
		return fail(EINVAL, "it is a FIFO");
	if (!S_ISREG(st->st_mode))
		return fail(EINVAL, "it is not a regular file");
	if (st->st_nlink > 1)
		return fail(EINVAL, "it is a hard link");
	if (!is_its_user(target, st))
		return fail(EPERM, "it belongs to another user, %u", st->st_uid);
	return 0;
}

int jit_target_open_map(const struct jit_target *target, const char *name)
{
	CLEANUP(close) int handle = -1;
	CLEANUP(free) char *link = NULL;
	struct stat st;
	int err, fd;

	if (target->tmp < 0)
		return -ENOENT;
	handle = openat(target->tmp, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &st))
		return errno == ENOENT ? -ENOENT : fail_errno("it cannot be opened: %m");
	err = check_map(target, &st);
	if (err)
		return err;
	link = xasprintf("/proc/self/fd/%d", handle);
	fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? fail(EIO, "it cannot be opened: %m") : fd;
}

static double seconds(const struct timespec *time)
{
	return (double)time->tv_sec + (double)time->tv_nsec / NSEC_PER_SEC;
}

bool jit_target_is_newer(const struct jit_target *target, const struct timespec *time)
{
	CLEANUP(fclose) FILE *stat = open_text(target, "stat");
	struct timespec real, boot;
	char text[1024] = "";
	const char *at = stat && fread(text, 1, sizeof(text) - 1, stat) ? strrchr(text, ')') : NULL;
	double age;

	for (int i = 0; at && i <= STAT_START_TIME; i++)
		at = strchr(at + 1, ' ');
	if (!at)
		return false;
	clock_gettime(CLOCK_REALTIME, &real);
	clock_gettime(CLOCK_BOOTTIME, &boot);
	age = seconds(&boot) - strtod(at, NULL) / (double)sysconf(_SC_CLK_TCK);
	/* Some file systems keep whole seconds. */
	return seconds(time) + 1 < seconds(&real) - age;
}
