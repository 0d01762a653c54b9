// SPDX-License-Identifier: MIT
/* Snapshots, and what sets them off. */
#include "service/monitor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "util/limits.h"
#include "util/log.h"
#include "process/lineage.h"
#include "process/process.h"
#include "service/ratelimit.h"

/* How long the snapshot of an unfinished call waits for its end. */
#define PENDING_NS (3 * NSEC_PER_SEC)
/* Scheduling records do not say which chunk holds a cycle's last trace, so take a little more. */
#define CYCLE_TAIL_NS (10 * NSEC_PER_MSEC)
/* The default lead spans so many of a thread's sleeps, so that a slow loop has usual cycles in it. */
#define LEAD_SLEEPS 20
/* A crash's snapshot has what other processes ran this close to it, and so many scheduling events. */
#define AROUND_CRASH_NS NSEC_PER_MSEC
#define CRASH_SCHED_EVENTS 200000
#define LOG_PERIOD_NS (60 * NSEC_PER_SEC)
/* Automatic snapshots that may wait for the disk. */
#define MAX_QUEUED 64
/* What they may hold beyond their multiple of history's size, for when that is small. */
#define SPARE_MEMORY (32 * MIB)

/* Each leaves room in the queue and in memory for those after it. */
enum urgency { URGENCY_SLOW_CALL = 2, URGENCY_REPEATED_CRASH, URGENCY_CRASH };

/* A slow call that has not ended. */
struct pending_call {
	struct slow_call slow;
	uint64_t from_ns, deadline_ns;
	struct excerpt *excerpt; /* with its first trace, which history may drop meanwhile */
	struct pending_call *prev, *next;
};

/* History holds its records between captures too. */
static struct session *session_of(const struct monitor *monitor)
{
	return monitor->session ?: monitor->suspended;
}

static int busy(void)
{
	return fail(EBUSY, "earlier snapshots are still being written; try again shortly");
}

/* Each snapshot in progress has its own. */
static uint64_t copies_of_spaces(const struct monitor *monitor, uint64_t jobs)
{
	return jobs * addr_spaces_copy_size(session_of(monitor)->spaces);
}

/* Users' snapshots together hold little more than history does. */
static int check_user_room(struct monitor *monitor)
{
	const struct saver_load load = saver_load(monitor->saver);
	uint64_t bytes = load.user_bytes + monitor->history.trace.size;
	uint64_t copies = copies_of_spaces(monitor, load.user_jobs);

	if (load.user_jobs == LIMIT_CLIENTS || copies > SPARE_MEMORY ||
	    (load.user_jobs && bytes > monitor->config->history_size * 5 / 4))
		return busy();
	return 0;
}

/* History and the automatic snapshots in progress hold up to @urgency times its size. */
static int check_room(struct monitor *monitor, enum urgency urgency)
{
	const struct saver_load load = saver_load(monitor->saver);
	uint64_t limit = urgency * monitor->config->history_size + SPARE_MEMORY + load.user_bytes;
	/* Without a budget, the caller bounds the memory of all chunks together. */
	uint64_t chunks = monitor->options.pace == PACE_UNLIMITED ? 0 : chunk_memory();
	uint64_t copies = copies_of_spaces(monitor, load.automatic_jobs);

	if (load.automatic_jobs >= MAX_QUEUED * urgency / URGENCY_CRASH ||
	    (load.automatic_jobs && chunks + piece_memory() + copies > limit))
		return busy();
	return 0;
}

/* Whether history now has all trace up to this moment.  If not, what it has is still good. */
static bool flush(struct monitor *monitor)
{
	struct source *source = monitor->session ? monitor->session->source : NULL;
	int err;

	if (!source || !source->ops->flush)
		return true;
	err = source->ops->flush(source);
	monitor_read_ready(monitor);
	return !err;
}

static void note_flush(struct history_cut *cut, bool flushed)
{
	if (!flushed)
		quality_incomplete(&cut->quality,
				   "the latest trace could not be flushed, so this may end early; "
				   "raise capture.ring, or look for a fault in the journal");
}

/* Not after a crash loop: parsing trace may have been the cause. */
static bool splits_trace(const struct monitor *monitor)
{
	return monitor->options.pace != PACE_NONE && monitor->history.layout->can_split;
}

