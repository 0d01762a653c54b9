// SPDX-License-Identifier: MIT
#include "storage/perf/sideband.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <uthash.h>

#include "util/limits.h"
#include "util/log.h"
#include "symbols/symbols.h"
#include "perf/sideband.h"
#include "storage/perf/file.h"
#include "storage/perf/images.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define ID_SIZE (2 * BUILD_ID_BYTES + 1)

/* A path, or a path with the build ID that its own MMAP2 record gave. */
struct named_file {
	char *key; /* that ID, a space and the path */
	struct mapped_file *mapped; /* shared by all its records */
	const char *path;
	char build_id[ID_SIZE];
	bool contradicted; /* the table of build IDs has two for the path */
	struct image *image;
	UT_hash_handle hh;
};

struct sideband_item {
	struct record record;
	uint32_t order;
	struct named_file *file; /* of a mapping */
};

static int name_file(struct recorded_sideband *sideband, const char *path, const char *id,
		     struct named_file **file)
{
	CLEANUP(free) char *key = xasprintf("%s %s", id, path);

	HASH_FIND_STR(sideband->files, key, *file);
	if (*file)
		return 0;
	if (HASH_COUNT(sideband->files) == LIMIT_IMAGES)
		return fail(E2BIG, "more than %d files of code", LIMIT_IMAGES);
	*file = xcalloc(1, sizeof(**file));
	(*file)->key = TAKE(key);
	(*file)->path = (*file)->key + strlen(id) + 1;
	snprintf((*file)->build_id, ID_SIZE, "%s", id);
	HASH_ADD_KEYPTR(hh, sideband->files, (*file)->key, strlen((*file)->key), *file);
	return 0;
}

static int add_build_id(struct recorded_sideband *sideband, struct perf_record *record)
{
	uint8_t id[BUILD_ID_BYTES + 4];
	struct named_file *file;
	char text[ID_SIZE];
	int err;

	fields_u32(&record->body);
	fields_copy(&record->body, id, sizeof(id));
	perf_build_id_text(text, id,
			   record->misc & MISC_BUILD_ID_SIZE ? id[BUILD_ID_BYTES] : SIZE_MAX);
	err = name_file(sideband, fields_text(&record->body), "", &file);
	if (err)
		return err;
	file->contradicted |= *file->build_id && strcmp(file->build_id, text) != 0;
	memcpy(file->build_id, text, ID_SIZE);
	return 0;
}

static int share_file(struct recorded_sideband *sideband, struct record *mmap,
		      struct named_file **file)
{
	int err = name_file(sideband, mmap->file->path, mmap->file->build_id, file);

	if (err)
		return err;
	if (!(*file)->mapped)
		(*file)->mapped = mapped_file_get(mmap->file);
	mapped_file_put(mmap->file);
	mmap->file = mapped_file_get((*file)->mapped);
	return 0;
}

int recorded_sideband_add(struct recorded_sideband *sideband, struct perf_record *raw)
{
	CLEANUP(record_put) struct record record = { 0 };
	struct sideband_item item = { .order = sideband->count };
	int err = 0;

	if (raw->type == PERF_REC_BUILD_ID && !perf_record_of_guest(raw))
		return add_build_id(sideband, raw);
	if (!perf_sideband_parse(raw, &record))
		return 0;
	if (sideband->count == LIMIT_PERF_RECORDS)
		return fail(E2BIG, "more than %d records of threads and mappings",
			    LIMIT_PERF_RECORDS);
	if (record.kind == RECORD_MMAP)
		err = share_file(sideband, &record, &item.file);
	if (err)
		return err;
	item.record = record_get(&record);
	*APPEND(sideband->items, sideband->count) = item;
	return 0;
}

/* From its own record, or else from the table. */
static const char *kernel_build_id(struct recorded_sideband *sideband,
				   const struct named_file *file)
{
	struct named_file *listed;

	HASH_FIND_STR(sideband->files, " " KERNEL_NAME, listed);
	return (*file->build_id || !listed ? file : listed)->build_id;
}

