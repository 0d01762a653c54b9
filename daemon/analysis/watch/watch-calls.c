// SPDX-License-Identifier: MIT
#include "analysis/watch/watch-calls.h"

#include <string.h>
#include <uthash.h>

#include "process/lifetime.h"
#include "analysis/watch/watch-probes.h"

#define CACHED_IMAGES 4096
#define CACHED_PROCESSES 1024
#define MAX_CALLED 4096
/* A call is joined across gaps only if they hide at most one part in so many of it. */
#define MAX_UNSEEN_PART 4

/* Each mask has a bit for each watch. */
#define FOR_EACH_WATCH(watch, watcher, mask) \
	for (uint32_t left_ = (mask); \
	     left_ && ((watch) = (watcher)->watches[__builtin_ctz(left_)]); left_ &= left_ - 1)

/* A watched function that has been called. */
struct called {
	struct called_key {
		uint64_t image_id, entry;
	} key;
	uint32_t noted; /* the watches that know of it */
	uint32_t partial; /* those of them whose names it matches only in part */
	uint32_t passed_over;
	UT_hash_handle hh;
};

/* Which watched functions an image or a process has.  Keys that collide take turns. */
struct follow_cache {
	struct {
		uint64_t id; /* one more than the image's */
		uint32_t mask;
	} images[CACHED_IMAGES];
	struct process_entry {
		uint64_t generation;
		int32_t pid;
		uint32_t asked, mask;
	} processes[CACHED_PROCESSES];
	uint64_t generation; /* rises when any mapping changes */
	struct called *called, *latest;
};

static struct watcher *watcher_of(struct analysis *analysis)
{
	return container_of(analysis, struct watcher, analysis);
}

static uint32_t selecting(const struct watcher *watcher, const struct thread_info *thread)
{
	uint32_t mask = 0;

	for (size_t i = 0; i < watcher->count; i++) {
		if (watch_selects(watcher->watches[i], thread))
			mask |= 1U << i;
	}
	return mask;
}

struct marking {
	struct functions *functions;
	unsigned int slot;
	uint32_t bit;
};

static void mark_function(void *context, struct image *image, struct symbol *symbol)
{
	const struct marking *marking = context;

	functions_get(marking->functions, image, symbol)->marks[marking->slot] |= marking->bit;
}

/* Gives the watches that have a function or probe in @image, and marks functions unless @functions is NULL. */
static uint32_t search_image(const struct watcher *watcher, struct functions *functions,
			     struct image *image)
{
	uint32_t found = 0;

	for (size_t i = 0; i < watcher->count; i++) {
		struct marking marking = { functions, watcher->analysis.slot, 1U << i };
		struct watch *watch = watcher->watches[i];

		if (watch->names &&
		    watch_names_search(watch->names, image, functions ? mark_function : NULL,
				       &marking)) {
			watch->found = true;
			found |= marking.bit;
		} else if (watch->probes && probe_names_search(watch->probes, image)) {
			watch->found = probe_names_found(watch->probes);
			found |= marking.bit;
		}
	}
	return found;
}

static void mark_image(struct analysis *analysis, struct functions *functions, struct image *image)
{
	search_image(watcher_of(analysis), functions, image);
}

static uint32_t in_image(const struct watcher *watcher, struct image *image)
{
	uint64_t id = image_id(image) + 1;
	typeof(*watcher->follows->images) *entry = &watcher->follows->images[id % CACHED_IMAGES];

	if (entry->id != id)
		entry->mask = search_image(watcher, NULL, image);
	entry->id = id;
	return entry->mask;
}

/* Those of the watches in @asked whose function the thread's process has. */
static uint32_t in_process(const struct watcher *watcher, const struct thread_info *thread,
			   uint32_t asked)
{
	struct follow_cache *cache = watcher->follows;
	struct process_entry *entry = &cache->processes[(uint32_t)thread->pid % CACHED_PROCESSES];
	CLEANUP(free) struct image **images = NULL;
	size_t count;

	if (entry->generation == cache->generation && entry->pid == thread->pid &&
	    entry->asked == asked)
		return entry->mask;
	*entry = (struct process_entry){ cache->generation, thread->pid, asked };
	images = addr_spaces_thread_images(watcher->analysis.spaces, thread, &count);
	for (size_t i = 0; i < count; i++) {
		if (entry->mask != asked)
			entry->mask |= in_image(watcher, images[i]) & asked;
		image_put(images[i]);
	}
	return entry->mask;
}

