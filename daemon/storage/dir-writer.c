// SPDX-License-Identifier: MIT
#include "storage/dir-writer.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "util/parse.h"
#include "storage/private.h"

#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define PROBE_NAME "probe"
/* A writer locks its directory just after making it. */
#define UNLOCKED_SECONDS 60
#define REMOTE_SECONDS (24 * 3600)

/* Older kernel headers lack these. */
#define MAGIC_CIFS 0xff534d42
#define MAGIC_SMB2 0xfe534d42
#define MAGIC_FUSE 0x65735546

DEFINE_CLEANUP(DIR *, closedir)

typedef int (*entry_visitor)(int dir, const char *name, void *context);

/* Stops at the first visit that does not return 0, and returns what it did; or -1 and errno. */
static int each_entry(int dir, entry_visitor visit, void *context)
{
	CLEANUP(closedir) DIR *entries = fdopendir(openat(dir, ".", DIR_FLAGS));
	const struct dirent *entry;
	int result = entries ? 0 : -1;

	while (!result && (entry = readdir(entries))) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			result = visit(dir, entry->d_name, context);
	}
	return result;
}

static int found(int dir, const char *name, void *context)
{
	return 1;
}

static int unlink_entry(int dir, const char *name, void *context)
{
	unlinkat(dir, name, 0);
	return 0;
}

static bool remove_flat(int parent, const char *name, int dir)
{
	each_entry(dir, unlink_entry, NULL);
	return !unlinkat(parent, name, AT_REMOVEDIR);
}

static int is_snapshot_file(int dir, const char *name, void *context)
{
	return !fnmatch("trace-*.bin", name, 0) || !strcmp(name, "sched.bin");
}

/* Its lock may be held on another machine, where this one cannot see it. */
static bool is_remote(int dir)
{
	struct statfs fs;

	if (fstatfs(dir, &fs))
		return true;
	return fs.f_type == NFS_SUPER_MAGIC || fs.f_type == V9FS_MAGIC || fs.f_type == MAGIC_FUSE ||
	       (uint32_t)fs.f_type == MAGIC_CIFS || (uint32_t)fs.f_type == MAGIC_SMB2;
}

static bool is_abandoned(int dir)
{
	struct stat st;
	time_t age;

	if (fstat(dir, &st) || st.st_uid != geteuid())
		return false;
	age = time(NULL) - st.st_mtime;
	if (age < REMOTE_SECONDS && is_remote(dir))
		return false;
	if (each_entry(dir, is_snapshot_file, NULL) <= 0 &&
	    (age < UNLOCKED_SECONDS || each_entry(dir, found, NULL)))
		return false;
	return !flock(dir, LOCK_EX | LOCK_NB);
}

static int remove_if_abandoned(int parent, const char *name, void *context)
{
	CLEANUP(close) int dir = -1;

	if (fnmatch(".*" ATOMIC_DIR_PARTIAL "??????", name, 0))
		return 0;
	dir = openat(parent, name, DIR_FLAGS);
	if (dir >= 0 && is_abandoned(dir) && remove_flat(parent, name, dir))
		log_info("removed the unfinished snapshot %s", name);
	return 0;
}

void atomic_dir_remove_remains(const char *aside)
{
	CLEANUP(close) int dir = open(aside, DIR_FLAGS);
	CLEANUP(close) int parent = openat(dir, "..", O_PATH | O_CLOEXEC);

	if (parent >= 0 && !flock(dir, LOCK_EX) &&
	    (each_entry(dir, is_snapshot_file, NULL) > 0 || !each_entry(dir, found, NULL)))
		remove_flat(parent, strrchr(aside, '/') + 1, dir);
}

static int cannot_write(const struct atomic_dir *atomic)
{
	if (errno == ENOSPC || errno == EDQUOT || errno == EROFS || errno == EACCES)
		return fail_errno("cannot write %s: %m; make room, or choose another place with -o",
				  atomic->path);
	return fail_errno("cannot write %s: %m", atomic->path);
}

static int already_exists(const struct atomic_dir *atomic)
{
	return fail(EEXIST,
		    "%s already exists, and a snapshot never overwrites; choose another name",
		    atomic->path);
}

static int was_replaced(const struct atomic_dir *atomic)
{
	return fail(EPERM, "cannot write %s: another program has replaced %s", atomic->path,
		    atomic->aside);
}

