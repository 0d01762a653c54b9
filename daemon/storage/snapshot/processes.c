// SPDX-License-Identifier: MIT
/* The manifest's "processes", "shared_mappings", "kernel", "memory" and "sideband_lost", and processes.jsonl. */
#include "storage/snapshot/internal.h"

#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "storage/jit/stored.h"
#include "storage/snapshot/line-writer.h"

/*
 * The manifest is held in memory whole, at many times its size.  So once it lists this many threads
 * and mappings, each further process is a line of a file of its own.
 */
#define MANIFEST_ITEMS 16384

static json_t *with_life(json_t *object, const struct lifetime *life)
{
	json_set_count(object, "from_ns", life->from_ns);
	if (life->until_ns != TIME_NEVER)
		json_set_count(object, "until_ns", life->until_ns);
	return object;
}

static struct lifetime life_of(const json_t *object)
{
	const json_t *until = json_object_get(object, "until_ns");

	return (struct lifetime){ json_integer_value(json_object_get(object, "from_ns")),
				  until ? (uint64_t)json_integer_value(until) : TIME_NEVER };
}

static json_t *region_json(struct snapshot_writer *writer, const struct region *region, bool kernel)
{
	const struct mapping *m = &region->mapping;
	struct stored_image *stored = stored_image(writer, m->image);
	struct stored_image *original = stored->original;
	json_t *entry = json_pack("{so so so si}", "start", address_json(m->start), "end",
				  address_json(m->end), "offset", address_json(m->offset), "image",
				  stored->number);

	stored->needed |= writer->reference_scan ? region->used : !kernel;
	stored->in_kernel |= kernel;
	if (original)
		original->needed |= stored->needed;
	if (m->tid)
		json_object_set_new(entry, "tid", json_integer(m->tid));
	if (region->overlay)
		json_object_set_new(entry, "overlay", json_true());
	if (region->memory) {
		json_set_count(entry, "memory", region->memory);
		json_set_count(entry, "worlds", region->security_states);
	}
	return entry;
}

/* Without those that it inherited. */
static json_t *regions_json(struct snapshot_writer *writer, const struct process *process)
{
	bool kernel = process == &writer->spaces->kernel;
	json_t *list = json_array();

	for (size_t i = 0; i < process->maps->count; i++) {
		const struct region *region = &process->maps->entries[i].region;

		json_array_append_new(
			list, with_life(region_json(writer, region, kernel), &region->life));
	}
	return list;
}

static json_t *with_last_fork(json_t *object, uint64_t last)
{
	if (last != FORK_NEVER)
		json_set_count(object, "last_fork", last);
	return object;
}

/* Gives @object an "inherits", and returns that. */
static json_t *add_base(json_t *object, const struct map_base *base, struct map_heirs *all)
{
	json_t *inherits = json_pack("{sI sI}", "from",
				     (json_int_t)map_heirs_of(all, base->table)->number, "fork",
				     (json_int_t)base->fork);

	json_object_set_new(object, "inherits", inherits);
	return inherits;
}

/* Only what the stored processes have inherited. */
static json_t *shared_table_json(struct snapshot_writer *writer, struct map_heirs *heirs,
				 struct map_heirs *all)
{
	const struct map_table *table = heirs->table;
	json_t *list = json_array(), *object = json_pack("{so}", "mappings", list);

	for (size_t i = 0; i < table->count; i++) {
		const struct map_entry *e = &table->entries[i];
		json_t *entry;

		if (!map_heirs_within(heirs, &e->forks))
			continue;
		entry = region_json(writer, &e->region, false);
		json_set_count(entry, "first_fork", e->forks.first);
		json_array_append_new(list, with_last_fork(entry, e->forks.last));
	}
	if (table->base.table &&
	    map_heirs_within(heirs, &(struct fork_range){ 0, table->base.last_fork }))
		with_last_fork(add_base(object, &table->base, all), table->base.last_fork);
	return object;
}

static json_t *shared_json(struct snapshot_writer *writer, struct map_heirs *all)
{
	json_t *list = json_array();

	for (const struct map_table *table = writer->spaces->tables; table; table = table->next) {
		struct map_heirs *heirs = map_heirs_of(all, table);

		if (!heirs)
			continue;
		heirs->number = json_array_size(list);
		json_array_append_new(list, shared_table_json(writer, heirs, all));
	}
	return list;
}

static void note_thread(struct snapshot_writer *writer, uint32_t tid)
{
	if (tid < TID_LIMIT)
		writer->scheduled[tid / 8] |= 1 << tid % 8;
}

void processes_note_batch(struct snapshot_writer *writer, const struct sched_batch *batch)
{
	note_thread(writer, batch->running);
	for (size_t i = 0; i < batch->count; i++) {
		note_thread(writer, batch->events[i].tid);
		note_thread(writer, batch->events[i].other);
	}
}

static bool was_scheduled(const struct snapshot_writer *writer, uint32_t tid)
{
	return tid < TID_LIMIT && (writer->scheduled[tid / 8] >> tid % 8 & 1);
}

