// SPDX-License-Identifier: MIT
#include "capture/excerpt/excerpt.h"

#include "util/log.h"
#include "capture/excerpt/joiner.h"

#define TAILS_LIMIT (32 * MIB)
/* The thread concerned has its lead, and needs only a margin before that. */
#define OWN_TAIL_SIZE (8 * KIB)
/* With no more trace than this since the start of the scope, all threads are taken whole. */
#define LITTLE_TRACE (256 * KIB)
/* A piece may go on for about so long after its last timestamp. */
#define PIECE_OVERHANG_NS NSEC_PER_MSEC

struct chosen_thread {
	int32_t tid;
	bool own; /* it is of the selected process */
	bool involved; /* it ran, or was woken, in the span of the others */
	bool has_code, has_tail; /* in the excerpt: from the selected span; from before it */
	size_t size; /* of its pieces there */
	UT_hash_handle hh;
};

/* How far one capture's sink has been taken. */
struct progress {
	struct layout *layout;
	struct chunk last; /* only the header */
	uint64_t number;
	bool resumes; /* the next chunk is from a later cut */
	bool full;
};

struct excerpt {
	struct excerpt_scope scope;
	struct history_cut *cut; /* the latest, without its chunks */
	struct cut_record *sideband; /* from the earlier ones */
	size_t nr_sideband;
	struct progress *sinks;
	size_t nr_sinks;

	struct splitter *splitter; /* NULL for whole chunks */
	struct tails tails;
	struct chosen_thread *threads;
	struct origin_list origins;
	struct piece_list pieces;
	uint64_t size;
	bool has_whole_chunks, left_out, lacks_start, lacks_middle;
};

struct excerpt *excerpt_new(const struct excerpt_scope *scope)
{
	struct excerpt *excerpt = xcalloc(1, sizeof(*excerpt));

	excerpt->scope = *scope;
	excerpt->tails.limit = TAILS_LIMIT;
	return excerpt;
}

void excerpt_free(struct excerpt *excerpt)
{
	struct chosen_thread *thread, *next;

	if (!excerpt)
		return;
	thread = excerpt->threads;
	HASH_CLEAR(hh, excerpt->threads);
	for (; thread; thread = next) {
		next = thread->hh.next;
		free(thread);
	}
	for (size_t i = 0; i < excerpt->nr_sideband; i++)
		record_put(&excerpt->sideband[i].record);
	for (size_t i = 0; i < excerpt->nr_sinks; i++)
		layout_put(excerpt->sinks[i].layout);
	history_cut_free(excerpt->cut);
	splitter_free(excerpt->splitter);
	tails_clear(&excerpt->tails);
	origin_list_clear(&excerpt->origins);
	piece_list_clear(&excerpt->pieces);
	free(excerpt->sideband);
	free(excerpt->sinks);
	free(excerpt);
}

static struct chosen_thread *thread_of(struct excerpt *excerpt, int32_t tid)
{
	struct chosen_thread *thread;

	HASH_FIND_INT(excerpt->threads, &tid, thread);
	if (thread)
		return thread;
	thread = xcalloc(1, sizeof(*thread));
	thread->tid = tid;
	thread->own = (!excerpt->scope.pid && selector_is_empty(&excerpt->scope.tasks)) ||
		      tid == excerpt->scope.tid;
	HASH_ADD_INT(excerpt->threads, tid, thread);
	return thread;
}

/* ---- Taking a cut ---- */

static void note_thread(void *context, const struct thread_info *thread, uint64_t exit_ns)
{
	struct excerpt *excerpt = context;

	if (excerpt->scope.pid ? thread->pid == excerpt->scope.pid :
				 task_matches(&excerpt->scope.tasks, thread))
		thread_of(excerpt, thread->tid)->own = true;
}

static bool is_selected(const struct excerpt_scope *scope, const struct chosen_thread *thread,
			const struct piece *piece)
{
	bool since_start = piece->origin->chunk->end_ns >= scope->from_ns;

	if (scope->narrowed && piece->end_ns)
		since_start &= piece->end_ns + PIECE_OVERHANG_NS >= scope->from_ns;
	if (scope->narrowed && !thread->own)
		return false;
	if (thread->own)
		return since_start || thread->has_code;
	if (scope->others_from_ns <= scope->from_ns)
		return since_start;
	return piece->ns <= scope->others_until_ns &&
	       (piece->end_ns >= scope->others_from_ns || thread->has_code);
}

