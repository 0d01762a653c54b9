// SPDX-License-Identifier: MIT
#include "process/match.h"

#include <string.h>

#include "util/log.h"
#include "util/parse.h"
#include "process/cgroup.h"

int selector_set_comm(struct task_selector *selector, const char *list)
{
	char *end = selector->comm;
	struct comm_list names;
	int err = comm_list_parse(list, &names);

	if (err)
		return err;
	memset(selector->comm, 0, sizeof(selector->comm));
	for (size_t i = 0; i < names.count; i++) {
		if (i)
			*end++ = '\n';
		comm_set(end, names.names[i]);
		end += strlen(end);
	}
	return 0;
}

int selector_set_pids(struct task_selector *selector, const char *list)
{
	CLEANUP(free) char *copy = xstrdup(list);
	int32_t pids[SELECTOR_MAX_PIDS] = { 0 };
	size_t count = 0;
	char *state;

	for (char *item = strtok_r(copy, ", \t", &state); item;
	     item = strtok_r(NULL, ", \t", &state)) {
		uint64_t pid;

		if (count == SELECTOR_MAX_PIDS)
			return fail(EINVAL, "more than %d processes; use a cgroup",
				    SELECTOR_MAX_PIDS);
		if (parse_bounded(item, 1, INT32_MAX, &pid))
			return fail(EINVAL, "\"%s\" is not a process ID", item);
		pids[count++] = (int32_t)pid;
	}
	if (!count && strchr(list, ','))
		return fail(EINVAL, "\"%s\" is not a process ID", list);
	memcpy(selector->pids, pids, sizeof(pids));
	selector->nr_pids = count;
	return 0;
}

bool selector_has_comm(const struct task_selector *selector, const char *comm)
{
	size_t wanted = strlen(comm), len;

	for (const char *name = selector->comm; *name; name += len + !!name[len]) {
		len = strchrnul(name, '\n') - name;
		if (len == wanted && !memcmp(name, comm, len))
			return true;
	}
	return false;
}

char *selector_comm_text(const struct task_selector *selector)
{
	char *text = xcalloc(2, strlen(selector->comm) + 1), *end = text;

	for (const char *c = selector->comm; *c; c++) {
		if (*c == '\n')
			end = stpcpy(end, ", ");
		else
			*end++ = *c;
	}
	return text;
}

static bool has_pid(const struct task_selector *selector, int32_t pid)
{
	for (size_t i = 0; i < selector->nr_pids; i++) {
		if (selector->pids[i] == pid)
			return true;
	}
	return false;
}

/* @named: whether the task has one of the selector's names. */
static bool matches(const struct task_selector *selector, int32_t pid, bool named)
{
	unsigned int set = !!selector->nr_pids + !!*selector->comm + !!*selector->cgroup;
	unsigned int met = has_pid(selector, pid) + named;

	if (*selector->cgroup)
		met += cgroup_has_process(selector->cgroup, pid);
	return met == set || (met && !selector->match_all);
}

bool task_matches(const struct task_selector *selector, const struct thread_info *task)
{
	if (selector->only_chosen)
		return task->chosen ||
		       (*selector->cgroup && cgroup_has_process(selector->cgroup, task->pid));
	return matches(selector, task->pid,
		       *selector->comm && (selector_has_comm(selector, task->comm) ||
					   selector_has_comm(selector, task->process_comm)));
}

bool process_matches(const struct task_selector *selector, const struct process *process)
{
	bool named = selector_has_comm(selector, process->comm);

	for (const struct thread *t = process->threads; t && !named; t = t->next)
		named = selector_has_comm(selector, t->comm);
	return matches(selector, process->pid, named);
}
