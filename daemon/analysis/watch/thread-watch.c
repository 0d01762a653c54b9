// SPDX-License-Identifier: MIT
/*
 * Batches wait for the next chunk.  By then the side-band has said which threads are watched, and
 * every CPU has reported up to that chunk's end, so their events can be merged that far.
 */
#include "analysis/watch/thread-watch.h"

#include <string.h>

#include "util/text.h"
#include "analysis/sched-merge.h"
#include "analysis/watch/thread-loop.h"

/* Events that all threads, and any one, may hold back. */
#define MAX_HELD (256 * KIB)
#define MAX_HELD_BY_THREAD (32 * KIB)
/* A thread's last switch comes after its exit record. */
#define EXIT_MARGIN_NS NSEC_PER_SEC
#define MAX_LISTED_NAMES 12

struct rule {
	struct watch *watch;
	int32_t tid; /* or 0 for @comm */
	char comm[COMM_SIZE];
	bool crowded; /* it has met MAX_WATCHED_THREADS */
	bool siteless; /* a thread's waits could not be told apart */
	bool overslept; /* one slept at its own wait for longer than usual, by more than the limit */
	bool wakeless; /* a thread has had cycles, but no wake */
};

struct watched_thread {
	int32_t tid;
	uint64_t exit_ns;
	struct thread_loop
		*loops[WATCHER_MAX_WATCHES]; /* by rule; NULL where that does not match */
	UT_hash_handle hh;
};

struct thread_watcher {
	struct analysis analysis;
	struct rule rules[WATCHER_MAX_WATCHES];
	size_t nr_rules;

	struct watched_thread *threads;
	size_t nr_loops;
	struct sched_merge merge;
	bool has_batches; /* in this trace */
	uint64_t batchless_ns; /* the span of its chunks, until it has */
};

static struct thread_watcher *watcher_of(struct analysis *analysis)
{
	return container_of(analysis, struct thread_watcher, analysis);
}

static struct watched_thread *find_thread(const struct thread_watcher *watcher, int32_t tid)
{
	struct watched_thread *thread;

	HASH_FIND_INT(watcher->threads, &tid, thread);
	return thread;
}

static void end_loop(struct thread_watcher *watcher, struct thread_loop **loop, bool left_loop)
{
	if (!*loop)
		return;
	thread_loop_finish(*loop, watcher->merge.now_ns, left_loop);
	free(TAKE(*loop));
	watcher->nr_loops--;
}

static void remove_thread(struct thread_watcher *watcher, struct watched_thread *thread,
			  bool left_loop)
{
	for (size_t i = 0; i < watcher->nr_rules; i++)
		end_loop(watcher, &thread->loops[i], left_loop);
	sched_merge_follow(&watcher->merge, thread->tid, -1);
	HASH_DEL(watcher->threads, thread);
	free(thread);
}

static struct watched_thread *add_thread(struct thread_watcher *watcher, int32_t tid)
{
	struct watched_thread *thread = xcalloc(1, sizeof(*thread));

	thread->tid = tid;
	HASH_ADD_INT(watcher->threads, tid, thread);
	sched_merge_follow(&watcher->merge, tid, 1);
	return thread;
}

static void start_loop(struct thread_watcher *watcher, struct rule *rule, struct thread_loop **loop,
		       const struct thread_info *info)
{
	if (*loop)
		return;
	*loop = xcalloc(1, sizeof(**loop));
	(*loop)->timer = (struct cycle_timer){ rule->watch, info->pid, info->tid };
	watcher->nr_loops++;
	rule->watch->found = true;
	free(TAKE(rule->watch->why_unknown));
}

static bool rule_matches(const struct rule *rule, const struct thread_info *info)
{
	return (rule->tid ? rule->tid == info->tid : !strcmp(rule->comm, info->comm)) &&
	       task_matches(&rule->watch->options.tasks, info);
}