static void take_piece(struct excerpt *excerpt, struct piece *piece)
{
	const struct excerpt_scope *scope = &excerpt->scope;
	struct chosen_thread *thread = thread_of(excerpt, piece->tid);

	if (is_selected(scope, thread, piece)) {
		piece_list_add(&excerpt->pieces, piece);
		excerpt->size += piece_footprint(piece);
		thread->size += piece_footprint(piece);
		thread->has_code |= piece->has_code;
		return;
	}
	if (scope->narrowed)
		return;
	excerpt->left_out |= piece->has_code && piece->origin->chunk->end_ns >= scope->from_ns;
	if (thread->own || piece->ns <= scope->others_until_ns)
		tails_add(&excerpt->tails, piece);
}

static void on_pieces(void *context, const struct split_chunk *split)
{
	const struct piece_list *pieces = &split->pieces;
	struct excerpt *excerpt = context;

	origin_list_add(&excerpt->origins, split->origin);
	tails_doubt_unsynced(&excerpt->tails, split, &excerpt->cut->runners);
	for (size_t i = 0; i < pieces->count; i++) {
		if (pieces->pieces[i]->kind == PIECE_CODE)
			take_piece(excerpt, pieces->pieces[i]);
		else
			piece_list_add(&excerpt->pieces, pieces->pieces[i]);
	}
}

static void take_chunk(struct excerpt *excerpt, struct layout *layout, struct chunk *chunk,
		       uint64_t number)
{
	CLEANUP(origin_put) struct origin *origin = NULL;

	if (excerpt->splitter && layout->can_split) {
		splitter_add(excerpt->splitter, layout, chunk, number, on_pieces, excerpt);
		return;
	}
	origin = origin_new(layout, chunk_own(chunk), number);
	origin_list_add(&excerpt->origins, origin);
	excerpt->size += chunk->len;
	excerpt->has_whole_chunks |= chunk->len > 0;
}

static struct progress *progress_of(struct excerpt *excerpt, const struct cut_record *next)
{
	unsigned int sink = next->record.chunk->sink;
	struct progress *progress;

	for (size_t i = excerpt->nr_sinks; i--;) {
		if (excerpt->sinks[i].layout == next->layout && excerpt->sinks[i].last.sink == sink)
			return &excerpt->sinks[i];
	}
	progress = APPEND(excerpt->sinks, excerpt->nr_sinks);
	progress->layout = layout_get(next->layout);
	progress->last.sink = sink;
	return progress;
}

/* History may have dropped chunks between two cuts. */
static void bridge(struct excerpt *excerpt, const struct progress *progress,
		   const struct chunk *next)
{
	CLEANUP(chunk_put) struct chunk *gap = NULL;

	if (next->seq == progress->last.seq + 1 || next->start_ns <= progress->last.end_ns)
		return;
	gap = chunk_new(0);
	gap->sink = next->sink;
	gap->start_ns = gap->end_ns = next->start_ns;
	gap->lost_ns = next->start_ns - progress->last.end_ns;
	gap->restart = true;
	gap->gaps[GAP_WRAP] = 1;
	take_chunk(excerpt, progress->layout, gap, progress->number + 1);
	excerpt->lacks_middle = true;
}

static void offer_chunk(struct excerpt *excerpt, const struct cut_record *next, uint64_t room)
{
	struct progress *progress = progress_of(excerpt, next);
	struct chunk *chunk = next->record.chunk;

	if (progress->resumes && next->number <= progress->number)
		return;
	progress->full |= excerpt->size >= room && chunk->start_ns > excerpt->scope.start_ns;
	if (progress->full)
		return;
	if (progress->resumes)
		bridge(excerpt, progress, chunk);
	take_chunk(excerpt, next->layout, chunk, next->number);
	chunk_copy_header(&progress->last, chunk);
	progress->number = next->number;
	progress->resumes = false;
}