/* A branch out of a module's code leads just past it, where it must find none. */
static int map_module(struct input *input, struct named_file *file, bool traced,
		      struct mapping *mapping)
{
	CLEANUP(image_put)
	struct image *rest = image_absent(file->path,
					  "a module's file does not say where its calls "
					  "of other code lead; record with --kcore");
	int err;

	if (!file->image)
		file->image = traced ? perf_image_find_module(input, file->path, file->build_id) :
				       image_absent(file->path, "record with --kcore");
	mapping->offset = 0;
	mapping->image = image_why_absent(file->image) ? file->image : rest;
	err = addr_spaces_map(input->spaces, 0, PID_KERNEL, mapping);
	if (err || mapping->image == file->image)
		return err;
	mapping->image = file->image;
	mapping->end = mapping->start + MIN(mapping->end - mapping->start, image_size(file->image));
	return addr_spaces_map(input->spaces, 0, PID_KERNEL, mapping);
}

static int map_kernel(struct recorded_sideband *sideband, struct input *input,
		      struct named_file *file, bool traced, struct mapping *mapping)
{
	if (strncmp(file->path, KERNEL_NAME, strlen(KERNEL_NAME)) != 0)
		return map_module(input, file, traced, mapping);
	if (traced && !file->image)
		perf_image_find_kernel(input, kernel_build_id(sideband, file),
				       file->path + strlen(KERNEL_NAME), mapping);
	else
		*mapping = (struct mapping){ mapping->start, mapping->end,
					     .image = image_absent("[kernel]",
								   "record with --kcore") };
	image_put(file->image);
	file->image = mapping->image;
	return addr_spaces_map(input->spaces, 0, PID_KERNEL, mapping);
}

/* A 32-bit process has another vDSO than the one that a 64-bit perf saves. */
static bool is_other_vdso(const struct named_file *file, const struct mapping *mapping)
{
	uint8_t class = ELFCLASSNONE;

	return !strcmp(file->path, "[vdso]") && mapping->start <= UINT32_MAX &&
	       image_read(file->image, EI_CLASS, &class, 1) && class == ELFCLASS64;
}

static int map_user(struct recorded_sideband *sideband, struct input *input,
		    const struct sideband_item *item, bool is_local, struct mapping *mapping)
{
	struct named_file *file = item->file;

	if (!file->image && file->contradicted)
		file->image = image_absent(file->path, "it was replaced during the recording; "
						       "record with --buildid-mmap");
	file->image = file->image ?: perf_image_find(input, file->path, file->build_id, is_local);
	if (is_other_vdso(file, mapping))
		return 0;
	mapping->image = file->image;
	/* For memory that is no file, the kernel gives the address again. */
	if (file->path[0] != '/' || file->path[1] == '/')
		mapping->offset = 0;
	if (sideband->programs)
		programs_add(sideband->programs, &item->record, mapping);
	return addr_spaces_apply(input->spaces, &item->record, mapping);
}

static int apply(struct recorded_sideband *sideband, struct input *input,
		 const struct sideband_item *item, const struct recording *recording)
{
	const struct record *record = &item->record;
	struct mapping mapping;

	/* An old perf marks the forks that it synthesises only by their time of 0. */
	if (record->kind == RECORD_FORK && (!record->time_ns || record->parent_pid < 0))
		return 0;
	if (record->kind != RECORD_MMAP && sideband->programs)
		programs_add(sideband->programs, record, NULL);
	if (record->kind != RECORD_MMAP)
		return addr_spaces_apply(input->spaces, record, NULL);
	mapping = (struct mapping){ .start = record->start,
				    .end = record->end,
				    .offset = record->offset };
	if (record->pid != PID_KERNEL)
		return map_user(sideband, input, item, recording->is_local, &mapping);
	if (recording->has_kcore)
		return 0;
	return map_kernel(sideband, input, item->file, recording->traces_kernel, &mapping);
}

