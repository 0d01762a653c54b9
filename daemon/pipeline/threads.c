// SPDX-License-Identifier: MIT
#include "pipeline/threads.h"

#include <uthash.h>

#include "process/lifetime.h"

/* Past either of these, the threads that were seen first lose their frames. */
#define MAX_STACKS 16384
#define MAX_FRAMES (32 * MIB / sizeof(struct frame))

struct followed_thread {
	/* A thread ID.  Each CPU has its own idle thread and unknown thread, marked in the top half. */
	uint64_t key;
	struct stack stack;
	struct occupant *occupant; /* that of its latest timeslice */
	uint64_t ticks, gaps; /* as of that timeslice */
	bool strobed; /* likewise */
	struct losses losses; /* in which it is known to have run */
	uint64_t ran_ns, lost_ns; /* not yet collected */
	UT_hash_handle hh;
};

static void vacate(const struct followed_thread *thread)
{
	if (thread->occupant && thread->occupant->thread == thread)
		thread->occupant->thread = NULL;
}

static void drop_thread(struct threads *threads, struct followed_thread *thread)
{
	vacate(thread);
	HASH_DEL(threads->all, thread); /* NOLINT(clang-analyzer-*) */
	stack_clear(&thread->stack);
	losses_clear(&thread->losses);
	free(thread);
}

static void collect_thread(struct threads *threads, struct followed_thread *thread)
{
	if (thread->ran_ns || thread->lost_ns)
		ANALYSES_CALL(threads->analyses, scheduled, &thread->stack, thread->ran_ns,
			      thread->lost_ns);
	thread->ran_ns = thread->lost_ns = 0;
}

static void end_thread(struct threads *threads, struct followed_thread *thread)
{
	collect_thread(threads, thread);
	threads->frames -= stack_size(&thread->stack);
	ANALYSES_CALL(threads->analyses, dropping, &thread->stack);
	stack_end(&thread->stack);
	drop_thread(threads, thread);
}

void threads_end_all(struct threads *threads)
{
	while (threads->all)
		end_thread(threads, threads->all);
}

void threads_clear(struct threads *threads)
{
	while (threads->all)
		drop_thread(threads, threads->all);
	schedule_clear(&threads->schedule);
	losses_clear(&threads->losses);
}

static bool is_wanted(const struct threads *threads, const struct thread_info *info)
{
	const struct analysis_list *list = threads->analyses;

	for (unsigned int i = 0; i < list->count; i++) {
		struct analysis *analysis = list->analyses[i];

		if (!analysis->ops->wants_thread || analysis->ops->wants_thread(analysis, info))
			return true;
	}
	return false;
}

bool threads_wanted(const struct threads *threads, int32_t tid, uint64_t time_ns)
{
	struct thread_info info;

	addr_spaces_thread(threads->spaces, tid, time_ns, &info);
	return is_wanted(threads, &info);
}

static struct followed_thread *find_thread(const struct threads *threads, uint64_t key)
{
	struct followed_thread *thread;

	HASH_FIND(hh, threads->all, &key, sizeof(key), thread);
	return thread;
}

static struct followed_thread *add_thread(struct threads *threads, uint64_t key,
					  const struct thread_info *info)
{
	struct followed_thread *thread = xcalloc(1, sizeof(*thread));

	while (HASH_COUNT(threads->all) >= MAX_STACKS)
		end_thread(threads, threads->all);
	thread->key = key;
	thread->stack.analyses = threads->analyses;
	thread->stack.thread = *info;
	thread->gaps = threads->gaps;
	HASH_ADD(hh, threads->all, key, sizeof(key), thread);
	return thread;
}

void threads_lose_run(void *context, int32_t tid, uint64_t from_ns, uint64_t until_ns)
{
	struct threads *threads = context;
	struct followed_thread *thread = find_thread(threads, (uint32_t)tid);
	struct thread_info info;

	if (tid == TID_UNKNOWN) {
		losses_add(&threads->losses, (struct loss){ from_ns, until_ns });
		return;
	}
	if (!thread) {
		addr_spaces_thread(threads->spaces, tid, from_ns, &info);
		if (info.pid == TID_UNKNOWN || !is_wanted(threads, &info))
			return;
		thread = add_thread(threads, (uint32_t)tid, &info);
	}
	losses_add(&thread->losses, (struct loss){ from_ns, until_ns });
	thread->lost_ns += until_ns - from_ns;
}