static uint64_t trace_since(const struct history_cut *cut, uint64_t from_ns)
{
	uint64_t size = 0;

	for (size_t i = 0; i < cut->count; i++) {
		const struct chunk *chunk = record_chunk(&cut->records[i].record);

		size += chunk && chunk->end_ns >= from_ns ? chunk->len : 0;
	}
	return size;
}

static void begin(struct excerpt *excerpt, const struct history_cut *cut, bool is_only_cut)
{
	struct excerpt_scope *scope = &excerpt->scope;

	excerpt->lacks_start = scope->start_ns && cut->lost_until_ns > scope->start_ns;
	if (is_only_cut && trace_since(cut, scope->from_ns) <= LITTLE_TRACE)
		scope->others_from_ns = scope->from_ns;
	if (scope->whole_chunks)
		return;
	if (cut->keeper)
		excerpt->splitter = keeper_copy(cut->keeper, &excerpt->tails);
	else
		excerpt->splitter = splitter_new();
	if (scope->narrowed && scope->from_ns)
		tails_clear(&excerpt->tails);
	/* With nothing to leave out and nothing to add, the chunks can stay as they are. */
	if (!scope->pid && !scope->narrowed && !excerpt->tails.size)
		splitter_free(TAKE(excerpt->splitter));
}

static bool is_sideband(const struct record *record)
{
	return record->kind != RECORD_TRACE && record->kind != RECORD_SCHED;
}

/* Keeps the side-band that @next no longer has.  History keeps scheduling records for longer. */
static void carry_on(struct excerpt *excerpt, const struct history_cut *next)
{
	struct history_cut *cut = TAKE(excerpt->cut);
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < next->count; i++) {
		if (is_sideband(&next->records[i].record) && next->records[i].number)
			first = MIN(first, next->records[i].number);
	}
	for (size_t i = 0; i < cut->count; i++) {
		const struct cut_record *old = &cut->records[i];

		if (is_sideband(&old->record) && old->number < first)
			*APPEND(excerpt->sideband, excerpt->nr_sideband) =
				(struct cut_record){ record_get(&old->record), old->number };
	}
	for (size_t i = 0; i < excerpt->nr_sinks; i++) {
		excerpt->sinks[i].resumes = excerpt->sinks[i].number;
		excerpt->sinks[i].full = false;
	}
	history_cut_free(cut);
}

void excerpt_add(struct excerpt *excerpt, struct history_cut *cut, uint64_t room)
{
	if (excerpt->cut)
		carry_on(excerpt, cut);
	else
		begin(excerpt, cut, room == UINT64_MAX);
	excerpt->cut = cut;
	if (excerpt->scope.pid || !selector_is_empty(&excerpt->scope.tasks))
		addr_spaces_each_thread(cut->spaces, 0, note_thread, excerpt);
	for (struct cut_record *next = cut->records; next < cut->records + cut->count; next++) {
		if (next->record.kind != RECORD_TRACE)
			continue;
		offer_chunk(excerpt, next, room);
		record_put(&next->record);
	}
}

/* ---- Making the slice ---- */

static void involve(struct excerpt *excerpt, int32_t tid)
{
	if (tid > 0)
		thread_of(excerpt, tid)->involved = true;
}

static void find_involved(struct excerpt *excerpt, const struct sched_batch *batch)
{
	const struct excerpt_scope *scope = &excerpt->scope;
	int32_t running = batch->running;

	if (batch->end_ns < scope->others_from_ns || batch->start_ns > scope->others_until_ns)
		return;
	for (const struct sched_event *e = batch->events;
	     e < batch->events + batch->count && e->time_ns <= scope->others_until_ns; e++) {
		if (e->kind != SCHED_SWITCH && e->kind != SCHED_WAKE)
			continue;
		running = e->other;
		if (e->time_ns >= scope->others_from_ns) {
			involve(excerpt, e->tid);
			involve(excerpt, e->other);
		}
	}
	involve(excerpt, running);
}

struct tail_counts {
	size_t taken, doubted, lost;
};

