// SPDX-License-Identifier: MIT
#include "capture/excerpt/keeper.h"

#include "process/lifetime.h"
#include "process/lineage.h"

/* Its part of the budget, and of history's size, with the least that it has of the latter. */
#define BUDGET_SHARE 0.25
#define MEMORY_SHARE 8
#define MIN_MEMORY (2 * MIB)
/* Credit is saved up for so long, at its share's rate. */
#define BURST_NS 2e9
/* A chunk up to this size costs little, and is read so that the streams stay in sync. */
#define SMALL_CHUNK (32 * KIB)
/* Chunks that wait to be read may take half of history's size, or this. */
#define MIN_WAITING (16 * MIB)
/* A thread that has ended keeps its tail for so long, since its crash may yet be reported. */
#define LINGER_NS NSEC_PER_SEC
/* Trace can leave its unit this long after its thread has left the CPU. */
#define LATE_NS NSEC_PER_MSEC

/* The credit that each need asks for, in bursts. */
static const double credit_needed[] = {
	[NEED_LITTLE] = 0.5,
	[NEED_SOME] = -1,
	[NEED_MUCH] = -10,
	[NEED_MOST] = -20,
};

struct keeper {
	struct keeper_options options;

	/* The history thread's. */
	struct last_runs *runs;
	uint64_t sched_ns; /* the end of the latest scheduling records */
	double cores, credit_ns;
	uint64_t history_size, accrued_ns, charged_ns;

	/* Atomic. */
	uint64_t spent_ns, waiting;
	bool has_trace;

	/* The jobs'. */
	struct splitter *splitter;
	struct tails tails;
};

struct job {
	struct keeper *keeper;
	uint64_t time_ns, memory;

	/* Of a dropped chunk. */
	struct layout *layout;
	struct chunk *chunk; /* with no bytes unless it is to be read */
	bool read;
	size_t len;
	uint64_t number, cpus;
	struct runners in_gap, in_chunk;
};

static bool is_traced(void *context, int32_t tid, uint64_t time_ns)
{
	const struct keeper_options *options = &((struct keeper *)context)->options;
	struct thread_info thread;

	addr_spaces_thread(options->spaces, tid, TIME_NEVER - 1, &thread);
	if (thread.pid == TID_UNKNOWN ||
	    addr_spaces_thread_end(options->spaces, &thread) < now_ns() - MIN(now_ns(), LINGER_NS))
		return false;
	return addr_spaces_thread_has_code(options->spaces, &thread) &&
	       addr_spaces_chooses(options->spaces, tid, time_ns);
}

struct keeper *keeper_new(const struct keeper_options *options)
{
	struct keeper *keeper = xcalloc(1, sizeof(*keeper));

	keeper->options = *options;
	addr_spaces_get(options->spaces);
	keeper->runs = last_runs_new(is_traced, keeper);
	keeper->splitter = splitter_new();
	return keeper;
}

static void free_job(void *context)
{
	struct keeper *keeper = context;

	splitter_free(keeper->splitter);
	tails_clear(&keeper->tails);
	addr_spaces_put(keeper->options.spaces);
	free(keeper);
}

void keeper_free(struct keeper *keeper)
{
	if (!keeper)
		return;
	last_runs_free(keeper->runs);
	workqueue_add(keeper->options.queue, free_job, keeper);
}

void keeper_configure(struct keeper *keeper, double cores, uint64_t history_size)
{
	keeper->cores = cores * BUDGET_SHARE;
	keeper->history_size = history_size;
}

uint64_t keeper_note(struct keeper *keeper, const struct record *record)
{
	const struct chunk *chunk = record_chunk(record);

	if (record->kind == RECORD_SCHED) {
		last_runs_add(keeper->runs, record->sched);
		keeper->sched_ns = MAX(keeper->sched_ns, record->sched->end_ns);
	}
	/* With kernel trace, an idle CPU makes some too. */
	if (!chunk || addr_spaces_have_kernel(keeper->options.spaces))
		return EVERY_CPU;
	return last_runs_busy_cpus(keeper->runs, chunk->start_ns - MIN(chunk->start_ns, LATE_NS));
}

/* ---- The jobs ---- */

static bool is_alive(const struct job *job, int32_t tid)
{
	struct addr_spaces *spaces = job->keeper->options.spaces;
	struct thread_info thread;

	addr_spaces_thread(spaces, tid, TIME_NEVER - 1, &thread);
	return thread.pid != TID_UNKNOWN && addr_spaces_thread_end(spaces, &thread) >=
						    job->time_ns - MIN(job->time_ns, LINGER_NS);
}

