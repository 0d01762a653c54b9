// SPDX-License-Identifier: MIT
/*
 * perf starts decoding afresh at each AUX record, and wants each within one AUXTRACE record.  So a
 * first pass writes an AUX record for each unbroken run, and a second writes each sink's bytes in
 * one piece.
 */
#include "storage/perf/write.h"

#include <string.h>
#include <sys/mman.h>

#include "util/limits.h"
#include "util/log.h"
#include "process/process.h"
#include "perf/cs-etm.h"
#include "storage/perf/file.h"

#define PMU_TYPE 10 /* any number that the kernel has not fixed */
#define EVENT_ID 1
#define ATTR_SIZE 128 /* older perf refuses more */
#define MIN_MODEL_REGIONS 16
#define STAND_IN_PID 1 /* owns the memory of an input that knows no process */
#define MAX_NAME 4096

/* A sink of the input, as the AUX ring of its first CPU. */
struct ring {
	int cpu; /* -1 if it is left out */
	bool unframed;
	int32_t tid; /* whom perf takes to be running until the trace says otherwise */
	uint64_t run_start, size, end_ns;
	uint64_t position, reserved; /* its bytes in the file */
};

struct writer {
	struct input *input;
	FILE *out;
	struct perf_units units;
	struct ring *rings;
	struct image **images;
	size_t nr_images;
	int32_t sole_pid;

	/* A process that mapped nothing itself.  Its siblings are written as forks of it. */
	struct region *model;
	size_t nr_model;
	int32_t model_pid;
};

/* How each kernel record ends. */
struct identity {
	int32_t pid, tid;
	uint64_t time_ns, cpu, id;
};

static void put(struct writer *w, const void *bytes, size_t len)
{
	if (len)
		fwrite(bytes, 1, len, w->out);
}

static void put_zeros(struct writer *w, size_t len)
{
	while (len--)
		fputc(0, w->out);
}

static uint64_t here(struct writer *w)
{
	return ftello(w->out);
}

/* @text and @who may be NULL. */
static void put_record(struct writer *w, uint32_t type, uint16_t misc, const void *body, size_t len,
		       const char *text, struct identity *who)
{
	size_t text_len = text ? strnlen(text, MAX_NAME - 1) : 0;
	size_t room = roundup(len + text_len + !!text, sizeof(uint64_t));
	struct perf_event_header header = { type, misc,
					    sizeof(header) + room + (who ? sizeof(*who) : 0) };

	put(w, &header, sizeof(header));
	put(w, body, len);
	put(w, text, text_len);
	put_zeros(w, room - len - text_len);
	if (who) {
		who->id = EVENT_ID;
		put(w, who, sizeof(*who));
	}
}

/* perf takes the thread ID from wherever the registers say that something is traced. */
static void set_tid_field(struct trace_stream *stream)
{
	if (stream->tid_field != TID_VMID)
		stream->regs[TRCCONFIGR] &= ~CONFIGR_VMID;
	if (stream->tid_field == TID_NONE)
		stream->regs[TRCCONFIGR] &= ~CONFIGR_CONTEXTID;
}

/* perf knows one unit for each CPU, and wants a trace ID even where there are no frames. */
static void add_unit(struct writer *w, const struct trace_stream *stream, int *spare_cpu)
{
	const struct trace_sink *sink = &w->input->config.sinks[stream->sink];
	struct ring *ring = &w->rings[stream->sink];
	struct perf_unit made = { *stream, stream->sink + 1 };

	if (stream->protocol > PROTOCOL_PTM || framing_is_port(sink->framing)) {
		quality_warn(&w->input->quality,
			     "perf cannot decode the %s trace in %s, so it is left out",
			     protocol_names[stream->protocol], sink->name);
		return;
	}
	if (stream->cpu < 0 || perf_units_find(&w->units, stream->cpu)) {
		made.stream.cpu = (*spare_cpu)++;
		quality_warn(&w->input->quality, "perf will show stream %#x of %s as CPU %d",
			     stream->trace_id, sink->name, made.stream.cpu);
	}
	ring->unframed = sink->framing == FRAMING_NONE;
	ring->cpu = ring->cpu < 0 ? made.stream.cpu : ring->cpu;
	if (ring->unframed)
		made.stream.trace_id = 1 + w->units.count % 0x6f;
	set_tid_field(&made.stream);
	*APPEND(w->units.units, w->units.count) = made;
}