void threads_lose_known_run(void *threads, int32_t tid, uint64_t from_ns, uint64_t until_ns)
{
	if (tid != TID_UNKNOWN)
		threads_lose_run(threads, tid, from_ns, until_ns);
}

static void count_run(void *threads, int32_t tid, uint64_t from_ns, uint64_t until_ns)
{
	struct followed_thread *thread = find_thread(threads, (uint32_t)tid);

	if (thread)
		thread->ran_ns += until_ns - from_ns;
}

void threads_retire_schedule(struct threads *threads, uint64_t ns)
{
	schedule_retire(&threads->schedule, ns, count_run, threads);
}

/* The span of the gaps between these times in which @thread may have run; zeros if there is none. */
static struct loss lost_between(const struct threads *threads, const struct followed_thread *thread,
				uint64_t from_ns, uint64_t until_ns)
{
	struct loss hull = { 0 };

	losses_between(&threads->losses, from_ns, until_ns, &hull);
	losses_between(&thread->losses, from_ns, until_ns, &hull);
	return hull;
}

/* An analysis that marks functions may have marked the interpreter's. */
static bool folds_interpreter(const struct threads *threads, int32_t tid, uint64_t ns)
{
	const struct analysis_list *list = threads->analyses;

	for (unsigned int i = 0; i < list->count; i++) {
		if (list->analyses[i]->ops->marked_only)
			return false;
	}
	return list->folds_interpreter && addr_spaces_runs_python(threads->spaces, tid, ns);
}

/* Gives the CPU to the thread that its latest STEP_RUN named. */
static struct followed_thread *take_cpu(struct threads *threads, struct occupant *occupant,
					const struct step *step)
{
	uint64_t key = (uint32_t)occupant->tid;
	struct thread_info info;
	struct followed_thread *thread;

	while (threads->all && threads->frames > MAX_FRAMES)
		end_thread(threads, threads->all);
	if (occupant->tid <= 0)
		key |= (uint64_t)(occupant->stream + 1) << 32;
	addr_spaces_thread(threads->spaces, occupant->tid, step->ns ?: threads->latest_ns, &info);
	thread = find_thread(threads, key);
	if (thread && step->ns && thread->stack.thread.born_ns != info.born_ns) {
		end_thread(threads, thread);
		thread = NULL;
	}
	if (!thread)
		thread = add_thread(threads, key, &info);
	if (!thread->occupant && threads->first_ns && step->ns)
		thread->stack.newborn =
			info.born_ns >= threads->first_ns &&
			!lost_between(threads, thread, info.born_ns, step->ns).until_ns;
	vacate(thread);
	thread->stack.thread = info;
	thread->stack.stream = occupant->stream;
	thread->stack.python = thread->stack.python ||
			       folds_interpreter(threads, occupant->tid,
						 step->ns ?: threads->latest_ns);
	thread->occupant = occupant;
	return occupant->thread = thread;
}

/* A timeslice was dispatched out of order, or a looped replay has begun again. */
static bool goes_back(const struct followed_thread *thread, const struct step *step)
{
	if (step->ticks == thread->ticks)
		return step->ns && step->ns < thread->stack.now.ns;
	return step->ticks && step->ticks < thread->ticks;
}

/* Deals with whatever the thread may have run, unseen, since its last step. */
static void begin_timeslice(const struct threads *threads, struct followed_thread *thread,
			    const struct step *step)
{
	struct stack *stack = &thread->stack;
	uint64_t unseen_ns = step->ns - MIN(stack->now.ns, step->ns);

	if (goes_back(thread, step)) {
		stack_rewind(stack);
		losses_clear(&thread->losses);
	} else if (step->strobed || thread->strobed) {
		stack_end(stack);
		stack->at_window_edge = true;
	} else if (stack->now.clocked && step->ns) {
		struct loss loss = lost_between(threads, thread, stack->now.ns, step->ns);

		if (loss.until_ns) {
			ANALYSES_CALL(threads->analyses, unseen, stack, loss.from_ns,
				      loss.until_ns);
			stack_doubt(stack, loss.from_ns, loss.until_ns);
		}
		unseen_ns = loss.until_ns - loss.from_ns;
	} else if (thread->gaps != threads->gaps) {
		stack_doubt(stack, 0, step->ns);
	}
	stack->unseen_ns += unseen_ns;
	thread->ticks = step->ticks;
	thread->gaps = threads->gaps;
	thread->strobed = step->strobed;
}