static struct excerpt *new_excerpt(const struct monitor *monitor, struct excerpt_scope scope)
{
	scope.whole_chunks = !splits_trace(monitor);
	return excerpt_new(&scope);
}

static struct history_cut *cut_history(struct monitor *monitor, struct history_extent extent)
{
	session_check_kernel(session_of(monitor));
	extent.earlier_chunks = splits_trace(monitor);
	return history_cut(&monitor->history, session_of(monitor), &extent);
}

static int check_captured(const struct monitor *monitor)
{
	if (!session_of(monitor))
		return fail(ENODATA, "there is no trace to save: capture has not begun");
	return 0;
}

static int check_trace(const struct history_cut *cut)
{
	if (cut->trace_size || (cut->keeper && keeper_has_trace(cut->keeper)))
		return 0;
	return fail(ENODATA, "there is no trace to save: nothing that the filters pick has run "
			     "lately; if it has, run `csmonctl doctor`");
}

static void submit(struct monitor *monitor, struct save_job *job, const struct trigger *trigger,
		   struct excerpt *excerpt, struct history_cut *cut)
{
	job->skip_reference_scan = monitor->options.pace == PACE_NONE;
	job->store = (struct store){ monitor->options.state_dir, monitor->config->quota };
	saver_submit(monitor->saver, job, trigger, excerpt, cut);
}

static void submit_for_rule(struct monitor *monitor, const struct trigger_rule *rule,
			    const struct trigger *trigger, struct excerpt *excerpt,
			    struct history_cut *cut)
{
	struct save_job job = { .client = -1 };

	snprintf(job.label, sizeof(job.label), "%s%s%s", trigger->kind, *rule->name ? "-" : "",
		 rule->name);
	submit(monitor, &job, trigger, excerpt, cut);
}

static struct history_extent requested_extent(const struct monitor *monitor, uint64_t last_ns)
{
	uint64_t now = now_ns();

	if (last_ns && session_of(monitor)->input)
		return history_replayed_extent(&monitor->history, last_ns);
	return (struct history_extent){ last_ns ? now - MIN(now, last_ns) : 0, TIME_NEVER };
}

static int save_request(struct monitor *monitor, const struct snapshot_request *request,
			const struct trigger *trigger, struct save_job *job)
{
	struct excerpt_scope scope = { .tasks = request->tasks };
	CLEANUP(history_cut_free) struct history_cut *cut = NULL;
	struct history_extent extent;
	int err = check_captured(monitor) ?: check_user_room(monitor);
	bool flushed;

	if (err)
		return err;
	extent = requested_extent(monitor, request->last_ns);
	flushed = flush(monitor);
	cut = cut_history(monitor, extent);
	note_flush(cut, flushed);
	err = check_trace(cut);
	if (err)
		return err;
	scope.from_ns = extent.from_ns;
	scope.narrowed = scope.needs_own_trace = *trigger->detail;
	if (extent.from_ns && cut->lost_until_ns > extent.from_ns)
		quality_warn(&cut->quality,
			     "history reached back only %s; raise history.size, or trace less",
			     text_duration((double)history_span_ns(&monitor->history)).s);
	submit(monitor, job, trigger, new_excerpt(monitor, scope), TAKE(cut));
	return 0;
}

/* A program need not read the reply, so a refusal is also counted and logged. */
int monitor_snapshot(struct monitor *monitor, const struct snapshot_request *request,
		     struct save_job *job)
{
	CLEANUP(free) char *detail = snapshot_request_text(request);
	const struct trigger trigger = { "user", detail, .label = (char *)request->label };
	int err = save_request(monitor, request, &trigger, job);
	uint64_t now = now_ns();

	if (!err)
		return 0;
	monitor->suppressed++;
	events_post_snapshot(monitor->options.events, &trigger, NULL, NULL, failure());
	if (ratelimit_allows(monitor->refusals_free_ns, RATELIMIT_BURST, now)) {
		ratelimit_charge(&monitor->refusals_free_ns, now);
		log_warning("a snapshot was asked for, but not saved: %s", failure());
	}
	return err;
}

/* ---- Crashes ---- */