static int put_units(struct writer *w)
{
	const struct trace_config *config = &w->input->config;
	CLEANUP(free) uint64_t *words = NULL;
	int spare_cpu = 0;
	size_t count;

	for (size_t i = 0; i < config->nr_sinks; i++)
		w->rings[i].cpu = -1;
	for (size_t i = 0; i < config->nr_streams; i++)
		spare_cpu = MAX(spare_cpu, config->streams[i].cpu + 1);
	for (size_t i = 0; i < config->nr_streams; i++)
		add_unit(w, &config->streams[i], &spare_cpu);
	if (!w->units.count)
		return fail(ENOTSUP, "%s has no trace that perf can decode", w->input->path);
	words = perf_units_write(&w->units, PMU_TYPE, &count);
	if (count >= PERF_REC_MAX_SIZE / sizeof(*words) - 1)
		return fail(E2BIG, "%s has more trace units than perf.data can hold",
			    w->input->path);
	put_record(w, PERF_REC_AUXTRACE_INFO, 0, words, count * sizeof(*words), NULL, NULL);

	for (size_t i = 0; i < w->units.count; i++) {
		const struct perf_unit *unit = &w->units.units[i];
		uint64_t word = HW_ID(unit->sink, unit->stream.trace_id);

		put_record(w, PERF_REC_HW_ID, 0, &word, sizeof(word), NULL,
			   &(struct identity){ .cpu = unit->stream.cpu });
	}
	return 0;
}

static void put_region(struct writer *w, int32_t pid, const struct region *region)
{
	const struct mapping *m = &region->mapping;
	struct {
		int32_t pid, tid;
		uint64_t start, size, offset, inode[3];
		uint32_t protection, flags;
	} body = { pid,
		   pid,
		   m->start,
		   m->end - m->start,
		   m->offset,
		   { 0 },
		   PROT_READ | PROT_EXEC,
		   MAP_PRIVATE };
	size_t i = 0;

	put_record(w, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &body, sizeof(body),
		   image_name(m->image), &(struct identity){ pid, pid, region->life.from_ns });
	while (i < w->nr_images && w->images[i] != m->image)
		i++;
	if (i == w->nr_images)
		*APPEND(w->images, w->nr_images) = m->image;
}

static bool replaces(const struct region *regions, size_t index)
{
	const struct mapping *new = &regions[index].mapping;

	for (const struct region *old = regions; old < regions + index; old++) {
		if (old->life.until_ns != TIME_NEVER &&
		    old->mapping.image != new->image &&MAX(old->mapping.start, new->start) <
						  MIN(old->mapping.end, new->end))
			return true;
	}
	return false;
}

/* Returns how many of the @regions that has given the process. */
static size_t put_fork(struct writer *w, const struct process *process,
		       const struct region *regions, size_t count)
{
	const int32_t pid = process->pid;
	const struct {
		int32_t pid, parent_pid, tid, parent_tid;
		uint64_t time_ns;
	} body = { pid, w->model_pid, pid, w->model_pid, process->born_ns };

	if (pid == w->model_pid)
		w->nr_model = 0;
	if (!w->nr_model || count < w->nr_model || process->born_ns < w->model->life.from_ns)
		return 0;
	for (size_t i = 0; i < w->nr_model; i++) {
		const struct mapping *a = &regions[i].mapping, *b = &w->model[i].mapping;

		if (!same_code(a, b) || a->start != b->start || a->end != b->end)
			return 0;
	}
	put_record(w, PERF_RECORD_FORK, 0, &body, sizeof(body), NULL,
		   &(struct identity){ pid, pid, process->born_ns });
	return w->nr_model;
}

