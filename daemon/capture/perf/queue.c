// SPDX-License-Identifier: MIT
#include "capture/perf/queue.h"

#include <string.h>

#include "util/log.h"

/* Two readings of the clock are at least this far apart, so that their rate holds for a chunk. */
#define CLOCK_BASE_NS (20 * NSEC_PER_MSEC)
#define CLOCK_TRIES 3

/* A run of a sink; or with no chunk, a step of one of its CPUs or else a gap. */
struct queue_entry {
	uint64_t time_ns;
	size_t order;
	unsigned int sink;

	struct chunk *chunk;
	const struct perf_unit *unit;
	uint64_t started_ns;
	bool followed; /* its sink's holders are */

	enum hold_step step;
	int32_t tid;

	enum gap_cause gap;
	uint64_t lost_ns, dropped;
};

static uint64_t virtual_counter(void)
{
	uint64_t ticks = 0;

#ifdef __aarch64__
	__asm__ volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
#endif
	return ticks;
}

/* Takes the quickest of a few tries, which is the least likely to have been interrupted. */
static struct clock_reading read_clock(void)
{
	struct clock_reading best = { 0 };
	uint64_t shortest = UINT64_MAX;

	for (int i = 0; i < CLOCK_TRIES; i++) {
		uint64_t before = now_ns(), ticks = virtual_counter(), took = now_ns() - before;

		if (took < shortest) {
			best = (struct clock_reading){ before + took / 2, ticks };
			shortest = took;
		}
	}
	return best;
}

static void follow_clock(struct perf_queue *queue)
{
	if (!queue->has_clock)
		return;
	if (queue->newer.ns - queue->older.ns < CLOCK_BASE_NS) {
		queue->newer = read_clock();
	} else if (now_ns() - queue->newer.ns >= CLOCK_BASE_NS) {
		queue->older = queue->newer;
		queue->newer = read_clock();
	}
}

static uint64_t ticks_at(const struct perf_queue *queue, uint64_t time_ns)
{
	const struct clock_reading *a = &queue->older, *b = &queue->newer;

	if (b->ns <= a->ns)
		return 0;
	return b->ticks + (int64_t)((double)(int64_t)(time_ns - b->ns) *
				    (double)(b->ticks - a->ticks) / (double)(b->ns - a->ns));
}

void perf_queue_start(struct perf_queue *queue, uint64_t time_ns)
{
	if (queue->has_clock)
		queue->older = queue->newer = read_clock();
	for (size_t i = 0; i < queue->nr_sinks; i++) {
		queue->sinks[i].end_ns = time_ns;
		queue->sinks[i].next.restart = true;
	}
}

static struct queue_entry *add_entry(struct perf_queue *queue, unsigned int sink_index,
				     enum gap_cause gap, uint64_t time_ns)
{
	struct queue_entry *entry = APPEND(queue->entries, queue->nr_entries);

	*entry = (struct queue_entry){ time_ns, queue->nr_entries, sink_index, .gap = gap };
	return entry;
}

void perf_queue_gap(struct perf_queue *queue, unsigned int sink_index, enum gap_cause cause,
		    uint64_t time_ns, uint64_t lost_ns)
{
	add_entry(queue, sink_index, cause, time_ns)->lost_ns = lost_ns;
}

static bool follows_holders(const struct perf_cpu *pcpu)
{
	return pcpu->kind->attr.context_switch && !pcpu->unit->unframed;
}

static void add_step(struct perf_queue *queue, const struct perf_cpu *pcpu, enum hold_step step,
		     int32_t tid, uint64_t time_ns)
{
	struct queue_entry *entry;

	if (!follows_holders(pcpu))
		return;
	entry = add_entry(queue, pcpu->unit->stream.sink, NO_GAP, time_ns);
	entry->unit = pcpu->unit;
	entry->step = step;
	entry->tid = tid;
}

void perf_queue_step(struct perf_queue *queue, const struct perf_cpu *pcpu, enum hold_step step,
		     uint64_t time_ns)
{
	add_step(queue, pcpu, step, 0, time_ns);
}

bool perf_queue_contended(const struct perf_queue *queue, unsigned int sink_index)
{
	return queue->several_threads && CPU_COUNT(&queue->sinks[sink_index].users) > 1;
}

/*
 * If two CPUs stop at the same moment, each leaves the sink to the other, and nobody empties it.
 * A run that emitted nothing, in the kernel or outside a filter, leaves no record either.
 */
