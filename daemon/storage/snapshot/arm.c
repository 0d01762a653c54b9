// SPDX-License-Identifier: MIT
/*
 * The .ini files that make a csmon snapshot an Arm trace snapshot too.  That format has no notion
 * of a process, so every core is given the memory of one.
 */
#include "storage/snapshot/internal.h"

#include <inttypes.h>

#include "util/file.h"
#include "util/log.h"
#include "storage/arm/devices.h"

/* Of a process with more mappings, only those that ran are given. */
#define MAX_MAPPINGS 4096
/* More could pass LIMIT_INI_FILE. */
#define MAX_DUMPS 20000

struct view {
	struct snapshot_writer *writer;
	json_t *checksums;
	struct region *regions;
	size_t nr_regions;
	int err;

	/* The file being written. */
	FILE *text;
	char *bytes, section[32];
	size_t len;
	uint32_t crc;
};

static void PRINTF(2, 3) heading(struct view *view, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(view->section, sizeof(view->section), format, args);
	va_end(args);
	if (view->text)
		fputc('\n', view->text);
	else
		view->text = open_memstream(&view->bytes, &view->len);
	fprintf(view->text, "[%s]\n", view->section);
}

/* @format gives "key=value". */
static void PRINTF(2, 3) entry(struct view *view, const char *format, ...)
{
	char line[8192], *value = line;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fprintf(view->text, "%s\n", line);
	strsep(&value, "=");
	view->crc = ini_checksum(view->crc, view->section, line, value);
}

/* Frees @name. */
static void save(struct view *view, char *name)
{
	struct dir_writer *out = view->writer->out;

	fclose(TAKE(view->text));
	view->err = view->err ?: out->append(out, name, view->bytes, view->len);
	json_set_count(view->checksums, name, view->crc);
	view->crc = 0;
	free(TAKE(view->bytes));
	free(name);
}

/* That of the trigger's thread, or else the one with the most code in the trace. */
static const struct process *choose_process(const struct snapshot_writer *writer, int32_t tid)
{
	const struct process *best = &writer->spaces->fixed;
	size_t most = 0;

	for (const struct process *p = writer->spaces->processes; p; p = p->next) {
		size_t score = 0;

		for (const struct thread *t = p->threads; t; t = t->next) {
			if (tid && t->tid == tid && (p->used || !writer->reference_scan))
				return p;
		}
		/* What it inherited would only tie it with its parent. */
		for (size_t i = 0; i < p->maps->count; i++)
			score += p->maps->entries[i].region.used || !writer->reference_scan;
		if (!score && p->maps->base.table && process_is_stored(writer, p))
			score = 1;
		if (score > most) {
			most = score;
			best = p;
		}
	}
	return best;
}

static void list_regions(struct view *view, const struct process *process)
{
	size_t count;

	view->regions = process_regions(process, &count);
	for (size_t i = 0; i < count && view->nr_regions < MAX_MAPPINGS; i++) {
		if (count <= MAX_MAPPINGS || view->regions[i].used || !view->writer->reference_scan)
			view->regions[view->nr_regions++] = view->regions[i];
	}
}

static const char *region_file(struct view *view, const struct region *region)
{
	const struct stored_image *stored = stored_image(view->writer, region->mapping.image);

	return region->mapping.offset < image_size(stored->image) ? stored->file : NULL;
}

/* As where a page is the file's again, around a patch. */
static bool repeats(const struct region *later, const struct region *earlier)
{
	return same_code(&later->mapping, &earlier->mapping) && later->memory == earlier->memory &&
	       later->mapping.start >= earlier->mapping.start &&
	       later->mapping.end <= earlier->mapping.end &&
	       later->life.from_ns < earlier->life.until_ns;
}

/* Arm's tools refuse dumps that overlap, so the latest mapping of an address is given. */
static bool is_hidden(struct view *view, const struct region *region)
{
	const struct region *end = view->regions + view->nr_regions;

	for (const struct region *earlier = view->regions; earlier < region; earlier++) {
		if (repeats(region, earlier))
			return true;
	}
	for (const struct region *later = region + 1; later < end; later++) {
		if (later->mapping.start < region->mapping.end && later->memory == region->memory &&
		    later->mapping.end > region->mapping.start && region_file(view, later) &&
		    !repeats(later, region))
			return true;
	}
	return false;
}

/* One for each part of the file that the mapping shows. */
static void write_dumps(struct view *view, const struct mapping *m, size_t *count)
{
	const struct stored_image *stored = stored_image(view->writer, m->image);
	uint64_t mapped_end = m->offset + MIN(m->end - m->start, image_size(m->image) - m->offset);

	for (size_t i = 0; i < stored->layout.count && *count < MAX_DUMPS; i++) {
		const struct part *part = &stored->layout.parts[i];
		uint64_t start = MAX(part->start, m->offset), end = MIN(part->end, mapped_end);

		if (start >= end)
			continue;
		heading(view, "dump%zu", (*count)++);
		entry(view, "file=%s", stored->file);
		entry(view, "address=0x%" PRIx64, m->start + (start - m->offset));
		entry(view, "offset=0x%" PRIx64, part->position + (start - part->start));
		entry(view, "length=0x%" PRIx64, end - start);
	}
}

