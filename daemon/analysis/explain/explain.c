// SPDX-License-Identifier: MIT
#include <inttypes.h>

#include "util/log.h"
#include "process/lifetime.h"
#include "analysis/explain/internal.h"

/*
 * Of a long recording, only so much around an interval is read.  Later trace still shows which
 * callers a thread returns to.
 */
#define SCHED_LOOK_BACK_NS NSEC_PER_SEC
#define TRACE_LOOK_BACK_NS (10 * NSEC_PER_SEC)
#define LOOK_AHEAD_NS NSEC_PER_SEC
#define MAX_USUAL 256
#define MAX_USUAL_BRIEF 32
/* A thread that has less than one part in so many of the interval is not followed in the trace. */
#define FOLLOWED_PART 1000
/* The decoder knows the time only roughly, when it is asked about jumps. */
#define JUMPS_LEAD_NS (5 * NSEC_PER_MSEC)

struct explainer *explainer_new(const struct explain_request *request, struct addr_spaces *spaces)
{
	struct explainer *explainer = xcalloc(1, sizeof(*explainer));

	explainer->request = *request;
	explainer->spaces = spaces;
	explainer->time = (struct time_span){ request->from_ns, request->until_ns ?: TIME_NEVER };
	sched_merge_follow(&explainer->merge, request->tid, 1);
	tracker_init(&explainer->tracker);
	return explainer;
}

void explainer_free(struct explainer *explainer)
{
	if (!explainer)
		return;
	tracker_clear(&explainer->tracker);
	pieces_clear(&explainer->pieces);
	sched_log_clear(&explainer->log);
	sched_merge_clear(&explainer->merge);
	for (size_t i = 0; i < explainer->nr_cycles; i++)
		free(explainer->cycles[i].tallies);
	free(explainer->cycles);
	free(explainer->events);
	free(explainer->facts);
	free(explainer);
}

/* A watch has chosen what its snapshot holds. */
static bool is_near(const struct explainer *explainer, struct time_span time, uint64_t back_ns)
{
	return explainer->request.subject != SUBJECT_INTERVAL ||
	       (time.until_ns + back_ns >= explainer->time.from_ns &&
		time.from_ns - MIN(time.from_ns, LOOK_AHEAD_NS) <= explainer->time.until_ns);
}

void explainer_scan(void *context, const struct record *record)
{
	struct explainer *explainer = context;
	const struct chunk *chunk = record_chunk(record);
	struct time_span *span = &explainer->capture_time;

	if (chunk && chunk->start_ns) {
		span->from_ns = MIN(span->from_ns ?: chunk->start_ns, chunk->start_ns);
		span->until_ns = MAX(span->until_ns, chunk->end_ns);
	}
	if (record->kind != RECORD_SCHED)
		return;
	span->from_ns = MIN(span->from_ns ?: TIME_NEVER, record->sched->start_ns);
	span->until_ns = MAX(span->until_ns, record->sched->end_ns);
	if (is_near(explainer, (struct time_span){ record->sched->start_ns, record->sched->end_ns },
		    SCHED_LOOK_BACK_NS))
		sched_log_add(&explainer->log, record->sched);
	if (explainer->request.subject == SUBJECT_CYCLE &&
	    record->sched->start_ns <= explainer->time.from_ns)
		usual_scan(explainer, record);
}

/* From the thread's first run to the end of what is known of it, or else all of the trace. */
static struct time_span whole_time(const struct explainer *explainer)
{
	const struct thread_log *thread = sched_log_thread(&explainer->log, explainer->request.tid);
	size_t first = 0;

	if (!thread || !thread->nr_spans)
		return explainer->capture_time;
	while (first + 1 < thread->nr_spans && thread->spans[first].state != SPAN_RUNNING)
		first++;
	return (struct time_span){ thread->spans[first].time.from_ns,
				   thread->spans[thread->nr_spans - 1].time.until_ns };
}

static int choose_time(struct explainer *explainer)
{
	const struct explain_request *request = &explainer->request;
	struct time_span whole = whole_time(explainer), all = explainer->capture_time;

	if (!all.until_ns)
		return fail(ENODATA, "it has no clock: neither timestamps nor scheduling records");
	explainer->time = (struct time_span){ request->from_ns ?: whole.from_ns,
					      request->until_ns ?: whole.until_ns };
	if (!span_length(explainer->time) || (request->subject == SUBJECT_INTERVAL &&
					      !span_length(span_overlap(explainer->time, all))))
		return fail(ERANGE,
			    "it has nothing from that interval; it lasts from %" PRIu64
			    " to %" PRIu64 " ns",
			    all.from_ns, all.until_ns);
	return 0;
}