/* Whether the process can have left any trace.  If not, it costs its program nothing. */
static int check_traced(const struct monitor *monitor, const struct crash *crash)
{
	struct session *session = session_of(monitor);
	const struct trigger *trigger = &crash->trigger;
	struct thread_info thread;

	if (!session)
		return fail(ENODATA, "it was not traced: %s", crash->why_paused);
	session_catch_up(session);
	if (!addr_spaces_chooses(session->spaces, trigger->tid, trigger->start_ns))
		return fail(ENODATA, "it was not traced, since [capture] does not pick it");
	addr_spaces_thread(session->spaces, trigger->tid, trigger->start_ns, &thread);
	if (!monitor->session && thread.process_born_ns > monitor->stopped_ns)
		return fail(ENODATA, "it was not traced: %s", crash->why_paused);
	return 0;
}

static void save_crash(struct monitor *monitor, const struct trigger_rule *rule,
		       const struct crash *crash)
{
	const struct trigger *trigger = &crash->trigger;
	struct excerpt_scope scope = {
		.pid = crash->pid,
		.tid = trigger->tid,
		.others_from_ns = trigger->start_ns - MIN(trigger->start_ns, AROUND_CRASH_NS),
		.others_until_ns = trigger->end_ns + AROUND_CRASH_NS,
	};
	struct history_extent extent = { 0, TIME_NEVER };
	bool in_pause = trigger->start_ns > monitor->stopped_ns &&
			(!monitor->session || trigger->start_ns < monitor->started_ns);
	bool flushed = flush(monitor);
	struct history_cut *cut;

	extent.sched_from_ns = history_sched_from_ns(&monitor->history, CRASH_SCHED_EVENTS);
	cut = cut_history(monitor, extent);
	note_flush(cut, flushed);
	if (in_pause)
		quality_incomplete(
			&cut->quality,
			"capture was paused when it crashed, so its trace ends %s or more "
			"before that: %s",
			text_duration((double)(trigger->start_ns - monitor->stopped_ns)).s,
			monitor->session ? "it resumed just after" : crash->why_paused);
	/* The scheduling records can still show that it ran on a CPU with no trace. */
	scope.needs_own_trace = in_pause || !cut->config.nr_untraced;
	submit_for_rule(monitor, rule, trigger, new_excerpt(monitor, scope), cut);
}

void monitor_crash(struct monitor *monitor, const struct crash *crash)
{
	uint64_t now = now_ns();
	struct crashing_program *program = crash_limits_find(&monitor->crashes, crash->name, now);
	int err = check_traced(monitor, crash);

	if (!err && !program_may_save(program, now))
		err = fail(EBUSY, "a program gets %d in a burst, and then one every %s",
			   CRASH_BURST, text_duration(RATELIMIT_PERIOD_NS).s);
	if (!err)
		err = check_room(monitor, program_repeats(program, now) ? URGENCY_REPEATED_CRASH :
									  URGENCY_CRASH);
	if (err) {
		saver_miss_crash(monitor->saver, &crash->trigger, failure());
		program_not_saved(program, crash->trigger.detail, failure(), now);
		return;
	}
	program_saved(program, now);
	for (size_t i = 0; i < crash->nr_rules; i++) {
		if (!i || !check_room(monitor, URGENCY_REPEATED_CRASH)) {
			save_crash(monitor, crash->rules[i], crash);
			continue;
		}
		monitor->suppressed++;
		log_warning("%s, but [crash %s] saved no snapshot of its own: %s",
			    crash->trigger.detail, crash->rules[i]->name, failure());
	}
}

/* ---- Slow calls ---- */

static uint64_t *free_ns_of(struct monitor *monitor, const struct trigger_rule *rule)
{
	return &monitor->rule_free_ns[rule - monitor->config->rules];
}

static bool allows(struct monitor *monitor, const struct trigger_rule *rule)
{
	uint64_t *free_ns = free_ns_of(monitor, rule), now = now_ns();
	bool allowed = ratelimit_allows(*free_ns, RATELIMIT_BURST, now);

	if (allowed)
		ratelimit_charge(free_ns, now);
	monitor->limited += !allowed;
	return allowed;
}

/* By name, since a reload may have come between.  NULL if that has removed it. */
static const struct trigger_rule *rule_of(const struct monitor *monitor,
					  const struct slow_call *slow)
{
	return config_find_watch(monitor->config, slow->rule);
}

