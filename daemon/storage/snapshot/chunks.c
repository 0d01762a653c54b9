// SPDX-License-Identifier: MIT
/*
 * The trace: a file for each gap-free run, and an index with a line for each chunk.  The index is
 * not part of the manifest, so that reading a long recording takes no more memory than a short one.
 */
#include "storage/snapshot/internal.h"

#include <unistd.h>

#include "util/checksum.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/log.h"
#include "storage/lazy.h"

#define MAX_LINE 2048

/* Left out of a line when they are zero. */
static const struct {
	const char *key;
	size_t offset;
} numbers[] = {
	{ "start_ns", offsetof(struct chunk, start_ns) },
	{ "end_ns", offsetof(struct chunk, end_ns) },
	{ "start_ticks", offsetof(struct chunk, start_ticks) },
	{ "end_ticks", offsetof(struct chunk, end_ticks) },
	{ "dropped", offsetof(struct chunk, dropped) },
	{ "lost_ns", offsetof(struct chunk, lost_ns) },
};

static void set_unless_zero(json_t *line, const char *key, json_int_t value)
{
	if (value)
		json_object_set_new(line, key, json_integer(value));
}

static uint64_t get(const json_t *line, const char *key)
{
	return json_integer_value(json_object_get(line, key));
}

static int append_to_run(struct snapshot_writer *writer, const struct chunk *chunk, json_t *line)
{
	struct open_run *run = &writer->open_runs[chunk->sink];
	const uint8_t *bytes = chunk_bytes(chunk, 0, chunk->len);
	CLEANUP(free) char *name = NULL;

	if (chunk->restart)
		run->size = 0;
	if (!chunk->len)
		return 0;
	if (!run->size) {
		run->number = writer->nr_runs;
		*APPEND(writer->runs, writer->nr_runs) = chunk->sink;
	}
	json_set_count(line, "run", run->number);
	json_set_count(line, "offset", run->size);
	json_set_count(line, "size", chunk->len);
	json_set_count(line, "crc32", checksum(0, bytes, chunk->len));
	run->size += chunk->len;
	writer->trace_size += chunk->len;
	name = run_file_name(run->number);
	return writer->out->append(writer->out, name, bytes, chunk->len);
}

static void write_strobes(const struct chunk *chunk, json_t *line)
{
	json_t *list;

	if (!chunk->nr_strobes)
		return;
	list = json_array();
	for (const struct strobe *s = chunk->strobes; s < chunk->strobes + chunk->nr_strobes; s++)
		json_array_append_new(list, json_pack("[iI]", s->tid, (json_int_t)s->divisor));
	json_object_set_new(line, "strobes", list);
}

int chunks_write(struct snapshot_writer *writer, const struct chunk *chunk)
{
	CLEANUP(json_decref) json_t *line = json_pack("{si}", "buffer", chunk->sink);
	int err = append_to_run(writer, chunk, line);

	if (chunk->restart)
		json_object_set_new(line, "restart", json_true());
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		set_unless_zero(
			line, numbers[i].key,
			(json_int_t) * (const uint64_t *)((const char *)chunk + numbers[i].offset));
	for (size_t i = 0; i < GAP_CAUSES; i++) {
		set_unless_zero(line, gap_names[i], chunk->gaps[i]);
		writer->gaps[i] += chunk->gaps[i];
	}
	set_unless_zero(line, "tid", chunk->tid);
	write_strobes(chunk, line);
	json_dumpf(line, writer->index, JSON_COMPACT);
	fputc('\n', writer->index);
	return err;
}

int chunks_finish(struct snapshot_writer *writer, json_t *manifest)
{
	json_t *gaps = json_object();

	for (size_t i = 0; i < GAP_CAUSES; i++)
		json_set_count(gaps, gap_names[i], writer->gaps[i]);
	json_object_set_new(manifest, "gaps", gaps);
	if (fflush(writer->index))
		return fail_errno("cannot keep the snapshot's index: %m");
	json_object_set_new(manifest, "trace",
			    json_pack("{sI sI}", "size", (json_int_t)writer->trace_size,
				      "index_crc32",
				      (json_int_t)checksum(0, (const uint8_t *)writer->index_text,
							   writer->index_len)));
	return writer->out->append(writer->out, INDEX_NAME, writer->index_text, writer->index_len);
}