void perf_queue_idle(struct perf_queue *queue, unsigned int sink_index, uint64_t idle_ns)
{
	struct perf_sink *sink = &queue->sinks[sink_index];

	if (sink->started_ns <= sink->emptied_ns || sink->started_ns >= idle_ns)
		return;
	if (perf_queue_contended(queue, sink_index))
		perf_queue_gap(queue, sink_index, GAP_SINK_STOP, idle_ns,
			       idle_ns - MIN(sink->end_ns, idle_ns));
	sink->started_ns = 0;
}

static int gather_run(struct perf_queue *queue, struct perf_cpu *pcpu, struct perf_record *record)
{
	const struct perf_unit *unit = pcpu->unit;
	struct perf_sink *sink = &queue->sinks[unit->stream.sink];
	uint64_t time_ns = record->time_ns;
	struct queue_entry *entry;
	struct perf_aux aux;

	perf_record_aux(record, &aux);
	if (aux.size && unit->unframed != !!(aux.flags & AUX_FLAG_RAW))
		return fail(EIO, "Linux's drivers moved CPU %d to another kind of sink",
			    unit->stream.cpu);
	if (pcpu->lost_records)
		add_entry(queue, unit->stream.sink, GAP_RING_FULL, time_ns)->dropped =
			(unsigned long)(aux.offset - perf_cpu_taken(pcpu));
	entry = add_entry(queue, unit->stream.sink, perf_aux_gap_before(&aux), time_ns);
	entry->chunk = perf_cpu_take(pcpu, &aux);
	entry->unit = unit;
	entry->followed = follows_holders(pcpu);
	entry->started_ns = pcpu->lost_records ? 0 : pcpu->started_ns;
	pcpu->started_ns = 0;
	pcpu->lost_records = false;
	sink->bytes += aux.size;
	if (aux.size)
		sink->emptied_ns = MAX(sink->emptied_ns, time_ns);

	/* An event that was being disabled anyway has been enabled again, with a gap of its own. */
	if (perf_aux_gap_after(&aux) == NO_GAP ||
	    (time_ns >= sink->off_ns && time_ns < sink->on_ns))
		return 0;
	add_entry(queue, unit->stream.sink, perf_aux_gap_after(&aux), time_ns);
	if (aux.flags & PERF_AUX_FLAG_TRUNCATED)
		pcpu->stalled_ns = pcpu->stalled_ns ?: time_ns;
	if (aux.flags == PERF_AUX_FLAG_TRUNCATED && !aux.size) {
		queue->nr_refusals++;
		queue->refused_cpu = unit->stream.cpu;
	}
	return 0;
}

/*
 * Linux keeps the state of the start and stop filters in each event, and a thread has one for each
 * CPU.  So a thread that moves leaves its state behind.  A new one copies or shares another's.
 */
static void lose_points(struct perf_queue *queue, const struct perf_cpu *pcpu, uint64_t time_ns)
{
	add_entry(queue, pcpu->unit->stream.sink, GAP_SINK_STOP, time_ns);
	if (!queue->warned_of_points)
		log_warning(
			"a thread was created or changed CPU, after which the perf source cannot "
			"tell whether it is between start and stop; each time is a sink_stop "
			"gap, so pin the threads, or use capture.range or the module");
	queue->warned_of_points = true;
}

/* Also true if another thread had its slot, since a move could then go unseen. */
static bool has_moved(struct perf_queue *queue, int32_t tid, int cpu)
{
	struct last_run *last = &queue->last_runs[(uint32_t)tid % PERF_THREAD_SLOTS];
	bool moved = last->tid && (last->tid != tid || last->cpu != cpu);

	*last = (struct last_run){ tid, cpu };
	return moved;
}

/* A child may take over a running event. */
static void gather_fork(struct perf_queue *queue, const struct perf_cpu *pcpu, uint64_t time_ns)
{
	queue->several_threads = true;
	if (queue->has_points)
		lose_points(queue, pcpu, time_ns);
}

static void gather_start(struct perf_queue *queue, struct perf_cpu *pcpu,
			 struct perf_record *record)
{
	struct perf_sink *sink = &queue->sinks[pcpu->unit->stream.sink];
	int32_t tid;

