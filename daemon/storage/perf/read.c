// SPDX-License-Identifier: MIT
/* Reads a recording of perf's cs_etm event.  Opening it makes an index; the trace stays on disk. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "util/text.h"
#include "perf/cs-etm.h"
#include "storage/lazy.h"
#include "storage/perf/images.h"
#include "storage/perf/pieces.h"
#include "storage/perf/sideband.h"
#include "storage/perf/strobing.h"
#include "storage/readers.h"

/* How far the reading of one sink has got. */
struct progress {
	const struct piece *last; /* with bytes */
	uint64_t start_ns, end_ns; /* of the latest run of the sink */
	bool stopped; /* by a loss, since then */
};

struct reader {
	int fd;
	struct perf_units units;
	struct perf_pieces pieces;
	struct recorded_sideband sideband;
	uint32_t nr_lost; /* times that the kernel found no room for its records */
	uint32_t strobe_divisor;
	char *flaw; /* why reading fails in the end, or NULL */

	/* time = zero + ticks * ns_per_tick; 0 where timestamps count something else */
	uint64_t zero_ns;
	double ns_per_tick;
	uint64_t first_ns; /* no trace is older */

	struct progress *sinks;
	size_t next;
	uint64_t taken, seq; /* @taken bytes of the next piece have been read */
};

/* What is needed only while opening. */
struct scan {
	struct input *input;
	struct reader *reader;
	uint64_t hw_ids[LIMIT_CPUS];
	bool has_hw_ids, has_other_trace;
	uint32_t pmu; /* the type of the cs_etm event */
	struct perf_event_attr *attrs;
	size_t nr_attrs;
};

static void keep_attr(void *context, const struct perf_event_attr *attr)
{
	struct scan *scan = context;

	*APPEND(scan->attrs, scan->nr_attrs) = *attr;
}

/* It is in the upper half of the metadata's third word. */
static uint32_t pmu_of(struct fields metadata)
{
	fields_skip(&metadata, 2 * sizeof(uint64_t));
	return fields_u64(&metadata) >> 32;
}

/* That of the cs_etm event; all zeros if there is none. */
static struct perf_event_attr trace_attr(const struct scan *scan)
{
	for (size_t i = 0; i < scan->nr_attrs; i++) {
		if (scan->attrs[i].type == scan->pmu)
			return scan->attrs[i];
	}
	return (struct perf_event_attr){ 0 };
}

static bool is_local(const struct perf_walk *walk)
{
	struct utsname here;

	return !uname(&here) && !strcmp(here.release, walk->release) &&
	       !strcmp(here.nodename, walk->hostname);
}

static int parse_units(struct scan *scan, struct perf_record *record)
{
	uint32_t pmu = pmu_of(record->body);
	int err = scan->reader->units.count ? fail(EINVAL, "it comes twice") :
					      perf_units_read(&scan->reader->units, &record->body);

	scan->pmu = pmu;
	scan->has_other_trace = err == -ENOMSG;
	return err && err != -ENOMSG ? fail(-err, "its cs_etm metadata: %s", failure()) : 0;
}

static int parse_hw_id(struct scan *scan, struct perf_record *record)
{
	uint64_t word = fields_u64(&record->body);

	if (scan->has_other_trace)
		return 0;
	if (HW_ID_MAJOR(word))
		return fail(ENOTSUP, "a trace ID record has version %u, and csmon knows only 0",
			    HW_ID_MAJOR(word));
	/* An old perf on a new kernel: fall back on the IDs in its metadata. */
	if ((uint32_t)record->cpu >= LIMIT_CPUS)
		return 0;
	if (scan->hw_ids[record->cpu] && scan->hw_ids[record->cpu] != word)
		return fail(EINVAL, "CPU %d has two trace IDs or sinks", record->cpu);
	scan->hw_ids[record->cpu] = word;
	scan->has_hw_ids = true;
	return 0;
}

static void parse_clock(struct reader *reader, struct fields *body)
{
	uint64_t shift = fields_u64(body), multiplier = fields_u64(body);

	reader->zero_ns = fields_u64(body);
	reader->ns_per_tick = shift < 64 ? ldexp((double)multiplier, -(int)shift) : 0;
}