int chunks_open(struct snapshot_reader *reader, json_t *manifest)
{
	json_int_t size, crc;
	int err = unpack(manifest, "the trace", "{s{sI sI}}", "trace", "size", &size, "index_crc32",
			 &crc);

	if (err)
		return err;
	reader->input->size = size;
	return open_checked_lines(reader, INDEX_NAME, crc, &reader->index);
}

static int open_run(struct input *input, uint64_t run)
{
	const struct snapshot_reader *reader = input->reader;
	CLEANUP(free) char *name = run_file_name(run);

	return file_open_inside(reader->dir, name);
}

static int read_bytes(struct snapshot_reader *reader, const json_t *line, struct chunk *chunk)
{
	CLEANUP(free) char *name = run_file_name(get(line, "run"));

	if (reader->run_fd < 0 || reader->run != get(line, "run")) {
		cleanup_close(&reader->run_fd);
		reader->run = get(line, "run");
		reader->run_fd = open_run(reader->input, reader->run);
	}
	if (reader->run_fd < 0)
		return reader->run_fd;
	if (file_read_at(reader->run_fd, chunk->data, chunk->len, get(line, "offset")) !=
	    (ssize_t)chunk->len)
		return fail(EBADMSG, "%s is cut short", name);
	if (checksum(0, chunk->data, chunk->len) != get(line, "crc32"))
		return fail(EBADMSG, "%s has a checksum mismatch", name);
	if (get(line, "offset") + chunk->len < (uint64_t)lseek(reader->run_fd, 0, SEEK_END))
		reader->unread_runs += !get(line, "offset");
	else
		reader->unread_runs -= !!get(line, "offset");
	return 0;
}

static bool read_strobes(const json_t *line, struct chunk *chunk)
{
	const json_t *list = json_object_get(line, "strobes");
	json_t *pair;
	size_t i;

	if (list && (!json_is_array(list) || json_array_size(list) > MAX_STROBES))
		return false;
	json_array_foreach(list, i, pair) {
		json_int_t tid, divisor;

		if (json_unpack(pair, "[II!]", &tid, &divisor) || tid < 0 || tid > INT32_MAX ||
		    divisor < 2 || divisor > UINT32_MAX)
			return false;
		chunk->strobes[chunk->nr_strobes++] = (struct strobe){ (int32_t)tid, divisor };
	}
	return true;
}

static struct chunk *make_chunk(struct snapshot_reader *reader, const json_t *line)
{
	const struct stored_bytes bytes = {
		.open = open_run,
		.file = get(line, "run"),
		.offset = get(line, "offset"),
		.len = get(line, "size"),
		.has_crc = true,
		.crc = get(line, "crc32"),
	};
	struct input *input = reader->input;
	struct chunk *chunk = input->lazy ? lazy_chunk_new(input, &bytes) : chunk_new(bytes.len);

	chunk->sink = get(line, "buffer");
	chunk->seq = reader->seq++;
	chunk->tid = (int32_t)get(line, "tid");
	chunk->restart = json_is_true(json_object_get(line, "restart"));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*(uint64_t *)((char *)chunk + numbers[i].offset) = get(line, numbers[i].key);
	for (size_t i = 0; i < GAP_CAUSES; i++)
		chunk->gaps[i] = get(line, gap_names[i]);

	if (chunk->len && !input->lazy && read_bytes(reader, line, chunk)) {
		mark_damaged(reader);
		chunk_drop_damaged(chunk);
	}
	return chunk;
}

int chunks_read(struct input *input, struct chunk **chunk)
{
	struct snapshot_reader *reader = input->reader;
	CLEANUP(json_decref) json_t *line = NULL;
	CLEANUP(chunk_put) struct chunk *made = NULL;
	char text[MAX_LINE];

	if (fgets(text, sizeof(text), reader->index)) {
		line = json_loads(text, 0, NULL);
		if (json_is_object(line) && get(line, "buffer") < input->config.nr_sinks &&
		    get(line, "size") <= LIMIT_CHUNK)
			made = make_chunk(reader, line);
		if (!made || !read_strobes(line, made))
			return fail(EINVAL,
				    "%s/" INDEX_NAME
				    " has a line that does not describe a valid chunk",
				    reader->dir);
		*chunk = TAKE(made);
		return 1;
	}
	if (reader->unread_runs && !reader->damage) {
		failure_set("a trace file is longer than it was written");
		mark_damaged(reader);
	}
	if (reader->damage)
		return fail(EBADMSG, "%s is damaged: %s; copy it again from where it was made",
			    reader->dir, reader->damage);
	return 0;
}