static void write_core(struct view *view, size_t index)
{
	const struct trace_stream *stream = &view->writer->config.streams[index];
	size_t dumps = 0;

	heading(view, "device");
	entry(view, "name=cpu_%zu", index);
	entry(view, "class=core");
	entry(view, "type=%s",
	      stream->protocol == PROTOCOL_ETE ? "ARM-AA64" : core_names[stream->core]);
	heading(view, "regs");
	entry(view, "PC=0");
	for (size_t i = 0; i < view->nr_regions; i++) {
		const struct region *region = &view->regions[i];
		const struct mapping *m = &region->mapping;

		if (!region_file(view, region) || region->memory != stream->memory ||
		    is_hidden(view, region))
			continue;
		write_dumps(view, m, &dumps);
	}
	save(view, xasprintf("cpu_%zu.ini", index));
}

/* A source feeds one buffer, so each run has sources of its own. */
static void write_source(struct view *view, size_t run, size_t index)
{
	const struct trace_stream *stream = &view->writer->config.streams[index];
	const char *prefix = stream->protocol <= PROTOCOL_ETE ? "TRC" :
			     stream->protocol <= PROTOCOL_PTM ? "ETM" :
								protocol_names[stream->protocol];

	heading(view, "device");
	entry(view, "name=source_%zu_%zu", run, index);
	entry(view, "class=trace_source");
	entry(view, "type=%s", arm_source_types[stream->protocol]);
	heading(view, "regs");
	if (stream->protocol <= PROTOCOL_PTM)
		entry(view, "%sTRACEIDR=0x%x", prefix, stream->trace_id);
	for (size_t r = 0; r < UNIT_REGISTERS; r++) {
		if (!strncmp(unit_register_names[r], prefix, strlen(prefix)))
			entry(view, "%s=0x%08" PRIx32, unit_register_names[r], stream->regs[r]);
	}
	save(view, xasprintf("source_%zu_%zu.ini", run, index));
}

static void list_source(struct view *view, size_t run, size_t index)
{
	entry(view, "source_%zu_%zu=source_%zu_%zu.ini", run, index, run, index);
}

static void link_buffer(struct view *view, size_t run, size_t index)
{
	entry(view, "source_%zu_%zu=run_%zu", run, index, run);
}

static void link_core(struct view *view, size_t run, size_t index)
{
	if (view->writer->config.streams[index].protocol <= PROTOCOL_PTM)
		entry(view, "cpu_%zu=source_%zu_%zu", index, run, index);
}

/* So many files would slow every snapshot down; the latest runs are those that matter. */
#define MAX_RUNS 256

static size_t first_run(const struct view *view)
{
	return view->writer->nr_runs - MIN(view->writer->nr_runs, MAX_RUNS);
}

static void each_source(struct view *view, void (*visit)(struct view *, size_t run, size_t index))
{
	const struct snapshot_writer *writer = view->writer;

	for (size_t run = first_run(view); run < writer->nr_runs; run++) {
		for (size_t i = 0; i < writer->config.nr_streams; i++) {
			if (writer->config.streams[i].sink == writer->runs[run])
				visit(view, run, i);
		}
	}
}

static void write_trace(struct view *view)
{
	const struct snapshot_writer *writer = view->writer;
	char list[MAX_RUNS * 24] = "", *end = list;

	for (size_t run = first_run(view); run < writer->nr_runs; run++)
		end += sprintf(end, "%sbuffer%zu", end > list ? "," : "", run);
	heading(view, "trace_buffers");
	entry(view, "buffers=%s", list);
	for (size_t run = first_run(view); run < writer->nr_runs; run++) {
		CLEANUP(free) char *file = run_file_name(run);

		heading(view, "buffer%zu", run);
		entry(view, "name=run_%zu", run);
		entry(view, "file=%s", file);
		entry(view, "format=%s",
		      framing_names[writer->config.sinks[writer->runs[run]].framing]);
	}
	heading(view, "source_buffers");
	each_source(view, link_buffer);
	heading(view, "core_trace_sources");
	each_source(view, link_core);
	save(view, xstrdup("trace.ini"));
}

int arm_view_write(struct snapshot_writer *writer, const struct trigger *trigger, json_t *manifest)
{
	struct view view = { writer, json_object() };

	list_regions(&view, choose_process(writer, trigger->tid));
	json_object_set_new(manifest, "arm_files", view.checksums);
	for (size_t i = 0; i < writer->config.nr_streams; i++)
		write_core(&view, i);
	each_source(&view, write_source);
	write_trace(&view);

	heading(&view, "snapshot");
	entry(&view, "version=1.0");
	entry(&view, "description=" ARM_VIEW_DESCRIPTION);
	heading(&view, "device_list");
	for (size_t i = 0; i < writer->config.nr_streams; i++)
		entry(&view, "cpu_%zu=cpu_%zu.ini", i, i);
	each_source(&view, list_source);
	heading(&view, "trace");
	entry(&view, "metadata=trace.ini");
	save(&view, xstrdup("snapshot.ini"));
	free(view.regions);
	return view.err;
}

static int check_file(const char *dir, const char *name, json_int_t expected)
{
	CLEANUP(close) int fd = file_open_inside(dir, name);
	CLEANUP(ini_free) struct ini *ini = NULL;
	int err = fd < 0 ? fd : ini_read(fd, name, &ini);
	uint32_t crc = 0;

	if (err)
		return err;
	for (const struct ini_entry *e = ini->entries; e < ini->entries + ini->count; e++)
		crc = e->key ? ini_checksum(crc, e->section, e->key, e->value) : crc;
	return crc == expected ? 0 : fail(EBADMSG, "%s has a checksum mismatch", name);
}

void arm_view_check(struct snapshot_reader *reader, json_t *manifest)
{
	const char *name;
	json_t *crc;

	json_object_foreach(json_object_get(manifest, "arm_files"), name, crc) {
		if (check_file(reader->dir, name, json_integer_value(crc)))
			mark_damaged(reader);
	}
}