/* No exits: perf decodes after the last record, and would have forgotten the threads by then. */
static void put_process(struct writer *w, int32_t pid, const struct process *process)
{
	size_t count;
	CLEANUP(free) struct region *regions = process_regions(process, &count);
	size_t forked = put_fork(w, process, regions, count);

	for (const struct thread *t = process->threads; t; t = t->next) {
		const int32_t body[] = { pid, t->tid };
		char comm[16];

		snprintf(comm, sizeof(comm), "%.15s", t->comm);
		put_record(w, PERF_RECORD_COMM, PERF_RECORD_MISC_USER, body, sizeof(body), comm,
			   &(struct identity){ pid, t->tid, t->life.from_ns });
	}
	for (size_t i = forked; i < count; i++) {
		put_region(w, pid, &regions[i]);
		if (replaces(regions, i))
			quality_warn(
				&w->input->quality,
				"process %d had different code at one address; perf will decode "
				"all of it as the last",
				pid);
	}
	if (forked < count && count >= MIN_MODEL_REGIONS && !process->maps->count) {
		free(w->model);
		w->model = TAKE(regions);
		w->nr_model = count;
		w->model_pid = pid;
	}
}

static void put_spaces(struct writer *w)
{
	const struct addr_spaces *spaces = w->input->spaces;

	if (spaces->kernel.maps->count)
		quality_warn(&w->input->quality,
			     "the kernel's code is left out: perf needs its own --kcore "
			     "recording to decode kernel trace");
	if (spaces->fixed.maps->count) {
		quality_warn(
			&w->input->quality,
			"perf has no notion of memory dumps: it lists the packets, but may follow no code");
		w->sole_pid = STAND_IN_PID;
		put_process(w, STAND_IN_PID, &spaces->fixed);
	} else if (spaces->processes && !spaces->processes->next) {
		w->sole_pid = spaces->processes->pid;
	}
	for (const struct process *p = spaces->processes; p; p = p->next)
		put_process(w, p->pid, p);
	free(TAKE(w->model));
}

static void put_aux(struct writer *w, const struct ring *ring, uint64_t size, uint64_t flags)
{
	const struct perf_aux aux = { ring->run_start, size,
				      flags | (ring->unframed ? AUX_FLAG_RAW : 0) };

	put_record(w, PERF_RECORD_AUX, 0, &aux, sizeof(aux), NULL,
		   &(struct identity){ ring->tid, ring->tid, ring->end_ns, ring->cpu });
}

static void add_bytes(struct writer *w, struct ring *ring, const void *bytes, size_t len)
{
	if (ring->size < ring->reserved &&
	    !fseeko(w->out, (off_t)(ring->position + ring->size), SEEK_SET))
		put(w, bytes, MIN(len, ring->reserved - ring->size));
	ring->size += len;
}

/*
 * perf gives up on a run that ends with part of a frame.  It may also not wait for its decoder to
 * finish the last frame, so append a frame of the null ID.
 */
static void end_run(struct writer *w, struct ring *ring, bool announce)
{
	static const uint8_t null_frame[FRAME_SIZE] = { 1 };

	if (!ring->unframed) {
		ring->size -= ring->size % FRAME_SIZE;
		if (ring->size > ring->run_start)
			add_bytes(w, ring, null_frame, FRAME_SIZE);
	}
	if (ring->size > ring->run_start && announce)
		put_aux(w, ring, ring->size - ring->run_start, 0);
	ring->run_start = ring->size;
}

