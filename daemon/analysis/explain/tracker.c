// SPDX-License-Identifier: MIT
#include "analysis/explain/tracker.h"

#include <string.h>

/*
 * A step for each jump costs some hundred times what counting does.  So many are taken before the
 * interval and as many in it, and then one for so many instructions.
 */
#define FREE_JUMPS 200000
#define INSTRUCTIONS_PER_JUMP 512
/* If the trace ends in an exception, the kernel is taken to have run for up to so long. */
#define LAST_EXCEPTION_NS NSEC_PER_MSEC
/* So few instructions after a page fault are little but the access that it held up. */
#define RETRY_INSTRUCTIONS 16

/* ETMv4's and ETE's numbers. */
enum {
	EXCEPTION_CALL = 2,
	EXCEPTION_INSTRUCTION_FAULT = 11,
	EXCEPTION_DATA_FAULT = 12,
	EXCEPTION_IRQ = 14,
	EXCEPTION_FIQ = 15,
};

static struct tracker *tracker_of(struct analysis *analysis)
{
	return container_of(analysis, struct tracker, analysis);
}

struct tracked_thread *tracker_thread(struct tracker *tracker, int32_t tid)
{
	for (size_t i = 0; i < tracker->nr_threads; i++) {
		if (tracker->threads[i].tid == tid)
			return &tracker->threads[i];
	}
	return NULL;
}

/* A stack's mark is its thread's index, plus one.  NULL if it is another analysis's thread. */
static inline struct tracked_thread *thread_of(struct tracker *tracker, struct stack *stack)
{
	uint32_t *mark = &stack->marks[tracker->analysis.slot];

	if (unlikely(!*mark)) {
		const struct tracked_thread *thread = tracker_thread(tracker, stack->thread.tid);

		if (!thread)
			return NULL;
		*mark = thread - tracker->threads + 1;
	}
	return &tracker->threads[*mark - 1];
}

static uint32_t child(struct tracker *tracker, uint32_t parent, enum node_kind kind,
		      uint64_t address)
{
	return tree_child(&tracker->tree,
			  &(struct node){ .parent = parent, .kind = kind, .address = address });
}

static NOINLINE struct tally *add_tally(struct tracker *tracker, struct window *window,
					uint32_t node, int32_t interrupt)
{
	if (tracker->nr_tallies == TRACKER_MAX_TALLIES) {
		tracker->full = true;
		return NULL;
	}
	tracker->nr_tallies++;
	tracker->tree.nodes[node].tally = window->count;
	*APPEND(window->tallies, window->count) = (struct tally){ node, interrupt };
	return &window->tallies[window->count - 1];
}

static inline struct tally *tally_of(struct tracker *tracker, struct window *window, uint32_t node,
				     int32_t interrupt)
{
	uint32_t index = tracker->tree.nodes[node].tally;

	if (likely(index < window->count && window->tallies[index].node == node &&
		   window->tallies[index].interrupt == interrupt))
		return &window->tallies[index];
	return add_tally(tracker, window, node, interrupt);
}

static inline bool in_call(const struct tracker *tracker, const struct tracked_thread *thread)
{
	return tracker->call_depth && thread == tracker->threads;
}

static inline void pass_windows(struct tracked_thread *thread, uint64_t ns)
{
	while (thread->next < thread->nr_windows &&
	       thread->windows[thread->next]->time.until_ns <= ns)
		thread->next++;
}

/* The tally of @node in the window that the thread is in now, if any. */
static inline struct tally *present_tally(struct tracker *tracker, struct tracked_thread *thread,
					  uint32_t node)
{
	if (thread->next < thread->nr_windows &&
	    thread->windows[thread->next]->time.from_ns <= thread->ns)
		return tally_of(tracker, thread->windows[thread->next], node, -1);
	return in_call(tracker, thread) ? tally_of(tracker, &tracker->call, node, -1) : NULL;
}

static inline void count(struct tracker *tracker, struct tracked_thread *thread, uint32_t node)
{
	struct tally *tally = present_tally(tracker, thread, node);

	if (tally)
		tally->count++;
}