static int parse_record(void *context, struct perf_record *record,
			const struct perf_section *payload)
{
	struct scan *scan = context;
	struct reader *reader = scan->reader;
	int err = 0;

	if (record->type == PERF_RECORD_ITRACE_START && record->time_ns)
		reader->first_ns = MIN(reader->first_ns ?: UINT64_MAX, record->time_ns);
	if (record->type == PERF_REC_AUXTRACE_INFO)
		err = parse_units(scan, record);
	else if (record->type == PERF_REC_HW_ID)
		err = parse_hw_id(scan, record);
	else if (record->type == PERF_REC_TIME_CONV)
		parse_clock(reader, &record->body);
	else if (record->type == PERF_RECORD_LOST)
		reader->nr_lost++;
	else
		err = perf_pieces_add(&reader->pieces, record, payload) ?:
			      recorded_sideband_add(&reader->sideband, record);
	return err ? fail(-err, "%s: %s", scan->input->path, failure()) : 0;
}

/* The first unit stands in where the kernel did not say which CPU ended a piece. */
static struct perf_unit *unit_of(const struct reader *reader, const struct piece *piece)
{
	return perf_units_find(&reader->units, piece->cpu) ?: reader->units.units;
}

/* The kernel names the trace ID and sink of each CPU that ever traces; the others are dropped. */
static void apply_hw_ids(struct scan *scan)
{
	struct perf_units *units = &scan->reader->units;
	size_t kept = 0;

	for (size_t i = 0; i < units->count; i++) {
		struct perf_unit unit = units->units[i];
		uint64_t word = scan->hw_ids[unit.stream.cpu];

		if (word) {
			unit.stream.trace_id = HW_ID_TRACE_ID(word);
			unit.sink = HW_ID_SINK(word);
		}
		if (word || unit.unframed)
			units->units[kept++] = unit;
	}
	units->count = kept ?: units->count;
}

static int build_config(struct scan *scan)
{
	struct reader *reader = scan->reader;
	const struct perf_pieces *all = &reader->pieces;
	bool any_framed = false,
	     has_clock = reader->ns_per_tick > 1e-3 && reader->ns_per_tick < 1e6;
	int err;

	for (const struct piece *piece = all->pieces; piece < all->pieces + all->count; piece++) {
		unit_of(reader, piece)->unframed |= piece->unframed;
		any_framed |= piece->bytes.size && !piece->unframed;
		scan->input->size += piece->bytes.size;
	}
	if (scan->has_hw_ids)
		apply_hw_ids(scan);
	for (size_t i = 0; i < reader->units.count; i++) {
		struct perf_unit *unit = &reader->units.units[i];

		unit->unframed |= !any_framed;
		has_clock &= unit->counter_time && perf_unit_has_timestamps(&unit->stream);
	}
	for (const struct piece *piece = all->pieces; piece < all->pieces + all->count; piece++) {
		if (piece->bytes.size && piece->unframed != unit_of(reader, piece)->unframed)
			return fail(EINVAL, "CPU %d has trace both with and without frames",
				    piece->cpu);
	}
	if (has_clock && reader->first_ns)
		scan->input->config.clock_error_ns = 1 + (uint64_t)reader->ns_per_tick;
	else
		reader->ns_per_tick = 0;
	err = perf_units_configure(&reader->units, &scan->input->config);
	reader->sinks = xcalloc(scan->input->config.nr_sinks, sizeof(*reader->sinks));
	return err;
}

static bool same_bytes(int fd, const struct perf_section *a, const struct perf_section *b)
{
	uint8_t x[4096], y[sizeof(x)];

	for (uint64_t at = 0; at < a->size && a->size == b->size; at += sizeof(x)) {
		ssize_t len = MIN(sizeof(x), a->size - at);

		if (file_read_at(fd, x, len, a->offset + at) != len ||
		    file_read_at(fd, y, len, b->offset + at) != len || memcmp(x, y, len) != 0)
			return false;
	}
	return a->size == b->size;
}

static void drop_repeats(struct input *input, struct reader *reader)
{
	for (size_t i = 0; i < reader->pieces.count; i++) {
		struct piece *piece = &reader->pieces.pieces[i];
		const struct trace_stream *stream = &unit_of(reader, piece)->stream;
		const struct piece **last = &reader->sinks[stream->sink].last;

		if (piece->unframed || piece->tid || !piece->bytes.size)
			continue;
		if (*last && perf_may_repeat(stream, (*last)->cpu, piece->cpu) &&
		    same_bytes(reader->fd, &(*last)->bytes, &piece->bytes)) {
			input->size -= piece->bytes.size;
			piece->bytes.size = 0;
			piece->gap = GAP_SINK_STOP;
		} else {
			*last = piece;
		}
	}
}

static uint64_t ticks_at(const struct reader *reader, uint64_t time_ns)
{
	double ticks = (double)(int64_t)(time_ns - reader->zero_ns) / reader->ns_per_tick;

	return ticks > 0 && ticks < (double)INT64_MAX ? (uint64_t)ticks : 0;
}