uint64_t atomic_dir_room(const struct atomic_dir *atomic)
{
	struct statvfs fs;

	if (fstatvfs(atomic->dir, &fs) || !fs.f_blocks)
		return UINT64_MAX;
	return (uint64_t)fs.f_frsize * (geteuid() ? fs.f_bavail : fs.f_bfree);
}

static int open_file(struct atomic_dir *atomic, const char *name, int flags)
{
	struct readers readers = private_readers(name);

	if (!*name || *name == '.' || strchr(name, '/'))
		return fail(EINVAL, "a snapshot cannot hold a file named \"%s\"", name);
	if (atomic->file >= 0 && !strcmp(name, atomic->file_name))
		return 0;
	cleanup_close(&atomic->file);
	free(atomic->file_name);
	atomic->file_name = xstrdup(name);
	atomic->file = openat(atomic->dir, name,
			      O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC | flags,
			      readers.restricted ? 0600 : 0644);
	if (atomic->file < 0)
		return cannot_write(atomic);
	if (readers.restricted)
		readers_grant(readers, atomic->file);
	return 0;
}

bool dir_writer_admit_all(struct dir_writer *out, struct readers readers)
{
	return true;
}

static int append(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	struct atomic_dir *atomic = container_of(out, struct atomic_dir, out);
	uint64_t keep_free = MAX(atomic->keep_free, atomic->reserved);
	off_t size;
	int err;

	if (keep_free && atomic_dir_room(atomic) < keep_free + len) {
		errno = ENOSPC;
		return cannot_write(atomic);
	}
	err = open_file(atomic, name, O_CREAT);
	if (err)
		return err;
	size = lseek(atomic->file, 0, SEEK_END);
	if (size >= 0 && !file_write(atomic->file, bytes, len))
		return 0;
	err = cannot_write(atomic);
	if (size >= 0 && ftruncate(atomic->file, size))
		return fail(EIO, "%s", failure());
	return err;
}

static int truncate_file(struct dir_writer *out, const char *name, uint64_t size)
{
	struct atomic_dir *atomic = container_of(out, struct atomic_dir, out);
	int err = open_file(atomic, name, 0);

	if (err)
		return err == -ENOENT ? 0 : err;
	if (size)
		return ftruncate(atomic->file, (off_t)size) ? cannot_write(atomic) : 0;
	close(TAKE_FD(atomic->file));
	return unlinkat(atomic->dir, name, 0) ? cannot_write(atomic) : 0;
}

/* On FAT, or NFS with root squashed, what this process makes gets another owner. */
static bool has_own_owner(int dir, const struct stat *st)
{
	CLEANUP(close) int probe = -1;
	struct stat made;

	if (st->st_uid == geteuid())
		return true;
	probe = openat(dir, PROBE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (probe < 0)
		return false;
	unlinkat(dir, PROBE_NAME, 0);
	return !fstat(probe, &made) && made.st_uid == st->st_uid;
}

/* Whoever may write to the parent could put another directory in its place before it is opened. */
static int make_aside(struct atomic_dir *atomic, const char *parent)
{
	CLEANUP(free)
	char *aside = xasprintf("%s/.%.200s" ATOMIC_DIR_PARTIAL "XXXXXX", parent, atomic->name);
	CLEANUP(close) int dir = -1;
	struct stat st;

	if (!mkdtemp(aside))
		return cannot_write(atomic);
	atomic->aside = TAKE(aside);
	dir = openat(atomic->parent, strrchr(atomic->aside, '/') + 1, DIR_FLAGS);
	if (dir < 0 || fstat(dir, &st))
		return cannot_write(atomic);
	if (!has_own_owner(dir, &st) || each_entry(dir, found, NULL))
		return was_replaced(atomic);
	if (st.st_mode & 0077)
		fchmod(dir, 0700);
	/* The lock tells other writers, and store_tidy(), that this one is still being written. */
	flock(dir, LOCK_EX | LOCK_NB);
	atomic->dir = TAKE_FD(dir);
	return 0;
}

int atomic_dir_create(const char *path, struct atomic_dir **atomic)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *made = xcalloc(1, sizeof(*made));
	CLEANUP(free) char *copy = xstrdup(path);
	CLEANUP(free) char *base = xstrdup(path);
	const char *parent = dirname(copy);
	struct stat st;
	int err;

	*made = (struct atomic_dir){
		.out = { append, truncate_file, dir_writer_admit_all },
		.path = xstrdup(path),
		.name = xstrdup(basename(base)),
		.dir = -1,
		.parent = -1,
		.file = -1,
	};
	if (!*path)
		return fail(EINVAL, "the snapshot's name is empty");
	if (!lstat(path, &st))
		return already_exists(made);
	made->parent = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (made->parent < 0)
		return cannot_write(made);
	each_entry(made->parent, remove_if_abandoned, NULL);
	err = make_aside(made, parent);
	if (!err)
		*atomic = TAKE(made);
	return err;
}