/* The first handler in @time, from window @i on.  The kernel's work around it is for its sake. */
static int32_t handler_in(const struct tracked_thread *thread, size_t i, struct time_span time)
{
	for (; i < thread->nr_windows && thread->windows[i]->time.from_ns < time.until_ns; i++) {
		if (thread->windows[i]->handler >= 0)
			return thread->windows[i]->handler;
	}
	return -1;
}

static void tally_time(struct tracker *tracker, struct tracked_thread *thread, uint32_t node,
		       struct time_span time)
{
	size_t i = thread->next;
	int32_t interrupt = -1;
	struct tally *tally;

	if (!span_length(time))
		return;
	while (i && thread->windows[i - 1]->time.until_ns > time.from_ns)
		i--;
	if (tracker->tree.nodes[node].kind == NODE_INTERRUPT)
		interrupt = handler_in(thread, i, time);
	for (; i < thread->nr_windows && thread->windows[i]->time.from_ns < time.until_ns; i++) {
		uint64_t ns = span_length(span_overlap(thread->windows[i]->time, time));

		tally = ns ? tally_of(tracker, thread->windows[i], node, interrupt) : NULL;
		if (tally)
			tally->ns += ns;
	}
	tally = in_call(tracker, thread) ? tally_of(tracker, &tracker->call, node, -1) : NULL;
	if (tally)
		tally->ns += span_length(time);
}

static void skip_until(struct tracked_thread *thread, uint64_t ns)
{
	thread->ns = MAX(thread->ns, ns);
	pass_windows(thread, thread->ns);
}

static void spend_until(struct tracker *tracker, struct tracked_thread *thread, uint32_t node,
			uint64_t ns)
{
	if (ns <= thread->ns)
		return;
	if (thread->ns && node != ROOT)
		tally_time(tracker, thread, node, (struct time_span){ thread->ns, ns });
	skip_until(thread, ns);
}

/* The innermost call of @function at or above @node; else 0. */
static uint32_t find_frame(const struct tree *tree, uint32_t node, const struct function *function)
{
	for (int depth = 0; node != ROOT && depth < 2 * TREE_MAX_DEPTH; depth++) {
		if (tree->nodes[node].function == function)
			return node;
		node = tree->nodes[node].parent;
	}
	return 0;
}

/*
 * Nothing says which Python function the interpreter serves, until it returns to that one's
 * trampoline.  So it gets a node of its own, which stays under the last one known until then.
 */
static uint32_t place_interpreter(struct tracker *tracker, struct tracked_thread *thread,
				  const struct frame *frame, struct node *key)
{
	struct tree *tree = &tracker->tree;
	uint32_t old = thread->outermost, node;
	bool returns = thread->returning && old;

	/* A frame that has a site enters again, after a doubt. */
	if (old && tree->nodes[old].function == key->function && (returns || frame->site))
		return old;
	if (returns) {
		key->parent = tree->nodes[old].parent;
	} else {
		thread->fallback = thread->top;
		key->parent = tree_python_caller(tree, thread->top);
	}
	node = tree_add_orphan(tree, key);
	if (returns && key->parent == ROOT && node != old) {
		tree->nodes[old].parent = node;
		thread->returned = old;
	}
	return thread->outermost = node;
}

static bool is_interpreter(const struct tree *tree, uint32_t node)
{
	return tree->nodes[node].function && tree->nodes[node].function->interpreter;
}

/*
 * The node of a frame with no known caller.  After a gap, that is the function's place in the stack
 * that was lost, if it has one.  Otherwise it is an orphan, until it returns to its caller.
 */
static uint32_t place_outermost(struct tracker *tracker, struct tracked_thread *thread,
				struct node *key)
{
	struct tree *tree = &tracker->tree;
	uint32_t old = thread->outermost, node;
	bool returns = thread->returning && old;
	bool adopts = returns && tree->nodes[old].parent == ROOT;

	if (returns && !adopts)
		node = find_frame(tree, tree->nodes[old].parent, key->function);
	else
		node = find_frame(tree, adopts ? thread->fallback : thread->top, key->function);
	if (!returns)
		node = node ?: find_frame(tree, thread->fallback, key->function);
	if (!node) {
		if (!adopts && (!old || tree->nodes[old].parent != ROOT || !thread->fallback))
			thread->fallback = thread->top;
		key->address = 0;
		node = tree_add_orphan(tree, key);
	}
	if (adopts && node != old) {
		tree->nodes[old].parent = node;
		thread->returned = old;
	} else if (returns && is_interpreter(tree, old) && node != old) {
		tree->nodes[old].parent = node;
	}
	return thread->outermost = node;
}