/* Those of the watches in @asked whose function the thread's process may get at any moment. */
static uint32_t in_python(const struct watcher *watcher, const struct thread_info *thread,
			  uint32_t asked)
{
	const struct watch *watch;
	uint32_t mask = 0;

	FOR_EACH_WATCH(watch, watcher, asked)
		mask |= (uint32_t)(watch->names && watch_names_may_be_python(watch->names))
			<< watch->index;
	if (mask && addr_spaces_runs_python(watcher->analysis.spaces, thread->tid, thread->born_ns))
		return mask;
	return 0;
}

/* A watch that selects no tasks follows only the processes that have its function. */
static uint32_t following(const struct watcher *watcher, const struct thread_info *thread)
{
	uint32_t mask = selecting(watcher, thread), unselective = 0;
	const struct watch *watch;

	FOR_EACH_WATCH(watch, watcher, mask)
		unselective |= (uint32_t)selector_is_empty(&watch->options.tasks) << watch->index;
	if (!unselective || thread->pid == TID_UNKNOWN)
		return mask;
	return (mask & ~unselective) | in_process(watcher, thread, unselective) |
	       in_python(watcher, thread, unselective);
}

bool watcher_follows(const struct watcher *watcher, const struct thread_info *thread)
{
	return following(watcher, thread);
}

static bool wants_thread(struct analysis *analysis, const struct thread_info *thread)
{
	return following(watcher_of(analysis), thread);
}

static void start(struct analysis *analysis)
{
	watcher_of(analysis)->follows->generation++;
	watcher_of(analysis)->has_sched = false;
	if (watcher_of(analysis)->probe_timer)
		probe_timer_reset(watcher_of(analysis)->probe_timer);
}

static void take_record(struct analysis *analysis, const struct record *record)
{
	struct watcher *watcher = watcher_of(analysis);

	if (record->kind == RECORD_SCHED && watcher->probe_timer)
		probe_timer_add_sched(watcher->probe_timer, record->sched);
	if (record->kind == RECORD_SCHED)
		watcher->has_sched = true;
	else if (record->kind >= RECORD_FORK && record->kind <= RECORD_LOST)
		watcher->follows->generation++;
}

/* The earliest limit that the frame has yet to pass, as of @ns. */
static void set_deadline(const struct watcher *watcher, struct stack *stack, struct frame *frame,
			 uint64_t ns)
{
	const struct watch *watch;

	FOR_EACH_WATCH(watch, watcher, frame->marks[watcher->analysis.slot]) {
		uint64_t deadline_ns = frame->start.ns + watch->options.over_ns + 1;

		if (watch->options.over_ns && deadline_ns > ns)
			stack_set_deadline(stack, frame, deadline_ns);
	}
}

static void forget_called(struct follow_cache *cache)
{
	struct called *called = cache->called;

	HASH_CLEAR(hh, cache->called);
	for (struct called *next; called; called = next) {
		next = called->hh.next;
		free(called);
	}
	cache->latest = NULL;
}

static struct called *find_called(struct follow_cache *cache, const struct function *function)
{
	const struct called_key key = { image_id(function->image), function->entry };
	struct called *called = cache->latest;

	if (called && called->key.image_id == key.image_id && called->key.entry == key.entry)
		return called;
	/* NOLINTNEXTLINE(clang-analyzer-*): uthash reads bytes */
	HASH_FIND(hh, cache->called, &key, sizeof(key), called);
	if (!called) {
		if (HASH_COUNT(cache->called) == MAX_CALLED)
			forget_called(cache);
		called = xcalloc(1, sizeof(*called));
		called->key = key;
		HASH_ADD(hh, cache->called, key, sizeof(key), called);
	}
	return cache->latest = called;
}

