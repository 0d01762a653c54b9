// SPDX-License-Identifier: MIT
#include "storage/perf/pieces.h"

#include <string.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "trace/config.h"

/* Rings count their bytes from 0, so this is out of reach, and sums below it cannot overflow. */
#define MAX_OFFSET (1ULL << 60)
#define MAX_RUN (1024 * GIB)
#define ETE_IGNORE 0x70

/* What perf copied from a ring at once. */
struct aux_block {
	int32_t ring; /* a CPU, or a thread */
	uint64_t offset, size, position;
	bool of_thread;
};

/* One run of a sink: an AUX record. */
struct aux_run {
	int32_t ring;
	struct perf_aux aux;
	uint64_t started_ns, end_ns;
	uint32_t order;
	int32_t cpu, tid;
};

/* Goes once through a ring's blocks, in step with its runs. */
struct sweep {
	struct perf_pieces *all;
	int fd;
	const struct aux_block *block, *end;
	uint64_t done; /* every byte before this offset has been dealt with */
	struct piece model; /* what the next piece inherits */
	bool in_hole;
};

static int add_block(struct perf_pieces *all, struct fields *body, const struct perf_section *bytes)
{
	struct perf_auxtrace head;

	fields_copy(body, &head, sizeof(head));
	if (head.offset > MAX_OFFSET)
		return fail(EINVAL, "an AUXTRACE record has an impossible offset");
	*APPEND(all->blocks, all->nr_blocks) = (struct aux_block){
		.ring = head.cpu == -1 ? head.tid : head.cpu,
		.offset = head.offset,
		.size = bytes->size,
		.position = bytes->offset,
		.of_thread = head.cpu == -1,
	};
	return 0;
}

static int add_run(struct perf_pieces *all, struct perf_record *record, uint64_t *started_ns)
{
	struct aux_run run = {
		.started_ns = started_ns ? *started_ns : 0,
		.end_ns = record->time_ns,
		.order = all->nr_runs,
		.cpu = record->cpu,
		.tid = record->tid,
	};

	perf_record_aux(record, &run.aux);
	if (run.aux.offset > MAX_OFFSET || run.aux.size > MAX_RUN)
		return fail(EINVAL, "an AUX record has an impossible offset or size");
	*APPEND(all->runs, all->nr_runs) = run;
	all->starts.emptyings += run.aux.size > 0;
	if (started_ns)
		*started_ns = 0;
	return 0;
}

static void add_start(struct sink_starts *starts, struct perf_record *record)
{
	int32_t tid = (int32_t)(fields_u64(&record->body) >> 32);

	if (!starts->count++)
		starts->first_tid = tid;
	starts->several_threads |= tid != starts->first_tid;
	CPU_SET(record->cpu, &starts->cpus);
}

/* An event for a whole CPU starts only once. */
bool perf_pieces_may_be_discarded(const struct perf_pieces *all)
{
	const struct sink_starts *starts = &all->starts;
	size_t cpus = CPU_COUNT(&starts->cpus);
	bool framed = false;

	for (size_t i = 0; i < all->count; i++)
		framed |= all->pieces[i].bytes.size && !all->pieces[i].unframed;
	return framed && starts->several_threads && cpus > 1 && starts->count > cpus &&
	       starts->count >= starts->emptyings + 2;
}

int perf_pieces_add(struct perf_pieces *all, struct perf_record *record,
		    const struct perf_section *payload)
{
	uint64_t *started_ns;

	if (all->nr_blocks + all->nr_runs >= LIMIT_PERF_RECORDS)
		return fail(E2BIG, "more than %d pieces of trace", LIMIT_PERF_RECORDS);
	all->started_ns = all->started_ns ?: xcalloc(LIMIT_CPUS, sizeof(*all->started_ns));
	started_ns = (uint32_t)record->cpu < LIMIT_CPUS ? &all->started_ns[record->cpu] : NULL;

	if (record->type == PERF_REC_AUXTRACE)
		return add_block(all, &record->body, payload);
	if (record->type == PERF_RECORD_AUX)
		return add_run(all, record, started_ns);
	if (record->type == PERF_RECORD_ITRACE_START && started_ns) {
		*started_ns = *started_ns ?: record->time_ns;
		add_start(&all->starts, record);
	}
	return 0;
}

static int block_order(const void *a, const void *b)
{
	const struct aux_block *x = a, *y = b;
	int order = COMPARE(x->ring, y->ring);

	order = order ?: COMPARE(x->offset, y->offset);
	order = order ?: COMPARE(x->size, y->size);
	return order ?: COMPARE(x->position, y->position);
}

