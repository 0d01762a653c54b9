// SPDX-License-Identifier: MIT
/* Keeps each thread's stack whenever its frames are lost, which they are at the end of the trace. */
#include "analysis/backtrace/internal.h"

#include "util/limits.h"

/* Past this, a gap is added to the last one. */
#define MAX_GAPS 65536

static struct backtrace *backtrace_of(struct analysis *analysis)
{
	return container_of(analysis, struct backtrace, analysis);
}

static void clear_thread(struct traced_thread *thread)
{
	saved_stack_clear(&thread->stack);
	throws_clear(&thread->throws);
}

static struct traced_thread *find_thread(struct backtrace *backtrace, int32_t tid)
{
	struct traced_thread *thread = backtrace->latest;

	if (thread && thread->tid == tid)
		return thread;
	HASH_FIND(hh, backtrace->by_tid, &tid, sizeof(tid), thread); /* NOLINT(clang-analyzer-*) */
	if (!thread) {
		thread = xcalloc(1, sizeof(*thread));
		thread->tid = tid;
		thread->exception = EXCEPTION_NONE;
		HASH_ADD(hh, backtrace->by_tid, tid, sizeof(tid), thread);
	}
	return backtrace->latest = thread;
}

/* Trace with no thread IDs has a thread for each stream. */
static struct traced_thread *thread_of(struct analysis *analysis, const struct stack *stack)
{
	int32_t tid = stack->thread.tid > 0 ? stack->thread.tid : -1 - (int32_t)stack->stream;
	struct traced_thread *thread = find_thread(backtrace_of(analysis), tid);

	if (thread->traced && thread->who.born_ns != stack->thread.born_ns) {
		clear_thread(thread);
		thread->traced = thread->ran_user_code = false;
	}
	if (!thread->traced)
		thread->who = stack->thread;
	thread->traced = true;
	return thread;
}

static void start(struct analysis *analysis)
{
	struct backtrace *backtrace = backtrace_of(analysis);
	struct thread_info who;

	if (!backtrace->options.tid)
		return;
	addr_spaces_thread(analysis->spaces, backtrace->options.tid,
			   backtrace->options.crash_ns ?: TIME_NEVER - 1, &who);
	backtrace->pid = MAX(who.pid, 0);
}

static bool wants_thread(struct analysis *analysis, const struct thread_info *who)
{
	const struct backtrace *backtrace = backtrace_of(analysis);

	if (!selection_is_empty(backtrace->options.selection))
		return selection_has(backtrace->options.selection, who);
	return who->tid && (!backtrace->pid || who->pid == backtrace->pid);
}

static void add_event(struct backtrace *backtrace, int32_t tid, const struct sched_event *event)
{
	uint64_t crash_ns = backtrace->options.crash_ns;
	bool later = crash_ns && event->time_ns > crash_ns &&
		     selection_is_empty(backtrace->options.selection);

	if (tid > 0 && !later && HASH_COUNT(backtrace->by_tid) < LIMIT_THREADS)
		thread_events_add(&find_thread(backtrace, tid)->sched, event);
}

static void take_sched(struct backtrace *backtrace, const struct sched_batch *batch)
{
	for (const struct sched_event *e = batch->events; e < batch->events + batch->count; e++) {
		if (e->kind == SCHED_SWITCH || e->kind == SCHED_WAKE || e->kind == SCHED_SIGNAL)
			add_event(backtrace, e->tid, e);
		if (e->kind == SCHED_SWITCH)
			add_event(backtrace, e->other, e);
	}
}

static void take_record(struct analysis *analysis, const struct record *record)
{
	struct backtrace *backtrace = backtrace_of(analysis);

	if (record->kind == RECORD_TRACE)
		backtrace->end_ns = MAX(backtrace->end_ns, record->chunk->end_ns);
	if (record->kind == RECORD_SCHED) {
		backtrace->end_ns = MAX(backtrace->end_ns, record->sched->end_ns);
		take_sched(backtrace, record->sched);
	}
	if (record->kind == RECORD_UNTRACED && record->tid > 0)
		find_thread(backtrace, record->tid)->untraced_ns = record->until_ns;
}

