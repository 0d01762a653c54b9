// SPDX-License-Identifier: MIT
/* The side-band records from the time of the trace, a line each. */
#include "storage/snapshot/internal.h"

#include <limits.h>

#include "util/limits.h"
#include "util/log.h"
#include "storage/snapshot/line-writer.h"

/* A JIT compiler can make millions, and the manifest has the mappings in any case. */
#define MMAPS_PER_PROCESS 4096

static bool is_omitted(struct snapshot_writer *writer, const struct record *record)
{
	uint16_t *count =
		&writer->kept_mmaps[(uint32_t)record->pid % ARRAY_SIZE(writer->kept_mmaps)];

	if (record->kind == RECORD_EXEC ||
	    (record->kind == RECORD_FORK && record->pid == record->tid))
		*count = 0;
	if (record->kind != RECORD_MMAP)
		return false;
	if (*count == MMAPS_PER_PROCESS)
		return true;
	++*count;
	return false;
}

/* The records wait for the end, since only then is it known which processes the snapshot holds. */
void sideband_keep(struct snapshot_writer *writer, const struct record *record)
{
	struct record_list *kept = &writer->sideband;
	const struct record lost = { .kind = RECORD_LOST,
				     .time_ns = record->time_ns,
				     .until_ns = record->time_ns };

	if (is_omitted(writer, record))
		writer->omitted_mmaps++;
	else if (kept->count < LIMIT_SIDEBAND_RECORDS)
		record_list_add(kept, kept->count == LIMIT_SIDEBAND_RECORDS - 1 ? &lost : record);
	else
		kept->records[kept->count - 1].until_ns = record->time_ns;
}

static void mapping_to_json(const struct record *record, json_t *line)
{
	CLEANUP(free) char *path = xasprintf("%.*s", PATH_MAX, record->file->path);
	CLEANUP(free) char *shown = text_printable(path);

	json_object_set_new(line, "start", address_json(record->start));
	json_object_set_new(line, "end", address_json(record->end));
	json_object_set_new(line, "offset", address_json(record->offset));
	json_set_text(line, "path", shown);
	if (*record->file->build_id)
		json_set_text(line, "build_id", record->file->build_id);
}

static json_t *record_json(const struct record *record)
{
	json_t *line = json_pack("{ss si si}", "kind", record_kind_names[record->kind], "pid",
				 record->pid, "tid", record->tid);

	json_set_count(line, "time_ns", record->time_ns);
	if (record->kind == RECORD_FORK || record->kind == RECORD_EXIT) {
		json_object_set_new(line, "parent_pid", json_integer(record->parent_pid));
		json_object_set_new(line, "parent_tid", json_integer(record->parent_tid));
	} else if (record->kind == RECORD_COMM || record->kind == RECORD_EXEC) {
		json_set_text(line, "comm", record->comm);
	} else if (record->kind == RECORD_MMAP) {
		mapping_to_json(record, line);
	} else {
		json_set_count(line, "until_ns", record->until_ns);
	}
	return line;
}

static int by_pid(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

/* Sorted.  The records of other processes would only disclose their names. */
static int32_t *stored_pids(const struct snapshot_writer *writer, size_t *count)
{
	int32_t *pids = NULL;

	*APPEND(pids, *count) = PID_KERNEL;
	for (const struct process *p = writer->spaces->processes; p; p = p->next) {
		if (process_is_stored(writer, p))
			*APPEND(pids, *count) = p->pid;
	}
	qsort(pids, *count, sizeof(*pids), by_pid);
	return pids;
}

int sideband_write(struct snapshot_writer *writer, json_t *manifest)
{
	struct line_writer out = { writer->out, SIDEBAND_NAME };
	size_t nr_pids = 0;
	CLEANUP(free) int32_t *pids = stored_pids(writer, &nr_pids);

	for (size_t i = 0; !out.err && i < writer->sideband.count; i++) {
		const struct record *record = &writer->sideband.records[i];

		if (record->kind == RECORD_LOST ||
		    bsearch(&record->pid, pids, nr_pids, sizeof(*pids), by_pid))
			line_writer_add(&out, record_json(record));
	}
	if (writer->omitted_mmaps)
		json_set_count(manifest, "sideband_omitted", writer->omitted_mmaps);
	return line_writer_finish(&out, manifest, "sideband_crc32");
}

/* The manifest has the address spaces, so the trace decodes without this file. */
void sideband_file_open(struct snapshot_reader *reader, json_t *manifest)
{
	const json_t *crc = json_object_get(manifest, "sideband_crc32");

	if (crc &&
	    open_checked_lines(reader, SIDEBAND_NAME, json_integer_value(crc), &reader->sideband))
		mark_damaged(reader);
}

static int mapping_from_json(json_t *line, struct record *record)
{
	const char *start, *end, *offset, *path;
	CLEANUP(free) char *build_id = text_printable(json_get_text(line, "build_id"));
	int err = unpack(line, SIDEBAND_NAME, "{ss ss ss ss}", "start", &start, "end", &end,
			 "offset", &offset, "path", &path);

	err = err ?: address_from_json(start, &record->start);
	err = err ?: address_from_json(end, &record->end);
	err = err ?: address_from_json(offset, &record->offset);
	if (err)
		return err;
	record->file = mapped_file_new(path);
	snprintf(record->file->build_id, sizeof(record->file->build_id), "%s", build_id);
	return 0;
}

static int record_from_json(json_t *line, struct record *record)
{
	json_int_t time_ns;
	const char *kind;
	int err = unpack(line, SIDEBAND_NAME, "{ss si si sI}", "kind", &kind, "pid", &record->pid,
			 "tid", &record->tid, "time_ns", &time_ns);

	if (err)
		return err;
	record->time_ns = time_ns;
	record->kind = RECORD_FORK;
	while (record->kind < RECORD_KINDS && strcmp(kind, record_kind_names[record->kind]) != 0)
		record->kind++;
	switch (record->kind) {
	case RECORD_FORK:
	case RECORD_EXIT:
		return unpack(line, SIDEBAND_NAME, "{si si}", "parent_pid", &record->parent_pid,
			      "parent_tid", &record->parent_tid);
	case RECORD_COMM:
	case RECORD_EXEC:
		comm_from_json(record->comm, line);
		return 0;
	case RECORD_MMAP:
		return mapping_from_json(line, record);
	case RECORD_LOST:
		record->until_ns = json_integer_value(json_object_get(line, "until_ns"));
		return 0;
	default:
		return fail(EINVAL, SIDEBAND_NAME " has a record of the unknown kind \"%.20s\"",
			    kind);
	}
}

bool sideband_file_read(struct snapshot_reader *reader, struct record *record)
{
	CLEANUP(json_decref) json_t *line = NULL;
	char text[LIMIT_SIDEBAND_LINE];
	struct record parsed = { 0 };

	if (!reader->sideband || !fgets(text, sizeof(text), reader->sideband))
		return false;
	line = json_loads(text, 0, NULL);
	if (record_from_json(line, &parsed)) {
		fseek(reader->sideband, 0, SEEK_END);
		mark_damaged(reader);
		return false;
	}
	*record = parsed;
	return true;
}