struct share {
	int32_t tid;
	uint64_t ns;
};

static int by_tid(const void *a, const void *b)
{
	return COMPARE(((const struct share *)a)->tid, ((const struct share *)b)->tid);
}

static int by_share(const void *a, const void *b)
{
	return COMPARE(((const struct share *)b)->ns, ((const struct share *)a)->ns) ?:
										       by_tid(a, b);
}

/* The subject, and then the threads that have the most time behind its waits. */
static void choose_threads(struct explainer *explainer)
{
	const struct pieces *pieces = &explainer->pieces;
	size_t count = pieces->count - pieces->nr_own, kept = 0;
	CLEANUP(free) struct share *shares = xcalloc(count + 1, sizeof(*shares));
	struct tracker *tracker = &explainer->tracker;

	for (size_t i = 0; i < count; i++) {
		const struct piece *piece = &pieces->all[pieces->nr_own + i];

		shares[i] = (struct share){ piece->tid, span_length(piece->window.time) };
	}
	qsort(shares, count, sizeof(*shares), by_tid);
	for (size_t i = 0; i < count; i++) {
		if (kept && shares[kept - 1].tid == shares[i].tid)
			shares[kept - 1].ns += shares[i].ns;
		else
			shares[kept++] = shares[i];
	}
	qsort(shares, kept, sizeof(*shares), by_share);
	tracker->threads[tracker->nr_threads++].tid = explainer->request.tid;
	for (size_t i = 0; i < kept && tracker->nr_threads < TRACKER_MAX_THREADS; i++) {
		if (shares[i].ns >= span_length(explainer->time) / FOLLOWED_PART &&
		    shares[i].tid != explainer->request.tid)
			tracker->threads[tracker->nr_threads++].tid = shares[i].tid;
	}
}

static int by_start(const void *a, const void *b)
{
	return COMPARE((*(struct window *const *)a)->time.from_ns,
		       (*(struct window *const *)b)->time.from_ns);
}

static void deal_windows(struct explainer *explainer)
{
	struct tracker *tracker = &explainer->tracker;
	struct tracked_thread *thread = tracker->threads;

	for (size_t i = 0; i < explainer->nr_cycles; i++)
		*APPEND(thread->windows, thread->nr_windows) = &explainer->cycles[i];
	for (size_t i = 0; i < explainer->pieces.count; i++) {
		struct piece *piece = &explainer->pieces.all[i];

		thread = tracker_thread(tracker, piece->tid);
		if (thread && (thread != tracker->threads || !piece->depth))
			*APPEND(thread->windows, thread->nr_windows) = &piece->window;
	}
	for (thread = tracker->threads; thread < tracker->threads + tracker->nr_threads; thread++) {
		if (thread->nr_windows)
			qsort(thread->windows, thread->nr_windows, sizeof(struct window *),
			      by_start);
	}
}

static bool lives_throughout(const struct explainer *explainer)
{
	struct thread_info thread;

	addr_spaces_thread(explainer->spaces, explainer->request.tid, explainer->time.from_ns,
			   &thread);
	return thread.pid != TID_UNKNOWN && thread.born_ns <= explainer->log.time.from_ns &&
	       addr_spaces_thread_end(explainer->spaces, &thread) >= explainer->log.time.until_ns;
}

