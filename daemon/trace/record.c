// SPDX-License-Identifier: MIT
#include "trace/record.h"

#include <stdio.h>
#include <string.h>

const char *const record_kind_names[RECORD_KINDS] = {
	[RECORD_TRACE] = "trace", [RECORD_FORK] = "fork",   [RECORD_COMM] = "comm",
	[RECORD_EXEC] = "exec",	  [RECORD_EXIT] = "exit",   [RECORD_MMAP] = "mmap",
	[RECORD_LOST] = "lost",	  [RECORD_SCHED] = "sched", [RECORD_UNTRACED] = "untraced",
};

void comm_set(char comm[COMM_SIZE], const char *name)
{
	CLEANUP(free) char *kept = xasprintf("%.*s", COMM_LENGTH, name);
	CLEANUP(free) char *shown = text_printable(kept);

	memset(comm, 0, COMM_SIZE);
	snprintf(comm, COMM_SIZE, "%s", shown);
}

struct mapped_file *mapped_file_new(const char *path)
{
	size_t size = strlen(path) + 1;
	struct mapped_file *file = xcalloc(1, sizeof(*file) + size);

	file->refs = 1;
	memcpy(file->path, path, size);
	return file;
}

struct mapped_file *mapped_file_get(struct mapped_file *file)
{
	__atomic_add_fetch(&file->refs, 1, __ATOMIC_RELAXED);
	return file;
}

void mapped_file_put(struct mapped_file *file)
{
	if (file && !__atomic_sub_fetch(&file->refs, 1, __ATOMIC_ACQ_REL))
		free(file);
}

struct record record_get(const struct record *record)
{
	if (record->kind == RECORD_TRACE)
		chunk_get(record->chunk);
	else if (record->kind == RECORD_MMAP)
		mapped_file_get(record->file);
	else if (record->kind == RECORD_SCHED)
		sched_batch_get(record->sched);
	return *record;
}

void record_put(struct record *record)
{
	if (record->kind == RECORD_TRACE)
		chunk_put(record->chunk);
	else if (record->kind == RECORD_MMAP)
		mapped_file_put(record->file);
	else if (record->kind == RECORD_SCHED)
		sched_batch_put(record->sched);
	*record = (struct record){ 0 };
}

size_t record_footprint(const struct record *record)
{
	if (record->kind == RECORD_TRACE)
		return sizeof(*record) + record->chunk->footprint;
	if (record->kind == RECORD_MMAP)
		return sizeof(*record) + sizeof(*record->file) + strlen(record->file->path);
	if (record->kind == RECORD_SCHED)
		return sizeof(*record) + sizeof(*record->sched) +
		       record->sched->count * sizeof(struct sched_event);
	return sizeof(*record);
}

void record_list_add(void *context, const struct record *record)
{
	struct record_list *list = context;

	*APPEND(list->records, list->count) = record_get(record);
}

void record_list_clear(struct record_list *list)
{
	while (list->count)
		record_put(&list->records[--list->count]);
	free(TAKE(list->records));
}