/* Starts or stops watching a thread, by its latest name. */
static void consider(void *context, const struct thread_info *info, uint64_t exit_ns)
{
	struct thread_watcher *watcher = context;
	struct watched_thread *thread = find_thread(watcher, info->tid);
	bool any = false;

	for (size_t i = 0; i < watcher->nr_rules; i++) {
		struct rule *rule = &watcher->rules[i];

		if (!rule_matches(rule, info)) {
			if (thread)
				end_loop(watcher, &thread->loops[i], true);
		} else if (watcher->nr_loops < MAX_WATCHED_THREADS ||
			   (thread && thread->loops[i])) {
			thread = thread ?: add_thread(watcher, info->tid);
			thread->exit_ns = exit_ns;
			start_loop(watcher, rule, &thread->loops[i], info);
			any = true;
		} else {
			rule->crowded = true;
		}
	}
	if (thread && !any)
		remove_thread(watcher, thread, true);
}

static void deliver(struct thread_watcher *watcher, struct watched_thread *thread,
		    struct thread_event event)
{
	size_t max_held = MIN(MAX_HELD / MAX(watcher->nr_loops, 1), MAX_HELD_BY_THREAD);

	/* Not every source tells a thread's last switch from a wait. */
	if (event.kind == THREAD_WAIT && event.time_ns >= thread->exit_ns)
		event.kind = THREAD_EXIT;
	for (size_t i = 0; i < watcher->nr_rules; i++) {
		if (thread->loops[i])
			thread_loop_add(thread->loops[i], &event, max_held);
	}
}

static void on_event(void *context, int32_t tid, const struct thread_event *event)
{
	struct thread_watcher *watcher = context;
	struct watched_thread *thread = tid ? find_thread(watcher, tid) : watcher->threads;

	for (; thread; thread = tid ? NULL : thread->hh.next)
		deliver(watcher, thread, *event);
}

static void note_limits(struct rule *rule, const struct thread_loop *loop)
{
	const struct cycle_timer *timer = &loop->timer;
	uint64_t over_ns = rule->watch->options.over_ns;

	rule->overslept |= over_ns && loop->wait.own && loop->wait.own->overslept_ns > over_ns;
	rule->siteless |= timer->site == SITE_UNKNOWN;
	rule->wakeless |= timer->has_cycles && !timer->has_wakes &&
			  !rule->watch->wake_latency.count;
}

static void advance(struct thread_watcher *watcher, uint64_t now)
{
	struct watched_thread *thread, *next;

	sched_merge_until(&watcher->merge, now, on_event, watcher);
	now = watcher->merge.now_ns;
	HASH_ITER(hh, watcher->threads, thread, next) {
		for (size_t i = 0; i < watcher->nr_rules; i++) {
			if (!thread->loops[i])
				continue;
			thread_loop_advance(thread->loops[i], MIN(now, thread->exit_ns));
			note_limits(&watcher->rules[i], thread->loops[i]);
		}
		if (now > thread->exit_ns && now - thread->exit_ns > EXIT_MARGIN_NS)
			remove_thread(watcher, thread, false);
	}
}

/* Ends every cycle in progress, but keeps what is known of each loop. */
static void end_of_records(struct thread_watcher *watcher)
{
	advance(watcher, TIME_NEVER);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a thread that was freed has left the table */
	for (struct watched_thread *thread = watcher->threads; thread; thread = thread->hh.next) {
		for (size_t i = 0; i < watcher->nr_rules; i++) {
			if (thread->loops[i])
				thread_loop_finish(thread->loops[i],
						   MIN(watcher->merge.now_ns, thread->exit_ns),
						   false);
		}
	}
	sched_merge_clear(&watcher->merge);
}

static void consider_all(struct thread_watcher *watcher, int32_t pid)
{
	addr_spaces_each_thread(watcher->analysis.spaces, pid, consider, watcher);
}

static void add_unseen(struct thread_watcher *watcher, double ns)
{
	for (size_t i = 0; i < watcher->nr_rules; i++)
		watcher->rules[i].watch->sight.unseen += ns;
}

