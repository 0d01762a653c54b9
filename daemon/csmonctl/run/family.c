// SPDX-License-Identifier: MIT
#include "csmonctl/run/family.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "process/procfs.h"

#define MAX_NAMED 4
/* The processes are not read at one instant, so their parents could form a loop. */
#define MAX_DEPTH 1024

struct relative {
	int32_t pid, parent;
	char comm[COMM_SIZE];
};

/* A name may hold any byte, so it ends at the last parenthesis. */
static bool read_relative(int32_t pid, struct relative *who)
{
	CLEANUP(free) char *path = xasprintf("/proc/%d/stat", pid);
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	char stat[128] = "", *name, *end;

	if (fd < 0 || read(fd, stat, sizeof(stat) - 1) <= 0)
		return false;
	name = strchr(stat, '(');
	end = strrchr(stat, ')');
	if (!name || !end || strlen(end) <= strlen(") S "))
		return false;
	*who = (struct relative){ pid, (int32_t)strtol(end + strlen(") S "), NULL, 10) };
	*end = '\0';
	comm_set(who->comm, name + 1);
	return true;
}

static bool is_child(int32_t pid)
{
	struct relative who;

	return read_relative(pid, &who) && who.parent == getpid();
}

static int32_t *find_stranger(const struct family *family, int32_t pid)
{
	for (size_t i = 0; i < family->nr_strangers; i++) {
		if (family->strangers[i] == pid)
			return &family->strangers[i];
	}
	return NULL;
}

static int add_stranger(void *context, int32_t pid)
{
	struct family *family = context;

	if (is_child(pid))
		*APPEND(family->strangers, family->nr_strangers) = pid;
	return 0;
}

int family_open(struct family *family)
{
	if (prctl(PR_SET_CHILD_SUBREAPER, 1))
		return fail_errno("cannot follow the command's descendants: %m");
	proc_each_process(add_stranger, family);
	return 0;
}

void family_close(struct family *family)
{
	free(family->strangers);
	*family = (struct family){ 0 };
}

void family_reap(struct family *family, int32_t command, int *status)
{
	int32_t pid, *stranger;
	int ending;

	while ((pid = waitpid(-1, &ending, WNOHANG)) > 0) {
		/* A descendant may ask its parent to trace it, and then reports its stops too. */
		if (WIFSTOPPED(ending))
			continue;
		if (pid == command)
			*status = ending;
		if (pid == family->member)
			family->member = 0;
		if ((stranger = find_stranger(family, pid)))
			*stranger = 0;
	}
}

static int find_member(void *context, int32_t pid)
{
	struct family *family = context;

	if (!find_stranger(family, pid) && is_child(pid))
		family->member = pid;
	return family->member;
}

/* Every descendant has a child of this process above it, which stays in /proc until it is reaped. */
bool family_is_running(struct family *family)
{
	if (!family->member)
		proc_each_process(find_member, family);
	return family->member;
}

static bool is_member(const struct family *family, struct relative who)
{
	for (int depth = 0; who.parent != getpid(); depth++) {
		if (depth == MAX_DEPTH || !read_relative(who.parent, &who))
			return false;
	}
	return !find_stranger(family, who.pid);
}

struct roll {
	const struct family *family;
	size_t count;
	struct text text;
};

static int add_to_roll(void *context, int32_t pid)
{
	struct roll *roll = context;
	size_t used = strlen(roll->text.s);
	struct relative who;

	if (read_relative(pid, &who) && is_member(roll->family, who) && roll->count++ < MAX_NAMED)
		snprintf(roll->text.s + used, sizeof(roll->text.s) - used, "%s%s (process %d)",
			 used ? ", " : "", who.comm, pid);
	return 0;
}

struct text family_describe(const struct family *family)
{
	struct roll roll = { family };
	size_t used;

	proc_each_process(add_to_roll, &roll);
	used = strlen(roll.text.s);
	if (roll.count > MAX_NAMED)
		snprintf(roll.text.s + used, sizeof(roll.text.s) - used, " and %zu more",
			 roll.count - MAX_NAMED);
	return roll.text;
}