static struct trigger trigger_of(const struct trigger_rule *rule, const struct watched_call *call,
				 char *detail)
{
	const struct watch_options options = rule_watch_options(rule);

	return (struct trigger){
		.kind = "watch",
		.detail = detail,
		.tid = call->tid,
		.start_ns = call->start_ns,
		.end_ns = call->end_ns,
		.function = (char *)options.function,
		.thread = (char *)options.thread,
		.from = (char *)options.from,
		.to = (char *)options.to,
		.unfinished = call->unfinished,
		.cut = call->cut && !call->joined,
	};
}

static uint64_t from_ns_of(const struct monitor *monitor, const struct trigger_rule *rule,
			   const struct watched_call *call)
{
	uint64_t from_ns = call->start_ns - MIN(call->start_ns - 1, rule->lead_ns);

	if (rule->lead_ns != DEFAULT_LEAD_NS)
		return from_ns;
	return MIN(from_ns, history_earlier_sleep_ns(&monitor->history, call->tid, call->start_ns,
						     LEAD_SLEEPS));
}

static struct excerpt *call_excerpt(const struct monitor *monitor, const struct watched_call *call,
				    uint64_t from_ns)
{
	return new_excerpt(monitor, (struct excerpt_scope){ .pid = call->pid,
							    .tid = call->tid,
							    .from_ns = from_ns,
							    .others_from_ns = call->start_ns,
							    .others_until_ns = TIME_NEVER,
							    .start_ns = call->start_ns });
}

static int cut_call(struct monitor *monitor, const struct trigger_rule *rule,
		    const struct slow_call *slow, uint64_t from_ns, struct history_cut **cut)
{
	struct history_extent extent = { from_ns, slow->decoded_ns };
	int err = check_captured(monitor) ?: check_room(monitor, URGENCY_SLOW_CALL);
	bool flushed = true;

	if (err)
		return err;
	if (slow->call.unfinished)
		extent.until_ns = TIME_NEVER;
	else if (*rule->thread)
		extent.until_ns += CYCLE_TAIL_NS;
	if (slow->call.unfinished || *rule->thread)
		flushed = flush(monitor);
	*cut = cut_history(monitor, extent);
	note_flush(*cut, flushed);
	return check_trace(*cut);
}

/* Takes the excerpt of @pending, which may be NULL, unless nothing is saved. */
static void save_slow_call(struct monitor *monitor, const struct trigger_rule *rule,
			   const struct slow_call *slow, struct pending_call *pending)
{
	CLEANUP(free) char *detail = slow_call_text(rule, &slow->call);
	const struct trigger trigger = trigger_of(rule, &slow->call, detail);
	uint64_t from_ns = pending ? pending->from_ns : from_ns_of(monitor, rule, &slow->call);
	CLEANUP(history_cut_free) struct history_cut *cut = NULL;
	struct excerpt *excerpt;

	if (cut_call(monitor, rule, slow, from_ns, &cut)) {
		monitor->suppressed++;
		log_warning("%s, but no snapshot was saved: %s", detail, failure());
		return;
	}
	excerpt = pending ? TAKE(pending->excerpt) : NULL;
	submit_for_rule(monitor, rule, &trigger,
			excerpt ?: call_excerpt(monitor, &slow->call, from_ns), TAKE(cut));
}

/* The first may take half as much memory as history, and each further one half as much again. */
static void take_head(struct monitor *monitor, struct pending_call *pending)
{
	uint64_t room = monitor->config->history_size / 2;
	const struct pending_call *other;

	DL_FOREACH(monitor->pending, other)
		room /= 2;
	if (check_captured(monitor) || check_room(monitor, URGENCY_SLOW_CALL))
		return;
	pending->excerpt = call_excerpt(monitor, &pending->slow.call, pending->from_ns);
	saver_add(monitor->saver, pending->excerpt,
		  cut_history(monitor, (struct history_extent){ pending->from_ns, TIME_NEVER }),
		  room);
}

static void add_pending(struct monitor *monitor, const struct trigger_rule *rule,
			const struct slow_call *slow)
{
	struct pending_call *pending = xcalloc(1, sizeof(*pending));
	CLEANUP(free) char *detail = slow_call_text(rule, &slow->call);

	log_warning("%s", detail);
	*pending = (struct pending_call){ *slow, from_ns_of(monitor, rule, &slow->call),
					  now_ns() + PENDING_NS };
	take_head(monitor, pending);
	DL_APPEND(monitor->pending, pending);
}