static void run_steps(struct stack *stack, const struct step *steps, size_t count)
{
	const struct analysis_list *list = stack->analyses;
	bool stops = false, stops_at_code = false;

	for (unsigned int i = 0; i < list->count; i++) {
		stops |= !!list->analyses[i]->ops->step;
		stops_at_code |= list->analyses[i]->ops->step && !list->analyses[i]->ops->ran;
	}
	if (!stops) {
		stack_run(stack, steps, count);
		return;
	}
	for (const struct step *step = steps, *end = steps + count; step < end; steps = ++step) {
		while (!stops_at_code && step + 1 < end && step->kind == STEP_CODE)
			step++;
		stack_run(stack, steps, step + 1 - steps);
		for (unsigned int i = 0; i < list->count; i++) {
			const struct analysis_ops *ops = list->analyses[i]->ops;

			if (ops->step && (step->kind != STEP_CODE || !ops->ran))
				ops->step(list->analyses[i], stack, step);
		}
	}
}

void threads_run(struct threads *threads, struct occupant *occupant, const struct step *steps,
		 size_t count)
{
	bool begins = steps->kind == STEP_RUN, interrupted = !begins && !occupant->thread;
	struct followed_thread *thread;

	if (begins)
		occupant->tid = steps->tid;
	thread = begins || interrupted ? take_cpu(threads, occupant, steps) : occupant->thread;
	threads->frames -= stack_size(&thread->stack);
	if (begins)
		begin_timeslice(threads, thread, steps);
	else if (interrupted) /* the rest of a timeslice, after a later one was dispatched */
		stack_rewind(&thread->stack);
	run_steps(&thread->stack, steps, count);
	threads->frames += stack_size(&thread->stack);
}

/* Until when the frames of a thread with no step queued are known to stay as they are. */
static uint64_t unchanged_until(const struct threads *threads, const struct followed_thread *thread,
				uint64_t ns)
{
	const struct stack *stack = &thread->stack;
	struct loss loss;

	if (!stack->now.clocked || !stack_is_at_rest(stack) || thread->strobed ||
	    stack->thread.tid <= 0 || !threads_wanted(threads, stack->thread.tid, ns))
		return 0;
	ns = MIN(ns, addr_spaces_thread_end(threads->spaces, &stack->thread));
	loss = lost_between(threads, thread, stack->now.ns, ns);
	return loss.until_ns ? loss.from_ns : ns;
}

void threads_check_deadlines(struct threads *threads, uint64_t ns,
			     bool (*is_queued)(const struct threads *threads, int32_t tid))
{
	for (struct followed_thread *thread = threads->all; thread; thread = thread->hh.next) {
		struct stack *stack = &thread->stack;
		uint64_t until_ns;

		if (!stack->deadline_ns || stack->deadline_ns > MAX(ns, stack->now.ns))
			continue;
		until_ns = is_queued(threads, stack->thread.tid) ?
				   0 :
				   unchanged_until(threads, thread, ns);
		stack_check_deadlines(stack, MAX(until_ns, stack->now.ns));
	}
}

void threads_collect(struct threads *threads)
{
	for (struct followed_thread *thread = threads->all; thread; thread = thread->hh.next)
		collect_thread(threads, thread);
}

void threads_forget(struct threads *threads)
{
	struct followed_thread *thread, *next;

	HASH_ITER(hh, threads->all, thread, next) {
		struct stack *stack = &thread->stack;
		struct thread_info info;

		addr_spaces_thread(threads->spaces, stack->thread.tid, stack->now.ns, &info);
		if (info.pid != stack->thread.pid) {
			end_thread(threads, thread);
			continue;
		}
		stack_keep(stack);
	}
}