static int run_order(const void *a, const void *b)
{
	const struct aux_run *x = a, *y = b;

	return COMPARE(x->ring, y->ring) ?: COMPARE(x->order, y->order);
}

static int piece_order(const void *a, const void *b)
{
	const struct piece *x = a, *y = b;

	return COMPARE(x->end_ns, y->end_ns) ?: COMPARE(x->order, y->order);
}

static struct piece *add_piece(struct sweep *s, uint64_t position, uint64_t size)
{
	struct piece *piece = APPEND(s->all->pieces, s->all->count);

	*piece = s->model;
	piece->bytes = (struct perf_section){ position, size };
	s->model.order++;
	s->model.gap = NO_GAP;
	s->model.continues = size;
	s->in_hole &= !size;
	return piece;
}

static struct piece *add_gap(struct sweep *s, enum gap_cause cause)
{
	s->model.gap = cause;
	s->model.continues = false;
	return add_piece(s, 0, 0);
}

/* The next bytes that the file holds from ->done to @until, and their offset in the ring. */
static bool next_bytes(struct sweep *s, uint64_t until, uint64_t *offset,
		       struct perf_section *bytes)
{
	for (; s->block < s->end; s->block++) {
		const struct aux_block *b = s->block;
		/* Where two overlap, the first ends with padding, or snapshots repeat bytes. */
		uint64_t end = MIN(b->offset + b->size, b + 1 < s->end ? b[1].offset : UINT64_MAX);

		*offset = MAX(s->done, b->offset);
		if (*offset >= until)
			break;
		if (*offset < end) {
			bytes->offset = b->position + (*offset - b->offset);
			bytes->size = MIN(end, until) - *offset;
			return true;
		}
	}
	return false;
}

/* Drops the zeros with which perf pads a block, and the packets with which the TRBE driver does. */
static bool is_padding(int fd, struct perf_section bytes)
{
	uint8_t some[4096];

	while (bytes.size) {
		ssize_t n = file_read_at(fd, some, MIN(bytes.size, sizeof(some)), bytes.offset);

		for (ssize_t i = 0; i < n; i++) {
			if (some[i] && some[i] != ETE_IGNORE)
				return false;
		}
		if (n <= 0)
			return false;
		bytes.offset += n;
		bytes.size -= n;
	}
	return true;
}

static bool begins_with(int fd, const struct perf_section *bytes, const void *start, size_t len)
{
	uint8_t found[FRAME_SIZE];

	return bytes->size >= len && file_read_at(fd, found, len, bytes->offset) == (ssize_t)len &&
	       !memcmp(found, start, len);
}

/* In snapshot mode, the only sign of a wrap is a barrier that the driver writes at the start. */
static bool begins_with_barrier(int fd, const struct perf_section *bytes)
{
	static const uint32_t barrier[] = { 0x7fffffff, 0x7fffffff, 0x7fffffff, 0x7fffffff };

	return begins_with(fd, bytes, barrier, sizeof(barrier));
}

/* Bytes that no AUX record describes are trace all the same: the record was lost, or never made. */
static void sweep_unannounced(struct sweep *s, uint64_t until)
{
	struct perf_section bytes;
	uint64_t offset;

	for (; next_bytes(s, until, &offset, &bytes); s->done = offset + bytes.size) {
		if (is_padding(s->fd, bytes))
			continue;
		s->model.continues = false;
		if ((s->done && offset > s->done) || begins_with_barrier(s->fd, &bytes))
			s->model.gap = GAP_WRAP;
		add_piece(s, bytes.offset, bytes.size);
	}
}

static void add_hole(struct sweep *s, const struct aux_run *run, uint64_t size)
{
	s->model.continues = false;
	if (!(run->aux.flags & PERF_AUX_FLAG_OVERWRITE)) {
		s->all->absent += size;
		add_gap(s, GAP_RING_FULL)->dropped = size;
	} else if (!s->in_hole) {
		add_gap(s, GAP_WRAP);
		s->in_hole = true;
	}
}