static void end_pending(struct monitor *monitor, struct pending_call *pending,
			const struct slow_call *slow)
{
	const struct trigger_rule *rule = rule_of(monitor, slow);

	DL_DELETE(monitor->pending, pending);
	if (rule && slow->call.withdrawn) {
		if (rule_watch_options(rule).to)
			log_info("thread %d began again without %s, so that was no slow interval",
				 slow->call.tid, rule->to);
		else
			log_info("thread %d had left its loop, so that was no slow cycle",
				 slow->call.tid);
		*free_ns_of(monitor, rule) -= MIN(*free_ns_of(monitor, rule), RATELIMIT_PERIOD_NS);
	} else if (rule) {
		save_slow_call(monitor, rule, slow, pending);
	}
	if (pending->excerpt)
		saver_discard(monitor->saver, pending->excerpt);
	free(pending);
}

static struct pending_call *find_pending(const struct monitor *monitor,
					 const struct slow_call *slow)
{
	struct pending_call *pending;

	DL_FOREACH(monitor->pending, pending) {
		const struct watched_call *call = &pending->slow.call;

		if (call->tid == slow->call.tid && call->start_ns == slow->call.start_ns &&
		    !strcmp(pending->slow.rule, slow->rule))
			break;
	}
	return pending;
}

/* Its snapshot has been taken, or was suppressed. */
static void log_late_end(const struct trigger_rule *rule, const struct watched_call *call)
{
	CLEANUP(free) char *detail = slow_call_text(rule, call);

	if (!call->withdrawn && call->end_ns - call->start_ns > rule->over_ns + PENDING_NS)
		log_info("in the end, %s", detail);
}

static void on_slow_call(struct monitor *monitor, const struct slow_call *slow)
{
	struct pending_call *pending = slow->call.announced ? find_pending(monitor, slow) : NULL;
	const struct trigger_rule *rule = rule_of(monitor, slow);

	if (pending)
		end_pending(monitor, pending, slow);
	else if (rule && slow->call.announced)
		log_late_end(rule, &slow->call);
	else if (!rule || !allows(monitor, rule))
		return;
	else if (slow->call.unfinished)
		add_pending(monitor, rule, slow);
	else
		save_slow_call(monitor, rule, slow, NULL);
}

static void save_pending_until(struct monitor *monitor, uint64_t now)
{
	while (monitor->pending && monitor->pending->deadline_ns <= now)
		end_pending(monitor, monitor->pending, &monitor->pending->slow);
}

void monitor_save_slow_calls(struct monitor *monitor)
{
	struct slow_call slow;
	eventfd_t count;

	eventfd_read(monitor_fd(monitor), &count);
	while (decode_thread_take_slow_call(monitor->decoding, &slow))
		on_slow_call(monitor, &slow);
	if (monitor->pending)
		save_pending_until(monitor, now_ns());
}

void monitor_save_pending(struct monitor *monitor)
{
	save_pending_until(monitor, TIME_NEVER);
}

uint64_t monitor_pending_start_ns(const struct monitor *monitor)
{
	const struct pending_call *pending;
	uint64_t start_ns = TIME_NEVER;

	DL_FOREACH(monitor->pending, pending)
		start_ns = MIN(start_ns, pending->from_ns);
	return start_ns;
}

uint64_t monitor_limited_calls(const struct monitor *monitor)
{
	return monitor->limited + decode_thread_slow_calls_dropped(monitor->decoding);
}

void monitor_log_unsaved(struct monitor *monitor, uint64_t now)
{
	uint64_t limited = monitor_limited_calls(monitor);

	crash_limits_flush(&monitor->crashes, now);
	/* The rule of `csmonctl watch` has no name, and that prints the count at its end. */
	if (limited == monitor->limited_logged || now < monitor->next_log_ns ||
	    (monitor->config->nr_rules && !*monitor->config->rules[0].name))
		return;
	log_info("slow calls with no snapshot, since a watch gets %d in a burst and then one every "
		 "%s: %" PRIu64,
		 RATELIMIT_BURST, text_duration(RATELIMIT_PERIOD_NS).s,
		 limited - monitor->limited_logged);
	monitor->limited_logged = limited;
	monitor->next_log_ns = now_ns() + LOG_PERIOD_NS;
}
