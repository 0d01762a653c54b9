// SPDX-License-Identifier: MIT
#include "capture/sideband/memory-writes.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

struct watched {
	int32_t pid;
	int handle; /* keeps the inode, which procfs would otherwise make anew */
	int id;
};

struct memory_writes {
	int fd;
	uint64_t read_ns;
	struct watched watched[MEMORY_WRITES_MAX];
	size_t count;
};

struct memory_writes *memory_writes_new(void)
{
	CLEANUP(free) struct memory_writes *writes = xcalloc(1, sizeof(*writes));

	writes->fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	return writes->fd < 0 ? NULL : TAKE(writes);
}

void memory_writes_free(struct memory_writes *writes)
{
	if (!writes)
		return;
	while (writes->count)
		close(writes->watched[--writes->count].handle);
	close(writes->fd);
	free(writes);
}

void memory_writes_add(struct memory_writes *writes, int32_t pid)
{
	CLEANUP(free) char *path = NULL;
	CLEANUP(close) int handle = -1;
	int id;

	if (!writes || writes->count == MEMORY_WRITES_MAX)
		return;
	path = xasprintf("/proc/%d/mem", pid);
	handle = open(path, O_PATH | O_CLOEXEC);
	id = handle < 0 ? -1 : inotify_add_watch(writes->fd, path, IN_MODIFY);
	if (id >= 0)
		writes->watched[writes->count++] = (struct watched){ pid, TAKE_FD(handle), id };
}

void memory_writes_remove(struct memory_writes *writes, int32_t pid)
{
	for (size_t i = 0; writes && i < writes->count; i++) {
		if (writes->watched[i].pid != pid)
			continue;
		inotify_rm_watch(writes->fd, writes->watched[i].id);
		close(writes->watched[i].handle);
		writes->watched[i] = writes->watched[--writes->count];
		return;
	}
}

/* The event of a file has no name, and inotify merges one with the same one before it. */
void memory_writes_read(struct memory_writes *writes,
			void (*written)(void *context, int32_t pid, uint64_t since_ns),
			void *context)
{
	uint64_t now = now_ns();
	struct inotify_event event;

	if (!writes)
		return;
	for (size_t n = 0; read(writes->fd, &event, sizeof(event)) == sizeof(event); n++) {
		for (size_t i = 0; event.mask & IN_MODIFY && i < writes->count; i++) {
			if (writes->watched[i].id == event.wd)
				written(context, writes->watched[i].pid, writes->read_ns);
		}
		if (n == 2 * MEMORY_WRITES_MAX)
			return;
	}
	writes->read_ns = now;
}