int explainer_plan(struct explainer *explainer, struct analysis **analysis)
{
	const struct explain_request *request = &explainer->request;
	struct tracker *tracker = &explainer->tracker;
	uint64_t lead_ns = JUMPS_LEAD_NS;
	int err;

	if (explainer->log.time.until_ns && lives_throughout(explainer))
		sched_log_expect(&explainer->log, request->tid);
	sched_log_finish(&explainer->log);
	err = choose_time(explainer);
	if (err)
		return err;
	tracker->log = &explainer->log;
	tracker->max_calls = request->brief ? MAX_USUAL_BRIEF : MAX_USUAL;
	tracker->calls_until_ns = explainer->time.from_ns;
	if (request->subject == SUBJECT_CALL)
		tracker->function = request->function;
	else if (request->subject == SUBJECT_PROBES)
		tracker_follow_probes(tracker, request->from_probe, request->to_probe);
	else if (request->subject == SUBJECT_CYCLE)
		usual_find_cycles(explainer, tracker->max_calls);
	if (explainer->nr_cycles)
		lead_ns = explainer->time.from_ns -
			  explainer->cycles[explainer->nr_cycles - 1].time.from_ns;
	if (!request->brief && request->subject != SUBJECT_INTERVAL)
		tracker->jumps_from_ns = MAX(explainer->time.from_ns, lead_ns + 1) - lead_ns;
	pieces_cut(&explainer->pieces, &explainer->log, request->tid, explainer->time);
	choose_threads(explainer);
	deal_windows(explainer);
	*analysis = &tracker->analysis;
	return 0;
}

bool explainer_needs_chunk(const struct explainer *explainer, const struct chunk *chunk)
{
	const struct piece *first = explainer->pieces.all;

	/* The trace that shows where a thread fell asleep may be of any age. */
	if (first->kind == PIECE_BLOCKED && chunk->start_ns < explainer->time.from_ns &&
	    first->span->time.from_ns == explainer->log.time.from_ns)
		return true;
	return !chunk->end_ns ||
	       is_near(explainer, (struct time_span){ chunk->start_ns, chunk->end_ns },
		       TRACE_LOOK_BACK_NS);
}

bool explainer_needs_thread(void *explainer, int32_t tid, uint64_t time_ns)
{
	return tracker_thread(&((struct explainer *)explainer)->tracker, tid);
}

static void warn(const struct explainer *explainer, struct explanation *explanation)
{
	const struct tracked_thread *subject = explainer->tracker.threads;
	struct quality *quality = &explanation->quality;

	if (!explanation->has_records)
		quality_incomplete(
			quality, "there are no scheduling records, so time in the kernel includes "
				 "any that the thread slept or waited for a CPU there");
	else if (!explainer->log.has_wakes)
		quality_incomplete(quality,
				   "the scheduling records have no wake-ups, so a sleep "
				   "includes the wait for a CPU after it, and has no waker");
	if (explainer->log.full || explainer->tracker.full || explainer->tracker.tree.full)
		quality_incomplete(quality,
				   "there is too much to follow, so some time is unknown or "
				   "counts in a caller; narrow it with --from and --to");
	for (size_t i = 0; i < explanation->nr_causes; i++) {
		const struct cause *cause = &explanation->causes[i];

		if (cause->detail == DETAIL_NO_TRACE && subject->top && !subject->ns)
			quality_incomplete(quality,
					   "the trace has no usable timestamps; capture with "
					   "them, and let `csmonctl doctor` check their generator");
		else if (cause->detail == DETAIL_NO_TRACE)
			quality_incomplete(quality,
					   "%s of the thread's time is not in the trace; "
					   "`csmonctl report` lists any gaps",
					   text_duration((double)cause->ns).s);
		else if (cause->detail == DETAIL_NO_RECORDS)
			quality_incomplete(quality, "no scheduling record covers %s of that time",
					   text_duration((double)cause->ns).s);
	}
}

int explainer_conclude(struct explainer *explainer, struct explanation *explanation)
{
	const struct explain_request *request = &explainer->request;
	struct tracker *tracker = &explainer->tracker;

	*explanation = (struct explanation){
		.subject = request->subject,
		.unfinished = request->unfinished,
		.cut = request->cut,
		.start_ns = explainer->time.from_ns,
		.end_ns = explainer->time.until_ns,
		.has_records = explainer->log.time.until_ns,
	};
	addr_spaces_thread(explainer->spaces, request->tid, explainer->time.from_ns,
			   &explanation->thread);
	if (explanation->thread.pid == TID_UNKNOWN && !tracker->threads->ns &&
	    !sched_log_thread(&explainer->log, request->tid))
		return fail(ESRCH, "it has no thread %d; `csmonctl report` lists them",
			    request->tid);
	tracker_finish(tracker);
	usual_compare(explainer, explanation);
	running_group(explainer);
	causes_list(explainer, explanation);
	warn(explainer, explanation);
	return 0;
}