/* The interpreter makes the same call from many places, as it specialises its bytecode. */
static inline uint64_t interpreted_site(const struct function *callee)
{
	return callee->python ? PYTHON_CALL_SITE : 0;
}

static inline uint64_t call_site(const struct frame *frame)
{
	if (unlikely(frame[-1].function->interpreter))
		return interpreted_site(frame->function);
	return frame->tail ? 0 : frame->return_address;
}

static NOINLINE uint32_t place_frame(struct tracker *tracker, struct tracked_thread *thread,
				     const struct stack *stack, const struct frame *frame)
{
	struct node key = { frame->function, .kernel = frame->kernel };

	if (stack->depth == 1 && frame->function->interpreter)
		return place_interpreter(tracker, thread, frame, &key);
	if (stack->depth == 1)
		return place_outermost(tracker, thread, &key);
	key.parent = frame[-1].marks[tracker->analysis.slot];
	if (frame->continues)
		return key.parent;
	if (frame->interrupt && frame->kernel)
		key.parent = thread->exception ?: tracker->tree.nodes[thread->left].parent;
	else if (!frame->interrupt)
		key.address = call_site(frame);
	return tree_child(&tracker->tree, &key);
}

/* The commonest case: a call that has been made lately. */
static inline uint32_t place_call(struct tracker *tracker, struct tracked_thread *thread,
				  const struct stack *stack, const struct frame *frame)
{
	const struct node *nodes = tracker->tree.nodes;
	uint32_t parent, node, *latest;

	if (unlikely(stack->depth == 1 || frame->continues || frame->interrupt))
		return place_frame(tracker, thread, stack, frame);
	parent = frame[-1].marks[tracker->analysis.slot];
	latest = &tracker->latest_calls[(parent * 61 + frame->return_address / 4 + frame->tail) %
					LATEST_CALLS];
	node = *latest;
	if (likely(nodes[node].parent == parent && nodes[node].function == frame->function &&
		   nodes[node].address == call_site(frame)))
		return node;
	return *latest = place_frame(tracker, thread, stack, frame);
}

static void enter(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct tracker *tracker = tracker_of(analysis);
	struct tracked_thread *thread = thread_of(tracker, stack);

	if (!thread)
		return;
	frame->marks[analysis->slot] = place_call(tracker, thread, stack, frame);
	if (!frame->called || frame->parked)
		return;
	if (frame->function->marks[analysis->slot] && thread == tracker->threads &&
	    !tracker->call_depth && stack->now.clocked && stack->now.ns < tracker->calls_until_ns) {
		tracker->call = (struct window){ { stack->now.ns }, -1 };
		tracker->call_depth = stack->depth;
	}
	count(tracker, thread, frame->marks[analysis->slot]);
}

static void drop_window(struct tracker *tracker, struct window *window)
{
	tracker->nr_tallies -= window->count;
	free(TAKE(window->tallies));
}

static void end_call(struct tracker *tracker, const struct stack *stack, bool ended)
{
	tracker->call_depth = 0;
	tracker->call.time.until_ns = stack->now.ns;
	if (!ended || stack->now.ns > tracker->calls_until_ns) {
		drop_window(tracker, &tracker->call);
		return;
	}
	if (!tracker->calls)
		tracker->calls = xcalloc(2 * tracker->max_calls, sizeof(*tracker->calls));
	tracker->calls[tracker->nr_calls++] = tracker->call;
	tracker->call.tallies = NULL;
	if (tracker->nr_calls < 2 * tracker->max_calls)
		return;
	tracker->nr_calls = tracker->max_calls;
	for (size_t i = 0; i < tracker->nr_calls; i++) {
		drop_window(tracker, &tracker->calls[i]);
		tracker->calls[i] = tracker->calls[tracker->nr_calls + i];
	}
}

static void leave(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct tracker *tracker = tracker_of(analysis);

	if (frame->interrupt) {
		struct tracked_thread *thread = thread_of(tracker, stack);

		if (thread)
			thread->left = frame->marks[analysis->slot];
	}
	if (stack->depth == tracker->call_depth && stack->thread.tid == tracker->threads->tid)
		end_call(tracker, stack, frame->ended);
}

