// SPDX-License-Identifier: MIT
#include "pipeline/selection.h"

#include <stdio.h>

static bool has_id(const struct task_selector *ids, int32_t id)
{
	for (size_t i = 0; i < ids->nr_pids; i++) {
		if (ids->pids[i] == id)
			return true;
	}
	return !ids->nr_pids;
}

bool selection_has(const struct selection *selection, const struct thread_info *thread)
{
	return !selection ||
	       (has_id(&selection->processes, thread->pid) &&
		has_id(&selection->threads, thread->tid) &&
		(selector_is_empty(&selection->names) || task_matches(&selection->names, thread)));
}

bool selection_has_tid(const struct selection *selection, struct addr_spaces *spaces, int32_t tid,
		       uint64_t time_ns)
{
	struct thread_info thread;

	addr_spaces_thread(spaces, tid, time_ns, &thread);
	return selection_has(selection, &thread);
}

static void print_ids(FILE *out, const char *option, const struct task_selector *ids)
{
	for (size_t i = 0; i < ids->nr_pids; i++)
		fprintf(out, "%s%s%d", i || !ftell(out) ? "" : " ", i ? "," : option, ids->pids[i]);
}

char *selection_text(const struct selection *selection)
{
	CLEANUP(free) char *names = selector_comm_text(&selection->names);
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		out_of_memory();
	print_ids(out, "--pid ", &selection->processes);
	print_ids(out, "--tid ", &selection->threads);
	if (*names)
		fprintf(out, "%s--comm %s", ftell(out) ? " " : "", names);
	fclose(out);
	return text;
}