static void take_gap(struct analysis *analysis, const struct gap *gap)
{
	struct backtrace *backtrace = backtrace_of(analysis);
	struct time_span *last;

	if (backtrace->nr_gaps < MAX_GAPS)
		*APPEND(backtrace->gaps, backtrace->nr_gaps) = (struct time_span){ TIME_NEVER };
	last = &backtrace->gaps[backtrace->nr_gaps - 1];
	last->from_ns = MIN(last->from_ns, gap->from_ns);
	last->until_ns = MAX(last->until_ns, gap->until_ns);
}

/* Its first code since its frames were lost. */
static void resume(struct traced_thread *thread, const struct stack *stack)
{
	uint64_t unseen_ns = stack->unseen_ns - thread->lost_unseen_ns;

	if (!stack->now.clocked || !thread->lost.clocked || stack->now.ns < thread->lost.ns)
		thread->gap_ns = TIME_NEVER;
	else
		thread->gap_ns = unseen_ns ?: stack->now.ns - thread->lost.ns;
	thread->moved = true;
	throws_note_gap(&thread->throws);
}

static void take_step(struct analysis *analysis, struct stack *stack, const struct step *step)
{
	struct traced_thread *thread = thread_of(analysis, stack);

	if (step->kind == STEP_GAP && thread->exception == EXCEPTION_NONE)
		thread->cut = true;
	if (step->kind == STEP_RUN || step->kind == STEP_GAP ||
	    (step->kernel && thread->ran_user_code))
		return;
	thread->last_ns = stack->now.clocked ? stack->now.ns : 0;
	thread->cut = false;
	if (step->kind == STEP_EXCEPTION) {
		thread->exception = step->exception;
		return;
	}
	thread->exception = EXCEPTION_NONE;
	thread->ran_user_code |= !step->kernel;
	if (!thread->moved)
		resume(thread, stack);
}

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct traced_thread *thread = thread_of(analysis, stack);

	if (stack->depth == 1 && frame->function->python)
		thread->returned = frame->function;
	stacks_note_call(analysis, stack, frame);
	throws_note_call(analysis, thread, stack, frame);
}

static void keep_stack(struct analysis *analysis, struct stack *stack)
{
	struct traced_thread *thread = thread_of(analysis, stack);
	size_t depth = stack->depth;
	struct saved_stack saved;

	while (depth && thread->ran_user_code && stack->frames[depth - 1].kernel)
		depth--;
	if (!depth || !thread->moved)
		return;
	saved = stacks_save(analysis, thread, stack, depth);
	saved_stack_clear(&thread->stack);
	thread->stack = saved;
	thread->lost = stack->now;
	thread->lost_unseen_ns = stack->unseen_ns;
	thread->moved = false;
	thread->returned = NULL;
}

/* A thread that may be shown. */
struct candidate {
	struct traced_thread *thread;
	struct thread_info who;
	uint64_t exit_ns, crash_ns;
	const char *signal;
};

struct candidates {
	struct backtrace *backtrace;
	struct candidate *all;
	size_t count;
};

static void add_candidate(void *context, const struct thread_info *who, uint64_t exit_ns)
{
	struct candidates *list = context;

	if (who->tid > 0 && wants_thread(&list->backtrace->analysis, who))
		*APPEND(list->all, list->count) =
			(struct candidate){ find_thread(list->backtrace, who->tid), *who, exit_ns };
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(a->who.pid, b->who.pid) ?: COMPARE(a->thread->tid, b->thread->tid);
}

static void list_candidates(struct backtrace *backtrace, struct candidates *list)
{
	struct analysis *analysis = &backtrace->analysis;

	addr_spaces_each_thread(analysis->spaces, 0, add_candidate, list);
	for (struct traced_thread *t = backtrace->by_tid; t; t = t->hh.next) {
		if (t->traced && t->who.pid == TID_UNKNOWN && wants_thread(analysis, &t->who))
			*APPEND(list->all, list->count) = (struct candidate){ t, t->who,
									      TIME_NEVER };
	}
	for (struct candidate *c = list->all; list->all && c < list->all + list->count; c++) {
		/* That was an earlier user of the ID. */
		if (c->thread->traced && c->thread->who.born_ns != c->who.born_ns) {
			clear_thread(c->thread);
			c->thread->traced = false;
		}
		c->crash_ns = state_crash(backtrace, c->thread, c->exit_ns, &c->signal);
	}
	if (list->all)
		qsort(list->all, list->count, sizeof(*list->all), compare_candidates);
}