/* Those of the watches in @mask for which @frame's function counts. */
static uint32_t counting(struct watcher *watcher, const struct frame *frame, uint32_t mask)
{
	struct called *called = find_called(watcher->follows, frame->function);
	struct watch *watch;

	FOR_EACH_WATCH(watch, watcher, mask & ~called->noted)
		called->partial |= (uint32_t)watch_names_note_call(watch->names, frame->function)
				   << watch->index;
	FOR_EACH_WATCH(watch, watcher, mask & ~called->noted)
		watch->found = true;
	called->noted |= mask;
	FOR_EACH_WATCH(watch, watcher, mask & called->partial & ~called->passed_over) {
		if (watch_names_take_partial(watch->names))
			continue;
		watch_names_note_passed_over(watch->names, frame->function);
		called->passed_over |= 1U << watch->index;
	}
	mask &= ~called->passed_over;
	FOR_EACH_WATCH(watch, watcher, frame->head_inlined ? mask : 0)
		watch_names_note_inlined(watch->names);
	return mask;
}

static void begin_call(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	uint32_t mask = frame->function->marks[analysis->slot];
	struct watcher *watcher = watcher_of(analysis);
	struct watch *watch;

	if (!mask || frame->parked || frame->continues)
		return;
	mask = counting(watcher, frame, mask & selecting(watcher, &stack->thread));
	frame->marks[analysis->slot] = mask;
	if (!frame->called)
		return;
	stack->marks[analysis->slot] &= ~mask;
	FOR_EACH_WATCH(watch, watcher, mask)
		watch->calls++;
	if (frame->start.clocked)
		set_deadline(watcher, stack, frame, 0);
}

static struct watched_call describe(const struct stack *stack, const struct frame *frame)
{
	const struct position *start = &frame->start, *now = &stack->now;
	uint64_t end_ns = MAX(frame->known_until_ns, start->ns);
	uint64_t running_ns = now->user_ns - start->user_ns;

	if (frame->kernel)
		running_ns += now->kernel_ns - start->kernel_ns;
	return (struct watched_call){
		.pid = stack->thread.pid,
		.tid = stack->thread.tid,
		.start_ns = start->clocked ? start->ns : 0,
		.end_ns = now->clocked || !frame->ended ? end_ns : 0,
		.running_ns = MIN(running_ns, end_ns - start->ns),
		.error_ns = (uint64_t)start->slack_ns + now->slack_ns,
		.instructions = now->instructions - start->instructions,
	};
}

static bool was_announced(const struct watch *watch, const struct frame *frame)
{
	return watch->options.over_ns &&
	       frame->overdue_ns > frame->start.ns + watch->options.over_ns;
}

static void announce_call(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	struct watcher *watcher = watcher_of(analysis);
	struct watched_call call = describe(stack, frame);
	struct watch *watch;

	call.unfinished = true;
	FOR_EACH_WATCH(watch, watcher, frame->marks[analysis->slot]) {
		if (!was_announced(watch, frame))
			watch_add_call(watch, &call);
	}
	set_deadline(watcher, stack, frame, frame->known_until_ns);
}

/*
 * A call that goes on through short gaps may be slow though none of its parts is.  But a gap could
 * hide the end of one call and the start of the next, so two usual calls must not explain it.
 */
static void join_if_slow(const struct watch *watch, const struct stack *stack,
			 const struct cut_call *first, struct watched_call *call)
{
	uint64_t over_ns = watch->options.over_ns, ns = call->end_ns - first->call.start_ns;
	uint64_t unseen_ns = stack->unseen_ns - first->unseen_ns, usual_ns;

	if (!over_ns || !first->call.start_ns || call->end_ns < first->call.end_ns ||
	    unseen_ns > ns / MAX_UNSEEN_PART || ns - unseen_ns <= over_ns)
		return;
	usual_ns = histogram_quantile(&watch->latency, 0.9);
	if (usual_ns <= over_ns && ns - unseen_ns <= 2 * usual_ns)
		return;
	call->joined = true;
	call->start_ns = first->call.start_ns;
	call->running_ns = MIN(first->call.running_ns + stack->now.user_ns - first->user_ns, ns);
	call->instructions = first->call.instructions + stack->now.instructions -
			     first->instructions;
}