static void on_batch(struct thread_watcher *watcher, const struct record *record)
{
	uint64_t overdue_ns;

	if (sched_merge_goes_back(&watcher->merge, record->sched)) {
		end_of_records(watcher);
		consider_all(watcher, 0);
	}
	/* A snapshot's trace starts early, to reach a sync point. */
	if (!watcher->has_batches)
		add_unseen(watcher, -(double)watcher->batchless_ns);
	watcher->batchless_ns = 0;
	watcher->has_batches = true;
	overdue_ns = sched_merge_add(&watcher->merge, record);
	if (overdue_ns)
		advance(watcher, overdue_ns);
}

static void on_chunk(struct thread_watcher *watcher, const struct chunk *chunk)
{
	uint64_t ns;

	if (watcher->has_batches) {
		advance(watcher, chunk->end_ns ?: TIME_NEVER);
		return;
	}
	/* So far this source has no scheduling records. */
	ns = chunk->end_ns > chunk->start_ns ? chunk->end_ns - chunk->start_ns : 1;
	watcher->batchless_ns += ns;
	add_unseen(watcher, (double)ns);
}

static void on_task(struct thread_watcher *watcher, const struct record *record)
{
	struct watched_thread *thread = find_thread(watcher, record->tid);
	struct thread_info info;

	if (record->kind == RECORD_EXIT) {
		if (thread)
			thread->exit_ns = record->time_ns;
		return;
	}
	/* A new user of the ID, or a new program, has a new loop. */
	if (thread && record->kind != RECORD_COMM && record->time_ns >= watcher->merge.now_ns)
		remove_thread(watcher, thread, true);
	addr_spaces_thread(watcher->analysis.spaces, record->tid, record->time_ns, &info);
	/* A process has the name of its main thread. */
	if (record->kind == RECORD_COMM && record->tid == record->pid && record->time_ns)
		consider_all(watcher, record->pid);
	if (info.pid == record->pid)
		consider(watcher, &info, TIME_NEVER);
}

static void on_record(struct analysis *analysis, const struct record *record)
{
	struct thread_watcher *watcher = watcher_of(analysis);

	if (record->kind == RECORD_SCHED)
		on_batch(watcher, record);
	else if (record->kind == RECORD_TRACE)
		on_chunk(watcher, record->chunk);
	else if (record->kind == RECORD_LOST)
		consider_all(watcher, 0);
	else if (record->kind >= RECORD_FORK && record->kind <= RECORD_EXIT)
		on_task(watcher, record);
}

static void on_start(struct analysis *analysis)
{
	struct thread_watcher *watcher = watcher_of(analysis);

	watcher->has_batches = false;
	watcher->batchless_ns = 0;
	consider_all(watcher, 0);
}

static void remove_threads(struct thread_watcher *watcher)
{
	struct watched_thread *thread, *next;

	HASH_ITER(hh, watcher->threads, thread, next)
		remove_thread(watcher, thread, false);
}

static void on_finish(struct analysis *analysis)
{
	struct thread_watcher *watcher = watcher_of(analysis);

	end_of_records(watcher);
	remove_threads(watcher);
}

struct thread_watcher *thread_watcher_new(void)
{
	static const struct analysis_ops ops = {
		.start = on_start,
		.record = on_record,
		.finish = on_finish,
	};
	struct thread_watcher *watcher = xcalloc(1, sizeof(*watcher));

	watcher->analysis.ops = &ops;
	return watcher;
}

void thread_watcher_free(struct thread_watcher *watcher)
{
	if (!watcher)
		return;
	remove_threads(watcher);
	sched_merge_clear(&watcher->merge);
	free(watcher);
}

struct analysis *thread_watcher_analysis(struct thread_watcher *watcher)
{
	return &watcher->analysis;
}

int32_t thread_watch_tid(const char *thread)
{
	size_t len = strlen(thread);

	return len < 10 && strspn(thread, "0123456789") == len ? (int32_t)strtol(thread, NULL, 10) :
								 0;
}