static int by_time(const void *a, const void *b)
{
	const struct sideband_item *x = a, *y = b;

	return COMPARE(x->record.time_ns, y->record.time_ns) ?: COMPARE(x->order, y->order);
}

/* A process that has mapped nothing since its exec. */
struct loading {
	int32_t pid;
	char *comm;
	bool has_exited;
	UT_hash_handle hh;
};

static void end_loading(struct loading **all, struct loading *process, bool seen_again,
			struct quality *quality)
{
	if (process->has_exited && !seen_again)
		quality_incomplete(quality,
				   "process %d was not traced after its exec of %s: Linux ends a "
				   "task's perf events at a setuid or otherwise privileged "
				   "program; record with -a",
				   process->pid, process->comm);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): uthash's list is consistent */
	HASH_DEL(*all, process);
	free(process->comm);
	free(process);
}

/* Whether @record is an exit that comes between an exec and its program's first mapping. */
static bool is_false_exit(struct loading **all, const struct record *record,
			  struct quality *quality)
{
	struct loading *process;

	HASH_FIND_INT(*all, &record->pid, process);
	if (process && record->kind == RECORD_EXIT && record->tid == record->pid &&
	    !process->has_exited) {
		process->has_exited = true;
		return true;
	}
	if (process && record->kind != RECORD_COMM && record->tid == record->pid)
		end_loading(all, TAKE(process), record->kind != RECORD_FORK, quality);
	if (!process && record->kind == RECORD_EXEC) {
		process = xcalloc(1, sizeof(*process));
		*process = (struct loading){ record->pid, xstrdup(record->comm) };
		HASH_ADD_INT(*all, pid, process);
	}
	return false;
}

/*
 * An exec that gains privileges makes Linux drop the events that follow the process, and report an
 * exit.  Events that cover whole CPUs go on to show its mappings.
 */
static void drop_false_exits(struct recorded_sideband *sideband, struct quality *quality)
{
	struct loading *all = NULL, *process, *next;
	size_t kept = 0;

	for (size_t i = 0; i < sideband->count; i++) {
		if (!is_false_exit(&all, &sideband->items[i].record, quality))
			sideband->items[kept++] = sideband->items[i];
	}
	sideband->count = kept;
	HASH_ITER(hh, all, process, next)
		end_loading(&all, process, false, quality);
}

int recorded_sideband_apply(struct recorded_sideband *sideband, struct input *input,
			    const struct recording *recording)
{
	int err = 0;

	if (recording->timed && sideband->count)
		qsort(sideband->items, sideband->count, sizeof(*sideband->items), by_time);
	drop_false_exits(sideband, &input->quality);
	if (!input->config.clock_error_ns)
		sideband->programs = programs_new();
	for (size_t i = 0; !err && i < sideband->count; i++) {
		if (!recording->timed)
			sideband->items[i].record.time_ns = i + 1;
		err = apply(sideband, input, &sideband->items[i], recording);
	}
	return err;
}

int recorded_sideband_read(struct recorded_sideband *sideband, struct record *record)
{
	if (sideband->next == sideband->count)
		return 0;
	*record = record_get(&sideband->items[sideband->next++].record);
	return 1;
}

void recorded_sideband_clear(struct recorded_sideband *sideband)
{
	struct named_file *file = sideband->files, *next;

	HASH_CLEAR(hh, sideband->files);
	for (; file; file = next) {
		next = file->hh.next;
		image_put(file->image);
		mapped_file_put(file->mapped);
		free(file->key);
		free(file);
	}
	for (size_t i = 0; i < sideband->count; i++)
		record_put(&sideband->items[i].record);
	programs_free(sideband->programs);
	free(sideband->items);
}