	fields_skip(&record->body, sizeof(uint32_t)); /* the process */
	tid = (int32_t)fields_u32(&record->body);
	if (queue->has_points && has_moved(queue, tid, pcpu->unit->stream.cpu))
		lose_points(queue, pcpu, record->time_ns);
	queue->first_tid = queue->first_tid ?: tid;
	queue->several_threads |= !pcpu->kind->to_tasks || tid != queue->first_tid;
	pcpu->started_ns = pcpu->started_ns ?: record->time_ns;
	sink->started_ns = MAX(sink->started_ns, record->time_ns);
	add_step(queue, pcpu, HOLD_START, tid, record->time_ns);
}

/* A thread that exits has lost its events before it is switched out. */
static enum hold_step step_of(const struct perf_record *record)
{
	if (record->type == PERF_RECORD_EXIT)
		return HOLD_SWITCH_OUT;
	if (record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE)
		return HOLD_NONE;
	return record->misc & PERF_RECORD_MISC_SWITCH_OUT ? HOLD_SWITCH_OUT : HOLD_SWITCH_IN;
}

static int check_hw_id(const struct perf_unit *unit, struct perf_record *record)
{
	uint64_t word = fields_u64(&record->body);

	if (unit->unframed ||
	    (HW_ID_TRACE_ID(word) == unit->stream.trace_id && HW_ID_SINK(word) == unit->sink))
		return 0;
	return fail(EIO, "Linux's drivers gave CPU %d another trace ID or sink; start again",
		    unit->stream.cpu);
}

int perf_queue_gather(struct perf_queue *queue, struct perf_cpu *pcpu, uint64_t until_ns)
{
	uint8_t bytes[AUX_RECORD_SIZE];
	struct perf_record record;
	int err = 0;

	if (perf_ring_nearly_full(&pcpu->ring, 2 * (size_t)AUX_RECORD_SIZE) && !pcpu->stalled_ns) {
		pcpu->stalled_ns = until_ns;
		add_entry(queue, pcpu->unit->stream.sink, GAP_RING_FULL, until_ns);
	}
	while (!err && perf_ring_peek(&pcpu->ring) <= until_ns &&
	       perf_ring_read(&pcpu->ring, bytes, sizeof(bytes), &record)) {
		if (record.type == PERF_RECORD_AUX)
			err = gather_run(queue, pcpu, &record);
		else if (record.type == PERF_REC_HW_ID)
			err = check_hw_id(pcpu->unit, &record);
		else if (record.type == PERF_RECORD_ITRACE_START)
			gather_start(queue, pcpu, &record);
		else if (record.type == PERF_RECORD_FORK)
			gather_fork(queue, pcpu, record.time_ns);
		else if (record.type == PERF_RECORD_LOST)
			pcpu->lost_records = queue->several_threads = true;
		else if (step_of(&record) != HOLD_NONE)
			perf_queue_step(queue, pcpu, step_of(&record), record.time_ns);
	}
	return err;
}

/* Takes @chunk, which holds what the sink was sent from @start_ns to @end_ns. */
static void push(struct perf_queue *queue, unsigned int sink_index, struct chunk *chunk,
		 uint64_t start_ns, uint64_t end_ns)
{
	struct perf_sink *sink = &queue->sinks[sink_index];

	chunk_copy_header(chunk, &sink->next);
	chunk->sink = sink_index;
	chunk->start_ns = MIN(start_ns, end_ns);
	chunk->end_ns = MAX(end_ns, sink->end_ns);
	chunk->start_ticks = ticks_at(queue, chunk->start_ns);
	chunk->end_ticks = ticks_at(queue, chunk->end_ns);
	sink->end_ns = chunk->end_ns;
	sink->next = (struct chunk){ .seq = chunk->seq + 1 };
	*APPEND(queue->chunks, queue->nr_chunks) = chunk;
}

static void add_gap(struct perf_sink *sink, enum gap_cause cause)
{
	sink->next.gaps[cause]++;
	sink->next.restart = true;
}

static bool is_repeat(const struct perf_sink *sink, const struct queue_entry *entry, bool stale)
{
	const struct trace_stream *stream = &entry->unit->stream;

	return sink->last && sink->last->len == entry->chunk->len &&
	       (stale || perf_may_repeat(stream, sink->last_cpu, stream->cpu)) &&
	       !memcmp(sink->last->data, entry->chunk->data, entry->chunk->len);
}