void thread_watcher_add(struct thread_watcher *watcher, struct watch *watch, const char *thread)
{
	struct rule *rule = &watcher->rules[watcher->nr_rules++];

	rule->watch = watch;
	rule->tid = thread_watch_tid(thread);
	comm_set(rule->comm, thread);
}

struct name_list {
	const struct task_selector *tasks, *traced;
	char names[MAX_LISTED_NAMES][COMM_SIZE];
	size_t count;
	bool more;
};

static void list_name(void *context, const struct thread_info *info, uint64_t exit_ns)
{
	struct name_list *list = context;

	if (!task_matches(list->tasks, info) || !task_matches(list->traced, info))
		return;
	for (size_t i = 0; i < list->count; i++) {
		if (!strcmp(list->names[i], info->comm))
			return;
	}
	if (list->count == MAX_LISTED_NAMES)
		list->more = true;
	else
		memcpy(list->names[list->count++], info->comm, COMM_SIZE);
}

static char *why_no_thread(const struct rule *rule, const struct name_list *list)
{
	char names[MAX_LISTED_NAMES * (COMM_SIZE + 2) + 1] = "", *end = names;

	if (rule->tid)
		return xasprintf("there is no thread %d to watch; `ps -eL` lists them", rule->tid);
	for (size_t i = 0; i < list->count; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), list->names[i]);
	if (!list->count)
		return xasprintf("no thread is named %s; `ps -eL` lists them", rule->comm);
	return xasprintf("no thread is named %s; those of the watched processes are %s%s",
			 rule->comm, names, list->more ? " and more" : "");
}

void thread_watcher_look_up(struct thread_watcher *watcher, const struct task_selector *traced,
			    bool all_processes)
{
	for (size_t i = 0; i < watcher->nr_rules; i++) {
		struct watch *watch = watcher->rules[i].watch;
		struct name_list list = { &watch->options.tasks, traced };

		if (watch->found || watch->why_unknown)
			continue;
		if (all_processes || !selector_is_empty(list.tasks) || !selector_is_empty(traced))
			addr_spaces_each_thread(watcher->analysis.spaces, 0, list_name, &list);
		watch->why_unknown = why_no_thread(&watcher->rules[i], &list);
	}
}

#define NO_RECORDS \
	"there are no scheduling records to time its cycles by; the module gives them, and so " \
	"does the perf source, but a replayed file has them only if it was made with them"

void thread_watcher_warn(const struct thread_watcher *watcher, struct quality *quality)
{
	for (const struct rule *r = watcher->rules; r < watcher->rules + watcher->nr_rules; r++) {
		const char *name = r->watch->options.name;

		if (watcher->batchless_ns)
			quality_warn(quality, "watch %s: " NO_RECORDS, name);
		if (r->crowded)
			quality_warn(
				quality,
				"watch %s: some threads are not watched, since the limit is %d; "
				"narrow it with pid or comm",
				name, MAX_WATCHED_THREADS);
		if (r->siteless)
			quality_warn(quality,
				     "watch %s: the records do not say where its thread waits, as "
				     "for one of the kernel's, so any wait ends a cycle",
				     name);
		if (r->overslept)
			quality_warn(
				quality,
				"watch %s: its thread chose a far longer sleep than usual at its "
				"loop's own wait, which counts as between cycles; if an interpreter "
				"made that sleep within one, watch the cycle's function",
				name);
		if (r->wakeless)
			quality_warn(quality,
				     "watch %s: the records have no wake-ups, so a late one is not "
				     "seen; mount tracefs for the perf source, or use the module",
				     name);
	}
}

const char *thread_watch_why_untimed(const struct watch *watch)
{
	if (watch->latency.count)
		return NULL;
	if (!watch->found)
		return "no thread has this name or ID; `ps -eL` lists them";
	if (watch->sight.unseen && !watch->sight.seen)
		return NO_RECORDS;
	if (watch->calls)
		return "no cycle was seen whole: each was cut by lost records, or has yet to end";
	return "the thread has no loop to time: it has not come back to one wait three times, so it "
	       "is asleep or it never sleeps; a function watch can time one that never does";
}