static void note_unseen(struct analysis *analysis, struct stack *stack, uint64_t from_ns,
			uint64_t until_ns)
{
	struct tracked_thread *thread = thread_of(tracker_of(analysis), stack);

	if (thread) {
		thread->unseen = (struct time_span){ from_ns, until_ns };
		thread->returning = false;
	}
}

static void begin_timeslice(struct tracker *tracker, struct tracked_thread *thread,
			    const struct stack *stack, const struct step *step)
{
	uint32_t rest = thread->exception ?: thread->top;
	uint64_t ns = stack->now.ns;

	if (thread->unseen.until_ns || !stack->depth) {
		/* What ran after the last timestamp has no time of its own. */
		if (!thread->strobed)
			spend_until(tracker, thread, rest, MIN(thread->unseen.from_ns, ns));
		if (!thread->unplaced_ns || thread->unseen.until_ns)
			thread->unplaced_ns = MAX(MAX(thread->unseen.until_ns, thread->ns), 1);
		skip_until(thread, ns);
		thread->returning = false;
		thread->exception = 0;
		thread->jump_address = 0;
	} else if (thread->exception || stack->frames[stack->depth - 1].kernel) {
		spend_until(tracker, thread, rest, ns);
	} else {
		spend_until(tracker, thread, child(tracker, rest, NODE_FILTERED, 0), ns);
		thread->jump_address = 0;
	}
	thread->unseen = (struct time_span){ 0 };
	thread->strobed = step->strobed;
	thread->resumed = true;
}

/* Trace has resumed at @address.  That is where the thread has waited since it last had a CPU. */
static void place_wait(struct tracker *tracker, struct tracked_thread *thread, uint64_t address)
{
	struct time_span time = sched_log_between_runs(tracker->log, thread->tid, thread->ns);

	tally_time(tracker, thread, child(tracker, thread->top, NODE_UNSEEN, address),
		   (struct time_span){ MAX(time.from_ns, thread->unplaced_ns), thread->ns });
	thread->unplaced_ns = 0;
}

static void count_jump(struct tracker *tracker, struct tracked_thread *thread, uint64_t target)
{
	const struct node key = { .parent = thread->jump_node,
				  .kind = NODE_JUMP,
				  .address = thread->jump_address,
				  .target = target };
	uint32_t node = tree_child(&tracker->tree, &key);

	if (node != key.parent)
		count(tracker, thread, node);
}

/* What a thread's first code shows, after its frames were lost or one returned to no known caller. */
static NOINLINE void find_place(struct tracker *tracker, struct tracked_thread *thread,
				const struct step *step)
{
	struct node *returned = &tracker->tree.nodes[thread->returned];

	if (thread->returned)
		returned->address = step->function->interpreter ?
					    interpreted_site(returned->function) :
					    step->address;
	thread->returned = 0;
	if (thread->unplaced_ns && thread->ns)
		place_wait(tracker, thread, step->address);
}

static void take_sample(struct node *node, const struct step *step, bool resumed, uint32_t weight)
{
	if (node->function != step->function || step->kind != STEP_CODE)
		return;
	node->base = step->address - function_offset(step->function, step->offset);
	node->sample_weight = weight;
	node->sample_address = step->address + (resumed || step->next <= 0 ? 0 : step->next - 4);
}

static NOINLINE void retry_access(struct tracker *tracker, struct tracked_thread *thread,
				  const struct step *step, uint64_t ns)
{
	if (step->kernel)
		return;
	thread->retried += MIN(step->instructions, RETRY_INSTRUCTIONS + 1U);
	if (thread->retried <= RETRY_INSTRUCTIONS &&
	    tracker->tree.nodes[thread->fault].parent == thread->top)
		spend_until(tracker, thread, thread->fault, ns);
	else
		thread->fault = 0;
}