bool process_is_stored(const struct snapshot_writer *writer, const struct process *process)
{
	return process->used || !writer->reference_scan;
}

/* Of one that is not stored, only the threads that the scheduling records name; NULL for none. */
static json_t *process_json(struct snapshot_writer *writer, const struct process *process,
			    struct map_heirs *all)
{
	const struct map_base *base = &process->maps->base;
	bool whole = process_is_stored(writer, process);
	CLEANUP(json_decref) json_t *threads = json_array();
	json_t *object;

	for (const struct thread *t = process->threads; t; t = t->next) {
		if (whole || was_scheduled(writer, t->tid))
			json_array_append_new(threads, with_life(json_pack("{si ss}", "tid", t->tid,
									   "comm", t->comm),
								 &t->life));
	}
	if (!whole && !json_array_size(threads))
		return NULL;
	object = json_pack("{si ss sI sO so}", "pid", process->pid, "comm", process->comm,
			   "from_ns", (json_int_t)process->born_ns, "threads", threads, "mappings",
			   whole ? regions_json(writer, process) : json_array());
	if (whole && base->table)
		with_life(add_base(object, base, all), &base->life);
	return object;
}

static int write_processes(struct snapshot_writer *writer, struct map_heirs *heirs,
			   json_t *manifest)
{
	struct line_writer more = { writer->out, PROCESSES_NAME };
	json_t *list = json_array();
	size_t items = 0;

	json_object_set_new(manifest, "processes", list);
	for (const struct process *p = writer->spaces->processes; p && !more.err; p = p->next) {
		json_t *object = process_json(writer, p, heirs);

		if (!object)
			continue;
		if (process_is_stored(writer, p))
			more.err = stored_jit_write(writer, p, object);
		items += 1 + json_array_size(json_object_get(object, "threads")) +
			 json_array_size(json_object_get(object, "mappings"));
		if (items <= MANIFEST_ITEMS)
			json_array_append_new(list, object);
		else
			line_writer_add(&more, object);
	}
	return line_writer_finish(&more, manifest, "processes_crc32");
}

int processes_to_json(struct snapshot_writer *writer, json_t *manifest)
{
	const struct addr_spaces *spaces = writer->spaces;
	CLEANUP(map_heirs_free) struct map_heirs *heirs = NULL;
	json_t *lost_ranges = json_array();
	int err;

	for (const struct process *p = spaces->processes; p; p = p->next) {
		if (process_is_stored(writer, p))
			map_heirs_add(&heirs, p->maps, p->pid);
	}
	json_object_set_new(manifest, "shared_mappings", shared_json(writer, heirs));
	err = write_processes(writer, heirs, manifest);
	for (size_t i = 0; i < spaces->nr_lost_ranges; i++)
		json_array_append_new(lost_ranges,
				      with_life(json_object(), &spaces->lost_ranges[i]));
	json_object_set_new(manifest, "kernel", regions_json(writer, &spaces->kernel));
	json_object_set_new(manifest, "memory", regions_json(writer, &spaces->fixed));
	json_object_set_new(manifest, "sideband_lost", lost_ranges);
	return err;
}

static int read_region(struct snapshot_reader *reader, json_t *entry, struct region *region)
{
	struct mapping *m = &region->mapping;
	const char *start, *end, *offset;
	unsigned int image;
	int err;

	*region = (struct region){ .life = life_of(entry),
				   .overlay = json_is_true(json_object_get(entry, "overlay")) };
	err = unpack(entry, "a mapping", "{ss ss ss si s?i s?i}", "start", &start, "end", &end,
		     "offset", &offset, "image", &image, "memory", &region->memory, "worlds",
		     &region->security_states);
	if (err || address_from_json(start, &m->start) || address_from_json(end, &m->end) ||
	    address_from_json(offset, &m->offset))
		return -EINVAL;
	if (image >= reader->nr_images || m->end <= m->start)
		return fail(EINVAL, "the mapping at %s is empty or has no image", start);
	m->image = reader->images[image];
	m->tid = (int32_t)json_integer_value(json_object_get(entry, "tid"));
	return 0;
}

static int read_regions(struct snapshot_reader *reader, json_t *list, struct process *process)
{
	struct region region;
	int err = 0;

	for (size_t i = 0; !err && i < json_array_size(list); i++) {
		err = read_region(reader, json_array_get(list, i), &region);
		err = err ?: addr_spaces_add_region(reader->input->spaces, process, &region);
	}
	return err;
}

struct shared_tables {
	struct map_table **tables;
	size_t count;
};

static uint64_t last_fork_of(const json_t *object)
{
	const json_t *last = json_object_get(object, "last_fork");

	return last ? (uint64_t)json_integer_value(last) : FORK_NEVER;
}

