// SPDX-License-Identifier: MIT
#include "storage/input.h"

#include <elf.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/log.h"
#include "storage/devcopy/devcopy.h"
#include "storage/lazy.h"
#include "storage/perf/file.h"
#include "storage/readers.h"

static bool holds(const char *dir, const char *name)
{
	CLEANUP(free) char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	return !lstat(path, &st);
}

/* For the kinds of input that say themselves where their code and cores are. */
static int refuse_options(const struct input *input)
{
	if (!input->options->nr_images && !input->options->core)
		return 0;
	return fail(EINVAL,
		    "--image and --core are for a bare dump or an Arm snapshot, which %s is not; "
		    "--symfs DIR can supply its programs",
		    input->path);
}

static int open_directory(struct input *input, const char *dir)
{
	if (access(dir, X_OK))
		return fail_errno("cannot open %s: %m", dir);
	if (holds(dir, "csmon.json"))
		return refuse_options(input) ?: snapshot_open(input, dir);
	if (holds(dir, "snapshot.ini"))
		return arm_snapshot_open(input, dir, "snapshot.ini");
	if (holds(dir, "kcore_dir"))
		return refuse_options(input) ?: perf_data_open(input, dir);
	return fail(EINVAL, "%s is not a snapshot: it holds neither csmon.json nor snapshot.ini",
		    dir);
}

static int open_file(struct input *input)
{
	CLEANUP(close) int fd = file_open_regular(AT_FDCWD, input->path, 0);
	CLEANUP(free) char *copy = xstrdup(input->path);
	const char *slash = strrchr(input->path, '/');
	const char *name = slash ? slash + 1 : input->path;
	char magic[8] = "";

	if (fd < 0)
		return fd;
	if (!strcmp(name, "snapshot.ini") || !strcmp(name, "csmon.json"))
		return open_directory(input, dirname(copy));
	if (file_read_at(fd, magic, sizeof(magic), 0) <= 0)
		return fail(EINVAL,
			    "%s is empty; if it is a dump of a sink, `csmonctl doctor` finds why",
			    input->path);
	if (!memcmp(magic, PERF_FILE_MAGIC, sizeof(magic)) ||
	    !memcmp(magic, PERF_FILE_MAGIC_SWAPPED, sizeof(magic)))
		return refuse_options(input) ?: perf_data_open(input, NULL);
	if (devcopy_has_magic(magic))
		return refuse_options(input) ?: devcopy_open(input);
	if (!memcmp(magic, ELFMAG, SELFMAG))
		return fail(EINVAL,
			    "%s is not a snapshot or any other trace, but a program; give it "
			    "with --image, beside a dump of a sink",
			    input->path);
	if (holds(dirname(copy), "snapshot.ini"))
		quality_warn(&input->quality,
			     "a snapshot lies beside %s; if that is part of it, give the directory",
			     input->path);
	return raw_dump_open(input);
}

int input_open_with(const char *path, const struct input_options *options, struct input **input)
{
	CLEANUP(input_close) struct input *made = xcalloc(1, sizeof(*made));
	const char *symfs = options->symfs;
	struct stat st;
	int err;

	*made = (struct input){ path, symfs, symfs_top_new(symfs), options,
				.spaces = addr_spaces_new() };
	if (symfs && (stat(symfs, &st) || !S_ISDIR(st.st_mode)))
		return fail(ENOTDIR, "--symfs %s is not a directory", symfs);
	if (stat(path, &st))
		return fail_errno("cannot open %s: %m", path);
	err = S_ISDIR(st.st_mode) ? open_directory(made, path) : open_file(made);
	made->options = NULL;
	if (!err)
		*input = TAKE(made);
	return err;
}

int input_open(const char *path, const char *symfs, struct input **input)
{
	return input_open_with(path, &(struct input_options){ symfs }, input);
}

static void drop_read_ahead(struct input *input)
{
	chunk_put(TAKE(input->next_chunk));
	record_put(&input->next_sideband);
	input->has_sideband = input->chunks_ended = input->sideband_ended = false;
}