static inline void run_code(struct tracker *tracker, struct tracked_thread *thread,
			    const struct stack *stack, const struct step *step)
{
	uint32_t top = thread->top = stack->frames[stack->depth - 1].marks[tracker->analysis.slot];
	uint64_t ns = stack->now.ns;
	struct tally *tally;
	struct node *node;
	uint32_t weight;

	if (unlikely(thread->returned || thread->unplaced_ns))
		find_place(tracker, thread, step);
	if (unlikely(thread->jump_address))
		count_jump(tracker, thread, step->address);
	if (unlikely(thread->fault))
		retry_access(tracker, thread, step, ns);
	node = &tracker->tree.nodes[top];
	tally = present_tally(tracker, thread, top);
	/* Where an interrupt left a long step, it was in its loop.  Its ends may be outside that. */
	weight = !tally ? 0 : thread->resumed ? step->instructions : step->instructions / 16;
	if (unlikely(!node->base || weight > node->sample_weight))
		take_sample(node, step, thread->resumed, weight);
	if (tally) {
		tally->instructions += step->instructions;
		tally->by_block += step->by_block ? step->instructions : 0;
	}
	if (likely(tally && thread->next < thread->nr_windows && !in_call(tracker, thread) &&
		   ns < thread->windows[thread->next]->time.until_ns)) {
		tally->ns += ns - MIN(ns, thread->ns);
		thread->ns = MAX(thread->ns, ns);
	} else {
		spend_until(tracker, thread, top, ns);
	}
	thread->jump_address = step->jumps && !step->function->interpreter ?
				       step->address + step->next - 4 :
				       0;
	thread->jump_node = top;
	thread->returning = step->branch == BRANCH_RETURN;
	thread->exception = 0;
	thread->resumed = false;
}

static void ran(struct analysis *analysis, struct stack *stack, uint32_t instructions)
{
	struct tracker *tracker = tracker_of(analysis);
	struct tracked_thread *thread = thread_of(tracker, stack);

	if (thread)
		run_code(tracker, thread, stack, stack->step);
}

static enum node_kind exception_kind(unsigned int number)
{
	switch (number) {
	case EXCEPTION_CALL:
		return NODE_SYSCALL;
	case EXCEPTION_INSTRUCTION_FAULT:
	case EXCEPTION_DATA_FAULT:
		return NODE_FAULT;
	case EXCEPTION_IRQ:
	case EXCEPTION_FIQ:
		return NODE_INTERRUPT;
	default:
		return NODE_TRAP;
	}
}

static void take_exception(struct tracker *tracker, struct tracked_thread *thread,
			   const struct stack *stack, const struct step *step)
{
	if (!stack->depth) {
		skip_until(thread, stack->now.ns);
		return;
	}
	spend_until(tracker, thread, thread->exception ?: thread->top, stack->now.ns);
	thread->top = stack->frames[stack->depth - 1].marks[tracker->analysis.slot];
	thread->exception = child(tracker, thread->top, exception_kind(step->exception),
				  step->address);
	count(tracker, thread, thread->exception);
	if (exception_kind(step->exception) == NODE_FAULT) {
		thread->fault = thread->exception;
		thread->retried = 0;
	}
}

static void take_step(struct analysis *analysis, struct stack *stack, const struct step *step)
{
	struct tracker *tracker = tracker_of(analysis);
	struct tracked_thread *thread = thread_of(tracker, stack);

	if (!thread)
		return;
	if (step->kind == STEP_RUN)
		begin_timeslice(tracker, thread, stack, step);
	else if (step->kind == STEP_EXCEPTION)
		take_exception(tracker, thread, stack, step);
	else if (step->kind == STEP_MISSING && stack->depth)
		run_code(tracker, thread, stack, step);
}

static bool wants_thread(struct analysis *analysis, const struct thread_info *info)
{
	return tracker_thread(tracker_of(analysis), info->tid);
}

static bool wants_branches(struct analysis *analysis, int32_t tid, uint64_t time_ns,
			   const struct step_counts *decoded)
{
	struct tracker *tracker = tracker_of(analysis);

	if (tid != tracker->threads->tid || !tracker->jumps_from_ns)
		return false;
	tracker->jumps_spent[tracker->in_interval] += decoded->jumps - tracker->jumps_seen;
	tracker->jumps_seen = decoded->jumps;
	tracker->in_interval = time_ns >= tracker->jumps_from_ns;
	return tracker->jumps_spent[tracker->in_interval] <
	       FREE_JUMPS + decoded->instructions / INSTRUCTIONS_PER_JUMP;
}