static void on_pieces(void *context, const struct split_chunk *split)
{
	const struct piece_list *pieces = &split->pieces;
	const struct origin *origin = split->origin;
	const struct job *job = context;
	struct tails *tails = &job->keeper->tails;

	tails_doubt_unsynced(tails, split, &job->in_chunk);
	/* A barrier: nothing says whose trace was lost. */
	if (origin->part)
		tails_doubt(tails, TID_UNKNOWN, origin->chunk->start_ns);
	for (size_t i = 0; i < pieces->count; i++) {
		struct piece *piece = pieces->pieces[i];

		if (piece->tid <= 0 || piece->kind == PIECE_TIME)
			continue;
		if (piece->kind == PIECE_BREAK)
			tails_doubt(tails, piece->tid, piece->ns);
		else if (tails_find(tails, piece->tid) || is_alive(job, piece->tid))
			tails_add(tails, piece);
	}
}

static void pass_over(const struct job *job)
{
	struct keeper *keeper = job->keeper;
	struct chunk header = chunk_view(job->chunk);

	header.len = job->len;
	splitter_skip(keeper->splitter, job->layout, &header, job->number, job->cpus);
	for (size_t i = 0; i < job->in_chunk.count; i++) {
		const struct runner *runner = &job->in_chunk.runners[i];

		if (runner->tid == TID_UNKNOWN)
			tails_doubt(&keeper->tails, TID_UNKNOWN, header.end_ns);
		else
			tails_drop(&keeper->tails, runner->tid, runner->is_last);
	}
}

/* The mappings that decode a tail must stay, even once side-band has been lost or they have ended. */
static void pin(const struct keeper *keeper, struct tail *tail)
{
	const struct piece_list *list = &tail->list;
	uint64_t from_ns = TIME_NEVER, until_ns = 0;

	for (size_t i = 0; i < list->count; i++) {
		from_ns = MIN(from_ns, list->pieces[i]->origin->chunk->start_ns);
		until_ns = MAX(until_ns, list->pieces[i]->origin->chunk->end_ns);
	}
	addr_spaces_pin(keeper->options.spaces, tail->tid, MIN(from_ns, until_ns), until_ns);
	tail->changed = false;
}

static void end_job(struct job *job, uint64_t started_ns)
{
	struct keeper *keeper = job->keeper;
	uint64_t spent_ns = thread_cpu_ns() - started_ns;

	__atomic_store_n(&keeper->has_trace, keeper->tails.size > 0, __ATOMIC_RELAXED);
	__atomic_add_fetch(&keeper->spent_ns, spent_ns, __ATOMIC_RELAXED);
	__atomic_add_fetch(keeper->options.cpu_ns, spent_ns, __ATOMIC_RELAXED);
	if (job->read)
		__atomic_sub_fetch(&keeper->waiting, job->len, __ATOMIC_RELAXED);
	layout_put(job->layout);
	chunk_put(job->chunk);
	free(job->in_gap.runners);
	free(job->in_chunk.runners);
	free(job);
}

static void chunk_job(void *context)
{
	uint64_t started_ns = thread_cpu_ns();
	struct job *job = context;
	struct keeper *keeper = job->keeper;

	keeper->tails.limit = job->memory;
	for (size_t i = 0; i < job->in_gap.count; i++)
		tails_doubt(&keeper->tails, job->in_gap.runners[i].tid, job->chunk->start_ns);
	if (!job->layout->can_split)
		tails_doubt(&keeper->tails, TID_UNKNOWN, job->chunk->end_ns);
	else if (job->read)
		splitter_add(keeper->splitter, job->layout, job->chunk, job->number, on_pieces,
			     job);
	else
		pass_over(job);
	end_job(job, started_ns);
}

static void sweep_job(void *context)
{
	uint64_t started_ns = thread_cpu_ns();
	struct job *job = context;
	struct tails *tails = &job->keeper->tails;
	struct tail *tail, *next;

	HASH_ITER(hh, tails->all, tail, next) {
		bool alive = is_alive(job, tail->tid);

		if (!alive)
			tails_drop(tails, tail->tid, false);
		if (tail->changed)
			pin(job->keeper, tail);
		if (!alive)
			tails_remove(tails, tail);
	}
	end_job(job, started_ns);
}

struct splitter *keeper_copy(const struct keeper *keeper, struct tails *tails)
{
	tails_copy(tails, &keeper->tails);
	return splitter_copy(keeper->splitter);
}

