// SPDX-License-Identifier: MIT
#include "decode/python/threads.h"

/* Past this, the earlier half is joined without waiting for other sinks. */
#define MAX_WAITING 32768
/* Past this, the thread that was seen first is forgotten. */
#define MAX_THREADS 4096
/* In place of a thread's ID: it is no timeslice, but says that its stream broke off. */
#define TID_BREAK INT32_MIN

struct python_stream {
	uint64_t breaks, ticks; /* as far as it has been taken */
	uint64_t timeslice_breaks; /* of its latest timeslice */
	uint64_t joined_breaks; /* as far as it has been joined */
};

struct python_thread {
	int32_t tid, group;
	uint64_t born_ns;
	unsigned int stream; /* these two are of its latest timeslice */
	uint64_t breaks;
	struct python_frame *frames; /* the innermost ones; each holds its image */
	size_t depth;
	struct python_cost outer; /* of the function outside those */
	struct image *interpreter; /* held; NULL until that has run */
	UT_hash_handle hh;
};

static void charge(struct python_threads *threads, const struct python_thread *thread,
		   const struct python_frame *frame, struct python_cost *cost)
{
	if (cost->instructions || cost->cycles)
		python_cost_add(&python_counts_entry(&threads->counts, frame->image, frame->symbol,
						     thread->group)
					 ->cost,
				cost);
	*cost = (struct python_cost){ 0 };
}

static void give_up_outer(struct python_threads *threads, struct python_thread *thread)
{
	charge(threads, thread, &(struct python_frame){ thread->interpreter }, &thread->outer);
}

static void lose_stack(struct python_threads *threads, struct python_thread *thread)
{
	give_up_outer(threads, thread);
	while (thread->depth)
		image_put(thread->frames[--thread->depth].image);
}

static void drop_thread(struct python_threads *threads, struct python_thread *thread)
{
	lose_stack(threads, thread);
	HASH_DEL(threads->all, thread); /* NOLINT(clang-analyzer-*) */
	if (thread->interpreter)
		image_put(thread->interpreter);
	free(thread->frames);
	free(thread);
}

static uint64_t birth_of(const struct python_threads *threads, int32_t tid)
{
	struct thread_info info;

	addr_spaces_peek_thread(threads->spaces, tid, TIME_NEVER - 1, &info);
	return info.pid == TID_UNKNOWN ? TIME_NEVER : info.born_ns;
}

static struct python_thread *thread_of(struct python_threads *threads, int32_t tid)
{
	struct python_thread *thread;

	HASH_FIND(hh, threads->all, &tid, sizeof(tid), thread); /* NOLINT(clang-analyzer-*) */
	if (thread)
		return thread;
	if (HASH_COUNT(threads->all) == MAX_THREADS)
		drop_thread(threads, threads->all);
	thread = xcalloc(1, sizeof(*thread));
	thread->tid = tid;
	thread->born_ns = birth_of(threads, tid);
	HASH_ADD(hh, threads->all, tid, sizeof(tid), thread);
	return thread;
}

static bool may_have_run_unseen(const struct python_threads *threads,
				const struct python_thread *thread,
				const struct python_timeslice *next)
{
	if (next->stream == thread->stream)
		return next->breaks != thread->breaks;
	return !next->ticks || threads->streams[thread->stream].joined_breaks > thread->breaks;
}

static void take_return(struct python_threads *threads, struct python_thread *thread,
			const struct python_frame *frame)
{
	if (!thread->depth)
		charge(threads, thread, frame, &thread->outer);
	else if (thread->frames[thread->depth - 1].symbol == frame->symbol)
		image_put(thread->frames[--thread->depth].image);
	else
		lose_stack(threads, thread);
}

static void join(struct python_threads *threads, struct python_timeslice *next)
{
	struct python_thread *thread = thread_of(threads, next->tid);

	if (next->resumes || may_have_run_unseen(threads, thread, next))
		lose_stack(threads, thread);
	thread->group = next->group;
	thread->stream = next->stream;
	thread->breaks = next->breaks;
	if (!thread->interpreter)
		thread->interpreter = TAKE(next->interpreter);
	for (uint32_t i = 0; i < next->nr_returns; i++)
		take_return(threads, thread, &next->frames[i]);
	if (thread->depth)
		charge(threads, thread, &thread->frames[thread->depth - 1], &next->outer);
	else
		python_cost_add(&thread->outer, &next->outer);
	for (uint32_t i = next->nr_returns; i < next->nr_frames; i++)
		*APPEND(thread->frames, thread->depth) = next->frames[i];
	next->nr_frames = next->nr_returns;
	if (next->cut || thread->depth > PYTHON_MAX_DEPTH)
		lose_stack(threads, thread);
}