static void deliver_run(struct perf_queue *queue, struct queue_entry *entry, bool stale)
{
	struct perf_sink *sink = &queue->sinks[entry->sink];
	uint64_t span_ns = entry->time_ns - MIN(sink->end_ns, entry->time_ns);
	uint64_t start_ns = sink->end_ns;

	if (is_repeat(sink, entry, stale)) {
		add_gap(sink, GAP_SINK_STOP);
		sink->next.lost_ns += span_ns;
		push(queue, entry->sink, chunk_new(0), start_ns, entry->time_ns);
		return;
	}
	/* Nothing says how much of the time before a wrap survived. */
	if (entry->gap == GAP_WRAP)
		sink->next.lost_ns = span_ns;
	if (entry->unit->unframed) {
		start_ns = entry->started_ns ?: start_ns;
	} else {
		/* Units may be stopped in the middle of a packet, and always start with a sync. */
		sink->next.restart = true;
		chunk_put(sink->last);
		sink->last = chunk_get(entry->chunk);
		sink->last_cpu = entry->unit->stream.cpu;
	}
	push(queue, entry->sink, TAKE(entry->chunk), start_ns, entry->time_ns);
}

static void deliver_entry(struct perf_queue *queue, struct queue_entry *entry)
{
	struct perf_sink *sink = &queue->sinks[entry->sink];
	struct sink_doubts doubts = { 0 };

	if (entry->step != HOLD_NONE) {
		holders_step(&sink->holders, entry->step, entry->unit->stream.cpu, entry->tid,
			     entry->time_ns);
		return;
	}
	if (entry->gap != NO_GAP)
		add_gap(sink, entry->gap);
	sink->next.lost_ns += entry->lost_ns;
	sink->next.dropped += entry->dropped;
	/* A gap stands for any other loss there, and events may have been disabled for it. */
	if (!entry->chunk)
		sink->holders = (struct sink_holders){ 0 };
	if (!entry->chunk || !entry->chunk->len)
		return;

	if (entry->followed)
		doubts = holders_emptied(&sink->holders, entry->unit->stream.cpu, entry->time_ns,
					 entry->chunk->len);
	if (doubts.reset_ns) {
		add_gap(sink, GAP_SINK_STOP);
		sink->next.lost_ns += doubts.reset_ns - MIN(sink->end_ns, doubts.reset_ns);
	}
	deliver_run(queue, entry, doubts.stale);
	if (doubts.overtaken)
		add_gap(sink, GAP_SINK_STOP);
}

static int by_time(const void *a, const void *b)
{
	const struct queue_entry *x = a, *y = b;

	return COMPARE(x->time_ns, y->time_ns) ?: COMPARE(x->order, y->order);
}

void perf_queue_deliver(struct perf_queue *queue, uint64_t whole_ns)
{
	follow_clock(queue);
	if (queue->nr_entries)
		qsort(queue->entries, queue->nr_entries, sizeof(*queue->entries), by_time);
	for (size_t i = 0; i < queue->nr_entries; i++) {
		deliver_entry(queue, &queue->entries[i]);
		chunk_put(queue->entries[i].chunk);
	}
	free(TAKE(queue->entries));
	queue->nr_entries = 0;

	for (size_t i = 0; whole_ns && i < queue->nr_sinks; i++) {
		const struct perf_sink *sink = &queue->sinks[i];

		if (sink->end_ns < whole_ns || sink->next.restart)
			push(queue, i, chunk_new(0), sink->end_ns, MAX(whole_ns, sink->end_ns));
	}
}

struct chunk *perf_queue_pop(struct perf_queue *queue)
{
	struct chunk *chunk = queue->nr_chunks ? queue->chunks[queue->nr_popped++] : NULL;

	if (queue->nr_popped == queue->nr_chunks) {
		free(TAKE(queue->chunks));
		queue->nr_popped = queue->nr_chunks = 0;
	}
	return chunk;
}

void perf_queue_clear(struct perf_queue *queue)
{
	for (struct chunk *chunk; (chunk = perf_queue_pop(queue));)
		chunk_put(chunk);
	for (size_t i = 0; i < queue->nr_entries; i++)
		chunk_put(queue->entries[i].chunk);
	for (size_t i = 0; i < queue->nr_sinks; i++)
		chunk_put(queue->sinks[i].last);
	free(queue->entries);
	free(queue->sinks);
}