void watch_add_part(struct watch *watch, struct watched_call call, bool is_first,
		    const struct stack *stack, uint32_t *begun)
{
	struct cut_call *first = &watch->cut_calls[(uint32_t)call.tid % WATCH_CUT_CALLS];
	uint64_t slow = watch->slow;
	uint32_t bit = 1U << watch->index;

	call.continued = !is_first && (*begun & bit);
	*begun = is_first ? *begun | bit : *begun & ~bit;
	if (is_first) {
		watch_add_call(watch, &call);
		*first = (struct cut_call){ call, watch->slow != slow || call.announced,
					    stack->unseen_ns, stack->now.user_ns,
					    stack->now.instructions };
		return;
	}
	if (call.continued && first->call.tid == call.tid) {
		first->call.tid = 0;
		if (first->was_slow)
			return;
		join_if_slow(watch, stack, first, &call);
	}
	watch_add_call(watch, &call);
}

static void end_call(struct analysis *analysis, struct stack *stack, struct frame *frame)
{
	uint32_t mask = frame->marks[analysis->slot];
	struct watched_call call;
	struct watch *watch;

	/* A jump into the middle of a function is no call, unless a gap hides how it got there. */
	if (!mask || frame->parked || !(frame->called || (frame->ended && frame->uncertain)))
		return;
	call = describe(stack, frame);
	call.cut = !frame->called || !frame->ended;
	FOR_EACH_WATCH(watch, watcher_of(analysis), mask) {
		call.announced = was_announced(watch, frame);
		if (call.cut) {
			watch_add_part(watch, call, frame->called, stack,
				       &stack->marks[analysis->slot]);
		} else {
			watch->guessed += frame->guessed;
			watch_add_call(watch, &call);
		}
	}
}

static void count_thread(struct analysis *analysis, const struct thread_info *thread,
			 const struct thread_count *count)
{
	struct watcher *watcher = watcher_of(analysis);
	struct watch *watch;

	FOR_EACH_WATCH(watch, watcher, following(watcher, thread)) {
		watch->batch_instructions += count->instructions;
		watch->sight.unseen += count->unseen;
		watch->strobed |= count->strobed;
	}
}

/* With no scheduling records, its threads are taken to have lost as much as all did. */
static void end_batch(struct analysis *analysis, const struct totals *totals,
		      const struct stream_counts *streams)
{
	struct watcher *watcher = watcher_of(analysis);
	double lost = totals->capture_ns && !watcher->has_sched ?
			      (double)totals->lost_ns / (double)totals->capture_ns :
			      0;

	for (size_t i = 0; i < watcher->count; i++) {
		struct watch *watch = watcher->watches[i];

		watch->sight.seen += (double)watch->batch_instructions * (1 - lost);
		watch->sight.unseen += (double)watch->batch_instructions * lost;
		watch->batch_instructions = 0;
		if (watch->options.thread)
			continue;
		watch->sight.bytes += totals->bytes.captured;
		watch->sight.missed_bytes += totals->ownerless;
	}
}

static void count_run_time(struct analysis *analysis, struct stack *stack, uint64_t ran_ns,
			   uint64_t lost_ns)
{
	struct watcher *watcher = watcher_of(analysis);
	struct watch *watch;

	FOR_EACH_WATCH(watch, watcher, following(watcher, &stack->thread)) {
		watch->sight.ran_ns += ran_ns;
		watch->sight.lost_ns += lost_ns;
	}
}

static void finish(struct analysis *analysis)
{
	struct watcher *watcher = watcher_of(analysis);

	watcher_check_inlining(watcher);
	for (size_t i = 0; i < watcher->count; i++) {
		struct watch *watch = watcher->watches[i];

		if (!watch->found && !watch->why_unknown && watch->names &&
		    watch_names_await_python(watch->names))
			watch->why_unknown = watch_names_why_unknown(watch->names, false);
	}
}

void watcher_init_calls(struct watcher *watcher)
{
	static const struct analysis_ops ops = {
		.start = start,
		.record = take_record,
		.thread = count_thread,
		.collected = end_batch,
		.wants_thread = wants_thread,
		.image = mark_image,
		.marked_only = true,
		.enter = begin_call,
		.leave = end_call,
		.abandon = end_call,
		.overdue = announce_call,
		.scheduled = count_run_time,
		.finish = finish,
	};

	watcher->analysis.ops = &ops;
	watcher->follows = xcalloc(1, sizeof(*watcher->follows));
}

void watcher_clear_calls(struct watcher *watcher)
{
	forget_called(watcher->follows);
	free(watcher->follows);
}