static void take_tail(struct excerpt *excerpt, struct tail *tail, struct tail_counts *counts)
{
	const struct excerpt_scope *scope = &excerpt->scope;
	struct chosen_thread *thread = thread_of(excerpt, tail->tid);

	if (!thread->own && !thread->involved && !thread->has_code)
		return;
	/* One that may lack its end is taken, with a warning, only for want of any other. */
	if (tail->doubt_ns && (thread->has_code || !thread->own))
		return;
	if (!scope->pid && thread->size >= TAIL_SIZE)
		return;
	if (tail->tid == scope->tid && scope->start_ns && thread->has_code)
		tails_trim(&excerpt->tails, tail,
			   tail_size_since(tail, scope->from_ns) + OWN_TAIL_SIZE);
	for (size_t i = 0; i < tail->list.count; i++)
		piece_list_add(&excerpt->pieces, tail->list.pieces[i]);
	thread->has_tail = tail->list.count;
	counts->taken += thread->has_tail;
	counts->doubted += thread->has_tail && tail->doubt_ns;
	counts->lost += tail->lost && thread->own && !thread->has_code;
}

/* Returns how many were lost. */
static size_t take_tails(struct excerpt *excerpt, struct quality *quality)
{
	struct tail_counts counts = { 0 };

	for (size_t i = 0; excerpt->scope.pid && i < excerpt->cut->count; i++) {
		if (excerpt->cut->records[i].record.kind == RECORD_SCHED)
			find_involved(excerpt, excerpt->cut->records[i].record.sched);
	}
	for (struct tail *tail = excerpt->tails.all; tail; tail = tail->hh.next)
		take_tail(excerpt, tail, &counts);
	tails_clear(&excerpt->tails);
	if (counts.taken && !excerpt->scope.pid)
		quality_incomplete(quality, "from before the history, it holds only the last trace "
					    "of threads that were still alive");
	if (counts.doubted)
		quality_incomplete(quality,
				   "%zu of its sleeping threads may have run again while trace was "
				   "lost or capture was paused",
				   counts.doubted);
	if (counts.lost)
		quality_incomplete(
			quality,
			"the last trace of %zu of its sleeping threads could not be kept; "
			"raise decode.budget or history.size",
			counts.lost);
	return counts.lost;
}

/* Drops the chunks from before all that was taken, with the losses in them. */
static void drop_early_origins(struct excerpt *excerpt)
{
	struct origin_list *origins = &excerpt->origins;
	struct piece_list *pieces = &excerpt->pieces;
	uint64_t first = UINT64_MAX;
	size_t kept = 0;

	for (size_t i = 0; i < pieces->count; i++) {
		if (pieces->pieces[i]->kind == PIECE_CODE)
			first = MIN(first, pieces->pieces[i]->origin->number);
	}
	for (size_t i = 0; i < origins->count; i++) {
		const struct chunk *chunk = origins->origins[i]->chunk;

		if (chunk->len || chunk->end_ns >= excerpt->scope.from_ns)
			first = MIN(first, origins->origins[i]->number);
	}
	for (size_t i = 0; i < pieces->count; i++) {
		if (pieces->pieces[i]->origin->number >= first)
			pieces->pieces[kept++] = pieces->pieces[i];
		else
			piece_put(pieces->pieces[i]);
	}
	pieces->count = kept;
	kept = 0;
	for (size_t i = 0; i < origins->count; i++) {
		if (origins->origins[i]->number >= first)
			origins->origins[kept++] = origins->origins[i];
		else
			origin_put(origins->origins[i]);
	}
	origins->count = kept;
}

static int origins_by_number(const void *a, const void *b)
{
	return origin_compare(*(struct origin *const *)a, *(struct origin *const *)b);
}

static int sleeps_by_time(const void *a, const void *b)
{
	return COMPARE(((const struct sleep *)a)->event.time_ns,
		       ((const struct sleep *)b)->event.time_ns);
}

/* The switch at which a tail ends says since when its thread has waited, and in what. */
static void add_sleeps(struct excerpt *excerpt, struct record_list *records)
{
	struct history_cut *cut = excerpt->cut;

	if (cut->nr_sleeps)
		qsort(cut->sleeps, cut->nr_sleeps, sizeof(*cut->sleeps), sleeps_by_time);
	for (const struct sleep *s = cut->sleeps; s < cut->sleeps + cut->nr_sleeps; s++) {
		const struct chosen_thread *thread = thread_of(excerpt, s->event.tid);
		struct sched_batch *batch;

		if (!thread->has_tail || thread->has_code)
			continue;
		batch = sched_batch_new(s->cpu, 1);
		batch->running = s->event.tid;
		batch->start_ns = s->event.time_ns - 1;
		batch->end_ns = s->event.time_ns;
		batch->events[0] = s->event;
		*APPEND(records->records, records->count) = record_of_sched(batch);
	}
}

