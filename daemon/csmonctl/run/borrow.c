// SPDX-License-Identifier: MIT
#include "csmonctl/run/borrow.h"

#include <stdio.h>
#include <unistd.h>

#include "capture/share/source.h"
#include "service/share-request.h"
#include "csmonctl/client.h"

static bool needs_own_capture(const struct borrowing *borrowing, const struct session *session,
			      const struct source_request *request, bool apart)
{
	const struct capture_settings *settings = &session->settings;

	/* The module would interrupt an isolated CPU for a guest that is kept apart. */
	return borrowing->strobes || settings->source == SOURCE_PERF || settings->ring ||
	       CPU_COUNT(&settings->cpus) || settings_pick_code(settings) ||
	       (apart && CPU_COUNT(&request->isolated));
}

static void add_needed(const struct task_selector *needed, struct capture_settings *needs)
{
	CLEANUP(free) char *names = selector_comm_text(needed);

	needs->nr_pids = needed->nr_pids;
	memcpy(needs->pids, needed->pids, sizeof(needs->pids));
	snprintf(needs->comm, sizeof(needs->comm), "%s", names);
	snprintf(needs->cgroup, sizeof(needs->cgroup), "%s", needed->cgroup);
}

/* NULL if no shared capture would do. */
static json_t *ask_for_share(const struct borrowing *borrowing, const struct session *session,
			     const struct source_request *request)
{
	struct share_request share = {
		.needs = session->settings,
		.apart = session->only_command || (settings_pick_processes(&session->settings) &&
						   !session->settings.traces_all),
		.reader = getpid(),
	};

	if (needs_own_capture(borrowing, session, request, share.apart))
		return NULL;
	if (!share.apart && borrowing->needed)
		add_needed(borrowing->needed, &share.needs);
	if (session->command && !settings_pick_processes(&share.needs))
		share.needs.pids[share.needs.nr_pids++] = session->command;
	return share_request_json(&share);
}

int borrow_source(void *context, const struct session *session,
		  const struct source_request *request, struct source **source)
{
	struct borrowing *borrowing = context;
	CLEANUP(json_decref) json_t *reply = NULL;
	int err = client_borrow(ask_for_share(borrowing, session, request), &borrowing->lease,
				&reply);

	if (err)
		return err;
	if (!json_is_true(json_object_get(reply, "shared")))
		return source_open(session->settings.source, request, source);
	err = shared_source_open(TAKE_FD(borrowing->lease), source);
	if (!err && json_is_true(json_object_get(reply, "filtered")) && !request->nr_pids)
		(*source)->warning = xstrdup("other processes are traced only as far as the "
					     "service's filter picks them");
	return err;
}