void input_close(struct input *input)
{
	if (!input)
		return;
	if (input->ops)
		input->ops->close(input->reader);
	for (size_t i = 0; input->execs && i < input->config.nr_streams; i++)
		exec_marks_clear(&input->execs[i]);
	free(input->execs);
	free(input->unplaced_exec);
	free(input->why_empty);
	symfs_top_free(input->symfs_top);
	trace_config_clear(&input->config);
	addr_spaces_put(input->spaces);
	drop_read_ahead(input);
	lazy_files_free(input->lazy);
	quality_clear(&input->quality);
	trigger_clear(&input->trigger);
	free(input);
}

int input_rewind(struct input *input)
{
	drop_read_ahead(input);
	return input->ops->rewind(input);
}

int input_read_chunk(struct input *input, struct chunk **chunk)
{
	return input->ops->read(input, chunk);
}

static int read_ahead(struct input *input)
{
	int got = 0;

	if (input->ops->read_sideband && !input->has_sideband && !input->sideband_ended) {
		got = input->ops->read_sideband(input, &input->next_sideband);
		input->has_sideband = got > 0;
		input->sideband_ended = !got;
	}
	if (got >= 0 && !input->next_chunk && !input->chunks_ended) {
		got = input_read_chunk(input, &input->next_chunk);
		input->chunks_ended = !got;
	}
	return MIN(got, 0);
}

/* A batch that straddles the end of @chunk comes before it. */
static bool comes_before(const struct record *sideband, const struct chunk *chunk)
{
	if (!chunk || !chunk->end_ns || sideband->time_ns <= chunk->end_ns)
		return true;
	return sideband->kind == RECORD_SCHED && sideband->sched->start_ns < chunk->end_ns;
}

int input_read(struct input *input, struct record *record)
{
	int err = read_ahead(input);
	const struct chunk *chunk = input->next_chunk;

	if (err)
		return err;
	if (input->has_sideband && comes_before(&input->next_sideband, chunk)) {
		*record = input->next_sideband;
		input->next_sideband = (struct record){ 0 };
		input->has_sideband = false;
		return 1;
	}
	*record = record_of_chunk(TAKE(input->next_chunk));
	return !!record->chunk;
}

struct scope_check {
	const struct selection *selection;
	int32_t pid;
	bool has_others;
};

static void check_thread(void *context, const struct thread_info *thread, uint64_t exit_ns)
{
	struct scope_check *check = context;

	check->has_others |= thread->pid != check->pid && selection_has(check->selection, thread);
}

/* Whether @selection asks about no process but the one that @input holds whole. */
static bool asks_for_whole(const struct input *input, const struct selection *selection)
{
	struct scope_check check = { selection, input->quality.whole_pid };

	if (!check.pid || !selection || selection_is_empty(selection))
		return false;
	addr_spaces_each_thread(input->spaces, 0, check_thread, &check);
	return !check.has_others;
}

int input_analyse(struct input *input, struct pipeline *pipeline,
		  const struct pipeline_options *options)
{
	struct quality *quality = pipeline_quality(pipeline);
	CLEANUP(free) char *why = NULL;
	struct pipeline_options all = *options;
	struct record record;
	int err = input->ops->find_execs ? input->ops->find_execs(input) : 0;

	all.execs = input->execs;
	err = err ?: input_rewind(input);
	err = err ?: pipeline_start(pipeline, &input->config, input->spaces, &all);
	if (err)
		return err;
	while ((err = input_read(input, &record)) > 0) {
		pipeline_push(pipeline, &record);
		record_put(&record);
	}
	why = xstrdup(failure());
	pipeline_finish(pipeline);
	quality_merge(quality, &input->quality);
	if (input->unplaced_exec && quality->totals.missing_image)
		quality_warn(quality, "%s", input->unplaced_exec);
	if (asks_for_whole(input, options->selection))
		quality->whole_pid = 0;
	quality->incomplete |= !!err;
	return err ? fail(-err, "%s", why) : 0;
}