/* Moves @at on to @piece, and returns how much time before its end may have been lost. */
static uint64_t advance(const struct reader *reader, const struct piece *piece, struct progress *at)
{
	uint64_t previous_ns = at->end_ns ?: reader->first_ns, lost_ns = 0;

	if (!piece->end_ns || piece->end_ns == UINT64_MAX || !reader->first_ns) {
		at->start_ns = at->end_ns = 0;
		return 0;
	}
	if (piece->end_ns == at->end_ns)
		return 0;
	at->end_ns = piece->end_ns;
	at->start_ns = MIN(previous_ns, at->end_ns);
	if (piece->started_ns > at->start_ns && piece->started_ns < at->end_ns) {
		lost_ns = at->stopped ? piece->started_ns - at->start_ns : 0;
		/* Another CPU may have been feeding a shared sink for longer. */
		if (piece->unframed)
			at->start_ns = piece->started_ns;
	}
	if (piece->gap == GAP_WRAP || piece->dropped)
		lost_ns = at->end_ns - MIN(previous_ns, at->end_ns);
	return lost_ns;
}

static void describe(struct reader *reader, const struct piece *piece, struct chunk *chunk)
{
	struct progress *at = &reader->sinks[chunk->sink];

	if (!reader->taken) {
		/*
		 * A TRBE's runs join up, unless the thread changes and the trace does not show it.
		 */
		bool joins = piece->unframed && at->last && at->last->tid == piece->tid;

		chunk->restart = piece->gap != NO_GAP || !(piece->continues || joins);
		chunk->dropped = piece->dropped;
		chunk->lost_ns = advance(reader, piece, at);
		if (piece->gap != NO_GAP)
			chunk->gaps[piece->gap]++;
		at->stopped = !piece->bytes.size;
		at->last = piece;
	}
	if (!reader->seq)
		chunk->gaps[GAP_SIDEBAND] = reader->nr_lost;
	chunk->seq = reader->seq++;
	chunk->tid = piece->tid;
	if (reader->strobe_divisor > 1)
		chunk->strobes[chunk->nr_strobes++] = (struct strobe){ STROBE_EVERY_THREAD,
								       reader->strobe_divisor };
	chunk->start_ns = at->start_ns;
	chunk->end_ns = at->end_ns;
	if (reader->ns_per_tick && at->end_ns) {
		chunk->start_ticks = ticks_at(reader, at->start_ns);
		chunk->end_ticks = ticks_at(reader, at->end_ns);
	}
}

