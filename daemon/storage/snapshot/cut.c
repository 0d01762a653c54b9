// SPDX-License-Identifier: MIT
/*
 * Keeps what fits when the disk fills.  The code and the manifest are written last, and their size
 * is known only then.  So the writer marks places to which it can go back, and gives up its newest
 * trace, one mark at a time, until they fit.
 */
#include "storage/snapshot/internal.h"

#include "util/log.h"

/* Marks are this far apart, or one part in so many of what came before, which keeps them few. */
#define MARK_BYTES (64 * KIB)
#define MARK_SHARE 512

/* The writer's state after a whole chunk. */
struct mark {
	struct open_run *open_runs;
	size_t nr_runs, nr_sideband;
	uint64_t trace_size, gaps[GAP_CAUSES];
	long index_len;
	struct sched_mark sched;
};

enum stage { STAGE_TRACE, STAGE_CODE, STAGE_MANIFEST };

struct cutter {
	struct dir_writer out; /* what the writer now writes to */
	struct dir_writer *disk;
	struct snapshot_writer *writer;
	enum stage stage;
	struct mark *marks;
	size_t nr_marks;
	uint64_t unmarked; /* bytes written since the last */
	bool torn; /* a write failed after the last */
	char *why; /* NULL unless it is cut short */
	char **names; /* of the files of STAGE_MANIFEST */
	size_t nr_names;
};

static int add_mark(struct cutter *cutter)
{
	struct snapshot_writer *writer = cutter->writer;
	struct mark mark = { .nr_runs = writer->nr_runs,
			     .nr_sideband = writer->sideband.count,
			     .trace_size = writer->trace_size,
			     .index_len = ftell(writer->index) };
	int err = sched_mark(writer, &mark.sched);

	if (err)
		return err;
	mark.open_runs = xcalloc(writer->config.nr_sinks, sizeof(*mark.open_runs));
	memcpy(mark.open_runs, writer->open_runs,
	       writer->config.nr_sinks * sizeof(*mark.open_runs));
	memcpy(mark.gaps, writer->gaps, sizeof(mark.gaps));
	*APPEND(cutter->marks, cutter->nr_marks) = mark;
	cutter->unmarked = 0;
	return 0;
}

static int truncate_run(struct cutter *cutter, size_t run, uint64_t size)
{
	CLEANUP(free) char *name = run_file_name(run);

	return cutter->disk->truncate(cutter->disk, name, size);
}

/* Goes back to the last mark.  At least some trace must be left. */
static int go_back(struct cutter *cutter)
{
	struct snapshot_writer *writer = cutter->writer;
	const struct mark *mark = cutter->nr_marks ? &cutter->marks[cutter->nr_marks - 1] : NULL;
	int err = 0;

	if (!mark || !mark->trace_size)
		return fail(ENOSPC, "%s", cutter->why);
	while (!err && writer->nr_runs > mark->nr_runs)
		err = truncate_run(cutter, --writer->nr_runs, 0);
	for (size_t i = 0; !err && i < writer->config.nr_sinks; i++) {
		if (mark->open_runs[i].size)
			err = truncate_run(cutter, mark->open_runs[i].number,
					   mark->open_runs[i].size);
	}
	while (writer->sideband.count > mark->nr_sideband)
		record_put(&writer->sideband.records[--writer->sideband.count]);
	writer->trace_size = mark->trace_size;
	memcpy(writer->gaps, mark->gaps, sizeof(writer->gaps));
	fseek(writer->index, mark->index_len, SEEK_SET);
	sched_rewind(writer, &mark->sched);
	return err ?: cutter->disk->truncate(cutter->disk, SCHED_NAME, mark->sched.size);
}

static void note_cause(struct cutter *cutter)
{
	cutter->why = cutter->why ?: xstrdup(failure());
}

/* After @err: 0 if some trace has made way, so that the write may be tried again. */
static int make_room(struct cutter *cutter, int err)
{
	if ((err != -ENOSPC && err != -EDQUOT) || cutter->nr_marks < 2)
		return err;
	note_cause(cutter);
	free(cutter->marks[--cutter->nr_marks].open_runs);
	return go_back(cutter);
}

static int append(struct dir_writer *out, const char *name, const void *bytes, size_t len)
{
	struct cutter *cutter = container_of(out, struct cutter, out);
	int err;

	if (cutter->stage == STAGE_MANIFEST && strcmp(name, SCHED_NAME) != 0)
		*APPEND(cutter->names, cutter->nr_names) = xstrdup(name);
	while ((err = cutter->disk->append(cutter->disk, name, bytes, len))) {
		if (cutter->stage != STAGE_CODE || (err = make_room(cutter, err)))
			break;
	}
	cutter->unmarked += len;
	if (err && cutter->stage == STAGE_TRACE) {
		cutter->torn = true;
		note_cause(cutter);
	}
	return err;
}

static bool admits(struct dir_writer *out, struct readers readers)
{
	struct dir_writer *disk = container_of(out, struct cutter, out)->disk;

	return disk->admits && disk->admits(disk, readers);
}

void snapshot_keep_what_fits(struct snapshot_writer *writer)
{
	struct cutter *cutter = xcalloc(1, sizeof(*cutter));

	*cutter = (struct cutter){ .out = { append, .admits = admits },
				   .disk = writer->out,
				   .writer = writer };
	writer->out = &cutter->out;
	writer->cutter = cutter;
}

const char *snapshot_why_cut(const struct snapshot_writer *writer)
{
	return writer->cutter ? writer->cutter->why : NULL;
}

void snapshot_cut_short(struct snapshot_writer *writer, const char *why)
{
	writer->cutter->why = writer->cutter->why ?: xstrdup(why);
}

int cutter_after_chunk(struct cutter *cutter)
{
	if (!cutter || cutter->unmarked < MAX(MARK_BYTES, cutter->writer->trace_size / MARK_SHARE))
		return 0;
	return add_mark(cutter);
}

int cutter_end_trace(struct cutter *cutter)
{
	if (!cutter)
		return 0;
	if (!cutter->torn && !sched_write_until(cutter->writer, TIME_NEVER))
		add_mark(cutter);
	cutter->stage = STAGE_CODE;
	return cutter->torn ? go_back(cutter) : 0;
}

void cutter_begin_manifest(struct cutter *cutter)
{
	if (cutter)
		cutter->stage = STAGE_MANIFEST;
}

int cutter_undo_manifest(struct cutter *cutter, int err)
{
	err = cutter ? make_room(cutter, err) : err;
	while (!err && cutter && cutter->nr_names) {
		CLEANUP(free) char *name = cutter->names[--cutter->nr_names];

		err = cutter->disk->truncate(cutter->disk, name, 0);
	}
	return err;
}

void cutter_free(struct cutter *cutter)
{
	if (!cutter)
		return;
	while (cutter->nr_marks)
		free(cutter->marks[--cutter->nr_marks].open_runs);
	while (cutter->nr_names)
		free(cutter->names[--cutter->nr_names]);
	free(cutter->marks);
	free(cutter->names);
	free(cutter->why);
	free(cutter);
}