static void announce_chunk(struct writer *w, struct ring *ring, const struct chunk *chunk)
{
	const uint64_t lost[] = { EVENT_ID, chunk->gaps[GAP_SIDEBAND] };
	bool broken = chunk->dropped;

	for (int cause = 0; cause < GAP_CAUSES; cause++)
		broken |= cause != GAP_SIDEBAND && chunk->gaps[cause];
	if (broken)
		put_aux(w, ring, 0, PERF_AUX_FLAG_TRUNCATED);
	if (chunk->gaps[GAP_SIDEBAND])
		put_record(w, PERF_RECORD_LOST, 0, lost, sizeof(lost), NULL,
			   &(struct identity){ .time_ns = ring->end_ns, .cpu = ring->cpu });
	if (chunk->tid && ring->tid && chunk->tid != ring->tid)
		quality_warn(&w->input->quality,
			     "the trace names no threads, so perf will credit all of CPU %d "
			     "to thread %d",
			     ring->cpu, ring->tid);
	if (chunk->nr_strobes)
		quality_incomplete(&w->input->quality,
				   "perf.data cannot say which threads were strobed, so their "
				   "counts will be too low; read the snapshot for estimates");
	ring->tid = ring->tid ?: chunk->tid;
	ring->end_ns = chunk->end_ns;
}

/* Goes through the input: the first time to write AUX records, the second to copy the bytes. */
static int pass(struct writer *w, bool copy)
{
	struct chunk *chunk;
	int err = input_rewind(w->input);

	while (!err && (err = input_read_chunk(w->input, &chunk)) > 0) {
		struct ring *ring = &w->rings[chunk->sink];

		if (ring->cpu >= 0) {
			if (chunk->restart)
				end_run(w, ring, !copy);
			if (!copy)
				announce_chunk(w, ring, chunk);
			add_bytes(w, ring, chunk_bytes(chunk, 0, chunk->len), chunk->len);
		}
		chunk_put(chunk);
		err = ferror(w->out) ? fail_errno("cannot write the export: %m") : 0;
	}
	for (size_t i = 0; !err && i < w->input->config.nr_sinks; i++)
		end_run(w, &w->rings[i], !copy);
	return err;
}

/* Writes each ring's AUXTRACE record, and leaves room for its bytes. */
static void reserve_rings(struct writer *w)
{
	for (size_t i = 0; i < w->input->config.nr_sinks; i++) {
		struct ring *ring = &w->rings[i];
		const struct perf_auxtrace head = {
			.size = roundup(ring->size, sizeof(uint64_t)),
			.index = ring->cpu,
			.tid = ring->tid ?: (w->sole_pid ?: -1),
			.cpu = ring->cpu,
		};

		if (!ring->size)
			continue;
		put_record(w, PERF_REC_AUXTRACE, 0, &head, sizeof(head), NULL, NULL);
		ring->position = here(w);
		ring->reserved = ring->size;
		ring->size = ring->run_start = 0;
		fseeko(w->out, (off_t)(ring->position + head.size), SEEK_SET);
	}
}

static void put_build_ids(struct writer *w)
{
	for (size_t i = 0; i < w->nr_images; i++) {
		const char *id = image_build_id(w->images[i]);
		struct {
			int32_t machine;
			uint8_t id[BUILD_ID_BYTES], size, unused[3];
		} body = { -1, .size = MIN(strlen(id) / 2, BUILD_ID_BYTES) };

		for (size_t n = 0; n < body.size; n++)
			body.id[n] = strtoul((char[]){ id[2 * n], id[2 * n + 1], 0 }, NULL, 16);
		if (body.size)
			put_record(w, PERF_REC_BUILD_ID, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
				   &body, sizeof(body), image_name(w->images[i]), NULL);
	}
}

static void put_arch(struct writer *w)
{
	struct {
		uint32_t size;
		char name[12];
	} arch = { sizeof(arch.name), "aarch64" };

	if (w->units.units[0].stream.core != CORE_V8A)
		snprintf(arch.name, sizeof(arch.name), "armv7l");
	put(w, &arch, sizeof(arch));
}