static int by_time(const void *left, const void *right)
{
	const struct python_timeslice *a = left, *b = right;

	return COMPARE(a->ticks, b->ticks) ?: COMPARE(a->number, b->number);
}

static void sort_waiting(struct python_threads *threads)
{
	if (threads->nr_waiting)
		qsort(threads->waiting, threads->nr_waiting, sizeof(*threads->waiting), by_time);
}

static void join_first(struct python_threads *threads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct python_timeslice *next = &threads->waiting[i];

		if (next->tid == TID_BREAK)
			threads->streams[next->stream].joined_breaks = next->breaks;
		else
			join(threads, next);
		python_timeslice_clear(next);
	}
	threads->nr_waiting -= count;
	if (threads->nr_waiting)
		memmove(threads->waiting, threads->waiting + count,
			threads->nr_waiting * sizeof(*threads->waiting));
	else
		free(TAKE(threads->waiting));
}

static void join_all_but(struct python_threads *threads, size_t latest)
{
	sort_waiting(threads);
	join_first(threads, threads->nr_waiting - latest);
}

static void add_waiting(struct python_threads *threads, unsigned int number,
			struct python_timeslice timeslice)
{
	struct python_stream *stream = &threads->streams[number];

	/* A looped replay has begun again. */
	if (timeslice.stamped && timeslice.ticks < stream->ticks)
		join_all_but(threads, 0);
	timeslice.stream = number;
	timeslice.number = threads->taken++;
	timeslice.breaks += stream->breaks;
	timeslice.ticks = stream->ticks = timeslice.ticks ?: stream->ticks;
	if (timeslice.tid != TID_BREAK) {
		timeslice.resumes |= timeslice.breaks != stream->timeslice_breaks;
		stream->timeslice_breaks = timeslice.breaks;
	}
	*APPEND(threads->waiting, threads->nr_waiting) = timeslice;
}

void python_threads_take(struct python_threads *threads, unsigned int stream,
			 struct python_walk *walk)
{
	if (!walk->count && (!walk->breaks || (!threads->all && !threads->nr_waiting)))
		return;
	while (threads->nr_streams <= stream)
		*APPEND(threads->streams, threads->nr_streams) = (struct python_stream){ 0 };
	for (size_t i = 0; i < walk->count; i++)
		add_waiting(threads, stream, walk->timeslices[i]);
	free(TAKE(walk->timeslices));
	if (walk->breaks)
		add_waiting(threads, stream,
			    (struct python_timeslice){ .tid = TID_BREAK,
						       .ticks = walk->break_ticks,
						       .breaks = walk->breaks });
	threads->streams[stream].breaks += walk->breaks;
	if (threads->nr_waiting > MAX_WAITING)
		join_all_but(threads, MAX_WAITING / 2);
}

void python_threads_finish(struct python_threads *threads)
{
	threads->finished = true;
}

static bool is_due(const struct python_threads *threads, const struct python_timeslice *timeslice,
		   uint64_t ticks)
{
	return threads->finished || timeslice->ticks <= ticks ||
	       (threads->live && timeslice->number < threads->taken_before);
}

void python_threads_collect(struct python_threads *threads, uint64_t ticks,
			    const struct count_sink *sink)
{
	struct python_thread *thread, *next;
	size_t count = threads->nr_waiting;

	sort_waiting(threads);
	while (count && !is_due(threads, &threads->waiting[count - 1], ticks))
		count--;
	join_first(threads, count);
	HASH_ITER(hh, threads->all, thread, next) {
		if (threads->live)
			give_up_outer(threads, thread);
		if (threads->finished || birth_of(threads, thread->tid) != thread->born_ns)
			drop_thread(threads, thread);
	}
	threads->taken_before = threads->taken;
	threads->finished = false;
	python_counts_collect(&threads->counts, sink);
}

void python_threads_clear(struct python_threads *threads)
{
	python_threads_finish(threads);
	python_threads_collect(threads, 0, &(struct count_sink){ 0 });
	free(threads->streams);
}
