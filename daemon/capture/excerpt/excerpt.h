/* SPDX-License-Identifier: MIT */
/*
 * What a snapshot takes from history, and from the sleeping threads' last trace.  Whatever it holds
 * of a thread is all of that thread's trace over some span of time.  For one thread at a time.
 */
#ifndef CSMON_CAPTURE_EXCERPT_EXCERPT_H
#define CSMON_CAPTURE_EXCERPT_EXCERPT_H

#include "process/match.h"
#include "capture/history.h"

struct excerpt_scope {
	/* All trace of this process is taken, from @from_ns on; with 0, of every process. */
	int32_t pid;
	int32_t tid; /* the thread concerned, or 0 */
	uint64_t from_ns;
	/* Of the other threads, what they ran in this span, and their last trace before it. */
	uint64_t others_from_ns, others_until_ns;
	uint64_t start_ns; /* of a call, which the trace should reach back to; or 0 */
	/* A user has narrowed it to @tasks from @from_ns on, and wants nothing else.  @pid is 0. */
	bool narrowed;
	struct task_selector tasks;
	bool needs_own_trace; /* with none of that process, there is nothing to save */
	bool whole_chunks; /* no trace is to be parsed, so nothing is left out of a chunk */
};

struct excerpt;

struct excerpt *excerpt_new(const struct excerpt_scope *scope);
void excerpt_free(struct excerpt *excerpt);
DEFINE_CLEANUP(struct excerpt *, excerpt_free)

/*
 * Takes what it lacks of @cut, and frees that.  Once it holds @room bytes, it takes no more trace
 * from after the start of the call.  Afterwards it has no chunk on loan.  With a keeper, this must
 * be a job that was added to its queue as @cut was made.
 */
void excerpt_add(struct excerpt *excerpt, struct history_cut *cut, uint64_t room);
/* Makes the slice, with a copy of @trigger, and leaves the excerpt empty.  -ENODATA with no trace. */
int excerpt_finish(struct excerpt *excerpt, const struct trigger *trigger,
		   struct history_slice **slice);

#endif