/* Merges the other records with the chunks, as they came. */
struct merge {
	const struct excerpt *excerpt;
	struct record_list *out;
	size_t next_sideband, next;
};

static void merge_until(struct merge *merge, uint64_t number)
{
	const struct excerpt *excerpt = merge->excerpt;
	const struct history_cut *cut = excerpt->cut;

	while (merge->next_sideband < excerpt->nr_sideband &&
	       excerpt->sideband[merge->next_sideband].number < number)
		record_list_add(merge->out, &excerpt->sideband[merge->next_sideband++].record);
	for (; merge->next < cut->count && cut->records[merge->next].number < number;
	     merge->next++) {
		if (cut->records[merge->next].record.kind != RECORD_TRACE)
			record_list_add(merge->out, &cut->records[merge->next].record);
	}
}

static void on_chunk(void *context, struct chunk *chunk, uint64_t number)
{
	struct merge *merge = context;
	const struct record record = record_of_chunk(chunk);

	merge_until(merge, number);
	record_list_add(merge->out, &record);
}

static bool has_trace(const struct excerpt *excerpt, bool own)
{
	for (const struct chosen_thread *t = excerpt->threads; t; t = t->hh.next) {
		if (t->own == own && (t->has_code || t->has_tail))
			return true;
	}
	return false;
}

static void add_warnings(const struct excerpt *excerpt, struct quality *quality)
{
	int32_t pid = excerpt->scope.pid;

	if (excerpt->lacks_start)
		quality_warn(quality, "the call began before the oldest trace that was kept; keep "
				      "more history, or trace less");
	if (excerpt->lacks_middle)
		quality_warn(quality, "the call outlasted the history, so its middle is missing; "
				      "keep more history, or trace less");
	if (excerpt->has_whole_chunks && !selector_is_empty(&excerpt->scope.tasks))
		quality_warn(
			quality,
			"it also holds processes that were not asked for, since this trace cannot be "
			"split by thread; `csmonctl report` takes --pid and --comm too");
	if (!excerpt->left_out)
		return;
	quality->whole_pid = pid;
	quality_warn(
		quality,
		"only process %d is whole here; of the others it holds what they ran during the "
		"trigger",
		pid);
}

int excerpt_finish(struct excerpt *excerpt, const struct trigger *trigger,
		   struct history_slice **slice)
{
	CLEANUP(history_slice_free) struct history_slice *made = xcalloc(1, sizeof(*made));
	struct merge merge = { excerpt, &made->records };
	const struct history_cut *cut = excerpt->cut;
	size_t lost;

	quality_merge(&made->quality, &cut->quality);
	lost = take_tails(excerpt, &made->quality);
	if (excerpt->scope.needs_own_trace && !excerpt->has_whole_chunks &&
	    !has_trace(excerpt, true))
		return fail(ENODATA, "history has no trace of %s%s",
			    excerpt->scope.narrowed ?
				    "what was asked for; `csmonctl stats` lists what is traced" :
				    "it",
			    lost ? ", and its last could not be kept; raise decode.budget" : "");
	add_warnings(excerpt, &made->quality);
	trace_config_copy(&made->config, &cut->config);
	made->spaces = addr_spaces_get(cut->spaces);
	made->trigger = trigger_copy(trigger);
	made->lacks_start = excerpt->lacks_start;

	if (excerpt->origins.count)
		qsort(excerpt->origins.origins, excerpt->origins.count, sizeof(struct origin *),
		      origins_by_number);
	drop_early_origins(excerpt);
	add_sleeps(excerpt, &made->records);
	join_pieces(&excerpt->origins, &excerpt->pieces, &made->config, on_chunk, &merge);
	merge_until(&merge, UINT64_MAX);
	*slice = TAKE(made);
	return 0;
}