static void put_index(struct writer *w)
{
	const uint64_t size = sizeof(struct perf_event_header) + sizeof(struct perf_auxtrace);
	const struct ring *end = w->rings + w->input->config.nr_sinks;
	uint64_t count = 0;

	for (const struct ring *ring = w->rings; ring < end; ring++)
		count += !!ring->reserved;
	put(w, &count, sizeof(count));
	for (const struct ring *ring = w->rings; ring < end; ring++) {
		if (ring->reserved)
			put(w, &(struct perf_section){ ring->position - size, size },
			    sizeof(struct perf_section));
	}
}

static void put_features(struct writer *w, struct perf_file_header *header)
{
	static const struct {
		unsigned int bit;
		void (*put)(struct writer *w);
	} features[] = {
		{ FEATURE_BUILD_ID, put_build_ids },
		{ FEATURE_ARCH, put_arch },
		{ FEATURE_AUXTRACE, put_index },
	};
	struct perf_section sections[ARRAY_SIZE(features)];
	uint64_t table = here(w);

	put_zeros(w, sizeof(sections));
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		header->features[0] |= 1ULL << features[i].bit;
		sections[i].offset = here(w);
		features[i].put(w);
		sections[i].size = here(w) - sections[i].offset;
	}
	fseeko(w->out, (off_t)table, SEEK_SET);
	put(w, sections, sizeof(sections));
}

/*
 * The event claims no timestamps, whatever the trace holds.  If it did, perf would merge the CPUs
 * by time, and lose whatever has no timestamp after it.
 */
static void put_event(struct writer *w, struct perf_file_header *header)
{
	const struct perf_event_attr attr = {
		.type = PMU_TYPE,
		.size = ATTR_SIZE,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
		.sample_id_all = 1,
	};
	const uint64_t id = EVENT_ID;
	const struct perf_section ids = { here(w), sizeof(id) };

	put(w, &id, sizeof(id));
	header->attr_size = ATTR_SIZE + sizeof(ids);
	header->attrs = (struct perf_section){ here(w), header->attr_size };
	put(w, &attr, PERF_ATTR_SIZE_VER0);
	put_zeros(w, ATTR_SIZE - PERF_ATTR_SIZE_VER0);
	put(w, &ids, sizeof(ids));
}

static int put_file(struct writer *w)
{
	struct perf_file_header header = { .size = sizeof(header) };
	int err;

	put_zeros(w, sizeof(header));
	put_event(w, &header);
	header.data.offset = here(w);
	err = put_units(w);
	if (err)
		return err;
	put_spaces(w);
	err = pass(w, false);
	if (err)
		return err;
	if (w->input->quality.incomplete || w->input->quality.whole_pid)
		put_aux(w, &w->rings[w->units.units[0].stream.sink], 0, PERF_AUX_FLAG_TRUNCATED);
	reserve_rings(w);
	put_record(w, PERF_REC_FINISHED_ROUND, 0, NULL, 0, NULL, NULL);
	header.data.size = here(w) - header.data.offset;
	put_features(w, &header);
	err = pass(w, true);
	if (err)
		return err;

	memcpy(header.magic, PERF_FILE_MAGIC, sizeof(header.magic));
	if (!fseeko(w->out, 0, SEEK_SET))
		put(w, &header, sizeof(header));
	if (fseeko(w->out, 0, SEEK_END) || ferror(w->out))
		return fail_errno("cannot write the export: %m");
	return 0;
}

int perf_data_export(struct input *input, FILE *out)
{
	struct writer w = { input, out };
	int err;

	if (ftello(out) < 0)
		return fail_errno("perf.data must be written to a file, and not a pipe: %m");
	w.rings = xcalloc(input->config.nr_sinks, sizeof(*w.rings));
	err = put_file(&w);
	free(w.rings);
	free(w.images);
	free(w.units.units);
	return err;
}