static void sweep_run(struct sweep *s, const struct aux_run *run)
{
	uint64_t end = run->aux.offset + run->aux.size, offset;
	struct perf_section bytes;

	s->model.end_ns = run->end_ns;
	s->model.order = (uint64_t)run->order << 32;
	s->model.cpu = run->cpu;
	s->model.unframed = run->aux.flags & AUX_FLAG_RAW;
	s->model.started_ns = 0;
	sweep_unannounced(s, run->aux.offset);

	s->all->announced += run->aux.size;
	s->model.started_ns = run->started_ns;
	s->model.gap = perf_aux_gap_before(&run->aux);
	s->model.continues = false;
	s->done = MAX(s->done, run->aux.offset);
	for (; next_bytes(s, end, &offset, &bytes); s->done = offset + bytes.size) {
		size_t cut_frame = 0;

		if (offset > s->done) {
			add_hole(s, run, offset - s->done);
			if (!s->model.unframed)
				cut_frame = MIN((run->aux.offset - offset) % FRAME_SIZE,
						bytes.size);
		} else if (!s->model.unframed && !s->model.continues && !s->in_hole &&
			   begins_with_barrier(s->fd, &bytes)) {
			s->model.gap = GAP_WRAP;
		}
		add_piece(s, bytes.offset + cut_frame, bytes.size - cut_frame);
	}
	if (s->done < end)
		add_hole(s, run, end - s->done);
	s->done = MAX(s->done, end);
	if (perf_aux_gap_after(&run->aux) != NO_GAP)
		add_gap(s, perf_aux_gap_after(&run->aux));
}

static void sweep_ring(struct sweep *s, const struct aux_run *run, const struct aux_run *end)
{
	static const uint8_t sync[12] = { [11] = 0x80 };

	/* With no AUX record to say so, only the start shows that there are no frames. */
	if (run == end) {
		const struct perf_section first = { s->block->position, s->block->size };

		s->model.unframed = begins_with(s->fd, &first, sync, sizeof(sync));
		s->model.order = s->all->count;
	}
	for (; run < end; run++)
		sweep_run(s, run);
	s->model.end_ns = s->model.end_ns ? UINT64_MAX : 0;
	s->model.started_ns = 0;
	sweep_unannounced(s, UINT64_MAX);
}

static void assign_rings(struct perf_pieces *all, bool of_threads, bool timed)
{
	bool one_ring = all->nr_blocks &&
			all->blocks[0].ring == all->blocks[all->nr_blocks - 1].ring;

	for (struct aux_run *run = all->runs; run < all->runs + all->nr_runs; run++) {
		run->ring = of_threads ? run->tid : run->cpu;
		if (one_ring && (of_threads || run->ring == -1))
			run->ring = all->blocks[0].ring;
		if (!timed)
			run->started_ns = run->end_ns = 0;
	}
}

int perf_pieces_match(struct perf_pieces *all, int fd, bool timed)
{
	bool of_threads = all->nr_blocks && all->blocks[0].of_thread;
	size_t b = 0, r = 0;

	for (size_t i = 0; i < all->nr_blocks; i++) {
		if (all->blocks[i].of_thread != of_threads)
			return fail(EINVAL, "it mixes per-thread and per-CPU trace");
	}
	/* qsort() must not be given NULL. */
	all->blocks = all->blocks ?: xcalloc(1, sizeof(*all->blocks));
	all->runs = all->runs ?: xcalloc(1, sizeof(*all->runs));
	qsort(all->blocks, all->nr_blocks, sizeof(*all->blocks), block_order);
	assign_rings(all, of_threads, timed);
	qsort(all->runs, all->nr_runs, sizeof(*all->runs), run_order);

	while (b < all->nr_blocks || r < all->nr_runs) {
		int32_t ring = MIN(b < all->nr_blocks ? all->blocks[b].ring : INT32_MAX,
				   r < all->nr_runs ? all->runs[r].ring : INT32_MAX);
		struct sweep sweep = { all, fd, &all->blocks[b] };
		const struct aux_run *first = &all->runs[r];

		while (b < all->nr_blocks && all->blocks[b].ring == ring)
			b++;
		while (r < all->nr_runs && all->runs[r].ring == ring)
			r++;
		sweep.end = &all->blocks[b];
		sweep.model = (struct piece){ .cpu = of_threads ? -1 : ring,
					      .tid = of_threads ? MAX(ring, 0) : 0,
					      .gap = NO_GAP };
		sweep_ring(&sweep, first, &all->runs[r]);
	}
	if (all->count)
		qsort(all->pieces, all->count, sizeof(*all->pieces), piece_order);
	free(TAKE(all->blocks));
	free(TAKE(all->runs));
	return 0;
}

void perf_pieces_clear(struct perf_pieces *all)
{
	free(all->blocks);
	free(all->runs);
	free(all->started_ns);
	free(all->pieces);
}