static void add_result(struct backtrace *backtrace, const struct candidate *c, uint64_t ns)
{
	struct thread_backtrace *result = APPEND(backtrace->threads, backtrace->nr_threads);
	struct traced_thread *thread = c->thread;

	result->who = c->who;
	state_at(backtrace, thread, ns, result);
	if (c->crash_ns || c->exit_ns < ns) {
		result->state = c->crash_ns ? THREAD_CRASHED : THREAD_EXITED;
		result->waited_ns = 0;
		result->syscall = SYSCALL_NONE;
	}
	if (c->crash_ns) {
		result->signal = c->signal;
		result->fault = result->outdated ? NULL : fault_name(thread->exception);
	}
	result->stack = thread->stack;
	thread->stack = (struct saved_stack){ 0 };
	result->throwing = throws_take(&thread->throws, &result->stack, &result->thrown);
}

/* Threads that have exited are of interest only if they were asked for, or no other is left. */
static void add_process(struct backtrace *backtrace, const struct candidate *threads, size_t count,
			bool with_exited)
{
	bool named = !selection_is_empty(backtrace->options.selection) || backtrace->pid;
	uint64_t crash_ns = TIME_NEVER, ns;
	bool traced = false;

	for (size_t i = 0; i < count; i++) {
		crash_ns = MIN(crash_ns, threads[i].crash_ns ?: TIME_NEVER);
		traced |= threads[i].thread->stack.depth;
	}
	ns = crash_ns == TIME_NEVER ? backtrace->end_ns : crash_ns;
	for (size_t i = 0; (traced || named) && i < count; i++) {
		const struct candidate *c = &threads[i];

		if (with_exited || c->crash_ns || c->exit_ns >= ns ||
		    c->who.tid == backtrace->options.tid)
			add_result(backtrace, c, ns);
	}
}

static void add_processes(struct backtrace *backtrace, const struct candidates *list,
			  bool with_exited)
{
	for (size_t first = 0, end = 0; first < list->count; first = end) {
		while (end < list->count && list->all[end].who.pid == list->all[first].who.pid)
			end++;
		add_process(backtrace, list->all + first, end - first, with_exited);
	}
}

static int compare_results(const void *left, const void *right, void *context)
{
	const struct thread_backtrace *a = left, *b = right;
	const struct backtrace *backtrace = context;
	int order = COMPARE(a->who.tid != backtrace->options.tid,
			    b->who.tid != backtrace->options.tid);

	order = order ?: COMPARE(a->state != THREAD_CRASHED, b->state != THREAD_CRASHED);
	return order ?: COMPARE(a->who.pid, b->who.pid) ?: COMPARE(a->who.tid, b->who.tid);
}

static void finish(struct analysis *analysis)
{
	struct backtrace *backtrace = backtrace_of(analysis);
	struct candidates list = { backtrace };

	list_candidates(backtrace, &list);
	add_processes(backtrace, &list, !selector_is_empty(&backtrace->options.selection->threads));
	if (!backtrace->nr_threads)
		add_processes(backtrace, &list, true);
	if (backtrace->nr_threads)
		qsort_r(backtrace->threads, backtrace->nr_threads, sizeof(*backtrace->threads),
			compare_results, backtrace);
	free(list.all);
}

struct backtrace *backtrace_new(const struct backtrace_options *options)
{
	static const struct analysis_ops ops = {
		.start = start,
		.record = take_record,
		.wants_thread = wants_thread,
		.enter = enter,
		.step = take_step,
		.losing = keep_stack,
		.gap = take_gap,
		.finish = finish,
	};
	struct backtrace *backtrace = xcalloc(1, sizeof(*backtrace));

	backtrace->analysis.ops = &ops;
	backtrace->options = *options;
	return backtrace;
}

void backtrace_free(struct backtrace *backtrace)
{
	struct traced_thread *thread;

	if (!backtrace)
		return;
	thread = backtrace->by_tid;
	HASH_CLEAR(hh, backtrace->by_tid);
	for (struct traced_thread *next; thread; thread = next) {
		next = thread->hh.next;
		clear_thread(thread);
		free(thread);
	}
	for (size_t i = 0; i < backtrace->nr_threads; i++) {
		saved_stack_clear(&backtrace->threads[i].stack);
		saved_stack_clear(&backtrace->threads[i].thrown);
	}
	free(backtrace->threads);
	free(backtrace->gaps);
	free(backtrace);
}