struct marking {
	struct functions *functions;
	unsigned int slot;
};

static void mark_function(void *context, struct image *image, struct symbol *symbol)
{
	const struct marking *marking = context;
	struct function *function = functions_get(marking->functions, image, symbol);

	*function_mark(function, marking->slot) = 1;
	function_unfold(function);
}

static void mark_image(struct analysis *analysis, struct functions *functions, struct image *image)
{
	const char *name = tracker_of(analysis)->function;

	if (name && image)
		image_find_function(image, name, mark_function,
				    &(struct marking){ functions, analysis->slot });
}

void tracker_init(struct tracker *tracker)
{
	static const struct analysis_ops ops = {
		.wants_thread = wants_thread,
		.wants_branches = wants_branches,
		.image = mark_image,
		.enter = enter,
		.leave = leave,
		.unseen = note_unseen,
		.ran = ran,
		.step = take_step,
	};

	tracker->analysis.ops = &ops;
}

static bool wants_probe(struct analysis *analysis, const struct probe_site *site)
{
	return probe_is_named(site, tracker_of(analysis)->from_probe) ||
	       probe_is_named(site, tracker_of(analysis)->to_probe);
}

static void take_probe(struct analysis *analysis, struct stack *stack,
		       const struct probe_site *site)
{
	struct tracker *tracker = tracker_of(analysis);

	if (stack->thread.tid != tracker->threads->tid || !wants_probe(analysis, site))
		return;
	if (tracker->call_depth)
		end_call(tracker, stack,
			 probe_is_named(site, tracker->to_probe) &&
				 stack->unseen_ns == tracker->call_unseen_ns);
	if (!probe_is_named(site, tracker->from_probe) || !stack->now.clocked ||
	    stack->now.ns >= tracker->calls_until_ns)
		return;
	tracker->call = (struct window){ { stack->now.ns }, -1 };
	tracker->call_unseen_ns = stack->unseen_ns;
	tracker->call_depth = SIZE_MAX; /* no frame ends it */
}

void tracker_follow_probes(struct tracker *tracker, const char *from, const char *to)
{
	tracker->from_probe = from;
	tracker->to_probe = to;
	tracker->probe_ops = *tracker->analysis.ops;
	tracker->probe_ops.wants_probe = wants_probe;
	tracker->probe_ops.probe = take_probe;
	tracker->analysis.ops = &tracker->probe_ops;
}

/* A thread whose trace ends in the kernel stays there until it has run again. */
static void end_thread(struct tracker *tracker, struct tracked_thread *thread)
{
	uint64_t until_ns = sched_log_between_runs(tracker->log, thread->tid, thread->ns).until_ns;
	uint32_t rest = thread->exception ?: thread->top;

	if (!thread->ns || !rest || (!thread->exception && !tracker->tree.nodes[rest].kernel))
		return;
	spend_until(tracker, thread, rest, MIN(thread->ns + LAST_EXCEPTION_NS, until_ns));
	spend_until(tracker, thread, child(tracker, rest, NODE_UNSEEN, 0), until_ns);
}

static void renumber(struct window *window, const uint32_t *map)
{
	for (size_t i = 0; i < window->count; i++)
		window->tallies[i].node = map[window->tallies[i].node];
}

void tracker_settle(struct tracker *tracker)
{
	CLEANUP(free) uint32_t *map = tree_settle(&tracker->tree);

	for (size_t i = 0; i < tracker->nr_threads; i++) {
		for (size_t w = 0; w < tracker->threads[i].nr_windows; w++)
			renumber(tracker->threads[i].windows[w], map);
	}
	for (size_t i = 0; i < tracker->nr_calls; i++)
		renumber(&tracker->calls[i], map);
}

void tracker_finish(struct tracker *tracker)
{
	for (size_t i = 0; i < tracker->nr_threads; i++)
		end_thread(tracker, &tracker->threads[i]);
	tracker_settle(tracker);
}

void tracker_clear(struct tracker *tracker)
{
	for (size_t i = 0; i < tracker->nr_threads; i++)
		free(tracker->threads[i].windows);
	for (size_t i = 0; i < tracker->nr_calls; i++)
		free(tracker->calls[i].tallies);
	free(tracker->calls);
	free(tracker->call.tallies);
	tree_clear(&tracker->tree);
}