/* ---- What they are to do ---- */

static struct job *job_new(struct keeper *keeper)
{
	struct job *job = xcalloc(1, sizeof(*job));

	*job = (struct job){ keeper, now_ns(),
			     MAX(keeper->history_size / MEMORY_SHARE, MIN_MEMORY) };
	return job;
}

static bool can_afford(struct keeper *keeper, enum need need, size_t len)
{
	uint64_t spent_ns = __atomic_load_n(&keeper->spent_ns, __ATOMIC_RELAXED), now = now_ns();
	uint64_t waiting = __atomic_load_n(&keeper->waiting, __ATOMIC_RELAXED);
	uint64_t room = MAX(keeper->history_size / 2, MIN_WAITING);
	double burst_ns = keeper->cores * BURST_NS;

	keeper->credit_ns += keeper->cores * (double)(now - keeper->accrued_ns);
	keeper->credit_ns = MIN(keeper->credit_ns, burst_ns) -
			    (double)(spent_ns - keeper->charged_ns);
	keeper->accrued_ns = now;
	keeper->charged_ns = spent_ns;
	return need && waiting + len <= room / NEED_MOST * need &&
	       keeper->credit_ns >= credit_needed[need] * burst_ns;
}

static uint64_t cpus_of(const struct trace_config *config, unsigned int sink)
{
	uint64_t cpus = 0;

	for (size_t i = 0; i < config->nr_streams; i++) {
		if (config->streams[i].sink == sink && stream_has_code(&config->streams[i]))
			cpus |= CPU_BIT(config->streams[i].cpu);
	}
	return cpus;
}

static enum need find_runners(struct keeper *keeper, const struct run_span *span,
			      struct runners *runners)
{
	if (keeper->sched_ns >= span->from_ns)
		return last_runs_find(keeper->runs, span, runners);
	*APPEND(runners->runners, runners->count) = (struct runner){ TID_UNKNOWN };
	return NEED_NONE;
}

static bool follows_loss(const struct chunk *chunk)
{
	for (size_t i = 0; chunk->restart && i < GAP_CAUSES; i++) {
		if (chunk->gaps[i])
			return true;
	}
	return false;
}

void keeper_take(struct keeper *keeper, struct layout *layout, struct chunk *chunk, uint64_t number,
		 uint64_t cpus)
{
	uint64_t start_ns = chunk->start_ns, own = cpus_of(&layout->config, chunk->sink);
	const struct run_span span = { start_ns - MIN(start_ns, LATE_NS), chunk->end_ns, own };
	const struct run_span gap = { start_ns - MIN(start_ns, chunk->lost_ns),
				      start_ns + (chunk->gaps[GAP_SWAP] ? chunk->lost_ns : 0),
				      own };
	enum need need = NEED_NONE;
	struct job *job;

	if (!chunk->len && !chunk->restart)
		return;
	job = job_new(keeper);
	if (follows_loss(chunk))
		find_runners(keeper, &gap, &job->in_gap);
	if (chunk->len)
		need = find_runners(keeper, &span, &job->in_chunk);
	if (chunk->len <= SMALL_CHUNK)
		need = MAX(need, NEED_MUCH);
	job->read = !chunk->len || (layout->can_split && can_afford(keeper, need, chunk->len));
	job->layout = layout_get(layout);
	job->chunk = job->read ? chunk_get(chunk) : chunk_new(0);
	job->len = chunk->len;
	job->number = number;
	job->cpus = cpus;
	if (job->read)
		__atomic_add_fetch(&keeper->waiting, chunk->len, __ATOMIC_RELAXED);
	else
		chunk_copy_header(job->chunk, chunk);
	workqueue_add(keeper->options.queue, chunk_job, job);
}

void keeper_tick(struct keeper *keeper, uint64_t start_ns)
{
	last_runs_pass(keeper->runs, start_ns);
	last_runs_sweep(keeper->runs, keeper->options.spaces);
	workqueue_add(keeper->options.queue, sweep_job, job_new(keeper));
}

void keeper_runners(const struct keeper *keeper, uint64_t from_ns, struct runners *runners)
{
	last_runs_since(keeper->runs, from_ns, runners);
}

struct sleep *keeper_sleeps(const struct keeper *keeper, uint64_t time_ns, size_t *count)
{
	return last_runs_sleeps(keeper->runs, time_ns, count);
}

bool keeper_has_trace(const struct keeper *keeper)
{
	return __atomic_load_n(&keeper->has_trace, __ATOMIC_RELAXED);
}