static int open_trace(struct input *input, uint64_t file)
{
	int fd = fcntl(((const struct reader *)input->reader)->fd, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? fail_errno("cannot read %s: %m", input->path) : fd;
}

static int read_bytes(struct input *input, uint64_t offset, struct chunk *chunk)
{
	const struct reader *reader = input->reader;
	ssize_t len = file_read_at(reader->fd, chunk->data, chunk->len, offset);

	if (len < 0)
		return fail_errno("cannot read %s: %m", input->path);
	if ((size_t)len < chunk->len)
		return fail(EBADMSG, "%s was cut short while it was being read", input->path);
	return 0;
}

static int read_chunk(struct input *input, struct chunk **chunk)
{
	struct reader *reader = input->reader;
	CLEANUP(chunk_put) struct chunk *made = NULL;
	struct stored_bytes bytes = { open_trace };
	const struct piece *piece;
	int err;

	if (reader->next == reader->pieces.count)
		return reader->flaw ? fail(EBADMSG, "%s", reader->flaw) : 0;
	piece = &reader->pieces.pieces[reader->next];
	bytes.offset = piece->bytes.offset + reader->taken;
	bytes.len = MIN(piece->bytes.size - reader->taken, INPUT_CHUNK_SIZE);
	made = input->lazy ? lazy_chunk_new(input, &bytes) : chunk_new(bytes.len);
	err = input->lazy ? 0 : read_bytes(input, bytes.offset, made);
	if (err)
		return err;

	made->sink = unit_of(reader, piece)->stream.sink;
	describe(reader, piece, made);
	reader->taken += bytes.len;
	if (reader->taken == piece->bytes.size) {
		reader->next++;
		reader->taken = 0;
	}
	*chunk = TAKE(made);
	return 1;
}

static int read_sideband(struct input *input, struct record *record)
{
	return recorded_sideband_read(&((struct reader *)input->reader)->sideband, record);
}

static int find_execs(struct input *input)
{
	struct recorded_sideband *sideband = &((struct reader *)input->reader)->sideband;
	CLEANUP(free) struct program *programs = NULL;
	size_t count;

	if (!sideband->programs)
		return 0;
	programs = programs_list(sideband->programs, &count);
	programs_free(TAKE(sideband->programs));
	return programs ? execs_find(input, programs, count) : 0;
}

static int rewind_reader(struct input *input)
{
	struct reader *reader = input->reader;

	memset(reader->sinks, 0, input->config.nr_sinks * sizeof(*reader->sinks));
	reader->sideband.next = 0;
	reader->next = 0;
	reader->taken = 0;
	reader->seq = 0;
	return 0;
}

static void close_reader(void *context)
{
	struct reader *reader = context;

	cleanup_close(&reader->fd);
	recorded_sideband_clear(&reader->sideband);
	perf_pieces_clear(&reader->pieces);
	free(reader->units.units);
	free(reader->sinks);
	free(reader->flaw);
	free(reader);
}

/* Whatever trace a flawed file does hold is decoded first. */
static int check_whole(struct scan *scan, bool cut)
{
	struct reader *reader = scan->reader;
	const struct perf_pieces *all = &reader->pieces;
	const char *path = scan->input->path;

	if (cut)
		reader->flaw = xasprintf("%s is cut short: copy it again, and let perf record "
					 "finish before you do",
					 path);
	else if (all->absent)
		reader->flaw = xasprintf("%s lacks AUX data: of the %s of trace that it announces, "
					 "%s are absent; use the file as perf record wrote it",
					 path, text_bytes(all->announced).s,
					 text_bytes(all->absent).s);
	scan->input->quality.incomplete |= !!reader->flaw;
	if (!reader->units.count && !cut)
		return fail(ENODATA, "%s has no CoreSight trace%s; record with -e cs_etm//u", path,
			    scan->has_other_trace ? ", but trace of another kind" : "");
	for (size_t i = 0; reader->units.count && i < all->count; i++) {
		if (all->pieces[i].bytes.size)
			return 0;
	}
	if (reader->flaw)
		return fail(EBADMSG, "%s", reader->flaw);
	return fail(ENODATA,
		    "%s has no AUX data: perf set up CoreSight, but saved no trace; in snapshot "
		    "mode, use -Se or send perf SIGUSR2",
		    path);
}

static void doubt_sinks(struct input *input)
{
	quality_incomplete(&input->quality,
			   "threads on several CPUs shared a sink, where Linux can discard "
			   "trace with no record; pin them to one CPU, or use csmonctl record");
	for (size_t i = 0; i < input->config.nr_sinks; i++)
		input->config.sinks[i].may_discard = true;
}

static int scan_file(struct scan *scan, const char *kcore)
{
	struct input *input = scan->input;
	struct reader *reader = scan->reader;
	struct perf_walk walk = { reader->fd, input->path, parse_record, scan, keep_attr };
	int err = perf_file_walk(&walk);
	const struct perf_event_attr attr = trace_attr(scan);
	const struct recording recording = { walk.timed, kcore, !attr.exclude_kernel,
					     is_local(&walk) };

	if (err)
		return err;
	if (!walk.timed)
		reader->first_ns = 0;
	err = perf_pieces_match(&reader->pieces, reader->fd, walk.timed);
	if (!err) {
		err = check_whole(scan, walk.cut);
		if (err)
			return err;
	}
	err = err ?: build_config(scan);
	if (!err && kcore)
		err = perf_image_map_kcore(input, kcore);
	err = err ?: recorded_sideband_apply(&reader->sideband, input, &recording);
	if (err)
		return fail(-err, "%s: %s", input->path, failure());

	if (reader->nr_lost)
		quality_warn(&input->quality,
			     "perf lost records of mappings, threads or trace; record with a "
			     "larger -m");
	if (perf_pieces_may_be_discarded(&reader->pieces))
		doubt_sinks(input);
	reader->strobe_divisor = perf_strobe_divisor(&attr, &input->quality);
	drop_repeats(input, reader);
	return rewind_reader(input);
}

int perf_data_open(struct input *input, const char *dir)
{
	static const struct input_ops ops = {
		.read = read_chunk,
		.read_sideband = read_sideband,
		.find_execs = find_execs,
		.rewind = rewind_reader,
		.close = close_reader,
	};
	CLEANUP(free) struct scan *scan = xcalloc(1, sizeof(*scan));
	CLEANUP(free) char *kcore = dir ? xasprintf("%s/kcore_dir", dir) : NULL;
	struct reader *reader = xcalloc(1, sizeof(*reader));
	int err;

	input->ops = &ops;
	input->reader = reader;
	reader->fd = dir ? file_open_inside(dir, "data") :
			   file_open_regular(AT_FDCWD, input->path, 0);
	if (reader->fd < 0)
		return reader->fd;
	scan->input = input;
	scan->reader = reader;
	err = scan_file(scan, kcore);
	free(scan->attrs);
	return err;
}