void atomic_dir_share(struct atomic_dir *atomic, gid_t group)
{
	if (!fchown(atomic->dir, (uid_t)-1, group))
		fchmod(atomic->dir, 0750);
}

void atomic_dir_give_to_caller(struct atomic_dir *atomic, bool has_kernel)
{
	const char *user = getenv("SUDO_UID"), *group = getenv("SUDO_GID");
	uint64_t uid, gid;

	if (geteuid() || !user || parse_bounded(user, 1, UINT32_MAX - 1, &uid))
		return;
	if (has_kernel) {
		log_info("%s holds kernel code, so only root may read it", atomic->path);
		return;
	}
	if (!group || parse_bounded(group, 0, UINT32_MAX - 1, &gid))
		gid = (gid_t)-1;
	atomic->heir = (uid_t)uid;
	atomic->heir_group = (gid_t)gid;
}

static int sync_entry(int dir, const char *name, void *context)
{
	CLEANUP(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	/* NFS keeps a removed file under a name with a dot, for as long as it is open. */
	return (fd < 0 || fsync(fd)) && *name != '.' ? -1 : 0;
}

/* A file with another link is not this directory's to give, and nor is another's private one. */
static int give_entry(int dir, const char *name, void *context)
{
	const struct atomic_dir *atomic = context;
	struct readers readers = private_readers(name);
	struct stat st;

	if (readers.restricted && readers.user != atomic->heir)
		return 0;
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) || !S_ISREG(st.st_mode) || st.st_nlink > 1)
		return 0;
	return fchownat(dir, name, atomic->heir, atomic->heir_group, AT_SYMLINK_NOFOLLOW);
}

/* The directory goes last: until then its heir can put nothing in it. */
static void give_away(struct atomic_dir *atomic)
{
	if (each_entry(atomic->dir, give_entry, atomic) ||
	    fchown(atomic->dir, atomic->heir, atomic->heir_group))
		log_warning("cannot give %s to user %u: %m", atomic->path, atomic->heir);
}

static int rename_new(int dir, const char *from, const char *to)
{
	if (!syscall(SYS_renameat2, dir, from, dir, to, RENAME_NOREPLACE))
		return 0;
	/* NFS has no such flag.  There, an empty directory of our own reserves the name. */
	return errno != EINVAL || mkdirat(dir, to, 0700) ? -1 : renameat(dir, from, dir, to);
}

static bool is_in_place(const struct atomic_dir *atomic, const char *name)
{
	struct stat own, named;

	return !fstat(atomic->dir, &own) &&
	       !fstatat(atomic->parent, name, &named, AT_SYMLINK_NOFOLLOW) &&
	       own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

int atomic_dir_commit(struct atomic_dir *atomic)
{
	CLEANUP(close) int parent = openat(atomic->parent, ".", DIR_FLAGS);
	const char *aside = strrchr(atomic->aside, '/') + 1;

	if (each_entry(atomic->dir, sync_entry, NULL))
		return cannot_write(atomic);
	fsync(atomic->dir);
	if (!is_in_place(atomic, aside))
		return was_replaced(atomic);
	if (rename_new(atomic->parent, aside, atomic->name))
		return errno == EEXIST ? already_exists(atomic) : cannot_write(atomic);
	free(TAKE(atomic->aside));
	if (atomic->heir)
		give_away(atomic);
	if (parent >= 0)
		fsync(parent);
	return 0;
}

void atomic_dir_free(struct atomic_dir *atomic)
{
	if (!atomic)
		return;
	cleanup_close(&atomic->file);
	if (atomic->aside)
		remove_flat(atomic->parent, strrchr(atomic->aside, '/') + 1, atomic->dir);
	cleanup_close(&atomic->dir);
	cleanup_close(&atomic->parent);
	free(atomic->aside);
	free(atomic->file_name);
	free(atomic->name);
	free(atomic->path);
	free(atomic);
}