/* A table can name only those before it, so there is no cycle. */
static int read_base(const struct shared_tables *shared, json_t *object, struct map_table *table)
{
	json_t *inherits = json_object_get(object, "inherits");
	json_int_t from, fork;
	int err;

	if (!inherits)
		return 0;
	err = unpack(inherits, "\"inherits\"", "{sI sI}", "from", &from, "fork", &fork);
	if (err)
		return err;
	if ((uint64_t)from >= shared->count || fork <= 0)
		return fail(EINVAL, "\"inherits\" names mappings that are not there");
	if (shared->tables[from]->depth == MAP_TABLE_DEPTH)
		return fail(E2BIG, "mappings are inherited through more than %d lists",
			    MAP_TABLE_DEPTH);
	table->depth = shared->tables[from]->depth + 1;
	table->base = (struct map_base){ shared->tables[from], fork, life_of(inherits),
					 last_fork_of(inherits) };
	if (table->base.life.until_ns != TIME_NEVER)
		table->base.last_fork = 0;
	return 0;
}

static int read_shared_table(struct snapshot_reader *reader, struct shared_tables *shared,
			     json_t *object)
{
	struct map_table *table = addr_spaces_add_table(reader->input->spaces);
	json_t *list = json_object_get(object, "mappings");
	int err = read_base(shared, object, table);

	*APPEND(shared->tables, shared->count) = table;
	for (size_t i = 0; !err && i < json_array_size(list); i++) {
		json_t *entry = json_array_get(list, i);
		const struct fork_range forks = { json_integer_value(
							  json_object_get(entry, "first_fork")),
						  last_fork_of(entry) };
		struct region region;

		err = read_region(reader, entry, &region);
		err = err ?: addr_spaces_add_entry(reader->input->spaces, table, &region, &forks);
	}
	return err;
}

static int read_process(struct snapshot_reader *reader, const struct shared_tables *shared,
			json_t *entry)
{
	struct addr_spaces *spaces = reader->input->spaces;
	json_t *threads, *mappings, *thread;
	struct process *process;
	size_t i;
	int pid;
	int err = unpack(entry, "a process", "{si so so}", "pid", &pid, "threads", &threads,
			 "mappings", &mappings);

	if (err)
		return err;
	process = addr_spaces_add_process(spaces, pid, life_of(entry).from_ns);
	json_array_foreach(threads, i, thread) {
		struct lifetime life = life_of(thread);
		char comm[COMM_SIZE];
		int tid;

		comm_from_json(comm, thread);
		err = unpack(thread, "a thread", "{si}", "tid", &tid);
		err = err ?: addr_spaces_add_thread(spaces, process, tid, &life, comm);
		if (err)
			return err;
	}
	comm_from_json(process->comm, entry);
	stored_jit_read(reader, entry, process);
	err = read_base(shared, entry, process->maps);
	process->has_code = process->maps->base.table;
	return err ?: read_regions(reader, mappings, process);
}

/* Nothing decodes without them, so damage to this file is as bad as damage to the manifest. */
static int read_more_processes(struct snapshot_reader *reader, const struct shared_tables *shared,
			       json_t *manifest)
{
	const json_t *crc = json_object_get(manifest, "processes_crc32");
	CLEANUP(fclose) FILE *file = NULL;
	CLEANUP(free) char *text = NULL;
	size_t count = 0;
	int err;

	if (!crc)
		return 0;
	err = open_checked_lines(reader, PROCESSES_NAME, json_integer_value(crc), &file);
	/* Only the pages that a line reaches are ever touched.  A longer one does not parse. */
	text = xrealloc(NULL, 1, LIMIT_MANIFEST);
	while (!err && fgets(text, LIMIT_MANIFEST, file)) {
		CLEANUP(json_decref) json_t *entry = json_loads(text, 0, NULL);

		if (++count > LIMIT_THREADS)
			return fail(E2BIG, PROCESSES_NAME " has more than %d lines", LIMIT_THREADS);
		if (!entry)
			return fail(EINVAL, "line %zu of " PROCESSES_NAME " is not JSON", count);
		err = read_process(reader, shared, entry);
	}
	return err;
}

int processes_from_json(struct snapshot_reader *reader, json_t *manifest)
{
	struct addr_spaces *spaces = reader->input->spaces;
	json_t *processes = json_object_get(manifest, "processes"), *entry;
	json_t *tables = json_object_get(manifest, "shared_mappings");
	struct shared_tables shared = { 0 };
	int err = read_regions(reader, json_object_get(manifest, "kernel"), &spaces->kernel);
	size_t i;

	err = err ?: read_regions(reader, json_object_get(manifest, "memory"), &spaces->fixed);
	for (i = 0; !err && i < json_array_size(tables); i++)
		err = read_shared_table(reader, &shared, json_array_get(tables, i));
	for (i = 0; !err && i < json_array_size(processes); i++)
		err = read_process(reader, &shared, json_array_get(processes, i));
	err = err ?: read_more_processes(reader, &shared, manifest);
	free(shared.tables);
	json_array_foreach(json_object_get(manifest, "sideband_lost"), i, entry)
		*APPEND(spaces->lost_ranges, spaces->nr_lost_ranges) = life_of(entry);
	return err;
}
