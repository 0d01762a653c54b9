// SPDX-License-Identifier: MIT
#include "support/sample.h"

#include <string.h>

#include "process/process.h"
#include "analysis/summary.h"
#include "analysis/watch/thread-watch.h"
#include "output/summary-json.h"
#include "support/scheduler.h"

#define CHUNKS 4

/* One record of each kind, about process @pid.  They are not in the address spaces. */
static void add_sideband(struct history_slice *slice, int32_t pid)
{
	struct record records[] = {
		{ .kind = RECORD_FORK, .parent_pid = 1, .parent_tid = 2 },
		{ .kind = RECORD_EXEC, .comm = "sample" },
		{ .kind = RECORD_MMAP,
		  .start = 0x1000,
		  .end = 0x3000,
		  .offset = 0x400,
		  .file = mapped_file_new("/bin/sample") },
		{ .kind = RECORD_COMM, .comm = "\"odd\" \\x0a" },
		{ .kind = RECORD_LOST, .until_ns = 100 },
		{ .kind = RECORD_EXIT, .parent_pid = 1, .parent_tid = 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		records[i].pid = records[i].tid = pid;
		records[i].time_ns = 10 + i;
		record_list_add(&slice->records, &records[i]);
		record_put(&records[i]);
	}
}

static uint64_t count_instructions(const struct history_slice *slice)
{
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();

	pipeline_start(pipeline, &slice->config, slice->spaces, &(struct pipeline_options){ 0 });
	for (size_t i = 0; i < slice->records.count; i++)
		pipeline_push(pipeline, &slice->records.records[i]);
	pipeline_finish(pipeline);
	return pipeline_quality(pipeline)->totals.instructions;
}

void sample_generate(struct generated *generated, uint64_t seed, size_t len, unsigned int kinds)
{
	generate(generated, seed, FEATURE_TIMESTAMPS, 2, len, kinds);
}

struct history_slice *sample_slice(uint64_t seed, size_t len, uint64_t *instructions)
{
	struct history_slice *slice = xcalloc(1, sizeof(*slice));
	struct generated made;
	size_t frames;

	sample_generate(&made, seed, len, 0);
	frames = made.sink.len / FRAME_SIZE;
	trace_config_copy(&slice->config, &made.config);
	slice->spaces = addr_spaces_get(made.spaces);
	add_sideband(slice, made.spaces->processes->pid);
	for (size_t i = 0; i < CHUNKS; i++) {
		size_t from = frames * i / CHUNKS * FRAME_SIZE;
		size_t until = frames * (i + 1) / CHUNKS * FRAME_SIZE;
		CLEANUP(record_put) struct record record = record_of_chunk(chunk_new(until - from));

		memcpy(record.chunk->data, made.sink.bytes + from, until - from);
		record_list_add(&slice->records, &record);
	}
	*instructions = count_instructions(slice);
	generated_clear(&made);
	return slice;
}

void sample_add_cycles(struct history_slice *slice, unsigned int cycles)
{
	const struct wait_place sleep = { 0x123456789abcdef, 115 }, lock = { SITE_LOCK | 7, 98 };
	struct scheduler s = {
		record_list_add, &slice->records, slice->spaces->threads->tid, NSEC_PER_SEC, 1,
		.migrates = true
	};

	for (unsigned int i = 1; i <= cycles; i++) {
		scheduler_sleep(&s, sleep, NSEC_PER_SEC + i * NSEC_PER_MSEC, 0);
		scheduler_block(&s, lock, s.now + 100 * NSEC_PER_USEC);
		scheduler_preempt(&s, i == cycles / 2 ? 50 * NSEC_PER_MSEC : NSEC_PER_USEC);
	}
	scheduler_lose(&s, (s.cpu + 1) % SCHEDULER_CPUS, NSEC_PER_USEC);
	scheduler_sleep(&s, sleep, s.now + NSEC_PER_MSEC, 0);
	scheduler_flush(&s);
}

void sample_each_image(struct history_slice *slice, void (*change)(struct image *image))
{
	for (const struct process *p = slice->spaces->processes; p; p = p->next) {
		size_t count;
		CLEANUP(free) struct region *regions = process_regions(p, &count);

		for (size_t i = 0; i < count; i++)
			change(regions[i].mapping.image);
	}
}

void sample_vary_image(struct image *image)
{
	if (image_id(image) % 2)
		image_set_partial(image);
	if (image_id(image) % 4 > 1)
		image_set_readers(image, READERS_ROOT);
}

int sample_save(const char *path, struct history_slice *slice)
{
	CLEANUP(atomic_dir_free) struct atomic_dir *dir = NULL;
	int err = atomic_dir_create(path, &dir);

	err = err ?: history_slice_write(slice, &dir->out);
	return err ?: atomic_dir_commit(dir);
}

int sample_write(const char *path, uint64_t seed, size_t len, uint64_t *instructions)
{
	CLEANUP(history_slice_free)
	struct history_slice *slice = sample_slice(seed, len, instructions);

	return sample_save(path, slice);
}

int sample_read(const char *path, uint64_t *instructions, bool *exact)
{
	CLEANUP(input_close) struct input *input = NULL;
	CLEANUP(profile_free) struct profile *profile = profile_new(false);
	CLEANUP(watcher_free) struct watcher *watcher = watcher_new();
	CLEANUP(thread_watcher_free) struct thread_watcher *threads = thread_watcher_new();
	CLEANUP(pipeline_free) struct pipeline *pipeline = pipeline_new();
	const struct quality *quality = pipeline_quality(pipeline);
	CLEANUP(summary_clear) struct summary summary;
	int err = input_open(path, NULL, &input);

	pipeline_add(pipeline, &profile->analysis);
	pipeline_add(pipeline, thread_watcher_analysis(threads));
	if (!err && input->spaces->threads) {
		CLEANUP(free) char *tid = xasprintf("%d", input->spaces->threads->tid);
		const struct watch_options options = { .thread = tid, .over_ns = NSEC_PER_MSEC };

		thread_watcher_add(threads, watcher_add(watcher, &options), tid);
	}
	err = err ?: input_analyse(input, pipeline, &(struct pipeline_options){ 0 });
	summary_init(&summary, profile, quality, SIZE_MAX, 0);
	json_decref(summary_json(&summary));
	*instructions = quality->totals.instructions;
	*exact = quality_exact(quality);
	return err;
}
