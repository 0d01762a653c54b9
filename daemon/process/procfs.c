// SPDX-License-Identifier: MIT
#include "process/procfs.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "util/file.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU /* PROC_PID_INIT_INO */

static FILE *open_proc(int32_t pid, const char *name)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/%s", pid, name);

	return fopen(path, "re");
}

/* False unless @line, of /proc/PID/maps, shows executable memory. */
static bool parse_mapping(char *line, struct record *mmap)
{
	unsigned int major, minor;
	uint64_t inode;
	char rights[5];
	int path = 0;

	*strchrnul(line, '\n') = '\0';
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mmap->start, &mmap->end, rights, &mmap->offset, &major, &minor, &inode,
		   &path) != 7 ||
	    rights[2] != 'x')
		return false;
	mmap->file = mapped_file_new(line + path);
	mmap->file->device = makedev(major, minor);
	mmap->file->inode = inode;
	mmap->writable = rights[1] == 'w';
	return true;
}

int proc_each_mapping(int32_t pid, int (*visit)(void *context, const struct record *mmap),
		      void *context)
{
	CLEANUP(fclose) FILE *maps = open_proc(pid, "maps");
	CLEANUP(free) char *line = NULL;
	size_t room = 0;
	int result = 0;

	while (maps && !result && getline(&line, &room, maps) > 0) {
		struct record mmap = { .kind = RECORD_MMAP, .pid = pid, .tid = pid };

		if (!parse_mapping(line, &mmap))
			continue;
		result = visit(context, &mmap);
		record_put(&mmap);
	}
	return result;
}

/* The mapping is never touched, so it does no harm if the file is short. */
bool proc_identify_file(int fd, dev_t *device, uint64_t *inode)
{
	void *map = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	CLEANUP(fclose) FILE *maps = map == MAP_FAILED ? NULL : open_proc(getpid(), "maps");
	CLEANUP(free) char *line = NULL;
	unsigned int major = 0, minor = 0;
	bool found = false;
	size_t room = 0;
	uint64_t start;

	while (maps && !found && getline(&line, &room, maps) > 0)
		found = sscanf(line, "%" SCNx64 "-%*s %*s %*s %x:%x %" SCNu64, &start, &major,
			       &minor, inode) == 4 &&
			start == (uintptr_t)map;
	if (map != MAP_FAILED)
		munmap(map, 1);
	*device = makedev(major, minor);
	return found;
}

static int each_number(const char *path, int (*visit)(void *context, int32_t id), void *context)
{
	DIR *dir = opendir(path);
	const struct dirent *entry;
	int result = 0;

	if (!dir)
		return 0;
	while (!result && (entry = readdir(dir))) {
		long id = strtol(entry->d_name, NULL, 10);

		result = id > 0 ? visit(context, (int32_t)id) : 0;
	}
	closedir(dir);
	return result;
}

int proc_each_process(int (*visit)(void *context, int32_t pid), void *context)
{
	return each_number("/proc", visit, context);
}

int proc_each_thread(int32_t pid, int (*visit)(void *context, int32_t tid), void *context)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/task", pid);

	return each_number(path, visit, context);
}

static int32_t status_number(int32_t tid, const char *key)
{
	CLEANUP(fclose) FILE *status = open_proc(tid, "status");
	char line[256];

	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, key, strlen(key)))
			return (int32_t)strtol(line + strlen(key), NULL, 10);
	}
	return 0;
}

int32_t proc_thread_pid(int32_t tid)
{
	return status_number(tid, "Tgid:");
}

int32_t proc_parent(int32_t pid)
{
	return status_number(pid, "PPid:");
}

void proc_comm(int32_t pid, int32_t tid, char comm[COMM_SIZE])
{
	CLEANUP(free) char *name = file_first_line("/proc/%d/task/%d/comm", pid, tid);

	comm_set(comm, name ?: "");
}

/* The kernel gives its first namespace of each kind a fixed number. */
bool proc_in_pid_namespace(void)
{
	struct stat st;

	return !stat("/proc/self/ns/pid", &st) && st.st_ino != INITIAL_PID_NAMESPACE;
}
